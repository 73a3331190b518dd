#include "node/ais/assembler.h"

/* A group times out by the times of its fragments, which in a backlog are long past. It is swept
 * out by the mixer's clock, late enough for a short break of the link not to cost it. */
#define SWEEP_NS WG_SECONDS(60)

typedef struct {
    uint64_t size;
    uint8_t digits[WG_AIS_NUMBER_MAX_DIGITS];
} number_t;

/* A cell holds this, and then each fragment after its head. */
typedef struct {
    int64_t progress_ns;
    uint64_t count;
    wg_taints_t taints;
    uint64_t ids_differ;
    number_t time, id;
    wg_ais_label_t remembered;
    wg_ancestry_t ancestry;
} group_t;

typedef struct {
    uint32_t ordinal, size;
} head_t;

static wg_bytes_t number_text(const number_t *number)
{
    return wg_bytes(number->digits, (size_t)number->size);
}

static void set_number(number_t *number, wg_bytes_t text)
{
    number->size = text.size;
    memcpy(number->digits, text.data, text.size);
}

/* Takes the next fragment off `rest`, and returns its ordinal; 0 at the end. */
static uint32_t next_fragment(wg_bytes_t *rest, wg_bytes_t *text)
{
    head_t head;
    if (rest->size < sizeof head)
        return 0;
    memcpy(&head, rest->data, sizeof head);
    *text = wg_bytes(rest->data + sizeof head, head.size);
    *rest = wg_bytes(text->data + text->size, rest->size - sizeof head - text->size);
    return head.ordinal;
}

static wg_bytes_t fragments_of(const void *group, size_t size)
{
    return wg_bytes((const group_t *)group + 1, size - sizeof(group_t));
}

static wg_bytes_t held_fragment(const wg_slot_t *slot, int64_t ordinal)
{
    wg_bytes_t rest = fragments_of(slot->cell.value, slot->cell.size), text;
    for (uint32_t held; (held = next_fragment(&rest, &text));)
        if (held == ordinal)
            return text;
    return (wg_bytes_t){0};
}

static void note_tag(group_t *group, const wg_ais_tag_t *tag, bool completes)
{
    wg_bytes_t time = tag->time;
    if (time.size &&
        (!group->time.size || time.size < group->time.size ||
         (time.size == group->time.size && memcmp(time.data, group->time.digits, time.size) < 0)))
        set_number(&group->time, time);
    if (tag->group_id.size && !group->id.size)
        set_number(&group->id, tag->group_id);
    else if (tag->group_id.size && !wg_bytes_equal(tag->group_id, number_text(&group->id)))
        group->ids_differ = true;
    if (tag->source.data && tag->grouped && !completes)
        group->remembered = wg_ais_label(tag->source);
}

static void finish(wg_ais_assembler_t *assembler, wg_slot_t *slot, wg_ais_message_t *message)
{
    assembler->done.size = 0;
    wg_buffer_append(&assembler->done, slot->cell.value, slot->cell.size);
    wg_cells_remove(&assembler->groups, slot);
    const group_t *group = (const group_t *)assembler->done.data;
    wg_bytes_t rest = fragments_of(group, assembler->done.size), text;
    for (uint32_t ordinal; (ordinal = next_fragment(&rest, &text));)
        message->sentences[ordinal - 1] = text;
    message->count = (size_t)group->count;
    message->time = number_text(&group->time);
    message->group_id = group->ids_differ ? (wg_bytes_t){0} : number_text(&group->id);
    message->remembered = group->remembered;
    message->ancestry = &group->ancestry;
    message->taints = group->taints;
}

/* Makes room by evicting the groups that have waited longest; NULL if that took its own. */
static wg_slot_t *grow(wg_ais_assembler_t *assembler, const wg_slot_t *own, size_t size,
                       uint64_t *counters)
{
    wg_cells_t *groups = &assembler->groups;
    for (;;) {
        wg_slot_t *slot = wg_cells_put(groups, wg_buffer_bytes(&assembler->key), size);
        if (slot)
            return slot;
        counters[WG_AIS_GROUPS_EVICTED]++;
        wg_slot_t *oldest = groups->heap.count ? groups->heap.items[0] : NULL;
        if (oldest)
            wg_cells_remove(groups, oldest);
        if (!oldest || oldest == own)
            return NULL;
    }
}

static wg_slot_t *find_group(wg_ais_assembler_t *assembler, const wg_ais_sentence_t *sentence,
                             const wg_ais_hearing_t *hearing, uint64_t *counters)
{
    wg_cells_t *groups = &assembler->groups;
    for (; wg_cells_due(groups) <= hearing->now_ns; counters[WG_AIS_GROUPS_EXPIRED]++)
        wg_cells_remove(groups, groups->heap.items[0]);

    head_t sizes = {(uint32_t)sentence->total, (uint32_t)hearing->sender.size};
    assembler->key.size = 0;
    wg_buffer_append(&assembler->key, &sizes, sizeof sizes);
    wg_buffer_append(&assembler->key, hearing->sender.data, hearing->sender.size);
    wg_buffer_append(&assembler->key, sentence->group.data, sentence->group.size);
    wg_slot_t *slot = wg_cells_find(groups, wg_buffer_bytes(&assembler->key));
    if (!slot)
        return NULL;
    int64_t progress_ns = ((const group_t *)slot->cell.value)->progress_ns;
    if (hearing->time_ns < progress_ns + assembler->timeout_ns &&
        hearing->time_ns > progress_ns - assembler->timeout_ns)
        return slot;
    counters[WG_AIS_GROUPS_EXPIRED]++;
    wg_cells_remove(groups, slot);
    return NULL;
}

