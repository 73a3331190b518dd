/* A reader's place, kept in the store so that it can go on from there in a later run. */
#pragma once

#include "core/model/batch.h"
#include "storage/store.h"

/* Two little-endian numbers of 8 bytes. An epoch of 0 deletes the key. */
void wg_bookmark_save(wg_store_t *store, const char *key, wg_cursor_t cursor);
/* Zero if there is none. */
wg_cursor_t wg_bookmark_load(wg_store_t *store, const char *key);
