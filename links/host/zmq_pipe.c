#include "links/host/zmq_pipe.h"

#include <errno.h>
#include <stdio.h>
#include <zmq.h>

#include "core/base/text.h"
#include "links/outbox.h"

enum {
    ID_MAX = 16,
    SEND_MESSAGES = 32,     /* What ZeroMQ may hold of one pipe, unseen by `queued`. */
    RECEIVE_MESSAGES = 256, /* Of 8 KiB each. */
    MESSAGES_PER_TURN = 64,
    LINGER_MS = 100,
};

struct wg_zmq_socket {
    wg_poller_t *poller;
    void *handle;
    wg_watch_t watch;
    wg_task_t serve;
    wg_map_t pipes;    /* By routing id. */
    wg_list_t sending; /* Pipes with something to send, or to close. */
    int64_t retry_ns;
    bool serving, destroyed;
    wg_accept_t *accept;
    void *context;
};

typedef struct zmq_pipe {
    wg_pipe_t pipe;
    wg_zmq_socket_t *socket;
    uint8_t id[ID_MAX];
    size_t id_size;
    wg_outbox_t outbox;
    wg_link_t link;
    wg_task_t drained;
    bool closed;    /* By the other end. */
    bool abandoned; /* By its owner; it stays until ZeroMQ has taken the order to close. */
} zmq_pipe_t;

static void set_option(void *handle, int option, int value)
{
    zmq_setsockopt(handle, option, &value, sizeof value);
}

static void release_loan(void *data, void *blob)
{
    (void)data;
    wg_blob_release(blob);
}

/* An empty chunk closes the connection. False if it must be tried again. */
static bool send_chunk(zmq_pipe_t *self, const wg_chunk_t *chunk)
{
    void *handle = self->socket->handle;
    if (zmq_send(handle, self->id, self->id_size, ZMQ_SNDMORE | ZMQ_DONTWAIT) < 0)
        return errno == EHOSTUNREACH;
    zmq_msg_t message;
    if (chunk->blob)
        WG_ASSERT(zmq_msg_init_data(&message, (void *)chunk->bytes.data, chunk->bytes.size,
                                    release_loan, wg_blob_retain(chunk->blob)) == 0);
    else
        zmq_msg_init(&message);
    while (zmq_msg_send(&message, handle, ZMQ_DONTWAIT) < 0 && errno == EINTR)
        continue;
    zmq_msg_close(&message);
    return true;
}

static void send_queued(zmq_pipe_t *self)
{
    for (const wg_chunk_t *chunk;
         (chunk = wg_outbox_at(&self->outbox, 0)) && send_chunk(self, chunk);) {
        wg_outbox_consume(&self->outbox, chunk->bytes.size);
        self->socket->retry_ns = 0;
        if (!self->abandoned)
            wg_task_soon(&self->drained);
    }
}

static void free_pipe(zmq_pipe_t *self)
{
    wg_map_remove(&self->socket->pipes, wg_bytes(self->id, self->id_size));
    wg_list_remove(&self->link);
    wg_task_cancel(&self->drained);
    wg_outbox_clear(&self->outbox);
    free(self);
}

static void tell_closed(zmq_pipe_t *self, const char *reason)
{
    if (self->abandoned) {
        free_pipe(self);
    } else if (!self->closed) {
        self->closed = true;
        wg_list_remove(&self->link);
        wg_task_cancel(&self->drained);
        self->pipe.events->closed(self->pipe.context, reason);
    }
}

static void tell_drained(void *context)
{
    zmq_pipe_t *self = context;
    self->pipe.events->drained(self->pipe.context);
}

static void destroy_socket(wg_zmq_socket_t *socket)
{
    wg_watch_stop(&socket->watch);
    wg_task_cancel(&socket->serve);
    WG_MAP_EACH (entry, &socket->pipes)
        free_pipe(entry->value);
    wg_map_clear(&socket->pipes, NULL);
    if (socket->handle)
        zmq_close(socket->handle);
    socket->destroyed = true;
    if (!socket->serving)
        free(socket);
}

static void zmq_write(wg_pipe_t *pipe, wg_blob_t *blob, wg_bytes_t bytes)
{
    zmq_pipe_t *self = (zmq_pipe_t *)pipe;
    if (self->closed)
        return;
    wg_outbox_push(&self->outbox, blob, bytes);
    if (!self->link.list) {
        wg_list_append(&self->socket->sending, &self->link);
        wg_task_when_idle(&self->socket->serve);
    }
}

static size_t zmq_queued(const wg_pipe_t *pipe)
{
    return ((const zmq_pipe_t *)pipe)->outbox.bytes;
}

/* One socket reads for all of its pipes. */
static void zmq_pause(wg_pipe_t *pipe, bool paused)
{
    (void)pipe, (void)paused;
}

static void zmq_destroy(wg_pipe_t *pipe)
{
    zmq_pipe_t *self = (zmq_pipe_t *)pipe;
    wg_zmq_socket_t *socket = self->socket;
    self->abandoned = true;
    wg_task_cancel(&self->drained);
    if (self->closed) {
        free_pipe(self);
    } else {
        send_queued(self);
        wg_outbox_clear(&self->outbox);
        wg_list_append(&socket->sending, &self->link);
        wg_task_when_idle(&socket->serve);
    }
}

static zmq_pipe_t *create_pipe(wg_zmq_socket_t *socket, const char *address)
{
    static const wg_pipe_ops_t ops = {zmq_write, zmq_queued, zmq_pause, zmq_destroy};
    zmq_pipe_t *self = WG_NEW(zmq_pipe_t);
    self->pipe.ops = &ops;
    self->socket = socket;
    WG_SET_TEXT(self->pipe.address, address ? address : "");
    wg_task_init(&self->drained, &socket->poller->loop, tell_drained, self);
    return self;
}

