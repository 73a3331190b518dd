#include "node/primitives/stage.h"

#include <math.h>

#include "core/base/text.h"
#include "core/base/varint.h"

/* Output batches in one go, after which the node's other work gets a turn. */
enum { STEPS_PER_PUMP = 64, MARK_NUMBERS = 5 };

wg_bytes_t wg_stage_key(wg_stage_t *stage, const char *folder, wg_bytes_t name)
{
    stage->key.size = 0;
    wg_buffer_printf(&stage->key, "primitives/%016llx/%s/",
                     (unsigned long long)wg_route_id(&stage->plan.output), folder);
    wg_buffer_append(&stage->key, name.data, name.size);
    return wg_buffer_bytes(&stage->key);
}

static wg_bytes_t mark_key(wg_stage_input_t *input)
{
    uint8_t id[8];
    wg_le_store(id, input->route_id, sizeof id);
    return wg_stage_key(input->stage, "input", WG_KEY(id));
}

static void save_mark(wg_stage_input_t *input)
{
    const wg_progress_mark_t *mark = &input->progress;
    const uint64_t numbers[MARK_NUMBERS] = {mark->next.epoch, mark->next.offset,
                                            mark->run_start.epoch, mark->run_start.offset,
                                            mark->run_count};
    wg_buffer_t *value = &input->stage->value;
    value->size = 0;
    for (size_t i = 0; i < MARK_NUMBERS; i++)
        wg_varint_put(value, numbers[i]);
    wg_store_put(input->stage->mesh->store, mark_key(input), wg_buffer_bytes(value));
}

static bool load_mark(wg_stage_input_t *input)
{
    wg_buffer_t *value = &input->stage->value;
    value->size = 0;
    if (wg_store_get(input->stage->mesh->store, mark_key(input), value) != WG_OK)
        return false;
    wg_bytes_t rest = wg_buffer_bytes(value);
    uint64_t numbers[MARK_NUMBERS];
    for (size_t i = 0; i < MARK_NUMBERS; i++) {
        if (!wg_varint_take(&rest, &numbers[i]))
            return false;
    }
    input->progress =
        (wg_progress_mark_t){{numbers[0], numbers[1]}, {numbers[2], numbers[3]}, numbers[4]};
    return true;
}

size_t wg_stage_buffered(const wg_stage_t *stage)
{
    size_t bytes = 0;
    for (size_t i = 0; i < stage->plan.input_count; i++)
        bytes += stage->inputs[i].ahead.bytes;
    return bytes;
}

wg_address_t wg_stage_address(const wg_stage_input_t *input)
{
    wg_cursor_t at = input->records.batch->at;
    return (wg_address_t){input->route_id, {at.epoch, at.offset + input->records.index - 1}};
}

