/* The latest batches of a stream, in memory, shared by the readers that keep up with it. */
#pragma once

#include "core/model/batch.h"

enum {
    WG_PACE_BYTES = 2 << 20, /* A reader this far behind holds an unretained stream back. */
    WG_TAIL_MAX_BYTES = 8 << 20,
};

/* A watermark, which holds for a reader that has taken the batches before `index`. */
typedef struct {
    int64_t logical_ns;
    uint64_t index;
} wg_promise_t;

/* Batches are numbered from 0 in the order that they were pushed. */
typedef struct {
    wg_queue_t batches;
    uint64_t first_index, visible_index;
    wg_cursor_t first, visible, end;
    uint64_t first_bytes, visible_bytes; /* The cost of all batches before each of those. */
    wg_promise_t watermark;
    wg_list_t places;
    wg_task_t *resume; /* Run when it may have room again. */
    bool blocked;
} wg_tail_t;

/* One reader's place. Zero is on no tail. */
typedef struct {
    wg_link_t link;
    wg_tail_t *tail;
    wg_task_t *wake;
    unsigned patience; /* How many stall times it may hold the stream back; 0 if lossy. */
    bool seated;       /* `index` is valid; otherwise it is behind or ahead of the tail. */
    bool stalled;
    uint64_t index, bytes;
    int64_t holding_ns; /* Since when it has held the stream back, or WG_NO_TIME. */
    wg_promise_t watermark;
} wg_place_t;

void wg_tail_init(wg_tail_t *tail, wg_cursor_t at, wg_task_t *resume);
/* Takes the batch, which follows the last. Readers do not see it until it is revealed. */
void wg_tail_push(wg_tail_t *tail, wg_batch_t *batch);
/* Lets readers see the batches before `index`, and wakes them. */
void wg_tail_reveal(wg_tail_t *tail, uint64_t index);
void wg_tail_promise(wg_tail_t *tail, int64_t logical_ns);
/* False while a reader holds it back. One that does so for `stall_ns` stops counting. */
bool wg_tail_has_room(wg_tail_t *tail, int64_t stall_ns);
/* Drops revealed batches before `index` that all readers have taken, down to `keep_bytes`; and
 * whatever is past WG_TAIL_MAX_BYTES, taken or not. The last one revealed always stays. */
void wg_tail_trim(wg_tail_t *tail, uint64_t index, size_t keep_bytes);

static inline uint64_t wg_tail_end_index(const wg_tail_t *tail)
{
    return tail->first_index + tail->batches.count;
}

static inline wg_batch_t *wg_tail_at(const wg_tail_t *tail, uint64_t index)
{
    return wg_queue_at(&tail->batches, index - tail->first_index);
}

void wg_place_join(wg_place_t *place, wg_tail_t *tail);
void wg_place_leave(wg_place_t *place);
/* Whether `cursor` is within the tail, or at its end. */
bool wg_tail_covers(const wg_tail_t *tail, wg_cursor_t cursor);
/* Seats it at `cursor`, unless it is seated. False if the tail does not cover that. */
bool wg_place_seat(wg_place_t *place, wg_cursor_t cursor);
/* Of a seated place: a reference to the next batch, or NULL. */
wg_batch_t *wg_place_take(wg_place_t *place);
/* The newest watermark that holds at this place, or WG_NO_TIME. */
int64_t wg_place_watermark(wg_place_t *place);
