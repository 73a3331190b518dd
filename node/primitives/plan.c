#include <math.h>
#include <stdio.h>

#include "core/base/text.h"
#include "node/flow/middleware.h"
#include "node/primitives/primitive.h"

static wg_status_t find_sources(wg_deployment_t *deployment, wg_primitive_t *primitive,
                                wg_error_t *error)
{
    uint32_t count = 0;
    WG_YAML_EACH (item, primitive->from) {
        WG_TRY(wg_deployment_source(deployment, item, &primitive->sources[count], error));
        const wg_planned_route_t *source = primitive->sources[count];
        for (uint32_t i = 0; i < count; i++) {
            if (primitive->sources[i] == source)
                return wg_yaml_fail(item, error, "this route is listed twice");
        }
        if (primitive->kind != WG_QUORUM &&
            !wg_schema_equal(source->descriptor->schema.type,
                             primitive->sources[0]->descriptor->schema.type))
            return wg_yaml_fail(item, error,
                                "the inputs of a %s must have one schema; map this one",
                                primitive->conduit.kind);
        primitive->conduit.inputs[count++] = source->descriptor->identity.route;
    }
    primitive->conduit.input_count = count;
    return WG_OK;
}

static wg_status_t infer_verdicts(wg_planned_route_t *route, const char *node, wg_error_t *error)
{
    static const wg_field_t fields[] = {{"round", WG_TYPE_STRING},
                                        {"outcome", WG_TYPE_STRING},
                                        {"value", WG_TYPE_STRING},
                                        {"votes", WG_TYPE_U32},
                                        {"voters", WG_TYPE_U32}};
    wg_schema_t *schema;
    WG_TRY(wg_schema_create("Verdict", 1, fields, WG_COUNT(fields), &schema, error));
    wg_status_t status = wg_deployment_infer(route, node, schema, error);
    wg_schema_release(schema);
    return status;
}

static wg_taints_t marks_of(const wg_primitive_t *primitive)
{
    wg_taints_t marks = primitive->conduit.taints;
    for (size_t i = 0; i < primitive->conduit.input_count; i++)
        marks |= primitive->sources[i]->descriptor->time.taints;
    if (primitive->conduit.merge.order == WG_MERGE_TIMESTAMP)
        marks |= WG_TIME_ESTIMATED | WG_ORDER_POSSIBLY_OUT_OF_ORDER;
    return marks;
}

/* A destination is like its sources in whatever it does not say for itself. */
static void inherit(const wg_primitive_t *primitive, wg_planned_route_t *route)
{
    wg_descriptor_t *output = route->descriptor;
    const wg_descriptor_t *first = primitive->sources[0]->descriptor;
    bool says_retain = route->listed && wg_yaml_peek(route->yaml, "retain");
    for (size_t i = 0; i < primitive->conduit.input_count; i++) {
        const wg_descriptor_t *source = primitive->sources[i]->descriptor;

        if (!says_retain && !output->retention.retained && source->retention.retained) {
            output->retention.retained = true;
            output->retention.max_bytes = source->retention.max_bytes;
            output->retention.max_age_ns = source->retention.max_age_ns;
        }
    }
    if (!route->bounded)
        output->time.taints |= marks_of(primitive);
    if (primitive->kind == WG_QUORUM)
        return;
    if (!output->ordering.key_field[0])
        WG_SET_TEXT(output->ordering.key_field, first->ordering.key_field);
    if (!route->listed || !wg_yaml_peek(route->yaml, "lane"))
        output->flow.lane = first->flow.lane;
}

static bool says_access(const wg_planned_route_t *route)
{
    return route->listed &&
           (wg_yaml_peek(route->yaml, "export") || wg_yaml_peek(route->yaml, "security"));
}

/* A copy of the records must not be a way round their guard. */
static wg_status_t inherit_access(const wg_primitive_t *primitive, wg_planned_route_t *route,
                                  wg_error_t *error)
{
    wg_descriptor_t *output = route->descriptor;
    if (says_access(route) && primitive->kind == WG_BRIDGE && !primitive->own_capabilities)
        return wg_yaml_fail(route->yaml, error,
                            "bridge %s preserves its source's capabilities; remove 'export' and "
                            "'security' here, or say 'capabilities: replace'",
                            primitive->conduit.name);
    if (says_access(route) || primitive->own_capabilities)
        return WG_OK;
    for (size_t i = 0; i < primitive->conduit.input_count; i++) {
        const wg_descriptor_t *source = primitive->sources[i]->descriptor;
        bool differs =
            i && memcmp(&source->security, &output->security, sizeof source->security) != 0;
        if (differs || (primitive->kind == WG_QUORUM && source->security.redact.count))
            return wg_yaml_fail(primitive->to, error,
                                "the inputs' 'security' cannot be carried over; list this route "
                                "under 'routes:' with its own");
        memcpy(&output->security, &source->security, sizeof source->security);
        output->visibility.level = i ? WG_MIN(output->visibility.level, source->visibility.level)
                                     : source->visibility.level;
    }
    return WG_OK;
}

