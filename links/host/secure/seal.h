/* Datagrams that only holders of a shared key can read or make, and that cannot be replayed.
 *
 * Each run of a sender draws a session id, derives a key from it with HKDF, and numbers its
 * ChaCha20-Poly1305 datagrams. Freshness needs no clock: a receiver gives each session a random
 * ticket, and accepts only new numbers under that ticket. So a datagram is good once, at one run
 * of one receiver. The first to an address costs a round trip, after which it is sent again. */
#pragma once

#include "links/pipe.h"

enum { WG_SEAL_KEY_BYTES = 32, WG_SEAL_PAYLOAD_MAX_BYTES = 1400 };

typedef struct wg_seal wg_seal_t;

typedef enum {
    WG_SEAL_OPENED,  /* The payload is for the caller. */
    WG_SEAL_HANDLED, /* It concerned tickets. */
    WG_SEAL_FORGED,  /* Or damaged, or of another mesh. */
    WG_SEAL_REPLAYED,
    WG_SEAL_OTHER_KEY, /* It claims another version of the key. */
} wg_seal_result_t;

typedef void wg_seal_send_t(void *context, const char *address, wg_bytes_t datagram);

wg_seal_t *wg_seal_create(uint32_t version, const uint8_t key[WG_SEAL_KEY_BYTES],
                          wg_seal_send_t *send, void *context);
/* Accepts NULL. */
void wg_seal_destroy(wg_seal_t *seal);

void wg_seal_send(wg_seal_t *seal, const char *address, wg_bytes_t payload);
/* For any number of receivers, so without a ticket: each refuses a replay of what it has seen
 * since it started, and no more. Only for hints. */
void wg_seal_broadcast(wg_seal_t *seal, const char *address, wg_bytes_t payload);
/* `payload` is valid until the next call. */
wg_seal_result_t wg_seal_open(wg_seal_t *seal, const char *from, wg_bytes_t datagram,
                              wg_bytes_t *payload);
