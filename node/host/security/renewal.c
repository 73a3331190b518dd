/* A node renews its certificate, with a new key, once half of its time has passed. */
#include <sys/stat.h>
#include <time.h>

#include "core/base/text.h"
#include "node/host/security/authority.h"
#include "node/host/security/enrolment.h"
#include "node/host/security/trust_state.h"

enum { CHECK_SECONDS = 3600, FIRST_RETRY_SECONDS = 2, RETRY_SECONDS = 600, WAITING_MAX = 16 };

static void finish(wg_trust_t *trust, const wg_error_t *error)
{
    trust->renewal.call = NULL;
    mbedtls_pk_free(&trust->renewal.key);
    while (trust->renewal.waiting.count) {
        wg_request_t *request = trust->renewal.waiting.items[--trust->renewal.waiting.count];
        if (error)
            wg_request_fail(request, error);
        else
            wg_request_reply(request, (wg_bytes_t){0});
    }
}

static void on_certified(void *context, const wg_error_t *failure, wg_bytes_t body)
{
    wg_trust_t *trust = context;
    wg_error_t error = failure ? *failure : (wg_error_t){0};
    wg_digest_t authority = wg_certificate_digest(&trust->credentials->authority_certificate);
    if (failure ||
        wg_credentials_store(trust->data, &authority, &trust->renewal.key, body, &error) != WG_OK ||
        wg_trust_refresh(trust, &error) != WG_OK) {
        wg_error_wrap(&error, error.status, "cannot renew the certificate at node %s",
                      trust->credentials->roll.roll->authority_node);
        wg_log(trust->loop, WG_LOG_WARNING, "%s", error.message);
        finish(trust, &error);
        return;
    }
    wg_log(trust->loop, WG_LOG_INFO, "renewed this node's certificate");
    finish(trust, NULL);
}

static void renew(wg_trust_t *trust)
{
    if (trust->renewal.call)
        return;
    wg_buffer_t body = {0};
    mbedtls_pk_init(&trust->renewal.key);
    wg_key_generate(&trust->renewal.key);
    wg_application_pack(&trust->renewal.key, (wg_bytes_t){0}, &body);
    trust->renewal.call =
        wg_channel_call(wg_mesh_channel(trust->mesh, trust->credentials->roll.roll->authority_node,
                                        WG_LANE_CONTROL),
                        &(wg_call_spec_t){WG_CERTIFY_CALL, wg_buffer_bytes(&body), WG_SECONDS(20),
                                          on_certified, trust});
    wg_buffer_free(&body);
}

static void check(void *context)
{
    wg_trust_t *trust = context;
    int64_t now = time(NULL), expires = trust->credentials->subject.expires;
    /* Certificates begin in 1970, so it is the file that tells when this one came. */
    struct stat file = {0};
    stat(wg_credentials_path(trust->data, "identity.pem").text, &file);
    int64_t due = expires - (expires - WG_MIN(file.st_mtime, now)) / 2;
    if (expires != WG_NO_EXPIRY && now >= expires)
        wg_log(trust->loop, WG_LOG_ERROR,
               "this node's certificate has expired, by its clock; enrol it with a new token");
    if (expires != WG_NO_EXPIRY && now >= due)
        renew(trust);
    /* The first retries come soon: a node that has just started may be about to meet the founder,
     * and may never run for long. */
    int64_t retry = WG_MAX(2 * trust->renewal.retry_seconds, FIRST_RETRY_SECONDS);
    retry = trust->renewal.retry_seconds = now < due ? 0 : WG_MIN(retry, RETRY_SECONDS);
    int64_t wait = now < due       ? WG_MIN(due - now, CHECK_SECONDS)
                   : now < expires ? WG_MIN((expires - now) / 8 + 1, retry)
                                   : CHECK_SECONDS;
    wg_task_after(&trust->renewal.check, WG_SECONDS(wait));
}

static void on_renew(void *context, wg_request_t *request)
{
    wg_trust_t *trust = context;
    wg_error_t error;
    if (wg_mesh_check(trust->mesh, &request->caller, WG_MAY_ADMINISTER, NULL, &error) != WG_OK) {
        wg_request_fail(request, &error);
    } else if (trust->renewal.waiting.count >= WAITING_MAX) {
        wg_request_fail(request, &(wg_error_t){WG_LIMIT, "a renewal is already under way"});
    } else {
        WG_PUSH(trust->renewal.waiting, request);
        renew(trust);
    }
}

static wg_status_t certify(wg_trust_t *trust, const wg_request_t *request, wg_buffer_t *answer,
                           wg_error_t *error)
{
    const wg_identity_t *identity = &request->caller.identity;
    bool itself = identity->kind == WG_PEER_LOCAL && identity->uid == WG_IN_PROCESS_UID;
    const char *holder = itself ? trust->mesh->node : identity->name;
    char name[WG_NAME_SIZE];
    if (!holder[0])
        return wg_fail(error, WG_DENIED, "only the holder of a certificate can renew it");
    if (!wg_limiter_allows(&trust->limiter, wg_text(holder), 1, trust->loop->now_ns))
        return wg_fail(error, WG_LIMIT, "%s renews too often", holder);
    WG_TRY(wg_authority_certify(trust->data, holder, request->body, name, answer, error));
    wg_trust_record(trust, WG_LOG_INFO, "certified", name, "it has renewed its certificate");
    return WG_OK;
}

static void on_certify(void *context, wg_request_t *request)
{
    wg_buffer_t answer = {0};
    wg_error_t error;
    if (certify(context, request, &answer, &error) == WG_OK)
        wg_request_reply(request, wg_buffer_bytes(&answer));
    else
        wg_request_fail(request, &error);
    wg_secret_free(&answer);
}

void wg_renewal_start(wg_trust_t *trust)
{
    mbedtls_pk_init(&trust->renewal.key);
    wg_mesh_serve(trust->mesh, &(wg_handler_t){WG_CERTIFY_CALL, on_certify, trust, true});
    wg_mesh_serve(trust->mesh, &(wg_handler_t){WG_RENEW_CALL, on_renew, trust, true});
    wg_task_init(&trust->renewal.check, trust->loop, check, trust);
    wg_task_after(&trust->renewal.check, WG_SECONDS(2)); /* Time to meet the founder. */
}

void wg_renewal_stop(wg_trust_t *trust)
{
    wg_call_cancel(trust->renewal.call);
    finish(trust, &(wg_error_t){WG_UNAVAILABLE, "the node is stopping"});
    free(trust->renewal.waiting.items);
    wg_task_cancel(&trust->renewal.check);
    wg_mesh_withdraw(trust->mesh, WG_CERTIFY_CALL);
    wg_mesh_withdraw(trust->mesh, WG_RENEW_CALL);
}
