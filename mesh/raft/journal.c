#include "mesh/raft/journal.h"

#include <stdio.h>

#include "core/base/varint.h"

/* The head is a row of varints. It names the last entry, so that a lost tail is noticed. */
enum {
    TERM,
    VOTE,
    FLOOR_INDEX,
    FLOOR_TERM,
    BASE_INDEX,
    BASE_TERM,
    LAST_INDEX,
    STORE,
    HEAD_NUMBERS
};

static wg_bytes_t key_of(wg_journal_t *journal, const char *name)
{
    journal->key.size = 0;
    wg_buffer_append(&journal->key, journal->prefix, strlen(journal->prefix));
    wg_buffer_append(&journal->key, name, strlen(name));
    return wg_buffer_bytes(&journal->key);
}

static wg_bytes_t entry_key(wg_journal_t *journal, uint64_t index)
{
    key_of(journal, "log/");
    for (int shift = 56; shift >= 0; shift -= 8)
        wg_buffer_byte(&journal->key, (uint8_t)(index >> shift));
    return wg_buffer_bytes(&journal->key);
}

static void save_head(wg_journal_t *journal)
{
    uint64_t numbers[HEAD_NUMBERS] = {journal->term,
                                      journal->vote,
                                      journal->floor.index,
                                      journal->floor.term,
                                      journal->base.index,
                                      journal->base.term,
                                      wg_journal_last(journal).index,
                                      wg_store_identity(journal->store)};
    journal->value.size = 0;
    for (size_t i = 0; i < HEAD_NUMBERS; i++)
        wg_varint_put(&journal->value, numbers[i]);
    wg_store_put(journal->store, key_of(journal, "head"), wg_buffer_bytes(&journal->value));
}

static void hold(wg_journal_t *journal, uint64_t term, wg_bytes_t command)
{
    wg_blob_t *blob = wg_blob_create(command.size);
    if (command.size)
        memcpy(blob->data, command.data, command.size);
    WG_PUSH(journal->entries, (wg_raft_entry_t){term, blob});
}

static wg_status_t fetch(wg_journal_t *journal, wg_bytes_t key, wg_bytes_t *value)
{
    journal->value.size = 0;
    wg_status_t status = wg_store_get(journal->store, key, &journal->value);
    *value = wg_buffer_bytes(&journal->value);
    return status;
}

static wg_status_t load(wg_journal_t *journal)
{
    wg_bytes_t value;
    WG_TRY(fetch(journal, key_of(journal, "head"), &value));
    uint64_t numbers[HEAD_NUMBERS];
    for (size_t i = 0; i < HEAD_NUMBERS; i++) {
        if (!wg_varint_take(&value, &numbers[i]))
            return WG_DAMAGED;
    }
    if (numbers[BASE_INDEX] &&
        wg_store_get(journal->store, key_of(journal, "snapshot"), &journal->snapshot) != WG_OK)
        return WG_DAMAGED;
    for (uint64_t index = numbers[BASE_INDEX] + 1, term; index <= numbers[LAST_INDEX]; index++) {
        if (fetch(journal, entry_key(journal, index), &value) != WG_OK ||
            !wg_varint_take(&value, &term))
            return WG_DAMAGED;
        hold(journal, term, value);
    }
    journal->term = numbers[TERM];
    journal->vote = numbers[VOTE];
    journal->floor = (wg_raft_place_t){numbers[FLOOR_INDEX], numbers[FLOOR_TERM]};
    journal->base = (wg_raft_place_t){numbers[BASE_INDEX], numbers[BASE_TERM]};
    return numbers[STORE] == wg_store_identity(journal->store) ? WG_OK : WG_INCOMPLETE;
}

static void release_entries(wg_journal_t *journal)
{
    while (journal->entries.count)
        wg_blob_release(journal->entries.items[--journal->entries.count].command);
}

wg_status_t wg_journal_open(wg_journal_t *journal, wg_store_t *store, const char *group)
{
    *journal = (wg_journal_t){.store = store};
    snprintf(journal->prefix, sizeof journal->prefix, "raft/%s/", group);
    wg_status_t status = load(journal);
    if (status != WG_OK && status != WG_INCOMPLETE) {
        release_entries(journal);
        journal->snapshot.size = 0;
    }
    return status;
}

void wg_journal_close(wg_journal_t *journal)
{
    release_entries(journal);
    free(journal->entries.items);
    wg_buffer_free(&journal->key);
    wg_buffer_free(&journal->value);
    wg_buffer_free(&journal->snapshot);
}

const wg_raft_entry_t *wg_journal_entry(const wg_journal_t *journal, uint64_t index)
{
    uint64_t at = index - journal->base.index - 1;
    return index > journal->base.index && at < journal->entries.count ? &journal->entries.items[at]
                                                                      : NULL;
}

uint64_t wg_journal_term_at(const wg_journal_t *journal, uint64_t index)
{
    const wg_raft_entry_t *entry = wg_journal_entry(journal, index);
    return entry ? entry->term : index == journal->base.index ? journal->base.term : 0;
}

wg_raft_place_t wg_journal_last(const wg_journal_t *journal)
{
    uint64_t index = journal->base.index + journal->entries.count;
    return (wg_raft_place_t){index, wg_journal_term_at(journal, index)};
}

void wg_journal_set_vote(wg_journal_t *journal, uint64_t term, uint64_t vote)
{
    journal->term = term;
    journal->vote = vote;
    save_head(journal);
}

void wg_journal_append(wg_journal_t *journal, uint64_t term, wg_bytes_t command)
{
    hold(journal, term, command);
    journal->value.size = 0;
    wg_varint_put(&journal->value, term);
    wg_buffer_append(&journal->value, command.data, command.size);
    wg_store_put(journal->store, entry_key(journal, wg_journal_last(journal).index),
                 wg_buffer_bytes(&journal->value));
    save_head(journal);
}

void wg_journal_truncate(wg_journal_t *journal, uint64_t index)
{
    while (journal->entries.count && wg_journal_last(journal).index >= index) {
        wg_store_delete(journal->store, entry_key(journal, wg_journal_last(journal).index));
        wg_blob_release(journal->entries.items[--journal->entries.count].command);
    }
    save_head(journal);
}

void wg_journal_compact(wg_journal_t *journal, wg_raft_place_t base, wg_bytes_t snapshot)
{
    if (wg_journal_term_at(journal, base.index) != base.term)
        wg_journal_truncate(journal, 0);
    size_t covered = (size_t)WG_MIN(journal->entries.count, base.index - journal->base.index);
    for (size_t i = 0; i < covered; i++) {
        wg_store_delete(journal->store, entry_key(journal, journal->base.index + 1 + i));
        wg_blob_release(journal->entries.items[i].command);
    }
    journal->entries.count -= covered;
    if (journal->entries.count)
        memmove(journal->entries.items, journal->entries.items + covered,
                journal->entries.count * sizeof(wg_raft_entry_t));
    journal->base = base;
    journal->snapshot.size = 0;
    wg_buffer_append(&journal->snapshot, snapshot.data, snapshot.size);
    wg_store_put(journal->store, key_of(journal, "snapshot"), snapshot);
    save_head(journal);
}
