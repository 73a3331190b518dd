/* Typed expressions over records, checked and compiled once. docs/expressions.md gives the
 * language. Evaluate with wg_expression_evaluate of wiregraph/operator.h, which cannot fail and
 * does not allocate. */
#pragma once

#include <wiregraph/operator.h>

#include "core/schema/schema.h"

enum { WG_EXPRESSION_MAX_BYTES = 4096, WG_EXPRESSION_MAX_DEPTH = 64 };

/* Fields that an expression may name, as `field` or `name.field`. */
typedef struct {
    const char *name;
    const wg_schema_t *schema; /* NULL has no fields. */
    bool qualified;            /* Only as `name.field`. */
} wg_scope_t;

typedef struct {
    /* The values of the first are the item's, and those of the second are `other`. */
    wg_scope_t record, other;
    wg_type_t type; /* What the result is converted to; 0 leaves it. */
} wg_expression_spec_t;

/* The result lives in `arena`, which must have no limit. */
WG_NODISCARD wg_status_t wg_expression_compile(wg_arena_t *arena, const char *text,
                                               const wg_expression_spec_t *spec,
                                               const wg_expression_t **out, wg_error_t *error);
/* False if it names no field of the record, so that `values` may be left NULL. */
bool wg_expression_opens(const wg_expression_t *expression);

/* True if it names the event time, or the field of that index; -1 is none. */
bool wg_expression_reads_time(const wg_expression_t *expression, int field);

/* A value for each row of a table. */
typedef struct {
    const wg_value_t *values;
    size_t mask; /* 0 if all rows share the first value; else SIZE_MAX. */
} wg_field_column_t;

static inline wg_value_t wg_column_at(wg_field_column_t column, size_t row)
{
    return column.values[row & column.mask];
}

/* Several records, field by field. */
typedef struct {
    size_t height; /* Of each column. */
    size_t count;  /* Of `rows`: those that matter, in rising order. */
    uint8_t *rows;
    wg_field_column_t fields[WG_FIELDS_MAX];
    wg_value_t *room; /* For further columns. */
} wg_field_table_t;

enum { WG_NO_COLUMNS = 1 << 16 };

/* How many columns of room wg_expression_column takes; WG_NO_COLUMNS if it cannot be used, as the
 * expression names more than fields. */
size_t wg_expression_columns(const wg_expression_t *node);
/* Evaluates it for the rows that matter. */
wg_field_column_t wg_expression_column(const wg_expression_t *node, wg_field_table_t *table);

/* The index of a field, or a failure that names the nearest. */
WG_NODISCARD wg_status_t wg_field_require(const wg_schema_t *schema, const char *name,
                                          size_t *index, wg_error_t *error);

static inline bool wg_type_is_float(wg_type_t type)
{
    return type == WG_TYPE_F32 || type == WG_TYPE_F64;
}

static inline bool wg_type_is_text(wg_type_t type)
{
    return type == WG_TYPE_STRING || type == WG_TYPE_BYTES;
}

static inline bool wg_type_is_signed(wg_type_t type)
{
    return type == WG_TYPE_I32 || type == WG_TYPE_I64;
}

static inline bool wg_type_is_number(wg_type_t type)
{
    return type >= WG_TYPE_I32 && type <= WG_TYPE_F64;
}
