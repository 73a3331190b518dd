#include "proto/references.h"

#include <stdio.h>

#include "core/base/varint.h"

void *wg_message_create(const ProtobufCMessageDescriptor *type, wg_arena_t *arena)
{
    void *message = wg_arena_alloc(arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

ProtobufCBinaryData wg_binary_copy(wg_bytes_t bytes, wg_arena_t *arena)
{
    return wg_binary(wg_bytes(wg_arena_copy(arena, bytes.data, bytes.size), bytes.size));
}

static ProtobufCBinaryData id_of(uint64_t number, wg_arena_t *arena)
{
    uint8_t id[8];
    wg_le_store(id, number, sizeof id);
    return wg_binary_copy(wg_bytes(id, sizeof id), arena);
}

Wiregraph__V1__RouteRef *wg_route_ref(const wg_route_t *route, const wg_schema_t *schema,
                                      wg_arena_t *arena)
{
    char space[32];
    snprintf(space, sizeof space, "%s.%s", wg_plane_name(route->plane),
             wg_layer_name(route->layer));
    Wiregraph__V1__RouteRef *ref = wg_message_create(&wiregraph__v1__route_ref__descriptor, arena);
    ref->namespace_ = wg_message_create(&wiregraph__v1__namespace_ref__descriptor, arena);
    ref->namespace_->namespace_id = wg_binary_copy(wg_text(space), arena);
    ref->namespace_->plane = (Wiregraph__V1__NamespaceRef__Plane)route->plane;
    ref->namespace_->layer = (Wiregraph__V1__NamespaceRef__Layer)route->layer;
    ref->route_id = id_of(wg_route_id(route), arena);
    ref->owner = wg_binary_copy(wg_text(route->owner), arena);
    ref->family_id = wg_binary_copy(wg_text(route->family), arena);
    ref->stream_id = wg_binary_copy(wg_text(route->stream), arena);
    ref->variant = (Wiregraph__V1__RouteRef__Variant)route->variant;
    ref->version = route->version;
    if (schema) {
        ref->schema = wg_message_create(&wiregraph__v1__schema_ref__descriptor, arena);
        ref->schema->schema_id = wg_binary_copy(wg_text(schema->name), arena);
        ref->schema->version = schema->version;
    }
    return ref;
}

static bool is_part(ProtobufCBinaryData part)
{
    return part.len > 0 && part.len < WG_NAME_SIZE && !memchr(part.data, 0, part.len) &&
           !memchr(part.data, '.', part.len);
}

wg_status_t wg_route_from_ref(const Wiregraph__V1__RouteRef *ref, wg_route_t *route,
                              wg_error_t *error)
{
    const Wiregraph__V1__NamespaceRef *space = ref ? ref->namespace_ : NULL;
    if (!space || space->plane < 1 || (int)space->plane > WG_PLANE_DEBUG || space->layer < 1 ||
        (int)space->layer > WG_LAYER_EPHEMERAL || ref->variant < 1 ||
        (int)ref->variant > WG_VARIANT_HEALTH)
        return wg_fail(error, WG_INVALID, "a route reference needs a plane, a layer and a variant");
    if (!is_part(ref->owner) || !is_part(ref->family_id) || !is_part(ref->stream_id))
        return wg_fail(error, WG_INVALID,
                       "a route reference needs names for its owner, family and stream");
    char text[2 * WG_ROUTE_TEXT_SIZE];
    snprintf(text, sizeof text, "%s.%s.%.*s.%.*s.%.*s.%s.v%u",
             wg_plane_name((wg_plane_t)space->plane), wg_layer_name((wg_layer_t)space->layer),
             (int)ref->owner.len, ref->owner.data, (int)ref->family_id.len, ref->family_id.data,
             (int)ref->stream_id.len, ref->stream_id.data,
             wg_variant_name((wg_variant_t)ref->variant), WG_MAX(ref->version, 1));
    return wg_route_parse(text, route, error);
}

Wiregraph__V1__ClockDomainRef *wg_named_clock_ref(const char *name, wg_arena_t *arena)
{
    Wiregraph__V1__ClockDomainRef *ref =
        wg_message_create(&wiregraph__v1__clock_domain_ref__descriptor, arena);
    ref->clock_domain_id = wg_binary_copy(wg_text(name), arena);
    return ref;
}

Wiregraph__V1__ClockDomainRef *wg_boot_clock_ref(uint64_t boot, wg_arena_t *arena)
{
    Wiregraph__V1__ClockDomainRef *ref = wg_named_clock_ref("", arena);
    if (boot)
        ref->clock_domain_id = id_of(boot, arena);
    return ref;
}

uint64_t wg_clock_ref_boot(const Wiregraph__V1__ClockDomainRef *ref)
{
    return ref && ref->clock_domain_id.len == 8 ? wg_le_load(ref->clock_domain_id.data, 8) : 0;
}

Wiregraph__V1__DomainTimestamp *wg_timestamp(Wiregraph__V1__ClockDomainRef *domain, int64_t ns,
                                             wg_arena_t *arena)
{
    Wiregraph__V1__DomainTimestamp *time =
        wg_message_create(&wiregraph__v1__domain_timestamp__descriptor, arena);
    time->domain = domain;
    time->monotonic_ns = (uint64_t)ns;
    return time;
}
