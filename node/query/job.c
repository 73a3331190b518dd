#include "node/query/job.h"

#include <stdio.h>

#include "mesh/catalog.h"
#include "node/config/deployment.h"
#include "node/query/messages.h"
#include "proto/descriptor_codec.h"

enum { QUERIES_MAX = 256, PAGE_ROWS = 1000, PAGE_ROWS_MAX = 10000 };
#define TIMEOUT_NS WG_SECONDS(5)
#define TIMEOUT_MAX_NS WG_SECONDS(600)

const char *wg_query_missed(const wg_query_t *query, const char *node)
{
    size_t i;
    const json_t *missing = json_object_get(query->response, "missing"), *entry;
    json_array_foreach (missing, i, entry) {
        if (strcmp(wg_json_text_of(entry, "node"), node) == 0)
            return wg_json_text_of(entry, "reason");
    }
    return NULL;
}

void wg_query_miss(wg_query_t *query, const char *node, const char *reason)
{
    if (wg_query_missed(query, node))
        return;
    json_t *entry = json_object();
    wg_json_set_text(entry, "node", node);
    wg_json_set_text(entry, "reason", reason);
    json_array_append_new(json_object_get(query->response, "missing"), entry);
}

typedef struct {
    wg_suggestion_t suggestion;
    wg_route_text_t nearest;
} nearest_t;

static void offer_route(void *context, const wg_listing_t *listing)
{
    nearest_t *search = context;
    wg_route_t route;
    if (wg_route_parse(listing->route, &route, NULL) != WG_OK)
        return;
    wg_route_text_t text = wg_route_short(&route);
    wg_suggestion_offer(&search->suggestion, text.text);
    if (search->suggestion.nearest == text.text) {
        search->nearest = text;
        search->suggestion.nearest = search->nearest.text;
    }
}

/* Fails the query, and gives false, unless the mesh has its route. */
static bool require_route(wg_query_t *query)
{
    if (wg_catalog_find(query->mesh->catalog, wg_route_text(&query->route).text))
        return true;
    nearest_t search = {.suggestion.typed = query->pattern};
    /* With rights in force, a suggestion could name a route that the caller may not see. */
    if (!query->mesh->guard.check || query->caller.identity.kind == WG_PEER_LOCAL)
        wg_catalog_each(query->mesh->catalog, offer_route, &search);
    if (search.suggestion.nearest)
        wg_fail(&query->error, WG_NOT_FOUND, "no node has the route %s; did you mean %s?",
                query->pattern, search.nearest.text);
    else
        wg_fail(&query->error, WG_NOT_FOUND,
                "no node has the route %s; `wiregraph catalog` lists the routes", query->pattern);
    return false;
}

bool wg_query_adopt_route(wg_query_t *query, uint64_t route_id)
{
    query->exact = wg_find_route(query->mesh, route_id, &query->route);
    if (query->exact)
        WG_SET_TEXT(query->pattern, wg_route_short(&query->route).text);
    else
        wg_fail(&query->error, WG_NOT_FOUND, "no node has the route of that record");
    return query->exact;
}

const wg_descriptor_t *wg_query_descriptor(const wg_query_t *query, const char *route)
{
    const wg_descriptor_t *descriptor = wg_map_get(&query->descriptors, wg_text(route));
    wg_route_t name;
    if (descriptor || wg_route_parse(route, &name, NULL) != WG_OK)
        return descriptor;
    descriptor = wg_mesh_descriptor(query->mesh, &name);
    const wg_planned_route_t *planned = wg_deployment_route(query->node->deployment, &name);
    return descriptor || !planned ? descriptor : planned->descriptor;
}

static wg_status_t check_right(wg_query_t *query, wg_capability_t capability,
                               const wg_descriptor_t *descriptor, wg_error_t *error)
{
    if (descriptor && !descriptor->visibility.query)
        return wg_fail(error, WG_DENIED, "%s is hidden from queries", query->pattern);
    if (descriptor && descriptor->visibility.level == WG_EXPORT_PRIVATE && query->kind->audits &&
        wg_mesh_check(query->mesh, &query->caller, WG_MAY_ADMINISTER, NULL, NULL) == WG_OK)
        return WG_OK;
    if (descriptor && descriptor->identity.route.plane == WG_PLANE_DEBUG)
        WG_TRY(wg_mesh_check(query->mesh, &query->caller, WG_MAY_DEBUG, descriptor, error));
    return wg_mesh_check(query->mesh, &query->caller, capability, descriptor, error);
}

