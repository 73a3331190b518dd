#include "node/host/security/authority.h"
#include "node/host/security/trust_state.h"
#include "proto/message.h"

void wg_trust_record(wg_trust_t *trust, wg_log_level_t level, const char *what, const char *who,
                     const char *detail)
{
    /* One who keeps trying must not fill the log. */
    if (level < WG_LOG_WARNING ||
        wg_limiter_allows(&trust->limiter, wg_text(who), 1, trust->loop->now_ns))
        wg_log(trust->loop, level, "%s %s: %s", what, who, detail);
    if (trust->mesh)
        wg_mesh_event(trust->mesh, &(wg_event_t){"audit", what, NULL, who, detail});
}

static bool is_revoked(void *context, const wg_subject_t *subject)
{
    return wg_roll_revokes(&((wg_trust_t *)context)->credentials->roll, subject);
}

static void on_refused(void *context, const char *address, const char *reason)
{
    wg_trust_t *trust = context;
    ++*wg_counter(trust->loop, "handshakes_refused_total");
    wg_trust_record(trust, WG_LOG_WARNING, "refused", address, reason);
}

static void on_enrol(void *context, const char *address, wg_bytes_t request, wg_buffer_t *reply)
{
    wg_trust_t *trust = context;
    char name[WG_NAME_SIZE];
    wg_error_t error;
    wg_status_t status = wg_authority_certify(trust->data, NULL, request, name, reply, &error);
    if (status == WG_OK) {
        wg_trust_record(trust, WG_LOG_INFO, "enrolled", name, address);
        return;
    }
    ++*wg_counter(trust->loop, "enrolments_refused_total");
    wg_trust_record(trust, WG_LOG_WARNING, "refused", address, error.message);
    Wiregraph__V1__Certification refusal = WIREGRAPH__V1__CERTIFICATION__INIT;
    refusal.refusal = status == WG_DENIED || status == WG_INVALID
                          ? error.message
                          : "the founder cannot issue certificates at present; see its log";
    wg_pack(&refusal, reply);
}

static wg_pipe_t *dial(wg_net_t *net, const char *address)
{
    wg_net_t *plain = ((wg_trust_t *)net)->plain;
    return plain->dial(plain, address);
}

static void send_sealed(void *context, const char *address, wg_bytes_t datagram)
{
    wg_net_t *plain = ((wg_trust_t *)context)->plain;
    plain->send_datagram(plain, address, datagram);
}

static void send_datagram(wg_net_t *net, const char *address, wg_bytes_t bytes)
{
    wg_seal_send(((wg_trust_t *)net)->seal, address, bytes);
}

static wg_pipe_t *secure(wg_net_t *net, wg_pipe_t *pipe, bool dialled, const char *node)
{
    return wg_tls_wrap(((wg_trust_t *)net)->tls, pipe, dialled, node);
}

void wg_trust_datagram(wg_trust_t *trust, const char *from, wg_bytes_t datagram)
{
    static const char *const CAUSES[] = {[WG_SEAL_FORGED] = "forged",
                                         [WG_SEAL_REPLAYED] = "replayed",
                                         [WG_SEAL_OTHER_KEY] = "other_key"};
    wg_bytes_t payload;
    wg_seal_result_t result = wg_seal_open(trust->seal, from, datagram, &payload);
    if (result == WG_SEAL_OPENED)
        wg_mesh_datagram(trust->mesh, from, payload);
    else if (result != WG_SEAL_HANDLED)
        ++*wg_counter(trust->loop, "datagrams_refused_total{cause=\"%s\"}", CAUSES[result]);
    if (result == WG_SEAL_OTHER_KEY)
        wg_revocation_suspect(trust, from);
}

void wg_trust_enforce(wg_trust_t *trust)
{
    const wg_roll_t *roll = &trust->credentials->roll;
    wg_seal_destroy(trust->seal);
    trust->seal = wg_seal_create(
        roll->roll->version, roll->signed_roll->keys.data + WG_GOSSIP_KEY_AT, send_sealed, trust);
    wg_tls_review(trust->tls);
    if (trust->mesh)
        wg_revocation_spread(trust);
}

static void free_credentials(wg_credentials_t *credentials)
{
    if (credentials)
        wg_credentials_clear(credentials);
    free(credentials);
}

static wg_status_t adopt(wg_trust_t *trust, wg_credentials_t *fresh, wg_error_t *error)
{
    WG_TRY(wg_credentials_load(trust->data, fresh, error));
    if (fresh->subject.kind == WG_HOLDER_CLIENT || !fresh->roll.signed_roll->keys.len)
        return wg_fail(error, WG_INVALID,
                       "%s has the credentials of the client %s, which cannot run a node",
                       trust->data, fresh->subject.name);
    if (!trust->tls)
        trust->tls = wg_tls_create(
            trust->loop,
            &(wg_tls_spec_t){is_revoked, on_refused,
                             fresh->subject.kind == WG_HOLDER_FOUNDER ? on_enrol : NULL, trust});
    return wg_tls_use(trust->tls, wg_buffer_text(&fresh->authority),
                      wg_buffer_text(&fresh->identity), error);
}

wg_status_t wg_trust_refresh(wg_trust_t *trust, wg_error_t *error)
{
    wg_credentials_t *fresh = WG_NEW(wg_credentials_t), *old = trust->credentials;
    wg_status_t status = adopt(trust, fresh, error);
    if (status != WG_OK) {
        free_credentials(fresh);
        return status;
    }
    trust->credentials = fresh;
    if (!old || fresh->roll.roll->version > old->roll.roll->version) {
        wg_trust_enforce(trust);
    } else {
        /* A roll that could not be written is still in force. */
        wg_roll_t stored = fresh->roll;
        fresh->roll = old->roll;
        old->roll = stored;
    }
    free_credentials(old);
    return WG_OK;
}

wg_status_t wg_trust_open(wg_loop_t *loop, const char *data, wg_net_t *plain, wg_trust_t **out,
                          wg_error_t *error)
{
    wg_trust_t *trust = WG_NEW(wg_trust_t);
    *trust = (wg_trust_t){{dial, send_datagram, secure}, plain, loop, .data = data};
    wg_status_t status = wg_trust_refresh(trust, error);
    if (status == WG_OK)
        *out = trust;
    else
        wg_trust_close(trust);
    return status;
}

void wg_trust_close(wg_trust_t *trust)
{
    if (!trust)
        return;
    wg_tls_destroy(trust->tls);
    wg_seal_destroy(trust->seal);
    wg_limiter_clear(&trust->limiter);
    free_credentials(trust->credentials);
    free(trust);
}

wg_net_t *wg_trust_net(wg_trust_t *trust)
{
    return &trust->net;
}

const wg_credentials_t *wg_trust_credentials(const wg_trust_t *trust)
{
    return trust->credentials;
}

void wg_trust_attach(wg_trust_t *trust, wg_mesh_t *mesh)
{
    trust->mesh = mesh;
    wg_revocation_start(trust);
    wg_renewal_start(trust);
    wg_error_t error;
    if (trust->credentials->subject.kind == WG_HOLDER_FOUNDER &&
        wg_file_replace(wg_credentials_path(trust->data, "address").text, wg_text(mesh->address),
                        0600, &error) != WG_OK)
        wg_log(trust->loop, WG_LOG_WARNING, "tokens may lack this node's address: %s",
               error.message);
}

void wg_trust_detach(wg_trust_t *trust)
{
    if (!trust || !trust->mesh)
        return;
    wg_renewal_stop(trust);
    wg_revocation_stop(trust);
    trust->mesh = NULL;
}
