/* The routes that a binding publishes, and their coherence taints. */
#include "core/base/text.h"
#include "core/model/extra.h"
#include "node/writes/binding_state.h"

wg_binding_spec_t wg_binding_spec_default(const wg_route_t *route)
{
    return (wg_binding_spec_t){
        .route = *route,
        .kind = WG_PRODUCER_RECONCILER,
        .expires_ns = WG_SECONDS(30),
        .retry = {WG_RETRY_EXPONENTIAL_BACKOFF, 0, WG_MS(500), WG_SECONDS(5), 0.2}};
}

const wg_schema_t *wg_binding_schema(const wg_binding_spec_t *spec, wg_variant_t variant)
{
    if (variant == WG_VARIANT_ACK)
        return NULL;
    bool requested =
        variant == WG_VARIANT_REQUEST || (variant == WG_VARIANT_DESIRED && !spec->desired);
    return requested ? spec->schema : spec->state;
}

void wg_binding_describe(const wg_binding_spec_t *spec, wg_descriptor_t *descriptor)
{
    wg_variant_t variant = descriptor->identity.route.variant;
    if (!descriptor->schema.type)
        descriptor->schema.type = variant == WG_VARIANT_ACK
                                      ? wg_write_ack_schema()
                                      : wg_schema_retain(wg_binding_schema(spec, variant));
    if (!*descriptor->identity.producer)
        descriptor->identity.producer_kind = spec->kind;
    if (variant == WG_VARIANT_REQUEST) {
        descriptor->time.ttl_ns = spec->expires_ns;
        return;
    }
    WG_SET_TEXT(descriptor->identity.producer, spec->device);
    /* A watcher that stalls must not hold up the news of a command. */
    descriptor->flow.stall_ns = WG_MIN(descriptor->flow.stall_ns, WG_MS(200));
}

static void open_spout(wg_binding_t *binding, wg_spout_t *spout, wg_variant_t variant)
{
    wg_route_t route = wg_route_with(binding->spec.route, variant);
    wg_spout_open(spout, binding->node->mesh, &route, binding->spec.device, binding->spec.kind,
                  NULL, NULL);
    wg_spout_mark_restart(spout);
}

void wg_shadow_open(wg_binding_t *binding)
{
    open_spout(binding, &binding->desired.spout, WG_VARIANT_DESIRED);
    open_spout(binding, &binding->reported.spout, WG_VARIANT_REPORTED);
    open_spout(binding, &binding->effective.spout, WG_VARIANT_EFFECTIVE);
    open_spout(binding, &binding->acks, WG_VARIANT_ACK);
}

/* Acks go last, so that whoever waits for one finds the shadow up to date. */
void wg_shadow_flush(wg_binding_t *binding)
{
    wg_spout_flush(&binding->desired.spout);
    wg_spout_flush(&binding->reported.spout);
    wg_spout_flush(&binding->effective.spout);
    wg_spout_flush(&binding->acks);
}

void wg_shadow_close(wg_binding_t *binding)
{
    wg_shadow_part_t *parts[] = {&binding->desired, &binding->reported, &binding->effective};
    for (size_t i = 0; i < WG_COUNT(parts); i++) {
        wg_spout_close(&parts[i]->spout);
        wg_buffer_free(&parts[i]->payload);
    }
    wg_spout_close(&binding->acks);
}

static void publish(wg_spout_t *spout, const wg_record_t *record, const wg_address_t *cause)
{
    wg_spout_add(spout, record, cause, cause && cause->route_id);
}

void wg_shadow_set(wg_binding_t *binding, wg_shadow_part_t *part, wg_bytes_t payload,
                   wg_taints_t taints, wg_bytes_t extra, const wg_address_t *cause)
{
    if (payload.data != part->payload.data) {
        part->payload.size = 0;
        wg_buffer_append(&part->payload, payload.data, payload.size);
    }
    part->bytes = wg_buffer_bytes(&part->payload);
    part->known = true;

    wg_buffer_t versioned = {0};
    wg_buffer_append(&versioned, extra.data, extra.size);
    wg_extra_put_number(&versioned, WG_EXTRA_VERSION, binding->version);
    wg_record_t record = wg_record(part->bytes);
    record.taints = taints;
    record.extra = wg_buffer_bytes(&versioned);
    publish(&part->spout, &record, cause);
    wg_buffer_free(&versioned);
}

