/* Writes one route as an indexed MCAP file, front to back, so that it can go down a pipe. Payloads
 * are Protobuf messages of the route's schema; raw ones are wrapped as `wiregraph.Bytes`. */
#pragma once

#include "core/model/descriptor.h"

typedef struct wg_mcap wg_mcap_t;

wg_mcap_t *wg_mcap_create(void);
/* Adds up to `limit` records of the batch and returns their count. Whole chunks go to `out`. */
uint64_t wg_mcap_add(wg_mcap_t *mcap, const wg_descriptor_t *descriptor, const wg_batch_t *batch,
                     uint64_t limit, wg_buffer_t *out);
/* Appends the last chunk and the summary. */
void wg_mcap_finish(wg_mcap_t *mcap, wg_buffer_t *out);
/* Accepts NULL. */
void wg_mcap_destroy(wg_mcap_t *mcap);
