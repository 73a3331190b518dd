/* Runs the sockets of each mixer that has some on this node. The mixer itself is a flow of the
 * engine, which this service starts after. */
#include "mesh/calls.h"
#include "node/ais/host/running.h"
#include "node/engine/engine.h"
#include "node/format/json.h"

typedef struct {
    wg_node_t *node;
    wg_map_t mixers; /* By name. */
} service_t;

static void dispatch(void *context)
{
    wg_ais_running_t *running = context;
    for (wg_batch_t *batch; running->dispatch && (batch = wg_reader_next(running->dispatch));) {
        for (size_t i = 0; i < running->plan->settings.target_count; i++)
            if (running->targets[i])
                wg_ais_target_send(running->targets[i], batch);
        wg_batch_release(batch);
    }
}

/* Opens whatever is not yet open, and gives the last failure. */
static wg_status_t open_ends(wg_ais_running_t *running, wg_error_t *error)
{
    const wg_ais_plan_t *plan = running->plan;
    wg_node_t *node = running->node;
    const wg_yaml_t *failed = NULL;
    for (size_t i = 0; i < plan->input_count; i++) {
        const wg_ais_input_plan_t *input = &plan->inputs[i];
        if (!running->listeners[i] && input->address[0] &&
            strcmp(input->node, node->mesh->node) == 0 &&
            wg_ais_listener_create(node, plan, input, &running->listeners[i], error) != WG_OK)
            failed = input->yaml;
    }
    for (size_t i = 0; running->here && i < plan->settings.target_count; i++)
        if (!running->targets[i] && plan->targets[i].way != WG_AIS_ROUTE &&
            wg_ais_target_create(node, plan, i, &running->targets[i], error) != WG_OK)
            failed = plan->targets[i].yaml;
    if (running->here && plan->control_path && !running->control &&
        wg_ais_control_listen(running, error) != WG_OK)
        failed = wg_yaml_peek(plan->yaml, "control");
    return failed ? wg_yaml_locate(failed, error->status, error) : WG_OK;
}

/* After a reload there is no going back, so what cannot be opened is tried again. */
static void retry(void *context)
{
    wg_ais_running_t *running = context;
    wg_error_t error;
    if (open_ends(running, &error) == WG_OK)
        return;
    wg_log(running->node->loop, WG_LOG_ERROR, "%s", error.message);
    wg_task_after(&running->retry, WG_SECONDS(10));
}

static void attach(wg_ais_running_t *running)
{
    if (running->here)
        wg_ais_mixer_attach(
            wg_pipeline_stage(wg_engine_find(running->node, &running->plan->feed)->pipeline, 0),
            &running->live);
}

/* The file's table replaces one set at run time only if the file's has changed. */
static void follow_file(wg_ais_running_t *running, const wg_ais_plan_t *plan)
{
    json_t *filed = plan->routing_section;
    if (filed == running->filed_routing || json_equal(filed, running->filed_routing))
        return;
    WG_ASSERT(wg_ais_set_routing(running, filed, NULL) == WG_OK);
    json_decref(running->filed_routing);
    running->filed_routing = json_incref(filed);
}

static wg_ais_running_t *create(wg_node_t *node, wg_deployment_t *deployment,
                                const wg_ais_plan_t *plan)
{
    wg_ais_running_t *running = WG_NEW(wg_ais_running_t);
    *running = (wg_ais_running_t){node, wg_deployment_retain(deployment), plan,
                                  strcmp(plan->node, node->mesh->node) == 0};
    wg_task_init(&running->retry, node->loop, retry, running);
    follow_file(running, plan);
    running->live.generation = 0;
    attach(running);
    if (running->here)
        running->dispatch =
            wg_reader_open(node->mesh, &(wg_read_spec_t){plan->dispatch, .name = "targets",
                                                         .changed = dispatch, .context = running});
    return running;
}

static void destroy(void *context)
{
    wg_ais_running_t *running = context;
    for (size_t i = 0; i < WG_AIS_INPUTS_MAX; i++)
        wg_ais_listener_destroy(running->listeners[i]);
    for (size_t i = 0; i < WG_AIS_TARGETS_MAX; i++)
        wg_ais_target_destroy(running->targets[i]);
    wg_ais_control_close(running);
    wg_reader_close(running->dispatch);
    wg_task_cancel(&running->retry);
    wg_ais_routing_destroy(running->live.routing);
    json_decref(running->filed_routing);
    wg_deployment_release(running->deployment);
    free(running);
}

static void drain_mixer(wg_ais_running_t *running)
{
    for (size_t i = 0; i < WG_AIS_INPUTS_MAX; i++)
        if (running->listeners[i])
            wg_ais_listener_drain(running->listeners[i]);
    dispatch(running);
}

static void describe_ends(const wg_ais_plan_t *plan, wg_buffer_t *out)
{
    static const char *const KEYS[] = {"inputs", "targets", "control"};
    wg_buffer_printf(out, "%s", plan->node);
    for (size_t i = 0; i < WG_COUNT(KEYS); i++)
        wg_yaml_fingerprint(wg_yaml_peek(plan->yaml, KEYS[i]), out);
}

