#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"node"}, {"name"}, {"value"}, {0}};

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    json_t *request = wg_request_create("counters", NULL), *response;
    wg_json_set_text(request, "name", wg_operand(arguments, 0));
    WG_TRY(wg_ask_once(arguments, request, &response, error));
    wg_table_print(arguments, columns, json_object_get(response, "rows"));
    return wg_response_finish(response, error);
}

const wg_command_t wg_counters_command = {
    .name = "counters",
    .summary = "Show what each node has counted since it started",
    .operands = "[PATTERN]",
    .max_operands = 1,
    .details = "The pattern is for the counters' names. A counter appears at its first use.",
    .example = "wiregraph counters '*refused*'",
    .options = wg_query_options,
    .client = true,
    .reports = true,
    .run = run,
};
