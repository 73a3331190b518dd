#include <stdio.h>

#include "node/ais/host/simulate.h"
#include "node/format/json.h"
#include "node/host/client.h"
#include "node/host/table.h"

static wg_status_t make_params(const wg_arguments_t *arguments, const char *file, json_t *request,
                               wg_error_t *error)
{
    json_t *params = json_object(), *section;
    json_object_set_new(request, "params", params);
    uint64_t generation = 0;
    WG_TRY(wg_option_number(arguments, "expected-generation", &generation, error));
    if (wg_option(arguments, "expected-generation"))
        wg_json_set_count(params, "expected_generation", generation);
    if (!file)
        return WG_OK;
    WG_TRY(wg_ais_load_routing(file, &section, error));
    json_object_set_new(params, "routing", section);
    return WG_OK;
}

static wg_status_t make_request(const wg_arguments_t *arguments, json_t *request, wg_error_t *error)
{
    const char *action = wg_operand(arguments, 0), *object = wg_operand(arguments, 1);
    bool changes = strcmp(action, object ? "replace" : "disable") == 0;
    if (changes || (!object && strcmp(action, "status") == 0))
        wg_json_set_format(request, "method", "routing.%s", action);
    else if (strcmp(action, "statistics") == 0 &&
             (!object || strcmp(object, "inputs") == 0 || strcmp(object, "outputs") == 0))
        wg_json_set_format(request, "method", "runtime.statistics%s%s", object ? "." : "",
                           object ? object : "");
    else
        return wg_fail(error, WG_INVALID,
                       "write status, replace FILE, disable, statistics [inputs|outputs] or "
                       "simulate [FILE]");
    return changes ? make_params(arguments, object, request, error) : WG_OK;
}

/* The counters differ from row to row, so the columns are whichever there are. */
static void print_rows(const wg_arguments_t *arguments, json_t *rows)
{
    wg_column_t columns[64] = {0};
    size_t count = 0, index;
    json_t *row, *value;
    const char *key;
    json_array_foreach (rows, index, row) {
        json_object_foreach (row, key, value) {
            size_t known = 0;
            while (known < count && strcmp(columns[known].key, key) != 0)
                known++;
            if (known == count && count + 1 < WG_COUNT(columns))
                columns[count++].key = key;
        }
    }
    wg_table_print(arguments, columns, rows);
}

static wg_status_t print_reply(const wg_arguments_t *arguments, const json_t *reply,
                               wg_error_t *error)
{
    json_t *result = json_object_get(reply, "result"), *value;
    const json_t *failure = json_object_get(reply, "error");
    if (!result)
        return wg_fail(error,
                       strcmp(wg_json_text_of(failure, "code"), "stale_generation") == 0
                           ? WG_CONFLICT
                           : WG_INVALID,
                       "%s", wg_json_text_of(failure, "message"));
    json_t *rows = json_array();
    const char *key;
    if (wg_operand(arguments, 1) && json_object_get(result, wg_operand(arguments, 1)) &&
        json_object_size(result) == 1)
        json_array_extend(rows, json_object_get(result, wg_operand(arguments, 1)));
    else if (wg_flag(arguments, "json"))
        json_array_append(rows, result);
    else
        json_object_foreach (result, key, value)
            json_array_append_new(rows, json_pack("{ss sO}", "name", key, "value", value));
    print_rows(arguments, rows);
    json_decref(rows);
    return WG_OK;
}

static wg_status_t ask(const wg_arguments_t *arguments, const json_t *body, wg_error_t *error)
{
    wg_client_t client;
    WG_TRY(wg_client_open(&client, arguments, error));
    wg_buffer_t text = {0}, answer = {0};
    wg_json_write(body, &text);
    wg_status_t status = wg_client_call(&client, "ais", wg_buffer_bytes(&text), 0, &answer, error);
    if (status == WG_OK) {
        json_t *reply = json_loads(wg_buffer_text(&answer), 0, NULL);
        status = print_reply(arguments, reply, error);
        json_decref(reply);
    }
    wg_buffer_free(&text);
    wg_buffer_free(&answer);
    wg_client_close(&client);
    return status;
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    if (strcmp(wg_operand(arguments, 0), "simulate") == 0)
        return wg_ais_simulate(arguments, error);
    json_t *body = json_pack("{s{si ss}}", "request", "version", 1, "request_id", "wiregraph");
    wg_json_set_text(body, "mixer", wg_option(arguments, "mixer"));
    wg_status_t status = make_request(arguments, json_object_get(body, "request"), error);
    if (status == WG_OK)
        status = ask(arguments, body, error);
    json_decref(body);
    return status;
}

static const wg_option_t OPTIONS[] = {
    {"mixer", "NAME", "Which mixer, if the file has several"},
    {"expected-generation", "N", "replace, disable: only if the table is still that one"},
    {"log", NULL, "simulate: the input is NMEA, a datagram to a line, 10 ms apart"},
    {"routing", "FILE", "With --log: the routing table to try"},
    {"deployment", "FILE", "With --log: take the mixer's settings from this file"},
    {"source", "IP:PORT", "With --log: the sender (192.0.2.1:10110)"},
    {"input", "ID", "With --log: the id of the listener"},
    {"target", "ID", "With --log: print just that target's bytes (by default it is `out`)"},
    {0},
};

const wg_command_t wg_ais_command = {
    .name = "ais",
    .summary = "Control an AIS mixer, or simulate one",
    .operands = "ACTION [FILE]",
    .min_operands = 1,
    .max_operands = 2,
    .details = "status                       The routing table in force\n"
               "replace FILE                 Swap another in, until the node restarts\n"
               "disable                      Send everything to every target\n"
               "statistics [inputs|outputs]  What was heard, dropped and sent\n"
               "simulate [FILE]              Run cases in JSON Lines, or a log, with no node",
    .example = "wiregraph ais simulate --log harbour.nmea --routing table.yaml\n"
               "wiregraph ais replace table.yaml --expected-generation 0",
    .options = OPTIONS,
    .client = true,
    .reports = true,
    .run = run,
};
