#include "node/bridges/inbound.h"

#include "core/model/columns.h"
#include "mesh/streams.h"
#include "node/format/import.h"

/* The stored note is one byte of these. */
enum { OPEN = 1, HAD_SESSION = 2 };

struct wg_inbound {
    wg_node_t *node;
    const wg_mqtt_plan_t *plan;
    const wg_descriptor_t *descriptor;
    wg_writer_t *writer;
    wg_short_text_t key;
    uint8_t note;
    wg_buffer_t topic;
};

static void write_note(wg_inbound_t *self, uint8_t note)
{
    self->note = note;
    wg_store_put(self->node->store, wg_text(self->key.text), WG_KEY(note));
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

void wg_inbound_take(wg_inbound_t *self, const char *topic, wg_bytes_t payload)
{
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
    if (!batch) {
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
    free(self);
}
