#include "node/ais/plan.h"

#include <stdio.h>

#include "core/base/text.h"
#include "node/format/escape.h"

static wg_status_t read_limits(wg_yaml_t *yaml, wg_ais_settings_t *settings, wg_error_t *error)
{
    const struct {
        const char *key;
        int64_t *ns;
    } times[] = {{"assembly_timeout", &settings->assembly_ns},
                 {"dedupe_for", &settings->dedupe_ns},
                 {"remember", &settings->remember_ns}};
    for (size_t i = 0; i < WG_COUNT(times); i++) {
        WG_TRY(wg_yaml_duration(yaml, times[i].key, times[i].ns, error));
        const wg_yaml_t *at = wg_yaml_peek(yaml, times[i].key);
        if (at && (*times[i].ns < WG_MS(1) || *times[i].ns > WG_SECONDS(366 * 86400)))
            return wg_yaml_fail(at, error, "'%s' must be from 1ms to a year", times[i].key);
    }
    const char *const sizes[] = {"assembly_budget", "dedupe_budget"};
    uint64_t *const bytes[] = {&settings->assembly_bytes, &settings->dedupe_bytes};
    for (size_t i = 0; i < WG_COUNT(sizes); i++) {
        WG_TRY(wg_yaml_size(yaml, sizes[i], bytes[i], error));
        if (*bytes[i] < 2000)
            return wg_yaml_fail(wg_yaml_peek(yaml, sizes[i]), error, "'%s' is at least 2kB",
                                sizes[i]);
    }
    return WG_OK;
}

wg_status_t wg_ais_read_settings(wg_yaml_t *yaml, wg_ais_settings_t *settings, wg_error_t *error)
{
    const struct {
        const char *key;
        bool *value;
    } flags[] = {{"c_preserve_ingress_c", &settings->keeps_time},
                 {"g_preserve_ingress_gid", &settings->keeps_group_id},
                 {"g_always_tag_single", &settings->tags_singles},
                 {"verify_checksum", &settings->syntax.verify_checksum},
                 {"merge_tags", &settings->syntax.merge_tags},
                 {"dollar_sentences", &settings->syntax.dollar_sentences},
                 {"dedupe_by_payload", &settings->dedupes_payloads}};
    for (size_t i = 0; i < WG_COUNT(flags); i++)
        WG_TRY(wg_yaml_bool(yaml, flags[i].key, flags[i].value, error));
    WG_TRY(
        wg_yaml_u32(yaml, "g_id_digits", 1, WG_AIS_NUMBER_MAX_DIGITS, &settings->id_digits, error));

    wg_yaml_t *station = wg_yaml_get(yaml, "station_id"), *talkers = NULL;
    wg_bytes_t name = {0};
    if (station && station->kind != WG_YAML_NULL)
        WG_TRY(wg_yaml_bytes(station, NULL, &name, error));
    settings->station = wg_ais_label(name);
    WG_TRY(wg_yaml_list(yaml, "talkers", &talkers, error));
    WG_YAML_EACH (talker, talkers) {
        if (!wg_ais_add_talker(&settings->syntax, talker->text))
            return wg_yaml_fail(talker, error, "a talker is two capital letters, such as SA");
    }
    return read_limits(yaml, settings, error);
}

wg_status_t wg_yaml_allow_list(wg_yaml_t *yaml, const char *key, wg_allow_list_t *out,
                               wg_error_t *error)
{
    wg_yaml_t *list = wg_yaml_get(yaml, key);
    if (list && list->kind == WG_YAML_NULL)
        return wg_yaml_fail_key(list, error, "list the senders, or write [] for none");
    WG_TRY(wg_yaml_list(yaml, key, &list, error));
    out->restricted = list != NULL;
    WG_YAML_EACH (item, list) {
        WG_TRY(wg_yaml_locate(item, wg_allow_list_add(out, item->text, error), error));
    }
    return WG_OK;
}

static wg_route_t route_named(wg_layer_t layer, const char *mixer, const char *stream)
{
    wg_route_t route = {WG_PLANE_READ, layer, "ais", .variant = WG_VARIANT_META, .version = 1};
    WG_SET_TEXT(route.family, mixer);
    WG_SET_TEXT(route.stream, stream);
    return route;
}

wg_route_t wg_ais_input_route(const char *mixer, const wg_yaml_t *input)
{
    const wg_yaml_t *id = wg_yaml_peek(input, "id");
    bool usable = id && wg_name_check("id", id->text, NULL) == WG_OK;
    size_t place = 1;
    for (const wg_yaml_t *other = input->parent->first; other != input;
         other = other->next, place++) {
        const wg_yaml_t *taken = wg_yaml_peek(other, "id");
        usable = usable && !(taken && strcmp(taken->text, id->text) == 0);
    }
    char numbered[WG_NAME_SIZE];
    snprintf(numbered, sizeof numbered, "input-%zu", place);
    return route_named(WG_LAYER_RAW, mixer, usable ? id->text : numbered);
}

