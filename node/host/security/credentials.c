#include "node/host/security/credentials.h"

#include <sys/stat.h>

#include "proto/message.h"

enum { PEM_MAX_BYTES = 16 << 10 };

wg_path_t wg_credentials_path(const char *data, const char *file)
{
    return wg_path(wg_path(data, "credentials").text, file);
}

bool wg_credentials_exist(const char *data)
{
    /* Credentials that cannot be looked at must not pass for none. */
    struct stat file;
    wg_path_t folder = wg_path(data, "credentials");
    return stat(wg_credentials_path(data, "identity.pem").text, &file) == 0 ||
           (wg_path_exists(folder.text) && !wg_path_exists(wg_path(folder.text, ".").text));
}

wg_status_t wg_secret_read(const char *path, wg_buffer_t *out, wg_error_t *error)
{
    struct stat file;
    if (stat(path, &file) == 0 && file.st_mode & (S_IRWXG | S_IRWXO))
        return wg_fail(error, WG_DENIED,
                       "%s holds a private key but is open to others; run "
                       "`chmod 600` on it",
                       path);
    return wg_file_read(path, PEM_MAX_BYTES, out, error);
}

wg_digest_t wg_roll_digest(wg_bytes_t roll)
{
    wg_buffer_t text = {0};
    wg_buffer_printf(&text, "wiregraph roll");
    wg_buffer_append(&text, roll.data, roll.size);
    wg_digest_t digest = wg_sha256(wg_buffer_bytes(&text));
    wg_buffer_free(&text);
    return digest;
}

static bool is_genuine(wg_roll_t *roll, mbedtls_x509_crt *authority)
{
    wg_bytes_t body = wg_from_binary(roll->signed_roll->roll);
    wg_bytes_t keys = wg_from_binary(roll->signed_roll->keys);
    wg_digest_t digest = wg_roll_digest(body), keys_digest = wg_sha256(keys);
    if (!wg_key_verify(&authority->pk, &digest, wg_from_binary(roll->signed_roll->signature)))
        return false;
    roll->roll = wg_unpack(&wiregraph__v1__roll__descriptor, body, &roll->arena);
    return roll->roll && (!keys.size || (keys.size >= WG_ROLL_KEYS_BYTES &&
                                         wg_bytes_equal(WG_KEY(keys_digest),
                                                        wg_from_binary(roll->roll->keys_digest))));
}

wg_status_t wg_roll_parse(wg_bytes_t bytes, mbedtls_x509_crt *authority, wg_roll_t *roll,
                          wg_error_t *error)
{
    *roll = (wg_roll_t){0};
    roll->signed_roll = wg_unpack(&wiregraph__v1__signed_roll__descriptor, bytes, &roll->arena);
    if (roll->signed_roll && is_genuine(roll, authority))
        return WG_OK;
    wg_roll_clear(roll);
    return wg_fail(error, WG_DAMAGED, "the roll of revocations is not signed by the authority");
}

wg_status_t wg_roll_store(const char *data, const Wiregraph__V1__SignedRoll *roll,
                          wg_error_t *error)
{
    wg_buffer_t bytes = {0};
    wg_pack(roll, &bytes);
    wg_status_t status = wg_file_replace(wg_credentials_path(data, "roll").text,
                                         wg_buffer_bytes(&bytes), 0600, error);
    wg_secret_free(&bytes);
    return status;
}

bool wg_roll_revokes(const wg_roll_t *roll, const wg_subject_t *subject)
{
    for (size_t i = 0; i < roll->roll->n_revocations; i++) {
        const Wiregraph__V1__Revocation *revocation = roll->roll->revocations[i];
        if (subject->serial <= revocation->last_serial &&
            strcmp(revocation->name, subject->name) == 0)
            return true;
    }
    return false;
}

void wg_roll_clear(wg_roll_t *roll)
{
    wg_arena_clear(&roll->arena);
    *roll = (wg_roll_t){0};
}

static wg_status_t read_subject(const char *pem, mbedtls_x509_crt *authority,
                                mbedtls_pk_context *key, wg_subject_t *subject, wg_error_t *error)
{
    mbedtls_x509_crt own;
    mbedtls_x509_crt_init(&own);
    wg_status_t status = wg_certificate_parse(&own, pem, error);
    if (status == WG_OK &&
        (!wg_certificate_subject(&own, subject) ||
         (key && !(wg_certificate_is_from(&own, authority) && wg_key_matches(key, &own)))))
        status = wg_fail(error, WG_DAMAGED, "the certificate is not one of this mesh for this key");
    mbedtls_x509_crt_free(&own);
    return status;
}

