#include "node/format/csv.h"

static bool is_space(uint8_t c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

wg_bytes_t wg_trim(wg_bytes_t text)
{
    while (text.size && is_space(text.data[0]))
        text = wg_bytes(text.data + 1, text.size - 1);
    while (text.size && is_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

/* From after the opening quote to after the closing one; NULL if there is none. */
static const uint8_t *read_quoted(wg_csv_row_t *row, const uint8_t *at, const uint8_t *end)
{
    uint8_t *cell = row->unquoted.data + row->unquoted.size;
    for (size_t size = 0; at < end; at++) {
        if (*at == '"' && (++at == end || *at != '"')) {
            WG_PUSH(row->cells, wg_bytes(cell, size));
            row->unquoted.size += size;
            return at;
        }
        row->lines += *at == '\n';
        cell[size++] = *at;
    }
    return NULL;
}

wg_csv_result_t wg_csv_read(wg_csv_row_t *row, wg_bytes_t input, char separator, bool last)
{
    const uint8_t *at = input.data, *end = at + input.size;
    wg_csv_result_t result = WG_CSV_ROW;
    row->cells.count = row->unquoted.size = 0;
    row->lines = 1;
    /* Room for everything at once, so that cells do not move. */
    wg_buffer_reserve(&row->unquoted, input.size);
    for (;; at++) {
        const uint8_t *start = at;
        while (at < end && *at == ' ')
            at++;
        bool quoted = at < end && *at == '"';
        if (quoted) {
            start = at = read_quoted(row, at + 1, end);
            if (!at)
                return last ? WG_CSV_OPEN_QUOTE : WG_CSV_MORE;
        }
        while (at < end && *at != (uint8_t)separator && *at != '\n' && *at != '\r')
            at++;
        wg_bytes_t rest = wg_bytes(start, (size_t)(at - start));
        if (!quoted)
            WG_PUSH(row->cells, rest);
        else if (wg_trim(rest).size)
            result = WG_CSV_STRAY_TEXT;
        if (at == end || *at != (uint8_t)separator)
            break;
    }
    /* A file that was converted twice ends its lines with CR CR LF. */
    const uint8_t *after = at;
    while (after < end && after < at + 2 && *after == '\r')
        after++;
    if (!last && after == end)
        return WG_CSV_MORE;
    at = after < end && *after == '\n' ? after + 1 : at + (at < end);
    row->size = (size_t)(at - input.data);
    return result;
}

void wg_csv_trim_unquoted(wg_csv_row_t *row)
{
    for (wg_bytes_t *cell = row->cells.items; cell < row->cells.items + row->cells.count; cell++) {
        if ((uintptr_t)cell->data - (uintptr_t)row->unquoted.data >= row->unquoted.capacity)
            *cell = wg_trim(*cell);
    }
}

void wg_csv_row_free(wg_csv_row_t *row)
{
    free(row->cells.items);
    wg_buffer_free(&row->unquoted);
}

/* Apostrophes are looked past, so that text which has its own comes back whole. */
static bool like_a_formula(wg_bytes_t text)
{
    size_t at = 0;
    while (at < text.size && text.data[at] == '\'')
        at++;
    return at < text.size && text.data[at] && strchr("=+-@\t\r", text.data[at]);
}

wg_bytes_t wg_csv_text(wg_bytes_t cell)
{
    return like_a_formula(cell) && cell.data[0] == '\'' ? wg_bytes(cell.data + 1, cell.size - 1)
                                                        : cell;
}

void wg_csv_write_text(wg_bytes_t text, wg_buffer_t *out)
{
    bool quoted = text.size == 0 || wg_trim(text).size != text.size;
    for (size_t i = 0; i < text.size && !quoted; i++)
        quoted = text.data[i] && strchr("\",;\t\r\n", text.data[i]);
    if (quoted)
        wg_buffer_byte(out, '"');
    if (like_a_formula(text))
        wg_buffer_byte(out, '\'');
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '"')
            wg_buffer_byte(out, '"');
        wg_buffer_byte(out, text.data[i]);
    }
    if (quoted)
        wg_buffer_byte(out, '"');
}