/* An empty message is a connection if its id is new, and otherwise the end of one. */
static void on_message(wg_zmq_socket_t *socket, wg_bytes_t id, zmq_msg_t *message)
{
    wg_bytes_t bytes = wg_bytes(zmq_msg_data(message), zmq_msg_size(message));
    zmq_pipe_t *self = wg_map_get(&socket->pipes, id);
    if (self && !bytes.size) {
        tell_closed(self, "closed by the other end");
    } else if (self && !self->abandoned && !self->closed) {
        self->pipe.events->received(self->pipe.context, bytes);
    } else if (!self && !bytes.size) {
        self = create_pipe(socket, zmq_msg_gets(message, "Peer-Address"));
        memcpy(self->id, id.data, id.size);
        self->id_size = id.size;
        wg_map_put(&socket->pipes, id, self);
        socket->accept(socket->context, &self->pipe);
    }
}

/* False if it stopped before the socket was empty. */
static bool receive(wg_zmq_socket_t *socket)
{
    for (int count = 0; count < MESSAGES_PER_TURN; count++) {
        uint8_t id[ID_MAX];
        int id_size = zmq_recv(socket->handle, id, sizeof id, ZMQ_DONTWAIT);
        if (id_size < 0)
            return errno != EINTR;
        zmq_msg_t message;
        zmq_msg_init(&message);
        while (zmq_msg_recv(&message, socket->handle, ZMQ_DONTWAIT) < 0 && errno == EINTR)
            continue;
        on_message(socket, wg_bytes(id, WG_MIN((size_t)id_size, sizeof id)), &message);
        zmq_msg_close(&message);
        if (socket->destroyed)
            return true;
    }
    return false;
}

static void send_all(wg_zmq_socket_t *socket)
{
    WG_LIST_EACH (zmq_pipe_t, self, &socket->sending, link) {
        send_queued(self);
        if (self->abandoned && send_chunk(self, &(wg_chunk_t){0}))
            free_pipe(self);
        else if (!self->abandoned && !self->outbox.bytes)
            wg_list_remove(&self->link);
    }
}

/* Any call on a socket may swallow the signal for another, so each send is followed by a read,
 * and a pipe that is still blocked is also tried on a timer. */
static void serve(void *context)
{
    wg_zmq_socket_t *socket = context;
    socket->serving = true;
    send_all(socket);
    bool empty = receive(socket);
    socket->serving = false;
    if (socket->destroyed) {
        free(socket);
        return;
    }
    if (empty && socket->sending.count) {
        send_all(socket);
        int events = 0;
        zmq_getsockopt(socket->handle, ZMQ_EVENTS, &events, &(size_t){sizeof events});
        empty = !(events & ZMQ_POLLIN);
    }
    socket->retry_ns = WG_MIN(socket->retry_ns * 2 + WG_MS(1), WG_MS(100));
    wg_task_after(&socket->serve, !empty ? 0 : socket->sending.count ? socket->retry_ns : WG_NEVER);
}

static void on_signal(void *context, unsigned events)
{
    (void)events;
    serve(context);
}

static bool open_handle(wg_zmq_socket_t *socket, void *zmq, const wg_endpoint_t *endpoint)
{
    socket->handle = zmq_socket(zmq, ZMQ_STREAM);
    if (!socket->handle)
        return false;
    set_option(socket->handle, ZMQ_IPV6, endpoint->any.sa_family == AF_INET6);
    set_option(socket->handle, ZMQ_LINGER, LINGER_MS);
    set_option(socket->handle, ZMQ_SNDHWM, SEND_MESSAGES);
    set_option(socket->handle, ZMQ_RCVHWM, RECEIVE_MESSAGES);
    set_option(socket->handle, ZMQ_TCP_MAXRT, WG_UNACKNOWLEDGED_MS);
    set_option(socket->handle, ZMQ_BACKLOG, SOMAXCONN);
    int fd = -1;
    zmq_getsockopt(socket->handle, ZMQ_FD, &fd, &(size_t){sizeof fd});
    wg_watch_start(&socket->watch, socket->poller, fd, WG_READABLE, on_signal, socket);
    wg_task_soon(&socket->serve);
    return true;
}

wg_status_t wg_zmq_listen(wg_poller_t *poller, void *zmq, wg_endpoint_t *endpoint,
                          wg_accept_t *accept, void *context, wg_zmq_socket_t **out,
                          wg_error_t *error)
{
    wg_zmq_socket_t *socket = WG_NEW(wg_zmq_socket_t);
    *socket = (wg_zmq_socket_t){poller, .accept = accept, .context = context};
    wg_task_init(&socket->serve, &poller->loop, serve, socket);
    char text[WG_ADDRESS_SIZE], url[WG_ADDRESS_SIZE + 8];
    wg_endpoint_text(endpoint, text);
    snprintf(url, sizeof url, "tcp://%s", text);
    if (!open_handle(socket, zmq, endpoint) || zmq_bind(socket->handle, url) != 0) {
        wg_status_t status =
            wg_fail(error, errno == EADDRINUSE ? WG_CONFLICT : WG_IO, "%s", zmq_strerror(errno));
        destroy_socket(socket);
        return status;
    }
    zmq_getsockopt(socket->handle, ZMQ_LAST_ENDPOINT, url, &(size_t){sizeof url});
    *out = socket;
    return wg_endpoint_resolve(url + strlen("tcp://"), true, endpoint, error);
}

void wg_zmq_listener_destroy(wg_zmq_socket_t *listener)
{
    if (listener)
        destroy_socket(listener);
}
