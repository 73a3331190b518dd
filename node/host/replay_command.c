#include "node/host/follow.h"

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    return wg_follow(arguments, true, error);
}

static const wg_option_t options[] = {
    {"format", "FORMAT", "lines, jsonl, csv or mcap; by default jsonl if the route has a schema"},
    {"envelope", NULL, "Add each record's metadata"},
    {"from", "WHERE", "start (the default), last, or a record's id"},
    {"since", "WHEN", "Start at a date in UTC, or a while ago such as 1h"},
    {"until", "WHEN", "Stop at such a time"},
    {"count", "N", "Exit after so many records"},
    {"timeout", "DURATION", "Give up when nothing comes for so long (30s)"},
    {0},
};

const wg_command_t wg_replay_command = {
    .name = "replay",
    .summary = "Print a route's retained history and exit",
    .operands = "ROUTE",
    .min_operands = 1,
    .max_operands = 1,
    .details = "Reads from a copy when the owner is away. Times are those of arrival in the mesh.\n"
               "Gaps go to standard error, and make the exit status 3.",
    .example = "wiregraph replay read.raw.engine.coolant.temp --since 1h --format csv > hour.csv",
    .options = options,
    .client = true,
    .run = run,
};
