#include "node/ais/mixer.h"

#include "core/graph/stage.h"

enum { GATHERED_MAX = 4096 };

typedef struct {
    const wg_ais_plan_t *plan;
    uint32_t dispatch, outlets[WG_AIS_TARGETS_MAX]; /* 0 for a target that is a socket. */
} config_t;

/* A message of the feed that waits to learn which other receivers heard it. */
typedef struct {
    struct {
        int64_t time_ns, ingest_ns;
        wg_taints_t taints;
        wg_ancestry_t ancestry;
    } head;
    int64_t due_ns;
    wg_buffer_t datagrams;
} gathered_t;

typedef struct {
    wg_ais_processor_t processor;
    wg_ais_live_t own, *live;
    const wg_item_t *item; /* Being processed. */
    wg_buffer_t sender, source;
    gathered_t *gathered; /* A ring, or NULL if the feed does not wait. */
    uint64_t first, end;
} state_t;

static wg_status_t validate(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const wg_ais_mixer_spec_t *spec = untyped;
    const wg_ais_plan_t *plan = spec->plan;
    config_t *config = wg_setup_alloc(setup, sizeof *config);
    config->plan = plan;
    setup->config = config;
    setup->state_bytes = sizeof(state_t);
    setup->budget_bytes = plan->settings.dedupe_bytes;
    setup->retimes = true;
    setup->output_clock = "utc";
    setup->repairs = WG_DELIVERY_DUPLICATED;
    setup->proof = "it remembers each message that passed, for the time given as 'dedupe_for'";
    wg_setup_step(setup)->input.clock = "utc";
    WG_TRY(wg_setup_outlet(setup, &spec->dispatch, NULL, &config->dispatch, error));
    /* A cell has a place for each target. */
    for (size_t i = 0; i < plan->settings.target_count; i++) {
        wg_setup_depend(setup, plan->target_names[i] ? wg_hash(wg_text(plan->target_names[i])) : 0);
        if (spec->routes[i].id)
            WG_TRY(wg_setup_outlet(setup, &spec->routes[i], NULL, &config->outlets[i], error));
    }
    return WG_OK;
}

static wg_bytes_t without_line_end(wg_bytes_t datagram)
{
    return wg_bytes(datagram.data, datagram.size - 2);
}

static wg_item_t item_of(int64_t time_ns, int64_t ingest_ns, wg_taints_t taints,
                         const wg_ancestry_t *ancestry)
{
    return (wg_item_t){.encoded = true,
                       .time_ns = time_ns,
                       .device_ns = WG_NO_TIME,
                       .ingest_ns = ingest_ns,
                       .taints = taints,
                       .ancestry = ancestry};
}

static void release_first(wg_stage_t *stage)
{
    state_t *state = stage->state;
    const gathered_t *first = &state->gathered[state->first++ % GATHERED_MAX];
    wg_item_t item = item_of(first->head.time_ns, first->head.ingest_ns, first->head.taints,
                             &first->head.ancestry);
    for (wg_bytes_t rest = wg_buffer_bytes(&first->datagrams);
         wg_ais_split(&rest, '\n', &item.payload);) {
        item.payload.size--;
        wg_stage_emit(stage, &item);
    }
}

static void release_due(wg_stage_t *stage, const wg_cell_t *cell)
{
    state_t *state = stage->state;
    while (!cell && state->first != state->end) {
        int64_t due_ns = state->gathered[state->first % GATHERED_MAX].due_ns;
        if (due_ns > wg_stage_now(stage)) {
            wg_stage_alarm(stage, due_ns);
            return;
        }
        release_first(stage);
    }
}

/* What waits came before the gap, and must not follow it in the feed. */
static void release_all(wg_stage_t *stage)
{
    for (const state_t *state = stage->state; state->first != state->end;)
        release_first(stage);
}

