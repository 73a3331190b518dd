#include "links/carriers/host/carriers.h"
#include "node/devices/device.h"
#include "node/host/host.h"

typedef struct {
    wg_node_t *node;
    wg_deployment_t *deployment; /* Holds the plans. It outlives a reload that changes none. */
    wg_buffer_t fingerprint;
    wg_host_opener_t opener;
    WG_VECTOR(wg_device_t *) devices;
    WG_VECTOR(wg_translation_t *) translations;
    wg_provider_t provider;
} devices_t;

static wg_status_t declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    wg_devices_plan_t *plan;
    wg_status_t status = wg_devices_read(deployment, &plan, error);
    *config = plan;
    return status;
}

static void release(void *config)
{
    wg_devices_plan_free(config);
}

static bool is_here(const wg_node_t *node, const char *name)
{
    return strcmp(node->mesh->node, name) == 0;
}

static void note_schema(const wg_schema_t *schema, wg_buffer_t *out)
{
    for (size_t i = 0; schema && i < schema->count; i++)
        wg_buffer_printf(out, "%s:%d=%u,", schema->fields[i].name, schema->fields[i].type,
                         schema->fields[i].number);
}

/* Covers all that this node's devices and writes are made from. */
static void take_fingerprint(const wg_node_t *node, const wg_devices_plan_t *plan, wg_buffer_t *out)
{
    WG_MAP_EACH (entry, &plan->devices) {
        const wg_device_plan_t *device = entry->value;
        if (!is_here(node, device->node))
            continue;
        wg_buffer_printf(out, "%s", device->name);
        wg_yaml_fingerprint(device->yaml, out);
        WG_LIST_EACH (wg_input_plan_t, input, &device->inputs, link) {
            wg_buffer_printf(out, "%s", wg_route_text(&input->route).text);
            wg_yaml_fingerprint(
                wg_yaml_peek(wg_deployment_route(node->deployment, &input->route)->yaml, "from"),
                out);
            note_schema(input->schema, out);
        }
    }
    WG_LIST_EACH (wg_write_plan_t, write, &plan->writes, link) {
        if (!is_here(node, write->node))
            continue;
        wg_buffer_printf(out, "%s", write->yaml->key);
        wg_yaml_fingerprint(write->yaml, out);
        note_schema(write->binding.schema, out);
        note_schema(write->binding.state, out);
    }
}

static wg_status_t prepare(void *state, const void *config, wg_error_t *error)
{
    const wg_node_t *node = ((devices_t *)state)->node;
    WG_MAP_EACH (entry, &((const wg_devices_plan_t *)config)->devices) {
        const wg_device_plan_t *device = entry->value;
        if (is_here(node, device->node) && *device->link.listen)
            WG_TRY(wg_host_check_listen(node->host, device->link.listen, error));
    }
    return WG_OK;
}

static void open_all(devices_t *devices, const wg_devices_plan_t *plan)
{
    wg_node_t *node = devices->node;
    devices->deployment = wg_deployment_retain(node->deployment);
    take_fingerprint(node, plan, &devices->fingerprint);
    WG_MAP_EACH (entry, &plan->devices) {
        const wg_device_plan_t *device = entry->value;
        if (is_here(node, device->node))
            WG_PUSH(devices->devices, wg_device_create(node, device, &devices->opener.opener));
    }
    WG_LIST_EACH (wg_write_plan_t, write, &plan->writes, link) {
        if (!write->device && is_here(node, write->node))
            WG_PUSH(devices->translations,
                    wg_translation_create(node, &write->binding, &write->translation));
    }
}

static void close_all(devices_t *devices)
{
    while (devices->translations.count)
        wg_translation_destroy(devices->translations.items[--devices->translations.count]);
    while (devices->devices.count)
        wg_device_destroy(devices->devices.items[--devices->devices.count]);
    wg_buffer_free(&devices->fingerprint);
    wg_deployment_release(devices->deployment);
}

static void report(void *context, wg_facts_t *facts)
{
    const devices_t *devices = context;
    for (size_t i = 0; i < devices->translations.count; i++)
        wg_binding_facts(wg_translation_binding(devices->translations.items[i]), facts);
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    devices_t *devices = *state = WG_NEW(devices_t);
    devices->node = node;
    devices->provider = (wg_provider_t){.report = report, .context = devices};
    wg_provider_add(node, &devices->provider);
    wg_host_opener_init(&devices->opener, &node->host->poller);
    WG_TRY(prepare(devices, config, error));
    open_all(devices, config);
    return WG_OK;
}

static void drain(void *state)
{
    devices_t *devices = state;
    for (size_t i = 0; i < devices->translations.count; i++)
        wg_binding_drain(wg_translation_binding(devices->translations.items[i]));
    for (size_t i = 0; i < devices->devices.count; i++)
        wg_device_drain(devices->devices.items[i]);
}

/* Reopening a port loses bytes and resets some boards, so it is done only for a change. */
static void reload(void *state, const void *config)
{
    devices_t *devices = state;
    wg_buffer_t fingerprint = {0};
    take_fingerprint(devices->node, config, &fingerprint);
    if (!wg_bytes_equal(wg_buffer_bytes(&fingerprint), wg_buffer_bytes(&devices->fingerprint))) {
        drain(devices);
        close_all(devices);
        open_all(devices, config);
    }
    wg_buffer_free(&fingerprint);
}

static void stop(void *state)
{
    devices_t *devices = state;
    close_all(devices);
    wg_list_remove(&devices->provider.link);
    wg_host_opener_clear(&devices->opener);
    free(devices->devices.items);
    free(devices->translations.items);
    free(devices);
}

/* Before the engine, which may derive commands for the routes that this declares. */
const wg_service_t wg_device_service = {.name = "devices",
                                        .order = 10,
                                        .needs_host = true,
                                        .declare = declare,
                                        .release = release,
                                        .start = start,
                                        .prepare = prepare,
                                        .reload = reload,
                                        .drain = drain,
                                        .stop = stop};
