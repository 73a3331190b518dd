#include "node/host/queries/ask.h"

static const wg_column_t columns[] = {{"route"},
                                      {"node"},
                                      {"name"},
                                      {"credit_records", "records"},
                                      {"credit_bytes", "bytes", WG_CELL_BYTES},
                                      {"debt_bytes", "debt", WG_CELL_BYTES},
                                      {"granted_bytes_per_s", "granted/s", WG_CELL_BYTES},
                                      {"blocked"},
                                      {"dropped"},
                                      {"coalesced"},
                                      {"mean_wait_ns", "mean wait", WG_CELL_DURATION},
                                      {0}};

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    return wg_report(arguments, "credits", columns, error);
}

const wg_command_t wg_credits_command = {
    .name = "credits",
    .summary = "Show the credit of each stream on a link, and who is blocked",
    .operands = "[PATTERN]",
    .max_operands = 1,
    .example = "wiregraph credits read.raw.engine.coolant.temp",
    .options = wg_query_options,
    .client = true,
    .reports = true,
    .run = run,
};
