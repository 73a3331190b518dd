/* Who may ask, and what is served at each path. */
#include <mbedtls/constant_time.h>
#include <stdio.h>

#include "core/base/text.h"
#include "links/host/address.h"
#include "node/console/assets.h"
#include "node/console/host/http.h"
#include "node/console/metrics.h"

#define API "/api/v1/"
#define TEXT "text/plain; charset=utf-8"

unsigned wg_http_status(wg_status_t status)
{
    switch (status) {
    case WG_INVALID:
        return MHD_HTTP_BAD_REQUEST;
    case WG_NOT_FOUND:
    case WG_UNSUPPORTED:
        return MHD_HTTP_NOT_FOUND;
    case WG_DENIED:
        return MHD_HTTP_FORBIDDEN;
    case WG_GONE:
        return MHD_HTTP_GONE;
    case WG_LIMIT:
        return MHD_HTTP_TOO_MANY_REQUESTS;
    default:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    }
}

enum MHD_Result wg_exchange_queue(wg_exchange_t *exchange, unsigned status, const char *type,
                                  struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    exchange->http->mhd.add_response_header(response, "Content-Type", type);
    exchange->http->mhd.add_response_header(response, "Cache-Control", "no-store");
    exchange->http->mhd.add_response_header(response, "X-Content-Type-Options", "nosniff");
    exchange->http->mhd.add_response_header(response, "Referrer-Policy", "no-referrer");
    exchange->http->mhd.add_response_header(
        response, "Content-Security-Policy",
        "default-src 'self'; base-uri 'none'; frame-ancestors 'none'");
    if (status == MHD_HTTP_UNAUTHORIZED)
        exchange->http->mhd.add_response_header(response, "WWW-Authenticate", "Bearer");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        exchange->http->mhd.add_response_header(response, "Allow", "GET, HEAD");
    enum MHD_Result result =
        exchange->http->mhd.queue_response(exchange->connection, status, response);
    exchange->http->mhd.destroy_response(response);
    return result;
}

enum MHD_Result wg_exchange_send(wg_exchange_t *exchange, unsigned status, const char *type)
{
    struct MHD_Response *response = exchange->http->mhd.create_response_from_buffer(
        exchange->body.size, exchange->body.data, MHD_RESPMEM_MUST_FREE);
    if (response)
        exchange->body = (wg_buffer_t){0};
    return wg_exchange_queue(exchange, status, type, response);
}

static enum MHD_Result refuse(wg_exchange_t *exchange, unsigned status, const char *message)
{
    json_t *body = json_object();
    wg_json_set_text(body, "error", message);
    wg_json_write(body, &exchange->body);
    json_decref(body);
    return wg_exchange_send(exchange, status, "application/json");
}

enum MHD_Result wg_exchange_fail(wg_exchange_t *exchange, const wg_error_t *error)
{
    return refuse(exchange, wg_http_status(error->status), error->message);
}

void wg_exchange_suspend(wg_exchange_t *exchange)
{
    exchange->suspended = true;
    exchange->http->mhd.suspend_connection(exchange->connection);
}

void wg_exchange_resume(void *context)
{
    wg_exchange_t *exchange = context;
    if (!exchange->suspended)
        return;
    exchange->suspended = false;
    exchange->http->mhd.resume_connection(exchange->connection);
    wg_task_soon(&exchange->http->run);
}

static const char *header(const wg_exchange_t *exchange, const char *name)
{
    const char *value =
        exchange->http->mhd.lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
    return value ? value : "";
}

/* A page of another site can make its own name resolve to loopback, but cannot change the Host. */
static bool names_loopback(const char *host)
{
    int size = (int)(*host == '[' ? strcspn(host, "]") + 1 : strcspn(host, ":"));
    char address[WG_ADDRESS_SIZE];
    snprintf(address, sizeof address, "%.*s:80", size, host);
    wg_endpoint_t endpoint;
    return strcasecmp(address, "localhost:80") == 0 ||
           (wg_endpoint_resolve(address, true, &endpoint, NULL) == WG_OK &&
            wg_endpoint_is_loopback(&endpoint));
}

static bool has_token(const wg_exchange_t *exchange)
{
    const char *given = header(exchange, "Authorization"), *token = exchange->http->token;
    const char *space = strchr(given, ' ');
    return space && strncasecmp(given, "Bearer ", 7) == 0 && strlen(space + 1) == strlen(token) &&
           mbedtls_ct_memcmp(space + 1, token, strlen(token)) == 0;
}

