#include "node/host/security/enrolment.h"

#include <unistd.h>

#include "core/base/varint.h"
#include "links/host/sockets.h"
#include "links/splice.h"
#include "node/host/load.h"
#include "proto/message.h"

#define ANSWER_NS WG_SECONDS(30)
enum { LENGTH_BYTES = 4, TOKEN_MAX_BYTES = 4096 };

wg_status_t wg_token_find(const wg_arguments_t *arguments, const char *given, wg_token_t *token,
                          wg_error_t *error)
{
    *token = (wg_token_t){0};
    const char *file = wg_option(arguments, "token-file"), *inherited = getenv("WIREGRAPH_TOKEN");
    if (given && file)
        return wg_fail(error, WG_INVALID, "give the token or --token-file, not both");
    if (!given && !file && inherited && *inherited)
        given = inherited;
    if (!file)
        return given ? wg_token_parse(wg_text(given), token, error) : WG_OK;
    wg_buffer_t text = {0};
    wg_status_t status = wg_file_load(file, TOKEN_MAX_BYTES, &text, error);
    if (status == WG_OK)
        status = wg_token_parse(wg_buffer_bytes(&text), token, error);
    wg_secret_free(&text);
    return status;
}

void wg_application_pack(mbedtls_pk_context *key, wg_bytes_t secret, wg_buffer_t *out)
{
    wg_buffer_t der = {0};
    wg_key_write_public(key, &der);
    Wiregraph__V1__Application application = WIREGRAPH__V1__APPLICATION__INIT;
    application.secret = wg_binary(secret);
    application.public_key = wg_binary(wg_buffer_bytes(&der));
    wg_pack(&application, out);
    wg_buffer_free(&der);
}

typedef struct {
    wg_buffer_t *answer;
    wg_error_t result;
    bool done;
} exchange_t;

static void on_closed(void *context, const char *reason)
{
    exchange_t *exchange = context;
    if (!exchange->done)
        wg_fail(&exchange->result, WG_UNAVAILABLE, "%s", reason);
    exchange->done = true;
}

static void on_received(void *context, wg_bytes_t bytes)
{
    exchange_t *exchange = context;
    wg_buffer_t *answer = exchange->answer;
    if (answer->size > WG_ENROLMENT_MAX_BYTES)
        on_closed(exchange, "the answer is too long");
    if (exchange->done)
        return;
    wg_buffer_append(answer, bytes.data, bytes.size);
    exchange->done = answer->size >= LENGTH_BYTES &&
                     answer->size - LENGTH_BYTES >= wg_le_load(answer->data, LENGTH_BYTES);
    if (exchange->done)
        wg_buffer_consume(answer, LENGTH_BYTES);
}

static void on_drained(void *context)
{
    (void)context;
}

static wg_status_t ask(const char *address, const wg_token_t *token, wg_bytes_t request,
                       wg_buffer_t *answer, wg_error_t *error)
{
    static const wg_pipe_events_t events = {on_received, on_drained, on_closed};
    wg_poller_t poller;
    WG_TRY(wg_poller_init(&poller, error));
    wg_tls_t *tls = wg_tls_create(&poller.loop, &(wg_tls_spec_t){0});
    wg_pipe_t *pipe = wg_tls_wrap_to_enrol(tls, wg_tcp_dial(&poller, address), &token->authority);
    exchange_t exchange = {answer};
    answer->size = 0;
    pipe->events = &events;
    pipe->context = &exchange;
    uint8_t length[LENGTH_BYTES];
    wg_le_store(length, request.size, LENGTH_BYTES);
    wg_pipe_write_copy(pipe, WG_KEY(length));
    wg_pipe_write_copy(pipe, request);
    for (int64_t until_ns = wg_monotonic_ns() + ANSWER_NS; !exchange.done;) {
        wg_poller_step(&poller, until_ns);
        if (poller.loop.now_ns >= until_ns)
            on_closed(&exchange, "there was no answer");
    }
    pipe->ops->destroy(pipe);
    wg_tls_destroy(tls);
    wg_poller_clear(&poller);
    if (exchange.result.status)
        return wg_fail(error, WG_UNAVAILABLE,
                       "cannot enrol at %s: %s; the mesh's founder must be running there, or at an "
                       "address given with --join",
                       address, exchange.result.message);
    return WG_OK;
}

