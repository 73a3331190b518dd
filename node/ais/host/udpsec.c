#include "node/ais/host/udpsec.h"

#include <mbedtls/asn1write.h>
#include <mbedtls/ecdh.h>
#include <mbedtls/ecdsa.h>
#include <mbedtls/hkdf.h>
#include <mbedtls/platform_util.h>

#include "core/base/host/files.h"
#include "core/base/host/poller.h"
#include "node/format/escape.h"
#include "node/format/json.h"

#define DOMAIN "AISMIXER-UDPSEC-ECDHE"
#define ASSOCIATED "NMEA"
#define HELLO "NMEA-H|"
#define WELCOME "OK|"

enum { SCALAR_BYTES = 32, FULL_POINT_BYTES = 65, TAG_BYTES = 16, KEY_FILE_MAX_BYTES = 16384 };

wg_status_t wg_udpsec_identity_load(wg_udpsec_identity_t *identity, const char *path,
                                    wg_error_t *error)
{
    wg_crypto_start();
    mbedtls_ecp_group_init(&identity->curve);
    mbedtls_pk_init(&identity->key);
    WG_ASSERT(mbedtls_ecp_group_load(&identity->curve, MBEDTLS_ECP_DP_SECP256R1) == 0);
    wg_buffer_t pem = {0};
    wg_status_t status = wg_file_read(path, KEY_FILE_MAX_BYTES, &pem, error);
    if (status == WG_OK && (wg_key_parse(&identity->key, wg_buffer_text(&pem), NULL) != WG_OK ||
                            !mbedtls_pk_can_do(&identity->key, MBEDTLS_PK_ECDSA) ||
                            mbedtls_pk_get_bitlen(&identity->key) != 256))
        status =
            wg_fail(error, WG_INVALID, "%s is not an unencrypted P-256 private key in PEM", path);
    wg_secret_free(&pem);
    return status;
}

void wg_udpsec_identity_clear(wg_udpsec_identity_t *identity)
{
    mbedtls_ecp_group_free(&identity->curve);
    mbedtls_pk_free(&identity->key);
}

wg_status_t wg_udpsec_public_load(const char *path, uint8_t point[WG_AIS_POINT_BYTES],
                                  wg_error_t *error)
{
    wg_buffer_t pem = {0}, der = {0};
    mbedtls_pk_context key;
    mbedtls_pk_init(&key);
    wg_status_t status = wg_file_read(path, KEY_FILE_MAX_BYTES, &pem, error);
    if (status == WG_OK &&
        wg_key_parse_public(&key, wg_bytes(wg_buffer_text(&pem), pem.size + 1), NULL) != WG_OK)
        status = wg_fail(error, WG_INVALID, "%s is not a P-256 public key in PEM", path);
    if (status == WG_OK) {
        wg_key_write_public(&key, &der); /* It ends with x and y. */
        point[0] = 2 | (der.data[der.size - 1] & 1);
        memcpy(point + 1, der.data + der.size - 2 * SCALAR_BYTES, SCALAR_BYTES);
    }
    mbedtls_pk_free(&key);
    wg_buffer_free(&pem);
    wg_buffer_free(&der);
    return status;
}

/* mbedTLS 2.28 cannot read a compressed point. On this curve a square root is a power, and a
 * number with none gives a point that the check refuses. */
