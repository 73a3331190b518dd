/* A command's connection to a node: the local one through DATA/node.sock, or the one at --at. */
#pragma once

#include "core/base/host/poller.h"
#include "links/channel.h"
#include "node/host/command.h"
#include "proto/message.h"

/* The options of every command that sets `client`. */
extern const wg_option_t wg_client_options[];

typedef struct {
    wg_poller_t poller;
    wg_channel_t *channel; /* Dials again by itself, and resumes its streams. */
    const wg_arguments_t *arguments;
    const char *address; /* Of a remote node, or NULL. */
    char *socket_path;
    struct wg_client_tls *tls; /* For a remote node, if the data directory has credentials. */
    bool connected;            /* Has a session at present. */
    bool reached;              /* Has had one. */
    int64_t lost_ns;           /* When it last lost one. */
    bool interrupted;          /* See wg_client_catch_signals. */
    wg_watch_t signals;
} wg_client_t;

/* Makes the poller and the channel, which dials when it is first used. `client` must not move.
 * Close it only after success. */
WG_NODISCARD wg_status_t wg_client_open(wg_client_t *client, const wg_arguments_t *arguments,
                                        wg_error_t *error);
/* Close its streams first. */
void wg_client_close(wg_client_t *client);

/* From now on SIGINT and SIGTERM set `interrupted` instead of ending the process. */
void wg_client_catch_signals(wg_client_t *client);

/* Waits until something happens or until `deadline_ns`, on the poller's clock. Fails if the node
 * could never be reached; losing it later is only reported on standard error. */
WG_NODISCARD wg_status_t wg_client_step(wg_client_t *client, int64_t deadline_ns,
                                        wg_error_t *error);

/* Calls a service and waits for its reply, which is appended to `reply` unless that is NULL.
 * A timeout of 0 is 30 s. */
WG_NODISCARD wg_status_t wg_client_call(wg_client_t *client, const char *service, wg_bytes_t body,
                                        int64_t timeout_ns, wg_buffer_t *reply, wg_error_t *error);
/* The same with protobuf-c messages. `*reply` is of `reply_type`, and lives in `arena`. */
WG_NODISCARD wg_status_t wg_client_ask(wg_client_t *client, const char *service,
                                       const void *request, int64_t timeout_ns,
                                       const ProtobufCMessageDescriptor *reply_type,
                                       wg_arena_t *arena, void **reply, wg_error_t *error);
