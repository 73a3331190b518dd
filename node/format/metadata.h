/* A record's id and envelope, as text and JSON. */
#pragma once

#include "core/model/columns.h"
#include "core/model/descriptor.h"
#include "node/format/json.h"

typedef struct {
    char text[56];
} wg_id_text_t;

/* The route's id and the epoch in hexadecimal, then the offset: "9f…-41…-1207". */
wg_id_text_t wg_id_text(wg_address_t address);
bool wg_id_parse(const char *text, wg_address_t *address);
/* Appends a trace, causality or correlation id as `wiregraph trace` takes it. */
void wg_name_format(wg_bytes_t name, wg_buffer_t *out);

/* Sets the envelope of record `index` of the batch as members of `object`. */
void wg_metadata_set(json_t *object, const wg_descriptor_t *descriptor, const wg_batch_t *batch,
                     uint64_t index, const wg_record_t *record);
/* The same for a gap record. */
void wg_metadata_set_gap(json_t *object, const wg_descriptor_t *descriptor, const wg_batch_t *gap);
/* Such as "12 records missing at offset 40: they were past the route's retention (evicted)". */
void wg_gap_describe(const wg_batch_t *gap, wg_buffer_t *out);
