/* DTLS 1.2 with a pre-shared key, for one peer on a link of datagrams.
 *
 * A session in use is replaced only by a handshake that has succeeded, so a stranger cannot end
 * it. A client that hears nothing for a while shakes hands again, in case the server restarted. */
#pragma once

#include "core/base/loop.h"

/* The most that a record adds to a datagram, and the least room that a handshake needs. */
enum { WG_DTLS_OVERHEAD_BYTES = 37, WG_DTLS_MIN_MTU = 256 };
enum { WG_DTLS_KEY_MIN_BYTES = 16, WG_DTLS_KEY_MAX_BYTES = 32, WG_DTLS_PAYLOAD_MAX_BYTES = 16384 };

typedef struct wg_dtls wg_dtls_t;

/* The callbacks may send, but not destroy it. */
typedef struct {
    bool server;
    wg_bytes_t key, identity; /* Copied. */
    size_t mtu;
    /* False if there was no room for it. */
    bool (*send)(void *context, wg_bytes_t datagram);
    void (*established)(void *context);
    void (*received)(void *context, wg_bytes_t payload);
    /* A handshake failed; another may follow. */
    void (*refused)(void *context, const char *reason);
    void *context;
} wg_dtls_spec_t;

/* A client begins at the next turn. */
wg_dtls_t *wg_dtls_create(wg_loop_t *loop, const wg_dtls_spec_t *spec);
/* Accepts NULL. */
void wg_dtls_destroy(wg_dtls_t *dtls);

/* `source` stands for the sender's address, which a server's cookie makes it prove. */
void wg_dtls_receive(wg_dtls_t *dtls, wg_bytes_t source, wg_bytes_t datagram);
/* False without a session, or without room. */
bool wg_dtls_send(wg_dtls_t *dtls, wg_bytes_t payload);
