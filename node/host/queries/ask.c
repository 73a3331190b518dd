#include "node/host/queries/ask.h"

#include "node/format/moment.h"
#include "node/query/messages.h"

enum { PAGE_ROWS = 10000 };
/* Beyond the node's own deadline, for it to put the answer together. */
#define GRACE_NS WG_SECONDS(30)

const wg_option_t wg_query_options[] = {WG_TIMEOUT_OPTION, {0}};
const wg_option_t wg_history_options[] = {WG_SINCE_OPTION, WG_TIMEOUT_OPTION, {0}};

json_t *wg_request_create(const char *query, const char *pattern)
{
    json_t *request = json_pack("{sssi}", "query", query, "limit", PAGE_ROWS);
    wg_json_set_text(request, "pattern", pattern);
    return request;
}

wg_status_t wg_ask_page(wg_client_t *client, json_t *request, json_t **response, wg_error_t *error)
{
    int64_t timeout_ns = 0, since_ns = 0;
    const char *since = wg_option(client->arguments, "since");
    WG_TRY(wg_option_duration(client->arguments, "timeout", &timeout_ns, error));
    if (since && wg_moment_parse(since, wg_loop_utc(&client->poller.loop), &since_ns, error))
        return wg_error_wrap(error, WG_INVALID, "--since");
    if (timeout_ns)
        wg_json_set_count(request, "timeout_ms", (uint64_t)WG_MAX(timeout_ns / WG_MS(1), 1));
    timeout_ns = WG_MS(wg_json_integer_of(request, "timeout_ms"));
    if (since && !json_object_get(request, "since_utc_ns"))
        wg_json_set_ns(request, "since_utc_ns", since_ns);
    wg_buffer_t body = {0}, reply = {0};
    wg_request_pack(request, &body);
    wg_status_t status = wg_client_call(client, "query", wg_buffer_bytes(&body),
                                        timeout_ns + GRACE_NS, &reply, error);
    *response = status == WG_OK ? wg_response_unpack(wg_buffer_bytes(&reply)) : NULL;
    if (status == WG_OK && !*response)
        status = wg_fail(error, WG_DAMAGED, "the node's reply is malformed");
    wg_buffer_free(&body);
    wg_buffer_free(&reply);
    return status;
}

wg_status_t wg_ask(wg_client_t *client, json_t *request, json_t **response, wg_error_t *error)
{
    json_t *all, *page;
    WG_TRY(wg_ask_page(client, request, &all, error));
    while (*wg_json_text_of(all, "next_page")) {
        json_object_set(request, "page", json_object_get(all, "next_page"));
        wg_status_t status = wg_ask_page(client, request, &page, error);
        if (status != WG_OK) {
            json_decref(all);
            return status;
        }
        json_array_extend(json_object_get(all, "rows"), json_object_get(page, "rows"));
        if (json_array_size(json_object_get(all, "missing")) == 0)
            json_object_set(all, "missing", json_object_get(page, "missing"));
        wg_json_set_text(all, "next_page", wg_json_text_of(page, "next_page"));
        json_decref(page);
    }
    json_object_del(request, "page");
    *response = all;
    return WG_OK;
}

wg_status_t wg_ask_once(const wg_arguments_t *arguments, json_t *request, json_t **response,
                        wg_error_t *error)
{
    wg_client_t client;
    wg_status_t status = wg_client_open(&client, arguments, error);
    if (status == WG_OK) {
        status = wg_ask(&client, request, response, error);
        wg_client_close(&client);
    }
    json_decref(request);
    return status;
}

wg_status_t wg_response_finish(json_t *response, wg_error_t *error)
{
    size_t i;
    const json_t *missing = json_object_get(response, "missing"), *entry;
    json_array_foreach (missing, i, entry)
        wg_warn("node %s did not reply: %s", wg_json_text_of(entry, "node"),
                wg_json_text_of(entry, "reason"));
    bool complete = json_array_size(missing) == 0;
    json_decref(response);
    return complete ? WG_OK : wg_fail(error, WG_INCOMPLETE, "%s", "");
}

wg_status_t wg_report(const wg_arguments_t *arguments, const char *query,
                      const wg_column_t *columns, wg_error_t *error)
{
    json_t *response;
    WG_TRY(wg_ask_once(arguments, wg_request_create(query, wg_operand(arguments, 0)), &response,
                       error));
    wg_table_print(arguments, columns, json_object_get(response, "rows"));
    return wg_response_finish(response, error);
}
