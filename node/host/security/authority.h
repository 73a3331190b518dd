/* The mesh's certificate authority, which lives in the founder's DATA/credentials:
 *
 *   authority.key   its private key
 *   serial          the last serial number issued
 *   address         where the founder last listened, for tokens
 *   invitations/    an Invitation per token, under the digest of its secret
 *   issued/         an Invitation per name that may renew
 *
 * Each function locks the folder, so commands may run beside the node. */
#pragma once

#include "node/host/security/credentials.h"

typedef struct {
    const char *name;
    bool client;
    int64_t expires_ns;  /* Of the token. */
    int64_t valid_ns;    /* Of its certificates. */
    const char *address; /* NULL for where the founder last listened. */
} wg_invitation_spec_t;

/* Makes an authority, and the credentials of the node that keeps it. */
WG_NODISCARD wg_status_t wg_authority_found(const char *data, const char *node, wg_error_t *error);
/* Appends the token's text. `has_address` says whether it tells where to enrol. */
WG_NODISCARD wg_status_t wg_authority_invite(const char *data, const wg_invitation_spec_t *spec,
                                             wg_buffer_t *token, bool *has_address,
                                             wg_error_t *error);
/* Answers an Application with a Certification. `renewing` is the name that the applicant has
 * proved, or NULL if it must show a token; `name` becomes the one certified. */
WG_NODISCARD wg_status_t wg_authority_certify(const char *data, const char *renewing,
                                              wg_bytes_t application, char name[WG_NAME_SIZE],
                                              wg_buffer_t *certification, wg_error_t *error);
/* Voids the name's certificates and tokens, and writes a new roll with a new gossip key. */
WG_NODISCARD wg_status_t wg_authority_revoke(const char *data, const char *name, wg_error_t *error);
