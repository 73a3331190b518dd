#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "core/base/text.h"
#include "node/format/escape.h"
#include "node/format/importer.h"
#include "node/format/json.h"

const char *const wg_format_names[] = {"lines", "jsonl", "csv", NULL};

static int find_field(const wg_schema_t *schema, wg_bytes_t name)
{
    for (size_t i = 0; i < schema->count; i++) {
        if (wg_bytes_equal(wg_text(schema->fields[i].name), name))
            return (int)i;
    }
    return -1;
}

static wg_status_t add_mapping(wg_importer_t *importer, const char *text, wg_error_t *error)
{
    const char *equals = strrchr(text, '=');
    if (!equals || !importer->schema)
        return wg_fail(error, WG_INVALID, "cannot map '%s': %s", text,
                       equals ? "the route has no schema" : "write COLUMN=FIELD");
    wg_bytes_t column = wg_bytes(text, (size_t)(equals - text));
    int field = find_field(importer->schema, wg_trim(wg_text(equals + 1)));
    if (field < 0) { /* FIELD=COLUMN can only mean the same. */
        column = wg_text(strchr(text, '=') + 1);
        field = find_field(importer->schema, wg_trim(wg_bytes(text, strcspn(text, "="))));
    }
    if (field < 0)
        return wg_fail(error, WG_INVALID, "cannot map '%s': schema %s has no field '%s'", text,
                       importer->schema->name, equals + 1);
    if (importer->mapped[field].data)
        return wg_fail(error, WG_INVALID, "field %s is mapped twice",
                       importer->schema->fields[field].name);
    importer->mapped[field] = wg_trim(column);
    return WG_OK;
}

wg_status_t wg_importer_create(const wg_import_spec_t *spec, wg_importer_t **out, wg_error_t *error)
{
    if (spec->format == WG_FORMAT_LINES && spec->schema)
        return wg_fail(
            error, WG_INVALID,
            "records with a schema cannot be read from plain lines; give the format jsonl or csv");
    wg_importer_t *importer = WG_NEW(wg_importer_t);
    importer->spec = *spec;
    importer->schema = wg_schema_retain(spec->schema);
    importer->decimal = spec->decimal;
    importer->line = 1;
    for (size_t i = 0; spec->mappings && spec->mappings[i]; i++) {
        if (add_mapping(importer, spec->mappings[i], error) != WG_OK) {
            wg_importer_destroy(importer);
            return WG_INVALID;
        }
    }
    *out = importer;
    return WG_OK;
}

void wg_importer_destroy(wg_importer_t *importer)
{
    if (!importer)
        return;
    for (size_t i = 0; i < WG_FIELDS_MAX; i++)
        wg_buffer_free(&importer->decoded[i]);
    wg_buffer_free(&importer->payload);
    wg_buffer_free(&importer->header);
    wg_map_clear(&importer->keys, NULL);
    wg_csv_row_free(&importer->row);
    wg_csv_row_free(&importer->names);
    free(importer->fields.items);
    wg_schema_release(importer->schema);
    free(importer);
}

void wg_import_note(const wg_importer_t *importer, const char *format, ...)
{
    char message[512];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    if (importer->spec.note)
        importer->spec.note(importer->spec.context, message);
}

/* The next letter or digit in lower case, or 0 at the end. */
static int next_letter(wg_bytes_t *text)
{
    while (text->size) {
        uint8_t c = *text->data;
        *text = wg_bytes(text->data + 1, text->size - 1);
        if (isalnum(c) || c >= 0x80)
            return tolower(c);
    }
    return 0;
}

static bool alike(wg_bytes_t a, wg_bytes_t b)
{
    for (bool any = false;; any = true) {
        int letter = next_letter(&a);
        if (letter != next_letter(&b))
            return false;
        if (!letter)
            return any;
    }
}

