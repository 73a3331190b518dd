#include "node/bridges/inbound.h"

#include "core/base/varint.h"
#include "core/model/columns.h"
#include "mesh/streams.h"
#include "node/format/import.h"

/* The stored note is one byte of these. Once it is closed, the entries of `last` follow, each two
 * little-endian numbers of 8 bytes; so a crash forgets them, as it may have lost their records. */
enum { OPEN = 1, HAD_SESSION = 2 };
enum { TOPICS_MAX = 10000, ENTRY_BYTES = 16 };

struct wg_inbound {
    wg_node_t *node;
    const wg_mqtt_plan_t *plan;
    const wg_descriptor_t *descriptor;
    wg_writer_t *writer;
    wg_short_text_t key;
    uint8_t note;
    wg_buffer_t topic;
    wg_map_t last; /* By the hash of a topic, that of its last message; the least recent first. */
};

static void remember(wg_inbound_t *self, uint64_t topic, uint64_t message)
{
    uint64_t *last = wg_map_remove(&self->last, WG_KEY(topic));
    if (!last && self->last.entries.count == TOPICS_MAX) {
        const wg_entry_t *oldest = WG_OWNER(self->last.entries.first, wg_entry_t, link);
        last = wg_map_remove(&self->last, wg_bytes(oldest->key, oldest->key_size));
    }
    last = last ? last : WG_NEW(uint64_t);
    *last = message;
    wg_map_put(&self->last, WG_KEY(topic), last);
}

static void write_note(wg_inbound_t *self, uint8_t note)
{
    self->note = note;
    wg_buffer_t value = {0};
    wg_buffer_byte(&value, note);
    WG_MAP_EACH (entry, &self->last) {
        if (note & OPEN)
            break;
        uint64_t topic;
        memcpy(&topic, entry->key, sizeof topic);
        uint8_t *bytes = wg_buffer_reserve(&value, ENTRY_BYTES);
        wg_le_store(bytes, topic, 8);
        wg_le_store(bytes + 8, *(const uint64_t *)entry->value, 8);
        value.size += ENTRY_BYTES;
    }
    wg_store_put(self->node->store, wg_text(self->key.text), wg_buffer_bytes(&value));
    wg_buffer_free(&value);
}

static void write_gap(wg_inbound_t *self, wg_gap_cause_t cause)
{
    wg_writer_write(self->writer, wg_batch_create_gap((wg_cursor_t){0}, 1, (wg_gap_t){cause}));
}

wg_inbound_t *wg_inbound_open(wg_node_t *node, const wg_mqtt_plan_t *plan,
                              const wg_mqtt_mapping_t *mapping)
{
    wg_inbound_t *self = WG_NEW(wg_inbound_t);
    const wg_descriptor_t *descriptor = mapping->route->descriptor;
    wg_write_spec_t spec = {
        .route = descriptor->identity.route, .producer = "mqtt", .kind = WG_PRODUCER_BRIDGE};
    *self = (wg_inbound_t){node, plan, descriptor, wg_writer_open(node->mesh, &spec),
                           wg_mqtt_key("mqtt-in", plan, mapping)};
    wg_buffer_t value = {0};
    wg_status_t status = wg_store_get(node->store, wg_text(self->key.text), &value);
    uint8_t note = value.size ? value.data[0] : status == WG_NOT_FOUND ? 0 : OPEN | HAD_SESSION;
    /* An unretained route may have lost those records with its node. */
    for (size_t at = 1; descriptor->retention.retained && at + ENTRY_BYTES <= value.size;
         at += ENTRY_BYTES)
        remember(self, wg_le_load(value.data + at, 8), wg_le_load(value.data + at + 8, 8));
    wg_buffer_free(&value);
    if (note & OPEN)
        write_gap(self, WG_GAP_RESTARTED);
    write_note(self, note | OPEN);
    return self;
}

void wg_inbound_connected(wg_inbound_t *self, bool resumed)
{
    if (!(self->note & HAD_SESSION))
        write_note(self, self->note | HAD_SESSION);
    else if (!resumed)
        write_gap(self, WG_GAP_LINK);
}

