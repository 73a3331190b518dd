/* A store on either backend, with one log whose records can be told from their offsets. */
#pragma once

#include "core/base/host/files.h"
#include "storage/host/lmdb.h"
#include "storage/log.h"
#include "storage/memory_kv.h"

enum { WG_RIG_MEMORY, WG_RIG_LMDB, WG_RIG_BACKENDS };
enum { WG_RIG_EPOCH = 7, WG_RIG_INCARNATION = 99, WG_RIG_RECORD_BYTES = 64 };

typedef struct {
    wg_poller_t poller; /* With a disk in memory, only its loop is used, under virtual time. */
    wg_loop_t *loop;
    wg_memory_kv_t *disk; /* NULL for LMDB. */
    wg_path_t directory;
    wg_kv_t *kv;
    wg_store_t *store;
    wg_store_spec_t store_spec;
    wg_log_spec_t log_spec;
    wg_log_t *log;
} wg_rig_t;

/* What reading a whole span gave. Every record was checked. */
typedef struct {
    uint64_t records, gaps[WG_GAP_CAUSES];
    wg_cursor_t first_damaged;
    uint64_t first_damaged_count;
} wg_rig_tally_t;

/* Starts it too. */
wg_rig_t *wg_rig_create(int backend, wg_log_spec_t log_spec);
void wg_rig_destroy(wg_rig_t *rig);
/* Loses what is not committed. */
void wg_rig_stop(wg_rig_t *rig);
void wg_rig_start(wg_rig_t *rig);
void wg_rig_restart(wg_rig_t *rig);

void wg_rig_step(wg_rig_t *rig);
/* In virtual time only. */
void wg_rig_pass(wg_rig_t *rig, int64_t ns);
/* Until all that is staged is durable, and the eviction that follows too. */
void wg_rig_sync(wg_rig_t *rig);
/* A callback that sets the bool that it is given. */
void wg_rig_set_flag(void *flag);

/* The log of `read.raw.rig.sensor.nNUMBER`, with a span. The rig's own is number 0. */
wg_log_t *wg_rig_log(wg_rig_t *rig, unsigned number);
wg_batch_t *wg_rig_batch(wg_rig_t *rig, wg_cursor_t at, uint64_t count);
void wg_rig_append(wg_rig_t *rig, wg_log_t *log, uint64_t count);
wg_span_t wg_rig_last_span(const wg_log_t *log);
/* Reads from `from` up to the end of its span, which must all be durable. */
wg_rig_tally_t wg_rig_read(wg_rig_t *rig, wg_log_t *log, wg_cursor_t from);
