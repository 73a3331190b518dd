/* One LMDB folder, used synchronously. */
#pragma once

#include <lmdb.h>
#include <pthread.h>

#include "core/base/host/files.h"
#include "storage/host/notes.h"
#include "storage/kv.h"

typedef enum {
    WG_ENVIRONMENT_WRITE,    /* Makes it if need be. */
    WG_ENVIRONMENT_READ,     /* Beside a node that may be running. */
    WG_ENVIRONMENT_UNLOCKED, /* Reads one that nobody writes, and changes no file. */
} wg_environment_mode_t;

/* Zero is closed. */
typedef struct {
    MDB_env *env;
    MDB_dbi dbi;
    wg_path_t folder;
    wg_environment_mode_t mode;
    pthread_rwlock_t map_lock; /* Held for writing while the map is resized. */
    _Atomic bool suspect;      /* LMDB has complained of its own structure. */
    bool has_reserve;
    bool has_freed; /* The last commit may have freed pages that the next cannot use. */
    uint64_t commits;
} wg_environment_t;

/* WG_DAMAGED if the file is not one that LMDB can use. */
WG_NODISCARD wg_status_t wg_environment_open(wg_environment_t *environment, const char *folder,
                                             wg_environment_mode_t mode, wg_error_t *error);
/* After writing, leaves the note that wg_store_is_clean looks for. */
void wg_environment_close(wg_environment_t *environment);

/* As in wg_kv_t. Any thread may scan, and one at a time commit. */
bool wg_environment_scan(wg_environment_t *environment, wg_bytes_t from, wg_kv_visit_t *visit,
                         void *context);
void wg_environment_commit(wg_environment_t *environment, wg_kv_txn_t *txn);
