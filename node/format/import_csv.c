/* CSV as people save it: finds the separator, the header and the rows. */
#include <ctype.h>
#include <inttypes.h>

#include "node/format/importer.h"

enum { TITLES_MAX = 20 };

static size_t filled_cells(const wg_csv_row_t *row)
{
    size_t count = 0;
    for (size_t i = 0; i < row->cells.count; i++)
        count += wg_trim(row->cells.items[i]).size > 0;
    return count;
}

/* How much the row looks like the header. Without a schema, a title is known by its empty cells. */
static size_t header_score(const wg_importer_t *importer)
{
    const wg_csv_row_t *row = &importer->row;
    if (row->cells.count > WG_COLUMNS_MAX)
        return 0;
    if (!importer->schema)
        return filled_cells(row) > 1 || row->cells.count == 1 ? filled_cells(row) : 0;
    size_t score = 0;
    for (size_t i = 0; i < row->cells.count; i++)
        score += wg_import_field(importer, row->cells.items[i]) >= 0;
    return score;
}

/* What is known of the input after the text in view. */
typedef enum { AFTER_MORE, AFTER_NOTHING, AFTER_LIMIT } after_t;

/* 0 until the row is whole under every separator, so that the cut of the input cannot matter. */
static char best_separator(wg_importer_t *importer, wg_bytes_t input, after_t after)
{
    if (importer->spec.separator)
        return importer->spec.separator;
    char best = ',';
    size_t best_score = 0;
    for (const char *separator = ",;\t|"; *separator; separator++) {
        wg_csv_result_t result =
            wg_csv_read(&importer->row, input, *separator, after == AFTER_NOTHING);
        if (result == WG_CSV_MORE && after == AFTER_MORE)
            return 0;
        if (result != WG_CSV_ROW)
            continue;
        /* Under another separator, too many columns would pass for one. */
        if (importer->row.cells.count > WG_COLUMNS_MAX)
            return *separator;
        size_t score = header_score(importer) * WG_COLUMNS_MAX +
                       WG_MIN(importer->row.cells.count, WG_COLUMNS_MAX - 1);
        if (score > best_score) {
            best = *separator;
            best_score = score;
        }
    }
    return best;
}

static wg_status_t check_names(const wg_importer_t *importer, wg_error_t *error)
{
    const wg_bytes_t *names = importer->names.cells.items;
    for (size_t i = 0; i < importer->names.cells.count; i++) {
        for (size_t k = 0; k < i; k++) {
            if (wg_trim(names[i]).size && wg_bytes_equal(wg_trim(names[i]), wg_trim(names[k])))
                return wg_fail(error, WG_INVALID, "two columns are named '%.*s'",
                               WG_SHOWN(names[i]));
        }
    }
    return WG_OK;
}

static wg_status_t bind_columns(wg_importer_t *importer, wg_error_t *error)
{
    const wg_schema_t *schema = importer->schema;
    const wg_bytes_t *names = importer->names.cells.items, *source[WG_FIELDS_MAX] = {0};
    for (size_t i = 0; i < importer->names.cells.count; i++) {
        int field = wg_import_field(importer, names[i]);
        WG_PUSH(importer->fields, field);
        if (field >= 0 && source[field])
            return wg_fail(
                error, WG_INVALID, "columns '%.*s' and '%.*s' both fit field %s; choose with --map",
                WG_SHOWN(*source[field]), WG_SHOWN(names[i]), schema->fields[field].name);
        if (field >= 0)
            source[field] = &names[i];
    }
    for (size_t i = 0; i < schema->count; i++) {
        if (!source[i] && importer->mapped[i].data)
            return wg_fail(error, WG_INVALID, "the header has no column '%.*s' to map to field %s",
                           WG_SHOWN(importer->mapped[i]), schema->fields[i].name);
        if (!source[i] && !importer->spec.partial)
            return wg_fail(error, WG_INVALID,
                           "the header has no column for field %s; name one with --map 'COLUMN=%s'",
                           schema->fields[i].name, schema->fields[i].name);
    }
    for (size_t i = 0; i < importer->fields.count; i++) {
        if (importer->fields.items[i] < 0 && wg_trim(names[i]).size)
            wg_import_note(importer, "column '%.*s' is left out: schema %s has no such field",
                           WG_SHOWN(names[i]), schema->name);
    }
    return WG_OK;
}

