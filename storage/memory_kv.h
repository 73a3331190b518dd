/* A disk in memory, with faults, for the simulator and unit tests. It outlives the nodes that use
 * it. Destroying a store is a power cut: a commit lands halfway through its delay and is reported
 * at the end, so one in progress is either lost whole or kept without the node having known. */
#pragma once

#include "storage/kv.h"

typedef struct wg_memory_kv wg_memory_kv_t;

/* Zero is a perfect disk. */
typedef struct {
    int64_t commit_ns, fetch_ns; /* How long each takes. */
    uint64_t capacity_bytes;     /* A commit that grows it past this fails as full; 0 is none. */
    bool failing;                /* Every commit fails with WG_IO. */
} wg_memory_faults_t;

wg_memory_kv_t *wg_memory_kv_create(void);
/* Accepts NULL. */
void wg_memory_kv_destroy(wg_memory_kv_t *disk);

/* The backend to give wg_store_open, for one store at a time. */
wg_kv_t *wg_memory_kv_attach(wg_memory_kv_t *disk, wg_loop_t *loop);

/* May be changed at any time. */
wg_memory_faults_t *wg_memory_kv_faults(wg_memory_kv_t *disk);
/* Flips the stored bit that `random` picks among the values whose key begins with `prefix`: "" for
 * any, "c" for compacted records, "v" for named values (see layout.h). False if there is none. */
bool wg_memory_kv_flip(wg_memory_kv_t *disk, const char *prefix, uint64_t random);
/* Empties it. No store may be open on it. */
void wg_memory_kv_wipe(wg_memory_kv_t *disk);

typedef struct {
    uint64_t bytes;            /* Of the keys and values that it holds. */
    uint64_t commits, changes; /* That have landed since it was made. */
} wg_memory_usage_t;

wg_memory_usage_t wg_memory_kv_usage(const wg_memory_kv_t *disk);
