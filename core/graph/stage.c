/* What a running operator can ask for. */
#include "core/graph/stage.h"

#include "core/base/varint.h"

void wg_ancestry_join(wg_ancestry_t *into, const wg_ancestry_t *from)
{
    if (!from || !from->count)
        return;
    if (!into->count) {
        into->root_route = from->root_route;
        into->root_epoch = from->root_epoch;
        into->root_offset = from->root_offset;
    }
    for (const struct wg_range *range = from->ranges; range < from->ranges + from->count; range++) {
        struct wg_range *at = into->ranges, *end = at + into->count;
        while (at < end && (at->route != range->route || at->epoch != range->epoch))
            at++;
        if (at < end) {
            at->first = WG_MIN(at->first, range->first);
            at->end = WG_MAX(at->end, range->end);
        } else if (into->count < WG_ANCESTRY_RANGES) {
            into->ranges[into->count++] = *range;
        }
    }
}

void wg_stage_deliver(wg_pipeline_t *pipeline, wg_running_stage_t *stage, const wg_item_t *item)
{
    if (!stage) {
        wg_outlet_add(pipeline, 0, item);
        return;
    }
    stage->facts.records_in++;
    if (!stage->plain) {
        wg_stage_admit(stage, item);
        return;
    }
    if (wg_cells_due(&stage->cells) <= item->time_ns)
        wg_stage_fire(stage, item->time_ns);
    wg_stage_process(stage, item);
}

/* RFC 10.5: the inputs' taints, less the declared repairs, with the operator's own. */
static inline const wg_item_t *marked(const wg_running_stage_t *stage, const wg_item_t *item,
                                      wg_item_t *copy)
{
    const wg_setup_t *setup = &stage->step->setup;
    wg_taints_t taints = ((item->taints | stage->bearing) & ~setup->repairs) | setup->adds;
    if (taints == item->taints && !item->side)
        return item;
    *copy = *item;
    copy->taints = taints;
    copy->input = item->side ? 0 : item->input;
    copy->side = false;
    return copy;
}

void wg_stage_emit(wg_stage_t *stage, const wg_item_t *item)
{
    wg_running_stage_t *running = wg_running(stage);
    wg_item_t copy;
    running->facts.records_out++;
    wg_stage_deliver(running->pipeline, running->next, marked(running, item, &copy));
}

void wg_stage_emit_to(wg_stage_t *stage, uint32_t outlet, const wg_item_t *item)
{
    wg_running_stage_t *running = wg_running(stage);
    WG_ASSERT(outlet > 0 && outlet < running->pipeline->flow->outputs.count);
    wg_item_t copy;
    running->facts.records_out++;
    wg_outlet_add(running->pipeline, outlet, marked(running, item, &copy));
}

void wg_stage_late(wg_stage_t *stage, const wg_item_t *item)
{
    wg_running_stage_t *running = wg_running(stage);
    running->facts.late++;
    if (running->lanes)
        running->lanes[wg_stage_lane(running, item)].late++;
    uint32_t outlet = running->step->late_outlets[item->side];
    if (!outlet) {
        running->pipeline->lost[WG_GAP_LATE]++;
        return;
    }
    wg_item_t late = *item;
    late.taints |= WG_ORDER_POSSIBLY_OUT_OF_ORDER;
    wg_outlet_add(running->pipeline, outlet, &late);
}

int64_t wg_stage_watermark(const wg_stage_t *stage)
{
    return WG_MAX(wg_running(stage)->watermark_ns, wg_running(stage)->record_watermark_ns);
}

int64_t wg_stage_now(const wg_stage_t *stage)
{
    return wg_running(stage)->pipeline->now_ns;
}

int64_t wg_stage_utc(const wg_stage_t *stage)
{
    return wg_running(stage)->pipeline->utc_ns;
}

void wg_stage_alarm(wg_stage_t *stage, int64_t now_ns)
{
    wg_running(stage)->alarm_ns = now_ns;
}

wg_bytes_t wg_stage_key(wg_stage_t *stage, const wg_key_t *key, const wg_item_t *item,
                        wg_bytes_t prefix)
{
    wg_buffer_t *out = &wg_running(stage)->key;
    out->size = 0;
    wg_buffer_reserve(out, 1);
    wg_buffer_append(out, prefix.data, prefix.size);
    wg_key_append(key, item, out);
    return wg_buffer_bytes(out);
}

void wg_key_restore(const wg_key_t *key, wg_bytes_t bytes, wg_value_t *values, wg_item_t *item)
{
    if (key->opaque)
        item->key = bytes;
    for (size_t i = 0; i < key->count; i++) {
        uint64_t size = sizeof(uint64_t);
        bool text = wg_type_is_text(key->fields[i].type);
        values[i] = (wg_value_t){0};
        if ((text && !wg_varint_take(&bytes, &size)) || size > bytes.size)
            continue;
        if (text)
            values[i].bytes = wg_bytes(bytes.data, size);
        else
            memcpy(&values[i].u, bytes.data, size);
        bytes = wg_bytes(bytes.data + size, bytes.size - size);
    }
}

/* The stored form of a record: this, its ancestry, the four texts and the payload. */
typedef struct {
    int64_t time_ns, device_ns, ingest_ns;
    uint64_t taints, sequence;
    uint16_t sizes[4];
    uint32_t input;
    uint16_t ancestry_size, side;
} packed_t;

