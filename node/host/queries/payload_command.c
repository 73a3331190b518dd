#include "node/format/escape.h"
#include "node/format/metadata.h"
#include "node/host/output.h"
#include "node/host/queries/ask.h"
#include "node/query/messages.h"

enum { TIMEOUT_MS = 60000 };

static const wg_option_t options[] = {{"timeout", "DURATION", "How long to wait for it (60s)"},
                                      {0}};

static void add_chunk(wg_output_t *output, const json_t *row)
{
    wg_buffer_t bytes = {0};
    if (wg_flag(output->client->arguments, "json")) {
        wg_json_write(row, &output->text);
        wg_buffer_byte(&output->text, '\n');
    } else if (!output->terminal) {
        wg_json_base64(json_object_get(row, "data"), &output->text);
    } else if (wg_json_base64(json_object_get(row, "data"), &bytes)) {
        wg_escape_terminal(wg_buffer_bytes(&bytes), &output->text);
        wg_buffer_byte(&output->text, '\n');
    }
    wg_buffer_free(&bytes);
}

static wg_status_t fetch(wg_output_t *output, json_t *request, wg_error_t *error)
{
    do {
        json_t *response;
        WG_TRY(wg_ask_page(output->client, request, &response, error));
        const json_t *row = json_array_get(json_object_get(response, "rows"), 0);
        if (row)
            add_chunk(output, row);
        wg_json_set_text(request, "page", wg_json_text_of(response, "next_page"));
        WG_TRY(wg_response_finish(response, error));
        WG_TRY(wg_output_flush(output, error));
    } while (*wg_json_text_of(request, "page") && !output->closed);
    return WG_OK;
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    wg_client_t client;
    wg_output_t output;
    wg_address_t address;
    WG_TRY(wg_client_open(&client, arguments, error));
    wg_output_open(&output, &client);
    const char *subject = wg_operand(arguments, 0);
    json_t *request = wg_request_create("payload", NULL);
    wg_json_set_text(request, wg_id_parse(subject, &address) ? "id" : "pattern", subject);
    wg_json_set_count(request, "timeout_ms", TIMEOUT_MS);
    wg_status_t status = fetch(&output, request, error);
    json_decref(request);
    wg_output_close(&output);
    wg_client_close(&client);
    return status;
}

const wg_command_t wg_payload_command = {
    .name = "payload",
    .summary = "Open one record's payload and print its bytes",
    .operands = "ID|ROUTE",
    .min_operands = 1,
    .max_operands = 1,
    .details = "ID is a record's id, as --envelope shows it. A route stands for its last record.",
    .example = "wiregraph payload read.bulk.deck.camera.frame > frame.jpg",
    .options = options,
    .client = true,
    .reports = true,
    .run = run,
};
