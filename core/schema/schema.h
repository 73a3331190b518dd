/* Payloads of a schema, and typed values as text. */
#pragma once

#include <wiregraph/schema.h>

#include "core/model/route.h"

/* Same fields, whatever the names of the schemas. Accepts NULL. */
bool wg_schema_equal(const wg_schema_t *a, const wg_schema_t *b);

/* "f32" and back; 0 for an unknown name. */
const char *wg_type_name(wg_type_t type);
wg_type_t wg_type_find(const char *name);

/* Fills one value per field, zero where absent, borrowing from the payload. Unknown fields are
 * skipped. False if the payload is not such a message. */
bool wg_schema_decode(const wg_schema_t *schema, wg_bytes_t payload, wg_value_t *values);
/* The same for up to 64 payloads, into `count` values for the first field, then for the second and
 * so on. Returns a bit for each payload that is not such a message. */
uint64_t wg_schema_decode_each(const wg_schema_t *schema, const wg_bytes_t *payloads, size_t count,
                               wg_value_t *columns);
/* Appends the message. */
void wg_schema_encode(const wg_schema_t *schema, const wg_value_t *values, wg_buffer_t *out);

/* A value from text, strictly and within its type's range. Strings and bytes borrow `text`. */
WG_NODISCARD wg_status_t wg_value_parse(wg_type_t type, wg_bytes_t text, wg_value_t *value,
                                        wg_error_t *error);
/* Refuses a program's value that its field is too narrow for, which encoding would change. */
WG_NODISCARD wg_status_t wg_values_check(const wg_schema_t *schema, const wg_value_t *values,
                                         wg_error_t *error);
/* Appends the shortest text that parses to the same value. Nothing is quoted or escaped. */
void wg_value_format(wg_type_t type, wg_value_t value, wg_buffer_t *out);
/* Of a numeric or bool type. */
double wg_value_number(wg_type_t type, wg_value_t value);
/* A number of units as nanoseconds; WG_NO_TIME if it is no number, or out of range. */
int64_t wg_value_time(wg_type_t type, wg_value_t value, int64_t unit_ns);
