/* The credits of one stream in one session, as each end counts them. Zero is a new stream. */
#pragma once

#include "links/session.h"

enum {
    /* The window starts small, for those who want one record, and doubles with each grant. */
    WG_WINDOW_FIRST_BYTES = 128 << 10,
    WG_WINDOW_MAX_BYTES = 4 << 20,
    WG_WINDOW_RECORDS = 1 << 20,
};

typedef struct {
    uint64_t granted_records, granted_bytes;
    uint64_t used_records, used_bytes;
    uint64_t window_bytes; /* The receiver's, as is the time of the last grant. */
    int64_t granted_ns;
} wg_credit_t;

/* Whether another batch may begin. */
static inline bool wg_credit_left(const wg_credit_t *credit)
{
    return credit->used_records < credit->granted_records &&
           credit->used_bytes < credit->granted_bytes;
}

void wg_credit_use(wg_credit_t *credit, const wg_batch_t *batch);

/* For the sender. */
void wg_credit_accept(wg_credit_t *credit, const Wiregraph__V1__Credit *grant);

/* For the receiver: decodes a batch and counts it, refusing one sent without credit. */
WG_NODISCARD wg_status_t wg_credit_receive(wg_credit_t *credit, wg_batch_context_t *context,
                                           wg_bytes_t message, wg_blob_t *blob, wg_batch_t **out,
                                           wg_error_t *error);
/* For the receiver, which still holds `held_bytes`: raises the grant, and is true, if that is
 * worth a frame. A slow receiver grants a little now and then, to show that it has not stalled. */
bool wg_credit_refill(wg_credit_t *credit, size_t held_bytes, int64_t now_ns);
/* `stored` is for a copy; otherwise zero. */
void wg_credit_send(const wg_credit_t *credit, wg_session_t *session, uint64_t stream,
                    wg_cursor_t stored);
