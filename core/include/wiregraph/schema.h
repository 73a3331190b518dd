/* A declared payload type: a flat Protobuf message. Immutable and shared. */
#ifndef WIREGRAPH_SCHEMA_H
#define WIREGRAPH_SCHEMA_H

#include <wiregraph/route.h>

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
WG_API WG_NODISCARD wg_status_t wg_schema_create(const char *name, uint32_t version,
                                                 const wg_field_t *fields, size_t count,
                                                 wg_schema_t **out, wg_error_t *error);
/* Both accept NULL, which everywhere stands for raw bytes. */
WG_API wg_schema_t *wg_schema_retain(const wg_schema_t *schema);
WG_API void wg_schema_release(wg_schema_t *schema);

/* The index of a field, or -1. */
WG_API int wg_schema_find(const wg_schema_t *schema, const char *name);

#endif
