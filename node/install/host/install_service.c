/* The service "install". A request is JSON: {"name", "add", "keep"} installs or replaces an
 * addition, {"name"} removes it, and {} changes nothing. The reply lists what is installed. */
#include "core/base/host/files.h"
#include "mesh/calls.h"
#include "node/host/host.h"
#include "node/host/load.h"
#include "node/install/additions.h"

#define KEPT_FILE "installed.json"

enum { NAME_MAX_BYTES = 255, REQUEST_MAX_BYTES = 256 << 10, KEPT_MAX_BYTES = 16 << 20 };

typedef struct {
    wg_node_t *node;
    wg_buffer_t text;       /* Of the deployment file, as it was last swapped in. */
    json_t *running, *kept; /* Additions by name. The kept ones outlast a restart. */
    wg_task_t restore;
} installer_t;

extern const wg_service_t wg_install_service;

static wg_status_t run(const installer_t *installer, const char *file, wg_bytes_t text,
                       json_t *additions, wg_error_t *error)
{
    wg_deployment_t *deployment;
    WG_TRY(wg_additions_read(file ? file : "", text, additions, installer->node->mesh->node,
                             &deployment, error));
    wg_status_t status = wg_node_reload(installer->node, deployment, error);
    wg_deployment_release(deployment);
    return status;
}

static wg_status_t swap_in(wg_node_t *node, const char *file, wg_error_t *error)
{
    installer_t *installer = wg_node_service(node, &wg_install_service);
    wg_buffer_t text = {0};
    wg_status_t status = wg_file_load(file, WG_YAML_MAX_BYTES, &text, error);
    if (status == WG_OK)
        status = run(installer, file, wg_buffer_bytes(&text), installer->running, error);
    wg_buffer_free(status == WG_OK ? &installer->text : &text);
    if (status == WG_OK)
        installer->text = text;
    return status;
}

/* Changes nothing if it fails. A NULL `addition` removes that name. */
static wg_status_t change(installer_t *installer, const char *name, json_t *addition,
                          wg_error_t *error)
{
    if (json_equal(addition, json_object_get(installer->running, name)))
        return WG_OK;
    json_t *next = json_copy(installer->running);
    if (addition)
        json_object_set(next, name, addition);
    else
        json_object_del(next, name);
    wg_status_t status =
        run(installer, installer->node->host->file, wg_buffer_bytes(&installer->text), next, error);
    json_decref(status == WG_OK ? installer->running : next);
    if (status == WG_OK)
        installer->running = next;
    return status;
}

static wg_status_t keep(installer_t *installer, const char *name, json_t *addition,
                        wg_error_t *error)
{
    json_t *before = json_object_get(installer->kept, name);
    if (addition ? json_equal(addition, before) : !before)
        return WG_OK;
    if (addition)
        json_object_set(installer->kept, name, addition);
    else
        json_object_del(installer->kept, name);
    wg_buffer_t text = {0};
    wg_json_write(installer->kept, &text);
    wg_status_t status = wg_file_replace(wg_path(installer->node->host->data, KEPT_FILE).text,
                                         wg_buffer_bytes(&text), 0600, error);
    wg_buffer_free(&text);
    return status == WG_OK ? WG_OK : wg_error_wrap(error, status, "it will not outlast a restart");
}

static wg_status_t serve(installer_t *installer, const wg_caller_t *caller, const json_t *request,
                         wg_error_t *error)
{
    const char *name = wg_json_text_of(request, "name");
    json_t *addition = json_object_get(request, "add");
    WG_TRY(wg_mesh_check(installer->node->mesh, caller, WG_MAY_ADMINISTER, NULL, error));
    if (strlen(name) > NAME_MAX_BYTES)
        return wg_fail(error, WG_INVALID, "an addition's name has at most %d bytes",
                       NAME_MAX_BYTES);
    if (!json_is_object(request) || (addition && (!*name || !json_is_object(addition))))
        return wg_fail(error, WG_INVALID, "an addition is a named JSON object of at most 256 KiB");
    if (!*name)
        return WG_OK;
    if (!addition && !json_object_get(installer->running, name) &&
        !json_object_get(installer->kept, name))
        return wg_fail(error, WG_NOT_FOUND, "nothing named %s is installed", name);
    WG_TRY(change(installer, name, addition, error));
    wg_mesh_event(installer->node->mesh,
                  &(wg_event_t){"audit", addition ? "installed" : "uninstalled", NULL,
                                wg_caller_name(caller), name});
    return keep(installer, name, wg_json_flag_of(request, "keep") ? addition : NULL, error);
}

