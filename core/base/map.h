/* A hash table from bytes to pointers that iterates in the order of insertion. Zero is empty. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/list.h"

typedef struct wg_entry {
    wg_link_t link;
    struct wg_entry *chain;
    uint64_t hash;
    void *value;
    size_t key_size;
    char key[]; /* Followed by a NUL. */
} wg_entry_t;

typedef struct {
    wg_list_t entries; /* `entries.count` is the size. */
    wg_entry_t **buckets;
    size_t bucket_count;
} wg_map_t;

/* The body may remove the current entry, and no other. */
#define WG_MAP_EACH(entry, map) WG_LIST_EACH (wg_entry_t, entry, &(map)->entries, link)

/* NULL if absent. */
void *wg_map_get(const wg_map_t *map, wg_bytes_t key);
/* Copies the key. Returns the value replaced, or NULL. */
void *wg_map_put(wg_map_t *map, wg_bytes_t key, void *value);
/* Returns the value removed, or NULL. */
void *wg_map_remove(wg_map_t *map, wg_bytes_t key);
/* Empties the map, passing each value to `release` unless that is NULL. */
void wg_map_clear(wg_map_t *map, void (*release)(void *value));

/* The bytes of a variable, as a key. */
#define WG_KEY(variable) wg_bytes(&(variable), sizeof(variable))
