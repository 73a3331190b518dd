#include <math.h>

#include "core/expression/tree.h"

static inline wg_value_t truth(bool condition)
{
    return (wg_value_t){.u = condition};
}

static wg_value_t meta_value(wg_meta_t meta, const wg_item_t *item)
{
    switch (meta) {
    case WG_META_TIME:
        return (wg_value_t){.f = (double)item->time_ns / 1e9};
    case WG_META_TIME_NS:
        return (wg_value_t){.i = item->time_ns};
    case WG_META_DEVICE_NS:
        return (wg_value_t){.i = item->device_ns == WG_NO_TIME ? 0 : item->device_ns};
    case WG_META_INGEST_NS:
        return (wg_value_t){.i = item->ingest_ns == WG_NO_TIME ? 0 : item->ingest_ns};
    case WG_META_KEY:
        return (wg_value_t){.bytes = item->key};
    case WG_META_PRODUCER:
        return (wg_value_t){.bytes = item->producer};
    case WG_META_NODE:
        return (wg_value_t){.bytes = item->node};
    case WG_META_SEQUENCE:
        return (wg_value_t){.u = item->sequence};
    case WG_META_INPUT:
        return (wg_value_t){.u = item->input};
    default:
        return (wg_value_t){.bytes = item->payload};
    }
}

/* Toward zero and within the range of the type; NaN gives 0. */
static wg_value_t to_integer(wg_type_t from, wg_type_t to, wg_value_t value)
{
    int64_t least = to == WG_TYPE_I32 ? INT32_MIN : to == WG_TYPE_I64 ? INT64_MIN : 0;
    uint64_t most = to == WG_TYPE_I32   ? INT32_MAX
                    : to == WG_TYPE_I64 ? INT64_MAX
                    : to == WG_TYPE_U32 ? UINT32_MAX
                                        : UINT64_MAX;
    if (wg_type_is_float(from)) {
        if (value.f < 0)
            return (wg_value_t){.i = value.f <= (double)least ? least : (int64_t)value.f};
        return (wg_value_t){.u = isnan(value.f)            ? 0
                                 : value.f >= (double)most ? most
                                                           : (uint64_t)value.f};
    }
    if (wg_type_is_signed(from) && value.i < 0)
        return (wg_value_t){.i = WG_MAX(value.i, least)};
    return (wg_value_t){.u = WG_MIN(value.u, most)};
}

static wg_value_t convert(wg_type_t from, wg_type_t to, wg_value_t value)
{
    if (wg_type_is_text(to))
        return value;
    if (to == WG_TYPE_BOOL)
        return truth(wg_value_number(from, value) != 0);
    if (!wg_type_is_float(to))
        return to_integer(from, to, value);
    double number = wg_value_number(from, value);
    return (wg_value_t){.f = to == WG_TYPE_F32 ? (float)number : number};
}

static inline unsigned compare(wg_type_t type, wg_value_t a, wg_value_t b)
{
    if (type == WG_TYPE_F64)
        return a.f < b.f ? WG_LESS : a.f > b.f ? WG_GREATER : a.f == b.f ? WG_EQUAL : WG_UNORDERED;
    if (type == WG_TYPE_I64)
        return a.i < b.i ? WG_LESS : a.i > b.i ? WG_GREATER : WG_EQUAL;
    if (wg_type_is_text(type)) {
        size_t shared = WG_MIN(a.bytes.size, b.bytes.size);
        int order = shared ? memcmp(a.bytes.data, b.bytes.data, shared) : 0;
        if (order)
            return order < 0 ? WG_LESS : WG_GREATER;
        a.u = a.bytes.size;
        b.u = b.bytes.size;
    }
    return a.u < b.u ? WG_LESS : a.u > b.u ? WG_GREATER : WG_EQUAL;
}

static wg_value_t remainder_of(wg_type_t type, wg_value_t a, wg_value_t b)
{
    if (type == WG_TYPE_F64)
        return (wg_value_t){.f = fmod(a.f, b.f)};
    if (type == WG_TYPE_U64)
        return (wg_value_t){.u = b.u ? a.u % b.u : 0};
    return (wg_value_t){.i = b.i == 0 || b.i == -1 ? 0 : a.i % b.i};
}

static bool finds(wg_operation_t operation, wg_bytes_t text, wg_bytes_t part)
{
    if (!part.size || part.size > text.size)
        return !part.size;
    if (operation == WG_X_CONTAINS)
        return memmem(text.data, text.size, part.data, part.size) != NULL;
    size_t start = operation == WG_X_ENDS_WITH ? text.size - part.size : 0;
    return memcmp(text.data + start, part.data, part.size) == 0;
}

