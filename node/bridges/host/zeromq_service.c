/* Exported routes on a PUB socket, and ingress on a PULL socket, as ClosedEnvelope messages. */
#include <errno.h>
#include <stdio.h>
#include <zmq.h>

#include "mesh/streams.h"
#include "mesh/streams/admission.h"
#include "node/bridges/outsider.h"
#include "node/bridges/zeromq_plan.h"
#include "node/host/host.h"
#include "node/host/load.h"
#include "proto/envelope_codec.h"
#include "proto/message.h"

enum { MESSAGES_PER_TURN = 256, SEND_MESSAGES = 100000, PREFIXES_MAX = 4096, ZAP_FRAMES = 7 };

typedef struct service service_t;

typedef struct {
    service_t *service;
    void *handle;
    wg_watch_t watch;
    wg_task_t serve;
} socket_t;

typedef struct {
    service_t *service;
    const wg_descriptor_t *descriptor;
    wg_reader_t *reader; /* While some subscriber wants the route. */
    wg_task_t send;
} export_t;

struct service {
    wg_node_t *node;
    const wg_zeromq_plan_t *plan;
    void *context;
    socket_t pub, pull, zap;
    char secret_key[WG_CURVE_TEXT_SIZE + 1];
    wg_map_t exports;  /* By route. */
    wg_map_t prefixes; /* That subscribers have asked for. */
    wg_writer_t **writers;
    bool *fed; /* For each of those: the store knows that a message has come for its route. */
    wg_buffer_t message;
};

static wg_short_text_t fed_key(const wg_descriptor_t *descriptor)
{
    wg_short_text_t key;
    snprintf(key.text, sizeof key.text, "zeromq-in/%016llx",
             (unsigned long long)wg_route_id(&descriptor->identity.route));
    return key;
}

static void publish(service_t *self, const char *topic, wg_bytes_t body)
{
    zmq_send(self->pub.handle, topic, strlen(topic), ZMQ_SNDMORE | ZMQ_DONTWAIT);
    zmq_send(self->pub.handle, body.data, body.size, ZMQ_DONTWAIT);
}

static void publish_batch(export_t *export, const wg_batch_t *batch)
{
    service_t *self = export->service;
    wg_route_text_t route = wg_route_text(&export->descriptor->identity.route);
    wg_buffer_t *message = &self->message;
    if (batch->gap.cause) {
        char topic[sizeof route.text + 4];
        snprintf(topic, sizeof topic, "gap.%s", route.text);
        message->size = 0;
        wg_buffer_printf(message, "{\"cause\":\"%s\",\"missing\":%llu}",
                         wg_gap_name(batch->gap.cause), (unsigned long long)batch->gap.missing);
        publish(self, topic, wg_buffer_bytes(message));
    }
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_record_t record; wg_records_next(&records, &record);) {
        wg_arena_t arena = {0};
        message->size = 0;
        wg_pack(wg_envelope_of(export->descriptor, batch, records.index - 1, &record, &arena),
                message);
        publish(self, route.text, wg_buffer_bytes(message));
        wg_arena_clear(&arena);
    }
}

/* One batch a turn, since an envelope costs far more than a record does inside the mesh. */
static void send_records(void *context)
{
    export_t *export = context;
    service_t *self = export->service;
    wg_batch_t *batch = export->reader ? wg_reader_next(export->reader) : NULL;
    if (!batch)
        return;
    batch = wg_redact_for_outsider(self->node->mesh, export->descriptor, batch);
    publish_batch(export, batch);
    wg_batch_release(batch);
    wg_task_after(&export->send, 0);
    wg_task_soon(&self->pub.serve); /* Sending may swallow the socket's signal. */
}

static void review_export(export_t *export)
{
    service_t *self = export->service;
    const wg_route_t *route = &export->descriptor->identity.route;
    wg_route_text_t text = wg_route_text(route);
    bool wanted = false;
    for (size_t size = 0; size <= strlen(text.text); size++)
        wanted |= wg_map_get(&self->prefixes, wg_bytes(text.text, size)) != NULL;
    if (!wanted || (export->reader && wg_reader_state(export->reader)->finished)) {
        wg_reader_close(export->reader);
        export->reader = NULL;
    }
    if (wanted && !export->reader) {
        export->reader = wg_reader_open(self->node->mesh, &(wg_read_spec_t){.route = *route,
                                                                            .lossy = true,
                                                                            .name = "zeromq",
                                                                            .changed = send_records,
                                                                            .context = export});
    }
}

