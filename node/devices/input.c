#include "node/devices/input.h"

void wg_input_open(wg_input_t *input, wg_mesh_t *mesh, const wg_input_plan_t *plan,
                   const char *device)
{
    *input = (wg_input_t){.plan = plan, .last_ns = WG_NO_TIME, .column_count = plan->column_count};
    for (size_t i = 0; i < plan->column_count; i++)
        input->columns[i] = plan->columns[i];
    if (plan->format == WG_INPUT_JSONL)
        WG_ASSERT(wg_importer_create(
                      &(wg_import_spec_t){.format = WG_FORMAT_JSONL, .schema = plan->schema},
                      &input->importer, NULL) == WG_OK);
    wg_spout_open(&input->spout, mesh, &plan->route, device, WG_PRODUCER_DEVICE, NULL, NULL);
}

void wg_input_close(wg_input_t *input)
{
    wg_spout_close(&input->spout);
    wg_importer_destroy(input->importer);
    wg_csv_row_free(&input->row);
    wg_buffer_free(&input->payload);
}

/* A row that names every field is a header, and gives the order of the rows after it. */
static bool take_header(wg_input_t *input)
{
    const wg_schema_t *schema = input->plan->schema;
    size_t count = input->row.cells.count;
    int columns[WG_COLUMNS_MAX];
    if (count < schema->count || count > WG_COLUMNS_MAX)
        return false;
    memset(columns, -1, count * sizeof *columns);
    for (size_t field = 0; field < schema->count; field++) {
        const char *name = schema->fields[field].name;
        size_t at = 0;
        for (; at < count; at++) {
            wg_bytes_t cell = wg_trim(input->row.cells.items[at]);
            if (cell.size == strlen(name) &&
                strncasecmp((const char *)cell.data, name, cell.size) == 0)
                break;
        }
        if (at == count)
            return false;
        columns[at] = (int)field;
    }
    memcpy(input->columns, columns, count * sizeof *columns);
    input->column_count = count;
    return true;
}

/* Firmware that prints every number alike writes 3 as 3.00. */
static bool take_cell(wg_type_t type, wg_bytes_t text, wg_value_t *value)
{
    text = wg_trim(text);
    size_t end = text.size;
    while (end && text.data[end - 1] == '0')
        end--;
    if (type < WG_TYPE_F32 && end && text.data[end - 1] == '.')
        text.size = end - 1;
    return wg_value_parse(type, text, value, NULL) == WG_OK;
}

static bool take_cells(const wg_input_t *input, wg_value_t *values)
{
    size_t count = input->row.cells.count;
    if (count == input->column_count + 1 && !wg_trim(input->row.cells.items[count - 1]).size)
        count--; /* Many sketches print the separator after each value. */
    for (size_t i = 0; i < count && count == input->column_count; i++) {
        int field = input->columns[i];
        if (field >= 0 && !take_cell(input->plan->schema->fields[field].type,
                                     input->row.cells.items[i], &values[field]))
            return false;
    }
    return count == input->column_count;
}

typedef enum { OTHER, NO_RECORD, VALUES, PAYLOAD } reading_t;

static reading_t read_row(wg_input_t *input, wg_bytes_t line, wg_value_t *values)
{
    for (const char *separator = input->plan->separators; *separator; separator++) {
        if (wg_csv_read(&input->row, line, *separator, true) != WG_CSV_ROW)
            continue;
        if (take_header(input))
            return NO_RECORD;
        if (take_cells(input, values))
            return VALUES;
    }
    return OTHER;
}

static reading_t read_unit(wg_input_t *input, wg_bytes_t unit, wg_value_t *values,
                           wg_record_t *record)
{
    const wg_input_plan_t *plan = input->plan;
    switch (plan->format) {
    case WG_INPUT_MATCH:
        return !wg_pattern_match(plan->pattern, unit, values, NULL) ? OTHER
               : plan->schema                                       ? VALUES
                                                                    : PAYLOAD;
    case WG_INPUT_NMEA:
        return wg_nmea_decode(plan->sentence, unit, values, &record->device_ns) ? VALUES : OTHER;
    case WG_INPUT_BINARY:
        if (unit.size != plan->layout->size || wg_binary_judge(plan->layout, unit) != WG_FRAME_YES)
            return OTHER;
        wg_binary_decode(plan->layout, unit.data, values);
        return VALUES;
    case WG_INPUT_CSV:
        return read_row(input, unit, values);
    case WG_INPUT_JSONL:
        if (wg_importer_next(input->importer, &unit, true, &record->payload, &(wg_error_t){0}) !=
            WG_IMPORT_RECORD)
            return OTHER;
        return plan->time_field < 0 || wg_schema_decode(plan->schema, record->payload, values)
                   ? PAYLOAD
                   : OTHER;
    default:
        return unit.size <= WG_RECORD_MAX_BYTES &&
                       (!plan->schema || wg_schema_decode(plan->schema, unit, values))
                   ? PAYLOAD
                   : OTHER;
    }
}

bool wg_input_offer(wg_input_t *input, wg_bytes_t unit, int64_t now_ns)
{
    const wg_input_plan_t *plan = input->plan;
    wg_value_t values[WG_FIELDS_MAX];
    wg_record_t record = wg_record(unit);
    reading_t reading = read_unit(input, unit, values, &record);
    if (reading == OTHER || reading == NO_RECORD)
        return reading == NO_RECORD;
    if (reading == VALUES) {
        input->payload.size = 0;
        wg_schema_encode(plan->schema, values, &input->payload);
        record.payload = wg_buffer_bytes(&input->payload);
    }
    if (plan->time_field >= 0)
        record.device_ns = wg_value_time(plan->schema->fields[plan->time_field].type,
                                         values[plan->time_field], plan->time_unit_ns);
    wg_spout_add(&input->spout, &record, NULL, 0);
    input->last_ns = now_ns;
    return true;
}
