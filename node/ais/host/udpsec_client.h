/* Keeps a UDPSEC session to one server, and sends sentences over it. */
#pragma once

#include "node/ais/host/udpsec.h"

typedef struct wg_udpsec_client wg_udpsec_client_t;
typedef void wg_udpsec_transmit_t(void *context, wg_bytes_t packet);

/* Borrows the plan. It begins its handshake in the loop's next turn. */
WG_NODISCARD wg_status_t wg_udpsec_client_create(wg_loop_t *loop, const wg_ais_target_plan_t *plan,
                                                 wg_udpsec_transmit_t *transmit, void *context,
                                                 wg_udpsec_client_t **out, wg_error_t *error);
/* Accepts NULL. */
void wg_udpsec_client_destroy(wg_udpsec_client_t *client);
void wg_udpsec_client_receive(wg_udpsec_client_t *client, wg_bytes_t packet);
/* While it has no session, up to 64 KiB wait. False if the line is dropped. */
bool wg_udpsec_client_send(wg_udpsec_client_t *client, wg_bytes_t line);
