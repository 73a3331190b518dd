#include "links/host/secure/tls.h"

#include "core/base/text.h"
#include "core/base/varint.h"
#include "links/host/secure/tls_config.h"
#include "links/outbox.h"

#define NOT_TLS "the other end does not speak TLS; does only one side have credentials?"
#define ENROLMENT_NAME "enrol.wiregraph.invalid"

enum {
    RECORD_BYTES = 16 << 10,
    RECORD_OVERHEAD = 32,
    BLOB_MAX_BYTES = 8 * (RECORD_BYTES + RECORD_OVERHEAD),
    /* Encrypting far ahead of the socket would only hold up the other sessions. */
    AHEAD_BYTES = 256 << 10,
    LENGTH_BYTES = 4,
};

struct wg_tls {
    wg_loop_t *loop;
    wg_tls_spec_t spec;
    wg_tls_config_t *config;
    wg_list_t pipes;
};

typedef struct {
    wg_pipe_t pipe;
    wg_link_t link;
    wg_tls_t *tls;
    wg_pipe_t *inner;
    wg_tls_config_t *config;
    mbedtls_ssl_context ssl;
    wg_task_t advance, cut;

    bool dialled, heard, enrolling, established, answered, closed, receiving, destroyed;
    char expected[WG_NAME_SIZE];
    wg_digest_t pinned;
    wg_subject_t peer;
    const char *objection; /* To the other end's certificate. */

    wg_bytes_t incoming; /* Of the inner pipe's present `received`. */
    wg_outbox_t plain;
    wg_blob_t *encrypted;
    size_t encrypted_size;
    wg_buffer_t application;
} tls_pipe_t;

static void pass_encrypted(tls_pipe_t *self)
{
    if (!self->encrypted)
        return;
    self->inner->ops->write(self->inner, self->encrypted,
                            wg_bytes(self->encrypted->data, self->encrypted_size));
    wg_blob_release(self->encrypted);
    self->encrypted = NULL;
    self->encrypted_size = 0;
}

static int give_bytes(void *context, const unsigned char *bytes, size_t size)
{
    tls_pipe_t *self = context;
    if (self->encrypted && self->encrypted->size - self->encrypted_size < size)
        pass_encrypted(self);
    if (!self->encrypted) {
        size_t expected = self->plain.bytes + 16 * RECORD_OVERHEAD;
        self->encrypted = wg_blob_create(WG_MAX(size, WG_MIN(expected, BLOB_MAX_BYTES)));
    }
    memcpy(self->encrypted->data + self->encrypted_size, bytes, size);
    self->encrypted_size += size;
    return (int)size;
}

static int take_bytes(void *context, unsigned char *bytes, size_t size)
{
    tls_pipe_t *self = context;
    size = WG_MIN(size, self->incoming.size);
    if (!size)
        return MBEDTLS_ERR_SSL_WANT_READ;
    memcpy(bytes, self->incoming.data, size);
    self->incoming = wg_bytes(self->incoming.data + size, self->incoming.size - size);
    return (int)size;
}

static void tell_closed(tls_pipe_t *self, const char *reason)
{
    if (self->closed)
        return;
    self->closed = true;
    wg_task_cancel(&self->advance);
    wg_task_cancel(&self->cut);
    self->pipe.events->closed(self->pipe.context, reason);
}

static const char *explain(int code)
{
    switch (code) {
    case MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY:
        return "closed by the other end";
    case MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE:
        return "the other end refused these credentials: revoked, expired or of another mesh";
    case MBEDTLS_ERR_SSL_NO_CLIENT_CERTIFICATE:
        return "the other end has no certificate";
    default:
        return NULL;
    }
}

static void fail(tls_pipe_t *self, int code)
{
    wg_error_t error;
    const char *reason = self->objection ? self->objection : explain(code);
    if (!reason) {
        wg_crypto_fail(&error, WG_DENIED, "TLS failed", code);
        reason = error.message;
    }
    pass_encrypted(self); /* The alert. */
    const wg_tls_spec_t *spec = &self->tls->spec;
    if (!self->dialled && !self->established && spec->refused)
        spec->refused(spec->context, self->pipe.address, reason);
    tell_closed(self, reason);
}

static bool is_revoked(const tls_pipe_t *self)
{
    const wg_tls_spec_t *spec = &self->tls->spec;
    return spec->is_revoked && spec->is_revoked(spec->context, &self->peer);
}

