/* The applicant's side of enrolment and renewal. Its key is made here and never leaves. */
#pragma once

#include "node/host/command.h"
#include "node/host/security/credentials.h"
#include "node/host/security/token.h"

/* Finds the token in `given`, --token-file or $WIREGRAPH_TOKEN. Its name is empty if there is none.
 */
WG_NODISCARD wg_status_t wg_token_find(const wg_arguments_t *arguments, const char *given,
                                       wg_token_t *token, wg_error_t *error);

/* Trades the token for credentials, at the first of `addresses` where the founder answers. The
 * list ends with NULL. Does nothing if `data` already has credentials from that token. Blocks. */
WG_NODISCARD wg_status_t wg_enrol(const char *data, const wg_token_t *token,
                                  const char *const *addresses, wg_error_t *error);

/* Appends an Application for `key`. `secret` is empty for a renewal. */
void wg_application_pack(mbedtls_pk_context *key, wg_bytes_t secret, wg_buffer_t *out);
