/* Between the messages of query.proto and JSON, which is the form that the query plane works in.
 *
 * A request or response is one flat object: its own fields, those of its body, and `query`, which
 * names the body. Bytes and envelopes are base64, a RouteRef is the route's text, and `Fields` is
 * the object that it holds, or null. */
#pragma once

#include "node/format/json.h"

/* Each appends the message. Members that it has no field for are left out. */
void wg_request_pack(const json_t *request, wg_buffer_t *out);
void wg_response_pack(const json_t *response, wg_buffer_t *out);
/* Each NULL if malformed. `query` is absent if the body is, or is of a later release. */
json_t *wg_request_unpack(wg_bytes_t bytes);
json_t *wg_response_unpack(wg_bytes_t bytes);

/* Sets a member of a request that has its `query`, from text. */
WG_NODISCARD wg_status_t wg_request_set(json_t *request, const char *key, const char *text,
                                        wg_error_t *error);

void wg_json_set_base64(json_t *object, const char *key, wg_bytes_t bytes);
/* Appends what a base64 string holds; false if it is none. */
bool wg_json_base64(const json_t *string, wg_buffer_t *out);
