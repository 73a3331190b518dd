/* What the two halves of the catalog share: catalog.c holds and answers, and pulls.c fetches. */
#pragma once

#include "mesh/catalog.h"
#include "mesh/gossip/gossip.h"

/* One node's claim to one route. Every node holds every claim of the mesh, so it is small. */
typedef struct wg_catalog_claim {
    struct wg_catalog_claim *chain;
    wg_fellow_t *owner; /* NULL if only the deployment file makes it. */
    /* The route, each copy and, without an `owner`, that node's name; each with its NUL. */
    const char *texts;
    uint32_t hash;
    uint8_t copy_count;
    bool retained;
} wg_catalog_claim_t;

/* The claims of another node. */
typedef struct wg_holding {
    wg_link_t wanting; /* While `version` is not the one that the node announces. */
    wg_fellow_t *owner;
    wg_catalog_claim_t *claims; /* Their texts follow them. */
    uint64_t version, wanted_version;
    int64_t wanted_ns;
    uint32_t count;
    uint8_t answers; /* That lacked `wanted_version`. A call that failed says nothing. */
    bool asked, present;
} wg_holding_t;

struct wg_catalog {
    wg_mesh_t *mesh;
    wg_membership_t *membership;
    wg_catalog_claim_t **buckets;
    size_t bucket_count, claim_count;
    wg_map_t local; /* Route to the claim that wg_catalog_put made. */
    uint64_t version;
    wg_map_t rivals; /* The routes whose rivalry has been reported. */

    wg_list_t watches;
    wg_buffer_t changes; /* Routes, each with its NUL. */
    wg_task_t report;
    struct wg_listings *listings;

    wg_list_t wanted;
    wg_task_t pull;
    WG_VECTOR(struct wg_pull *) pulls;
    unsigned rounds;
    uint64_t offered; /* Stands for what the relay has been given. */
    bool settled;
};

wg_holding_t *wg_claims_holding(wg_fellow_t *owner);
/* Appends the body of a GossipClaims. For a node whose claims are not held, it has those that the
 * deployment file makes for it. */
void wg_claims_encode(const wg_catalog_t *catalog, const wg_fellow_t *owner, wg_buffer_t *out);
/* Replaces a node's claims with those of a GossipClaims; false if it is malformed. */
bool wg_claims_replace(wg_catalog_t *catalog, wg_fellow_t *owner, uint64_t version,
                       wg_bytes_t message);
/* Reports the contested routes of a node that has come or gone. */
void wg_claims_review(wg_catalog_t *catalog, const wg_holding_t *holding);
void wg_claims_settled(wg_catalog_t *catalog);

void wg_pulls_init(wg_catalog_t *catalog);
void wg_pulls_clear(wg_catalog_t *catalog);
