#include <time.h>
#include <unistd.h>

#include "core/base/text.h"
#include "mesh/streams.h"
#include "node/ais/host/ends.h"
#include "node/ais/host/udpsec_server.h"
#include "node/host/host.h"

enum { DATAGRAMS_PER_CALL = 32, CALLS_PER_TURN = 16 };

struct wg_ais_listener {
    const wg_ais_input_plan_t *plan;
    wg_ais_tally_t tally;
    wg_writer_t *writer;
    wg_builder_t builder;
    wg_ais_acceptor_t acceptor; /* For TCP; the rest is for datagrams. */
    wg_watch_t watch;
    wg_udpsec_server_t *secure;
    uint32_t overflows; /* The kernel's count, as last seen. */
    wg_endpoint_t last; /* Most datagrams are from the sender of the one before. */
    char sender[WG_ADDRESS_SIZE];
    bool allowed;
    wg_buffer_t key;
    uint8_t (*datagrams)[WG_AIS_DATAGRAM_MAX_BYTES];
};

static void flush(wg_ais_listener_t *listener)
{
    if (!listener->builder.count)
        return;
    wg_ais_count(&listener->tally, "accepted", listener->builder.count);
    wg_writer_write(listener->writer, wg_builder_finish(&listener->builder));
}

static void add_frame(wg_ais_listener_t *listener, wg_bytes_t sender, wg_bytes_t data)
{
    wg_record_t record = wg_record(data);
    record.key = sender;
    wg_builder_add(&listener->builder, &record);
    if (wg_builder_full(&listener->builder))
        flush(listener);
}

static void count_drop(wg_ais_listener_t *listener, const char *cause)
{
    listener->key.size = 0;
    wg_buffer_printf(&listener->key, "dropped_%s", cause);
    wg_ais_count(&listener->tally, wg_buffer_text(&listener->key), 1);
}

static void take_secure(wg_ais_listener_t *listener, wg_bytes_t packet)
{
    wg_udpsec_outcome_t outcome =
        wg_udpsec_server_receive(listener->secure, wg_text(listener->sender), packet,
                                 listener->tally.loop->now_ns, time(NULL));
    if (outcome.reply.size)
        sendto(listener->watch.fd, outcome.reply.data, outcome.reply.size, 0, &listener->last.any,
               listener->last.size);
    if (outcome.dropped)
        count_drop(listener, outcome.dropped);
    if (outcome.ended)
        wg_ais_count(&listener->tally, outcome.ended, 1);
    if (!outcome.station)
        return;
    listener->key.size = 0;
    wg_buffer_printf(&listener->key, "%s %s", listener->sender, outcome.station);
    add_frame(listener, wg_buffer_bytes(&listener->key), outcome.payload);
}

static void note_overflow(wg_ais_listener_t *listener, struct msghdr *header)
{
    const struct cmsghdr *control = CMSG_FIRSTHDR(header);
    uint32_t overflows = listener->overflows;
    if (control && control->cmsg_level == SOL_SOCKET && control->cmsg_type == SO_RXQ_OVFL)
        memcpy(&overflows, CMSG_DATA(control), sizeof overflows);
    uint32_t lost = overflows - listener->overflows;
    if (!lost)
        return;
    listener->overflows = overflows;
    wg_ais_count(&listener->tally, "dropped_overflow", lost);
    flush(listener);
    wg_writer_write(listener->writer,
                    wg_batch_create_gap((wg_cursor_t){0}, 1, (wg_gap_t){WG_GAP_OVERFLOW, lost}));
}

static void take_datagram(wg_ais_listener_t *listener, const wg_endpoint_t *sender, wg_bytes_t data)
{
    if (sender->size != listener->last.size ||
        memcmp(&sender->any, &listener->last.any, sender->size) != 0) {
        wg_ip_t ip = wg_endpoint_ip(sender);
        listener->last = *sender;
        listener->allowed = wg_allow_list_admits(&listener->plan->allowed, &ip);
        wg_endpoint_text(sender, listener->sender);
    }
    if (!listener->allowed)
        count_drop(listener, "not_allowed");
    else if (listener->secure)
        take_secure(listener, data);
    else
        add_frame(listener, wg_text(listener->sender), data);
}

