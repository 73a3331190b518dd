/* A running conduit; see plan.h. conduit.c reads and writes, marks.c remembers, merge.c chooses
 * which record goes next, and rounds.c counts votes. */
#pragma once

#include "core/model/columns.h"
#include "mesh/streams.h"
#include "node/primitives/marks.h"

typedef struct wg_conduit wg_conduit_t;

typedef struct {
    wg_conduit_t *conduit;
    wg_reader_t *reader;
    uint64_t route_id;
    wg_queue_t ahead; /* The first is being read. */
    wg_records_t records;
    wg_record_t head; /* The next record, if `has_head`. */
    bool has_head, moved, from_scratch;
    uint64_t kept_until; /* The sequence number after the last record that was copied. */
    wg_progress_mark_t progress;
    int64_t heard_ns, newest_ns;
} wg_conduit_input_t;

struct wg_conduit {
    wg_conduit_plan_t plan;
    wg_mesh_t *mesh;
    wg_writer_t *writer;
    wg_builder_t builder;
    wg_buffer_t key, value;
    wg_task_t pump;
    size_t turn;              /* The input that a fair merge looks at first. */
    int64_t emitted_ns;       /* The latest time that a merge has passed. */
    wg_conduit_input_t *held; /* The input that a merge is waiting for, or NULL. */
    struct wg_rounds *rounds;
    wg_cuts_t cuts;     /* Of a scatter's part. */
    bool noted_backlog; /* In this run, and since the last receipt for all of its spool. */
    struct wg_receipts *receipts;
    wg_conduit_input_t inputs[];
};

/* It goes on where `former`, which may be NULL, has got in the same inputs. */
wg_conduit_t *wg_conduit_create(wg_mesh_t *mesh, const wg_conduit_plan_t *plan,
                                const wg_conduit_t *former);
void wg_conduit_destroy(wg_conduit_t *conduit);
size_t wg_conduit_buffered(const wg_conduit_t *conduit);
/* WG_NO_TIME if the head has lost its time, so that it waits for nothing. */
int64_t wg_conduit_head_time(const wg_conduit_input_t *input);

/* For one that writes a spool; see receipts.h. */
void wg_conduit_note_backlog(wg_conduit_t *conduit, bool waits);
/* A key of the conduit's own in the store, valid until the next. */
wg_bytes_t wg_conduit_key(wg_conduit_t *conduit, const char *folder, wg_bytes_t name);
/* Where an input's head is. */
wg_address_t wg_conduit_address(const wg_conduit_input_t *input);
/* A field of an input's head. False if the payload is not of its schema. */
bool wg_conduit_field(const wg_conduit_input_t *input, const char *name, wg_type_t *type,
                      wg_value_t *value);

/* The input whose head goes next, or NULL to wait. It may take the heads before `*until_ns`, and
 * adds `*taints` to them. */
wg_conduit_input_t *wg_merge_choose(wg_conduit_t *conduit, int64_t *until_ns, wg_taints_t *taints);
/* What the output may promise, or WG_NO_TIME. */
int64_t wg_merge_watermark(const wg_conduit_t *conduit);
/* When an input next becomes idle, or WG_NEVER. */
int64_t wg_merge_due(const wg_conduit_t *conduit);

struct wg_rounds *wg_rounds_create(wg_conduit_t *conduit);
void wg_rounds_destroy(struct wg_rounds *rounds);
/* Counts the input's head. */
void wg_rounds_vote(struct wg_rounds *rounds, const wg_conduit_input_t *input);
/* Adds the verdicts that are ready to the conduit's builder, and returns when next to look. */
int64_t wg_rounds_conclude(struct wg_rounds *rounds);
size_t wg_rounds_open(const struct wg_rounds *rounds);
