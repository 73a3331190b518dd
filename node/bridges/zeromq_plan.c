#include "node/bridges/zeromq_plan.h"

#include <zmq.h>

static bool is_loopback(const char *address)
{
    return !address[0] || strncmp(address, "[::1]:", 6) == 0 ||
           strncmp(address, "localhost:", 10) == 0 ||
           (strncmp(address, "127.", 4) == 0 && !address[strspn(address, "0123456789.:")]);
}

static wg_status_t read_curve(wg_deployment_t *deployment, wg_yaml_t *curve, wg_zeromq_plan_t *plan,
                              wg_error_t *error)
{
    WG_TRY(wg_yaml_require(curve, "secret_key_file", error));
    WG_TRY(wg_yaml_require(curve, "clients", error));
    WG_TRY(wg_deployment_read_path(deployment, curve, "secret_key_file", &plan->secret_key_file,
                                   error));
    WG_TRY(wg_yaml_list(curve, "clients", &plan->clients, error));
    WG_YAML_EACH (client, plan->clients) {
        uint8_t key[32];
        if (client->size != WG_CURVE_TEXT_SIZE || !zmq_z85_decode(key, client->text))
            return wg_yaml_fail(client, error, "a public key is 40 characters of Z85, in quotes");
    }
    return WG_OK;
}

static wg_status_t read_plan(wg_deployment_t *deployment, wg_zeromq_plan_t *plan, wg_error_t *error)
{
    wg_yaml_t *curve = NULL;
    WG_TRY(wg_deployment_read_address(plan->yaml, "pub", plan->pub, error));
    WG_TRY(wg_deployment_read_address(plan->yaml, "pull", plan->pull, error));
    WG_TRY(wg_yaml_map(plan->yaml, "curve", &curve, error));
    if (!plan->pub[0] && !plan->pull[0])
        return wg_yaml_fail_key(plan->yaml, error, "give 'pub', 'pull' or both, each as HOST:PORT");
    if (plan->pull[0])
        WG_TRY(wg_yaml_require(plan->yaml, "accept", error));
    if (curve)
        return read_curve(deployment, curve, plan, error);
    if (!is_loopback(plan->pub) || !is_loopback(plan->pull))
        return wg_yaml_fail_key(plan->yaml, error,
                                "beyond loopback, ZeroMQ needs 'curve', with the node's "
                                "'secret_key_file' and the public keys of its 'clients'");
    return WG_OK;
}

wg_status_t wg_zeromq_declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    wg_zeromq_plans_t *plans = *config = WG_NEW(wg_zeromq_plans_t);
    for (size_t i = 0; i < deployment->nodes.count; i++) {
        wg_zeromq_plan_t plan = {deployment->nodes.items[i].name};
        WG_TRY(wg_yaml_map(deployment->nodes.items[i].yaml, "zeromq", &plan.yaml, error));
        if (!plan.yaml)
            continue;
        WG_TRY(read_plan(deployment, &plan, error));
        WG_PUSH(*plans, plan);
    }
    return WG_OK;
}

wg_status_t wg_zeromq_check(wg_deployment_t *deployment, void *config, wg_error_t *error)
{
    wg_zeromq_plans_t *plans = config;
    for (size_t i = 0; i < plans->count; i++) {
        wg_zeromq_plan_t *plan = &plans->items[i];
        wg_yaml_t *accept = NULL;
        if (plan->pull[0])
            WG_TRY(wg_yaml_list(plan->yaml, "accept", &accept, error));
        WG_YAML_EACH (item, accept) {
            wg_planned_route_t *route;
            WG_TRY(wg_deployment_source(deployment, item, &route, error));
            const wg_descriptor_t *descriptor = route->descriptor;
            if (descriptor->identity.route.plane != WG_PLANE_READ ||
                descriptor->identity.producer[0] || descriptor->schema.lazy)
                return wg_yaml_fail(item, error,
                                    "third parties can publish only to a read route that has no "
                                    "source and is not lazy");
            WG_PUSH(plan->accepted, descriptor);
        }
    }
    return WG_OK;
}

void wg_zeromq_release(void *config)
{
    wg_zeromq_plans_t *plans = config;
    for (size_t i = 0; i < plans->count; i++)
        free(plans->items[i].accepted.items);
    free(plans->items);
    free(plans);
}
