#include "core/model/descriptor.h"

#include "core/base/text.h"

const char *const wg_lane_names[] = {"", "control", "metadata", "payload", "debug", NULL};
const char *const wg_overflow_names[] = {"",
                                         "block",
                                         "drop_oldest",
                                         "drop_newest",
                                         "coalesce_latest",
                                         "deadline_drop",
                                         "spill_to_store",
                                         "reject_write",
                                         NULL};
const char *const wg_export_names[] = {"",  "private", "runtime", "application", "third_party",
                                       NULL};
const char *const wg_producer_kind_names[] = {"",
                                              "device",
                                              "firmware_agent",
                                              "transform",
                                              "control_loop",
                                              "mailbox",
                                              "query_service",
                                              "application",
                                              "bridge",
                                              "reconciler",
                                              "lifecycle_service",
                                              NULL};

wg_descriptor_t *wg_descriptor_create(const wg_route_t *route, const char *node)
{
    wg_descriptor_t *descriptor = WG_NEW(wg_descriptor_t);
    descriptor->references = 1;
    descriptor->identity.route = *route;
    WG_SET_TEXT(descriptor->identity.node, node);
    descriptor->identity.producer_kind = WG_PRODUCER_APPLICATION;
    descriptor->flow.lane = route->plane == WG_PLANE_WRITE   ? WG_LANE_CONTROL
                            : route->plane == WG_PLANE_DEBUG ? WG_LANE_DEBUG
                                                             : WG_LANE_METADATA;
    descriptor->flow.stall_ns = route->plane == WG_PLANE_DEBUG ? 0 : WG_SECONDS(2);
    descriptor->retention.max_bytes = 256000000;
    descriptor->retention.acks = 1;
    descriptor->flow.overflow = WG_OVERFLOW_BLOCK;
    descriptor->visibility.level = WG_EXPORT_APPLICATION;
    descriptor->visibility.query = descriptor->visibility.debug = true;
    descriptor->debug.audit = descriptor->debug.trace = descriptor->debug.metrics = true;
    descriptor->debug.peek = descriptor->debug.explain = true;
    return descriptor;
}

wg_descriptor_t *wg_descriptor_retain(const wg_descriptor_t *descriptor)
{
    wg_descriptor_t *shared = (wg_descriptor_t *)descriptor;
    if (shared)
        shared->references++;
    return shared;
}

void wg_descriptor_release(wg_descriptor_t *descriptor)
{
    if (!descriptor || --descriptor->references)
        return;
    wg_schema_release(descriptor->schema.type);
    free(descriptor);
}

/* A field of a payload counts on its sender's clock, which is taken to be that of its node. */
const char *wg_descriptor_clock(const wg_descriptor_t *descriptor)
{
    if (descriptor->time.clock[0])
        return descriptor->time.clock;
    if (!descriptor->time.field[0])
        return "utc";
    return descriptor->identity.node[0] ? descriptor->identity.node : "local";
}

bool wg_descriptor_is_timed(const wg_descriptor_t *descriptor)
{
    return descriptor->time.field[0] ||
           descriptor->identity.producer_kind == WG_PRODUCER_TRANSFORM ||
           strcmp(wg_descriptor_clock(descriptor), "utc") != 0;
}
