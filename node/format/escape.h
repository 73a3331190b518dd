/* Keeps other people's text as text, wherever it is shown. Each function appends to `out`. */
#pragma once

#include "core/base/buffer.h"

/* The length of the well-formed UTF-8 character that starts `text`, or 0. */
size_t wg_utf8_length(wg_bytes_t text);
bool wg_utf8_valid(wg_bytes_t text);

/* Control characters, direction overrides and bytes that are not UTF-8 become \xNN. */
void wg_escape_terminal(wg_bytes_t text, wg_buffer_t *out);
/* A JSON string with its quotes. Bytes that are not UTF-8 become U+FFFD. */
void wg_escape_json(wg_bytes_t text, wg_buffer_t *out);

void wg_base64_encode(wg_bytes_t bytes, wg_buffer_t *out);
/* False if `text` is not base64. */
bool wg_base64_decode(wg_bytes_t text, wg_buffer_t *out);
