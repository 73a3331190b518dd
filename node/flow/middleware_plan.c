#include "node/flow/middleware_steps.h"

#include "core/base/text.h"

enum { STEPS_MAX = 16, WINDOW_DEFAULT = 10000, WINDOW_MAX = 1000000 };

static const char *const NAMES[] = {"validate",  "repair_time", "deadline",  "idempotent",
                                    "redact",    "rate",        "correlate", "metric",
                                    "watermark", "compress",    NULL};

static int kind_of(const char *name)
{
    for (int kind = 0; NAMES[kind]; kind++) {
        if (strcmp(NAMES[kind], name) == 0)
            return kind;
    }
    return -1;
}

bool wg_middleware_knows(const char *name)
{
    return kind_of(name) >= 0;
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

static wg_status_t read_field(const wg_schema_t *schema, wg_yaml_t *yaml, int *field,
                              wg_error_t *error)
{
    const char *name;
    WG_TRY(wg_yaml_text(yaml, NULL, &name, error));
    return wg_deployment_field(schema, name, yaml, field, error);
}

static wg_status_t read_validate(wg_deployment_t *deployment, const wg_schema_t *schema,
                                 wg_yaml_t *value, bool published, wg_step_t *step,
                                 wg_error_t *error)
{
    wg_yaml_t *condition;
    WG_TRY(main_setting(value, "that", &condition, error));
    WG_TRY(wg_yaml_text(condition, NULL, &step->text, error));
    int otherwise = published ? WG_ELSE_REJECT : WG_ELSE_DROP;
    if (value->kind == WG_YAML_MAP)
        WG_TRY(wg_yaml_enum(value, "else", (const char *const[]){"reject", "drop", "mark", NULL},
                            &otherwise, error));
    if (otherwise == WG_ELSE_REJECT && !published)
        return wg_yaml_fail(value, error,
                            "only a publisher can be rejected; here say 'else: drop' or 'mark'");
    step->otherwise = (wg_otherwise_t)otherwise;
    wg_expression_spec_t spec = {.record.schema = schema, .type = WG_TYPE_BOOL};
    return wg_yaml_locate(
        condition,
        wg_expression_compile(&deployment->arena, step->text, &spec, &step->condition, error),
        error);
}

static wg_status_t read_redact(const wg_schema_t *schema, wg_yaml_t *value, wg_step_t *step,
                               wg_error_t *error)
{
    wg_yaml_t *fields;
    WG_TRY(wg_yaml_list(value, NULL, &fields, error));
    WG_YAML_EACH (item, fields) {
        WG_TRY(read_field(schema, item, &step->field, error));
        step->redacted[step->field] = true;
    }
    return WG_OK;
}

static wg_status_t read_step(wg_deployment_t *deployment, wg_chain_plan_t *plan, wg_yaml_t *value,
                             bool published, wg_error_t *error)
{
    wg_step_t *step = &plan->steps[plan->count++];
    *step = (wg_step_t){(wg_step_kind_t)kind_of(value->key), .field = -1, .window = WINDOW_DEFAULT};
    wg_yaml_t *key;
    uint32_t level = 3;
    char name[WG_NAME_SIZE];
    switch (step->kind) {
    case WG_STEP_VALIDATE:
        return read_validate(deployment, plan->schema, value, published, step, error);
    case WG_STEP_REDACT:
        return read_redact(plan->schema, value, step, error);
    case WG_STEP_IDEMPOTENT:
        WG_TRY(main_setting(value, "key", &key, error));
        if (value->kind == WG_YAML_MAP)
            WG_TRY(wg_yaml_u32(value, "window", 1, WINDOW_MAX, &step->window, error));
        if (!plan->schema && strcmp(key->text, "payload") == 0)
            return WG_OK;
        return read_field(plan->schema, key, &step->field, error);
    case WG_STEP_CORRELATE:
        return read_field(plan->schema, value, &step->field, error);
    case WG_STEP_METRIC:
        WG_TRY(wg_yaml_name(value, NULL, name, error));
        step->text = value->text;
        return WG_OK;
    case WG_STEP_WATERMARK:
        plan->count--;
        return wg_yaml_duration(value, NULL, &plan->lateness_ns, error);
    case WG_STEP_COMPRESS:
        plan->count--;
        if (strcmp(value->text, "zstd") != 0)
            WG_TRY(wg_yaml_u32(value, NULL, 1, 19, &level, error));
        plan->zstd_level = (int)level;
        return WG_OK;
    default:
        return wg_yaml_duration(value, NULL, &step->ns, error);
    }
}

static wg_status_t check_item(const wg_yaml_t *item, wg_chain_site_t site, wg_error_t *error)
{
    if (item->kind != WG_YAML_MAP || item->count != 1)
        return wg_yaml_fail(item, error, "write each step as '- name: value'");
    const char *name = item->first->key;
    int kind = kind_of(name);
    wg_suggestion_t suggestion = {name};
    for (size_t i = 0; NAMES[i]; i++)
        wg_suggestion_offer(&suggestion, NAMES[i]);
    if (kind < 0 && suggestion.nearest)
        return wg_yaml_fail_key(item->first, error,
                                "no middleware is named '%s'; did you mean '%s'?", name,
                                suggestion.nearest);
    if (kind < 0)
        return wg_yaml_fail_key(
            item->first, error,
            "no middleware is named '%s'; an operator can be one only on a route that derives "
            "from another",
            name);
    if (kind >= WG_STEP_WATERMARK && site == WG_ON_EDGE)
        return wg_yaml_fail_key(item->first, error, "'%s' works on a route, not on an edge", name);
    return WG_OK;
}

wg_status_t wg_chain_read(wg_deployment_t *deployment, wg_yaml_t *list, const wg_schema_t *schema,
                          wg_chain_site_t site, const wg_chain_plan_t **out, wg_error_t *error)
{
    *out = NULL;
    if (!list || (!list->count && list->kind != WG_YAML_SCALAR))
        return WG_OK;
    if (list->kind != WG_YAML_LIST || list->count > STEPS_MAX)
        return wg_yaml_fail(list, error, "'middleware' is a list of at most %d steps", STEPS_MAX);
    wg_chain_plan_t *plan =
        wg_arena_alloc(&deployment->arena, sizeof *plan + list->count * sizeof *plan->steps);
    plan->schema = schema;
    plan->lateness_ns = WG_NO_TIME;
    WG_YAML_EACH (item, list) {
        /* An operator has been moved to the route's `ops`, which marks it. */
        if (item->first && item->first->used && item->first->key &&
            !wg_middleware_knows(item->first->key))
            continue;
        WG_TRY(check_item(item, site, error));
        WG_TRY(read_step(deployment, plan, wg_yaml_use(item->first), site == WG_ON_PUBLISHED_ROUTE,
                         error));
    }
    *out = plan;
    return WG_OK;
}

int wg_chain_zstd_level(const wg_chain_plan_t *plan)
{
    return plan->zstd_level;
}

int64_t wg_chain_lateness(const wg_chain_plan_t *plan)
{
    return plan->lateness_ns;
}

bool wg_chain_has_steps(const wg_chain_plan_t *plan)
{
    return plan->count;
}