bool wg_query_allows(wg_query_t *query, wg_capability_t capability,
                     const wg_descriptor_t *descriptor)
{
    return check_right(query, capability, descriptor, NULL) == WG_OK;
}

bool wg_query_permits(wg_query_t *query, wg_capability_t capability,
                      const wg_descriptor_t *descriptor)
{
    if (!descriptor || !query->exact || !wg_route_equal(&descriptor->identity.route, &query->route))
        return wg_query_allows(query, capability, descriptor);
    return query->error.status == WG_OK &&
           check_right(query, capability, descriptor, &query->error) == WG_OK;
}

wg_batch_t *wg_query_redact(wg_query_t *query, const wg_descriptor_t *descriptor, wg_batch_t *batch)
{
    const wg_guard_t *guard = &query->mesh->guard;
    return guard->redact ? guard->redact(guard->context, &query->caller, descriptor, batch) : batch;
}

typedef struct {
    char *key;
    size_t index;
    json_t *row;
} sorted_t;

static int compare_rows(const void *a, const void *b)
{
    const sorted_t *x = a, *y = b;
    int order = strcmp(x->key, y->key);
    return order ? order : x->index < y->index ? -1 : 1;
}

static char *sort_key(const json_t *row, const char *order, wg_arena_t *arena)
{
    wg_buffer_t key = {0};
    char name[32];
    for (int used; sscanf(order, "%31s%n", name, &used) == 1; order += used)
        wg_buffer_printf(&key, "%s ", wg_json_text_of(row, name));
    char *copy = wg_arena_copy(arena, key.data, key.size);
    wg_buffer_free(&key);
    return copy;
}

static wg_status_t refuse_page(const wg_query_t *query, wg_error_t *error)
{
    return wg_fail(error, WG_INVALID, "'%.60s' is no page of %s; pass back its next_page unchanged",
                   wg_json_text_of(query->spec.request, "page"), query->kind->name);
}

bool wg_query_read_page(wg_query_t *query, bool (*fits)(const char *text), uint64_t *number,
                        const char **text)
{
    const char *page = wg_json_text_of(query->spec.request, "page");
    size_t digits = strspn(page, "0123456789");
    *number = strtoull(page, NULL, 10);
    *text = page + digits + (page[digits] == ':');
    if (!*page || (*number && digits < 20 && page[digits] == ':' && fits(*text)))
        return true;
    refuse_page(query, &query->error);
    return false;
}

static bool is_sort_key(const char *text)
{
    return *text && text[strlen(text) - 1] == ' ';
}

/* A page ends at a key, not at a position, so rows that come or go between pages shift nothing.
 * The token is the number of rows with that key that have been given, and the key. */
void wg_query_cut_page(wg_query_t *query, const char *order, bool cut)
{
    uint64_t given;
    const char *after;
    if (!wg_query_read_page(query, is_sort_key, &given, &after)) {
        json_array_clear(query->facts.rows);
        return;
    }
    json_t *rows = query->facts.rows, *page = json_array();
    size_t count = json_array_size(rows);
    wg_arena_t arena = {0};
    sorted_t *sorted = wg_arena_alloc(&arena, (count + 1) * sizeof *sorted);
    for (size_t i = 0; i < count; i++) {
        json_t *row = json_array_get(rows, i);
        sorted[i] = (sorted_t){sort_key(row, order, &arena), i, row};
    }
    qsort(sorted, count, sizeof *sorted, compare_rows);
    for (size_t i = 0, like = 0; i < count; i++) {
        like = i && strcmp(sorted[i].key, sorted[i - 1].key) == 0 ? like + 1 : 1;
        int side = strcmp(sorted[i].key, after);
        if (cut && (side < 0 || (side == 0 && like <= given)))
            continue;
        json_array_append(page, sorted[i].row);
        if (cut && json_array_size(page) == query->limit && i + 1 < count) {
            wg_json_set_format(query->response, "next_page", "%zu:%s", like, sorted[i].key);
            break;
        }
    }
    wg_arena_clear(&arena);
    json_decref(rows);
    query->facts.rows = page;
}

