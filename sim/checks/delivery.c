#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "sim/checks/checks.h"

static void fail(const wg_sink_t *sink, const char *what, uint64_t sequence)
{
    wg_world_t *world = sink->workload->world;
    wg_world_fail(world, "delivery", "%s of %s on %s: record %" PRIu64 " %s",
                  sink->audit ? "the final replay" : "a subscriber",
                  wg_route_short(&sink->plan->descriptor->identity.route).text,
                  world->machines[sink->plan->node].place.name, sequence, what);
}

static bool carries(const wg_sink_t *sink, const wg_source_t *source)
{
    for (size_t i = 0; i < sink->plan->carries.count; i++) {
        if (sink->plan->carries.items[i] == source->plan->descriptor)
            return true;
    }
    return sink->plan->descriptor == source->plan->descriptor;
}

static uint32_t lane_count(const wg_sink_t *sink, const wg_source_t *source)
{
    return sink->plan->by_key && source->plan->keys ? source->plan->keys : 1;
}

static bool all_retained(const wg_sink_t *sink)
{
    bool retained = sink->plan->descriptor->retention.retained;
    for (size_t i = 0; i < sink->plan->carries.count; i++)
        retained &= sink->plan->carries.items[i]->retention.retained;
    return retained;
}

/* A gap record is no excuse unless something happened that can cause one of its kind. */
static bool has_reason(const wg_sink_t *sink, wg_gap_cause_t cause)
{
    const wg_world_t *world = sink->workload->world;
    const wg_descriptor_t *descriptor = sink->plan->descriptor;
    bool flipped = world->befell[WG_FAULT_FLIP];
    if (!descriptor->retention.retained || descriptor->identity.producer[0])
        return true;
    if (cause == WG_GAP_DAMAGED)
        return flipped;
    if (cause == WG_GAP_RESTARTED)
        return flipped || world->befell[WG_FAULT_WIPE] || world->befell[WG_FAULT_CLONE] ||
               !sink->audit; /* An epoch that was never synced held no records. */
    if (cause != WG_GAP_EVICTED)
        return cause == WG_GAP_OVERFLOW;
    uint64_t bytes = 0;
    for (size_t i = 0; i < sink->workload->sources.count; i++) {
        const wg_source_t *source = sink->workload->sources.items[i];
        bytes += carries(sink, source) ? source->written * (source->plan->size + 256) : 0;
    }
    return bytes > descriptor->retention.max_bytes / 2 || descriptor->retention.max_age_ns ||
           world->befell[WG_FAULT_FULL_DISK] || world->befell[WG_FAULT_WIPE] || flipped;
}

static void take_gap(wg_sink_t *sink, const wg_batch_t *gap)
{
    wg_world_t *world = sink->workload->world;
    const char *cause = wg_gap_name(gap->gap.cause);
    wg_route_text_t route = wg_route_short(&sink->plan->descriptor->identity.route);
    wg_world_note(world, world->machines[sink->plan->node].place.name,
                  "%s of %s gets a gap: %s, %" PRIu64 " records",
                  sink->audit ? "the final replay" : "a subscriber", route.text, cause,
                  gap->gap.missing);
    if (!has_reason(sink, gap->gap.cause))
        wg_world_fail(world, "delivery", "%s has a gap (%s) that no fault explains", route.text,
                      cause);
    sink->gaps++;
    /* A derived route's gap counts its own records, not those of what it carries. */
    bool exact = gap->gap.missing && !sink->plan->carries.count && !world->befell[WG_FAULT_WIPE] &&
                 !world->befell[WG_FAULT_FLIP];
    if (!exact || __builtin_add_overflow(sink->excused, gap->gap.missing, &sink->excused))
        sink->excused = UINT64_MAX;
    char name[32];
    snprintf(name, sizeof name, "gaps_%s", cause);
    ++*wg_figure(world->outcome, "gaps");
    ++*wg_figure(world->outcome, name);
}

