/* What names and functions mean, and which types they take. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "core/base/text.h"
#include "core/expression/tree.h"

static const struct {
    const char *name;
    wg_type_t type;
} META[] = {
    [WG_META_TIME] = {"meta.time", WG_TYPE_F64},
    [WG_META_TIME_NS] = {"meta.time_ns", WG_TYPE_I64},
    [WG_META_DEVICE_NS] = {"meta.device_ns", WG_TYPE_I64},
    [WG_META_INGEST_NS] = {"meta.ingest_ns", WG_TYPE_I64},
    [WG_META_KEY] = {"meta.key", WG_TYPE_STRING},
    [WG_META_PRODUCER] = {"meta.producer", WG_TYPE_STRING},
    [WG_META_NODE] = {"meta.node", WG_TYPE_STRING},
    [WG_META_SEQUENCE] = {"meta.sequence", WG_TYPE_I64},
    [WG_META_INPUT] = {"meta.input", WG_TYPE_I64},
    [WG_META_PAYLOAD] = {"payload", WG_TYPE_BYTES},
};

static double degrees(double radians)
{
    return radians * (180 / M_PI);
}

static double radians(double degrees)
{
    return degrees * (M_PI / 180);
}

/* What a function takes, which decides how its operands are converted. */
typedef enum { NUMBERS, FLOATS, BOOLS, TEXTS, SPECIAL } takes_t;

#define MATH(name, function)                                                                       \
    {                                                                                              \
        name, 1, FLOATS,                                                                           \
        {                                                                                          \
            WG_X_MATH, WG_TYPE_F64, .math = (function)                                             \
        }                                                                                          \
    }
#define MATH2(name, function)                                                                      \
    {                                                                                              \
        name, 2, FLOATS,                                                                           \
        {                                                                                          \
            WG_X_MATH2, WG_TYPE_F64, .math2 = (function)                                           \
        }                                                                                          \
    }
#define COMPARE(name, when)                                                                        \
    {                                                                                              \
        name, 2, SPECIAL,                                                                          \
        {                                                                                          \
            WG_X_COMPARE, WG_TYPE_BOOL, .outcomes = (when)                                         \
        }                                                                                          \
    }

static const struct function {
    const char *name;
    size_t arity;
    takes_t takes;
    wg_expression_t node; /* With no type, the result has that of the operands. */
} FUNCTIONS[] = {
    {"+", 2, NUMBERS, {WG_X_ADD}},
    {"-", 2, NUMBERS, {WG_X_SUBTRACT}},
    {"*", 2, NUMBERS, {WG_X_MULTIPLY}},
    {"%", 2, NUMBERS, {WG_X_REMAINDER}},
    {"/", 2, FLOATS, {WG_X_DIVIDE}},
    {"min", 2, NUMBERS, {WG_X_MIN}},
    {"max", 2, NUMBERS, {WG_X_MAX}},
    {"abs", 1, NUMBERS, {WG_X_ABS}},
    {"and", 2, BOOLS, {WG_X_AND}},
    {"or", 2, BOOLS, {WG_X_OR}},
    {"not", 1, BOOLS, {WG_X_NOT}},
    {"isnan", 1, FLOATS, {WG_X_IS_NAN, WG_TYPE_BOOL}},
    {"len", 1, TEXTS, {WG_X_LENGTH, WG_TYPE_I64}},
    {"contains", 2, TEXTS, {WG_X_CONTAINS, WG_TYPE_BOOL}},
    {"starts_with", 2, TEXTS, {WG_X_STARTS_WITH, WG_TYPE_BOOL}},
    {"ends_with", 2, TEXTS, {WG_X_ENDS_WITH, WG_TYPE_BOOL}},
    {"if", 3, SPECIAL, {WG_X_IF}},
    {"clamp", 3, SPECIAL, {WG_X_MIN}},
    {"tainted", 1, SPECIAL, {WG_X_TAINTED, WG_TYPE_BOOL}},
    COMPARE("==", WG_EQUAL),
    COMPARE("!=", WG_LESS | WG_GREATER | WG_UNORDERED),
    COMPARE("<", WG_LESS),
    COMPARE("<=", WG_LESS | WG_EQUAL),
    COMPARE(">", WG_GREATER),
    COMPARE(">=", WG_GREATER | WG_EQUAL),
    MATH("sqrt", sqrt),
    MATH("exp", exp),
    MATH("log", log),
    MATH("log2", log2),
    MATH("log10", log10),
    MATH("sin", sin),
    MATH("cos", cos),
    MATH("tan", tan),
    MATH("asin", asin),
    MATH("acos", acos),
    MATH("atan", atan),
    MATH("floor", floor),
    MATH("ceil", ceil),
    MATH("round", round),
    MATH("degrees", degrees),
    MATH("radians", radians),
    MATH2("pow", pow),
    MATH2("atan2", atan2),
    MATH2("hypot", hypot),
};

