/* What jansson lacks: strings of any bytes, and numbers in their shortest form. */
#pragma once

#include <jansson.h>

#include "core/schema/schema.h"

/* Never NULL: bytes that are not UTF-8 become U+FFFD. */
json_t *wg_json_string(wg_bytes_t text);
/* Appends `value` on one line, safe for a terminal. */
void wg_json_write(const json_t *value, wg_buffer_t *out);
/* The member's text, or "" if it has none. */
const char *wg_json_text_of(const json_t *object, const char *key);