/* A reader from the start begins at the oldest record that is left, and is told of no gap. */
void wg_delivery_open(wg_sink_t *sink, wg_cursor_t start)
{
    const bool *befell = sink->workload->world->befell;
    if (!sink->plan->descriptor->retention.retained)
        return;
    if (start.offset)
        take_gap(sink, &(wg_batch_t){.gap = {WG_GAP_EVICTED, sink->audit ? 0 : start.offset}});
    if (befell[WG_FAULT_WIPE] || befell[WG_FAULT_FLIP]) {
        sink->gaps++;
        sink->excused = UINT64_MAX;
    }
}

/* `number` counts within the lane. */
static void advance(wg_sink_t *sink, wg_lane_state_t *lane, uint64_t number, uint64_t sequence)
{
    if (number < lane->next)
        fail(sink, "came twice, or out of order", sequence);
    /* A live subscriber owes nothing to the time before it began. */
    bool owed = lane->started || all_retained(sink);
    /* Nor does a derived route to what a wipe took before it first read its source. */
    if (!lane->started && sink->plan->carries.count && sink->workload->world->befell[WG_FAULT_WIPE])
        owed = false;
    if (number > lane->next && owed) {
        sink->skipped += number - lane->next;
        if (lane->gaps == sink->gaps)
            fail(sink, "follows a hole that no gap record names", sequence);
        else if (sink->skipped > sink->excused)
            fail(sink, "follows a hole larger than the gap records admit", sequence);
    }
    *lane = (wg_lane_state_t){.next = number + 1, .gaps = sink->gaps, .started = true};
}

static void note_times(wg_sink_t *sink, const wg_source_t *source, const wg_batch_t *batch,
                       const wg_record_t *record)
{
    wg_sim_outcome_t *outcome = sink->workload->world->outcome;
    if (!sink->audit || !source->plan->sensor || sink->plan->carries.count)
        return;
    int64_t utc_ns = wg_batch_utc(batch);
    *wg_figure(outcome, "untimed") += utc_ns == WG_NO_TIME;
    *wg_figure(outcome, "time_repaired") += (record->taints & WG_TIME_REPAIRED) != 0;
    if (utc_ns != WG_NO_TIME)
        wg_figure_raise(outcome, "utc_error_ms", fabs((double)(utc_ns - record->logical_ns)) / 1e6);
}

static void take_record(wg_sink_t *sink, const wg_source_t *source, uint64_t sequence,
                        const wg_record_t *record)
{
    wg_workload_t *workload = sink->workload;
    if (!source || !carries(sink, source) || source->stray || sequence >= source->written) {
        fail(sink, "was never published to it", sequence);
        return;
    }
    if (!wg_bytes_equal(record->payload, wg_source_payload(source, sequence, record->logical_ns))) {
        fail(sink, "has another payload or time than was published", sequence);
        return;
    }
    while (sink->lanes.count <= source->number)
        WG_PUSH(sink->lanes, NULL);
    uint32_t lanes = lane_count(sink, source);
    if (!sink->lanes.items[source->number])
        sink->lanes.items[source->number] = wg_alloc(lanes * sizeof(wg_lane_state_t));
    advance(sink, &sink->lanes.items[source->number][sequence % lanes], sequence / lanes, sequence);
    if (sink->audit)
        return;
    int64_t age_ns = WG_SIM_EPOCH_NS + workload->world->loop.now_ns - record->logical_ns;
    *workload->latency_ms = WG_MAX(*workload->latency_ms, (double)age_ns / 1e6);
    if (sink->plan->within_ns && age_ns > sink->plan->within_ns)
        fail(sink, "came later than 'within' allows", sequence);
}

/* Of what an operator made, only the order of its own numbering can be known. */
static void take_derived(wg_sink_t *sink, const wg_batch_t *batch)
{
    wg_lane_state_t *lane = wg_map_get(&sink->producers, WG_KEY(batch->origin.incarnation));
    if (!lane)
        wg_map_put(&sink->producers, WG_KEY(batch->origin.incarnation),
                   lane = WG_NEW(wg_lane_state_t));
    if (batch->sequence < lane->next)
        fail(sink, "came twice, or out of order", batch->sequence);
    lane->next = batch->sequence + batch->count;
}

