#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"route"},
                                      {"node"},
                                      {"name"},
                                      {"kind"},
                                      {"who"},
                                      {"state"},
                                      {"lossy"},
                                      {"records"},
                                      {"lag"},
                                      {"dropped"},
                                      {"age_ns", "age", WG_CELL_DURATION},
                                      {0}};

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    return wg_report(arguments, "subscribers", columns, error);
}

const wg_command_t wg_subscribers_command = {
    .name = "subscribers",
    .summary = "List who reads each route",
    .operands = "[PATTERN]",
    .max_operands = 1,
    .example = "wiregraph subscribers read.raw.engine.coolant.temp",
    .options = wg_query_options,
    .client = true,
    .reports = true,
    .run = run,
};
