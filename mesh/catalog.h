/* Which node owns each route of the mesh. Descriptors are not here: they come from the owner
 * when a stream opens. */
#pragma once

#include "mesh/mesh.h"

typedef struct {
    const char *route; /* All seven parts. */
    const char *node;
    const char *rival; /* Another node that claims it, or NULL. */
    bool retained;
    size_t copy_count;
    const char *const *copies;
} wg_listing_t;

/* Embedded in its owner; stop with wg_list_remove(&watch->link). `route` is the full text of the
 * one whose listing came, went or changed; NULL when the catalog becomes settled. */
typedef struct {
    wg_link_t link;
    void (*changed)(void *context, const char *route);
    void *context;
} wg_catalog_watch_t;

/* After the membership. Loads what was remembered of other nodes' routes. */
wg_catalog_t *wg_catalog_create(wg_mesh_t *mesh);
void wg_catalog_destroy(wg_catalog_t *catalog);

/* Lists a route of this node for the whole mesh. Another node's, known from the deployment file,
 * is listed here only, until some node claims it. */
void wg_catalog_put(wg_catalog_t *catalog, const wg_descriptor_t *descriptor);
void wg_catalog_remove(wg_catalog_t *catalog, const wg_route_t *route);

/* By full text. Valid until the next change or turn; NULL if unknown. */
const wg_listing_t *wg_catalog_find(const wg_catalog_t *catalog, const char *route);
void wg_catalog_each(const wg_catalog_t *catalog,
                     void (*visit)(void *context, const wg_listing_t *listing), void *context);
/* True once the first attempt to join has failed or has brought the members' routes, and while
 * no present member is known to have newer ones: only then is an unknown route really unknown.
 * A member that does not answer unsettles it for a few seconds at most. */
bool wg_catalog_settled(const wg_catalog_t *catalog);
void wg_catalog_watch(wg_catalog_t *catalog, wg_catalog_watch_t *watch);
