#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"route"}, {"time"},        {"offset"}, {"missing"},
                                      {"cause"}, {"explanation"}, {0}};

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    return wg_report(arguments, "gaps", columns, error);
}

const wg_command_t wg_gaps_command = {
    .name = "gaps",
    .summary = "List the gap records in a route's history",
    .operands = "PATTERN",
    .min_operands = 1,
    .max_operands = 1,
    .details = "This reads the whole history; for a long one, give --since or a longer --timeout.",
    .example = "wiregraph gaps read.raw.engine.coolant.temp --since 1d",
    .options = wg_history_options,
    .client = true,
    .reports = true,
    .run = run,
};
