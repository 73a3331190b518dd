/* One hop of a trace, on a node that holds the route. Records are found by their place or their
 * time, so the cost does not grow with the history. */
#include <inttypes.h>

#include "core/model/extra.h"
#include "node/format/metadata.h"
#include "node/query/kinds.h"
#include "node/query/messages.h"

enum {
    SPANS_MAX = 4096,
    SAMPLE_MAX_BYTES = 1024,
    SEARCHED_RECORDS = 100000,
    /* How many batches with only later parents end a search for children: few once some are found,
     * and more before, because a keyed window may close long after its neighbours. */
    PAST_WITH_CHILDREN = 4,
    PAST_WITHOUT = 64,
    LOOKS_MAX = 6,
};
#define FIRST_LOOK_BACK_NS WG_MS(20)

typedef WG_VECTOR(wg_parents_t) spans_t;

typedef struct {
    wg_link_t link;
    wg_route_t route;
    spans_t found, parents;
    json_t *row, *detail; /* Borrowed; NULL until a record is found. */
    wg_taints_t taints;
    uint64_t count;
    bool expired, truncated;
} hop_t;

typedef struct {
    wg_list_t hops;
    spans_t asked; /* Of one route and epoch, in order: the records to describe, or the parents. */
    wg_buffer_t name, scratch;
    int looks, past;
    bool early_enough; /* The search for children began at or before them. */
} step_t;

static uint64_t span_end(const wg_parents_t *span)
{
    return span->first.at.offset + span->count;
}

static bool same_history(wg_address_t a, wg_address_t b)
{
    return a.route_id == b.route_id && a.at.epoch == b.at.epoch;
}

static int compare_spans(const void *a, const void *b)
{
    wg_address_t x = ((const wg_parents_t *)a)->first, y = ((const wg_parents_t *)b)->first;
    if (x.route_id != y.route_id)
        return x.route_id < y.route_id ? -1 : 1;
    if (x.at.epoch != y.at.epoch)
        return x.at.epoch < y.at.epoch ? -1 : 1;
    return x.at.offset < y.at.offset ? -1 : x.at.offset > y.at.offset;
}

static void merge_spans(spans_t *spans)
{
    if (spans->count == 0)
        return;
    qsort(spans->items, spans->count, sizeof *spans->items, compare_spans);
    wg_parents_t *last = spans->items;
    for (const wg_parents_t *span = last + 1; span < spans->items + spans->count; span++) {
        if (same_history(last->first, span->first) && span->first.at.offset <= span_end(last))
            last->count = WG_MAX(span_end(last), span_end(span)) - last->first.at.offset;
        else
            *++last = *span;
    }
    spans->count = (size_t)(last - spans->items) + 1;
}

static void add_span(hop_t *hop, spans_t *spans, wg_parents_t span)
{
    if (spans->count == 2 * SPANS_MAX) {
        merge_spans(spans);
        hop->truncated |= spans->count > SPANS_MAX;
        spans->count = WG_MIN(spans->count, SPANS_MAX);
    }
    WG_PUSH(*spans, span);
}

