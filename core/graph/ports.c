/* Between a wg_port_spec_t and a descriptor. */
#include "core/base/text.h"
#include "core/graph/graph.h"
#include "core/operators/internal.h"

wg_status_t wg_route_check(const wg_route_t *route, wg_error_t *error)
{
    if (route->plane < WG_PLANE_READ || route->plane > WG_PLANE_DEBUG ||
        route->layer < WG_LAYER_RAW || route->layer > WG_LAYER_EPHEMERAL ||
        route->variant < WG_VARIANT_META || route->variant > WG_VARIANT_HEALTH || !route->version)
        return wg_fail(error, WG_INVALID, "a route needs a plane, layer, variant and version");
    const char *parts[][2] = {
        {"the owner", route->owner}, {"the family", route->family}, {"the stream", route->stream}};
    for (size_t i = 0; i < WG_COUNT(parts); i++) {
        if (!memchr(parts[i][1], 0, WG_NAME_SIZE))
            return wg_fail(error, WG_INVALID, "%s is longer than %d", parts[i][0],
                           WG_NAME_SIZE - 1);
        WG_TRY(wg_name_check(parts[i][0], parts[i][1], error));
    }
    wg_route_t parsed;
    return wg_route_parse(wg_route_text(route).text, &parsed, error);
}

wg_status_t wg_descriptor_add_alias(wg_descriptor_t *descriptor, const wg_route_t *alias,
                                    wg_error_t *error)
{
    if (alias->plane != descriptor->identity.route.plane ||
        descriptor->identity.alias_count == WG_ALIASES_MAX)
        return wg_fail(error, WG_INVALID, "a route may have %d aliases, all on its own plane",
                       WG_ALIASES_MAX);
    descriptor->identity.aliases[descriptor->identity.alias_count++] = *alias;
    return WG_OK;
}

static wg_status_t check_spec(const wg_port_spec_t *spec, wg_error_t *error)
{
    WG_TRY(wg_route_check(&spec->route, error));
    const char *names[] = {spec->node, spec->clock, spec->time_field, spec->key_field};
    for (size_t i = 0, field; i < WG_COUNT(names); i++) {
        if (names[i])
            WG_TRY(wg_name_check("the name", names[i], error));
        if (names[i] && i >= 2 && spec->schema)
            WG_TRY(wg_field_require(spec->schema, names[i], &field, error));
    }
    if (spec->lateness_ns < 0 || spec->time_unit_ns < 0 || spec->retain_ns < 0 ||
        spec->stall_ns < 0 || spec->lazy.lease_ns < 0)
        return wg_fail(error, WG_INVALID, "a duration or a unit of time cannot be negative");
    if (spec->lateness_ns > WG_DURATION_MAX_NS)
        return wg_fail(error, WG_INVALID, "a lateness is at most 10 years");
    if (spec->unsafe_fire_and_forget && spec->route.plane != WG_PLANE_WRITE)
        return wg_fail(error, WG_INVALID, "only a write route can be fire and forget");
    if (spec->lane > WG_LANE_DEBUG)
        return wg_fail(error, WG_INVALID, "there is no lane %u", spec->lane);
    if (spec->description && strlen(spec->description) >= WG_DESCRIPTION_SIZE)
        return wg_fail(error, WG_LIMIT, "a description has at most %d bytes",
                       WG_DESCRIPTION_SIZE - 1);
    return WG_OK;
}