static wg_status_t no_header(const wg_importer_t *importer, wg_error_t *error)
{
    if (!importer->schema)
        return wg_fail(error, WG_INVALID,
                       "found no header of up to %d columns, after at most %d title rows",
                       WG_COLUMNS_MAX, TITLES_MAX);
    for (size_t i = 0; i < importer->schema->count; i++) {
        if (importer->mapped[i].data)
            return wg_fail(error, WG_INVALID, "the header has no column '%.*s' to map to field %s",
                           WG_SHOWN(importer->mapped[i]), importer->schema->fields[i].name);
    }
    const char *name = importer->schema->fields[0].name;
    return wg_fail(error, WG_INVALID,
                   "found no header that names a field such as %s, after at most %d title rows; "
                   "add one, or name its columns with --map 'COLUMN=%s'",
                   name, TITLES_MAX, name);
}

static bool starts_as_number(wg_bytes_t cell)
{
    cell = wg_trim(cell);
    size_t sign = cell.size > 1 && (cell.data[0] == '-' || cell.data[0] == '+');
    return cell.size && isdigit(cell.data[sign]);
}

static bool has_number(const wg_csv_row_t *row)
{
    for (size_t i = 0; i < row->cells.count; i++) {
        if (starts_as_number(row->cells.items[i]))
            return true;
    }
    return false;
}

static bool is_number(wg_bytes_t cell)
{
    cell = wg_trim(cell);
    for (size_t i = 1; i < cell.size; i++) {
        if (!isdigit(cell.data[i]) && (!cell.data[i] || !strchr(".eE+-", cell.data[i])))
            return false;
    }
    return starts_as_number(cell);
}

typedef enum { ROLE_HEADER, ROLE_TITLE, ROLE_UNCLEAR, ROLE_UNKNOWN_YET } role_t;

/* Without a schema, a row of one cell is a title if a wider table follows in `rest`. So that a live
 * column is not held back, two numbers in a row settle that none does. Overwrites the importer's
 * row. */
static role_t role_of_lone_cell(wg_importer_t *importer, wg_bytes_t rest, after_t after)
{
    wg_csv_row_t *row = &importer->row;
    char given = importer->spec.separator, likely = 0; /* The separator of a likely header. */
    size_t seen = 0, numbers = 0;
    while (seen <= TITLES_MAX && rest.size) {
        char separator = (char)(likely ? likely : best_separator(importer, rest, after));
        wg_csv_result_t result =
            separator ? wg_csv_read(row, rest, separator, after == AFTER_NOTHING) : WG_CSV_MORE;
        if (result == WG_CSV_MORE || result == WG_CSV_OPEN_QUOTE)
            break;
        size_t filled = filled_cells(row);
        if (likely && filled && row->cells.count > 1)
            return given || likely == ',' || has_number(row) ? ROLE_TITLE : ROLE_UNCLEAR;
        if (likely && filled) { /* It may be a header itself, under another separator. */
            likely = 0;
            continue;
        }
        if (filled)
            numbers = is_number(row->cells.items[0]) ? numbers + 1 : 0;
        if (numbers == 2 || (filled > 1 && starts_as_number(row->cells.items[0])))
            return ROLE_HEADER;
        if (filled > 1)
            likely = separator;
        seen += filled > 0;
        rest = wg_bytes(rest.data + row->size, rest.size - row->size);
    }
    if (after == AFTER_MORE && seen <= TITLES_MAX)
        return ROLE_UNKNOWN_YET;
    return !likely ? ROLE_HEADER : given ? ROLE_TITLE : ROLE_UNCLEAR;
}

/* Of the row just read from the start of `text`, which is read again if need be. */
static role_t role_of_row(wg_importer_t *importer, wg_bytes_t text, char separator, after_t after)
{
    size_t size = importer->row.size;
    if (header_score(importer) == 0 || (size > 4 && !memcmp(text.data, "sep=", 4)))
        return ROLE_TITLE;
    if (importer->schema || importer->row.cells.count > 1)
        return ROLE_HEADER;
    role_t role = role_of_lone_cell(importer, wg_bytes(text.data + size, text.size - size), after);
    wg_csv_read(&importer->row, text, separator, after == AFTER_NOTHING);
    return role;
}

