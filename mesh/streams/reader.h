/* The inside of a reader. It takes batches from one source: a home, or else a feed. */
#pragma once

#include "mesh/streams/feed.h"
#include "mesh/streams/home.h"
#include "mesh/streams/repair.h"

struct wg_reader {
    wg_party_t party;
    wg_read_spec_t spec;
    wg_read_state_t state;
    wg_place_t place;
    wg_seen_t seen;
    bool started; /* `state.cursor` is valid. */
    wg_feed_t *feed;

    wg_home_t *home;
    wg_log_read_t *read;
    wg_queue_t history;
    wg_repair_t *repair;
    bool finding, was_seated;
    unsigned gaps_passed; /* On the way back to the last record. */
    wg_gap_t first_gap;   /* Given before anything else, for `first_gap_count` offsets. */
    uint64_t first_gap_count;
};

/* For a visitor. Both are borrowed. */
wg_reader_t *wg_reader_open_for(wg_mesh_t *mesh, const wg_read_spec_t *spec,
                                const wg_caller_t *caller, const wg_credit_t *credit);
/* Leaves its source, and looks for another at the next turn. */
void wg_reader_detach(wg_reader_t *reader);
/* Ends it, with an error unless `status` is WG_OK. */
void wg_reader_finish(wg_reader_t *reader, wg_status_t status, const char *format, ...)
    WG_PRINTF(3);

/* Finds where a reader on a home starts, if that can be known yet. */
void wg_history_start(wg_reader_t *reader);
/* Its next batch, which may begin before the cursor; or NULL. */
wg_batch_t *wg_history_next(wg_reader_t *reader);
/* The gap from the cursor up to where an unretained tail begins. */
wg_batch_t *wg_history_gap(wg_reader_t *reader, wg_gap_cause_t cause);
