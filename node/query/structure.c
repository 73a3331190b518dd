/* The queries about what exists: members, routes, descriptors and the dataflow. */
#include "mesh/calls.h"
#include "mesh/catalog.h"
#include "mesh/membership.h"
#include "node/config/deployment.h"
#include "node/query/kinds.h"

static void count_route(void *context, const wg_listing_t *listing)
{
    json_t *row = json_object_get(context, listing->node);
    wg_route_t route;
    if (row && wg_route_parse(listing->route, &route, NULL) == WG_OK &&
        wg_pattern_matches("", &route))
        wg_json_set_count(row, "routes", (uint64_t)wg_json_integer_of(row, "routes") + 1);
}

void wg_members_lead(wg_query_t *query)
{
    static const char *const states[] = {"alive", "suspect", "dead", "left"};
    const wg_mesh_t *mesh = query->mesh;
    json_t *by_name = json_object();
    for (size_t i = 0; i < wg_membership_count(mesh->membership); i++) {
        const wg_member_t *member = wg_membership_at(mesh->membership, i);
        json_t *row = json_object();
        wg_json_set_text(row, "name", member->name);
        wg_json_set_text(row, "state", states[member->state]);
        wg_json_set_text(row, "address", member->address);
        wg_json_set_text(row, "via", member->via);
        wg_json_set_count(row, "routes", 0);
        wg_json_set_flag(row, "local", strcmp(member->name, mesh->node) == 0);
        json_object_set(by_name, member->name, row);
        json_array_append_new(query->facts.rows, row);
    }
    wg_catalog_each(mesh->catalog, count_route, by_name);
    json_decref(by_name);
}

static void name_owned_route(void *context, const wg_route_facts_t *facts)
{
    if (facts->owned)
        wg_facts_row(context, facts->route);
}

/* The rows only bring the descriptors along. */
void wg_catalog_part(wg_query_t *query)
{
    wg_mesh_each_route(query->mesh, name_owned_route, &query->facts);
}

static void set_from_descriptor(const wg_query_t *query, json_t *row,
                                const wg_descriptor_t *descriptor)
{
    const wg_schema_t *schema = descriptor->schema.type;
    json_t *fields = json_array();
    for (size_t i = 0; schema && i < schema->count; i++)
        json_array_append_new(fields, json_sprintf("%s:%s", schema->fields[i].name,
                                                   wg_type_name(schema->fields[i].type)));
    wg_json_set_text(row, "schema", schema ? schema->name : "bytes");
    json_object_set_new(row, "fields", fields);
    wg_json_set_text(row, "producer", descriptor->identity.producer);
    wg_json_set_text(row, "export", wg_export_names[descriptor->visibility.level]);
    wg_json_set_text(row, "description", descriptor->identity.description);

    wg_route_t binding = descriptor->identity.route;
    if (binding.variant < WG_VARIANT_DESIRED || binding.variant > WG_VARIANT_ACK)
        return;
    binding.plane = WG_PLANE_WRITE;
    binding.variant = WG_VARIANT_REQUEST;
    for (binding.layer = WG_LAYER_RAW; binding.layer <= WG_LAYER_LOGICAL; binding.layer++) {
        if (wg_catalog_find(query->mesh->catalog, wg_route_text(&binding).text))
            wg_json_set_route(row, "binding", &binding);
    }
}

static void list_route(void *context, const wg_listing_t *listing)
{
    wg_query_t *query = context;
    wg_route_t route;
    if (wg_route_parse(listing->route, &route, NULL) != WG_OK)
        return;
    const wg_descriptor_t *descriptor = wg_query_descriptor(query, wg_route_short(&route).text);
    /* Without the descriptor there is no telling who else may see the route. */
    if (!descriptor && query->mesh->guard.check && query->caller.identity.kind == WG_PEER_CLIENT)
        return;
    json_t *row = wg_facts_row(&query->facts, &route), *copies;
    if (!row)
        return;
    wg_json_set_text(row, "node", listing->node);
    wg_json_set_text(row, "rival", listing->rival);
    wg_json_set_flag(row, "retained", listing->retained);
    json_object_set_new(row, "copies", copies = json_array());
    for (size_t i = 0; i < listing->copy_count; i++)
        json_array_append_new(copies, json_string(listing->copies[i]));
    if (descriptor)
        set_from_descriptor(query, row, descriptor);
}