static gathered_t *gather(wg_stage_t *stage)
{
    state_t *state = stage->state;
    if (state->end - state->first == GATHERED_MAX)
        release_first(stage);
    gathered_t *last = &state->gathered[state->end++ % GATHERED_MAX];
    /* Each release is a commit of all that still waits, so there are only a few in a wait. */
    int64_t wait_ns = ((const config_t *)stage->config)->plan->gather_ns, step_ns = wait_ns / 4 + 1;
    last->due_ns = ((wg_stage_now(stage) + wait_ns) / step_ns + 1) * step_ns;
    last->datagrams.size = 0;
    if (last->datagrams.capacity > 1024) /* One long message must not make every place large. */
        wg_buffer_free(&last->datagrams);
    if (state->end - state->first == 1)
        wg_stage_alarm(stage, last->due_ns);
    return last;
}

static uint64_t feed(wg_stage_t *stage, const wg_ais_output_t *output, wg_item_t *item)
{
    state_t *state = stage->state;
    const wg_bytes_t *last = &output->datagrams[output->count - 1];
    wg_bytes_t all = wg_bytes(output->datagrams->data,
                              (size_t)(last->data + last->size - output->datagrams->data));
    if (!state->gathered || all.size > 1000) {
        for (size_t i = 0; i < output->count; i++) {
            item->payload = without_line_end(output->datagrams[i]);
            wg_stage_emit(stage, item);
        }
        return UINT64_MAX;
    }
    gathered_t *gathered = gather(stage);
    gathered->head.time_ns = item->time_ns;
    gathered->head.ingest_ns = item->ingest_ns;
    gathered->head.taints = item->taints;
    gathered->head.ancestry.count = 0;
    wg_ancestry_join(&gathered->head.ancestry, item->ancestry);
    wg_buffer_append(&gathered->datagrams, all.data, all.size);
    return state->end - 1;
}

static uint64_t emit(void *context, const wg_ais_output_t *output)
{
    wg_stage_t *stage = context;
    const config_t *config = stage->config;
    state_t *state = stage->state;
    wg_item_t item = item_of(state->item->time_ns, state->item->ingest_ns, output->message->taints,
                             output->message->ancestry);
    for (size_t i = 0; i < output->count; i++) {
        bool for_sockets = false;
        for (size_t t = 0; t < output->targets.size; t++) {
            uint8_t target = output->targets.data[t];
            state->live->target_datagrams[target]++;
            for_sockets = for_sockets || !config->outlets[target];
            if (!config->outlets[target])
                continue;
            item.payload = without_line_end(output->datagrams[i]);
            if (config->plan->targets[target].bare)
                item.payload = wg_ais_bare(item.payload);
            wg_stage_emit_to(stage, config->outlets[target], &item);
        }
        wg_item_t sent = item;
        sent.payload = output->datagrams[i];
        sent.key = output->targets;
        if (for_sockets)
            wg_stage_emit_to(stage, config->dispatch, &sent);
    }
    return output->fresh ? feed(stage, output, &item) : 0;
}

/* A receiver that repeats itself adds nothing: its range would only take in other frames. */
static void repeated(void *context, uint64_t note, const wg_ais_message_t *message)
{
    state_t *state = ((wg_stage_t *)context)->state;
    if (note < state->first || note >= state->end || !message->ancestry ||
        !message->ancestry->count)
        return;
    wg_ancestry_t *ancestry = &state->gathered[note % GATHERED_MAX].head.ancestry;
    for (size_t i = 0; i < ancestry->count; i++)
        if (ancestry->ranges[i].route == message->ancestry->ranges[0].route)
            return;
    wg_ancestry_join(ancestry, message->ancestry);
}

static void start(wg_stage_t *stage)
{
    const wg_ais_plan_t *plan = ((const config_t *)stage->config)->plan;
    state_t *state = stage->state;
    wg_ais_processor_init(&state->processor, &plan->settings, &wg_running(stage)->cells,
                          (wg_ais_sink_t){emit, repeated, stage});
    state->own.routing = plan->routing;
    wg_ais_mixer_attach(stage, &state->own);
    if (plan->gather_ns)
        state->gathered = wg_alloc(GATHERED_MAX * sizeof *state->gathered);
}

