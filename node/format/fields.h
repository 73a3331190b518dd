/* A payload as one flat JSON object.
 *
 * What JSON numbers cannot hold is a string: "nan", "inf", "-inf" and whole numbers past 2^63.
 * Fields of type bytes are base64. A raw payload that is a JSON object stands for itself; any other
 * is {"payload": TEXT}, or {"payload_base64": ...} if it is not UTF-8. So is one that does not fit
 * its schema. */
#pragma once

#include "core/schema/schema.h"
#include "node/format/json.h"

/* Appends the members without the braces. `schema` is NULL for raw bytes. */
void wg_fields_write(const wg_schema_t *schema, wg_bytes_t payload, wg_buffer_t *out);
/* Never NULL. */
json_t *wg_fields_json(const wg_schema_t *schema, wg_bytes_t payload);

/* Reads "name:type,name:type" into a schema. */
WG_NODISCARD wg_status_t wg_fields_parse_schema(const char *name, const char *text,
                                                wg_schema_t **out, wg_error_t *error);
