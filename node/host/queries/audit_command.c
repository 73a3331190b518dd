#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"time"},  {"node"},   {"what"},  {"who"},
                                      {"route"}, {"detail"}, {"count"}, {0}};

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    return wg_report(arguments, "audit", columns, error);
}

const wg_command_t wg_audit_command = {
    .name = "audit",
    .summary = "Show who did what, and what was denied",
    .operands = "[PATTERN]",
    .max_operands = 1,
    .example = "wiregraph audit 'write.*' --since 1h",
    .options = wg_history_options,
    .client = true,
    .reports = true,
    .run = run,
};