static bool add_fragment(wg_ais_assembler_t *assembler, const wg_ais_sentence_t *sentence,
                         const wg_ais_hearing_t *hearing, uint64_t *counters,
                         wg_ais_message_t *message)
{
    wg_slot_t *slot = find_group(assembler, sentence, hearing, counters);
    wg_bytes_t held = slot ? held_fragment(slot, sentence->ordinal) : (wg_bytes_t){0};
    if (held.data && wg_bytes_equal(held, sentence->text)) {
        counters[WG_AIS_DROPPED_REPEATED_FRAGMENT]++;
        note_tag(slot->cell.value, &sentence->tag, false);
        return false;
    }
    if (held.data) {
        counters[WG_AIS_GROUPS_CONFLICTED]++;
        wg_cells_remove(&assembler->groups, slot);
        return false;
    }

    size_t used = slot ? slot->cell.size : sizeof(group_t);
    head_t head = {(uint32_t)sentence->ordinal, (uint32_t)sentence->text.size};
    slot = grow(assembler, slot, used + sizeof head + head.size, counters);
    if (!slot)
        return false;
    memcpy((char *)slot->cell.value + used, &head, sizeof head);
    memcpy((char *)slot->cell.value + used + sizeof head, sentence->text.data, head.size);
    group_t *group = slot->cell.value;
    group->progress_ns = hearing->time_ns;
    group->taints |= hearing->taints;
    wg_ancestry_join(&group->ancestry, hearing->ancestry);
    bool completes = ++group->count == (uint64_t)sentence->total;
    note_tag(group, &sentence->tag, completes);
    if (completes)
        finish(assembler, slot, message);
    else
        wg_cells_schedule(&assembler->groups, slot,
                          hearing->now_ns + assembler->timeout_ns + SWEEP_NS);
    return completes;
}

bool wg_ais_assemble(wg_ais_assembler_t *assembler, const wg_ais_sentence_t *sentence,
                     const wg_ais_hearing_t *hearing, uint64_t *counters, wg_ais_message_t *message)
{
    if (sentence->total > WG_AIS_FRAGMENTS_MAX) {
        counters[WG_AIS_DROPPED_TOO_MANY_FRAGMENTS]++;
        return false;
    }
    if (sentence->total > 1)
        return add_fragment(assembler, sentence, hearing, counters, message);

    /* A lone sentence's time of zero counts as none. */
    wg_bytes_t time = sentence->tag.time;
    message->count = 1;
    message->sentences[0] = sentence->text;
    message->time = time.size && time.data[0] == '0' ? (wg_bytes_t){0} : time;
    message->group_id = sentence->tag.group_id;
    message->remembered.kind = WG_AIS_NO_LABEL;
    message->ancestry = hearing->ancestry;
    message->taints = hearing->taints;
    return true;
}

void wg_ais_assembler_save(const wg_ais_assembler_t *assembler, wg_stage_t *stage)
{
    for (const wg_slot_t *slot = NULL; (slot = wg_cells_next(&assembler->groups, slot));) {
        uint32_t sizes[] = {(uint32_t)slot->cell.key.size, (uint32_t)slot->cell.size};
        wg_stage_save(stage, sizes, sizeof sizes);
        wg_stage_save(stage, slot->cell.key.data, sizes[0]);
        wg_stage_save(stage, slot->cell.value, sizes[1]);
    }
}

bool wg_ais_assembler_restore(wg_ais_assembler_t *assembler, wg_bytes_t saved, int64_t now_ns)
{
    uint32_t sizes[2];
    while (saved.size >= sizeof sizes) {
        memcpy(sizes, saved.data, sizeof sizes);
        uint64_t size = sizeof sizes + (uint64_t)sizes[0] + sizes[1];
        if (size > saved.size || sizes[1] < sizeof(group_t))
            return false;
        const uint8_t *key = saved.data + sizeof sizes;
        wg_slot_t *slot = wg_cells_put(&assembler->groups, wg_bytes(key, sizes[0]), sizes[1]);
        if (slot) {
            memcpy(slot->cell.value, key + sizes[0], sizes[1]);
            wg_cells_schedule(&assembler->groups, slot, now_ns + assembler->timeout_ns + SWEEP_NS);
        }
        saved = wg_bytes(saved.data + size, saved.size - (size_t)size);
    }
    return true;
}

void wg_ais_assembler_clear(wg_ais_assembler_t *assembler)
{
    wg_cells_clear(&assembler->groups);
    wg_buffer_free(&assembler->key);
    wg_buffer_free(&assembler->done);
}
