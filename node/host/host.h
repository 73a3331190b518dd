/* What a real node has beyond the simulated one: a data directory, sockets and signals. */
#pragma once

#include "links/host/network.h"
#include "links/limiter.h"
#include "node/host/logging.h"
#include "node/host/supervisor.h"
#include "node/node.h"

/* How a program that has a node inside it hears of its start, and stops it. */
typedef struct {
    int stop_fd; /* Becomes readable. */
    wg_callback_t *started;
    void *context;
} wg_embedding_t;

struct wg_host {
    wg_poller_t poller;
    const wg_arguments_t *arguments; /* Of `run`, whose flags override the file. */
    const char *data;                /* The directory. */
    char *file;                      /* The deployment file, or NULL. */
    int lock_fd;
    wg_kv_t *kv;
    wg_network_t network;
    wg_unix_listener_t *listener;
    struct wg_trust *trust; /* NULL in a mesh without credentials. */
    struct wg_beacon *beacon;
    wg_limiter_t connections, handshakes;
    wg_logger_t logger;
    wg_supervisor_t supervisor;
    /* Set by a service that adds to the file: reads it and swaps it in, in the host's place. */
    wg_status_t (*swap_in)(wg_node_t *node, const char *file, wg_error_t *error);
    wg_watch_t signals;
    const wg_embedding_t *embedding; /* NULL if the process is the node's own. */
    wg_node_t *node;                 /* NULL while services are first starting. */
};

/* Runs a node until SIGTERM or SIGINT. */
WG_NODISCARD wg_status_t wg_host_run(const wg_arguments_t *arguments, wg_error_t *error);
/* The same without touching the process's signals, limits or supervisor. */
WG_NODISCARD wg_status_t wg_host_run_embedded(const wg_arguments_t *arguments,
                                              const wg_embedding_t *embedding, wg_error_t *error);
/* Reads the deployment file again, or another in its place, and swaps it in. */
WG_NODISCARD wg_status_t wg_host_reload(wg_host_t *host, const char *file, wg_error_t *error);
/* Refuses to let anything of the node listen beyond loopback without credentials or --insecure. */
WG_NODISCARD wg_status_t wg_host_check_listen(const wg_host_t *host, const char *address,
                                              wg_error_t *error);
