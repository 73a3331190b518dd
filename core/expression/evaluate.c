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

static inline unsigned compare_f64(double a, double b)
{
    return a < b ? WG_LESS : a > b ? WG_GREATER : a == b ? WG_EQUAL : WG_UNORDERED;
}

static inline unsigned compare(wg_type_t type, wg_value_t a, wg_value_t b)
{
    if (type == WG_TYPE_F64)
        return compare_f64(a.f, b.f);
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
static inline wg_value_t apply(const wg_expression_t *node, wg_value_t a, wg_value_t b)
{
    switch (node->operation) {
    case WG_X_CONVERT:
        return convert(node->operands[0]->type, node->type, a);
    case WG_X_NOT:
        return truth(!a.u);
    case WG_X_AND:
        return a.u ? b : a;
    case WG_X_OR:
        return a.u ? a : b;
    case WG_X_ABS:
        if (node->type == WG_TYPE_F64)
            return (wg_value_t){.f = fabs(a.f)};
        return (wg_value_t){.u = node->type == WG_TYPE_I64 && a.i < 0 ? 0 - a.u : a.u};
    case WG_X_MATH:
        return (wg_value_t){.f = node->math(a.f)};
    case WG_X_IS_NAN:
        return truth(isnan(a.f));
    case WG_X_LENGTH:
        return (wg_value_t){.u = a.bytes.size};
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
    if (expression->operation == WG_X_IF)
        return wg_expression_value(operands[a.u ? 1 : 2], item, other);
    if (expression->operation == (a.u ? WG_X_OR : WG_X_AND))
        return a;
    return apply(expression, a, operands[1] ? wg_expression_value(operands[1], item, other) : a);
}

/* Evaluation cannot fail, so both branches of a condition may be taken. */
static void evaluate_any_column(const wg_expression_t *node, const wg_field_column_t *operands,
                                const wg_field_table_t *table, wg_value_t *out)
{
    for (size_t i = 0; i < table->count; i++) {
        size_t row = table->rows[i];
        wg_value_t a = wg_column_at(operands[0], row), b = wg_column_at(operands[1], row);
        out[row] = node->operation != WG_X_IF ? apply(node, a, b)
                   : a.u                      ? b
                                              : wg_column_at(operands[2], row);
    }
}

/* Most of what sensors need is arithmetic on reals, which gets a function for each operation. */
#define REAL_EVALUATOR(name, member, result)                                                       \
    static wg_value_t name##_one(const wg_expression_t *node, const wg_item_t *item,               \
                                 const wg_value_t *other)                                          \
    {                                                                                              \
        double a = wg_expression_value(node->operands[0], item, other).f;                          \
        double b = wg_expression_value(node->operands[1], item, other).f;                          \
        return (wg_value_t){.member = (result)};                                                   \
    }                                                                                              \
    static void name##_column(const wg_expression_t *node, const wg_field_column_t *operands,      \
                              const wg_field_table_t *table, wg_value_t *out)                      \
    {                                                                                              \
        (void)node;                                                                                \
        wg_field_column_t left = operands[0], right = operands[1];                                 \
        for (size_t i = 0, count = table->count; i < count; i++) {                                 \
            size_t row = table->rows[i];                                                           \
            double a = wg_column_at(left, row).f, b = wg_column_at(right, row).f;                  \
            out[row].member = (result);                                                            \
        }                                                                                          \
    }                                                                                              \
    static const wg_evaluator_t name = {name##_one, name##_column};

REAL_EVALUATOR(add_reals, f, a + b)
REAL_EVALUATOR(subtract_reals, f, a - b)
REAL_EVALUATOR(multiply_reals, f, a *b)
REAL_EVALUATOR(divide_reals, f, a / b)
REAL_EVALUATOR(compare_reals, u, (compare_f64(a, b) & node->outcomes) != 0)

wg_evaluator_t wg_evaluator_for(const wg_expression_t *node)
{
    static const wg_evaluator_t any = {evaluate_any, evaluate_any_column};
    if (!node->operands[0] || node->operands[0]->type != WG_TYPE_F64)
        return any;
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
        return any;
    }
}

wg_value_t wg_expression_evaluate(const wg_expression_t *expression, const wg_item_t *item,
                                  const wg_value_t *other)
{
    return expression->evaluate.one(expression, item, other);
}

size_t wg_expression_columns(const wg_expression_t *node)
{
    if (!node->operands[0])
        return node->operation == WG_X_CONSTANT || node->operation == WG_X_FIELD ? 0
                                                                                 : WG_NO_COLUMNS;
    size_t columns = 1;
    for (size_t i = 0; i < WG_COUNT(node->operands) && node->operands[i]; i++)
        columns += wg_expression_columns(node->operands[i]);
    return WG_MIN(columns, WG_NO_COLUMNS);
}

wg_field_column_t wg_expression_column(const wg_expression_t *node, wg_field_table_t *table)
{
    if (node->operation == WG_X_CONSTANT)
        return (wg_field_column_t){&node->constant, 0};
    if (node->operation == WG_X_FIELD)
        return table->fields[node->index];
    wg_field_column_t operands[WG_COUNT(node->operands)];
    operands[0] = wg_expression_column(node->operands[0], table);
    for (size_t i = 1; i < WG_COUNT(operands); i++)
        operands[i] =
            node->operands[i] ? wg_expression_column(node->operands[i], table) : operands[0];
    wg_value_t *out = table->room;
    table->room += table->height;
    node->evaluate.column(node, operands, table, out);
    return (wg_field_column_t){out, SIZE_MAX};
}
