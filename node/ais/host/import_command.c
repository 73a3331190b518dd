/* Turns AISMixer's configuration, alias map and authorised keys into one deployment file. */
#include <stdio.h>

#include "core/base/host/files.h"
#include "node/ais/plan.h"
#include "node/format/json.h"
#include "node/host/command.h"
#include "node/host/load.h"

#define SYSTEM_FOLDER "/etc/aismixer"

typedef struct {
    const wg_arguments_t *arguments;
    wg_yaml_t *config;
    char *folder;
    wg_buffer_t out;
    wg_error_t *error;
} importer_t;

static bool given(const wg_yaml_t *yaml)
{
    return yaml && yaml->kind != WG_YAML_NULL;
}

/* A JSON string is one in YAML too. */
static void put_quoted(importer_t *importer, const char *before, const char *text)
{
    json_t *string = wg_json_string(wg_text(text));
    char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    wg_buffer_printf(&importer->out, "%s%s", before, quoted);
    free(quoted);
    json_decref(string);
}

static void put_flow(importer_t *importer, const char *before, wg_yaml_t *yaml)
{
    json_t *json = wg_ais_routing_json(yaml);
    char *text = json_dumps(json, JSON_ENCODE_ANY);
    wg_buffer_printf(&importer->out, "%s%s", before, text);
    free(text);
    json_decref(json);
}

static wg_status_t load(const char *path, wg_yaml_t **out, wg_error_t *error)
{
    wg_buffer_t text = {0};
    wg_status_t status = wg_file_load(path, WG_YAML_MAX_BYTES, &text, error);
    if (status == WG_OK)
        status = wg_yaml_parse(path, wg_buffer_bytes(&text), out, error);
    wg_buffer_free(&text);
    return status;
}

/* Beside the configuration, in the working folder, or where AISMixer installs it. Else empty. */
static wg_path_t locate(const importer_t *importer, const char *name)
{
    const char *const folders[] = {importer->folder, ".", SYSTEM_FOLDER};
    for (size_t i = 0; i < WG_COUNT(folders); i++) {
        wg_path_t path = name[0] == '/' ? wg_path("/", name + 1) : wg_path(folders[i], name), whole;
        if (realpath(path.text, whole.text))
            return whole;
    }
    return (wg_path_t){""};
}

static wg_status_t put_address(importer_t *importer, wg_yaml_t *yaml, const char *way,
                               const char *host_key, const char *port_key)
{
    const char *host = "";
    uint32_t port = 0;
    WG_TRY(wg_yaml_require(yaml, host_key, importer->error));
    WG_TRY(wg_yaml_require(yaml, port_key, importer->error));
    WG_TRY(wg_yaml_text(yaml, host_key, &host, importer->error));
    WG_TRY(wg_yaml_u32(yaml, port_key, 1, 65535, &port, importer->error));
    char address[2 * WG_ADDRESS_SIZE];
    snprintf(address, sizeof address, strchr(host, ':') ? "[%s]:%u" : "%s:%u",
             host[0] ? host : "0.0.0.0", port);
    wg_buffer_printf(&importer->out, "      - %s", way);
    put_quoted(importer, ": ", address);
    const wg_yaml_t *id = wg_yaml_get(yaml, "id");
    if (given(id) && id->size)
        put_quoted(importer, "\n        id: ", id->text);
    return WG_OK;
}

static wg_status_t put_stations(importer_t *importer, const char *path)
{
    wg_yaml_t *root = NULL, *clients = NULL;
    wg_status_t status = load(path, &root, importer->error);
    if (status == WG_OK)
        status = wg_yaml_list(root, "authorized_clients", &clients, importer->error);
    wg_buffer_printf(&importer->out, "\n        stations:");
    WG_YAML_EACH (client, clients) {
        const wg_yaml_t *name = wg_yaml_get(client, "name"), *key = wg_yaml_get(client, "pubkey");
        if (!given(name) || !given(key)) {
            status =
                wg_yaml_fail(client, importer->error, "a client needs a 'name' and a 'pubkey'");
            break;
        }
        put_quoted(importer, "\n          ", name->text);
        put_quoted(importer, ": ", key->text);
    }
    wg_yaml_destroy(root);
    return status;
}