/* A JSON object of the schema's fields, as a record; NULL if it is none. */
static wg_batch_t *convert(const wg_schema_t *schema, wg_record_t record, wg_error_t *error)
{
    wg_importer_t *importer;
    if (wg_importer_create(&(wg_import_spec_t){WG_FORMAT_JSONL, schema}, &importer, error) != WG_OK)
        return NULL;
    wg_buffer_t text = {0};
    for (size_t i = 0; i < record.payload.size; i++)
        wg_buffer_byte(&text,
                       strchr("\r\n", record.payload.data[i]) ? ' ' : record.payload.data[i]);
    wg_bytes_t input = wg_buffer_bytes(&text);
    wg_fail(error, WG_INVALID, "it is empty");
    bool good =
        wg_importer_next(importer, &input, true, &record.payload, error) == WG_IMPORT_RECORD;
    /* The remedy would be an option of `pub`. */
    char *remedy = good ? NULL : strstr(error->message, "; --");
    if (remedy)
        *remedy = 0;
    wg_batch_t *batch = good ? wg_batch_of(&record) : NULL;
    wg_importer_destroy(importer);
    wg_buffer_free(&text);
    return batch;
}

void wg_inbound_take(wg_inbound_t *self, const char *topic, wg_bytes_t payload, bool kept)
{
    uint64_t topic_hash = wg_hash(wg_text(topic)), message_hash = wg_hash(payload);
    const uint64_t *last = wg_map_get(&self->last, WG_KEY(topic_hash));
    if (kept && last && *last == message_hash)
        return;
    const wg_descriptor_t *descriptor = self->descriptor;
    wg_record_t record = wg_record(payload);
    if (!descriptor->ordering.key_field[0]) {
        self->topic.size = 0;
        wg_buffer_append(&self->topic, topic, strlen(topic));
        record.key = wg_text_abridge(&self->topic, WG_KEY_MAX_BYTES);
    }
    wg_error_t error;
    wg_batch_t *batch = NULL;
    if (payload.size > WG_RECORD_MAX_BYTES)
        wg_fail(&error, WG_LIMIT, "it is past the limit of %d bytes", WG_RECORD_MAX_BYTES);
    else
        batch = descriptor->schema.type ? convert(descriptor->schema.type, record, &error)
                                        : wg_batch_of(&record);
    if (batch) {
        /* Past the limit, each retained message would push out one that is about to come. */
        if (!kept || last || self->last.entries.count < TOPICS_MAX)
            remember(self, topic_hash, message_hash);
    } else {
        /* It may fit the route once the file has been mended. */
        free(wg_map_remove(&self->last, WG_KEY(topic_hash)));
        uint64_t count =
            ++*wg_counter(self->node->loop, "mqtt_refused_total{bridge=\"%s\"}", self->plan->name);
        if (!(count & (count - 1)))
            wg_log(self->node->loop, WG_LOG_WARNING, "refused an MQTT message on %.100s: %s", topic,
                   error.message);
        batch = wg_batch_create_gap((wg_cursor_t){0}, 1, (wg_gap_t){WG_GAP_LINK, 1});
    }
    batch->taints |= self->plan->ca_file ? 0 : WG_TRUST_UNVERIFIED;
    wg_writer_write(self->writer, batch);
}

void wg_inbound_drain(wg_inbound_t *self)
{
    const wg_write_state_t *state = wg_writer_state(self->writer);
    /* What this node has accepted is committed no later than the note. */
    bool owned = strcmp(self->descriptor->identity.node, self->node->mesh->node) == 0;
    if ((owned ? state->accepted : state->settled) == state->written)
        write_note(self, self->note & ~OPEN);
}

void wg_inbound_close(wg_inbound_t *self)
{
    wg_writer_close(self->writer);
    wg_buffer_free(&self->topic);
    wg_map_clear(&self->last, free);
    free(self);
}