/* The plan of that name in the new file, if its sockets are the same. */
static const wg_ais_plan_t *successor(const wg_ais_config_t *config, const wg_ais_plan_t *old)
{
    for (size_t i = 0; i < config->mixers.count; i++) {
        const wg_ais_plan_t *plan = config->mixers.items[i];
        if (strcmp(plan->name, old->name) != 0)
            continue;
        wg_buffer_t before = {0}, after = {0};
        describe_ends(old, &before);
        describe_ends(plan, &after);
        bool same = wg_bytes_equal(wg_buffer_bytes(&before), wg_buffer_bytes(&after));
        wg_buffer_free(&before);
        wg_buffer_free(&after);
        return same ? plan : NULL;
    }
    return NULL;
}

static void reload(void *state, const void *untyped)
{
    service_t *service = state;
    const wg_ais_config_t *config = untyped;
    WG_MAP_EACH (entry, &service->mixers) {
        wg_ais_running_t *running = entry->value;
        const wg_ais_plan_t *plan = successor(config, running->plan);
        if (plan) {
            follow_file(running, plan);
            attach(running);
        } else {
            drain_mixer(running);
            destroy(wg_map_remove(&service->mixers, wg_text(running->plan->name)));
        }
    }
    for (size_t i = 0; i < config->mixers.count; i++) {
        const wg_ais_plan_t *plan = config->mixers.items[i];
        if (wg_map_get(&service->mixers, wg_text(plan->name)))
            continue;
        wg_ais_running_t *running = create(service->node, config->deployment, plan);
        wg_map_put(&service->mixers, wg_text(plan->name), running);
        retry(running);
    }
}

static wg_status_t choose(const service_t *service, const char *name, wg_ais_running_t **out,
                          wg_error_t *error)
{
    if (!name[0] && service->mixers.entries.count > 1)
        return wg_fail(error, WG_INVALID, "the file has several mixers; name one with --mixer");
    const wg_entry_t *only = WG_OWNER(service->mixers.entries.first, wg_entry_t, link);
    *out = name[0] || !only ? wg_map_get(&service->mixers, wg_text(name)) : only->value;
    return *out ? WG_OK
                : wg_fail(error, WG_NOT_FOUND, "this node's file has no such mixer under 'ais:'");
}

static wg_status_t handle(service_t *service, wg_request_t *request, const json_t *body,
                          wg_error_t *error)
{
    const json_t *control = json_object_get(body, "request");
    WG_TRY(wg_mesh_check(service->node->mesh, &request->caller,
                         wg_ais_control_reads(control) ? WG_MAY_DEBUG : WG_MAY_ADMINISTER, NULL,
                         error));
    wg_ais_running_t *running = NULL;
    WG_TRY(choose(service, wg_json_text_of(body, "mixer"), &running, error));
    if (!running->here &&
        strcmp(wg_json_text_of(control, "method"), "runtime.statistics.inputs") != 0)
        return wg_fail(error, WG_NOT_FOUND, "mixer %s runs on node %s; ask there, with --at",
                       running->plan->name, running->plan->node);
    json_t *reply = wg_ais_control(running, control);
    wg_buffer_t text = {0};
    wg_json_write(reply, &text);
    wg_request_reply(request, wg_buffer_bytes(&text));
    wg_buffer_free(&text);
    json_decref(reply);
    return WG_OK;
}

/* The body is {"mixer": NAME, "request": a control request}, and the reply that request's. */
static void on_request(void *context, wg_request_t *request)
{
    json_t *body = request->body.size <= 1 << 20
                       ? json_loadb((const char *)request->body.data, request->body.size, 0, NULL)
                       : NULL;
    wg_error_t error;
    if (handle(context, request, body, &error) != WG_OK)
        wg_request_fail(request, &error);
    json_decref(body);
}

static wg_status_t start(wg_node_t *node, const void *untyped, void **state, wg_error_t *error)
{
    const wg_ais_config_t *config = untyped;
    service_t *service = *state = WG_NEW(service_t);
    service->node = node;
    wg_mesh_serve(node->mesh, &(wg_handler_t){"ais", on_request, service, .for_clients = true});
    for (size_t i = 0; i < config->mixers.count; i++) {
        wg_ais_running_t *running = create(node, config->deployment, config->mixers.items[i]);
        wg_map_put(&service->mixers, wg_text(running->plan->name), running);
        WG_TRY(open_ends(running, error));
    }
    return WG_OK;
}

static void drain(void *state)
{
    WG_MAP_EACH (entry, &((service_t *)state)->mixers)
        drain_mixer(entry->value);
}

static void stop(void *state)
{
    service_t *service = state;
    wg_mesh_withdraw(service->node->mesh, "ais");
    wg_map_clear(&service->mixers, destroy);
    free(service);
}

const wg_service_t wg_ais_service = {
    .name = "ais",
    .order = 92,
    .needs_host = true,
    .declare = wg_ais_declare,
    .release = wg_ais_release,
    .start = start,
    .reload = reload,
    .drain = drain,
    .stop = stop,
};
