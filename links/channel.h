/* The asking side of a link. A channel keeps a session to one node for as long as something
 * uses it, dials again when it breaks, and resumes every stream where it was. Clients and nodes
 * use the same one.
 *
 * A `changed` callback says "look again". It comes from the loop, never from inside a call, and
 * may close its stream. */
#pragma once

#include "core/model/descriptor.h"
#include "links/budget.h"
#include "links/pipe.h"

typedef struct wg_channel wg_channel_t;
typedef struct wg_subscription wg_subscription_t;
typedef struct wg_publication wg_publication_t;
typedef struct wg_call wg_call_t;

typedef struct {
    /* Returns a new pipe to the node, or NULL if there is no way to it at present. */
    wg_pipe_t *(*dial)(void *context);
    /* Optional: a session began or ended, or a dial failed. It must not destroy the channel. */
    wg_callback_t *changed;
    void *context;
    const char *mesh, *node; /* Who asks; NULL for a client. Borrowed. */
    const char *expected;    /* Who must answer; NULL for any. Borrowed. */
    wg_lane_t lane;
    wg_budget_t *budget; /* Optional. Borrowed. */
} wg_channel_spec_t;

wg_channel_t *wg_channel_create(wg_loop_t *loop, const wg_channel_spec_t *spec);
/* Close its streams first. Its calls are cancelled. */
void wg_channel_destroy(wg_channel_t *channel);
/* The name of the node, or NULL while there is no session. */
const char *wg_channel_peer(const wg_channel_t *channel);
/* Which run of that node it is, or 0. */
uint64_t wg_channel_peer_boot(const wg_channel_t *channel);
/* Why the last session or dial ended; NULL while it is connected, and before the first end.
 * That no way was known is forgotten once one is tried. */
const wg_error_t *wg_channel_trouble(const wg_channel_t *channel);
/* Dials at once if it is waiting to; with `drop`, also in place of the session it has. */
void wg_channel_redial(wg_channel_t *channel, bool drop);

/* The numbers are those of Subscribe.Start. */
typedef enum {
    WG_START_LIVE = 0,
    WG_START_FIRST,
    WG_START_CURSOR,
    WG_START_TIME,
    WG_START_LAST
} wg_start_t;

typedef struct {
    wg_route_t route;
    wg_start_t start;
    wg_cursor_t cursor;   /* For WG_START_CURSOR: the first record wanted. */
    int64_t since_utc_ns; /* For WG_START_TIME. */
    int64_t waited_ns;    /* For WG_START_LIVE: see Subscribe in link.proto. */
    bool bounded;         /* Ends where the route ends now. */
    uint64_t limit;       /* With `bounded` and a cursor: ends after so many offsets instead. */
    bool must_exist;      /* Fails instead of waiting for an unknown route. */
    bool lossy;           /* Never holds a publisher back. */
    /* Every offset, even of a record that a new epoch repeats: for those who pass batches on. */
    bool verbatim;
    /* After an outage, goes on with live records, and fills in the backlog behind them with
     * WG_ORDER_POSSIBLY_OUT_OF_ORDER. A reader inside a node only gets a WG_GAP_DEFERRED. */
    bool live_first;
    bool direct;             /* From that node's own log. */
    bool as_stored;          /* Damage there is a gap, not a reason to ask a copy. */
    char name[WG_NAME_SIZE]; /* Shown to operators. */
    wg_callback_t *changed;
    void *context;
} wg_read_spec_t;

typedef struct {
    const wg_descriptor_t *descriptor; /* NULL until the route is found. May change in a turn. */
    wg_cursor_t cursor;                /* Of the next record, once `descriptor` is set. */
    wg_cursor_t end;                   /* Where the route ended when it was found. */
    /* No record after those taken has an earlier logical time; or WG_NO_TIME. */
    int64_t watermark_ns;
    bool owner_away; /* For a client: its node takes the owner for stopped or dead. */
    bool finished;   /* Nothing more will come: `error.status` is WG_OK, or says why. */
    wg_error_t error;
} wg_read_state_t;

