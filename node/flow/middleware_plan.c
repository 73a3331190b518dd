/* Checks and compiles the steps of a chain, whether the file or a library gave them. */
#include "core/operators/internal.h"
#include "node/engine/plan.h"
#include "node/flow/middleware_steps.h"

enum { WINDOW_DEFAULT = 10000, WINDOW_MAX = 1000000, CONFIRM_DEFAULT = 3 };
enum { LEVEL_DEFAULT = 3, LEVEL_MAX = 19 };

typedef struct {
    wg_deployment_t *deployment;
    const wg_chain_spec_t *spec;
    wg_chain_plan_t *plan;
    const wg_yaml_t *at; /* Of the step in hand. */
    wg_error_t *error;
} planner_t;

static wg_status_t find_field(const planner_t *self, const char *name, int *field)
{
    return wg_deployment_field(self->plan->schema, name ? name : "", self->at, field, self->error);
}

static wg_status_t plan_validate(const planner_t *self, wg_chain_step_t *step)
{
    const wg_descriptor_t *from = self->spec->from;
    bool published = from == self->spec->into && !from->identity.producer[0];
    wg_middleware_t *spec = &step->spec;
    if (!spec->otherwise)
        spec->otherwise = published ? WG_ELSE_REJECT : WG_ELSE_DROP;
    if (!spec->that || spec->otherwise > WG_ELSE_MARK)
        return wg_yaml_fail(self->at, self->error, "'validate' needs a condition, and an 'else'");
    if (spec->otherwise == WG_ELSE_REJECT && !published)
        return wg_yaml_fail(self->at, self->error,
                            "only a publisher can be rejected; here say 'else: drop' or 'mark'");
    if (spec->otherwise == WG_ELSE_REJECT && self->plan->repairs & WG_DELIVERY_DUPLICATED)
        return wg_yaml_fail(self->at, self->error,
                            "a record that this refuses would be dropped as a duplicate when it is "
                            "sent again; put 'validate' first");
    self->plan->adds |= spec->otherwise == WG_ELSE_DROP   ? WG_DELIVERY_DROPPED
                        : spec->otherwise == WG_ELSE_MARK ? WG_TRUST_TAMPER_SUSPECT
                                                          : 0;
    wg_expression_spec_t scope = {.record.schema = self->plan->schema, .type = WG_TYPE_BOOL};
    return wg_yaml_locate(self->at,
                          wg_expression_compile(&self->deployment->arena, spec->that, &scope,
                                                &step->condition, self->error),
                          self->error);
}

static wg_status_t plan_redact(const planner_t *self, wg_chain_step_t *step)
{
    const wg_descriptor_t *from = self->spec->from;
    for (const char *const *name = step->spec.fields; name && *name; name++) {
        WG_TRY(find_field(self, *name, &step->field));
        step->redacted[step->field] = true;
        bool keys = strcmp(*name, from->ordering.key_field) == 0;
        if (keys || strcmp(*name, from->time.field) == 0)
            return wg_yaml_fail(self->at, self->error,
                                "'%s' would stay in each record's envelope, as its %s; take that "
                                "from another field, or hide it from readers with "
                                "'security: {redact: [%s]}'",
                                *name, keys ? "key" : "time", *name);
    }
    return step->field >= 0 ? WG_OK : wg_yaml_fail(self->at, self->error, "'redact' needs a field");
}

static wg_status_t plan_max_jump(const planner_t *self, wg_chain_step_t *step)
{
    if (!self->plan->timed || self->plan->judges_jumps || !step->spec.duration_ns)
        return wg_yaml_fail(self->at, self->error,
                            "give 'max_jump' once, above zero, and on a route with a 'time' field "
                            "or a derived one");
    step->spec.confirm = step->spec.confirm ? step->spec.confirm : CONFIRM_DEFAULT;
    self->plan->judges_jumps = true;
    self->plan->adds |= WG_TIME_UNKNOWN;
    return WG_OK;
}

static wg_status_t plan_operator(const planner_t *self, wg_chain_step_t *step)
{
    wg_engine_plan_t *engine = wg_deployment_config(self->deployment, &wg_engine_service);
    wg_graph_t *graph = wg_graph_create();
    WG_PUSH(engine->step_graphs, graph);
    WG_TRY(wg_yaml_locate(self->at,
                          wg_operator_step_compile(graph, &step->spec, self->spec->from,
                                                   self->spec->into, &step->flow, self->error),
                          self->error));
    const wg_setup_t *setup = wg_operator_step_setup(step->flow);
    self->plan->adds = (self->plan->adds & ~setup->repairs) | setup->adds | setup->may_add;
    self->plan->repairs |= setup->repairs;
    const char *clock = wg_descriptor_clock(wg_flow_route(step->flow));
    if (strcmp(clock, wg_descriptor_clock(self->spec->from)) != 0)
        self->plan->clock = clock;
    return WG_OK;
}

