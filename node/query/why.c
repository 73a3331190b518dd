/* Leads `why`: gathers every node's causes, then walks upstream from the route and picks one. */
#include "mesh/catalog.h"
#include "mesh/membership.h"
#include "node/config/deployment.h"
#include "node/query/kinds.h"

enum { PROBERS_MAX = 3, PROBED_MAX = 16, DEPTH_MAX = 64, RELAYS_MAX = 4 };
#define FLOWING_NS WG_SECONDS(2)
#define RECENT_DENIAL_NS WG_SECONDS(60)

/* A higher rank explains more; within one, what is further upstream does. */
typedef enum { NONE, QUIET, MINOR, WAITING, RELAYED, FAULT } rank_t;

typedef struct {
    wg_query_t *query;
    json_t *by_route; /* Each route's rows. */
    json_t *visited, *path;
    json_t *best;
    rank_t best_rank;
} walk_t;

static bool is(const json_t *row, const char *cause)
{
    return strcmp(wg_json_text_of(row, "cause"), cause) == 0;
}

/* A node that is silent to this one and not to others is cut off, not dead. */
static void probe_missing(wg_query_t *query)
{
    const wg_membership_t *membership = query->mesh->membership;
    const json_t *missing = json_object_get(query->response, "missing");
    for (size_t m = 0, probed = 0; m < json_array_size(missing) && probed < PROBED_MAX; m++) {
        const char *name = wg_json_text_of(json_array_get(missing, m), "node");
        if (!wg_member_present(wg_membership_find(membership, name)))
            continue;
        probed++;
        json_t *request = json_pack("{ssss}", "query", "causes", "probe", name);
        for (size_t i = 0, asked = 0; i < wg_membership_count(membership) && asked < PROBERS_MAX;
             i++) {
            const wg_member_t *other = wg_membership_at(membership, i);
            if (!wg_member_present(other) || wg_query_missed(query, other->name) ||
                strcmp(other->name, query->mesh->node) == 0)
                continue;
            wg_query_ask(query, other->name, request, query->deadline_ns, wg_query_add_rows, NULL);
            asked++;
        }
        json_decref(request);
    }
}

void wg_why_lead(wg_query_t *query)
{
    json_t *request = json_pack("{ssss}", "query", "causes", "pattern", "*");
    int64_t now_ns = query->mesh->loop->now_ns;
    wg_query_gather(query, request, now_ns + (query->deadline_ns - now_ns) / 2);
    json_decref(request);
    query->then = probe_missing;
}

static void offer(walk_t *walk, const json_t *row, rank_t rank)
{
    size_t best_depth = json_array_size(json_object_get(walk->best, "path"));
    if (rank < walk->best_rank ||
        (rank == walk->best_rank && json_array_size(walk->path) <= best_depth))
        return;
    json_decref(walk->best);
    walk->best = json_pack("{ssssssssso}", "route", wg_json_text_of(row, "route"), "node",
                           wg_json_text_of(row, "node"), "cause",
                           is(row, "blocked_relay") || is(row, "slow_consumer")
                               ? "blocked_consumer"
                               : wg_json_text_of(row, "cause"),
                           "text", wg_json_text_of(row, "text"), "path", json_copy(walk->path));
    walk->best_rank = rank;
}

static const json_t *find_row(const walk_t *walk, const char *route, const char *cause)
{
    size_t i;
    const json_t *rows = json_object_get(walk->by_route, route), *row;
    json_array_foreach (rows, i, row) {
        if (is(row, cause))
            return row;
    }
    return NULL;
}

/* Since its last record; WG_NEVER if it has had none. */
static int64_t idle_ns(const walk_t *walk, const char *route)
{
    const json_t *idle = json_object_get(find_row(walk, route, "status"), "idle_ns");
    return idle ? json_integer_value(idle) : WG_NEVER;
}

static const wg_listing_t *listing_of(const walk_t *walk, const char *route)
{
    wg_route_t name;
    return wg_route_parse(route, &name, NULL) == WG_OK
               ? wg_catalog_find(walk->query->mesh->catalog, wg_route_text(&name).text)
               : NULL;
}

static const char *owner_of(const walk_t *walk, const char *route)
{
    const wg_listing_t *listing = listing_of(walk, route);
    return listing ? listing->node : "";
}

/* Whether a row without a route says this of the node. */
static bool is_said_of(const walk_t *walk, const char *node, const char *cause)
{
    size_t i;
    const json_t *rows = json_object_get(walk->by_route, ""), *row;
    json_array_foreach (rows, i, row) {
        if (is(row, cause) && strcmp(wg_json_text_of(row, "text"), node) == 0)
            return true;
    }
    return false;
}

