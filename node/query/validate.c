/* Checks the graph as it runs. Each node checked its file when it read it, so this looks for what
 * no one file shows. */
#include <inttypes.h>

#include "mesh/catalog.h"
#include "mesh/membership.h"
#include "node/config/deployment.h"
#include "node/query/kinds.h"

/* Unlike wg_facts_row, keeps what concerns no route whatever the pattern. */
static json_t *finding(wg_query_t *query, const wg_route_t *route, const char *level,
                       const char *check)
{
    json_t *row = json_object();
    wg_json_set_route(row, "route", route);
    wg_json_set_text(row, "node", query->mesh->node);
    wg_json_set_text(row, "level", level);
    wg_json_set_text(row, "check", check);
    json_array_append_new(query->facts.rows, row);
    return row;
}

static void check_copies(wg_query_t *query, const wg_descriptor_t *descriptor)
{
    size_t present = 1;
    for (size_t i = 0; i < descriptor->retention.copy_count; i++)
        present += wg_member_present(
            wg_membership_find(query->mesh->membership, descriptor->retention.copies[i]));
    if (present <= descriptor->retention.copy_count)
        wg_json_set_format(
            finding(query, &descriptor->identity.route,
                    present < descriptor->retention.acks ? "violation" : "warning", "copies"),
            "text", "%zu of its %zu stores are present, and it needs %" PRIu32, present,
            descriptor->retention.copy_count + 1, WG_MAX(descriptor->retention.acks, 1));
}

static void check_route(void *context, const wg_route_facts_t *facts)
{
    wg_query_t *query = context;
    if (!wg_pattern_matches(query->pattern, facts->route))
        return;
    const wg_listing_t *listing =
        wg_catalog_find(query->mesh->catalog, wg_route_text(facts->route).text);
    if (!listing && facts->readers)
        wg_json_set_text(finding(query, facts->route, "warning", "unknown_route"), "text",
                         "a subscriber waits for it, and no node has it");
    if (!facts->owned)
        return;
    if (listing && listing->rival)
        wg_json_set_format(finding(query, facts->route, "violation", "two_owners"), "text",
                           "both %s and %s claim it", listing->node, listing->rival);
    const wg_descriptor_t *descriptor = facts->descriptor;
    wg_taints_t beyond =
        descriptor->time.taints ? facts->taints & ~wg_descriptor_bound(descriptor) : 0;
    if (beyond)
        wg_json_set_format(finding(query, facts->route, "warning", "taints"), "text",
                           "it has carried %s, which it does not declare",
                           wg_taint_name((unsigned)__builtin_ctzll(beyond)));
    check_copies(query, descriptor);
}

/* Of the file's values and the paths to them, whatever the order of keys; 0 if it has none. What a
 * program has installed is at line 0, and is no part of the file. */
static uint64_t fingerprint(const wg_yaml_t *yaml, uint64_t path)
{
    uint64_t sum = 0, index = 0;
    for (const wg_yaml_t *item = yaml->first; item; item = item->next, index++) {
        uint64_t parts[] = {path, item->key ? wg_hash(wg_text(item->key)) : index,
                            wg_hash(wg_bytes(item->text, item->size))};
        uint64_t own = wg_hash(WG_KEY(parts));
        sum += item->at.line ? own + fingerprint(item, own) : 0;
    }
    return sum;
}

void wg_validate_part(wg_query_t *query)
{
    const wg_deployment_t *deployment = query->node->deployment;
    wg_mesh_each_route(query->mesh, check_route, query);
    const wg_error_t *trouble = wg_store_trouble(query->mesh->store);
    if (trouble)
        wg_json_set_text(finding(query, NULL, "violation", "store"), "text", trouble->message);
    uint64_t print = fingerprint(deployment->yaml, 1);
    if (print)
        wg_json_set_format(finding(query, NULL, "note", "deployment"), "text", "%016" PRIx64,
                           print);
}

static bool is_fingerprint(const json_t *row)
{
    return strcmp(wg_json_text_of(row, "check"), "deployment") == 0;
}

/* The file that most nodes run is taken to be the right one. */
static void compare_files(wg_query_t *query)
{
    size_t i;
    json_t *votes = json_object(), *row, *usual = NULL, *kept = json_array();
    int64_t most = 0;
    json_array_foreach (query->facts.rows, i, row) {
        const char *print = wg_json_text_of(row, "text");
        int64_t count = is_fingerprint(row) ? wg_json_integer_of(votes, print) + 1 : 0;
        wg_json_set_count(votes, print, (uint64_t)count);
        usual = count > most ? row : usual;
        most = WG_MAX(most, count);
    }
    json_array_foreach (query->facts.rows, i, row) {
        if (is_fingerprint(row)) {
            if (json_equal(json_object_get(row, "text"), json_object_get(usual, "text")))
                continue;
            wg_json_set_text(row, "level", "violation");
            wg_json_set_format(row, "text", "its deployment file differs from that of %s",
                               wg_json_text_of(usual, "node"));
        }
        json_array_append(kept, row);
    }
    json_decref(votes);
    json_decref(query->facts.rows);
    query->facts.rows = kept;
}

void wg_validate_finish(wg_query_t *query)
{
    compare_files(query);
    const wg_deployment_t *deployment = query->node->deployment;
    for (size_t i = 0; i < deployment->nodes.count; i++) {
        const char *name = deployment->nodes.items[i].name;
        if (wg_member_present(wg_membership_find(query->mesh->membership, name)))
            continue;
        json_t *row = finding(query, NULL, "warning", "absent_node");
        wg_json_set_text(row, "node", name);
        wg_json_set_text(row, "text", "it is in the deployment file, and not running");
    }
    for (size_t i = 0; i < deployment->notes.count; i++)
        wg_json_set_text(finding(query, NULL, "note", "plan"), "text", deployment->notes.items[i]);
}
