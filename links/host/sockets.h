/* Pipes on plain descriptors, for clients. */
#pragma once

#include "core/base/host/poller.h"
#include "links/pipe.h"

typedef void wg_accept_t(void *context, wg_pipe_t *pipe);

/* Takes a connected or connecting stream socket. */
wg_pipe_t *wg_fd_pipe(wg_poller_t *poller, int fd, const char *address);
/* A pipe whose only event is `closed`, with that reason. */
wg_pipe_t *wg_failed_pipe(wg_poller_t *poller, const char *address, const char *reason);
/* Neither returns NULL: a failure is the pipe's `closed`. wg_tcp_dial may wait for a name to
 * resolve, so it is for clients. */
wg_pipe_t *wg_unix_dial(wg_poller_t *poller, const char *path);
wg_pipe_t *wg_tcp_dial(wg_poller_t *poller, const char *address);

typedef struct wg_unix_listener wg_unix_listener_t;

/* Replaces a socket left at `path`, so lock its directory first. The path may be of any length. */
WG_NODISCARD wg_status_t wg_unix_listen(wg_poller_t *poller, const char *path, wg_accept_t *accept,
                                        void *context, wg_unix_listener_t **out, wg_error_t *error);
void wg_unix_listener_destroy(wg_unix_listener_t *listener);
