/* The HTTP server: libmicrohttpd, run from the node's own loop. */
#pragma once

#include "node/console/feed.h"
#include "node/console/host/mhd.h"
#include "node/query/query.h"

enum { WG_TOKEN_MAX = 256 };

typedef struct {
    wg_node_t *node;
    wg_mhd_t mhd;
    struct MHD_Daemon *daemon;
    char token[WG_TOKEN_MAX + 1]; /* Empty if none is asked for. */
    wg_task_t run;
    wg_list_t exchanges;
} wg_http_t;

/* One request and its response. */
typedef struct {
    wg_link_t link;
    wg_http_t *http;
    struct MHD_Connection *connection;
    wg_caller_t caller;
    bool suspended;
    wg_query_t *query;
    unsigned status; /* Of the query's answer; 0 until it has come. */
    wg_buffer_t body;

    wg_read_spec_t read; /* For an event stream; otherwise its route is zero. */
    wg_event_feed_t *feed;
    size_t sent; /* Of `body`. */
    bool ended;
    wg_task_t keep_alive, breathe;
} wg_exchange_t;

/* The callbacks of the daemon, whose context is the wg_http_t. */
enum MHD_Result wg_http_handle(void *context, struct MHD_Connection *connection, const char *url,
                               const char *method, const char *version, const char *upload,
                               size_t *upload_size, void **state);
void wg_http_completed(void *context, struct MHD_Connection *connection, void **state,
                       enum MHD_RequestTerminationCode code);

/* Each takes `exchange->body`, or queues the error as JSON. */
enum MHD_Result wg_exchange_send(wg_exchange_t *exchange, unsigned status, const char *type);
enum MHD_Result wg_exchange_fail(wg_exchange_t *exchange, const wg_error_t *error);
/* Takes `response`, adds the headers that all have, and queues it. */
enum MHD_Result wg_exchange_queue(wg_exchange_t *exchange, unsigned status, const char *type,
                                  struct MHD_Response *response);
void wg_exchange_suspend(wg_exchange_t *exchange);
/* The context is the exchange. Does nothing to one that is not suspended. */
void wg_exchange_resume(void *context);
unsigned wg_http_status(wg_status_t status);

/* api.c: /api/v1/NAME. It is called again when a suspended exchange resumes. */
enum MHD_Result wg_api_handle(wg_exchange_t *exchange, const char *name);
