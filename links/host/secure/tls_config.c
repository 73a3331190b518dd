#include "links/host/secure/tls_config.h"

#include <mbedtls/version.h>

/* In mbedTLS, ChaCha20-Poly1305 outruns AES-GCM even where the processor has AES. */
static const int SUITES[] = {
#if MBEDTLS_VERSION_MAJOR >= 3
    MBEDTLS_TLS1_3_CHACHA20_POLY1305_SHA256,
    MBEDTLS_TLS1_3_AES_128_GCM_SHA256,
#endif
    MBEDTLS_TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
    MBEDTLS_TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
    0,
};

static void configure(mbedtls_ssl_config *ssl, int endpoint)
{
    WG_ASSERT(mbedtls_ssl_config_defaults(ssl, endpoint, MBEDTLS_SSL_TRANSPORT_STREAM,
                                          MBEDTLS_SSL_PRESET_DEFAULT) == 0);
    mbedtls_ssl_conf_rng(ssl, wg_crypto_random, NULL);
    mbedtls_ssl_conf_ciphersuites(ssl, SUITES);
#if MBEDTLS_VERSION_MAJOR >= 3
    static const uint16_t GROUPS[] = {MBEDTLS_SSL_IANA_TLS_GROUP_SECP256R1,
                                      MBEDTLS_SSL_IANA_TLS_GROUP_X25519, 0};
    mbedtls_ssl_conf_groups(ssl, GROUPS);
#else
    static const mbedtls_ecp_group_id CURVES[] = {MBEDTLS_ECP_DP_SECP256R1,
                                                  MBEDTLS_ECP_DP_CURVE25519, MBEDTLS_ECP_DP_NONE};
    mbedtls_ssl_conf_curves(ssl, CURVES);
    mbedtls_ssl_conf_min_version(ssl, MBEDTLS_SSL_MAJOR_VERSION_3, MBEDTLS_SSL_MINOR_VERSION_3);
#endif
}

static wg_status_t load(wg_tls_config_t *config, const char *authority, const char *identity,
                        wg_error_t *error)
{
    WG_TRY(wg_certificate_parse(&config->authority, authority, error));
    WG_TRY(wg_certificate_parse(&config->chain, identity, error));
    /* One who enrols knows only the digest of the authority's certificate. */
    WG_TRY(wg_certificate_parse(&config->chain, authority, error));
    WG_TRY(wg_key_parse(&config->key, identity, error));
    mbedtls_ssl_config *sides[] = {&config->client, &config->server};
    for (size_t i = 0; i < WG_COUNT(sides); i++) {
        mbedtls_ssl_conf_authmode(sides[i], MBEDTLS_SSL_VERIFY_REQUIRED);
        mbedtls_ssl_conf_ca_chain(sides[i], &config->authority, NULL);
        WG_ASSERT(mbedtls_ssl_conf_own_cert(sides[i], &config->chain, &config->key) == 0);
    }
    return WG_OK;
}

wg_status_t wg_tls_config_create(const char *authority, const char *identity, wg_tls_config_t **out,
                                 wg_error_t *error)
{
    wg_crypto_start();
    wg_tls_config_t *config = WG_NEW(wg_tls_config_t);
    config->references = 1;
    mbedtls_x509_crt_init(&config->authority);
    mbedtls_x509_crt_init(&config->chain);
    mbedtls_pk_init(&config->key);
    mbedtls_ssl_config_init(&config->client);
    mbedtls_ssl_config_init(&config->server);
    configure(&config->client, MBEDTLS_SSL_IS_CLIENT);
    configure(&config->server, MBEDTLS_SSL_IS_SERVER);
    wg_status_t status = WG_OK;
    if (authority)
        status = load(config, authority, identity, error);
    else
        mbedtls_ssl_conf_authmode(&config->client, MBEDTLS_SSL_VERIFY_NONE);
    if (status == WG_OK)
        *out = config;
    else
        wg_tls_config_release(config);
    return status;
}

void wg_tls_config_release(wg_tls_config_t *config)
{
    if (!config || --config->references)
        return;
    mbedtls_ssl_config_free(&config->client);
    mbedtls_ssl_config_free(&config->server);
    mbedtls_x509_crt_free(&config->authority);
    mbedtls_x509_crt_free(&config->chain);
    mbedtls_pk_free(&config->key);
    free(config);
}
