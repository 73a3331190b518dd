#include "node/primitives/conduit.h"

#include <math.h>

#include "core/base/text.h"
#include "core/base/varint.h"
#include "node/flow/item.h"
#include "node/primitives/receipts.h"

/* Output batches in one go, after which the node's other work gets a turn. */
enum { STEPS_PER_PUMP = 64 };

wg_bytes_t wg_conduit_key(wg_conduit_t *conduit, const char *folder, wg_bytes_t name)
{
    return wg_primitive_key(&conduit->key, wg_route_id(&conduit->plan.output), folder, name);
}

static wg_shelf_t shelf_of(const wg_conduit_input_t *input)
{
    const wg_conduit_t *conduit = input->conduit;
    return (wg_shelf_t){conduit->mesh->store, wg_route_id(&conduit->plan.output), input->route_id};
}

void wg_conduit_note_backlog(wg_conduit_t *conduit, bool waits)
{
    conduit->noted_backlog = waits;
    wg_spool_note(shelf_of(conduit->inputs), waits);
}

static void move_to(wg_conduit_input_t *input, wg_cursor_t place)
{
    wg_cuts_t *cuts = &input->conduit->cuts;
    if (cuts->list.count > 1 && wg_cuts_pass(cuts, input->progress.next, place))
        wg_cuts_save(shelf_of(input), cuts);
    input->progress.next = place;
}

int64_t wg_conduit_head_time(const wg_conduit_input_t *input)
{
    return wg_event_time(wg_reader_state(input->reader)->descriptor, input->records.batch,
                         &input->head);
}

size_t wg_conduit_buffered(const wg_conduit_t *conduit)
{
    size_t bytes = 0;
    for (size_t i = 0; i < conduit->plan.input_count; i++)
        bytes += conduit->inputs[i].ahead.bytes;
    return bytes;
}

wg_address_t wg_conduit_address(const wg_conduit_input_t *input)
{
    wg_cursor_t at = input->records.batch->at;
    return (wg_address_t){input->route_id, {at.epoch, at.offset + input->records.index - 1}};
}

bool wg_conduit_field(const wg_conduit_input_t *input, const char *name, wg_type_t *type,
                      wg_value_t *value)
{
    const wg_schema_t *schema = wg_reader_state(input->reader)->descriptor->schema.type;
    int field = schema ? wg_schema_find(schema, name) : -1;
    wg_value_t values[WG_FIELDS_MAX];
    if (field < 0 || !wg_schema_decode(schema, input->head.payload, values))
        return false;
    *type = schema->fields[field].type;
    *value = values[field];
    return true;
}

/* A record's identity follows from that of its source, so one that is made again after the loss of
 * a disk is dropped as a duplicate, here or further on. */
static void emit(wg_conduit_input_t *input, wg_batch_t *batch, const wg_batch_t *source,
                 uint64_t ancestor)
{
    wg_conduit_t *conduit = input->conduit;
    uint8_t recipe[24];
    wg_le_store(recipe, wg_route_id(&conduit->plan.output), 8);
    wg_le_store(recipe + 8, input->route_id, 8);
    wg_le_store(recipe + 16, ancestor, 8);
    batch->origin = source->origin;
    WG_SET_TEXT(batch->origin.producer, conduit->plan.name);
    batch->origin.kind = WG_PRODUCER_BRIDGE;
    batch->origin.incarnation = wg_hash(WG_KEY(recipe)) | 1;
    batch->ingest_ns = source->ingest_ns;
    if (conduit->plan.spools && !conduit->noted_backlog)
        wg_conduit_note_backlog(conduit, true);
    wg_writer_write(conduit->writer, batch);
}

static void write_owed_gap(wg_conduit_t *conduit)
{
    wg_batch_t *gap = wg_batch_create_gap((wg_cursor_t){0}, 1, (wg_gap_t){WG_GAP_UPSTREAM});
    emit(conduit->inputs, gap, gap, wg_random(conduit->mesh->loop));
    conduit->cuts.owes_gap = false;
    wg_cuts_save(shelf_of(conduit->inputs), &conduit->cuts);
}

