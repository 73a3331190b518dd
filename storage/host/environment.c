#include "storage/host/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/text.h"

enum {
    FIRST_MAP_BYTES = 64 << 20,
    RESERVE_BYTES = 512 << 10,
    HEADROOM_BYTES = 96 << 10, /* Left for erasing, once the reserve is spent. */
    /* How often to clear the slots of dead readers, which pin pages, and renew the reserve. */
    UPKEEP_COMMITS = 64,
};

/* A 32-bit process has no room for more. */
#define MAP_MAX_BYTES (sizeof(size_t) < 8 ? (size_t)1 << 30 : SIZE_MAX / 4)

static bool is_structural(int code)
{
    return code == MDB_CORRUPTED || code == MDB_PAGE_NOTFOUND || code == MDB_INVALID ||
           code == MDB_VERSION_MISMATCH || code == MDB_CURSOR_FULL || code == MDB_PAGE_FULL ||
           code == MDB_INCOMPATIBLE;
}

static bool is_full(int code)
{
    return code == ENOSPC || code == EDQUOT || code == EFBIG || code == MDB_MAP_FULL;
}

/* Erasing takes pages too, so a full disk needs some space to give back. */
static void make_reserve(wg_environment_t *environment)
{
    wg_path_t path = wg_path(environment->folder.text, "reserve");
    if (!wg_path_exists(path.text) &&
        wg_folder_free_bytes(environment->folder.text) < 4 * RESERVE_BYTES)
        return;
    int fd = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    environment->has_reserve = posix_fallocate(fd, 0, RESERVE_BYTES) == 0;
    close(fd);
    if (!environment->has_reserve)
        unlink(path.text);
}

static bool spend_reserve(wg_environment_t *environment)
{
    bool had = environment->has_reserve;
    environment->has_reserve = false;
    return had && unlink(wg_path(environment->folder.text, "reserve").text) == 0;
}

static int open_database(wg_environment_t *environment)
{
    static const unsigned FLAGS[] = {[WG_ENVIRONMENT_WRITE] = 0,
                                     [WG_ENVIRONMENT_READ] = MDB_RDONLY,
                                     [WG_ENVIRONMENT_UNLOCKED] = MDB_RDONLY | MDB_NOLOCK};
    MDB_txn *txn;
    int code = mdb_env_create(&environment->env);
    if (!code) /* LMDB raises it to the size of what is there. */
        code = mdb_env_set_mapsize(environment->env, FIRST_MAP_BYTES);
    if (!code)
        code = mdb_env_open(environment->env, environment->folder.text,
                            FLAGS[environment->mode] | MDB_NOTLS, 0600);
    if (!code)
        code = mdb_txn_begin(environment->env, NULL, MDB_RDONLY, &txn);
    if (code == MDB_MAP_RESIZED && !(code = mdb_env_set_mapsize(environment->env, 0)))
        code = mdb_txn_begin(environment->env, NULL, MDB_RDONLY, &txn);
    if (code)
        return code;
    code = mdb_dbi_open(txn, NULL, 0, &environment->dbi);
    mdb_txn_abort(txn);
    return code;
}

wg_status_t wg_environment_open(wg_environment_t *environment, const char *folder,
                                wg_environment_mode_t mode, wg_error_t *error)
{
    *environment =
        (wg_environment_t){.mode = mode, .has_freed = true, .map_lock = PTHREAD_RWLOCK_INITIALIZER};
    WG_SET_TEXT(environment->folder.text, folder);
    if (mode == WG_ENVIRONMENT_WRITE)
        WG_TRY(wg_folder_make(folder, error));
    int code = open_database(environment);
    if (code) {
        mdb_env_close(environment->env);
        environment->env = NULL;
        return wg_fail(error, is_structural(code) ? WG_DAMAGED : WG_IO,
                       "cannot open the store in %s: %s", folder, mdb_strerror(code));
    }
    if (mode == WG_ENVIRONMENT_WRITE) {
        unlink(wg_path(folder, "clean").text);
        unlink(wg_path(folder, "suspect").text);
        make_reserve(environment);
        static const char *const FILES[] = {"data.mdb", "lock.mdb", "reserve"};
        for (size_t i = 0; i < WG_COUNT(FILES); i++)
            wg_file_follow_owner(wg_path(folder, FILES[i]).text, folder);
        wg_folder_sync(folder);
    }
    return WG_OK;
}

