#include <inttypes.h>
#include <stdio.h>

#include "core/base/text.h"
#include "core/base/varint.h"
#include "mesh/streams.h"
#include "node/query/audit.h"

enum { EVENTS_MAX = 1000, TEXTS = 5 };
/* Like events that follow each other within this are counted as one, so that a console or a
 * client that keeps retrying does not push all else out. */
#define MERGE_NS WG_SECONDS(60)
/* How soon a new event goes to the store, and how soon only its count: an SD card wears. */
#define SAVE_NS WG_SECONDS(1)
#define SAVE_COUNT_NS WG_SECONDS(60)
#define PREFIX "audit/"

/* Each has its own room, so one kind cannot flush out another. All but the first are stored. */
typedef enum { PASSING, DENIALS, CHANGES, TRAILS } trail_t;
/* The fields of a stored entry, whose key is PREFIX and its serial number in hexadecimal. */
enum { TRAIL_FIELD = 1, UTC_FIELD, COUNT_FIELD, TEXTS_FIELD };

typedef struct {
    wg_link_t link, unsaved;
    trail_t trail;
    wg_route_t route; /* Zero for none. */
    int64_t at_ns;    /* WG_NO_TIME if it is of an earlier run. */
    int64_t utc_ns;   /* Of such a one; may be WG_NO_TIME too. */
    uint64_t serial, count;
    size_t key_size;
    char key[]; /* Topic, what, who, detail and route, each with its NUL. */
} entry_t;

typedef struct {
    wg_node_t *node;
    wg_list_t trails[TRAILS], unsaved;
    wg_map_t newest; /* By key. */
    wg_buffer_t key;
    uint64_t serial;
    wg_task_t save;
    int64_t save_ns;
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
    wg_list_remove(&entry->unsaved);
    free(entry);
}

static int64_t utc_of(const wg_loop_t *loop, const entry_t *entry)
{
    if (entry->at_ns == WG_NO_TIME)
        return entry->utc_ns;
    return loop->utc_offset_ns == WG_NO_TIME ? WG_NO_TIME : entry->at_ns + loop->utc_offset_ns;
}

static wg_short_text_t store_key(const entry_t *entry)
{
    wg_short_text_t key;
    snprintf(key.text, sizeof key.text, PREFIX "%016" PRIx64, entry->serial);
    return key;
}

static void save(void *context)
{
    audit_t *audit = context;
    wg_buffer_t value = {0};
    WG_LIST_EACH (entry_t, entry, &audit->unsaved, unsaved) {
        value.size = 0;
        wg_pb_varint(&value, TRAIL_FIELD, entry->trail);
        wg_pb_varint(&value, UTC_FIELD, (uint64_t)WG_MAX(utc_of(audit->node->loop, entry), 0));
        wg_pb_varint(&value, COUNT_FIELD, entry->count);
        wg_pb_bytes(&value, TEXTS_FIELD, wg_bytes(entry->key, entry->key_size));
        wg_store_put(audit->node->store, wg_text(store_key(entry).text), wg_buffer_bytes(&value));
        wg_list_remove(&entry->unsaved);
    }
    wg_buffer_free(&value);
    audit->save_ns = WG_NEVER;
}

static entry_t *create_entry(trail_t trail, wg_bytes_t key)
{
    entry_t *entry = wg_alloc(sizeof *entry + key.size);
    entry->trail = trail;
    entry->key_size = key.size;
    memcpy(entry->key, key.data, key.size);
    return entry;
}

/* The last of the texts; NULL if they are not whole. */
static const char *route_text(wg_bytes_t texts)
{
    size_t count = 0, last = 0;
    for (size_t i = 0; i + 1 < texts.size; i++) {
        if (!texts.data[i]) {
            count++;
            last = i + 1;
        }
    }
    return count == TEXTS - 1 && !texts.data[texts.size - 1] ? (const char *)texts.data + last
                                                             : NULL;
}

