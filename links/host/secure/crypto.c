#include "links/host/secure/crypto.h"

#include <mbedtls/error.h>
#include <mbedtls/md.h>
#include <mbedtls/platform_util.h>
#include <mbedtls/version.h>
#include <stdio.h>
#include <time.h>

#include "core/base/host/poller.h"
#include "links/host/secure/fast_cipher.h"

#if MBEDTLS_VERSION_MAJOR >= 3
#include <psa/crypto.h>
#define WITH_RANDOM , wg_crypto_random, NULL
#else
#define WITH_RANDOM
#endif

enum { TEXT_MAX_BYTES = 2048, SERIAL_BYTES = 8 };

static const char *const KINDS[] = {"client", "node", "founder", "authority"};

void wg_crypto_start(void)
{
#if MBEDTLS_VERSION_MAJOR >= 3
    WG_ASSERT(psa_crypto_init() == PSA_SUCCESS);
#endif
    wg_fast_cipher_start();
}

int wg_crypto_random(void *unused, unsigned char *out, size_t size)
{
    (void)unused;
    wg_entropy(out, size);
    return 0;
}

wg_status_t wg_crypto_fail(wg_error_t *error, wg_status_t status, const char *what, int code)
{
    char text[200];
    mbedtls_strerror(code, text, sizeof text);
    return wg_fail(error, status, "%s: %s", what, text);
}

wg_digest_t wg_sha256(wg_bytes_t bytes)
{
    wg_digest_t digest;
    WG_ASSERT(mbedtls_md(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256),
                         bytes.size ? bytes.data : digest.bytes, bytes.size, digest.bytes) == 0);
    return digest;
}

void wg_key_generate(mbedtls_pk_context *key)
{
    WG_ASSERT(mbedtls_pk_setup(key, mbedtls_pk_info_from_type(MBEDTLS_PK_ECKEY)) == 0);
    WG_ASSERT(mbedtls_ecp_gen_key(MBEDTLS_ECP_DP_SECP256R1, mbedtls_pk_ec(*key), wg_crypto_random,
                                  NULL) == 0);
}

wg_status_t wg_key_parse(mbedtls_pk_context *key, const char *pem, wg_error_t *error)
{
    int code =
        mbedtls_pk_parse_key(key, (const uint8_t *)pem, strlen(pem) + 1, NULL, 0 WITH_RANDOM);
    return code ? wg_crypto_fail(error, WG_DAMAGED, "the private key is unreadable", code) : WG_OK;
}

wg_status_t wg_key_parse_public(mbedtls_pk_context *key, wg_bytes_t der, wg_error_t *error)
{
    if (!der.size || mbedtls_pk_parse_public_key(key, der.data, der.size) != 0 ||
        mbedtls_pk_get_type(key) != MBEDTLS_PK_ECKEY || mbedtls_pk_get_bitlen(key) != 256)
        return wg_fail(error, WG_INVALID, "the public key is not one of P-256");
    return WG_OK;
}

void wg_key_write(mbedtls_pk_context *key, wg_buffer_t *pem)
{
    uint8_t *at = wg_buffer_reserve(pem, TEXT_MAX_BYTES);
    WG_ASSERT(mbedtls_pk_write_key_pem(key, at, TEXT_MAX_BYTES) == 0);
    pem->size += strlen((char *)at);
}

void wg_key_write_public(mbedtls_pk_context *key, wg_buffer_t *der)
{
    uint8_t room[TEXT_MAX_BYTES];
    int size = mbedtls_pk_write_pubkey_der(key, room, sizeof room);
    WG_ASSERT(size > 0);
    wg_buffer_append(der, room + sizeof room - size, (size_t)size);
}

void wg_key_sign(mbedtls_pk_context *key, const wg_digest_t *digest, wg_buffer_t *signature)
{
    size_t size = 0;
    uint8_t *at = wg_buffer_reserve(signature, MBEDTLS_PK_SIGNATURE_MAX_SIZE);
#if MBEDTLS_VERSION_MAJOR >= 3
    int code = mbedtls_pk_sign(key, MBEDTLS_MD_SHA256, digest->bytes, WG_DIGEST_BYTES, at,
                               MBEDTLS_PK_SIGNATURE_MAX_SIZE, &size, wg_crypto_random, NULL);
#else
    int code = mbedtls_pk_sign(key, MBEDTLS_MD_SHA256, digest->bytes, WG_DIGEST_BYTES, at, &size,
                               wg_crypto_random, NULL);
#endif
    WG_ASSERT(code == 0);
    signature->size += size;
}

bool wg_key_verify(mbedtls_pk_context *key, const wg_digest_t *digest, wg_bytes_t signature)
{
    return signature.size &&
           mbedtls_pk_verify(key, MBEDTLS_MD_SHA256, digest->bytes, WG_DIGEST_BYTES, signature.data,
                             signature.size) == 0;
}

bool wg_key_matches(mbedtls_pk_context *key, mbedtls_x509_crt *certificate)
{
    return mbedtls_pk_check_pair(&certificate->pk, key WITH_RANDOM) == 0;
}

static int set_serial(mbedtls_x509write_cert *writer, uint64_t serial)
{
    uint8_t bytes[SERIAL_BYTES];
    size_t first = SERIAL_BYTES;
    for (; serial; serial >>= 8)
        bytes[--first] = (uint8_t)serial;
#if MBEDTLS_VERSION_MAJOR >= 3
    return mbedtls_x509write_crt_set_serial_raw(writer, bytes + first, SERIAL_BYTES - first);
#else
    mbedtls_mpi number;
    mbedtls_mpi_init(&number);
    int code = mbedtls_mpi_read_binary(&number, bytes + first, SERIAL_BYTES - first) ||
               mbedtls_x509write_crt_set_serial(writer, &number);
    mbedtls_mpi_free(&number);
    return code;
#endif
}

