/* The `mqtt` section: bridges to brokers. */
#pragma once

#include "core/base/text.h"
#include "node/config/deployment.h"

typedef struct {
    wg_planned_route_t *route;
    wg_yaml_t *named;
    const char *topic, *node;
    bool raw, retain; /* Outbound: not as JSON; with MQTT's retain flag. */
} wg_mqtt_mapping_t;

typedef struct {
    char name[WG_NAME_SIZE], node[WG_NAME_SIZE], broker[WG_ADDRESS_SIZE];
    const char *client_id, *username, *password_file; /* Each may be NULL, as may the next. */
    const char *ca_file, *certificate_file, *key_file;
    wg_mqtt_mapping_t *out, *in;
    size_t out_count, in_count;
} wg_mqtt_plan_t;

typedef WG_VECTOR(wg_mqtt_plan_t *) wg_mqtt_plans_t;

wg_status_t wg_mqtt_declare(wg_deployment_t *deployment, void **config, wg_error_t *error);
wg_status_t wg_mqtt_check(wg_deployment_t *deployment, void *config, wg_error_t *error);
void wg_mqtt_release(void *config);

/* Where the store keeps what `user` remembers of a mapping. */
wg_short_text_t wg_mqtt_key(const char *user, const wg_mqtt_plan_t *plan,
                            const wg_mqtt_mapping_t *mapping);
