/* What the files behind binding.h share. */
#pragma once

#include "links/seen.h"
#include "node/writes/binding.h"
#include "node/writes/inbox.h"
#include "node/writes/spout.h"

enum {
    WG_ORDERS_MAX = 256,
    WG_KEYS_REMEMBERED = 128,
    WG_PUBLISHERS_REMEMBERED = 32,
    WG_ORDER_MAX_BYTES = 2048,
    WG_ORDER_KEY_MAX_BYTES = 128
};

/* A request that was accepted. A state stays, once confirmed, until it expires or is replaced. */
typedef struct {
    wg_link_t link;
    wg_buffer_t key, payload, extra;
    uint64_t version;
    uint32_t id;
    wg_address_t cause; /* Zero after a restart. */
    int64_t expires_ns, sent_ns, due_ns;
    bool lasting;   /* It is stored; those of a control loop are not. */
    uint64_t mark;  /* Of the store. */
    bool announced; /* As accepted. */
    bool attempted; /* It may have been sent, even before a restart. */
    bool pledged;   /* The store has been told that it was never sent. */
    uint32_t sends;
    bool wanted;    /* The device is not known to have it. */
    bool concluded; /* Its final ack is out. */
    wg_outcome_t outcome;
    char detail[120];
} wg_held_order_t;

typedef struct {
    uint64_t key_hash, version;
    wg_outcome_t outcome;
} wg_past_order_t;

/* One of desired, reported and effective. */
typedef struct {
    wg_spout_t spout;
    bool known;
    wg_buffer_t payload;
    wg_bytes_t bytes;
} wg_shadow_part_t;

struct wg_binding {
    wg_node_t *node;
    wg_binding_spec_t spec;
    wg_actuator_t actuator;
    wg_inbox_t requests;
    wg_spout_t acks;
    wg_task_t step, synced;
    wg_buffer_t scratch;

    wg_list_t orders;
    uint64_t version;
    wg_past_order_t past[WG_KEYS_REMEMBERED];
    size_t past_count; /* Ever. */
    wg_seen_t seen;    /* The publishers of requests without a key. */
    bool unsaved, linked;
    char writer[WG_NAME_SIZE];
    wg_outcome_t last_outcome;

    wg_shadow_part_t desired, reported, effective;
    wg_buffer_t context; /* The `extra` of the order sent last, which reports carry on. */
    int64_t reported_ns;
    bool unmatched, awaiting_report;
    wg_taints_t report_taints, taints; /* The latter as last published with `effective`. */
};

static inline wg_held_order_t *wg_first_order(const wg_binding_t *binding)
{
    return WG_OWNER(binding->orders.first, wg_held_order_t, link);
}

/* Whether it is sent only once the store knows that it may have been. Any other is stored as
 * attempted from the start. */
static inline bool wg_order_awaits_store(const wg_binding_t *binding, const wg_held_order_t *order)
{
    return binding->spec.action || order->pledged;
}

/* shadow.c */

void wg_shadow_open(wg_binding_t *binding);
void wg_shadow_flush(wg_binding_t *binding);
void wg_shadow_close(wg_binding_t *binding);
/* `order` may be NULL. */
void wg_shadow_desire(wg_binding_t *binding, wg_bytes_t payload, const wg_held_order_t *order);
/* Says that the desired state will not come about. */
void wg_shadow_withdraw(wg_binding_t *binding, const wg_held_order_t *order);
/* Publishes `effective` with a new payload or, for NULL, if its taints have changed. */
void wg_shadow_settle(wg_binding_t *binding, const wg_bytes_t *payload, const wg_address_t *cause);
void wg_shadow_set(wg_binding_t *binding, wg_shadow_part_t *part, wg_bytes_t payload,
                   wg_taints_t taints, wg_bytes_t extra, const wg_address_t *cause);
void wg_shadow_acknowledge(wg_binding_t *binding, const wg_write_ack_t *ack, wg_bytes_t extra,
                           const wg_address_t *cause);

/* requests.c */

/* Clamps the values, or refuses those that the actuator could never send. `error` also tells of a
 * clamping. */
WG_NODISCARD wg_status_t wg_binding_constrain(const wg_binding_t *binding, wg_value_t *values,
                                              wg_error_t *error);
/* Accepts or refuses one request. */
void wg_binding_take(wg_binding_t *binding, const wg_arrival_t *arrival);
/* Sends the order's final ack, unless that is out. */
void wg_order_conclude(wg_binding_t *binding, wg_held_order_t *order, wg_outcome_t outcome);
void wg_order_free(wg_held_order_t *order);

/* ledger.c */

void wg_binding_save(wg_binding_t *binding);
void wg_binding_restore(wg_binding_t *binding);