void wg_delivery_check(wg_sink_t *sink, const wg_batch_t *batch)
{
    wg_workload_t *workload = sink->workload;
    if (batch->gap.cause) {
        take_gap(sink, batch);
        return;
    }
    *workload->delivered += sink->audit ? 0 : (double)batch->count;
    const wg_source_t *source = wg_source_find(workload, batch->origin.incarnation);
    if (!sink->plan->carries.count && (!source || !carries(sink, source))) {
        take_derived(sink, batch);
        return;
    }
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_record_t record; wg_records_next(&records, &record);) {
        uint64_t identity[] = {batch->origin.incarnation, batch->sequence + records.index - 1};
        if (sink->plan->carries.count && record.payload.size >= sizeof identity)
            memcpy(identity, record.payload.data, sizeof identity);
        source = wg_source_find(workload, identity[0]);
        take_record(sink, source, identity[1], &record);
        if (source)
            note_times(sink, source, batch, &record);
    }
}

/* Those after each lane's last record; with `unexplained`, only where no gap has followed it. */
static uint64_t count_behind(const wg_sink_t *sink, bool unexplained)
{
    uint64_t behind = 0;
    for (size_t i = 0; i < sink->workload->sources.count; i++) {
        const wg_source_t *source = sink->workload->sources.items[i];
        uint32_t lanes = carries(sink, source) && !source->stray ? lane_count(sink, source) : 0;
        for (uint32_t key = 0; key < lanes; key++) {
            wg_lane_state_t lane = {0};
            if (i < sink->lanes.count && sink->lanes.items[i])
                lane = sink->lanes.items[i][key];
            uint64_t due = (source->settled + lanes - 1 - key) / lanes;
            if (due > lane.next && (lane.started || all_retained(sink)) &&
                (!unexplained || lane.gaps == sink->gaps))
                behind += due - lane.next;
        }
    }
    return behind;
}

uint64_t wg_delivery_lag(const wg_sink_t *sink)
{
    return count_behind(sink, false);
}

static bool at_end_of_route(const wg_sink_t *sink)
{
    const wg_world_t *world = sink->workload->world;
    const wg_descriptor_t *descriptor = sink->plan->descriptor;
    const wg_node_t *owner =
        world->machines[wg_scenario_find(world->scenario, descriptor->identity.node)].node;
    const wg_read_state_t *state = wg_subscription_state(sink->subscription);
    wg_route_facts_t facts;
    return owner && state->descriptor &&
           wg_mesh_route_facts(owner->mesh, &descriptor->identity.route, &facts) &&
           facts.end.epoch == state->cursor.epoch && facts.end.offset <= state->cursor.offset;
}

bool wg_delivery_complete(const wg_sink_t *sink, wg_error_t *waiting)
{
    uint64_t behind = wg_delivery_lag(sink);
    bool accounted = !count_behind(sink, true) && behind + sink->skipped <= sink->excused;
    /* A duplicate that was filtered out leaves the cursor short, so records count as well. */
    bool arrived = sink->audit ? sink->finished
                               : at_end_of_route(sink) || (!behind && sink->lanes.count) ||
                                     !sink->plan->descriptor->retention.retained;
    /* A derived route can be at its end and still be catching up with its source. */
    const wg_world_t *world = sink->workload->world;
    if (behind && sink->plan->carries.count && !sink->audit &&
        world->loop.now_ns - world->scenario->duration_ns < world->scenario->settle_ns / 2)
        arrived = false;
    if (accounted && arrived)
        return true;
    wg_fail(waiting, WG_INCOMPLETE, "%s of %s on %s %s %" PRIu64 " acknowledged records",
            sink->audit ? "the final replay" : "a subscriber",
            wg_route_short(&sink->plan->descriptor->identity.route).text,
            sink->workload->world->machines[sink->plan->node].place.name,
            arrived ? "has no gap record for" : "has not reached the end, and lacks", behind);
    return false;
}
