/* A record's schedule guards (RFC 10.7), which travel in its `extra`. */
#pragma once

#include "core/model/descriptor.h"

/* A time on the clock of one boot of a node, or in UTC if `clock` is 0. */
typedef struct {
    uint64_t clock;
    int64_t ns; /* WG_NO_TIME if there is none. */
} wg_instant_t;

/* All of a record's guards together. Start from wg_schedule_none(). */
typedef struct {
    wg_instant_t not_before, expires;
    int64_t watermark_ns; /* Or WG_NO_TIME. */
    uint64_t epoch;       /* Not before this control epoch; 0 for any. */
    wg_lane_t lane;       /* Needs credit in this lane; 0 for none. */
    wg_route_t ack;       /* Needs a record on this route; zero for none. */
} wg_schedule_t;

static inline wg_schedule_t wg_schedule_none(void)
{
    return (wg_schedule_t){
        .not_before.ns = WG_NO_TIME, .expires.ns = WG_NO_TIME, .watermark_ns = WG_NO_TIME};
}

/* Whether it has a condition beside its expiry. */
bool wg_schedule_gates(const wg_schedule_t *schedule);
/* Appends one guard per condition. */
void wg_schedule_put(const wg_schedule_t *schedule, wg_buffer_t *extra);
/* Of two guards of one kind, the stricter counts. False if a guard is malformed, or names a clock
 * or a lane that a node cannot judge. */
bool wg_schedule_take(wg_bytes_t extra, wg_schedule_t *schedule);
