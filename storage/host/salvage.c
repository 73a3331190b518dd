#include "storage/host/salvage.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/text.h"
#include "core/base/varint.h"
#include "storage/layout.h"

enum {
    COPY_BYTES = 4 << 20,
    /* Processor time that one value may take: a damaged page can send LMDB round in circles. */
    STEP_SECONDS = 20,
    ATTEMPTS_MAX = 4096,
};

typedef struct {
    uint8_t data[WG_KV_KEY_MAX + 1];
    size_t size;
} place_t;

/* Shared with a child, and all that is left of it if it crashes. */
typedef struct {
    wg_path_t folder, target;
    wg_environment_mode_t mode;
    wg_verdict_t verdict;
    wg_error_t error; /* Of something other than damage. */
    bool opened, finished;
    place_t from;    /* Where to start. */
    place_t reached; /* The last key read. */
    place_t saved;   /* The last key that the target has committed. */
    place_t until;   /* If set, stop after this key, because reading on would crash. */
} job_t;

typedef struct {
    job_t *job;
    wg_environment_t target;
    wg_kv_txn_t txn;
    bool disordered;
    unsigned steps;
} walk_t;

static wg_bytes_t bytes_of(const place_t *place)
{
    return wg_bytes(place->data, place->size);
}

static void allow_time(void)
{
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = STEP_SECONDS}, NULL);
}

static bool flush(walk_t *walk)
{
    /* Opened late, since most children of a salvage find nothing. */
    if (walk->txn.changes.count && !walk->target.env &&
        wg_environment_open(&walk->target, walk->job->target.text, WG_ENVIRONMENT_WRITE,
                            &walk->job->error) != WG_OK)
        return false;
    if (walk->txn.changes.count)
        wg_environment_commit(&walk->target, &walk->txn);
    wg_kv_truncate(&walk->txn, 0);
    if (walk->txn.result.status != WG_OK) {
        walk->job->error = walk->txn.result;
        return false;
    }
    walk->job->saved = walk->job->reached;
    return true;
}

static bool visit(void *context, wg_bytes_t key, wg_bytes_t stored)
{
    walk_t *walk = context;
    job_t *job = walk->job;
    if (++walk->steps % 256 == 0)
        allow_time();
    if (wg_kv_compare(key, bytes_of(&job->reached)) <= 0) {
        walk->disordered = true;
        return false;
    }
    wg_bytes_t value;
    bool sound = wg_kv_check(key, stored, &value);
    job->verdict.values += sound;
    job->verdict.bytes += sound ? key.size + stored.size : 0;
    /* An empty value is one that an earlier salvage gave up on. */
    job->verdict.bad_values += !sound && stored.size;
    if (sound && key.size == 1 && key.data[0] == WG_KEY_FORMAT)
        wg_varint_take(&(wg_bytes_t){value.data, value.size}, &job->verdict.format);
    if (job->target.text[0] && sound)
        wg_kv_put(&walk->txn, key, value);
    else if (job->target.text[0] && key.data[0] == WG_KEY_VALUE)
        wg_kv_put_lost(&walk->txn, key);
    /* A key that failed its checksum may itself be wrong, and says nothing of the order. */
    if (sound) {
        memcpy(job->reached.data, key.data, key.size);
        job->reached.size = key.size;
    }
    if (job->until.size && wg_bytes_equal(key, bytes_of(&job->until)))
        return false;
    return walk->txn.bytes < COPY_BYTES || flush(walk);
}

/* Free pages are not reached by any scan, but a commit trusts their list. */
static bool free_list_is_sound(wg_environment_t *source)
{
    MDB_txn *txn = NULL;
    MDB_cursor *cursor = NULL;
    MDB_val key, value;
    MDB_envinfo info;
    int code = mdb_txn_begin(source->env, NULL, MDB_RDONLY, &txn);
    if (code == MDB_MAP_RESIZED)
        return true; /* A running node is using the list this moment. */
    mdb_env_info(source->env, &info);
    if (!code)
        code = mdb_cursor_open(txn, 0, &cursor);
    while (!code && !(code = mdb_cursor_get(cursor, &key, &value, MDB_NEXT))) {
        size_t count = SIZE_MAX, page, previous = info.me_last_pgno + 1;
        if (value.mv_size >= sizeof count)
            memcpy(&count, value.mv_data, sizeof count);
        if (count >= value.mv_size / sizeof count)
            code = MDB_CORRUPTED;
        for (size_t i = 1; !code && i <= count; i++, previous = page) {
            memcpy(&page, (const char *)value.mv_data + i * sizeof page, sizeof page);
            if (page < 2 || page >= previous)
                code = MDB_CORRUPTED;
        }
    }
    mdb_cursor_close(cursor);
    mdb_txn_abort(txn);
    return code == MDB_NOTFOUND;
}