/* The first of the merged spans that ends after `offset`. */
static const wg_parents_t *span_from(const spans_t *spans, uint64_t offset)
{
    size_t low = 0, high = spans->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (span_end(&spans->items[middle]) > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return spans->items + low;
}

/* Visits the spans that overlap the `size` offsets from `start`. */
#define EACH_OVERLAP(span, spans, start, size) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */    \
    for (const wg_parents_t *span = span_from(spans, start);                                       \
         (span) < (spans)->items + (spans)->count && (span)->first.at.offset < (start) + (size);   \
         (span)++)

static void note_record(wg_query_t *query, hop_t *hop, const wg_descriptor_t *descriptor,
                        const wg_batch_t *batch, const wg_record_t *record)
{
    hop->taints |= record->taints;
    if (hop->count++)
        return;
    json_array_append_new(query->facts.rows, hop->row = json_object());
    json_object_set_new(hop->row, "detail", hop->detail = json_object());
    wg_json_set_utc(hop->row, "time", wg_batch_utc(batch));
    wg_json_set_text(hop->row, "producer", batch->origin.producer);
    wg_json_set_format(hop->detail, "clock", "%016" PRIx64, batch->origin.clock);
    wg_json_set_ns(hop->detail, "first_ns", batch->ingest_ns);
    wg_json_set_ns(hop->detail, "utc_offset_ns", batch->origin.utc_offset_ns);
    wg_json_set_ns(hop->detail, "utc_error_ns", batch->origin.utc_error_ns);
    if (record->payload.size <= SAMPLE_MAX_BYTES && descriptor->debug.peek)
        wg_json_set_base64(hop->detail, "sample", record->payload);
}

static void note_parents(hop_t *hop, const wg_batch_t *batch, const spans_t *spans)
{
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_lineage_t entry; wg_records_next_lineage(&records, &entry);) {
        uint64_t start = batch->at.offset + entry.child;
        EACH_OVERLAP(span, spans, start, entry.parents.root ? 0 : entry.children)
        {
            wg_parents_t parents = entry.parents;
            if (entry.children > 1) {
                uint64_t from = WG_MAX(start, span->first.at.offset);
                parents.first.at.offset += from - start;
                parents.count = WG_MIN(start + entry.children, span_end(span)) - from;
            }
            if (!parents.root)
                add_span(hop, &hop->parents, parents);
        }
    }
}

/* Adds to the hop the records of the batch that lie in the merged `spans`. */
static void absorb(wg_query_t *query, hop_t *hop, const wg_descriptor_t *descriptor,
                   const wg_batch_t *batch, const spans_t *spans)
{
    uint64_t before = hop->count, start = batch->at.offset;
    wg_records_t records;
    wg_record_t record;
    wg_records_open(&records, batch);
    EACH_OVERLAP(span, spans, start, batch->count)
    {
        hop->expired |= batch->gap.cause != WG_GAP_NONE;
        uint64_t from = WG_MAX(start, span->first.at.offset), had = hop->count;
        while (start + records.index < span_end(span) && wg_records_next(&records, &record)) {
            if (start + records.index > from)
                note_record(query, hop, descriptor, batch, &record);
        }
        wg_address_t first = {wg_route_id(&hop->route), {batch->at.epoch, from}};
        if (hop->count > had)
            add_span(hop, &hop->found, (wg_parents_t){first, hop->count - had});
    }
    if (hop->count == before)
        return;
    wg_json_set_ns(hop->detail, "last_ns", batch->ingest_ns);
    note_parents(hop, batch, spans);
}

static bool take_asked(wg_query_t *query, void *context, const wg_descriptor_t *descriptor,
                       const wg_batch_t *batch)
{
    const spans_t *asked = &((step_t *)query->state)->asked;
    if (batch->at.epoch != asked->items[0].first.at.epoch) {
        ((hop_t *)context)->expired = true;
        return false;
    }
    absorb(query, context, descriptor, batch, asked);
    return wg_batch_end(batch).offset < span_end(&asked->items[asked->count - 1]);
}

static void absorb_own(wg_query_t *query, hop_t *hop, const wg_descriptor_t *descriptor,
                       const wg_batch_t *batch, spans_t *spans)
{
    merge_spans(spans);
    if (spans->count)
        absorb(query, hop, descriptor, batch, spans);
    free(spans->items);
}

static wg_parents_t span_in(const wg_batch_t *batch, uint64_t index, uint64_t count)
{
    return (wg_parents_t){{0, {batch->at.epoch, batch->at.offset + index}}, count};
}

static bool take_last(wg_query_t *query, void *context, const wg_descriptor_t *descriptor,
                      const wg_batch_t *batch)
{
    spans_t last = {0};
    WG_PUSH(last, span_in(batch, 0, 1));
    absorb_own(query, context, descriptor, batch, &last);
    return false;
}

/* Adds the batch's children of the asked records, and gives the least offset among its parents in
 * their history; UINT64_MAX if it has none there. */
