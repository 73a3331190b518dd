/* A record's `extra`: the `RecordExtra` message of envelope.proto, read in place. To add a field,
 * append it; of two with one number, the later counts. */
#pragma once

#include "core/base/varint.h"
#include "core/model/batch.h"

typedef enum {
    WG_EXTRA_LINK_SEQUENCE = 1,
    WG_EXTRA_CAUSALITY = 2,
    WG_EXTRA_CORRELATION = 3,
    WG_EXTRA_TRACE = 4,
    WG_EXTRA_CONTROL_EPOCH = 5,
    WG_EXTRA_GUARD = 6, /* See proto/guard_codec.h. */
    WG_EXTRA_PAYLOAD_REF = 7,
    WG_EXTRA_QOS_CLASS = 8,
    WG_EXTRA_SECURITY_LABEL = 9,
    WG_EXTRA_IDEMPOTENCY_KEY = 20,
    WG_EXTRA_EXPECTED_VERSION = 21,
    WG_EXTRA_VERSION = 22,
    WG_EXTRA_PRIORITY = 23,
} wg_extra_field_t;

/* Empty if absent. */
wg_bytes_t wg_extra_bytes(wg_bytes_t extra, wg_extra_field_t field);
/* False if absent. */
bool wg_extra_number(wg_bytes_t extra, wg_extra_field_t field, uint64_t *value);

/* Appends a number, even 0. Bytes go in with wg_pb_bytes. */
void wg_extra_put_number(wg_buffer_t *extra, wg_extra_field_t field, uint64_t value);
/* Appends every field of `from` but that one. */
void wg_extra_copy_without(wg_buffer_t *extra, wg_bytes_t from, wg_extra_field_t field);
