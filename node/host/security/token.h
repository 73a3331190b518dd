/* The one-time token that `invite` prints. */
#pragma once

#include "links/host/secure/crypto.h"

typedef struct {
    wg_digest_t authority;
    uint8_t secret[16];
    char name[WG_NAME_SIZE];
    char address[WG_ADDRESS_SIZE]; /* Of the founder; may be empty. */
} wg_token_t;

/* Appends its text. */
void wg_token_format(const wg_token_t *token, wg_buffer_t *out);
/* Ignores white space and a byte order mark. The message never quotes the text. */
WG_NODISCARD wg_status_t wg_token_parse(wg_bytes_t text, wg_token_t *token, wg_error_t *error);
