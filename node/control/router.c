#include "node/control/router.h"

#include "core/model/extra.h"
#include "node/flow/item.h"
#include "node/query/provider.h"
#include "node/writes/ack.h"
#include "node/writes/inbox.h"
#include "node/writes/spout.h"

enum { HELD_MAX_BYTES = 32 << 20 };

typedef struct {
    wg_link_t link;
    wg_batch_t *batch; /* Keeps `record` alive. */
    wg_record_t record;
    wg_address_t address;
    wg_schedule_t guards;
    int64_t born_ns, arrived_ns;
    uint64_t acks; /* How many had been seen when it came. */
} held_t;

struct wg_router {
    wg_node_t *node;
    const wg_router_plan_t *plan;
    wg_route_t route; /* The output's, for a drain after a reload has replaced the plan. */
    wg_inbox_t input, epochs, acks;
    wg_spout_t output, expired;
    wg_task_t review;
    wg_list_t held;
    size_t held_bytes;
    uint64_t epoch, ack_count, expired_count;
    int64_t newest_ns; /* The latest event time that has come. */
    wg_buffer_t extra;
    wg_provider_t provider;
};

static void forget(wg_router_t *router, held_t *held)
{
    router->held_bytes -= held->record.payload.size;
    wg_list_remove(&held->link);
    wg_batch_release(held->batch);
    free(held);
}

static int64_t time_of(const wg_router_t *router, const held_t *held)
{
    return wg_event_time(wg_reader_state(router->input.reader)->descriptor, held->batch,
                         &held->record);
}

/* Adds the router's own conditions to the record's. One that it cannot watch for expires it. */
static void complete_guards(const wg_router_t *router, held_t *held)
{
    const wg_router_plan_t *plan = router->plan;
    const wg_descriptor_t *output = plan->output->descriptor;
    wg_schedule_t *guards = &held->guards;
    bool ageless = held->born_ns == WG_NO_TIME;
    if ((guards->epoch && !plan->epochs.plane) ||
        (guards->ack.plane && !wg_route_equal(&guards->ack, &plan->acks)) ||
        (guards->lane && guards->lane != output->flow.lane) ||
        (ageless && (plan->life_ns || output->identity.route.plane == WG_PLANE_WRITE))) {
        guards->expires.ns = held->arrived_ns;
        return;
    }
    if (ageless)
        held->born_ns = held->arrived_ns;
    if (guards->expires.ns == WG_NO_TIME)
        guards->expires.ns = WG_NEVER;
    if (plan->life_ns)
        guards->expires.ns = WG_MIN(guards->expires.ns, held->born_ns + plan->life_ns);
    if (plan->delay_ns)
        guards->not_before.ns = WG_MAX(guards->not_before.ns, held->born_ns + plan->delay_ns);
    if (plan->awaits_watermark)
        guards->watermark_ns = WG_MAX(guards->watermark_ns, time_of(router, held));
    uint64_t epoch = router->epoch;
    wg_extra_number(held->record.extra, WG_EXTRA_CONTROL_EPOCH, &epoch);
    if (plan->epochs.plane && !guards->epoch)
        guards->epoch = epoch + 1;
}

static void take_records(wg_router_t *router)
{
    wg_arrival_t arrival;
    while (router->held.count < router->plan->capacity && router->held_bytes < HELD_MAX_BYTES &&
           wg_inbox_next(&router->input, &arrival)) {
        if (arrival.batch->gap.cause) {
            wg_spout_gap(&router->output, (wg_gap_t){WG_GAP_UPSTREAM, arrival.batch->gap.missing});
            continue;
        }
        held_t *held = WG_NEW(held_t);
        *held = (held_t){.batch = wg_batch_retain(arrival.batch),
                         .record = arrival.record,
                         .address = arrival.address,
                         .guards = arrival.schedule,
                         .born_ns = arrival.born_ns,
                         .arrived_ns = router->node->loop->now_ns,
                         .acks = router->ack_count};
        router->newest_ns = WG_MAX(router->newest_ns, time_of(router, held));
        complete_guards(router, held);
        wg_list_append(&router->held, &held->link);
        router->held_bytes += held->record.payload.size;
    }
}

static void take_signals(wg_router_t *router)
{
    wg_arrival_t arrival;
    while (router->epochs.reader && wg_inbox_next(&router->epochs, &arrival)) {
        if (!arrival.batch->gap.cause)
            wg_extra_number(arrival.record.extra, WG_EXTRA_CONTROL_EPOCH, &router->epoch);
    }
    while (router->acks.reader && wg_inbox_next(&router->acks, &arrival)) {
        wg_write_ack_t ack = {.outcome = WG_OUTCOME_APPLIED};
        if (!arrival.batch->gap.cause && (router->plan->acks.variant != WG_VARIANT_ACK ||
                                          wg_write_ack_decode(arrival.record.payload, &ack)))
            router->ack_count +=
                ack.outcome == WG_OUTCOME_APPLIED || ack.outcome == WG_OUTCOME_SENT;
    }
}

