/* Carriers on real ttys, sockets, shared memory and BlueZ. */
#pragma once

#include "core/base/host/poller.h"
#include "links/carriers/opener.h"
#include "links/host/address.h"

typedef struct {
    wg_opener_t opener;
    wg_poller_t *poller;
    wg_dns_t names;
    wg_list_t in_process;
} wg_host_opener_t;

void wg_host_opener_init(wg_host_opener_t *opener, wg_poller_t *poller);
/* After its carriers. */
void wg_host_opener_clear(wg_host_opener_t *opener);

/* One for each kind; all fail as wg_opener_t does. */
typedef wg_status_t wg_carrier_open_t(wg_host_opener_t *opener, const wg_opening_t *opening,
                                      wg_carrier_t **out, wg_error_t *error);
wg_carrier_open_t wg_tty_open, wg_tcp_open, wg_udp_open, wg_dtls_open, wg_shm_open, wg_ble_open;
