/* Drives the first order until it is confirmed or expires. */
#include <math.h>

#include "core/base/text.h"
#include "node/writes/binding_state.h"

/* How often to look whether the store has given up, while an order waits for it. */
#define STORE_CHECK_NS WG_MS(500)
#define UNMARKED UINT64_MAX

/* With a failing store, commands go on: it is worse not to reach a pump than to forget it. */
static bool is_stored(const wg_binding_t *binding, const wg_held_order_t *order)
{
    const wg_store_t *store = binding->node->store;
    return !order->lasting || wg_store_trouble(store) ||
           (order->mark != UNMARKED && wg_store_is_synced(store, order->mark));
}

static bool may_repeat(const wg_binding_t *binding)
{
    return !binding->spec.action || binding->actuator.remembers_ids;
}

static void decide(wg_binding_t *binding, wg_held_order_t *order, wg_outcome_t outcome)
{
    order->outcome = outcome;
    order->wanted = false;
    if (outcome != WG_OUTCOME_APPLIED && outcome != WG_OUTCOME_SENT)
        return;
    binding->unmatched = false;
    wg_bytes_t payload = wg_buffer_bytes(&order->payload);
    if (!binding->spec.reports)
        wg_shadow_settle(binding, &payload, &order->cause);
}

static void finish(wg_binding_t *binding, wg_held_order_t *order, wg_outcome_t outcome)
{
    bool failed = !order->concluded && outcome != WG_OUTCOME_APPLIED && outcome != WG_OUTCOME_SENT;
    binding->unmatched |= failed && outcome == WG_OUTCOME_UNCONFIRMED;
    if (failed && binding->orders.count == 1)
        wg_shadow_withdraw(binding, order);
    wg_order_conclude(binding, order, outcome);
    if (outcome == WG_OUTCOME_APPLIED && !binding->spec.action &&
        order->expires_ns > binding->node->loop->now_ns) {
        order->outcome = 0;
        return;
    }
    binding->unsaved |= order->lasting;
    wg_order_free(order);
}

static void review_orders(wg_binding_t *binding)
{
    WG_LIST_EACH (wg_held_order_t, order, &binding->orders, link) {
        bool stored = is_stored(binding, order);
        if (stored && !order->announced && !order->concluded) {
            order->announced = true;
            wg_write_ack_t ack = {wg_buffer_bytes(&order->key), WG_OUTCOME_ACCEPTED, order->version,
                                  wg_text(order->detail)};
            if (ack.key.size)
                wg_shadow_acknowledge(binding, &ack, wg_buffer_bytes(&order->extra), &order->cause);
        }
        if (order->outcome && stored)
            finish(binding, order, order->outcome);
        else if (!order->outcome && order->expires_ns <= binding->node->loop->now_ns)
            finish(binding, order, order->attempted ? WG_OUTCOME_UNCONFIRMED : WG_OUTCOME_EXPIRED);
    }
}

static void save(wg_binding_t *binding)
{
    binding->unsaved = false;
    wg_binding_save(binding);
    WG_LIST_EACH (wg_held_order_t, order, &binding->orders, link) {
        if (order->mark == UNMARKED)
            order->mark = wg_store_mark(binding->node->store);
    }
}

static bool is_due(const wg_binding_t *binding, const wg_held_order_t *order)
{
    return order && order->wanted && binding->linked &&
           order->due_ns <= binding->node->loop->now_ns;
}

static void send_order(wg_binding_t *binding, wg_held_order_t *order)
{
    wg_loop_t *loop = binding->node->loop;
    wg_value_t values[WG_FIELDS_MAX];
    wg_schema_decode(binding->spec.schema, wg_buffer_bytes(&order->payload), values);
    wg_order_t view = {order->id, values, order->expires_ns,
                       order->cause.route_id ? &order->cause : NULL,
                       wg_buffer_bytes(&order->extra)};
    binding->context.size = 0;
    wg_buffer_append(&binding->context, order->extra.data, order->extra.size);
    order->sends++; /* First, since the actuator may answer at once. */
    if (!binding->actuator.send(binding->actuator.context, &view)) {
        order->sends--;
        return;
    }
    order->attempted = true;
    order->sent_ns = loop->now_ns;
    bool again = may_repeat(binding) && !binding->actuator.delivers;
    int64_t delay_ns = again ? wg_retry_delay(&binding->spec.retry, order->sends, loop) : WG_NEVER;
    order->due_ns = delay_ns == WG_NEVER ? WG_NEVER : loop->now_ns + delay_ns;
    if (binding->spec.confirm == WG_CONFIRM_NEVER) {
        decide(binding, order, WG_OUTCOME_SENT);
        wg_task_soon(&binding->step);
    }
}