/* mbedTLS has checked the signatures. The name is ours to check, and a host may have no clock. */
static int verify(void *context, mbedtls_x509_crt *certificate, int depth, uint32_t *flags)
{
    tls_pipe_t *self = context;
    *flags &= ~(uint32_t)(MBEDTLS_X509_BADCERT_FUTURE | MBEDTLS_X509_BADCERT_CN_MISMATCH);
    if (*flags == MBEDTLS_X509_BADCERT_EXPIRED)
        self->objection = "the other end's certificate has expired, by this host's clock";
    else if (*flags)
        self->objection = "the other end's certificate is not from this mesh's authority";
    if (self->objection || depth > 0)
        return 0;
    if (!wg_certificate_subject(certificate, &self->peer) || self->peer.kind == WG_HOLDER_AUTHORITY)
        self->objection = "the other end's certificate names no node or client";
    else if (is_revoked(self))
        self->objection = "the other end's certificate has been revoked";
    else if (self->dialled && (self->peer.kind == WG_HOLDER_CLIENT ||
                               (self->expected[0] && strcmp(self->expected, self->peer.name) != 0)))
        self->objection = "the other end's certificate is not that of the node wanted";
    if (self->objection)
        *flags |= MBEDTLS_X509_BADCERT_OTHER;
    return 0;
}

static int on_server_name(void *context, mbedtls_ssl_context *ssl, const unsigned char *name,
                          size_t size)
{
    (void)context;
    tls_pipe_t *self = (tls_pipe_t *)((char *)ssl - offsetof(tls_pipe_t, ssl));
    if (self->tls->spec.enrol && wg_bytes_equal(wg_bytes(name, size), wg_text(ENROLMENT_NAME))) {
        self->enrolling = true;
        mbedtls_ssl_set_hs_authmode(ssl, MBEDTLS_SSL_VERIFY_NONE);
    }
    return 0;
}

/* Any other node of the mesh could use a token that it was sent. */
static bool is_pinned_founder(tls_pipe_t *self)
{
    mbedtls_x509_crt *leaf = (mbedtls_x509_crt *)mbedtls_ssl_get_peer_cert(&self->ssl);
    if (!leaf || !leaf->next || leaf->next->next)
        return false;
    wg_digest_t digest = wg_certificate_digest(leaf->next);
    return wg_bytes_equal(WG_KEY(digest), WG_KEY(self->pinned)) &&
           wg_certificate_is_from(leaf, leaf->next) && wg_certificate_subject(leaf, &self->peer) &&
           self->peer.kind == WG_HOLDER_FOUNDER;
}

/* False if the pipe has closed. */
static bool shake_hands(tls_pipe_t *self)
{
    int code = mbedtls_ssl_handshake(&self->ssl);
    if (code == MBEDTLS_ERR_SSL_WANT_READ) {
        pass_encrypted(self);
        return true;
    }
    if (!code && self->enrolling && self->dialled && !is_pinned_founder(self))
        self->objection = "that node is not the founder of the token's mesh";
    else if (!code && !self->enrolling && (!self->peer.name[0] || is_revoked(self)))
        self->objection = "the other end has no valid certificate";
    if (code || self->objection) {
        fail(self, code);
        return false;
    }
    self->established = true;
    if (!self->enrolling) {
        self->pipe.identity.kind =
            self->peer.kind == WG_HOLDER_CLIENT ? WG_PEER_CLIENT : WG_PEER_NODE;
        WG_SET_TEXT(self->pipe.identity.name, self->peer.name);
    }
    wg_task_when_idle(&self->advance);
    return true;
}

/* Returns mbedTLS's code. */
static int encrypt(tls_pipe_t *self, size_t ahead_bytes)
{
    size_t ahead = self->inner->ops->queued(self->inner);
    int written = 0;
    for (const wg_chunk_t *chunk; ahead < ahead_bytes && (chunk = wg_outbox_at(&self->plain, 0));) {
        written = mbedtls_ssl_write(&self->ssl, chunk->bytes.data, chunk->bytes.size);
        if (written < 0)
            break;
        wg_outbox_consume(&self->plain, (size_t)written);
        ahead += (size_t)written;
    }
    pass_encrypted(self);
    return WG_MIN(written, 0);
}

static void advance(void *context)
{
    tls_pipe_t *self = context;
    if (!self->established) {
        shake_hands(self);
        return;
    }
    int code = encrypt(self, AHEAD_BYTES);
    if (code)
        fail(self, code);
}

