/* scan, reduce and stateful_map: a record of state for each key, updated by expressions. A cell
 * holds the joined taints of all that went into it, then the state as a Protobuf message. */
#include "core/operators/internal.h"

typedef wg_fold_spec_t spec_t;

typedef struct {
    const spec_t *spec;
    const wg_key_t *key;
    const wg_schema_t *state;
    wg_row_t initial, update, output; /* `reduce` has only `update`. */
    const wg_expression_t *when;
    bool reduces;
} config_t;

typedef struct {
    wg_buffer_t before, after;
} scratch_t;

static wg_status_t validate_update(wg_setup_t *setup, config_t *config, wg_expression_spec_t scopes,
                                   wg_error_t *error)
{
    const spec_t *spec = config->spec;
    for (const wg_assignment_t *at = spec->update; at->name; at++)
        if (wg_schema_find(config->state, at->name) < 0)
            return wg_setup_blame(setup, &spec->update, at->name,
                                  wg_fail(error, WG_INVALID, "'%s' is not a field of the %s",
                                          at->name, config->reduces ? "input" : "state"));
    WG_TRY(wg_row_copy(setup, &config->update, config->reduces ? &scopes.record : &scopes.other,
                       scopes, error));
    wg_setup_depend(setup, wg_row_layout(&config->update));
    return wg_row_assign(setup, &config->update, &spec->update, scopes, error);
}

static wg_status_t validate_reduce(wg_setup_t *setup, config_t *config, wg_error_t *error)
{
    if (!setup->input)
        return wg_fail(error, WG_INVALID, "the input is raw bytes; give it a schema");
    config->state = setup->input;
    config->reduces = true;
    wg_expression_spec_t scopes = {{NULL, setup->input}, {"acc", setup->input, true}};
    return validate_update(setup, config, scopes, error);
}

/* `total: 0` is a whole number, but `total + x` may not be: such a field becomes f64. */
static wg_status_t settle_state(wg_setup_t *setup, config_t *config, wg_expression_spec_t *scopes,
                                wg_error_t *error)
{
    wg_row_t *initial = &config->initial, *trial = &config->output;
    for (bool widened = true; widened;) {
        WG_TRY(wg_row_assign(setup, initial, &config->spec->state,
                             (wg_expression_spec_t){scopes->record}, error));
        WG_TRY(wg_setup_output(setup, initial->fields, initial->count, error));
        scopes->other.schema = config->state = setup->output;
        trial->count = 0;
        WG_TRY(wg_row_assign(setup, trial, &config->spec->update, *scopes, error));
        widened = false;
        for (size_t i = 0; i < trial->count; i++) {
            int at = wg_schema_find(config->state, trial->fields[i].name);
            wg_type_t type = at < 0 ? 0 : initial->fields[at].type;
            if (wg_type_is_float(trial->fields[i].type) && wg_type_is_number(type) &&
                !wg_type_is_float(type)) {
                initial->fields[at].type = WG_TYPE_F64;
                widened = true;
            }
        }
    }
    trial->count = 0;
    return WG_OK;
}

static wg_status_t validate(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    config_t *config = wg_setup_config(setup, sizeof *config);
    config->spec = spec;
    setup->state_bytes = sizeof(scratch_t);
    WG_TRY(wg_setup_keying(setup, &spec->keying, &config->key, error));
    const wg_operator_t *op = wg_setup_step(setup)->op;
    if (op == &wg_op_reduce)
        return validate_reduce(setup, config, error);

    wg_expression_spec_t scopes = {{NULL, setup->input}, {"state"}};
    WG_TRY(settle_state(setup, config, &scopes, error));
    WG_TRY(validate_update(setup, config, scopes, error));
    if (op == &wg_op_scan) {
        for (size_t i = 0; i < config->key->count; i++) {
            wg_schema_t *only;
            WG_TRY(wg_schema_create("key", 1, &config->key->fields[i], 1, &only, error));
            wg_status_t status =
                wg_row_copy(setup, &config->output, &(wg_scope_t){NULL, only}, scopes, error);
            wg_schema_release(only);
            WG_TRY(status);
        }
        WG_TRY(wg_row_copy(setup, &config->output, &scopes.other, scopes, error));
    } else {
        WG_TRY(wg_row_assign(setup, &config->output, &spec->emit, scopes, error));
        scopes.type = WG_TYPE_BOOL;
        WG_TRY(wg_setup_blame(setup, &spec->when, NULL,
                              wg_expression_compile(&wg_setup_step(setup)->graph->arena,
                                                    spec->when ? spec->when : "true", &scopes,
                                                    &config->when, error)));
    }
    return wg_setup_output(setup, config->output.fields, config->output.count, error);
}

