/* A running node's credentials at work: the secured network that its mesh sees, the spreading of
 * revocations, and the renewal of its certificate. */
#pragma once

#include "mesh/mesh.h"
#include "node/host/security/credentials.h"

/* The calls that it answers. */
#define WG_ROLL_CALL "security.roll"       /* From a node: trades SignedRolls. */
#define WG_CERTIFY_CALL "security.certify" /* To the founder: an Application to renew. */
#define WG_REFRESH_CALL "security.refresh" /* From an administrator: read the files again. */
#define WG_RENEW_CALL "security.renew"     /* From an administrator: renew now. */

typedef struct wg_trust wg_trust_t;

/* Borrows `data` and `plain`, which need not be open yet. */
WG_NODISCARD wg_status_t wg_trust_open(wg_loop_t *loop, const char *data, wg_net_t *plain,
                                       wg_trust_t **out, wg_error_t *error);
/* After the mesh. Accepts NULL. */
void wg_trust_close(wg_trust_t *trust);

wg_net_t *wg_trust_net(wg_trust_t *trust);
/* Valid until the next turn. */
const wg_credentials_t *wg_trust_credentials(const wg_trust_t *trust);

/* Call the first before the loop runs, and the second before the mesh is destroyed. */
void wg_trust_attach(wg_trust_t *trust, wg_mesh_t *mesh);
void wg_trust_detach(wg_trust_t *trust);
/* Passes on to the mesh what is genuine and fresh. */
void wg_trust_datagram(wg_trust_t *trust, const char *from, wg_bytes_t datagram);
