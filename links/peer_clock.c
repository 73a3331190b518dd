#include "links/peer_clock.h"

#include "core/base/varint.h"

/* A reading is too early by as much as its round trip, so only a quick one is kept for later. */
#define QUICK_NS WG_MS(20)
#define KEEP_NS WG_SECONDS(30)

bool wg_clock_reading_decode(wg_bytes_t reply, uint64_t *clock, int64_t *now_ns)
{
    *clock = 0;
    *now_ns = 0;
    for (wg_pb_field_t field; wg_pb_take(&reply, &field);) {
        if (field.number == 1)
            *clock = field.value;
        if (field.number == 2)
            *now_ns = (int64_t)(field.value & INT64_MAX >> 1);
    }
    return *clock && !reply.size;
}

static void on_reply(void *context, const wg_error_t *error, wg_bytes_t body)
{
    wg_peer_clock_t *clock = context;
    clock->call = NULL;
    clock->answered_ns = clock->loop->now_ns;
    if (error || !wg_clock_reading_decode(body, &clock->there.clock, &clock->there.ns))
        clock->there.clock = 0;
    clock->answered(clock->context);
}

bool wg_peer_clock_translate(wg_peer_clock_t *clock, wg_channel_t *channel, int64_t here_ns,
                             int64_t after_ns, wg_instant_t *out)
{
    if (clock->call)
        return false;
    int64_t since_ns = here_ns - clock->answered_ns;
    bool quick = clock->answered_ns - clock->asked_ns <= QUICK_NS;
    if (clock->there.clock && clock->there.clock == wg_channel_peer_boot(channel) &&
        since_ns <= (quick ? KEEP_NS : 0)) {
        int64_t ns = clock->there.ns + since_ns - llabs(since_ns) / WG_DRIFT_DIVISOR;
        *out = (wg_instant_t){clock->there.clock, WG_MAX(ns + WG_MIN(after_ns, INT64_MAX / 4), 0)};
        return true;
    }
    clock->asked_ns = clock->loop->now_ns;
    clock->call = wg_channel_call(
        channel,
        &(wg_call_spec_t){.service = WG_CLOCK_SERVICE, .replied = on_reply, .context = clock});
    return false;
}

void wg_peer_clock_clear(wg_peer_clock_t *clock)
{
    wg_call_cancel(clock->call);
    clock->call = NULL;
}
