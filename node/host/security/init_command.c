#include <stdio.h>

#include "node/host/command.h"
#include "node/host/security/authority.h"

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    const char *node = wg_option(arguments, "node");
    if (!node)
        return wg_fail(error, WG_INVALID, "name the first node, with --node NAME");
    WG_TRY(wg_authority_found(arguments->data, node, error));
    printf("Founded a secured mesh. Node %s keeps its authority in %s/credentials; back that up.\n"
           "Start it with `wiregraph run`, and add others with `wiregraph invite NAME`.\n",
           node, arguments->data);
    return WG_OK;
}

const wg_command_t wg_init_command = {
    .name = "init",
    .summary = "Found a secured mesh",
    .details = "Makes the mesh's certificate authority and the credentials of its first node, the\n"
               "founder. From then on that node requires credentials of everyone.",
    .example = "wiregraph init --node shore",
    .options = (const wg_option_t[]){{"node", "NAME", "The founder's name"}, {0}},
    .run = run,
};
