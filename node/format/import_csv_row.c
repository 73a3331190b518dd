/* From the cells of a row to a payload, reading numbers as they are spelled. */
#include <ctype.h>
#include <inttypes.h>

#include "node/format/escape.h"
#include "node/format/importer.h"
#include "node/format/json.h"

enum { NUMBER_MAX = 64 };

/* Whether the mark at `at` could be setting off thousands, as in 1,234. */
static bool could_group(wg_bytes_t number, size_t at)
{
    size_t sign = number.data[0] == '-' || number.data[0] == '+';
    return at > sign && at <= sign + 3 && number.data[sign] != '0' && number.size == at + 4 &&
           isdigit(number.data[at + 2]) && isdigit(number.data[at + 3]);
}

/* Gives a number a decimal point, in `copy` if it must change. */
static wg_status_t settle_decimal(wg_importer_t *importer, wg_bytes_t *number,
                                  uint8_t copy[NUMBER_MAX], wg_error_t *error)
{
    const uint8_t *comma = memchr(number->data, ',', number->size);
    const uint8_t *point = memchr(number->data, '.', number->size);
    if ((!comma && !point) || (comma && point) || number->size > NUMBER_MAX)
        return WG_OK;
    wg_decimal_t shown = comma ? WG_DECIMAL_COMMA : WG_DECIMAL_POINT;
    size_t at = (size_t)((comma ? comma : point) - number->data);
    bool doubtful = could_group(*number, at);
    if (importer->decimal != shown &&
        (importer->spec.decimal || (doubtful && (comma || importer->decimal))))
        return wg_fail(error, WG_INVALID,
                       "the %s in '%.*s' may set off thousands; remove it, or give --decimal %s",
                       comma ? "comma" : "point", WG_SHOWN(*number), comma ? "comma" : "point");
    if (!doubtful)
        importer->decimal = shown;
    if (comma && !memchr(comma + 1, ',', number->size - at - 1)) {
        memcpy(copy, number->data, number->size);
        copy[at] = '.';
        number->data = copy;
    }
    return WG_OK;
}

static wg_status_t read_cell(wg_importer_t *importer, int field, wg_bytes_t cell, wg_error_t *error)
{
    uint8_t copy[NUMBER_MAX];
    wg_type_t type = importer->schema->fields[field].type;
    if (type == WG_TYPE_F32 || type == WG_TYPE_F64) {
        cell = wg_trim(cell);
        WG_TRY(settle_decimal(importer, &cell, copy, error));
    } else if (type == WG_TYPE_STRING || type == WG_TYPE_BYTES) {
        cell = wg_csv_text(cell);
    }
    return wg_import_value(importer, field, cell, error);
}

static wg_status_t read_fields(wg_importer_t *importer, size_t count, wg_error_t *error)
{
    memset(importer->filled, 0, sizeof importer->filled);
    for (size_t i = 0; i < count; i++) {
        int field = importer->fields.items[i];
        if (field >= 0 && read_cell(importer, field, importer->row.cells.items[i], error) != WG_OK)
            return wg_error_wrap(error, WG_INVALID, "line %" PRIu64 ", field %s (column %zu)",
                                 importer->line, importer->schema->fields[field].name, i + 1);
    }
    return wg_import_finish(importer, error);
}

static bool is_json_number(wg_bytes_t text)
{
    json_t *value = json_loadb((const char *)text.data, text.size, JSON_DECODE_ANY, NULL);
    bool number = json_is_number(value) && wg_trim(text).size == text.size;
    json_decref(value);
    return number;
}

static wg_status_t read_as_object(wg_importer_t *importer, size_t count, wg_error_t *error)
{
    wg_buffer_t *out = &importer->payload;
    out->size = 0;
    wg_buffer_byte(out, '{');
    for (size_t i = 0; i < count; i++) {
        wg_bytes_t name = wg_trim(importer->names.cells.items[i]);
        wg_bytes_t cell = importer->row.cells.items[i];
        if (name.size == 0 && cell.size == 0)
            continue;
        if (!wg_utf8_valid(cell) || !wg_utf8_valid(name) || name.size == 0)
            return wg_fail(error, WG_INVALID, "line %" PRIu64 ", column %zu: %s", importer->line,
                           i + 1,
                           name.size ? "the text is not UTF-8; save the file as UTF-8"
                                     : "the header gives it no name");
        if (out->size > 1)
            wg_buffer_byte(out, ',');
        wg_escape_json(wg_csv_text(name), out);
        wg_buffer_byte(out, ':');
        if (is_json_number(cell))
            wg_buffer_append(out, cell.data, cell.size);
        else
            wg_escape_json(wg_csv_text(cell), out);
    }
    wg_buffer_byte(out, '}');
    if (out->size > WG_RECORD_MAX_BYTES)
        return wg_fail(error, WG_INVALID, "line %" PRIu64 " is too long", importer->line);
    return WG_OK;
}

wg_status_t wg_import_csv_row(wg_importer_t *importer, wg_error_t *error)
{
    if (importer->spaced)
        wg_csv_trim_unquoted(&importer->row);
    const wg_bytes_t *cells = importer->row.cells.items, *names = importer->names.cells.items;
    size_t count = importer->row.cells.count, columns = importer->names.cells.count;
    while (count > columns && wg_trim(cells[count - 1]).size == 0)
        count--;
    if (count > columns)
        return wg_fail(error, WG_INVALID,
                       "line %" PRIu64 " has %zu cells where the header has %zu; quote a cell that "
                       "holds the separator",
                       importer->line, count, columns);
    if (count < columns && wg_trim(names[count]).size && !importer->spec.partial)
        return wg_fail(error, WG_INVALID, "line %" PRIu64 " ends before its field %.*s",
                       importer->line, WG_SHOWN(names[count]));
    return importer->schema ? read_fields(importer, count, error)
                            : read_as_object(importer, count, error);
}
