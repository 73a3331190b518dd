#include "node/ais/simulation.h"

#include <stdio.h>

#include "node/format/json.h"

#define EPOCH_NS WG_SECONDS(1700000000)
#define AT_MAX_MS INT64_C(1000000000000)

static uint64_t emit(void *context, const wg_ais_output_t *output)
{
    const wg_ais_simulation_t *simulation = context;
    for (size_t i = 0; i < output->count; i++)
        for (size_t t = 0; t < output->targets.size; t++)
            simulation->send(simulation->context, output->targets.data[t], output->datagrams[i]);
    return 0;
}

void wg_ais_simulation_start(wg_ais_simulation_t *simulation)
{
    simulation->settings.feeds = false;
    simulation->settings.counts_ids = true;
    simulation->seen.budget_bytes = simulation->settings.dedupe_bytes;
    wg_ais_processor_init(&simulation->processor, &simulation->settings, &simulation->seen,
                          (wg_ais_sink_t){emit, .context = simulation});
}

void wg_ais_simulation_hear(wg_ais_simulation_t *simulation, const wg_ais_naming_t *naming,
                            wg_bytes_t sender, int64_t at_ms, wg_bytes_t datagram)
{
    wg_ais_frame_t frame = {datagram, .hearing = {sender, EPOCH_NS + WG_MS(at_ms), WG_MS(at_ms)}};
    wg_ais_identify(naming, sender, &simulation->source, &frame);
    wg_ais_process(&simulation->processor, &frame, simulation->routing);
}

wg_status_t wg_ais_simulation_route(wg_ais_simulation_t *simulation, const json_t *section,
                                    wg_error_t *error)
{
    wg_ais_routing_t *routing = NULL;
    if (section && !json_is_null(section))
        WG_TRY(wg_ais_routing_compile(section, simulation->target_names,
                                      simulation->settings.target_count, &routing, error));
    wg_ais_routing_destroy(simulation->routing);
    simulation->routing = routing;
    return WG_OK;
}

void wg_ais_simulation_clear(wg_ais_simulation_t *simulation)
{
    wg_ais_processor_clear(&simulation->processor);
    wg_ais_routing_destroy(simulation->routing);
    wg_cells_clear(&simulation->seen);
    wg_buffer_free(&simulation->source);
}

typedef struct {
    wg_ais_simulation_t simulation;
    wg_yaml_t *settings;
    wg_arena_t arena;
    wg_map_t aliases;
    const char *names[WG_AIS_TARGETS_MAX];
    json_t *outputs, *lists[WG_AIS_TARGETS_MAX];
    size_t input_count;
    wg_ais_naming_t namings[WG_AIS_INPUTS_MAX];
    wg_allow_list_t allowed[WG_AIS_INPUTS_MAX];
    wg_buffer_t bytes;
} case_t;

static void collect(void *context, size_t target, wg_bytes_t datagram)
{
    json_array_append_new(((case_t *)context)->lists[target], wg_json_string(datagram));
}

static wg_status_t read_ends(case_t *run, wg_error_t *error)
{
    wg_yaml_t *inputs = NULL, *forwarders = NULL, *aliases = NULL;
    WG_TRY(wg_yaml_list(run->settings, "udp_inputs", &inputs, error));
    WG_TRY(wg_yaml_list(run->settings, "forwarders", &forwarders, error));
    WG_TRY(wg_yaml_map(run->settings, "udp_alias_map", &aliases, error));
    if ((inputs && inputs->count > WG_AIS_INPUTS_MAX) || !forwarders ||
        forwarders->count > WG_AIS_TARGETS_MAX)
        return wg_fail(error, WG_INVALID,
                       "'settings' needs a list of at most %d 'forwarders', and has "
                       "at most %d 'udp_inputs'",
                       WG_AIS_TARGETS_MAX, WG_AIS_INPUTS_MAX);
    run->namings[0].aliases = &run->aliases;
    WG_YAML_EACH (input, inputs) {
        const wg_yaml_t *id = wg_yaml_get(input, "id");
        run->namings[run->input_count] = (wg_ais_naming_t){
            WG_AIS_UDP, id && id->kind == WG_YAML_SCALAR && id->size ? id->text : NULL,
            &run->aliases};
        WG_TRY(wg_yaml_allow_list(input, "allow_from", &run->allowed[run->input_count++], error));
    }
    run->input_count += !inputs;
    WG_YAML_EACH (alias, aliases) {
        if (alias->size)
            wg_map_put(&run->aliases, wg_text(alias->key), (void *)alias->text);
    }
    WG_YAML_EACH (forwarder, forwarders) {
        size_t number = run->simulation.settings.target_count++;
        if (!forwarder->size || json_object_get(run->outputs, forwarder->text))
            return wg_fail(error, WG_INVALID, "each of 'forwarders' is an id of its own");
        char *name = wg_arena_alloc(&run->arena, forwarder->size + 5);
        snprintf(name, forwarder->size + 5, "udp:%s", forwarder->text);
        run->names[number] = name;
        json_object_set_new(run->outputs, forwarder->text, run->lists[number] = json_array());
    }
    return WG_OK;
}

