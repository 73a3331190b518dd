#include "storage/host/salvage.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "core/base/text.h"
#include "storage/host/pages.h"
#include "storage/rekey.h"

enum { COPY_BYTES = 1 << 20 };

typedef struct {
    wg_environment_t target;
    wg_kv_txn_t txn; /* Its result stays once a commit has failed. */
    wg_rekeyer_t rekeyer;
    bool has_format;
} copy_t;

static void flush(copy_t *copy)
{
    if (copy->txn.result.status == WG_OK)
        wg_environment_commit(&copy->target, &copy->txn);
    wg_kv_truncate(&copy->txn, 0);
}

/* Records never change, so an old page serves as well as a new one. Any other value may be one
 * that its user has replaced or deleted, and it is safer lost. */
static bool may_be_old(const copy_t *copy, wg_bytes_t key)
{
    return key.data[0] == WG_KEY_CHUNK || (key.data[0] == WG_KEY_FORMAT && !copy->has_format) ||
           (key.data[0] == WG_KEY_JOURNAL && !wg_rekeyer_has_journal(&copy->rekeyer, key));
}

static bool copy_value(void *context, wg_found_t how, wg_bytes_t key, wg_bytes_t stored)
{
    copy_t *copy = context;
    wg_store_key_t found;
    wg_bytes_t value;
    if (how == WG_FOUND_KEYLESS) {
        if (!wg_rekeyer_find(&copy->rekeyer, stored, &found, &value))
            return false;
        key = wg_key_bytes(&found);
    }
    bool sound = how == WG_FOUND_KEYLESS || wg_kv_check(key, stored, &value);
    bool kept = sound && (how == WG_FOUND_CURRENT || may_be_old(copy, key));
    if (sound || how != WG_FOUND_DOUBTFUL)
        wg_rekeyer_learn(&copy->rekeyer, key, kept);
    copy->has_format |= kept && key.data[0] == WG_KEY_FORMAT;
    if (kept)
        wg_kv_put(&copy->txn, key, value);
    else if (how == WG_FOUND_CURRENT && key.data[0] == WG_KEY_VALUE)
        wg_kv_put_lost(&copy->txn, key);
    if (copy->txn.bytes >= COPY_BYTES)
        flush(copy);
    return sound;
}

/* `*cut_short` if the disk filled up, which ends the copy but not the node. */
static wg_status_t copy_readable(const char *from, const char *to, bool *cut_short,
                                 wg_error_t *error)
{
    copy_t copy = {0};
    WG_TRY(wg_environment_open(&copy.target, to, WG_ENVIRONMENT_WRITE, error));
    wg_store_key_t doubt = wg_key_of(WG_KEY_DOUBT);
    wg_kv_put(&copy.txn, wg_key_bytes(&doubt), (wg_bytes_t){0});
    flush(&copy);
    const wg_error_t *result = &copy.txn.result;
    bool begun = result->status == WG_OK;
    wg_status_t status =
        begun ? wg_pages_comb(wg_path(from, "data.mdb").text, copy_value, &copy, error) : WG_OK;
    flush(&copy);
    *cut_short = begun && result->status == WG_FULL;
    if (status == WG_OK && result->status && !*cut_short)
        status = wg_fail(error, result->status, "%s", result->message);
    copy.target.suspect = status != WG_OK;
    wg_environment_close(&copy.target);
    wg_kv_txn_free(&copy.txn);
    wg_rekeyer_clear(&copy.rekeyer);
    return status;
}

static wg_status_t move(const char *from, const char *to, wg_error_t *error)
{
    return rename(from, to) == 0
               ? WG_OK
               : wg_fail(error, WG_IO, "cannot rename %s to %s: %s", from, to, strerror(errno));
}

wg_status_t wg_store_replace(const char *directory, const char *kind, wg_path_t *aside,
                             wg_error_t *error)
{
    wg_path_t store = wg_path(directory, "store");
    aside->text[0] = '\0';
    if (wg_path_exists(store.text)) {
        for (unsigned number = 1; !aside->text[0] || wg_path_exists(aside->text); number++)
            snprintf(aside->text, sizeof aside->text, "%s.%s.%u", store.text, kind, number);
        WG_TRY(move(store.text, aside->text, error));
    }
    WG_TRY(move(wg_path(directory, WG_NEW_STORE).text, store.text, error));
    wg_folder_sync(directory);
    return WG_OK;
}

static wg_status_t salvage(wg_loop_t *loop, const char *directory, wg_error_t *error)
{
    wg_path_t target = wg_path(directory, WG_NEW_STORE), aside;
    wg_folder_remove(target.text);
    bool cut_short;
    wg_status_t status =
        copy_readable(wg_path(directory, "store").text, target.text, &cut_short, error);
    if (status != WG_OK)
        return wg_error_wrap(error, status, "salvaging the damaged store");
    if (cut_short)
        wg_log(loop, WG_LOG_ERROR, "the disk has no room for all that could be salvaged");
    struct stat saved = {0};
    stat(wg_path(target.text, "data.mdb").text, &saved);
    WG_TRY(wg_store_replace(directory, "damaged", &aside, error));
    ++*wg_counter(loop, "store_salvages_total");
    wg_log(loop, WG_LOG_ERROR, "the store was damaged: it is set aside as %s, and %s was salvaged",
           aside.text, wg_size_text((uint64_t)saved.st_size).text);
    return WG_OK;
}

wg_status_t wg_salvage_if_needed(wg_loop_t *loop, const char *directory, wg_error_t *error)
{
    wg_path_t store = wg_path(directory, "store"), fresh = wg_path(directory, WG_NEW_STORE);
    /* The power failed between the two renames of wg_store_replace. */
    if (!wg_path_exists(store.text) && wg_store_is_clean(fresh.text))
        WG_TRY(move(fresh.text, store.text, error));
    struct stat file;
    if (stat(wg_path(store.text, "data.mdb").text, &file) != 0 || file.st_size == 0 ||
        wg_store_is_clean(store.text))
        return WG_OK;

    wg_verdict_t verdict;
    WG_TRY(wg_store_verify(store.text, WG_ENVIRONMENT_UNLOCKED, &verdict, error));
    /* A newer format is wg_store_open's to refuse, untouched. */
    if (verdict.format > WG_STORE_FORMAT || (!verdict.broken && !verdict.bad_values))
        return WG_OK;
    return salvage(loop, directory, error);
}