/* What the input has promised, or else what its newest record and its lateness imply. */
static bool watermark_has_passed(const wg_router_t *router, int64_t time_ns)
{
    const wg_read_state_t *input = wg_reader_state(router->input.reader);
    int64_t implied_ns;
    return time_ns <= input->watermark_ns ||
           (input->descriptor &&
            !__builtin_sub_overflow(router->newest_ns, input->descriptor->time.lateness_ns,
                                    &implied_ns) &&
            time_ns < implied_ns);
}

static bool is_ready(const wg_router_t *router, const held_t *held)
{
    const wg_schedule_t *guards = &held->guards;
    return guards->not_before.ns <= router->node->loop->now_ns && guards->epoch <= router->epoch &&
           watermark_has_passed(router, guards->watermark_ns) &&
           (!router->plan->acks.plane || router->ack_count > held->acks);
}

/* The time that it was asked to wait does not count toward its age; any other delay does, so that
 * a backlog cannot pass for fresh commands. */
static void release(wg_router_t *router, const held_t *held)
{
    const wg_loop_t *loop = router->node->loop;
    wg_record_t record = held->record;
    router->extra.size = 0;
    wg_extra_copy_without(&router->extra, record.extra, WG_EXTRA_GUARD);
    wg_schedule_t schedule = wg_schedule_none();
    if (held->guards.expires.ns != WG_NEVER)
        schedule.expires = (wg_instant_t){loop->boot, held->guards.expires.ns};
    wg_schedule_put(&schedule, &router->extra);
    record.extra = router->extra.size <= WG_EXTRA_MAX_BYTES ? wg_buffer_bytes(&router->extra)
                                                            : (wg_bytes_t){0};
    record.taints &= ~WG_SCHED_GATED;
    if (router->plan->output->descriptor->identity.route.plane != WG_PLANE_WRITE) {
        wg_spout_add(&router->output, &record, &held->address, 1);
        return;
    }
    wg_builder_add(&router->output.builder, &record);
    wg_builder_parents(&router->output.builder, (wg_parents_t){held->address, 1});
    wg_batch_t *batch = wg_builder_finish(&router->output.builder);
    int64_t lateness_ns =
        WG_MAX(held->arrived_ns - WG_MAX(held->born_ns, held->guards.not_before.ns), 0);
    batch->ingest_ns = loop->now_ns - lateness_ns;
    batch->origin.clock = loop->boot;
    batch->origin.utc_offset_ns = loop->utc_offset_ns;
    batch->origin.utc_error_ns = loop->utc_error_ns;
    wg_writer_write(router->output.writer, batch);
}

static void expire(wg_router_t *router, const held_t *held)
{
    wg_record_t record = held->record;
    record.taints = (record.taints & ~WG_SCHED_GATED) | WG_SCHED_EXPIRED;
    if (router->expired.writer)
        wg_spout_add(&router->expired, &record, &held->address, 1);
    router->expired_count++;
}

static void review(void *context)
{
    wg_router_t *router = context;
    int64_t now_ns = router->node->loop->now_ns, alarm_ns = WG_NEVER;
    take_signals(router);
    take_records(router);
    size_t count = router->held.count;
    uint64_t expired = router->expired_count;
    WG_LIST_EACH (held_t, held, &router->held, link) {
        if (held->guards.expires.ns <= now_ns) {
            expire(router, held);
        } else if (is_ready(router, held) && wg_writer_has_room(router->output.writer)) {
            release(router, held);
        } else {
            alarm_ns = WG_MIN(alarm_ns, held->guards.expires.ns);
            if (held->guards.not_before.ns > now_ns)
                alarm_ns = WG_MIN(alarm_ns, held->guards.not_before.ns);
            continue;
        }
        forget(router, held);
    }
    if (router->expired_count > expired)
        wg_spout_gap(&router->output, (wg_gap_t){WG_GAP_EXPIRED, router->expired_count - expired});
    wg_task_at(&router->review, alarm_ns);
    if (router->held.count < count)
        wg_task_soon(&router->review); /* There may be room for more. */
}

static void on_writer(void *context)
{
    wg_router_t *router = context;
    if (router->held.count)
        wg_task_soon(&router->review);
}

