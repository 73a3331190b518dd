/* Two nodes trade rolls and both keep the newer. A node does so with others when its own changes,
 * with one whose gossip it cannot read, and now and then with any. Each enforces a roll before it
 * passes it on, so a revoked node never gets the key that came with its revocation. */
#include "core/base/text.h"
#include "node/host/security/trust_state.h"
#include "proto/message.h"

#define COMPARE_NS WG_SECONDS(60)
enum { FANOUT = 8, CALLS_MAX = 64 };

typedef struct {
    wg_link_t link;
    wg_trust_t *trust;
    wg_call_t *call;
} trade_t;

static void announce(wg_trust_t *trust)
{
    const Wiregraph__V1__Roll *roll = trust->credentials->roll.roll;
    if (roll->n_revocations)
        wg_trust_record(trust, WG_LOG_INFO, "revoked",
                        roll->revocations[roll->n_revocations - 1]->name,
                        "its connections are cut, and gossip has a new key");
}

static void consider(wg_trust_t *trust, wg_bytes_t bytes)
{
    wg_credentials_t *credentials = trust->credentials;
    wg_roll_t offered;
    wg_error_t error;
    wg_buffer_t own = {0};
    wg_pack(credentials->roll.signed_roll, &own);
    bool same = wg_bytes_equal(bytes, wg_buffer_bytes(&own));
    wg_secret_free(&own);
    if (same || wg_roll_parse(bytes, &credentials->authority_certificate, &offered, NULL) != WG_OK)
        return;
    if (offered.roll->version <= credentials->roll.roll->version ||
        !offered.signed_roll->keys.len) {
        wg_roll_clear(&offered);
        return;
    }
    wg_roll_clear(&credentials->roll);
    credentials->roll = offered;
    if (wg_roll_store(trust->data, offered.signed_roll, &error) != WG_OK)
        wg_log(trust->loop, WG_LOG_ERROR, "a restart would forget a revocation: %s", error.message);
    wg_trust_enforce(trust);
}

static void on_traded(void *context, const wg_error_t *error, wg_bytes_t body)
{
    trade_t *trade = context;
    wg_trust_t *trust = trade->trust;
    wg_list_remove(&trade->link);
    free(trade);
    if (!error)
        consider(trust, body);
}

static void trade_with(wg_trust_t *trust, wg_channel_t *channel)
{
    if (trust->roll.calls.count >= CALLS_MAX)
        return;
    trade_t *trade = WG_NEW(trade_t);
    trade->trust = trust;
    wg_list_append(&trust->roll.calls, &trade->link);
    wg_buffer_t body = {0};
    wg_pack(trust->credentials->roll.signed_roll, &body);
    trade->call = wg_channel_call(channel, &(wg_call_spec_t){WG_ROLL_CALL, wg_buffer_bytes(&body),
                                                             WG_SECONDS(30), on_traded, trade});
    wg_secret_free(&body);
}

static void trade_with_some(wg_trust_t *trust, size_t wanted, bool relayed_too)
{
    wg_mesh_t *mesh = trust->mesh;
    size_t count = wg_membership_count(mesh->membership), first = wg_random(trust->loop) % count;
    for (size_t i = 0; i < count; i++) {
        const wg_member_t *member = wg_membership_at(mesh->membership, (first + i) % count);
        bool relayed = relayed_too && strcmp(member->via, mesh->node) == 0;
        if (!wg_member_present(member) || strcmp(member->name, mesh->node) == 0 ||
            (!wanted && !relayed))
            continue;
        wanted -= !relayed;
        trade_with(trust, wg_mesh_channel(mesh, member->name, WG_LANE_CONTROL));
    }
}

void wg_revocation_spread(wg_trust_t *trust)
{
    announce(trust);
    /* A node that only dials out sends no gossip by which to notice that it is behind. */
    trade_with_some(trust, FANOUT, true);
}

void wg_revocation_suspect(wg_trust_t *trust, const char *address)
{
    const wg_membership_t *membership = trust->mesh->membership;
    if (!wg_limiter_allows(&trust->limiter, wg_text("another key"), 2, trust->loop->now_ns))
        return;
    /* The claim is unproven, so it must not send this node to dial a stranger. */
    for (size_t i = 0; i < wg_membership_count(membership); i++) {
        if (strcmp(wg_membership_at(membership, i)->address, address) == 0) {
            trade_with(trust, wg_mesh_channel_at(trust->mesh, address));
            return;
        }
    }
    trade_with_some(trust, 1, false);
}

static void compare(void *context)
{
    wg_trust_t *trust = context;
    wg_error_t error;
    /* In case `revoke` could not reach this node. */
    if (trust->credentials->subject.kind == WG_HOLDER_FOUNDER &&
        wg_trust_refresh(trust, &error) != WG_OK)
        wg_log(trust->loop, WG_LOG_WARNING, "%s", error.message);
    trade_with_some(trust, 1, false);
    wg_task_after(&trust->roll.compare, COMPARE_NS);
}

/* A node that has been away catches up from the first that it meets, or from its new relay. */
static void on_member(void *context, const wg_member_t *member)
{
    wg_trust_t *trust = context;
    bool self = strcmp(member->name, trust->mesh->node) == 0;
    if (self ? member->via[0] : member->state == WG_MEMBER_ALIVE && !trust->roll.has_met) {
        trust->roll.has_met = true;
        wg_task_after(&trust->roll.compare, 0);
    }
}

static void on_trade(void *context, wg_request_t *request)
{
    wg_trust_t *trust = context;
    consider(trust, request->body);
    wg_request_reply_message(request, trust->credentials->roll.signed_roll);
}

static void on_refresh(void *context, wg_request_t *request)
{
    wg_trust_t *trust = context;
    wg_error_t error;
    if (wg_mesh_check(trust->mesh, &request->caller, WG_MAY_ADMINISTER, NULL, &error) == WG_OK &&
        wg_trust_refresh(trust, &error) == WG_OK)
        wg_request_reply(request, (wg_bytes_t){0});
    else
        wg_request_fail(request, &error);
}

void wg_revocation_start(wg_trust_t *trust)
{
    wg_mesh_serve(trust->mesh, &(wg_handler_t){WG_ROLL_CALL, on_trade, trust});
    wg_mesh_serve(trust->mesh, &(wg_handler_t){WG_REFRESH_CALL, on_refresh, trust, true});
    wg_task_init(&trust->roll.compare, trust->loop, compare, trust);
    wg_task_after(&trust->roll.compare, COMPARE_NS);
    trust->roll.watch = (wg_member_watch_t){.changed = on_member, .context = trust};
    wg_membership_watch(trust->mesh->membership, &trust->roll.watch);
}

void wg_revocation_stop(wg_trust_t *trust)
{
    wg_mesh_withdraw(trust->mesh, WG_ROLL_CALL);
    wg_mesh_withdraw(trust->mesh, WG_REFRESH_CALL);
    wg_task_cancel(&trust->roll.compare);
    wg_list_remove(&trust->roll.watch.link);
    WG_LIST_EACH (trade_t, trade, &trust->roll.calls, link) {
        wg_call_cancel(trade->call);
        wg_list_remove(&trade->link);
        free(trade);
    }
}