wg_subscription_t *wg_subscription_open(wg_channel_t *channel, const wg_read_spec_t *spec);
/* Hands over the next batch or gap, or NULL. Taking one is what grants credit. */
wg_batch_t *wg_subscription_next(wg_subscription_t *subscription);
const wg_read_state_t *wg_subscription_state(const wg_subscription_t *subscription);
/* Carries on from another node. */
void wg_subscription_move(wg_subscription_t *subscription, wg_channel_t *channel);
/* For a copy: tells the owner how far it has synced. */
void wg_subscription_stored(wg_subscription_t *subscription, wg_cursor_t stored);
void wg_subscription_close(wg_subscription_t *subscription);

typedef struct {
    wg_route_t route;
    /* If set, an unknown route is declared so, with the node that was asked as its owner. */
    const wg_descriptor_t *declare;
    char producer[WG_NAME_SIZE];
    wg_producer_kind_t kind;
    /* 0 draws a new one. A producer that resumes gives its old one and its next sequence number,
     * and the owner drops what it already has. */
    uint64_t incarnation, sequence;
    /* Batches keep the origin and sequence numbers that they come with, all of one producer. */
    bool forwarding;
    wg_callback_t *changed;
    void *context;
} wg_write_spec_t;

typedef struct {
    const wg_descriptor_t *descriptor; /* NULL until the route is found. */
    /* Each is the sequence number of the first record that has not got so far. `settled` is
     * whichever of the acks the route asks for: all is done when it equals `written`. */
    uint64_t written, accepted, durable, replicated, settled;
    bool created; /* No node had the route, so this writer has declared it. */
    bool failed;  /* For good; `error` says why. */
    wg_error_t error;
} wg_write_state_t;

/* The state of a producer whose records before `sequence` are all settled. */
static inline wg_write_state_t wg_write_state_at(uint64_t sequence)
{
    return (wg_write_state_t){NULL, sequence, sequence, sequence, sequence, sequence};
}

wg_publication_t *wg_publication_open(wg_channel_t *channel, const wg_write_spec_t *spec);
/* False while 8 MiB are unsettled, or the node grants no credit. */
bool wg_publication_has_room(const wg_publication_t *publication);
/* Takes an unshared batch, or a gap of count 1, and keeps it until it is settled. A client sets
 * `ingest_ns` to when it was given the first record, on the loop's clock: on a write route that
 * expires, the records' life then counts from there, however long they take to reach the node. */
void wg_publication_write(wg_publication_t *publication, wg_batch_t *batch);
/* True while such records wait for the node to tell its time, so the loop must turn again. */
bool wg_publication_asks_time(const wg_publication_t *publication);
/* Promises that no later record has an earlier logical time. */
void wg_publication_watermark(wg_publication_t *publication, int64_t logical_ns);
const wg_write_state_t *wg_publication_state(const wg_publication_t *publication);
void wg_publication_move(wg_publication_t *publication, wg_channel_t *channel);
void wg_publication_close(wg_publication_t *publication);

/* `error` is NULL on success. The call is freed when this returns. */
typedef void wg_replied_t(void *context, const wg_error_t *error, wg_bytes_t body);

typedef struct {
    const char *service;
    wg_bytes_t body;       /* Copied. At most WG_RECORD_MAX_BYTES, as is the reply. */
    int64_t timeout_ns;    /* 0 for 5 s. */
    wg_replied_t *replied; /* May be NULL. */
    void *context;
} wg_call_spec_t;

/* Sent at most once. Fails with WG_UNAVAILABLE as soon as a dial fails or the session ends. */
wg_call_t *wg_channel_call(wg_channel_t *channel, const wg_call_spec_t *spec);
/* Before `replied` has been called. Accepts NULL. */
void wg_call_cancel(wg_call_t *call);
