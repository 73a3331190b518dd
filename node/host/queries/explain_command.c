#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"route"}, {"node"}, {"aspect"}, {"text"}, {0}};

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    return wg_report(arguments, "explain", columns, error);
}

const wg_command_t wg_explain_command = {
    .name = "explain",
    .summary = "Explain the plan of a join or another derived route",
    .operands = "[PATTERN]",
    .max_operands = 1,
    .example = "wiregraph explain read.logical.imu.fused.sample",
    .options = wg_query_options,
    .client = true,
    .reports = true,
    .run = run,
};