static wg_status_t read_title_or_header(wg_importer_t *importer, role_t role, wg_bytes_t text,
                                        char separator, wg_error_t *error)
{
    if (role == ROLE_UNCLEAR)
        return wg_fail(error, WG_INVALID,
                       "line %" PRIu64 " may be a title or the header of a single column; give "
                       "--separator, or quote the cells of that column",
                       importer->line);
    if (role == ROLE_TITLE)
        return ++importer->titles > TITLES_MAX ? no_header(importer, error) : WG_OK;
    importer->spec.separator = separator;
    importer->spaced = memmem(text.data, text.size, (char[]){separator, ' '}, 2) != NULL;
    wg_buffer_append(&importer->header, text.data, text.size);
    wg_csv_read(&importer->names, wg_buffer_bytes(&importer->header), separator, true);
    if ((importer->schema ? bind_columns(importer, error) : check_names(importer, error)) != WG_OK)
        return wg_error_wrap(error, WG_INVALID, "line %" PRIu64, importer->line);
    if (importer->titles)
        wg_import_note(importer, "the header is on line %" PRIu64 "; what is above it is left out",
                       importer->line);
    return WG_OK;
}

/* Blank, or the header again, as where files were joined. */
static bool says_nothing(const wg_importer_t *importer, wg_bytes_t text)
{
    text = wg_trim(text);
    if (importer->names.cells.count == 1) /* Then "" is a value, and so is the column's name. */
        return text.size == 0;
    return filled_cells(&importer->row) == 0 ||
           wg_bytes_equal(text, wg_trim(wg_buffer_bytes(&importer->header)));
}

wg_import_result_t wg_import_csv(wg_importer_t *importer, wg_bytes_t *input, bool last,
                                 wg_error_t *error)
{
    while (input->size) {
        wg_bytes_t text = wg_bytes(input->data, WG_MIN(input->size, WG_ROW_MAX_BYTES));
        bool whole = text.size == input->size, in_body = importer->header.size > 0;
        after_t after = !whole ? AFTER_LIMIT : last ? AFTER_NOTHING : AFTER_MORE;
        char separator = best_separator(importer, text, after);
        if (!separator)
            return WG_IMPORT_MORE;
        wg_csv_result_t result =
            wg_csv_read(&importer->row, text, separator, after == AFTER_NOTHING);
        if (result == WG_CSV_MORE && whole)
            return WG_IMPORT_MORE;
        if (result == WG_CSV_MORE || result == WG_CSV_OPEN_QUOTE) {
            wg_fail(error, WG_INVALID, "line %" PRIu64 ": %s", importer->line,
                    whole
                        ? "a quote is never closed"
                        : "the row is longer than the limit of 1 MiB, or a quote is never closed");
            return WG_IMPORT_FAILED;
        }
        role_t role = in_body ? ROLE_HEADER : role_of_row(importer, text, separator, after);
        if (role == ROLE_UNKNOWN_YET)
            return WG_IMPORT_MORE;
        text.size = importer->row.size;
        *input = wg_bytes(input->data + text.size, input->size - text.size);
        bool skipped = says_nothing(importer, text);
        wg_status_t status = WG_OK;
        if (in_body && result == WG_CSV_STRAY_TEXT)
            status =
                wg_fail(error, WG_INVALID,
                        "line %" PRIu64 ": text follows a closing quote; write a quote as \"\"",
                        importer->line);
        else if (!skipped)
            status = in_body ? wg_import_csv_row(importer, error)
                             : read_title_or_header(importer, role, text, separator, error);
        importer->line += importer->row.lines;
        if (status != WG_OK)
            return in_body ? WG_IMPORT_BAD_ROW : WG_IMPORT_FAILED;
        if (in_body && !skipped)
            return WG_IMPORT_RECORD;
    }
    if (!last || importer->header.size || !importer->titles)
        return WG_IMPORT_MORE;
    no_header(importer, error);
    return WG_IMPORT_FAILED;
}
