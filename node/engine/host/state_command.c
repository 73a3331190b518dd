#include "node/format/export.h"
#include "node/host/output.h"
#include "proto/batch_codec.h"
#include "proto/descriptor_codec.h"
#include "wiregraph/v1/state.pb-c.h"

typedef struct {
    wg_client_t client;
    wg_output_t output;
    wg_exporter_t exporter;
    uint64_t rows;
} printer_t;

static wg_status_t print_page(printer_t *printer, const Wiregraph__V1__StateReply *reply,
                              wg_error_t *error)
{
    if (!reply->rows.len)
        return WG_OK;
    wg_descriptor_t *descriptor;
    WG_TRY(wg_descriptor_decode(wg_from_binary(reply->route_descriptor), &descriptor, error));
    wg_batch_t *batch = NULL;
    wg_status_t status =
        wg_batch_decode(&(wg_batch_context_t){0}, wg_from_binary(reply->rows), NULL, &batch, error);
    if (status == WG_OK)
        printer->rows +=
            wg_export(&printer->exporter, descriptor, batch, UINT64_MAX, &printer->output.text);
    wg_batch_release(batch);
    wg_descriptor_release(descriptor);
    return status == WG_OK ? wg_output_flush(&printer->output, error) : status;
}

static wg_status_t print_pages(printer_t *printer, Wiregraph__V1__StateRequest *request,
                               wg_error_t *error)
{
    wg_buffer_t last = {0};
    wg_status_t status = WG_OK;
    for (bool more = true; more && status == WG_OK && !printer->output.closed;) {
        wg_arena_t arena = {0};
        Wiregraph__V1__StateReply *reply;
        status =
            wg_client_ask(&printer->client, "state", request, 0,
                          &wiregraph__v1__state_reply__descriptor, &arena, (void **)&reply, error);
        if (status == WG_OK) {
            more = reply->more;
            last.size = 0;
            wg_buffer_append(&last, reply->last.data, reply->last.len);
            request->choice_case = WIREGRAPH__V1__STATE_REQUEST__CHOICE_AFTER;
            request->after = wg_binary(wg_buffer_bytes(&last));
            status = print_page(printer, reply, error);
        }
        wg_arena_clear(&arena);
    }
    wg_buffer_free(&last);
    return status;
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    wg_route_t route;
    WG_TRY(wg_route_parse(wg_operand(arguments, 0), &route, error));
    wg_route_text_t name = wg_route_text(&route);
    Wiregraph__V1__StateRequest request = WIREGRAPH__V1__STATE_REQUEST__INIT;
    request.route = name.text;
    const char *key = wg_operand(arguments, 1);
    if (key) {
        request.choice_case = WIREGRAPH__V1__STATE_REQUEST__CHOICE_KEY;
        request.key = wg_binary(wg_text(key));
    }
    int csv = 0;
    WG_TRY(wg_option_choice(arguments, "format", (const char *const[]){"jsonl", "csv", NULL}, &csv,
                            error));

    printer_t printer = {.exporter = {csv ? WG_FORMAT_CSV : WG_FORMAT_JSONL}};
    WG_TRY(wg_client_open(&printer.client, arguments, error));
    wg_output_open(&printer.output, &printer.client);
    printer.exporter.terminal = printer.output.terminal;
    wg_status_t status = print_pages(&printer, &request, error);
    wg_exporter_free(&printer.exporter);
    wg_output_close(&printer.output);
    wg_client_close(&printer.client);
    if (status == WG_OK && key && !printer.rows)
        return wg_fail(error, WG_NOT_FOUND, "%s has no row with the key '%.100s'",
                       wg_route_short(&route).text, key);
    return status;
}

const wg_command_t wg_state_command = {
    .name = "state",
    .summary = "Print the rows of a materialized view",
    .operands = "ROUTE [KEY]",
    .min_operands = 1,
    .max_operands = 2,
    .details = "A key of several fields has commas between them. `sub` follows the changes.",
    .example = "wiregraph state state.logical.fleet.boats.position 257",
    .options = (const wg_option_t[]){{"format", "FORMAT", "jsonl (the default) or csv"}, {0}},
    .client = true,
    .run = run,
};
