/* With every written value distinct, a register's history is judged in n log n by the zones of
 * Gibbons and Korach. A write and the reads of its value must take effect together, in one stretch
 * that no other write interrupts. If one of them ends before another begins, the stretch must cover
 * the time between: a forward zone. Otherwise any one instant of their overlap will do. */
#include <inttypes.h>

#include "sim/checks/checks.h"

typedef struct {
    uint64_t value;
    int64_t first_end_ns, last_start_ns;
} zone_t;

typedef WG_VECTOR(zone_t) zones_t;

static int by_value(const void *a, const void *b)
{
    const wg_register_call_t *x = a, *y = b;
    return x->value != y->value ? (x->value < y->value ? -1 : 1) : y->writes - x->writes;
}

static int by_first_end(const void *a, const void *b)
{
    const zone_t *x = a, *y = b;
    if (x->first_end_ns != y->first_end_ns)
        return x->first_end_ns < y->first_end_ns ? -1 : 1;
    return x->value < y->value ? -1 : x->value > y->value;
}

static wg_status_t find_zones(const wg_register_call_t *history, size_t count, zones_t *forward,
                              zones_t *backward, wg_error_t *why)
{
    for (size_t i = 0; i < count;) {
        const wg_register_call_t *write = &history[i];
        zone_t zone = {write->value, write->value ? WG_NEVER : INT64_MIN, INT64_MIN};
        for (; i < count && history[i].value == zone.value; i++) {
            if (zone.value && (!write->writes || history[i].ended_ns < write->began_ns))
                return wg_fail(why, WG_CONFLICT,
                               "a read at %.3fs returned %" PRIu64 ", which had not been written",
                               (double)history[i].ended_ns / 1e9, zone.value);
            zone.first_end_ns = WG_MIN(zone.first_end_ns, history[i].ended_ns);
            zone.last_start_ns = WG_MAX(zone.last_start_ns, history[i].began_ns);
        }
        zones_t *zones = zone.first_end_ns < zone.last_start_ns ? forward : backward;
        WG_PUSH(*zones, zone);
    }
    return WG_OK;
}

static wg_status_t conflict(const zone_t *stale, const zone_t *other, wg_error_t *why)
{
    return wg_fail(why, WG_CONFLICT,
                   "a read begun at %.3fs returned %" PRIu64 ", but %" PRIu64
                   " had replaced it by %.3fs",
                   (double)stale->last_start_ns / 1e9, stale->value, other->value,
                   (double)other->first_end_ns / 1e9);
}

static wg_status_t compare_zones(zones_t *forward, const zones_t *backward, wg_error_t *why)
{
    if (!forward->count)
        return WG_OK;
    qsort(forward->items, forward->count, sizeof(zone_t), by_first_end);
    for (size_t i = 1; i < forward->count; i++) {
        if (forward->items[i].first_end_ns < forward->items[i - 1].last_start_ns)
            return conflict(&forward->items[i - 1], &forward->items[i], why);
    }
    for (size_t i = 0; i < backward->count; i++) {
        const zone_t *zone = &backward->items[i];
        size_t before = 0;
        for (size_t end = forward->count; before < end;) {
            size_t middle = (before + end) / 2;
            if (forward->items[middle].first_end_ns < zone->last_start_ns)
                before = middle + 1;
            else
                end = middle;
        }
        if (before && zone->first_end_ns < forward->items[before - 1].last_start_ns)
            return conflict(&forward->items[before - 1], zone, why);
    }
    return WG_OK;
}

bool wg_linearizable(wg_register_call_t *history, size_t count, wg_error_t *why)
{
    if (count)
        qsort(history, count, sizeof *history, by_value);
    zones_t forward = {0}, backward = {0};
    bool holds = find_zones(history, count, &forward, &backward, why) == WG_OK &&
                 compare_zones(&forward, &backward, why) == WG_OK;
    free(forward.items);
    free(backward.items);
    return holds;
}
