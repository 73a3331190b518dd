/* Finds the mesh on a LAN without any address, by UDP broadcasts. A beacon is only a hint of where
 * to join: the connection that follows proves who is there. */
#pragma once

#include "core/base/host/poller.h"
#include "links/host/address.h"
#include "mesh/mesh.h"

enum { WG_BEACON_PORT = 7639 };

typedef struct wg_beacon wg_beacon_t;

/* `listener` is NULL for a node that only dials out, which hears beacons and sends none. `key`
 * seals them, and is NULL in a mesh without credentials. Gives NULL, and logs why, on failure. */
wg_beacon_t *wg_beacon_create(wg_poller_t *poller, wg_mesh_t *mesh, const wg_endpoint_t *listener,
                              const uint8_t *key);
/* Accepts NULL. */
void wg_beacon_destroy(wg_beacon_t *beacon);

/* The IPv4 address of this host's first LAN interface; false if it has none. */
bool wg_lan_address(char text[INET_ADDRSTRLEN]);
