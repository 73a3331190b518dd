#include <stdio.h>

#include "node/host/client.h"
#include "node/host/security/authority.h"
#include "node/host/security/trust.h"

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    const char *name = wg_operand(arguments, 0);
    WG_TRY(wg_authority_revoke(arguments->data, name, error));
    wg_client_t client;
    WG_TRY(wg_client_open(&client, arguments, error));
    wg_status_t status = wg_client_call(&client, WG_REFRESH_CALL, (wg_bytes_t){0}, 0, NULL, error);
    bool running = client.reached;
    wg_client_close(&client);
    if (running && status != WG_OK)
        return wg_error_wrap(error, status, "%s is revoked, but the node has not taken it up",
                             name);
    printf("Revoked %s.%s\n", name,
           running ? "" : " The mesh will hear of it when the founder runs.");
    return WG_OK;
}

const wg_command_t wg_revoke_command = {
    .name = "revoke",
    .summary = "Shut a node or a client out of the mesh",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .details =
        "Run it on the founder. It voids that name's certificates and tokens. Each node cuts\n"
        "its connections on hearing of it, and gossip gets a new key. The name can be\n"
        "invited again.",
    .example = "wiregraph revoke mast",
    .run = run,
};