/* Integers wrap, which unsigned arithmetic does for both signs. */
static inline wg_value_t combine(const wg_expression_t *node, wg_value_t a, wg_value_t b)
{
    switch (node->operation) {
    case WG_X_ADD:
        return (wg_value_t){.u = a.u + b.u};
    case WG_X_SUBTRACT:
        return (wg_value_t){.u = a.u - b.u};
    case WG_X_MULTIPLY:
        return (wg_value_t){.u = a.u * b.u};
    case WG_X_REMAINDER:
        return remainder_of(node->type, a, b);
    case WG_X_MIN:
        return compare(node->type, a, b) == WG_GREATER ? b : a;
    case WG_X_MAX:
        return compare(node->type, a, b) == WG_LESS ? b : a;
    case WG_X_COMPARE:
        return truth(compare(node->operands[0]->type, a, b) & node->outcomes);
    case WG_X_MATH2:
        return (wg_value_t){.f = node->math2(a.f, b.f)};
    default:
        return truth(finds(node->operation, a.bytes, b.bytes));
    }
}

static wg_value_t evaluate_any(const wg_expression_t *expression, const wg_item_t *item,
                               const wg_value_t *other)
{
    const wg_expression_t *const *operands = expression->operands;
    if (!operands[0]) {
        switch (expression->operation) {
        case WG_X_FIELD:
            return item->values[expression->index];
        case WG_X_OTHER_FIELD:
            return other[expression->index];
        case WG_X_META:
            return meta_value(expression->meta, item);
        case WG_X_TAINTED:
            return truth(item->taints & expression->marks);
        default:
            return expression->constant;
        }
    }

    wg_value_t a = wg_expression_value(operands[0], item, other);
    switch (expression->operation) {
    case WG_X_CONVERT:
        return convert(operands[0]->type, expression->type, a);
    case WG_X_NOT:
        return truth(!a.u);
    case WG_X_AND:
        return a.u ? wg_expression_value(operands[1], item, other) : a;
    case WG_X_OR:
        return a.u ? a : wg_expression_value(operands[1], item, other);
    case WG_X_IF:
        return wg_expression_value(operands[a.u ? 1 : 2], item, other);
    case WG_X_ABS:
        if (expression->type == WG_TYPE_F64)
            return (wg_value_t){.f = fabs(a.f)};
        return (wg_value_t){.u = expression->type == WG_TYPE_I64 && a.i < 0 ? 0 - a.u : a.u};
    case WG_X_MATH:
        return (wg_value_t){.f = expression->math(a.f)};
    case WG_X_IS_NAN:
        return truth(isnan(a.f));
    case WG_X_LENGTH:
        return (wg_value_t){.u = a.bytes.size};
    default:
        return combine(expression, a, wg_expression_value(operands[1], item, other));
    }
}

/* Most of what sensors need is arithmetic on reals, which gets a function for each operation. */
#define REAL_EVALUATOR(name, result)                                                               \
    static wg_value_t name(const wg_expression_t *node, const wg_item_t *item,                     \
                           const wg_value_t *other)                                                \
    {                                                                                              \
        wg_value_t a = {.f = wg_expression_value(node->operands[0], item, other).f};               \
        wg_value_t b = {.f = wg_expression_value(node->operands[1], item, other).f};               \
        return result;                                                                             \
    }

REAL_EVALUATOR(add_reals, (wg_value_t){.f = a.f + b.f})
REAL_EVALUATOR(subtract_reals, (wg_value_t){.f = a.f - b.f})
REAL_EVALUATOR(multiply_reals, (wg_value_t){.f = a.f * b.f})
REAL_EVALUATOR(divide_reals, (wg_value_t){.f = a.f / b.f})
REAL_EVALUATOR(compare_reals, truth(compare(WG_TYPE_F64, a, b) & node->outcomes))

wg_evaluator_t *wg_evaluator_for(const wg_expression_t *node)
{
    if (!node->operands[0] || node->operands[0]->type != WG_TYPE_F64)
        return evaluate_any;
    switch (node->operation) {
    case WG_X_ADD:
        return add_reals;
    case WG_X_SUBTRACT:
        return subtract_reals;
    case WG_X_MULTIPLY:
        return multiply_reals;
    case WG_X_DIVIDE:
        return divide_reals;
    case WG_X_COMPARE:
        return compare_reals;
    default:
        return evaluate_any;
    }
}

wg_value_t wg_expression_evaluate(const wg_expression_t *expression, const wg_item_t *item,
                                  const wg_value_t *other)
{
    return expression->evaluate(expression, item, other);
}
