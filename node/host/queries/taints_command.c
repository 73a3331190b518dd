#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"route"},   {"scope"}, {"taints"}, {"origin"},
                                      {"records"}, {"note"},  {0}};

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    return wg_report(arguments, "taints", columns, error);
}

const wg_command_t wg_taints_command = {
    .name = "taints",
    .summary = "Show each route's taints and where they come from",
    .operands = "[PATTERN]",
    .max_operands = 1,
    .example = "wiregraph taints read.raw.engine.coolant.temp",
    .options = wg_query_options,
    .client = true,
    .reports = true,
    .run = run,
};