int wg_import_field(const wg_importer_t *importer, wg_bytes_t name)
{
    wg_bytes_t bare = name = wg_trim(name);
    for (size_t i = name.size; i-- > 1;)
        bare.size = name.data[i] == '(' || name.data[i] == '[' ? i : bare.size;
    /* The exact name wins over a like one, and that over one without its unit. */
    for (int pass = 0; pass < 3; pass++) {
        for (size_t i = 0; i < importer->schema->count; i++) {
            wg_bytes_t wanted = importer->mapped[i].data
                                    ? importer->mapped[i]
                                    : wg_text(importer->schema->fields[i].name);
            if (pass == 0 ? wg_bytes_equal(name, wanted) : alike(pass == 1 ? name : bare, wanted))
                return (int)i;
        }
    }
    return -1;
}

wg_status_t wg_import_value(wg_importer_t *importer, int field, wg_bytes_t text, wg_error_t *error)
{
    wg_type_t type = importer->schema->fields[field].type;
    if (importer->filled[field])
        return wg_fail(error, WG_INVALID, "it is given twice");
    if (type == WG_TYPE_STRING && !wg_utf8_valid(text))
        return wg_fail(error, WG_INVALID, "the text is not UTF-8; save the file as UTF-8");
    if (type == WG_TYPE_BYTES) {
        importer->decoded[field].size = 0;
        if (!wg_base64_decode(wg_trim(text), &importer->decoded[field]))
            return wg_fail(error, WG_INVALID, "bytes must be written as base64");
        text = wg_buffer_bytes(&importer->decoded[field]);
    } else if (type != WG_TYPE_STRING) {
        text = wg_trim(text);
        if (text.size == 0)
            return WG_OK;
        /* Tools that hold every number as a float write 3 so. */
        if (text.size > 2 && isdigit(text.data[text.size - 3]) &&
            memcmp(text.data + text.size - 2, ".0", 2) == 0 && type < WG_TYPE_F32)
            text.size -= 2;
    }
    importer->filled[field] = true;
    return wg_value_parse(type, text, &importer->values[field], error);
}

wg_status_t wg_import_finish(wg_importer_t *importer, wg_error_t *error)
{
    const wg_schema_t *schema = importer->schema;
    for (size_t i = 0; i < schema->count; i++) {
        if (importer->filled[i])
            continue;
        if (!importer->spec.partial)
            return wg_fail(error, WG_INVALID,
                           "line %" PRIu64 ", field %s: it has no value; --partial takes that as "
                           "zero",
                           importer->line, schema->fields[i].name);
        importer->values[i] = (wg_value_t){0};
    }
    importer->payload.size = 0;
    wg_schema_encode(schema, importer->values, &importer->payload);
    return WG_OK;
}

static int field_of_key(wg_importer_t *importer, const char *key)
{
    const void *known = wg_map_get(&importer->keys, wg_text(key));
    if (known)
        return known == importer ? -1 : (int)((const wg_field_t *)known - importer->schema->fields);
    int field = wg_import_field(importer, wg_text(key));
    if (importer->keys.entries.count >= WG_COLUMNS_MAX || strlen(key) > 256)
        return field;
    wg_map_put(&importer->keys, wg_text(key),
               field < 0 ? (void *)importer : &importer->schema->fields[field]);
    if (field < 0)
        wg_import_note(importer, "key '%s' is left out: schema %s has no such field", key,
                       importer->schema->name);
    return field;
}

static wg_status_t read_member(wg_importer_t *importer, int field, const json_t *value,
                               wg_error_t *error)
{
    wg_type_t type = importer->schema->fields[field].type;
    if (json_is_null(value))
        return WG_OK;
    if (json_is_string(value))
        return wg_import_value(
            importer, field, wg_bytes(json_string_value(value), json_string_length(value)), error);
    if (json_is_object(value) || json_is_array(value))
        return wg_fail(error, WG_INVALID, "a list or object is not of type %s", wg_type_name(type));
    if (type == WG_TYPE_STRING || type == WG_TYPE_BYTES)
        return wg_fail(error, WG_INVALID, "a value of type %s needs quotes", wg_type_name(type));
    importer->payload.size = 0;
    wg_json_write(value, &importer->payload);
    return wg_import_value(importer, field, wg_buffer_bytes(&importer->payload), error);
}