/* A damaged page can also hide its keys without a word. */
static bool count_matches(wg_environment_t *source, unsigned steps)
{
    MDB_stat totals;
    return source->mode != WG_ENVIRONMENT_UNLOCKED ||
           (mdb_env_stat(source->env, &totals) == 0 && (unsigned)totals.ms_entries == steps);
}

static void work(job_t *job)
{
    wg_environment_t source;
    walk_t walk = {.job = job};
    wg_error_t error;
    if (wg_environment_open(&source, job->folder.text, job->mode, &error) != WG_OK) {
        if (error.status != WG_DAMAGED)
            job->error = error;
        return;
    }
    job->opened = true;
    bool copying = job->target.text[0];
    bool whole = wg_environment_scan(&source, bytes_of(&job->from), visit, &walk);
    if (copying && !flush(&walk))
        return;
    job->finished =
        whole && !walk.disordered && !job->until.size &&
        (copying || (count_matches(&source, walk.steps) && free_list_is_sound(&source)));
}

static wg_status_t run_child(job_t *job, wg_error_t *error)
{
    job->opened = job->finished = false;
    pid_t child = fork();
    if (child < 0)
        return wg_fail(error, WG_IO, "cannot start the store's check: %s", strerror(errno));
    if (child == 0) {
        /* A crash here is an answer, not an event: no core, no report. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_DUMPABLE, 0);
        dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
        signal(SIGSEGV, SIG_DFL);
        signal(SIGBUS, SIG_DFL);
        allow_time();
        work(job);
        _exit(0);
    }
    int how = 0;
    while (waitpid(child, &how, 0) < 0 && errno == EINTR)
        continue;
    int cause = WIFSIGNALED(how) ? WTERMSIG(how) : 0;
    if (cause == SIGKILL || cause == SIGTERM || cause == SIGINT || cause == SIGHUP)
        return wg_fail(error, WG_UNAVAILABLE, "the store's check was stopped: %s",
                       strsignal(cause));
    return job->error.status ? wg_fail(error, job->error.status, "%s", job->error.message) : WG_OK;
}

static job_t *create_job(const char *folder, wg_environment_mode_t mode)
{
    job_t *job = mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    WG_ASSERT(job != MAP_FAILED);
    WG_SET_TEXT(job->folder.text, folder);
    job->mode = mode;
    return job;
}

wg_status_t wg_store_verify(const char *folder, wg_environment_mode_t mode, wg_verdict_t *verdict,
                            wg_error_t *error)
{
    job_t *job = create_job(folder, mode);
    wg_status_t status = run_child(job, error);
    *verdict = job->verdict;
    verdict->broken = !job->finished;
    munmap(job, sizeof *job);
    return status;
}

/* The next place to try after an unreadable one: the next value of the key's last byte, and of an
 * earlier byte after a few misses. Within a log, all offsets below 2^40 are tried.
 * False past the last key. */
static bool step_over(place_t *place, unsigned misses)
{
    enum { TRIES_PER_BYTE = 8, OFFSET_BYTES = 7, UNUSED_BYTES = 3 };
    if (place->data[0] == WG_KEY_CHUNK && place->size > WG_CHUNK_PREFIX_BYTES + UNUSED_BYTES)
        place->size = WG_MIN(place->size, WG_CHUNK_PREFIX_BYTES + OFFSET_BYTES);
    else if (misses % TRIES_PER_BYTE == 0 && place->size > 1)
        place->size--;
    while (place->size && place->data[place->size - 1] == UINT8_MAX)
        place->size--;
    if (place->size)
        place->data[place->size - 1]++;
    return place->size > 0;
}

/* Copies run after run of readable keys, seeking past whatever stops a child. */
static wg_status_t copy_readable(job_t *job, wg_error_t *error)
{
    unsigned misses = 0;
    for (int attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
        place_t before = job->saved;
        WG_TRY(run_child(job, error));
        if (job->finished || !job->opened)
            break;
        bool repeat =
            !job->until.size && !wg_bytes_equal(bytes_of(&job->reached), bytes_of(&job->saved));
        bool advanced = !wg_bytes_equal(bytes_of(&before), bytes_of(&job->saved));
        /* What a child read and did not live to commit is read again, stopping short of the crash.
         */
        job->until = repeat ? job->reached : (place_t){0};
        job->reached = job->saved;
        if (advanced) {
            job->from = job->saved;
            job->from.data[job->from.size] = 0;
            job->from.size += job->from.size < WG_KV_KEY_MAX;
            misses = 0;
        } else if (!repeat && !job->from.size) {
            job->from = (place_t){{WG_KEY_CHUNK}, 1};
        } else if (!repeat && !step_over(&job->from, misses++)) {
            break;
        }
    }
    return WG_OK;
}

wg_status_t wg_store_put_in_doubt(const char *folder, wg_error_t *error)
{
    wg_environment_t environment;
    WG_TRY(wg_environment_open(&environment, folder, WG_ENVIRONMENT_WRITE, error));
    wg_kv_txn_t txn = {0};
    wg_key_t key = wg_key_of(WG_KEY_DOUBT);
    wg_kv_put(&txn, wg_key_bytes(&key), (wg_bytes_t){0});
    wg_environment_commit(&environment, &txn);
    wg_environment_close(&environment);
    wg_error_t result = txn.result;
    wg_kv_txn_free(&txn);
    return result.status ? wg_fail(error, result.status, "%s", result.message) : WG_OK;
}

static wg_status_t move(const char *from, const char *to, wg_error_t *error)
{
    return rename(from, to) == 0
               ? WG_OK
               : wg_fail(error, WG_IO, "cannot rename %s to %s: %s", from, to, strerror(errno));
}

wg_status_t wg_store_replace(const char *directory, const char *kind, wg_path_t *aside,
                             wg_error_t *error)
{
    wg_path_t store = wg_path(directory, "store");
    aside->text[0] = '\0';
    if (wg_path_exists(store.text)) {
        for (unsigned number = 1; !aside->text[0] || wg_path_exists(aside->text); number++)
            snprintf(aside->text, sizeof aside->text, "%s.%s.%u", store.text, kind, number);
        WG_TRY(move(store.text, aside->text, error));
    }
    WG_TRY(move(wg_path(directory, WG_NEW_STORE).text, store.text, error));
    wg_folder_sync(directory);
    return WG_OK;
}

static wg_status_t salvage(wg_loop_t *loop, const char *directory, wg_error_t *error)
{
    job_t *job = create_job(wg_path(directory, "store").text, WG_ENVIRONMENT_UNLOCKED);
    wg_path_t target = job->target = wg_path(directory, WG_NEW_STORE), aside;
    wg_folder_remove(target.text);
    /* First, while there is room: a disk that fills up ends the copy but not the node. */
    wg_status_t status = wg_store_put_in_doubt(target.text, error);
    if (status == WG_OK)
        status = copy_readable(job, error);
    munmap(job, sizeof *job);
    if (status == WG_FULL && wg_path_exists(wg_path(target.text, "data.mdb").text))
        wg_log(loop, WG_LOG_ERROR, "the disk has no room for all that could be salvaged");
    else if (status != WG_OK)
        return wg_error_wrap(error, status, "salvaging the damaged store");

    wg_environment_note_clean(target.text);
    struct stat saved = {0};
    stat(wg_path(target.text, "data.mdb").text, &saved);
    WG_TRY(wg_store_replace(directory, "damaged", &aside, error));
    ++*wg_counter(loop, "store_salvages_total");
    wg_log(loop, WG_LOG_ERROR, "the store was damaged: it is set aside as %s, and %s was salvaged",
           aside.text, wg_size_text((uint64_t)saved.st_size).text);
    return WG_OK;
}

wg_status_t wg_salvage_if_needed(wg_loop_t *loop, const char *directory, wg_error_t *error)
{
    wg_path_t store = wg_path(directory, "store"), fresh = wg_path(directory, WG_NEW_STORE);
    /* The power failed between the two renames of wg_store_replace. */
    if (!wg_path_exists(store.text) && wg_environment_is_clean(fresh.text))
        WG_TRY(move(fresh.text, store.text, error));
    struct stat file;
    if (stat(wg_path(store.text, "data.mdb").text, &file) != 0 || file.st_size == 0 ||
        wg_environment_is_clean(store.text))
        return WG_OK;

    wg_verdict_t verdict;
    WG_TRY(wg_store_verify(store.text, WG_ENVIRONMENT_UNLOCKED, &verdict, error));
    /* A newer format is wg_store_open's to refuse, untouched. */
    if (verdict.format > WG_STORE_FORMAT || (!verdict.broken && !verdict.bad_values))
        return WG_OK;
    return salvage(loop, directory, error);
}
