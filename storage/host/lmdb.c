/* Two threads serve the scheduler: one commits, and one reads history, so that a replay does not
 * wait behind a sync. */
#include "storage/host/lmdb.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "storage/host/salvage.h"

typedef struct {
    wg_kv_t kv;
    wg_environment_t environment;
    wg_watch_t watch;
    int event_fd;
    pthread_t threads[2];
    size_t thread_count;

    pthread_mutex_t mutex; /* Guards all that follows. */
    pthread_cond_t to_commit, to_fetch, quiet;
    wg_kv_txn_t *submitted, *committed;
    wg_list_t fetches, fetched;
    unsigned working;
    bool stopping;
} lmdb_t;

/* With the mutex held. */
static void finish_work(lmdb_t *lmdb)
{
    lmdb->working--;
    pthread_cond_signal(&lmdb->quiet);
    WG_ASSERT(eventfd_write(lmdb->event_fd, 1) == 0);
}

static void *run_commits(void *context)
{
    lmdb_t *lmdb = context;
    pthread_setname_np(pthread_self(), "wg-commit");
    pthread_mutex_lock(&lmdb->mutex);
    while (!lmdb->stopping) {
        wg_kv_txn_t *txn = lmdb->submitted;
        if (!txn) {
            pthread_cond_wait(&lmdb->to_commit, &lmdb->mutex);
            continue;
        }
        lmdb->submitted = NULL;
        lmdb->working++;
        pthread_mutex_unlock(&lmdb->mutex);
        wg_environment_commit(&lmdb->environment, txn);
        pthread_mutex_lock(&lmdb->mutex);
        lmdb->committed = txn;
        finish_work(lmdb);
    }
    pthread_mutex_unlock(&lmdb->mutex);
    return NULL;
}

static void *run_fetches(void *context)
{
    lmdb_t *lmdb = context;
    pthread_setname_np(pthread_self(), "wg-fetch");
    pthread_mutex_lock(&lmdb->mutex);
    while (!lmdb->stopping) {
        wg_kv_fetch_t *fetch = WG_OWNER(lmdb->fetches.first, wg_kv_fetch_t, link);
        if (!fetch) {
            pthread_cond_wait(&lmdb->to_fetch, &lmdb->mutex);
            continue;
        }
        wg_list_remove(&fetch->link);
        lmdb->working++;
        pthread_mutex_unlock(&lmdb->mutex);
        wg_kv_serve_fetch(&lmdb->kv, fetch);
        pthread_mutex_lock(&lmdb->mutex);
        wg_list_append(&lmdb->fetched, &fetch->link);
        finish_work(lmdb);
    }
    pthread_mutex_unlock(&lmdb->mutex);
    return NULL;
}

/* One at a time, since any `done` may abandon the rest. */
static void report(void *context, unsigned events)
{
    (void)events;
    lmdb_t *lmdb = context;
    eventfd_t count;
    eventfd_read(lmdb->event_fd, &count);
    for (;;) {
        pthread_mutex_lock(&lmdb->mutex);
        wg_kv_txn_t *txn = lmdb->committed;
        wg_kv_fetch_t *fetch = txn ? NULL : WG_OWNER(lmdb->fetched.first, wg_kv_fetch_t, link);
        lmdb->committed = NULL;
        if (fetch)
            wg_list_remove(&fetch->link);
        pthread_mutex_unlock(&lmdb->mutex);
        if (txn)
            txn->done(txn->context);
        else if (fetch)
            fetch->done(fetch->context);
        else
            return;
    }
}

static bool scan(wg_kv_t *kv, wg_bytes_t from, wg_kv_visit_t *visit, void *context)
{
    return wg_environment_scan(&((lmdb_t *)kv)->environment, from, visit, context);
}

