#include "node/engine/derivation.h"

#include "core/base/text.h"

enum {
    TURN_BATCHES = 16,    /* Then the rest of the node has its turn. */
    TURN_BYTES = 1 << 20, /* Of output. */
};

/* State that has made no output yet can be rebuilt from the cursor, so it need not wear the disk.
 */
#define CHECKPOINT_DELAY_NS WG_SECONDS(1)

static const wg_route_t *route_of(const wg_derivation_t *derivation)
{
    return &wg_flow_route(derivation->flow)->identity.route;
}

static void wake(void *context)
{
    wg_task_soon(&((wg_derivation_t *)context)->work);
}

static void checkpoint(void *context)
{
    wg_derivation_t *derivation = context;
    wg_task_cancel(&derivation->checkpoint);
    if (derivation->durable && derivation->unsaved)
        wg_checkpoint_save(derivation);
    derivation->unsaved = false;
}

/* Moves the pipeline's output to the outboxes. A command is as old as the
 * `cause` that it came from, so that a backlog never looks fresh to a device. */
static void collect(wg_derivation_t *derivation, const wg_batch_t *cause)
{
    for (size_t i = 0; i < derivation->flow->outputs.count; i++) {
        for (wg_batch_t *batch; (batch = wg_pipeline_take(derivation->pipeline, i));) {
            if (cause) {
                batch->origin = cause->origin;
                batch->ingest_ns = cause->ingest_ns;
            }
            wg_queue_push(&derivation->sinks[i].outbox, batch);
        }
    }
}

/* Writes what there is room for; true if every writer has room for more. */
static bool send(wg_derivation_t *derivation)
{
    int64_t now_ns = derivation->node->loop->now_ns;
    bool all_free = true;
    for (size_t i = 0; i < derivation->flow->outputs.count; i++) {
        wg_engine_sink_t *sink = &derivation->sinks[i];
        bool room;
        while ((room = wg_writer_has_room(sink->writer)) && sink->outbox.count) {
            wg_writer_write(sink->writer, wg_queue_pop(&sink->outbox));
            wg_checkpoint_sent(derivation, sink);
        }
        if (!sink->outbox.count)
            wg_writer_watermark(sink->writer, wg_pipeline_watermark(derivation->pipeline, i));
        if (sink->blocked_since_ns != WG_NO_TIME)
            sink->blocked_ns += now_ns - sink->blocked_since_ns;
        sink->blocked_since_ns = room ? WG_NO_TIME : now_ns;
        all_free = all_free && room;
    }
    return all_free;
}

/* A table is read up to where it ended before any record is looked up in it. While its owner is
 * away, the copy from before the restart serves. */
static bool awaits_table(const wg_derivation_t *derivation)
{
    for (size_t i = derivation->flow->merged_count; i < derivation->flow->inputs.count; i++) {
        const wg_engine_source_t *source = &derivation->sources[i];
        const wg_read_state_t *state = wg_reader_state(source->reader);
        if (derivation->flow->inputs.items[i].awaited && !source->loaded && !state->finished &&
            (state->descriptor || !source->resumed))
            return true;
    }
    return false;
}

static bool commands(const wg_flow_t *flow)
{
    for (size_t i = 0; i < flow->outputs.count; i++)
        if (flow->outputs.items[i].descriptor->identity.route.plane == WG_PLANE_WRITE)
            return true;
    return false;
}

/* False if the input has nothing at present. */
static bool read_source(wg_derivation_t *derivation, size_t index)
{
    wg_engine_source_t *source = &derivation->sources[index];
    wg_batch_t *batch = wg_reader_next(source->reader);
    const wg_read_state_t *state = wg_reader_state(source->reader);
    if (state->descriptor && (batch || !source->cursor.epoch)) {
        /* Without a first cursor, a later run could not tell what it had missed. */
        if (!source->cursor.epoch && derivation->durable)
            wg_task_soon(&derivation->checkpoint);
        source->cursor = state->cursor;
        derivation->unsaved = true;
    }
    /* An owner that has lost its history will never reach that end. */
    if ((state->descriptor && state->cursor.epoch == state->end.epoch &&
         state->cursor.offset >= state->end.offset) ||
        (batch && batch->gap.cause == WG_GAP_RESTARTED))
        source->loaded = true;
    if (!batch) {
        wg_pipeline_promise(derivation->pipeline, index, state->watermark_ns);
        if (state->finished && !source->complained)
            wg_log(derivation->node->loop, WG_LOG_ERROR, "%s has lost an input: %s",
                   wg_route_short(route_of(derivation)).text, state->error.message);
        source->complained = state->finished;
        return false;
    }
    wg_pipeline_push(derivation->pipeline, index, batch);
    if (commands(derivation->flow))
        collect(derivation, batch);
    wg_batch_release(batch);
    return true;
}

static bool may_read(const wg_derivation_t *derivation, size_t index)
{
    return (derivation->flow->inputs.items[index].table || !awaits_table(derivation)) &&
           wg_pipeline_wants(derivation->pipeline, index);
}

