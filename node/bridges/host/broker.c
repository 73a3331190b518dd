#include "node/bridges/host/broker.h"

#ifdef WG_HAVE_MQTT

#include <dlfcn.h>
#include <errno.h>
#include <mosquitto.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#include "node/host/load.h"

#define TICK_NS WG_SECONDS(1)
#define RETRY_NS WG_MS(500)
enum { KEEPALIVE_S = 20, QOS = 1, SESSION_PRESENT = 1 };

/* Loaded when it is used, so that other nodes do not pay for it and OpenSSL. */
// clang-format off
#define FUNCTIONS(X) \
    X(lib_init) X(new) X(destroy) X(int_option) \
    X(username_pw_set) X(tls_set) X(connect_async) X(connect_with_flags_callback_set) \
    X(publish_callback_set) X(message_callback_set) X(subscribe) X(publish) \
    X(socket) X(want_write) X(loop_read) X(loop_write) \
    X(log_callback_set) \
    X(loop_misc) X(strerror) X(connack_string) X(topic_matches_sub)
// clang-format on
#define MEMBER(name) __typeof__(mosquitto_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define FIND(name) found = found && (self->api.name = dlsym(library, "mosquitto_" #name));

struct wg_broker {
    struct {
        FUNCTIONS(MEMBER)
    } api;
    wg_node_t *node;
    const wg_mqtt_plan_t *plan;
    wg_broker_events_t events;
    wg_buffer_t password;
    struct mosquitto *client; /* One for each attempt, so that the library resends nothing. */
    wg_watch_t watch;
    wg_task_t tick, flush;
    bool connected;
    wg_error_t trouble;
    wg_error_t cause; /* The first that was given for this attempt, which is the most telling. */
};

static void hang_up(wg_broker_t *self)
{
    wg_watch_stop(&self->watch);
    wg_task_cancel(&self->flush);
    if (self->client)
        self->api.destroy(self->client);
    self->client = NULL;
}

static void fail(wg_broker_t *self, const char *why)
{
    bool complained = self->trouble.status != WG_OK;
    wg_fail(&self->trouble, WG_UNAVAILABLE, "MQTT bridge %s has no connection to %s: %s",
            self->plan->name, self->plan->broker, self->cause.status ? self->cause.message : why);
    if (!complained)
        wg_log(self->node->loop, WG_LOG_WARNING, "%s", self->trouble.message);
    self->cause.status = WG_OK;
    hang_up(self);
    wg_task_after(&self->tick, RETRY_NS);
    if (self->connected) {
        self->connected = false;
        self->events.lost(self->events.context);
    }
}

/* Deals with the result of a call to the library. False if the connection has ended. */
static bool survives(wg_broker_t *self, int result)
{
    if (result == MOSQ_ERR_SUCCESS && self->api.socket(self->client) >= 0) {
        wg_watch_change(&self->watch,
                        WG_READABLE | (self->api.want_write(self->client) ? WG_WRITABLE : 0));
        return true;
    }
    fail(self, result == MOSQ_ERR_ERRNO ? strerror(errno)
               : result                 ? self->api.strerror(result)
                                        : "it was closed");
    return false;
}

static bool is_closed(int fd)
{
    struct tcp_info info;
    socklen_t size = sizeof info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 && info.tcpi_state == TCP_CLOSE;
}

static void on_ready(void *context, unsigned events)
{
    wg_broker_t *self = context;
    if ((events & WG_READABLE && !survives(self, self->api.loop_read(self->client, 1))) ||
        !survives(self, self->api.loop_write(self->client, 1)))
        return;
    /* The library takes a refused connection for a handshake that has yet to end. */
    if (self->plan->ca_file && !self->connected && is_closed(self->api.socket(self->client)))
        fail(self, "it was refused, or the broker cannot be reached");
}

static void flush(void *context)
{
    on_ready(context, WG_WRITABLE);
}

