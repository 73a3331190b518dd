/* The stored form of a pipeline's state. A key is the id of a step and the serial of a slot, so it
 * stays the same when other steps come and go.
 *
 *   serial HEAD:   the watermark, then the route, newest time and promise of each lane
 *   serial OPAQUE: what the operator's `save` wrote
 *   any other:     the slot's due time, the size of its key, the key and the value */
#include "core/base/varint.h"
#include "core/graph/stage.h"

#define HEAD (UINT64_MAX - 1)
#define OPAQUE UINT64_MAX

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "cells are stored as they are in memory");

typedef struct {
    wg_state_writer_t *write;
    void *context;
    wg_buffer_t value;
} saver_t;

static void write_value(saver_t *saver, const wg_running_stage_t *stage, uint64_t serial,
                        bool present)
{
    uint64_t key[] = {stage->step->id, serial};
    wg_bytes_t value = wg_buffer_bytes(&saver->value);
    saver->write(saver->context, WG_KEY(key), present ? &value : NULL);
    saver->value.size = 0;
}

static void save_slot(saver_t *saver, const wg_running_stage_t *stage, const wg_slot_t *slot)
{
    wg_buffer_append(&saver->value, &slot->due_ns, sizeof slot->due_ns);
    wg_varint_put(&saver->value, slot->cell.key.size);
    wg_buffer_append(&saver->value, slot->cell.key.data, slot->cell.key.size);
    wg_buffer_append(&saver->value, slot->cell.value, slot->cell.size);
    write_value(saver, stage, slot->serial, true);
}

static void save_stage(saver_t *saver, wg_running_stage_t *stage, bool always)
{
    if (stage->lanes) {
        wg_buffer_append(&saver->value, &stage->watermark_ns, sizeof stage->watermark_ns);
        for (size_t i = 0; i < stage->lane_count; i++) {
            const wg_time_lane_t *lane = &stage->lanes[i];
            int64_t words[] = {(int64_t)lane->route_id, lane->seen_ns, lane->promised_ns};
            wg_buffer_append(&saver->value, words, sizeof words);
        }
        write_value(saver, stage, HEAD, true);
    }
    if (stage->step->op->save &&
        (always || stage->woken || stage->saved_in != stage->facts.records_in)) {
        stage->saving = &saver->value;
        stage->step->op->save(&stage->stage);
        stage->saving = NULL;
        write_value(saver, stage, OPAQUE, true);
    }
    stage->woken = false;
    stage->saved_in = stage->facts.records_in;
}

void wg_pipeline_save(wg_pipeline_t *pipeline, wg_state_writer_t *write, void *context)
{
    saver_t saver = {write, context};
    for (size_t s = 0; s < pipeline->flow->steps.count; s++) {
        wg_running_stage_t *stage = &pipeline->stages[s];
        wg_cells_t *cells = &stage->cells;
        save_stage(&saver, stage, false);
        for (size_t i = 0; i < cells->removed.count; i++)
            write_value(&saver, stage, cells->removed.items[i], false);
        for (size_t i = 0; i < cells->changed.count; i++) {
            wg_slot_t *slot = cells->changed.items[i];
            save_slot(&saver, stage, slot);
            slot->changed_index = 0;
            slot->stored = true;
        }
        cells->removed.count = cells->changed.count = 0;
    }
    wg_buffer_free(&saver.value);
}

static bool take_word(wg_bytes_t *from, int64_t *word)
{
    if (from->size < sizeof *word)
        return false;
    memcpy(word, from->data, sizeof *word);
    *from = wg_bytes(from->data + sizeof *word, from->size - sizeof *word);
    return true;
}

static bool load_head(wg_running_stage_t *stage, wg_bytes_t value)
{
    if (!stage->lanes || !take_word(&value, &stage->watermark_ns))
        return false;
    int64_t route_id, seen_ns, promised_ns;
    for (size_t place = 0; take_word(&value, &route_id) && take_word(&value, &seen_ns) &&
                           take_word(&value, &promised_ns);
         place++) {
        /* A route that is joined with itself has two lanes, which only their places tell apart. */
        size_t at = place < stage->lane_count && stage->lanes[place].route_id == (uint64_t)route_id
                        ? place
                        : 0;
        while (at < stage->lane_count && stage->lanes[at].route_id != (uint64_t)route_id)
            at++;
        if (at < stage->lane_count) {
            stage->lanes[at].seen_ns = seen_ns;
            stage->lanes[at].promised_ns = promised_ns;
        }
    }
    return true;
}

static bool load(wg_pipeline_t *pipeline, wg_bytes_t key, wg_bytes_t value, bool stored)
{
    if (key.size != WG_STATE_KEY_SIZE)
        return false;
    uint64_t id = wg_le_load(key.data, 8), serial = wg_le_load(key.data + 8, 8);
    wg_running_stage_t *stage = pipeline->stages, *end = stage + pipeline->flow->steps.count;
    while (stage < end && stage->step->id != id)
        stage++;
    if (stage == end)
        return false;
    if (serial == HEAD)
        return load_head(stage, value);
    if (serial == OPAQUE) {
        stage->woken = !stored;
        return stage->step->op->restore && stage->step->op->restore(&stage->stage, value);
    }

    int64_t due_ns;
    uint64_t size;
    if (!take_word(&value, &due_ns) || !wg_varint_take(&value, &size) || size > value.size)
        return false;
    wg_cells_load(&stage->cells, serial, due_ns, wg_bytes(value.data, size),
                  wg_bytes(value.data + size, value.size - size), stored);
    return true;
}

bool wg_pipeline_load(wg_pipeline_t *pipeline, wg_bytes_t key, wg_bytes_t value)
{
    return load(pipeline, key, value, true);
}

static void hand_over(void *pipeline, wg_bytes_t key, const wg_bytes_t *value)
{
    load(pipeline, key, *value, false);
}

void wg_pipeline_inherit(wg_pipeline_t *pipeline, wg_pipeline_t *from)
{
    saver_t saver = {hand_over, pipeline};
    for (size_t s = 0; s < from->flow->steps.count; s++) {
        wg_running_stage_t *stage = &from->stages[s];
        save_stage(&saver, stage, true);
        for (size_t i = 0; i < stage->cells.heap.count; i++)
            if (wg_slot_is_held(stage->cells.heap.items[i]))
                save_slot(&saver, stage, stage->cells.heap.items[i]);
        for (const wg_slot_t *slot = NULL; (slot = wg_cells_next(&stage->cells, slot));)
            save_slot(&saver, stage, slot);
    }
    wg_buffer_free(&saver.value);
}