/* The one key of the item that names a way. */
static wg_status_t read_way(wg_yaml_t *yaml, bool serial, wg_ais_way_t *way, wg_yaml_t **value,
                            wg_error_t *error)
{
    size_t count = 0;
    for (wg_ais_way_t each = 0; wg_ais_way_names[each]; each++) {
        wg_yaml_t *found =
            each != WG_AIS_SERIAL || serial ? wg_yaml_get(yaml, wg_ais_way_names[each]) : NULL;
        if (found) {
            count++;
            *way = each;
            *value = found;
        }
    }
    return count == 1 ? WG_OK
                      : wg_yaml_fail(yaml, error, "give just one of udp, udpsec, tcp%s and route",
                                     serial ? ", serial" : "");
}

static wg_status_t read_stations(wg_deployment_t *deployment, wg_yaml_t *yaml,
                                 wg_ais_input_plan_t *input, wg_error_t *error)
{
    input->max_sessions = 1024;
    input->max_nonces = 1000000;
    WG_TRY(wg_yaml_u32(yaml, "max_sessions", 1, 100000, &input->max_sessions, error));
    WG_TRY(wg_yaml_u32(yaml, "max_nonces", 4, 100000000, &input->max_nonces, error));
    WG_TRY(wg_yaml_require(yaml, "private_key", error));
    WG_TRY(wg_deployment_read_path(deployment, yaml, "private_key", &input->private_key, error));
    wg_yaml_t *stations = NULL;
    WG_TRY(wg_yaml_map(yaml, "stations", &stations, error));
    WG_YAML_EACH (station, stations) {
        if (!station->key[0] || strlen(station->key) > 255 || strchr(station->key, '|'))
            return wg_yaml_fail_key(station, error,
                                    "a station's name has 1 to 255 bytes, and no |");
        wg_buffer_t point = {0};
        bool sound = wg_base64_decode(wg_text(station->text), &point) &&
                     point.size == WG_AIS_POINT_BYTES && (point.data[0] | 1) == 3;
        if (sound)
            wg_map_put(&input->stations, wg_text(station->key),
                       wg_arena_copy(&deployment->arena, point.data, point.size));
        wg_buffer_free(&point);
        if (!sound)
            return wg_yaml_fail(station, error,
                                "a station's key is a compressed P-256 point: 33 bytes in base64");
    }
    return WG_OK;
}

static wg_status_t read_input(wg_deployment_t *deployment, wg_ais_plan_t *plan, wg_yaml_t *yaml,
                              wg_error_t *error)
{
    wg_ais_input_plan_t *input = &plan->inputs[plan->input_count++];
    *input = (wg_ais_input_plan_t){yaml, {.aliases = &plan->aliases}};
    wg_yaml_t *value = NULL;
    WG_TRY(read_way(yaml, true, &input->naming.way, &value, error));
    WG_TRY(wg_yaml_text(yaml, "id", &input->naming.id, error));
    if (input->naming.id && !input->naming.id[0])
        input->naming.id = NULL;
    if (input->naming.way == WG_AIS_ROUTE) {
        input->from = value;
        return wg_yaml_route(value, NULL, &input->route, error);
    }
    input->route = wg_ais_input_route(plan->name, yaml);
    WG_SET_TEXT(input->node, plan->node);
    WG_TRY(wg_deployment_read_node(deployment, yaml, "node", input->node, error));
    /* It has become a device, with its own reading of these keys; see ais_links_service.c. */
    if (wg_ais_is_device(value)) {
        wg_yaml_use_all(value);
        return WG_OK;
    }
    WG_TRY(wg_deployment_read_address(value, NULL, input->address, error));
    WG_TRY(wg_yaml_allow_list(yaml, "allow_from", &input->allowed, error));
    return input->naming.way == WG_AIS_UDPSEC ? read_stations(deployment, yaml, input, error)
                                              : WG_OK;
}

