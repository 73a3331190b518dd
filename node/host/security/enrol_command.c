#include <stdio.h>

#include "node/host/security/enrolment.h"

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    wg_token_t token;
    WG_TRY(wg_token_find(arguments, wg_operand(arguments, 0), &token, error));
    if (!token.name[0])
        return wg_fail(error, WG_INVALID, "give a token, --token-file or $WIREGRAPH_TOKEN");
    const char *join = wg_option(arguments, "join");
    const char *addresses[] = {join ? join : token.address[0] ? token.address : NULL, NULL};
    WG_TRY(wg_enrol(arguments->data, &token, addresses, error));
    printf("Enrolled as %s; the credentials are in %s/credentials.\n", token.name, arguments->data);
    return WG_OK;
}

const wg_command_t wg_enrol_command = {
    .name = "enrol",
    .summary = "Trade a token for credentials",
    .operands = "[TOKEN]",
    .max_operands = 1,
    .details =
        "For a client, or for a node that a supervisor will start. The token may also be in\n"
        "$WIREGRAPH_TOKEN. The private key is made here and never leaves this host.",
    .example = "wiregraph enrol wg1-CiB...\n"
               "ssh shore sudo wiregraph invite mast | sudo wiregraph enrol --token-file -",
    .options =
        (const wg_option_t[]){
            {"token-file", "FILE", "Read the token from a file, or with - from standard input"},
            {"join", "HOST:PORT", "The founder's address, in place of the token's"},
            {0}},
    .run = run,
};