static void set_alarm(wg_binding_t *binding)
{
    int64_t now_ns = binding->node->loop->now_ns, alarm_ns = WG_NEVER;
    if (binding->spec.stale_ns && binding->reported_ns + binding->spec.stale_ns > now_ns)
        alarm_ns = binding->reported_ns + binding->spec.stale_ns;
    WG_LIST_EACH (wg_held_order_t, order, &binding->orders, link) {
        if (order->expires_ns > now_ns)
            alarm_ns = WG_MIN(alarm_ns, order->expires_ns);
        if (order->wanted && order->due_ns > now_ns)
            alarm_ns = WG_MIN(alarm_ns, order->due_ns);
        if (is_stored(binding, order))
            continue;
        alarm_ns = WG_MIN(alarm_ns, now_ns + STORE_CHECK_NS);
        wg_store_when_synced(binding->node->store, &binding->synced);
        if (order->key.size || wg_order_awaits_store(binding, order))
            wg_store_hurry(binding->node->store);
    }
    wg_task_at(&binding->step, alarm_ns);
}

static void take_requests(wg_binding_t *binding)
{
    for (wg_arrival_t arrival; wg_inbox_next(&binding->requests, &arrival);) {
        uint64_t version = binding->version;
        if (!arrival.batch->gap.cause)
            wg_binding_take(binding, &arrival);
        if (binding->version != version)
            WG_OWNER(binding->orders.last, wg_held_order_t, link)->mark = UNMARKED;
    }
}

static void step(void *context)
{
    wg_binding_t *binding = context;
    take_requests(binding);
    review_orders(binding);

    /* An action is sent only once the store knows that it may have been, and that the one before
     * it is over. Otherwise a crash could repeat it. */
    wg_held_order_t *first = wg_first_order(binding);
    bool due = is_due(binding, first), waits = due && wg_order_awaits_store(binding, first);
    if (waits && first->lasting && !first->attempted) {
        first->attempted = binding->unsaved = true;
        first->mark = UNMARKED;
    }
    if (binding->unsaved)
        save(binding);
    if (due && (!waits || is_stored(binding, first)))
        send_order(binding, first);
    wg_shadow_settle(binding, NULL, NULL);
    wg_shadow_flush(binding);
    set_alarm(binding);
}

void wg_binding_link(wg_binding_t *binding, bool up)
{
    wg_held_order_t *first = wg_first_order(binding);
    /* A device that comes back may have lost its state. */
    if (up && !binding->linked && first && !first->outcome && may_repeat(binding)) {
        first->wanted = true;
        first->due_ns = 0;
        first->sends = 0;
    }
    if (up && !binding->linked && !binding->actuator.delivers)
        wg_spout_outage(&binding->reported.spout);
    binding->awaiting_report |= !up && binding->spec.reports;
    binding->linked = up;
    wg_task_soon(&binding->step);
}

void wg_binding_device_restarted(wg_binding_t *binding)
{
    wg_held_order_t *first = wg_first_order(binding);
    if (!first || !binding->spec.action || !first->attempted || first->outcome)
        return;
    WG_SET_TEXT(first->detail, "the device or its node restarted, or a reload reopened it");
    decide(binding, first, WG_OUTCOME_UNCONFIRMED);
    wg_task_soon(&binding->step);
}

static bool agrees(const wg_binding_t *binding, const wg_held_order_t *order,
                   const wg_value_t *reported)
{
    const wg_schema_t *schema = binding->spec.schema;
    wg_value_t desired[WG_FIELDS_MAX];
    wg_schema_decode(schema, wg_buffer_bytes(&order->payload), desired);
    bool same = true;
    for (size_t i = 0; i < schema->count && same; i++) {
        wg_type_t type = schema->fields[i].type;
        if (wg_type_is_text(type))
            same = wg_bytes_equal(desired[i].bytes, reported[i].bytes);
        else if (binding->spec.tolerance > 0 || wg_type_is_float(type))
            same = fabs(wg_value_number(type, desired[i]) - wg_value_number(type, reported[i])) <=
                   binding->spec.tolerance;
        else
            same = desired[i].u == reported[i].u;
    }
    return same || (binding->actuator.alike &&
                    binding->actuator.alike(binding->actuator.context, desired, reported));
}

