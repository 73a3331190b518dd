#include "proto/guard_codec.h"

#include "core/model/extra.h"
#include "proto/references.h"

typedef Wiregraph__V1__ScheduleGuard guard_t;
#define CONDITION(name) WIREGRAPH__V1__SCHEDULE_GUARD__CONDITION_##name

bool wg_schedule_gates(const wg_schedule_t *schedule)
{
    return schedule->not_before.ns != WG_NO_TIME || schedule->watermark_ns != WG_NO_TIME ||
           schedule->epoch || schedule->lane || schedule->ack.plane;
}

static Wiregraph__V1__DomainTimestamp *timestamp_of(wg_instant_t instant, wg_arena_t *arena)
{
    return wg_timestamp(instant.clock ? wg_boot_clock_ref(instant.clock, arena)
                                      : wg_named_clock_ref("utc", arena),
                        instant.ns, arena);
}

static void put_guard(guard_t guard, wg_buffer_t *extra)
{
    guard.base =
        (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&wiregraph__v1__schedule_guard__descriptor);
    wg_pb_header(extra, WG_EXTRA_GUARD, protobuf_c_message_get_packed_size(&guard.base));
    wg_pack(&guard, extra);
}

void wg_schedule_put(const wg_schedule_t *schedule, wg_buffer_t *extra)
{
    wg_arena_t arena = {0};
    if (schedule->not_before.ns != WG_NO_TIME)
        put_guard((guard_t){.condition_case = CONDITION(NOT_BEFORE_TIME),
                            .not_before_time = timestamp_of(schedule->not_before, &arena)},
                  extra);
    if (schedule->epoch)
        put_guard((guard_t){.condition_case = CONDITION(NOT_BEFORE_EPOCH),
                            .not_before_epoch = schedule->epoch},
                  extra);
    if (schedule->watermark_ns != WG_NO_TIME)
        put_guard(
            (guard_t){.condition_case = CONDITION(NOT_BEFORE_WATERMARK),
                      .not_before_watermark = wg_timestamp(NULL, schedule->watermark_ns, &arena)},
            extra);
    if (schedule->lane)
        put_guard((guard_t){.condition_case = CONDITION(CREDIT_CLASS_ID),
                            .credit_class_id = wg_binary(wg_text(wg_lane_names[schedule->lane]))},
                  extra);
    if (schedule->ack.plane)
        put_guard((guard_t){.condition_case = CONDITION(WAIT_FOR_ACK_ROUTE),
                            .wait_for_ack_route = wg_route_ref(&schedule->ack, NULL, &arena)},
                  extra);
    if (schedule->expires.ns != WG_NO_TIME)
        put_guard((guard_t){.expires_at = timestamp_of(schedule->expires, &arena)}, extra);
    wg_arena_clear(&arena);
}

static bool take_instant(const Wiregraph__V1__DomainTimestamp *time, bool later, wg_instant_t *kept)
{
    if (!time || !time->domain || time->monotonic_ns > INT64_MAX)
        return false;
    wg_instant_t instant = {wg_clock_ref_boot(time->domain), (int64_t)time->monotonic_ns};
    if (!instant.clock &&
        !wg_bytes_equal(wg_from_binary(time->domain->clock_domain_id), wg_text("utc")))
        return false;
    if (kept->ns != WG_NO_TIME && kept->clock != instant.clock)
        return false;
    if (kept->ns == WG_NO_TIME || (instant.ns > kept->ns) == later)
        *kept = instant;
    return true;
}

static bool take_guard(const guard_t *guard, wg_schedule_t *schedule)
{
    if (!guard ||
        (guard->expires_at && !take_instant(guard->expires_at, false, &schedule->expires)))
        return false;
    switch (guard->condition_case) {
    case CONDITION(NOT_BEFORE_TIME):
        return take_instant(guard->not_before_time, true, &schedule->not_before);
    case CONDITION(NOT_BEFORE_EPOCH):
        schedule->epoch = WG_MAX(schedule->epoch, guard->not_before_epoch);
        return true;
    case CONDITION(NOT_BEFORE_WATERMARK):
        schedule->watermark_ns =
            WG_MAX(schedule->watermark_ns, (int64_t)guard->not_before_watermark->monotonic_ns);
        return true;
    case CONDITION(CREDIT_CLASS_ID):
        for (wg_lane_t lane = WG_LANE_CONTROL; lane < WG_LANES; lane++) {
            if (wg_bytes_equal(wg_from_binary(guard->credit_class_id),
                               wg_text(wg_lane_names[lane])))
                schedule->lane = lane;
        }
        return schedule->lane;
    case CONDITION(WAIT_FOR_ACK_ROUTE):
        return !schedule->ack.plane &&
               wg_route_from_ref(guard->wait_for_ack_route, &schedule->ack, NULL) == WG_OK;
    default:
        return guard->base.n_unknown_fields == 0; /* Else a condition of a later release. */
    }
}

bool wg_schedule_take(wg_bytes_t extra, wg_schedule_t *schedule)
{
    *schedule = wg_schedule_none();
    wg_arena_t arena = {0};
    bool good = true;
    for (wg_pb_field_t field; good && wg_pb_take(&extra, &field);) {
        if (field.number == WG_EXTRA_GUARD)
            good = take_guard(
                wg_unpack(&wiregraph__v1__schedule_guard__descriptor, field.bytes, &arena),
                schedule);
    }
    wg_arena_clear(&arena);
    return good && extra.size == 0;
}
