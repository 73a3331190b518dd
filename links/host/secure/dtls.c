#include "links/host/secure/dtls.h"

#include <mbedtls/ssl.h>
#include <mbedtls/ssl_cookie.h>

#include "links/host/secure/crypto.h"

#define QUIET_NS WG_SECONDS(15)
#define RETRY_NS WG_SECONDS(1)

enum { HANDSHAKE = 22, APPLICATION_DATA = 23, CLIENT_HELLO = 1 };
enum { EPOCH_AT = 3, LENGTH_AT = 11, MESSAGE_AT = 13, RANDOM_AT = 27, RANDOM_BYTES = 32 };
enum { FIRST_TIMEOUT_MS = 500, LAST_TIMEOUT_MS = 8000 };

/* CCM-8 is what small devices have (RFC 7925). */
static const int SUITES[] = {MBEDTLS_TLS_PSK_WITH_CHACHA20_POLY1305_SHA256,
                             MBEDTLS_TLS_PSK_WITH_AES_128_CCM_8,
                             MBEDTLS_TLS_PSK_WITH_AES_128_GCM_SHA256, 0};

typedef struct {
    wg_dtls_t *dtls;
    mbedtls_ssl_context ssl;
    wg_bytes_t incoming;
    bool refused_send;
    int64_t soon_ns, late_ns;     /* mbedTLS's two timers; the second is 0 while there are none. */
    uint8_t random[RANDOM_BYTES]; /* Of the client's hello. */
} session_t;

struct wg_dtls {
    wg_loop_t *loop;
    wg_dtls_spec_t spec;
    mbedtls_ssl_config config;
    mbedtls_ssl_cookie_ctx cookies;
    session_t *current, *candidate;
    wg_task_t retransmit, dial;
};

static int give_datagram(void *context, const unsigned char *bytes, size_t size)
{
    session_t *session = context;
    const wg_dtls_spec_t *spec = &session->dtls->spec;
    session->refused_send = !spec->send(spec->context, wg_bytes(bytes, size));
    return (int)size;
}

static int take_datagram(void *context, unsigned char *bytes, size_t room)
{
    session_t *session = context;
    wg_bytes_t datagram = session->incoming;
    session->incoming = (wg_bytes_t){0};
    if (!datagram.size || datagram.size > room)
        return MBEDTLS_ERR_SSL_WANT_READ;
    memcpy(bytes, datagram.data, datagram.size);
    return (int)datagram.size;
}

static void set_timer(void *context, uint32_t soon_ms, uint32_t late_ms)
{
    session_t *session = context;
    wg_dtls_t *dtls = session->dtls;
    session->soon_ns = dtls->loop->now_ns + WG_MS(soon_ms);
    session->late_ns = late_ms ? dtls->loop->now_ns + WG_MS(late_ms) : 0;
    if (session == dtls->candidate)
        wg_task_at(&dtls->retransmit, late_ms ? session->late_ns : WG_NEVER);
}

static int get_timer(void *context)
{
    const session_t *session = context;
    int64_t now_ns = session->dtls->loop->now_ns;
    return !session->late_ns ? -1 : (now_ns >= session->soon_ns) + (now_ns >= session->late_ns);
}

static void end_session(session_t **session)
{
    if (*session)
        mbedtls_ssl_free(&(*session)->ssl);
    free(*session);
    *session = NULL;
}

static void begin_candidate(wg_dtls_t *dtls)
{
    end_session(&dtls->candidate);
    session_t *session = dtls->candidate = WG_NEW(session_t);
    session->dtls = dtls;
    mbedtls_ssl_init(&session->ssl);
    WG_ASSERT(mbedtls_ssl_setup(&session->ssl, &dtls->config) == 0);
    mbedtls_ssl_set_bio(&session->ssl, session, give_datagram, take_datagram, NULL);
    mbedtls_ssl_set_timer_cb(&session->ssl, session, set_timer, get_timer);
    mbedtls_ssl_set_mtu(&session->ssl, (uint16_t)dtls->spec.mtu);
}

static void dial_after(wg_dtls_t *dtls, int64_t delay_ns)
{
    if (!dtls->spec.server)
        wg_task_after(&dtls->dial, delay_ns);
}

static void shake_hands(void *context)
{
    wg_dtls_t *dtls = context;
    int code =
        dtls->candidate ? mbedtls_ssl_handshake(&dtls->candidate->ssl) : MBEDTLS_ERR_SSL_WANT_READ;
    if (code == MBEDTLS_ERR_SSL_WANT_READ)
        return;
    wg_task_cancel(&dtls->retransmit);
    dial_after(dtls, code ? RETRY_NS : QUIET_NS);
    if (code) {
        end_session(&dtls->candidate);
        wg_error_t error;
        wg_crypto_fail(&error, WG_DENIED, "the DTLS handshake failed", code);
        if (code != MBEDTLS_ERR_SSL_HELLO_VERIFY_REQUIRED)
            dtls->spec.refused(dtls->spec.context, error.message);
        return;
    }
    end_session(&dtls->current);
    dtls->current = dtls->candidate;
    dtls->candidate = NULL;
    dtls->spec.established(dtls->spec.context);
}

static void dial(void *context)
{
    wg_dtls_t *dtls = context;
    if (dtls->candidate)
        return;
    begin_candidate(dtls);
    shake_hands(dtls);
}

