#include "node/host/table.h"

#include <ctype.h>
#include <stdio.h>

#include "node/format/escape.h"
#include "node/format/json.h"

static void format_members(const json_t *value, wg_buffer_t *out)
{
    const char *key, *gap = "";
    json_t *member;
    size_t index;
    json_array_foreach (value, index, member) {
        wg_buffer_printf(out, "%s", index ? ", " : "");
        wg_cell_format(member, WG_CELL_PLAIN, out);
    }
    json_object_foreach ((json_t *)value, key, member) {
        wg_buffer_printf(out, "%s", gap);
        wg_escape_terminal(wg_text(key), out);
        wg_buffer_byte(out, '=');
        wg_cell_format(member, WG_CELL_PLAIN, out);
        gap = " ";
    }
}

void wg_cell_format(const json_t *value, wg_cell_kind_t cell, wg_buffer_t *out)
{
    size_t before = out->size;
    if (json_is_string(value))
        wg_escape_terminal(wg_bytes(json_string_value(value), json_string_length(value)), out);
    else if (json_is_boolean(value))
        wg_buffer_printf(out, "%s", json_is_true(value) ? "yes" : "no");
    else if (json_is_integer(value) && cell == WG_CELL_BYTES && json_integer_value(value) >= 0)
        wg_buffer_printf(out, "%s", wg_size_text((uint64_t)json_integer_value(value)).text);
    else if (json_is_integer(value) && cell == WG_CELL_DURATION)
        wg_buffer_printf(out, "%s", wg_duration_text(json_integer_value(value)).text);
    else if (json_is_number(value))
        wg_json_write(value, out);
    else
        format_members(value, out);
    if (out->size == before)
        wg_buffer_byte(out, '-');
}

static size_t characters(const wg_buffer_t *text, size_t from)
{
    size_t count = 0;
    for (size_t i = from; i < text->size; i++)
        count += (text->data[i] & 0xc0) != 0x80;
    return count;
}

/* A NULL row is the heading. */
static size_t format_cell(const wg_column_t *column, const json_t *row, wg_buffer_t *out)
{
    size_t before = out->size;
    if (row) {
        wg_cell_format(json_object_get(row, column->key), column->cell, out);
    } else {
        for (const char *c = column->title ? column->title : column->key; *c; c++)
            wg_buffer_byte(out, (uint8_t)(*c == '_' ? ' ' : toupper((unsigned char)*c)));
    }
    return characters(out, before);
}

/* 0 if no row has it. */
static size_t column_width(const wg_column_t *column, const json_t *rows)
{
    wg_buffer_t scratch = {0};
    size_t width = format_cell(column, NULL, &scratch), index;
    bool used = json_array_size(rows) == 0;
    const json_t *row;
    json_array_foreach (rows, index, row) {
        scratch.size = 0;
        size_t cell = format_cell(column, row, &scratch);
        width = WG_MAX(width, cell);
        used |= strcmp(wg_buffer_text(&scratch), "-") != 0 ||
                json_is_null(json_object_get(row, column->key));
    }
    wg_buffer_free(&scratch);
    return used ? width : 0;
}

void wg_table_format(const wg_column_t *columns, const json_t *rows, wg_buffer_t *out)
{
    WG_VECTOR(size_t) widths = {0};
    for (const wg_column_t *column = columns; column->key; column++)
        WG_PUSH(widths, column_width(column, rows));
    for (size_t line = 0; line <= json_array_size(rows); line++) {
        const json_t *row = line ? json_array_get(rows, line - 1) : NULL;
        size_t padding = 0;
        for (size_t i = 0; i < widths.count; i++) {
            if (widths.items[i] == 0)
                continue;
            wg_buffer_printf(out, "%*s", (int)padding, "");
            padding = widths.items[i] + 2 - format_cell(&columns[i], row, out);
        }
        wg_buffer_byte(out, '\n');
    }
    free(widths.items);
}

void wg_table_print(const wg_arguments_t *arguments, const wg_column_t *columns, const json_t *rows)
{
    wg_buffer_t text = {0};
    if (wg_flag(arguments, "json")) {
        for (size_t i = 0; i < json_array_size(rows); i++) {
            wg_json_write(json_array_get(rows, i), &text);
            wg_buffer_byte(&text, '\n');
        }
    } else {
        wg_table_format(columns, rows, &text);
    }
    fputs(wg_buffer_text(&text), stdout);
    wg_buffer_free(&text);
}
