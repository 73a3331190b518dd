#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"route"},  {"time"},         {"fields"},
                                      {"taints"}, {"cause", "gap"}, {0}};

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    return wg_report(arguments, "latest", columns, error);
}

const wg_command_t wg_latest_command = {
    .name = "latest",
    .summary = "Show each route's last record",
    .operands = "[PATTERN]",
    .max_operands = 1,
    .example = "wiregraph latest 'read.logical.*'",
    .options = wg_query_options,
    .client = true,
    .reports = true,
    .run = run,
};
