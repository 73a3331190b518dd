/* A client of a node. It reconnects and resumes by itself, with no hole and no duplicate.
 *
 * There is no thread: a connection works only inside these calls. Use it and all that it has opened
 * from one thread at a time. A timeout of WG_FOREVER waits without limit. */
#ifndef WIREGRAPH_CLIENT_H
#define WIREGRAPH_CLIENT_H

#include <wiregraph/port.h>

#define WG_FOREVER INT64_MAX

typedef struct wg_connection wg_connection_t;
typedef struct wg_sender wg_sender_t;
typedef struct wg_receiver wg_receiver_t;
typedef struct wg_taker wg_taker_t;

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
    uint64_t reserved[8];
} wg_connection_spec_t;

/* Fails if the node cannot be reached now. */
WG_API WG_NODISCARD wg_status_t wg_connect(const wg_connection_spec_t *spec, wg_connection_t **out,
                                           wg_error_t *error);
/* Closes its senders, receivers and takers too. Accepts NULL. */
WG_API void wg_disconnect(wg_connection_t *connection);
/* For a program with its own loop: call wg_connection_work when this descriptor is readable, and
 * at least once a second. That also sends what is buffered. */
WG_API int wg_connection_fd(const wg_connection_t *connection);
WG_API void wg_connection_work(wg_connection_t *connection);

/* Asks any query, such as {"query": "catalog"}. Both are JSON; release `*response` with free(). */
WG_API WG_NODISCARD wg_status_t wg_connection_query(wg_connection_t *connection,
                                                    const char *request, char **response,
                                                    wg_error_t *error);

/* What the route's owner declares, but for its middleware and `lazy.max_bytes`. It lasts until the
 * next such call. WG_NOT_FOUND if no node has the route. */
WG_API WG_NODISCARD wg_status_t wg_describe(wg_connection_t *connection, const wg_route_t *route,
                                            int64_t timeout_ns, const wg_port_spec_t **out,
                                            wg_error_t *error);

/* Sending */

/* Gives the lazy payload that was sent with `token`, each time that somebody opens it; false if it
 * is gone. The bytes are copied as it returns. It is called from inside any call that works the
 * connection, and must make none itself. */
typedef bool wg_payload_source_t(void *context, uint64_t token, wg_bytes_t *payload);

typedef struct {
    const char *producer;        /* Shown in traces; NULL for "c". */
    bool retain;                 /* If the route is unknown, and so is declared by this sender. */
    wg_payload_source_t *source; /* For a lazy route. Serves until the sender is closed. */
    void *context;
    uint64_t reserved[8];
} wg_sender_spec_t;

/* A record with more than its payload. Zero stands for none of each. */
typedef struct {
    const wg_value_t *values; /* One for each field of the port; or else */
    wg_bytes_t payload;       /* the bytes of the record. */
    wg_bytes_t key;           /* In place of the one from the route's key field. */
    int64_t time_ns;          /* Likewise its event time, if `timed`. */
    bool timed;
    wg_taints_t taints;

    /* On a lazy route the record is a header, and its payload is either of these: */
    wg_bytes_t attachment;   /* for the route's owner to keep; */
    uint64_t deferred_bytes; /* or so many that the sender's `source` gives for `token`. */
    uint64_t token;
    uint64_t reserved[8];
} wg_outgoing_t;

/* Waits for the route, and fails with WG_CONFLICT if its fields are not the port's. `spec` may be
 * NULL. */
WG_API WG_NODISCARD wg_status_t wg_sender_open(wg_connection_t *connection,
                                               const wg_write_port_t *port,
                                               const wg_sender_spec_t *spec, int64_t timeout_ns,
                                               wg_sender_t **out, wg_error_t *error);
/* Each copies one record into a batch, which leaves when it is full or at the next call that
 * flushes or waits. They wait while the node grants no credit. A value outside its field's range
 * is WG_INVALID, and the sender goes on. */
WG_API WG_NODISCARD wg_status_t wg_send(wg_sender_t *sender, wg_bytes_t payload, wg_error_t *error);
WG_API WG_NODISCARD wg_status_t wg_send_values(wg_sender_t *sender, const wg_value_t *values,
                                               wg_error_t *error);