static bool may_see(wg_query_t *query, const json_t *row)
{
    static const char *const keys[] = {"route", "from", "to"};
    for (size_t i = 0; i < WG_COUNT(keys); i++) {
        const wg_descriptor_t *descriptor =
            wg_query_descriptor(query, wg_json_text_of(row, keys[i]));
        if (descriptor && !wg_query_permits(query, query->kind->capability, descriptor))
            return false;
    }
    return true;
}

static void filter_rows(wg_query_t *query)
{
    size_t i;
    json_t *kept = json_array(), *row;
    json_array_foreach (query->facts.rows, i, row) {
        if (may_see(query, row))
            json_array_append(kept, row);
    }
    json_decref(query->facts.rows);
    query->facts.rows = kept;
}

static void attach_descriptors(wg_query_t *query)
{
    wg_map_t attached = {0};
    wg_buffer_t bytes = {0};
    size_t i;
    json_t *list = json_array(), *holder = json_object(), *row;
    json_array_foreach (query->facts.rows, i, row) {
        const char *route = wg_json_text_of(row, "route");
        const wg_descriptor_t *descriptor =
            wg_map_put(&attached, wg_text(route), row) ? NULL : wg_query_descriptor(query, route);
        if (!descriptor)
            continue;
        bytes.size = 0;
        wg_descriptor_encode(descriptor, &bytes);
        wg_json_set_base64(holder, "bytes", wg_buffer_bytes(&bytes));
        json_array_append(list, json_object_get(holder, "bytes"));
    }
    json_object_set_new(query->response, "descriptors", list);
    json_decref(holder);
    wg_buffer_free(&bytes);
    wg_map_clear(&attached, NULL);
}

/* The fields that RFC Appendix A gives two results, beside their rows. */
static void add_route_refs(wg_query_t *query)
{
    size_t i;
    json_t *routes = json_array(), *row;
    json_array_foreach (query->facts.rows, i, row)
        json_array_append(routes, json_object_get(row, "route"));
    json_object_set_new(query->response, "routes", routes);
    if (query->exact)
        wg_json_set_route(query->response, "route", &query->route);
}

static void release_descriptor(void *descriptor)
{
    wg_descriptor_release(descriptor);
}

void wg_query_cancel(wg_query_t *query)
{
    if (!query)
        return;
    wg_query_drop_steps(query);
    wg_task_cancel(&query->advance);
    wg_list_remove(&query->link);
    if (query->release)
        query->release(query->state);
    wg_map_clear(&query->descriptors, release_descriptor);
    json_decref(query->facts.rows);
    json_decref(query->response);
    json_decref(query->spec.request);
    free(query);
}

static void answer(wg_query_t *query)
{
    json_object_set(query->response, "rows", query->facts.rows);
    query->spec.answered(query->spec.context, query->error.status ? &query->error : NULL,
                         query->response);
    wg_query_cancel(query);
}

static void conclude(wg_query_t *query)
{
    if (query->spec.part) {
        attach_descriptors(query);
        return;
    }
    const wg_descriptor_t *subject = wg_query_descriptor(query, query->pattern);
    if (query->exact && subject)
        wg_query_permits(query, query->kind->capability, subject);
    if (query->kind->finish && query->error.status == WG_OK)
        query->kind->finish(query);
    if (query->kind->order) {
        filter_rows(query);
        wg_query_cut_page(query, query->kind->order, true);
    }
    if (query->spec.typed)
        add_route_refs(query);
}

static void advance(void *context)
{
    wg_query_t *query = context;
    while (query->error.status == WG_OK && !query->steps.count && query->then) {
        wg_phase_t *phase = query->then;
        query->then = NULL;
        phase(query);
    }
    if (query->held && query->mesh->loop->now_ns >= query->deadline_ns)
        wg_fail(&query->error, WG_TIMEOUT, "%s did not finish in time", query->kind->name);
    else if (query->held)
        wg_task_at(&query->advance, query->deadline_ns);
    if (query->error.status == WG_OK && (query->steps.count || query->held))
        return;
    if (query->error.status == WG_OK)
        conclude(query);
    answer(query);
}

/* In the request too, since the nodes that it goes on to may not know the alias. */
static void unalias(wg_query_t *query)
{
    json_t *request = query->spec.request;
    wg_mesh_unalias(query->mesh, &query->route);
    wg_json_set_route(request, *wg_json_text_of(request, "route") ? "route" : "pattern",
                      &query->route);
}