static wg_status_t resolve(void *context, wg_deployment_t *deployment, wg_planned_route_t *route,
                           wg_error_t *error)
{
    wg_primitive_t *primitive = context;
    WG_TRY(find_sources(deployment, primitive, error));
    const wg_descriptor_t *first = primitive->sources[0]->descriptor;
    const char *node = primitive->conduit.node[0] ? primitive->conduit.node : first->identity.node;
    WG_TRY(primitive->kind == WG_QUORUM
               ? infer_verdicts(route, node, error)
               : wg_deployment_infer(route, node, first->schema.type, error));
    inherit(primitive, route);
    for (size_t i = 0; primitive->kind != WG_QUORUM && i < primitive->conduit.input_count; i++)
        WG_TRY(wg_deployment_carry_clock(deployment, route, primitive->sources[i], error));
    for (size_t i = 0; i < primitive->conduit.input_count; i++)
        wg_deployment_edge(deployment, &primitive->conduit.inputs[i],
                           &route->descriptor->identity.route, false, primitive->yaml);
    return WG_OK;
}

/* Sources first, so that a guard passes down a chain whatever order the file has. */
static wg_status_t guard_outputs(wg_primitive_t *primitive, wg_error_t *error)
{
    if (primitive->guarded)
        return WG_OK;
    primitive->guarded = true;
    for (size_t i = 0; i < primitive->conduit.input_count; i++) {
        if (primitive->sources[i]->resolver == resolve)
            WG_TRY(guard_outputs(primitive->sources[i]->resolver_context, error));
    }
    for (size_t i = 0; i < primitive->output_count; i++)
        WG_TRY(inherit_access(primitive, primitive->outputs[i], error));
    return WG_OK;
}

static wg_status_t declare_outputs(wg_deployment_t *deployment, wg_primitive_t *primitive,
                                   wg_error_t *error)
{
    WG_TRY(wg_deployment_read_node(deployment, primitive->yaml, "node", primitive->conduit.node,
                                   error));
    WG_YAML_EACH (item, primitive->to) {
        wg_route_t name;
        WG_TRY(wg_yaml_route(item, NULL, &name, error));
        if (name.plane == WG_PLANE_WRITE)
            return wg_yaml_fail(item, error, "a %s cannot make commands; derive them with 'from:'",
                                primitive->conduit.kind);
        wg_planned_route_t *route = wg_deployment_imply(deployment, &name, item);
        WG_TRY(wg_deployment_claim(
            route, &(wg_claim_t){primitive->conduit.name, WG_PRODUCER_BRIDGE, resolve, primitive},
            error));
        primitive->outputs[primitive->output_count++] = route;
    }
    return WG_OK;
}

wg_status_t wg_primitives_declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    wg_primitives_t *all = *config = WG_NEW(wg_primitives_t);
    wg_yaml_t *section = NULL;
    WG_TRY(wg_yaml_map(deployment->yaml, "primitives", &section, error));
    WG_YAML_EACH (yaml, section) {
        wg_primitive_t *primitive = WG_NEW(wg_primitive_t);
        WG_PUSH(all->primitives, primitive);
        WG_TRY(wg_yaml_key_name(yaml, "primitive", primitive->conduit.name, error));
        WG_TRY(wg_yaml_map(yaml, NULL, &primitive->yaml, error));
        WG_TRY(wg_primitive_read(primitive, error));
        if (primitive->kind != WG_REPLICATE)
            WG_TRY(declare_outputs(deployment, primitive, error));
    }
    return WG_OK;
}

/* Replication is the store's own, so this only declares copies. */
static wg_status_t add_copies(wg_deployment_t *deployment, wg_primitive_t *primitive,
                              wg_error_t *error)
{
    WG_TRY(find_sources(deployment, primitive, error));
    wg_descriptor_t *descriptor = primitive->sources[0]->descriptor;
    if (!descriptor->retention.retained || descriptor->retention.copy_count)
        return wg_yaml_fail(primitive->from, error,
                            "a replicated route needs 'retain', and no copies of its own");
    if (primitive->to->count > WG_COPIES_MAX)
        return wg_yaml_fail(primitive->to, error, "a route has at most %d copies", WG_COPIES_MAX);
    WG_YAML_EACH (item, primitive->to) {
        char *copy = descriptor->retention.copies[descriptor->retention.copy_count];
        WG_TRY(wg_deployment_read_node(deployment, item, NULL, copy, error));
        bool held = strcmp(copy, descriptor->identity.node) == 0;
        for (size_t i = 0; i < descriptor->retention.copy_count; i++)
            held |= strcmp(copy, descriptor->retention.copies[i]) == 0;
        if (held)
            return wg_yaml_fail(item, error, "node %s holds this route already", copy);
        descriptor->retention.copy_count++;
    }
    WG_TRY(wg_yaml_require(primitive->yaml, "acks", error));
    return wg_yaml_u32(primitive->yaml, "acks", 1, (uint32_t)primitive->to->count + 1,
                       &descriptor->retention.acks, error);
}