/* JSON is YAML, so the settings are read as those of a deployment file are. */
static wg_status_t read_settings(case_t *run, const json_t *settings, wg_error_t *error)
{
    if (!json_is_object(settings))
        return wg_fail(error, WG_INVALID, "a case needs the object 'settings'");
    wg_json_write(settings, &run->bytes);
    WG_TRY(wg_yaml_parse("settings", wg_buffer_bytes(&run->bytes), &run->settings, error));
    WG_TRY(wg_ais_read_settings(run->settings, &run->simulation.settings, error));
    WG_TRY(read_ends(run, error));
    wg_yaml_t *routing = wg_yaml_get(run->settings, "routing");
    if (routing)
        wg_yaml_use_all(routing);
    WG_TRY(wg_yaml_check_used(run->settings, error));
    return wg_ais_simulation_route(&run->simulation, json_object_get(settings, "routing"), error);
}

static wg_status_t read_datagram(case_t *run, const json_t *input, wg_bytes_t *out,
                                 wg_error_t *error)
{
    const json_t *text = json_object_get(input, "text");
    const char *hex = json_string_value(json_object_get(input, "hex"));
    if (json_is_string(text)) {
        *out = wg_bytes(json_string_value(text), json_string_length(text));
        return WG_OK;
    }
    if (!hex || strlen(hex) % 2 || hex[strspn(hex, "0123456789abcdefABCDEF")])
        return wg_fail(error, WG_INVALID, "it needs 'text', or 'hex' in pairs of digits");
    for (run->bytes.size = 0; *hex; hex += 2)
        wg_buffer_byte(&run->bytes, (uint8_t)strtoul((char[]){hex[0], hex[1], 0}, NULL, 16));
    *out = wg_buffer_bytes(&run->bytes);
    return WG_OK;
}

static wg_status_t play(case_t *run, const json_t *input, wg_error_t *error)
{
    if (json_object_get(input, "set_routing"))
        return wg_ais_simulation_route(&run->simulation, json_object_get(input, "set_routing"),
                                       error);
    int64_t at_ms = wg_json_integer_of(input, "at_ms"),
            listener = wg_json_integer_of(input, "input");
    if (!json_is_integer(json_object_get(input, "at_ms")) || at_ms < 0 || at_ms > AT_MAX_MS)
        return wg_fail(error, WG_INVALID, "'at_ms' is a whole number of milliseconds from 0");
    if (listener < 0 || (size_t)listener >= run->input_count)
        return wg_fail(error, WG_INVALID, "'input' is not the index of one of 'udp_inputs'");
    wg_bytes_t sender = wg_text(wg_json_text_of(input, "source")), datagram = {0};
    wg_bytes_t address = wg_ais_ip_text(sender);
    char text[64];
    snprintf(text, sizeof text, "%.*s", (int)WG_MIN(address.size, sizeof text),
             (const char *)address.data);
    wg_ip_t ip;
    if (!wg_ip_parse(text, &ip))
        return wg_fail(error, WG_INVALID, "'source' is IP:PORT, or [IP]:PORT for IPv6");
    WG_TRY(read_datagram(run, input, &datagram, error));
    if (wg_allow_list_admits(&run->allowed[listener], &ip))
        wg_ais_simulation_hear(&run->simulation, &run->namings[listener], sender, at_ms, datagram);
    return WG_OK;
}

static wg_status_t run_case(case_t *run, const json_t *description, wg_error_t *error)
{
    WG_TRY(read_settings(run, json_object_get(description, "settings"), error));
    wg_ais_simulation_start(&run->simulation);
    const json_t *inputs = json_object_get(description, "inputs");
    if (!json_is_array(inputs))
        return wg_fail(error, WG_INVALID, "a case needs the list 'inputs'");
    for (size_t i = 0; i < json_array_size(inputs); i++)
        if (play(run, json_array_get(inputs, i), error) != WG_OK)
            return wg_error_wrap(error, WG_INVALID, "input %zu", i + 1);
    return WG_OK;
}

wg_status_t wg_ais_run_case(const json_t *description, json_t **outputs, wg_error_t *error)
{
    case_t *run = WG_NEW(case_t);
    run->simulation = (wg_ais_simulation_t){wg_ais_default_settings(), run->names, .send = collect,
                                            .context = run};
    run->outputs = json_object();
    wg_status_t status = run_case(run, description, error);
    if (status == WG_OK)
        *outputs = json_incref(run->outputs);
    json_decref(run->outputs);
    for (size_t i = 0; i < WG_AIS_INPUTS_MAX; i++)
        free(run->allowed[i].networks.items);
    wg_ais_simulation_clear(&run->simulation);
    wg_map_clear(&run->aliases, NULL);
    wg_arena_clear(&run->arena);
    wg_buffer_free(&run->bytes);
    wg_yaml_destroy(run->settings);
    free(run);
    return status;
}
