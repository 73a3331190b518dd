/* The clock of the node at the far end of a channel, for a client that sets deadlines on it. */
#pragma once

#include "links/channel.h"
#include "proto/guard_codec.h"

/* The call that any client may make. Its reply is a `ClockReading` of policy.proto. */
#define WG_CLOCK_SERVICE "clock"
/* Two crystals part by at most one part in this. */
enum { WG_DRIFT_DIVISOR = 5000 };

/* False if it is no such reply. */
bool wg_clock_reading_decode(wg_bytes_t reply, uint64_t *clock, int64_t *now_ns);

/* Set the first three and leave the rest zero. It must not move. */
typedef struct {
    wg_loop_t *loop;
    wg_callback_t *answered; /* Translating is worth another try. */
    void *context;
    wg_call_t *call; /* While it is asking. */
    wg_instant_t there;
    int64_t asked_ns, answered_ns;
} wg_peer_clock_t;

/* The node's time `after_ns` past the moment `here_ns`, rounded down. False while it has to ask. */
bool wg_peer_clock_translate(wg_peer_clock_t *clock, wg_channel_t *channel, int64_t here_ns,
                             int64_t after_ns, wg_instant_t *out);
void wg_peer_clock_clear(wg_peer_clock_t *clock);