static int set_expiry(mbedtls_x509write_cert *writer, int64_t expires)
{
    char text[32] = "99991231235959";
    time_t seconds = (time_t)expires;
    struct tm date;
    if (expires < WG_NO_EXPIRY && seconds == expires && gmtime_r(&seconds, &date))
        strftime(text, sizeof text, "%Y%m%d%H%M%S", &date);
    return mbedtls_x509write_crt_set_validity(writer, "19700101000000", text);
}

void wg_certificate_issue(const wg_subject_t *subject, mbedtls_pk_context *public_key,
                          const mbedtls_x509_crt *issuer, mbedtls_pk_context *issuer_key,
                          wg_buffer_t *pem)
{
    char name[128], issuer_name[128];
    snprintf(name, sizeof name, "OU=%s, CN=%s", KINDS[subject->kind], subject->name);
    WG_ASSERT(!issuer ||
              mbedtls_x509_dn_gets(issuer_name, sizeof issuer_name, &issuer->subject) > 0);

    mbedtls_x509write_cert writer;
    mbedtls_x509write_crt_init(&writer);
    mbedtls_x509write_crt_set_md_alg(&writer, MBEDTLS_MD_SHA256);
    mbedtls_x509write_crt_set_subject_key(&writer, public_key);
    mbedtls_x509write_crt_set_issuer_key(&writer, issuer_key);
    uint8_t *at = wg_buffer_reserve(pem, TEXT_MAX_BYTES);
    unsigned usage = issuer ? MBEDTLS_X509_KU_DIGITAL_SIGNATURE
                            : MBEDTLS_X509_KU_KEY_CERT_SIGN | MBEDTLS_X509_KU_DIGITAL_SIGNATURE;
    bool failed = mbedtls_x509write_crt_set_subject_name(&writer, name) ||
                  mbedtls_x509write_crt_set_issuer_name(&writer, issuer ? issuer_name : name) ||
                  set_serial(&writer, subject->serial) || set_expiry(&writer, subject->expires) ||
                  mbedtls_x509write_crt_set_basic_constraints(&writer, !issuer, issuer ? -1 : 0) ||
                  mbedtls_x509write_crt_set_key_usage(&writer, usage) ||
                  mbedtls_x509write_crt_set_subject_key_identifier(&writer) ||
                  mbedtls_x509write_crt_set_authority_key_identifier(&writer) ||
                  mbedtls_x509write_crt_pem(&writer, at, TEXT_MAX_BYTES, wg_crypto_random, NULL);
    WG_ASSERT(!failed);
    pem->size += strlen((char *)at);
    mbedtls_x509write_crt_free(&writer);
}

wg_status_t wg_certificate_parse(mbedtls_x509_crt *chain, const char *pem, wg_error_t *error)
{
    int code = mbedtls_x509_crt_parse(chain, (const uint8_t *)pem, strlen(pem) + 1);
    return code ? wg_crypto_fail(error, WG_DAMAGED, "the certificate is unreadable", code) : WG_OK;
}

/* Without timegm, whose time_t may have 32 bits. */
static int64_t seconds_of(const mbedtls_x509_time *date)
{
    int64_t year = date->year - (date->mon <= 2), month = (date->mon + 9) % 12;
    int64_t days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 +
                   date->day - 719469;
    return ((days * 24 + date->hour) * 60 + date->min) * 60 + date->sec;
}

bool wg_certificate_subject(const mbedtls_x509_crt *certificate, wg_subject_t *subject)
{
    char text[128], kind[16];
    int end = 0;
    *subject = (wg_subject_t){.expires = seconds_of(&certificate->valid_to)};
    if (certificate->serial.len > SERIAL_BYTES ||
        mbedtls_x509_dn_gets(text, sizeof text, &certificate->subject) <= 0 ||
        sscanf(text, "OU=%15[a-z], CN=%47s%n", kind, subject->name, &end) != 2 || text[end] ||
        wg_name_check("the holder", subject->name, NULL) != WG_OK)
        return false;
    for (size_t i = 0; i < certificate->serial.len; i++)
        subject->serial = subject->serial << 8 | certificate->serial.p[i];
    for (size_t i = 0; i < WG_COUNT(KINDS); i++) {
        subject->kind = (wg_holder_kind_t)i;
        if (strcmp(kind, KINDS[i]) == 0)
            return true;
    }
    return false;
}

wg_digest_t wg_certificate_digest(const mbedtls_x509_crt *certificate)
{
    return wg_sha256(wg_bytes(certificate->raw.p, certificate->raw.len));
}

static int ignore_dates(void *context, mbedtls_x509_crt *certificate, int depth, uint32_t *flags)
{
    (void)context, (void)certificate, (void)depth;
    *flags &= ~(uint32_t)(MBEDTLS_X509_BADCERT_EXPIRED | MBEDTLS_X509_BADCERT_FUTURE);
    return 0;
}

bool wg_certificate_is_from(mbedtls_x509_crt *certificate, mbedtls_x509_crt *authority)
{
    uint32_t flags;
    return mbedtls_x509_crt_verify(certificate, authority, NULL, NULL, &flags, ignore_dates,
                                   NULL) == 0;
}

void wg_secret_free(wg_buffer_t *secret)
{
    if (secret->data)
        mbedtls_platform_zeroize(secret->data, secret->capacity);
    wg_buffer_free(secret);
}
