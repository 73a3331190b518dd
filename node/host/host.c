#include "node/host/host.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mesh/membership.h"
#include "node/host/beacon.h"
#include "node/host/launch.h"
#include "node/host/load.h"
#include "node/host/security/trust.h"
#include "node/security/policy.h"
#include "storage/host/lmdb.h"

#define DRAIN_NS WG_SECONDS(10)
#define FAREWELL_NS WG_MS(20) /* For the last acks and the word of leaving to go out. */

extern const wg_service_t wg_guard_service;

static const wg_policy_t *policy_of(const wg_host_t *host)
{
    return wg_deployment_config(host->node->deployment, &wg_guard_service);
}

/* A node that keeps to loopback has nothing to do with the LAN. */
static void review_beacon(wg_host_t *host)
{
    const wg_endpoint_t *listener = host->network.listener ? &host->network.endpoint : NULL;
    bool wanted = policy_of(host)->beacons &&
                  (host->trust || wg_flag(host->arguments, "insecure")) &&
                  !(listener && wg_endpoint_is_loopback(listener));
    if (!wanted) {
        wg_beacon_destroy(host->beacon);
        host->beacon = NULL;
    } else if (!host->beacon) {
        const uint8_t *keys =
            host->trust ? wg_trust_credentials(host->trust)->roll.signed_roll->keys.data : NULL;
        host->beacon = wg_beacon_create(&host->poller, host->node->mesh, listener,
                                        keys ? keys + WG_BEACON_KEY_AT : NULL);
    }
}

static wg_status_t swap_in(wg_node_t *node, const char *file, wg_error_t *error)
{
    wg_deployment_t *deployment = NULL;
    WG_TRY(wg_deployment_load(file, &deployment, error));
    wg_status_t status = wg_node_reload(node, deployment, error);
    wg_deployment_release(deployment);
    return status;
}

wg_status_t wg_host_reload(wg_host_t *host, const char *file, wg_error_t *error)
{
    file = file ? file : host->file;
    if (!file)
        return wg_fail(error, WG_INVALID, "the node was started without a file; name one");
    wg_status_t status = (host->swap_in ? host->swap_in : swap_in)(host->node, file, error);
    if (status != WG_OK) {
        wg_log(&host->poller.loop, WG_LOG_WARNING, "not reloaded: %s", error->message);
        return status;
    }
    char *kept = wg_strdup(file);
    free(host->file);
    host->file = kept;
    review_beacon(host);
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
    signal(SIGXFSZ, SIG_IGN); /* A limit on the size of files is then a full disk. */
    wg_memory_tune();
}

static void on_stop(void *context, unsigned events)
{
    (void)events;
    wg_host_t *host = context;
    host->poller.stopped = true;
    wg_watch_stop(&host->signals);
}

static void on_local_pipe(void *context, wg_pipe_t *pipe)
{
    wg_mesh_accept(((wg_host_t *)context)->node->mesh, pipe);
}

/* NULL if the connection may go on; otherwise what it has too many of. */
static const char *excess_of(wg_host_t *host, wg_bytes_t source)
{
    enum { SOURCES_AT_FULL_RATE = 4 };
    const wg_policy_t *policy = policy_of(host);
    int64_t now_ns = host->poller.loop.now_ns;
    uint32_t handshakes = policy->handshakes_per_second;
    if (!wg_limiter_allows(&host->connections, source, policy->connections_per_second, now_ns))
        return "connection";
    if (host->trust && !(wg_limiter_allows(&host->handshakes, source, handshakes, now_ns) &&
                         wg_limiter_allows(&host->handshakes, wg_text("all"),
                                           SOURCES_AT_FULL_RATE * handshakes, now_ns)))
        return "handshake";
    return NULL;
}

static void on_pipe(void *context, wg_pipe_t *pipe)
{
    wg_host_t *host = context;
    const char *excess = excess_of(host, wg_text(pipe->address));
    if (excess) {
        ++*wg_counter(&host->poller.loop, "rate_limited_total{what=\"%s\"}", excess);
        pipe->ops->destroy(pipe);
    } else {
        wg_mesh_accept(host->node->mesh, pipe);
    }
}

static void on_datagram(void *context, const char *from, wg_bytes_t bytes)
{
    wg_host_t *host = context;
    if (host->trust)
        wg_trust_datagram(host->trust, from, bytes);
    else
        wg_mesh_datagram(host->node->mesh, from, bytes);
}

