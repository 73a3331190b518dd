/* When a store without a `sync` interval commits.
 *
 * A commit writes some 25 kB of pages however little it holds, so small ones have a budget. Past
 * it, a group is held for WG_HOLD_NS, which pays only if more arrives meanwhile. Nothing more comes
 * from a writer that waits for each commit, so such a writer is recognised and not held. */
#pragma once

#include "core/base/loop.h"

#define WG_HOLD_NS WG_MS(25)

enum { WG_PACER_MEMORY = 16 };

typedef struct {
    int64_t budget_ns; /* From when a small commit is within the budget. */
    int64_t probe_ns;  /* From when a group is held even for a waiting writer, to test it. */
    int64_t began_ns, ended_ns[WG_PACER_MEMORY]; /* Of the last groups, by their marks. */
    uint64_t synced_mark;
    bool awaited; /* A waiting writer is in the group being staged. */
} wg_pacer_t;

/* How one writer's changes follow its commits. Zero is a new one. */
typedef struct {
    uint64_t mark;     /* Of the group that it last wrote to. */
    int64_t synced_ns; /* When it last had a change committed. */
    unsigned score;
} wg_cadence_t;

void wg_pacer_init(wg_pacer_t *pacer, int64_t now_ns);
/* A writer has staged a change in the group of that mark. */
void wg_pacer_note(wg_pacer_t *pacer, wg_cadence_t *writer, uint64_t mark, int64_t now_ns);
/* The earliest time to commit a group that takes so much memory. */
int64_t wg_pacer_due(const wg_pacer_t *pacer, size_t staged_bytes, int64_t now_ns);
/* The staged group is being committed; and that has succeeded, with so many bytes. */
void wg_pacer_begin(wg_pacer_t *pacer, int64_t now_ns);
void wg_pacer_end(wg_pacer_t *pacer, size_t bytes, int64_t now_ns);
