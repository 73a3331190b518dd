#include "storage/timeline.h"

#include "core/base/varint.h"

/* A smaller move of the clock is a correction, and does not end a stretch. */
#define STEP_NS WG_MS(100)

static int64_t break_before(const wg_timeline_t *timeline, size_t index)
{
    return timeline->stretches[index].from_ns - timeline->stretches[index - 1].to_ns;
}

/* Believes the shortest break. */
static void make_room(wg_timeline_t *timeline)
{
    size_t shortest = 1;
    for (size_t i = 2; i < timeline->count; i++) {
        if (llabs(break_before(timeline, i)) < llabs(break_before(timeline, shortest)))
            shortest = i;
    }
    wg_stretch_t *joined = &timeline->stretches[shortest - 1];
    *joined = (wg_stretch_t){WG_MIN(joined[0].from_ns, joined[1].from_ns), joined[1].to_ns};
    memmove(joined + 1, joined + 2, (--timeline->count - shortest) * sizeof *joined);
}

void wg_timeline_look(wg_timeline_t *timeline, const wg_loop_t *loop)
{
    int64_t utc_ns = wg_loop_utc(loop);
    if (utc_ns <= 0) {
        timeline->running = false;
        return;
    }
    int64_t passed_ns = timeline->running ? loop->now_ns - timeline->looked_ns : 0;
    int64_t resumed_ns = WG_MAX(utc_ns - passed_ns, 0);
    if (!timeline->running ||
        llabs(resumed_ns - timeline->stretches[timeline->count - 1].to_ns) > STEP_NS) {
        if (timeline->count == WG_STRETCHES_MAX)
            make_room(timeline);
        timeline->stretches[timeline->count++].from_ns = resumed_ns;
        timeline->unsaved_ns = WG_NEVER;
    } else if (timeline->unsaved_ns != WG_NEVER) {
        timeline->unsaved_ns += passed_ns;
    }
    wg_stretch_t *last = &timeline->stretches[timeline->count - 1];
    *last = (wg_stretch_t){WG_MIN(last->from_ns, utc_ns), utc_ns};
    timeline->looked_ns = loop->now_ns;
    timeline->running = true;
}

int64_t wg_timeline_ago(const wg_timeline_t *timeline, int64_t age_ns, int64_t absence_ns)
{
    int64_t earliest_ns = WG_NEVER;
    for (size_t i = timeline->count - 1;; i--) {
        wg_stretch_t stretch = timeline->stretches[i];
        int64_t believed_ns = i ? WG_MIN(WG_MAX(break_before(timeline, i), 0), absence_ns) : 0;
        int64_t length_ns = stretch.to_ns - stretch.from_ns + believed_ns;
        if (!i || age_ns <= length_ns)
            return WG_MIN(earliest_ns, stretch.to_ns - age_ns);
        earliest_ns = WG_MIN(earliest_ns, stretch.from_ns);
        age_ns -= length_ns;
    }
}

void wg_timeline_encode(wg_timeline_t *timeline, wg_buffer_t *out)
{
    for (size_t i = 0; i < timeline->count; i++) {
        wg_varint_put(out, (uint64_t)timeline->stretches[i].from_ns);
        wg_varint_put(out, (uint64_t)timeline->stretches[i].to_ns);
    }
    timeline->unsaved_ns = 0;
}

void wg_timeline_decode(wg_timeline_t *timeline, wg_bytes_t in)
{
    uint64_t from_ns, to_ns;
    while (timeline->count < WG_STRETCHES_MAX && wg_varint_take(&in, &from_ns) &&
           wg_varint_take(&in, &to_ns) && from_ns <= to_ns && to_ns <= INT64_MAX)
        timeline->stretches[timeline->count++] = (wg_stretch_t){(int64_t)from_ns, (int64_t)to_ns};
}
