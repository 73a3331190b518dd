#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"route"},     {"node"},         {"input"},
                                      {"partition"}, {"watermark_ns"}, {"idle"},
                                      {"holding"},   {"late"},         {0}};

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    return wg_report(arguments, "watermarks", columns, error);
}

const wg_command_t wg_watermarks_command = {
    .name = "watermarks",
    .summary = "Show how far event time has come on each route",
    .operands = "[PATTERN]",
    .max_operands = 1,
    .example = "wiregraph watermarks 'read.logical.imu.*'",
    .options = wg_query_options,
    .client = true,
    .reports = true,
    .run = run,
};
