/* Values as an agent holds them: little-endian, in the schema's order and without padding. A bool
 * is one byte. Only the last field may be a string or bytes, and it takes the rest. */
#pragma once

#include "core/schema/schema.h"

bool wg_packed_fits(const wg_schema_t *schema);
/* False unless the size is right. Text borrows from `bytes`. */
bool wg_packed_decode(const wg_schema_t *schema, wg_bytes_t bytes, wg_value_t *values);
void wg_packed_encode(const wg_schema_t *schema, const wg_value_t *values, wg_buffer_t *out);
