/* Lets bytes into a pipe a slice at a time, so that a batch does not stand in the network's queue
 * ahead of the other lanes. */
#pragma once

#include "core/base/loop.h"
#include "links/outbox.h"
#include "links/pipe.h"

typedef struct {
    wg_pipe_t *pipe;
    wg_outbox_t held;
    uint64_t bytes_per_second;
    int64_t next_ns;
    wg_task_t release, *emptied;
} wg_trickle_t;

/* `emptied` is run whenever the last of what had to wait has gone. */
void wg_trickle_init(wg_trickle_t *trickle, wg_pipe_t *pipe, wg_task_t *emptied);
/* As the pipe's `write`. A rate of 0 has no limit. The rate holds for what is held too. */
void wg_trickle_write(wg_trickle_t *trickle, uint64_t bytes_per_second, wg_blob_t *blob,
                      wg_bytes_t bytes);
/* Gives the pipe all that is held, and lets go of it. */
void wg_trickle_clear(wg_trickle_t *trickle);