bool wg_stage_field(const wg_stage_input_t *input, const char *name, wg_type_t *type,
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

/* Gives `batch` the times of `source`, and the next numbers of the input's run. */
static void emit(wg_stage_input_t *input, wg_batch_t *batch, const wg_batch_t *source)
{
    wg_stage_t *stage = input->stage;
    wg_progress_mark_t *mark = &input->progress;
    uint8_t recipe[40];
    const uint64_t parts[] = {wg_route_id(&stage->plan.output), input->route_id,
                              mark->run_start.epoch, mark->run_start.offset, batch->gap.cause};
    for (size_t i = 0; i < WG_COUNT(parts); i++)
        wg_le_store(recipe + 8 * i, parts[i], 8);
    batch->origin = source->origin;
    WG_SET_TEXT(batch->origin.producer, stage->plan.name);
    batch->origin.kind = WG_PRODUCER_BRIDGE;
    batch->origin.incarnation = wg_hash(WG_KEY(recipe)) | 1;
    batch->ingest_ns = source->ingest_ns;
    batch->sequence = mark->run_count;
    mark->run_count += batch->count;
    wg_writer_write(stage->writer, batch);
}

static void pass_gap(wg_stage_input_t *input)
{
    wg_batch_t *gap = wg_queue_pop(&input->ahead);
    wg_gap_t upstream = {WG_GAP_UPSTREAM};
    if (!input->stage->plan.split.function && !input->stage->rounds)
        upstream.missing = gap->gap.missing;
    input->progress = (wg_progress_mark_t){wg_batch_end(gap), wg_batch_end(gap)};
    emit(input, wg_batch_create_gap((wg_cursor_t){0}, 1, upstream), gap);
    input->progress.run_count = 0;
    input->moved = true;
    wg_batch_release(gap);
}

/* Reads ahead as far as the budget allows. Returns false if a gap is next, which it has passed. */
static bool fill(wg_stage_input_t *input)
{
    wg_stage_t *stage = input->stage;
    for (wg_batch_t *batch;
         (!input->ahead.count || wg_stage_buffered(stage) < stage->plan.merge.budget_bytes) &&
         (batch = wg_reader_next(input->reader));) {
        wg_queue_push(&input->ahead, batch);
        input->heard_ns = stage->mesh->loop->now_ns;
    }
    if (input->has_head || !input->ahead.count)
        return true;
    const wg_batch_t *batch = wg_queue_at(&input->ahead, 0);
    if (batch->gap.cause) {
        pass_gap(input);
        return false;
    }
    if (!input->progress.run_start.epoch)
        input->progress.run_start = batch->at;
    wg_records_open(&input->records, batch);
    input->has_head = wg_records_next(&input->records, &input->head);
    if (!input->has_head)
        wg_batch_release(wg_queue_pop(&input->ahead));
    return input->has_head;
}

static bool in_part(wg_stage_t *stage, const wg_stage_input_t *input)
{
    const wg_stage_plan_t *plan = &stage->plan;
    if (plan->split.function == WG_SPLIT_ROUND_ROBIN)
        return wg_stage_address(input).at.offset % plan->split.parts == plan->split.part;
    wg_bytes_t key = input->head.key;
    wg_type_t type;
    wg_value_t value;
    if (plan->split.field[0]) {
        if (!wg_stage_field(input, plan->split.field, &type, &value))
            return plan->split.part == 0;
        if (plan->split.function == WG_SPLIT_RANGE) {
            double number = wg_value_number(type, value);
            return isnan(number) ? plan->split.part == 0
                                 : number >= plan->split.least &&
                                       (number < plan->split.below || isinf(plan->split.below));
        }
        stage->value.size = 0;
        wg_value_format(type, value, &stage->value);
        key = wg_buffer_bytes(&stage->value);
    }
    return wg_hash(key) % plan->split.parts == plan->split.part;
}

static void copy_head(wg_stage_input_t *input, wg_taints_t taints)
{
    wg_stage_t *stage = input->stage;
    if (stage->plan.split.function && !in_part(stage, input))
        return;
    wg_record_t record = input->head;
    record.taints |= taints | stage->plan.taints;
    wg_builder_add(&stage->builder, &record);
    wg_address_t parent = wg_stage_address(input);
    wg_builder_parents(&stage->builder, (wg_parents_t){parent, 1});
    wg_address_t root =
        wg_record_root(input->records.batch, input->route_id, input->records.index - 1);
    if (root.route_id != parent.route_id)
        wg_builder_parents(&stage->builder, (wg_parents_t){root, 1, .root = true});
}

/* Takes heads from one batch, and writes at most one. */
static void take(wg_stage_input_t *input, int64_t until_ns, wg_taints_t taints)
{
    wg_stage_t *stage = input->stage;
    const wg_batch_t *source = input->records.batch;
    do {
        int64_t time_ns = wg_record_time(source, &input->head);
        bool late = stage->plan.merge.order == WG_MERGE_TIMESTAMP && time_ns < stage->emitted_ns;
        input->newest_ns = WG_MAX(input->newest_ns, time_ns);
        stage->emitted_ns = WG_MAX(stage->emitted_ns, time_ns);
        if (stage->rounds)
            wg_rounds_vote(stage->rounds, input);
        else
            copy_head(input, taints | (late ? WG_ORDER_POSSIBLY_OUT_OF_ORDER : 0));
        input->progress.next = wg_stage_address(input).at;
        input->progress.next.offset++;
        input->has_head = wg_records_next(&input->records, &input->head);
    } while (input->has_head && !wg_builder_full(&stage->builder) &&
             wg_record_time(source, &input->head) <= until_ns);
    input->moved = true;
    wg_batch_t *batch = stage->rounds ? NULL : wg_builder_finish(&stage->builder);
    if (batch)
        emit(input, batch, source);
    if (!input->has_head)
        wg_batch_release(wg_queue_pop(&input->ahead));
}

/* Does one thing that may write, or is false. */
static bool step(wg_stage_t *stage, int64_t *due_ns)
{
    *due_ns = stage->rounds ? wg_rounds_conclude(stage->rounds) : WG_NEVER;
    wg_batch_t *verdicts = wg_builder_finish(&stage->builder);
    if (verdicts) {
        wg_writer_write(stage->writer, verdicts);
        return true;
    }
    for (size_t i = 0; i < stage->plan.input_count; i++) {
        if (!fill(&stage->inputs[i]))
            return true;
    }
    int64_t until_ns;
    wg_taints_t taints;
    wg_stage_input_t *input = wg_merge_choose(stage, &until_ns, &taints);
    if (input)
        take(input, until_ns, taints);
    return input;
}

static void pump(void *context)
{
    wg_stage_t *stage = context;
    int64_t due_ns = WG_NEVER;
    size_t steps = 0;
    while (wg_writer_has_room(stage->writer) && step(stage, &due_ns)) {
        if (++steps == STEPS_PER_PUMP) {
            wg_task_soon(&stage->pump);
            break;
        }
    }
    for (size_t i = 0; i < stage->plan.input_count; i++) {
        if (stage->inputs[i].moved && stage->plan.durable)
            save_mark(&stage->inputs[i]);
        stage->inputs[i].moved = false;
    }
    int64_t watermark_ns = stage->rounds ? WG_NO_TIME : wg_merge_watermark(stage);
    if (watermark_ns != WG_NO_TIME)
        wg_writer_watermark(stage->writer, watermark_ns);
    wg_task_at(&stage->pump, WG_MIN(due_ns, wg_merge_due(stage)));
}

static void wake(void *context)
{
    wg_task_soon(&((wg_stage_t *)context)->pump);
}

static void open_input(wg_stage_t *stage, size_t index)
{
    const wg_stage_plan_t *plan = &stage->plan;
    wg_stage_input_t *input = &stage->inputs[index];
    *input = (wg_stage_input_t){.stage = stage,
                                .route_id = wg_route_id(&plan->inputs[index]),
                                .heard_ns = stage->mesh->loop->now_ns,
                                .newest_ns = WG_NO_TIME};
    wg_read_spec_t spec = {
        .route = plan->inputs[index], .lossy = plan->lossy, .changed = wake, .context = stage};
    WG_SET_TEXT(spec.name, plan->name);
    if (plan->durable && load_mark(input)) {
        spec.start = WG_START_CURSOR;
        spec.cursor = input->progress.next;
    } else if (plan->durable && plan->retained_inputs >> index & 1) {
        spec.start = WG_START_FIRST;
    }
    input->reader = wg_reader_open(stage->mesh, &spec);
}

wg_stage_t *wg_stage_create(wg_mesh_t *mesh, const wg_stage_plan_t *plan)
{
    wg_stage_t *stage = wg_alloc(sizeof *stage + plan->input_count * sizeof(wg_stage_input_t));
    memcpy(&stage->plan, plan, sizeof *plan);
    stage->mesh = mesh;
    stage->emitted_ns = WG_NO_TIME;
    wg_task_init(&stage->pump, mesh->loop, pump, stage);
    wg_write_spec_t spec = {.route = plan->output,
                            .kind = WG_PRODUCER_BRIDGE,
                            .forwarding = !plan->quorum.threshold,
                            .changed = wake,
                            .context = stage};
    WG_SET_TEXT(spec.producer, plan->name);
    stage->writer = wg_writer_open(mesh, &spec);
    for (size_t i = 0; i < plan->input_count; i++)
        open_input(stage, i);
    if (plan->quorum.threshold)
        stage->rounds = wg_rounds_create(stage);
    wake(stage);
    return stage;
}

void wg_stage_destroy(wg_stage_t *stage)
{
    for (size_t i = 0; i < stage->plan.input_count; i++) {
        wg_reader_close(stage->inputs[i].reader);
        wg_queue_clear(&stage->inputs[i].ahead);
    }
    wg_rounds_destroy(stage->rounds);
    wg_writer_close(stage->writer);
    wg_task_cancel(&stage->pump);
    wg_builder_free(&stage->builder);
    wg_buffer_free(&stage->key);
    wg_buffer_free(&stage->value);
    free(stage);
}