static wg_status_t apply_lists(const wg_port_spec_t *spec, wg_descriptor_t *descriptor,
                               wg_error_t *error)
{
    for (const wg_route_t *alias = spec->aliases; alias && alias->plane; alias++) {
        WG_TRY(wg_route_check(alias, error));
        WG_TRY(wg_descriptor_add_alias(descriptor, alias, error));
    }
    size_t count = 0;
    for (; spec->copies && spec->copies[count]; count++) {
        if (count == WG_COPIES_MAX)
            return wg_fail(error, WG_LIMIT, "a route has at most %d copies", WG_COPIES_MAX);
        WG_TRY(wg_name_check("the copy", spec->copies[count], error));
        for (size_t i = 0; i < count; i++) {
            if (strcmp(spec->copies[i], spec->copies[count]) == 0)
                return wg_fail(error, WG_INVALID, "'%s' is listed twice", spec->copies[i]);
        }
        WG_SET_TEXT(descriptor->retention.copies[count], spec->copies[count]);
    }
    descriptor->retention.copy_count = count;
    descriptor->retention.retained |= count > 0;
    descriptor->retention.acks = WG_MAX(spec->acks, 1);
    return spec->acks <= count + 1
               ? WG_OK
               : wg_fail(error, WG_INVALID, "%u acks need %u copies", spec->acks, spec->acks - 1);
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

wg_status_t wg_port_spec_apply(const wg_port_spec_t *spec, wg_descriptor_t **out, wg_error_t *error)
{
    WG_TRY(check_spec(spec, error));
    wg_descriptor_t *descriptor = wg_descriptor_create(&spec->route, or_empty(spec->node));
    WG_SET_TEXT(descriptor->identity.description, or_empty(spec->description));
    descriptor->schema.type = wg_schema_retain(spec->schema);
    if (spec->time_field) {
        WG_SET_TEXT(descriptor->time.field, spec->time_field);
        descriptor->time.unit_ns = spec->time_unit_ns ? spec->time_unit_ns : WG_SECONDS(1);
    }
    WG_SET_TEXT(descriptor->time.clock, or_empty(spec->clock));
    WG_SET_TEXT(descriptor->ordering.key_field, or_empty(spec->key_field));
    descriptor->time.lateness_ns = spec->lateness_ns;
    descriptor->time.taints = spec->taints;
    descriptor->retention.retained = spec->retain_bytes || spec->retain_ns;
    descriptor->retention.max_age_ns = spec->retain_ns;
    if (spec->retain_bytes)
        descriptor->retention.max_bytes = spec->retain_bytes;
    if (spec->lane)
        descriptor->flow.lane = spec->lane;
    descriptor->flow.fire_and_forget =
        spec->unsafe_fire_and_forget && spec->route.variant == WG_VARIANT_REQUEST;
    if (spec->stall_ns)
        descriptor->flow.stall_ns = spec->stall_ns;
    wg_status_t status = apply_lists(spec, descriptor, error);
    if (status == WG_OK)
        *out = descriptor;
    else
        wg_descriptor_release(descriptor);
    return status;
}

static const char *unless_empty(const char *text)
{
    return text[0] ? text : NULL;
}

wg_port_spec_t wg_port_spec_of(const wg_descriptor_t *descriptor, wg_port_lists_t *lists)
{
    *lists = (wg_port_lists_t){0};
    for (size_t i = 0; i < descriptor->retention.copy_count; i++)
        lists->copies[i] = descriptor->retention.copies[i];
    for (size_t i = 0; i < descriptor->identity.alias_count; i++)
        lists->aliases[i] = descriptor->identity.aliases[i];
    return (wg_port_spec_t){
        .route = descriptor->identity.route,
        .node = unless_empty(descriptor->identity.node),
        .schema = descriptor->schema.type,
        .time_field = unless_empty(descriptor->time.field),
        .time_unit_ns = descriptor->time.unit_ns,
        .clock = wg_descriptor_clock(descriptor),
        .lateness_ns = descriptor->time.lateness_ns,
        .key_field = unless_empty(descriptor->ordering.key_field),
        .taints = descriptor->time.taints,
        .retain_bytes = descriptor->retention.retained ? descriptor->retention.max_bytes : 0,
        .retain_ns = descriptor->retention.max_age_ns,
        .copies = lists->copies,
        .acks = descriptor->retention.acks,
        .lane = descriptor->flow.lane,
        .stall_ns = descriptor->flow.stall_ns,
        .description = unless_empty(descriptor->identity.description),
        .aliases = lists->aliases,
        .lazy = {descriptor->schema.lazy, descriptor->retention.payload_lease_ns},
        .unsafe_fire_and_forget = descriptor->flow.fire_and_forget};
}
