/* What a query waits for: calls to nodes, and reads of routes. */
#include "mesh/calls.h"
#include "mesh/catalog.h"
#include "mesh/membership.h"
#include "node/query/job.h"
#include "node/query/messages.h"
#include "proto/descriptor_codec.h"

enum { BATCHES_PER_TURN = 16 };

typedef struct {
    wg_link_t link;
    wg_query_t *query;
    wg_task_t task;

    char node[WG_NAME_SIZE];
    wg_call_t *call;
    wg_rows_t *got;
    void *context;

    wg_scan_spec_t scan;
    wg_reader_t *reader;
    bool had_batch;
} step_t;

static step_t *add_step(wg_query_t *query, wg_callback_t *run)
{
    step_t *step = WG_NEW(step_t);
    step->query = query;
    wg_task_init(&step->task, query->mesh->loop, run, step);
    wg_list_append(&query->steps, &step->link);
    return step;
}

static void remove_step(step_t *step)
{
    wg_task_soon(&step->query->advance);
    wg_call_cancel(step->call);
    wg_reader_close(step->reader);
    wg_task_cancel(&step->task);
    wg_list_remove(&step->link);
    free(step);
}

void wg_query_drop_steps(wg_query_t *query)
{
    WG_LIST_EACH (step_t, step, &query->steps, link)
        remove_step(step);
}

static void learn_descriptors(wg_query_t *query, const json_t *response, const char *node)
{
    wg_buffer_t bytes = {0};
    size_t i;
    const json_t *list = json_object_get(response, "descriptors"), *item;
    json_array_foreach (list, i, item) {
        wg_descriptor_t *descriptor;
        bytes.size = 0;
        if (!wg_json_base64(item, &bytes) ||
            wg_descriptor_decode(wg_buffer_bytes(&bytes), &descriptor, NULL) != WG_OK)
            continue;
        wg_route_text_t route = wg_route_short(&descriptor->identity.route);
        if (strcmp(descriptor->identity.node, node) == 0 ||
            !wg_map_get(&query->descriptors, wg_text(route.text)))
            descriptor = wg_map_put(&query->descriptors, wg_text(route.text), descriptor);
        wg_descriptor_release(descriptor);
    }
    wg_buffer_free(&bytes);
}

static void on_reply(void *context, const wg_error_t *error, wg_bytes_t body)
{
    step_t *step = context;
    step->call = NULL;
    json_t *response = error ? NULL : wg_response_unpack(body);
    json_t *rows = json_object_get(response, "rows"), *entry;
    if (!rows)
        wg_query_miss(step->query, step->node, error ? error->message : "its reply is malformed");
    size_t i;
    const json_t *missing = json_object_get(response, "missing");
    json_array_foreach (missing, i, entry)
        wg_query_miss(step->query, wg_json_text_of(entry, "node"),
                      wg_json_text_of(entry, "reason"));
    learn_descriptors(step->query, response, step->node);
    step->got(step->query, step->context, rows);
    json_decref(response);
    remove_step(step);
}

static const char *absence(const wg_mesh_t *mesh, const char *node)
{
    const wg_member_t *member = wg_membership_find(mesh->membership, node);
    if (wg_member_present(member))
        return NULL;
    return !member                           ? "it has not joined"
           : member->state == WG_MEMBER_LEFT ? "it has left"
                                             : "it is dead";
}

static void on_absent(void *context)
{
    step_t *step = context;
    step->got(step->query, step->context, NULL);
    remove_step(step);
}

void wg_query_ask(wg_query_t *query, const char *node, json_t *request, int64_t deadline_ns,
                  wg_rows_t *got, void *context)
{
    step_t *step = add_step(query, on_absent);
    WG_SET_TEXT(step->node, node);
    step->got = got;
    step->context = context;
    if (absence(query->mesh, node)) {
        wg_query_miss(query, node, absence(query->mesh, node));
        wg_task_soon(&step->task);
        return;
    }
    /* The part ends a little sooner, so that what it has found by then still arrives. */
    int64_t timeout_ns = WG_MAX(deadline_ns - query->mesh->loop->now_ns, WG_MS(200));
    json_t *part = json_copy(request);
    wg_json_set_count(part, "timeout_ms", (uint64_t)(timeout_ns / WG_MS(1) * 4 / 5));
    wg_buffer_t body = {0};
    wg_request_pack(part, &body);
    step->call = wg_channel_call(
        wg_mesh_channel(query->mesh, node, WG_LANE_DEBUG),
        &(wg_call_spec_t){"query.part", wg_buffer_bytes(&body), timeout_ns, on_reply, step});
    wg_buffer_free(&body);
    json_decref(part);
}

void wg_query_add_rows(wg_query_t *query, void *context, json_t *rows)
{
    (void)context;
    if (rows)
        json_array_extend(query->facts.rows, rows);
}

typedef struct {
    const wg_query_t *query;
    wg_map_t nodes;
} targets_t;

static void add_owner(void *context, const wg_listing_t *listing)
{
    targets_t *targets = context;
    wg_route_t route;
    if (wg_route_parse(listing->route, &route, NULL) != WG_OK ||
        !wg_pattern_matches(targets->query->pattern, &route))
        return;
    /* A node that left in good order is missed only by one who asks for its route by name. */
    const wg_member_t *owner = wg_membership_find(targets->query->mesh->membership, listing->node);
    if (targets->query->exact || (owner && owner->state != WG_MEMBER_LEFT))
        wg_map_put(&targets->nodes, wg_text(listing->node), targets);
}