static wg_status_t load(const char *data, wg_credentials_t *out, wg_buffer_t *roll,
                        wg_error_t *error)
{
    WG_TRY(wg_secret_read(wg_credentials_path(data, "identity.pem").text, &out->identity, error));
    WG_TRY(wg_file_read(wg_credentials_path(data, "authority.pem").text, PEM_MAX_BYTES,
                        &out->authority, error));
    WG_TRY(
        wg_file_read(wg_credentials_path(data, "roll").text, WG_ENROLMENT_MAX_BYTES, roll, error));
    WG_TRY(
        wg_certificate_parse(&out->authority_certificate, wg_buffer_text(&out->authority), error));
    WG_TRY(read_subject(wg_buffer_text(&out->identity), NULL, NULL, &out->subject, error));
    return wg_roll_parse(wg_buffer_bytes(roll), &out->authority_certificate, &out->roll, error);
}

wg_status_t wg_credentials_load(const char *data, wg_credentials_t *credentials, wg_error_t *error)
{
    wg_crypto_start();
    *credentials = (wg_credentials_t){0};
    mbedtls_x509_crt_init(&credentials->authority_certificate);
    if (!wg_credentials_exist(data))
        return wg_fail(
            error, WG_NOT_FOUND,
            "%s has no credentials; found a mesh with `wiregraph init`, or join one with "
            "`wiregraph enrol`",
            data);
    wg_buffer_t roll = {0};
    wg_status_t status = load(data, credentials, &roll, error);
    wg_secret_free(&roll);
    if (status == WG_DAMAGED)
        wg_error_wrap(error, status, "%s/credentials", data);
    return status;
}

void wg_credentials_clear(wg_credentials_t *credentials)
{
    wg_secret_free(&credentials->identity);
    wg_buffer_free(&credentials->authority);
    mbedtls_x509_crt_free(&credentials->authority_certificate);
    wg_roll_clear(&credentials->roll);
}

static wg_status_t check_answer(const Wiregraph__V1__Certification *answer,
                                const wg_digest_t *pinned, mbedtls_pk_context *key,
                                mbedtls_x509_crt *authority, wg_error_t *error)
{
    if (answer && answer->refusal[0])
        return wg_fail(error, WG_DENIED, "%s", answer->refusal);
    if (!answer || !answer->roll)
        return wg_fail(error, WG_DAMAGED, "the authority's answer is malformed");
    WG_TRY(wg_certificate_parse(authority, answer->authority, error));
    wg_digest_t digest = wg_certificate_digest(authority);
    if (authority->next || !wg_bytes_equal(WG_KEY(digest), WG_KEY(*pinned)))
        return wg_fail(error, WG_DENIED, "the answer is from another mesh's authority");
    return read_subject(answer->certificate, authority, key, &(wg_subject_t){0}, error);
}

/* The identity goes last, since it is what says that there are credentials. */
static wg_status_t write_files(const char *data, const Wiregraph__V1__Certification *answer,
                               wg_bytes_t identity, wg_error_t *error)
{
    WG_TRY(wg_folder_make(wg_path(data, "credentials").text, error));
    WG_TRY(wg_file_replace(wg_credentials_path(data, "authority.pem").text,
                           wg_text(answer->authority), 0644, error));
    WG_TRY(wg_roll_store(data, answer->roll, error));
    return wg_file_replace(wg_credentials_path(data, "identity.pem").text, identity, 0600, error);
}

wg_status_t wg_credentials_store(const char *data, const wg_digest_t *authority,
                                 mbedtls_pk_context *key, wg_bytes_t certification,
                                 wg_error_t *error)
{
    wg_arena_t arena = {0};
    wg_buffer_t identity = {0};
    mbedtls_x509_crt certificate;
    mbedtls_x509_crt_init(&certificate);
    const Wiregraph__V1__Certification *answer =
        wg_unpack(&wiregraph__v1__certification__descriptor, certification, &arena);
    wg_status_t status = check_answer(answer, authority, key, &certificate, error);
    if (status == WG_OK) {
        wg_key_write(key, &identity);
        wg_buffer_printf(&identity, "%s", answer->certificate);
        status = write_files(data, answer, wg_buffer_bytes(&identity), error);
    }
    mbedtls_x509_crt_free(&certificate);
    wg_secret_free(&identity);
    wg_arena_clear(&arena);
    return status;
}