static wg_status_t put_keys(importer_t *importer)
{
    static const char *const KEYS[] = {"keys/aismixer_private.pem", "aismixer_private.pem"};
    const char *key = wg_option(importer->arguments, "private-key");
    wg_path_t path = {""};
    if (key && !realpath(key, path.text))
        return wg_fail(importer->error, WG_INVALID, "there is no file %s", key);
    for (size_t i = 0; !path.text[0] && i < WG_COUNT(KEYS); i++)
        path = locate(importer, KEYS[i]);
    if (!path.text[0]) {
        path = wg_path(SYSTEM_FOLDER, KEYS[0]);
        wg_warn("the server's key was not found; put it at %s, or name it with --private-key",
                path.text);
    }
    put_quoted(importer, "\n        private_key: ", path.text);

    const char *clients = wg_option(importer->arguments, "authorized-keys");
    path = locate(importer, "authorized_keys.yaml");
    if (clients || path.text[0])
        return put_stations(importer, clients ? clients : path.text);
    wg_warn("authorized_keys.yaml was not found, so no station is let in; name it with "
            "--authorized-keys");
    return WG_OK;
}

static wg_status_t put_inputs(importer_t *importer, const char *key, const char *way)
{
    wg_yaml_t *inputs = NULL;
    WG_TRY(wg_yaml_list(importer->config, key, &inputs, importer->error));
    WG_YAML_EACH (input, inputs) {
        WG_TRY(put_address(importer, input, way, "listen_ip", "listen_port"));
        wg_allow_list_t allowed = {0};
        wg_status_t status = wg_yaml_allow_list(input, "allow_from", &allowed, importer->error);
        free(allowed.networks.items);
        WG_TRY(status);
        if (allowed.restricted)
            put_flow(importer, "\n        allow_from: ", wg_yaml_get(input, "allow_from"));
        if (strcmp(way, "udpsec") == 0)
            WG_TRY(put_keys(importer));
        wg_buffer_byte(&importer->out, '\n');
    }
    return WG_OK;
}

static wg_status_t put_targets(importer_t *importer)
{
    wg_yaml_t *forwarders = NULL;
    WG_TRY(wg_yaml_list(importer->config, "forwarders", &forwarders, importer->error));
    wg_buffer_printf(&importer->out, "    targets:\n");
    WG_YAML_EACH (forwarder, forwarders) {
        WG_TRY(put_address(importer, forwarder, "udp", "host", "port"));
        if (given(wg_yaml_get(forwarder, "source_ip")))
            put_quoted(importer,
                       "\n        source_ip: ", wg_yaml_get(forwarder, "source_ip")->text);
        wg_buffer_byte(&importer->out, '\n');
    }
    return WG_OK;
}

static void put_alias_map(importer_t *importer, wg_yaml_t *root)
{
    wg_yaml_t *list = wg_yaml_get(root, "udp_alias_map");
    wg_map_t aliases = {0}; /* Of two for one address, the later counts. */
    WG_YAML_EACH (item, list ? list : root) {
        const wg_yaml_t *ip = wg_yaml_get(item, "ip"),
                        *id = item->key ? item : wg_yaml_get(item, "id");
        if ((item->key || given(ip)) && given(id) && id->size)
            wg_map_put(&aliases, wg_text(item->key ? item->key : ip->text), (void *)id->text);
    }
    wg_buffer_printf(&importer->out, "%s", aliases.entries.count ? "    aliases:\n" : "");
    WG_MAP_EACH (entry, &aliases) {
        put_quoted(importer, "      ", entry->key);
        put_quoted(importer, ": ", entry->value);
        wg_buffer_byte(&importer->out, '\n');
    }
    wg_map_clear(&aliases, NULL);
}

