/* The GossipMember message. It is coded by hand because a large mesh merges millions of them. */
#pragma once

#include "core/base/varint.h"
#include "mesh/membership.h"

/* Where GossipDatagram and GossipSync both keep their members. */
enum { WG_GOSSIP_MEMBERS_FIELD = 6 };

typedef struct {
    wg_bytes_t name, address, via; /* Borrowed. */
    wg_member_state_t state;
    uint64_t boot, reign, incarnation, catalog, identity, accuser, twin;
} wg_rumour_t;

/* Appends it as field `number`. */
void wg_rumour_encode(const wg_rumour_t *rumour, uint32_t number, wg_buffer_t *out);
/* False if it is malformed, or a text is too long or not printable. */
bool wg_rumour_decode(wg_bytes_t bytes, wg_rumour_t *rumour);
/* Takes the next well-formed member off a GossipDatagram or GossipSync. */
bool wg_rumour_next(wg_bytes_t *message, wg_rumour_t *rumour);

/* Copies `bytes` and a NUL; false if they do not fit or hold anything but visible ASCII. */
bool wg_gossip_text(wg_bytes_t bytes, char *text, size_t capacity);