static void take_application(tls_pipe_t *self, wg_bytes_t bytes)
{
    wg_buffer_t *request = &self->application;
    if (self->answered || request->size + bytes.size > WG_APPLICATION_MAX_BYTES) {
        tell_closed(self, "an enrolment sent too much");
        return;
    }
    wg_buffer_append(request, bytes.data, bytes.size);
    if (request->size < LENGTH_BYTES ||
        request->size - LENGTH_BYTES < wg_le_load(request->data, LENGTH_BYTES))
        return;
    wg_buffer_t reply = {0};
    self->tls->spec.enrol(self->tls->spec.context, self->pipe.address,
                          wg_bytes(request->data + LENGTH_BYTES, request->size - LENGTH_BYTES),
                          &reply);
    wg_blob_t *blob = wg_blob_create(LENGTH_BYTES + reply.size);
    wg_le_store(blob->data, reply.size, LENGTH_BYTES);
    memcpy(blob->data + LENGTH_BYTES, wg_buffer_text(&reply), reply.size);
    wg_outbox_push(&self->plain, blob, wg_bytes(blob->data, blob->size));
    wg_blob_release(blob);
    wg_secret_free(&reply);
    self->answered = true;
    wg_task_when_idle(&self->advance);
}

static bool is_news(int code)
{
#ifdef MBEDTLS_ERR_SSL_RECEIVED_NEW_SESSION_TICKET
    return code == MBEDTLS_ERR_SSL_RECEIVED_NEW_SESSION_TICKET;
#else
    (void)code;
    return false;
#endif
}

static void decrypt(tls_pipe_t *self)
{
    uint8_t plain[RECORD_BYTES];
    while (!self->closed) {
        size_t before = self->incoming.size;
        int got = mbedtls_ssl_read(&self->ssl, plain, sizeof plain);
        if (got > 0 && self->enrolling && !self->dialled)
            take_application(self, wg_bytes(plain, (size_t)got));
        else if (got > 0)
            self->pipe.events->received(self->pipe.context, wg_bytes(plain, (size_t)got));
        else if (got == MBEDTLS_ERR_SSL_WANT_READ && !before)
            return;
        else if (got != MBEDTLS_ERR_SSL_WANT_READ && !is_news(got))
            fail(self, got ? got : MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY);
    }
}

/* mbedTLS would wait for the rest of what it takes for a long record. */
static bool begins_like_tls(wg_bytes_t bytes)
{
    enum { ALERT = 21, HANDSHAKE = 22, MAJOR_VERSION = 3 };
    return (bytes.data[0] == ALERT || bytes.data[0] == HANDSHAKE) &&
           (bytes.size < 2 || bytes.data[1] == MAJOR_VERSION);
}

static void on_received(void *context, wg_bytes_t bytes)
{
    tls_pipe_t *self = context;
    if (self->closed || wg_task_pending(&self->cut))
        return;
    if (!self->heard && bytes.size && !begins_like_tls(bytes)) {
        self->objection = NOT_TLS;
        fail(self, 0);
        return;
    }
    self->heard = true;
    self->incoming = bytes;
    self->receiving = true;
    while (!self->established && self->incoming.size && shake_hands(self))
        continue;
    if (self->established)
        decrypt(self);
    self->receiving = false;
    self->incoming = (wg_bytes_t){0};
    if (self->destroyed)
        free(self);
}

static void on_drained(void *context)
{
    tls_pipe_t *self = context;
    if (self->closed)
        return;
    if (self->established && self->plain.bytes)
        wg_task_when_idle(&self->advance);
    self->pipe.events->drained(self->pipe.context);
}

static void on_closed(void *context, const char *reason)
{
    tell_closed(context, reason);
}

static void cut(void *context)
{
    tls_pipe_t *self = context;
    wg_outbox_clear(&self->plain);
    self->established = false;
    tell_closed(self, "the other end's certificate has been revoked");
}

static void tls_write(wg_pipe_t *pipe, wg_blob_t *blob, wg_bytes_t bytes)
{
    tls_pipe_t *self = (tls_pipe_t *)pipe;
    if (self->closed || !bytes.size || (self->enrolling && !self->dialled) ||
        wg_task_pending(&self->cut))
        return;
    wg_outbox_push(&self->plain, blob, bytes);
    if (self->established)
        wg_task_when_idle(&self->advance);
}

static size_t tls_queued(const wg_pipe_t *pipe)
{
    const tls_pipe_t *self = (const tls_pipe_t *)pipe;
    return self->plain.bytes + self->inner->ops->queued(self->inner);
}

