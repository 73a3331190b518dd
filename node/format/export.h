/* Turns records into text: the reverse of import.h. */
#pragma once

#include "node/format/import.h"
#include "node/format/metadata.h"

/* Set the first three members and zero the rest. */
typedef struct {
    wg_format_t format;
    bool envelope; /* JSON Lines gain an `envelope` object, and CSV its main members as columns. */
    bool terminal; /* Lines and CSV are made safe to show. */

    wg_buffer_t header, row;
    wg_schema_t *schema; /* That `header` was made from. */
} wg_exporter_t;

/* Appends a line for each of the first `limit` records of the batch, and returns their count. CSV
 * gets a header first, and again whenever its columns change. */
uint64_t wg_export(wg_exporter_t *exporter, const wg_descriptor_t *descriptor,
                   const wg_batch_t *batch, uint64_t limit, wg_buffer_t *out);
void wg_exporter_free(wg_exporter_t *exporter);