static void pass_gap(wg_conduit_input_t *input)
{
    wg_batch_t *gap = wg_queue_pop(&input->ahead);
    wg_gap_t upstream = {WG_GAP_UPSTREAM};
    if (!input->conduit->plan.split.function && !input->conduit->rounds)
        upstream.missing = gap->gap.missing;
    move_to(input, wg_batch_end(gap));
    input->moved = true;
    emit(input, wg_batch_create_gap((wg_cursor_t){0}, 1, upstream), gap,
         wg_random(input->conduit->mesh->loop));
    wg_batch_release(gap);
}

/* Reads ahead as far as the budget allows. Returns false if a gap is next, which it has passed. */
static bool fill(wg_conduit_input_t *input)
{
    wg_conduit_t *conduit = input->conduit;
    for (wg_batch_t *batch;
         (!input->ahead.count || wg_conduit_buffered(conduit) < conduit->plan.merge.budget_bytes) &&
         (batch = wg_reader_next(input->reader));) {
        wg_queue_push(&input->ahead, batch);
        input->heard_ns = conduit->mesh->loop->now_ns;
    }
    if (input->has_head || !input->ahead.count)
        return true;
    const wg_batch_t *batch = wg_queue_at(&input->ahead, 0);
    if (batch->gap.cause) {
        pass_gap(input);
        return false;
    }
    wg_cursor_t *until = &input->progress.repeats_until;
    if (input->from_scratch)
        *until = wg_reader_state(input->reader)->end;
    input->from_scratch = false;
    if (batch->at.epoch == until->epoch && batch->at.offset >= until->offset)
        *until = (wg_cursor_t){0};
    wg_records_open(&input->records, batch);
    input->has_head = wg_records_next(&input->records, &input->head);
    if (!input->has_head)
        wg_batch_release(wg_queue_pop(&input->ahead));
    return input->has_head;
}

static bool in_part(wg_conduit_t *conduit, const wg_conduit_input_t *input)
{
    const wg_split_plan_t *split = &conduit->cuts.list.items[0].split;
    if (split->function == WG_SPLIT_ROUND_ROBIN)
        return wg_conduit_address(input).at.offset % split->parts == split->part;
    wg_bytes_t key = input->head.key;
    wg_type_t type;
    wg_value_t value;
    if (split->field[0]) {
        if (!wg_conduit_field(input, split->field, &type, &value))
            return split->part == 0;
        if (split->function == WG_SPLIT_RANGE) {
            double number = wg_value_number(type, value);
            return isnan(number)
                       ? split->part == 0
                       : number >= split->least && (number < split->below || isinf(split->below));
        }
        conduit->value.size = 0;
        wg_value_format(type, value, &conduit->value);
        key = wg_buffer_bytes(&conduit->value);
    }
    return wg_hash(key) % split->parts == split->part;
}

/* False if the batch being built must end here. A part's batch is numbered as if its records had
 * been consecutive, which is exact only if they were. */
static bool copy_head(wg_conduit_input_t *input, wg_taints_t taints)
{
    wg_conduit_t *conduit = input->conduit;
    if (conduit->plan.split.function && !in_part(conduit, input))
        return !conduit->builder.count || !input->progress.repeats_until.epoch;
    input->kept_until = input->records.batch->sequence + input->records.index;
    wg_record_t record = input->head;
    record.taints |= taints | conduit->plan.taints;
    wg_builder_add(&conduit->builder, &record);
    wg_address_t parent = wg_conduit_address(input);
    wg_builder_parents(&conduit->builder, (wg_parents_t){parent, 1});
    wg_address_t root = wg_records_root(&input->records, input->route_id);
    if (root.route_id != parent.route_id)
        wg_builder_parents(&conduit->builder, (wg_parents_t){root, 1, .root = true});
    return true;
}

