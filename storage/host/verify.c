#include "storage/host/verify.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/text.h"
#include "core/base/varint.h"
#include "storage/host/pages.h"
#include "storage/layout.h"

/* Processor time that one value may take: a damaged page can send LMDB round in circles. */
enum { STEP_SECONDS = 20 };

/* Shared with the child, and all that is left of it if it crashes. */
typedef struct {
    const char *folder;
    wg_environment_mode_t mode;
    wg_verdict_t verdict;
    wg_error_t error;    /* Of something other than damage. */
    wg_buffer_t reached; /* The last sound key. */
    unsigned steps;
    bool disordered;
} job_t;

static void allow_time(void)
{
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = STEP_SECONDS}, NULL);
}

static bool visit(void *context, wg_bytes_t key, wg_bytes_t stored)
{
    job_t *job = context;
    if (++job->steps % 256 == 0)
        allow_time();
    job->disordered = wg_kv_compare(key, wg_buffer_bytes(&job->reached)) <= 0;
    wg_bytes_t value;
    if (job->disordered || !wg_kv_check(key, stored, &value)) {
        /* An empty value is one that an earlier salvage gave up on. */
        job->verdict.bad_values += !job->disordered && stored.size;
        return !job->disordered;
    }
    job->verdict.values++;
    job->verdict.bytes += key.size + stored.size;
    if (key.size == 1 && key.data[0] == WG_KEY_FORMAT)
        wg_varint_take(&value, &job->verdict.format);
    job->reached.size = 0;
    wg_buffer_append(&job->reached, key.data, key.size);
    return true;
}

static size_t pages_of(MDB_txn *txn, MDB_dbi tree)
{
    MDB_stat totals = {0};
    mdb_stat(txn, tree, &totals);
    return totals.ms_branch_pages + totals.ms_leaf_pages + totals.ms_overflow_pages;
}

/* Free pages are not reached by any scan, but a commit trusts their list, and takes new ones from
 * where the header says that the file ends. */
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
    enum { HEADER_PAGES = 2 };
    size_t pages = code ? 0 : HEADER_PAGES + pages_of(txn, 0) + pages_of(txn, source->dbi);
    if (!code)
        code = mdb_cursor_open(txn, 0, &cursor);
    while (!code && !(code = mdb_cursor_get(cursor, &key, &value, MDB_NEXT))) {
        size_t count = SIZE_MAX, page, previous = info.me_last_pgno + 1;
        if (value.mv_size >= sizeof count)
            memcpy(&count, value.mv_data, sizeof count);
        if (count >= value.mv_size / sizeof count)
            code = MDB_CORRUPTED;
        pages += count;
        for (size_t i = 1; !code && i <= count; i++, previous = page) {
            memcpy(&page, (const char *)value.mv_data + i * sizeof page, sizeof page);
            if (page < 2 || page >= previous)
                code = MDB_CORRUPTED;
        }
    }
    mdb_cursor_close(cursor);
    mdb_txn_abort(txn);
    return code == MDB_NOTFOUND &&
           (source->mode != WG_ENVIRONMENT_UNLOCKED || pages == info.me_last_pgno + 1);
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
    wg_error_t error;
    /* A running node may be caught between the two headers. */
    if (job->mode == WG_ENVIRONMENT_UNLOCKED &&
        !wg_pages_headers_agree(wg_path(job->folder, "data.mdb").text))
        return;
    if (wg_environment_open(&source, job->folder, job->mode, &error) != WG_OK) {
        if (error.status != WG_DAMAGED)
            job->error = error;
        return;
    }
    job->verdict.broken = !wg_environment_scan(&source, (wg_bytes_t){0}, visit, job) ||
                          job->disordered || !count_matches(&source, job->steps) ||
                          !free_list_is_sound(&source);
}

static wg_status_t run_child(job_t *job, wg_error_t *error)
{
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

wg_status_t wg_store_verify(const char *folder, wg_environment_mode_t mode, wg_verdict_t *verdict,
                            wg_error_t *error)
{
    job_t *job = mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    WG_ASSERT(job != MAP_FAILED);
    *job = (job_t){folder, mode, .verdict.broken = true};
    wg_status_t status = run_child(job, error);
    *verdict = job->verdict;
    munmap(job, sizeof *job);
    return status;
}
