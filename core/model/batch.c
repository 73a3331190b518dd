#include "core/model/batch.h"

static const struct {
    const char *name, *explanation;
} GAPS[WG_GAP_CAUSES] = {
    [WG_GAP_NONE] = {"unknown", "the cause is one that this version does not know"},
    [WG_GAP_EVICTED] = {"evicted", "they were past the route's retention"},
    [WG_GAP_STALLED] = {"stalled", "the subscriber fell behind a route that is not retained"},
    [WG_GAP_RESTARTED] = {"restarted", "the route's owner restarted without its history"},
    [WG_GAP_DAMAGED] = {"damaged", "they were damaged in the store, or did not fit their schema"},
    [WG_GAP_OVERFLOW] = {"overflow", "a queue or the disk was full"},
    [WG_GAP_LINK] = {"link", "they were lost or refused on the way from their device or broker"},
    [WG_GAP_UPSTREAM] = {"upstream", "a route that this one derives from had a gap"},
    [WG_GAP_EXPIRED] = {"expired", "their deadline passed"},
    [WG_GAP_UNRETAINED] = {"unretained", "the route is not retained"},
    [WG_GAP_DEFERRED] = {"deferred", "they come later, after the live records"},
    [WG_GAP_LATE] = {"late", "their times were behind the watermark; see 'lateness' and 'late'"},
};

const char *wg_gap_name(wg_gap_cause_t cause)
{
    return GAPS[cause < WG_GAP_CAUSES ? cause : 0].name;
}

const char *wg_gap_explanation(wg_gap_cause_t cause)
{
    return GAPS[cause < WG_GAP_CAUSES ? cause : 0].explanation;
}

wg_batch_t *wg_batch_create(void)
{
    return wg_batch_copy(&(wg_batch_t){.origin.utc_offset_ns = WG_NO_TIME});
}

wg_batch_t *wg_batch_create_gap(wg_cursor_t at, uint64_t count, wg_gap_t gap)
{
    wg_batch_t *batch = wg_batch_create();
    batch->at = at;
    batch->count = count;
    batch->gap = gap;
    return batch;
}

wg_batch_t *wg_batch_copy(const wg_batch_t *batch)
{
    wg_batch_t *copy = wg_resize(NULL, sizeof *copy);
    *copy = *batch;
    copy->references = 1;
    wg_blob_retain(copy->blob);
    return copy;
}

wg_batch_t *wg_batch_retain(const wg_batch_t *batch)
{
    wg_batch_t *shared = (wg_batch_t *)batch;
    shared->references++;
    return shared;
}

void wg_batch_release(wg_batch_t *batch)
{
    if (!batch || --batch->references)
        return;
    wg_blob_release(batch->blob);
    free(batch);
}

int64_t wg_batch_utc(const wg_batch_t *batch)
{
    int64_t utc_ns;
    if (batch->origin.utc_offset_ns == WG_NO_TIME ||
        __builtin_add_overflow(batch->ingest_ns, batch->origin.utc_offset_ns, &utc_ns))
        return WG_NO_TIME;
    return utc_ns;
}

bool wg_origin_equal(const wg_origin_t *a, const wg_origin_t *b)
{
    return a->incarnation == b->incarnation && a->clock == b->clock && a->kind == b->kind &&
           a->utc_offset_ns == b->utc_offset_ns && a->utc_error_ns == b->utc_error_ns &&
           strcmp(a->producer, b->producer) == 0 && strcmp(a->emitter, b->emitter) == 0;
}

void wg_queue_push(wg_queue_t *queue, wg_batch_t *batch)
{
    if (queue->count == queue->capacity) {
        size_t capacity = queue->capacity ? queue->capacity * 2 : 8;
        wg_batch_t **slots = wg_alloc(capacity * sizeof *slots);
        for (size_t i = 0; i < queue->count; i++)
            slots[i] = wg_queue_at(queue, i);
        free(queue->slots);
        queue->slots = slots;
        queue->capacity = capacity;
        queue->head = 0;
    }
    queue->slots[(queue->head + queue->count++) & (queue->capacity - 1)] = batch;
    queue->bytes += wg_batch_cost(batch);
}

wg_batch_t *wg_queue_pop(wg_queue_t *queue)
{
    if (!queue->count)
        return NULL;
    wg_batch_t *batch = wg_queue_at(queue, 0);
    queue->head++;
    queue->count--;
    queue->bytes -= wg_batch_cost(batch);
    return batch;
}

void wg_queue_replace(wg_queue_t *queue, size_t index, wg_batch_t *batch)
{
    wg_batch_t **slot = &queue->slots[(queue->head + index) & (queue->capacity - 1)];
    queue->bytes += wg_batch_cost(batch) - wg_batch_cost(*slot);
    wg_batch_release(*slot);
    *slot = batch;
}

void wg_queue_clear(wg_queue_t *queue)
{
    while (queue->count)
        wg_batch_release(wg_queue_pop(queue));
    free(queue->slots);
    *queue = (wg_queue_t){0};
}
