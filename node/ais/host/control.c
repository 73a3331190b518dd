/* AISMixer's control protocol: one JSON object to a line, on a Unix socket. */
#include <sys/stat.h>

#include "node/ais/host/running.h"
#include "node/format/json.h"
#include "node/host/host.h"

enum { CONTROLLERS_MAX = 32, UNREAD_MAX_BYTES = 4 << 20 };

typedef struct {
    wg_link_t link;
    wg_ais_running_t *running;
    wg_pipe_t *pipe;
    wg_buffer_t line;
} controller_t;

wg_status_t wg_ais_set_routing(wg_ais_running_t *running, const json_t *section, wg_error_t *error)
{
    const wg_ais_plan_t *plan = running->plan;
    wg_ais_routing_t *routing = NULL;
    if (section)
        WG_TRY(wg_ais_routing_compile(section, plan->target_names, plan->settings.target_count,
                                      &routing, error));
    wg_ais_routing_destroy(running->live.routing);
    running->live.routing = routing;
    running->live.generation++;
    return WG_OK;
}

static json_t *failure(const char *code, const char *message)
{
    return json_pack("{sb s{ss so}}", "ok", false, "error", "code", code, "message",
                     wg_json_string(wg_text(message)));
}

static json_t *success(json_t *result)
{
    return json_pack("{sb so}", "ok", true, "result", result);
}

static json_t *status_of(const wg_ais_running_t *running)
{
    const wg_ais_routing_t *routing = running->live.routing;
    json_t *result = routing
                         ? json_copy(routing->summary)
                         : json_pack("{s[] s[] s[]}", "zone_names", "route_names", "target_ids");
    wg_json_set_flag(result, "enabled", routing != NULL);
    wg_json_set_count(result, "generation", (uint64_t)running->live.generation);
    return result;
}

static json_t *totals_of(const wg_ais_running_t *running)
{
    json_t *result = json_object();
    for (size_t i = 0; running->here && i < WG_AIS_COUNTERS; i++)
        wg_json_set_count(result, wg_ais_counter_names[i], running->live.counters[i]);
    return result;
}

static json_t *inputs_of(const wg_ais_running_t *running)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < running->plan->input_count; i++) {
        const wg_ais_input_plan_t *input = &running->plan->inputs[i];
        json_t *row = json_pack("{ss ss}", "name", input->route.stream, "kind",
                                wg_ais_way_names[input->naming.way]);
        if (running->here)
            wg_json_set_count(row, "frames", running->live.input_frames[i]);
        if (running->listeners[i])
            wg_ais_tally_report(wg_ais_listener_tally(running->listeners[i]), row);
        json_array_append_new(rows, row);
    }
    return json_pack("{so}", "inputs", rows);
}

static json_t *outputs_of(const wg_ais_running_t *running)
{
    json_t *rows = json_array();
    for (size_t i = 0; running->here && i < running->plan->settings.target_count; i++) {
        json_t *row =
            json_pack("{si ss?}", "target_id", (int)i, "name", running->plan->target_names[i]);
        wg_json_set_count(row, "datagrams", running->live.target_datagrams[i]);
        if (running->targets[i])
            wg_ais_tally_report(wg_ais_target_tally(running->targets[i]), row);
        json_array_append_new(rows, row);
    }
    return json_pack("{so}", "outputs", rows);
}

static const struct {
    const char *method;
    json_t *(*read)(const wg_ais_running_t *running);
} READS[] = {{"routing.status", status_of},
             {"runtime.statistics", totals_of},
             {"runtime.statistics.inputs", inputs_of},
             {"runtime.statistics.outputs", outputs_of}};

bool wg_ais_control_reads(const json_t *request)
{
    for (size_t i = 0; i < WG_COUNT(READS); i++)
        if (strcmp(wg_json_text_of(request, "method"), READS[i].method) == 0)
            return true;
    return false;
}

static json_t *change(wg_ais_running_t *running, bool replaces, const json_t *params)
{
    const json_t *section = replaces ? json_object_get(params, "routing") : NULL;
    const json_t *expected = json_object_get(params, "expected_generation");
    if ((params && !json_is_object(params)) || (replaces && !section) ||
        json_object_size(params) != (size_t) !!section + !!expected ||
        (expected && (!json_is_integer(expected) || json_integer_value(expected) < 0)))
        return failure("invalid_request",
                       replaces ? "params takes routing, and optionally a whole expected_generation"
                                : "params takes only a whole expected_generation");
    wg_error_t error;
    bool stale = expected && json_integer_value(expected) != running->live.generation;
    wg_ais_routing_t *trial = NULL;
    wg_status_t status =
        !stale     ? wg_ais_set_routing(running, section, &error)
        : !section ? WG_OK
                   : wg_ais_routing_compile(section, running->plan->target_names,
                                            running->plan->settings.target_count, &trial, &error);
    wg_ais_routing_destroy(trial);
    if (status != WG_OK)
        return failure("invalid_routing_config", error.message);
    if (!stale) {
        wg_mesh_event(running->node->mesh,
                      &(wg_event_t){"audit", "rerouted", &running->plan->feed});
        return success(status_of(running));
    }
    json_t *reply =
        failure("stale_generation", "the routing table has changed since that generation");
    json_t *detail = json_object_get(reply, "error");
    wg_json_set_count(detail, "expected_generation", (uint64_t)json_integer_value(expected));
    wg_json_set_count(detail, "actual_generation", (uint64_t)running->live.generation);
    return reply;
}