/* XPUB reports the first subscription to a prefix with a 1 before it, and the last end with a 0. */
static void serve_pub(void *context)
{
    service_t *self = ((socket_t *)context)->service;
    uint8_t notice[WG_ROUTE_TEXT_SIZE];
    int count = 0;
    for (int size; count < MESSAGES_PER_TURN &&
                   (size = zmq_recv(self->pub.handle, notice, sizeof notice, ZMQ_DONTWAIT)) >= 0;
         count++) {
        if (!size || size > (int)sizeof notice)
            continue;
        wg_bytes_t prefix = wg_bytes(notice + 1, (size_t)size - 1);
        if (notice[0] == 0)
            wg_map_remove(&self->prefixes, prefix);
        else if (notice[0] == 1 && self->prefixes.entries.count < PREFIXES_MAX)
            wg_map_put(&self->prefixes, prefix, self);
    }
    WG_MAP_EACH (entry, &self->exports) {
        if (count)
            review_export(entry->value);
    }
    if (count == MESSAGES_PER_TURN)
        wg_task_after(&self->pub.serve, 0);
}

static wg_status_t take_envelope(service_t *self, wg_bytes_t bytes, wg_arena_t *arena,
                                 wg_error_t *error)
{
    Wiregraph__V1__ClosedEnvelope *envelope =
        wg_unpack(&wiregraph__v1__closed_envelope__descriptor, bytes, arena);
    wg_route_t route;
    if (!envelope || !envelope->route || wg_route_from_ref(envelope->route, &route, error) != WG_OK)
        return wg_fail(error, WG_INVALID, "it is not a ClosedEnvelope with a whole route");
    /* The node stamps both itself, so a sender may leave them out. */
    arena->limit_bytes = 0;
    if (!envelope->producer)
        envelope->producer = wg_message_create(&wiregraph__v1__producer_ref__descriptor, arena);
    if (!envelope->ingest_time)
        envelope->ingest_time =
            wg_timestamp(wg_boot_clock_ref(self->node->loop->boot, arena), 0, arena);
    for (size_t i = 0; i < self->plan->accepted.count; i++) {
        const wg_descriptor_t *descriptor = self->plan->accepted.items[i];
        wg_batch_t *batch;
        if (!wg_route_equal(&route, &descriptor->identity.route))
            continue;
        WG_TRY(wg_envelope_to_batch(descriptor, envelope, &batch, error));
        batch = wg_admission_apply(descriptor, batch, true, error);
        if (!batch)
            return error->status;
        batch->origin = (wg_origin_t){0};
        batch->taints |= self->secret_key[0] ? 0 : WG_TRUST_UNVERIFIED;
        if (!self->fed[i])
            wg_store_put(self->node->store, wg_text(fed_key(descriptor).text), wg_text("1"));
        self->fed[i] = true;
        wg_writer_write(self->writers[i], batch);
        return WG_OK;
    }
    return wg_fail(error, WG_DENIED, "'accept' does not list %s", wg_route_short(&route).text);
}

static void wake_pull(void *context)
{
    wg_task_soon(&((service_t *)context)->pull.serve);
}

/* A sender never learns what arrived, so whatever was on its way to the last socket is lost. */
static void begin_ingress(service_t *self, size_t index)
{
    self->writers[index] = wg_writer_open(
        self->node->mesh,
        &(wg_write_spec_t){.route = self->plan->accepted.items[index]->identity.route,
                           .producer = "zeromq",
                           .kind = WG_PRODUCER_BRIDGE,
                           .changed = wake_pull,
                           .context = self});
    wg_buffer_t note = {0};
    self->fed[index] =
        wg_store_get(self->node->store, wg_text(fed_key(self->plan->accepted.items[index]).text),
                     &note) != WG_NOT_FOUND;
    wg_buffer_free(&note);
    if (self->fed[index])
        wg_writer_write(self->writers[index],
                        wg_batch_create_gap((wg_cursor_t){0}, 1, (wg_gap_t){WG_GAP_LINK}));
}

