#include "core/operators/internal.h"

#include <stdio.h>

#include "core/base/text.h"

const wg_operator_t *const wg_built_in_operators[] = {&wg_op_filter,
                                                      &wg_op_map,
                                                      &wg_op_set,
                                                      &wg_op_taint,
                                                      &wg_op_ewma,
                                                      &wg_op_scan,
                                                      &wg_op_reduce,
                                                      &wg_op_stateful_map,
                                                      &wg_op_aggregate,
                                                      &wg_op_hysteresis,
                                                      &wg_op_debounce,
                                                      &wg_op_throttle,
                                                      &wg_op_sample,
                                                      &wg_op_dedupe,
                                                      &wg_op_resequence,
                                                      &wg_op_window,
                                                      &wg_op_join,
                                                      &wg_op_interval_join,
                                                      &wg_op_lookup_join,
                                                      &wg_op_mirror_join,
                                                      &wg_op_materialize,
                                                      &wg_op_pass_through_clock,
                                                      &wg_op_affine_clock_repair,
                                                      &wg_op_watermark_alignment,
                                                      &wg_op_unsafe_clock_merge,
                                                      NULL};

const char *const wg_time_basis_names[] = {"event", "processing", NULL};

wg_status_t wg_setup_keying(wg_setup_t *setup, const wg_keying_t *keying, const wg_key_t **key,
                            wg_error_t *error)
{
    setup->budget_bytes = keying->budget_bytes;
    return wg_setup_key(setup, &keying->key, key, error);
}

wg_status_t wg_setup_timing(wg_setup_t *setup, const wg_timing_t *timing, wg_delivery_order_t order,
                            wg_error_t *error)
{
    if (timing->basis == WG_PROCESSING_TIME &&
        (timing->lateness_ns || timing->idle_ns || timing->late.id || timing->late_side.id))
        return wg_setup_fail(setup, &timing->basis, error,
                             "in processing time nothing is late or idle; remove those settings");
    setup->timing = *timing;
    setup->order = order;
    return WG_OK;
}

static size_t row_find(const wg_row_t *row, const char *name)
{
    size_t at = 0;
    while (at < row->count && strcmp(row->fields[at].name, name) != 0)
        at++;
    return at;
}

wg_status_t wg_row_declare(wg_row_t *row, const char *name, wg_type_t type, wg_error_t *error)
{
    if (row_find(row, name) < row->count)
        return wg_fail(error, WG_INVALID, "the output would have two fields named '%s'", name);
    if (row->count == WG_FIELDS_MAX || strlen(name) >= WG_NAME_SIZE)
        return wg_fail(error, WG_LIMIT, "a record has at most %d fields, with names of %d letters",
                       WG_FIELDS_MAX, WG_NAME_SIZE - 1);
    wg_field_t *field = &row->fields[row->count++];
    WG_SET_TEXT(field->name, name);
    field->type = type;
    return WG_OK;
}

wg_status_t wg_row_set(wg_setup_t *setup, wg_row_t *row, const char *name, const char *text,
                       wg_expression_spec_t scopes, wg_error_t *error)
{
    size_t at = row_find(row, name);
    if (at < row->count)
        scopes.type = row->fields[at].type;
    const wg_expression_t *expression;
    WG_TRY(wg_expression_compile(&wg_setup_step(setup)->graph->arena, text, &scopes, &expression,
                                 error));
    if (at == row->count)
        WG_TRY(wg_row_declare(row, name, wg_expression_type(expression), error));
    row->expressions[at] = expression;
    return WG_OK;
}

wg_status_t wg_row_assign(wg_setup_t *setup, wg_row_t *row, const wg_assignment_t *const *member,
                          wg_expression_spec_t scopes, wg_error_t *error)
{
    for (const wg_assignment_t *at = *member; at && at->name; at++)
        WG_TRY(wg_setup_blame(setup, member, at->name,
                              wg_row_set(setup, row, at->name, at->expression, scopes, error)));
    return WG_OK;
}

wg_status_t wg_row_copy(wg_setup_t *setup, wg_row_t *row, const wg_scope_t *scope,
                        wg_expression_spec_t scopes, wg_error_t *error)
{
    for (size_t i = 0; scope->schema && i < scope->schema->count; i++) {
        const char *name = scope->schema->fields[i].name;
        char text[2 * WG_NAME_SIZE];
        snprintf(text, sizeof text, "%s.%s", scope->name ? scope->name : "in", name);
        WG_TRY(wg_row_set(setup, row, name, text, scopes, error));
    }
    return WG_OK;
}

uint64_t wg_row_layout(const wg_row_t *row)
{
    return wg_hash(wg_bytes(row->fields, row->count * sizeof *row->fields));
}

wg_status_t wg_setup_one_clock(wg_setup_t *setup, wg_error_t *error)
{
    if (setup->clock || setup->timing.basis == WG_PROCESSING_TIME)
        return WG_OK;
    return wg_fail(error, WG_INVALID,
                   "the input mixes clock domains; put watermark_alignment or unsafe_clock_merge "
                   "first, or give the merged routes one 'clock'");
}

wg_cell_t *wg_cell_keep(wg_stage_t *stage, wg_bytes_t key, const wg_item_t *item)
{
    wg_bytes_t packed = wg_stage_pack(stage, item);
    wg_cell_t *cell = wg_cell_put(stage, key, packed.size);
    if (cell)
        memcpy(cell->value, packed.data, packed.size);
    return cell;
}

void wg_cell_emit(wg_stage_t *stage, const wg_cell_t *cell)
{
    wg_stage_emit(stage, wg_cell_item(stage, cell));
}
