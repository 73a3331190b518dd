#include "node/primitives/marks.h"

#include "core/base/varint.h"

_Static_assert(sizeof(wg_cut_t) == 96, "cuts are stored as they are in memory");

wg_bytes_t wg_primitive_key(wg_buffer_t *key, uint64_t route_id, const char *folder,
                            wg_bytes_t name)
{
    key->size = 0;
    wg_buffer_printf(key, "primitives/%016llx/%s/", (unsigned long long)route_id, folder);
    wg_buffer_append(key, name.data, name.size);
    return wg_buffer_bytes(key);
}

/* Frees `value`. */
static void put(wg_shelf_t shelf, const char *folder, wg_buffer_t *value)
{
    wg_buffer_t key = {0};
    wg_store_put(shelf.store,
                 wg_primitive_key(&key, shelf.output_id, folder, WG_KEY(shelf.input_id)),
                 wg_buffer_bytes(value));
    wg_buffer_free(&key);
    wg_buffer_free(value);
}

/* Empty if there is none. */
static wg_buffer_t get(wg_shelf_t shelf, const char *folder)
{
    wg_buffer_t key = {0}, value = {0};
    wg_primitive_key(&key, shelf.output_id, folder, WG_KEY(shelf.input_id));
    if (wg_store_get(shelf.store, wg_buffer_bytes(&key), &value) != WG_OK)
        value.size = 0;
    wg_buffer_free(&key);
    return value;
}

void wg_mark_save(wg_shelf_t shelf, const wg_progress_mark_t *mark)
{
    const uint64_t numbers[] = {mark->next.epoch, mark->next.offset, mark->repeats_until.epoch,
                                mark->repeats_until.offset};
    wg_buffer_t value = {0};
    for (size_t i = 0; i < WG_COUNT(numbers); i++)
        wg_varint_put(&value, numbers[i]);
    put(shelf, "input", &value);
}

bool wg_mark_load(wg_shelf_t shelf, wg_progress_mark_t *mark)
{
    wg_buffer_t value = get(shelf, "input");
    wg_bytes_t rest = wg_buffer_bytes(&value);
    uint64_t numbers[4];
    bool whole = true;
    for (size_t i = 0; whole && i < WG_COUNT(numbers); i++)
        whole = wg_varint_take(&rest, &numbers[i]);
    if (whole)
        *mark = (wg_progress_mark_t){{numbers[0], numbers[1]}, {numbers[2], numbers[3]}};
    wg_buffer_free(&value);
    return whole;
}

void wg_cuts_save(wg_shelf_t shelf, const wg_cuts_t *cuts)
{
    wg_buffer_t value = {0};
    wg_varint_put(&value, cuts->owes_gap);
    wg_buffer_append(&value, cuts->list.items, cuts->list.count * sizeof(wg_cut_t));
    put(shelf, "cuts", &value);
}

wg_cuts_t wg_cuts_load(wg_shelf_t shelf)
{
    wg_buffer_t value = get(shelf, "cuts");
    wg_cuts_t cuts = {.owes_gap = value.size && value.data[0]};
    for (size_t at = 1; at + sizeof(wg_cut_t) <= value.size; at += sizeof(wg_cut_t)) {
        wg_cut_t cut;
        memcpy(&cut, value.data + at, sizeof cut);
        WG_PUSH(cuts.list, cut);
    }
    wg_buffer_free(&value);
    return cuts;
}

void wg_spool_note(wg_shelf_t shelf, bool waits)
{
    wg_buffer_t value = {0};
    wg_varint_put(&value, waits);
    put(shelf, "spool", &value);
}

/* Offsets go on from epoch to epoch, unless the input has lost its store. */
static bool ends(const wg_cut_t *cut, wg_cursor_t from, wg_cursor_t to)
{
    return to.offset >= cut->until.offset ||
           (from.epoch == cut->until.epoch && to.epoch != from.epoch);
}

bool wg_cuts_pass(wg_cuts_t *cuts, wg_cursor_t from, wg_cursor_t to)
{
    size_t ended = 0;
    while (ended + 1 < cuts->list.count && ends(&cuts->list.items[ended], from, to))
        ended++;
    if (!ended)
        return false;
    cuts->list.count -= ended;
    memmove(cuts->list.items, cuts->list.items + ended, cuts->list.count * sizeof(wg_cut_t));
    return true;
}

typedef struct {
    uint64_t ids[WG_CONDUIT_INPUTS_MAX];
    size_t count;
} roster_t;

static bool lists(const roster_t *roster, uint64_t id)
{
    for (size_t i = 0; i < roster->count; i++) {
        if (roster->ids[i] == id)
            return true;
    }
    return false;
}

