#include "mesh/streams/anchors.h"

#include <stdio.h>

#include "core/base/text.h"
#include "core/base/varint.h"

/* A value is the offset and its error, little-endian; or empty while another node's is awaited. */
enum { VALUE_BYTES = 16, CLOCKS_MAX = 1024 };

typedef struct {
    uint64_t clock;
    int64_t offset_ns, error_ns;
} anchor_t;

struct wg_anchors {
    wg_loop_t *loop;
    wg_store_t *store;
    wg_task_t await;
    anchor_t earlier; /* The last one looked up. */
    wg_map_t clocks;  /* Other runs' clocks that have been met, to a bool: the anchor is awaited. */
};

static wg_short_text_t key_of(uint64_t clock)
{
    wg_short_text_t key;
    snprintf(key.text, sizeof key.text, "anchor/%016llx", (unsigned long long)clock);
    return key;
}

static void save(struct wg_anchors *anchors, anchor_t anchor)
{
    uint8_t value[VALUE_BYTES];
    wg_le_store(value, (uint64_t)anchor.offset_ns, 8);
    wg_le_store(value + 8, (uint64_t)anchor.error_ns, 8);
    wg_store_put(anchors->store, wg_text(key_of(anchor.clock).text),
                 wg_bytes(value, anchor.offset_ns == WG_NO_TIME ? 0 : VALUE_BYTES));
    anchors->earlier = anchor;
}

static void await_anchor(void *context)
{
    struct wg_anchors *anchors = context;
    const wg_loop_t *loop = anchors->loop;
    if (loop->utc_offset_ns == WG_NO_TIME) {
        wg_task_after(&anchors->await, WG_SECONDS(1));
        return;
    }
    save(anchors, (anchor_t){loop->boot, loop->utc_offset_ns, loop->utc_error_ns});
}

void wg_anchors_stamp(struct wg_anchors *anchors, wg_batch_t *batch)
{
    const wg_loop_t *loop = anchors->loop;
    batch->ingest_ns = loop->now_ns;
    batch->origin.clock = loop->boot;
    batch->origin.utc_offset_ns = loop->utc_offset_ns;
    batch->origin.utc_error_ns = loop->utc_error_ns;
    if (loop->utc_offset_ns == WG_NO_TIME && !wg_task_pending(&anchors->await))
        await_anchor(anchors);
}

static anchor_t find(struct wg_anchors *anchors, uint64_t clock)
{
    const wg_loop_t *loop = anchors->loop;
    if (clock == loop->boot)
        return (anchor_t){clock, loop->utc_offset_ns, loop->utc_error_ns};
    if (clock == anchors->earlier.clock)
        return anchors->earlier;
    wg_buffer_t value = {0};
    anchors->earlier = (anchor_t){clock, WG_NO_TIME};
    if (wg_store_get(anchors->store, wg_text(key_of(clock).text), &value) == WG_OK &&
        value.size == VALUE_BYTES)
        anchors->earlier = (anchor_t){clock, (int64_t)wg_le_load(value.data, 8),
                                      (int64_t)wg_le_load(value.data + 8, 8)};
    wg_buffer_free(&value);
    return anchors->earlier;
}

static bool *is_awaited(struct wg_anchors *anchors, uint64_t clock)
{
    bool *awaited = wg_map_get(&anchors->clocks, WG_KEY(clock));
    if (awaited)
        return awaited;
    if (anchors->clocks.entries.count == CLOCKS_MAX)
        wg_map_clear(&anchors->clocks, free);
    wg_map_put(&anchors->clocks, WG_KEY(clock), awaited = WG_NEW(bool));
    wg_buffer_t value = {0};
    *awaited =
        wg_store_get(anchors->store, wg_text(key_of(clock).text), &value) == WG_OK && !value.size;
    wg_buffer_free(&value);
    return awaited;
}

void wg_anchors_learn(struct wg_anchors *anchors, const wg_batch_t *batch)
{
    const wg_origin_t *origin = &batch->origin;
    if (!origin->clock || origin->clock == anchors->loop->boot)
        return;
    bool *awaited = is_awaited(anchors, origin->clock);
    bool dated = origin->utc_offset_ns != WG_NO_TIME;
    if (dated ? *awaited : !*awaited && find(anchors, origin->clock).offset_ns == WG_NO_TIME) {
        save(anchors, (anchor_t){origin->clock, origin->utc_offset_ns, origin->utc_error_ns});
        *awaited = !dated;
    }
}

wg_batch_t *wg_anchors_repair(struct wg_anchors *anchors, wg_batch_t *batch)
{
    if (batch->origin.utc_offset_ns != WG_NO_TIME || !batch->origin.clock)
        return batch;
    anchor_t anchor = find(anchors, batch->origin.clock);
    if (anchor.offset_ns == WG_NO_TIME)
        return batch;
    wg_batch_t *repaired = wg_batch_copy(batch);
    wg_batch_release(batch);
    repaired->origin.utc_offset_ns = anchor.offset_ns;
    repaired->origin.utc_error_ns = anchor.error_ns;
    repaired->taints |= WG_TIME_REPAIRED;
    return repaired;
}

struct wg_anchors *wg_anchors_create(wg_loop_t *loop, wg_store_t *store)
{
    struct wg_anchors *anchors = WG_NEW(struct wg_anchors);
    *anchors = (struct wg_anchors){loop, store};
    wg_task_init(&anchors->await, loop, await_anchor, anchors);
    return anchors;
}

void wg_anchors_destroy(struct wg_anchors *anchors)
{
    wg_task_cancel(&anchors->await);
    wg_map_clear(&anchors->clocks, free);
    free(anchors);
}
