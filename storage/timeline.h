/* The stretches of UTC through which a store has seen its clock run. Between two of them the node
 * was off, or the clock was stepped or wrong, and nothing says which. So ages are counted along
 * the stretches, and only a short absence is believed. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/loop.h"

enum { WG_STRETCHES_MAX = 64 };

typedef struct {
    int64_t from_ns, to_ns;
} wg_stretch_t;

/* Zero is empty. */
typedef struct {
    wg_stretch_t stretches[WG_STRETCHES_MAX]; /* In the order that they were lived. */
    size_t count;
    bool running;       /* The last stretch is this run's. */
    int64_t looked_ns;  /* The monotonic time of its end. */
    int64_t unsaved_ns; /* How much has passed since wg_timeline_encode; WG_NEVER after a break. */
} wg_timeline_t;

/* Extends it to the present. */
void wg_timeline_look(wg_timeline_t *timeline, const wg_loop_t *loop);
/* A date that no record of the last `age_ns` is before, counting at most `absence_ns` for each
 * break. It must be running. */
int64_t wg_timeline_ago(const wg_timeline_t *timeline, int64_t age_ns, int64_t absence_ns);

void wg_timeline_encode(wg_timeline_t *timeline, wg_buffer_t *out);
/* Into an empty one. It ends at whatever is malformed. */
void wg_timeline_decode(wg_timeline_t *timeline, wg_bytes_t in);