void wg_ais_mixer_attach(wg_stage_t *stage, wg_ais_live_t *live)
{
    state_t *state = stage->state;
    state->live = live;
    state->processor.counters = live->counters;
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    state_t *state = stage->state;
    const wg_ais_input_plan_t *input =
        &((const config_t *)stage->config)->plan->inputs[item->input];
    bool listens = input->address[0];
    wg_ais_frame_t frame = {item->payload};
    wg_ais_identify(&input->naming, listens ? item->key : wg_text(input->route.stream),
                    &state->source, &frame);

    /* Two nodes may each have a sender of one address. The listener is no part of a sender. */
    wg_buffer_t *sender = &state->sender;
    sender->size = 0;
    wg_buffer_append(sender, item->node.data, item->node.size);
    wg_buffer_byte(sender, listens ? 0 : (uint8_t)(item->input + 1));
    if (!listens)
        wg_buffer_append(sender, item->producer.data, item->producer.size);
    wg_buffer_append(sender, item->key.data, item->key.size);
    frame.hearing = (wg_ais_hearing_t){wg_buffer_bytes(sender), item->time_ns, wg_stage_now(stage),
                                       item->ancestry, item->taints};
    state->item = item;
    state->live->input_frames[item->input]++;
    wg_ais_process(&state->processor, &frame, state->live->routing);
}

static void save(wg_stage_t *stage)
{
    const state_t *state = stage->state;
    uint64_t numbers[] = {state->first, state->end};
    wg_stage_save(stage, numbers, sizeof numbers);
    for (uint64_t number = state->first; number != state->end; number++) {
        const gathered_t *gathered = &state->gathered[number % GATHERED_MAX];
        uint64_t size = gathered->datagrams.size;
        wg_stage_save(stage, &gathered->head, sizeof gathered->head);
        wg_stage_save(stage, &size, sizeof size);
        wg_stage_save(stage, gathered->datagrams.data, (size_t)size);
    }
    wg_ais_assembler_save(&state->processor.assembler, stage);
}

static bool take(wg_bytes_t *from, void *out, size_t size)
{
    if (size > from->size)
        return false;
    memcpy(out, from->data, size);
    *from = wg_bytes(from->data + size, from->size - size);
    return true;
}

static bool restore(wg_stage_t *stage, wg_bytes_t saved)
{
    state_t *state = stage->state;
    uint64_t numbers[2];
    if (!take(&saved, numbers, sizeof numbers) || numbers[1] - numbers[0] > GATHERED_MAX)
        return false;
    /* Even if a reload has turned the waiting off, what waited must go out. */
    if (!state->gathered && numbers[0] != numbers[1])
        state->gathered = wg_alloc(GATHERED_MAX * sizeof *state->gathered);
    for (state->first = state->end = numbers[0]; state->end != numbers[1];) {
        gathered_t *gathered = gather(stage);
        uint64_t size;
        if (!take(&saved, &gathered->head, sizeof gathered->head) ||
            !take(&saved, &size, sizeof size) || size > saved.size)
            return false;
        take(&saved, wg_buffer_reserve(&gathered->datagrams, (size_t)size), (size_t)size);
        gathered->datagrams.size = (size_t)size;
    }
    return wg_ais_assembler_restore(&state->processor.assembler, saved, wg_stage_now(stage));
}

static void report(wg_stage_t *stage)
{
    const state_t *state = stage->state;
    for (size_t i = 0; i < WG_AIS_COUNTERS; i++)
        wg_stage_report(stage, wg_ais_counter_names[i], (double)state->live->counters[i]);
    wg_stage_report(stage, "assembly_bytes", (double)state->processor.assembler.groups.used_bytes);
}

static void stop(wg_stage_t *stage)
{
    state_t *state = stage->state;
    wg_ais_processor_clear(&state->processor);
    wg_buffer_free(&state->sender);
    wg_buffer_free(&state->source);
    for (size_t i = 0; state->gathered && i < GATHERED_MAX; i++)
        wg_buffer_free(&state->gathered[i].datagrams);
    free(state->gathered);
}

const wg_operator_t wg_op_ais_mixer = {
    WG_OPERATOR_ABI,      "ais_mixer",    .spec_size = sizeof(wg_ais_mixer_spec_t),
    .validate = validate, .start = start, .process = process,
    .timer = release_due, .save = save,   .restore = restore,
    .report = report,     .stop = stop,   .gap = release_all,
};