static wg_conduit_plan_t *add_conduit(wg_primitives_t *all, const wg_primitive_t *primitive,
                                      const wg_descriptor_t *output)
{
    wg_conduit_plan_t *conduit = WG_NEW(wg_conduit_plan_t);
    memcpy(conduit, &primitive->conduit, sizeof *conduit);
    WG_SET_TEXT(conduit->node, output->identity.node);
    conduit->output = output->identity.route;
    conduit->durable = output->retention.retained;
    for (size_t i = 0; i < conduit->input_count; i++)
        conduit->retained_inputs |= (uint32_t)primitive->sources[i]->descriptor->retention.retained
                                    << i;
    WG_PUSH(all->conduits, conduit);
    return conduit;
}

wg_route_t wg_spool_of(const wg_route_t *destination)
{
    wg_route_t name = {WG_PLANE_READ, WG_LAYER_INTERNAL,          "scatter",
                       "part",        .variant = WG_VARIANT_META, .version = 1};
    snprintf(name.stream, sizeof name.stream, "p%016llx",
             (unsigned long long)wg_route_id(destination));
    return name;
}

bool wg_is_spool(const wg_route_t *route)
{
    return route->layer == WG_LAYER_INTERNAL && strcmp(route->owner, "scatter") == 0;
}

/* A part for another node is cut here and spooled, so that only it crosses the link. */
static wg_status_t plan_part(wg_deployment_t *deployment, wg_primitives_t *all,
                             const wg_primitive_t *primitive, uint32_t part, wg_error_t *error)
{
    const wg_descriptor_t *source = primitive->sources[0]->descriptor;
    const wg_descriptor_t *output = primitive->outputs[part]->descriptor;
    const char *node = primitive->conduit.node[0] ? primitive->conduit.node : source->identity.node;
    bool spools = strcmp(output->identity.node, node) != 0;
    if (spools) {
        wg_route_t name = wg_spool_of(&output->identity.route);
        wg_planned_route_t *spool = wg_deployment_imply(deployment, &name, primitive->to);
        WG_TRY(wg_deployment_claim(
            spool, &(wg_claim_t){primitive->conduit.name, WG_PRODUCER_BRIDGE}, error));
        WG_TRY(wg_deployment_infer(spool, node, source->schema.type, error));
        inherit(primitive, spool);
        WG_TRY(wg_deployment_carry_clock(deployment, spool, primitive->sources[0], error));
        spool->descriptor->visibility.level = WG_EXPORT_PRIVATE;
        wg_conduit_plan_t *carrier = add_conduit(all, primitive, output);
        carrier->inputs[0] = name;
        WG_SET_TEXT(carrier->spool_node, node);
        carrier->retained_inputs = spool->descriptor->retention.retained;
        memset(&carrier->split, 0, sizeof carrier->split);
        wg_deployment_edge(deployment, &source->identity.route, &name, false, primitive->yaml);
        wg_deployment_edge(deployment, &name, &output->identity.route, false, primitive->yaml);
        output = spool->descriptor;
    }
    wg_conduit_plan_t *conduit = add_conduit(all, primitive, output);
    conduit->spools = spools;
    conduit->split.part = part;
    conduit->split.parts = (uint32_t)primitive->output_count;
    conduit->split.least = part ? primitive->bounds[part - 1] : -INFINITY;
    conduit->split.below = part + 1 < conduit->split.parts ? primitive->bounds[part] : INFINITY;
    return WG_OK;
}

/* What a destination declares for itself must hold for the records that it gets. */
static wg_status_t check_output(const wg_primitive_t *primitive, const wg_planned_route_t *output,
                                wg_error_t *error)
{
    for (size_t i = 0; primitive->kind != WG_QUORUM && i < primitive->conduit.input_count; i++)
        WG_TRY(wg_deployment_check_clock(output, primitive->sources[i], primitive->to, error));
    return wg_route_may_bear(output, marks_of(primitive), primitive->to, error);
}

wg_status_t wg_primitives_check(wg_deployment_t *deployment, void *config, wg_error_t *error)
{
    wg_primitives_t *all = config;
    for (size_t i = 0; i < all->primitives.count; i++) {
        wg_primitive_t *primitive = all->primitives.items[i];
        WG_TRY(guard_outputs(primitive, error));
        WG_TRY(primitive->kind == WG_REPLICATE ? add_copies(deployment, primitive, error)
                                               : wg_primitive_check(primitive, error));
        for (uint32_t part = 0; part < primitive->output_count; part++) {
            WG_TRY(check_output(primitive, primitive->outputs[part], error));
            if (primitive->kind == WG_SCATTER)
                WG_TRY(plan_part(deployment, all, primitive, part, error));
            else
                add_conduit(all, primitive, primitive->outputs[part]->descriptor);
        }
    }
    return WG_OK;
}

void wg_primitives_release(void *config)
{
    wg_primitives_t *all = config;
    for (size_t i = 0; i < all->primitives.count; i++)
        free(all->primitives.items[i]);
    for (size_t i = 0; i < all->conduits.count; i++)
        free(all->conduits.items[i]);
    free(all->primitives.items);
    free(all->conduits.items);
    free(all);
}
