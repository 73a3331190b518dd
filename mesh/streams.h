/* Reading and writing any route of the mesh, wherever its owner is. The specs and states are
 * those of channel.h, and so is the rule for `changed`. */
#pragma once

#include "mesh/mesh.h"

typedef struct wg_reader wg_reader_t;
typedef struct wg_writer wg_writer_t;

/* Makes this node the owner of a route, or the keeper of a copy if `retention.copies` names it;
 * any other route is only noted in the catalog. Declaring again replaces the descriptor and keeps
 * records, readers and writers. */
void wg_mesh_declare(wg_mesh_t *mesh, const wg_descriptor_t *descriptor);
/* Undoes that. Its readers and writers wait for a new owner; retained history stays. */
void wg_mesh_undeclare(wg_mesh_t *mesh, const wg_route_t *name);
/* Of a route that this node declared or has open; else NULL. */
const wg_descriptor_t *wg_mesh_descriptor(wg_mesh_t *mesh, const wg_route_t *name);

/* A reader of a retained route sees a record once its owner has synced it, and reads at its own
 * pace. A reader of an unretained one holds its publishers back, for `flow.stall_ns` at most. */
wg_reader_t *wg_reader_open(wg_mesh_t *mesh, const wg_read_spec_t *spec);
/* Hands over the next batch or gap. After NULL, `changed` says when to ask again. */
wg_batch_t *wg_reader_next(wg_reader_t *reader);
const wg_read_state_t *wg_reader_state(const wg_reader_t *reader);
/* Accepts NULL. */
void wg_reader_close(wg_reader_t *reader);

wg_writer_t *wg_writer_open(wg_mesh_t *mesh, const wg_write_spec_t *spec);
/* After false, `changed` says when to ask again. */
bool wg_writer_has_room(wg_writer_t *writer);
/* Takes an unshared batch, or a gap of count 1, and stamps its origin and sequence. It stamps
 * the ingest time too, unless `origin.clock` is set.
 *
 * A source that cannot wait may write without room. Past 16 MiB waiting, records are dropped
 * and a gap record takes their place.
 *
 * On the owner, a batch written with room is staged before this returns, so it commits together
 * with whatever the caller puts in the store before the turn ends. */
void wg_writer_write(wg_writer_t *writer, wg_batch_t *batch);
/* The same, but the owner stages it even without room: for a part of a whole that must commit
 * together. The caller waits for room between wholes. */
void wg_writer_write_now(wg_writer_t *writer, wg_batch_t *batch);
/* On the owner, stages what waits, even without room. */
void wg_writer_flush(wg_writer_t *writer);
/* Before a stop: stages what waits in the writers of this node's parts, for the routes it owns. */
void wg_mesh_flush_writers(wg_mesh_t *mesh);
/* For a part that keeps nothing over a restart: writes a gap if this node holds the route, and all
 * of its records are from an earlier run. Returns whether it did. */
bool wg_writer_mark_restart(wg_writer_t *writer);
/* For a source that cannot be told of a refusal: closes a writer that has failed, and returns a
 * new one, which has written a gap for the refused record and those behind it. */
wg_writer_t *wg_writer_renew(wg_writer_t *failed);
/* Promises that no later record has an earlier logical time. */
void wg_writer_watermark(wg_writer_t *writer, int64_t logical_ns);
const wg_write_state_t *wg_writer_state(const wg_writer_t *writer);
/* Drops what has not reached the owner. On the owner, a gap record stands for it. Accepts NULL. */
void wg_writer_close(wg_writer_t *writer);

/* Why a writer fails. It is told that all before the refused record was taken: what the hook
 * passes on, and what it has left out. */
typedef struct {
    wg_error_t error;
    uint64_t left_out;
    /* A batch's sequence numbers have no holes, so a hook that may leave records out puts
     * here each unbroken run of the others, in place of returning them. */
    wg_queue_t runs;
} wg_refusal_t;

/* Takes a batch of records and returns it, another of no more records, or NULL; the batch is
 * acknowledged in each case. To refuse a record it fills `error`, and stops there. */
