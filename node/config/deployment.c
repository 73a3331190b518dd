#include <stdarg.h>
#include <stdio.h>

#include "core/base/text.h"
#include "node/config/sections.h"

struct wg_service_config {
    const wg_service_t *service;
    void *config;
};

static void list_services(wg_deployment_t *deployment)
{
    for (const wg_service_t *const *service = wg_services; *service; service++) {
        WG_PUSH(deployment->configs, (struct wg_service_config){0});
        struct wg_service_config *items = deployment->configs.items;
        size_t at = deployment->configs.count - 1;
        for (; at > 0 && items[at - 1].service->order > (*service)->order; at--)
            items[at] = items[at - 1];
        items[at] = (struct wg_service_config){.service = *service};
    }
}

static wg_status_t declare_services(wg_deployment_t *deployment, bool early, wg_error_t *error)
{
    for (size_t i = 0; i < deployment->configs.count; i++) {
        struct wg_service_config *entry = &deployment->configs.items[i];
        if (entry->service->declare && (entry->service->order < 0) == early)
            WG_TRY(entry->service->declare(deployment, &entry->config, error));
    }
    return WG_OK;
}

static wg_status_t check_services(wg_deployment_t *deployment, wg_error_t *error)
{
    for (size_t i = 0; i < deployment->configs.count; i++) {
        struct wg_service_config *entry = &deployment->configs.items[i];
        if (entry->service->check)
            WG_TRY(entry->service->check(deployment, entry->config, error));
    }
    return WG_OK;
}

static wg_status_t resolve_routes(wg_deployment_t *deployment, wg_error_t *error)
{
    for (size_t i = 0; i < deployment->routes.count; i++)
        WG_TRY(wg_deployment_resolve(deployment, deployment->routes.items[i], error));
    return WG_OK;
}

static wg_status_t read_file(wg_deployment_t *deployment, wg_error_t *error)
{
    wg_yaml_t *root = deployment->yaml;
    if (root->kind != WG_YAML_MAP && root->kind != WG_YAML_NULL)
        return wg_yaml_fail(root, error,
                            "a deployment file is a map, with keys such as 'nodes:' and 'routes:'");
    WG_TRY(declare_services(deployment, true, error));
    WG_TRY(wg_yaml_name(root, "mesh", deployment->mesh, error));
    WG_TRY(wg_read_nodes(deployment, error));
    WG_TRY(wg_read_schemas(deployment, error));
    WG_TRY(wg_read_routes(deployment, error));
    WG_TRY(declare_services(deployment, false, error));
    WG_TRY(resolve_routes(deployment, error));
    WG_TRY(check_services(deployment, error));
    WG_TRY(resolve_routes(deployment, error)); /* Those that a check added. */
    WG_TRY(wg_yaml_check_used(root, error));
    for (size_t i = 0; i < deployment->routes.count; i++)
        WG_TRY(wg_check_descriptor(deployment->routes.items[i], error));
    return wg_check_cycles(deployment, error);
}

wg_status_t wg_deployment_read(wg_yaml_t *root, wg_deployment_t **out, wg_error_t *error)
{
    wg_deployment_t *deployment = WG_NEW(wg_deployment_t);
    deployment->references = 1;
    deployment->yaml = root;
    /* A node without a file has no mesh of its own, and so can join any. */
    WG_SET_TEXT(deployment->mesh, root->count ? WG_DEFAULT_MESH : "");
    list_services(deployment);
    wg_status_t status = read_file(deployment, error);
    if (status == WG_OK)
        *out = deployment;
    else
        wg_deployment_release(deployment);
    return status;
}

wg_status_t wg_deployment_parse(const char *path, wg_bytes_t text, wg_deployment_t **out,
                                wg_error_t *error)
{
    wg_yaml_t *root;
    WG_TRY(wg_yaml_parse(path, text, &root, error));
    return wg_deployment_read(root, out, error);
}

wg_deployment_t *wg_deployment_retain(wg_deployment_t *deployment)
{
    deployment->references++;
    return deployment;
}

void wg_deployment_release(wg_deployment_t *deployment)
{
    if (!deployment || --deployment->references)
        return;
    for (size_t i = deployment->configs.count; i-- > 0;) {
        struct wg_service_config *entry = &deployment->configs.items[i];
        if (entry->config && entry->service->release)
            entry->service->release(entry->config);
    }
    for (size_t i = 0; i < deployment->routes.count; i++)
        wg_descriptor_release(deployment->routes.items[i]->descriptor);
    for (size_t i = 0; i < deployment->schemas.count; i++)
        wg_schema_release(deployment->schemas.items[i]);
    wg_map_clear(&deployment->routes_by_text, NULL);
    free(deployment->configs.items);
    free(deployment->nodes.items);
    free(deployment->schemas.items);
    free(deployment->routes.items);
    free(deployment->edges.items);
    free(deployment->notes.items);
    free(deployment->warnings.items);
    wg_arena_clear(&deployment->arena);
    wg_yaml_destroy(deployment->yaml);
    free(deployment);
}

void *wg_deployment_config(const wg_deployment_t *deployment, const wg_service_t *service)
{
    for (size_t i = 0; i < deployment->configs.count; i++) {
        if (deployment->configs.items[i].service == service)
            return deployment->configs.items[i].config;
    }
    return NULL;
}

wg_status_t wg_deployment_read_path(wg_deployment_t *deployment, wg_yaml_t *yaml, const char *key,
                                    const char **out, wg_error_t *error)
{
    const char *path = NULL;
    WG_TRY(wg_yaml_text(yaml, key, &path, error));
    if (!path)
        return WG_OK;
    if (!*path)
        return wg_yaml_fail(key ? wg_yaml_peek(yaml, key) : yaml, error, "the path is empty");
    const char *file = wg_yaml_path(yaml), *slash = strrchr(file, '/');
    int folder_size = *path == '/' || !slash ? 0 : (int)(slash + 1 - file);
    size_t size = (size_t)folder_size + strlen(path) + 1;
    char *joined = wg_arena_alloc(&deployment->arena, size);
    snprintf(joined, size, "%.*s%s", folder_size, file, path);
    *out = joined;
    return WG_OK;
}

void wg_deployment_note(wg_deployment_t *deployment, const char *format, ...)
{
    char note[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    WG_PUSH(deployment->notes, wg_arena_copy(&deployment->arena, note, strlen(note)));
}

void wg_deployment_warn(wg_deployment_t *deployment, const wg_yaml_t *at, const char *format, ...)
{
    if (deployment->warnings.count == WG_WARNINGS_MAX)
        return;
    wg_error_t warning;
    char cause[sizeof warning.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    wg_yaml_fail(at, &warning, "warning: %s", cause);
    WG_PUSH(deployment->warnings,
            wg_arena_copy(&deployment->arena, warning.message, strlen(warning.message)));
}

void wg_deployment_advise(wg_deployment_t *deployment)
{
    for (size_t i = 0; i < deployment->configs.count; i++) {
        const struct wg_service_config *entry = &deployment->configs.items[i];
        if (entry->service->advise)
            entry->service->advise(deployment, entry->config);
    }
}

wg_status_t wg_fail_unknown(const wg_yaml_t *at, const char *what, const char *nearest,
                            wg_error_t *error)
{
    if (nearest)
        return wg_yaml_fail(at, error, "there is no %s '%.190s'; did you mean '%s'?", what,
                            at->text, nearest);
    return wg_yaml_fail(at, error, "there is no %s '%.190s'; declare it under '%ss:'", what,
                        at->text, what);
}