/* Whether the owner gave no answer, which is then the cause. */
static bool blame_owner(walk_t *walk, const char *route)
{
    const char *owner = owner_of(walk, route), *here = walk->query->mesh->node;
    const wg_member_t *member = wg_membership_find(walk->query->mesh->membership, owner);
    if (!*owner || (wg_member_present(member) && !wg_query_missed(walk->query, owner)))
        return false;
    bool cut = is_said_of(walk, owner, "reached");
    json_t *row = json_pack("{ssssss}", "route", route, "node", owner, "cause",
                            cut ? "cut_link" : "dead_node");
    if (cut)
        wg_json_set_format(row, "text", "the link from %s to %s is cut, though both are running",
                           here, owner);
    else
        wg_json_set_format(row, "text", "node %s, which owns %s, %s", owner, route,
                           !member                           ? "has never joined"
                           : member->state == WG_MEMBER_LEFT ? "was stopped"
                           : member->state == WG_MEMBER_DEAD
                               ? "is dead or cut off from all others"
                               : "answers no one: it is dead, or its links are cut");
    offer(walk, row, FAULT);
    json_decref(row);
    return true;
}

/* Whether this node's file gives the route to one that answered without it. An ephemeral route may
 * simply have ended. */
static bool is_disowned(const walk_t *walk, const char *route, const char *node)
{
    wg_route_t name;
    if (find_row(walk, route, "status") || !is_said_of(walk, node, "answered") ||
        wg_route_parse(route, &name, NULL) != WG_OK || name.layer == WG_LAYER_EPHEMERAL)
        return false;
    const wg_planned_route_t *planned = wg_deployment_route(walk->query->node->deployment, &name);
    return planned && strcmp(planned->descriptor->identity.node, node) == 0;
}

/* Two nodes may claim a route, or each may leave it to the other. */
static void blame_ownership(walk_t *walk, const char *route)
{
    const wg_listing_t *listing = listing_of(walk, route);
    if (!listing || (!listing->rival && !is_disowned(walk, route, listing->node)))
        return;
    json_t *row = json_pack("{ssssss}", "route", route, "node", listing->node, "cause",
                            listing->rival ? "two_owners" : "no_owner");
    if (listing->rival)
        wg_json_set_format(row, "text", "both %s and %s claim %s, and their records are not merged",
                           listing->node, listing->rival, route);
    else
        wg_json_set_format(row, "text",
                           "the deployment file of %s gives %s to %s, whose own file does not",
                           walk->query->mesh->node, route, listing->node);
    offer(walk, row, FAULT);
    json_decref(row);
}

/* A bridge or an operator that takes nothing is usually held up by a reader behind it. */
static void blame_downstream(walk_t *walk, const char *route, int depth)
{
    if (find_row(walk, route, "slow_consumer"))
        offer(walk, find_row(walk, route, "slow_consumer"), FAULT);
    const char *output;
    json_t *rows, *row;
    size_t i;
    json_object_foreach (walk->by_route, output, rows) {
        json_array_foreach (rows, i, row) {
            if (!is(row, "edge") || strcmp(wg_json_text_of(row, "input"), route) != 0)
                continue;
            if (find_row(walk, output, "blocked_consumer"))
                offer(walk, find_row(walk, output, "blocked_consumer"), FAULT);
            else if (find_row(walk, output, "blocked_relay") && depth < RELAYS_MAX)
                blame_downstream(walk, output, depth + 1);
        }
    }
}

/* `reader` is the node that takes the route on towards the one asked about; NULL at that one. */
static rank_t rank_of(const walk_t *walk, const json_t *row, const char *reader)
{
    const char *route = wg_json_text_of(row, "route");
    if (is(row, "edge") || is(row, "status"))
        return NONE;
    if (is(row, "cut_link"))
        return !reader || strcmp(reader, wg_json_text_of(row, "node")) == 0 ? FAULT : NONE;
    if (is(row, "slow_consumer"))
        return reader ? NONE : MINOR;
    if (is(row, "denied")) {
        int64_t age_ns = wg_json_integer_of(row, "idle_ns");
        return age_ns < idle_ns(walk, route) || age_ns < RECENT_DENIAL_NS ? MINOR : NONE;
    }
    return is(row, "blocked_relay") ? RELAYED : is(row, "held_watermark") ? WAITING : FAULT;
}

