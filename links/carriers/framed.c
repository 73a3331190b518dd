/* Runs wiregraph/arq.h on a carrier and a loop. */
#include <wiregraph/arq.h>

#include "links/carriers/carrier.h"

typedef struct {
    wg_carrier_t carrier, *inner;
    wg_loop_t *loop;
    wg_arq_t arq;
    wg_arq_slot_t slots[2 * WG_ARQ_MAX_WINDOW];
    uint8_t message[WG_FRAMED_MAX_BYTES];
    wg_cobs_t cobs;
    wg_buffer_t stuffed;
    wg_buffer_t rest; /* Of a message that did not fit the window. */
    bool paced, linked, refused;
    wg_task_t poll;
    uint64_t *refused_frames, *retransmitted;
} framed_t;

static uint32_t now_ms(const framed_t *framed)
{
    return (uint32_t)(framed->loop->now_ns / WG_MS(1));
}

static bool transmit(void *context, const uint8_t *frame, size_t size)
{
    framed_t *framed = context;
    wg_bytes_t bytes = wg_bytes(frame, size);
    if (!framed->inner->datagrams) {
        uint8_t *stuffed = wg_buffer_reserve(&framed->stuffed, WG_COBS_BYTES(size));
        bytes = wg_bytes(stuffed, wg_cobs_encode(frame, size, stuffed));
    }
    return framed->inner->ops->send(framed->inner, bytes);
}

static void deliver(void *context, const uint8_t *message, size_t size)
{
    framed_t *framed = context;
    framed->carrier.events->received(framed->carrier.context, wg_bytes(message, size));
}

static void on_session(void *context, bool up)
{
    framed_t *framed = context;
    framed->rest.size = 0;
    if (framed->linked)
        wg_carrier_tell(&framed->carrier, up ? WG_CARRIER_OPENED : WG_CARRIER_LOST,
                        up ? NULL : "the other end restarted or fell silent");
}

static bool has_room(const framed_t *framed)
{
    const wg_arq_t *arq = &framed->arq;
    /* On a slow line, a window of unsent frames would hold the next urgent message for seconds. */
    const wg_arq_slot_t *last = &framed->slots[(arq->next - 1) % WG_ARQ_MAX_WINDOW];
    bool backlog = framed->paced && last->size && !last->tries;
    return arq->up && !backlog && !framed->rest.size && arq->next - arq->acked < arq->window;
}

static void on_poll(void *context)
{
    framed_t *framed = context;
    if (!framed->linked)
        return;
    if (framed->rest.size)
        wg_buffer_consume(&framed->rest,
                          wg_arq_write(&framed->arq, framed->rest.data, framed->rest.size));
    wg_task_after(&framed->poll, WG_MS(wg_arq_poll(&framed->arq, now_ms(framed))));
    *framed->refused_frames += framed->arq.refused;
    *framed->retransmitted += framed->arq.retransmitted;
    framed->arq.refused = framed->arq.retransmitted = 0;
    if (framed->refused && has_room(framed)) {
        framed->refused = false;
        wg_carrier_tell(&framed->carrier, WG_CARRIER_WRITABLE, NULL);
    }
}

static void on_received(void *context, wg_bytes_t bytes)
{
    framed_t *framed = context;
    if (framed->inner->datagrams)
        wg_arq_receive(&framed->arq, bytes.data, bytes.size, now_ms(framed));
    for (size_t i = 0; i < bytes.size && !framed->inner->datagrams; i++) {
        size_t size = wg_cobs_decode(&framed->cobs, bytes.data[i]);
        if (size)
            wg_arq_receive(&framed->arq, framed->cobs.frame, size, now_ms(framed));
    }
    wg_task_soon(&framed->poll);
}

static void on_changed(void *context, wg_carrier_event_t event, const char *reason)
{
    framed_t *framed = context;
    if (event == WG_CARRIER_OPENED || event == WG_CARRIER_WRITABLE) {
        framed->linked |= event == WG_CARRIER_OPENED;
        wg_task_soon(&framed->poll);
        return;
    }
    bool was_up = framed->arq.up;
    framed->linked = false;
    wg_arq_reset(&framed->arq);
    wg_cobs_decode(&framed->cobs, 0);
    if (was_up || event != WG_CARRIER_LOST)
        wg_carrier_tell(&framed->carrier, event, reason);
}

static bool send_message(wg_carrier_t *carrier, wg_bytes_t bytes)
{
    framed_t *framed = (framed_t *)carrier;
    if (!has_room(framed)) {
        framed->refused = true;
        return false;
    }
    size_t taken = wg_arq_write(&framed->arq, bytes.data, bytes.size);
    wg_buffer_append(&framed->rest, bytes.data + taken, bytes.size - taken);
    wg_task_soon(&framed->poll);
    return true;
}

static void destroy(wg_carrier_t *carrier)
{
    framed_t *framed = (framed_t *)carrier;
    wg_carrier_destroy(framed->inner);
    wg_task_cancel(&framed->poll);
    wg_buffer_free(&framed->stuffed);
    wg_buffer_free(&framed->rest);
    free(framed->arq.spec.frames);
    free(framed->cobs.frame);
    free(framed);
}

static uint32_t guess_round_trip_ms(const wg_link_spec_t *spec)
{
    uint32_t bits_per_second = spec->bitrate ? spec->bitrate : spec->baud;
    return 200 + (bits_per_second ? 3 * spec->mtu * 10000 / bits_per_second : 0);
}

wg_carrier_t *wg_framed_carrier(wg_loop_t *loop, wg_carrier_t *inner, const wg_link_spec_t *spec,
                                const char *label)
{
    static const wg_carrier_ops_t OPS = {.send = send_message, .destroy = destroy};
    static const wg_carrier_events_t EVENTS = {on_changed, on_received};
    framed_t *framed = WG_NEW(framed_t);
    framed->carrier = (wg_carrier_t){.ops = &OPS, .datagrams = true, .mtu = WG_FRAMED_MAX_BYTES};
    framed->inner = inner;
    framed->loop = loop;
    framed->paced = spec->baud || spec->bitrate;
    framed->cobs = (wg_cobs_t){wg_alloc(spec->mtu), spec->mtu};
    framed->refused_frames = wg_counter(loop, "link_frames_refused_total{%s}", label);
    framed->retransmitted = wg_counter(loop, "link_frames_retransmitted_total{%s}", label);
    wg_arq_spec_t arq = {
        .mtu = (uint16_t)spec->mtu,
        .window = WG_ARQ_MAX_WINDOW,
        .lossless = wg_link_capabilities(spec->class) & WG_CAN_RELIABLE,
        .round_trip_ms = guess_round_trip_ms(spec),
        .timeout_ms = (uint32_t)(spec->timeout_ns / WG_MS(1)),
        .slots = framed->slots,
        .frames = wg_alloc(WG_ARQ_FRAME_BYTES(WG_ARQ_MAX_WINDOW, spec->mtu)),
        .message = framed->message,
        .message_capacity = sizeof framed->message,
        .transmit = transmit,
        .deliver = deliver,
        .session = on_session,
        .context = framed,
    };
    wg_arq_init(&framed->arq, &arq, (uint32_t)wg_random(loop));
    wg_task_init(&framed->poll, loop, on_poll, framed);
    inner->events = &EVENTS;
    inner->context = framed;
    return &framed->carrier;
}
