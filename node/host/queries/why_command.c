#include "node/host/queries/ask.h"

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    json_t *response;
    WG_TRY(wg_ask_once(arguments, wg_request_create("why", wg_operand(arguments, 0)), &response,
                       error));
    const json_t *rows = json_object_get(response, "rows");
    wg_buffer_t sentence = {0};
    wg_cell_format(json_object_get(json_array_get(rows, 0), "text"), WG_CELL_PLAIN, &sentence);
    if (wg_flag(arguments, "json"))
        wg_table_print(arguments, NULL, rows);
    else
        puts(wg_buffer_text(&sentence));
    wg_buffer_free(&sentence);
    return wg_response_finish(response, error);
}

const wg_command_t wg_why_command = {
    .name = "why",
    .summary = "Say in one sentence why a route has stopped",
    .operands = "ROUTE",
    .min_operands = 1,
    .max_operands = 1,
    .details = "Walks upstream, looking for a silent device, a dead node, a cut link, a blocked\n"
               "consumer, a held watermark, a full disk or a denial.",
    .example = "wiregraph why read.logical.engine.coolant.temp",
    .options = wg_query_options,
    .client = true,
    .reports = true,
    .run = run,
};
