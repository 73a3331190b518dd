#include "node/writes/inbox.h"

#include "core/base/text.h"
#include "node/writes/clocks.h"

/* Times come from others, and sums of them must not overflow. */
#define TIME_LIMIT_NS (INT64_MAX / 3)

static void on_reader(void *context)
{
    wg_task_soon(context);
}

void wg_inbox_open(wg_inbox_t *inbox, wg_node_t *node, const wg_route_t *route, wg_start_t start,
                   const char *name, wg_callback_t *changed, void *context)
{
    *inbox = (wg_inbox_t){.node = node, .route_id = wg_route_id(route)};
    wg_task_init(&inbox->changed, node->loop, changed, context);
    wg_read_spec_t spec = {
        .route = *route, .start = start, .changed = on_reader, .context = &inbox->changed};
    WG_SET_TEXT(spec.name, name);
    inbox->reader = wg_reader_open(node->mesh, &spec);
    wg_task_soon(&inbox->changed);
}

void wg_inbox_close(wg_inbox_t *inbox)
{
    wg_reader_close(inbox->reader);
    wg_batch_release(inbox->batch);
    wg_task_cancel(&inbox->changed);
    *inbox = (wg_inbox_t){0};
}

static int64_t shift(int64_t ns, int64_t offset_ns)
{
    return offset_ns == WG_NO_TIME ? WG_NO_TIME
                                   : WG_MAX(WG_MIN(ns, TIME_LIMIT_NS), -TIME_LIMIT_NS) + offset_ns;
}

/* False if the instant is on a clock that means nothing here. */
static bool translate(const wg_inbox_t *inbox, int64_t emitter_offset_ns, wg_instant_t *instant)
{
    const wg_loop_t *loop = inbox->node->loop;
    if (instant->ns == WG_NO_TIME || instant->clock == loop->boot)
        return true;
    int64_t offset_ns = WG_NO_TIME;
    if (instant->clock == inbox->batch->origin.clock)
        offset_ns = emitter_offset_ns;
    else if (!instant->clock && loop->utc_offset_ns != WG_NO_TIME)
        offset_ns = -loop->utc_offset_ns;
    *instant = (wg_instant_t){loop->boot, shift(instant->ns, offset_ns)};
    return instant->ns != WG_NO_TIME;
}

static void describe(const wg_inbox_t *inbox, wg_arrival_t *arrival)
{
    const wg_batch_t *batch = inbox->batch;
    wg_schedule_t *schedule = &arrival->schedule;
    arrival->index = inbox->records.index - 1;
    arrival->address =
        (wg_address_t){inbox->route_id, {batch->at.epoch, batch->at.offset + arrival->index}};
    arrival->born_ns = shift(batch->ingest_ns, inbox->least_offset_ns);
    if (!wg_schedule_take(arrival->record.extra, schedule) ||
        !translate(inbox, inbox->most_offset_ns, &schedule->not_before) ||
        !translate(inbox, inbox->least_offset_ns, &schedule->expires)) {
        *schedule = wg_schedule_none();
        schedule->expires = (wg_instant_t){inbox->node->loop->boot, -TIME_LIMIT_NS};
    }
}

/* False while the emitter is being asked for its time. */
static bool open_batch(wg_inbox_t *inbox)
{
    const wg_origin_t *origin = &inbox->batch->origin;
    wg_clock_offset_t offset;
    wg_status_t status =
        wg_clock_offset(inbox->node, origin->emitter, origin->clock, &inbox->changed, &offset);
    if (status == WG_UNAVAILABLE && !inbox->closing)
        return false;
    inbox->least_offset_ns = status == WG_OK ? offset.least_ns : WG_NO_TIME;
    inbox->most_offset_ns = status == WG_OK ? offset.most_ns : WG_NO_TIME;
    wg_records_open(&inbox->records, inbox->batch);
    return true;
}

bool wg_inbox_next(wg_inbox_t *inbox, wg_arrival_t *arrival)
{
    for (;;) {
        if (!inbox->batch && !(inbox->batch = wg_reader_next(inbox->reader)))
            return false;
        arrival->batch = inbox->batch;
        bool gap = inbox->batch->gap.cause, fresh = !inbox->opened;
        if (fresh && !gap && !open_batch(inbox))
            return false;
        inbox->opened = true;
        if (gap && fresh)
            return true;
        if (!gap && wg_records_next(&inbox->records, &arrival->record)) {
            describe(inbox, arrival);
            return true;
        }
        wg_batch_release(inbox->batch);
        inbox->batch = NULL;
        inbox->opened = false;
    }
}
