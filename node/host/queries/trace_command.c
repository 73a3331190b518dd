#include <inttypes.h>
#include <unistd.h>

#include "node/host/queries/ask.h"

static void add_member(const json_t *hop, const char *before, const char *key, wg_cell_kind_t cell,
                       wg_buffer_t *out)
{
    wg_buffer_printf(out, "%s", before);
    wg_cell_format(json_object_get(hop, key), cell, out);
}

static void draw_hop(const json_t *hop, wg_buffer_t *out)
{
    const char *direction = wg_json_text_of(hop, "direction");
    add_member(hop, *direction == 'u' ? "from " : *direction == 'd' ? "to " : "", "route", 0, out);
    add_member(hop, " on ", "node", 0, out);
    if (wg_json_integer_of(hop, "count") > 1)
        wg_buffer_printf(out, "  %" PRId64 " records", wg_json_integer_of(hop, "count"));
    else if (json_object_size(json_object_get(hop, "fields")))
        add_member(hop, "  ", "fields", 0, out);
    if (json_object_get(hop, "delay_ns")) {
        add_member(hop, "  delay ", "delay_ns", WG_CELL_DURATION, out);
        if (wg_json_integer_of(hop, "delay_error_ns"))
            add_member(hop, " ± ", "delay_error_ns", WG_CELL_DURATION, out);
    } else if (*wg_json_text_of(hop, "time")) {
        add_member(hop, "  at ", "time", 0, out);
    }
    if (json_array_size(json_object_get(hop, "taints")))
        add_member(hop, "  tainted ", "taints", 0, out);
    if (strcmp(wg_json_text_of(hop, "state"), "found") != 0)
        add_member(hop, "  ! ", "state", 0, out);
    wg_buffer_byte(out, '\n');
}

static void draw_branches(const json_t *hops, size_t via, wg_buffer_t *margin, wg_buffer_t *out)
{
    size_t last = 0, width = margin->size;
    for (size_t i = via; i < json_array_size(hops); i++)
        last = wg_json_integer_of(json_array_get(hops, i), "via") == (int64_t)via ? i : last;
    for (size_t i = via; i < json_array_size(hops); i++, margin->size = width) {
        if (wg_json_integer_of(json_array_get(hops, i), "via") != (int64_t)via)
            continue;
        if (via) {
            wg_buffer_printf(out, "%s%s", wg_buffer_text(margin), i == last ? "└─ " : "├─ ");
            wg_buffer_printf(margin, "%s", i == last ? "   " : "│  ");
        }
        draw_hop(json_array_get(hops, i), out);
        draw_branches(hops, i + 1, margin, out);
    }
}

static void print_hops(const wg_arguments_t *arguments, const json_t *hops)
{
    wg_buffer_t text = {0}, margin = {0};
    bool tree =
        wg_flag(arguments, "tree") || (isatty(STDOUT_FILENO) && !wg_flag(arguments, "json"));
    if (tree)
        draw_branches(hops, 0, &margin, &text);
    for (size_t i = 0; !tree && i < json_array_size(hops); i++) {
        wg_json_write(json_array_get(hops, i), &text);
        wg_buffer_byte(&text, '\n');
    }
    fputs(wg_buffer_text(&text), stdout);
    wg_buffer_free(&text);
    wg_buffer_free(&margin);
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    const char *subject = wg_operand(arguments, 0);
    bool last = wg_flag(arguments, "last");
    wg_route_t route;
    if (!last && wg_route_parse(subject, &route, NULL) == WG_OK)
        return wg_fail(error, WG_INVALID, "%s is a route; add --last to trace its last record",
                       subject);
    if (wg_flag(arguments, "tree") && wg_flag(arguments, "json"))
        return wg_fail(error, WG_INVALID, "give --tree or --json, not both");
    json_t *request = wg_request_create("trace", last ? subject : NULL), *response, *hop;
    wg_json_set_text(request, "id", last ? NULL : subject);
    WG_TRY(wg_ask_once(arguments, request, &response, error));
    const json_t *hops = json_object_get(response, "rows");
    print_hops(arguments, hops);
    size_t i, broken = 0;
    json_array_foreach (hops, i, hop)
        broken += strcmp(wg_json_text_of(hop, "state"), "found") != 0;
    WG_TRY(wg_response_finish(response, error));
    return broken ? wg_fail(error, WG_INCOMPLETE, "hops that could not be followed: %zu", broken)
                  : WG_OK;
}

static const wg_option_t options[] = {
    {"last", NULL, "Trace the last record of a route"},
    {"tree", NULL, "Draw a tree, as on a terminal; otherwise each hop is a JSON line"},
    WG_SINCE_OPTION,
    WG_TIMEOUT_OPTION,
    {0},
};

const wg_command_t wg_trace_command = {
    .name = "trace",
    .summary = "Follow a record back to its readings and on to what it caused",
    .operands = "ID|ROUTE",
    .min_operands = 1,
    .max_operands = 1,
    .details =
        "ID is a record's id, or a trace, causality or correlation id, as --envelope shows\n"
        "them. An id that a producer chose is looked for in the last 100,000 records of each\n"
        "route, or in all since --since.",
    .example = "wiregraph trace read.logical.engine.coolant.temp --last",
    .options = options,
    .client = true,
    .reports = true,
    .run = run,
};
