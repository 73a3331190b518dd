/* What the readers of import.h share. */
#pragma once

#include "core/base/map.h"
#include "node/format/csv.h"
#include "node/format/import.h"

enum { WG_COLUMNS_MAX = 1024 };

/* The arguments of "%.*s" for the start of a user's text. */
#define WG_SHOWN(text) (int)WG_MIN((text).size, 80), (const char *)(text).data

struct wg_importer {
    wg_import_spec_t spec;
    wg_schema_t *schema;
    uint64_t line; /* Of the row being read, counted from 1. */
    bool begun;
    wg_bytes_t mapped[WG_FIELDS_MAX]; /* The column that a mapping gives each field. */

    wg_value_t values[WG_FIELDS_MAX];
    bool filled[WG_FIELDS_MAX];
    wg_buffer_t decoded[WG_FIELDS_MAX]; /* Of fields of type bytes. */
    wg_buffer_t payload;
    wg_map_t keys; /* The keys of JSON Lines that have been seen, to their wg_field_t. */

    wg_csv_row_t row;
    wg_buffer_t header;    /* As it stood in the input; empty until it is found. */
    wg_csv_row_t names;    /* Its cells. */
    WG_VECTOR(int) fields; /* Of each column, or -1. */
    uint64_t titles;       /* Rows before it. */
    bool spaced;           /* A space follows its separators, so it is no part of a cell. */
    wg_decimal_t decimal;  /* As told, or as the numbers so far have shown. */
};

/* The field that a column or key fills, or -1. */
int wg_import_field(const wg_importer_t *importer, wg_bytes_t name);
/* Sets a field of the row being read from its text. */
WG_NODISCARD wg_status_t wg_import_value(wg_importer_t *importer, int field, wg_bytes_t text,
                                         wg_error_t *error);
/* Encodes the fields that were set into `payload`. */
WG_NODISCARD wg_status_t wg_import_finish(wg_importer_t *importer, wg_error_t *error);
void wg_import_note(const wg_importer_t *importer, const char *format, ...) WG_PRINTF(2);

wg_import_result_t wg_import_csv(wg_importer_t *importer, wg_bytes_t *input, bool last,
                                 wg_error_t *error);
/* Makes `payload` of `row`, once the header is known. */
WG_NODISCARD wg_status_t wg_import_csv_row(wg_importer_t *importer, wg_error_t *error);
