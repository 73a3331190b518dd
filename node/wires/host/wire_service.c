/* The `wires:` section: two nodes joined by a serial line, UDP or a radio. */
#include <stdio.h>
#include <wiregraph/arq.h>

#include "core/base/text.h"
#include "core/base/varint.h"
#include "links/carriers/host/carriers.h"
#include "links/carriers/trunk.h"
#include "mesh/calls.h"
#include "node/devices/link_config.h"
#include "node/devices/supervisor.h"
#include "node/host/host.h"

enum { WIRES_MAX = 4096 };

typedef struct {
    wg_link_t link;
    wg_yaml_t *yaml;
    char name[WG_NAME_SIZE];
    struct {
        const wg_planned_node_t *node;
        wg_link_spec_t link;
        wg_link_plan_t plan;
    } ends[2];
    bool gossip;
} wire_plan_t;

typedef struct {
    wg_node_t *node;
    const wire_plan_t *plan;
    const wg_planned_node_t *peer;
    const char *diverted; /* The peer's address, if this node joins the mesh through the wire. */
    char label[WG_NAME_SIZE + 16];
    wg_link_supervisor_t supervisor;
    wg_trunk_t *trunk;
    char logged[200];
} wire_t;

typedef struct {
    wg_node_t *node;
    wg_deployment_t *deployment; /* Holds the plans. It outlives a reload that changes none. */
    wg_buffer_t fingerprint;
    wg_host_opener_t opener;
    WG_VECTOR(wire_t *) wires;
} wires_t;

static wg_status_t read_wire(wg_deployment_t *deployment, wire_plan_t *plan, wg_error_t *error)
{
    wg_yaml_t *ends = NULL;
    WG_TRY(wg_yaml_key_name(plan->yaml, "wire", plan->name, error));
    WG_TRY(wg_yaml_require(plan->yaml, "ends", error));
    WG_TRY(wg_yaml_map(plan->yaml, "ends", &ends, error));
    if (ends->count != 2)
        return wg_yaml_fail_key(ends, error, "'ends' names two nodes, each with its link");
    size_t index = 0;
    WG_YAML_EACH (end, ends) {
        plan->ends[index].node = wg_deployment_node(deployment, end->key);
        if (!plan->ends[index].node)
            return wg_yaml_fail_key(
                end, error, "there is no node '%.48s'; declare it under 'nodes:'", end->key);
        wg_link_class_t *class = &plan->ends[index].link.class;
        WG_TRY(wg_link_read(deployment, end, WG_PROTOCOL_NODE, &plan->ends[index].link,
                            &plan->ends[index].plan, error));
        if (*class == WG_LINK_IN_PROCESS || *class == WG_LINK_SHARED_MEMORY ||
            *class == WG_LINK_BLE)
            return wg_yaml_fail_key(end, error,
                                    "a wire is made of serial, usb_cdc, radio, udp or tcp");
        wg_deployment_note(deployment, "wire %s on %s: %s", plan->name, end->key,
                           plan->ends[index++].plan.text);
    }
    if (plan->ends[0].link.timeout_ns != plan->ends[1].link.timeout_ns)
        return wg_yaml_fail_key(ends, error, "both ends need the same 'timeout'");
    if (!*plan->ends[0].node->listen == !*plan->ends[1].node->listen) {
        const wg_yaml_t *gossip = wg_yaml_peek(plan->yaml, "gossip");
        return gossip ? wg_yaml_fail_key(
                            gossip, error,
                            "'gossip' is for a wire of which exactly one node has 'listen'")
                      : WG_OK;
    }
    plan->gossip = plan->ends[0].link.class != WG_LINK_RADIO;
    return wg_yaml_bool(plan->yaml, "gossip", &plan->gossip, error);
}

static wg_status_t declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    wg_list_t *plans = *config = wg_arena_alloc(&deployment->arena, sizeof *plans);
    wg_yaml_t *wires = NULL;
    WG_TRY(wg_yaml_map(deployment->yaml, "wires", &wires, error));
    if (wires && wires->count > WIRES_MAX)
        return wg_yaml_fail_key(wires, error, "a file holds at most %d wires", WIRES_MAX);
    WG_YAML_EACH (yaml, wires) {
        wire_plan_t *plan = wg_arena_alloc(&deployment->arena, sizeof *plan);
        plan->yaml = yaml;
        WG_TRY(read_wire(deployment, plan, error));
        WG_LIST_EACH (wire_plan_t, other, plans, link) {
            size_t same = other->ends[0].node != plan->ends[0].node;
            if (other->ends[same].node == plan->ends[0].node &&
                other->ends[!same].node == plan->ends[1].node)
                return wg_yaml_fail_key(yaml, error, "wire '%s' joins these nodes already",
                                        other->name);
        }
        wg_list_append(plans, &plan->link);
    }
    return WG_OK;
}

/* Which end is this node's, or -1. */
static int own_end(const wg_node_t *node, const wire_plan_t *plan)
{
    for (int end = 0; end < 2; end++) {
        if (strcmp(plan->ends[end].node->name, node->mesh->node) == 0)
            return end;
    }
    return -1;
}

static void on_changed(void *context)
{
    wire_t *wire = context;
    const wg_link_supervisor_t *supervisor = &wire->supervisor;
    bool up = supervisor->state == WG_STATE_CONNECTED;
    wg_trunk_link(wire->trunk, up);
    const char *news = up ? "up" : supervisor->reason;
    if (!*news || strcmp(news, wire->logged) == 0)
        return;
    WG_SET_TEXT(wire->logged, news);
    wg_log(wire->node->loop, up ? WG_LOG_INFO : WG_LOG_WARNING, "wire %s to %s is %s%s",
           wire->plan->name, wire->peer->name, up ? "" : "down: ", news);
    wg_mesh_event(wire->node->mesh, &(wg_event_t){"link", up ? "connected" : "disconnected", NULL,
                                                  wire->peer->name, supervisor->reason});
}

