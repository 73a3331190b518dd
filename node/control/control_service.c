#include "node/control/loop.h"

enum { LOOPS_MAX = 1024 };

typedef struct {
    wg_node_t *node;
    wg_map_t loops; /* By fingerprint, so that a reload leaves an unchanged loop its state. */
} loops_t;

static wg_status_t declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    wg_list_t *plans = *config = wg_arena_alloc(&deployment->arena, sizeof *plans);
    wg_yaml_t *loops = NULL;
    WG_TRY(wg_yaml_map(deployment->yaml, "loops", &loops, error));
    if (loops && loops->count > LOOPS_MAX)
        return wg_yaml_fail_key(loops, error, "a file holds at most %d loops", LOOPS_MAX);
    WG_YAML_EACH (yaml, loops) {
        wg_loop_plan_t *plan = wg_arena_alloc(&deployment->arena, sizeof *plan);
        plan->yaml = yaml;
        wg_list_append(plans, &plan->link);
        WG_TRY(wg_loop_plan_declare(deployment, plan, error));
    }
    return WG_OK;
}

static wg_status_t check(wg_deployment_t *deployment, void *config, wg_error_t *error)
{
    WG_LIST_EACH (wg_loop_plan_t, plan, (wg_list_t *)config, link)
        WG_TRY(wg_loop_plan_check(deployment, plan, error));
    return WG_OK;
}

static void release(void *config)
{
    WG_LIST_EACH (wg_loop_plan_t, plan, (wg_list_t *)config, link)
        wg_schema_release(plan->scope);
}

static bool runs_here(const wg_node_t *node, const wg_loop_plan_t *plan)
{
    return strcmp(plan->epochs->descriptor->identity.node, node->mesh->node) == 0 &&
           (node->host || !plan->library);
}

static wg_status_t find_step(const wg_loop_plan_t *plan, wg_step_t **step, wg_error_t *error)
{
    *step = NULL;
    return plan->library
               ? wg_yaml_locate(wg_yaml_peek(plan->yaml, "library"),
                                wg_step_load(plan->library, plan->function, step, error), error)
               : WG_OK;
}

static wg_status_t prepare(void *state, const void *config, wg_error_t *error)
{
    wg_step_t *step;
    WG_LIST_EACH (wg_loop_plan_t, plan, (const wg_list_t *)config, link) {
        if (runs_here(((loops_t *)state)->node, plan))
            WG_TRY(find_step(plan, &step, error));
    }
    return WG_OK;
}

static void take_fingerprint(const wg_loop_plan_t *plan, wg_buffer_t *out)
{
    wg_buffer_printf(out, "%s", plan->name);
    wg_yaml_fingerprint(plan->yaml, out);
    for (size_t i = 0; i < plan->input_count; i++)
        wg_buffer_append(out, plan->inputs[i].schema->fields,
                         plan->inputs[i].schema->count * sizeof(wg_field_t));
}

static void destroy_loop(void *loop)
{
    wg_control_loop_destroy(loop);
}

static void reload(void *state, const void *config)
{
    loops_t *loops = state;
    wg_map_t former = {0};
    WG_MAP_EACH (entry, &loops->loops)
        wg_map_put(&former, wg_bytes(entry->key, entry->key_size), entry->value);
    wg_map_clear(&loops->loops, NULL);
    WG_LIST_EACH (wg_loop_plan_t, plan, (const wg_list_t *)config, link) {
        wg_step_t *step;
        if (!runs_here(loops->node, plan) || find_step(plan, &step, NULL) != WG_OK)
            continue;
        wg_buffer_t fingerprint = {0};
        take_fingerprint(plan, &fingerprint);
        wg_control_loop_t *loop = wg_map_remove(&former, wg_buffer_bytes(&fingerprint));
        if (loop)
            wg_control_loop_move(loop, plan);
        wg_map_put(&loops->loops, wg_buffer_bytes(&fingerprint),
                   loop ? loop : wg_control_loop_create(loops->node, plan, step));
        wg_buffer_free(&fingerprint);
    }
    wg_map_clear(&former, destroy_loop);
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    loops_t *loops = *state = WG_NEW(loops_t);
    loops->node = node;
    WG_TRY(prepare(loops, config, error));
    reload(loops, config);
    return WG_OK;
}

static void stop(void *state)
{
    loops_t *loops = state;
    wg_map_clear(&loops->loops, destroy_loop);
    free(loops);
}

const wg_service_t wg_control_service = {.name = "control",
                                         .order = 30,
                                         .declare = declare,
                                         .check = check,
                                         .release = release,
                                         .start = start,
                                         .prepare = prepare,
                                         .reload = reload,
                                         .stop = stop};
