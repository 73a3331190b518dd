/* A record as an expression sees it. */
#pragma once

#include <wiregraph/operator.h>

#include "core/model/columns.h"
#include "core/model/descriptor.h"

/* Of a route whose records bring their own event time: whether this one has none. */
static inline bool wg_record_lacks_time(const wg_record_t *record)
{
    return record->logical_ns == WG_NO_TIME && record->taints & WG_TIME_UNKNOWN;
}

/* As wg_record_time, but WG_NO_TIME for one that has lost the time which its route should give it:
 * that of ingest is on another clock, and could make all that follows late. */
static inline int64_t wg_event_time(const wg_descriptor_t *route, const wg_batch_t *batch,
                                    const wg_record_t *record)
{
    return wg_record_lacks_time(record) && wg_descriptor_is_timed(route)
               ? WG_NO_TIME
               : wg_record_time(batch, record);
}

/* `index` is the record's place in its batch. */
static inline wg_item_t wg_item_of(const wg_batch_t *batch, uint64_t index,
                                   const wg_record_t *record, const wg_value_t *values)
{
    return (wg_item_t){.values = values,
                       .payload = record->payload,
                       .encoded = true,
                       .time_ns = wg_record_time(batch, record),
                       .device_ns = record->device_ns,
                       .ingest_ns = wg_batch_utc(batch),
                       .taints = record->taints,
                       .key = record->key,
                       .extra = record->extra,
                       .producer = wg_text(batch->origin.producer),
                       .node = wg_text(batch->origin.emitter),
                       .sequence = batch->sequence + index};
}