static uint64_t find_children(const spans_t *asked, const wg_batch_t *batch, spans_t *children)
{
    uint64_t least = UINT64_MAX;
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_lineage_t entry; wg_records_next_lineage(&records, &entry);) {
        if (entry.parents.root || !same_history(entry.parents.first, asked->items[0].first))
            continue;
        uint64_t start = entry.parents.first.at.offset;
        least = WG_MIN(least, start);
        EACH_OVERLAP(span, asked, start, entry.parents.count)
        {
            uint64_t from = WG_MAX(start, span->first.at.offset);
            uint64_t end = WG_MIN(span_end(&entry.parents), span_end(span));
            WG_PUSH(*children, entry.children > 1
                                   ? span_in(batch, entry.child + from - start, end - from)
                                   : span_in(batch, entry.child, 1));
        }
    }
    return least;
}

static bool take_children(wg_query_t *query, void *context, const wg_descriptor_t *descriptor,
                          const wg_batch_t *batch)
{
    step_t *step = query->state;
    hop_t *hop = context;
    spans_t children = {0};
    uint64_t least = find_children(&step->asked, batch, &children);
    if (least != UINT64_MAX && !step->early_enough) {
        step->early_enough = least <= step->asked.items[0].first.at.offset;
        if (!step->early_enough) {
            free(children.items);
            return false;
        }
    }
    absorb_own(query, hop, descriptor, batch, &children);
    if (least != UINT64_MAX)
        step->past =
            least >= span_end(&step->asked.items[step->asked.count - 1]) ? step->past + 1 : 0;
    return step->past < (hop->count ? PAST_WITH_CHILDREN : PAST_WITHOUT);
}

/* Children come after their parents, but two nodes' clocks may disagree by any amount. So the
 * search starts further back each time, until it starts before them. */
static void look_for_children(wg_query_t *query, void *context, const wg_read_state_t *state)
{
    step_t *step = query->state;
    if (step->early_enough || (state && state->error.status != WG_OK))
        return;
    step->early_enough = step->looks == LOOKS_MAX || !query->since_utc_ns;
    wg_read_spec_t read = {query->route, step->early_enough ? WG_START_FIRST : WG_START_TIME,
                           .since_utc_ns =
                               query->since_utc_ns - (FIRST_LOOK_BACK_NS << (3 * step->looks++)),
                           .bounded = true, .direct = true};
    wg_query_scan(query, &(wg_scan_spec_t){read, take_children, look_for_children, context});
}

static bool carries_name(step_t *step, wg_bytes_t extra)
{
    for (wg_extra_field_t field = WG_EXTRA_CAUSALITY; field <= WG_EXTRA_TRACE; field++) {
        wg_bytes_t name = wg_extra_bytes(extra, field);
        step->scratch.size = 0;
        wg_name_format(name, &step->scratch);
        if (wg_bytes_equal(wg_buffer_bytes(&step->scratch), wg_buffer_bytes(&step->name)))
            return true;
    }
    return false;
}

static bool take_named(wg_query_t *query, void *context, const wg_descriptor_t *descriptor,
                       const wg_batch_t *batch)
{
    spans_t named = {0};
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_record_t record; records.extras.size && wg_records_next(&records, &record);) {
        if (record.extra.size && carries_name(query->state, record.extra))
            WG_PUSH(named, span_in(batch, records.index - 1, 1));
    }
    absorb_own(query, context, descriptor, batch, &named);
    return true;
}

static hop_t *add_hop(step_t *step, const wg_route_t *route)
{
    hop_t *hop = WG_NEW(hop_t);
    hop->route = *route;
    wg_list_append(&step->hops, &hop->link);
    return hop;
}

static void search_route(void *context, const wg_route_facts_t *facts)
{
    wg_query_t *query = context;
    if (!facts->owned || !wg_pattern_matches(query->pattern, facts->route))
        return;
    wg_read_spec_t read = wg_read_recent(facts, SEARCHED_RECORDS);
    if (query->since_utc_ns) {
        read.start = WG_START_TIME;
        read.since_utc_ns = query->since_utc_ns;
    }
    wg_query_scan(
        query, &(wg_scan_spec_t){read, take_named, .context = add_hop(query->state, facts->route)});
}