static wg_status_t read_object(wg_importer_t *importer, json_t *object, wg_error_t *error)
{
    if (!json_is_object(object))
        return wg_fail(error, WG_INVALID, "line %" PRIu64 ": each line must be one JSON object",
                       importer->line);
    memset(importer->filled, 0, sizeof importer->filled);
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        int field = field_of_key(importer, key);
        if (field >= 0 && read_member(importer, field, value, error) != WG_OK)
            return wg_error_wrap(error, WG_INVALID, "line %" PRIu64 ", field %s", importer->line,
                                 importer->schema->fields[field].name);
    }
    return wg_import_finish(importer, error);
}

static wg_status_t read_json(wg_importer_t *importer, wg_bytes_t *payload, wg_error_t *error)
{
    json_error_t fault;
    json_t *value = json_loadb((const char *)payload->data, payload->size,
                               JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY, &fault);
    if (!value)
        return wg_fail(error, WG_INVALID,
                       "line %" PRIu64 ", column %d: %s; JSON Lines has one whole object a line",
                       importer->line, fault.column, fault.text);
    wg_status_t status = WG_OK;
    if (importer->schema) {
        status = read_object(importer, value, error);
        *payload = wg_buffer_bytes(&importer->payload);
    }
    json_decref(value);
    return status;
}

static inline wg_import_result_t next_line(const wg_importer_t *importer, wg_bytes_t *input,
                                           bool last, size_t limit, wg_bytes_t *line,
                                           wg_error_t *error)
{
    const uint8_t *end = input->size ? memchr(input->data, '\n', input->size) : NULL;
    *line = wg_bytes(input->data, end ? (size_t)(end - input->data) : input->size);
    if (line->size > limit) {
        wg_fail(error, WG_INVALID, "line %" PRIu64 " is longer than the limit of %zu MiB",
                importer->line, limit >> 20);
        return WG_IMPORT_FAILED;
    }
    if (!end && (!last || !input->size))
        return WG_IMPORT_MORE;
    size_t used = line->size + (end != NULL);
    *input = wg_bytes(input->data + used, input->size - used);
    return WG_IMPORT_RECORD;
}

static bool starts_with(wg_bytes_t text, const char *prefix)
{
    return text.size >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

static wg_import_result_t next_json(wg_importer_t *importer, wg_bytes_t *input, bool last,
                                    wg_bytes_t *payload, wg_error_t *error)
{
    for (;; importer->line++) {
        wg_import_result_t result =
            next_line(importer, input, last, WG_ROW_MAX_BYTES, payload, error);
        if (result != WG_IMPORT_RECORD)
            return result;
        *payload = wg_trim(*payload);
        if (payload->size == 0)
            continue;
        wg_status_t status = read_json(importer, payload, error);
        importer->line++;
        return status == WG_OK ? WG_IMPORT_RECORD : WG_IMPORT_BAD_ROW;
    }
}

wg_import_result_t wg_importer_next(wg_importer_t *importer, wg_bytes_t *input, bool last,
                                    wg_bytes_t *payload, wg_error_t *error)
{
    if (importer->spec.format == WG_FORMAT_LINES) {
        wg_import_result_t result =
            next_line(importer, input, last, WG_RECORD_MAX_BYTES, payload, error);
        importer->line += result == WG_IMPORT_RECORD;
        return result;
    }
    if (!importer->begun) {
        if (input->size < 3 && !last && (input->size < 2 || input->data[0] >= 0x80))
            return WG_IMPORT_MORE;
        if (starts_with(*input, "\xff\xfe") || starts_with(*input, "\xfe\xff") ||
            (input->size > 1 && memchr(input->data, 0, 2))) {
            wg_fail(error, WG_INVALID,
                    "the input is UTF-16; save it as UTF-8, or pipe it through "
                    "`iconv -f UTF-16 -t UTF-8`");
            return WG_IMPORT_FAILED;
        }
        if (starts_with(*input, "\xef\xbb\xbf"))
            *input = wg_bytes(input->data + 3, input->size - 3);
        importer->begun = true;
    }
    if (importer->spec.format == WG_FORMAT_JSONL)
        return next_json(importer, input, last, payload, error);
    wg_import_result_t result = wg_import_csv(importer, input, last, error);
    *payload = wg_buffer_bytes(&importer->payload);
    return result;
}