static bool decompress(const mbedtls_ecp_group *curve, const uint8_t *compressed,
                       mbedtls_ecp_point *point)
{
    mbedtls_mpi x, square, power, y;
    mbedtls_mpi *all[] = {&x, &square, &power, &y};
    for (size_t i = 0; i < WG_COUNT(all); i++)
        mbedtls_mpi_init(all[i]);
    uint8_t full[FULL_POINT_BYTES] = {4};
    memcpy(full + 1, compressed + 1, SCALAR_BYTES);
    bool failed =
        (compressed[0] | 1) != 3 || mbedtls_mpi_read_binary(&x, compressed + 1, SCALAR_BYTES) ||
        mbedtls_mpi_mul_mpi(&square, &x, &x) || mbedtls_mpi_sub_int(&square, &square, 3) ||
        mbedtls_mpi_mul_mpi(&square, &square, &x) ||
        mbedtls_mpi_add_mpi(&square, &square, &curve->B) ||
        mbedtls_mpi_mod_mpi(&square, &square, &curve->P) ||
        mbedtls_mpi_add_int(&power, &curve->P, 1) || mbedtls_mpi_shift_r(&power, 2) ||
        mbedtls_mpi_exp_mod(&y, &square, &power, &curve->P, NULL) ||
        (mbedtls_mpi_get_bit(&y, 0) != (compressed[0] & 1) &&
         mbedtls_mpi_sub_mpi(&y, &curve->P, &y)) ||
        mbedtls_mpi_write_binary(&y, full + 1 + SCALAR_BYTES, SCALAR_BYTES) ||
        mbedtls_ecp_point_read_binary(curve, point, full, sizeof full) ||
        mbedtls_ecp_check_pubkey(curve, point);
    for (size_t i = 0; i < WG_COUNT(all); i++)
        mbedtls_mpi_free(all[i]);
    return !failed;
}

static bool read_signature(wg_bytes_t der, mbedtls_mpi *r, mbedtls_mpi *s)
{
    uint8_t *at = (uint8_t *)der.data, *end = at + der.size;
    size_t size;
    return !mbedtls_asn1_get_tag(&at, end, &size,
                                 MBEDTLS_ASN1_CONSTRUCTED | MBEDTLS_ASN1_SEQUENCE) &&
           !mbedtls_asn1_get_mpi(&at, end, r) && !mbedtls_asn1_get_mpi(&at, end, s);
}

/* Gives the one accepted form of a signature: the lower of its two values of s, in strict DER. */
static bool write_canonical(const mbedtls_ecp_group *curve, const mbedtls_mpi *r,
                            const mbedtls_mpi *s, wg_udpsec_share_t *share)
{
    mbedtls_mpi mirrored;
    mbedtls_mpi_init(&mirrored);
    uint8_t der[WG_UDPSEC_SIGNATURE_MAX], *end = der + sizeof der, *at = end;
    bool written =
        !mbedtls_mpi_sub_mpi(&mirrored, &curve->N, s) && mbedtls_mpi_cmp_int(&mirrored, 0) > 0 &&
        mbedtls_asn1_write_mpi(&at, der, mbedtls_mpi_cmp_mpi(s, &mirrored) < 0 ? s : &mirrored) >
            0 &&
        mbedtls_asn1_write_mpi(&at, der, r) > 0 &&
        mbedtls_asn1_write_len(&at, der, (size_t)(end - at)) > 0 &&
        mbedtls_asn1_write_tag(&at, der, MBEDTLS_ASN1_CONSTRUCTED | MBEDTLS_ASN1_SEQUENCE) > 0;
    share->signature_size = (size_t)(end - at);
    memcpy(share->signature, at, share->signature_size);
    mbedtls_mpi_free(&mirrored);
    return written;
}

static void put_framed(wg_buffer_t *out, wg_bytes_t part)
{
    uint32_t size = __builtin_bswap32((uint32_t)part.size);
    wg_buffer_append(out, &size, sizeof size);
    wg_buffer_append(out, part.data, part.size);
}

/* Of the first `count` parts of the two shares. */
static wg_digest_t transcript(const wg_udpsec_handshake_t *handshake, const char *label,
                              size_t count)
{
    const wg_udpsec_share_t *client = &handshake->client, *server = &handshake->server;
    uint64_t time = __builtin_bswap64(handshake->time);
    wg_bytes_t parts[] = {wg_text(DOMAIN),
                          wg_text(label),
                          handshake->station,
                          WG_KEY(time),
                          WG_KEY(client->random),
                          WG_KEY(client->point),
                          wg_bytes(client->signature, client->signature_size),
                          WG_KEY(server->random),
                          WG_KEY(server->point),
                          wg_bytes(server->signature, server->signature_size)};
    wg_buffer_t text = {0};
    for (size_t i = 0; i < 4 + count; i++)
        put_framed(&text, parts[i]);
    wg_digest_t digest = wg_sha256(wg_buffer_bytes(&text));
    wg_buffer_free(&text);
    return digest;
}

