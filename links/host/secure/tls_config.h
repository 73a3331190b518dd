/* mbedTLS's settings for one set of credentials. Pipes share them, and keep them past a renewal. */
#pragma once

#include <mbedtls/ssl.h>

#include "links/host/secure/crypto.h"

typedef struct {
    unsigned references;
    mbedtls_x509_crt authority, chain;
    mbedtls_pk_context key;
    mbedtls_ssl_config client, server;
} wg_tls_config_t;

/* With NULL for both texts it has no credentials and checks none, so the caller must. */
WG_NODISCARD wg_status_t wg_tls_config_create(const char *authority, const char *identity,
                                              wg_tls_config_t **out, wg_error_t *error);
/* Accepts NULL. */
void wg_tls_config_release(wg_tls_config_t *config);