static json_t *answer(wg_ais_running_t *running, const json_t *request)
{
    const json_t *version = json_object_get(request, "version"),
                 *params = json_object_get(request, "params");
    const char *method = wg_json_text_of(request, "method");
    if (json_is_integer(version) && json_integer_value(version) != 1)
        return failure("unsupported_version", "only version 1 is supported");
    if (!json_is_integer(version) || !wg_json_text_of(request, "request_id")[0] || !method[0] ||
        json_object_size(request) != 3U + !!params)
        return failure("invalid_request",
                       "a request has just version, request_id, method and perhaps params");
    for (size_t i = 0; i < WG_COUNT(READS); i++)
        if (strcmp(method, READS[i].method) == 0)
            return params ? failure("invalid_request", "this method takes no params")
                          : success(READS[i].read(running));
    bool replaces = strcmp(method, "routing.replace") == 0;
    if (!replaces && strcmp(method, "routing.disable") != 0)
        return failure("unknown_method", "there is no such method");
    return change(running, replaces, params);
}

static json_t *addressed(json_t *reply, const json_t *request)
{
    const char *id = wg_json_text_of(request, "request_id");
    json_object_set_new(reply, "version", json_integer(1));
    json_object_set_new(reply, "request_id", id[0] ? json_string(id) : json_null());
    return reply;
}

json_t *wg_ais_control(wg_ais_running_t *running, const json_t *request)
{
    return addressed(answer(running, request), request);
}

static void hang_up(controller_t *controller)
{
    wg_list_remove(&controller->link);
    controller->pipe->ops->destroy(controller->pipe);
    wg_buffer_free(&controller->line);
    free(controller);
}

static void send_reply(controller_t *controller, json_t *reply)
{
    size_t size = json_dumpb(reply, NULL, 0, JSON_COMPACT | JSON_SORT_KEYS);
    wg_blob_t *blob = wg_blob_create(size + 1);
    json_dumpb(reply, (char *)blob->data, size, JSON_COMPACT | JSON_SORT_KEYS);
    blob->data[size] = '\n';
    controller->pipe->ops->write(controller->pipe, blob, wg_bytes(blob->data, size + 1));
    wg_blob_release(blob);
    json_decref(reply);
}

static void answer_line(controller_t *controller)
{
    json_error_t cause;
    const char *text = wg_buffer_text(&controller->line);
    json_t *request = json_loadb(text, controller->line.size, JSON_DECODE_ANY, &cause);
    send_reply(controller, request ? wg_ais_control(controller->running, request)
                                   : addressed(failure("malformed_json", cause.text), NULL));
    json_decref(request);
    controller->line.size = 0;
}

static void on_received(void *context, wg_bytes_t bytes)
{
    controller_t *controller = context;
    while (bytes.size) {
        wg_bytes_t piece;
        bool whole = wg_ais_split(&bytes, '\n', &piece);
        wg_buffer_append(&controller->line, piece.data, piece.size);
        bool large = controller->line.size > controller->running->plan->control_max_bytes;
        if (large)
            send_reply(controller,
                       addressed(failure("frame_too_large", "the request is too large"), NULL));
        if (large || controller->pipe->ops->queued(controller->pipe) > UNREAD_MAX_BYTES) {
            hang_up(controller);
            return;
        }
        if (whole)
            answer_line(controller);
    }
}

static void on_drained(void *context)
{
    (void)context;
}

static void on_closed(void *context, const char *reason)
{
    (void)reason;
    hang_up(context);
}

static void on_accept(void *context, wg_pipe_t *pipe)
{
    static const wg_pipe_events_t EVENTS = {on_received, on_drained, on_closed};
    wg_ais_running_t *running = context;
    if (running->controllers.count == CONTROLLERS_MAX)
        hang_up(WG_OWNER(running->controllers.first, controller_t, link));
    controller_t *controller = WG_NEW(controller_t);
    *controller = (controller_t){.running = running, .pipe = pipe};
    pipe->events = &EVENTS;
    pipe->context = controller;
    wg_list_append(&running->controllers, &controller->link);
}

wg_status_t wg_ais_control_listen(wg_ais_running_t *running, wg_error_t *error)
{
    /* The socket must never exist with wider rights than it is to have. */
    mode_t mask = umask(~running->plan->control_mode & 0777);
    wg_status_t status = wg_unix_listen(&running->node->host->poller, running->plan->control_path,
                                        on_accept, running, &running->control, error);
    umask(mask);
    return status;
}

void wg_ais_control_close(wg_ais_running_t *running)
{
    WG_LIST_EACH (controller_t, controller, &running->controllers, link)
        hang_up(controller);
    wg_unix_listener_destroy(running->control);
}
