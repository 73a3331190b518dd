#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"route"},
                                      {"node"},
                                      {"name"},
                                      {"kind"},
                                      {"who"},
                                      {"state"},
                                      {"records"},
                                      {"lag", "unsettled"},
                                      {"age_ns", "age", WG_CELL_DURATION},
                                      {0}};

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    return wg_report(arguments, "writers", columns, error);
}

const wg_command_t wg_writers_command = {
    .name = "writers",
    .summary = "List who writes each route, or lately did",
    .operands = "[PATTERN]",
    .max_operands = 1,
    .example = "wiregraph writers write.logical.engine.fan.speed",
    .options = wg_history_options,
    .client = true,
    .reports = true,
    .run = run,
};
