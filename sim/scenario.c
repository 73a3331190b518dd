#include "sim/scenario.h"

#include <math.h>
#include <stdio.h>

#include "core/base/text.h"
#include "node/raft/replica.h"

uint32_t wg_scenario_find(const wg_scenario_t *scenario, const char *name)
{
    uint32_t node = 0;
    while (node < scenario->nodes.count && strcmp(scenario->nodes.items[node].name, name) != 0)
        node++;
    return node;
}

wg_status_t wg_scenario_node(const wg_scenario_t *scenario, wg_yaml_t *yaml, const char *key,
                             uint32_t *node, wg_error_t *error)
{
    const char *name = NULL;
    WG_TRY(wg_yaml_text(yaml, key, &name, error));
    if (name && (*node = wg_scenario_find(scenario, name)) == scenario->nodes.count)
        return wg_yaml_fail(key ? wg_yaml_peek(yaml, key) : yaml, error, "there is no node '%.64s'",
                            name);
    return WG_OK;
}

wg_route_t wg_scenario_fleet_route(const wg_scenario_t *scenario, uint32_t node, uint32_t number)
{
    wg_route_t route = {WG_PLANE_READ, WG_LAYER_RAW, .family = "sensor", .variant = WG_VARIANT_META,
                        .version = 1};
    WG_SET_TEXT(route.owner, scenario->nodes.items[node].name);
    snprintf(route.stream, sizeof route.stream, "s%u", (unsigned)number + 1);
    return route;
}

/* Overwrites the section with spaces, so that the rest reads as a deployment at the same lines. */
static void blank_out(wg_buffer_t *text, const wg_yaml_t *section)
{
    uint32_t line = 1, end = section->next ? section->next->key_at.line : UINT32_MAX;
    for (size_t i = 0; i < text->size; i++) {
        uint8_t *at = &text->data[i];
        if (*at == '\n' || (*at == '\r' && (i + 1 == text->size || at[1] != '\n')))
            line++;
        else if (line >= section->key_at.line && line < end)
            *at = ' ';
    }
}

static wg_status_t read_deployment(wg_scenario_t *scenario, wg_yaml_t *section, wg_buffer_t *text,
                                   wg_file_loader_t *load, wg_error_t *error)
{
    const char *other = NULL;
    WG_TRY(wg_yaml_text(section, "deployment", &other, error));
    if (!other) {
        if (section && scenario->yaml->count == 1)
            text->size = 0;
        else if (section && section->key_at.column > 1)
            return wg_yaml_fail_key(section, error, "'scenario:' must begin a line");
        else if (section)
            blank_out(text, section);
        return wg_deployment_parse(scenario->path, wg_buffer_bytes(text), &scenario->deployment,
                                   error);
    }
    if (scenario->yaml->count > 1)
        return wg_yaml_fail(wg_yaml_peek(section, "deployment"), error,
                            "a scenario that names a deployment file has no other sections");
    const char *slash = strrchr(scenario->path, '/');
    wg_buffer_t path = {0};
    wg_buffer_printf(&path, "%.*s%s",
                     *other == '/' || !slash ? 0 : (int)(slash + 1 - scenario->path),
                     scenario->path, other);
    text->size = 0;
    wg_status_t status = load(wg_buffer_text(&path), WG_YAML_MAX_BYTES, text, error);
    if (status == WG_OK)
        status = wg_deployment_parse(wg_buffer_text(&path), wg_buffer_bytes(text),
                                     &scenario->deployment, error);
    wg_buffer_free(&path);
    return status;
}

static wg_status_t read_nodes(wg_scenario_t *scenario, wg_yaml_t *section, wg_error_t *error)
{
    const wg_deployment_t *deployment = scenario->deployment;
    wg_yaml_t *fleet = NULL;
    uint32_t count = 0;
    WG_TRY(wg_yaml_map(section, "fleet", &fleet, error));
    WG_TRY(wg_yaml_u32(fleet, "nodes", 2, WG_NODES_MAX, &count, error));
    WG_TRY(wg_yaml_u32(fleet, "routes", 0, 100, &scenario->fleet_routes, error));
    scenario->fleet = fleet;
    if (fleet ? !count || deployment->nodes.count : !deployment->nodes.count)
        return wg_yaml_fail(fleet ? fleet : scenario->yaml, error,
                            "give the nodes to simulate: either 'nodes:', or 'fleet: {nodes: N}'");
    for (uint32_t i = 0; i < count + deployment->nodes.count; i++) {
        wg_sim_node_t node = {0};
        if (fleet) {
            snprintf(node.name, sizeof node.name, "n%u", (unsigned)i + 1);
            snprintf(node.address, sizeof node.address, "10.0.%u.%u:7640", (unsigned)i / 250,
                     (unsigned)i % 250 + 1);
        } else {
            WG_SET_TEXT(node.name, deployment->nodes.items[i].name);
            WG_SET_TEXT(node.address, deployment->nodes.items[i].listen);
        }
        WG_PUSH(scenario->nodes, node);
    }
    return WG_OK;
}