static void on_connect(struct mosquitto *client, void *context, int code, int flags)
{
    wg_broker_t *self = context;
    self->cause.status = WG_OK;
    if (code) {
        wg_fail(&self->cause, WG_DENIED, "%s", self->api.connack_string(code));
        return;
    }
    for (size_t i = 0; i < self->plan->in_count; i++)
        self->api.subscribe(client, NULL, self->plan->in[i].topic, QOS);
    wg_log(self->node->loop, WG_LOG_INFO, "MQTT bridge %s is connected to %s", self->plan->name,
           self->plan->broker);
    self->connected = true;
    self->trouble.status = WG_OK;
    self->events.connected(self->events.context, flags & SESSION_PRESENT);
}

/* What the library returns for a failure of TLS says no more than that. */
static void on_log(struct mosquitto *client, void *context, int level, const char *message)
{
    (void)client;
    wg_broker_t *self = context;
    if (level == MOSQ_LOG_ERR && !self->cause.status)
        wg_fail(&self->cause, WG_IO, "%s", message);
}

static void on_publish(struct mosquitto *client, void *context, int id)
{
    (void)client;
    (void)id;
    wg_broker_t *self = context;
    self->events.acknowledged(self->events.context);
}

static void on_message(struct mosquitto *client, void *context,
                       const struct mosquitto_message *message)
{
    (void)client;
    wg_broker_t *self = context;
    self->events.received(self->events.context, message->topic,
                          wg_bytes(message->payload, (size_t)message->payloadlen), message->retain);
}

static int configure(wg_broker_t *self)
{
    const wg_mqtt_plan_t *plan = self->plan;
    char id[3 * WG_NAME_SIZE];
    snprintf(id, sizeof id, "%s-%s-%s", self->node->mesh->name, plan->node, plan->name);
    /* A lasting session has the broker keep inbound messages while this node is away. */
    self->client = self->api.new(plan->client_id ? plan->client_id : id, !plan->in_count, self);
    if (!self->client)
        return MOSQ_ERR_ERRNO;
    self->api.connect_with_flags_callback_set(self->client, on_connect);
    self->api.publish_callback_set(self->client, on_publish);
    self->api.message_callback_set(self->client, on_message);
    if (plan->ca_file)
        self->api.log_callback_set(self->client, on_log);
    self->api.int_option(self->client, MOSQ_OPT_TCP_NODELAY, 1);
    int result = self->api.username_pw_set(
        self->client, plan->username, plan->password_file ? wg_buffer_text(&self->password) : NULL);
    if (result == MOSQ_ERR_SUCCESS && plan->ca_file)
        result = self->api.tls_set(self->client, plan->ca_file, NULL, plan->certificate_file,
                                   plan->key_file, NULL);
    return result;
}

static wg_status_t check_files(const wg_mqtt_plan_t *plan, wg_error_t *error)
{
    const char *const files[] = {plan->ca_file, plan->certificate_file, plan->key_file};
    for (size_t i = 0; i < WG_COUNT(files); i++) {
        if (files[i] && access(files[i], R_OK) != 0)
            return wg_fail(error, WG_IO, "cannot read %s: %s", files[i], strerror(errno));
    }
    return WG_OK;
}

static void dial(wg_broker_t *self)
{
    wg_host_t *host = self->node->host;
    wg_endpoint_t endpoint;
    wg_error_t error;
    wg_status_t status = wg_dns_find(&host->network.resolver, self->node->loop->now_ns,
                                     self->plan->broker, &endpoint, &error);
    if (status == WG_UNAVAILABLE) {
        wg_task_after(&self->tick, WG_MS(20));
        return;
    }
    if (status != WG_OK || check_files(self->plan, &error) != WG_OK) {
        fail(self, error.message);
        return;
    }
    /* TLS checks the name, which the library then looks up again; otherwise it gets the number. */
    char text[WG_ADDRESS_SIZE];
    wg_endpoint_text(&endpoint, text);
    if (self->plan->ca_file)
        WG_SET_TEXT(text, self->plan->broker);
    *strrchr(text, ':') = 0;
    text[strcspn(text, "]")] = 0;
    int result = configure(self);
    if (result == MOSQ_ERR_SUCCESS)
        result = self->api.connect_async(self->client, text + (text[0] == '['),
                                         ntohs(endpoint.v4.sin_port), KEEPALIVE_S);
    if (survives(self, result))
        wg_watch_start(&self->watch, &host->poller, self->api.socket(self->client),
                       WG_READABLE | WG_WRITABLE, on_ready, self);
}

