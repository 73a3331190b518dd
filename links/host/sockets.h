/* Pipes on plain descriptors. */
#pragma once

#include "core/base/host/poller.h"
#include "links/host/address.h"
#include "links/pipe.h"

/* A connection between nodes ends once what it sent has gone unacknowledged for this long. */
enum { WG_UNACKNOWLEDGED_MS = 30000 };

typedef void wg_accept_t(void *context, wg_pipe_t *pipe);

/* Takes a connected or connecting stream socket. */
wg_pipe_t *wg_fd_pipe(wg_poller_t *poller, int fd, const char *address);
/* Gives a connected or connecting stream socket. WG_UNAVAILABLE asks to be called again. */
typedef wg_status_t wg_fd_opener_t(void *context, const char *address, int *fd, wg_error_t *error);
/* A pipe that takes writes before it has its socket. */
wg_pipe_t *wg_deferred_pipe(wg_poller_t *poller, const char *address, wg_fd_opener_t *open,
                            void *context);
/* A pipe whose only event is `closed`, with that reason. */
wg_pipe_t *wg_failed_pipe(wg_poller_t *poller, const char *address, const char *reason);
/* Neither returns NULL: a failure is the pipe's `closed`. wg_tcp_dial may wait for a name to
 * resolve, so it is for clients. */
wg_pipe_t *wg_unix_dial(wg_poller_t *poller, const char *path);
wg_pipe_t *wg_tcp_dial(wg_poller_t *poller, const char *address);
/* The same without waiting; `resolver` must outlive the pipe. It is not a ZeroMQ socket, whose
 * thread would cost a wake-up each way, and a copy of all that is read. */
wg_pipe_t *wg_node_dial(wg_poller_t *poller, wg_dns_t *resolver, const char *address);

typedef struct wg_unix_listener wg_unix_listener_t;

/* Replaces a socket left at `path`, so lock its directory first. The path may be of any length. */
WG_NODISCARD wg_status_t wg_unix_listen(wg_poller_t *poller, const char *path, wg_accept_t *accept,
                                        void *context, wg_unix_listener_t **out, wg_error_t *error);
void wg_unix_listener_destroy(wg_unix_listener_t *listener);
