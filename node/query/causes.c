/* One node's part in `why`: the reasons that it knows for routes to stop, the edges to walk, and
 * when each of its routes last had a record. */
#include "mesh/membership.h"
#include "node/query/audit.h"
#include "node/query/kinds.h"

static json_t *add_cause(wg_query_t *query, const wg_route_t *route, const char *cause)
{
    json_t *row = wg_facts_row(&query->facts, route);
    wg_json_set_text(row, "cause", cause);
    return row;
}

/* Publishers wait while fewer stores are running than must acknowledge. */
static void examine_copies(wg_query_t *query, const wg_route_facts_t *facts)
{
    const wg_descriptor_t *descriptor = facts->descriptor;
    const char *absent = NULL;
    uint32_t stores = 1;
    for (size_t i = 0; i < descriptor->retention.copy_count; i++) {
        const char *node = descriptor->retention.copies[i];
        if (wg_member_present(wg_membership_find(query->mesh->membership, node)))
            stores++;
        else if (!absent)
            absent = node;
    }
    if (!absent || !facts->writers || stores >= descriptor->retention.acks)
        return;
    const wg_member_t *member = wg_membership_find(query->mesh->membership, absent);
    json_t *row = add_cause(query, facts->route, "dead_node");
    wg_json_set_text(row, "node", absent);
    wg_json_set_format(row, "text", "node %s, whose copy of %s must acknowledge each record, %s",
                       absent, wg_route_short(facts->route).text,
                       !member                           ? "has never joined"
                       : member->state == WG_MEMBER_LEFT ? "was stopped"
                                                         : "is dead or cut off");
}

static void examine_route(void *context, const wg_route_facts_t *facts)
{
    wg_query_t *query = context;
    const char *owner, *here = query->mesh->node;
    const wg_error_t *trouble = wg_link_trouble(query->mesh, facts, &owner);
    if (trouble)
        wg_json_set_format(add_cause(query, facts->route, "cut_link"), "text",
                           "the link from %s to %s is cut, though both are running (%s)", here,
                           owner, trouble->message);
    trouble = wg_store_trouble(query->mesh->store);
    const wg_descriptor_t *descriptor = facts->descriptor;
    if (trouble && (facts->owned ? descriptor->retention.retained
                                 : facts->copied && descriptor->retention.acks > 1)) {
        bool full = trouble->status == WG_FULL;
        wg_json_set_format(add_cause(query, facts->route, full ? "full_disk" : "failed_store"),
                           "text", "%s of node %s %s (%s)", full ? "the disk" : "the store", here,
                           full ? "is full" : "cannot be written", trouble->message);
    }
    if (!facts->owned)
        return;
    examine_copies(query, facts);
    json_t *row = add_cause(query, facts->route, "status");
    wg_json_set_text(row, "text",
                     descriptor->identity.producer[0] ? descriptor->identity.producer
                     : facts->writers                 ? "its publisher"
                                                      : "");
    if (facts->last_ns != WG_NO_TIME)
        wg_json_set_ns(row, "idle_ns", query->mesh->loop->now_ns - facts->last_ns);
}

/* A bridge or an operator is only held up by what is behind it, which has a row of its own. Behind
 * a bridge, a client holds nothing back on this node, and is known by its spent credit. */
static void examine_party(void *context, const wg_party_facts_t *party)
{
    wg_query_t *query = context;
    bool client = party->caller && !party->caller->node[0];
    bool holds = party->blocked || party->stalled;
    if (party->writes || party->lossy || !(holds || (client && wg_party_lacks_credit(party))))
        return;
    const char *cause = !client ? "blocked_relay" : holds ? "blocked_consumer" : "slow_consumer";
    wg_json_set_format(add_cause(query, party->route, cause), "text",
                       "subscriber %s on %s is not taking the records of %s as fast as they come",
                       party->caller && !client ? party->caller->node : party->name,
                       query->mesh->node, wg_route_short(party->route).text);
}

static void add_denials(wg_query_t *query)
{
    wg_facts_t events = {query->node, WG_FACTS_OTHER, query->pattern, json_array()};
    wg_audit_rows(&events, 0);
    for (size_t i = json_array_size(events.rows); i--;) {
        json_t *row = json_array_get(events.rows, i);
        if (strcmp(wg_json_text_of(row, "what"), "denied") != 0 || !json_object_get(row, "route") ||
            !json_object_get(row, "age_ns"))
            continue;
        wg_json_set_text(row, "cause", "denied");
        wg_json_set_format(row, "text", "node %s denied %s: %s", query->mesh->node,
                           wg_json_text_of(row, "who"), wg_json_text_of(row, "detail"));
        json_object_set(row, "idle_ns", json_object_get(row, "age_ns"));
        json_array_append(query->facts.rows, row);
    }
    json_decref(events.rows);
}

static void add_edges(wg_query_t *query)
{
    size_t i;
    json_t *edges = wg_local_edges(query->node), *edge;
    json_array_foreach (edges, i, edge) {
        if (!json_object_get(edge, "from") || !json_object_get(edge, "to"))
            continue;
        wg_json_set_text(edge, "cause", "edge");
        json_object_set(edge, "input", json_object_get(edge, "from"));
        json_array_append(query->facts.rows, edge);
    }
    json_decref(edges);
}

static void say_of(wg_query_t *query, const char *node, const char *cause)
{
    json_array_append_new(query->facts.rows, json_pack("{ssssss}", "node", query->mesh->node,
                                                       "cause", cause, "text", node));
}

static void take_probe(wg_query_t *query, void *context, json_t *rows)
{
    (void)context;
    json_array_clear(json_object_get(query->response, "missing"));
    if (rows)
        say_of(query, wg_json_text_of(query->spec.request, "probe"), "reached");
}

void wg_causes_part(wg_query_t *query)
{
    const char *probe = wg_json_text_of(query->spec.request, "probe");
    if (*probe) {
        json_array_clear(query->facts.rows);
        json_t *request = json_pack("{ss}", "query", "members");
        wg_query_ask(query, probe, request, query->deadline_ns, take_probe, NULL);
        json_decref(request);
        return;
    }
    wg_mesh_each_route(query->mesh, examine_route, query);
    wg_mesh_each_party(query->mesh, examine_party, query);
    add_denials(query);
    add_edges(query);
    say_of(query, query->mesh->node, "answered");
}
