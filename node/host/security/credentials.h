/* DATA/credentials: what a node or a client holds to prove itself and to judge others.
 *
 *   identity.pem    its private key and certificate
 *   authority.pem   the certificate of the mesh's authority
 *   roll            who has been revoked and, for a node, the keys of gossip and beacons */
#pragma once

#include "core/base/host/files.h"
#include "links/host/secure/seal.h"
#include "links/host/secure/tls.h"
#include "wiregraph/v1/security.pb-c.h"

enum { WG_GOSSIP_KEY_AT = 0, WG_BEACON_KEY_AT = WG_SEAL_KEY_BYTES, WG_ROLL_KEYS_BYTES = 64 };

/* A roll whose signature has been checked. Zero is none. */
typedef struct {
    wg_arena_t arena;
    Wiregraph__V1__SignedRoll *signed_roll; /* Its `keys` are the right ones, or empty. */
    Wiregraph__V1__Roll *roll;
} wg_roll_t;

typedef struct {
    wg_buffer_t identity, authority; /* PEM. */
    mbedtls_x509_crt authority_certificate;
    wg_subject_t subject;
    wg_roll_t roll;
} wg_credentials_t;

wg_path_t wg_credentials_path(const char *data, const char *file);
bool wg_credentials_exist(const char *data);
/* Clear them even after a failure. Refuses a key that others could read. */
WG_NODISCARD wg_status_t wg_credentials_load(const char *data, wg_credentials_t *credentials,
                                             wg_error_t *error);
void wg_credentials_clear(wg_credentials_t *credentials);
/* Checks that the answer is from the authority with that digest and for `key`, and stores both. */
WG_NODISCARD wg_status_t wg_credentials_store(const char *data, const wg_digest_t *authority,
                                              mbedtls_pk_context *key, wg_bytes_t certification,
                                              wg_error_t *error);
/* Reads a file that only its owner may read. */
WG_NODISCARD wg_status_t wg_secret_read(const char *path, wg_buffer_t *out, wg_error_t *error);

wg_digest_t wg_roll_digest(wg_bytes_t roll);
/* Takes a SignedRoll. `roll` is none after a failure. */
WG_NODISCARD wg_status_t wg_roll_parse(wg_bytes_t bytes, mbedtls_x509_crt *authority,
                                       wg_roll_t *roll, wg_error_t *error);
WG_NODISCARD wg_status_t wg_roll_store(const char *data, const Wiregraph__V1__SignedRoll *roll,
                                       wg_error_t *error);
bool wg_roll_revokes(const wg_roll_t *roll, const wg_subject_t *subject);
void wg_roll_clear(wg_roll_t *roll);