static wg_status_t name_target(wg_deployment_t *deployment, wg_ais_plan_t *plan, size_t number,
                               wg_error_t *error)
{
    wg_yaml_t *yaml = plan->targets[number].yaml;
    const char *id = NULL;
    WG_TRY(wg_yaml_text(yaml, "id", &id, error));
    if (!id)
        return WG_OK;
    if (!id[strspn(id, " \t")] || strchr(id, ':'))
        return wg_yaml_fail(wg_yaml_peek(yaml, "id"), error,
                            "an id is not blank, and has no colon");
    for (size_t i = 0; i < number; i++)
        if (plan->target_names[i] && strcmp(strchr(plan->target_names[i], ':') + 1, id) == 0)
            return wg_yaml_fail(wg_yaml_peek(yaml, "id"), error, "another target has this id");
    size_t size = strlen(id) + 16;
    char *name = wg_arena_alloc(&deployment->arena, size);
    snprintf(name, size, "%s:%s", wg_ais_way_names[plan->targets[number].way], id);
    plan->target_names[number] = name;
    return WG_OK;
}

static wg_status_t read_source_ip(wg_yaml_t *yaml, wg_ais_target_plan_t *target, wg_error_t *error)
{
    WG_TRY(wg_yaml_text(yaml, "source_ip", &target->source_ip, error));
    if (!target->source_ip)
        return WG_OK;
    char host[WG_ADDRESS_SIZE] = "";
    wg_bytes_t text = wg_ais_ip_text(wg_text(target->address));
    memcpy(host, text.data, text.size);
    wg_ip_t ip;
    if (!wg_ip_parse(target->source_ip, &ip) ||
        (wg_ip_parse(host, &ip) && !strchr(host, ':') != !strchr(target->source_ip, ':')))
        return wg_yaml_fail(wg_yaml_peek(yaml, "source_ip"), error,
                            "'source_ip' is an IP address of the same family as the target's");
    return WG_OK;
}

static wg_status_t read_target(wg_deployment_t *deployment, wg_ais_plan_t *plan, wg_yaml_t *yaml,
                               wg_error_t *error)
{
    size_t number = plan->settings.target_count++;
    wg_ais_target_plan_t *target = &plan->targets[number];
    target->yaml = yaml;
    wg_yaml_t *value = NULL;
    WG_TRY(read_way(yaml, false, &target->way, &value, error));
    WG_TRY(name_target(deployment, plan, number, error));
    WG_TRY(wg_yaml_bool(yaml, "bare", &target->bare, error));
    if (target->way == WG_AIS_ROUTE)
        return wg_yaml_route(value, NULL, &target->route, error);
    WG_TRY(wg_deployment_read_address(value, NULL, target->address, error));
    if (target->way == WG_AIS_TCP)
        return wg_yaml_allow_list(yaml, "allow_from", &target->allowed, error);
    WG_TRY(read_source_ip(yaml, target, error));
    if (target->way == WG_AIS_UDP)
        return WG_OK;

    static const char *const REQUIRED[] = {"station", "private_key", "server_key"};
    for (size_t i = 0; i < WG_COUNT(REQUIRED); i++)
        WG_TRY(wg_yaml_require(yaml, REQUIRED[i], error));
    WG_TRY(wg_yaml_text(yaml, "station", &target->station, error));
    if (!target->station[0] || strchr(target->station, '|'))
        return wg_yaml_fail(wg_yaml_peek(yaml, "station"), error,
                            "a station's name is not empty, and has no |");
    WG_TRY(wg_deployment_read_path(deployment, yaml, "private_key", &target->private_key, error));
    return wg_deployment_read_path(deployment, yaml, "server_key", &target->server_key, error);
}

static wg_status_t read_control(wg_deployment_t *deployment, wg_ais_plan_t *plan, wg_error_t *error)
{
    wg_yaml_t *yaml = NULL;
    WG_TRY(wg_yaml_map(plan->yaml, "control", &yaml, error));
    plan->control_max_bytes = 1 << 20;
    if (!yaml)
        return WG_OK;
    const char *mode = "0660";
    WG_TRY(wg_yaml_require(yaml, "socket", error));
    WG_TRY(wg_deployment_read_path(deployment, yaml, "socket", &plan->control_path, error));
    WG_TRY(wg_yaml_u32(yaml, "max_request_bytes", 1, 8 << 20, &plan->control_max_bytes, error));
    WG_TRY(wg_yaml_text(yaml, "mode", &mode, error));
    plan->control_mode = (uint32_t)strtoul(mode, NULL, 8);
    if (!mode[0] || mode[strspn(mode, "01234567")] || strlen(mode) > 4 || plan->control_mode > 0777)
        return wg_yaml_fail(wg_yaml_peek(yaml, "mode"), error, "'mode' is octal, such as \"0660\"");
    return WG_OK;
}

