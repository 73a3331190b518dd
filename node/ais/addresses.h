/* IP addresses as the mixer needs them: allow-lists, and the identities of a sender. */
#pragma once

#include "core/base/map.h"
#include "node/ais/processor.h"

/* An IPv4 address is held mapped into IPv6. */
typedef struct {
    uint8_t bytes[16];
} wg_ip_t;

typedef struct {
    wg_ip_t first;
    unsigned bits;
} wg_ip_network_t;

/* Zero admits all. */
typedef struct {
    bool restricted;
    WG_VECTOR(wg_ip_network_t) networks;
} wg_allow_list_t;

bool wg_ip_parse(const char *text, wg_ip_t *ip);
/* An address, or a network in CIDR form with no host bits. */
WG_NODISCARD wg_status_t wg_allow_list_add(wg_allow_list_t *list, const char *text,
                                           wg_error_t *error);
bool wg_allow_list_admits(const wg_allow_list_t *list, const wg_ip_t *ip);

typedef enum { WG_AIS_UDP, WG_AIS_UDPSEC, WG_AIS_TCP, WG_AIS_SERIAL, WG_AIS_ROUTE } wg_ais_way_t;

/* By wg_ais_way_t, ending with NULL. */
extern const char *const wg_ais_way_names[];

/* What names the senders of one input. */
typedef struct {
    wg_ais_way_t way;
    const char *id;          /* May be NULL. */
    const wg_map_t *aliases; /* IP text to text. */
} wg_ais_naming_t;

/* The IP text of "ip:port" or "[ip]:port". */
wg_bytes_t wg_ais_ip_text(wg_bytes_t sender);
/* Fills the frame's alias, origin and source, the last in `scratch`. For UDPSEC, `sender` has the
 * station's name after a space. */
void wg_ais_identify(const wg_ais_naming_t *naming, wg_bytes_t sender, wg_buffer_t *scratch,
                     wg_ais_frame_t *frame);
