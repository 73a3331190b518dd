#include "node/host/client.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "links/host/sockets.h"
#include "node/host/security/credentials.h"

struct wg_client_tls {
    wg_credentials_t credentials;
    wg_tls_t *tls;
};

static bool is_revoked(void *context, const wg_subject_t *subject)
{
    return wg_roll_revokes(context, subject);
}

static wg_status_t secure(wg_client_t *client, wg_error_t *error)
{
    client->tls = WG_NEW(struct wg_client_tls);
    wg_credentials_t *credentials = &client->tls->credentials;
    WG_TRY(wg_credentials_load(client->arguments->data, credentials, error));
    client->tls->tls =
        wg_tls_create(&client->poller.loop,
                      &(wg_tls_spec_t){.is_revoked = is_revoked, .context = &credentials->roll});
    return wg_tls_use(client->tls->tls, wg_buffer_text(&credentials->authority),
                      wg_buffer_text(&credentials->identity), error);
}

static wg_pipe_t *dial(void *context)
{
    wg_client_t *client = context;
    if (!client->address)
        return wg_unix_dial(&client->poller, client->socket_path);
    wg_pipe_t *pipe = wg_tcp_dial(&client->poller, client->address);
    return client->tls ? wg_tls_wrap(client->tls->tls, pipe, true, NULL) : pipe;
}

static void changed(void *context)
{
    wg_client_t *client = context;
    bool connected = wg_channel_peer(client->channel) != NULL;
    const wg_error_t *trouble = wg_channel_trouble(client->channel);
    bool quiet = !client->arguments->command; /* Inside another program. */
    if (connected && !client->connected && client->reached && !quiet)
        wg_warn("the node is back");
    if (!connected && client->connected) {
        client->lost_ns = client->poller.loop.now_ns;
        if (!quiet)
            wg_warn("lost the node: %s", trouble ? trouble->message : "the session ended");
    }
    client->connected = connected;
    client->reached |= connected;
}

wg_status_t wg_client_open(wg_client_t *client, const wg_arguments_t *arguments, wg_error_t *error)
{
    *client = (wg_client_t){.arguments = arguments, .address = wg_option(arguments, "at")};
    if (client->address && !strchr(client->address, ':'))
        return wg_fail(error, WG_INVALID, "--at takes HOST:PORT, such as %s:7640", client->address);
    WG_TRY(wg_poller_init(&client->poller, error));
    wg_buffer_t path = {0};
    wg_buffer_printf(&path, "%s/node.sock", arguments->data);
    client->socket_path = wg_strdup(wg_buffer_text(&path));
    wg_buffer_free(&path);
    client->channel = wg_channel_create(
        &client->poller.loop,
        &(wg_channel_spec_t){.dial = dial, .changed = changed, .context = client});
    wg_status_t status =
        client->address && wg_credentials_exist(arguments->data) ? secure(client, error) : WG_OK;
    if (status != WG_OK)
        wg_client_close(client);
    return status;
}

void wg_client_close(wg_client_t *client)
{
    wg_channel_destroy(client->channel);
    if (client->tls) {
        wg_tls_destroy(client->tls->tls);
        wg_credentials_clear(&client->tls->credentials);
        free(client->tls);
    }
    if (client->signals.poller) {
        wg_watch_stop(&client->signals);
        close(client->signals.fd);
    }
    wg_poller_clear(&client->poller);
    free(client->socket_path);
}

static void signalled(void *context, unsigned events)
{
    (void)events;
    wg_client_t *client = context;
    struct signalfd_siginfo info;
    if (read(client->signals.fd, &info, sizeof info) > 0)
        client->interrupted = true;
}

void wg_client_catch_signals(wg_client_t *client)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd >= 0 &&
        wg_watch_start(&client->signals, &client->poller, fd, WG_READABLE, signalled, client))
        sigprocmask(SIG_BLOCK, &set, NULL);
}

static wg_status_t check_reached(const wg_client_t *client, wg_error_t *error)
{
    const wg_error_t *trouble = wg_channel_trouble(client->channel);
    if (client->reached || !trouble)
        return WG_OK;
    if (client->address)
        return wg_fail(error, WG_UNAVAILABLE, "cannot reach a node at %s: %s%s", client->address,
                       trouble->message,
                       client->tls ? ""
                                   : "; a secured node needs credentials, from `wiregraph enrol`");
    return wg_fail(error, WG_UNAVAILABLE, "cannot reach a node in %s: %s; %s",
                   client->arguments->data, trouble->message,
                   strstr(trouble->message, strerror(EACCES))
                       ? "use sudo, or join the group that owns that folder"
                       : "start one with `wiregraph run`, or name another with --data or --at");
}

wg_status_t wg_client_step(wg_client_t *client, int64_t deadline_ns, wg_error_t *error)
{
    wg_poller_step(&client->poller, deadline_ns);
    return check_reached(client, error);
}

typedef struct {
    bool done;
    wg_error_t error;
    wg_buffer_t *reply;
} waiting_t;

static void replied(void *context, const wg_error_t *error, wg_bytes_t body)
{
    waiting_t *waiting = context;
    waiting->done = true;
    if (error)
        waiting->error = *error;
    else if (waiting->reply)
        wg_buffer_append(waiting->reply, body.data, body.size);
}

wg_status_t wg_client_call(wg_client_t *client, const char *service, wg_bytes_t body,
                           int64_t timeout_ns, wg_buffer_t *reply, wg_error_t *error)
{
    waiting_t waiting = {.reply = reply};
    /* The deadline counts from the loop's time, which stands still between steps. */
    wg_poller_step(&client->poller, 0);
    wg_channel_call(client->channel,
                    &(wg_call_spec_t){.service = service,
                                      .body = body,
                                      .timeout_ns = timeout_ns ? timeout_ns : WG_SECONDS(30),
                                      .replied = replied,
                                      .context = &waiting});
    while (!waiting.done)
        wg_poller_step(&client->poller, WG_NEVER);
    if (waiting.error.status == WG_OK)
        return WG_OK;
    WG_TRY(check_reached(client, error));
    return wg_fail(error, waiting.error.status, "%s", waiting.error.message);
}

wg_status_t wg_client_ask(wg_client_t *client, const char *service, const void *request,
                          int64_t timeout_ns, const ProtobufCMessageDescriptor *reply_type,
                          wg_arena_t *arena, void **reply, wg_error_t *error)
{
    wg_buffer_t body = {0}, answer = {0};
    wg_pack(request, &body);
    wg_status_t status =
        wg_client_call(client, service, wg_buffer_bytes(&body), timeout_ns, &answer, error);
    if (status == WG_OK) {
        *reply = wg_unpack(reply_type, wg_buffer_bytes(&answer), arena);
        if (!*reply)
            status = wg_fail(error, WG_DAMAGED, "the node's reply to %s is malformed", service);
    }
    wg_buffer_free(&body);
    wg_buffer_free(&answer);
    return status;
}