const wg_expression_t *wg_typer_fail(wg_typer_t *typer, const char *format, ...)
{
    if (typer->status != WG_OK)
        return NULL;
    char cause[sizeof typer->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    typer->status = wg_fail(typer->error, WG_INVALID, "%s", cause);
    return NULL;
}

/* Copies the node into the arena, as a constant if all of its operands are. */
static const wg_expression_t *add_node(wg_typer_t *typer, wg_expression_t node)
{
    if (typer->status != WG_OK)
        return NULL;
    bool constant = node.operands[0] != NULL;
    for (size_t i = 0; i < WG_COUNT(node.operands) && node.operands[i]; i++) {
        node.depth = WG_MAX(node.depth, node.operands[i]->depth + 1);
        constant = constant && node.operands[i]->operation == WG_X_CONSTANT;
    }
    if (node.depth > 4 * WG_EXPRESSION_MAX_DEPTH)
        return wg_typer_fail(typer,
                             "an expression chains at most %d operations; split it with a map",
                             4 * WG_EXPRESSION_MAX_DEPTH);
    node.evaluate = wg_evaluator_for(&node);
    if (constant)
        return wg_typer_constant(typer, node.type, wg_expression_evaluate(&node, NULL, NULL));
    return memcpy(wg_arena_alloc(typer->arena, sizeof node), &node, sizeof node);
}

const wg_expression_t *wg_typer_constant(wg_typer_t *typer, wg_type_t type, wg_value_t value)
{
    return add_node(typer, (wg_expression_t){WG_X_CONSTANT, type, .constant = value});
}

static const wg_expression_t *cast(wg_typer_t *typer, const wg_expression_t *operand,
                                   wg_type_t type)
{
    if (operand->type == type)
        return operand;
    if (wg_type_is_text(operand->type) != wg_type_is_text(type))
        return wg_typer_fail(typer, "a value of type %s cannot become %s",
                             wg_type_name(operand->type), wg_type_name(type));
    /* These widen without a change of representation. */
    bool widens = (operand->type == WG_TYPE_F32 && type == WG_TYPE_F64) ||
                  (operand->type == WG_TYPE_I32 && type == WG_TYPE_I64) ||
                  (operand->type == WG_TYPE_U32 && (type == WG_TYPE_I64 || type == WG_TYPE_U64));
    if (widens && !operand->operands[0]) {
        wg_expression_t wide = *operand;
        wide.type = type;
        return add_node(typer, wide);
    }
    return add_node(typer, (wg_expression_t){WG_X_CONVERT, type, .operands = {operand}});
}

const wg_expression_t *wg_typer_convert(wg_typer_t *typer, const wg_expression_t *operand,
                                        wg_type_t type)
{
    if (typer->status != WG_OK)
        return NULL;
    if ((operand->type == WG_TYPE_BOOL) != (type == WG_TYPE_BOOL))
        return wg_typer_fail(typer, "this gives %s where %s is needed; %s",
                             wg_type_name(operand->type), wg_type_name(type),
                             type == WG_TYPE_BOOL ? "compare it with something"
                                                  : "write if(condition, a, b)");
    return cast(typer, operand, type);
}

static const wg_expression_t *unknown_name(wg_typer_t *typer, const char *name)
{
    const wg_scope_t *scopes[] = {&typer->spec->record, &typer->spec->other};
    const char *dot = strchr(name, '.');
    bool meta = strncmp(name, "meta.", 5) == 0;
    wg_suggestion_t suggestion = {.typed = dot && !meta ? dot + 1 : name};
    for (size_t i = 0; meta && i < WG_META_PAYLOAD; i++)
        wg_suggestion_offer(&suggestion, META[i].name);
    for (size_t s = 0; s < WG_COUNT(scopes); s++) {
        for (size_t i = 0; scopes[s]->schema && i < scopes[s]->schema->count; i++) {
            const char *field = scopes[s]->schema->fields[i].name;
            if (strcmp(field, suggestion.typed) == 0)
                return wg_typer_fail(typer, "there is no field '%s'; did you mean '%s.%s'?", name,
                                     scopes[s]->name ? scopes[s]->name : "in", field);
            wg_suggestion_offer(&suggestion, field);
        }
    }
    if (suggestion.nearest)
        return wg_typer_fail(typer, "there is no field '%s'; did you mean '%s'?", name,
                             suggestion.nearest);
    size_t index;
    typer->status = wg_field_require(typer->spec->record.schema, name, &index, typer->error);
    return NULL;
}

static int find_field(const wg_scope_t *scope, const char *name)
{
    const char *prefix = scope->name ? scope->name : "in";
    size_t size = strlen(prefix);
    if (strncmp(name, prefix, size) == 0 && name[size] == '.')
        return wg_schema_find(scope->schema, name + size + 1);
    return scope->qualified ? -1 : wg_schema_find(scope->schema, name);
}

const wg_expression_t *wg_typer_name(wg_typer_t *typer, const char *name)
{
    if (typer->status != WG_OK)
        return NULL;
    const wg_scope_t *record = &typer->spec->record, *other = &typer->spec->other;
    int first = find_field(record, name), second = find_field(other, name);
    if (first >= 0 && second >= 0)
        return wg_typer_fail(typer, "'%s' is ambiguous; write %s.%s or %s.%s", name,
                             record->name ? record->name : "in", name, other->name, name);
    if (first >= 0)
        return add_node(typer, (wg_expression_t){WG_X_FIELD, record->schema->fields[first].type,
                                                 .index = (size_t)first});
    if (second >= 0)
        return add_node(typer,
                        (wg_expression_t){WG_X_OTHER_FIELD, other->schema->fields[second].type,
                                          .index = (size_t)second});

    for (size_t i = 0; i < WG_COUNT(META); i++)
        if (strcmp(name, META[i].name) == 0 && !(i == WG_META_PAYLOAD && record->schema))
            return add_node(typer, (wg_expression_t){WG_X_META, META[i].type, .meta = i});
    if (strcmp(name, "true") == 0 || strcmp(name, "false") == 0)
        return wg_typer_constant(typer, WG_TYPE_BOOL, (wg_value_t){.u = name[0] == 't'});
    if (strcmp(name, "pi") == 0)
        return wg_typer_constant(typer, WG_TYPE_F64, (wg_value_t){.f = M_PI});
    return unknown_name(typer, name);
}

static bool never_negative(const wg_expression_t *node)
{
    return !wg_type_is_signed(node->type) ||
           (node->operation == WG_X_CONSTANT && node->constant.i >= 0);
}

/* The type in which two operands meet; 0 if there is none. */
static wg_type_t common_type(const wg_expression_t *a, const wg_expression_t *b)
{
    if (wg_type_is_text(a->type) && wg_type_is_text(b->type))
        return a->type == b->type ? a->type : WG_TYPE_BYTES;
    if (!wg_type_is_number(a->type) || !wg_type_is_number(b->type))
        return a->type == b->type ? a->type : 0;
    if (wg_type_is_float(a->type) || wg_type_is_float(b->type))
        return WG_TYPE_F64;
    if (a->type != WG_TYPE_U64 && b->type != WG_TYPE_U64)
        return WG_TYPE_I64;
    return never_negative(a) && never_negative(b) ? WG_TYPE_U64 : WG_TYPE_F64;
}

/* Converts both operands to their common type, and returns that. */
static wg_type_t unify(wg_typer_t *typer, const char *name, const wg_expression_t **pair)
{
    wg_type_t type = common_type(pair[0], pair[1]);
    if (!type) {
        wg_typer_fail(typer, "'%s' cannot mix %s and %s", name, wg_type_name(pair[0]->type),
                      wg_type_name(pair[1]->type));
        return 0;
    }
    pair[0] = cast(typer, pair[0], type);
    pair[1] = cast(typer, pair[1], type);
    return type;
}

static const wg_expression_t *special_call(wg_typer_t *typer, const char *name,
                                           wg_expression_t node)
{
    const wg_expression_t **operands = node.operands;
    switch (node.operation) {
    case WG_X_COMPARE:
        /* No f32 equals the double 0.1, so a constant is rounded as the field was. */
        for (size_t i = 0; i < 2; i++)
            if (operands[i]->type == WG_TYPE_F32 && operands[1 - i]->type == WG_TYPE_F64 &&
                operands[1 - i]->operation == WG_X_CONSTANT)
                operands[1 - i] = cast(typer, operands[1 - i], WG_TYPE_F32);
        unify(typer, name, operands);
        break;
    case WG_X_IF:
        operands[0] = wg_typer_convert(typer, operands[0], WG_TYPE_BOOL);
        node.type = unify(typer, name, operands + 1);
        break;
    case WG_X_TAINTED:
        if (operands[0]->operation == WG_X_CONSTANT && operands[0]->type == WG_TYPE_STRING)
            node.marks = wg_taint_find((const char *)operands[0]->constant.bytes.data);
        if (!node.marks)
            return wg_typer_fail(typer, "tainted takes the name of a mark in quotes, such as "
                                        "'DELIVERY_DROPPED'");
        operands[0] = NULL;
        break;
    default: /* clamp */
        operands[1] = wg_typer_call(typer, "max", operands, 2);
        return wg_typer_call(typer, "min", operands + 1, 2);
    }
    return add_node(typer, node);
}

static const wg_expression_t *plain_call(wg_typer_t *typer, const struct function *function,
                                         wg_expression_t node)
{
    takes_t takes = function->takes;
    for (size_t i = 0; i < function->arity; i++) {
        wg_type_t type = node.operands[i]->type;
        if (takes == TEXTS   ? !wg_type_is_text(type)
            : takes == BOOLS ? type != WG_TYPE_BOOL
                             : !wg_type_is_number(type))
            return wg_typer_fail(typer, "'%s' takes %s, not %s", function->name,
                                 takes == TEXTS   ? "text"
                                 : takes == BOOLS ? "conditions"
                                                  : "numbers",
                                 wg_type_name(type));
    }
    wg_type_t type = takes == FLOATS
                         ? WG_TYPE_F64
                         : common_type(node.operands[0], node.operands[function->arity - 1]);
    for (size_t i = 0; i < function->arity; i++)
        node.operands[i] = cast(typer, node.operands[i], type);
    if (!node.type)
        node.type = type;
    return add_node(typer, node);
}

const wg_expression_t *wg_typer_call(wg_typer_t *typer, const char *name,
                                     const wg_expression_t *const *operands, size_t count)
{
    if (typer->status != WG_OK)
        return NULL;
    if (wg_type_find(name))
        return count == 1 ? cast(typer, operands[0], wg_type_find(name))
                          : wg_typer_fail(typer, "%s takes 1 argument, not %zu", name, count);

    wg_suggestion_t suggestion = {.typed = name};
    for (const struct function *function = FUNCTIONS; function < FUNCTIONS + WG_COUNT(FUNCTIONS);
         function++) {
        if (strcmp(function->name, name) != 0) {
            wg_suggestion_offer(&suggestion, function->name);
            continue;
        }
        if (count != function->arity)
            return wg_typer_fail(typer, "%s takes %zu argument%s, not %zu", name, function->arity,
                                 function->arity == 1 ? "" : "s", count);
        wg_expression_t node = function->node;
        memcpy(node.operands, operands, count * sizeof *operands);
        return function->takes == SPECIAL ? special_call(typer, name, node)
                                          : plain_call(typer, function, node);
    }
    if (suggestion.nearest)
        return wg_typer_fail(typer, "there is no function '%s'; did you mean '%s'?", name,
                             suggestion.nearest);
    return wg_typer_fail(typer, "there is no function '%s'; docs/expressions.md lists them", name);
}

wg_status_t wg_field_require(const wg_schema_t *schema, const char *name, size_t *index,
                             wg_error_t *error)
{
    int found = wg_schema_find(schema, name);
    if (found >= 0) {
        *index = (size_t)found;
        return WG_OK;
    }
    if (!schema)
        return wg_fail(error, WG_INVALID,
                       "there is no field '%s', as the input is raw bytes; give it a schema", name);

    wg_suggestion_t suggestion = {.typed = name};
    wg_buffer_t names = {0};
    for (size_t i = 0; i < schema->count; i++) {
        wg_suggestion_offer(&suggestion, schema->fields[i].name);
        wg_buffer_printf(&names, "%s%s", i ? ", " : "", schema->fields[i].name);
    }
    if (suggestion.nearest)
        wg_fail(error, WG_INVALID, "there is no field '%s'; did you mean '%s'?", name,
                suggestion.nearest);
    else
        wg_fail(error, WG_INVALID, "there is no field '%s'; the input has %s", name,
                schema->count ? wg_buffer_text(&names) : "none");
    wg_buffer_free(&names);
    return WG_INVALID;
}

bool wg_expression_opens(const wg_expression_t *expression)
{
    for (size_t i = 0; i < WG_COUNT(expression->operands) && expression->operands[i]; i++)
        if (wg_expression_opens(expression->operands[i]))
            return true;
    return expression->operation == WG_X_FIELD;
}

bool wg_expression_reads_time(const wg_expression_t *expression, int field)
{
    for (size_t i = 0; i < WG_COUNT(expression->operands) && expression->operands[i]; i++)
        if (wg_expression_reads_time(expression->operands[i], field))
            return true;
    if (expression->operation == WG_X_META)
        return expression->meta == WG_META_TIME || expression->meta == WG_META_TIME_NS;
    return expression->operation == WG_X_FIELD && (int)expression->index == field;
}

wg_type_t wg_expression_type(const wg_expression_t *expression)
{
    return expression->type;
}
