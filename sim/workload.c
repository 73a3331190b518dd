#include "sim/workload.h"

#include <inttypes.h>
#include <stdio.h>

#include "sim/checks/checks.h"

#define INCARNATION_BASE UINT64_C(0x5157000000000000)

/* What a source writes as its origin. */
static uint64_t incarnation_of(const wg_source_t *source)
{
    return INCARNATION_BASE + source->number;
}

wg_source_t *wg_source_find(const wg_workload_t *workload, uint64_t incarnation)
{
    uint64_t number = incarnation - INCARNATION_BASE;
    return number < workload->sources.count ? workload->sources.items[number] : NULL;
}

static wg_value_t field_value(wg_type_t type, double number, uint64_t sequence)
{
    static const char *const words[] = {"north", "east", "south", "west"};
    switch (type) {
    case WG_TYPE_BOOL:
        return (wg_value_t){.u = sequence % 2};
    case WG_TYPE_F32:
    case WG_TYPE_F64:
        return (wg_value_t){.f = number};
    case WG_TYPE_STRING:
    case WG_TYPE_BYTES:
        return (wg_value_t){.bytes = wg_text(words[sequence % WG_COUNT(words)])};
    default:
        return (wg_value_t){.i = (int64_t)number};
    }
}

wg_bytes_t wg_source_payload(const wg_source_t *source, uint64_t sequence, int64_t time_ns)
{
    wg_buffer_t *payload = &source->workload->payload;
    const wg_schema_t *schema = source->plan->descriptor->schema.type;
    uint64_t state = (uint64_t)time_ns ^ sequence << 20 ^ source->number;
    payload->size = 0;
    if (schema) {
        wg_value_t values[WG_FIELDS_MAX];
        for (size_t i = 0; i < schema->count; i++)
            values[i] = field_value(schema->fields[i].type, (double)(wg_random_next(&state) % 100),
                                    sequence);
        wg_schema_encode(schema, values, payload);
        return wg_buffer_bytes(payload);
    }
    const uint64_t head[] = {incarnation_of(source), sequence};
    wg_buffer_append(payload, head, sizeof head);
    do {
        uint64_t filler = wg_random_next(&state);
        wg_buffer_append(payload, &filler, sizeof filler);
    } while (payload->size < source->plan->size);
    return wg_buffer_bytes(payload);
}

static void source_changed(void *context)
{
    wg_source_t *source = context;
    const wg_write_state_t *state = source->writer ? wg_writer_state(source->writer)
                                                   : wg_publication_state(source->publication);
    source->settled = state->settled;
    if (state->failed)
        wg_world_fail(source->workload->world, "delivery", "a publisher was refused: %s",
                      state->error.message);
}

static void write_batch(wg_source_t *source)
{
    wg_batch_t *batch = wg_builder_finish(&source->workload->builder);
    if (batch && source->writer)
        wg_writer_write(source->writer, batch);
    else if (batch)
        wg_publication_write(source->publication, batch);
}

static void produce(void *context)
{
    wg_source_t *source = context;
    wg_workload_t *workload = source->workload;
    const wg_publish_plan_t *plan = source->plan;
    int64_t now_ns = workload->world->loop.now_ns;
    if (now_ns >= workload->world->scenario->duration_ns)
        return;
    wg_task_after(&source->tick, plan->every_ns);
    if (source->publication && !wg_publication_has_room(source->publication))
        return;
    for (uint32_t i = 0; i < plan->burst; i++, source->written++) {
        int64_t time_ns = WG_SIM_EPOCH_NS + now_ns;
        wg_record_t record = wg_record(wg_source_payload(source, source->written, time_ns));
        record.logical_ns = time_ns;
        char key[16];
        if (plan->keys) {
            snprintf(key, sizeof key, "k%u", (unsigned)(source->written % plan->keys));
            record.key = wg_text(key);
        }
        wg_builder_add(&workload->builder, &record);
        if (wg_builder_full(&workload->builder))
            write_batch(source);
    }
    write_batch(source);
    *workload->published += plan->burst;
}

static void add_source(wg_workload_t *workload, const wg_publish_plan_t *plan,
                       wg_machine_t *machine)
{
    wg_source_t *source = WG_NEW(wg_source_t);
    *source = (wg_source_t){.workload = workload,
                            .plan = plan,
                            .machine = machine,
                            .number = (uint32_t)workload->sources.count,
                            .stray = machine->index != machine->role};
    WG_PUSH(workload->sources, source);
    wg_write_spec_t spec = {.route = plan->descriptor->identity.route,
                            .producer = "workload",
                            .kind = plan->sensor ? WG_PRODUCER_DEVICE : WG_PRODUCER_APPLICATION,
                            .incarnation = incarnation_of(source),
                            .changed = source_changed,
                            .context = source};
    if (plan->sensor) {
        source->writer = wg_writer_open(machine->node->mesh, &spec);
    } else {
        source->channel = wg_machine_channel(machine);
        source->publication = wg_publication_open(source->channel, &spec);
    }
    wg_task_init(&source->tick, plan->sensor ? &machine->loop : &workload->world->clients->loop,
                 produce, source);
    wg_task_after(&source->tick, plan->every_ns);
}

void wg_workload_booted(wg_workload_t *workload, wg_machine_t *machine)
{
    const wg_scenario_t *scenario = workload->world->scenario;
    for (size_t i = 0; i < scenario->publishers.count; i++) {
        const wg_publish_plan_t *plan = &scenario->publishers.items[i];
        if (plan->sensor && plan->node == machine->role)
            add_source(workload, plan, machine);
    }
}

