#include "links/carriers/host/carriers.h"

static wg_status_t open_class(wg_host_opener_t *opener, const wg_opening_t *opening,
                              wg_carrier_t **out, wg_error_t *error)
{
    switch (opening->spec->class) {
    case WG_LINK_IN_PROCESS:
        *out = wg_in_process_carrier(&opener->poller->loop, &opener->in_process, opening->spec);
        return WG_OK;
    case WG_LINK_SHARED_MEMORY:
        return wg_shm_open(opener, opening, out, error);
    case WG_LINK_BLE:
        return wg_ble_open(opener, opening, out, error);
    case WG_LINK_TCP:
        return wg_tcp_open(opener, opening, out, error);
    case WG_LINK_UDP:
        return opening->spec->dtls_key_file && !opening->probe
                   ? wg_dtls_open(opener, opening, out, error)
                   : wg_udp_open(opener, opening, out, error);
    default:
        return wg_tty_open(opener, opening, out, error);
    }
}

static wg_status_t open_carrier(wg_opener_t *base, const wg_opening_t *opening, wg_carrier_t **out,
                                wg_error_t *error)
{
    wg_host_opener_t *opener = (wg_host_opener_t *)base;
    wg_loop_t *loop = &opener->poller->loop;
    WG_TRY(open_class(opener, opening, out, error));
    if (opening->probe)
        return WG_OK;
    if (opening->spec->class == WG_LINK_RADIO)
        *out = wg_radio_carrier(loop, *out, opening->spec, opening->label);
    if (opening->framed)
        *out = wg_framed_carrier(loop, *out, opening->spec, opening->label);
    return WG_OK;
}

void wg_host_opener_init(wg_host_opener_t *opener, wg_poller_t *poller)
{
    *opener = (wg_host_opener_t){.opener = {open_carrier}, .poller = poller};
}

void wg_host_opener_clear(wg_host_opener_t *opener)
{
    wg_dns_clear(&opener->names);
}
