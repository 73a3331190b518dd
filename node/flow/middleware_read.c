/* From an item of `middleware:` to the spec that a library would give. */
#include "core/base/text.h"
#include "node/engine/plan.h"
#include "node/flow/middleware_steps.h"

const char *const wg_middleware_names[] = {
    "",          "validate", "repair_time", "deadline",  "idempotent", "redact", "rate",
    "correlate", "metric",   "max_jump",    "watermark", "compress",   NULL};

static wg_step_kind_t kind_of(const char *name)
{
    wg_step_kind_t kind = WG_STEP_VALIDATE;
    while (wg_middleware_names[kind] && strcmp(wg_middleware_names[kind], name) != 0)
        kind++;
    return kind;
}

bool wg_middleware_knows(const char *name)
{
    return kind_of(name) != WG_STEP_OPERATOR;
}

/* A step's value is its main setting, or a map that has that under `key`. */
static wg_status_t main_setting(wg_yaml_t *value, const char *key, wg_yaml_t **out,
                                wg_error_t *error)
{
    if (value->kind == WG_YAML_MAP)
        WG_TRY(wg_yaml_require(value, key, error));
    *out = value->kind == WG_YAML_MAP ? wg_yaml_get(value, key) : value;
    return WG_OK;
}

static wg_status_t read_fields(wg_arena_t *arena, wg_yaml_t *value, wg_middleware_t *step,
                               wg_error_t *error)
{
    WG_TRY(wg_yaml_list(value, NULL, &value, error));
    const char **fields = wg_arena_alloc(arena, (value->count + 1) * sizeof *fields);
    step->fields = fields;
    WG_YAML_EACH (item, value)
        WG_TRY(wg_yaml_text(item, NULL, fields++, error));
    return WG_OK;
}

static wg_status_t read_operator(wg_deployment_t *deployment, wg_yaml_t *item,
                                 wg_middleware_t *step, wg_error_t *error)
{
    wg_engine_plan_t *engine = wg_deployment_config(deployment, &wg_engine_service);
    wg_yaml_t *settings;
    void *spec;
    if (wg_engine_read_operator(engine, item, &step->op, &settings, error) == WG_OK) {
        WG_TRY(wg_yaml_locate(item, wg_operator_step_permit(step->op, error), error));
        WG_TRY(wg_engine_read_spec(engine, step->op, settings, &spec, error));
        step->spec = spec;
        return WG_OK;
    }
    wg_suggestion_t suggestion = {item->first->key};
    for (const char *const *name = wg_middleware_names + 1; *name; name++)
        wg_suggestion_offer(&suggestion, *name);
    return suggestion.nearest ? wg_yaml_fail_key(item->first, error,
                                                 "no middleware is named '%s'; did you mean '%s'?",
                                                 suggestion.typed, suggestion.nearest)
                              : WG_INVALID;
}

wg_status_t wg_middleware_read(wg_deployment_t *deployment, wg_yaml_t *item,
                               const wg_schema_t *schema, wg_middleware_t *step, wg_error_t *error)
{
    static const char *const otherwises[] = {"", "reject", "drop", "mark", NULL};
    *step = (wg_middleware_t){0};
    if (item->kind != WG_YAML_MAP || item->count != 1)
        return wg_yaml_fail(item, error, "write each step as '- name: value'");
    if (item->first->used && !wg_middleware_knows(item->first->key))
        return WG_OK;
    wg_yaml_t *value = wg_yaml_use(item->first), *more = value->kind == WG_YAML_MAP ? value : NULL;
    int otherwise = 0;
    switch (step->kind = kind_of(value->key)) {
    case WG_STEP_VALIDATE:
        WG_TRY(main_setting(value, "that", &value, error));
        WG_TRY(wg_yaml_enum(more, "else", otherwises, &otherwise, error));
        step->otherwise = (wg_otherwise_t)otherwise;
        return wg_yaml_text(value, NULL, &step->that, error);
    case WG_STEP_REDACT:
        return read_fields(&deployment->arena, value, step, error);
    case WG_STEP_IDEMPOTENT:
        WG_TRY(main_setting(value, "key", &value, error));
        WG_TRY(wg_yaml_u32(more, "window", 1, UINT32_MAX, &step->window, error));
        if (!schema && strcmp(value->text, "payload") == 0)
            return WG_OK;
        return wg_yaml_text(value, NULL, &step->field, error);
    case WG_STEP_CORRELATE:
        return wg_yaml_text(value, NULL, &step->field, error);
    case WG_STEP_METRIC:
        return wg_yaml_text(value, NULL, &step->name, error);
    case WG_STEP_MAX_JUMP:
        WG_TRY(main_setting(value, "by", &value, error));
        WG_TRY(wg_yaml_u32(more, "confirm", 1, UINT32_MAX, &step->confirm, error));
        return wg_yaml_duration(value, NULL, &step->duration_ns, error);
    case WG_STEP_COMPRESS:
        if (strcmp(value->text, "zstd") == 0)
            return WG_OK;
        if (wg_yaml_u32(value, NULL, 1, UINT32_MAX, &step->level, NULL) != WG_OK)
            return wg_yaml_fail(value, error, "'compress' takes zstd, or its level from 1 to 19");
        return WG_OK;
    case WG_STEP_OPERATOR:
        return read_operator(deployment, item, step, error);
    default:
        return wg_yaml_duration(value, NULL, &step->duration_ns, error);
    }
}