static const char *type_of(const char *path)
{
    const char *ending = strrchr(path, '.');
    return !strcmp(ending, ".js")    ? "text/javascript; charset=utf-8"
           : !strcmp(ending, ".css") ? "text/css; charset=utf-8"
           : !strcmp(ending, ".svg") ? "image/svg+xml"
                                     : "text/html; charset=utf-8";
}

static enum MHD_Result send_health(wg_exchange_t *exchange)
{
    bool healthy = !wg_store_trouble(exchange->http->node->store);
    wg_buffer_printf(&exchange->body, "%s\n", healthy ? "ok" : "the store cannot be written");
    return wg_exchange_send(exchange, healthy ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE, TEXT);
}

static enum MHD_Result send_metrics(wg_exchange_t *exchange)
{
    wg_node_t *node = exchange->http->node;
    wg_error_t error;
    if (wg_mesh_check(node->mesh, &exchange->caller, WG_MAY_DEBUG, NULL, &error) != WG_OK)
        return wg_exchange_fail(exchange, &error);
    wg_metrics_write(node, &exchange->caller, &exchange->body);
    return wg_exchange_send(exchange, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8");
}

static enum MHD_Result serve(wg_exchange_t *exchange, const char *url, const char *method)
{
    bool tokened = exchange->http->token[0];
    if (!tokened && !names_loopback(header(exchange, "Host")))
        return refuse(exchange, MHD_HTTP_FORBIDDEN,
                      "without a token, this server answers only to localhost");
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return refuse(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "this server is read-only");
    /* The console's own files say nothing of the mesh, and it needs them to ask for the token. */
    for (const wg_asset_t *asset = wg_assets; asset->path; asset++) {
        if (strcmp(asset->path, strcmp(url, "/") == 0 ? "/index.html" : url) == 0) {
            wg_buffer_append(&exchange->body, asset->content.data, asset->content.size);
            return wg_exchange_send(exchange, MHD_HTTP_OK, type_of(asset->path));
        }
    }
    if (strcmp(url, "/healthz") == 0)
        return send_health(exchange);
    if (tokened && !has_token(exchange)) {
        ++*wg_counter(exchange->http->node->loop, "http_tokens_refused_total");
        wg_mesh_event(exchange->http->node->mesh, &(wg_event_t){"audit", "denied", NULL, "http",
                                                                "the token is absent or wrong"});
        return refuse(exchange, MHD_HTTP_UNAUTHORIZED, "send the token as `Authorization: Bearer`");
    }
    if (tokened)
        exchange->caller.identity = (wg_identity_t){WG_PEER_CLIENT, "console"};
    if (strcmp(url, "/metrics") == 0)
        return send_metrics(exchange);
    if (wg_text_begins(url, API))
        return wg_api_handle(exchange, url + strlen(API));
    return refuse(exchange, MHD_HTTP_NOT_FOUND, "there is no such page");
}

static wg_exchange_t *begin(wg_http_t *http, struct MHD_Connection *connection)
{
    wg_exchange_t *exchange = WG_NEW(wg_exchange_t);
    *exchange = (wg_exchange_t){.http = http, .connection = connection};
    wg_list_append(&http->exchanges, &exchange->link);
    const struct sockaddr *from =
        exchange->http->mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
            ->client_addr;
    wg_endpoint_t endpoint;
    endpoint.size = from->sa_family == AF_INET6 ? sizeof endpoint.v6 : sizeof endpoint.v4;
    memcpy(&endpoint.v6, from, endpoint.size);
    /* One name for all of a browser's connections, whatever their ports. */
    endpoint.v4.sin_port = 0;
    wg_endpoint_text(&endpoint, exchange->caller.address);
    *strrchr(exchange->caller.address, ':') = 0;
    return exchange;
}

enum MHD_Result wg_http_handle(void *context, struct MHD_Connection *connection, const char *url,
                               const char *method, const char *version, const char *upload,
                               size_t *upload_size, void **state)
{
    (void)version, (void)upload;
    if (!*state) {
        *state = begin(context, connection);
        /* Answering at the first call closes the connection, which suits only a refusal. */
        if (strcmp(method, "GET") == 0)
            return MHD_YES;
    }
    return *upload_size ? MHD_NO : serve(*state, url, method);
}

void wg_http_completed(void *context, struct MHD_Connection *connection, void **state,
                       enum MHD_RequestTerminationCode code)
{
    (void)context, (void)connection, (void)code;
    wg_exchange_t *exchange = *state;
    if (!exchange)
        return;
    wg_query_cancel(exchange->query);
    wg_event_feed_close(exchange->feed);
    wg_task_cancel(&exchange->keep_alive);
    wg_task_cancel(&exchange->breathe);
    wg_buffer_free(&exchange->body);
    wg_list_remove(&exchange->link);
    free(exchange);
    *state = NULL;
}
