#include "node/host/follow.h"

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    return wg_follow(arguments, false, error);
}

static const wg_option_t options[] = {
    {"format", "FORMAT", "lines, jsonl or csv; by default jsonl if the route has a schema"},
    {"envelope", NULL, "Add each record's metadata"},
    {"from", "WHERE", "now (the default), start, last, or a record's id"},
    {"since", "WHEN", "Start at a date in UTC, or a while ago such as 1h"},
    {"count", "N", "Exit after so many records"},
    {"timeout", "DURATION", "Fail when nothing comes for so long"},
    {"live-first", NULL, "After an outage, print live records first and the backlog behind"},
    {"lossy", NULL, "Take gaps instead of slowing a publisher"},
    {"name", "NAME", "The name that `subscribers` and `why` show"},
    {0},
};

const wg_command_t wg_sub_command = {
    .name = "sub",
    .summary = "Print a route's records as they come",
    .operands = "ROUTE",
    .min_operands = 1,
    .max_operands = 1,
    .details = "Waits for the route if need be, and carries on after a restart of any node.\n"
               "Gaps go to standard error, and make the exit status 3.",
    .example = "wiregraph sub read.raw.engine.coolant.temp --format csv --from start",
    .options = options,
    .client = true,
    .run = run,
};
