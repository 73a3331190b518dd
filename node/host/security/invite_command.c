#include <stdio.h>

#include "links/host/address.h"
#include "node/host/command.h"
#include "node/host/security/authority.h"

#define YEAR_NS WG_SECONDS(365 * 86400)

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    bool client = wg_flag(arguments, "client");
    wg_invitation_spec_t spec = {wg_operand(arguments, 0), client, WG_SECONDS(86400),
                                 client ? YEAR_NS : 10 * YEAR_NS, wg_option(arguments, "address")};
    WG_TRY(wg_option_duration(arguments, "expires", &spec.expires_ns, error));
    WG_TRY(wg_option_duration(arguments, "valid", &spec.valid_ns, error));
    if (spec.expires_ns < WG_SECONDS(1) || spec.valid_ns < WG_SECONDS(1))
        return wg_fail(error, WG_INVALID, "--expires and --valid must be at least 1s");
    if (spec.address &&
        wg_endpoint_resolve(spec.address, true, &(wg_endpoint_t){0}, error) == WG_INVALID)
        return wg_error_wrap(error, WG_INVALID, "--address");

    wg_buffer_t token = {0};
    bool has_address;
    WG_TRY(wg_authority_invite(arguments->data, &spec, &token, &has_address, error));
    puts(wg_buffer_text(&token));
    wg_secret_free(&token);
    if (!has_address)
        wg_warn("the founder has not listened yet, so %s will need its address from --join or the "
                "deployment file",
                spec.name);
    return WG_OK;
}

const wg_command_t wg_invite_command = {
    .name = "invite",
    .summary = "Print a one-time token for a node or a client",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .details =
        "Run it on the founder. The token is a secret until it is used, with `run --token` or\n"
        "`enrol`. It names the mesh's authority, so that no impostor can take it.",
    .example = "wiregraph invite mast\n"
               "wiregraph invite alice --client --expires 10m --valid 90d",
    .options =
        (const wg_option_t[]){
            {"client", NULL, "For a remote client, which cannot run a node"},
            {"expires", "DURATION", "How long the token may wait to be used (24h)"},
            {"valid", "DURATION", "How long each certificate lasts (3650d; for a client 365d)"},
            {"address", "HOST:PORT", "Where its holder can reach the founder"},
            {0}},
    .run = run,
};