/* Returns the order that the report confirms, or NULL. */
static wg_held_order_t *compare(wg_binding_t *binding, const wg_value_t *reported)
{
    wg_held_order_t *order = wg_first_order(binding);
    bool must_match = binding->spec.confirm == WG_CONFIRM_MATCH;
    binding->unmatched &= must_match;
    if (!order || !order->sends || order->outcome || binding->spec.confirm > WG_CONFIRM_REPORT)
        return NULL;
    binding->unmatched = must_match && !agrees(binding, order, reported);
    if (binding->unmatched)
        order->wanted = true; /* Even if it was confirmed before: the device has drifted. */
    if (binding->unmatched || !order->wanted)
        return NULL;
    decide(binding, order, WG_OUTCOME_APPLIED);
    return order;
}

void wg_binding_report(wg_binding_t *binding, const wg_value_t *values, wg_taints_t taints,
                       const wg_address_t *cause)
{
    wg_value_t stored[WG_FIELDS_MAX];
    binding->scratch.size = 0;
    wg_schema_encode(binding->spec.state, values, &binding->scratch);
    wg_bytes_t payload = wg_buffer_bytes(&binding->scratch);
    wg_schema_decode(binding->spec.state, payload, stored);
    const wg_held_order_t *confirmed = compare(binding, stored);
    if (!cause && confirmed)
        cause = &confirmed->cause;
    binding->reported_ns = binding->node->loop->now_ns;
    binding->report_taints = taints;
    binding->awaiting_report = false;
    wg_shadow_set(binding, &binding->reported, payload, taints, wg_buffer_bytes(&binding->context),
                  cause);
    wg_shadow_settle(binding, &payload, cause);
    wg_task_soon(&binding->step);
}

void wg_binding_answer(wg_binding_t *binding, uint32_t id, wg_outcome_t outcome, wg_bytes_t detail)
{
    wg_held_order_t *order = wg_first_order(binding);
    if (!order || !order->wanted || (id ? id != order->id : !order->sends))
        return;
    if (detail.size) {
        size_t size = WG_MIN(detail.size, sizeof order->detail - 1);
        memcpy(order->detail, detail.data, size);
        order->detail[size] = 0;
    }
    binding->awaiting_report |= binding->spec.reports && outcome == WG_OUTCOME_APPLIED &&
                                binding->reported_ns <= order->sent_ns &&
                                !binding->actuator.delivers;
    decide(binding, order, outcome);
    wg_task_soon(&binding->step);
}

wg_binding_t *wg_binding_create(wg_node_t *node, const wg_binding_spec_t *spec,
                                const wg_actuator_t *actuator)
{
    wg_binding_t *binding = WG_NEW(wg_binding_t);
    binding->node = node;
    binding->spec = *spec;
    binding->actuator = *actuator;
    wg_task_init(&binding->step, node->loop, step, binding);
    wg_task_init(&binding->synced, node->loop, step, binding);
    wg_shadow_open(binding);
    wg_binding_restore(binding);
    if (!may_repeat(binding))
        wg_binding_device_restarted(binding);
    /* Only what comes from now on: history, if the route keeps any, drives nothing. */
    wg_inbox_open(&binding->requests, node, &spec->route, WG_START_LIVE, spec->device, step,
                  binding);
    return binding;
}

void wg_binding_drain(wg_binding_t *binding)
{
    /* The next binding reads only later requests, so each that has come gets its answer here. */
    binding->requests.closing = true;
    take_requests(binding);
    /* So that the next binding knows of a state that was never sent. */
    WG_LIST_EACH (wg_held_order_t, order, &binding->orders, link)
        order->pledged |= !order->attempted;
    if (binding->version)
        save(binding);
    wg_shadow_flush(binding);
}

void wg_binding_destroy(wg_binding_t *binding)
{
    if (!binding)
        return;
    WG_LIST_EACH (wg_held_order_t, order, &binding->orders, link)
        wg_order_free(order);
    wg_inbox_close(&binding->requests);
    wg_shadow_close(binding);
    wg_task_cancel(&binding->step);
    wg_task_cancel(&binding->synced);
    wg_buffer_free(&binding->scratch);
    wg_buffer_free(&binding->context);
    free(binding->seen.items);
    free(binding);
}