/* Takes heads from one batch, and writes at most one. */
static void take(wg_conduit_input_t *input, int64_t until_ns, wg_taints_t taints)
{
    wg_conduit_t *conduit = input->conduit;
    const wg_batch_t *source = input->records.batch;
    bool goes_on = true;
    do {
        int64_t time_ns = wg_conduit_head_time(input);
        move_to(input, wg_conduit_address(input).at);
        bool late =
            conduit->plan.merge.order == WG_MERGE_TIMESTAMP && time_ns < conduit->emitted_ns;
        input->newest_ns = WG_MAX(input->newest_ns, time_ns);
        conduit->emitted_ns = WG_MAX(conduit->emitted_ns, time_ns);
        if (conduit->rounds)
            wg_rounds_vote(conduit->rounds, input);
        else
            goes_on = copy_head(input, taints | (late ? WG_ORDER_POSSIBLY_OUT_OF_ORDER : 0));
        input->progress.next.offset++;
        input->has_head = wg_records_next(&input->records, &input->head);
    } while (goes_on && input->has_head && !wg_builder_full(&conduit->builder) &&
             wg_conduit_head_time(input) <= until_ns);
    input->moved = true;
    wg_batch_t *batch = conduit->rounds ? NULL : wg_builder_finish(&conduit->builder);
    if (batch) {
        batch->sequence = input->kept_until - batch->count;
        emit(input, batch, source, source->origin.incarnation);
    }
    if (!input->has_head)
        wg_batch_release(wg_queue_pop(&input->ahead));
}

/* Does one thing that may write, or is false. */
static bool step(wg_conduit_t *conduit, int64_t *due_ns)
{
    *due_ns = conduit->rounds ? wg_rounds_conclude(conduit->rounds) : WG_NEVER;
    if (conduit->cuts.owes_gap) {
        write_owed_gap(conduit);
        return true;
    }
    wg_batch_t *verdicts = wg_builder_finish(&conduit->builder);
    if (verdicts) {
        wg_writer_write(conduit->writer, verdicts);
        return true;
    }
    for (size_t i = 0; i < conduit->plan.input_count; i++) {
        if (!fill(&conduit->inputs[i]))
            return true;
    }
    int64_t until_ns;
    wg_taints_t taints;
    wg_conduit_input_t *input = wg_merge_choose(conduit, &until_ns, &taints);
    if (input)
        take(input, until_ns, taints);
    return input;
}

/* An input that began with live records has its place before its first one. A later run would
 * otherwise begin anew, with no gap for what came between. */
static void note_start(wg_conduit_input_t *input)
{
    const wg_read_state_t *state = wg_reader_state(input->reader);
    if (input->progress.next.epoch || input->from_scratch || !state->descriptor ||
        input->ahead.count)
        return;
    input->progress.next = state->cursor;
    if (wg_keeps_marks(&input->conduit->plan))
        wg_mark_save(shelf_of(input), &input->progress);
}

static void pump(void *context)
{
    wg_conduit_t *conduit = context;
    for (size_t i = 0; i < conduit->plan.input_count; i++)
        note_start(&conduit->inputs[i]);
    int64_t due_ns = WG_NEVER;
    size_t steps = 0;
    while (wg_writer_has_room(conduit->writer) && step(conduit, &due_ns)) {
        if (++steps == STEPS_PER_PUMP) {
            wg_task_soon(&conduit->pump);
            break;
        }
    }
    for (size_t i = 0; i < conduit->plan.input_count; i++) {
        wg_conduit_input_t *input = &conduit->inputs[i];
        if (input->moved && wg_keeps_marks(&conduit->plan))
            wg_mark_save(shelf_of(input), &input->progress);
        if (input->moved && conduit->receipts)
            wg_receipts_owe(conduit->receipts);
        input->moved = false;
    }
    int64_t watermark_ns = conduit->rounds ? WG_NO_TIME : wg_merge_watermark(conduit);
    if (watermark_ns != WG_NO_TIME)
        wg_writer_watermark(conduit->writer, watermark_ns);
    wg_task_at(&conduit->pump, WG_MIN(due_ns, wg_merge_due(conduit)));
}