static void commit(wg_kv_t *kv, wg_kv_txn_t *txn)
{
    lmdb_t *lmdb = (lmdb_t *)kv;
    pthread_mutex_lock(&lmdb->mutex);
    lmdb->submitted = txn;
    pthread_mutex_unlock(&lmdb->mutex);
    pthread_cond_signal(&lmdb->to_commit);
}

static void submit_fetch(wg_kv_t *kv, wg_kv_fetch_t *fetch)
{
    lmdb_t *lmdb = (lmdb_t *)kv;
    pthread_mutex_lock(&lmdb->mutex);
    wg_list_append(&lmdb->fetches, &fetch->link);
    pthread_mutex_unlock(&lmdb->mutex);
    pthread_cond_signal(&lmdb->to_fetch);
}

static void abandon(wg_kv_t *kv)
{
    lmdb_t *lmdb = (lmdb_t *)kv;
    pthread_mutex_lock(&lmdb->mutex);
    lmdb->submitted = NULL;
    while (lmdb->fetches.first)
        wg_list_remove(lmdb->fetches.first);
    while (lmdb->working)
        pthread_cond_wait(&lmdb->quiet, &lmdb->mutex);
    lmdb->committed = NULL;
    while (lmdb->fetched.first)
        wg_list_remove(lmdb->fetched.first);
    pthread_mutex_unlock(&lmdb->mutex);
}

static wg_status_t start_threads(lmdb_t *lmdb, wg_poller_t *poller, wg_error_t *error)
{
    lmdb->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (lmdb->event_fd < 0 ||
        !wg_watch_start(&lmdb->watch, poller, lmdb->event_fd, WG_READABLE, report, lmdb))
        return wg_fail(error, WG_IO, "cannot watch the store's threads: %s", strerror(errno));

    /* Signals are the scheduler's. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    void *(*const roles[])(void *) = {run_commits, run_fetches};
    int code = 0;
    for (size_t i = 0; i < WG_COUNT(roles) && !code; i++) {
        code = pthread_create(&lmdb->threads[i], NULL, roles[i], lmdb);
        lmdb->thread_count += !code;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code ? wg_fail(error, WG_IO, "cannot start the store's threads: %s", strerror(code))
                : WG_OK;
}

wg_status_t wg_lmdb_open(wg_poller_t *poller, const char *directory, wg_kv_t **out,
                         wg_error_t *error)
{
    WG_TRY(wg_salvage_if_needed(&poller->loop, directory, error));
    lmdb_t *lmdb = WG_NEW(lmdb_t);
    *lmdb = (lmdb_t){.kv = {scan, commit, submit_fetch, abandon},
                     .event_fd = -1,
                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                     .to_commit = PTHREAD_COND_INITIALIZER,
                     .to_fetch = PTHREAD_COND_INITIALIZER,
                     .quiet = PTHREAD_COND_INITIALIZER};
    wg_status_t status = wg_environment_open(&lmdb->environment, wg_path(directory, "store").text,
                                             WG_ENVIRONMENT_WRITE, error);
    if (status == WG_OK)
        status = start_threads(lmdb, poller, error);
    if (status != WG_OK) {
        wg_lmdb_close(&lmdb->kv);
        return status;
    }
    *out = &lmdb->kv;
    return WG_OK;
}

void wg_lmdb_close(wg_kv_t *kv)
{
    lmdb_t *lmdb = (lmdb_t *)kv;
    if (!lmdb)
        return;
    pthread_mutex_lock(&lmdb->mutex);
    lmdb->stopping = true;
    pthread_cond_signal(&lmdb->to_commit);
    pthread_cond_signal(&lmdb->to_fetch);
    pthread_mutex_unlock(&lmdb->mutex);
    for (size_t i = 0; i < lmdb->thread_count; i++)
        pthread_join(lmdb->threads[i], NULL);
    wg_watch_stop(&lmdb->watch);
    if (lmdb->event_fd >= 0)
        close(lmdb->event_fd);
    wg_environment_close(&lmdb->environment);
    free(lmdb);
}
