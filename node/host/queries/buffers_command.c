#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"route"},   {"node"},      {"kind"},  {"name"},
                                      {"depth"},   {"capacity"},  {"unit"},  {"overflow"},
                                      {"dropped"}, {"coalesced"}, {"state"}, {0}};

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    return wg_report(arguments, "buffers", columns, error);
}

const wg_command_t wg_buffers_command = {
    .name = "buffers",
    .summary = "Show the depth and overflow of every queue",
    .operands = "[PATTERN]",
    .max_operands = 1,
    .example = "wiregraph buffers read.raw.engine.coolant.temp",
    .options = wg_query_options,
    .client = true,
    .reports = true,
    .run = run,
};
