/* What a binding keeps across a restart: one value of Protobuf fields, under "writes/ROUTE". */
#include <inttypes.h>

#include "core/base/text.h"
#include "core/base/varint.h"
#include "node/writes/binding_state.h"

enum { VERSION = 1, SHAPE, BOOT, SAVED_NS, SAVED_UTC_NS, DESIRED, ORDER, PAST, SEEN };
enum { KEY = 1, PAYLOAD, EXTRA, ORDER_VERSION, ID, LIFE_NS, ATTEMPTED, CONCLUDED };
enum { PAST_SIZE = 17, SEEN_SIZE = 16 };

static void key_of(const wg_binding_t *binding, wg_buffer_t *key)
{
    wg_buffer_printf(key, "writes/%s", wg_route_text(&binding->spec.route).text);
}

/* Stored payloads mean nothing once the fields have changed. */
static uint64_t shape_of(const wg_binding_spec_t *spec)
{
    const wg_schema_t *schemas[] = {spec->schema, wg_binding_schema(spec, WG_VARIANT_DESIRED)};
    wg_buffer_t text = {0};
    wg_buffer_byte(&text, spec->action);
    for (size_t i = 0; i < WG_COUNT(schemas); i++) {
        for (const wg_field_t *field = schemas[i]->fields;
             field < schemas[i]->fields + schemas[i]->count; field++)
            wg_buffer_printf(&text, "%s:%s=%u,", field->name, wg_type_name(field->type),
                             field->number);
    }
    uint64_t shape = wg_hash(wg_buffer_bytes(&text));
    wg_buffer_free(&text);
    return shape;
}

static void put_order(const wg_binding_t *binding, const wg_held_order_t *order, wg_buffer_t *out)
{
    int64_t now_ns = binding->node->loop->now_ns;
    wg_buffer_t fields = {0};
    wg_pb_bytes(&fields, KEY, wg_buffer_bytes(&order->key));
    wg_pb_bytes(&fields, PAYLOAD, wg_buffer_bytes(&order->payload));
    wg_pb_bytes(&fields, EXTRA, wg_buffer_bytes(&order->extra));
    wg_pb_varint(&fields, ORDER_VERSION, order->version);
    wg_pb_varint(&fields, ID, order->id);
    if (order->expires_ns != WG_NEVER)
        wg_pb_varint(&fields, LIFE_NS, (uint64_t)WG_MAX(order->expires_ns - now_ns, 1));
    wg_pb_varint(&fields, ATTEMPTED, order->attempted || !wg_order_awaits_store(binding, order));
    wg_pb_varint(&fields, CONCLUDED, order->concluded);
    wg_pb_bytes(out, ORDER, wg_buffer_bytes(&fields));
    wg_buffer_free(&fields);
}

void wg_binding_save(wg_binding_t *binding)
{
    const wg_loop_t *loop = binding->node->loop;
    wg_buffer_t key = {0}, value = {0};
    wg_pb_varint(&value, VERSION, binding->version);
    wg_pb_fixed64(&value, SHAPE, shape_of(&binding->spec));
    wg_pb_fixed64(&value, BOOT, loop->boot);
    wg_pb_varint(&value, SAVED_NS, (uint64_t)loop->now_ns);
    if (wg_loop_utc(loop) != WG_NO_TIME)
        wg_pb_varint(&value, SAVED_UTC_NS, (uint64_t)wg_loop_utc(loop));
    if (binding->desired.known) {
        wg_pb_header(&value, DESIRED, binding->desired.bytes.size);
        wg_buffer_append(&value, binding->desired.bytes.data, binding->desired.bytes.size);
    }
    WG_LIST_EACH (wg_held_order_t, order, &binding->orders, link) {
        if (order->lasting)
            put_order(binding, order, &value);
    }
    for (size_t i = binding->past_count - WG_MIN(binding->past_count, WG_KEYS_REMEMBERED);
         i < binding->past_count; i++) {
        const wg_past_order_t *past = &binding->past[i % WG_KEYS_REMEMBERED];
        uint8_t entry[PAST_SIZE];
        wg_le_store(entry, past->key_hash, 8);
        wg_le_store(entry + 8, past->version, 8);
        entry[16] = (uint8_t)past->outcome;
        wg_pb_bytes(&value, PAST, wg_bytes(entry, sizeof entry));
    }
    const wg_seen_t *seen = &binding->seen;
    for (size_t i = seen->count - WG_MIN(seen->count, WG_PUBLISHERS_REMEMBERED); i < seen->count;
         i++) {
        uint8_t entry[SEEN_SIZE];
        wg_le_store(entry, seen->items[i].incarnation, 8);
        wg_le_store(entry + 8, seen->items[i].next_sequence, 8);
        wg_pb_bytes(&value, SEEN, WG_KEY(entry));
    }
    key_of(binding, &key);
    wg_store_put(binding->node->store, wg_buffer_bytes(&key), wg_buffer_bytes(&value));
    wg_buffer_free(&key);
    wg_buffer_free(&value);
}

