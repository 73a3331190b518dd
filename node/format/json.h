/* What jansson lacks: strings of any bytes, and numbers in their shortest form. */
#pragma once

#include <jansson.h>

#include "core/model/batch.h"

/* Never NULL: bytes that are not UTF-8 become U+FFFD. */
json_t *wg_json_string(wg_bytes_t text);
/* Appends `value` on one line, safe for a terminal. */
void wg_json_write(const json_t *value, wg_buffer_t *out);
/* The member's text, or "" if it has none. */
const char *wg_json_text_of(const json_t *object, const char *key);
/* The member's whole number, or 0. */
int64_t wg_json_integer_of(const json_t *object, const char *key);
bool wg_json_flag_of(const json_t *object, const char *key);

/* Each sets a member. NULL text, a NULL route and WG_NO_TIME set nothing. */
void wg_json_set_text(json_t *object, const char *key, const char *text);
void wg_json_set_format(json_t *object, const char *key, const char *format, ...) WG_PRINTF(3);
void wg_json_set_route(json_t *object, const char *key, const wg_route_t *route);
void wg_json_set_count(json_t *object, const char *key, uint64_t count);
void wg_json_set_flag(json_t *object, const char *key, bool flag);
void wg_json_set_ns(json_t *object, const char *key, int64_t ns);
/* As RFC 3339 text. */
void wg_json_set_utc(json_t *object, const char *key, int64_t utc_ns);
/* As a list of names. */
void wg_json_set_taints(json_t *object, const char *key, wg_taints_t taints);