static wg_status_t check_step(const planner_t *self, const wg_middleware_t *spec)
{
    if (spec->kind > WG_STEP_OPERATOR)
        return wg_yaml_fail(self->at, self->error, "there is no middleware of kind %u", spec->kind);
    if (spec->duration_ns < 0 || spec->duration_ns > WG_DURATION_MAX_NS ||
        spec->window > WINDOW_MAX || spec->level > LEVEL_MAX)
        return wg_yaml_fail(self->at, self->error,
                            "a step's duration is from 0 to 10 years, its window at most %d, and "
                            "its level at most %d",
                            WINDOW_MAX, LEVEL_MAX);
    if (spec->kind >= WG_STEP_MAX_JUMP && spec->kind <= WG_STEP_COMPRESS &&
        self->spec->from != self->spec->into)
        return wg_yaml_fail(self->at, self->error, "'%s' works on a route, not on an edge",
                            wg_middleware_names[spec->kind]);
    return WG_OK;
}

static wg_status_t add_step(const planner_t *self, const wg_middleware_t *spec)
{
    WG_TRY(check_step(self, spec));
    wg_chain_plan_t *plan = self->plan;
    if (spec->kind == WG_STEP_WATERMARK)
        plan->lateness_ns = spec->duration_ns;
    if (spec->kind == WG_STEP_COMPRESS)
        plan->zstd_level = spec->level ? (int)spec->level : LEVEL_DEFAULT;
    if (!spec->kind || spec->kind == WG_STEP_WATERMARK || spec->kind == WG_STEP_COMPRESS)
        return WG_OK;
    wg_chain_step_t *step = &plan->steps[plan->count++];
    *step = (wg_chain_step_t){*spec, .field = -1};
    switch (spec->kind) {
    case WG_STEP_VALIDATE:
        return plan_validate(self, step);
    case WG_STEP_REDACT:
        return plan_redact(self, step);
    case WG_STEP_IDEMPOTENT:
        step->spec.window = spec->window ? spec->window : WINDOW_DEFAULT;
        return plan->schema || spec->field ? find_field(self, spec->field, &step->field) : WG_OK;
    case WG_STEP_CORRELATE:
        return find_field(self, spec->field, &step->field);
    case WG_STEP_METRIC:
        return wg_yaml_locate(
            self->at, wg_name_check("the metric", spec->name ? spec->name : "", self->error),
            self->error);
    case WG_STEP_MAX_JUMP:
        return plan_max_jump(self, step);
    case WG_STEP_OPERATOR:
        return plan_operator(self, step);
    default:
        plan->adds |= spec->kind == WG_STEP_REPAIR_TIME ? WG_TIME_REPAIRED
                      : spec->kind == WG_STEP_RATE      ? WG_DELIVERY_SAMPLED
                                                        : WG_DELIVERY_DROPPED;
        return WG_OK;
    }
}

wg_status_t wg_chain_plan(wg_deployment_t *deployment, const wg_chain_spec_t *spec,
                          const wg_chain_plan_t **out, wg_error_t *error)
{
    wg_yaml_t *list = spec->list;
    size_t count = list ? list->count : 0;
    while (!list && spec->steps && spec->steps[count].kind)
        count++;
    *out = NULL;
    if (!count && !(list && list->kind == WG_YAML_SCALAR))
        return WG_OK;
    if ((list && list->kind != WG_YAML_LIST) || count > WG_MIDDLEWARE_MAX)
        return wg_yaml_fail(list ? list : spec->at, error,
                            "'middleware' is a list of at most %d steps", WG_MIDDLEWARE_MAX);
    wg_chain_plan_t *plan =
        wg_arena_alloc(&deployment->arena, sizeof *plan + count * sizeof *plan->steps);
    plan->schema = spec->from->schema.type;
    plan->timed = wg_descriptor_is_timed(spec->from);
    plan->lateness_ns = WG_NO_TIME;
    plan->on_route = spec->from == spec->into;
    planner_t planner = {deployment, spec, plan, spec->at, error};
    WG_YAML_EACH (item, list) {
        wg_middleware_t step;
        WG_TRY(wg_middleware_read(deployment, item, plan->schema, &step, error));
        planner.at = item->first;
        WG_TRY(add_step(&planner, &step));
    }
    for (size_t i = 0; !list && i < count; i++) {
        if (spec->steps[i].kind != WG_STEP_OPERATOR || !spec->operators_applied)
            WG_TRY(add_step(&planner, &spec->steps[i]));
    }
    *out = plan;
    return WG_OK;
}

wg_status_t wg_route_may_bear(const wg_planned_route_t *route, wg_taints_t marks,
                              const wg_yaml_t *at, wg_error_t *error)
{
    wg_descriptor_t *descriptor = route->descriptor;
    wg_taints_t beyond = descriptor->time.taints ? marks & ~wg_descriptor_bound(descriptor) : 0;
    if (beyond && route->bounded)
        return wg_yaml_fail(at, error,
                            "this may give %s records that bear %s; add that to its 'taints'",
                            wg_route_short(&descriptor->identity.route).text,
                            wg_taint_name((unsigned)__builtin_ctzll(beyond)));
    descriptor->time.taints |= beyond;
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

const char *wg_chain_clock(const wg_chain_plan_t *plan)
{
    return plan ? plan->clock : NULL;
}

wg_taints_t wg_chain_adds(const wg_chain_plan_t *plan)
{
    return plan ? plan->adds : 0;
}

wg_taints_t wg_chain_repairs(const wg_chain_plan_t *plan)
{
    return plan ? plan->repairs : 0;
}
