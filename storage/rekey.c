#include "storage/rekey.h"

#include "storage/internal.h"

enum {
    ID_BYTES = 8,
    /* A page holds fewer keys of the journal than this, so a lost one is near one that is known. */
    SERIALS_NEAR = 256,
    SERIAL_TRIES = 1024,
};

static bool is_journal(wg_bytes_t key)
{
    return key.size == 1 + sizeof(uint64_t) && key.data[0] == WG_KEY_JOURNAL;
}

void wg_rekeyer_learn(wg_rekeyer_t *rekeyer, wg_bytes_t key, bool kept)
{
    uint64_t number = wg_key_number(key, 1);
    if ((key.data[0] == WG_KEY_CHUNK && key.size == WG_CHUNK_KEY_BYTES) ||
        (key.data[0] == WG_KEY_LOG && key.size >= WG_LOG_KEY_BYTES))
        wg_map_put(&rekeyer->routes, WG_KEY(number), rekeyer);
    if (!is_journal(key) || number >= WG_STORED_NUMBER_MAX)
        return;
    rekeyer->most_serial = WG_MAX(rekeyer->most_serial, number);
    if (kept)
        wg_map_put(&rekeyer->serials, WG_KEY(number), rekeyer);
}

bool wg_rekeyer_has_journal(const wg_rekeyer_t *rekeyer, wg_bytes_t key)
{
    uint64_t serial = wg_key_number(key, 1);
    return is_journal(key) && wg_map_get(&rekeyer->serials, WG_KEY(serial));
}

/* Where a value may end. */
typedef struct {
    wg_bytes_t stored;
    wg_extent_t extent;
} ending_t;

/* Gives the last two, the last first, since the checksum may happen to read as one more entry. */
static void find_endings(wg_bytes_t bytes, size_t id_bytes, ending_t endings[2])
{
    wg_batch_context_t context = {0};
    wg_extent_t extent = {0};
    endings[0] = endings[1] = (ending_t){0};
    for (wg_bytes_t in = bytes; in.size > id_bytes;) {
        in = wg_bytes(in.data + id_bytes, in.size - id_bytes);
        wg_batch_t *batch = wg_entry_take(&context, &in, NULL);
        bool entry = batch && batch->count && in.size >= WG_KV_CHECKSUM_BYTES;
        if (entry)
            wg_extent_extend(&extent, batch);
        wg_batch_release(batch);
        if (!entry)
            return;
        endings[1] = endings[0];
        endings[0] =
            (ending_t){wg_bytes(bytes.data, bytes.size - in.size + WG_KV_CHECKSUM_BYTES), extent};
    }
}

static bool find_chunk(wg_rekeyer_t *rekeyer, const ending_t *ending, wg_store_key_t *key,
                       wg_bytes_t *value)
{
    wg_list_t *routes = &rekeyer->routes.entries;
    for (wg_link_t *link = routes->last; link; link = link->previous) {
        uint64_t id;
        memcpy(&id, WG_OWNER(link, wg_entry_t, link)->key, sizeof id);
        *key = wg_key_of_chunk(id, &ending->extent);
        if (wg_kv_check(wg_key_bytes(key), ending->stored, value)) {
            wg_list_append(routes, link); /* The next is likely to be this route's too. */
            return true;
        }
    }
    return false;
}

static bool find_journal(wg_rekeyer_t *rekeyer, const ending_t *ending, wg_store_key_t *key,
                         wg_bytes_t *value)
{
    uint64_t serial = rekeyer->most_serial + SERIALS_NEAR;
    for (unsigned tries = 0; tries < SERIAL_TRIES && serial--;) {
        if (wg_map_get(&rekeyer->serials, WG_KEY(serial)))
            continue;
        tries++;
        *key = wg_key_of(WG_KEY_JOURNAL);
        wg_key_add(key, serial);
        if (wg_kv_check(wg_key_bytes(key), ending->stored, value))
            return true;
    }
    return false;
}

bool wg_rekeyer_find(wg_rekeyer_t *rekeyer, wg_bytes_t bytes, wg_store_key_t *key,
                     wg_bytes_t *value)
{
    ending_t chunk[2], journal[2];
    find_endings(bytes, 0, chunk);
    find_endings(bytes, ID_BYTES, journal);
    for (size_t i = 0; i < WG_COUNT(chunk); i++) {
        if ((chunk[i].stored.size && find_chunk(rekeyer, &chunk[i], key, value)) ||
            (journal[i].stored.size && find_journal(rekeyer, &journal[i], key, value)))
            return true;
    }
    return false;
}

void wg_rekeyer_clear(wg_rekeyer_t *rekeyer)
{
    wg_map_clear(&rekeyer->routes, NULL);
    wg_map_clear(&rekeyer->serials, NULL);
}
