#include "links/credit.h"

void wg_credit_use(wg_credit_t *credit, const wg_batch_t *batch)
{
    credit->used_records += batch->gap.cause ? 1 : batch->count;
    credit->used_bytes += wg_batch_cost(batch);
}

void wg_credit_accept(wg_credit_t *credit, const Wiregraph__V1__Credit *grant)
{
    credit->granted_records = WG_MAX(credit->granted_records, grant->records);
    credit->granted_bytes = WG_MAX(credit->granted_bytes, grant->bytes);
}

wg_status_t wg_credit_receive(wg_credit_t *credit, wg_batch_context_t *context, wg_bytes_t message,
                              wg_blob_t *blob, wg_batch_t **out, wg_error_t *error)
{
    if (!wg_credit_left(credit))
        return wg_fail(error, WG_LIMIT, "a batch was sent without credit");
    WG_TRY(wg_batch_decode(context, message, blob, out, error));
    wg_credit_use(credit, *out);
    return WG_OK;
}

bool wg_credit_refill(wg_credit_t *credit, size_t held_bytes, int64_t now_ns)
{
    uint64_t window = WG_MAX(credit->window_bytes, WG_WINDOW_FIRST_BYTES);
    if (held_bytes >= window)
        return false;
    bool bytes_due = credit->used_bytes + window - held_bytes >= credit->granted_bytes + window / 2;
    bool records_due = credit->used_records + WG_WINDOW_RECORDS / 2 >= credit->granted_records;
    bool overdue = !wg_credit_left(credit) && now_ns - credit->granted_ns >= WG_MS(100);
    if (!bytes_due && !records_due && !overdue)
        return false;
    bool grows = credit->window_bytes && !overdue;
    credit->window_bytes = grows ? WG_MIN(window * 2, WG_WINDOW_MAX_BYTES) : window;
    credit->granted_ns = now_ns;
    credit->granted_bytes =
        WG_MAX(credit->granted_bytes, credit->used_bytes + credit->window_bytes - held_bytes);
    credit->granted_records = credit->used_records + WG_WINDOW_RECORDS;
    return true;
}

void wg_credit_send(const wg_credit_t *credit, wg_session_t *session, uint64_t stream,
                    wg_cursor_t stored)
{
    Wiregraph__V1__Credit grant = WIREGRAPH__V1__CREDIT__INIT;
    grant.stream = stream;
    grant.records = credit->granted_records;
    grant.bytes = credit->granted_bytes;
    grant.stored_epoch = stored.epoch;
    grant.stored_offset = stored.offset;
    wg_session_send(session, WG_FRAME(CREDIT, credit, &grant));
}
