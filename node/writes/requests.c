/* From a request to an order, or to a refusal. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "core/base/text.h"
#include "core/model/extra.h"
#include "node/writes/binding_state.h"

wg_value_t wg_value_nearest(wg_type_t type, double number)
{
    if (wg_type_is_float(type))
        return (wg_value_t){.f = number};
    double whole = isnan(number) ? 0 : round(number);
    switch (type) {
    case WG_TYPE_BOOL:
        return (wg_value_t){.u = whole != 0};
    case WG_TYPE_I32:
        return (wg_value_t){.i = (int64_t)fmax(INT32_MIN, fmin(whole, INT32_MAX))};
    case WG_TYPE_U32:
        return (wg_value_t){.u = (uint64_t)fmax(0, fmin(whole, UINT32_MAX))};
    case WG_TYPE_I64:
        return (wg_value_t){.i = whole >= 0x1p63 ? INT64_MAX : (int64_t)fmax(whole, -0x1p63)};
    default:
        return (wg_value_t){.u = whole >= 0x1p64 ? UINT64_MAX : (uint64_t)fmax(whole, 0)};
    }
}

void wg_order_free(wg_held_order_t *order)
{
    wg_list_remove(&order->link);
    wg_buffer_free(&order->key);
    wg_buffer_free(&order->payload);
    wg_buffer_free(&order->extra);
    free(order);
}

static void audit(const wg_binding_t *binding, const char *what, const char *who,
                  const wg_write_ack_t *ack)
{
    char detail[200];
    snprintf(detail, sizeof detail, "version %" PRIu64 "%s%.*s", ack->version,
             ack->detail.size ? ": " : "", (int)ack->detail.size, (const char *)ack->detail.data);
    wg_mesh_event(binding->node->mesh,
                  &(wg_event_t){"audit", what, &binding->spec.route, who, detail});
}

void wg_order_conclude(wg_binding_t *binding, wg_held_order_t *order, wg_outcome_t outcome)
{
    if (order->concluded)
        return;
    order->concluded = true;
    binding->unsaved |= order->lasting;
    wg_write_ack_t ack = {wg_buffer_bytes(&order->key), outcome, order->version,
                          wg_text(order->detail)};
    if (ack.key.size && order->lasting)
        binding->past[binding->past_count++ % WG_KEYS_REMEMBERED] =
            (wg_past_order_t){wg_hash(ack.key), ack.version, outcome};
    wg_shadow_acknowledge(binding, &ack, wg_buffer_bytes(&order->extra), &order->cause);
    if (!order->lasting)
        return;
    audit(binding, wg_outcome_names[outcome], binding->spec.device, &ack);
    wg_mesh_event(binding->node->mesh,
                  &(wg_event_t){"ack", wg_outcome_names[outcome], &binding->spec.route,
                                binding->writer, order->detail});
}

/* Whether the key is known; `ack` then says what became of it, if anything has yet. */
static bool is_repeat(const wg_binding_t *binding, wg_write_ack_t *ack)
{
    if (!ack->key.size)
        return false;
    uint64_t hash = wg_hash(ack->key);
    for (size_t i = 0; i < WG_MIN(binding->past_count, WG_KEYS_REMEMBERED); i++) {
        if (binding->past[i].key_hash == hash) {
            ack->outcome = binding->past[i].outcome;
            ack->version = binding->past[i].version;
            return true;
        }
    }
    WG_LIST_EACH (wg_held_order_t, order, &binding->orders, link) {
        if (wg_bytes_equal(wg_buffer_bytes(&order->key), ack->key)) {
            order->announced = false;
            return true;
        }
    }
    return false;
}

static int64_t deadline_of(const wg_binding_t *binding, const wg_arrival_t *arrival)
{
    int64_t own_ns =
        arrival->schedule.expires.ns == WG_NO_TIME ? WG_NEVER : arrival->schedule.expires.ns;
    if (!binding->spec.expires_ns)
        return own_ns;
    return arrival->born_ns == WG_NO_TIME
               ? WG_NO_TIME
               : WG_MIN(own_ns, arrival->born_ns + binding->spec.expires_ns);
}

