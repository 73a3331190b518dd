#include "core/base/text.h"
#include "mesh/streams.h"
#include "node/query/audit.h"

enum { EVENTS_MAX = 1000 };
/* Like events that follow each other within this are counted as one, so that a console or a
 * client that keeps retrying does not push all else out. */
#define MERGE_NS WG_SECONDS(60)

typedef struct {
    wg_link_t link;
    wg_route_t route; /* Zero for none. */
    int64_t at_ns;
    uint64_t count;
    size_t key_size;
    char key[]; /* Topic, what, who, detail and route, each with its NUL. */
} entry_t;

/* Denials have a trail of their own, which ordinary events cannot flush. */
typedef struct {
    wg_node_t *node;
    wg_list_t trails[2];
    wg_map_t newest; /* By key. */
    wg_buffer_t key;
    void (*listen)(void *context, const wg_event_t *event);
    void *listener;
} audit_t;

extern const wg_service_t wg_audit_service;

static void add_to_key(wg_buffer_t *key, const char *text)
{
    wg_buffer_printf(key, "%.400s", text ? text : "");
    wg_buffer_byte(key, 0);
}

static void forget(audit_t *audit, entry_t *entry)
{
    wg_bytes_t key = wg_bytes(entry->key, entry->key_size);
    if (wg_map_get(&audit->newest, key) == entry)
        wg_map_remove(&audit->newest, key);
    wg_list_remove(&entry->link);
    free(entry);
}

static void remember(audit_t *audit, const wg_event_t *event)
{
    wg_buffer_t *key = &audit->key;
    key->size = 0;
    add_to_key(key, event->topic);
    add_to_key(key, event->what);
    add_to_key(key, event->who);
    add_to_key(key, strcmp(event->topic, "payload") == 0 ? NULL : event->detail);
    add_to_key(key, event->route ? wg_route_text(event->route).text : NULL);
    int64_t now_ns = audit->node->loop->now_ns;
    entry_t *entry = wg_map_get(&audit->newest, wg_buffer_bytes(key));
    if (!entry || now_ns - entry->at_ns > MERGE_NS) {
        entry = wg_alloc(sizeof *entry + key->size);
        entry->route = event->route ? *event->route : (wg_route_t){0};
        entry->key_size = key->size;
        memcpy(entry->key, key->data, key->size);
        wg_map_put(&audit->newest, wg_buffer_bytes(key), entry);
    }
    entry->at_ns = now_ns;
    entry->count++;
    wg_list_t *trail = &audit->trails[strcmp(event->what, "denied") == 0];
    wg_list_append(trail, &entry->link);
    if (trail->count > EVENTS_MAX)
        forget(audit, WG_OWNER(trail->first, entry_t, link));
}

static bool is_audited(const char *topic)
{
    static const char *const topics[] = {"audit", "replay", "payload", "taint", "topology"};
    for (size_t i = 0; i < WG_COUNT(topics); i++) {
        if (strcmp(topic, topics[i]) == 0)
            return true;
    }
    return false;
}

static void observe(void *context, const wg_event_t *event)
{
    audit_t *audit = context;
    if (audit->listen)
        audit->listen(audit->listener, event);
    if (!is_audited(event->topic))
        return;
    const wg_descriptor_t *descriptor =
        event->route ? wg_mesh_descriptor(audit->node->mesh, event->route) : NULL;
    if (!descriptor || descriptor->debug.audit || strcmp(event->what, "denied") == 0)
        remember(audit, event);
}

void wg_audit_rows(wg_facts_t *facts, int64_t since_utc_ns)
{
    static const char *const keys[] = {"topic", "what", "who", "detail"};
    const audit_t *audit = wg_node_service(facts->node, &wg_audit_service);
    const wg_loop_t *loop = facts->node->loop;
    for (size_t trail = 0; trail < WG_COUNT(audit->trails); trail++) {
        WG_LIST_EACH (entry_t, entry, &audit->trails[trail], link) {
            bool dated = loop->utc_offset_ns != WG_NO_TIME;
            int64_t utc_ns = dated ? entry->at_ns + loop->utc_offset_ns : WG_NO_TIME;
            if (dated && utc_ns < since_utc_ns)
                continue;
            json_t *row = wg_facts_row(facts, entry->route.plane ? &entry->route : NULL);
            if (!row)
                continue;
            const char *text = entry->key;
            for (size_t i = 0; i < WG_COUNT(keys); i++, text += strlen(text) + 1)
                wg_json_set_text(row, keys[i], text);
            wg_json_set_utc(row, "time", utc_ns);
            wg_json_set_count(row, "count", entry->count);
            wg_json_set_ns(row, "age_ns", loop->now_ns - entry->at_ns);
        }
    }
}

void wg_audit_listen(wg_node_t *node, void (*listen)(void *context, const wg_event_t *event),
                     void *context)
{
    audit_t *audit = wg_node_service(node, &wg_audit_service);
    audit->listen = listen;
    audit->listener = context;
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)config, (void)error;
    audit_t *audit = *state = WG_NEW(audit_t);
    audit->node = node;
    node->mesh->observe = observe;
    node->mesh->observer = audit;
    return WG_OK;
}

static void stop(void *state)
{
    audit_t *audit = state;
    audit->node->mesh->observe = NULL;
    for (size_t trail = 0; trail < WG_COUNT(audit->trails); trail++) {
        WG_LIST_EACH (entry_t, entry, &audit->trails[trail], link)
            forget(audit, entry);
    }
    wg_map_clear(&audit->newest, NULL);
    wg_buffer_free(&audit->key);
    free(audit);
}

const wg_service_t wg_audit_service = {
    .name = "audit", .order = -1000, .start = start, .stop = stop};
