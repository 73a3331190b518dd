#include <stdio.h>

#include "node/host/queries/ask.h"

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    static const wg_column_t COLUMNS[] = {{"route"},     {"desired"}, {"reported"},
                                          {"effective"}, {"version"}, {"state", "LAST"},
                                          {"taints"},    {0}};
    const char *pattern = wg_operand(arguments, 0);
    wg_route_t route;
    wg_route_text_t request;
    bool exact = pattern && !strchr(pattern, '*');
    if (exact) {
        WG_TRY(wg_route_parse(pattern, &route, error));
        route.variant = WG_VARIANT_REQUEST;
        request = wg_route_short(&route);
        pattern = request.text;
    }
    json_t *response;
    WG_TRY(wg_ask_once(arguments, wg_request_create("shadow", pattern), &response, error));
    size_t count = json_array_size(json_object_get(response, "rows"));
    wg_table_print(arguments, COLUMNS, json_object_get(response, "rows"));
    WG_TRY(wg_response_finish(response, error));
    if (exact && !count)
        return wg_fail(error, WG_NOT_FOUND,
                       "%s has no shadow; `wiregraph shadow` lists those that exist", pattern);
    return WG_OK;
}

const wg_command_t wg_shadow_command = {
    .name = "shadow",
    .summary = "Show what is desired of a device, what it reported, and what is effective",
    .operands = "[ROUTE]",
    .max_operands = 1,
    .details = "ROUTE is a write route, or a pattern with *. A state that is unknown is null.",
    .example = "wiregraph shadow write.logical.engine.fan.speed --json",
    .options = wg_query_options,
    .client = true,
    .reports = true,
    .run = run,
};