void wg_workload_halting(wg_workload_t *workload, wg_machine_t *machine)
{
    for (size_t i = workload->sources.count; i--;) {
        wg_source_t *source = workload->sources.items[i];
        if (source->machine != machine || !source->writer)
            continue;
        wg_task_cancel(&source->tick);
        wg_writer_close(source->writer);
        source->writer = NULL;
    }
}

static void take_batches(void *context)
{
    wg_sink_t *sink = context;
    const wg_read_state_t *state = wg_subscription_state(sink->subscription);
    if (state->descriptor && !sink->opened)
        wg_delivery_open(sink, state->cursor);
    sink->opened = state->descriptor;
    for (wg_batch_t *batch;
         !wg_task_pending(&sink->resume) && (batch = wg_subscription_next(sink->subscription));) {
        wg_delivery_check(sink, batch);
        wg_batch_release(batch);
        wg_world_t *world = sink->workload->world;
        if (sink->plan->every_ns && world->loop.now_ns < world->scenario->duration_ns)
            wg_task_after(&sink->resume, sink->plan->every_ns);
    }
    sink->finished = state->finished;
    if (state->finished && (state->error.status || !sink->audit))
        wg_world_fail(sink->workload->world, "delivery", "a subscription to %s ended: %s",
                      wg_route_short(&sink->plan->descriptor->identity.route).text,
                      state->error.message);
}

static void add_sink(wg_workload_t *workload, const wg_subscribe_plan_t *plan, bool audit)
{
    wg_world_t *world = workload->world;
    wg_sink_t *sink = WG_NEW(wg_sink_t);
    *sink = (wg_sink_t){.workload = workload, .plan = plan, .audit = audit};
    WG_PUSH(workload->sinks, sink);
    wg_task_init(&sink->resume, &world->clients->loop, take_batches, sink);
    sink->channel = wg_machine_channel(&world->machines[plan->node]);
    bool retained = plan->descriptor->retention.retained;
    sink->subscription = wg_subscription_open(
        sink->channel, &(wg_read_spec_t){.route = plan->descriptor->identity.route,
                                         .start = retained ? WG_START_FIRST : WG_START_LIVE,
                                         .bounded = audit,
                                         .name = "workload",
                                         .changed = take_batches,
                                         .context = sink});
}

void wg_workload_audit(wg_workload_t *workload)
{
    wg_world_t *world = workload->world;
    wg_machine_enter(world->clients);
    for (size_t i = 0; i < world->scenario->subscribers.count; i++) {
        const wg_subscribe_plan_t *plan = &world->scenario->subscribers.items[i];
        if (plan->descriptor->retention.retained)
            add_sink(workload, plan, true);
    }
    wg_machine_leave(world->clients);
}

bool wg_workload_done(wg_workload_t *workload, wg_error_t *waiting)
{
    for (size_t i = 0; i < workload->sources.count; i++) {
        const wg_source_t *source = workload->sources.items[i];
        if ((source->writer || source->publication) && source->settled < source->written) {
            wg_fail(waiting, WG_INCOMPLETE,
                    "only %" PRIu64 " of %" PRIu64
                    " records published to %s on %s are acknowledged",
                    source->settled, source->written,
                    wg_route_short(&source->plan->descriptor->identity.route).text,
                    source->machine->place.name);
            return false;
        }
    }
    for (size_t i = 0; i < workload->sinks.count; i++) {
        if (!wg_delivery_complete(workload->sinks.items[i], waiting))
            return false;
    }
    return true;
}

wg_workload_t *wg_workload_create(wg_world_t *world)
{
    const wg_scenario_t *scenario = world->scenario;
    wg_workload_t *workload = WG_NEW(wg_workload_t);
    workload->world = world;
    if (!scenario->publishers.count && !scenario->subscribers.count)
        return workload;
    workload->published = wg_figure(world->outcome, "published");
    workload->delivered = wg_figure(world->outcome, "delivered");
    wg_figure(world->outcome, "gaps");
    wg_figure(world->outcome, "lost");
    workload->latency_ms = wg_figure(world->outcome, "latency_ms");
    for (size_t i = 0; i < scenario->publishers.count; i++) {
        const wg_publish_plan_t *plan = &scenario->publishers.items[i];
        if (!plan->sensor)
            add_source(workload, plan, &world->machines[plan->node]);
    }
    for (size_t i = 0; i < scenario->subscribers.count; i++)
        add_sink(workload, &scenario->subscribers.items[i], false);
    return workload;
}

void wg_workload_destroy(wg_workload_t *workload)
{
    for (size_t i = 0; i < workload->sources.count; i++) {
        wg_source_t *source = workload->sources.items[i];
        wg_task_cancel(&source->tick);
        wg_publication_close(source->publication);
        wg_channel_destroy(source->channel);
        free(source);
    }
    for (size_t i = 0; i < workload->sinks.count; i++) {
        wg_sink_t *sink = workload->sinks.items[i];
        wg_task_cancel(&sink->resume);
        wg_subscription_close(sink->subscription);
        wg_channel_destroy(sink->channel);
        for (size_t lane = 0; lane < sink->lanes.count; lane++)
            free(sink->lanes.items[lane]);
        free(sink->lanes.items);
        wg_map_clear(&sink->producers, free);
        free(sink);
    }
    free(workload->sources.items);
    free(workload->sinks.items);
    wg_builder_free(&workload->builder);
    wg_buffer_free(&workload->payload);
    free(workload);
}
