/* What a mailbox keeps in the store, under "mailbox/NAME/":
 *   letter/GROUP/ID  a StoredLetter, with the id as 16 hexadecimal digits
 *   loss/GROUP       a cause and a count that no consumer has been told of
 *   input/ROUTE_ID   the epoch and offset of the next record
 *   running          present from a volatile mailbox's start to its clean stop
 *   seen             each publisher's incarnation and next sequence number, at the last such stop
 * Numbers are 8 bytes, little-endian. */
#include <stdarg.h>
#include <stdio.h>

#include "core/base/varint.h"
#include "mesh/bookmarks.h"
#include "node/flow/mailbox.h"
#include "proto/batch_codec.h"
#include "proto/message.h"
#include "wiregraph/v1/mailbox.pb-c.h"

enum { ID_DIGITS = 16 };

typedef struct {
    char text[160];
} store_key_t;

WG_PRINTF(2) static store_key_t key_of(const wg_mailbox_run_t *mailbox, const char *format, ...)
{
    store_key_t key;
    int size = snprintf(key.text, sizeof key.text, "mailbox/%s/", mailbox->plan->name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(key.text + size, sizeof key.text - (size_t)size, format, arguments);
    va_end(arguments);
    return key;
}

static store_key_t letter_key(const wg_group_t *group, uint64_t id)
{
    return key_of(group->mailbox, "letter/%s/%016llx", group->name, (unsigned long long)id);
}

static store_key_t input_key(const wg_mailbox_run_t *mailbox, const wg_mailbox_input_t *input)
{
    return key_of(mailbox, "input/%016llx", (unsigned long long)input->route_id);
}

/* A loss and the `running` flag are stored as a cursor is. */
static void put_pair(wg_store_t *store, store_key_t key, uint64_t first, uint64_t second)
{
    wg_bookmark_save(store, key.text, (wg_cursor_t){first, second});
}

static wg_cursor_t get_pair(wg_store_t *store, store_key_t key)
{
    return wg_bookmark_load(store, key.text);
}

void wg_letter_save(wg_group_t *group, wg_letter_t *letter)
{
    wg_builder_t builder = {0};
    wg_builder_add(&builder, &letter->record);
    wg_builder_parents(&builder, (wg_parents_t){letter->root, 1});
    wg_batch_t *batch = wg_builder_finish(&builder);
    batch->at = letter->address.at;
    wg_letter_stamp(&letter->stamp, batch);
    wg_buffer_t bytes = {0}, value = {0};
    wg_batch_encode_head(&(wg_batch_context_t){0}, batch, &bytes);
    wg_buffer_append(&bytes, batch->columns.data, batch->columns.size);

    Wiregraph__V1__StoredLetter stored = WIREGRAPH__V1__STORED_LETTER__INIT;
    stored.batch = wg_binary(wg_buffer_bytes(&bytes));
    stored.route = letter->address.route_id;
    stored.producer = letter->producer;
    stored.weight = letter->weight;
    stored.priority = letter->priority;
    stored.attempts = letter->attempts;
    stored.loss_cause = letter->loss.cause;
    stored.loss_count = letter->loss.missing;
    wg_pack(&stored, &value);
    wg_store_put(group->mailbox->node->store, wg_text(letter_key(group, letter->id).text),
                 wg_buffer_bytes(&value));
    letter->stored = true;
    wg_buffer_free(&value);
    wg_buffer_free(&bytes);
    wg_batch_release(batch);
    wg_builder_free(&builder);
}

/* NULL if it is malformed. */
static wg_letter_t *decode_letter(wg_group_t *group, wg_bytes_t value)
{
    wg_arena_t arena = {0};
    const Wiregraph__V1__StoredLetter *stored =
        wg_unpack(&wiregraph__v1__stored_letter__descriptor, value, &arena);
    wg_batch_t *batch = NULL;
    wg_letter_t *letter = NULL;
    if (stored && wg_batch_decode(&(wg_batch_context_t){0}, wg_from_binary(stored->batch), NULL,
                                  &batch, NULL) == WG_OK) {
        wg_letter_t like = {.producer = stored->producer,
                            .weight = stored->weight,
                            .priority = (uint8_t)stored->priority,
                            .attempts = stored->attempts,
                            .stored = true,
                            .loss = {(wg_gap_cause_t)stored->loss_cause, stored->loss_count},
                            .address = {stored->route, batch->at},
                            .root = wg_record_root(batch, stored->route, 0),
                            .stamp = wg_stamp_of(batch)};
        wg_records_t records;
        wg_records_open(&records, batch);
        if (wg_records_next(&records, &like.record))
            letter = wg_letter_create(&group->backlog, &like);
    }
    wg_batch_release(batch);
    wg_arena_clear(&arena);
    return letter;
}

void wg_letter_forget(void *context, const wg_letter_t *letter)
{
    wg_group_t *group = context;
    if (letter->stored)
        wg_store_delete(group->mailbox->node->store, wg_text(letter_key(group, letter->id).text));
}

void wg_group_unspill(wg_group_t *group)
{
    wg_mailbox_run_t *mailbox = group->mailbox;
    wg_buffer_t value = {0};
    wg_loss_t later = group->backlog.back_loss;
    if (!group->spilled)
        return;
    group->backlog.back_loss = (wg_loss_t){0};
    while (group->spilled && group->next_spilled < mailbox->next_id &&
           !wg_backlog_is_full(&group->backlog)) {
        uint64_t id = group->next_spilled++;
        store_key_t key = letter_key(group, id);
        value.size = 0;
        wg_status_t status = wg_store_get(mailbox->node->store, wg_text(key.text), &value);
        wg_letter_t *letter =
            status == WG_OK ? decode_letter(group, wg_buffer_bytes(&value)) : NULL;
        if (status == WG_NOT_FOUND)
            continue;
        group->spilled--;
        if (!letter) {
            wg_backlog_lose(&group->backlog, (wg_loss_t){WG_GAP_DAMAGED, 1});
            wg_store_delete(mailbox->node->store, wg_text(key.text));
            continue;
        }
        letter->id = id;
        letter->arrived_ns = mailbox->node->loop->now_ns;
        group->spilled_bytes -= WG_MIN(group->spilled_bytes, wg_letter_size(letter));
        wg_backlog_offer(&group->backlog, letter);
    }
    if (group->next_spilled >= mailbox->next_id && group->spilled) {
        wg_backlog_lose(&group->backlog, (wg_loss_t){WG_GAP_DAMAGED, group->spilled});
        group->spilled = 0;
    }
    if (!group->spilled)
        group->spilled_bytes = 0;
    wg_backlog_lose(&group->backlog, later);
    wg_buffer_free(&value);
}

static bool load_letter(void *context, wg_bytes_t key, wg_bytes_t value)
{
    wg_group_t *group = context;
    wg_mailbox_run_t *mailbox = group->mailbox;
    char digits[ID_DIGITS + 1] = {0};
    memcpy(digits, key.data + key.size - ID_DIGITS, ID_DIGITS);
    uint64_t id = strtoull(digits, NULL, 16);
    mailbox->next_id = WG_MAX(mailbox->next_id, id + 1);
    wg_letter_t *letter = decode_letter(group, value);
    if (!letter) {
        wg_backlog_lose(&group->backlog, (wg_loss_t){WG_GAP_DAMAGED, 1});
    } else if (group->spilled || wg_backlog_is_full(&group->backlog)) {
        if (!group->spilled++)
            group->next_spilled = id;
        group->spilled_bytes += wg_letter_size(letter);
        free(letter);
    } else {
        letter->id = id;
        letter->arrived_ns = mailbox->node->loop->now_ns;
        /* The scan must not change the store, as a letter that replaces another would. */
        group->backlog.forget = NULL;
        wg_backlog_offer(&group->backlog, letter);
        group->backlog.forget = wg_letter_forget;
    }
    return true;
}

static void load_seen(wg_mailbox_run_t *mailbox)
{
    wg_buffer_t value = {0};
    if (wg_store_get(mailbox->node->store, wg_text(key_of(mailbox, "seen").text), &value) != WG_OK)
        value.size = 0;
    for (size_t at = 0; at + 16 <= value.size; at += 16)
        wg_seen_rewind(&mailbox->seen, wg_le_load(value.data + at, 8),
                       wg_le_load(value.data + at + 8, 8));
    wg_buffer_free(&value);
}

static void save_seen(const wg_mailbox_run_t *mailbox)
{
    uint8_t pairs[WG_SEEN_PRODUCERS][16];
    for (size_t i = 0; i < mailbox->seen.count; i++) {
        wg_le_store(pairs[i], mailbox->seen.items[i].incarnation, 8);
        wg_le_store(pairs[i] + 8, mailbox->seen.items[i].next_sequence, 8);
    }
    wg_store_put(mailbox->node->store, wg_text(key_of(mailbox, "seen").text),
                 wg_bytes(pairs, mailbox->seen.count * sizeof *pairs));
}

void wg_mailbox_load(wg_mailbox_run_t *mailbox)
{
    const wg_mailbox_plan_t *plan = mailbox->plan;
    wg_store_t *store = mailbox->node->store;
    bool crashed = get_pair(store, key_of(mailbox, "running")).epoch;
    if (crashed == plan->durable)
        put_pair(store, key_of(mailbox, "running"), !plan->durable, 0);
    for (size_t i = 0; i < plan->group_count; i++) {
        wg_group_t *group = &mailbox->groups[i];
        wg_cursor_t loss = get_pair(store, key_of(mailbox, "loss/%s", group->name));
        group->backlog.front_loss = group->saved_loss =
            (wg_loss_t){(wg_gap_cause_t)loss.epoch, loss.offset};
        if (crashed)
            wg_loss_add(&group->backlog.front_loss, (wg_loss_t){WG_GAP_RESTARTED});
        if (wg_store_scan(store, wg_text(key_of(mailbox, "letter/%s/", group->name).text),
                          load_letter, group) != WG_OK)
            wg_loss_add(&group->backlog.front_loss, (wg_loss_t){WG_GAP_DAMAGED});
    }
    mailbox->saved_id = mailbox->next_id;
    load_seen(mailbox);
    for (size_t i = 0; i < plan->inputs.count; i++) {
        wg_mailbox_input_t *input = &mailbox->inputs[i];
        input->cursor = input->saved = get_pair(store, input_key(mailbox, input));
        wg_route_facts_t facts;
        const wg_descriptor_t *descriptor = input->plan->route->descriptor;
        if (descriptor->retention.retained)
            continue;
        /* The ingress began again with this node, and what it held was read. Any other source may
         * have held more, or gone on after the mailbox stopped, so its reader must find a gap. */
        bool reborn =
            input->plan->route == plan->ingress &&
            wg_mesh_route_facts(mailbox->node->mesh, &descriptor->identity.route, &facts) &&
            facts.end.epoch != input->cursor.epoch;
        if (crashed || reborn)
            input->cursor = (wg_cursor_t){0};
    }
}

static void save_group(wg_group_t *group, bool leases)
{
    wg_mailbox_run_t *mailbox = group->mailbox;
    for (wg_link_t *link = group->backlog.arrivals.last; link; link = link->previous) {
        wg_letter_t *letter = WG_OWNER(link, wg_letter_t, arrival);
        if (letter->id < mailbox->saved_id && !leases)
            break;
        if (!letter->stored || leases)
            wg_letter_save(group, letter);
    }
    WG_LIST_EACH (wg_consumer_t, consumer, &group->consumers, link) {
        for (wg_link_t *link = leases ? consumer->leases.first : NULL; link; link = link->next)
            wg_letter_save(group, WG_OWNER(link, wg_letter_t, link));
    }
    wg_loss_t loss = group->backlog.front_loss;
    wg_loss_add(&loss, group->backlog.back_loss);
    if (loss.cause != group->saved_loss.cause || loss.missing != group->saved_loss.missing)
        put_pair(mailbox->node->store, key_of(mailbox, "loss/%s", group->name), loss.cause,
                 loss.missing);
    group->saved_loss = loss;
}

void wg_mailbox_save(wg_mailbox_run_t *mailbox)
{
    const wg_mailbox_plan_t *plan = mailbox->plan;
    wg_store_t *store = mailbox->node->store;
    bool all = plan->durable || mailbox->drained;
    for (size_t i = 0; i < plan->group_count; i++) {
        /* A volatile one still clears a loss that it loaded, once that has been reported. */
        if (all)
            save_group(&mailbox->groups[i], mailbox->drained);
        else if (mailbox->groups[i].saved_loss.cause)
            put_pair(store, key_of(mailbox, "loss/%s", plan->groups[i]), 0, 0);
        if (!all)
            mailbox->groups[i].saved_loss = (wg_loss_t){0};
    }
    mailbox->saved_id = mailbox->next_id;
    for (size_t i = 0; i < plan->inputs.count; i++) {
        wg_mailbox_input_t *input = &mailbox->inputs[i];
        if ((all || input->plan->route->descriptor->retention.retained) &&
            !wg_cursor_equal(input->cursor, input->saved)) {
            put_pair(store, input_key(mailbox, input), input->cursor.epoch, input->cursor.offset);
            input->saved = input->cursor;
        }
    }
    if (mailbox->drained && mailbox->seen.count)
        save_seen(mailbox);
    if (mailbox->drained)
        put_pair(store, key_of(mailbox, "running"), 0, 0);
}
