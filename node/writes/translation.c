#include "node/writes/translation.h"

#include <inttypes.h>
#include <math.h>

#include "core/model/extra.h"
#include "node/writes/inbox.h"
#include "node/writes/spout.h"

struct wg_translation {
    wg_node_t *node;
    const wg_binding_spec_t *logical;
    const wg_translation_spec_t *spec;
    wg_binding_t *binding;
    wg_spout_t requests;
    wg_inbox_t states, acks;
    uint32_t id; /* Of the order sent last, and its key on the raw binding. */
    wg_buffer_t key;
};

/* Makes a number of the type `given` the nearest of `type`. False if that is more than rounding. */
static bool convert(wg_type_t given, wg_type_t type, wg_value_t *value)
{
    double number = wg_value_number(given, *value);
    /* Between these two, a double would lose digits. */
    if ((type == WG_TYPE_I64 || type == WG_TYPE_U64) && !wg_type_is_float(given) &&
        (given == type || value->i >= 0 || (type == WG_TYPE_I64 && number < 0)))
        return true;
    *value = wg_value_nearest(type, number);
    if (wg_type_is_float(type))
        return isfinite(type == WG_TYPE_F32 ? (float)number : number);
    return wg_value_number(type, *value) == round(number) &&
           number < (type == WG_TYPE_I64 ? 0x1p63 : 0x1p64);
}

/* Fills all of `out` even if it fails. */
static wg_status_t evaluate(const wg_expression_t *const *expressions, const wg_schema_t *schema,
                            const wg_value_t *in, wg_value_t *out, wg_error_t *error)
{
    wg_status_t status = WG_OK;
    for (size_t i = 0; i < schema->count; i++) {
        const wg_field_t *field = &schema->fields[i];
        wg_type_t given = wg_expression_type(expressions[i]);
        wg_value_t result = out[i] =
            wg_expression_evaluate(expressions[i], &(wg_item_t){.values = in}, NULL);
        if (wg_type_is_number(field->type) && !convert(given, field->type, &out[i]))
            status =
                wg_fail(error, WG_INVALID, "'%s' would be %.15g, which does not fit its type %s",
                        field->name, wg_value_number(given, result), wg_type_name(field->type));
    }
    return status;
}

static wg_status_t vet(void *context, const wg_value_t *values, wg_error_t *error)
{
    const wg_translation_spec_t *spec = ((wg_translation_t *)context)->spec;
    wg_value_t raw[WG_FIELDS_MAX];
    return evaluate(spec->down, spec->raw->schema, values, raw, error);
}

static bool send_order(void *context, const wg_order_t *order)
{
    wg_translation_t *translation = context;
    const wg_schema_t *schema = translation->spec->raw->schema;
    translation->id = order->id;
    translation->key.size = 0;
    wg_buffer_printf(&translation->key, "%016" PRIx64 "-%" PRIu32,
                     wg_route_id(&translation->logical->route), order->id);

    wg_value_t values[WG_FIELDS_MAX];
    wg_buffer_t payload = {0}, extra = {0};
    evaluate(translation->spec->down, schema, order->values, values, NULL);
    wg_schema_encode(schema, values, &payload);
    wg_buffer_append(&extra, order->extra.data, order->extra.size);
    wg_pb_bytes(&extra, WG_EXTRA_IDEMPOTENCY_KEY, wg_buffer_bytes(&translation->key));
    wg_schedule_t schedule = wg_schedule_none();
    if (order->expires_ns != WG_NEVER)
        schedule.expires = (wg_instant_t){translation->node->loop->boot, order->expires_ns};
    wg_schedule_put(&schedule, &extra);

    wg_record_t record = wg_record(wg_buffer_bytes(&payload));
    record.extra = wg_buffer_bytes(&extra);
    wg_spout_add(&translation->requests, &record, order->cause, order->cause != NULL);
    wg_spout_flush(&translation->requests);
    wg_buffer_free(&payload);
    wg_buffer_free(&extra);
    return true;
}

static void on_news(void *context)
{
    wg_translation_t *translation = context;
    wg_arrival_t arrival;
    while (wg_inbox_next(&translation->states, &arrival)) {
        wg_value_t raw[WG_FIELDS_MAX], logical[WG_FIELDS_MAX];
        if (arrival.batch->gap.cause ||
            !wg_schema_decode(translation->spec->raw->state, arrival.record.payload, raw))
            continue;
        evaluate(translation->spec->up, translation->logical->state, raw, logical, NULL);
        wg_binding_report(translation->binding, logical, arrival.record.taints, &arrival.address);
    }
    while (wg_inbox_next(&translation->acks, &arrival)) {
        wg_write_ack_t ack;
        if (!arrival.batch->gap.cause && wg_write_ack_decode(arrival.record.payload, &ack) &&
            translation->id && ack.outcome != WG_OUTCOME_ACCEPTED &&
            wg_bytes_equal(ack.key, wg_buffer_bytes(&translation->key)))
            wg_binding_answer(translation->binding, translation->id, ack.outcome, ack.detail);
    }
}

wg_translation_t *wg_translation_create(wg_node_t *node, const wg_binding_spec_t *logical,
                                        const wg_translation_spec_t *spec)
{
    wg_translation_t *translation = WG_NEW(wg_translation_t);
    *translation = (wg_translation_t){.node = node, .logical = logical, .spec = spec};
    wg_route_t effective = wg_route_with(spec->raw->route, WG_VARIANT_EFFECTIVE);
    wg_route_t ack = wg_route_with(spec->raw->route, WG_VARIANT_ACK);
    wg_spout_open(&translation->requests, node->mesh, &spec->raw->route, logical->device,
                  logical->kind, NULL, NULL);
    wg_inbox_open(&translation->states, node, &effective, WG_START_LIVE, logical->device, on_news,
                  translation);
    wg_inbox_open(&translation->acks, node, &ack, WG_START_LIVE, logical->device, on_news,
                  translation);
    translation->binding = wg_binding_create(node, logical,
                                             &(wg_actuator_t){.send = send_order,
                                                              .vet = vet,
                                                              .context = translation,
                                                              .remembers_ids = true,
                                                              .delivers = true});
    wg_binding_link(translation->binding, true);
    return translation;
}

wg_binding_t *wg_translation_binding(const wg_translation_t *translation)
{
    return translation->binding;
}

void wg_translation_destroy(wg_translation_t *translation)
{
    wg_binding_destroy(translation->binding);
    wg_inbox_close(&translation->states);
    wg_inbox_close(&translation->acks);
    wg_spout_close(&translation->requests);
    wg_buffer_free(&translation->key);
    free(translation);
}
