/* Who is in the mesh: SWIM with Lifeguard's refinements. */
#pragma once

#include "mesh/mesh.h"

typedef enum {
    WG_MEMBER_ALIVE = 0,
    WG_MEMBER_SUSPECT,
    WG_MEMBER_DEAD,
    WG_MEMBER_LEFT
} wg_member_state_t;

typedef struct {
    const char *name;
    const char *address; /* Empty if it only dials out. */
    const char *via;     /* The node that relays for such a one; otherwise empty. */
    wg_member_state_t state;
    uint64_t boot;
} wg_member_t;

/* Embedded in its owner; stop with wg_list_remove(&watch->link). Called when a member appears,
 * or its state, boot, address or relay changes, this node's own relay included. */
typedef struct {
    wg_link_t link;
    void (*changed)(void *context, const wg_member_t *member);
    void *context;
} wg_member_watch_t;

/* Loads the remembered peers and starts gossiping at the next turn. */
wg_membership_t *wg_membership_create(wg_mesh_t *mesh);
void wg_membership_destroy(wg_membership_t *membership);

/* An address to join through, tried for as long as no live member has it. */
void wg_membership_seed(wg_membership_t *membership, const char *address);
void wg_membership_datagram(wg_membership_t *membership, const char *from, wg_bytes_t bytes);
/* Tells the others that this node is stopping. */
void wg_membership_leave(wg_membership_t *membership);

/* Declares for the whole mesh that a node which is not running has gone for good, with its routes.
 * It may still join again. */
WG_NODISCARD wg_status_t wg_membership_forget(wg_membership_t *membership, const char *name,
                                              wg_error_t *error);

/* Valid until the next turn. This node is a member too. NULL if unknown. */
const wg_member_t *wg_membership_find(const wg_membership_t *membership, const char *name);
size_t wg_membership_count(const wg_membership_t *membership);
const wg_member_t *wg_membership_at(const wg_membership_t *membership, size_t index);
void wg_membership_watch(wg_membership_t *membership, wg_member_watch_t *watch);

/* Accepts NULL. */
static inline bool wg_member_present(const wg_member_t *member)
{
    return member && member->state <= WG_MEMBER_SUSPECT;
}
