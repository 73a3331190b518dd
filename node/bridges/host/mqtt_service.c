/* Runs the MQTT bridges. Each outbound route is read from the last record that the broker
 * acknowledged, so the route's own retention is the spool. */
#include "core/model/columns.h"
#include "mesh/bookmarks.h"
#include "mesh/streams.h"
#include "node/bridges/host/broker.h"
#include "node/bridges/inbound.h"
#include "node/bridges/outsider.h"
#include "node/format/fields.h"
#include "node/query/provider.h"

#define SAVE_NS WG_SECONDS(1)
enum { UNACKNOWLEDGED_MAX = 16 }; /* Within the library's own limit, so that it queues nothing. */

typedef struct bridge bridge_t;

typedef struct {
    const wg_mqtt_mapping_t *mapping;
    wg_short_text_t key;
    wg_reader_t *reader; /* While connected. */
    wg_batch_t *batch;
    wg_records_t records;
    wg_cursor_t acknowledged, saved;
} outbound_t;

struct bridge {
    wg_link_t link;
    wg_node_t *node;
    const wg_mqtt_plan_t *plan;
    wg_broker_t *broker;
    bool connected;
    outbound_t *out;
    wg_inbound_t **in;
    uint64_t opened_mark;
    struct {
        outbound_t *out;
        wg_cursor_t next;
    } sent[UNACKNOWLEDGED_MAX];
    uint64_t sent_count, acknowledged_count;
    size_t turn;
    wg_task_t connect, send, save;
    wg_buffer_t text;
    wg_provider_t provider;
};

static void save(void *context)
{
    bridge_t *self = context;
    for (size_t i = 0; i < self->plan->out_count; i++) {
        outbound_t *out = &self->out[i];

        if (!wg_cursor_equal(out->saved, out->acknowledged))
            wg_bookmark_save(self->node->store, out->key.text, out->acknowledged);
        out->saved = out->acknowledged;
    }
}

static void publish(bridge_t *self, outbound_t *out, const char *topic, wg_bytes_t payload,
                    wg_cursor_t next)
{
    size_t slot = self->sent_count++ % UNACKNOWLEDGED_MAX;
    self->sent[slot].out = out;
    self->sent[slot].next = next;
    wg_broker_publish(self->broker, topic, payload, out->mapping->retain);
}

static void publish_gap(bridge_t *self, outbound_t *out)
{
    wg_buffer_t topic = {0};
    wg_buffer_printf(&topic, "%s/gap", out->mapping->topic);
    wg_buffer_printf(&self->text, "{\"cause\":\"%s\",\"missing\":%llu}",
                     wg_gap_name(out->batch->gap.cause),
                     (unsigned long long)out->batch->gap.missing);
    publish(self, out, wg_buffer_text(&topic), wg_buffer_bytes(&self->text),
            wg_batch_end(out->batch));
    wg_buffer_free(&topic);
}

/* False if the route has nothing to send. */
static bool send_next(bridge_t *self, outbound_t *out)
{
    const wg_descriptor_t *descriptor = out->mapping->route->descriptor;
    wg_record_t record;
    self->text.size = 0;
    while (!wg_records_next(&out->records, &record)) {
        const wg_read_state_t *state = wg_reader_state(out->reader);
        if (state->descriptor && !out->acknowledged.epoch)
            out->acknowledged = state->cursor;
        wg_batch_release(out->batch);
        out->records = (wg_records_t){0};
        out->batch = wg_reader_next(out->reader);
        if (!out->batch)
            return false;
        out->batch = wg_redact_for_outsider(self->node->mesh, descriptor, out->batch);
        wg_records_open(&out->records, out->batch);
        if (out->batch->gap.cause) {
            publish_gap(self, out);
            return true;
        }
    }
    if (descriptor->schema.type && !out->mapping->raw) {
        wg_buffer_byte(&self->text, '{');
        wg_fields_write(descriptor->schema.type, record.payload, &self->text);
        wg_buffer_byte(&self->text, '}');
        record.payload = wg_buffer_bytes(&self->text);
    }
    publish(self, out, out->mapping->topic, record.payload,
            (wg_cursor_t){out->batch->at.epoch, out->batch->at.offset + out->records.index});
    return true;
}

static void send_records(void *context)
{
    bridge_t *self = context;
    size_t count = self->plan->out_count;
    for (size_t idle = 0; self->connected && idle < count &&
                          self->sent_count - self->acknowledged_count < UNACKNOWLEDGED_MAX;)
        idle = send_next(self, &self->out[self->turn++ % count]) ? 0 : idle + 1;
}

static void on_acknowledged(void *context)
{
    bridge_t *self = context;
    if (self->acknowledged_count == self->sent_count)
        return;
    size_t slot = self->acknowledged_count++ % UNACKNOWLEDGED_MAX;
    self->sent[slot].out->acknowledged = self->sent[slot].next;
    wg_task_soon(&self->send);
    if (!wg_task_pending(&self->save))
        wg_task_after(&self->save, SAVE_NS);
}

