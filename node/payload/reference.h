/* Where a lazy payload is (RFC 8.4). Its id is text, and begins with the route of its chunks:
 *   ROUTE@EPOCH:OFFSET   in that route, from there on
 *   ROUTE@NODE/SOURCE/KEY   with a publisher on that node, where SOURCE is a hash of its secret */
#pragma once

#include "core/model/batch.h"

enum {
    WG_PAYLOAD_CHUNK_BYTES = 256 << 10,
    WG_PAYLOAD_MAX_BYTES = WG_RECORD_MAX_BYTES - (64 << 10),
    WG_DIGEST_BYTES = 16,
    WG_PAYLOAD_ID_MAX_BYTES = 400,
};

/* A `PayloadRef`, borrowed. */
typedef struct {
    wg_bytes_t id, digest; /* The digest is xxh3-128, or empty. */
    uint64_t size;
} wg_payload_ref_t;

/* False if the message is malformed or has no id. */
bool wg_payload_ref_take(wg_bytes_t message, wg_payload_ref_t *ref);
/* Appends it to a record's `extra`. */
void wg_payload_ref_put(const wg_payload_ref_t *ref, wg_buffer_t *extra);
/* Appends what comes before the payload in a record that is published with a header. */
void wg_payload_frame(wg_bytes_t header, wg_buffer_t *out);
void wg_payload_digest(wg_bytes_t payload, uint8_t digest[WG_DIGEST_BYTES]);
/* The route that holds the chunks of a lazy route's payloads. */
wg_route_t wg_payload_route(const wg_route_t *route);

/* What a record shows of a source, which must not let a reader pose as it. */
typedef struct {
    char text[33];
} wg_source_name_t;

wg_source_name_t wg_source_name(wg_bytes_t secret);
