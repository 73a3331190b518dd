#include "node/format/export.h"

#include "node/format/csv.h"
#include "node/format/escape.h"
#include "node/format/fields.h"

static const char *const envelope_columns[] = {
    "id", "time", "node", "producer", "sequence", "logical_ns", "key", "trace_id", "taints"};

static void write_json(const wg_schema_t *schema, wg_bytes_t payload, const json_t *envelope,
                       wg_buffer_t *out)
{
    wg_buffer_byte(out, '{');
    size_t start = out->size;
    wg_fields_write(schema, payload, out);
    if (envelope) {
        bool taken = memmem(out->data + start, out->size - start, "\"envelope\":", 11);
        wg_buffer_printf(out, "%s\"%senvelope\":", out->size > start ? "," : "", taken ? "_" : "");
        wg_json_write(envelope, out);
    }
    wg_buffer_byte(out, '}');
}

/* Every cell is followed by a comma, and the last of a row is taken back. */
static void write_text_cell(wg_bytes_t text, wg_buffer_t *out)
{
    wg_csv_write_text(text, out);
    wg_buffer_byte(out, ',');
}

static void write_json_cell(const json_t *value, wg_buffer_t *out)
{
    wg_buffer_t text = {0};
    if (json_is_string(value)) {
        write_text_cell(wg_bytes(json_string_value(value), json_string_length(value)), out);
    } else if (json_is_object(value) || json_is_array(value)) {
        wg_json_write(value, &text);
        write_text_cell(wg_buffer_bytes(&text), out);
    } else {
        if (value && !json_is_null(value))
            wg_json_write(value, out);
        wg_buffer_byte(out, ',');
    }
    wg_buffer_free(&text);
}

static void write_values(const wg_schema_t *schema, const wg_value_t *values, wg_buffer_t *out)
{
    for (size_t i = 0; i < schema->count; i++) {
        if (schema->fields[i].type == WG_TYPE_STRING) {
            write_text_cell(values[i].bytes, out);
        } else if (schema->fields[i].type == WG_TYPE_BYTES) {
            wg_buffer_t text = {0};
            wg_base64_encode(values[i].bytes, &text);
            write_text_cell(wg_buffer_bytes(&text), out);
            wg_buffer_free(&text);
        } else {
            wg_value_format(schema->fields[i].type, values[i], out);
            wg_buffer_byte(out, ',');
        }
    }
}

static void end_line(const wg_exporter_t *exporter, wg_bytes_t line, wg_buffer_t *out)
{
    if (exporter->terminal)
        wg_escape_terminal(
            wg_bytes(line.data, line.size - (line.size && line.data[line.size - 1] == '\r')), out);
    else
        wg_buffer_append(out, line.data, line.size);
    wg_buffer_byte(out, '\n');
}

/* Takes `names`, and writes them unless they are the header in force. */
static void change_header(wg_exporter_t *exporter, wg_buffer_t *names, wg_buffer_t *out)
{
    for (size_t i = 0; exporter->envelope && i < WG_COUNT(envelope_columns); i++)
        wg_buffer_printf(names, "envelope.%s,", envelope_columns[i]);
    if (names->size && !wg_bytes_equal(wg_buffer_bytes(names), wg_buffer_bytes(&exporter->header)))
        end_line(exporter, wg_bytes(names->data, names->size - 1), out);
    wg_buffer_free(&exporter->header);
    exporter->header = *names;
}

static void write_csv(wg_exporter_t *exporter, const wg_schema_t *schema, wg_bytes_t payload,
                      const json_t *envelope, wg_buffer_t *out)
{
    wg_buffer_t *row = &exporter->row, names = {0};
    wg_value_t values[WG_FIELDS_MAX];
    row->size = 0;
    const wg_schema_t *typed = schema && wg_schema_decode(schema, payload, values) ? schema : NULL;
    if (typed) {
        write_values(typed, values, row);
        for (size_t i = 0; typed != exporter->schema && i < typed->count; i++)
            write_text_cell(wg_text(typed->fields[i].name), &names);
    } else {
        const char *key;
        json_t *fields = wg_fields_json(schema, payload), *value;
        json_object_foreach (fields, key, value) {
            write_text_cell(wg_text(key), &names);
            write_json_cell(value, row);
        }
        json_decref(fields);
    }
    if (!typed || typed != exporter->schema) {
        change_header(exporter, &names, out);
        wg_schema_release(exporter->schema);
        exporter->schema = wg_schema_retain(typed);
    }
    for (size_t i = 0; envelope && i < WG_COUNT(envelope_columns); i++)
        write_json_cell(json_object_get(envelope, envelope_columns[i]), row);
    end_line(exporter, wg_bytes(row->data, row->size - (row->size > 0)), out);
}

uint64_t wg_export(wg_exporter_t *exporter, const wg_descriptor_t *descriptor,
                   const wg_batch_t *batch, uint64_t limit, wg_buffer_t *out)
{
    wg_records_t records;
    wg_records_open(&records, batch);
    uint64_t index = 0;
    for (wg_record_t record; index < limit && wg_records_next(&records, &record); index++) {
        if (exporter->format == WG_FORMAT_LINES) {
            end_line(exporter, record.payload, out);
            continue;
        }
        json_t *envelope = exporter->envelope ? json_object() : NULL;
        if (envelope)
            wg_metadata_set(envelope, descriptor, batch, index, &record);
        if (exporter->format == WG_FORMAT_CSV) {
            write_csv(exporter, descriptor->schema.type, record.payload, envelope, out);
        } else {
            write_json(descriptor->schema.type, record.payload, envelope, out);
            wg_buffer_byte(out, '\n');
        }
        json_decref(envelope);
    }
    return index;
}

void wg_exporter_free(wg_exporter_t *exporter)
{
    wg_buffer_free(&exporter->header);
    wg_buffer_free(&exporter->row);
    wg_schema_release(exporter->schema);
}