static void set_connected(bridge_t *self, bool connected)
{
    self->connected = connected;
    self->acknowledged_count = self->sent_count;
    for (size_t i = 0; i < self->plan->out_count; i++) {
        outbound_t *out = &self->out[i];
        const wg_descriptor_t *descriptor = out->mapping->route->descriptor;
        wg_reader_close(out->reader);
        wg_batch_release(out->batch);
        *out = (outbound_t){out->mapping, out->key, .acknowledged = out->acknowledged,
                            .saved = out->saved};
        wg_start_t fresh = descriptor->retention.retained ? WG_START_FIRST : WG_START_LIVE;
        if (connected)
            out->reader = wg_reader_open(
                self->node->mesh,
                &(wg_read_spec_t){.route = descriptor->identity.route,
                                  .start = out->acknowledged.epoch ? WG_START_CURSOR : fresh,
                                  .cursor = out->acknowledged,
                                  .name = "mqtt",
                                  .changed = send_records,
                                  .context = self});
    }
}

static void on_connected(void *context, bool resumed)
{
    bridge_t *self = context;
    for (size_t i = 0; i < self->plan->in_count; i++)
        wg_inbound_connected(self->in[i], resumed);
    set_connected(self, true);
}

static void on_lost(void *context)
{
    set_connected(context, false);
}

static void connect_when_noted(void *context)
{
    bridge_t *self = context;
    if (wg_store_is_synced(self->node->store, self->opened_mark))
        wg_broker_connect(self->broker);
    else
        wg_store_when_synced(self->node->store, &self->connect);
}

static void on_received(void *context, const char *topic, wg_bytes_t payload, bool kept)
{
    bridge_t *self = context;
    for (size_t i = 0; i < self->plan->in_count; i++) {
        if (wg_broker_matches(self->broker, self->plan->in[i].topic, topic))
            wg_inbound_take(self->in[i], topic, payload, kept);
    }
}

static void report(void *context, wg_facts_t *facts)
{
    const bridge_t *self = context;
    const char *trouble = self->broker ? wg_broker_trouble(self->broker) : NULL;
    for (size_t i = 0; trouble && i < self->plan->in_count; i++)
        wg_facts_cause(facts,
                       &(wg_cause_fact_t){&self->plan->in[i].route->descriptor->identity.route,
                                          "absent_broker", trouble});
}

static void load_outbound(bridge_t *self, outbound_t *out, const wg_mqtt_mapping_t *mapping)
{
    out->key = wg_mqtt_key("mqtt", self->plan, mapping);
    out->mapping = mapping;
    out->saved = out->acknowledged = wg_bookmark_load(self->node->store, out->key.text);
}

static wg_status_t start_bridge(wg_node_t *node, const wg_mqtt_plan_t *plan, wg_list_t *bridges,
                                wg_error_t *error)
{
    bridge_t *self = WG_NEW(bridge_t);
    *self = (bridge_t){.node = node,
                       .plan = plan,
                       .out = wg_alloc((plan->out_count + 1) * sizeof(outbound_t)),
                       .in = wg_alloc((plan->in_count + 1) * sizeof(wg_inbound_t *))};
    wg_list_append(bridges, &self->link);
    self->provider = (wg_provider_t){.report = report, .context = self};
    wg_provider_add(node, &self->provider);
    wg_task_init(&self->connect, node->loop, connect_when_noted, self);
    wg_task_init(&self->send, node->loop, send_records, self);
    wg_task_init(&self->save, node->loop, save, self);
    for (size_t i = 0; i < plan->out_count; i++)
        load_outbound(self, &self->out[i], &plan->out[i]);
    WG_TRY(wg_broker_open(
        node, plan,
        &(wg_broker_events_t){on_connected, on_lost, on_acknowledged, on_received, self},
        &self->broker, error));
    for (size_t i = 0; i < plan->in_count; i++)
        self->in[i] = wg_inbound_open(node, plan, &plan->in[i]);
    self->opened_mark = plan->in_count ? wg_store_mark(node->store) : 0;
    connect_when_noted(self);
    return WG_OK;
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    const wg_mqtt_plans_t *plans = config;
    wg_list_t *bridges = *state = WG_NEW(wg_list_t);
    for (size_t i = 0; i < plans->count; i++) {
        if (strcmp(plans->items[i]->node, node->mesh->node) == 0)
            WG_TRY(start_bridge(node, plans->items[i], bridges, error));
    }
    return WG_OK;
}

static void drain(void *state)
{
    WG_LIST_EACH (bridge_t, self, (wg_list_t *)state, link) {
        wg_broker_close(self->broker);
        self->broker = NULL;
        wg_task_cancel(&self->connect);
        for (size_t i = 0; i < self->plan->in_count; i++)
            wg_inbound_drain(self->in[i]);
        set_connected(self, false);
        save(self);
    }
}

static void stop(void *state)
{
    WG_LIST_EACH (bridge_t, self, (wg_list_t *)state, link) {
        wg_broker_close(self->broker);
        set_connected(self, false);
        for (size_t i = 0; i < self->plan->in_count && self->in[i]; i++)
            wg_inbound_close(self->in[i]);
        wg_task_cancel(&self->connect);
        wg_task_cancel(&self->send);
        wg_task_cancel(&self->save);
        wg_list_remove(&self->provider.link);
        wg_buffer_free(&self->text);
        free(self->out);
        free(self->in);
        free(self);
    }
    free(state);
}

const wg_service_t wg_mqtt_service = {.name = "mqtt",
                                      .order = 50,
                                      .needs_host = true,
                                      .declare = wg_mqtt_declare,
                                      .check = wg_mqtt_check,
                                      .release = wg_mqtt_release,
                                      .start = start,
                                      .drain = drain,
                                      .stop = stop};
