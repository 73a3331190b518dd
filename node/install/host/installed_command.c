#include "node/format/json.h"
#include "node/host/client.h"
#include "node/host/table.h"

static const wg_column_t columns[] = {{"name"}, {"running"}, {"kept"}, {0}};

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    wg_client_t client;
    WG_TRY(wg_client_open(&client, arguments, error));
    wg_buffer_t body = {0}, reply = {0};
    json_t *request = json_object();
    wg_json_set_text(request, "name", wg_option(arguments, "remove"));
    wg_json_write(request, &body);
    wg_status_t status =
        wg_client_call(&client, "install", wg_buffer_bytes(&body), 0, &reply, error);
    json_t *rows = json_loads(wg_buffer_text(&reply), 0, NULL);
    if (status == WG_OK)
        wg_table_print(arguments, columns, rows);
    json_decref(rows);
    json_decref(request);
    wg_buffer_free(&body);
    wg_buffer_free(&reply);
    wg_client_close(&client);
    return status;
}

static const wg_option_t options[] = {{"remove", "NAME", "Stop and forget that one"}, {0}};

const wg_command_t wg_installed_command = {
    .name = "installed",
    .summary = "List or remove the pipelines that programs have installed on a node",
    .example = "wiregraph installed --remove state.logical.rover.pose.estimate",
    .options = options,
    .client = true,
    .reports = true,
    .run = run,
};