void wg_catalog_finish(wg_query_t *query)
{
    json_array_clear(query->facts.rows);
    wg_catalog_each(query->mesh->catalog, list_route, query);
    /* An owner's reply may be ahead of gossip. */
    WG_MAP_EACH (entry, &query->descriptors) {
        const wg_descriptor_t *descriptor = entry->value;
        wg_route_text_t route = wg_route_text(&descriptor->identity.route);
        if (!wg_catalog_find(query->mesh->catalog, route.text))
            list_route(query, &(wg_listing_t){route.text, descriptor->identity.node,
                                              .retained = descriptor->retention.retained});
    }
}

static void note_edge(json_t *known, const char *from, const char *to)
{
    wg_buffer_t key = {0};
    wg_buffer_printf(&key, "%s %s", from, to);
    wg_json_set_flag(known, wg_buffer_text(&key), true);
    wg_buffer_free(&key);
}

static bool runs_here(const wg_node_t *node, const wg_route_t *route)
{
    const wg_planned_route_t *planned = wg_deployment_route(node->deployment, route);
    return planned && strcmp(planned->descriptor->identity.node, node->mesh->node) == 0;
}

json_t *wg_local_edges(wg_node_t *node)
{
    wg_facts_t facts = {node, WG_FACTS_EDGES, "*", json_array()};
    wg_facts_collect(&facts);
    size_t i;
    json_t *known = json_object(), *row;
    json_array_foreach (facts.rows, i, row)
        note_edge(known, wg_json_text_of(row, "from"), wg_json_text_of(row, "to"));
    for (i = 0; i < node->deployment->edges.count; i++) {
        const wg_planned_edge_t *edge = &node->deployment->edges.items[i];
        size_t before = json_object_size(known);
        note_edge(known, wg_route_short(&edge->from).text, wg_route_short(&edge->to).text);
        if (json_object_size(known) > before &&
            (runs_here(node, &edge->from) || runs_here(node, &edge->to)))
            wg_facts_edge(&facts,
                          &(wg_edge_fact_t){&edge->from, &edge->to, "flow", NULL, edge->boundary});
    }
    json_decref(known);
    return facts.rows;
}

typedef struct {
    wg_query_t *query;
    const wg_descriptor_t *descriptor;
    json_t *edges;
} describing_t;

static void add_setting(void *context, const char *block, const char *setting, const char *value)
{
    const describing_t *describing = context;
    json_t *row = wg_facts_row(&describing->query->facts, &describing->descriptor->identity.route);
    wg_json_set_text(row, "node", describing->descriptor->identity.node);
    wg_json_set_text(row, "block", block);
    wg_json_set_text(row, "setting", setting);
    wg_json_set_text(row, "value", value);
}

static void describe_route(void *context, const wg_route_facts_t *facts)
{
    describing_t *describing = context;
    if (!facts->owned || !wg_pattern_matches(describing->query->pattern, facts->route))
        return;
    describing->descriptor = facts->descriptor;
    wg_descriptor_describe(facts->descriptor, add_setting, describing);
    wg_route_text_t route = wg_route_short(facts->route);
    size_t i;
    const json_t *edge;
    json_array_foreach (describing->edges, i, edge) {
        const char *from = wg_json_text_of(edge, "from"), *to = wg_json_text_of(edge, "to");
        if (strcmp(to, route.text) == 0)
            add_setting(describing, "lineage", "from",
                        *from ? from : wg_json_text_of(edge, "label"));
        if (strcmp(from, route.text) == 0)
            add_setting(describing, "lineage", "to", *to ? to : wg_json_text_of(edge, "label"));
    }
}

void wg_describe_part(wg_query_t *query)
{
    describing_t describing = {query, NULL, wg_local_edges(query->node)};
    wg_mesh_each_route(query->mesh, describe_route, &describing);
    json_decref(describing.edges);
}

