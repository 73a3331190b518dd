/* What a durable flow keeps in the store, under "engine/", the id of its route and one of:
 *
 *   c                      for each input: its identity, epoch and offset
 *   o ROUTE-ID NUMBER      a batch that waits for its writer
 *   s STEP-ID SERIAL       a value of the pipeline; see core/graph/snapshot.c */
#include "core/base/varint.h"
#include "node/engine/derivation.h"
#include "proto/batch_codec.h"

enum { PREFIX_SIZE = 15, CURSOR_SIZE = 24 };

static wg_bytes_t make_key(wg_derivation_t *derivation, const char *kind, wg_bytes_t rest)
{
    wg_buffer_t *key = &derivation->key;
    key->size = 0;
    wg_buffer_append(key, "engine/", 7);
    wg_buffer_append(key, &derivation->sinks[0].route_id, 8);
    wg_buffer_append(key, kind, strlen(kind));
    wg_buffer_append(key, rest.data, rest.size);
    return wg_buffer_bytes(key);
}

/* The number is big-endian, so that a scan gives the batches in order. */
static wg_bytes_t outbox_key(wg_derivation_t *derivation, const wg_engine_sink_t *sink,
                             uint64_t number)
{
    uint64_t rest[] = {sink->route_id, __builtin_bswap64(number)};
    return make_key(derivation, "o", WG_KEY(rest));
}

static void write_state(void *context, wg_bytes_t key, const wg_bytes_t *value)
{
    wg_derivation_t *derivation = context;
    if (value)
        wg_store_put(derivation->node->store, make_key(derivation, "s", key), *value);
    else
        wg_store_delete(derivation->node->store, make_key(derivation, "s", key));
}

static void save_outbox(wg_derivation_t *derivation, wg_engine_sink_t *sink)
{
    for (; sink->stored < sink->outbox.count; sink->stored++) {
        const wg_batch_t *batch = wg_queue_at(&sink->outbox, (size_t)sink->stored);
        wg_buffer_t value = {0};
        wg_batch_encode_head(&(wg_batch_context_t){0}, batch, &value);
        wg_buffer_append(&value, batch->columns.data, batch->columns.size);
        wg_store_put(derivation->node->store,
                     outbox_key(derivation, sink, sink->first + sink->stored),
                     wg_buffer_bytes(&value));
        wg_buffer_free(&value);
    }
}

void wg_checkpoint_save(wg_derivation_t *derivation)
{
    const wg_flow_t *flow = derivation->flow;
    uint64_t cursors[WG_FLOW_MAX_INPUTS][3];
    for (size_t i = 0; i < flow->inputs.count; i++) {
        const wg_engine_source_t *source = &derivation->sources[i];
        cursors[i][0] = source->identity;
        cursors[i][1] = source->cursor.epoch;
        cursors[i][2] = source->cursor.offset;
    }
    wg_store_put(derivation->node->store, make_key(derivation, "c", (wg_bytes_t){0}),
                 wg_bytes(cursors, flow->inputs.count * CURSOR_SIZE));
    wg_pipeline_save(derivation->pipeline, write_state, derivation);
    for (size_t i = 0; i < flow->outputs.count; i++)
        save_outbox(derivation, &derivation->sinks[i]);
}

void wg_checkpoint_sent(wg_derivation_t *derivation, wg_engine_sink_t *sink)
{
    if (!sink->stored)
        return;
    wg_store_delete(derivation->node->store, outbox_key(derivation, sink, sink->first++));
    sink->stored--;
}

static void load_cursors(wg_derivation_t *derivation, wg_bytes_t value)
{
    for (size_t at = 0; at + CURSOR_SIZE <= value.size; at += CURSOR_SIZE) {
        for (size_t i = 0; i < derivation->flow->inputs.count; i++) {
            wg_engine_source_t *source = &derivation->sources[i];
            if (source->identity == wg_le_load(value.data + at, 8))
                source->cursor = (wg_cursor_t){wg_le_load(value.data + at + 8, 8),
                                               wg_le_load(value.data + at + 16, 8)};
        }
    }
}

static bool load_batch(wg_derivation_t *derivation, wg_bytes_t key, wg_bytes_t value)
{
    for (size_t i = 0; key.size == 16 && i < derivation->flow->outputs.count; i++) {
        wg_engine_sink_t *sink = &derivation->sinks[i];
        wg_batch_t *batch;
        if (sink->route_id != wg_le_load(key.data, 8) ||
            wg_batch_decode(&(wg_batch_context_t){0}, value, NULL, &batch, NULL) != WG_OK)
            continue;
        if (!sink->stored++)
            sink->first = __builtin_bswap64(wg_le_load(key.data + 8, 8));
        wg_queue_push(&sink->outbox, batch);
        return true;
    }
    return false;
}

static bool load_value(void *context, wg_bytes_t key, wg_bytes_t value)
{
    wg_derivation_t *derivation = context;
    if (key.size <= PREFIX_SIZE)
        return false;
    wg_bytes_t rest = wg_bytes(key.data + PREFIX_SIZE + 1, key.size - PREFIX_SIZE - 1);
    switch (key.data[PREFIX_SIZE]) {
    case 'c':
        load_cursors(derivation, value);
        return true;
    case 'o':
        return load_batch(derivation, rest, value);
    default:
        return wg_pipeline_load(derivation->pipeline, rest, value);
    }
}

bool wg_checkpoint_load(wg_derivation_t *derivation)
{
    return wg_store_sweep(derivation->node->store, make_key(derivation, "", (wg_bytes_t){0}),
                          load_value, derivation) == WG_OK;
}

static bool keep_none(void *context, wg_bytes_t key, wg_bytes_t value)
{
    (void)context, (void)key, (void)value;
    return false;
}

void wg_checkpoint_erase(wg_derivation_t *derivation)
{
    wg_store_sweep(derivation->node->store, make_key(derivation, "", (wg_bytes_t){0}), keep_none,
                   NULL);
    for (size_t i = 0; i < derivation->flow->outputs.count; i++)
        derivation->sinks[i].stored = 0;
}
