/* Fills a home's log from other nodes. A copy follows its owner for good. An owner whose store is
 * new or in doubt first takes what its copies have, and then begins an epoch. */
#pragma once

#include "mesh/streams/home.h"

struct wg_import *wg_import_create(wg_home_t *home);
/* The log has committed. */
void wg_import_synced(struct wg_import *import);
/* The descriptor has changed. */
void wg_import_update(struct wg_import *import);
/* Of a copy: whether it is connected, and has reached where the owner was when it connected. */
bool wg_import_is_current(const struct wg_import *import);
/* Accepts NULL. */
void wg_import_destroy(struct wg_import *import);
/* Whether an owner stopped while it was taking its history back. */
bool wg_import_was_cut_short(const wg_home_t *home);