/* False for a new key. The values borrow from the scratch, as the cell is about to change. */
static bool recall(wg_stage_t *stage, wg_bytes_t key, wg_value_t *values)
{
    const config_t *config = stage->config;
    wg_buffer_t *before = &((scratch_t *)stage->state)->before;
    const wg_cell_t *cell = wg_cell_find(stage, key);
    if (!cell)
        return false;
    before->size = 0;
    wg_buffer_append(before, (const wg_taints_t *)cell->value + 1,
                     cell->size - sizeof(wg_taints_t));
    return wg_schema_decode(config->state, wg_buffer_bytes(before), values);
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    const config_t *config = stage->config;
    wg_value_t before[WG_FIELDS_MAX], after[WG_FIELDS_MAX], values[WG_FIELDS_MAX];
    wg_bytes_t key = wg_stage_key(stage, config->key, item, (wg_bytes_t){0});
    bool known = recall(stage, key, before);
    if (!known)
        wg_row_evaluate(&config->initial, item, NULL, before);
    if (known || !config->reduces)
        wg_row_evaluate(&config->update, item, before, after);
    else
        memcpy(after, item->values, config->state->count * sizeof *after);

    wg_buffer_t *encoded = &((scratch_t *)stage->state)->after;
    encoded->size = 0;
    wg_schema_encode(config->state, after, encoded);
    wg_cell_t *cell = wg_cell_put(stage, key, sizeof(wg_taints_t) + encoded->size);
    if (!cell)
        return;
    wg_taints_t *taints = cell->value;
    *taints |= item->taints;
    if (encoded->size)
        memcpy(taints + 1, encoded->data, encoded->size);
    wg_cell_forget(stage, cell, item, config->spec->forget_ns);

    if (config->when && !wg_expression_evaluate(config->when, item, before).u)
        return;
    wg_row_evaluate(&config->output, item, config->when ? before : after, values);
    wg_item_t result = wg_item_with(item, config->reduces ? after : values);
    result.taints = *taints;
    wg_stage_emit(stage, &result);
}

static void stop(wg_stage_t *stage)
{
    scratch_t *scratch = stage->state;
    wg_buffer_free(&scratch->before);
    wg_buffer_free(&scratch->after);
}

/* Each of the three takes a tail of this list. */
static const wg_parameter_t PARAMETERS[] = {
    WG_PARAMETER("emit", ASSIGNMENTS, emit, WG_REQUIRED | WG_TUNING),
    WG_PARAMETER("when", TEXT, when, WG_TUNING),
    WG_PARAMETER("state", ASSIGNMENTS, state, WG_REQUIRED),
    WG_PARAMETER("update", ASSIGNMENTS, update, WG_REQUIRED),
    WG_KEYING_PARAMETERS,
    WG_FORGET_PARAMETER,
    {0},
};

#define CALLBACKS sizeof(spec_t), .validate = validate, .process = process, .stop = stop
const wg_operator_t wg_op_stateful_map = {WG_OPERATOR_ABI, "stateful_map", PARAMETERS, CALLBACKS};
const wg_operator_t wg_op_scan = {WG_OPERATOR_ABI, "scan", PARAMETERS + 2, CALLBACKS};
const wg_operator_t wg_op_reduce = {WG_OPERATOR_ABI, "reduce", PARAMETERS + 3, CALLBACKS};
