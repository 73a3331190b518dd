/* A pipe is a reliable, ordered byte stream: TCP, a Unix socket, TLS over another pipe, or the
 * simulator's. Sessions know no more than this about what carries them. */
#pragma once

#include "core/base/loop.h"
#include "core/model/route.h"

enum { WG_ADDRESS_SIZE = 128 };

/* The `uid` of a node on a pipe to itself. No user has it. */
#define WG_IN_PROCESS_UID (UINT32_MAX - 1)

typedef struct wg_pipe wg_pipe_t;

/* Who is at the other end, as the transport proves it. Set before the first bytes arrive. */
typedef struct {
    enum {
        WG_PEER_UNVERIFIED = 0,
        WG_PEER_LOCAL,  /* On the Unix socket, or in this process. */
        WG_PEER_CLIENT, /* Holds a client's certificate for `name`. */
        WG_PEER_NODE,   /* Holds the certificate of the node `name`. */
    } kind;
    char name[WG_NAME_SIZE];
    uint32_t uid; /* Of a local peer. */
} wg_identity_t;

/* Events never come from inside an operation. A handler may destroy the pipe. */
typedef struct {
    void (*received)(void *context, wg_bytes_t bytes);
    /* `queued` has fallen. */
    void (*drained)(void *context);
    /* The last event; also how a dial fails. The owner still destroys the pipe. */
    void (*closed)(void *context, const char *reason);
    /* Optional: where the handler would copy the next `*size` bytes, or NULL. A pipe may put them
     * there itself, and pass that place to `received`. */
    uint8_t *(*destination)(void *context, size_t *size);
} wg_pipe_events_t;

typedef struct {
    /* Always accepts, even before the pipe has connected. Retains `blob`, which holds `bytes`. */
    void (*write)(wg_pipe_t *pipe, wg_blob_t *blob, wg_bytes_t bytes);
    /* Bytes written that have not left yet. */
    size_t (*queued)(const wg_pipe_t *pipe);
    /* Asks that `received` stop, or resume. Not every transport can, so keep a limit too. */
    void (*pause)(wg_pipe_t *pipe, bool paused);
    /* Sends what it can without waiting, and closes. No event follows. */
    void (*destroy)(wg_pipe_t *pipe);
} wg_pipe_ops_t;

/* The first member of each implementation. The owner sets `events` and `context` at once. */
struct wg_pipe {
    const wg_pipe_ops_t *ops;
    const wg_pipe_events_t *events;
    void *context;
    wg_identity_t identity;
    char address[WG_ADDRESS_SIZE]; /* Of the other end. */
    /* How long the other end may be silent before it counts as gone; 0 for 10 s. */
    int64_t patience_ns;
};

/* The network that a node sees. Addresses are text, such as "10.0.0.2:7640". */
typedef struct wg_net {
    /* Never NULL: a failure is the pipe's `closed`. */
    wg_pipe_t *(*dial)(struct wg_net *net, const char *address);
    void (*send_datagram)(struct wg_net *net, const char *address, wg_bytes_t bytes);
    /* NULL in a mesh without credentials. Otherwise every pipe between nodes or from a remote
     * client goes through it, dialled or accepted; it returns the pipe to use in its place.
     * `node` is whom a dialler expects: NULL for any node. */
    wg_pipe_t *(*secure)(struct wg_net *net, wg_pipe_t *pipe, bool dialled, const char *node);
} wg_net_t;

/* Two ends of a pipe inside one loop. */
void wg_pipe_pair(wg_loop_t *loop, wg_pipe_t **a, wg_pipe_t **b);
