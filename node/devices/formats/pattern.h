/* Text with fields in braces, such as "T,{celsius}": matched against a device's lines, or filled
 * to make its commands. docs/devices.md gives the syntax. */
#pragma once

#include "core/schema/schema.h"

typedef struct wg_pattern wg_pattern_t;

typedef enum { WG_PATTERN_MATCH, WG_PATTERN_FILL } wg_pattern_use_t;

/* `schema` may be NULL, and is borrowed. The result lives in `arena`, which has no limit. */
WG_NODISCARD wg_status_t wg_pattern_compile(wg_arena_t *arena, wg_bytes_t text,
                                            const wg_schema_t *schema, wg_pattern_use_t use,
                                            const wg_pattern_t **out, wg_error_t *error);
/* The first field of the schema that it does not name, or NULL. */
const char *wg_pattern_omitted(const wg_pattern_t *pattern);
/* Whether it has {@id}. */
bool wg_pattern_has_id(const wg_pattern_t *pattern);

/* Matches a whole line. Text in `values` borrows from it. `id` may be NULL. */
bool wg_pattern_match(const wg_pattern_t *pattern, wg_bytes_t line, wg_value_t *values,
                      uint32_t *id);
/* Appends the text. Refuses a string that the device would read as more than one value. */
WG_NODISCARD wg_status_t wg_pattern_fill(const wg_pattern_t *pattern, const wg_value_t *values,
                                         uint32_t id, wg_buffer_t *out, wg_error_t *error);