static void read_records(wg_dtls_t *dtls, wg_bytes_t datagram)
{
    uint8_t payload[WG_DTLS_PAYLOAD_MAX_BYTES];
    session_t *session = dtls->current;
    session->incoming = datagram;
    int got;
    do {
        got = mbedtls_ssl_read(&session->ssl, payload, sizeof payload);
        if (got > 0) {
            dial_after(dtls, QUIET_NS);
            dtls->spec.received(dtls->spec.context, wg_bytes(payload, (size_t)got));
        }
    } while (got > 0);
    session->incoming = (wg_bytes_t){0};
    if (got != MBEDTLS_ERR_SSL_WANT_READ) {
        end_session(&dtls->current);
        dial_after(dtls, RETRY_NS);
    }
}

/* A few stray bytes after the last record leave mbedTLS failing for good. */
static bool has_whole_records(wg_bytes_t datagram)
{
    size_t at = 0;
    while (at + MESSAGE_AT <= datagram.size)
        at += MESSAGE_AT + (datagram.data[at + LENGTH_AT] << 8 | datagram.data[at + LENGTH_AT + 1]);
    return at && at == datagram.size;
}

static bool is_client_hello(wg_bytes_t datagram)
{
    return datagram.size >= RANDOM_AT + RANDOM_BYTES && datagram.data[0] == HANDSHAKE &&
           !datagram.data[EPOCH_AT] && !datagram.data[EPOCH_AT + 1] &&
           datagram.data[MESSAGE_AT] == CLIENT_HELLO;
}

static bool repeats(const session_t *session, wg_bytes_t hello)
{
    return session && memcmp(session->random, hello.data + RANDOM_AT, RANDOM_BYTES) == 0;
}

void wg_dtls_receive(wg_dtls_t *dtls, wg_bytes_t source, wg_bytes_t datagram)
{
    bool hello = is_client_hello(datagram);
    if (!has_whole_records(datagram) ||
        (hello && (!dtls->spec.server || repeats(dtls->current, datagram))))
        return;
    if (hello && !repeats(dtls->candidate, datagram)) {
        begin_candidate(dtls);
        memcpy(dtls->candidate->random, datagram.data + RANDOM_AT, RANDOM_BYTES);
        WG_ASSERT(mbedtls_ssl_set_client_transport_id(&dtls->candidate->ssl, source.data,
                                                      source.size) == 0);
    }
    /* Each session drops what is the other's, since it cannot authenticate it. */
    if (dtls->current && !hello)
        read_records(dtls, datagram);
    if (dtls->candidate && datagram.data[0] != APPLICATION_DATA) {
        dtls->candidate->incoming = datagram;
        shake_hands(dtls);
        if (dtls->candidate)
            dtls->candidate->incoming = (wg_bytes_t){0};
    }
}

bool wg_dtls_send(wg_dtls_t *dtls, wg_bytes_t payload)
{
    session_t *session = dtls->current;
    return session && mbedtls_ssl_write(&session->ssl, payload.data, payload.size) >= 0 &&
           !session->refused_send;
}

wg_dtls_t *wg_dtls_create(wg_loop_t *loop, const wg_dtls_spec_t *spec)
{
    wg_crypto_start();
    wg_dtls_t *dtls = WG_NEW(wg_dtls_t);
    dtls->loop = loop;
    dtls->spec = *spec;
    mbedtls_ssl_config *config = &dtls->config;
    mbedtls_ssl_config_init(config);
    mbedtls_ssl_cookie_init(&dtls->cookies);
    bool failed = mbedtls_ssl_config_defaults(
                      config, spec->server ? MBEDTLS_SSL_IS_SERVER : MBEDTLS_SSL_IS_CLIENT,
                      MBEDTLS_SSL_TRANSPORT_DATAGRAM, MBEDTLS_SSL_PRESET_DEFAULT) ||
                  mbedtls_ssl_conf_psk(config, spec->key.data, spec->key.size, spec->identity.data,
                                       spec->identity.size) ||
                  mbedtls_ssl_cookie_setup(&dtls->cookies, wg_crypto_random, NULL);
    WG_ASSERT(!failed);
    mbedtls_ssl_conf_rng(config, wg_crypto_random, NULL);
    mbedtls_ssl_conf_ciphersuites(config, SUITES); /* All of them need version 1.2. */
    mbedtls_ssl_conf_handshake_timeout(config, FIRST_TIMEOUT_MS, LAST_TIMEOUT_MS);
    mbedtls_ssl_conf_dtls_cookies(config, mbedtls_ssl_cookie_write, mbedtls_ssl_cookie_check,
                                  &dtls->cookies);
    wg_task_init(&dtls->retransmit, loop, shake_hands, dtls);
    wg_task_init(&dtls->dial, loop, dial, dtls);
    dial_after(dtls, 0);
    return dtls;
}

void wg_dtls_destroy(wg_dtls_t *dtls)
{
    if (!dtls)
        return;
    if (dtls->current)
        mbedtls_ssl_close_notify(&dtls->current->ssl);
    end_session(&dtls->current);
    end_session(&dtls->candidate);
    wg_task_cancel(&dtls->retransmit);
    wg_task_cancel(&dtls->dial);
    mbedtls_ssl_cookie_free(&dtls->cookies);
    mbedtls_ssl_config_free(&dtls->config);
    free(dtls);
}
