/* What a mixer counts. Every drop and eviction has its cause here. */
#pragma once

#include <stdint.h>

typedef enum {
    WG_AIS_FRAMES,
    WG_AIS_SENTENCES,
    WG_AIS_MESSAGES,
    WG_AIS_OUTPUTS,
    WG_AIS_DROPPED_TRUNCATED,
    WG_AIS_DROPPED_MALFORMED,
    WG_AIS_DROPPED_CHECKSUM,
    WG_AIS_DROPPED_TOO_MANY_FRAGMENTS,
    WG_AIS_DROPPED_REPEATED_FRAGMENT,
    WG_AIS_DROPPED_DUPLICATE,
    WG_AIS_DROPPED_UNROUTED,
    WG_AIS_GROUPS_CONFLICTED,
    WG_AIS_GROUPS_EXPIRED,
    WG_AIS_GROUPS_EVICTED,
    WG_AIS_DEDUPE_EVICTED,
    WG_AIS_COUNTERS,
} wg_ais_counter_t;

extern const char *const wg_ais_counter_names[WG_AIS_COUNTERS];
