#include "node/host/client.h"

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    const char *name = wg_operand(arguments, 0);
    WG_TRY(wg_name_check("node", name, error));
    wg_client_t client;
    WG_TRY(wg_client_open(&client, arguments, error));
    wg_status_t status = wg_client_call(&client, "forget", wg_text(name), 0, NULL, error);
    wg_client_close(&client);
    return status;
}

const wg_command_t wg_forget_command = {
    .name = "forget",
    .summary = "Tell the mesh that a dead node has gone for good",
    .operands = "NODE",
    .min_operands = 1,
    .max_operands = 1,
    .details =
        "Its routes leave the catalog, so that other nodes can take their names. It shows as\n"
        "having left, and may join again.",
    .example = "wiregraph forget old-mast",
    .client = true,
    .run = run,
};
