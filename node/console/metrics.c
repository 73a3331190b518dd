#include "node/console/metrics.h"

#include <inttypes.h>

#include "mesh/membership.h"
#include "mesh/streams.h"
#include "node/query/facts.h"

/* A family's samples must stand together, so each is collected apart. */
typedef struct {
    wg_node_t *node;
    const wg_caller_t *caller;
    wg_map_t families; /* Name to wg_buffer_t. */
    wg_map_t lags;     /* Route to the uint64_t of its slowest reader. */
} page_t;

/* The family's text, with the name of a new sample at its end. */
static wg_buffer_t *sample(page_t *page, wg_bytes_t name, const char *help)
{
    wg_buffer_t *text = wg_map_get(&page->families, name);
    int size = (int)name.size;
    if (!text) {
        wg_map_put(&page->families, name, text = WG_NEW(wg_buffer_t));
        bool counts = size > 6 && memcmp(name.data + size - 6, "_total", 6) == 0;
        wg_buffer_printf(text, "# HELP wiregraph_%.*s %s\n# TYPE wiregraph_%.*s %s\n", size,
                         name.data, help, size, name.data, counts ? "counter" : "gauge");
    }
    wg_buffer_printf(text, "wiregraph_%.*s", size, name.data);
    return text;
}

static bool is_shown(const page_t *page, const wg_descriptor_t *descriptor)
{
    return descriptor && descriptor->debug.metrics && descriptor->visibility.query &&
           wg_mesh_check(page->node->mesh, page->caller, WG_MAY_DEBUG, descriptor, NULL) == WG_OK;
}

static void note_lag(void *context, const wg_party_facts_t *party)
{
    page_t *page = context;
    wg_route_text_t route = wg_route_short(party->route);
    uint64_t *lag = wg_map_get(&page->lags, wg_text(route.text));
    if (!lag)
        wg_map_put(&page->lags, wg_text(route.text), lag = WG_NEW(uint64_t));
    if (!party->writes)
        *lag = WG_MAX(*lag, party->lag);
}

static void add_route(void *context, const wg_route_facts_t *facts)
{
    page_t *page = context;
    if (!wg_pattern_matches("", facts->route) || !is_shown(page, facts->descriptor))
        return;
    wg_route_text_t route = wg_route_short(facts->route);
    const uint64_t *lag = wg_map_get(&page->lags, wg_text(route.text));
    const struct {
        const char *name, *help;
        uint64_t value;
    } figures[] = {
        {"route_records_total", "Records that came to this node.", facts->records},
        {"route_bytes_total", "Bytes of those records.", facts->bytes},
        {"route_gaps_total", "Gap records that came to this node.", facts->gaps},
        {"route_memory_bytes", "Held in memory.", facts->memory_bytes},
        {"route_stored_bytes", "Held in the store.", facts->stored_bytes},
        {"route_readers", "Readers on this node.", facts->readers},
        {"route_writers", "Writers on this node.", facts->writers},
        {"route_lag_records", "How far the slowest reader is behind.", lag ? *lag : 0},
    };
    const char *role = facts->owned ? "owner" : facts->copied ? "copy" : "bridge";
    for (size_t i = 0; i < WG_COUNT(figures); i++)
        wg_buffer_printf(sample(page, wg_text(figures[i].name), figures[i].help),
                         "{route=\"%s\",role=\"%s\"} %" PRIu64 "\n", route.text, role,
                         figures[i].value);
    if (facts->last_ns != WG_NO_TIME)
        wg_buffer_printf(sample(page, wg_text("route_idle_seconds"), "Since the last record."),
                         "{route=\"%s\",role=\"%s\"} %.3f\n", route.text, role,
                         (double)(page->node->loop->now_ns - facts->last_ns) / 1e9);
}

static void add_counter(page_t *page, const char *key, uint64_t value)
{
    const char *labels = key + strcspn(key, "{");
    wg_route_t route;
    if (wg_counter_route(key, &route) &&
        !is_shown(page, wg_mesh_descriptor(page->node->mesh, &route)))
        return;
    wg_buffer_printf(sample(page, wg_bytes(key, (size_t)(labels - key)), "Since the node started."),
                     "%s %" PRIu64 "\n", labels, value);
}

static void add_node(page_t *page)
{
    static const char *const states[] = {"alive", "suspect", "dead", "left"};
    const wg_mesh_t *mesh = page->node->mesh;
    size_t counts[WG_COUNT(states)] = {0};
    for (size_t i = 0; i < wg_membership_count(mesh->membership); i++)
        counts[wg_membership_at(mesh->membership, i)->state]++;
    wg_buffer_printf(sample(page, wg_text("node_info"), "This node's name and release."),
                     "{node=\"%s\",mesh=\"%s\",version=\"" WG_VERSION "\"} 1\n", mesh->node,
                     mesh->name);
    for (size_t i = 0; i < WG_COUNT(states); i++)
        wg_buffer_printf(
            sample(page, wg_text("members"), "Nodes in each state, as this one sees it."),
            "{state=\"%s\"} %zu\n", states[i], counts[i]);
    wg_buffer_printf(sample(page, wg_text("store_healthy"), "1 while commits succeed."), " %d\n",
                     !wg_store_trouble(mesh->store));
}

void wg_metrics_write(wg_node_t *node, const wg_caller_t *caller, wg_buffer_t *out)
{
    page_t page = {node, caller};
    add_node(&page);
    wg_mesh_each_party(node->mesh, note_lag, &page);
    wg_mesh_each_route(node->mesh, add_route, &page);
    WG_MAP_EACH (entry, &node->loop->counters)
        add_counter(&page, entry->key, *(uint64_t *)entry->value);
    WG_MAP_EACH (entry, &page.families) {
        wg_buffer_t *text = entry->value;
        wg_buffer_append(out, text->data, text->size);
        wg_buffer_free(text);
    }
    wg_map_clear(&page.families, free);
    wg_map_clear(&page.lags, free);
}