static void blame_silence(walk_t *walk, const char *route, const char *flowing_input)
{
    const json_t *status = find_row(walk, route, "status");
    const char *source = wg_json_text_of(status, "text");
    if (!status || idle_ns(walk, route) < FLOWING_NS)
        return;
    json_t *row = json_deep_copy(status);
    wg_json_set_text(row, "cause", flowing_input ? "filtered" : *source ? "idle" : "no_publisher");
    if (flowing_input)
        wg_json_set_format(row, "text",
                           "%s is flowing, but the operators of %s give nothing for it",
                           flowing_input, route);
    else if (*source)
        wg_json_set_format(row, "text", "%s gives %s nothing, and reports no fault", source, route);
    else
        wg_json_set_format(row, "text", "nothing is publishing to %s", route);
    offer(walk, row, QUIET);
    json_decref(row);
}

static void visit(walk_t *walk, const char *route, const char *reader)
{
    const wg_descriptor_t *descriptor = wg_query_descriptor(walk->query, route);
    if (json_object_get(walk->visited, route) || json_array_size(walk->path) >= DEPTH_MAX ||
        (descriptor && !wg_query_allows(walk->query, WG_MAY_DEBUG, descriptor)))
        return;
    wg_json_set_flag(walk->visited, route, true);
    json_array_append_new(walk->path, json_string(route));
    size_t i;
    const json_t *rows = json_object_get(walk->by_route, route), *row;
    const char *blamed = NULL, *flowing = NULL;
    if (blame_owner(walk, route))
        rows = NULL;
    else
        blame_ownership(walk, route);
    json_array_foreach (rows, i, row) {
        rank_t rank = rank_of(walk, row, reader);
        if (rank != NONE)
            offer(walk, row, rank);
        if (rank == RELAYED)
            blame_downstream(walk, route, 0);
        if (rank != NONE && *wg_json_text_of(row, "input"))
            blamed = wg_json_text_of(row, "input");
    }
    json_array_foreach (rows, i, row) {
        const char *input = wg_json_text_of(row, "input");
        if (!is(row, "edge") || (blamed && strcmp(blamed, input) != 0))
            continue;
        flowing = idle_ns(walk, input) < FLOWING_NS ? input : flowing;
        visit(walk, input, owner_of(walk, route));
    }
    blame_silence(walk, route, flowing);
    json_array_remove(walk->path, json_array_size(walk->path) - 1);
}

static void write_sentence(walk_t *walk)
{
    const char *route = walk->query->pattern;
    int64_t idle = idle_ns(walk, route);
    bool flowing = idle < FLOWING_NS;
    if (!walk->best || (flowing && walk->best_rank == QUIET)) {
        json_decref(walk->best);
        walk->best = json_pack("{sssssss[s]}", "route", route, "node", owner_of(walk, route),
                               "cause", flowing ? "none" : "unknown", "path", route);
        if (flowing)
            wg_json_set_format(walk->best, "text", "%s is flowing: its last record came %s ago.",
                               route, wg_duration_text(idle).text);
        else
            wg_json_set_format(walk->best, "text", "%s is quiet, and no node knows why.", route);
        return;
    }
    /* Without a fault, a slow route cannot be told from a stopped one. */
    if (walk->best_rank == QUIET) {
        wg_json_set_format(walk->best, "text", "%s has had no record %s %s: %s.", route,
                           idle == WG_NEVER ? "since its node" : "for",
                           idle == WG_NEVER ? "started" : wg_duration_text(idle).text,
                           wg_json_text_of(walk->best, "text"));
        return;
    }
    /* The owner may have records that do not get through. */
    bool held =
        is(walk->best, "blocked_consumer") || is(walk->best, "full_disk") ||
        (is(walk->best, "cut_link") && !strcmp(wg_json_text_of(walk->best, "route"), route));
    wg_json_set_format(walk->best, "text", "%s %s %s.", route,
                       !flowing ? "has stopped because"
                       : held   ? "is held up because"
                                : "is flowing, but",
                       wg_json_text_of(walk->best, "text"));
}

void wg_why_finish(wg_query_t *query)
{
    walk_t walk = {query, json_object(), json_object(), json_array()};
    size_t i;
    json_t *row;
    json_array_foreach (query->facts.rows, i, row) {
        const char *route = wg_json_text_of(row, "route");
        if (!json_object_get(walk.by_route, route))
            json_object_set_new(walk.by_route, route, json_array());
        json_array_append(json_object_get(walk.by_route, route), row);
    }
    visit(&walk, query->pattern, NULL);
    write_sentence(&walk);
    json_array_clear(query->facts.rows);
    json_array_append_new(query->facts.rows, walk.best);
    json_decref(walk.by_route);
    json_decref(walk.visited);
    json_decref(walk.path);
}