/* The first refusal is logged, and then every power of two. */
static void refuse(service_t *self, const char *why)
{
    uint64_t count = ++*wg_counter(self->node->loop, "zeromq_refused_total");
    if (!(count & (count - 1)))
        wg_log(self->node->loop, WG_LOG_WARNING, "refused a ZeroMQ message: %s", why);
}

static bool writers_have_room(service_t *self)
{
    bool room = true;
    for (size_t i = 0; i < self->plan->accepted.count; i++) {
        if (wg_writer_state(self->writers[i])->failed) {
            refuse(self, wg_writer_state(self->writers[i])->error.message);
            self->writers[i] = wg_writer_renew(self->writers[i]);
        }
        room &= wg_writer_has_room(self->writers[i]);
    }
    return room;
}

static void serve_pull(void *context)
{
    service_t *self = ((socket_t *)context)->service;
    for (int count = 0; count < MESSAGES_PER_TURN; count++) {
        zmq_msg_t message;
        zmq_msg_init(&message);
        if (!writers_have_room(self)) {
            /* Takes ZeroMQ's commands, or its descriptor would stay ready. */
            zmq_getsockopt(self->pull.handle, ZMQ_EVENTS, &(int){0}, &(size_t){sizeof(int)});
            return;
        }
        if (zmq_msg_recv(&message, self->pull.handle, ZMQ_DONTWAIT) < 0)
            return;
        wg_arena_t arena = {0};
        wg_error_t error;
        wg_bytes_t bytes = wg_bytes(zmq_msg_data(&message), zmq_msg_size(&message));
        /* A topic before the envelope, as another node's PUB socket sends, is skipped. */
        if (!zmq_msg_more(&message) && take_envelope(self, bytes, &arena, &error) != WG_OK)
            refuse(self, error.message);
        wg_arena_clear(&arena);
        zmq_msg_close(&message);
    }
    wg_task_after(&self->pull.serve, 0);
}

static bool is_listed(const service_t *self, const uint8_t key[32])
{
    char text[WG_CURVE_TEXT_SIZE + 1];
    zmq_z85_encode(text, key, 32);
    for (const wg_yaml_t *client = wg_yaml_first(self->plan->clients); client;
         client = client->next) {
        if (strcmp(client->text, text) == 0)
            return true;
    }
    return false;
}

/* ZAP: ZeroMQ asks about each client. The second frame is the request's id, and the last its key.
 */
static void serve_zap(void *context)
{
    service_t *self = ((socket_t *)context)->service;
    void *handle = self->zap.handle;
    uint8_t frames[ZAP_FRAMES][64];
    int sizes[ZAP_FRAMES];
    while ((sizes[0] = zmq_recv(handle, frames[0], sizeof *frames, ZMQ_DONTWAIT)) >= 0) {
        for (size_t i = 1; i < ZAP_FRAMES; i++)
            sizes[i] = zmq_recv(handle, frames[i], sizeof *frames, ZMQ_DONTWAIT);
        bool allowed = sizes[ZAP_FRAMES - 1] == 32 && is_listed(self, frames[ZAP_FRAMES - 1]);
        if (!allowed) {
            ++*wg_counter(self->node->loop, "zeromq_clients_refused_total");
            wg_mesh_event(
                self->node->mesh,
                &(wg_event_t){"audit", "denied", NULL, "a ZeroMQ client", "its key is not listed"});
        }
        zmq_send(handle, "1.0", 3, ZMQ_SNDMORE);
        zmq_send(handle, frames[1], (size_t)WG_MIN(WG_MAX(sizes[1], 0), (int)sizeof *frames),
                 ZMQ_SNDMORE);
        zmq_send(handle, allowed ? "200" : "400", 3, ZMQ_SNDMORE);
        for (int left = 3; left--;)
            zmq_send(handle, "", 0, left ? ZMQ_SNDMORE : 0);
    }
}

static void on_signal(void *context, unsigned events)
{
    (void)events;
    socket_t *socket = context;
    socket->serve.run(socket);
}