static void report(void *context, wg_facts_t *facts)
{
    const wg_router_t *router = context;
    const wg_route_t *output = &router->plan->output->descriptor->identity.route;
    wg_facts_edge(facts, &(wg_edge_fact_t){&router->plan->input, output, "schedule", NULL, true});
    wg_facts_buffer(facts, &(wg_buffer_fact_t){.route = output,
                                               .name = "schedule",
                                               .kind = "schedule",
                                               .depth = router->held.count,
                                               .capacity = router->plan->capacity,
                                               .overflow = WG_OVERFLOW_BLOCK,
                                               .dropped = router->expired_count});
    if (router->held.count)
        wg_facts_cause(facts,
                       &(wg_cause_fact_t){output, "gated",
                                          "its records are waiting for their schedule guards"});
}

/* A retained route has no change of epoch to show what went with an earlier router, or came while
 * there was none. So the store notes that it has had one; true if it knew. */
static bool note_output(wg_router_t *router)
{
    if (!router->plan->output->descriptor->retention.retained)
        return false;
    wg_buffer_t key = {0}, boot = {0};
    wg_buffer_printf(&key, "schedule/%s", wg_route_text(&router->route).text);
    bool known = wg_store_get(router->node->store, wg_buffer_bytes(&key), &boot) != WG_NOT_FOUND;
    wg_store_put(router->node->store, wg_buffer_bytes(&key), WG_KEY(router->node->loop->boot));
    wg_buffer_free(&key);
    wg_buffer_free(&boot);
    return known;
}

static void open_sides(wg_router_t *router)
{
    wg_node_t *node = router->node;
    const wg_router_plan_t *plan = router->plan;
    if (plan->expired)
        wg_spout_open(&router->expired, node->mesh, &plan->expired->descriptor->identity.route,
                      "schedule", WG_PRODUCER_TRANSFORM, NULL, NULL);
    if (plan->epochs.plane)
        wg_inbox_open(&router->epochs, node, &plan->epochs, WG_START_LAST, "schedule", review,
                      router);
    if (plan->acks.plane)
        wg_inbox_open(&router->acks, node, &plan->acks, WG_START_LIVE, "schedule", review, router);
}

static void close_sides(wg_router_t *router)
{
    wg_inbox_close(&router->epochs);
    wg_inbox_close(&router->acks);
    wg_spout_close(&router->expired);
    router->expired = (wg_spout_t){0};
    router->epoch = 0;
}

wg_router_t *wg_router_create(wg_node_t *node, const wg_router_plan_t *plan)
{
    wg_router_t *router = WG_NEW(wg_router_t);
    *router = (wg_router_t){.node = node,
                            .plan = plan,
                            .route = plan->output->descriptor->identity.route,
                            .newest_ns = WG_NO_TIME,
                            .provider = {.report = report, .context = router}};
    wg_task_init(&router->review, node->loop, review, router);
    wg_spout_open(&router->output, node->mesh, &plan->output->descriptor->identity.route,
                  "schedule", WG_PRODUCER_TRANSFORM, on_writer, router);
    wg_inbox_open(&router->input, node, &plan->input, WG_START_LIVE, "schedule", review, router);
    open_sides(router);
    if (note_output(router))
        wg_spout_gap(&router->output, (wg_gap_t){WG_GAP_RESTARTED});
    wg_provider_add(node, &router->provider);
    return router;
}

void wg_router_move(wg_router_t *router, const wg_router_plan_t *plan)
{
    router->plan = plan;
    note_output(router);
}

bool wg_router_change(wg_router_t *router, const wg_router_plan_t *plan)
{
    if (!wg_route_equal(&router->route, &plan->output->descriptor->identity.route) ||
        router->input.route_id != wg_route_id(&plan->input))
        return false;
    wg_router_drain(router);
    close_sides(router);
    wg_router_move(router, plan);
    open_sides(router);
    wg_task_soon(&router->review);
    return true;
}

void wg_router_drain(wg_router_t *router)
{
    WG_LIST_EACH (held_t, held, &router->held, link)
        expire(router, held);
    wg_spout_flush(&router->output);
    wg_spout_flush(&router->expired);
    if (router->held.count) {
        wg_spout_gap(&router->output, (wg_gap_t){WG_GAP_RESTARTED, router->held.count});
        wg_log(router->node->loop, WG_LOG_WARNING,
               "the schedule of %s has stopped or changed, and drops the records that it held: %zu",
               wg_route_short(&router->route).text, router->held.count);
    }
    WG_LIST_EACH (held_t, held, &router->held, link)
        forget(router, held);
}

void wg_router_destroy(wg_router_t *router)
{
    WG_LIST_EACH (held_t, held, &router->held, link)
        forget(router, held);
    wg_inbox_close(&router->input);
    wg_spout_close(&router->output);
    close_sides(router);
    wg_task_cancel(&router->review);
    wg_list_remove(&router->provider.link);
    wg_buffer_free(&router->extra);
    free(router);
}