wg_status_t wg_binding_constrain(const wg_binding_t *binding, wg_value_t *values, wg_error_t *error)
{
    const wg_binding_spec_t *spec = &binding->spec;
    for (const wg_clamp_t *clamp = spec->clamps; clamp && clamp < spec->clamps + spec->clamp_count;
         clamp++) {
        const wg_field_t *field = &spec->schema->fields[clamp->field];
        double number = wg_value_number(field->type, values[clamp->field]);
        double within = fmax(clamp->least, fmin(number, clamp->most));
        /* A bound such as 0.1 is no f32, and the nearest one counts as within it. */
        if (field->type == WG_TYPE_F32 ? (float)within != (float)number : within != number) {
            values[clamp->field] = wg_value_nearest(field->type, within);
            wg_fail(error, WG_OK, "'%s' was clamped", field->name);
        }
    }
    return binding->actuator.vet ? binding->actuator.vet(binding->actuator.context, values, error)
                                 : WG_OK;
}

static wg_status_t read_values(const wg_binding_t *binding, const wg_arrival_t *arrival,
                               wg_value_t *values, wg_error_t *error)
{
    const wg_binding_spec_t *spec = &binding->spec;
    if (wg_schedule_gates(&arrival->schedule))
        return wg_fail(error, WG_INVALID,
                       "it has a schedule guard; send it through a 'schedule' route");
    if (arrival->record.payload.size > WG_ORDER_MAX_BYTES)
        return wg_fail(error, WG_LIMIT, "a request holds at most %d bytes", WG_ORDER_MAX_BYTES);
    if (!wg_schema_decode(spec->schema, arrival->record.payload, values))
        return wg_fail(error, WG_INVALID, "it does not fit the route's schema");
    for (size_t i = 0; i < spec->schema->count; i++) {
        if (wg_type_is_float(spec->schema->fields[i].type) && !isfinite(values[i].f))
            return wg_fail(error, WG_INVALID, "'%s' is not a finite number",
                           spec->schema->fields[i].name);
    }
    return wg_binding_constrain(binding, values, error);
}

/* 0 if it is accepted. In either case `why` may say more. */
static wg_outcome_t judge(const wg_binding_t *binding, const wg_arrival_t *arrival,
                          wg_value_t *values, wg_error_t *why)
{
    uint64_t expected;
    if (deadline_of(binding, arrival) <= binding->node->loop->now_ns) {
        wg_fail(why, WG_GONE,
                arrival->born_ns == WG_NO_TIME ? "its age is unknown" : "it arrived too late");
        return WG_OUTCOME_EXPIRED;
    }
    if (wg_extra_number(arrival->record.extra, WG_EXTRA_EXPECTED_VERSION, &expected) &&
        expected != binding->version) {
        wg_fail(why, WG_CONFLICT, "the shadow is at version %" PRIu64 ", not %" PRIu64,
                binding->version, expected);
        return WG_OUTCOME_CONFLICT;
    }
    if (binding->orders.count == WG_ORDERS_MAX) {
        wg_fail(why, WG_LIMIT, "%d commands are waiting already", WG_ORDERS_MAX);
        return WG_OUTCOME_REJECTED;
    }
    return read_values(binding, arrival, values, why) == WG_OK ? 0 : WG_OUTCOME_REJECTED;
}

static void carry_context(wg_bytes_t extra, wg_buffer_t *out)
{
    static const wg_extra_field_t IDS[] = {WG_EXTRA_CAUSALITY, WG_EXTRA_CORRELATION,
                                           WG_EXTRA_TRACE};
    for (size_t i = 0; i < WG_COUNT(IDS); i++) {
        wg_bytes_t id = wg_extra_bytes(extra, IDS[i]);
        if (id.size <= WG_ORDER_KEY_MAX_BYTES)
            wg_pb_bytes(out, IDS[i], id);
    }
    uint64_t epoch;
    if (wg_extra_number(extra, WG_EXTRA_CONTROL_EPOCH, &epoch))
        wg_extra_put_number(out, WG_EXTRA_CONTROL_EPOCH, epoch);
}