static void tick(void *context)
{
    wg_broker_t *self = context;
    wg_task_after(&self->tick, TICK_NS);
    if (self->client)
        survives(self, self->api.loop_misc(self->client));
    else
        dial(self);
}

wg_status_t wg_broker_open(wg_node_t *node, const wg_mqtt_plan_t *plan,
                           const wg_broker_events_t *events, wg_broker_t **out, wg_error_t *error)
{
    wg_broker_t *self = *out = WG_NEW(wg_broker_t);
    *self = (wg_broker_t){.node = node, .plan = plan, .events = *events};
    void *library = dlopen("libmosquitto.so.1", RTLD_NOW | RTLD_LOCAL);
    bool found = library != NULL;
    FUNCTIONS(FIND)
    if (!found)
        return wg_fail(error, WG_UNSUPPORTED, "MQTT needs the package libmosquitto1: %s",
                       dlerror());
    if (plan->password_file) {
        WG_TRY(wg_file_load(plan->password_file, 4096, &self->password, error));
        self->password.size = strcspn(wg_buffer_text(&self->password), "\r\n");
    }
    self->api.lib_init();
    wg_task_init(&self->tick, node->loop, tick, self);
    wg_task_init(&self->flush, node->loop, flush, self);
    return WG_OK;
}

void wg_broker_connect(wg_broker_t *broker)
{
    wg_task_soon(&broker->tick);
}

void wg_broker_publish(wg_broker_t *broker, const char *topic, wg_bytes_t payload, bool retain)
{
    /* A failure shows when the connection is next served. */
    broker->api.publish(broker->client, NULL, topic, (int)payload.size, payload.data, QOS, retain);
    wg_task_when_idle(&broker->flush);
}

bool wg_broker_matches(const wg_broker_t *broker, const char *filter, const char *topic)
{
    bool matches = false;
    broker->api.topic_matches_sub(filter, topic, &matches);
    return matches;
}

const char *wg_broker_trouble(const wg_broker_t *broker)
{
    return broker->trouble.status ? broker->trouble.message : NULL;
}

void wg_broker_close(wg_broker_t *broker)
{
    if (!broker)
        return;
    hang_up(broker);
    wg_task_cancel(&broker->tick);
    wg_buffer_free(&broker->password);
    free(broker);
}

#else

wg_status_t wg_broker_open(wg_node_t *node, const wg_mqtt_plan_t *plan,
                           const wg_broker_events_t *events, wg_broker_t **out, wg_error_t *error)
{
    (void)node, (void)plan, (void)events, (void)out;
    return wg_fail(error, WG_UNSUPPORTED,
                   "this program was built without MQTT; it needs libmosquitto-dev");
}

void wg_broker_connect(wg_broker_t *broker)
{
    (void)broker;
}

void wg_broker_publish(wg_broker_t *broker, const char *topic, wg_bytes_t payload, bool retain)
{
    (void)broker, (void)topic, (void)payload, (void)retain;
}

bool wg_broker_matches(const wg_broker_t *broker, const char *filter, const char *topic)
{
    (void)broker, (void)filter, (void)topic;
    return false;
}

const char *wg_broker_trouble(const wg_broker_t *broker)
{
    (void)broker;
    return NULL;
}

void wg_broker_close(wg_broker_t *broker)
{
    (void)broker;
}

#endif