static void put_aliases(importer_t *importer)
{
    const wg_yaml_t *named = wg_yaml_get(importer->config, "udp_alias_map_file");
    const char *const names[] = {given(named) && named->size ? named->text : NULL,
                                 "udp_alias_map.yaml"};
    for (size_t i = !names[0]; i < WG_COUNT(names); i++) {
        wg_path_t path = locate(importer, names[i]);
        wg_yaml_t *root = NULL;
        bool usable = path.text[0] && load(path.text, &root, NULL) == WG_OK &&
                      (root->kind == WG_YAML_MAP || root->kind == WG_YAML_NULL);
        if (usable)
            put_alias_map(importer, root);
        else if (i == 0 || path.text[0])
            wg_warn("the alias map %s is %s, and left out as AISMixer would", names[i],
                    path.text[0] ? "not a mapping" : "absent");
        wg_yaml_destroy(root);
        if (usable)
            return;
    }
}

static wg_status_t put_settings(importer_t *importer)
{
    static const char *const FLAGS[] = {"c_preserve_ingress_c", "g_preserve_ingress_gid",
                                        "g_always_tag_single"};
    const wg_yaml_t *station = wg_yaml_get(importer->config, "station_id");
    put_quoted(importer, "    station_id: ",
               !station         ? "mixstation_1"
               : given(station) ? station->text
                                : "");
    for (size_t i = 0; i < WG_COUNT(FLAGS); i++) {
        bool value = i < 2;
        WG_TRY(wg_yaml_bool(importer->config, FLAGS[i], &value, importer->error));
        wg_buffer_printf(&importer->out, "\n    %s: %s", FLAGS[i], value ? "true" : "false");
    }
    uint32_t digits = 18;
    WG_TRY(wg_yaml_u32(importer->config, "g_id_digits", 1, WG_AIS_NUMBER_MAX_DIGITS, &digits,
                       importer->error));
    wg_buffer_printf(&importer->out, "\n    g_id_digits: %u\n", digits);
    return WG_OK;
}

static void put_routing(importer_t *importer, wg_yaml_t *routing)
{
    wg_buffer_printf(&importer->out, "    routing:");
    WG_YAML_EACH (part, routing) {
        put_quoted(importer, "\n      ", part->key);
        if (!part->count)
            put_flow(importer, ": ", part);
        else
            wg_buffer_byte(&importer->out, ':');
        WG_YAML_EACH (item, part) {
            if (item->key)
                put_quoted(importer, "\n        ", item->key);
            put_flow(importer, item->key ? ": " : "\n        - ", item);
        }
    }
    wg_buffer_byte(&importer->out, '\n');
}

static wg_status_t put_control(importer_t *importer)
{
    wg_yaml_t *yaml = wg_yaml_get(wg_yaml_get(importer->config, "control"), "unix");
    bool enabled = false;
    if (given(yaml))
        WG_TRY(wg_yaml_require(yaml, "enabled", importer->error));
    WG_TRY(wg_yaml_bool(yaml, "enabled", &enabled, importer->error));
    if (!enabled)
        return WG_OK;
    const char *path = "", *mode = "0660";
    uint32_t most = 1 << 20;
    WG_TRY(wg_yaml_require(yaml, "socket_path", importer->error));
    WG_TRY(wg_yaml_text(yaml, "socket_path", &path, importer->error));
    WG_TRY(wg_yaml_text(yaml, "socket_mode", &mode, importer->error));
    WG_TRY(wg_yaml_u32(yaml, "max_request_bytes", 1, 8 << 20, &most, importer->error));
    put_quoted(importer, "    control: {socket: ",
               path[0] == '/' ? path : wg_path(importer->folder, path).text);
    put_quoted(importer, ", mode: ", mode);
    wg_buffer_printf(&importer->out, ", max_request_bytes: %u}\n", most);
    return WG_OK;
}

