/* The `nodes:` section. */
#include "core/base/text.h"
#include "node/config/sections.h"

wg_status_t wg_deployment_read_address(wg_yaml_t *yaml, const char *key, char out[WG_ADDRESS_SIZE],
                                       wg_error_t *error)
{
    WG_TRY(wg_yaml_copy_text(yaml, key, out, WG_ADDRESS_SIZE, error));
    const wg_yaml_t *value = key ? wg_yaml_peek(yaml, key) : yaml;
    if (!value)
        return WG_OK;
    const char *colon = strrchr(out, ':');
    if (colon && colon > out && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")] &&
        strtoul(colon + 1, NULL, 10) <= 65535 && !strpbrk(out, " /") &&
        (*out == '[' ? colon[-1] == ']' : strchr(out, ':') == colon))
        return WG_OK;
    return wg_yaml_fail(value, error,
                        "'%s' is not an address; write HOST:PORT, such as \"10.0.0.2:7640\"", out);
}

static wg_status_t read_node(wg_deployment_t *deployment, wg_yaml_t *yaml, wg_error_t *error)
{
    wg_planned_node_t node = {.yaml = yaml};
    WG_TRY(wg_yaml_key_name(yaml, "node", node.name, error));
    WG_TRY(wg_deployment_read_address(yaml, "listen", node.listen, error));
    int64_t sync_ns = -1;
    WG_TRY(wg_yaml_duration(yaml, "sync", &sync_ns, error));
    /* To a store, 0 means that it chooses for itself. */
    node.store.sync_ns = sync_ns < 0 ? 0 : WG_MAX(sync_ns, 1);
    WG_PUSH(deployment->nodes, node);
    return WG_OK;
}

wg_status_t wg_read_nodes(wg_deployment_t *deployment, wg_error_t *error)
{
    wg_yaml_t *nodes = NULL;
    WG_TRY(wg_yaml_map(deployment->yaml, "nodes", &nodes, error));
    if (nodes && nodes->count > WG_NODES_MAX)
        return wg_yaml_fail_key(nodes, error, "a file holds at most %d nodes", WG_NODES_MAX);
    WG_YAML_EACH (node, nodes) {
        WG_TRY(read_node(deployment, node, error));
    }
    return WG_OK;
}

const wg_planned_node_t *wg_deployment_node(const wg_deployment_t *deployment, const char *name)
{
    for (size_t i = 0; i < deployment->nodes.count; i++) {
        if (strcmp(deployment->nodes.items[i].name, name) == 0)
            return &deployment->nodes.items[i];
    }
    return NULL;
}

wg_status_t wg_deployment_read_node(const wg_deployment_t *deployment, wg_yaml_t *yaml,
                                    const char *key, char out[WG_NAME_SIZE], wg_error_t *error)
{
    const char *name = NULL;
    WG_TRY(wg_yaml_text(yaml, key, &name, error));
    if (!name)
        return WG_OK;
    if (wg_deployment_node(deployment, name)) {
        wg_text_copy(out, WG_NAME_SIZE, name);
        return WG_OK;
    }
    wg_suggestion_t suggestion = {.typed = name};
    for (size_t i = 0; i < deployment->nodes.count; i++)
        wg_suggestion_offer(&suggestion, deployment->nodes.items[i].name);
    return wg_fail_unknown(key ? wg_yaml_peek(yaml, key) : yaml, "node", suggestion.nearest, error);
}

wg_status_t wg_deployment_default_node(const wg_deployment_t *deployment, const wg_yaml_t *at,
                                       char node[WG_NAME_SIZE], wg_error_t *error)
{
    if (*node)
        return WG_OK;
    if (deployment->nodes.count == 1) {
        wg_text_copy(node, WG_NAME_SIZE, deployment->nodes.items[0].name);
        return WG_OK;
    }
    /* A misspelt `node` or `from` is the likelier mistake. */
    for (const wg_yaml_t *item = at->first; item && item->key; item = item->next) {
        wg_suggestion_t suggestion = {.typed = item->key};
        wg_suggestion_offer(&suggestion, "node");
        wg_suggestion_offer(&suggestion, "from");
        if (!item->used && suggestion.nearest && strcmp(suggestion.nearest, item->key) != 0)
            return wg_yaml_fail_key(item, error, "unknown key '%s'; did you mean '%s'?", item->key,
                                    suggestion.nearest);
    }
    return wg_yaml_fail_key(
        at, error, "'%.190s' has no node to run on; %s", at->key ? at->key : "this item",
        deployment->nodes.count ? "add 'node: NAME'" : "declare one under 'nodes:'");
}