WG_API WG_NODISCARD wg_status_t wg_send_record(wg_sender_t *sender, const wg_outgoing_t *record,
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

typedef enum { WG_FROM_NOW, WG_FROM_START, WG_FROM_BOOKMARK, WG_FROM_TIME, WG_FROM_LAST } wg_from_t;

typedef struct {
    wg_from_t from;
    wg_bookmark_t bookmark;
    int64_t since_utc_ns;
    bool history;     /* Ends where the route ends now. */
    bool lossy;       /* Takes gaps instead of slowing a publisher. */
    const char *name; /* Shown to operators; may be NULL. */
    uint64_t reserved[8];
} wg_receiver_spec_t;

/* A taker's hold on one record of a mailbox. Zero is none. */
typedef struct {
    uint64_t id;
} wg_lease_t;

/* A record or a gap. It and all that it points to last until the next such is asked for. A release
 * may add members at its end. */
typedef struct {
    const char *gap;  /* NULL for a record; otherwise the cause, such as "evicted". */
    uint64_t missing; /* Of a gap; 0 if unknown. */

    wg_bytes_t payload, key;
    const wg_value_t *values; /* One for each field of the port; NULL if it has none. */
    int64_t time_ns;          /* Its event time, or else its ingest time. */
    wg_taints_t taints;
    const char *producer, *node;
    wg_bookmark_t next; /* Just after it. */

    bool lazy;           /* It is a header, and its payload has not been read or sent. */
    uint64_t lazy_bytes; /* The size of that. */
    wg_lease_t lease;    /* From a mailbox, as is the next. */
    uint32_t attempt;    /* From 1. */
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

/* The route's last record or gap, or NULL if it holds none. WG_NOT_FOUND if no node has it. */
WG_API WG_NODISCARD wg_status_t wg_latest(wg_connection_t *connection, const wg_read_port_t *port,
                                          int64_t timeout_ns, const wg_received_t **out,
                                          wg_error_t *error);
/* As wg_receiver_open_payload, of that record. */
WG_API WG_NODISCARD wg_status_t wg_latest_open_payload(wg_connection_t *connection, wg_bytes_t *out,
                                                       wg_error_t *error);

/* Taking from a mailbox. While a node does not answer, each call may outlast its timeout by 5 s. */

typedef struct {
    const char *group; /* NULL for the mailbox's first. */
    uint32_t prefetch; /* Records to lease in one call to the node: 1, or up to 256. */
    uint64_t reserved[8];
} wg_taker_spec_t;

/* Joins the consumers of the mailbox whose egress that is. `spec` may be NULL. */
WG_API WG_NODISCARD wg_status_t wg_taker_open(wg_connection_t *connection,
                                              const wg_read_port_t *egress,
                                              const wg_taker_spec_t *spec, int64_t timeout_ns,
                                              wg_taker_t **out, wg_error_t *error);
/* A leased record, or a gap, which needs no ack. WG_TIMEOUT if nothing came. */
WG_API WG_NODISCARD wg_status_t wg_take(wg_taker_t *taker, int64_t timeout_ns,
                                        const wg_received_t **out, wg_error_t *error);
/* As wg_receiver_open_payload. */
WG_API WG_NODISCARD wg_status_t wg_taker_open_payload(wg_taker_t *taker, wg_bytes_t *out,
                                                      wg_error_t *error);
/* The record is done with; or is to be offered again. The node is told when wg_take next asks it
 * for more. A lease that has ended by then is ignored, and its record comes again. */
WG_API void wg_taker_ack(wg_taker_t *taker, wg_lease_t lease);
WG_API void wg_taker_nack(wg_taker_t *taker, wg_lease_t lease);
/* Tells the node now, and waits until it knows: durably, if the mailbox is durable. */
WG_API WG_NODISCARD wg_status_t wg_taker_settle(wg_taker_t *taker, int64_t timeout_ns,
                                                wg_error_t *error);
/* Tries once to tell it, and returns the other records. Accepts NULL. */
WG_API void wg_taker_close(wg_taker_t *taker);

/* Ephemeral streams: unretained routes that only this node's clients see, and that end. */

/* Send and receive through a port of its route. It outlasts the connection. */
typedef struct {
    wg_route_t route;
} wg_ephemeral_t;

typedef struct {
    wg_route_t route; /* On the read plane and the ephemeral layer. */
    int64_t ttl_ns;   /* 0 for a minute; at most a day. */
    const wg_field_t *fields;
    size_t field_count;
    /* In place of fields: the node writes so many records {value: u64, seed: u64}. */
    uint32_t entropy;
    bool seeded;
    uint64_t seed;
    wg_bytes_t correlation_id;
    uint64_t reserved[8];
} wg_ephemeral_spec_t;

WG_API WG_NODISCARD wg_status_t wg_ephemeral_create(wg_connection_t *connection,
                                                    const wg_ephemeral_spec_t *spec,
                                                    wg_ephemeral_t *out, wg_error_t *error);
/* Copies what it holds, and all that follows, to a new retained route. */
WG_API WG_NODISCARD wg_status_t wg_ephemeral_promote(wg_connection_t *connection,
                                                     const wg_ephemeral_t *stream,
                                                     const wg_route_t *route, wg_error_t *error);
/* Before its time. Its senders and receivers then fail with WG_GONE. */
WG_API WG_NODISCARD wg_status_t wg_ephemeral_end(wg_connection_t *connection,
                                                 const wg_ephemeral_t *stream, wg_error_t *error);

#endif
