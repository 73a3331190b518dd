/* Copying and hashing the spec of any operator, by its table of parameters. */
#include "core/base/varint.h"
#include "core/graph/graph.h"

#define EACH_PARAMETER(op)                                                                         \
    for (const wg_parameter_t *parameter = (op)->parameters; parameter && parameter->name;         \
         parameter++)

static size_t size_of(wg_parameter_kind_t kind)
{
    switch (kind) {
    case WG_PARAMETER_BOOL:
        return sizeof(bool);
    case WG_PARAMETER_CHOICE:
        return sizeof(int);
    case WG_PARAMETER_INPUT:
    case WG_PARAMETER_OUTPUT:
        return sizeof(wg_readable_t);
    case WG_PARAMETER_TEXT:
    case WG_PARAMETER_NAMES:
    case WG_PARAMETER_ASSIGNMENTS:
        return sizeof(void *);
    default:
        return sizeof(uint64_t);
    }
}

bool wg_parameter_is_set(const wg_parameter_t *parameter, const void *spec)
{
    return wg_le_load((const uint8_t *)spec + parameter->offset, size_of(parameter->kind)) != 0;
}

const wg_parameter_t *wg_parameter_find(const wg_operator_t *op, wg_parameter_kind_t kind)
{
    EACH_PARAMETER(op)
    {
        if (parameter->kind == kind)
            return parameter;
    }
    return NULL;
}

static const char *copy_text(wg_arena_t *arena, const char *text)
{
    return text ? wg_arena_copy(arena, text, strlen(text)) : "";
}

static const char *const *copy_names(wg_arena_t *arena, const char *const *names)
{
    size_t count = 0;
    while (names[count])
        count++;
    const char **copy = wg_arena_alloc(arena, (count + 1) * sizeof *copy);
    for (size_t i = 0; i < count; i++)
        copy[i] = copy_text(arena, names[i]);
    return copy;
}

static const wg_assignment_t *copy_assignments(wg_arena_t *arena, const wg_assignment_t *list)
{
    size_t count = 0;
    while (list[count].name)
        count++;
    wg_assignment_t *copy = wg_arena_alloc(arena, (count + 1) * sizeof *copy);
    for (size_t i = 0; i < count; i++)
        copy[i] =
            (wg_assignment_t){copy_text(arena, list[i].name), copy_text(arena, list[i].expression)};
    return copy;
}

void *wg_spec_copy(wg_graph_t *graph, const wg_operator_t *op, const void *spec)
{
    char *copy = wg_arena_alloc(&graph->arena, op->spec_size + 1);
    if (spec)
        memcpy(copy, spec, op->spec_size);
    EACH_PARAMETER(op)
    {
        if (!wg_parameter_is_set(parameter, copy))
            continue;
        void *member = copy + parameter->offset;
        if (parameter->kind == WG_PARAMETER_TEXT) {
            const char **text = member;
            *text = copy_text(&graph->arena, *text);
        } else if (parameter->kind == WG_PARAMETER_NAMES) {
            const char *const **names = member;
            *names = copy_names(&graph->arena, *names);
        } else if (parameter->kind == WG_PARAMETER_ASSIGNMENTS) {
            const wg_assignment_t **list = member;
            *list = copy_assignments(&graph->arena, *list);
        }
    }
    return copy;
}

const char *wg_graph_keep_text(wg_graph_t *graph, const char *text)
{
    return text ? copy_text(&graph->arena, text) : NULL;
}

const char *const *wg_graph_keep_names(wg_graph_t *graph, const char *const *names)
{
    return names ? copy_names(&graph->arena, names) : NULL;
}

static size_t count_steps(const wg_middleware_t *steps)
{
    size_t count = 0;
    while (steps && steps[count].kind)
        count++;
    return count;
}

const wg_middleware_t *wg_graph_keep_steps(wg_graph_t *graph, const wg_middleware_t *first,
                                           const wg_middleware_t *second)
{
    size_t before = count_steps(first), count = before + count_steps(second);
    if (!count)
        return NULL;
    wg_middleware_t *copy = wg_arena_alloc(&graph->arena, (count + 1) * sizeof *copy);
    for (size_t i = 0; i < count; i++) {
        wg_middleware_t *step = &copy[i];
        *step = i < before ? first[i] : second[i - before];
        step->that = wg_graph_keep_text(graph, step->that);
        step->field = wg_graph_keep_text(graph, step->field);
        step->name = wg_graph_keep_text(graph, step->name);
        step->fields = wg_graph_keep_names(graph, step->fields);
        if (step->op && step->op->abi == WG_OPERATOR_ABI)
            step->spec = wg_spec_copy(graph, step->op, step->spec);
    }
    return copy;
}

static void put_text(wg_buffer_t *out, const char *text)
{
    wg_buffer_append(out, text, strlen(text) + 1);
}

static void put_member(const wg_graph_t *graph, wg_parameter_kind_t kind, const void *member,
                       wg_buffer_t *out)
{
    if (kind == WG_PARAMETER_TEXT) {
        put_text(out, *(const char *const *)member);
    } else if (kind == WG_PARAMETER_NAMES) {
        for (const char *const *name = *(const char *const *const *)member; *name; name++)
            put_text(out, *name);
    } else if (kind == WG_PARAMETER_ASSIGNMENTS) {
        for (const wg_assignment_t *at = *(const wg_assignment_t *const *)member; at->name; at++) {
            put_text(out, at->name);
            put_text(out, at->expression);
        }
    } else if (kind == WG_PARAMETER_INPUT || kind == WG_PARAMETER_OUTPUT) {
        const wg_graph_port_t *port = wg_graph_port(graph, *(const uint32_t *)member);
        put_text(out, port ? wg_route_text(&port->descriptor->identity.route).text : "");
    } else {
        wg_buffer_append(out, member, size_of(kind));
    }
}

/* Parameters that are not set are left out, so that a release may add some and keep the state. */
uint64_t wg_spec_hash(const wg_graph_t *graph, const wg_operator_t *op, const void *spec)
{
    wg_buffer_t text = {0};
    put_text(&text, op->name);
    EACH_PARAMETER(op)
    {
        if (parameter->flags & WG_TUNING || !wg_parameter_is_set(parameter, spec))
            continue;
        put_text(&text, parameter->name);
        put_member(graph, parameter->kind, (const char *)spec + parameter->offset, &text);
    }
    uint64_t hash = wg_hash(wg_buffer_bytes(&text));
    wg_buffer_free(&text);
    return hash;
}
