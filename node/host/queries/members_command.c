#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"name"}, {"state"}, {"address"}, {"via"}, {"routes"}, {0}};

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    return wg_report(arguments, "members", columns, error);
}

const wg_command_t wg_members_command = {
    .name = "members",
    .summary = "List the nodes of the mesh and their states",
    .example = "wiregraph members --at shore.local:7640",
    .options = wg_query_options,
    .client = true,
    .reports = true,
    .run = run,
};