static wg_status_t read_faults(wg_scenario_t *scenario, wg_yaml_t *section, wg_error_t *error)
{
    wg_yaml_t *faults = NULL, *weather = NULL;
    WG_TRY(wg_yaml_list(section, "faults", &faults, error));
    WG_YAML_EACH (item, faults) {
        WG_PUSH(scenario->faults, (wg_fault_t){0});
        WG_TRY(wg_fault_read(scenario, item, &scenario->faults.items[scenario->faults.count - 1],
                             error));
    }
    WG_TRY(wg_yaml_map(section, "weather", &weather, error));
    if (section && !weather)
        return WG_OK;
    WG_TRY(wg_weather_read(weather, &scenario->weather, error));
    if (scenario->duration_ns / scenario->weather.every_ns > 1000000)
        return wg_yaml_fail(weather ? weather : scenario->yaml, error,
                            "that is over a million faults; raise 'every' under 'weather:'");
    return WG_OK;
}

static wg_status_t read_expectations(wg_scenario_t *scenario, wg_yaml_t *section, wg_error_t *error)
{
    wg_yaml_t *expect = NULL;
    WG_TRY(wg_yaml_map(section, "expect", &expect, error));
    WG_YAML_EACH (item, expect) {
        wg_expectation_t expectation = {item->key, -INFINITY, INFINITY};
        if (item->kind == WG_YAML_MAP) {
            WG_TRY(wg_yaml_number(item, "min", &expectation.least, error));
            WG_TRY(wg_yaml_number(item, "max", &expectation.most, error));
        } else {
            WG_TRY(wg_yaml_number(item, NULL, &expectation.least, error));
            expectation.most = expectation.least;
        }
        WG_PUSH(scenario->expectations, expectation);
    }
    return WG_OK;
}

static wg_status_t read_limits(wg_scenario_t *scenario, wg_yaml_t *section, int64_t duration_ns,
                               wg_error_t *error)
{
    WG_TRY(wg_yaml_duration(section, "duration", &scenario->duration_ns, error));
    WG_TRY(wg_yaml_duration(section, "settle", &scenario->settle_ns, error));
    WG_TRY(wg_yaml_duration(section, "latency", &scenario->latency_ns, error));
    WG_TRY(wg_yaml_size(section, "memory", &scenario->memory_bytes, error));
    if (duration_ns)
        scenario->duration_ns = duration_ns;
    if (scenario->duration_ns < WG_SECONDS(1) || scenario->duration_ns > WG_DURATION_MAX_NS ||
        scenario->settle_ns > WG_DURATION_MAX_NS || scenario->latency_ns > WG_SECONDS(60))
        return wg_yaml_fail(section ? section : scenario->yaml, error,
                            "'duration' is from 1s to 366d, 'settle' at most 366d, and 'latency' "
                            "at most 1m");
    return WG_OK;
}

static wg_status_t read_scenario(wg_scenario_t *scenario, wg_buffer_t *text, wg_file_loader_t *load,
                                 int64_t duration_ns, wg_error_t *error)
{
    WG_TRY(load(scenario->path, WG_YAML_MAX_BYTES, text, error));
    WG_TRY(wg_yaml_parse(scenario->path, wg_buffer_bytes(text), &scenario->yaml, error));
    wg_yaml_t *section = NULL;
    if (scenario->yaml->kind == WG_YAML_MAP)
        WG_TRY(wg_yaml_map(scenario->yaml, "scenario", &section, error));
    WG_TRY(read_deployment(scenario, section, text, load, error));
    WG_YAML_EACH (item, scenario->yaml) {
        if (item != section)
            wg_yaml_use_all(item);
    }
    const wg_raft_groups_t *groups = wg_deployment_config(scenario->deployment, &wg_raft_service);
    scenario->group = groups->count ? groups->items : NULL;
    WG_TRY(read_limits(scenario, section, duration_ns, error));
    WG_TRY(read_nodes(scenario, section, error));
    WG_TRY(wg_scenario_read_workload(scenario, section, error));
    WG_TRY(read_faults(scenario, section, error));
    WG_TRY(read_expectations(scenario, section, error));
    return wg_yaml_check_used(scenario->yaml, error);
}

wg_status_t wg_scenario_load(const char *path, wg_file_loader_t *load, int64_t duration_ns,
                             wg_scenario_t **out, wg_error_t *error)
{
    wg_scenario_t *scenario = WG_NEW(wg_scenario_t);
    *scenario = (wg_scenario_t){.path = path,
                                .duration_ns = WG_SECONDS(120),
                                .settle_ns = WG_SECONDS(120),
                                .latency_ns = WG_MS(1),
                                .memory_bytes = 64 << 20};
    wg_buffer_t text = {0};
    wg_status_t status = read_scenario(scenario, &text, load, duration_ns, error);
    wg_buffer_free(&text);
    if (status == WG_OK)
        *out = scenario;
    else
        wg_scenario_destroy(scenario);
    return status;
}

void wg_scenario_destroy(wg_scenario_t *scenario)
{
    if (!scenario)
        return;
    for (size_t i = 0; i < scenario->subscribers.count; i++)
        free(scenario->subscribers.items[i].carries.items);
    wg_faults_clear(&scenario->faults);
    free(scenario->weather.kinds.items);
    free(scenario->nodes.items);
    free(scenario->publishers.items);
    free(scenario->subscribers.items);
    free(scenario->expectations.items);
    wg_deployment_release(scenario->deployment);
    wg_yaml_destroy(scenario->yaml);
    free(scenario);
}