static wg_status_t read_request(wg_query_t *query, wg_error_t *error)
{
    const json_t *request = query->spec.request;
    const char *name = wg_json_text_of(request, "query");
    query->kind = wg_query_kind(name);
    if (!query->kind || (query->kind->internal && !query->spec.part))
        return wg_fail(error, WG_UNSUPPORTED, "node %s has no query '%.40s'", query->mesh->node,
                       name);
    const char *pattern = wg_json_text_of(request, "route");
    pattern = *pattern ? pattern : wg_json_text_of(request, "pattern");
    if (strlen(pattern) >= sizeof query->pattern)
        return wg_fail(error, WG_INVALID, "a pattern has at most %d characters",
                       WG_ROUTE_TEXT_SIZE - 1);
    query->exact = *pattern && !strpbrk(pattern, "*?[");
    if (query->exact && wg_route_parse(pattern, &query->route, error) != WG_OK)
        return wg_fail(error, WG_INVALID, "%s; a pattern needs a *", error->message);
    if (query->kind->needs_route && !query->exact)
        return wg_fail(error, WG_INVALID, "%s needs one route, not a pattern", name);
    if (query->kind->one_page && *wg_json_text_of(request, "page"))
        return refuse_page(query, error);
    if (query->exact && !query->spec.part)
        unalias(query);
    WG_SET_TEXT(query->pattern, query->exact ? wg_route_short(&query->route).text : pattern);
    int64_t limit = wg_json_integer_of(request, "limit");
    int64_t timeout_ns = WG_MS(wg_json_integer_of(request, "timeout_ms"));
    query->limit = limit > 0 ? (size_t)WG_MIN(limit, PAGE_ROWS_MAX) : PAGE_ROWS;
    query->since_utc_ns = wg_json_integer_of(request, "since_utc_ns");
    query->deadline_ns = query->mesh->loop->now_ns +
                         (timeout_ns > 0 ? WG_MIN(timeout_ns, TIMEOUT_MAX_NS) : TIMEOUT_NS);
    wg_json_set_text(query->response, "query", name);
    query->facts.kind = query->kind->facts;
    return WG_OK;
}

static void begin(wg_query_t *query)
{
    const wg_query_kind_t *kind = query->kind;
    if (query->spec.part) {
        if (kind->facts)
            wg_facts_collect(&query->facts);
        if (kind->part)
            kind->part(query);
        return;
    }
    if (wg_mesh_check(query->mesh, &query->caller, kind->capability, NULL, &query->error) != WG_OK)
        return;
    wg_mesh_event(query->mesh,
                  &(wg_event_t){"audit", "queried", query->exact ? &query->route : NULL,
                                wg_caller_name(&query->caller), kind->name});
    if (query->exact && !require_route(query))
        return;
    if (kind->lead)
        kind->lead(query);
    else
        wg_query_gather(query, query->spec.request, query->deadline_ns);
}

wg_query_t *wg_query_start(wg_node_t *node, const wg_query_spec_t *spec)
{
    wg_query_t *query = WG_NEW(wg_query_t);
    *query = (wg_query_t){
        .node = node,
        .mesh = node->mesh,
        .spec = *spec,
        .caller = *spec->caller,
        .facts = {.node = node, .pattern = query->pattern, .rows = json_array()},
        .response = json_pack("{sss[]ss}", "node", node->mesh->node, "missing", "next_page", ""),
        .then = begin};
    json_incref(spec->request);
    wg_list_t *queries = wg_queries_of(node);
    /* Parts get room of their own, or leaders that fill the list would wait for each other. */
    if (queries->count >= (spec->part ? 4 * QUERIES_MAX : QUERIES_MAX))
        wg_fail(&query->error, WG_LIMIT, "node %s is busy with %zu queries", node->mesh->node,
                queries->count);
    else
        query->error.status = read_request(query, &query->error);
    wg_list_append(queries, &query->link);
    wg_task_init(&query->advance, node->loop, advance, query);
    wg_task_soon(&query->advance);
    return query;
}

void wg_queries_abort(wg_list_t *queries)
{
    while (queries->first) {
        wg_query_t *query = WG_OWNER(queries->first, wg_query_t, link);
        wg_fail(&query->error, WG_UNAVAILABLE, "node %s is stopping", query->mesh->node);
        answer(query);
    }
}
