/* How a scatter knows whether a part on another node has got all that was cut for it. The conduit
 * that writes a spool notes a backlog with its records. The one that carries them away calls
 * "scatter.receipt" once they are safe, with the spool's route id and its place there, as varints.
 * A receipt for the spool's very end clears the note. One that is lost costs at most a gap record
 * too many. */
#pragma once

#include "node/primitives/conduit.h"

#define WG_RECEIPT_SERVICE "scatter.receipt"

typedef struct wg_receipts wg_receipts_t;

/* For a conduit that reads a spool, which it borrows. */
wg_receipts_t *wg_receipts_create(const wg_conduit_t *carrier);
/* The carrier has moved on. */
void wg_receipts_owe(wg_receipts_t *receipts);
/* Accepts NULL. */
void wg_receipts_destroy(wg_receipts_t *receipts);

/* Gives a call's body to a conduit, which ignores it unless it writes that spool. */
void wg_receipt_take(wg_conduit_t *conduit, wg_bytes_t body);
