/* From an item of `ops:` to an operator and its spec, by the operator's table of parameters. */
#include "core/base/text.h"
#include "node/engine/plan.h"

wg_status_t wg_engine_read_operator(const wg_engine_plan_t *plan, wg_yaml_t *item,
                                    const wg_operator_t **op, wg_yaml_t **settings,
                                    wg_error_t *error)
{
    bool bare = item->kind == WG_YAML_SCALAR;
    if (!bare && (item->kind != WG_YAML_MAP || item->count != 1))
        return wg_yaml_fail(item, error,
                            "each item of 'ops' is one operator, such as '- filter: x > 0'; "
                            "indent its settings further");
    *settings = bare ? NULL : wg_yaml_use(item->first);
    wg_suggestion_t suggestion = {.typed = bare ? item->text : item->first->key};
    for (size_t i = 0; i < plan->operators.count; i++) {
        *op = plan->operators.items[i];
        if (strcmp((*op)->name, suggestion.typed) == 0)
            return WG_OK;
        wg_suggestion_offer(&suggestion, (*op)->name);
    }
    if (suggestion.nearest)
        return wg_yaml_fail(item, error, "there is no operator '%.60s'; did you mean '%s'?",
                            suggestion.typed, suggestion.nearest);
    return wg_yaml_fail(item, error,
                        "there is no operator '%.60s'; see docs/operators.md, or name its library "
                        "under 'libraries'",
                        suggestion.typed);
}

wg_status_t wg_yaml_taints(wg_yaml_t *yaml, const char *key, wg_taints_t *out, wg_error_t *error)
{
    const char *names[65] = {0};
    for (unsigned bit = 0; bit < 64; bit++)
        names[bit] = wg_taint_name(bit) ? wg_taint_name(bit) : "";
    wg_yaml_t *list = NULL;
    WG_TRY(wg_yaml_list(yaml, key, &list, error));
    WG_YAML_EACH (item, list) {
        int bit = 0;
        WG_TRY(wg_yaml_enum(item, NULL, names, &bit, error));
        *out |= UINT64_C(1) << bit;
    }
    return WG_OK;
}

static wg_status_t read_offset(wg_yaml_t *yaml, int64_t *ns, wg_error_t *error)
{
    const char *text = "";
    WG_TRY(wg_yaml_text(yaml, NULL, &text, error));
    bool negative = text[0] == '-';
    WG_TRY(wg_yaml_locate(yaml, wg_duration_parse(text + negative, ns, error), error));
    *ns = negative ? -*ns : *ns;
    return WG_OK;
}

static wg_status_t read_names(wg_arena_t *arena, wg_yaml_t *yaml, const char *const **out,
                              wg_error_t *error)
{
    WG_TRY(wg_yaml_list(yaml, NULL, &yaml, error));
    const char **names = wg_arena_alloc(arena, (yaml->count + 1) * sizeof *names);
    *out = names;
    WG_YAML_EACH (item, yaml) {
        WG_TRY(wg_yaml_text(item, NULL, names++, error));
    }
    return WG_OK;
}

static wg_status_t read_assignments(wg_arena_t *arena, wg_yaml_t *yaml, const wg_assignment_t **out,
                                    wg_error_t *error)
{
    WG_TRY(wg_yaml_map(yaml, NULL, &yaml, error));
    wg_assignment_t *list = wg_arena_alloc(arena, (yaml->count + 1) * sizeof *list);
    *out = yaml->count ? list : NULL;
    WG_YAML_EACH (item, yaml) {
        /* In {y: pow(x, 2)} the comma ends the value, and "2)" is a key with none. */
        if (item->next && item->next->kind == WG_YAML_NULL && strchr(item->text, '('))
            return wg_yaml_fail(item, error,
                                "inside { }, put an expression with a comma in quotes");
        list->name = item->key;
        WG_TRY(wg_yaml_text(item, NULL, &list++->expression, error));
    }
    return WG_OK;
}

static wg_status_t read_port(wg_engine_plan_t *plan, wg_parameter_kind_t kind, wg_yaml_t *yaml,
                             uint32_t *id, wg_error_t *error)
{
    wg_planned_route_t *planned;
    if (kind == WG_PARAMETER_INPUT) {
        WG_TRY(wg_deployment_source(plan->deployment, yaml, &planned, error));
    } else {
        wg_route_t route;
        WG_TRY(wg_yaml_route(yaml, NULL, &route, error));
        planned = wg_deployment_imply(plan->deployment, &route, yaml);
    }
    *id = wg_engine_port(plan, planned).id;
    return WG_OK;
}

static wg_status_t read_parameter(wg_engine_plan_t *plan, const wg_parameter_t *parameter,
                                  wg_yaml_t *yaml, void *spec, wg_error_t *error)
{
    void *member = (char *)spec + parameter->offset;
    switch (parameter->kind) {
    case WG_PARAMETER_BOOL:
        return wg_yaml_bool(yaml, NULL, member, error);
    case WG_PARAMETER_COUNT:
        return wg_yaml_integer(yaml, NULL, 1, INT64_MAX, member, error);
    case WG_PARAMETER_NUMBER:
        return wg_yaml_number(yaml, NULL, member, error);
    case WG_PARAMETER_DURATION:
        return wg_yaml_duration(yaml, NULL, member, error);
    case WG_PARAMETER_OFFSET:
        return read_offset(yaml, member, error);
    case WG_PARAMETER_SIZE:
        return wg_yaml_size(yaml, NULL, member, error);
    case WG_PARAMETER_CHOICE:
        return wg_yaml_enum(yaml, NULL, parameter->choices, member, error);
    case WG_PARAMETER_TAINTS:
        return wg_yaml_taints(yaml, NULL, member, error);
    case WG_PARAMETER_TEXT:
        return wg_yaml_text(yaml, NULL, member, error);
    case WG_PARAMETER_NAMES:
        return read_names(&plan->graph->arena, yaml, member, error);
    case WG_PARAMETER_ASSIGNMENTS:
        return read_assignments(&plan->graph->arena, yaml, member, error);
    case WG_PARAMETER_INPUT:
    case WG_PARAMETER_OUTPUT:
        return read_port(plan, parameter->kind, yaml, member, error);
    default:
        return wg_yaml_fail(yaml, error, "'%s' is of a kind that this release cannot read",
                            parameter->name);
    }
}

wg_status_t wg_engine_read_spec(wg_engine_plan_t *plan, const wg_operator_t *op,
                                wg_yaml_t *settings, void **spec, wg_error_t *error)
{
    *spec = wg_arena_alloc(&plan->graph->arena, op->spec_size + 1);
    if (!settings || settings->kind == WG_YAML_NULL)
        return WG_OK;
    const wg_parameter_t *first = op->parameters;
    if (!first || !first->name)
        return settings->kind == WG_YAML_MAP && !settings->count
                   ? WG_OK
                   : wg_yaml_fail(settings, error, "%s takes no settings", op->name);
    if (settings->kind != WG_YAML_MAP || first->flags & WG_INLINE)
        return read_parameter(plan, first, settings, *spec, error);

    for (const wg_parameter_t *parameter = first; parameter->name; parameter++) {
        wg_yaml_t *value = wg_yaml_get(settings, parameter->name);
        if (value)
            WG_TRY(read_parameter(plan, parameter, value, *spec, error));
    }
    /* Now, because a mistyped setting would otherwise be reported as a missing one. */
    return wg_yaml_check_used(settings, error);
}