void wg_shadow_desire(wg_binding_t *binding, wg_bytes_t payload, const wg_held_order_t *order)
{
    wg_shadow_set(binding, &binding->desired, payload,
                  binding->spec.confirm == WG_CONFIRM_NEVER ? WG_COHERENCE_ECHO_UNMATCHED : 0,
                  order ? wg_buffer_bytes(&order->extra) : (wg_bytes_t){0},
                  order ? &order->cause : NULL);
}

void wg_shadow_withdraw(wg_binding_t *binding, const wg_held_order_t *order)
{
    if (!binding->desired.known)
        return;
    wg_shadow_set(binding, &binding->desired, binding->desired.bytes, WG_SCHED_EXPIRED,
                  wg_buffer_bytes(&order->extra), &order->cause);
    binding->desired.known = false;
}

static wg_taints_t coherence(const wg_binding_t *binding)
{
    const wg_binding_spec_t *spec = &binding->spec;
    wg_taints_t taints = binding->report_taints;
    WG_LIST_EACH (wg_held_order_t, order, &binding->orders, link)
        taints |= order->wanted ? WG_COHERENCE_WRITE_PENDING : 0;
    if (binding->unmatched || spec->confirm == WG_CONFIRM_NEVER)
        taints |= WG_COHERENCE_ECHO_UNMATCHED;
    if (!binding->linked || binding->awaiting_report ||
        (spec->stale_ns && binding->node->loop->now_ns - binding->reported_ns >= spec->stale_ns))
        taints |= WG_COHERENCE_STALE_REPORTED;
    return taints;
}

void wg_shadow_settle(wg_binding_t *binding, const wg_bytes_t *payload, const wg_address_t *cause)
{
    wg_taints_t before = binding->taints;
    binding->taints = coherence(binding);
    if (payload || (binding->effective.known && binding->taints != before))
        wg_shadow_set(binding, &binding->effective, payload ? *payload : binding->effective.bytes,
                      binding->taints, wg_buffer_bytes(&binding->context), cause);
}

void wg_shadow_acknowledge(wg_binding_t *binding, const wg_write_ack_t *ack, wg_bytes_t extra,
                           const wg_address_t *cause)
{
    wg_buffer_t payload = {0};
    wg_write_ack_encode(ack, &payload);
    wg_record_t record = wg_record(wg_buffer_bytes(&payload));
    record.extra = extra;
    publish(&binding->acks, &record, cause);
    wg_buffer_free(&payload);
    binding->last_outcome = ack->outcome;
    ++*wg_counter(binding->node->loop, "writes_total{route=\"%s\",status=\"%s\"}",
                  wg_route_short(&binding->spec.route).text, wg_outcome_names[ack->outcome]);
}

static const wg_bytes_t *bytes_of(const wg_shadow_part_t *part)
{
    return part->known ? &part->bytes : NULL;
}

void wg_binding_facts(const wg_binding_t *binding, wg_facts_t *facts)
{
    uint64_t pending = 0;
    WG_LIST_EACH (wg_held_order_t, order, &binding->orders, link)
        pending += order->wanted;
    wg_facts_shadow(
        facts, &(wg_shadow_fact_t){
                   .route = &binding->spec.route,
                   .device = binding->spec.device,
                   .schema = binding->spec.state,
                   .desired_schema = wg_binding_schema(&binding->spec, WG_VARIANT_DESIRED),
                   .desired = bytes_of(&binding->desired),
                   .reported = bytes_of(&binding->reported),
                   .effective = bytes_of(&binding->effective),
                   .version = binding->version,
                   .pending = pending,
                   .taints = coherence(binding),
                   .writer = *binding->writer ? binding->writer : NULL,
                   .state = binding->last_outcome ? wg_outcome_names[binding->last_outcome] : NULL,
               });
}
