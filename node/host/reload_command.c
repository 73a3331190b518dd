#include <errno.h>
#include <stdio.h>

#include "node/host/client.h"

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    const char *file = wg_operand(arguments, 0);
    char *path = file ? realpath(file, NULL) : wg_strdup("");
    if (!path)
        return wg_fail(error, WG_INVALID, "cannot open %s: %s", file, strerror(errno));
    wg_client_t client;
    wg_status_t status = wg_client_open(&client, arguments, error);
    if (status == WG_OK) {
        status = wg_client_call(&client, "reload", wg_text(path), 0, NULL, error);
        if (status == WG_OK)
            puts("reloaded");
        wg_client_close(&client);
    }
    free(path);
    return status;
}

const wg_command_t wg_reload_command = {
    .name = "reload",
    .summary = "Swap a changed deployment file into a running node",
    .operands = "[FILE]",
    .max_operands = 1,
    .details = "The node reads its own file again, or FILE in its place. Records and the state of\n"
               "unchanged operators are kept. A file with an error changes nothing.",
    .example = "wiregraph reload\nwiregraph reload --at 10.0.0.2:7640",
    .client = true,
    .run = run,
};
