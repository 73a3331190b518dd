#include "core/base/map.h"

static wg_entry_t **slot_of(const wg_map_t *map, wg_bytes_t key, uint64_t hash)
{
    wg_entry_t **slot = &map->buckets[hash & (map->bucket_count - 1)];
    while (*slot && ((*slot)->hash != hash ||
                     !wg_bytes_equal(wg_bytes((*slot)->key, (*slot)->key_size), key)))
        slot = &(*slot)->chain;
    return slot;
}

static void grow(wg_map_t *map)
{
    free(map->buckets);
    map->bucket_count = map->bucket_count ? map->bucket_count * 2 : 8;
    map->buckets = wg_alloc(map->bucket_count * sizeof *map->buckets);
    WG_MAP_EACH (entry, map) {
        wg_entry_t **bucket = &map->buckets[entry->hash & (map->bucket_count - 1)];
        entry->chain = *bucket;
        *bucket = entry;
    }
}

void *wg_map_get(const wg_map_t *map, wg_bytes_t key)
{
    wg_entry_t *entry = map->buckets ? *slot_of(map, key, wg_hash(key)) : NULL;
    return entry ? entry->value : NULL;
}

void *wg_map_put(wg_map_t *map, wg_bytes_t key, void *value)
{
    if (map->entries.count >= map->bucket_count)
        grow(map);
    uint64_t hash = wg_hash(key);
    wg_entry_t **slot = slot_of(map, key, hash);
    if (!*slot) {
        wg_entry_t *entry = wg_alloc(sizeof *entry + key.size + 1);
        entry->hash = hash;
        entry->key_size = key.size;
        if (key.size)
            memcpy(entry->key, key.data, key.size);
        wg_list_append(&map->entries, &entry->link);
        *slot = entry;
    }
    void *old = (*slot)->value;
    (*slot)->value = value;
    return old;
}

void *wg_map_remove(wg_map_t *map, wg_bytes_t key)
{
    wg_entry_t **slot = map->buckets ? slot_of(map, key, wg_hash(key)) : NULL;
    if (!slot || !*slot)
        return NULL;
    wg_entry_t *entry = *slot;
    void *value = entry->value;
    *slot = entry->chain;
    wg_list_remove(&entry->link);
    free(entry);
    return value;
}

void wg_map_clear(wg_map_t *map, void (*release)(void *value))
{
    WG_MAP_EACH (entry, map) {
        if (release)
            release(entry->value);
        free(entry);
    }
    free(map->buckets);
    *map = (wg_map_t){0};
}