static void tls_pause(wg_pipe_t *pipe, bool paused)
{
    wg_pipe_t *inner = ((tls_pipe_t *)pipe)->inner;
    inner->ops->pause(inner, paused);
}

static void tls_destroy(wg_pipe_t *pipe)
{
    tls_pipe_t *self = (tls_pipe_t *)pipe;
    if (self->established && !self->closed && encrypt(self, AHEAD_BYTES) == 0 && !self->plain.bytes)
        mbedtls_ssl_close_notify(&self->ssl);
    pass_encrypted(self);
    self->inner->ops->destroy(self->inner);
    self->closed = self->destroyed = true;
    wg_list_remove(&self->link);
    wg_task_cancel(&self->advance);
    wg_task_cancel(&self->cut);
    wg_outbox_clear(&self->plain);
    wg_secret_free(&self->application);
    mbedtls_ssl_free(&self->ssl);
    wg_tls_config_release(self->config);
    if (!self->receiving)
        free(self);
}

/* Takes a reference to `config`. */
static tls_pipe_t *wrap(wg_tls_t *tls, wg_tls_config_t *config, wg_pipe_t *inner, bool dialled)
{
    static const wg_pipe_ops_t ops = {tls_write, tls_queued, tls_pause, tls_destroy};
    static const wg_pipe_events_t events = {on_received, on_drained, on_closed};
    tls_pipe_t *self = WG_NEW(tls_pipe_t);
    self->pipe = (wg_pipe_t){.ops = &ops, .patience_ns = inner->patience_ns};
    WG_SET_TEXT(self->pipe.address, inner->address);
    self->tls = tls;
    self->config = config;
    self->inner = inner;
    self->dialled = dialled;
    inner->events = &events;
    inner->context = self;
    wg_list_append(&tls->pipes, &self->link);
    wg_task_init(&self->advance, tls->loop, advance, self);
    wg_task_init(&self->cut, tls->loop, cut, self);
    mbedtls_ssl_init(&self->ssl);
    WG_ASSERT(mbedtls_ssl_setup(&self->ssl, dialled ? &config->client : &config->server) == 0);
    mbedtls_ssl_set_bio(&self->ssl, self, give_bytes, take_bytes, NULL);
    if (dialled)
        wg_task_soon(&self->advance);
    return self;
}

wg_pipe_t *wg_tls_wrap(wg_tls_t *tls, wg_pipe_t *inner, bool dialled, const char *node)
{
    tls->config->references++;
    tls_pipe_t *self = wrap(tls, tls->config, inner, dialled);
    WG_SET_TEXT(self->expected, node ? node : "");
    mbedtls_ssl_set_verify(&self->ssl, verify, self);
    WG_ASSERT(mbedtls_ssl_set_hostname(&self->ssl, NULL) == 0);
    return &self->pipe;
}

wg_pipe_t *wg_tls_wrap_to_enrol(wg_tls_t *tls, wg_pipe_t *inner, const wg_digest_t *authority)
{
    wg_tls_config_t *config;
    WG_ASSERT(wg_tls_config_create(NULL, NULL, &config, NULL) == WG_OK);
    tls_pipe_t *self = wrap(tls, config, inner, true);
    self->enrolling = true;
    self->pinned = *authority;
    WG_ASSERT(mbedtls_ssl_set_hostname(&self->ssl, ENROLMENT_NAME) == 0);
    return &self->pipe;
}

void wg_tls_review(wg_tls_t *tls)
{
    WG_LIST_EACH (tls_pipe_t, self, &tls->pipes, link) {
        if (self->established && !self->enrolling && !self->closed && is_revoked(self))
            wg_task_soon(&self->cut);
    }
}

wg_status_t wg_tls_use(wg_tls_t *tls, const char *authority, const char *identity,
                       wg_error_t *error)
{
    wg_tls_config_t *config;
    WG_TRY(wg_tls_config_create(authority, identity, &config, error));
    mbedtls_ssl_conf_sni(&config->server, on_server_name, NULL);
    wg_tls_config_release(tls->config);
    tls->config = config;
    return WG_OK;
}

wg_tls_t *wg_tls_create(wg_loop_t *loop, const wg_tls_spec_t *spec)
{
    wg_tls_t *tls = WG_NEW(wg_tls_t);
    tls->loop = loop;
    tls->spec = *spec;
    return tls;
}

void wg_tls_destroy(wg_tls_t *tls)
{
    if (!tls)
        return;
    WG_ASSERT(!tls->pipes.count);
    wg_tls_config_release(tls->config);
    free(tls);
}
