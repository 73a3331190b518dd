/* A record or a gap as a program is shown it, by a receiver or a taker. */
#pragma once

#include "connection.h"
#include "core/model/columns.h"

typedef struct {
    wg_schema_t *schema; /* Owned; NULL for a port without fields. */
    wg_batch_t *batch;   /* Owned. */
    wg_records_t records;
    wg_record_t record;
    wg_received_t received;
    wg_buffer_t opened;
    wg_value_t values[WG_FIELDS_MAX];
} wg_view_t;

/* Takes a batch, a gap or NULL in place of the last. A gap is in `received` at once. */
void wg_view_begin(wg_view_t *view, wg_batch_t *batch);
/* Shows `record`, which wg_records_next has just read. */
WG_NODISCARD wg_status_t wg_view_show(wg_view_t *view, const wg_received_t **out,
                                      wg_error_t *error);
WG_NODISCARD wg_status_t wg_view_open_payload(wg_view_t *view, wg_connection_t *connection,
                                              wg_bytes_t *out, wg_error_t *error);
void wg_view_clear(wg_view_t *view);