static void set_option(void *handle, int option, int value)
{
    zmq_setsockopt(handle, option, &value, sizeof value);
}

/* A NULL address is that of ZAP. */
static wg_status_t open_socket(service_t *self, socket_t *socket, int type, const char *address,
                               wg_callback_t *serve, wg_error_t *error)
{
    char url[WG_ADDRESS_SIZE + 8] = "inproc://zeromq.zap.01", text[WG_ADDRESS_SIZE];
    wg_endpoint_t endpoint = {0};
    if (address) {
        WG_TRY(wg_endpoint_resolve(address, false, &endpoint, error));
        wg_endpoint_text(&endpoint, text);
        snprintf(url, sizeof url, "tcp://%s", text);
    }
    *socket = (socket_t){self, zmq_socket(self->context, type)};
    wg_task_init(&socket->serve, self->node->loop, serve, socket);
    void *handle = socket->handle;
    set_option(handle, ZMQ_LINGER, 0);
    set_option(handle, ZMQ_SNDHWM, SEND_MESSAGES);
    set_option(handle, ZMQ_IPV6, endpoint.any.sa_family == AF_INET6);
    zmq_setsockopt(handle, ZMQ_MAXMSGSIZE, &(int64_t){WG_RECORD_MAX_BYTES}, sizeof(int64_t));
    bool secured = !address || !self->secret_key[0] ||
                   (zmq_setsockopt(handle, ZMQ_CURVE_SERVER, &(int){1}, sizeof(int)) == 0 &&
                    zmq_setsockopt(handle, ZMQ_CURVE_SECRETKEY, self->secret_key,
                                   sizeof self->secret_key) == 0);
    int fd;
    if (!handle || !secured || zmq_bind(handle, url) != 0 ||
        zmq_getsockopt(handle, ZMQ_FD, &fd, &(size_t){sizeof fd}) != 0)
        return wg_fail(error, WG_IO, "cannot serve ZeroMQ on %s: %s", url, zmq_strerror(errno));
    wg_watch_start(&socket->watch, &self->node->host->poller, fd, WG_READABLE, on_signal, socket);
    wg_task_soon(&socket->serve);
    return WG_OK;
}

/* `secret` must be zeroed. */
static wg_status_t load_secret(const char *file, char secret[WG_CURVE_TEXT_SIZE + 1],
                               wg_error_t *error)
{
    wg_buffer_t text = {0};
    uint8_t key[32];
    wg_status_t status = wg_file_load(file, 100, &text, error);
    if (status == WG_OK && strcspn(wg_buffer_text(&text), "\r\n") == WG_CURVE_TEXT_SIZE)
        memcpy(secret, text.data, WG_CURVE_TEXT_SIZE);
    wg_buffer_free(&text);
    if (status == WG_OK && (!secret[0] || !zmq_z85_decode(key, secret)))
        return wg_fail(error, WG_INVALID, "%s must hold a secret key, as 40 characters of Z85",
                       file);
    return status;
}

static void destroy_export(void *value)
{
    export_t *export = value;
    wg_reader_close(export->reader);
    wg_task_cancel(&export->send);
    free(export);
}

/* Follows the node's deployment. A route that stays exported keeps its reader. */
static void list_exports(service_t *self)
{
    const wg_deployment_t *deployment = self->node->deployment;
    wg_map_t former = {0};
    WG_MAP_EACH (entry, &self->exports)
        wg_map_put(&former, wg_bytes(entry->key, entry->key_size), entry->value);
    wg_map_clear(&self->exports, NULL);
    for (size_t i = 0; self->plan->pub[0] && i < deployment->routes.count; i++) {
        const wg_descriptor_t *descriptor = deployment->routes.items[i]->descriptor;
        if (descriptor->visibility.level != WG_EXPORT_THIRD_PARTY ||
            descriptor->identity.route.variant == WG_VARIANT_PAYLOAD)
            continue;
        wg_route_text_t name = wg_route_text(&descriptor->identity.route);
        export_t *export = wg_map_remove(&former, wg_text(name.text));
        if (!export) {
            export = WG_NEW(export_t);
            export->service = self;
            wg_task_init(&export->send, self->node->loop, send_records, export);
        }
        export->descriptor = descriptor;
        wg_map_put(&self->exports, wg_text(name.text), export);
        review_export(export);
    }
    wg_map_clear(&former, destroy_export);
}

