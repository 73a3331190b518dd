#include <stdio.h>

#include "node/host/client.h"
#include "wiregraph/v1/ephemeral.pb-c.h"

static wg_status_t read_request(const wg_arguments_t *arguments, Wiregraph__V1__Ephemeral *request,
                                wg_error_t *error)
{
    const char *correlation = wg_option(arguments, "correlation");
    int64_t ttl_ns = WG_SECONDS(60);
    uint64_t entropy = 0;
    WG_TRY(wg_option_duration(arguments, "ttl", &ttl_ns, error));
    WG_TRY(wg_option_number(arguments, "entropy", &entropy, error));
    WG_TRY(wg_option_number(arguments, "seed", &request->seed, error));
    request->route = (char *)wg_operand(arguments, 0);
    request->ttl_ns = (uint64_t)ttl_ns;
    request->fields = (char *)wg_option(arguments, "fields");
    request->entropy = (uint32_t)WG_MIN(entropy, UINT32_MAX);
    request->correlation_id = wg_binary(wg_text(correlation ? correlation : ""));
    request->promoted = (char *)wg_option(arguments, "promote");
    if (wg_flag(arguments, "seed"))
        request->has_seed_case = WIREGRAPH__V1__EPHEMERAL__HAS_SEED_SEED;
    if (request->promoted && wg_flag(arguments, "end"))
        return wg_fail(error, WG_INVALID, "give --promote or --end, not both");
    if (request->promoted)
        request->action = WIREGRAPH__V1__EPHEMERAL__ACTION__ACTION_PROMOTE;
    else if (wg_flag(arguments, "end"))
        request->action = WIREGRAPH__V1__EPHEMERAL__ACTION__ACTION_END;
    return WG_OK;
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    Wiregraph__V1__Ephemeral request = WIREGRAPH__V1__EPHEMERAL__INIT;
    WG_TRY(read_request(arguments, &request, error));
    wg_client_t client;
    WG_TRY(wg_client_open(&client, arguments, error));
    wg_buffer_t body = {0};
    wg_pack(&request, &body);
    wg_status_t status =
        wg_client_call(&client, "ephemeral", wg_buffer_bytes(&body), 0, NULL, error);
    wg_buffer_free(&body);
    wg_client_close(&client);
    return status;
}

const wg_command_t wg_ephemeral_command = {
    .name = "ephemeral",
    .summary = "Create, promote or end a short-lived stream",
    .operands = "ROUTE",
    .min_operands = 1,
    .max_operands = 1,
    .details =
        "ROUTE is read.ephemeral.OWNER.SCOPE.NAME. Only this node's clients can use it, with\n"
        "pub and sub. Nothing of it is stored unless it is promoted.",
    .example = "wiregraph ephemeral read.ephemeral.planner.request_17.jitter --ttl 5s --entropy 3",
    .options =
        (const wg_option_t[]){{"ttl", "DURATION", "How long it lasts; 1m by default"},
                              {"fields", "NAME:TYPE,...", "Its schema; raw bytes by default"},
                              {"entropy", "N", "Fill it with so many random numbers"},
                              {"seed", "N", "Make those numbers repeatable"},
                              {"correlation", "ID", "The request that they are for"},
                              {"promote", "ROUTE", "Keep its records in this new, retained route"},
                              {"end", NULL, "End it now"},
                              {0}},
    .client = true,
    .run = run,
};