/* Kept until the enrolment has succeeded, so that it can be repeated if the answer is lost. */
static wg_status_t pending_key(const char *data, mbedtls_pk_context *key, wg_error_t *error)
{
    wg_path_t path = wg_credentials_path(data, "pending.key");
    wg_buffer_t pem = {0};
    wg_status_t status = wg_secret_read(path.text, &pem, error);
    if (status == WG_OK) {
        status = wg_key_parse(key, wg_buffer_text(&pem), error);
    } else if (status == WG_NOT_FOUND) {
        wg_key_generate(key);
        wg_key_write(key, &pem);
        status = wg_folder_make(wg_path(data, "credentials").text, error);
        if (status == WG_OK)
            status = wg_file_replace(path.text, wg_buffer_bytes(&pem), 0600, error);
    }
    wg_secret_free(&pem);
    return status;
}

/* New credentials may replace only those of the same holder in the same mesh. */
static wg_status_t check_present(const char *data, const wg_token_t *token, wg_error_t *error)
{
    wg_credentials_t present;
    wg_status_t status = wg_credentials_load(data, &present, error);
    if (status == WG_OK) {
        wg_digest_t authority = wg_certificate_digest(&present.authority_certificate);
        if (!wg_bytes_equal(WG_KEY(authority), WG_KEY(token->authority)))
            status = wg_fail(error, WG_CONFLICT,
                             "%s has credentials of another mesh; use another --data", data);
        else if (strcmp(present.subject.name, token->name) != 0)
            status = wg_fail(error, WG_CONFLICT,
                             "%s has the credentials of %s, and the token is for %s; use another "
                             "--data",
                             data, present.subject.name, token->name);
    }
    wg_credentials_clear(&present);
    return status == WG_NOT_FOUND || status == WG_DAMAGED ? WG_OK : status;
}

static bool is_enrolled(const char *data, const wg_digest_t *receipt)
{
    wg_buffer_t kept = {0};
    bool same = wg_credentials_exist(data) &&
                wg_file_read(wg_credentials_path(data, "receipt").text, sizeof *receipt, &kept,
                             NULL) == WG_OK &&
                wg_bytes_equal(wg_buffer_bytes(&kept), WG_KEY(*receipt));
    wg_buffer_free(&kept);
    return same;
}

wg_status_t wg_enrol(const char *data, const wg_token_t *token, const char *const *addresses,
                     wg_error_t *error)
{
    wg_crypto_start();
    wg_digest_t receipt = wg_sha256(WG_KEY(token->secret));
    if (is_enrolled(data, &receipt))
        return WG_OK;
    WG_TRY(check_present(data, token, error));
    if (!*addresses)
        return wg_fail(error, WG_INVALID,
                       "the token does not say where the founder listens; add --join HOST:PORT");
    mbedtls_pk_context key;
    mbedtls_pk_init(&key);
    wg_buffer_t request = {0}, answer = {0};
    wg_status_t status = pending_key(data, &key, error);
    if (status == WG_OK) {
        wg_application_pack(&key, WG_KEY(token->secret), &request);
        /* The first address is the likeliest, so its failure is the one to report. */
        status = ask(*addresses, token, wg_buffer_bytes(&request), &answer, error);
        while (status != WG_OK && *++addresses)
            status = ask(*addresses, token, wg_buffer_bytes(&request), &answer, NULL);
    }
    if (status == WG_OK)
        status =
            wg_credentials_store(data, &token->authority, &key, wg_buffer_bytes(&answer), error);
    if (status == WG_OK)
        status = wg_file_replace(wg_credentials_path(data, "receipt").text, WG_KEY(receipt), 0600,
                                 error);
    if (status == WG_OK)
        unlink(wg_credentials_path(data, "pending.key").text);
    wg_secret_free(&request);
    wg_secret_free(&answer);
    mbedtls_pk_free(&key);
    return status;
}