wg_digest_t wg_udpsec_hello_digest(const wg_udpsec_handshake_t *handshake)
{
    return transcript(handshake, "CLIENT-AUTH", 2);
}

static wg_digest_t signed_digest(const wg_udpsec_handshake_t *handshake, bool server)
{
    return server ? transcript(handshake, "SERVER-AUTH", 5) : wg_udpsec_hello_digest(handshake);
}

/* Returns the size, or 0 unless the text is canonical base64 of at most `capacity` bytes. */
static size_t decode(wg_bytes_t text, uint8_t *out, size_t capacity)
{
    wg_buffer_t bytes = {0}, again = {0};
    if (text.size && wg_base64_decode(text, &bytes))
        wg_base64_encode(wg_buffer_bytes(&bytes), &again);
    size_t size =
        bytes.size <= capacity && wg_bytes_equal(text, wg_buffer_bytes(&again)) ? bytes.size : 0;
    if (size)
        memcpy(out, bytes.data, size);
    wg_buffer_free(&bytes);
    wg_buffer_free(&again);
    return size;
}

static bool parse_share(wg_bytes_t text, wg_udpsec_share_t *share)
{
    wg_bytes_t random, point;
    return wg_ais_split(&text, '|', &random) && wg_ais_split(&text, '|', &point) &&
           decode(random, share->random, sizeof share->random) == sizeof share->random &&
           decode(point, share->point, sizeof share->point) == sizeof share->point &&
           (share->signature_size = decode(text, share->signature, sizeof share->signature));
}

bool wg_udpsec_parse_hello(wg_bytes_t packet, wg_udpsec_handshake_t *handshake)
{
    wg_bytes_t time;
    if (!wg_begins_with(packet, HELLO) || !wg_ais_split(&packet, '|', &time) ||
        !wg_ais_split(&packet, '|', &handshake->station) || !wg_ais_split(&packet, '|', &time) ||
        !time.size || time.size > 18 || (time.data[0] == '0' && time.size > 1))
        return false;
    handshake->time = 0;
    for (size_t i = 0; i < time.size; i++) {
        if (time.data[i] < '0' || time.data[i] > '9')
            return false;
        handshake->time = handshake->time * 10 + (uint64_t)(time.data[i] - '0');
    }
    return parse_share(packet, &handshake->client);
}

bool wg_udpsec_parse_welcome(wg_bytes_t packet, wg_udpsec_handshake_t *handshake)
{
    wg_bytes_t word;
    return wg_begins_with(packet, WELCOME) && wg_ais_split(&packet, '|', &word) &&
           parse_share(packet, &handshake->server);
}

bool wg_udpsec_verify(wg_udpsec_identity_t *identity, const wg_udpsec_handshake_t *handshake,
                      bool of_server, const uint8_t *point)
{
    const wg_udpsec_share_t *share = of_server ? &handshake->server : &handshake->client;
    wg_bytes_t signature = wg_bytes(share->signature, share->signature_size);
    wg_digest_t digest = signed_digest(handshake, of_server);
    mbedtls_mpi r, s;
    mbedtls_ecp_point key;
    mbedtls_mpi_init(&r);
    mbedtls_mpi_init(&s);
    mbedtls_ecp_point_init(&key);
    wg_udpsec_share_t canonical;
    bool sound =
        read_signature(signature, &r, &s) &&
        write_canonical(&identity->curve, &r, &s, &canonical) &&
        wg_bytes_equal(signature, wg_bytes(canonical.signature, canonical.signature_size)) &&
        decompress(&identity->curve, point, &key) &&
        !mbedtls_ecdsa_verify(&identity->curve, digest.bytes, sizeof digest.bytes, &key, &r, &s);
    mbedtls_mpi_free(&r);
    mbedtls_mpi_free(&s);
    mbedtls_ecp_point_free(&key);
    return sound;
}

