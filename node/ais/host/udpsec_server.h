/* The sessions of one UDPSEC listener. It does no I/O itself. */
#pragma once

#include "node/ais/host/udpsec.h"

typedef struct wg_udpsec_server wg_udpsec_server_t;

typedef struct {
    const char *dropped; /* One word for why, or NULL. */
    const char *ended;   /* One word if it made the server end a session. */
    wg_bytes_t reply;    /* For the sender; may be empty. */
    const char *station; /* Set with a payload for the mixer. */
    wg_bytes_t payload;
} wg_udpsec_outcome_t;

/* Borrows the plan. */
WG_NODISCARD wg_status_t wg_udpsec_server_create(const wg_ais_input_plan_t *plan,
                                                 wg_udpsec_server_t **out, wg_error_t *error);
/* Accepts NULL. */
void wg_udpsec_server_destroy(wg_udpsec_server_t *server);
/* The outcome's spans last until the next call. `seconds` is the wall clock. */
wg_udpsec_outcome_t wg_udpsec_server_receive(wg_udpsec_server_t *server, wg_bytes_t sender,
                                             wg_bytes_t packet, int64_t now_ns, int64_t seconds);
