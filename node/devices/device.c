#include "node/devices/device.h"

#include <stdio.h>

#include "core/base/text.h"

/* Without a declared `stale`, `why` calls a device silent after this long. */
#define QUIET_NS WG_SECONDS(5)

static void on_changed(void *context)
{
    wg_device_t *device = context;
    bool up = device->supervisor.state == WG_STATE_CONNECTED;
    if (up != device->up) {
        device->up = up;
        device->driver->link(device->state, up);
    }
    wg_lifecycle_observe(&device->lifecycle, device->node);
}

static void on_writable(void *context)
{
    wg_device_t *device = context;
    device->driver->writable(device->state);
}

static void on_received(void *context, wg_bytes_t bytes)
{
    wg_device_t *device = context;
    *device->received_bytes += bytes.size;
    device->driver->received(device->state, bytes);
}

void wg_device_route_facts(const wg_device_t *device, const wg_route_t *route, int64_t last_ns,
                           wg_facts_t *facts)
{
    const wg_device_plan_t *plan = device->plan;
    const wg_link_supervisor_t *supervisor = &device->supervisor;
    bool writes = route->variant == WG_VARIANT_REQUEST;
    wg_facts_edge(facts, &(wg_edge_fact_t){writes ? route : NULL, writes ? NULL : route, "device",
                                           plan->name, true});
    wg_facts_explanation(facts, &(wg_explanation_fact_t){route, "link", plan->link_plan.text});

    int64_t quiet_ns =
        device->node->loop->now_ns - (last_ns == WG_NO_TIME ? supervisor->opened_ns : last_ns);
    char text[400];
    if (!device->up)
        snprintf(text, sizeof text, "device %s on %s is %s%s%s", plan->name, plan->node,
                 wg_link_state_names[supervisor->state], *supervisor->reason ? ": " : "",
                 supervisor->reason);
    else if (!writes &&
             (last_ns == WG_NO_TIME || quiet_ns >= (plan->stale_ns ? plan->stale_ns : QUIET_NS)))
        snprintf(text, sizeof text, "device %s on %s has sent nothing that fits it for %s",
                 plan->name, plan->node, wg_duration_text(quiet_ns).text);
    else
        return;
    wg_facts_cause(facts, &(wg_cause_fact_t){route, "silent_device", text});
}

static void report(void *context, wg_facts_t *facts)
{
    wg_device_t *device = context;
    wg_binding_facts(device->lifecycle.binding, facts);
    device->driver->report(device->state, facts);
}

wg_device_t *wg_device_create(wg_node_t *node, const wg_device_plan_t *plan, wg_opener_t *opener)
{
    wg_device_t *device = WG_NEW(wg_device_t);
    device->node = node;
    device->plan = plan;
    snprintf(device->label, sizeof device->label, "device=\"%s\"", plan->name);
    device->received_bytes =
        wg_counter(node->loop, "device_received_bytes_total{%s}", device->label);
    wg_link_supervisor_spec_t spec = {
        .opener = opener,
        .opening = {&plan->link, device->label, plan->link_plan.framed},
        .stale_ns = plan->stale_ns,
        .changed = on_changed,
        .writable = on_writable,
        .received = on_received,
        .context = device};
    wg_link_supervisor_init(&device->supervisor, node->loop, &spec, &plan->intent);
    wg_lifecycle_open(&device->lifecycle, node, plan, &device->supervisor);
    device->driver = plan->protocol == WG_PROTOCOL_AGENT ? &wg_agent_driver : &wg_plain_driver;
    device->state = device->driver->create(device);
    device->provider = (wg_provider_t){.report = report, .context = device};
    wg_provider_add(node, &device->provider);
    return device;
}

void wg_device_drain(wg_device_t *device)
{
    device->driver->drain(device->state);
    wg_spout_flush(&device->lifecycle.events);
    wg_binding_drain(device->lifecycle.binding);
}

void wg_device_destroy(wg_device_t *device)
{
    wg_list_remove(&device->provider.link);
    wg_link_supervisor_clear(&device->supervisor);
    device->driver->destroy(device->state);
    wg_lifecycle_close(&device->lifecycle);
    free(device);
}
