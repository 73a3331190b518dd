/* A running mailbox or connection. Each step reads its inputs into a backlog per group, leases
 * letters to consumers, and stages what a restart needs, all in one commit. */
#pragma once

#include "links/seen.h"
#include "mesh/calls.h"
#include "mesh/streams.h"
#include "node/flow/plan.h"
#include "node/query/provider.h"

typedef struct wg_mailbox_run wg_mailbox_run_t;

typedef struct {
    const wg_end_plan_t *plan;
    uint64_t route_id;
    wg_reader_t *reader;
    wg_chain_t *chain;
    wg_batch_t *batch; /* Being read. */
    wg_records_t records;
    wg_cursor_t cursor, saved; /* Of the next record. */
} wg_mailbox_input_t;

typedef struct {
    wg_mailbox_run_t *mailbox;
    const char *name;
    wg_backlog_t backlog;
    wg_list_t consumers;
    WG_VECTOR(uint64_t) consumer_ids;
    uint64_t spilled, spilled_bytes, next_spilled; /* Letters that are only in the store. */
    uint64_t delivered, redelivered, poisoned;
    wg_loss_t saved_loss;
} wg_group_t;

/* A route that a connection names, or a client that calls "mailbox.take". */
typedef struct {
    wg_link_t link;
    wg_group_t *group;
    uint64_t id;
    wg_list_t leases; /* In the order that they began. */

    struct wg_sink *sink;
    struct wg_taker *taker;
} wg_consumer_t;

struct wg_mailbox_run {
    wg_node_t *node;
    const wg_mailbox_plan_t *plan;
    wg_mailbox_input_t *inputs;
    size_t turn;     /* The input whose turn it is. */
    uint32_t served; /* Of that input, in this turn. */
    uint64_t last_key;
    wg_group_t groups[WG_GROUPS_MAX];
    struct wg_sink *poison;
    uint64_t next_id, saved_id;
    uint64_t published; /* To the ingress, and not yet read from it. */
    wg_seen_t seen;     /* Of an unretained ingress, which itself forgets at a restart. */
    wg_buffer_t key;
    wg_hook_t gate, tally;
    wg_task_t step, synced;
    int64_t opened_ns, blocked_ns, waited_ns, progress_ns;
    uint64_t waits;
    bool drained, deadlocked;
};

wg_mailbox_run_t *wg_mailbox_start(wg_node_t *node, const wg_mailbox_plan_t *plan);
/* Stages all that it holds, even if it is volatile, and does no more. */
void wg_mailbox_drain(wg_mailbox_run_t *mailbox);
void wg_mailbox_stop(wg_mailbox_run_t *mailbox);
void wg_mailbox_report(const wg_mailbox_run_t *mailbox, wg_facts_t *facts);

/* Consumers: consumer.c. */
wg_consumer_t *wg_consumer_join(wg_group_t *group, uint64_t id);
/* Returns its letters and frees it. */
void wg_consumer_leave(wg_consumer_t *consumer);
/* NULL if there is none for it. */
wg_letter_t *wg_consumer_lease(wg_consumer_t *consumer, int64_t lease_ns);
/* Offers the letter again, or sets it aside as poison. */
void wg_consumer_return(wg_consumer_t *consumer, wg_letter_t *letter);
/* Returns the letters whose leases have ended, and when the next will. */
int64_t wg_consumer_expire(wg_consumer_t *consumer);
/* Adds a letter to a batch, with its lineage; and gives a batch a letter's ingest time. */
void wg_letter_build(const wg_letter_t *letter, const wg_record_t *record, wg_builder_t *builder);
void wg_letter_stamp(const struct wg_stamp *stamp, wg_batch_t *batch);
struct wg_stamp wg_stamp_of(const wg_batch_t *batch);

/* Routes as consumers: sink.c. `consumer` is NULL for the poison route. */
struct wg_sink *wg_sink_open(wg_mailbox_run_t *mailbox, const wg_end_plan_t *plan,
                             wg_consumer_t *consumer, bool on_demand);
void wg_sink_close(struct wg_sink *sink);
/* Whether it takes part: a route with no reader and no retention does not. */
bool wg_sink_is_active(const struct wg_sink *sink);
/* Finishes the letters that its route has settled. */
void wg_sink_settle(struct wg_sink *sink);
/* Passes on a letter or a loss; false if it could not. */
bool wg_sink_feed(struct wg_sink *sink);
void wg_sink_put(struct wg_sink *sink, const wg_letter_t *letter);
void wg_sink_flush(struct wg_sink *sink);

/* Clients as consumers: taker.c. */
void wg_taker_request(wg_mailbox_run_t *mailbox, wg_request_t *request, const void *message);
bool wg_taker_feed(struct wg_taker *taker);
/* Answers its call if it is time, or drops a taker that has gone. Returns when to look again. */
int64_t wg_taker_flush(struct wg_taker *taker);
void wg_taker_destroy(struct wg_taker *taker);

/* The store: mailbox_store.c. */
void wg_letter_save(wg_group_t *group, wg_letter_t *letter);
void wg_letter_forget(void *context, const wg_letter_t *letter);
/* Moves spilled letters into the backlog while it has room. */
void wg_group_unspill(wg_group_t *group);
/* Loads letters, losses and cursors; or stages those that have changed. */
void wg_mailbox_load(wg_mailbox_run_t *mailbox);
void wg_mailbox_save(wg_mailbox_run_t *mailbox);