wg_bytes_t wg_stage_pack(wg_stage_t *stage, const wg_item_t *item)
{
    wg_running_stage_t *running = wg_running(stage);
    wg_bytes_t texts[] = {item->key, item->extra, item->producer, item->node};
    packed_t head = {item->time_ns,  item->device_ns,      item->ingest_ns,   item->taints,
                     item->sequence, .input = item->input, .side = item->side};
    if (item->ancestry)
        head.ancestry_size = (uint16_t)(offsetof(wg_ancestry_t, ranges) +
                                        item->ancestry->count * sizeof(struct wg_range));
    for (size_t i = 0; i < WG_COUNT(texts); i++)
        head.sizes[i] = (uint16_t)WG_MIN(texts[i].size, UINT16_MAX);

    wg_buffer_t *out = &running->packed;
    out->size = 0;
    wg_buffer_append(out, &head, sizeof head);
    wg_buffer_append(out, item->ancestry, head.ancestry_size);
    for (size_t i = 0; i < WG_COUNT(texts); i++)
        wg_buffer_append(out, texts[i].data, head.sizes[i]);
    const wg_schema_t *schema =
        item->side ? running->step->side.schema : running->step->input.schema;
    if (item->encoded || !schema)
        wg_buffer_append(out, item->payload.data, item->payload.size);
    else
        wg_schema_encode(schema, item->values, out);
    return wg_buffer_bytes(out);
}

static wg_bytes_t take(wg_bytes_t *from, size_t size)
{
    wg_bytes_t taken = wg_bytes(from->data, WG_MIN(size, from->size));
    *from = wg_bytes(from->data + taken.size, from->size - taken.size);
    return taken;
}

const wg_item_t *wg_item_unpack(const wg_flow_step_t *step, wg_bytes_t packed, wg_unpacked_t *into)
{
    packed_t head = {0};
    wg_bytes_t part = take(&packed, sizeof head);
    memcpy(&head, part.data, part.size);
    part = take(&packed, WG_MIN(head.ancestry_size, sizeof into->ancestry));
    into->ancestry.count = 0;
    memcpy(&into->ancestry, part.data, part.size);

    wg_item_t *item = &into->item;
    *item = (wg_item_t){.encoded = true,
                        .side = head.side,
                        /* A reload may have taken the input away. */
                        .input = head.input < step->flow->merged_count ? head.input : 0,
                        .time_ns = head.time_ns,
                        .device_ns = head.device_ns,
                        .ingest_ns = head.ingest_ns,
                        .taints = head.taints,
                        .sequence = head.sequence,
                        .ancestry = &into->ancestry};
    item->key = take(&packed, head.sizes[0]);
    item->extra = take(&packed, head.sizes[1]);
    item->producer = take(&packed, head.sizes[2]);
    item->node = take(&packed, head.sizes[3]);
    item->payload = packed;

    const wg_schema_t *schema = head.side ? step->side.schema : step->input.schema;
    if (schema) {
        item->values = into->values;
        item->encoded = wg_schema_decode(schema, packed, into->values);
    }
    return item;
}

const wg_item_t *wg_stage_unpack(wg_stage_t *stage, wg_bytes_t packed)
{
    return wg_item_unpack(wg_running(stage)->step, packed, &wg_running(stage)->unpacked);
}

const wg_cell_t *wg_cell_find(wg_stage_t *stage, wg_bytes_t key)
{
    return (const wg_cell_t *)wg_cells_find(&wg_running(stage)->cells, key);
}

size_t wg_cell_count(const wg_stage_t *stage)
{
    return wg_running(stage)->cells.keyed_count;
}

wg_cell_t *wg_cell_put(wg_stage_t *stage, wg_bytes_t key, size_t size)
{
    wg_slot_t *slot = wg_cells_put(&wg_running(stage)->cells, key, size);
    if (!slot)
        wg_stage_refuse(wg_running(stage), 1);
    return (wg_cell_t *)slot;
}

void wg_cell_put_each(wg_stage_t *stage, const wg_bytes_t *keys, size_t count, size_t size,
                      wg_cell_t **out)
{
    wg_running_stage_t *running = wg_running(stage);
    wg_stage_refuse(running, wg_cells_put_each(&running->cells, keys, count, size, out));
}

void wg_cell_schedule(wg_stage_t *stage, const wg_cell_t *cell, int64_t time_ns)
{
    wg_running_stage_t *running = wg_running(stage);
    wg_slot_t *slot = (wg_slot_t *)cell;
    if (slot == running->firing) {
        if (time_ns <= slot->due_ns)
            return;
        running->kept = true;
    }
    wg_cells_schedule(&running->cells, slot, time_ns);
}

void wg_cell_remove(wg_stage_t *stage, const wg_cell_t *cell)
{
    WG_ASSERT((const wg_slot_t *)cell != wg_running(stage)->firing);
    wg_cells_remove(&wg_running(stage)->cells, (wg_slot_t *)cell);
}

const wg_cell_t *wg_cell_next(wg_stage_t *stage, const wg_cell_t *cell)
{
    return (const wg_cell_t *)wg_cells_next(&wg_running(stage)->cells, (const wg_slot_t *)cell);
}

void wg_stage_save(wg_stage_t *stage, const void *data, size_t size)
{
    WG_ASSERT(wg_running(stage)->saving);
    wg_buffer_append(wg_running(stage)->saving, data, size);
}

void wg_stage_report(wg_stage_t *stage, const char *name, double value)
{
    wg_running_stage_t *running = wg_running(stage);
    if (running->figure)
        running->figure(running->figure_context, name, value);
}
