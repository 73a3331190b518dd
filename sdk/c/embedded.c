#include <wiregraph/embedded.h>

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "node/host/host.h"

struct wg_embedded {
    wg_arguments_t arguments;
    wg_embedding_t embedding;
    pthread_t thread;
    bool has_thread, running;
    sem_t decided; /* Posted when it is running, or has failed to start. */
    wg_error_t error;
};

static void on_started(void *context)
{
    wg_embedded_t *node = context;
    node->running = true;
    sem_post(&node->decided);
}

static void *run(void *context)
{
    wg_embedded_t *node = context;
    if (wg_host_run_embedded(&node->arguments, &node->embedding, &node->error) != WG_OK)
        sem_post(&node->decided);
    return NULL;
}

/* Its threads block every signal, so that the program's own get them. */
static wg_status_t start_thread(wg_embedded_t *node, wg_error_t *error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure =
        node->embedding.stop_fd < 0 ? errno : pthread_create(&node->thread, NULL, run, node);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return wg_fail(error, WG_IO, "cannot start the node's thread: %s", strerror(failure));
    node->has_thread = true;
    while (sem_wait(&node->decided) != 0)
        continue;
    return node->running ? WG_OK : wg_fail(error, node->error.status, "%s", node->error.message);
}

wg_status_t wg_embedded_start(const wg_embedded_spec_t *spec, wg_embedded_t **out,
                              wg_error_t *error)
{
    if (!spec->data)
        return wg_fail(error, WG_INVALID, "a node needs a data directory");
    wg_embedded_t *node = WG_NEW(wg_embedded_t);
    wg_arguments_t *arguments = &node->arguments;
    const char *const options[][2] = {{"data", spec->data},          {"file", spec->file},
                                      {"node", spec->node},          {"listen", spec->listen},
                                      {"join", spec->join},          {"http", spec->http},
                                      {"log-level", spec->log_level}};
    for (size_t i = 0; i < WG_COUNT(options); i++)
        wg_arguments_set(arguments, options[i][0], options[i][1]);
    arguments->data = wg_option(arguments, "data");
    if (spec->file)
        WG_PUSH(arguments->operands, wg_option(arguments, "file"));
    sem_init(&node->decided, 0, 0);
    node->embedding = (wg_embedding_t){eventfd(0, EFD_CLOEXEC), on_started, node};
    wg_status_t status = start_thread(node, error);
    if (status == WG_OK)
        *out = node;
    else
        wg_embedded_stop(node);
    return status;
}

void wg_embedded_stop(wg_embedded_t *node)
{
    if (!node)
        return;
    if (node->has_thread) {
        eventfd_write(node->embedding.stop_fd, 1);
        pthread_join(node->thread, NULL);
    }
    if (node->embedding.stop_fd >= 0)
        close(node->embedding.stop_fd);
    sem_destroy(&node->decided);
    wg_arguments_clear(&node->arguments);
    free(node);
}
