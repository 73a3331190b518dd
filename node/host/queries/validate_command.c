#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"level"}, {"check"}, {"node"}, {"route"}, {"text"}, {0}};

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    json_t *response, *row;
    WG_TRY(wg_ask_once(arguments, wg_request_create("validate_graph", wg_operand(arguments, 0)),
                       &response, error));
    const json_t *rows = json_object_get(response, "rows");
    size_t i, violations = 0;
    json_array_foreach (rows, i, row)
        violations += strcmp(wg_json_text_of(row, "level"), "violation") == 0;
    if (json_array_size(rows) || wg_flag(arguments, "json"))
        wg_table_print(arguments, columns, rows);
    else
        puts("No violations or warnings.");
    wg_status_t status = wg_response_finish(response, error);
    return violations ? wg_fail(error, WG_CONFLICT, "violations: %zu", violations) : status;
}

const wg_command_t wg_validate_command = {
    .name = "validate",
    .summary = "Check the running mesh for what no one file shows",
    .operands = "[PATTERN]",
    .max_operands = 1,
    .details =
        "Finds nodes whose files differ, routes with two owners, absent nodes and copies, and\n"
        "failing stores. Exits with 1 on a violation. `wiregraph check` checks a file.",
    .example = "wiregraph validate",
    .options = wg_query_options,
    .client = true,
    .reports = true,
    .run = run,
};
