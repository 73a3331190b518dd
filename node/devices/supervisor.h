/* Drives one link toward a lifecycle target (RFC 11.1.1): opens it, notices that it is lost or
 * silent, backs off and opens it again. */
#pragma once

#include "links/carriers/opener.h"
#include "node/devices/retry.h"

/* The numbers are those of the wire's LifecycleTarget and LifecycleState. */
typedef enum {
    WG_TARGET_DETACHED = 1,
    WG_TARGET_DISCOVERABLE,
    WG_TARGET_CONNECTED,
    WG_TARGET_QUIESCED
} wg_target_t;
typedef enum {
    WG_STATE_ABSENT = 1,
    WG_STATE_DISCOVERING,
    WG_STATE_CONNECTING,
    WG_STATE_CONNECTED,
    WG_STATE_BACKING_OFF,
    WG_STATE_DISCONNECTED,
    WG_STATE_FAILED,
    WG_STATE_QUIESCED,
} wg_link_state_t;

/* By number, as wg_yaml_enum takes them. */
extern const char *const wg_target_names[], *const wg_link_state_names[];

typedef struct {
    wg_target_t target;
    wg_retry_t retry;
    bool keep_alive; /* Connects again after a link that worked is lost. */
} wg_intent_t;

/* Connected, and for ever. */
wg_intent_t wg_intent_default(void);

typedef struct {
    wg_opener_t *opener;
    wg_opening_t opening;
    int64_t stale_ns; /* Reopens after this long without wg_link_supervisor_heard; 0 never does. */
    /* `state` or `reason` has changed. */
    wg_callback_t *changed;
    /* These two only while connected. */
    wg_callback_t *writable;
    void (*received)(void *context, wg_bytes_t bytes);
    void *context;
} wg_link_supervisor_spec_t;

typedef struct {
    wg_link_state_t state; /* 0 until the first turn. */
    char reason[200];
    uint32_t attempts; /* That have failed in a row. */
    int64_t retry_ns;  /* When the next begins, or WG_NEVER. */
    int64_t opened_ns, heard_ns;
    wg_intent_t intent;
    wg_carrier_t *carrier; /* May be NULL. */

    wg_link_supervisor_spec_t spec;
    bool open, spent, probing;
    wg_task_t attempt, discard, silence;
} wg_link_supervisor_t;

/* Begins at the next turn. `supervisor` must not move. */
void wg_link_supervisor_init(wg_link_supervisor_t *supervisor, wg_loop_t *loop,
                             const wg_link_supervisor_spec_t *spec, const wg_intent_t *intent);
void wg_link_supervisor_clear(wg_link_supervisor_t *supervisor);

/* Takes a new intent, and tries at once even after giving up. Not from a callback. */
void wg_link_supervisor_intend(wg_link_supervisor_t *supervisor, const wg_intent_t *intent,
                               bool reconnect);
/* Whether the target is reached, and whether it has given up. */
bool wg_link_supervisor_arrived(const wg_link_supervisor_t *supervisor);
bool wg_link_supervisor_gave_up(const wg_link_supervisor_t *supervisor);

/* Something that made sense has come. */
void wg_link_supervisor_heard(wg_link_supervisor_t *supervisor);
/* Treats the link as lost. Safe in any callback. */
void wg_link_supervisor_drop(wg_link_supervisor_t *supervisor, const char *reason);
/* False while it is not connected, or has no room. */
bool wg_link_supervisor_send(wg_link_supervisor_t *supervisor, wg_bytes_t bytes);
