/* What became of a write request. */
#pragma once

#include "core/schema/schema.h"

/* The numbers are stored. */
typedef enum {
    WG_OUTCOME_ACCEPTED = 1, /* Not final. */
    WG_OUTCOME_APPLIED,
    WG_OUTCOME_SENT, /* Fire and forget. */
    WG_OUTCOME_SUPERSEDED,
    WG_OUTCOME_EXPIRED,     /* Never sent. */
    WG_OUTCOME_UNCONFIRMED, /* Sent, and may have been applied. */
    WG_OUTCOME_CONFLICT,
    WG_OUTCOME_REJECTED,
} wg_outcome_t;

/* By number, ending with NULL. */
extern const char *const wg_outcome_names[];

/* A record of the `ack` route: the WriteAck of policy.proto. */
typedef struct {
    wg_bytes_t key;
    wg_outcome_t outcome;
    uint64_t version;
    wg_bytes_t detail;
} wg_write_ack_t;

/* The caller releases it. */
wg_schema_t *wg_write_ack_schema(void);
void wg_write_ack_encode(const wg_write_ack_t *ack, wg_buffer_t *out);
/* Borrows from `payload`. False if it is no ack. */
bool wg_write_ack_decode(wg_bytes_t payload, wg_write_ack_t *ack);

/* Another route of the same binding. */
static inline wg_route_t wg_route_with(wg_route_t route, wg_variant_t variant)
{
    route.variant = variant;
    return route;
}