static void draw_share(wg_udpsec_identity_t *identity, uint8_t *secret, wg_udpsec_share_t *share)
{
    mbedtls_mpi scalar;
    mbedtls_ecp_point point;
    mbedtls_mpi_init(&scalar);
    mbedtls_ecp_point_init(&point);
    size_t size;
    wg_entropy(share->random, sizeof share->random);
    WG_ASSERT(!mbedtls_ecdh_gen_public(&identity->curve, &scalar, &point, wg_crypto_random, NULL));
    WG_ASSERT(!mbedtls_mpi_write_binary(&scalar, secret, SCALAR_BYTES));
    WG_ASSERT(!mbedtls_ecp_point_write_binary(&identity->curve, &point, MBEDTLS_ECP_PF_COMPRESSED,
                                              &size, share->point, sizeof share->point));
    mbedtls_mpi_free(&scalar);
    mbedtls_ecp_point_free(&point);
}

void wg_udpsec_offer(wg_udpsec_identity_t *identity, wg_udpsec_handshake_t *handshake, bool server,
                     wg_buffer_t *packet)
{
    wg_udpsec_share_t *share = server ? &handshake->server : &handshake->client;
    draw_share(identity, handshake->secret, share);
    wg_digest_t digest = signed_digest(handshake, server);
    wg_buffer_t der = {0};
    wg_key_sign(&identity->key, &digest, &der);
    mbedtls_mpi r, s;
    mbedtls_mpi_init(&r);
    mbedtls_mpi_init(&s);
    WG_ASSERT(read_signature(wg_buffer_bytes(&der), &r, &s) &&
              write_canonical(&identity->curve, &r, &s, share));
    mbedtls_mpi_free(&r);
    mbedtls_mpi_free(&s);
    wg_buffer_free(&der);

    if (server)
        wg_buffer_printf(packet, WELCOME);
    else
        wg_buffer_printf(packet, HELLO "%.*s|%llu|", (int)handshake->station.size,
                         (const char *)handshake->station.data,
                         (unsigned long long)handshake->time);
    wg_base64_encode(WG_KEY(share->random), packet);
    wg_buffer_byte(packet, '|');
    wg_base64_encode(WG_KEY(share->point), packet);
    wg_buffer_byte(packet, '|');
    wg_base64_encode(wg_bytes(share->signature, share->signature_size), packet);
}

static void expand_key(const uint8_t *shared, const wg_digest_t *salt, const char *direction,
                       mbedtls_gcm_context *cipher)
{
    const char *const parts[] = {DOMAIN, "SESSION-KEY-SCHEDULE", direction, "AES-256-GCM-KEY"};
    wg_buffer_t info = {0};
    for (size_t i = 0; i < WG_COUNT(parts); i++)
        put_framed(&info, wg_text(parts[i]));
    uint8_t key[32];
    WG_ASSERT(!mbedtls_hkdf(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), salt->bytes,
                            sizeof salt->bytes, shared, SCALAR_BYTES, info.data, info.size, key,
                            sizeof key));
    mbedtls_gcm_init(cipher);
    WG_ASSERT(!mbedtls_gcm_setkey(cipher, MBEDTLS_CIPHER_ID_AES, key, 8 * sizeof key));
    mbedtls_platform_zeroize(key, sizeof key);
    wg_buffer_free(&info);
}

bool wg_udpsec_derive(wg_udpsec_identity_t *identity, wg_udpsec_handshake_t *handshake, bool server,
                      wg_udpsec_keys_t *keys)
{
    mbedtls_mpi scalar, x;
    mbedtls_ecp_point other;
    mbedtls_mpi_init(&scalar);
    mbedtls_mpi_init(&x);
    mbedtls_ecp_point_init(&other);
    uint8_t shared[SCALAR_BYTES];
    bool agreed = decompress(&identity->curve,
                             (server ? &handshake->client : &handshake->server)->point, &other) &&
                  !mbedtls_mpi_read_binary(&scalar, handshake->secret, SCALAR_BYTES) &&
                  !mbedtls_ecdh_compute_shared(&identity->curve, &x, &other, &scalar,
                                               wg_crypto_random, NULL) &&
                  !mbedtls_mpi_write_binary(&x, shared, sizeof shared);
    if (agreed) {
        wg_digest_t salt = transcript(handshake, "SESSION-TRANSCRIPT", 6);
        wg_udpsec_keys_clear(keys);
        expand_key(shared, &salt, "CLIENT-TO-SERVER", server ? &keys->receiving : &keys->sending);
        expand_key(shared, &salt, "SERVER-TO-CLIENT", server ? &keys->sending : &keys->receiving);
        keys->keyed = true;
    }
    mbedtls_platform_zeroize(shared, sizeof shared);
    mbedtls_platform_zeroize(handshake->secret, sizeof handshake->secret);
    mbedtls_mpi_free(&scalar);
    mbedtls_mpi_free(&x);
    mbedtls_ecp_point_free(&other);
    return agreed;
}

