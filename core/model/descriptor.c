#include "core/model/descriptor.h"

#include "core/base/text.h"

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
    return descriptor;
}

wg_descriptor_t *wg_descriptor_copy(const wg_descriptor_t *descriptor)
{
    wg_descriptor_t *copy = WG_NEW(wg_descriptor_t);
    *copy = *descriptor;
    copy->references = 1;
    wg_schema_retain(copy->schema.type);
    return copy;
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
