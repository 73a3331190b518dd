/* A line on standard error that counts a long transfer, if that is a terminal. */
#pragma once

#include "core/base/text.h"

/* How long a command waits for a route's owner before it says so, on a terminal or not. */
#define WG_WAITING_NOTE_NS WG_SECONDS(3)

typedef struct {
    const char *verb; /* NULL while nothing is to be shown. */
    int64_t started_ns, due_ns;
    bool shown;
} wg_progress_t;

void wg_progress_start(wg_progress_t *progress, const char *verb, int64_t now_ns);
/* Redraws a few times a second, after the first. `share` is from 0 to 1, or negative if unknown. */
void wg_progress_show(wg_progress_t *progress, int64_t now_ns, uint64_t records, uint64_t bytes,
                      double share);
/* Wipes the line, as before a message. */
void wg_progress_clear(wg_progress_t *progress);