void wg_environment_close(wg_environment_t *environment)
{
    if (!environment->env)
        return;
    mdb_env_close(environment->env);
    environment->env = NULL;
    if (environment->mode == WG_ENVIRONMENT_WRITE && !environment->suspect)
        wg_store_note_clean(environment->folder.text);
}

static MDB_val val_of(wg_bytes_t bytes)
{
    return (MDB_val){bytes.size, (void *)bytes.data};
}

static int walk(MDB_cursor *cursor, wg_bytes_t from, wg_kv_visit_t *visit, void *context)
{
    MDB_val key = val_of(from), value;
    int code = mdb_cursor_get(cursor, &key, &value, from.size ? MDB_SET_RANGE : MDB_FIRST);
    for (; !code; code = mdb_cursor_get(cursor, &key, &value, MDB_NEXT)) {
        if (!key.mv_size || key.mv_size > WG_KV_KEY_MAX)
            return MDB_CORRUPTED;
        if (!visit(context, wg_bytes(key.mv_data, key.mv_size),
                   wg_bytes(value.mv_data, value.mv_size)))
            break;
    }
    return code == MDB_NOTFOUND ? 0 : code;
}

bool wg_environment_scan(wg_environment_t *environment, wg_bytes_t from, wg_kv_visit_t *visit,
                         void *context)
{
    MDB_txn *txn = NULL;
    MDB_cursor *cursor = NULL;
    pthread_rwlock_rdlock(&environment->map_lock);
    int code = mdb_txn_begin(environment->env, NULL, MDB_RDONLY, &txn);
    /* Only another process can have grown it, and then this one has a single thread. */
    while (code == MDB_MAP_RESIZED && !(code = mdb_env_set_mapsize(environment->env, 0)))
        code = mdb_txn_begin(environment->env, NULL, MDB_RDONLY, &txn);
    if (!code)
        code = mdb_cursor_open(txn, environment->dbi, &cursor);
    if (!code)
        code = walk(cursor, from, visit, context);
    mdb_cursor_close(cursor);
    mdb_txn_abort(txn);
    pthread_rwlock_unlock(&environment->map_lock);
    if (is_structural(code))
        environment->suspect = true;
    return code == 0;
}

static int apply(MDB_txn *native, MDB_dbi dbi, wg_bytes_t key, const wg_kv_change_t *change)
{
    MDB_val name = val_of(key), value = {wg_kv_stored_size(change), NULL};
    if (change->erase) {
        int code = mdb_del(native, dbi, &name, NULL);
        return code == MDB_NOTFOUND ? 0 : code;
    }
    int code = mdb_put(native, dbi, &name, &value, MDB_RESERVE);
    if (!code)
        wg_kv_store_value(key, change, value.mv_data);
    return code;
}

static int attempt(wg_environment_t *environment, const wg_kv_txn_t *txn)
{
    MDB_txn *native = NULL;
    int code = mdb_txn_begin(environment->env, NULL, 0, &native);
    for (size_t i = 0; i < txn->changes.count && !code; i++) {
        const wg_kv_change_t *change = &txn->changes.items[i];
        code = apply(native, environment->dbi, wg_kv_change_key(txn, change), change);
    }
    if (!code)
        return mdb_txn_commit(native);
    mdb_txn_abort(native);
    return code;
}

static bool grow_map(wg_environment_t *environment)
{
    MDB_envinfo info;
    mdb_env_info(environment->env, &info);
    if (info.me_mapsize >= MAP_MAX_BYTES)
        return false;
    pthread_rwlock_wrlock(&environment->map_lock);
    int code = mdb_env_set_mapsize(environment->env, WG_MIN(2 * info.me_mapsize, MAP_MAX_BYTES));
    if (code) /* LMDB has already given up the old map. */
        wg_panic(__FILE__, __LINE__, "the store's commit thread ran out of address space");
    pthread_rwlock_unlock(&environment->map_lock);
    return true;
}

typedef struct {
    uint64_t capacity_bytes;
    uint64_t unused_bytes; /* Of that, past LMDB's last page. */
    size_t page_bytes;
    int limit; /* The error for going past it. */
} space_t;

