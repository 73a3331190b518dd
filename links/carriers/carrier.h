/* A carrier is one attempt at a link to a device or a node: a tty, a socket, a GATT connection,
 * or middleware around another carrier. Unlike a pipe it may lose things, and it queues next to
 * nothing, so that a command cannot grow old inside it. */
#pragma once

#include "links/carriers/classes.h"

typedef struct wg_carrier wg_carrier_t;

typedef enum {
    WG_CARRIER_OPENED,
    WG_CARRIER_WRITABLE, /* After a refused `send`. */
    WG_CARRIER_LOST,     /* The peer has gone, and the carrier waits for the next. */
    WG_CARRIER_FAILED,   /* For good: destroy it. */
    WG_CARRIER_ABSENT,   /* The same, because there is no such device at present. */
} wg_carrier_event_t;

/* Events never come from inside an operation. A handler may send, but not destroy the carrier. */
typedef struct {
    void (*changed)(void *context, wg_carrier_event_t event, const char *reason);
    /* One datagram, or any piece of a stream. */
    void (*received)(void *context, wg_bytes_t bytes);
} wg_carrier_events_t;

typedef struct {
    /* Takes all of it or, for want of room, none. */
    bool (*send)(wg_carrier_t *carrier, wg_bytes_t bytes);
    /* Optional: what was sent last must not be delivered after this time. If it is still on this
     * host then, it is dropped, even at the price of the connection. */
    void (*limit)(wg_carrier_t *carrier, int64_t deadline_ns);
    void (*destroy)(wg_carrier_t *carrier);
} wg_carrier_ops_t;

/* The first member of each implementation. The owner sets `events` and `context` at once. */
struct wg_carrier {
    const wg_carrier_ops_t *ops;
    const wg_carrier_events_t *events;
    void *context;
    bool datagrams;
    size_t mtu; /* The most that one `send` may take. */
    /* During `received`, of UDP: the sender's address. A handler that finds it to be a stranger
     * says so, and later datagrams go where they went before. */
    wg_bytes_t sender;
    bool stranger;
};

static inline void wg_carrier_tell(wg_carrier_t *carrier, wg_carrier_event_t event,
                                   const char *reason)
{
    carrier->events->changed(carrier->context, event, reason);
}

static inline void wg_carrier_limit(wg_carrier_t *carrier, int64_t deadline_ns)
{
    if (carrier->ops->limit && deadline_ns != WG_NEVER)
        carrier->ops->limit(carrier, deadline_ns);
}

/* Accepts NULL. */
static inline void wg_carrier_destroy(wg_carrier_t *carrier)
{
    if (carrier)
        carrier->ops->destroy(carrier);
}

/* One end of the channel `spec->path`, which opens when another end of that name is in `ends`. */
wg_carrier_t *wg_in_process_carrier(wg_loop_t *loop, wg_list_t *ends, const wg_link_spec_t *spec);

/* Middleware. Each takes over `inner`, and counts under `label`, such as `device="gps"`. */

/* Datagrams through a KISS modem, within the radio's airtime budget. */
wg_carrier_t *wg_radio_carrier(wg_loop_t *loop, wg_carrier_t *inner, const wg_link_spec_t *spec,
                               const char *label);

enum { WG_FRAMED_MAX_BYTES = 4096 };

/* Messages once and in order, by wiregraph/arq.h. It is open while it has a session. */
wg_carrier_t *wg_framed_carrier(wg_loop_t *loop, wg_carrier_t *inner, const wg_link_spec_t *spec,
                                const char *label);
