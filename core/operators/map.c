/* map and set, and the conversion to the schema that a derived route declares. */
#include <stdio.h>

#include "core/operators/internal.h"

typedef wg_map_spec_t spec_t;

static const wg_parameter_t PARAMETERS[] = {
    WG_PARAMETER("fields", ASSIGNMENTS, fields, WG_REQUIRED | WG_INLINE), {0}};

static size_t count_columns(const void *config)
{
    const wg_row_t *row = config;
    size_t columns = 0;
    for (size_t i = 0; i < row->count; i++)
        columns += wg_expression_columns(row->expressions[i]);
    return columns;
}

static void map_table(const void *config, wg_field_table_t *table)
{
    const wg_row_t *row = config;
    wg_field_column_t fields[WG_FIELDS_MAX];
    for (size_t i = 0; i < row->count; i++)
        fields[i] = wg_expression_column(row->expressions[i], table);
    memcpy(table->fields, fields, row->count * sizeof *fields);
}

static const wg_shortcut_t SHORTCUT = {count_columns, map_table};

static wg_status_t validate(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    wg_row_t *row = wg_setup_alloc(setup, sizeof *row);
    wg_expression_spec_t scopes = {.record.schema = setup->input};
    if (wg_setup_step(setup)->op == &wg_op_set)
        WG_TRY(wg_row_copy(setup, row, &scopes.record, scopes, error));
    WG_TRY(wg_row_assign(setup, row, &spec->fields, scopes, error));
    setup->config = row;
    wg_setup_step(setup)->shortcut = &SHORTCUT;
    if (wg_setup_step(setup)->op == &wg_op_set && setup->input && row->count == setup->input->count)
        return WG_OK;
    return wg_setup_output(setup, row->fields, row->count, error);
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    wg_value_t values[WG_FIELDS_MAX];
    wg_row_evaluate(stage->config, item, NULL, values);
    wg_item_t mapped = *item;
    mapped.values = values;
    mapped.encoded = false;
    wg_stage_emit(stage, &mapped);
}

const wg_operator_t wg_op_map = {
    WG_OPERATOR_ABI, "map", PARAMETERS, sizeof(spec_t), .validate = validate, .process = process};
const wg_operator_t wg_op_set = {
    WG_OPERATOR_ABI, "set", PARAMETERS, sizeof(spec_t), .validate = validate, .process = process};

static wg_status_t validate_conform(wg_setup_t *setup, const void *spec, wg_error_t *error)
{
    const wg_schema_t *schema = ((const wg_descriptor_t *)spec)->schema.type;
    if (!schema)
        return wg_fail(error, WG_INVALID, "the route is of raw bytes, but its records have fields");
    wg_row_t *row = wg_setup_alloc(setup, sizeof *row);
    for (const wg_field_t *field = schema->fields; field < schema->fields + schema->count;
         field++) {
        char text[2 * WG_NAME_SIZE];
        snprintf(text, sizeof text, "in.%s", field->name);
        wg_expression_spec_t scopes = {.record.schema = setup->input, .type = field->type};
        size_t index;
        wg_status_t status = wg_field_require(setup->input, field->name, &index, error);
        if (status == WG_OK)
            status = wg_row_set(setup, row, field->name, text, scopes, error);
        if (status != WG_OK)
            return wg_error_wrap(error, status, "%s needs '%s'", schema->name, field->name);
    }
    setup->config = row;
    setup->output = schema;
    return WG_OK;
}

const wg_operator_t wg_op_conform = {WG_OPERATOR_ABI, "schema", .validate = validate_conform,
                                     .process = process};
