#include "node/install/additions.h"

enum { VALUES_MAX = 50000 };

typedef struct {
    size_t values;
    wg_error_t *error;
} merge_t;

static wg_yaml_t *add_item(wg_yaml_t *parent, const char *key, wg_yaml_kind_t kind)
{
    wg_yaml_t *item = wg_yaml_add(parent, key, kind, &(wg_yaml_t){0});
    if (key)
        wg_yaml_set_key(item, key);
    return item;
}

static wg_status_t merge_scalar(merge_t *merge, wg_yaml_t *parent, const char *key,
                                const json_t *value)
{
    wg_buffer_t text = {0};
    if (json_is_string(value))
        wg_buffer_printf(&text, "%s", json_string_value(value));
    else
        wg_json_write(value, &text);
    wg_yaml_t *item = key ? wg_yaml_peek(parent, key) : NULL;
    bool differs = item && strcmp(item->text, wg_buffer_text(&text)) != 0;
    if (!item) {
        item = add_item(parent, key, WG_YAML_SCALAR);
        item->quoted = json_is_string(value);
        wg_yaml_set_text(item, wg_buffer_text(&text));
    }
    wg_buffer_free(&text);
    return differs ? wg_fail(merge->error, WG_CONFLICT, "%s already has another '%s'",
                             parent->key ? parent->key : "the deployment", key)
                   : WG_OK;
}

/* Maps are merged key by key. Of lists, only those at the top of the file grow. */
static wg_status_t merge_value(merge_t *merge, wg_yaml_t *parent, const char *key, json_t *value,
                               int depth)
{
    if (++merge->values > VALUES_MAX || depth > WG_YAML_MAX_DEPTH)
        return wg_fail(merge->error, WG_LIMIT, "what is installed may hold %d values, %d deep",
                       VALUES_MAX, WG_YAML_MAX_DEPTH);
    if (key && depth == 2 && strcmp(key, "library") == 0 &&
        strcmp(parent->parent->key, "loops") == 0)
        return wg_fail(merge->error, WG_INVALID,
                       "a loop's 'library' belongs in the deployment file");
    if (!json_is_object(value) && !json_is_array(value))
        return merge_scalar(merge, parent, key, value);
    wg_yaml_kind_t kind = json_is_object(value) ? WG_YAML_MAP : WG_YAML_LIST;
    wg_yaml_t *item = key ? wg_yaml_peek(parent, key) : NULL;
    if (item && item->kind != WG_YAML_NULL &&
        (item->kind != kind || (kind == WG_YAML_LIST && depth > 0)))
        return wg_fail(merge->error, WG_CONFLICT, "%s already has another '%s'",
                       parent->key ? parent->key : "the deployment", key);
    item = item ? item : add_item(parent, key, kind);
    size_t index;
    json_t *member;
    json_array_foreach (value, index, member)
        WG_TRY(merge_value(merge, item, NULL, member, depth + 1));
    json_object_foreach (value, key, member)
        WG_TRY(merge_value(merge, item, key, member, depth + 1));
    return WG_OK;
}

/* Not `libraries` or `devices`, which load code and open files, nor `security`. */
static bool may_add(const char *key)
{
    static const char *const keys[] = {"schemas", "routes", "mailboxes", "connect", "loops"};
    for (size_t i = 0; i < WG_COUNT(keys); i++) {
        if (strcmp(keys[i], key) == 0)
            return true;
    }
    return false;
}

static wg_status_t merge_all(wg_yaml_t *root, json_t *additions, const char *node,
                             wg_error_t *error)
{
    merge_t merge = {0, error};
    if (json_object_size(additions) && !wg_yaml_peek(root, "nodes"))
        add_item(add_item(root, "nodes", WG_YAML_MAP), node, WG_YAML_MAP);
    const char *name, *key;
    json_t *addition, *value;
    json_object_foreach (additions, name, addition) {
        json_object_foreach (addition, key, value) {
            if (!may_add(key))
                return wg_fail(error, WG_INVALID, "'%.40s' belongs in the deployment file", key);
            WG_TRY(merge_value(&merge, root, key, value, 0));
        }
    }
    return WG_OK;
}

static wg_status_t check_place(const wg_planned_route_t *route, const char *node, wg_error_t *error)
{
    const char *owner = route ? route->descriptor->identity.node : node;
    if (strcmp(owner, node) == 0)
        return WG_OK;
    return wg_fail(error, WG_INVALID, "%s belongs to node %s, so install this through that node",
                   wg_route_short(&route->descriptor->identity.route).text, owner);
}

static wg_status_t check_places(const wg_deployment_t *deployment, const char *node,
                                wg_error_t *error)
{
    for (size_t i = 0; i < deployment->routes.count; i++) {
        const wg_planned_route_t *route = deployment->routes.items[i];
        const wg_yaml_t *last = route->listed ? route->yaml->last : NULL;
        if (route->yaml->at.line == 0 || (last && last->at.line == 0))
            WG_TRY(check_place(route, node, error));
    }
    /* A mailbox or a loop, which is a boundary, writes to other nodes' routes from here. */
    for (size_t i = 0; i < deployment->edges.count; i++) {
        const wg_planned_edge_t *edge = &deployment->edges.items[i];
        if (edge->yaml && edge->yaml->at.line == 0 && !edge->boundary)
            WG_TRY(check_place(wg_deployment_route(deployment, &edge->to), node, error));
    }
    return WG_OK;
}

wg_status_t wg_additions_read(const char *path, wg_bytes_t text, json_t *additions,
                              const char *node, wg_deployment_t **out, wg_error_t *error)
{
    wg_yaml_t *root;
    WG_TRY(wg_yaml_parse(path, text, &root, error));
    bool is_map = root->kind == WG_YAML_MAP || root->kind == WG_YAML_NULL;
    wg_status_t status = is_map ? merge_all(root, additions, node, error) : WG_OK;
    if (status != WG_OK) {
        wg_yaml_destroy(root);
        return status;
    }
    status = wg_deployment_read(root, out, error);
    const char *nowhere = status == WG_OK ? NULL : strstr(error->message, ":0:0: ");
    if (nowhere)
        return wg_fail(error, status, "in what is installed: %s", nowhere + strlen(":0:0: "));
    WG_TRY(status);
    status = json_object_size(additions) ? check_places(*out, node, error) : WG_OK;
    if (status != WG_OK)
        wg_deployment_release(*out);
    return status;
}