/* While the owner is away, this node may still know what was declared. */
void wg_describe_finish(wg_query_t *query)
{
    describing_t describing = {query, wg_query_descriptor(query, query->pattern)};
    if (query->exact && describing.descriptor && json_array_size(query->facts.rows) == 0)
        wg_descriptor_describe(describing.descriptor, add_setting, &describing);
}

const wg_error_t *wg_link_trouble(wg_mesh_t *mesh, const wg_route_facts_t *facts,
                                  const char **owner)
{
    const wg_listing_t *listing = wg_catalog_find(mesh->catalog, wg_route_text(facts->route).text);
    if (facts->owned || !listing || !(facts->readers || facts->writers || facts->copied))
        return NULL;
    *owner = listing->node;
    wg_lane_t lane = facts->descriptor ? facts->descriptor->flow.lane : WG_LANE_METADATA;
    return wg_channel_trouble(wg_mesh_channel(mesh, listing->node, lane));
}

static void add_link(wg_query_t *query, const wg_route_t *route, const char *from, const char *to,
                     const char *state)
{
    json_t *row = wg_facts_row(&query->facts, route);
    wg_json_set_text(row, "type", "link");
    wg_json_set_text(row, "from", from);
    wg_json_set_text(row, "to", to);
    wg_json_set_text(row, "state", state);
}

static void map_route(void *context, const wg_route_facts_t *facts)
{
    wg_query_t *query = context;
    const char *owner, *here = query->mesh->node;
    if (wg_link_trouble(query->mesh, facts, &owner))
        add_link(query, facts->route, facts->writers ? here : owner, facts->writers ? owner : here,
                 "down");
    json_t *row = facts->owned ? wg_facts_row(&query->facts, facts->route) : NULL;
    if (!row)
        return;
    const wg_descriptor_t *descriptor = facts->descriptor;
    bool sourced = descriptor->identity.producer[0] && descriptor->identity.producer_kind;
    wg_json_set_text(row, "type", "route");
    wg_json_set_text(row, "kind",
                     sourced ? wg_producer_kind_names[descriptor->identity.producer_kind]
                             : "clients");
    wg_json_set_text(row, "label", descriptor->identity.producer);
}

static void map_party(void *context, const wg_party_facts_t *party)
{
    wg_query_t *query = context;
    const char *here = query->mesh->node, *peer = party->caller ? party->caller->node : "";
    if (*peer && strcmp(peer, here) != 0)
        add_link(query, party->route, party->writes ? peer : here, party->writes ? here : peer,
                 party->blocked || party->stalled ? "blocked" : "up");
}

static bool text_matches(const char *pattern, const char *text)
{
    wg_route_t route;
    return wg_route_parse(text, &route, NULL) == WG_OK && wg_pattern_matches(pattern, &route);
}

/* The node at the far end of an edge says nothing of it: the one that runs it knows more. */
static bool is_ours(const wg_query_t *query, const json_t *edge)
{
    wg_route_t to;
    return strcmp(wg_json_text_of(edge, "kind"), "flow") != 0 ||
           (wg_route_parse(wg_json_text_of(edge, "to"), &to, NULL) == WG_OK &&
            runs_here(query->node, &to));
}

void wg_topology_part(wg_query_t *query)
{
    wg_mesh_each_route(query->mesh, map_route, query);
    wg_mesh_each_party(query->mesh, map_party, query);
    size_t i;
    json_t *edges = wg_local_edges(query->node), *edge;
    json_array_foreach (edges, i, edge) {
        wg_json_set_text(edge, "type", "edge");
        if (is_ours(query, edge) && (text_matches(query->pattern, wg_json_text_of(edge, "from")) ||
                                     text_matches(query->pattern, wg_json_text_of(edge, "to"))))
            json_array_append(query->facts.rows, edge);
    }
    json_decref(edges);
}

void wg_explain_part(wg_query_t *query)
{
    json_t *rows = query->facts.rows;
    for (size_t i = json_array_size(rows); i--;) {
        const wg_descriptor_t *descriptor =
            wg_query_descriptor(query, wg_json_text_of(json_array_get(rows, i), "route"));
        if (descriptor && !descriptor->debug.explain)
            json_array_remove(rows, i);
    }
}
