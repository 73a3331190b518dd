#include "links/host/secure/fast_cipher.h"

#include <dlfcn.h>
#include <mbedtls/chachapoly.h>
#include <string.h>

#include "unit.h"

enum { TEXT_MAX_BYTES = 16 << 10, TAG_BYTES = 16, AAD_BYTES = 13 };

static uint8_t text[TEXT_MAX_BYTES], ours[TEXT_MAX_BYTES], theirs[TEXT_MAX_BYTES];
static const uint8_t *const nonce = text + 100, *const aad = text + 200;

/* The loop's first pass is before the trial, and its second after. */
static void begin(mbedtls_chachapoly_context *cipher, int pass)
{
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (uint8_t)(i * 167 + i / 251);
    if (pass)
        ck_assert(wg_fast_cipher_start());
    mbedtls_chachapoly_init(cipher);
    ck_assert_int_eq(mbedtls_chachapoly_setkey(cipher, text), 0);
}

START_TEST(every_size_gives_what_mbedtls_gives)
{
    mbedtls_chachapoly_context cipher;
    begin(&cipher, _i);
    __typeof__(mbedtls_chachapoly_encrypt_and_tag) *original =
        dlsym(RTLD_NEXT, "mbedtls_chachapoly_encrypt_and_tag");
    ck_assert(original && original != mbedtls_chachapoly_encrypt_and_tag);
    for (size_t size = 0; size <= TEXT_MAX_BYTES; size += size < 1024 ? 1 : 1024) {
        uint8_t our_tag[TAG_BYTES], their_tag[TAG_BYTES];
        size_t extra = size % 20;
        ck_assert_int_eq(original(&cipher, size, nonce, aad, extra, text, theirs, their_tag), 0);
        memcpy(ours, text, size);
        ck_assert_int_eq(mbedtls_chachapoly_encrypt_and_tag(&cipher, size, nonce, aad, extra, ours,
                                                            ours, our_tag),
                         0);
        ck_assert(!memcmp(ours, theirs, size) && !memcmp(our_tag, their_tag, TAG_BYTES));
        ck_assert_int_eq(mbedtls_chachapoly_auth_decrypt(&cipher, size, nonce, aad, extra,
                                                         their_tag, ours, ours),
                         0);
        ck_assert(!memcmp(ours, text, size));
    }
    mbedtls_chachapoly_free(&cipher);
}
END_TEST

START_TEST(a_changed_record_yields_nothing)
{
    enum { SIZE = 70 };
    static const uint8_t NOTHING[SIZE];
    mbedtls_chachapoly_context cipher;
    begin(&cipher, _i);
    uint8_t *body = ours + AAD_BYTES, *tag = body + SIZE;
    memcpy(ours, aad, AAD_BYTES);
    ck_assert_int_eq(
        mbedtls_chachapoly_encrypt_and_tag(&cipher, SIZE, nonce, ours, AAD_BYTES, text, body, tag),
        0);
    for (size_t at = 0; at < AAD_BYTES + SIZE + TAG_BYTES; at++) {
        ours[at] ^= 1;
        memset(theirs, 1, SIZE);
        ck_assert_int_eq(mbedtls_chachapoly_auth_decrypt(&cipher, SIZE, nonce, ours, AAD_BYTES, tag,
                                                         body, theirs),
                         MBEDTLS_ERR_CHACHAPOLY_AUTH_FAILED);
        ck_assert(!memcmp(theirs, NOTHING, SIZE));
        ours[at] ^= 1;
    }
    mbedtls_chachapoly_free(&cipher);
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, every_size_gives_what_mbedtls_gives, 0, 2);
    tcase_add_loop_test(cases, a_changed_record_yields_nothing, 0, 2);
}
