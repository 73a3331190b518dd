/* Keys and certificates, and all that differs between mbedTLS 2.28 and 3.6 about them. Keys are
 * ECDSA on P-256. A certificate's subject is OU=ROLE, CN=NAME. */
#pragma once

#include <mbedtls/pk.h>
#include <mbedtls/x509_crt.h>

#include "links/pipe.h"

enum { WG_DIGEST_BYTES = 32 };

typedef struct {
    uint8_t bytes[WG_DIGEST_BYTES];
} wg_digest_t;

typedef enum {
    WG_HOLDER_CLIENT,
    WG_HOLDER_NODE,
    WG_HOLDER_FOUNDER,
    WG_HOLDER_AUTHORITY
} wg_holder_kind_t;

/* What a certificate says. The founder is the node that keeps the authority's key. */
typedef struct {
    wg_holder_kind_t kind;
    char name[WG_NAME_SIZE];
    uint64_t serial;
    int64_t expires; /* In seconds since 1970. */
} wg_subject_t;

/* The end of the year 9999, which RFC 5280 takes for no expiry. */
#define WG_NO_EXPIRY INT64_C(253402300799)

/* Before any other use of mbedTLS. May be repeated. */
void wg_crypto_start(void);
/* The kernel's entropy, as mbedTLS wants it. */
int wg_crypto_random(void *unused, unsigned char *out, size_t size);
/* "WHAT: mbedTLS's words for `code`". */
wg_status_t wg_crypto_fail(wg_error_t *error, wg_status_t status, const char *what, int code);
wg_digest_t wg_sha256(wg_bytes_t bytes);

/* Each `key` has been through mbedtls_pk_init. */
void wg_key_generate(mbedtls_pk_context *key);
/* Takes the first private key in the PEM text. */
WG_NODISCARD wg_status_t wg_key_parse(mbedtls_pk_context *key, const char *pem, wg_error_t *error);
/* Refuses any but a P-256 key. */
WG_NODISCARD wg_status_t wg_key_parse_public(mbedtls_pk_context *key, wg_bytes_t der,
                                             wg_error_t *error);
/* Each appends to `out`. */
void wg_key_write(mbedtls_pk_context *key, wg_buffer_t *pem);
void wg_key_write_public(mbedtls_pk_context *key, wg_buffer_t *der);
void wg_key_sign(mbedtls_pk_context *key, const wg_digest_t *digest, wg_buffer_t *signature);
bool wg_key_verify(mbedtls_pk_context *key, const wg_digest_t *digest, wg_bytes_t signature);
/* Whether `certificate` is for this private key. */
bool wg_key_matches(mbedtls_pk_context *key, mbedtls_x509_crt *certificate);

/* Appends a certificate in PEM. It is valid from 1970, for hosts without a clock. `issuer` is
 * NULL for the authority's own. */
void wg_certificate_issue(const wg_subject_t *subject, mbedtls_pk_context *public_key,
                          const mbedtls_x509_crt *issuer, mbedtls_pk_context *issuer_key,
                          wg_buffer_t *pem);
/* Adds the certificates in the PEM text to `chain`. */
WG_NODISCARD wg_status_t wg_certificate_parse(mbedtls_x509_crt *chain, const char *pem,
                                              wg_error_t *error);
/* False if it is not of our making. */
bool wg_certificate_subject(const mbedtls_x509_crt *certificate, wg_subject_t *subject);
wg_digest_t wg_certificate_digest(const mbedtls_x509_crt *certificate);
/* Whether `authority` signed it, whatever the date. */
bool wg_certificate_is_from(mbedtls_x509_crt *certificate, mbedtls_x509_crt *authority);

/* Overwrites the content first. */
void wg_secret_free(wg_buffer_t *secret);
