/* What trust.c, revocation.c and renewal.c share. */
#pragma once

#include "links/limiter.h"
#include "mesh/calls.h"
#include "mesh/membership.h"
#include "node/host/security/trust.h"

struct wg_trust {
    wg_net_t net;
    wg_net_t *plain;
    wg_loop_t *loop;
    wg_mesh_t *mesh;
    const char *data;
    wg_credentials_t *credentials;
    wg_tls_t *tls;
    wg_seal_t *seal;
    wg_limiter_t limiter;

    struct {
        wg_task_t compare;
        wg_member_watch_t watch;
        wg_list_t calls;
        bool has_met;
    } roll;
    struct {
        wg_task_t check;
        int64_t retry_seconds; /* Doubles while a renewal is due. */
        wg_call_t *call;
        mbedtls_pk_context key;
        WG_VECTOR(wg_request_t *) waiting;
    } renewal;
};

/* Reads the credentials again and puts them to use; on failure the old ones stay. */
WG_NODISCARD wg_status_t wg_trust_refresh(wg_trust_t *trust, wg_error_t *error);
/* Puts the roll of `credentials` to use. */
void wg_trust_enforce(wg_trust_t *trust);
/* Logs and audits something that concerns credentials. */
void wg_trust_record(wg_trust_t *trust, wg_log_level_t level, const char *what, const char *who,
                     const char *detail);

void wg_revocation_start(wg_trust_t *trust);
void wg_revocation_stop(wg_trust_t *trust);
/* Tells other nodes of a roll that is new here. */
void wg_revocation_spread(wg_trust_t *trust);
/* A datagram from there claims another version of the roll. */
void wg_revocation_suspect(wg_trust_t *trust, const char *address);

void wg_renewal_start(wg_trust_t *trust);
void wg_renewal_stop(wg_trust_t *trust);
