/* A declared payload type: a flat Protobuf message. Immutable and shared. */
#pragma once

#include "core/model/route.h"

enum { WG_FIELDS_MAX = 128 };

/* The numbers travel on the wire. Encoded as Protobuf's bool, sint32, sint64, uint32, uint64,
 * float, double, string and bytes. */
typedef enum {
    WG_TYPE_BOOL = 1,
    WG_TYPE_I32,
    WG_TYPE_I64,
    WG_TYPE_U32,
    WG_TYPE_U64,
    WG_TYPE_F32,
    WG_TYPE_F64,
    WG_TYPE_STRING,
    WG_TYPE_BYTES,
} wg_type_t;

typedef struct {
    char name[WG_NAME_SIZE];
    wg_type_t type;
    uint32_t number; /* 0 at creation means its position, counted from 1. */
} wg_field_t;

/* The field's type says which member holds: `u` for bool too, `f` for both float types. */
typedef union {
    wg_bytes_t bytes;
    int64_t i;
    uint64_t u;
    double f;
} wg_value_t;

typedef struct {
    uint32_t references;
    char name[WG_NAME_SIZE];
    uint32_t version;
    size_t count;
    wg_field_t fields[];
} wg_schema_t;

/* Refuses bad or repeated names and numbers. */
WG_NODISCARD wg_status_t wg_schema_create(const char *name, uint32_t version,
                                          const wg_field_t *fields, size_t count, wg_schema_t **out,
                                          wg_error_t *error);
/* Both accept NULL, which everywhere stands for raw bytes. */
wg_schema_t *wg_schema_retain(const wg_schema_t *schema);
void wg_schema_release(wg_schema_t *schema);

/* The index of a field, or -1. */
int wg_schema_find(const wg_schema_t *schema, const char *name);
/* Same fields, whatever the names of the schemas. Accepts NULL. */
bool wg_schema_equal(const wg_schema_t *a, const wg_schema_t *b);

/* "f32" and back; 0 for an unknown name. */
const char *wg_type_name(wg_type_t type);
wg_type_t wg_type_find(const char *name);

/* Fills one value per field, zero where absent, borrowing from the payload. Unknown fields are
 * skipped. False if the payload is not such a message. */
bool wg_schema_decode(const wg_schema_t *schema, wg_bytes_t payload, wg_value_t *values);
/* Appends the message. */
void wg_schema_encode(const wg_schema_t *schema, const wg_value_t *values, wg_buffer_t *out);

/* A value from text, strictly and within its type's range. Strings and bytes borrow `text`. */
WG_NODISCARD wg_status_t wg_value_parse(wg_type_t type, wg_bytes_t text, wg_value_t *value,
                                        wg_error_t *error);
/* Appends the shortest text that parses to the same value. Nothing is quoted or escaped. */
void wg_value_format(wg_type_t type, wg_value_t value, wg_buffer_t *out);
/* Of a numeric or bool type. */
double wg_value_number(wg_type_t type, wg_value_t value);
