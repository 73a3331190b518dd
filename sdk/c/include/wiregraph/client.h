/* A client of a node. It reconnects and resumes by itself, with no hole and no duplicate.
 *
 * There is no thread: a connection works only inside these calls. Use it, its senders and its
 * receivers from one thread at a time. A timeout of WG_FOREVER waits without limit. */
#ifndef WIREGRAPH_CLIENT_H
#define WIREGRAPH_CLIENT_H

#include <wiregraph/schema.h>
#include <wiregraph/taint.h>

#define WG_FOREVER INT64_MAX

typedef struct wg_connection wg_connection_t;
typedef struct wg_sender wg_sender_t;
typedef struct wg_receiver wg_receiver_t;

/* A route with the fields that the program expects; `wiregraph gen c` writes these. With no fields,
 * records are bytes whatever the route's schema. */
typedef struct {
    wg_route_t route;
    const wg_field_t *fields;
    size_t field_count;
} wg_read_port_t;

typedef struct {
    wg_route_t route;
    const wg_field_t *fields;
    size_t field_count;
} wg_write_port_t;

/* For a route that is known only when the program runs, as "read.raw.engine.coolant.temp". */
WG_API WG_NODISCARD wg_status_t wg_route_from_text(const char *text, wg_route_t *route,
                                                   wg_error_t *error);

typedef struct {
    /* The directory of the local node, or with `at` of this client's credentials. NULL for
     * $WIREGRAPH_DATA, or else /var/lib/wiregraph. */
    const char *data;
    const char *at; /* HOST:PORT of a remote node, or NULL. */
} wg_connection_spec_t;

/* Fails if the node cannot be reached now. */
WG_API WG_NODISCARD wg_status_t wg_connect(const wg_connection_spec_t *spec, wg_connection_t **out,
                                           wg_error_t *error);
/* Closes its senders and receivers too. Accepts NULL. */
WG_API void wg_disconnect(wg_connection_t *connection);
/* For a program with its own loop: call wg_connection_work when this descriptor is readable, and
 * at least once a second. That also sends what is buffered. */
WG_API int wg_connection_fd(const wg_connection_t *connection);
WG_API void wg_connection_work(wg_connection_t *connection);

/* Asks any query, such as {"query": "catalog"}. Both are JSON; release `*response` with free(). */
WG_API WG_NODISCARD wg_status_t wg_connection_query(wg_connection_t *connection,
                                                    const char *request, char **response,
                                                    wg_error_t *error);

/* Sending */

typedef struct {
    const char *producer; /* Shown in traces; NULL for "c". */
    bool retain;          /* If the route is unknown, and so is declared by this sender. */
} wg_sender_spec_t;

/* Waits for the route, and fails with WG_CONFLICT if its fields are not the port's. `spec` may be
 * NULL. */
WG_API WG_NODISCARD wg_status_t wg_sender_open(wg_connection_t *connection,
                                               const wg_write_port_t *port,
                                               const wg_sender_spec_t *spec, int64_t timeout_ns,
                                               wg_sender_t **out, wg_error_t *error);
/* Each copies one record into a batch, which leaves when it is full or at the next call that
 * flushes or waits. They wait while the node grants no credit. */
WG_API WG_NODISCARD wg_status_t wg_send(wg_sender_t *sender, wg_bytes_t payload, wg_error_t *error);
WG_API WG_NODISCARD wg_status_t wg_send_values(wg_sender_t *sender, const wg_value_t *values,
                                               wg_error_t *error);
WG_API WG_NODISCARD wg_status_t wg_sender_flush(wg_sender_t *sender, wg_error_t *error);
/* Waits until all that was sent is acknowledged: durably, if the route is retained. */
WG_API WG_NODISCARD wg_status_t wg_sender_settle(wg_sender_t *sender, int64_t timeout_ns,
                                                 wg_error_t *error);
/* What is not settled may be lost. Accepts NULL. */
WG_API void wg_sender_close(wg_sender_t *sender);

/* Receiving */

/* A place in a route, which a program can store to go on from there in a later run. */
typedef struct {
    uint64_t epoch, offset;
} wg_bookmark_t;

typedef struct {
    enum { WG_FROM_NOW = 0, WG_FROM_START, WG_FROM_BOOKMARK, WG_FROM_TIME, WG_FROM_LAST } from;
    wg_bookmark_t bookmark;
    int64_t since_utc_ns;
    bool history;     /* Ends where the route ends now. */
    bool lossy;       /* Takes gaps instead of slowing a publisher. */
    const char *name; /* Shown to operators; may be NULL. */
} wg_receiver_spec_t;

/* A record or a gap. It and all that it points to last until the next wg_receive. */
typedef struct {
    const char *gap;  /* NULL for a record; otherwise the cause, such as "evicted". */
    uint64_t missing; /* Of a gap; 0 if unknown. */

    wg_bytes_t payload, key;
    const wg_value_t *values; /* One for each field of the port; NULL if it has none. */
    int64_t time_ns;          /* Its event time, or else its ingest time. */
    wg_taints_t taints;
    const char *producer, *node;
    wg_bookmark_t next; /* Just after it. */
} wg_received_t;

/* `spec` may be NULL. It does not wait for the route; what goes wrong shows in wg_receive. */
WG_API WG_NODISCARD wg_status_t wg_receiver_open(wg_connection_t *connection,
                                                 const wg_read_port_t *port,
                                                 const wg_receiver_spec_t *spec,
                                                 wg_receiver_t **out, wg_error_t *error);
/* WG_TIMEOUT if nothing came. At the end of a `history`, WG_OK with `*out` NULL. Calling this is
 * what grants the sender credit. */
WG_API WG_NODISCARD wg_status_t wg_receive(wg_receiver_t *receiver, int64_t timeout_ns,
                                           const wg_received_t **out, wg_error_t *error);
/* The lazy payload of the record received last, or else its own; valid until the next call. */
WG_API WG_NODISCARD wg_status_t wg_receiver_open_payload(wg_receiver_t *receiver, wg_bytes_t *out,
                                                         wg_error_t *error);
/* Accepts NULL. */
WG_API void wg_receiver_close(wg_receiver_t *receiver);

#endif