static bool recall(void *context, wg_bytes_t key, wg_bytes_t value)
{
    audit_t *audit = context;
    uint64_t numbers[TEXTS_FIELD] = {0};
    wg_bytes_t texts = {0};
    for (wg_pb_field_t field; wg_pb_take(&value, &field);) {
        if (field.number == TEXTS_FIELD)
            texts = field.bytes;
        else if (field.number < TEXTS_FIELD)
            numbers[field.number] = field.value;
    }
    wg_short_text_t name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)key.size, (const char *)key.data);
    uint64_t serial = strtoull(name.text + strlen(PREFIX), NULL, 16);
    audit->serial = WG_MAX(audit->serial, serial);
    if (numbers[TRAIL_FIELD] >= TRAILS || !route_text(texts))
        return true;
    entry_t *entry = create_entry((trail_t)numbers[TRAIL_FIELD], texts);
    if (wg_route_parse(route_text(texts), &entry->route, NULL) != WG_OK)
        entry->route = (wg_route_t){0};
    entry->at_ns = WG_NO_TIME;
    entry->utc_ns = numbers[UTC_FIELD] ? (int64_t)(numbers[UTC_FIELD] & INT64_MAX) : WG_NO_TIME;
    entry->serial = serial;
    entry->count = numbers[COUNT_FIELD];
    wg_list_append(&audit->trails[entry->trail], &entry->link);
    return true;
}

static trail_t trail_of(const wg_event_t *event)
{
    static const char *const reading[] = {"subscribed", "unsubscribed", "queried"};
    if (strcmp(event->what, "denied") == 0)
        return DENIALS;
    if (strcmp(event->what, "publishing") == 0)
        return event->route->plane == WG_PLANE_WRITE ? CHANGES : PASSING;
    for (size_t i = 0; i < WG_COUNT(reading); i++) {
        if (strcmp(event->what, reading[i]) == 0)
            return PASSING;
    }
    return strcmp(event->topic, "audit") == 0 ? CHANGES : PASSING;
}

static void save_later(audit_t *audit, entry_t *entry)
{
    wg_list_append(&audit->unsaved, &entry->unsaved);
    int64_t due_ns = entry->at_ns + (entry->count == 1 ? SAVE_NS : SAVE_COUNT_NS);
    audit->save_ns = WG_MIN(audit->save_ns, due_ns);
    wg_task_at(&audit->save, audit->save_ns);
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
        entry = create_entry(trail_of(event), wg_buffer_bytes(key));
        entry->route = event->route ? *event->route : (wg_route_t){0};
        entry->serial = ++audit->serial;
        wg_map_put(&audit->newest, wg_buffer_bytes(key), entry);
    }
    entry->at_ns = now_ns;
    entry->count++;
    wg_list_t *trail = &audit->trails[entry->trail];
    wg_list_append(trail, &entry->link);
    if (entry->trail != PASSING)
        save_later(audit, entry);
    while (trail->count > EVENTS_MAX) {
        entry_t *oldest = WG_OWNER(trail->first, entry_t, link);
        if (oldest->trail != PASSING && (!oldest->unsaved.list || oldest->count > 1))
            wg_store_delete(audit->node->store, wg_text(store_key(oldest).text));
        forget(audit, oldest);
    }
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
            int64_t utc_ns = utc_of(loop, entry);
            if (utc_ns != WG_NO_TIME && utc_ns < since_utc_ns)
                continue;
            json_t *row = wg_facts_row(facts, entry->route.plane ? &entry->route : NULL);
            if (!row)
                continue;
            const char *text = entry->key;
            for (size_t i = 0; i < WG_COUNT(keys); i++, text += strlen(text) + 1)
                wg_json_set_text(row, keys[i], text);
            wg_json_set_utc(row, "time", utc_ns);
            wg_json_set_count(row, "count", entry->count);
            if (entry->at_ns != WG_NO_TIME)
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
    audit->save_ns = WG_NEVER;
    wg_task_init(&audit->save, node->loop, save, audit);
    if (wg_store_scan(node->store, wg_text(PREFIX), recall, audit) != WG_OK)
        wg_log(node->loop, WG_LOG_WARNING, "a part of the audit trail is damaged, and is lost");
    node->mesh->observe = observe;
    node->mesh->observer = audit;
    return WG_OK;
}

static void stop(void *state)
{
    audit_t *audit = state;
    audit->node->mesh->observe = NULL;
    wg_task_cancel(&audit->save);
    for (size_t trail = 0; trail < WG_COUNT(audit->trails); trail++) {
        WG_LIST_EACH (entry_t, entry, &audit->trails[trail], link)
            forget(audit, entry);
    }
    wg_map_clear(&audit->newest, NULL);
    wg_buffer_free(&audit->key);
    free(audit);
}

const wg_service_t wg_audit_service = {
    .name = "audit", .order = -1000, .start = start, .drain = save, .stop = stop};