/* False once the socket is empty. */
static bool receive_some(wg_ais_listener_t *listener)
{
    struct mmsghdr messages[DATAGRAMS_PER_CALL];
    struct {
        struct iovec vector;
        wg_endpoint_t sender;
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(uint32_t))];
    } parts[DATAGRAMS_PER_CALL];
    for (size_t i = 0; i < DATAGRAMS_PER_CALL; i++) {
        parts[i].vector = (struct iovec){listener->datagrams[i], WG_AIS_DATAGRAM_MAX_BYTES};
        messages[i].msg_hdr = (struct msghdr){.msg_name = &parts[i].sender.any,
                                              .msg_namelen = sizeof parts[i].sender.v6,
                                              .msg_iov = &parts[i].vector,
                                              .msg_iovlen = 1,
                                              .msg_control = parts[i].control,
                                              .msg_controllen = sizeof parts[i].control};
    }
    int count = recvmmsg(listener->watch.fd, messages, DATAGRAMS_PER_CALL, 0, NULL);
    for (int i = 0; i < count; i++) {
        parts[i].sender.size = messages[i].msg_hdr.msg_namelen;
        note_overflow(listener, &messages[i].msg_hdr);
        take_datagram(listener, &parts[i].sender,
                      wg_bytes(listener->datagrams[i], messages[i].msg_len));
    }
    return count == DATAGRAMS_PER_CALL;
}

static void on_readable(void *context, unsigned events)
{
    (void)events;
    for (int call = 0; call < CALLS_PER_TURN && receive_some(context);)
        call++;
    flush(context);
}

/* Each connection has a line of its own, so senders never mix. */
static void on_stream(void *context, wg_ais_peer_t *peer, wg_bytes_t bytes)
{
    wg_ais_listener_t *listener = context;
    wg_buffer_t *line = &peer->partial;
    for (size_t i = 0; i < bytes.size; i++) {
        bool ends = bytes.data[i] == '\n' || bytes.data[i] == '\r';
        if (!ends && line->size <= WG_AIS_DATAGRAM_MAX_BYTES)
            wg_buffer_byte(line, bytes.data[i]);
        if (ends && line->size > WG_AIS_DATAGRAM_MAX_BYTES)
            count_drop(listener, "overlong");
        else if (ends && line->size)
            add_frame(listener, wg_text(peer->pipe->address), wg_buffer_bytes(line));
        if (ends)
            line->size = 0;
    }
    flush(listener);
}

static wg_status_t open_socket(wg_node_t *node, wg_ais_listener_t *listener, wg_error_t *error)
{
    const wg_ais_input_plan_t *plan = listener->plan;
    if (plan->naming.way == WG_AIS_TCP) {
        listener->acceptor =
            (wg_ais_acceptor_t){&plan->allowed, &listener->tally, on_stream, listener};
        return wg_ais_acceptor_start(&listener->acceptor, node, plan->address, error);
    }
    if (plan->naming.way == WG_AIS_UDPSEC)
        WG_TRY(wg_udpsec_server_create(plan, &listener->secure, error));
    int fd;
    WG_TRY(wg_ais_bind(node, plan->address, SOCK_DGRAM, &fd, error));
    listener->datagrams = wg_alloc(DATAGRAMS_PER_CALL * sizeof *listener->datagrams);
    wg_watch_start(&listener->watch, &node->host->poller, fd, WG_READABLE, on_readable, listener);
    return WG_OK;
}

wg_status_t wg_ais_listener_create(wg_node_t *node, const wg_ais_plan_t *mixer,
                                   const wg_ais_input_plan_t *plan, wg_ais_listener_t **out,
                                   wg_error_t *error)
{
    wg_ais_listener_t *listener = WG_NEW(wg_ais_listener_t);
    *listener = (wg_ais_listener_t){plan, {node->loop, "input", mixer->name}};
    WG_SET_TEXT(listener->tally.end, plan->route.stream);
    wg_status_t status = open_socket(node, listener, error);
    if (status != WG_OK) {
        wg_ais_listener_destroy(listener);
        return status;
    }
    wg_write_spec_t spec = {plan->route, .kind = WG_PRODUCER_DEVICE};
    WG_SET_TEXT(spec.producer, plan->route.stream);
    listener->writer = wg_writer_open(node->mesh, &spec);
    /* Nobody knows what the stations sent while nothing listened. */
    if (wg_mesh_route_begun(node->mesh, &plan->route))
        wg_writer_write(listener->writer,
                        wg_batch_create_gap((wg_cursor_t){0}, 1, (wg_gap_t){WG_GAP_LINK}));
    wg_ais_count(&listener->tally, "accepted", 0);
    *out = listener;
    return WG_OK;
}

void wg_ais_listener_drain(wg_ais_listener_t *listener)
{
    if (listener->datagrams)
        on_readable(listener, WG_READABLE);
}

void wg_ais_listener_destroy(wg_ais_listener_t *listener)
{
    if (!listener)
        return;
    if (listener->datagrams) {
        int fd = listener->watch.fd;
        wg_watch_stop(&listener->watch);
        close(fd);
    }
    wg_ais_acceptor_stop(&listener->acceptor);
    wg_udpsec_server_destroy(listener->secure);
    wg_writer_close(listener->writer);
    wg_builder_free(&listener->builder);
    wg_buffer_free(&listener->key);
    wg_map_clear(&listener->tally.counters, NULL);
    free(listener->datagrams);
    free(listener);
}

const wg_ais_tally_t *wg_ais_listener_tally(const wg_ais_listener_t *listener)
{
    return &listener->tally;
}
