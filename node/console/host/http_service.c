/* Reads `http` of a node, listens there, and runs the server. */
#include <errno.h>
#include <unistd.h>

#include "core/base/host/files.h"
#include "links/host/address.h"
#include "node/config/deployment.h"
#include "node/console/host/http.h"
#include "node/format/csv.h"
#include "node/host/host.h"

enum { TOKEN_MIN = 16, CONNECTIONS_MAX = 128, IDLE_SECONDS = 60 };

typedef struct {
    char listen[WG_ADDRESS_SIZE];
    wg_path_t token_file;
} settings_t;

typedef struct {
    wg_http_t http;
    wg_watch_t watch;
    settings_t settings;
} server_t;

static wg_status_t read_settings(wg_deployment_t *deployment, wg_yaml_t *node, settings_t *settings,
                                 wg_error_t *error)
{
    wg_yaml_t *http = wg_yaml_get(node, "http");
    if (!http || http->kind != WG_YAML_MAP)
        return wg_deployment_read_address(node, "http", settings->listen, error);
    WG_TRY(wg_yaml_require(http, "listen", error));
    WG_TRY(wg_deployment_read_address(http, "listen", settings->listen, error));
    const char *path = "";
    WG_TRY(wg_deployment_read_path(deployment, http, "token_file", &path, error));
    WG_SET_TEXT(settings->token_file.text, path);
    return WG_OK;
}

/* The config is each node's settings by name. */
static wg_status_t declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    wg_map_t *by_node = *config = WG_NEW(wg_map_t);
    for (size_t i = 0; i < deployment->nodes.count; i++) {
        const wg_planned_node_t *node = &deployment->nodes.items[i];
        settings_t *settings = WG_NEW(settings_t);
        wg_map_put(by_node, wg_text(node->name), settings);
        WG_TRY(read_settings(deployment, node->yaml, settings, error));
    }
    return WG_OK;
}

static void release(void *config)
{
    wg_map_clear(config, free);
    free(config);
}

static settings_t settings_of(const wg_node_t *node, const void *config)
{
    const settings_t *settings = wg_map_get(config, wg_text(node->mesh->node));
    return settings ? *settings : (settings_t){.listen = ""};
}

static wg_status_t read_token(wg_http_t *http, const char *file, wg_error_t *error)
{
    const char *variable = getenv("WIREGRAPH_HTTP_TOKEN");
    if (!*file && !variable)
        return WG_OK;
    wg_buffer_t text = {0};
    wg_status_t status = variable ? WG_OK : wg_file_read(file, 4096, &text, error);
    wg_bytes_t token = wg_trim(variable ? wg_text(variable) : wg_buffer_bytes(&text));
    if (status == WG_OK &&
        (token.size < TOKEN_MIN || token.size > WG_TOKEN_MAX || memchr(token.data, 0, token.size)))
        status = wg_fail(error, WG_INVALID, "the HTTP token must have %d to %d characters",
                         TOKEN_MIN, WG_TOKEN_MAX);
    if (status == WG_OK)
        memcpy(http->token, token.data, token.size);
    wg_buffer_free(&text);
    return status;
}

static wg_status_t open_socket(const wg_http_t *http, const char *address, int *out,
                               wg_error_t *error)
{
    wg_endpoint_t endpoint;
    WG_TRY(wg_endpoint_resolve(address, false, &endpoint, error));
    if (!wg_endpoint_is_loopback(&endpoint) && !http->token[0])
        return wg_fail(
            error, WG_INVALID,
            "HTTP on %s would be open to other hosts; listen on 127.0.0.1, or set a token "
            "with `token_file` or $WIREGRAPH_HTTP_TOKEN",
            address);
    WG_TRY(wg_host_check_listen(http->node->host, address, error));
    int fd = socket(endpoint.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), on = 1;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(fd, &endpoint.any, endpoint.size) != 0 || listen(fd, CONNECTIONS_MAX) != 0 ||
        getsockname(fd, &endpoint.any, &endpoint.size) != 0) {
        wg_fail(error, WG_IO, "cannot serve HTTP on %s: %s", address, strerror(errno));
        close(fd);
        return WG_IO;
    }
    char bound[WG_ADDRESS_SIZE];
    wg_endpoint_text(&endpoint, bound);
    wg_log(http->node->loop, WG_LOG_INFO, "the console is at http://%s/", bound);
    *out = fd;
    return WG_OK;
}

static bool is_full(const wg_http_t *http)
{
    return http->mhd.get_daemon_info(http->daemon, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)
               ->num_connections >= CONNECTIONS_MAX;
}

static void run(void *context)
{
    wg_http_t *http = context;
    bool was_full = is_full(http);
    http->mhd.run(http->daemon);
    /* At its limit the library stops listening, and begins again only in the run after a close. */
    if (was_full && !is_full(http))
        http->mhd.run(http->daemon);
    MHD_UNSIGNED_LONG_LONG wait_ms;
    if (http->mhd.get_timeout(http->daemon, &wait_ms) == MHD_YES)
        wg_task_after(&http->run, WG_MS(WG_MIN(wait_ms, IDLE_SECONDS * 1000)) + 1);
}

static void on_ready(void *context, unsigned events)
{
    (void)events;
    run(context);
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    server_t *server = *state = WG_NEW(server_t);
    wg_http_t *http = &server->http;
    http->node = node;
    settings_t settings = server->settings = settings_of(node, config);
    const char *flag = wg_option(node->host->arguments, "http");
    if (!flag && !settings.listen[0])
        return WG_OK;
    int fd = -1;
    WG_TRY(read_token(http, settings.token_file.text, error));
    WG_TRY(wg_mhd_load(&http->mhd, error));
    WG_TRY(open_socket(http, flag ? flag : settings.listen, &fd, error));
    http->daemon = http->mhd.start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, wg_http_handle, http,
        MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_NOTIFY_COMPLETED, wg_http_completed, http,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)CONNECTIONS_MAX, MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    if (!http->daemon)
        return wg_fail(error, WG_IO, "cannot start the HTTP server");
    wg_task_init(&http->run, node->loop, run, http);
    wg_task_soon(&http->run);
    wg_watch_start(&server->watch, &node->host->poller,
                   http->mhd.get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                   WG_READABLE, on_ready, http);
    return WG_OK;
}

static wg_status_t prepare(void *state, const void *config, wg_error_t *error)
{
    const server_t *server = state;
    settings_t next = settings_of(server->http.node, config);
    if (strcmp(next.listen, server->settings.listen) != 0 ||
        strcmp(next.token_file.text, server->settings.token_file.text) != 0)
        return wg_fail(error, WG_INVALID, "`http` of node %s changes only with a restart",
                       server->http.node->mesh->node);
    return WG_OK;
}

/* Nothing can have changed, and open streams go on. */
static void reload(void *state, const void *config)
{
    (void)state, (void)config;
}

static void stop(void *state)
{
    server_t *server = state;
    wg_watch_stop(&server->watch);
    WG_LIST_EACH (wg_exchange_t, exchange, &server->http.exchanges, link)
        wg_exchange_resume(exchange);
    if (server->http.daemon)
        server->http.mhd.stop_daemon(server->http.daemon);
    wg_task_cancel(&server->http.run);
    free(server);
}

const wg_service_t wg_http_service = {.name = "http",
                                      .order = 910,
                                      .needs_host = true,
                                      .declare = declare,
                                      .release = release,
                                      .start = start,
                                      .prepare = prepare,
                                      .reload = reload,
                                      .stop = stop};
