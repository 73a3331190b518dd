/* Joins two pipes, passing bytes through unread until either closes. */
#pragma once

#include "links/pipe.h"

typedef struct wg_splice wg_splice_t;

/* Takes the first pipe, and what has been read of it. `ended` comes when a pipe closes, when too
 * much is waiting, or when the second pipe is late; the owner then destroys the splice. */
wg_splice_t *wg_splice_create(wg_loop_t *loop, wg_pipe_t *first, wg_bytes_t unread,
                              wg_callback_t *ended, void *context);
/* Takes the second. */
void wg_splice_join(wg_splice_t *splice, wg_pipe_t *second, wg_bytes_t unread);
void wg_splice_destroy(wg_splice_t *splice);

/* Writes a copy of `bytes`. */
void wg_pipe_write_copy(wg_pipe_t *pipe, wg_bytes_t bytes);
