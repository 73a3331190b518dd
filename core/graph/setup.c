/* What an operator's `validate` can ask for. */
#include <stdarg.h>
#include <stdio.h>

#include "core/graph/graph.h"

wg_status_t wg_setup_blame(wg_setup_t *setup, const void *member, const char *name,
                           wg_status_t status)
{
    wg_flow_step_t *step = wg_setup_step(setup);
    for (const wg_parameter_t *parameter = step->op->parameters;
         status != WG_OK && parameter && parameter->name; parameter++) {
        if ((const char *)step->spec + parameter->offset == member) {
            step->graph->blame.parameter = parameter->name;
            step->graph->blame.name = name;
        }
    }
    return status;
}

wg_status_t wg_setup_fail(wg_setup_t *setup, const void *member, wg_error_t *error,
                          const char *format, ...)
{
    char cause[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return wg_setup_blame(setup, member, NULL, wg_fail(error, WG_INVALID, "%s", cause));
}

void *wg_setup_alloc(wg_setup_t *setup, size_t size)
{
    return wg_arena_alloc(&wg_setup_step(setup)->graph->arena, size + 1);
}

void wg_setup_depend(wg_setup_t *setup, uint64_t value)
{
    uint64_t both[] = {wg_setup_step(setup)->id, value};
    wg_setup_step(setup)->id = wg_hash(WG_KEY(both));
}

wg_status_t wg_setup_output(wg_setup_t *setup, const wg_field_t *fields, size_t count,
                            wg_error_t *error)
{
    wg_flow_step_t *step = wg_setup_step(setup);
    wg_schema_t *schema;
    WG_TRY(wg_schema_create(step->op->name, 1, fields, count, &schema, error));
    WG_PUSH(step->graph->schemas, schema);
    setup->output = schema;
    return WG_OK;
}

wg_status_t wg_setup_outlet(wg_setup_t *setup, const wg_writable_t *member,
                            const wg_schema_t *schema, uint32_t *outlet, wg_error_t *error)
{
    wg_flow_step_t *step = wg_setup_step(setup);
    wg_graph_port_t *port = wg_graph_port(step->graph, member->id);
    if (!port)
        return wg_setup_fail(setup, member, error, "an output is not a port of this graph");
    wg_shape_t shape = step->input;
    shape.schema = schema;
    shape.key = wg_key_move(step->output_key ? step->output_key : &shape.key, schema);
    shape.taints |= setup->adds | setup->may_add;

    wg_flow_output_t output;
    WG_TRY(wg_setup_blame(setup, member, NULL,
                          wg_flow_bind(step->flow, port, &shape, &output, error)));
    *outlet = (uint32_t)step->flow->outputs.count;
    WG_PUSH(step->flow->outputs, output);
    return WG_OK;
}

wg_status_t wg_setup_field(wg_setup_t *setup, const char *const *member, size_t *index,
                           wg_error_t *error)
{
    return wg_setup_blame(setup, member, NULL,
                          wg_field_require(setup->input, *member ? *member : "", index, error));
}

wg_status_t wg_setup_expression(wg_setup_t *setup, const char *const *member, wg_type_t type,
                                const wg_expression_t **out, wg_error_t *error)
{
    wg_expression_spec_t spec = {.record.schema = setup->input, .type = type};
    return wg_setup_blame(setup, member, NULL,
                          wg_expression_compile(&wg_setup_step(setup)->graph->arena,
                                                *member ? *member : "", &spec, out, error));
}

wg_status_t wg_setup_key(wg_setup_t *setup, const char *const *const *member, const wg_key_t **out,
                         wg_error_t *error)
{
    wg_flow_step_t *step = wg_setup_step(setup);
    wg_key_t *key = wg_setup_alloc(setup, sizeof *key);
    WG_TRY(wg_setup_blame(setup, member, NULL, wg_shape_key(&step->input, *member, key, error)));
    for (size_t i = 0; i < key->count; i++)
        wg_setup_depend(setup, wg_hash(wg_text(key->fields[i].name)) +
                                   wg_type_is_text(key->fields[i].type));
    *out = step->output_key = key;
    return WG_OK;
}

void wg_setup_explain(wg_setup_t *setup, const char *topic, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    wg_flow_step_t *step = wg_setup_step(setup);
    wg_explanation_t **end = &step->explanation;
    while (*end)
        end = &(*end)->next;
    *end = wg_setup_alloc(setup, sizeof **end);
    (*end)->topic = wg_arena_copy(&step->graph->arena, topic, strlen(topic));
    (*end)->text = wg_arena_copy(&step->graph->arena, text, strlen(text));
}

wg_status_t wg_shape_key(const wg_shape_t *shape, const char *const *names, wg_key_t *key,
                         wg_error_t *error)
{
    *key = names ? (wg_key_t){0} : shape->key;
    for (; names && *names; names++) {
        if (key->count == WG_KEY_FIELDS_MAX)
            return wg_fail(error, WG_LIMIT, "a key has at most %d fields", WG_KEY_FIELDS_MAX);
        size_t index;
        WG_TRY(wg_field_require(shape->schema, *names, &index, error));
        key->indexes[key->count] = index;
        key->fields[key->count] = shape->schema->fields[index];
        key->fields[key->count++].number = 0;
    }
    return WG_OK;
}

wg_key_t wg_key_move(const wg_key_t *key, const wg_schema_t *schema)
{
    const char *names[WG_KEY_FIELDS_MAX + 1] = {0};
    for (size_t i = 0; i < key->count; i++)
        names[i] = key->fields[i].name;
    wg_key_t moved;
    if (wg_shape_key(&(wg_shape_t){schema}, names, &moved, NULL) != WG_OK)
        return (wg_key_t){0};
    moved.opaque = key->opaque;
    return moved;
}

static const char *finish_list(wg_graph_t *graph, wg_buffer_t *list)
{
    const char *text = list->size ? wg_arena_copy(&graph->arena, list->data, list->size) : "none";
    wg_buffer_free(list);
    return text;
}

const char *wg_key_text(wg_graph_t *graph, const wg_key_t *key)
{
    wg_buffer_t list = {0};
    for (size_t i = 0; i < key->count; i++)
        wg_buffer_printf(&list, "%s%s", i ? ", " : "", key->fields[i].name);
    return finish_list(graph, &list);
}

const char *wg_taints_text(wg_graph_t *graph, wg_taints_t taints)
{
    wg_buffer_t list = {0};
    for (unsigned bit = 0; bit < 64; bit++)
        if (taints >> bit & 1 && wg_taint_name(bit))
            wg_buffer_printf(&list, "%s%s", list.size ? ", " : "", wg_taint_name(bit));
    return finish_list(graph, &list);
}
