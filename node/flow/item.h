/* A record as an expression sees it. */
#pragma once

#include <wiregraph/operator.h>

#include "core/model/columns.h"

/* Of a route whose records bring their own event time: whether this one has none. */
static inline bool wg_record_lacks_time(const wg_record_t *record)
{
    return record->logical_ns == WG_NO_TIME && record->taints & WG_TIME_UNKNOWN;
}

static inline wg_item_t wg_item_of(const wg_batch_t *batch, const wg_record_t *record,
                                   const wg_value_t *values)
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
                       .node = wg_text(batch->origin.emitter)};
}