/* Takes a batch of each input in turn; true if it stopped with more to read. A watermark that one
 * input brings can let another go on, so it ends only after two rounds with nothing. */
static bool read_sources(wg_derivation_t *derivation)
{
    size_t count = derivation->flow->inputs.count;
    size_t patience = count == 1 ? 1 : 2 * count;
    for (size_t taken = 0, empty = 0, tried = 0; empty < patience; tried++) {
        if (taken == TURN_BATCHES || wg_pipeline_backlog(derivation->pipeline) >= TURN_BYTES) {
            /* An input that was not reached is not known to be idle. */
            for (size_t i = 0; tried + i < count; i++)
                wg_pipeline_excuse(derivation->pipeline, (derivation->next_source + i) % count);
            return true;
        }
        size_t index = derivation->next_source++ % count;
        empty++;
        if (!may_read(derivation, index)) {
            wg_pipeline_excuse(derivation->pipeline, index);
        } else if (read_source(derivation, index)) {
            taken++;
            empty = 0;
        }
    }
    return false;
}

static void tally(wg_derivation_t *derivation)
{
    uint64_t counts[] = {0, 0, wg_pipeline_malformed(derivation->pipeline)};
    for (size_t i = 0; i < derivation->flow->steps.count; i++) {
        wg_step_facts_t facts = wg_pipeline_facts(derivation->pipeline, i);
        counts[0] += facts.late;
        counts[1] += facts.refused;
    }
    if (counts[1] && !derivation->tallies[1].counted)
        wg_log(derivation->node->loop, WG_LOG_WARNING,
               "%s is dropping records, as an operator's state has filled its budget",
               wg_route_short(route_of(derivation)).text);
    for (size_t i = 0; i < WG_COUNT(counts); i++) {
        *derivation->tallies[i].total += counts[i] - derivation->tallies[i].counted;
        derivation->tallies[i].counted = counts[i];
    }
}

/* Only such output must be committed with the state that made it. */
static bool has_retained_output(const wg_derivation_t *derivation)
{
    for (size_t i = 0; i < derivation->flow->outputs.count; i++)
        if (derivation->sinks[i].outbox.count &&
            derivation->flow->outputs.items[i].descriptor->retention.retained)
            return true;
    return false;
}

static void work(void *context)
{
    wg_derivation_t *derivation = context;
    wg_loop_t *loop = derivation->node->loop;
    if (!send(derivation) || derivation->stopped)
        return;
    if (derivation->durable && !wg_store_has_room(derivation->node->store)) {
        wg_store_when_synced(derivation->node->store, &derivation->synced);
        return;
    }

    wg_pipeline_clock(derivation->pipeline, loop->now_ns, wg_loop_utc(loop));
    bool more = read_sources(derivation);
    int64_t due_ns = wg_pipeline_tick(derivation->pipeline);
    wg_task_at(&derivation->work, more ? loop->now_ns : due_ns);
    tally(derivation);

    collect(derivation, NULL);
    bool produced = has_retained_output(derivation);
    send(derivation);
    derivation->unsaved = derivation->unsaved || produced;
    if (produced)
        checkpoint(derivation);
    else if (derivation->durable && derivation->unsaved &&
             !wg_task_pending(&derivation->checkpoint))
        wg_task_after(&derivation->checkpoint, CHECKPOINT_DELAY_NS);
}

/* A table must be read anew by a join that has lost its state; other inputs carry on. */
static uint64_t identity_of(const wg_flow_t *flow, size_t input)
{
    uint64_t identity = flow->inputs.items[input].route_id;
    for (size_t i = 0, sides = 0; input >= flow->merged_count && i < flow->steps.count; i++) {
        const wg_flow_step_t *step = flow->steps.items[i];
        sides += step->side_input != 0;
        if (step->side_input == input)
            identity += flow->inputs.items[input].table ? step->id : sides;
    }
    return identity;
}

/* Gives the derivation a pipeline, and sources and sinks that are not yet open. */
static void install(wg_derivation_t *derivation, const wg_flow_t *flow)
{
    wg_loop_t *loop = derivation->node->loop;
    derivation->flow = flow;
    derivation->durable = false;
    derivation->sinks = wg_alloc(flow->outputs.count * sizeof *derivation->sinks);
    for (size_t i = 0; i < flow->outputs.count; i++) {
        const wg_descriptor_t *output = flow->outputs.items[i].descriptor;
        derivation->sinks[i] = (wg_engine_sink_t){wg_route_id(&output->identity.route),
                                                  .blocked_since_ns = WG_NO_TIME};
        derivation->durable = derivation->durable || output->retention.retained;
    }
    derivation->sources = wg_alloc(flow->inputs.count * sizeof *derivation->sources);
    for (size_t i = 0; i < flow->inputs.count; i++)
        derivation->sources[i].identity = identity_of(flow, i);
    derivation->pipeline = wg_pipeline_create(flow, derivation->durable, loop->now_ns);

    static const char *const TALLIES[] = {"late", "over_budget", "malformed"};
    for (size_t i = 0; i < WG_COUNT(TALLIES); i++) {
        derivation->tallies[i].total =
            wg_counter(loop, "records_%s_total{route=\"%s\"}", TALLIES[i],
                       wg_route_short(route_of(derivation)).text);
        derivation->tallies[i].counted = 0;
    }
}

