/* Turns text into payloads: lines, JSON Lines or CSV, in pieces of any size.
 *
 * With a schema, rows become its messages. A column or key fills the field of the same name,
 * ignoring letter case, punctuation and a unit in brackets. Without one, a line or JSON line is
 * its own payload, and a CSV row becomes a JSON object. */
#pragma once

#include "core/model/batch.h"
#include "core/schema/schema.h"

/* Of a row of JSON Lines or CSV. A line may be as long as a record. */
enum { WG_ROW_MAX_BYTES = 1 << 20 };

typedef enum { WG_FORMAT_LINES, WG_FORMAT_JSONL, WG_FORMAT_CSV } wg_format_t;
/* By number, ending with NULL. */
extern const char *const wg_format_names[];

typedef enum { WG_DECIMAL_EITHER = 0, WG_DECIMAL_POINT, WG_DECIMAL_COMMA } wg_decimal_t;

typedef struct {
    wg_format_t format;
    const wg_schema_t *schema; /* Retained; NULL for raw bytes. */
    /* Each is "COLUMN=FIELD"; the list ends with NULL and may be NULL. Borrowed. */
    const char *const *mappings;
    bool partial;   /* A field without a value is zero, not a fault. */
    char separator; /* 0 finds it among comma, semicolon, tab and bar. */
    wg_decimal_t decimal;
    /* Optional: told of a column or a title row that is left out. */
    void (*note)(void *context, const char *message);
    void *context;
} wg_import_spec_t;

typedef struct wg_importer wg_importer_t;

WG_NODISCARD wg_status_t wg_importer_create(const wg_import_spec_t *spec, wg_importer_t **out,
                                            wg_error_t *error);
/* Accepts NULL. */
void wg_importer_destroy(wg_importer_t *importer);

typedef enum {
    WG_IMPORT_RECORD,
    WG_IMPORT_MORE,    /* Call again with what is left of the input and more after it. */
    WG_IMPORT_BAD_ROW, /* `error` names the line and field. The row is consumed. */
    WG_IMPORT_FAILED,  /* Nothing more can be read. */
} wg_import_result_t;

/* Consumes rows from `input` up to the next record. `payload` is valid until the next call, while
 * the input stays. With `last`, nothing follows the input, and WG_IMPORT_MORE is the end. */
wg_import_result_t wg_importer_next(wg_importer_t *importer, wg_bytes_t *input, bool last,
                                    wg_bytes_t *payload, wg_error_t *error);
