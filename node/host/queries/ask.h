/* What the commands that are queries share. */
#pragma once

#include "node/format/json.h"
#include "node/host/client.h"
#include "node/host/table.h"

#define WG_TIMEOUT_OPTION                                                                          \
    {                                                                                              \
        "timeout", "DURATION", "How long to wait for other nodes (5s)"                             \
    }
#define WG_SINCE_OPTION                                                                            \
    {                                                                                              \
        "since", "WHEN", "Start at a date in UTC, or a while ago such as 1h"                       \
    }

/* --timeout alone, and with --since. */
extern const wg_option_t wg_query_options[], wg_history_options[];

/* A request for that query, with the pattern unless it is NULL. */
json_t *wg_request_create(const char *query, const char *pattern);

/* Asks for one page, with the command's --timeout and --since. The caller owns `*response`. */
WG_NODISCARD wg_status_t wg_ask_page(wg_client_t *client, json_t *request, json_t **response,
                                     wg_error_t *error);
/* Asks for all pages, and joins their `rows` and `missing`. */
WG_NODISCARD wg_status_t wg_ask(wg_client_t *client, json_t *request, json_t **response,
                                wg_error_t *error);
/* The same on a connection of its own. Takes `request`. */
WG_NODISCARD wg_status_t wg_ask_once(const wg_arguments_t *arguments, json_t *request,
                                     json_t **response, wg_error_t *error);
/* Takes the response. WG_INCOMPLETE, naming the nodes, if any did not reply. */
WG_NODISCARD wg_status_t wg_response_finish(json_t *response, wg_error_t *error);

/* A whole command: asks about the pattern in the first operand, and prints the rows. */
WG_NODISCARD wg_status_t wg_report(const wg_arguments_t *arguments, const char *query,
                                   const wg_column_t *columns, wg_error_t *error);