/* NULL if the node has none. */
static const wg_zeromq_plan_t *plan_of(const wg_node_t *node, const wg_zeromq_plans_t *plans)
{
    for (size_t i = 0; i < plans->count; i++) {
        if (strcmp(plans->items[i].node, node->mesh->node) == 0)
            return &plans->items[i];
    }
    return NULL;
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    const wg_zeromq_plan_t *plan = plan_of(node, config);
    if (!plan)
        return WG_OK;
    service_t *self = *state = WG_NEW(service_t);
    *self = (service_t){node, plan, zmq_ctx_new(),
                        .writers = wg_alloc((plan->accepted.count + 1) * sizeof(wg_writer_t *)),
                        .fed = wg_alloc((plan->accepted.count + 1) * sizeof(bool))};
    if (plan->secret_key_file) {
        WG_TRY(load_secret(plan->secret_key_file, self->secret_key, error));
        WG_TRY(open_socket(self, &self->zap, ZMQ_REP, NULL, serve_zap, error));
    }
    list_exports(self);
    if (plan->pub[0])
        WG_TRY(open_socket(self, &self->pub, ZMQ_XPUB, plan->pub, serve_pub, error));
    if (plan->pull[0])
        WG_TRY(open_socket(self, &self->pull, ZMQ_PULL, plan->pull, serve_pull, error));
    for (size_t i = 0; i < plan->accepted.count; i++)
        begin_ingress(self, i);
    return WG_OK;
}

static void take_fingerprint(const wg_zeromq_plan_t *plan, wg_buffer_t *out)
{
    wg_yaml_fingerprint(plan->yaml, out);
    for (size_t i = 0; i < plan->accepted.count; i++) /* An alias may have moved. */
        wg_buffer_printf(out, "%s ", wg_route_text(&plan->accepted.items[i]->identity.route).text);
}

/* Closing a socket loses messages, so it is done only for a change of its settings or its key. */
static bool can_reload(const void *state, const void *config)
{
    const service_t *self = state;
    const wg_zeromq_plan_t *plan = plan_of(self->node, config);
    char secret[sizeof self->secret_key] = "";
    wg_error_t error;
    if (!plan ||
        (plan->secret_key_file && load_secret(plan->secret_key_file, secret, &error) != WG_OK))
        return false;
    wg_buffer_t before = {0}, after = {0};
    take_fingerprint(self->plan, &before);
    take_fingerprint(plan, &after);
    bool same = wg_bytes_equal(wg_buffer_bytes(&before), wg_buffer_bytes(&after));
    wg_buffer_free(&before);
    wg_buffer_free(&after);
    return same && strcmp(secret, self->secret_key) == 0;
}

static void reload(void *state, const void *config)
{
    service_t *self = state;
    self->plan = plan_of(self->node, config);
    list_exports(self);
}

static void stop(void *state)
{
    service_t *self = state;
    wg_map_clear(&self->exports, destroy_export);
    for (size_t i = 0; i < self->plan->accepted.count; i++)
        wg_writer_close(self->writers[i]);
    socket_t *sockets[] = {&self->pub, &self->pull, &self->zap};
    for (size_t i = 0; i < WG_COUNT(sockets); i++) {
        wg_watch_stop(&sockets[i]->watch);
        wg_task_cancel(&sockets[i]->serve);
        if (sockets[i]->handle)
            zmq_close(sockets[i]->handle);
    }
    while (self->context && zmq_ctx_term(self->context) != 0 && errno == EINTR)
        continue;
    wg_map_clear(&self->prefixes, NULL);
    wg_buffer_free(&self->message);
    free(self->writers);
    free(self->fed);
    free(self);
}

const wg_service_t wg_zeromq_service = {.name = "zeromq",
                                        .order = 800,
                                        .needs_host = true,
                                        .declare = wg_zeromq_declare,
                                        .check = wg_zeromq_check,
                                        .release = wg_zeromq_release,
                                        .start = start,
                                        .reload = reload,
                                        .can_reload = can_reload,
                                        .stop = stop};
