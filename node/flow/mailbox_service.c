/* Runs the mailboxes and connections of the deployment that are on this node. */
#include "node/flow/forward.h"
#include "node/flow/mailbox.h"
#include "proto/message.h"
#include "wiregraph/v1/mailbox.pb-c.h"

#define SERVICE "mailbox.take"

typedef struct {
    wg_node_t *node;
    const wg_flow_plan_t *flow;
    wg_map_t running; /* By name. */
    wg_list_t forwards;
    wg_provider_t provider;
} service_t;

static wg_status_t declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    wg_flow_plan_t *flow = *config = WG_NEW(wg_flow_plan_t);
    WG_TRY(wg_flow_read_mailboxes(deployment, flow, error));
    WG_TRY(wg_flow_add_graph_mailboxes(deployment, flow, error));
    WG_TRY(wg_flow_read_connections(deployment, flow, error));
    return wg_flow_add_graph_connections(deployment, flow, error);
}

static wg_status_t check(wg_deployment_t *deployment, void *config, wg_error_t *error)
{
    return wg_flow_check(deployment, config, error);
}

static void release(void *config)
{
    wg_flow_plan_t *flow = config;
    for (size_t i = 0; i < flow->mailboxes.count; i++) {
        free(flow->mailboxes.items[i]->inputs.items);
        free(flow->mailboxes.items[i]->sinks.items);
    }
    free(flow->mailboxes.items);
    free(flow);
}

static wg_status_t dispatch(service_t *self, wg_request_t *request, const Wiregraph__V1__Take *take,
                            wg_error_t *error)
{
    wg_mesh_t *mesh = self->node->mesh;
    const wg_mailbox_plan_t *plan = take ? wg_flow_find(self->flow, take->mailbox) : NULL;
    if (!plan)
        return wg_fail(error, WG_NOT_FOUND, "the deployment of node %s has no mailbox '%.48s'",
                       mesh->node, take ? take->mailbox : "");
    /* Letters are not redacted, so a taker must be one who may see every field. */
    const wg_descriptor_t *egress = plan->egress->descriptor;
    WG_TRY(wg_mesh_check(mesh, &request->caller, WG_MAY_READ, egress, error));
    if (egress->security.redact.count)
        WG_TRY(wg_mesh_check(mesh, &request->caller, WG_MAY_OPEN_PAYLOAD, egress, error));
    wg_mailbox_run_t *mailbox = wg_map_get(&self->running, wg_text(plan->name));
    if (mailbox)
        wg_taker_request(mailbox, request, take);
    else if (request->caller.node[0])
        return wg_fail(error, WG_UNAVAILABLE, "mailbox %s is not on node %s", plan->name,
                       mesh->node);
    else
        wg_forward(mesh, &self->forwards, plan->node, plan->lane, SERVICE, request);
    return WG_OK;
}

static void on_take(void *context, wg_request_t *request)
{
    wg_arena_t arena = {0};
    wg_error_t error;
    if (dispatch(context, request,
                 wg_unpack(&wiregraph__v1__take__descriptor, request->body, &arena),
                 &error) != WG_OK)
        wg_request_fail(request, &error);
    wg_arena_clear(&arena);
}

static void report(void *context, wg_facts_t *facts)
{
    WG_MAP_EACH (entry, &((service_t *)context)->running)
        wg_mailbox_report(entry->value, facts);
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)error;
    service_t *self = *state = WG_NEW(service_t);
    *self = (service_t){node, config, .provider = {.report = report, .context = self}};
    for (size_t i = 0; i < self->flow->mailboxes.count; i++) {
        const wg_mailbox_plan_t *plan = self->flow->mailboxes.items[i];
        if (strcmp(plan->node, node->mesh->node) == 0)
            wg_map_put(&self->running, wg_text(plan->name), wg_mailbox_start(node, plan));
    }
    wg_mesh_serve(node->mesh, &(wg_handler_t){SERVICE, on_take, self, .for_clients = true});
    wg_provider_add(node, &self->provider);
    return WG_OK;
}

static void drain(void *state)
{
    WG_MAP_EACH (entry, &((service_t *)state)->running)
        wg_mailbox_drain(entry->value);
}

static void stop(void *state)
{
    service_t *self = state;
    WG_MAP_EACH (entry, &self->running)
        wg_mailbox_stop(entry->value);
    wg_map_clear(&self->running, NULL);
    wg_forwards_cancel(&self->forwards);
    wg_mesh_withdraw(self->node->mesh, SERVICE);
    wg_list_remove(&self->provider.link);
    free(self);
}

/* Late, so that it knows which routes have sources of their own. */
const wg_service_t wg_mailbox_service = {.name = "mailbox",
                                         .order = 900,
                                         .declare = declare,
                                         .check = check,
                                         .release = release,
                                         .start = start,
                                         .drain = drain,
                                         .stop = stop};
