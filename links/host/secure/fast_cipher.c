#include "links/host/secure/fast_cipher.h"

#define MBEDTLS_ALLOW_PRIVATE_ACCESS
#include <mbedtls/chachapoly.h>
#include <sodium.h>
#include <stdatomic.h>
#include <string.h>

#include "core/base/varint.h"

#define REPLACEMENT __attribute__((weak, visibility("default")))

enum { KEY_BYTES = 32, NONCE_BYTES = 12, TAG_BYTES = 16, FIRST_KEY_WORD = 4 };

static atomic_bool proven;

/* The context begins with ChaCha20's state, as RFC 8439 §2.3 lays it out. mbedTLS does not promise
 * that, hence the trial. */
static void read_key(const mbedtls_chachapoly_context *ctx, uint8_t key[KEY_BYTES])
{
    for (size_t i = 0; i < KEY_BYTES / 4; i++)
        wg_le_store(key + 4 * i, ctx->chacha20_ctx.state[FIRST_KEY_WORD + i], 4);
}

static int crypt_in_steps(mbedtls_chachapoly_context *ctx, mbedtls_chachapoly_mode_t mode,
                          size_t length, const uint8_t *nonce, const uint8_t *aad, size_t aad_len,
                          const uint8_t *input, uint8_t *output, uint8_t *tag)
{
    int code = mbedtls_chachapoly_starts(ctx, nonce, mode);
    if (!code)
        code = mbedtls_chachapoly_update_aad(ctx, aad, aad_len);
    if (!code)
        code = mbedtls_chachapoly_update(ctx, length, input, output);
    return code ? code : mbedtls_chachapoly_finish(ctx, tag);
}

static int encrypt_fast(const mbedtls_chachapoly_context *ctx, size_t length, const uint8_t *nonce,
                        const uint8_t *aad, size_t aad_len, const uint8_t *input, uint8_t *output,
                        uint8_t *tag)
{
    uint8_t key[KEY_BYTES];
    read_key(ctx, key);
    int code = crypto_aead_chacha20poly1305_ietf_encrypt_detached(output, tag, NULL, input, length,
                                                                  aad, aad_len, NULL, nonce, key);
    sodium_memzero(key, sizeof key);
    return code ? MBEDTLS_ERR_CHACHAPOLY_BAD_STATE : 0;
}

/* An empty text stays with mbedTLS, since its pointers may be NULL. */
REPLACEMENT int mbedtls_chachapoly_encrypt_and_tag(mbedtls_chachapoly_context *ctx, size_t length,
                                                   const unsigned char nonce[NONCE_BYTES],
                                                   const unsigned char *aad, size_t aad_len,
                                                   const unsigned char *input,
                                                   unsigned char *output,
                                                   unsigned char tag[TAG_BYTES])
{
    return proven && length ? encrypt_fast(ctx, length, nonce, aad, aad_len, input, output, tag)
                            : crypt_in_steps(ctx, MBEDTLS_CHACHAPOLY_ENCRYPT, length, nonce, aad,
                                             aad_len, input, output, tag);
}

REPLACEMENT int mbedtls_chachapoly_auth_decrypt(mbedtls_chachapoly_context *ctx, size_t length,
                                                const unsigned char nonce[NONCE_BYTES],
                                                const unsigned char *aad, size_t aad_len,
                                                const unsigned char tag[TAG_BYTES],
                                                const unsigned char *input, unsigned char *output)
{
    uint8_t key[KEY_BYTES], expected[TAG_BYTES];
    bool genuine;
    if (proven && length) {
        read_key(ctx, key);
        genuine = crypto_aead_chacha20poly1305_ietf_decrypt_detached(
                      output, NULL, input, length, tag, aad, aad_len, nonce, key) == 0;
        sodium_memzero(key, sizeof key);
    } else {
        genuine = crypt_in_steps(ctx, MBEDTLS_CHACHAPOLY_DECRYPT, length, nonce, aad, aad_len,
                                 input, output, expected) == 0 &&
                  crypto_verify_16(tag, expected) == 0;
    }
    if (!genuine && length)
        sodium_memzero(output, length);
    return genuine ? 0 : MBEDTLS_ERR_CHACHAPOLY_AUTH_FAILED;
}

bool wg_fast_cipher_start(void)
{
    enum { TEXT_BYTES = 80, AAD_BYTES = 13 };
    if (proven)
        return true;
    uint8_t trial[TEXT_BYTES], slow[TEXT_BYTES + TAG_BYTES], fast[TEXT_BYTES + TAG_BYTES];
    for (size_t i = 0; i < sizeof trial; i++)
        trial[i] = (uint8_t)(i + 1);
    const uint8_t *nonce = trial + KEY_BYTES;
    mbedtls_chachapoly_context ctx;
    mbedtls_chachapoly_init(&ctx);
    proven = sodium_init() >= 0 && mbedtls_chachapoly_setkey(&ctx, trial) == 0 &&
             crypt_in_steps(&ctx, MBEDTLS_CHACHAPOLY_ENCRYPT, TEXT_BYTES, nonce, trial, AAD_BYTES,
                            trial, slow, slow + TEXT_BYTES) == 0 &&
             encrypt_fast(&ctx, TEXT_BYTES, nonce, trial, AAD_BYTES, trial, fast,
                          fast + TEXT_BYTES) == 0 &&
             memcmp(slow, fast, sizeof slow) == 0;
    mbedtls_chachapoly_free(&ctx);
    return proven;
}