/* The time since it was saved, or WG_NEVER if no clock can vouch for that. */
static int64_t time_since(const wg_loop_t *loop, const uint64_t *numbers)
{
    if (numbers[BOOT] == loop->boot)
        return loop->now_ns - (int64_t)numbers[SAVED_NS];
    int64_t then_ns = (int64_t)numbers[SAVED_UTC_NS], now_ns = wg_loop_utc(loop);
    /* Two runs' anchors differ a little even when nobody has set the clock back. */
    return then_ns > 0 && now_ns >= then_ns - WG_SECONDS(1) ? WG_MAX(now_ns - then_ns, 0)
                                                            : WG_NEVER;
}

static wg_held_order_t *take_order(wg_binding_t *binding, wg_bytes_t in, int64_t since_ns)
{
    wg_held_order_t *order = WG_NEW(wg_held_order_t);
    wg_buffer_t *buffers[] = {
        [KEY] = &order->key, [PAYLOAD] = &order->payload, [EXTRA] = &order->extra};
    uint64_t numbers[CONCLUDED + 1] = {0};
    for (wg_pb_field_t field; wg_pb_take(&in, &field);) {
        if (field.number >= KEY && field.number <= EXTRA)
            wg_buffer_append(buffers[field.number], field.bytes.data, field.bytes.size);
        else if (field.number <= CONCLUDED)
            numbers[field.number] = field.value;
    }
    int64_t life_ns = (int64_t)numbers[LIFE_NS];
    order->version = numbers[ORDER_VERSION];
    order->id = (uint32_t)numbers[ID];
    order->expires_ns =
        life_ns ? binding->node->loop->now_ns + WG_MAX(life_ns - since_ns, 0) : WG_NEVER;
    order->attempted = numbers[ATTEMPTED];
    order->pledged = !order->attempted;
    order->concluded = order->announced = numbers[CONCLUDED];
    order->lasting = order->wanted = true;
    wg_list_append(&binding->orders, &order->link);
    return order;
}

/* Ends an order that the file no longer allows. The binding's next step sends its ack. */
static void abandon(wg_binding_t *binding, wg_held_order_t *order, const char *why)
{
    order->outcome = order->attempted ? WG_OUTCOME_UNCONFIRMED : WG_OUTCOME_REJECTED;
    order->wanted = false;
    WG_SET_TEXT(order->detail, why);
    wg_log(binding->node->loop, WG_LOG_WARNING,
           "%s drops its stored command of version %" PRIu64 ": %s",
           wg_route_short(&binding->spec.route).text, order->version, why);
    wg_task_soon(&binding->step);
}

/* The file may have changed since the order was accepted, and the present one decides. */
static void reconsider(wg_binding_t *binding, wg_held_order_t *order, bool same_shape)
{
    const wg_schema_t *schema = binding->spec.schema;
    wg_value_t values[WG_FIELDS_MAX];
    wg_error_t why = {0};
    if (!same_shape || !wg_schema_decode(schema, wg_buffer_bytes(&order->payload), values)) {
        abandon(binding, order, "the write's schema or mode has changed");
    } else if (wg_binding_constrain(binding, values, &why) != WG_OK) {
        abandon(binding, order, why.message);
    } else if (*why.message) {
        wg_buffer_t clamped = {0};
        wg_schema_encode(schema, values, &clamped);
        wg_buffer_free(&order->payload);
        order->payload = clamped;
        WG_SET_TEXT(order->detail, why.message);
        if (!binding->spec.desired && order->version == binding->version)
            wg_shadow_desire(binding, wg_buffer_bytes(&order->payload), order);
    }
}

void wg_binding_restore(wg_binding_t *binding)
{
    wg_buffer_t key = {0}, value = {0};
    key_of(binding, &key);
    if (wg_store_get(binding->node->store, wg_buffer_bytes(&key), &value) != WG_OK)
        value.size = 0;
    uint64_t numbers[DESIRED] = {0}, shape = shape_of(&binding->spec);
    wg_bytes_t in = wg_buffer_bytes(&value);
    for (wg_pb_field_t field; wg_pb_take(&in, &field);) {
        if (field.number < DESIRED)
            numbers[field.number] = field.value;
        binding->version = numbers[VERSION];
        if (field.number == DESIRED && numbers[SHAPE] == shape)
            wg_shadow_desire(binding, field.bytes, NULL);
        if (field.number == ORDER)
            reconsider(binding,
                       take_order(binding, field.bytes, time_since(binding->node->loop, numbers)),
                       numbers[SHAPE] == shape);
        if (field.number == PAST && field.bytes.size == PAST_SIZE &&
            field.bytes.data[16] <= WG_OUTCOME_REJECTED)
            binding->past[binding->past_count++ % WG_KEYS_REMEMBERED] =
                (wg_past_order_t){wg_le_load(field.bytes.data, 8),
                                  wg_le_load(field.bytes.data + 8, 8), field.bytes.data[16]};
        if (field.number == SEEN && field.bytes.size == SEEN_SIZE)
            wg_seen_rewind(&binding->seen, wg_le_load(field.bytes.data, 8),
                           wg_le_load(field.bytes.data + 8, 8));
    }
    wg_buffer_free(&key);
    wg_buffer_free(&value);
}