/* Stores the scatter's parts, and returns those that it had; none if it is new. */
static roster_t swap_roster(wg_store_t *store, const wg_conduit_plan_t *part, const roster_t *now)
{
    wg_buffer_t key = {0}, value = {0};
    wg_primitive_key(&key, wg_route_id(part->inputs), "parts", wg_text(part->name));
    roster_t before = {0};
    if (wg_store_get(store, wg_buffer_bytes(&key), &value) == WG_OK && value.size &&
        value.size <= sizeof before.ids) {
        memcpy(before.ids, value.data, value.size);
        before.count = value.size / sizeof *before.ids;
    }
    wg_store_put(store, wg_buffer_bytes(&key), wg_bytes(now->ids, now->count * sizeof *now->ids));
    wg_buffer_free(&key);
    wg_buffer_free(&value);
    return before;
}

/* The furthest that any of these parts has got, or that an earlier change has bound it to go. */
static wg_progress_mark_t find_front(wg_shelf_t shelf, const roster_t *roster)
{
    wg_progress_mark_t front = {0};
    for (size_t i = 0; i < roster->count; i++) {
        shelf.output_id = roster->ids[i];
        wg_progress_mark_t mark;
        if (wg_mark_load(shelf, &mark) && mark.next.offset >= front.next.offset)
            front = mark;
        wg_cuts_t cuts = wg_cuts_load(shelf);
        for (size_t k = 0; k < cuts.list.count; k++) {
            if (cuts.list.items[k].until.offset > front.next.offset)
                front.next = cuts.list.items[k].until;
        }
        free(cuts.list.items);
    }
    return front;
}

/* With a retained input every part keeps a mark, so one that has none has not begun. */
static bool leaves_records(wg_shelf_t shelf, wg_cursor_t front, bool retained)
{
    wg_progress_mark_t mark = {0};
    bool known = wg_mark_load(shelf, &mark) || retained;
    wg_cuts_t cuts = wg_cuts_load(shelf);
    free(cuts.list.items);
    wg_buffer_t note = get(shelf, "spool");
    bool spooled = note.size && note.data[0];
    wg_buffer_free(&note);
    return cuts.owes_gap || spooled || (known && mark.next.offset < front.offset);
}

static void recut_part(wg_shelf_t shelf, const wg_conduit_plan_t *plan, const roster_t *before,
                       const wg_progress_mark_t *front, bool owes_gap)
{
    wg_cuts_t cuts = wg_cuts_load(shelf);
    wg_progress_mark_t mark;
    bool joins = before->count ? !lists(before, shelf.output_id)
                               : !cuts.list.count && !wg_mark_load(shelf, &mark);
    if (joins && front->next.epoch)
        wg_mark_save(shelf, front);
    if (joins || !front->next.epoch)
        cuts.list.count = 0;
    wg_cut_t *last = cuts.list.count ? &cuts.list.items[cuts.list.count - 1] : NULL;
    if (!last || !wg_bytes_equal(WG_KEY(last->split), WG_KEY(plan->split))) {
        if (last)
            last->until = front->next;
        WG_PUSH(cuts.list, ((wg_cut_t){.split = plan->split}));
    }
    cuts.owes_gap |= owes_gap;
    wg_cuts_save(shelf, &cuts);
    free(cuts.list.items);
}

/* The part that tells of what a former one has left: itself, if that was its spool. */
static size_t heir_of(uint64_t former_id, const wg_conduit_plan_t *const *parts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        wg_route_t spool = wg_spool_of(&parts[i]->output);
        if (wg_route_id(&spool) == former_id)
            return i;
    }
    return 0;
}

bool wg_scatter_recut(wg_store_t *store, const wg_conduit_plan_t *const *parts, size_t count)
{
    wg_shelf_t shelf = {store, .input_id = wg_route_id(parts[0]->inputs)};
    roster_t now = {.count = count};
    bool marked = false, owes_gap[WG_CONDUIT_INPUTS_MAX] = {false};
    for (size_t i = 0; i < count; i++) {
        now.ids[i] = wg_route_id(&parts[i]->output);
        marked |= wg_keeps_marks(parts[i]);
    }
    roster_t before = swap_roster(store, parts[0], &now);
    wg_progress_mark_t front = {0};
    if (marked)
        front = find_front(shelf, before.count ? &before : &now);
    for (size_t i = 0; i < before.count; i++) {
        shelf.output_id = before.ids[i];
        if (!lists(&now, before.ids[i]) &&
            leaves_records(shelf, front.next, parts[0]->retained_inputs))
            owes_gap[heir_of(before.ids[i], parts, count)] = true;
    }
    for (size_t i = 0; i < count; i++) {
        shelf.output_id = now.ids[i];
        recut_part(shelf, parts[i], &before, &front, owes_gap[i]);
    }
    return owes_gap[0];
}