typedef wg_batch_t *wg_admit_t(void *context, wg_batch_t *batch, wg_refusal_t *refusal);

/* The order of a route's hooks. Only one of the third place may leave records out, and none after
 * it may refuse one, so that middleware never remembers a record that its publisher sends again. */
typedef enum {
    WG_HOOK_FRAMING, /* Before records are checked against the route's descriptor. */
    WG_HOOK_GATE,
    WG_HOOK_MIDDLEWARE,
    WG_HOOK_TALLY,
    WG_HOOK_ENCODING,
} wg_hook_place_t;

typedef struct {
    wg_hook_place_t place;
    wg_admit_t *admit;
    void *context;
    wg_link_t link;
} wg_hook_t;

/* On the owner, passes every batch through the hook before it is ordered. Borrows it. */
void wg_mesh_hook(wg_mesh_t *mesh, const wg_route_t *name, wg_hook_t *hook);
/* Does nothing to one that is not hooked. */
void wg_mesh_unhook(wg_hook_t *hook);
/* While held, an owned route has no room for any writer. */
void wg_mesh_hold(wg_mesh_t *mesh, const wg_route_t *name, bool held);
/* Declares a route here for this run and later ones, as publishing to an unknown one does. */
WG_NODISCARD wg_status_t wg_mesh_adopt(wg_mesh_t *mesh, const wg_descriptor_t *descriptor,
                                       wg_error_t *error);
/* Undeclares a route for good: its readers and writers on this node fail with `why`. */
void wg_mesh_retire(wg_mesh_t *mesh, const wg_route_t *name, const wg_error_t *why);
/* Replaces an alias of a declared route by that route. */
void wg_mesh_unalias(wg_mesh_t *mesh, wg_route_t *name);

/* What this node knows of a route that it owns, copies, reads or writes. */
typedef struct {
    const wg_route_t *route;
    const wg_descriptor_t *descriptor; /* May be NULL. */
    bool owned, copied;
    wg_cursor_t first, end;        /* Of what is held here. */
    uint64_t records, bytes, gaps; /* Since this node started. */
    uint64_t memory_bytes, stored_bytes;
    wg_taints_t taints;            /* Of its batches since this node started. */
    int64_t last_ns, watermark_ns; /* When a record last came; each may be WG_NO_TIME. */
    size_t readers, writers;
    size_t followers; /* The readers that go on past the present end. */
} wg_route_facts_t;

/* One reader or writer on this node, which may stand for a client or another node. */
typedef struct {
    const wg_route_t *route;
    bool writes;
    const char *name;
    const wg_caller_t *caller; /* NULL for a part of this node. */
    uint64_t records, dropped;
    uint64_t lag; /* Records that it has yet to take, or to have settled. */
    bool lossy, stalled;
    bool blocked; /* A writer without room, or a reader that holds writers back. */
    int64_t credit_records, credit_bytes; /* Left on its link; negative is debt. */
    uint64_t granted_bytes, waits;
    int64_t opened_ns, waited_ns;
} wg_party_facts_t;

/* The visitors must not open or close anything. False if this node knows nothing of the route. */
bool wg_mesh_route_facts(wg_mesh_t *mesh, const wg_route_t *name, wg_route_facts_t *facts);
/* Whether this node holds the route, and its present epoch has had a record. */
bool wg_mesh_route_begun(wg_mesh_t *mesh, const wg_route_t *name);
void wg_mesh_each_route(wg_mesh_t *mesh,
                        void (*visit)(void *context, const wg_route_facts_t *facts), void *context);
void wg_mesh_each_party(wg_mesh_t *mesh,
                        void (*visit)(void *context, const wg_party_facts_t *facts), void *context);
/* Runs `task` whenever a route's count of readers changes, for a source that
 * works only while it is read. NULL stops that. */
void wg_mesh_watch_demand(wg_mesh_t *mesh, const wg_route_t *name, wg_task_t *task);