static void wake(void *context)
{
    wg_task_soon(&((wg_conduit_t *)context)->pump);
}

static bool inherit_progress(wg_conduit_input_t *input, const wg_conduit_t *former)
{
    for (size_t i = 0; former && i < former->plan.input_count; i++) {
        if (former->inputs[i].route_id == input->route_id)
            input->progress = former->inputs[i].progress;
    }
    return input->progress.next.epoch;
}

static void open_input(wg_conduit_t *conduit, size_t index, const wg_conduit_t *former)
{
    const wg_conduit_plan_t *plan = &conduit->plan;
    wg_conduit_input_t *input = &conduit->inputs[index];
    *input = (wg_conduit_input_t){.conduit = conduit,
                                  .route_id = wg_route_id(&plan->inputs[index]),
                                  .heard_ns = conduit->mesh->loop->now_ns,
                                  .newest_ns = WG_NO_TIME};
    wg_read_spec_t spec = {
        .route = plan->inputs[index], .lossy = plan->lossy, .changed = wake, .context = conduit};
    WG_SET_TEXT(spec.name, plan->name);
    if (plan->split.function)
        conduit->cuts = wg_cuts_load(shelf_of(input));
    if (plan->split.function && !conduit->cuts.list.count)
        WG_PUSH(conduit->cuts.list, ((wg_cut_t){.split = plan->split}));
    if ((plan->durable && wg_mark_load(shelf_of(input), &input->progress)) ||
        inherit_progress(input, former)) {
        spec.start = WG_START_CURSOR;
        spec.cursor = input->progress.next;
    } else if (plan->durable && plan->retained_inputs >> index & 1) {
        spec.start = WG_START_FIRST;
        input->from_scratch = true;
    } else {
        /* Live records come after every former split. */
        wg_cuts_pass(&conduit->cuts, (wg_cursor_t){0}, (wg_cursor_t){.offset = UINT64_MAX});
    }
    input->reader = wg_reader_open(conduit->mesh, &spec);
}

wg_conduit_t *wg_conduit_create(wg_mesh_t *mesh, const wg_conduit_plan_t *plan,
                                const wg_conduit_t *former)
{
    wg_conduit_t *conduit =
        wg_alloc(sizeof *conduit + plan->input_count * sizeof(wg_conduit_input_t));
    memcpy(&conduit->plan, plan, sizeof *plan);
    conduit->mesh = mesh;
    conduit->emitted_ns = WG_NO_TIME;
    wg_task_init(&conduit->pump, mesh->loop, pump, conduit);
    wg_write_spec_t spec = {.route = plan->output,
                            .kind = WG_PRODUCER_BRIDGE,
                            .forwarding = !plan->quorum.threshold,
                            .changed = wake,
                            .context = conduit};
    WG_SET_TEXT(spec.producer, plan->name);
    conduit->writer = wg_writer_open(mesh, &spec);
    for (size_t i = 0; i < plan->input_count; i++)
        open_input(conduit, i, former);
    if (plan->quorum.threshold)
        conduit->rounds = wg_rounds_create(conduit);
    if (plan->spool_node[0])
        conduit->receipts = wg_receipts_create(conduit);
    wake(conduit);
    return conduit;
}

void wg_conduit_destroy(wg_conduit_t *conduit)
{
    for (size_t i = 0; i < conduit->plan.input_count; i++) {
        wg_reader_close(conduit->inputs[i].reader);
        wg_queue_clear(&conduit->inputs[i].ahead);
    }
    wg_rounds_destroy(conduit->rounds);
    wg_receipts_destroy(conduit->receipts);
    wg_writer_close(conduit->writer);
    wg_task_cancel(&conduit->pump);
    wg_builder_free(&conduit->builder);
    wg_buffer_free(&conduit->key);
    wg_buffer_free(&conduit->value);
    free(conduit->cuts.list.items);
    free(conduit);
}
