#include "node/ais/host/simulate.h"

#include <stdio.h>

#include "node/ais/simulation.h"
#include "node/format/json.h"
#include "node/host/load.h"

enum { FILE_MAX_BYTES = 1 << 30, LINE_MS = 10 };

wg_status_t wg_ais_load_routing(const char *path, json_t **out, wg_error_t *error)
{
    wg_buffer_t text = {0};
    wg_yaml_t *root = NULL;
    wg_status_t status = wg_file_load(path, 1 << 20, &text, error);
    if (status == WG_OK)
        status = wg_yaml_parse(path, wg_buffer_bytes(&text), &root, error);
    if (status == WG_OK) {
        wg_yaml_t *section = wg_yaml_peek(root, "routing") ? wg_yaml_peek(root, "routing") : root;
        if (section->kind == WG_YAML_MAP)
            *out = wg_ais_routing_json(section);
        else
            status =
                wg_yaml_fail(section, error, "a routing table is a map of 'zones' and 'routes'");
    }
    wg_yaml_destroy(root);
    wg_buffer_free(&text);
    return status;
}

/* Takes `outputs`. */
static void print_result(json_t *name, json_t *outputs)
{
    json_t *result = json_pack("{sO? so}", "name", name, "outputs", outputs);
    json_dumpf(result, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(result);
}

static wg_status_t run_line(wg_bytes_t line, wg_error_t *error)
{
    json_error_t cause;
    json_t *description = json_loadb((const char *)line.data, line.size, JSON_ALLOW_NUL, &cause);
    if (!description)
        return wg_fail(error, WG_INVALID, "this is not a case in JSON: %s; for NMEA, add --log",
                       cause.text);
    json_t *outputs;
    wg_status_t status = wg_ais_run_case(description, &outputs, error);
    if (status == WG_OK)
        print_result(json_object_get(description, "name"), outputs);
    json_decref(description);
    return status;
}

static wg_status_t run_cases(const char *path, wg_bytes_t text, wg_error_t *error)
{
    if (text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0)
        text = wg_bytes(text.data + 3, text.size - 3);
    for (size_t number = 1; text.size; number++) {
        wg_bytes_t line;
        wg_ais_split(&text, '\n', &line);
        while (line.size && line.data[line.size - 1] <= ' ')
            line.size--;
        if (line.size && run_line(line, error) != WG_OK)
            return wg_error_wrap(error, WG_INVALID, "%s:%zu:1", path, number);
    }
    return WG_OK;
}

typedef struct {
    wg_ais_simulation_t simulation;
    wg_deployment_t *deployment;
    json_t *section;
    wg_ais_naming_t naming;
    wg_map_t no_aliases;
    const char *names[WG_AIS_TARGETS_MAX];
    json_t *lists[WG_AIS_TARGETS_MAX];
    size_t printed; /* The one target whose bytes are printed, if there are no lists. */
} replay_t;

static void on_datagram(void *context, size_t target, wg_bytes_t datagram)
{
    replay_t *replay = context;
    if (replay->lists[target])
        json_array_append_new(replay->lists[target], wg_json_string(datagram));
    else if (target == replay->printed)
        fwrite_unlocked(datagram.data, 1, datagram.size, stdout);
}

static wg_status_t use_deployment(replay_t *replay, const wg_arguments_t *arguments,
                                  wg_error_t *error)
{
    WG_TRY(wg_deployment_load(wg_option(arguments, "deployment"), &replay->deployment, error));
    const wg_ais_config_t *config = wg_deployment_config(replay->deployment, &wg_ais_service);
    const char *name = wg_option(arguments, "mixer");
    for (size_t i = 0; i < config->mixers.count; i++) {
        const wg_ais_plan_t *plan = config->mixers.items[i];
        if (name ? strcmp(plan->name, name) != 0 : config->mixers.count > 1)
            continue;
        replay->simulation.settings = plan->settings;
        replay->naming.aliases = &plan->aliases;
        memcpy(replay->names, plan->target_names, sizeof replay->names);
        if (!replay->section)
            replay->section = json_incref(plan->routing_section);
        return WG_OK;
    }
    return wg_fail(error, WG_INVALID, "name one of the file's mixers with --mixer");
}

/* With no deployment, the targets are those that the table names. */
static void take_targets(replay_t *replay)
{
    size_t *count = &replay->simulation.settings.target_count;
    const json_t *routes = json_object_get(replay->section, "routes");
    for (size_t r = 0; r < json_array_size(routes); r++) {
        const json_t *to = json_object_get(json_array_get(routes, r), "to");
        for (size_t t = 0; t < json_array_size(to) && *count < WG_AIS_TARGETS_MAX; t++) {
            const char *name = json_string_value(json_array_get(to, t));
            size_t known = 0;
            while (name && known < *count && strcmp(replay->names[known], name) != 0)
                known++;
            if (name && known == *count)
                replay->names[(*count)++] = name;
        }
    }
    if (!*count)
        replay->names[(*count)++] = "udp:out";
}

static wg_status_t choose_outputs(replay_t *replay, const char *wanted, json_t *outputs,
                                  wg_error_t *error)
{
    replay->printed = SIZE_MAX;
    for (size_t i = 0; i < replay->simulation.settings.target_count; i++) {
        char numbered[32];
        snprintf(numbered, sizeof numbered, "target-%zu", i + 1);
        const char *name = replay->names[i] ? replay->names[i] : numbered;
        const char *id = strchr(name, ':') ? strchr(name, ':') + 1 : name;
        if (!wanted) {
            json_object_set_new(outputs, json_object_get(outputs, id) ? numbered : id,
                                replay->lists[i] = json_array());
        } else if (strcmp(wanted, id) == 0 || strcmp(wanted, name) == 0) {
            replay->printed = i;
        }
    }
    return wanted && replay->printed == SIZE_MAX
               ? wg_fail(error, WG_INVALID, "there is no target '%.100s'", wanted)
               : WG_OK;
}

/* Otherwise a wrong file or source would show only as missing output. */
static void explain_losses(const replay_t *replay)
{
    const uint64_t *counters = replay->simulation.processor.counters;
    wg_bytes_t source = wg_buffer_bytes(&replay->simulation.source);
    if (!counters[WG_AIS_SENTENCES])
        wg_warn("the log has no AIS sentence; it must be plain ASCII or UTF-8, not compressed");
    if (counters[WG_AIS_DROPPED_UNROUTED])
        wg_warn("no route of the table takes the source %.*s; set it with --input or --source",
                (int)source.size, (const char *)source.data);
}

static wg_status_t run_log(replay_t *replay, const wg_arguments_t *arguments, wg_bytes_t text,
                           json_t *outputs, wg_error_t *error)
{
    replay->simulation = (wg_ais_simulation_t){wg_ais_default_settings(), replay->names,
                                               .send = on_datagram, .context = replay};
    replay->naming =
        (wg_ais_naming_t){WG_AIS_UDP, wg_option(arguments, "input"), &replay->no_aliases};
    if (wg_option(arguments, "routing"))
        WG_TRY(wg_ais_load_routing(wg_option(arguments, "routing"), &replay->section, error));
    if (wg_option(arguments, "deployment"))
        WG_TRY(use_deployment(replay, arguments, error));
    else
        take_targets(replay);
    WG_TRY(choose_outputs(replay, wg_option(arguments, "target"), outputs, error));
    WG_TRY(wg_ais_simulation_route(&replay->simulation, replay->section, error));

    wg_ais_simulation_start(&replay->simulation);
    const char *source = wg_option(arguments, "source");
    wg_bytes_t sender = wg_text(source ? source : "192.0.2.1:10110"), line;
    for (int64_t at_ms = 0; text.size; at_ms += LINE_MS) {
        wg_ais_split(&text, '\n', &line);
        wg_ais_simulation_hear(&replay->simulation, &replay->naming, sender, at_ms, line);
    }
    explain_losses(replay);
    return WG_OK;
}

wg_status_t wg_ais_simulate(const wg_arguments_t *arguments, wg_error_t *error)
{
    static const char *const FOR_LOGS[] = {"routing", "deployment", "source", "input", "target"};
    bool log = wg_flag(arguments, "log");
    for (size_t i = 0; i < WG_COUNT(FOR_LOGS); i++)
        if (!log && wg_option(arguments, FOR_LOGS[i]))
            return wg_fail(error, WG_INVALID, "--%s goes with --log; a case has its own settings",
                           FOR_LOGS[i]);
    const char *path = wg_operand(arguments, 1) ? wg_operand(arguments, 1) : "-";
    wg_buffer_t text = {0};
    wg_status_t status = wg_file_load(path, FILE_MAX_BYTES, &text, error);
    if (status == WG_OK && !log)
        status = run_cases(path, wg_buffer_bytes(&text), error);
    if (status == WG_OK && log) {
        replay_t *replay = WG_NEW(replay_t);
        json_t *outputs = json_object(), *name = wg_json_string(wg_text(path));
        status = run_log(replay, arguments, wg_buffer_bytes(&text), outputs, error);
        if (status == WG_OK && !wg_option(arguments, "target"))
            print_result(name, json_incref(outputs));
        json_decref(outputs);
        json_decref(name);
        json_decref(replay->section);
        wg_ais_simulation_clear(&replay->simulation);
        wg_deployment_release(replay->deployment);
        free(replay);
    }
    wg_buffer_free(&text);
    return status;
}
