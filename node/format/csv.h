/* Rows and cells of CSV (RFC 4180), with any separator and any line ends. */
#pragma once

#include "core/base/buffer.h"

/* Zero is ready for use. */
typedef struct {
    WG_VECTOR(wg_bytes_t) cells; /* Valid until the next row is read or the input changes. */
    size_t size;                 /* Of the row in the input, with its line end. */
    uint64_t lines;              /* That it spans. */
    wg_buffer_t unquoted;
} wg_csv_row_t;

typedef enum {
    WG_CSV_ROW,
    WG_CSV_MORE,       /* The row is not whole yet. */
    WG_CSV_OPEN_QUOTE, /* The input ends inside quotes. */
    WG_CSV_STRAY_TEXT, /* A row, but text follows a closing quote. */
} wg_csv_result_t;

/* Reads the row that starts `input`. With `last`, nothing follows the input. */
wg_csv_result_t wg_csv_read(wg_csv_row_t *row, wg_bytes_t input, char separator, bool last);
void wg_csv_trim_unquoted(wg_csv_row_t *row);
void wg_csv_row_free(wg_csv_row_t *row);

/* Appends a cell of text, quoted if need be. What a spreadsheet would run as a formula gets an
 * apostrophe before it, which wg_csv_text removes. */
void wg_csv_write_text(wg_bytes_t text, wg_buffer_t *out);
wg_bytes_t wg_csv_text(wg_bytes_t cell);

/* Without spaces, tabs and line ends at either end. */
wg_bytes_t wg_trim(wg_bytes_t text);
