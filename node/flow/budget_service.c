/* Reads `links:`, and limits what this node sends to others. */
#include "mesh/calls.h"
#include "node/config/deployment.h"
#include "node/node.h"

typedef struct {
    char ends[2][WG_NAME_SIZE];
    bool both_ways;
    uint64_t bytes_per_second;
} planned_t;

typedef WG_VECTOR(planned_t) config_t;

typedef struct {
    wg_mesh_t *mesh;
    const config_t *config;
} service_t;

static wg_status_t read_link(const wg_deployment_t *deployment, wg_yaml_t *yaml, planned_t *link,
                             wg_error_t *error)
{
    wg_yaml_t *between = NULL;
    WG_TRY(wg_yaml_map(yaml, NULL, &yaml, error));
    WG_TRY(wg_yaml_list(yaml, "between", &between, error));
    link->both_ways = between;
    wg_yaml_t *ends[] = {between ? between->first : wg_yaml_get(yaml, "from"),
                         between ? between->last : wg_yaml_get(yaml, "to")};
    if (!ends[0] || !ends[1] || (between && between->count != 2))
        return wg_yaml_fail(yaml, error, "a link has 'between: [A, B]', or 'from' and 'to'");
    for (size_t i = 0; i < 2; i++)
        WG_TRY(
            wg_deployment_read_node(deployment, wg_yaml_use(ends[i]), NULL, link->ends[i], error));
    WG_TRY(wg_yaml_require(yaml, "budget", error));
    WG_TRY(wg_yaml_size(yaml, "budget", &link->bytes_per_second, error));
    if (link->bytes_per_second < 100)
        return wg_yaml_fail(wg_yaml_get(yaml, "budget"), error,
                            "a budget is at least 100 bytes a second");
    return WG_OK;
}

static wg_status_t declare(wg_deployment_t *deployment, void **out, wg_error_t *error)
{
    config_t *config = *out = WG_NEW(config_t);
    wg_yaml_t *links = NULL;
    WG_TRY(wg_yaml_list(deployment->yaml, "links", &links, error));
    WG_YAML_EACH (item, links) {
        planned_t link = {0};
        WG_TRY(read_link(deployment, item, &link, error));
        WG_PUSH(*config, link);
    }
    return WG_OK;
}

static void release(void *config)
{
    free(((config_t *)config)->items);
    free(config);
}

static void apply(const service_t *self, bool limited)
{
    for (size_t i = 0; i < self->config->count; i++) {
        const planned_t *link = &self->config->items[i];
        for (size_t from = 0; from <= link->both_ways; from++) {
            if (strcmp(link->ends[from], self->mesh->node) == 0)
                wg_mesh_set_budget(self->mesh, link->ends[1 - from],
                                   limited ? link->bytes_per_second : 0);
        }
    }
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)error;
    service_t *self = *state = WG_NEW(service_t);
    *self = (service_t){node->mesh, config};
    apply(self, true);
    return WG_OK;
}

static void stop(void *state)
{
    apply(state, false);
    free(state);
}

const wg_service_t wg_budget_service = {
    .name = "budget", .declare = declare, .release = release, .start = start, .stop = stop};