/* The state that an action should lead to, after those that wait before it. */
static void project(wg_binding_t *binding, const wg_value_t *request, const wg_held_order_t *order)
{
    const wg_binding_spec_t *spec = &binding->spec;
    const wg_shadow_part_t *base = binding->orders.count > 1 || binding->awaiting_report
                                       ? &binding->desired
                                       : &binding->effective;
    wg_value_t before[WG_FIELDS_MAX], after[WG_FIELDS_MAX];
    if (!base->known || !wg_schema_decode(spec->state, base->bytes, before)) {
        binding->desired.known = false;
        return;
    }
    for (size_t i = 0; i < spec->state->count; i++)
        after[i] =
            wg_expression_evaluate(spec->desired[i], &(wg_item_t){.values = request}, before);
    binding->scratch.size = 0;
    wg_schema_encode(spec->state, after, &binding->scratch);
    wg_shadow_desire(binding, wg_buffer_bytes(&binding->scratch), order);
}

static bool is_of_a_loop(const wg_arrival_t *arrival)
{
    uint64_t epoch;
    return wg_extra_number(arrival->record.extra, WG_EXTRA_CONTROL_EPOCH, &epoch);
}

static void accept(wg_binding_t *binding, const wg_arrival_t *arrival, const wg_value_t *values,
                   wg_bytes_t key, const char *detail)
{
    wg_held_order_t *former = binding->spec.action ? NULL : wg_first_order(binding);
    if (former) {
        binding->unsaved |= former->lasting;
        wg_order_conclude(binding, former,
                          former->outcome ? former->outcome : WG_OUTCOME_SUPERSEDED);
        wg_order_free(former);
    }
    wg_held_order_t *order = WG_NEW(wg_held_order_t);
    *order = (wg_held_order_t){.version = ++binding->version,
                               .id = (uint32_t)(wg_random(binding->node->loop) % INT32_MAX) + 1,
                               .cause = arrival->address,
                               .expires_ns = deadline_of(binding, arrival),
                               .lasting = !is_of_a_loop(arrival),
                               .wanted = true};
    WG_SET_TEXT(order->detail, detail);
    wg_buffer_append(&order->key, key.data, key.size);
    wg_schema_encode(binding->spec.schema, values, &order->payload);
    carry_context(arrival->record.extra, &order->extra);
    wg_list_append(&binding->orders, &order->link);
    binding->unsaved |= order->lasting;
    WG_SET_TEXT(binding->writer, arrival->batch->origin.producer);
    if (binding->spec.desired)
        project(binding, values, order);
    else
        wg_shadow_desire(binding, wg_buffer_bytes(&order->payload), order);
}

/* A publisher sends again what it has no ack for, and an unretained route that has restarted does
 * not know it again. */
static bool was_taken(wg_binding_t *binding, const wg_arrival_t *arrival)
{
    const wg_batch_t *batch = arrival->batch;
    return batch->origin.incarnation && !is_of_a_loop(arrival) &&
           !wg_seen_take(&binding->seen, batch->origin.incarnation,
                         batch->sequence + arrival->index);
}

void wg_binding_take(wg_binding_t *binding, const wg_arrival_t *arrival)
{
    wg_write_ack_t ack = {.key = wg_extra_bytes(arrival->record.extra, WG_EXTRA_IDEMPOTENCY_KEY),
                          .version = binding->version};
    if (!ack.key.size && was_taken(binding, arrival))
        return;
    wg_error_t why = {0};
    wg_value_t values[WG_FIELDS_MAX];
    if (ack.key.size > WG_ORDER_KEY_MAX_BYTES) {
        wg_fail(&why, WG_LIMIT, "a key holds at most %d bytes", WG_ORDER_KEY_MAX_BYTES);
        ack.outcome = WG_OUTCOME_REJECTED;
    } else if (is_repeat(binding, &ack)) {
        wg_fail(&why, WG_OK, "by an earlier request with this key");
    } else if (!(ack.outcome = judge(binding, arrival, values, &why))) {
        accept(binding, arrival, values, ack.key, why.message);
    }
    ack.detail = wg_text(why.message);
    if (ack.outcome)
        wg_shadow_acknowledge(binding, &ack, (wg_bytes_t){0}, &arrival->address);
    else
        ack.version = binding->version;
    if (is_of_a_loop(arrival))
        return;
    char who[2 * WG_NAME_SIZE + 4];
    snprintf(who, sizeof who, "%s on %s", arrival->batch->origin.producer,
             arrival->batch->origin.emitter);
    audit(binding, ack.outcome ? wg_outcome_names[ack.outcome] : "commanded", who, &ack);
}