static wg_status_t read_ends(wg_deployment_t *deployment, wg_ais_plan_t *plan, wg_error_t *error)
{
    wg_yaml_t *inputs = NULL, *targets = NULL, *aliases = NULL;
    WG_TRY(wg_yaml_require(plan->yaml, "inputs", error));
    WG_TRY(wg_yaml_list(plan->yaml, "inputs", &inputs, error));
    WG_TRY(wg_yaml_list(plan->yaml, "targets", &targets, error));
    WG_TRY(wg_yaml_map(plan->yaml, "aliases", &aliases, error));
    if (!inputs->count || inputs->count > WG_AIS_INPUTS_MAX ||
        (targets && targets->count > WG_AIS_TARGETS_MAX))
        return wg_yaml_fail_key(plan->yaml, error,
                                "a mixer has 1 to %d inputs and at most %d targets",
                                WG_AIS_INPUTS_MAX, WG_AIS_TARGETS_MAX);
    plan->inputs = wg_arena_alloc(&deployment->arena, inputs->count * sizeof *plan->inputs);
    WG_YAML_EACH (item, inputs) {
        WG_TRY(read_input(deployment, plan, item, error));
    }
    WG_YAML_EACH (item, targets) {
        WG_TRY(read_target(deployment, plan, item, error));
    }
    WG_YAML_EACH (item, aliases) {
        const char *alias = "";
        WG_TRY(wg_yaml_text(item, NULL, &alias, error));
        if (alias[0])
            wg_map_put(&plan->aliases, wg_text(item->key), (void *)alias);
    }
    return WG_OK;
}

static wg_status_t read_mixer(wg_deployment_t *deployment, wg_ais_plan_t *plan, wg_error_t *error)
{
    wg_yaml_t *yaml = plan->yaml;
    WG_TRY(wg_yaml_key_name(yaml, "mixer", plan->name, error));
    WG_TRY(wg_yaml_map(yaml, NULL, &yaml, error));
    WG_TRY(wg_deployment_read_node(deployment, yaml, "node", plan->node, error));
    WG_TRY(wg_deployment_default_node(deployment, yaml, plan->node, error));
    plan->feed = route_named(WG_LAYER_LOGICAL, plan->name, "feed");
    plan->dispatch = route_named(WG_LAYER_INTERNAL, plan->name, "dispatch");
    plan->settings = wg_ais_default_settings();
    plan->settings.feeds = true;
    WG_TRY(read_ends(deployment, plan, error));
    WG_TRY(wg_ais_read_settings(yaml, &plan->settings, error));
    plan->gather_ns = -1;
    WG_TRY(wg_yaml_duration(yaml, "gather", &plan->gather_ns, error));
    if (plan->gather_ns > WG_SECONDS(60))
        return wg_yaml_fail(wg_yaml_peek(yaml, "gather"), error, "'gather' is at most 60s");
    WG_TRY(read_control(deployment, plan, error));

    wg_yaml_t *routing = wg_yaml_get(yaml, "routing");
    if (routing && routing->kind != WG_YAML_NULL) {
        plan->routing_section = wg_ais_routing_json(routing);
        WG_TRY(wg_yaml_locate(routing,
                              wg_ais_routing_compile(plan->routing_section, plan->target_names,
                                                     plan->settings.target_count, &plan->routing,
                                                     error),
                              error));
    }
    return wg_ais_wire(deployment, plan, error);
}

wg_status_t wg_ais_declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    wg_ais_config_t *ais = *config = WG_NEW(wg_ais_config_t);
    ais->deployment = deployment;
    wg_yaml_t *mixers = NULL;
    WG_TRY(wg_yaml_map(deployment->yaml, "ais", &mixers, error));
    WG_YAML_EACH (yaml, mixers) {
        wg_ais_plan_t *plan = WG_NEW(wg_ais_plan_t);
        plan->yaml = yaml;
        WG_PUSH(ais->mixers, plan);
        WG_TRY(read_mixer(deployment, plan, error));
    }
    return WG_OK;
}

void wg_ais_release(void *config)
{
    wg_ais_config_t *ais = config;
    for (size_t m = 0; m < ais->mixers.count; m++) {
        wg_ais_plan_t *plan = ais->mixers.items[m];
        for (size_t i = 0; i < plan->input_count; i++) {
            free(plan->inputs[i].allowed.networks.items);
            wg_map_clear(&plan->inputs[i].stations, NULL);
        }
        for (size_t i = 0; i < plan->settings.target_count; i++)
            free(plan->targets[i].allowed.networks.items);
        wg_map_clear(&plan->aliases, NULL);
        wg_ais_routing_destroy(plan->routing);
        json_decref(plan->routing_section);
        free(plan);
    }
    free(ais->mixers.items);
    free(ais);
}
