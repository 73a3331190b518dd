/* A connection to an MQTT broker, at QoS 1, that dials again whenever it breaks. */
#pragma once

#include "node/bridges/mqtt_plan.h"
#include "node/host/host.h"

typedef struct wg_broker wg_broker_t;

typedef struct {
    /* `resumed` if the broker had kept the session, and so the messages for it. */
    void (*connected)(void *context, bool resumed);
    /* What was not acknowledged is forgotten. */
    wg_callback_t *lost;
    /* Of the oldest message that was not yet. */
    wg_callback_t *acknowledged;
    /* The library has acknowledged it already. `kept` if it is a retained message that the broker
     * sends because of the subscription, and not because it has been published. */
    void (*received)(void *context, const char *topic, wg_bytes_t payload, bool kept);
    void *context;
} wg_broker_events_t;

/* WG_UNSUPPORTED without libmosquitto. */
WG_NODISCARD wg_status_t wg_broker_open(wg_node_t *node, const wg_mqtt_plan_t *plan,
                                        const wg_broker_events_t *events, wg_broker_t **out,
                                        wg_error_t *error);
/* Begins to dial, and subscribes to the plan's inbound topics each time. Once. */
void wg_broker_connect(wg_broker_t *broker);
/* While connected. */
void wg_broker_publish(wg_broker_t *broker, const char *topic, wg_bytes_t payload, bool retain);
bool wg_broker_matches(const wg_broker_t *broker, const char *filter, const char *topic);
/* Why the last attempt failed; NULL while connected, and before the first has. */
const char *wg_broker_trouble(const wg_broker_t *broker);
/* Accepts NULL. */
void wg_broker_close(wg_broker_t *broker);
