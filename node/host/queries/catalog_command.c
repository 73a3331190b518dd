#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"route"},    {"node"},        {"schema"},
                                      {"retained"}, {"copies"},      {"producer"},
                                      {"rival"},    {"description"}, {0}};

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    return wg_report(arguments, "catalog", columns, error);
}

const wg_command_t wg_catalog_command = {
    .name = "catalog",
    .summary = "List the routes of the mesh",
    .operands = "[PATTERN]",
    .max_operands = 1,
    .details = "The query and debug planes are listed only for a pattern, such as '*'.",
    .example = "wiregraph catalog 'read.*.engine.*'",
    .options = wg_query_options,
    .client = true,
    .reports = true,
    .run = run,
};
