#include "node/host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mesh/membership.h"
#include "node/host/load.h"
#include "storage/host/lmdb.h"

#define DEFAULT_LISTEN "127.0.0.1:7640"
#define DRAIN_NS WG_SECONDS(10)
#define FAREWELL_NS WG_MS(20) /* For the last acks and the word of leaving to go out. */

static void print_log(void *context, wg_log_level_t level, const char *message)
{
    static const char *const levels[] = {"debug", "info", "warning", "error"};
    int64_t utc_ns = wg_loop_utc(context);
    if (level > WG_LOG_DEBUG)
        fprintf(stderr, "%s %s: %s\n", utc_ns == WG_NO_TIME ? "-" : wg_utc_text(utc_ns).text,
                levels[level], message);
}

static void make_directories(const char *directory)
{
    char *path = wg_strdup(directory);
    for (char *slash = path; *path && (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(path, 0755);
        *slash = '/';
    }
    free(path);
}

static wg_status_t lock_data(wg_host_t *host, wg_error_t *error)
{
    make_directories(host->data);
    wg_buffer_t path = {0};
    wg_buffer_printf(&path, "%s/node.lock", host->data);
    if (mkdir(host->data, 0750) == 0 || errno == EEXIST)
        host->lock_fd = open(wg_buffer_text(&path), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    wg_status_t status = WG_OK;
    if (host->lock_fd < 0)
        status = wg_fail(error, WG_IO,
                         "cannot write to the data directory %s: %s; choose another with --data",
                         host->data, strerror(errno));
    else if (flock(host->lock_fd, LOCK_EX | LOCK_NB) != 0)
        status = wg_fail(error, WG_CONFLICT,
                         "another node is running on the data directory %s; give this one its own "
                         "with --data",
                         host->data);
    wg_buffer_free(&path);
    return status;
}

static wg_status_t choose_name(const wg_host_t *host, const wg_deployment_t *deployment,
                               const char **name, wg_error_t *error)
{
    *name = wg_option(host->arguments, "node");
    if (!*name && deployment->nodes.count == 1)
        *name = deployment->nodes.items[0].name;
    if (!*name)
        return wg_fail(error, WG_INVALID, "say which node this is, with --node NAME");
    WG_TRY(wg_name_check("the node", *name, error));
    if (!deployment->nodes.count || wg_deployment_node(deployment, *name))
        return WG_OK;
    wg_buffer_t names = {0};
    for (size_t i = 0; i < deployment->nodes.count; i++)
        wg_buffer_printf(&names, "%s%s", i ? ", " : "", deployment->nodes.items[i].name);
    wg_fail(error, WG_INVALID, "%s has no node %s; its nodes are %s", host->file, *name,
            wg_buffer_text(&names));
    wg_buffer_free(&names);
    return WG_INVALID;
}

/* NULL for a node that only dials out. */
static const char *choose_listen(const wg_host_t *host, const wg_planned_node_t *planned)
{
    const char *listen = wg_option(host->arguments, "listen");
    listen = listen ? listen : planned ? planned->listen : DEFAULT_LISTEN;
    return listen[0] && strcmp(listen, "none") != 0 ? listen : NULL;
}

static wg_status_t check_seeds(const wg_host_t *host, wg_error_t *error)
{
    const char *seed;
    for (size_t i = 0; (seed = wg_option_at(host->arguments, "join", i)); i++) {
        wg_endpoint_t endpoint;
        if (wg_endpoint_resolve(seed, true, &endpoint, error) == WG_INVALID)
            return wg_error_wrap(error, WG_INVALID, "--join");
    }
    return WG_OK;
}

wg_status_t wg_host_reload(wg_host_t *host, const char *file, wg_error_t *error)
{
    file = file ? file : host->file;
    if (!file)
        return wg_fail(error, WG_INVALID, "the node was started without a file; name one");
    wg_deployment_t *deployment = NULL;
    wg_status_t status = wg_deployment_load(file, &deployment, error);
    if (status == WG_OK) {
        status = wg_node_reload(host->node, deployment, error);
        wg_deployment_release(deployment);
    }
    if (status != WG_OK) {
        wg_log(&host->poller.loop, WG_LOG_WARNING, "not reloaded: %s", error->message);
        return status;
    }
    char *kept = wg_strdup(file);
    free(host->file);
    host->file = kept;
    wg_log(&host->poller.loop, WG_LOG_INFO, "reloaded %s", kept);
    return WG_OK;
}

static void on_signal(void *context, unsigned events)
{
    (void)events;
    wg_host_t *host = context;
    struct signalfd_siginfo info;
    wg_error_t error;
    if (read(host->signals.fd, &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_signo != SIGHUP)
        host->poller.stopped = true;
    else if (!host->poller.stopped && wg_host_reload(host, NULL, &error) != WG_OK)
        ++*wg_counter(&host->poller.loop, "reloads_refused_total");
}

/* Before any thread starts, so that each inherits the mask. */
static void prepare_process(wg_host_t *host)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    wg_watch_start(&host->signals, &host->poller,
                   signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), WG_READABLE, on_signal,
                   host);

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    wg_memory_tune();
}

static void on_pipe(void *context, wg_pipe_t *pipe)
{
    wg_mesh_accept(((wg_host_t *)context)->node->mesh, pipe);
}

static void on_datagram(void *context, const char *from, wg_bytes_t bytes)
{
    wg_mesh_datagram(((wg_host_t *)context)->node->mesh, from, bytes);
}

static wg_status_t listen_locally(wg_host_t *host, wg_error_t *error)
{
    wg_buffer_t path = {0};
    wg_buffer_printf(&path, "%s/node.sock", host->data);
    wg_status_t status =
        wg_unix_listen(&host->poller, wg_buffer_text(&path), on_pipe, host, &host->listener, error);
    wg_buffer_free(&path);
    return status;
}

static wg_status_t start(wg_host_t *host, wg_deployment_t *deployment, wg_error_t *error)
{
    wg_loop_t *loop = &host->poller.loop;
    const char *name;
    WG_TRY(choose_name(host, deployment, &name, error));
    WG_TRY(check_seeds(host, error));
    const char *listen = choose_listen(host, wg_deployment_node(deployment, name));
    WG_TRY(lock_data(host, error));
    prepare_process(host);
    WG_TRY(wg_lmdb_open(&host->poller, host->data, &host->kv, error));
    WG_TRY(wg_network_open(&host->network, &host->poller, listen, error));
    host->network.accept = on_pipe;
    host->network.datagram = on_datagram;
    host->network.context = host;

    loop->now_ns = wg_monotonic_ns();
    WG_TRY(wg_node_create(&(wg_node_spec_t){loop, &host->network.net, host->kv, host, deployment,
                                            name, listen ? host->network.address : NULL},
                          &host->node, error));
    const char *seed;
    for (size_t i = 0; (seed = wg_option_at(host->arguments, "join", i)); i++)
        wg_membership_seed(host->node->mesh->membership, seed);
    WG_TRY(listen_locally(host, error));
    if (listen)
        wg_log(loop, WG_LOG_INFO, "node %s is running, and listens on %s", name,
               host->network.address);
    else
        wg_log(loop, WG_LOG_INFO, "node %s is running, and only dials out", name);
    return WG_OK;
}

static void drain(wg_host_t *host)
{
    wg_loop_t *loop = &host->poller.loop;
    wg_node_drain(host->node);
    for (int64_t until_ns = loop->now_ns + DRAIN_NS;
         !wg_node_drained(host->node) && loop->now_ns < until_ns;)
        wg_poller_step(&host->poller, until_ns);
    for (int64_t until_ns = loop->now_ns + FAREWELL_NS; loop->now_ns < until_ns;)
        wg_poller_step(&host->poller, until_ns);
    wg_log(loop, WG_LOG_INFO, "node %s has stopped", host->node->mesh->node);
}

static void clear(wg_host_t *host)
{
    if (host->listener)
        wg_unix_listener_destroy(host->listener);
    wg_node_destroy(host->node);
    wg_network_close(&host->network);
    wg_lmdb_close(host->kv);
    if (host->signals.poller) {
        wg_watch_stop(&host->signals);
        close(host->signals.fd);
    }
    if (host->lock_fd >= 0)
        close(host->lock_fd);
    free(host->file);
    wg_poller_clear(&host->poller);
}

wg_status_t wg_host_run(const wg_arguments_t *arguments, wg_error_t *error)
{
    wg_host_t host = {.arguments = arguments, .data = arguments->data, .lock_fd = -1};
    WG_TRY(wg_poller_init(&host.poller, error));
    host.poller.loop.log = print_log;
    host.poller.loop.log_context = &host.poller.loop;
    host.file = wg_operand(arguments, 0) ? wg_strdup(wg_operand(arguments, 0)) : NULL;

    wg_deployment_t *deployment = NULL;
    wg_status_t status = wg_deployment_load(host.file, &deployment, error);
    if (status == WG_OK) {
        status = start(&host, deployment, error);
        wg_deployment_release(deployment);
    }
    if (status == WG_OK) {
        wg_poller_run(&host.poller);
        drain(&host);
    }
    clear(&host);
    return status;
}