/* AISMixer ignores them too, so they are no error; but each may be a typo. */
static void note_unknown_keys(const wg_yaml_t *config)
{
    for (const wg_yaml_t *item = config->first; item; item = item->next) {
        if (!item->used && strcmp(item->key, "debug") != 0)
            wg_warn("%s:%u: left out the key '%.100s', which AISMixer does not read either",
                    wg_yaml_path(config), item->key_at.line, item->key);
    }
}

static wg_status_t convert(importer_t *importer)
{
    wg_yaml_t *config = importer->config, *routing = NULL;
    wg_error_t *error = importer->error;
    if (!wg_yaml_first(wg_yaml_peek(config, "udp_inputs")) &&
        !wg_yaml_first(wg_yaml_peek(config, "sec_inputs")))
        return wg_yaml_fail(
            config, error,
            "this has no 'udp_inputs' or 'sec_inputs'; is it AISMixer's config.yaml?");
    wg_buffer_printf(
        &importer->out,
        "# Imported from AISMixer. Start it with `wiregraph run FILE --node mixer`.\n"
        "# To listen beyond loopback, first run `wiregraph init --node mixer`, or add --insecure.\n"
        "# `wiregraph sub read.logical.ais.mixer.feed` shows what `debug` printed.\n"
        "nodes:\n  mixer: {}\nais:\n  mixer:\n");
    WG_TRY(put_settings(importer));
    wg_buffer_printf(&importer->out, "    inputs:\n");
    WG_TRY(put_inputs(importer, "udp_inputs", "udp"));
    WG_TRY(put_inputs(importer, "sec_inputs", "udpsec"));
    put_aliases(importer);
    WG_TRY(put_targets(importer));
    WG_TRY(wg_yaml_map(config, "routing", &routing, error));
    if (given(routing))
        put_routing(importer, routing);
    WG_TRY(put_control(importer));
    note_unknown_keys(config);

    wg_deployment_t *deployment;
    if (wg_deployment_parse("", wg_buffer_bytes(&importer->out), &deployment, error) == WG_OK) {
        wg_deployment_release(deployment);
        return WG_OK;
    }
    /* The place is in text that nobody has seen. */
    wg_error_t cause = *error;
    return wg_fail(error, WG_INVALID, "%s: %s", wg_yaml_path(config),
                   cause.message + strspn(cause.message, ":0123456789 "));
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    if (strcmp(wg_operand(arguments, 0), "aismixer") != 0)
        return wg_fail(error, WG_INVALID, "only `aismixer` can be imported");
    const char *path = wg_operand(arguments, 1);
    importer_t importer = {arguments, .error = error};
    WG_TRY(load(path, &importer.config, error));
    wg_path_t whole;
    if (!realpath(path, whole.text) || strncmp(whole.text, "/proc/", 6) == 0)
        whole = wg_path(".", "");
    *strrchr(whole.text, '/') = 0;
    importer.folder = whole.text;
    wg_status_t status = convert(&importer);
    if (status == WG_OK)
        fputs(wg_buffer_text(&importer.out), stdout);
    wg_buffer_free(&importer.out);
    wg_yaml_destroy(importer.config);
    return status;
}

const wg_command_t wg_import_command = {
    .name = "import",
    .summary = "Print the deployment file that matches another program's configuration",
    .operands = "aismixer CONFIG",
    .min_operands = 2,
    .max_operands = 2,
    .details =
        "The file is for a node named `mixer`. The alias map and the keys are looked for beside\n"
        "CONFIG, in the working folder and in " SYSTEM_FOLDER ".",
    .example = "wiregraph import aismixer /etc/aismixer/config.yaml > mixer.yaml",
    .options = (const wg_option_t[]){{"authorized-keys", "FILE", "The list of UDPSEC clients"},
                                     {"private-key", "FILE", "The UDPSEC server's key"},
                                     {0}},
    .run = run,
};