static void on_writable(void *context)
{
    wg_trunk_link(((wire_t *)context)->trunk, true);
}

static void on_received(void *context, wg_bytes_t message)
{
    wire_t *wire = context;
    if (!wg_trunk_receive(wire->trunk, message))
        wg_link_supervisor_drop(&wire->supervisor, "the other end is not the node of this wire");
}

static bool send_message(void *context, wg_bytes_t message)
{
    return wg_link_supervisor_send(&((wire_t *)context)->supervisor, message);
}

static void accept_pipe(void *context, wg_pipe_t *pipe)
{
    wg_mesh_accept(((wire_t *)context)->node->mesh, pipe);
}

static wg_pipe_t *dial(void *context)
{
    return wg_trunk_dial(((wire_t *)context)->trunk);
}

static wire_t *open_wire(wires_t *wires, const wire_plan_t *plan, int end)
{
    wg_node_t *node = wires->node;
    const wg_link_spec_t *link = &plan->ends[end].link;
    wire_t *wire = WG_NEW(wire_t);
    *wire = (wire_t){.node = node, .plan = plan, .peer = plan->ends[!end].node};
    snprintf(wire->label, sizeof wire->label, "wire=\"%s\"", plan->name);
    size_t frame_bytes = WG_MIN(link->mtu, plan->ends[!end].link.mtu) - WG_ARQ_OVERHEAD;
    wire->trunk = wg_trunk_create(
        node->loop,
        &(wg_trunk_spec_t){.leads = strcmp(node->mesh->node, wire->peer->name) < 0,
                           .chunk_bytes =
                               WG_MIN(2 * frame_bytes, WG_FRAMED_MAX_BYTES - WG_VARINT_MAX) - 2,
                           .patience_ns = 3 * link->timeout_ns,
                           .address = plan->name,
                           .send = send_message,
                           .accept = accept_pipe,
                           .context = wire});
    wg_intent_t intent = wg_intent_default();
    wg_link_supervisor_spec_t spec = {.opener = &wires->opener.opener,
                                      .opening = {link, wire->label, true},
                                      .changed = on_changed,
                                      .writable = on_writable,
                                      .received = on_received,
                                      .context = wire};
    wg_link_supervisor_init(&wire->supervisor, node->loop, &spec, &intent);
    wg_mesh_set_dialler(node->mesh, wire->peer->name, dial, wire);
    if (plan->gossip && *wire->peer->listen) {
        wire->diverted = wire->peer->listen;
        wg_mesh_divert(node->mesh, wire->diverted, dial, wire);
    }
    return wire;
}

static void close_all(wires_t *wires)
{
    while (wires->wires.count) {
        wire_t *wire = wires->wires.items[--wires->wires.count];
        wg_mesh_set_dialler(wires->node->mesh, wire->peer->name, NULL, NULL);
        if (wire->diverted)
            wg_mesh_divert(wires->node->mesh, wire->diverted, NULL, NULL);
        wg_link_supervisor_clear(&wire->supervisor);
        wg_trunk_destroy(wire->trunk);
        free(wire);
    }
    wg_buffer_free(&wires->fingerprint);
    wg_deployment_release(wires->deployment);
}

static wg_status_t prepare(void *state, const void *config, wg_error_t *error)
{
    const wg_node_t *node = ((wires_t *)state)->node;
    WG_LIST_EACH (wire_plan_t, plan, (const wg_list_t *)config, link) {
        int end = own_end(node, plan);
        if (end >= 0 && *plan->ends[end].link.listen)
            WG_TRY(wg_host_check_listen(node->host, plan->ends[end].link.listen, error));
    }
    return WG_OK;
}

static void reload(void *state, const void *config)
{
    wires_t *wires = state;
    const wg_list_t *plans = config;
    wg_buffer_t fingerprint = {0};
    WG_LIST_EACH (wire_plan_t, plan, plans, link) {
        if (own_end(wires->node, plan) < 0)
            continue;
        wg_buffer_printf(&fingerprint, "%s %s %s", plan->name, plan->ends[0].node->listen,
                         plan->ends[1].node->listen);
        wg_yaml_fingerprint(plan->yaml, &fingerprint);
    }
    if (wg_bytes_equal(wg_buffer_bytes(&fingerprint), wg_buffer_bytes(&wires->fingerprint))) {
        wg_buffer_free(&fingerprint);
        return;
    }
    close_all(wires);
    wires->fingerprint = fingerprint;
    wires->deployment = wg_deployment_retain(wires->node->deployment);
    WG_LIST_EACH (wire_plan_t, plan, plans, link) {
        int end = own_end(wires->node, plan);
        if (end >= 0)
            WG_PUSH(wires->wires, open_wire(wires, plan, end));
    }
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    wires_t *wires = *state = WG_NEW(wires_t);
    wires->node = node;
    wg_host_opener_init(&wires->opener, &node->host->poller);
    WG_TRY(prepare(wires, config, error));
    reload(wires, config);
    return WG_OK;
}

static void stop(void *state)
{
    wires_t *wires = state;
    close_all(wires);
    wg_host_opener_clear(&wires->opener);
    free(wires->wires.items);
    free(wires);
}

const wg_service_t wg_wire_service = {.name = "wires",
                                      .order = 2,
                                      .needs_host = true,
                                      .declare = declare,
                                      .start = start,
                                      .prepare = prepare,
                                      .reload = reload,
                                      .stop = stop};
