#include "connection.h"

#include "node/host/queries/ask.h"

#define CONNECT_NS WG_SECONDS(15)

wg_status_t wg_route_from_text(const char *text, wg_route_t *route, wg_error_t *error)
{
    return wg_route_parse(text, route, error);
}

wg_status_t wg_port_schema(const wg_route_t *route, const wg_field_t *fields, size_t count,
                           wg_schema_t **out, wg_error_t *error)
{
    *out = NULL;
    WG_TRY(wg_route_check(route, error));
    return count ? wg_schema_create("Record", 1, fields, count, out, error) : WG_OK;
}

wg_status_t wg_port_check(const wg_schema_t *schema, const wg_descriptor_t *descriptor,
                          wg_error_t *error)
{
    if (schema && !wg_schema_equal(schema, descriptor->schema.type))
        return wg_fail(error, WG_CONFLICT,
                       "%s has other fields than this program expects; run `wiregraph gen` again",
                       wg_route_short(&descriptor->identity.route).text);
    return WG_OK;
}

int64_t wg_deadline_after(int64_t timeout_ns)
{
    int64_t deadline_ns;
    return __builtin_add_overflow(wg_monotonic_ns(), timeout_ns, &deadline_ns) ? WG_NEVER
                                                                               : deadline_ns;
}

wg_status_t wg_connection_wait(wg_connection_t *connection, int64_t deadline_ns, const char *what,
                               wg_error_t *error)
{
    if (connection->client.poller.loop.now_ns > deadline_ns) {
        const wg_error_t *trouble = wg_channel_trouble(connection->client.channel);
        return wg_fail(error, WG_TIMEOUT, "gave up waiting for %s%s%s", what,
                       trouble ? "; the node is away: " : "", trouble ? trouble->message : "");
    }
    wg_senders_flush(&connection->senders);
    wg_poller_step(&connection->client.poller, deadline_ns);
    return WG_OK;
}

wg_status_t wg_connect(const wg_connection_spec_t *spec, wg_connection_t **out, wg_error_t *error)
{
    wg_connection_t *connection = WG_NEW(wg_connection_t);
    wg_arguments_t *arguments = &connection->arguments;
    const char *data = spec && spec->data ? spec->data : getenv("WIREGRAPH_DATA");
    wg_arguments_set(arguments, "data", data ? data : "/var/lib/wiregraph");
    wg_arguments_set(arguments, "at", spec ? spec->at : NULL);
    arguments->data = wg_option(arguments, "data");
    wg_error_t failure;
    if (wg_client_open(&connection->client, arguments, &failure) != WG_OK) {
        wg_arguments_clear(arguments);
        free(connection);
        return wg_fail(error, failure.status, "%s", failure.message);
    }
    /* No service has this name, so any answer shows that the node is there. */
    if (wg_client_call(&connection->client, "", (wg_bytes_t){0}, CONNECT_NS, NULL, &failure) !=
            WG_OK &&
        !wg_channel_peer(connection->client.channel)) {
        wg_disconnect(connection);
        return wg_fail(error, failure.status, "%s", failure.message);
    }
    *out = connection;
    return WG_OK;
}

void wg_disconnect(wg_connection_t *connection)
{
    if (!connection)
        return;
    wg_takers_close(&connection->takers);
    wg_senders_close(&connection->senders);
    wg_receivers_close(&connection->receivers);
    wg_client_close(&connection->client);
    wg_arguments_clear(&connection->arguments);
    free(connection);
}

int wg_connection_fd(const wg_connection_t *connection)
{
    return connection->client.poller.epoll_fd;
}

void wg_connection_work(wg_connection_t *connection)
{
    wg_poller_t *poller = &connection->client.poller;
    wg_senders_flush(&connection->senders);
    do
        wg_poller_step(poller, 0);
    while (wg_loop_due(&poller->loop) <= poller->loop.now_ns);
}

wg_status_t wg_connection_query(wg_connection_t *connection, const char *request, char **response,
                                wg_error_t *error)
{
    json_error_t syntax;
    json_t *asked = json_loads(request, 0, &syntax), *answer = NULL;
    wg_error_t failure;
    wg_senders_flush(&connection->senders);
    wg_status_t status =
        json_is_string(json_object_get(asked, "query"))
            ? wg_ask(&connection->client, asked, &answer, &failure)
            : wg_fail(&failure, WG_INVALID, "a request is a JSON object with a \"query\"%s%s",
                      asked ? "" : ": ", asked ? "" : syntax.text);
    if (status == WG_OK)
        *response = json_dumps(answer, JSON_COMPACT);
    json_decref(asked);
    json_decref(answer);
    return status == WG_OK ? WG_OK : wg_fail(error, status, "%s", failure.message);
}
