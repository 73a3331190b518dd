/* What a conduit keeps in the store, under "primitives/", the id of its output and one of:
 *
 *   input/INPUT-ID   its mark in that input
 *   cuts/INPUT-ID    for a part of a scatter, the splits that it has yet to apply
 *   spool/INPUT-ID   for a part's spool, a byte: 1 if some of it may not have been carried away
 *
 * A scatter lists the ids of its parts under the id of its input and "parts/NAME". */
#pragma once

#include "node/primitives/plan.h"
#include "storage/store.h"

typedef struct {
    wg_cursor_t next;
    /* Where the input ended when the conduit began with no mark, as after a wipe; zero once that
     * is passed. What comes before may have been made already, in batches cut elsewhere. */
    wg_cursor_t repeats_until;
} wg_progress_mark_t;

/* Where a conduit's values for one input are. */
typedef struct {
    wg_store_t *store;
    uint64_t output_id, input_id;
} wg_shelf_t;

/* Replaces what `key` holds. */
wg_bytes_t wg_primitive_key(wg_buffer_t *key, uint64_t route_id, const char *folder,
                            wg_bytes_t name);

/* An unretained part does not go on from its mark, but its scatter must know how far it came. */
static inline bool wg_keeps_marks(const wg_conduit_plan_t *plan)
{
    return plan->durable || (plan->split.function && plan->retained_inputs);
}

void wg_mark_save(wg_shelf_t shelf, const wg_progress_mark_t *mark);
/* False, leaving `mark` as it is, if there is none. */
bool wg_mark_load(wg_shelf_t shelf, wg_progress_mark_t *mark);

typedef struct {
    wg_cursor_t until; /* Zero for the last, which is the plan's. */
    wg_split_plan_t split;
} wg_cut_t;

/* A scatter must change its parts at one place of its input, or the records between two places
 * would go to two parts or to none. So a part that is behind keeps its former split up to there. */
typedef struct {
    WG_VECTOR(wg_cut_t) list; /* Oldest first. */
    bool owes_gap;            /* For the records of a part that was removed before it had them. */
} wg_cuts_t;

void wg_cuts_save(wg_shelf_t shelf, const wg_cuts_t *cuts);
/* Empty if there are none. The caller frees `list.items`. */
wg_cuts_t wg_cuts_load(wg_shelf_t shelf);
/* Drops the former splits that end as a part goes from one place to the next. False if none. */
bool wg_cuts_pass(wg_cuts_t *cuts, wg_cursor_t from, wg_cursor_t to);

void wg_spool_note(wg_shelf_t shelf, bool waits);

/* Before the parts of one scatter are made: brings their marks and cuts to this plan, which begins
 * where the furthest part has got. True if the first part now owes a gap. A part that has come to
 * this node owes its own. */
bool wg_scatter_recut(wg_store_t *store, const wg_conduit_plan_t *const *parts, size_t count);
