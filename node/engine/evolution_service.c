/* Refuses a schema under which a route's retained records would be misread. The store remembers
 * every field that a route has had, so a removed field's number is not used again. */
#include <stdio.h>

#include "core/schema/evolution.h"
#include "node/config/deployment.h"
#include "node/node.h"
#include "proto/descriptor_codec.h"

typedef struct {
    char text[WG_ROUTE_TEXT_SIZE + 8];
} store_key_t;

static store_key_t key_of(const wg_descriptor_t *descriptor)
{
    store_key_t key;
    snprintf(key.text, sizeof key.text, "schema/%s",
             wg_route_text(&descriptor->identity.route).text);
    return key;
}

static bool concerns(const wg_node_t *node, const wg_descriptor_t *descriptor)
{
    return descriptor->retention.retained && descriptor->schema.type &&
           strcmp(descriptor->identity.node, node->mesh->node) == 0;
}

/* NULL if there is none. */
static wg_schema_t *recall(const wg_node_t *node, const wg_descriptor_t *descriptor)
{
    wg_buffer_t stored = {0};
    wg_descriptor_t *before = NULL;
    wg_schema_t *schema = NULL;
    if (wg_store_get(node->store, wg_text(key_of(descriptor).text), &stored) == WG_OK &&
        wg_descriptor_decode(wg_buffer_bytes(&stored), &before, NULL) == WG_OK) {
        schema = wg_schema_retain(before->schema.type);
        wg_descriptor_release(before);
    }
    wg_buffer_free(&stored);
    return schema;
}

static void remember(const wg_node_t *node, const wg_descriptor_t *descriptor)
{
    const wg_schema_t *schema = descriptor->schema.type;
    wg_schema_t *before = recall(node, descriptor);
    wg_field_t fields[WG_FIELDS_MAX];
    size_t count = schema->count;
    memcpy(fields, schema->fields, count * sizeof *fields);
    for (size_t i = 0; before && i < before->count && count < WG_FIELDS_MAX; i++)
        if (wg_schema_find(schema, before->fields[i].name) < 0)
            fields[count++] = before->fields[i];

    wg_descriptor_t *all = wg_descriptor_create(&descriptor->identity.route, node->mesh->node);
    if (wg_schema_create(schema->name, schema->version, fields, count, &all->schema.type, NULL) ==
            WG_OK &&
        !wg_schema_equal(before, all->schema.type)) {
        wg_buffer_t value = {0};
        wg_descriptor_encode(all, &value);
        wg_store_put(node->store, wg_text(key_of(descriptor).text), wg_buffer_bytes(&value));
        wg_buffer_free(&value);
    }
    wg_descriptor_release(all);
    wg_schema_release(before);
}

static wg_status_t declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    (void)error;
    *config = deployment;
    return WG_OK;
}

static wg_status_t prepare(void *node, const void *config, wg_error_t *error)
{
    const wg_deployment_t *deployment = config;
    for (size_t i = 0; i < deployment->routes.count; i++) {
        const wg_planned_route_t *route = deployment->routes.items[i];
        if (!concerns(node, route->descriptor))
            continue;
        wg_schema_t *before = recall(node, route->descriptor);
        wg_error_t cause;
        wg_status_t status =
            wg_schema_check_successor(before, route->descriptor->schema.type, &cause);
        wg_schema_release(before);
        wg_route_t next = route->descriptor->identity.route;
        next.version++;
        if (status != WG_OK)
            return wg_yaml_fail_key(route->yaml, error,
                                    "the route's retained records would be misread: %s; add new "
                                    "fields at the end, or name the route %s",
                                    cause.message, wg_route_short(&next).text);
    }
    return WG_OK;
}

static void reload(void *node, const void *config)
{
    const wg_deployment_t *deployment = config;
    for (size_t i = 0; i < deployment->routes.count; i++)
        if (concerns(node, deployment->routes.items[i]->descriptor))
            remember(node, deployment->routes.items[i]->descriptor);
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    *state = node;
    WG_TRY(prepare(node, config, error));
    reload(node, config);
    return WG_OK;
}

const wg_service_t wg_evolution_service = {
    .name = "evolution", .declare = declare, .start = start, .prepare = prepare, .reload = reload};