static void list(const installer_t *installer, wg_buffer_t *out)
{
    const char *name;
    json_t *all = json_copy(installer->kept), *rows = json_array(), *addition;
    json_object_update(all, installer->running);
    json_object_foreach (all, name, addition)
        json_array_append_new(
            rows, json_pack("{sssbsbsO}", "name", name, "running",
                            json_object_get(installer->running, name) != NULL, "kept",
                            json_object_get(installer->kept, name) != NULL, "adds", addition));
    wg_json_write(rows, out);
    json_decref(rows);
    json_decref(all);
}

static void on_request(void *context, wg_request_t *call)
{
    json_t *request = call->body.size <= REQUEST_MAX_BYTES
                          ? json_loadb((const char *)call->body.data, call->body.size, 0, NULL)
                          : NULL;
    wg_error_t error;
    wg_buffer_t reply = {0};
    if (serve(context, &call->caller, request, &error) == WG_OK) {
        list(context, &reply);
        wg_request_reply(call, wg_buffer_bytes(&reply));
    } else {
        wg_request_fail(call, &error);
    }
    wg_buffer_free(&reply);
    json_decref(request);
}

/* A node comes up whatever has become of its file, so what no longer fits is only left out. */
static void restore(void *context)
{
    installer_t *installer = context;
    wg_error_t error;
    if (run(installer, installer->node->host->file, wg_buffer_bytes(&installer->text),
            installer->kept, &error) == WG_OK) {
        json_object_update(installer->running, installer->kept);
        return;
    }
    const char *name;
    json_t *addition;
    json_object_foreach (installer->kept, name, addition) {
        if (change(installer, name, addition, &error) != WG_OK)
            wg_log(installer->node->loop, WG_LOG_WARNING, "%s is not running: %s", name,
                   error.message);
    }
}

static json_t *read_kept(wg_node_t *node)
{
    wg_buffer_t text = {0};
    wg_path_t path = wg_path(node->host->data, KEPT_FILE);
    wg_status_t status = wg_file_read(path.text, KEPT_MAX_BYTES, &text, &(wg_error_t){0});
    json_t *kept = json_loads(wg_buffer_text(&text), 0, NULL);
    wg_buffer_free(&text);
    if (json_is_object(kept))
        return kept;
    if (status != WG_NOT_FOUND)
        wg_log(node->loop, WG_LOG_WARNING, "%s cannot be read, so nothing is installed", path.text);
    json_decref(kept);
    return json_object();
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)config;
    installer_t *installer = *state = WG_NEW(installer_t);
    *installer = (installer_t){node, .running = json_object(), .kept = read_kept(node)};
    if (node->host->file)
        WG_TRY(wg_file_load(node->host->file, WG_YAML_MAX_BYTES, &installer->text, error));
    node->host->swap_in = swap_in;
    wg_mesh_serve(node->mesh,
                  &(wg_handler_t){"install", on_request, installer, .for_clients = true});
    wg_task_init(&installer->restore, node->loop, restore, installer);
    if (json_object_size(installer->kept))
        wg_task_soon(&installer->restore);
    return WG_OK;
}

static void stop(void *state)
{
    installer_t *installer = state;
    installer->node->host->swap_in = NULL;
    wg_mesh_withdraw(installer->node->mesh, "install");
    wg_task_cancel(&installer->restore);
    wg_buffer_free(&installer->text);
    json_decref(installer->running);
    json_decref(installer->kept);
    free(installer);
}

const wg_service_t wg_install_service = {
    .name = "install", .needs_host = true, .start = start, .stop = stop};
