/* DTLS around a UDP carrier. The end that listens is the server. It is open from the first session
 * on, since a later handshake replaces a session without a pause. */
#include <ctype.h>
#include <sys/stat.h>

#include "core/base/host/files.h"
#include "links/carriers/host/carriers.h"
#include "links/host/secure/crypto.h"
#include "links/host/secure/dtls.h"
#include "links/limiter.h"

enum { KEY_FILE_MAX_BYTES = 256 };

typedef struct {
    wg_carrier_t carrier;
    wg_carrier_t *inner;
    wg_loop_t *loop;
    const char *label;
    wg_dtls_t *dtls;
    wg_limiter_t warnings;
    bool open;
} dtls_carrier_t;

static bool on_send(void *context, wg_bytes_t datagram)
{
    wg_carrier_t *inner = ((dtls_carrier_t *)context)->inner;
    return inner->ops->send(inner, datagram);
}

static void on_established(void *context)
{
    dtls_carrier_t *self = context;
    bool first = !self->open;
    self->open = true;
    self->inner->stranger = false;
    wg_carrier_tell(&self->carrier, first ? WG_CARRIER_OPENED : WG_CARRIER_WRITABLE, NULL);
}

static void on_payload(void *context, wg_bytes_t payload)
{
    dtls_carrier_t *self = context;
    self->inner->stranger = false;
    self->carrier.events->received(self->carrier.context, payload);
}

static void on_refused(void *context, const char *reason)
{
    dtls_carrier_t *self = context;
    ++*wg_counter(self->loop, "dtls_handshakes_failed_total{%s}", self->label);
    if (wg_limiter_allows(&self->warnings, wg_text("all"), 1, self->loop->now_ns))
        wg_log(self->loop, WG_LOG_WARNING, "%s: %s", self->label, reason);
}

static void on_changed(void *context, wg_carrier_event_t event, const char *reason)
{
    dtls_carrier_t *self = context;
    if (event == WG_CARRIER_WRITABLE ? self->open : event != WG_CARRIER_OPENED)
        wg_carrier_tell(&self->carrier, event, reason);
}

static void on_datagram(void *context, wg_bytes_t datagram)
{
    dtls_carrier_t *self = context;
    self->inner->stranger = self->open;
    wg_dtls_receive(self->dtls, self->inner->sender, datagram);
}

static bool send_payload(wg_carrier_t *carrier, wg_bytes_t bytes)
{
    return wg_dtls_send(((dtls_carrier_t *)carrier)->dtls, bytes);
}

static void destroy(wg_carrier_t *carrier)
{
    dtls_carrier_t *self = (dtls_carrier_t *)carrier;
    wg_dtls_destroy(self->dtls);
    wg_carrier_destroy(self->inner);
    wg_limiter_clear(&self->warnings);
    free(self);
}

static bool decode_key(const char *text, wg_buffer_t *key)
{
    text += strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    text += strspn(text, " \t\r\n");
    for (; isxdigit((uint8_t)text[0]) && isxdigit((uint8_t)text[1]); text += 2)
        wg_buffer_byte(key, (uint8_t)strtoul((char[]){text[0], text[1], 0}, NULL, 16));
    return !text[strspn(text, " \t\r\n")] && key->size >= WG_DTLS_KEY_MIN_BYTES &&
           key->size <= WG_DTLS_KEY_MAX_BYTES;
}

static wg_status_t read_key(const char *path, wg_buffer_t *key, wg_error_t *error)
{
    struct stat file;
    if (stat(path, &file) == 0 && file.st_mode & S_IRWXO)
        return wg_fail(error, WG_DENIED, "the key in %s is open to all; run `chmod o=` on it",
                       path);
    wg_buffer_t text = {0};
    wg_status_t status = wg_file_read(path, KEY_FILE_MAX_BYTES, &text, error);
    if (status == WG_OK && !decode_key(wg_buffer_text(&text), key))
        status =
            wg_fail(error, WG_INVALID, "%s must hold a key of 32 to 64 hexadecimal digits", path);
    wg_secret_free(&text);
    return status == WG_NOT_FOUND ? WG_IO : status;
}

wg_status_t wg_dtls_open(wg_host_opener_t *opener, const wg_opening_t *opening, wg_carrier_t **out,
                         wg_error_t *error)
{
    static const wg_carrier_ops_t OPS = {.send = send_payload, .destroy = destroy};
    static const wg_carrier_events_t EVENTS = {on_changed, on_datagram};
    const wg_link_spec_t *spec = opening->spec;
    wg_carrier_t *inner;
    wg_buffer_t key = {0};
    wg_status_t status = read_key(spec->dtls_key_file, &key, error);
    if (status == WG_OK && (status = wg_udp_open(opener, opening, &inner, error)) == WG_OK) {
        dtls_carrier_t *self = WG_NEW(dtls_carrier_t);
        *self = (dtls_carrier_t){{.ops = &OPS, .datagrams = true, .mtu = spec->mtu},
                                 inner,
                                 &opener->poller->loop,
                                 opening->label};
        inner->events = &EVENTS;
        inner->context = self;
        self->dtls = wg_dtls_create(
            self->loop,
            &(wg_dtls_spec_t){!*spec->remote, wg_buffer_bytes(&key), wg_text(spec->dtls_identity),
                              WG_MAX(spec->mtu + WG_DTLS_OVERHEAD_BYTES, WG_DTLS_MIN_MTU), on_send,
                              on_established, on_payload, on_refused, self});
        *out = &self->carrier;
    }
    wg_secret_free(&key);
    return status;
}
