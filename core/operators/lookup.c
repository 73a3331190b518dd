/* lookup_join and mirror_join: each record with the row of its key, from a table that is kept
 * here, in a cell for each key. */
#include "core/operators/pairing.h"

typedef wg_lookup_spec_t spec_t;

typedef struct {
    wg_pair_plan_t plan;
    const wg_expression_t *version; /* NULL where the table's route orders the changes. */
    bool keeps;
    wg_pair_plan_t missing; /* The same, with `found` false. */
} config_t;

static wg_status_t validate_keys(wg_setup_t *setup, const wg_pairing_t *pairing, bool mirror,
                                 wg_pair_plan_t *plan, wg_error_t *error)
{
    const wg_flow_step_t *step = wg_setup_step(setup);
    const wg_descriptor_t *table = step->flow->inputs.items[step->side_input].descriptor;
    if (!mirror && table->identity.route.plane != WG_PLANE_STATE)
        return wg_setup_fail(
            setup, &pairing->with, error,
            "the table must be a state.* route; materialize it, or use mirror_join");
    if (!mirror && pairing->with_on)
        return wg_setup_fail(setup, &pairing->with_on, error,
                             "a table is looked up by its own key, %s; remove 'with_on'",
                             wg_key_text(step->graph, &step->side.key));
    const char *own[WG_KEY_FIELDS_MAX + 1] = {0};
    for (size_t i = 0; i < step->side.key.count; i++)
        own[i] = step->side.key.fields[i].name;
    const char *const *left = pairing->on ? pairing->on : own;
    return wg_pair_keys(setup, pairing, left,
                        pairing->with_on ? pairing->with_on
                        : mirror         ? left
                                         : own,
                        plan, error);
}

/* RFC 15.4. */
static wg_status_t validate_mirror(wg_setup_t *setup, const spec_t *spec, config_t *config,
                                   wg_error_t *error)
{
    if (!spec->version)
        return wg_setup_fail(setup, NULL, error,
                             "the mirror would depend on the order in which updates arrive; name "
                             "the field that ranks them as 'version'");
    if (!spec->pairing.budget_bytes)
        return wg_setup_fail(setup, NULL, error,
                             "every node that joins keeps the whole table; bound it with a "
                             "'budget', such as 1MB");
    wg_expression_spec_t scopes = {{"right", setup->side}};
    WG_TRY(wg_setup_blame(setup, &spec->version, NULL,
                          wg_expression_compile(&wg_setup_step(setup)->graph->arena, spec->version,
                                                &scopes, &config->version, error)));
    if (!wg_type_is_number(wg_expression_type(config->version)))
        return wg_setup_fail(setup, &spec->version, error, "a version must be a number");
    return WG_OK;
}

static wg_status_t validate_time(wg_setup_t *setup, const spec_t *spec, wg_error_t *error)
{
    const wg_timing_t *timing = &spec->pairing.timing;
    if (spec->as_of)
        return wg_setup_timing(setup, timing, WG_SORTED, error);
    if (timing->basis || timing->lateness_ns || timing->idle_ns || timing->late.id ||
        timing->late_side.id)
        return wg_setup_fail(setup, NULL, error, "times matter here only with 'as_of: true'");
    setup->adds = WG_DET_EXTERNAL_LOOKUP;
    return WG_OK;
}

static wg_status_t validate(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    wg_flow_step_t *step = wg_setup_step(setup);
    bool mirror = step->op == &wg_op_mirror_join;
    config_t *config = wg_setup_config(setup, sizeof *config);
    setup->state_bytes = sizeof(uint64_t); /* Counts the records with no row. */
    step->flow->inputs.items[step->side_input].table = true;
    step->flow->inputs.items[step->side_input].awaited = !spec->as_of;
    WG_TRY(validate_keys(setup, &spec->pairing, mirror, &config->plan, error));
    if (mirror)
        WG_TRY(validate_mirror(setup, spec, config, error));
    WG_TRY(validate_time(setup, spec, error));
    WG_TRY(wg_pair_select(setup, &spec->pairing, &config->plan, error));

    wg_row_t *select = &config->plan.select;
    config->keeps = spec->missing == WG_MISSING_KEEP;
    if (config->keeps) {
        WG_TRY(wg_row_declare(select, "found", WG_TYPE_BOOL, error));
        config->missing = config->plan;
        WG_TRY(wg_row_set(setup, select, "found", "true", (wg_expression_spec_t){0}, error));
        WG_TRY(wg_row_set(setup, &config->missing.select, "found", "false",
                          (wg_expression_spec_t){0}, error));
    }
    wg_pair_explain(setup, &config->plan, mirror ? "broadcast_mirror" : "lookup",
                    mirror ? "the highest version of a key wins, in whatever order updates arrive"
                           : "the right input is a materialized view, whose changes are in order");
    wg_setup_explain(setup, "state", "one row for each key, %s",
                     spec->as_of ? "as of the event time of each record" : "as it is on arrival");
    return wg_setup_output(setup, select->fields, select->count, error);
}

/* Equal versions are ranked by their bytes, so that the order of arrival never decides. */
static bool supersedes(const wg_expression_t *version, const wg_item_t *update,
                       const wg_item_t *row)
{
    wg_value_t a = wg_expression_evaluate(version, update, NULL);
    wg_value_t b = wg_expression_evaluate(version, row, NULL);
    wg_type_t type = wg_expression_type(version);
    if (wg_type_is_float(type) ? a.f < b.f || a.f > b.f : a.u != b.u)
        return wg_type_is_float(type) ? a.f > b.f : wg_type_is_signed(type) ? a.i > b.i : a.u > b.u;
    if (update->payload.size != row->payload.size || !row->payload.size)
        return update->payload.size > row->payload.size;
    return memcmp(update->payload.data, row->payload.data, row->payload.size) > 0;
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    static const wg_value_t ZEROS[WG_FIELDS_MAX];
    const config_t *config = stage->config;
    wg_bytes_t key = wg_stage_key(stage, &config->plan.keys[item->side], item, (wg_bytes_t){0});
    const wg_cell_t *cell = wg_cell_find(stage, key);
    const wg_item_t *row = cell ? wg_cell_item(stage, cell) : NULL;
    if (item->side) {
        if (!row || !config->version || supersedes(config->version, item, row))
            wg_cell_keep(stage, key, item);
    } else if (row) {
        wg_pair_emit(stage, &config->plan, item, row, item->time_ns);
    } else if (config->keeps) {
        wg_pair_emit(stage, &config->missing, item, &(wg_item_t){ZEROS}, item->time_ns);
    } else {
        ++*(uint64_t *)stage->state;
    }
}

static void report(wg_stage_t *stage)
{
    wg_stage_report(stage, "unmatched", (double)*(const uint64_t *)stage->state);
}

static const wg_parameter_t PARAMETERS[] = {
    WG_PARAMETER("version", TEXT, version, 0),
    WG_PAIRING_PARAMETERS,
    WG_PARAMETER("missing", CHOICE, missing, WG_TUNING, WG_NAMES("drop", "keep")),
    WG_PARAMETER("as_of", BOOL, as_of, 0),
    {0},
};

#define CALLBACKS sizeof(spec_t), .validate = validate, .process = process, .report = report
const wg_operator_t wg_op_mirror_join = {WG_OPERATOR_ABI, "mirror_join", PARAMETERS, CALLBACKS};
const wg_operator_t wg_op_lookup_join = {WG_OPERATOR_ABI, "lookup_join", PARAMETERS + 1, CALLBACKS};
