/* filter and taint, which pass records on with their payloads untouched. */
#include "core/operators/internal.h"

static wg_status_t validate_condition(wg_setup_t *setup, const char *const *when, wg_error_t *error)
{
    const wg_expression_t *condition = NULL;
    if (*when)
        WG_TRY(wg_setup_expression(setup, when, WG_TYPE_BOOL, &condition, error));
    setup->config = condition;
    wg_setup_step(setup)->metadata_only = !condition || !wg_expression_opens(condition);
    return WG_OK;
}

static size_t filter_columns(const void *config)
{
    return wg_expression_columns(config);
}

static void filter_table(const void *config, wg_field_table_t *table)
{
    wg_field_column_t passes = wg_expression_column(config, table);
    uint8_t *rows = table->rows;
    size_t kept = 0;
    for (size_t i = 0, count = table->count; i < count; i++) {
        size_t row = rows[kept] = rows[i];
        kept += wg_column_at(passes, row).u != 0;
    }
    table->count = kept;
}

static const wg_shortcut_t FILTER_SHORTCUT = {filter_columns, filter_table};

static wg_status_t validate_filter(wg_setup_t *setup, const void *spec, wg_error_t *error)
{
    WG_TRY(validate_condition(setup, &((const wg_filter_spec_t *)spec)->when, error));
    wg_flow_step_t *step = wg_setup_step(setup);
    step->shortcut = &FILTER_SHORTCUT;
    for (size_t i = 0; i < step->flow->merged_count; i++) {
        const char *field = step->flow->inputs.items[i].descriptor->time.field;
        step->screens_time =
            step->screens_time ||
            wg_expression_reads_time(setup->config, wg_schema_find(setup->input, field));
    }
    return WG_OK;
}

static void filter(wg_stage_t *stage, const wg_item_t *item)
{
    if (wg_expression_value(stage->config, item, NULL).u)
        wg_stage_emit(stage, item);
}

const wg_operator_t wg_op_filter = {
    WG_OPERATOR_ABI,
    "filter",
    (const wg_parameter_t[]){
        {"when", WG_PARAMETER_TEXT, offsetof(wg_filter_spec_t, when), WG_REQUIRED}, {0}},
    sizeof(wg_filter_spec_t),
    .validate = validate_filter,
    .process = filter,
};

typedef wg_taint_spec_t spec_t;

typedef struct {
    const wg_expression_t *condition;
    wg_taints_t marks;
} taint_t;

static wg_status_t validate_taint(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    WG_TRY(validate_condition(setup, &spec->when, error));
    taint_t *config = wg_setup_alloc(setup, sizeof *config);
    *config = (taint_t){setup->config, spec->marks};
    setup->config = config;
    setup->may_add = spec->marks;
    return WG_OK;
}

static void taint(wg_stage_t *stage, const wg_item_t *item)
{
    const taint_t *config = stage->config;
    wg_item_t marked = *item;
    if (!config->condition || wg_expression_evaluate(config->condition, item, NULL).u)
        marked.taints |= config->marks;
    wg_stage_emit(stage, &marked);
}

const wg_operator_t wg_op_taint = {
    WG_OPERATOR_ABI,
    "taint",
    (const wg_parameter_t[]){WG_PARAMETER("marks", TAINTS, marks, WG_REQUIRED),
                             WG_PARAMETER("when", TEXT, when, 0),
                             {0}},
    sizeof(spec_t),
    .validate = validate_taint,
    .process = taint,
};

static wg_status_t validate_fan_in(wg_setup_t *setup, const void *spec, wg_error_t *error)
{
    (void)spec, (void)error;
    setup->adds = WG_ORDER_POSSIBLY_OUT_OF_ORDER;
    wg_setup_step(setup)->metadata_only = true;
    return WG_OK;
}

const wg_operator_t wg_op_fan_in = {WG_OPERATOR_ABI, "fan_in", .validate = validate_fan_in,
                                    .process = wg_stage_emit};
