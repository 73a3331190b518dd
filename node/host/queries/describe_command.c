#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"route"}, {"block"}, {"setting"}, {"value"}, {0}};

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    return wg_report(arguments, "describe_route", columns, error);
}

const wg_command_t wg_describe_command = {
    .name = "describe",
    .summary = "Show a route's whole descriptor and its lineage",
    .operands = "PATTERN",
    .min_operands = 1,
    .max_operands = 1,
    .example = "wiregraph describe read.raw.engine.coolant.temp",
    .options = wg_query_options,
    .client = true,
    .reports = true,
    .run = run,
};