static json_t *spans_json(hop_t *hop, spans_t *spans)
{
    merge_spans(spans);
    hop->truncated |= spans->count > SPANS_MAX;
    json_t *list = json_array();
    for (size_t i = 0; i < WG_MIN(spans->count, SPANS_MAX); i++)
        json_array_append_new(list,
                              json_pack("{sssI}", "id", wg_id_text(spans->items[i].first).text,
                                        "count", (json_int_t)spans->items[i].count));
    return list;
}

static void describe_hop(wg_query_t *query, hop_t *hop, const json_t *edges)
{
    wg_route_text_t route = wg_route_short(&hop->route);
    const wg_descriptor_t *descriptor = wg_mesh_descriptor(query->mesh, &hop->route);
    json_t *next = json_array(), *edge, *spans = spans_json(hop, &hop->found);
    size_t i;
    json_array_foreach (edges, i, edge) {
        if (strcmp(wg_json_text_of(edge, "from"), route.text) == 0 && json_object_get(edge, "to"))
            json_array_append(next, json_object_get(edge, "to"));
    }
    json_object_set_new(hop->detail, "next", next);
    json_object_set_new(hop->detail, "parents", spans_json(hop, &hop->parents));
    json_object_set_new(hop->detail, "spans", spans);
    wg_json_set_text(hop->row, "route", route.text);
    wg_json_set_text(hop->row, "node", descriptor ? descriptor->identity.node : query->mesh->node);
    wg_json_set_text(hop->row, "id", wg_json_text_of(json_array_get(spans, 0), "id"));
    wg_json_set_count(hop->row, "count", hop->count);
    wg_json_set_taints(hop->row, "taints", hop->taints);
    wg_json_set_text(hop->row, "state", hop->truncated || hop->expired ? "truncated" : "found");
}

static void describe_hops(wg_query_t *query)
{
    step_t *step = query->state;
    json_t *edges = wg_local_edges(query->node);
    WG_LIST_EACH (hop_t, hop, &step->hops, link) {
        if (hop->row)
            describe_hop(query, hop, edges);
        else if (hop->expired)
            wg_json_set_text(wg_facts_row(&query->facts, &hop->route), "state", "expired");
    }
    json_decref(edges);
}

static void release_step(void *state)
{
    step_t *step = state;
    WG_LIST_EACH (hop_t, hop, &step->hops, link) {
        free(hop->found.items);
        free(hop->parents.items);
        free(hop);
    }
    free(step->asked.items);
    wg_buffer_free(&step->name);
    wg_buffer_free(&step->scratch);
    free(step);
}

static bool read_spans(const json_t *list, spans_t *spans)
{
    size_t i;
    const json_t *item;
    json_array_foreach (list, i, item) {
        wg_parents_t span = {.count = (uint64_t)wg_json_integer_of(item, "count")};
        if (wg_id_parse(wg_json_text_of(item, "id"), &span.first) &&
            (!spans->count || same_history(span.first, spans->items[0].first)))
            WG_PUSH(*spans, span);
    }
    merge_spans(spans);
    return spans->count > 0;
}

void wg_trace_step_part(wg_query_t *query)
{
    const json_t *request = query->spec.request;
    step_t *step = query->state = WG_NEW(step_t);
    query->release = release_step;
    query->then = describe_hops;
    wg_read_spec_t read = {query->route, WG_START_LAST, .bounded = true, .direct = true};
    if (wg_json_base64(json_object_get(request, "name"), &step->name) && step->name.size) {
        wg_query_each_route(query, search_route);
    } else if (!query->exact) {
        wg_fail(&query->error, WG_INVALID, "a step of a trace needs a route");
    } else if (read_spans(json_object_get(request, "spans"), &step->asked)) {
        read.start = WG_START_CURSOR;
        read.cursor = step->asked.items[0].first.at;
        wg_query_scan(query,
                      &(wg_scan_spec_t){read, take_asked, .context = add_hop(step, &read.route)});
    } else if (read_spans(json_object_get(request, "parents"), &step->asked)) {
        look_for_children(query, add_hop(step, &read.route), NULL);
    } else {
        wg_query_scan(query,
                      &(wg_scan_spec_t){read, take_last, .context = add_hop(step, &read.route)});
    }
}