void wg_udpsec_keys_clear(wg_udpsec_keys_t *keys)
{
    if (keys->keyed) {
        mbedtls_gcm_free(&keys->sending);
        mbedtls_gcm_free(&keys->receiving);
    }
    keys->keyed = false;
}

void wg_udpsec_seal(wg_udpsec_keys_t *keys, const char *station, int64_t seconds, const char *type,
                    const char *member, json_t *value, wg_buffer_t *packet)
{
    json_t *message = json_pack("{ss ss sI so}", "type", type, "source_id", station, "timestamp",
                                (json_int_t)seconds, member, value);
    char *text = json_dumps(message, JSON_COMPACT);
    WG_ASSERT(text);
    size_t size = strlen(text);
    wg_buffer_printf(packet, WG_UDPSEC_DATA);
    uint8_t *nonce = wg_buffer_reserve(packet, WG_UDPSEC_NONCE_BYTES + size + TAG_BYTES);
    uint8_t *sealed = nonce + WG_UDPSEC_NONCE_BYTES;
    wg_entropy(nonce, WG_UDPSEC_NONCE_BYTES);
    WG_ASSERT(!mbedtls_gcm_crypt_and_tag(&keys->sending, MBEDTLS_GCM_ENCRYPT, size, nonce,
                                         WG_UDPSEC_NONCE_BYTES, (const uint8_t *)ASSOCIATED,
                                         strlen(ASSOCIATED), (const uint8_t *)text, sealed,
                                         TAG_BYTES, sealed + size));
    packet->size += WG_UDPSEC_NONCE_BYTES + size + TAG_BYTES;
    free(text);
    json_decref(message);
}

bool wg_udpsec_open(wg_udpsec_keys_t *keys, wg_bytes_t packet, const char *station,
                    json_t **message)
{
    const size_t overhead = strlen(WG_UDPSEC_DATA) + WG_UDPSEC_NONCE_BYTES + TAG_BYTES;
    uint8_t text[WG_AIS_DATAGRAM_MAX_BYTES];
    if (!keys->keyed || !wg_begins_with(packet, WG_UDPSEC_DATA) || packet.size < overhead ||
        packet.size > sizeof text)
        return false;
    const uint8_t *nonce = packet.data + strlen(WG_UDPSEC_DATA),
                  *sealed = nonce + WG_UDPSEC_NONCE_BYTES;
    size_t size = packet.size - overhead;
    if (mbedtls_gcm_auth_decrypt(&keys->receiving, size, nonce, WG_UDPSEC_NONCE_BYTES,
                                 (const uint8_t *)ASSOCIATED, strlen(ASSOCIATED), sealed + size,
                                 TAG_BYTES, sealed, text))
        return false;
    *message = json_loadb((const char *)text, size, JSON_ALLOW_NUL, NULL);
    const json_t *source = json_object_get(*message, "source_id");
    if (!wg_bytes_equal(wg_bytes(json_string_value(source), json_string_length(source)),
                        wg_text(station))) {
        json_decref(*message);
        *message = NULL;
    }
    return true;
}

int64_t wg_udpsec_sequence(const json_t *message, const char *type)
{
    const json_t *sequence = json_object_get(message, "seq");
    return strcmp(wg_json_text_of(message, "type"), type) == 0 && json_is_integer(sequence)
               ? json_integer_value(sequence)
               : -1;
}