static wg_status_t listen_locally(wg_host_t *host, wg_error_t *error)
{
    wg_path_t path = wg_path(host->data, "node.sock");
    WG_TRY(wg_unix_listen(&host->poller, path.text, on_local_pipe, host, &host->listener, error));
    chmod(path.text, 0660); /* The node's group may connect, and the guard decides the rest. */
    return WG_OK;
}

static void seed(wg_host_t *host, const wg_launch_t *launch)
{
    wg_membership_t *membership = host->node->mesh->membership;
    const char *address;
    for (size_t i = 0; (address = wg_option_at(host->arguments, "join", i)); i++)
        wg_membership_seed(membership, address);
    if (launch->founder[0])
        wg_membership_seed(membership, launch->founder);
}

static wg_status_t start(wg_host_t *host, wg_deployment_t *deployment, wg_error_t *error)
{
    wg_loop_t *loop = &host->poller.loop;
    wg_launch_t launch;
    char address[WG_ADDRESS_SIZE];
    WG_TRY(wg_launch_prepare(host, deployment, &launch, error));
    if (host->embedding)
        wg_watch_start(&host->signals, &host->poller, host->embedding->stop_fd, WG_READABLE,
                       on_stop, host);
    else
        prepare_process(host);
    WG_TRY(wg_lmdb_open(&host->poller, host->data, &host->kv, error));
    WG_TRY(wg_network_open(&host->network, &host->poller, launch.listen, error));
    if (launch.listen)
        WG_TRY(
            wg_launch_address(host, wg_deployment_node(deployment, launch.name), address, error));
    host->network.accept = on_pipe;
    host->network.datagram = on_datagram;
    host->network.context = host;

    loop->now_ns = wg_monotonic_ns();
    wg_net_t *net = host->trust ? wg_trust_net(host->trust) : &host->network.net;
    WG_TRY(wg_node_create(&(wg_node_spec_t){loop, net, host->kv, host, deployment, launch.name,
                                            launch.listen ? address : NULL},
                          &host->node, error));
    if (host->trust)
        wg_trust_attach(host->trust, host->node->mesh);
    seed(host, &launch);
    review_beacon(host);
    WG_TRY(listen_locally(host, error));
    const char *manner = host->trust ? " with credentials" : "";
    if (launch.listen)
        wg_log(loop, WG_LOG_INFO, "node %s is running%s, and listens on %s", launch.name, manner,
               address);
    else
        wg_log(loop, WG_LOG_INFO, "node %s is running%s, and only dials out", launch.name, manner);
    if (host->embedding)
        host->embedding->started(host->embedding->context);
    else
        wg_supervisor_start(&host->supervisor, loop);
    return WG_OK;
}

static void drain(wg_host_t *host)
{
    wg_loop_t *loop = &host->poller.loop;
    if (!host->embedding)
        wg_supervisor_tell("STOPPING=1");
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
    wg_supervisor_stop(&host->supervisor);
    wg_beacon_destroy(host->beacon);
    wg_trust_detach(host->trust);
    wg_node_destroy(host->node);
    wg_trust_close(host->trust);
    wg_limiter_clear(&host->connections);
    wg_limiter_clear(&host->handshakes);
    wg_network_close(&host->network);
    wg_lmdb_close(host->kv);
    if (host->signals.poller) {
        wg_watch_stop(&host->signals);
        if (!host->embedding)
            close(host->signals.fd);
    }
    if (host->lock_fd >= 0)
        close(host->lock_fd);
    free(host->file);
    wg_logger_stop(&host->logger);
    wg_poller_clear(&host->poller);
}

wg_status_t wg_host_run(const wg_arguments_t *arguments, wg_error_t *error)
{
    return wg_host_run_embedded(arguments, NULL, error);
}

wg_status_t wg_host_run_embedded(const wg_arguments_t *arguments, const wg_embedding_t *embedding,
                                 wg_error_t *error)
{
    wg_host_t host = {
        .arguments = arguments, .data = arguments->data, .lock_fd = -1, .embedding = embedding};
    WG_TRY(wg_poller_init(&host.poller, error));
    host.file = wg_operand(arguments, 0) ? wg_strdup(wg_operand(arguments, 0)) : NULL;

    wg_deployment_t *deployment = NULL;
    wg_status_t status = wg_logger_start(&host.logger, &host.poller.loop, arguments, error);
    if (status == WG_OK)
        status = wg_deployment_load(host.file, &deployment, error);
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
