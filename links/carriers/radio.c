/* KISS framing, and the airtime budget. */
#include "links/carriers/carrier.h"

enum { FEND = 0xc0, FESC = 0xdb, TFEND = 0xdc, TFESC = 0xdd, DATA_ON_PORT_0 = 0 };
/* What a modem adds on the air, roughly: preamble, header and check. */
enum { AIR_OVERHEAD_BYTES = 16 };
/* Unused airtime is saved up for this long. */
#define SAVING_NS WG_SECONDS(60)

typedef struct {
    wg_carrier_t carrier, *inner;
    wg_loop_t *loop;
    uint32_t bitrate;
    double duty;
    int64_t quiet_ns; /* When the last datagram will have left the antenna. */
    int64_t paid_ns;  /* When the budget will have made up for all that was sent. */
    wg_task_t room;
    wg_buffer_t in, out;
    bool escaped, spoilt;
    uint64_t *airtime_ms, *refused;
} radio_t;

static void end_frame(radio_t *radio)
{
    wg_buffer_t *in = &radio->in;
    if (radio->spoilt)
        ++*radio->refused;
    else if (in->size > 1 && in->data[0] == DATA_ON_PORT_0)
        radio->carrier.events->received(radio->carrier.context,
                                        wg_bytes(in->data + 1, in->size - 1));
    in->size = 0;
    radio->escaped = radio->spoilt = false;
}

static void on_received(void *context, wg_bytes_t bytes)
{
    radio_t *radio = context;
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i];
        if (byte == FEND) {
            end_frame(radio);
        } else if (byte == FESC && !radio->escaped) {
            radio->escaped = true;
        } else {
            radio->spoilt |= radio->in.size > radio->carrier.mtu ||
                             (radio->escaped && byte != TFEND && byte != TFESC);
            if (!radio->spoilt)
                wg_buffer_byte(&radio->in, !radio->escaped ? byte : byte == TFEND ? FEND : FESC);
            radio->escaped = false;
        }
    }
}

static void on_changed(void *context, wg_carrier_event_t event, const char *reason)
{
    wg_carrier_tell(context, event, reason);
}

static void on_room(void *context)
{
    wg_carrier_tell(context, WG_CARRIER_WRITABLE, NULL);
}

static void encode(wg_bytes_t bytes, wg_buffer_t *out)
{
    out->size = 0;
    wg_buffer_byte(out, FEND);
    wg_buffer_byte(out, DATA_ON_PORT_0);
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i];
        if (byte == FEND || byte == FESC) {
            wg_buffer_byte(out, FESC);
            byte = byte == FEND ? TFEND : TFESC;
        }
        wg_buffer_byte(out, byte);
    }
    wg_buffer_byte(out, FEND);
}

static bool send_datagram(wg_carrier_t *carrier, wg_bytes_t bytes)
{
    radio_t *radio = (radio_t *)carrier;
    int64_t now_ns = radio->loop->now_ns;
    /* A little ahead of the antenna, since timers are coarser than a fast modem's datagrams. */
    int64_t allowed_ns = WG_MAX(radio->quiet_ns - WG_MS(5), radio->paid_ns - SAVING_NS);
    if (allowed_ns > now_ns) {
        wg_task_at(&radio->room, allowed_ns);
        return false;
    }
    encode(bytes, &radio->out);
    if (!radio->inner->ops->send(radio->inner, wg_buffer_bytes(&radio->out)))
        return false;
    int64_t air_ns = WG_SECONDS((bytes.size + AIR_OVERHEAD_BYTES) * 8) / radio->bitrate;
    radio->quiet_ns = WG_MAX(radio->quiet_ns, now_ns) + air_ns;
    radio->paid_ns = WG_MAX(radio->paid_ns, now_ns) + (int64_t)((double)air_ns / radio->duty);
    *radio->airtime_ms += (uint64_t)((air_ns + WG_MS(1) - 1) / WG_MS(1));
    return true;
}

static void limit(wg_carrier_t *carrier, int64_t deadline_ns)
{
    wg_carrier_limit(((radio_t *)carrier)->inner, deadline_ns);
}

static void destroy(wg_carrier_t *carrier)
{
    radio_t *radio = (radio_t *)carrier;
    wg_carrier_destroy(radio->inner);
    wg_task_cancel(&radio->room);
    wg_buffer_free(&radio->in);
    wg_buffer_free(&radio->out);
    free(radio);
}

wg_carrier_t *wg_radio_carrier(wg_loop_t *loop, wg_carrier_t *inner, const wg_link_spec_t *spec,
                               const char *label)
{
    static const wg_carrier_ops_t OPS = {send_datagram, limit, destroy};
    static const wg_carrier_events_t EVENTS = {on_changed, on_received};
    radio_t *radio = WG_NEW(radio_t);
    *radio = (radio_t){.carrier = {.ops = &OPS, .datagrams = true, .mtu = spec->mtu},
                       .inner = inner,
                       .loop = loop,
                       .bitrate = spec->bitrate,
                       .duty = spec->duty,
                       /* Nothing is saved at first, or reopening would renew the budget. */
                       .paid_ns = loop->now_ns + SAVING_NS,
                       .airtime_ms = wg_counter(loop, "link_airtime_ms_total{%s}", label),
                       .refused = wg_counter(loop, "link_frames_refused_total{%s}", label)};
    wg_task_init(&radio->room, loop, on_room, radio);
    inner->events = &EVENTS;
    inner->context = radio;
    return &radio->carrier;
}
