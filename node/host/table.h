/* Prints rows of JSON objects: as a table for people, or as JSON Lines with --json. */
#pragma once

#include <jansson.h>

#include "node/host/command.h"

typedef enum {
    WG_CELL_PLAIN = 0, /* Lists are joined with commas, and objects read `a=1 b=2`. */
    WG_CELL_BYTES,     /* A number, shown as a size. */
    WG_CELL_DURATION,  /* Nanoseconds. */
} wg_cell_kind_t;

typedef struct {
    const char *key;
    const char *title; /* NULL for the key in capitals. */
    wg_cell_kind_t cell;
} wg_column_t;

/* `rows` is an array and `columns` end with {0}. A column that no row fills is left out. JSON Lines
 * have every key of a row, in a column or not. */
void wg_table_print(const wg_arguments_t *arguments, const wg_column_t *columns,
                    const json_t *rows);
/* Appends the table, safe for a terminal. */
void wg_table_format(const wg_column_t *columns, const json_t *rows, wg_buffer_t *out);
/* Appends one value as a cell shows it. */
void wg_cell_format(const json_t *value, wg_cell_kind_t cell, wg_buffer_t *out);
