/* Writes one mapping's MQTT messages to its route, with a gap wherever some may have been lost.
 *
 * The broker forgets a message before its record is durable. So the store notes that the mapping is
 * open before any message comes, and that it is closed once all of them are safe. */
#pragma once

#include "node/bridges/mqtt_plan.h"
#include "node/node.h"

typedef struct wg_inbound wg_inbound_t;

/* Stages that note, which must be durable before the bridge connects. */
wg_inbound_t *wg_inbound_open(wg_node_t *node, const wg_mqtt_plan_t *plan,
                              const wg_mqtt_mapping_t *mapping);
/* `resumed` if the broker had kept the session. */
void wg_inbound_connected(wg_inbound_t *self, bool resumed);
/* A message that the broker has `kept` is dropped if it is what its topic brought last. */
void wg_inbound_take(wg_inbound_t *self, const char *topic, wg_bytes_t payload, bool kept);
/* Before a clean stop, once no more messages can come. */
void wg_inbound_drain(wg_inbound_t *self);
void wg_inbound_close(wg_inbound_t *self);