static void open_streams(wg_derivation_t *derivation)
{
    const wg_flow_t *flow = derivation->flow;
    wg_mesh_t *mesh = derivation->node->mesh;
    for (size_t i = 0; i < flow->outputs.count; i++) {
        const wg_descriptor_t *output = flow->outputs.items[i].descriptor;
        wg_write_spec_t spec = {output->identity.route, .kind = WG_PRODUCER_TRANSFORM,
                                .changed = wake, .context = derivation};
        WG_SET_TEXT(spec.producer, output->identity.producer);
        if (!derivation->sinks[i].writer)
            derivation->sinks[i].writer = wg_writer_open(mesh, &spec);
    }
    for (size_t i = 0; i < flow->inputs.count; i++) {
        const wg_flow_input_t *input = &flow->inputs.items[i];
        wg_engine_source_t *source = &derivation->sources[i];
        if (source->reader)
            continue;
        source->resumed = source->cursor.epoch != 0;
        wg_read_spec_t spec = {input->descriptor->identity.route,
                               source->resumed                       ? WG_START_CURSOR
                               : derivation->durable || input->table ? WG_START_FIRST
                                                                     : WG_START_LIVE,
                               source->cursor, .changed = wake, .context = derivation};
        WG_SET_TEXT(spec.name, wg_flow_route(flow)->identity.producer);
        source->reader = wg_reader_open(mesh, &spec);
    }
    wake(derivation);
}

wg_derivation_t *wg_derivation_create(wg_node_t *node, const wg_flow_t *flow)
{
    wg_derivation_t *derivation = WG_NEW(wg_derivation_t);
    derivation->node = node;
    wg_task_init(&derivation->work, node->loop, work, derivation);
    wg_task_init(&derivation->synced, node->loop, wake, derivation);
    wg_task_init(&derivation->checkpoint, node->loop, checkpoint, derivation);
    install(derivation, flow);
    if (!derivation->durable) {
        wg_checkpoint_erase(derivation);
    } else if (!wg_checkpoint_load(derivation)) {
        wg_log(node->loop, WG_LOG_ERROR, "some state of %s was damaged, and is lost",
               wg_route_short(route_of(derivation)).text);
        wg_queue_push(&derivation->sinks[0].outbox,
                      wg_batch_create_gap((wg_cursor_t){0}, 1, (wg_gap_t){WG_GAP_DAMAGED}));
    }
    open_streams(derivation);
    return derivation;
}

static void uninstall(wg_derivation_t *derivation)
{
    for (size_t i = 0; i < derivation->flow->inputs.count; i++)
        wg_reader_close(derivation->sources[i].reader);
    for (size_t i = 0; i < derivation->flow->outputs.count; i++) {
        wg_writer_close(derivation->sinks[i].writer);
        wg_queue_clear(&derivation->sinks[i].outbox);
    }
    wg_pipeline_destroy(derivation->pipeline);
    free(derivation->sources);
    free(derivation->sinks);
}

static void take_streams(wg_derivation_t *derivation, wg_derivation_t *old)
{
    for (size_t i = 0; i < derivation->flow->inputs.count; i++) {
        for (wg_engine_source_t *was = old->sources; was < old->sources + old->flow->inputs.count;
             was++) {
            if (was->identity != derivation->sources[i].identity || !was->reader)
                continue;
            derivation->sources[i] = *was;
            if (wg_reader_state(was->reader)->finished)
                derivation->sources[i].reader = NULL;
            else
                was->reader = NULL;
        }
    }
    for (size_t i = 0; i < derivation->flow->outputs.count; i++) {
        for (wg_engine_sink_t *was = old->sinks; was < old->sinks + old->flow->outputs.count;
             was++) {
            if (was->route_id != derivation->sinks[i].route_id)
                continue;
            derivation->sinks[i] = *was;
            was->outbox = (wg_queue_t){0};
            if (wg_writer_state(was->writer)->failed)
                derivation->sinks[i].writer = NULL;
            else
                was->writer = NULL;
        }
    }
}

void wg_derivation_change(wg_derivation_t *derivation, const wg_flow_t *flow)
{
    if (derivation->durable)
        wg_checkpoint_erase(derivation);
    wg_derivation_t old = *derivation;
    install(derivation, flow);
    wg_pipeline_inherit(derivation->pipeline, old.pipeline);
    take_streams(derivation, &old);
    uninstall(&old);
    open_streams(derivation);
    derivation->unsaved = true;
    checkpoint(derivation);
}

void wg_derivation_drain(wg_derivation_t *derivation)
{
    derivation->stopped = true;
    checkpoint(derivation);
}

void wg_derivation_destroy(void *context)
{
    wg_derivation_t *derivation = context;
    wg_task_cancel(&derivation->work);
    wg_task_cancel(&derivation->synced);
    wg_task_cancel(&derivation->checkpoint);
    uninstall(derivation);
    wg_buffer_free(&derivation->key);
    free(derivation);
}
