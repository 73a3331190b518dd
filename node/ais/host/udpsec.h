/* The cryptography and the packets of UDPSEC, AISMixer's protocol for authenticated datagrams: an
 * ECDHE handshake on P-256 signed by both sides, then JSON under AES-256-GCM. */
#pragma once

#include <jansson.h>
#include <mbedtls/ecp.h>
#include <mbedtls/gcm.h>

#include "links/host/secure/crypto.h"
#include "node/ais/plan.h"

enum { WG_UDPSEC_NONCE_BYTES = 12, WG_UDPSEC_RANDOM_BYTES = 32, WG_UDPSEC_SIGNATURE_MAX = 72 };

#define WG_UDPSEC_DATA "NMEA-D"
#define WG_UDPSEC_NO_SESSION "NOSESSION"

/* A long-term key. Clear it even if loading failed. */
typedef struct {
    mbedtls_ecp_group curve;
    mbedtls_pk_context key;
} wg_udpsec_identity_t;

WG_NODISCARD wg_status_t wg_udpsec_identity_load(wg_udpsec_identity_t *identity, const char *path,
                                                 wg_error_t *error);
void wg_udpsec_identity_clear(wg_udpsec_identity_t *identity);
/* Reads a public key in PEM. */
WG_NODISCARD wg_status_t wg_udpsec_public_load(const char *path, uint8_t point[WG_AIS_POINT_BYTES],
                                               wg_error_t *error);

/* What one side puts into the handshake. */
typedef struct {
    uint8_t random[WG_UDPSEC_RANDOM_BYTES], point[WG_AIS_POINT_BYTES];
    uint8_t signature[WG_UDPSEC_SIGNATURE_MAX];
    size_t signature_size;
} wg_udpsec_share_t;

typedef struct {
    wg_bytes_t station; /* Borrowed. */
    uint64_t time;
    wg_udpsec_share_t client, server;
    uint8_t secret[32]; /* This side's ephemeral key, until the session is made. */
} wg_udpsec_handshake_t;

/* The keys of both directions. Zero is none. */
typedef struct {
    bool keyed;
    mbedtls_gcm_context sending, receiving;
} wg_udpsec_keys_t;

/* Each is false for a packet that is not well-formed. */
bool wg_udpsec_parse_hello(wg_bytes_t packet, wg_udpsec_handshake_t *handshake);
bool wg_udpsec_parse_welcome(wg_bytes_t packet, wg_udpsec_handshake_t *handshake);
/* The digest that the client signs. */
wg_digest_t wg_udpsec_hello_digest(const wg_udpsec_handshake_t *handshake);
/* Checks the other side's signature, which must be strict DER and low-S. */
bool wg_udpsec_verify(wg_udpsec_identity_t *identity, const wg_udpsec_handshake_t *handshake,
                      bool of_server, const uint8_t *point);
/* Draws and signs this side's share, and appends the hello or the server's answer. */
void wg_udpsec_offer(wg_udpsec_identity_t *identity, wg_udpsec_handshake_t *handshake, bool server,
                     wg_buffer_t *packet);
/* Ends the handshake, wiping its secret. False if the other side's point is not on the curve. */
bool wg_udpsec_derive(wg_udpsec_identity_t *identity, wg_udpsec_handshake_t *handshake, bool server,
                      wg_udpsec_keys_t *keys);
void wg_udpsec_keys_clear(wg_udpsec_keys_t *keys);

/* Appends a data packet of that type, with one more member, which it takes. */
void wg_udpsec_seal(wg_udpsec_keys_t *keys, const char *station, int64_t seconds, const char *type,
                    const char *member, json_t *value, wg_buffer_t *packet);
/* False unless the packet is authentic. `message` is then NULL unless it is a JSON object from that
 * station. */
bool wg_udpsec_open(wg_udpsec_keys_t *keys, wg_bytes_t packet, const char *station,
                    json_t **message);
/* The `seq` of a message of that type; else -1. */
int64_t wg_udpsec_sequence(const json_t *message, const char *type);

static inline bool wg_begins_with(wg_bytes_t packet, const char *text)
{
    return packet.size >= strlen(text) && memcmp(packet.data, text, strlen(text)) == 0;
}
