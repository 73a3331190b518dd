#include "mesh/bookmarks.h"

#include "core/base/varint.h"

enum { VALUE_BYTES = 16 };

void wg_bookmark_save(wg_store_t *store, const char *key, wg_cursor_t cursor)
{
    uint8_t value[VALUE_BYTES];
    wg_le_store(value, cursor.epoch, 8);
    wg_le_store(value + 8, cursor.offset, 8);
    if (cursor.epoch)
        wg_store_put(store, wg_text(key), WG_KEY(value));
    else
        wg_store_delete(store, wg_text(key));
}

wg_cursor_t wg_bookmark_load(wg_store_t *store, const char *key)
{
    wg_buffer_t value = {0};
    wg_cursor_t cursor = {0};
    if (wg_store_get(store, wg_text(key), &value) == WG_OK && value.size == VALUE_BYTES)
        cursor = (wg_cursor_t){wg_le_load(value.data, 8), wg_le_load(value.data + 8, 8)};
    wg_buffer_free(&value);
    return cursor;
}