static space_t measure(const wg_environment_t *environment)
{
    MDB_envinfo info;
    MDB_stat totals;
    struct stat file = {0};
    struct rlimit limit = {RLIM_INFINITY};
    int fd = -1;
    mdb_env_info(environment->env, &info);
    mdb_env_stat(environment->env, &totals);
    mdb_env_get_fd(environment->env, &fd);
    fstat(fd, &file);
    getrlimit(RLIMIT_FSIZE, &limit);
    uint64_t free_bytes = WG_MIN(wg_folder_free_bytes(environment->folder.text), MAP_MAX_BYTES);
    uint64_t disk = (uint64_t)file.st_size + free_bytes;
    uint64_t capacity = WG_MIN(WG_MIN(disk, limit.rlim_cur), MAP_MAX_BYTES);
    uint64_t used = ((uint64_t)info.me_last_pgno + 1) * totals.ms_psize;
    return (space_t){capacity, capacity - WG_MIN(capacity, used), totals.ms_psize,
                     limit.rlim_cur < disk ? EFBIG : ENOSPC};
}

/* How far the unused space and the free pages together fall short of `bytes`. */
static uint64_t shortfall(const wg_environment_t *environment, const space_t *space, uint64_t bytes)
{
    MDB_txn *txn;
    MDB_cursor *cursor = NULL;
    MDB_val key, value;
    uint64_t found = space->unused_bytes;
    if (found >= bytes || mdb_txn_begin(environment->env, NULL, MDB_RDONLY, &txn) != 0)
        return 0;
    int code = mdb_cursor_open(txn, 0, &cursor);
    while (!code && found < bytes && !(code = mdb_cursor_get(cursor, &key, &value, MDB_NEXT))) {
        size_t count = 0;
        memcpy(&count, value.mv_data, WG_MIN(sizeof count, value.mv_size));
        found += (uint64_t)count * space->page_bytes;
    }
    mdb_cursor_close(cursor);
    mdb_txn_abort(txn);
    return bytes - WG_MIN(bytes, found);
}

/* LMDB reuses the pages that a commit freed only after one more. */
static bool release_freed_pages(wg_environment_t *environment)
{
    if (!environment->has_freed)
        return false;
    environment->has_freed = false;
    wg_kv_txn_t nothing = {0};
    wg_kv_put(&nothing, wg_text("~"), (wg_bytes_t){0});
    wg_kv_erase(&nothing, wg_text("~"));
    int code = attempt(environment, &nothing);
    wg_kv_txn_free(&nothing);
    return code == 0;
}

static int attempt_within_space(wg_environment_t *environment, wg_kv_txn_t *txn)
{
    space_t space = measure(environment);
    uint64_t needed = txn->bytes + (environment->has_reserve ? 0 : HEADROOM_BYTES);
    txn->capacity_bytes = space.capacity_bytes;
    txn->lacking_bytes = txn->frees ? 0 : shortfall(environment, &space, needed);
    if (txn->lacking_bytes)
        return space.limit;
    int code = attempt(environment, txn);
    /* LMDB reports a write that a full disk cut short as EIO. */
    return code == EIO && space.unused_bytes <= 2 * txn->bytes + RESERVE_BYTES ? space.limit : code;
}

void wg_environment_commit(wg_environment_t *environment, wg_kv_txn_t *txn)
{
    if (++environment->commits % UPKEEP_COMMITS == 0) {
        mdb_reader_check(environment->env, NULL);
        if (!environment->has_reserve)
            make_reserve(environment);
    }
    int code;
    do {
        code = attempt_within_space(environment, txn);
    } while ((code == MDB_MAP_FULL && grow_map(environment)) ||
             (is_full(code) && !txn->lacking_bytes && release_freed_pages(environment)) ||
             (is_full(code) && txn->frees && spend_reserve(environment)));
    environment->has_freed |= !code;

    /* No retry can mend these. The next start scans the store and salvages it. */
    if (is_structural(code) || code == MDB_PANIC)
        wg_panic(__FILE__, __LINE__, "the store's commit thread found the store damaged");
    txn->result.status = WG_OK;
    if (code)
        wg_fail(&txn->result, is_full(code) ? WG_FULL : WG_IO, "%s: %s", environment->folder.text,
                mdb_strerror(code));
}
