/* Mutual TLS, as a pipe that wraps another. The wrapper's `identity` is what the other end's
 * certificate says, and nothing is sent or passed on before that has been checked. */
#pragma once

#include "links/host/secure/crypto.h"

typedef struct wg_tls wg_tls_t;

/* The most that either side of an enrolment may send. */
enum { WG_ENROLMENT_MAX_BYTES = 1 << 20, WG_APPLICATION_MAX_BYTES = 4096 };

/* Each callback may be NULL. */
typedef struct {
    bool (*is_revoked)(void *context, const wg_subject_t *subject);
    /* A handshake that this side answered has failed. */
    void (*refused)(void *context, const char *address, const char *reason);
    /* Answers the one message of a connection that asks to enrol, and so has no certificate. Such
     * a connection's owner never hears from it. Without this, it is refused like any other. */
    void (*enrol)(void *context, const char *address, wg_bytes_t request, wg_buffer_t *reply);
    void *context;
} wg_tls_spec_t;

wg_tls_t *wg_tls_create(wg_loop_t *loop, const wg_tls_spec_t *spec);
/* After its pipes. Accepts NULL. */
void wg_tls_destroy(wg_tls_t *tls);

/* Sets the credentials for pipes to come, in PEM: `identity` holds a key and its certificate. */
WG_NODISCARD wg_status_t wg_tls_use(wg_tls_t *tls, const char *authority, const char *identity,
                                    wg_error_t *error);
/* Takes `inner`. A dialler wants a node at the other end: `node`, or with NULL any. */
wg_pipe_t *wg_tls_wrap(wg_tls_t *tls, wg_pipe_t *inner, bool dialled, const char *node);
/* Takes `inner`, and needs no credentials: the other end must be the founder of the mesh whose
 * authority's certificate has that digest. */
wg_pipe_t *wg_tls_wrap_to_enrol(wg_tls_t *tls, wg_pipe_t *inner, const wg_digest_t *authority);
/* Closes the pipes whose other end has been revoked since. */
void wg_tls_review(wg_tls_t *tls);
