/* A compiled expression: a tree whose operations are chosen for the types of their operands. */
#pragma once

#include "core/expression/expression.h"

typedef enum {
    WG_X_CONSTANT,
    WG_X_FIELD,
    WG_X_OTHER_FIELD,
    WG_X_META,
    WG_X_TAINTED,
    WG_X_CONVERT,
    WG_X_NOT,
    WG_X_AND,
    WG_X_OR,
    WG_X_IF,
    WG_X_ADD,
    WG_X_SUBTRACT,
    WG_X_MULTIPLY,
    WG_X_DIVIDE,
    WG_X_REMAINDER,
    WG_X_MIN,
    WG_X_MAX,
    WG_X_COMPARE,
    WG_X_ABS,
    WG_X_MATH,
    WG_X_MATH2,
    WG_X_IS_NAN,
    WG_X_LENGTH,
    WG_X_CONTAINS,
    WG_X_STARTS_WITH,
    WG_X_ENDS_WITH,
} wg_operation_t;

typedef enum {
    WG_META_TIME,
    WG_META_TIME_NS,
    WG_META_DEVICE_NS,
    WG_META_INGEST_NS,
    WG_META_KEY,
    WG_META_PRODUCER,
    WG_META_NODE,
    WG_META_SEQUENCE,
    WG_META_INPUT,
    WG_META_PAYLOAD,
} wg_meta_t;

/* The outcomes that make a comparison true. */
enum { WG_LESS = 1, WG_EQUAL = 2, WG_GREATER = 4, WG_UNORDERED = 8 };

typedef struct {
    wg_value_t (*one)(const wg_expression_t *node, const wg_item_t *item, const wg_value_t *other);
    void (*column)(const wg_expression_t *node, const wg_field_column_t *operands,
                   const wg_field_table_t *table, wg_value_t *out);
} wg_evaluator_t;

struct wg_expression {
    wg_operation_t operation;
    wg_type_t type;
    unsigned depth;
    wg_evaluator_t evaluate;
    const wg_expression_t *operands[3];
    union {
        wg_value_t constant;
        size_t index;
        wg_meta_t meta;
        wg_taints_t marks;
        unsigned outcomes;
        double (*math)(double);
        double (*math2)(double, double);
    };
};

/* wg_expression_evaluate, without a call for the commonest leaves. */
static inline wg_value_t wg_expression_value(const wg_expression_t *node, const wg_item_t *item,
                                             const wg_value_t *other)
{
    if (node->operation == WG_X_CONSTANT)
        return node->constant;
    if (node->operation == WG_X_FIELD)
        return item->values[node->index];
    return node->evaluate.one(node, item, other);
}

/* The quickest functions that can evaluate the node. */
wg_evaluator_t wg_evaluator_for(const wg_expression_t *node);

/* Makes typed nodes. After a failure each function does nothing and returns NULL. */
typedef struct {
    wg_arena_t *arena;
    const wg_expression_spec_t *spec;
    wg_error_t *error;
    wg_status_t status;
} wg_typer_t;

const wg_expression_t *wg_typer_fail(wg_typer_t *typer, const char *format, ...) WG_PRINTF(2);
const wg_expression_t *wg_typer_constant(wg_typer_t *typer, wg_type_t type, wg_value_t value);
/* `field`, `scope.field`, `meta.name` or a named constant. */
const wg_expression_t *wg_typer_name(wg_typer_t *typer, const char *name);
/* A function, or an operator by its symbol. */
const wg_expression_t *wg_typer_call(wg_typer_t *typer, const char *name,
                                     const wg_expression_t *const *operands, size_t count);
const wg_expression_t *wg_typer_convert(wg_typer_t *typer, const wg_expression_t *operand,
                                        wg_type_t type);