void wg_query_gather(wg_query_t *query, json_t *request, int64_t deadline_ns)
{
    const wg_mesh_t *mesh = query->mesh;
    targets_t targets = {query};
    bool everyone = !query->exact || !query->kind->from_owners;
    for (size_t i = 0; everyone && i < wg_membership_count(mesh->membership); i++) {
        const wg_member_t *member = wg_membership_at(mesh->membership, i);
        if (member->state != WG_MEMBER_LEFT)
            wg_map_put(&targets.nodes, wg_text(member->name), &targets);
    }
    wg_catalog_each(mesh->catalog, add_owner, &targets);
    WG_MAP_EACH (entry, &targets.nodes)
        wg_query_ask(query, entry->key, request, deadline_ns, wg_query_add_rows, NULL);
    wg_map_clear(&targets.nodes, NULL);
}

static void end_scan(step_t *step, bool timed_out)
{
    wg_query_t *query = step->query;
    wg_read_state_t state = *wg_reader_state(step->reader);
    if (timed_out)
        wg_fail(&state.error, WG_TIMEOUT, "it did not finish in time");
    const char *holder = wg_route_holder(query->mesh, &step->scan.read.route);
    bool only_quiet = timed_out && !step->scan.read.bounded && state.descriptor;
    if (holder && !only_quiet &&
        (state.error.status == WG_TIMEOUT || state.error.status == WG_UNAVAILABLE))
        wg_query_miss(query, holder,
                      absence(query->mesh, holder) ? absence(query->mesh, holder)
                                                   : state.error.message);
    if (step->scan.end)
        step->scan.end(query, step->scan.context, &state);
    remove_step(step);
}

static void on_readable(void *context)
{
    step_t *step = context;
    wg_query_t *query = step->query;
    for (int taken = 0; taken < BATCHES_PER_TURN; taken++) {
        bool timed_out = query->mesh->loop->now_ns >= query->deadline_ns;
        wg_batch_t *batch = timed_out ? NULL : wg_reader_next(step->reader);
        const wg_read_state_t *state = wg_reader_state(step->reader);
        bool more = batch && step->scan.batch(query, step->scan.context, state->descriptor, batch);
        step->had_batch |= batch != NULL;
        wg_batch_release(batch);
        if (more)
            continue;
        if (batch || timed_out || state->finished || (step->scan.until_idle && step->had_batch))
            end_scan(step, timed_out);
        return;
    }
    wg_task_at(&step->task, query->mesh->loop->now_ns + 1); /* Lets the data path have a turn. */
}

static void on_scan_task(void *context)
{
    step_t *step = context;
    wg_task_at(&step->task, step->query->deadline_ns);
    on_readable(step);
}

void wg_query_scan(wg_query_t *query, const wg_scan_spec_t *spec)
{
    step_t *step = add_step(query, on_scan_task);
    step->scan = *spec;
    wg_read_spec_t *read = &step->scan.read;
    read->lossy = read->must_exist = true;
    read->changed = on_readable;
    read->context = step;
    WG_SET_TEXT(read->name, "query");
    step->reader = wg_reader_open(query->mesh, read);
    wg_task_soon(&step->task);
}

typedef WG_VECTOR(wg_route_facts_t) route_list_t;

static void list_route(void *context, const wg_route_facts_t *facts)
{
    WG_PUSH(*(route_list_t *)context, *facts);
}

void wg_query_each_route(wg_query_t *query,
                         void (*visit)(void *query, const wg_route_facts_t *facts))
{
    route_list_t routes = {0};
    wg_mesh_each_route(query->mesh, list_route, &routes);
    for (size_t i = 0; i < routes.count; i++)
        visit(query, &routes.items[i]);
    free(routes.items);
}

wg_read_spec_t wg_read_recent(const wg_route_facts_t *facts, uint64_t count)
{
    wg_read_spec_t read = {.route = *facts->route, .bounded = true, .direct = true};
    bool one_epoch = facts->first.epoch == facts->end.epoch;
    uint64_t first = one_epoch ? facts->first.offset : 0, held = facts->end.offset - first;
    read.start = WG_START_CURSOR;
    read.cursor = (wg_cursor_t){facts->end.epoch, facts->end.offset - WG_MIN(count, held)};
    return read;
}

typedef struct {
    uint64_t id;
    wg_route_t *route;
    bool found;
} search_t;

static void compare_id(void *context, const wg_listing_t *listing)
{
    search_t *search = context;
    search->found =
        search->found || (wg_route_parse(listing->route, search->route, NULL) == WG_OK &&
                          wg_route_id(search->route) == search->id);
}

bool wg_find_route(const wg_mesh_t *mesh, uint64_t route_id, wg_route_t *route)
{
    search_t search = {route_id, route};
    wg_catalog_each(mesh->catalog, compare_id, &search);
    return search.found;
}

const char *wg_route_holder(const wg_mesh_t *mesh, const wg_route_t *route)
{
    const wg_listing_t *listing = wg_catalog_find(mesh->catalog, wg_route_text(route).text);
    if (!listing)
        return NULL;
    for (size_t i = 0; absence(mesh, listing->node) && i < listing->copy_count; i++) {
        if (!absence(mesh, listing->copies[i]))
            return listing->copies[i];
    }
    return listing->node;
}
