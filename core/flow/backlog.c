#include "core/flow/backlog.h"

/* Of letters that are kept for use again, so that a steady flow allocates none. */
enum { SPARE_MAX_BYTES = 1 << 20 };

static wg_bytes_t place(uint8_t **at, wg_bytes_t bytes)
{
    wg_bytes_t placed = wg_bytes(*at, bytes.size);
    if (bytes.size)
        memcpy(*at, bytes.data, bytes.size);
    *at += bytes.size;
    return placed;
}

size_t wg_letter_size(const wg_letter_t *letter)
{
    const wg_record_t *record = &letter->record;
    return sizeof *letter + record->payload.size + record->key.size + record->extra.size;
}

static size_t steps_of(const wg_letter_t *letter)
{
    return (wg_letter_size(letter) + WG_SPARE_STEP_BYTES - 1) / WG_SPARE_STEP_BYTES;
}

static void recycle(wg_backlog_t *backlog, wg_letter_t *letter)
{
    size_t steps = steps_of(letter);
    if (steps > WG_SPARE_STEPS || backlog->spare_bytes >= SPARE_MAX_BYTES) {
        free(letter);
        return;
    }
    backlog->spare_bytes += steps * WG_SPARE_STEP_BYTES;
    wg_list_append(&backlog->spares[steps], &letter->link);
}

wg_letter_t *wg_letter_create(wg_backlog_t *backlog, const wg_letter_t *like)
{
    size_t steps = steps_of(like);
    wg_letter_t *letter =
        steps <= WG_SPARE_STEPS ? WG_OWNER(backlog->spares[steps].last, wg_letter_t, link) : NULL;
    if (letter) {
        wg_list_remove(&letter->link);
        backlog->spare_bytes -= steps * WG_SPARE_STEP_BYTES;
    } else {
        letter = wg_resize(NULL, steps * WG_SPARE_STEP_BYTES);
    }
    *letter = *like;
    letter->link = letter->arrival = letter->kin = (wg_link_t){0};
    uint8_t *at = letter->bytes;
    letter->record.payload = place(&at, like->record.payload);
    letter->record.key = place(&at, like->record.key);
    letter->record.extra = place(&at, like->record.extra);
    return letter;
}

void wg_loss_add(wg_loss_t *sum, wg_loss_t loss)
{
    if (!loss.cause)
        return;
    bool known = loss.missing && (!sum->cause || sum->missing);
    *sum =
        (wg_loss_t){sum->cause ? sum->cause : loss.cause, known ? sum->missing + loss.missing : 0};
}

bool wg_backlog_is_full(const wg_backlog_t *backlog)
{
    return backlog->count >= backlog->policy->capacity ||
           backlog->bytes >= backlog->policy->capacity_bytes;
}

bool wg_backlog_is_lossless(const wg_backlog_policy_t *policy)
{
    return policy->overflow == WG_OVERFLOW_BLOCK || policy->overflow == WG_OVERFLOW_REJECT_WRITE ||
           policy->overflow == WG_OVERFLOW_SPILL_TO_STORE;
}

static bool coalesces(const wg_backlog_policy_t *policy)
{
    return policy->overflow == WG_OVERFLOW_COALESCE_LATEST || policy->ordering == WG_LATEST_ONLY;
}

static wg_class_t *class_of(wg_backlog_t *backlog, const wg_letter_t *letter)
{
    uint64_t name;
    switch (backlog->policy->ordering) {
    case WG_PRIORITY_STABLE:
        name = letter->priority;
        break;
    case WG_WEIGHTED_FAIR:
    case WG_ROUND_ROBIN_BY_PRODUCER:
        name = letter->producer;
        break;
    case WG_KEYED_FIFO:
        name = letter->key_hash;
        break;
    default:
        return &backlog->single;
    }
    wg_class_t *class = wg_map_get(&backlog->classes, WG_KEY(name));
    if (!class) {
        class = WG_NEW(wg_class_t);
        class->name = name;
        wg_map_put(&backlog->classes, WG_KEY(name), class);
    }
    return class;
}

static void update_class(wg_backlog_t *backlog, wg_class_t *class)
{
    bool busy = class->leased && backlog->policy->ordering == WG_KEYED_FIFO;
    if (!class->letters.count || busy)
        wg_list_remove(&class->link);
    else if (!class->link.list)
        wg_list_append(&backlog->ready, &class->link);
    if (!class->letters.count)
        class->served = 0;
    if (!class->letters.count && !class->leased && class != &backlog->single)
        free(wg_map_remove(&backlog->classes, WG_KEY(class->name)));
}

static wg_list_t *kin_of(wg_backlog_t *backlog, const wg_letter_t *letter)
{
    wg_list_t *kin = wg_map_get(&backlog->kin, WG_KEY(letter->key_hash));
    if (!kin) {
        kin = WG_NEW(wg_list_t);
        wg_map_put(&backlog->kin, WG_KEY(letter->key_hash), kin);
    }
    return kin;
}

static void stop_waiting(wg_backlog_t *backlog, wg_letter_t *letter)
{
    wg_list_remove(&letter->link);
    wg_list_remove(&letter->arrival);
    wg_loss_add(&backlog->front_loss, letter->loss);
    letter->loss = (wg_loss_t){0};
    const wg_list_t *kin = letter->kin.list;
    wg_list_remove(&letter->kin);
    if (kin && !kin->count)
        free(wg_map_remove(&backlog->kin, WG_KEY(letter->key_hash)));
}

static void release(wg_backlog_t *backlog, wg_letter_t *letter)
{
    update_class(backlog, letter->class);
    backlog->count--;
    backlog->bytes -= wg_letter_size(letter);
    if (backlog->forget)
        backlog->forget(backlog->context, letter);
    recycle(backlog, letter);
}

static wg_letter_t *oldest(const wg_backlog_t *backlog)
{
    return WG_OWNER(backlog->arrivals.first, wg_letter_t, arrival);
}

static void drop(wg_backlog_t *backlog, wg_letter_t *letter, wg_gap_cause_t cause)
{
    stop_waiting(backlog, letter);
    release(backlog, letter);
    backlog->dropped++;
    if (cause)
        wg_loss_add(&backlog->front_loss, (wg_loss_t){cause, 1});
}

/* False if the letter itself must go. */
static bool make_room(wg_backlog_t *backlog, wg_letter_t *letter)
{
    const wg_backlog_policy_t *policy = backlog->policy;
    if (coalesces(policy) && (wg_backlog_is_full(backlog) || policy->ordering == WG_LATEST_ONLY)) {
        const wg_list_t *kin = wg_map_get(&backlog->kin, WG_KEY(letter->key_hash));
        if (kin) {
            wg_letter_t *older = WG_OWNER(kin->last, wg_letter_t, kin);
            stop_waiting(backlog, older);
            release(backlog, older);
            backlog->coalesced++;
            letter->record.taints |= WG_DELIVERY_COALESCED;
        }
    }
    if (!wg_backlog_is_full(backlog) || wg_backlog_is_lossless(policy))
        return true;
    if (policy->overflow == WG_OVERFLOW_DROP_NEWEST ||
        (policy->sample_every && ++backlog->offered_full % policy->sample_every))
        return false;
    if (policy->sample_every)
        letter->record.taints |= WG_DELIVERY_SAMPLED;
    while (wg_backlog_is_full(backlog) && oldest(backlog))
        drop(backlog, oldest(backlog), WG_GAP_OVERFLOW);
    return !wg_backlog_is_full(backlog);
}

void wg_backlog_offer(wg_backlog_t *backlog, wg_letter_t *letter)
{
    const wg_backlog_policy_t *policy = backlog->policy;
    if (coalesces(policy) || policy->ordering == WG_KEYED_FIFO)
        letter->key_hash = wg_hash(letter->record.key);
    if (!make_room(backlog, letter)) {
        backlog->dropped++;
        wg_backlog_lose(backlog, letter->loss);
        wg_backlog_lose(backlog, (wg_loss_t){WG_GAP_OVERFLOW, 1});
        if (backlog->forget)
            backlog->forget(backlog->context, letter);
        recycle(backlog, letter);
        return;
    }
    wg_loss_add(&letter->loss, backlog->back_loss);
    backlog->back_loss = (wg_loss_t){0};
    letter->class = class_of(backlog, letter);
    wg_list_append(&letter->class->letters, &letter->link);
    wg_list_append(&backlog->arrivals, &letter->arrival);
    update_class(backlog, letter->class);
    if (coalesces(policy))
        wg_list_append(kin_of(backlog, letter), &letter->kin);
    backlog->count++;
    backlog->bytes += wg_letter_size(letter);
}

void wg_backlog_lose(wg_backlog_t *backlog, wg_loss_t loss)
{
    wg_loss_add(&backlog->back_loss, loss);
}

int64_t wg_backlog_expire(wg_backlog_t *backlog, int64_t now_ns)
{
    int64_t deadline_ns = backlog->policy->deadline_ns;
    while (deadline_ns && oldest(backlog)) {
        if (now_ns - oldest(backlog)->arrived_ns < deadline_ns)
            return oldest(backlog)->arrived_ns + deadline_ns;
        drop(backlog, oldest(backlog), WG_GAP_EXPIRED);
    }
    return WG_NEVER;
}

/* Rendezvous hashing: when a consumer comes or goes, only its own keys move. */
static bool has_affinity(uint64_t key, uint64_t consumer, const uint64_t *group, size_t count)
{
    uint64_t own = wg_random_next(&(uint64_t){key ^ consumer});
    for (size_t i = 0; i < count; i++) {
        if (wg_random_next(&(uint64_t){key ^ group[i]}) > own)
            return false;
    }
    return true;
}

static wg_class_t *choose(wg_backlog_t *backlog, uint64_t consumer, const uint64_t *group,
                          size_t group_count)
{
    const wg_backlog_policy_t *policy = backlog->policy;
    wg_class_t *best = NULL;
    WG_LIST_EACH (wg_class_t, class, &backlog->ready, link) {
        if (policy->ordering == WG_PRIORITY_STABLE)
            best = !best || class->name > best->name ? class : best;
        else if (policy->delivery != WG_KEY_AFFINE ||
                 has_affinity(class->name, consumer, group, group_count))
            return class;
    }
    return best;
}

wg_letter_t *wg_backlog_lease(wg_backlog_t *backlog, uint64_t consumer, const uint64_t *group,
                              size_t group_count)
{
    wg_mailbox_ordering_t ordering = backlog->policy->ordering;
    wg_class_t *class = choose(backlog, consumer, group, group_count);
    if (!class)
        return NULL;
    wg_letter_t *letter = WG_OWNER(class->letters.first, wg_letter_t, link);
    if (ordering == WG_UNORDERED || (ordering == WG_PRIORITY_STABLE && letter != oldest(backlog)))
        letter->record.taints |= WG_ORDER_POSSIBLY_OUT_OF_ORDER;
    else if (ordering == WG_KEYED_FIFO)
        letter->record.taints |= WG_ORDER_KEYED;
    if (letter->attempts++)
        letter->record.taints |= WG_DELIVERY_DUPLICATED;
    stop_waiting(backlog, letter);
    class->leased++;
    if (++class->served >= (ordering == WG_WEIGHTED_FAIR ? letter->weight : 1)) {
        class->served = 0;
        wg_list_remove(&class->link);
    }
    update_class(backlog, class);
    return letter;
}

wg_loss_t wg_backlog_take_loss(wg_backlog_t *backlog)
{
    wg_loss_t loss = backlog->front_loss;
    backlog->front_loss = (wg_loss_t){0};
    if (!loss.cause && !backlog->count) {
        loss = backlog->back_loss;
        backlog->back_loss = (wg_loss_t){0};
    }
    return loss;
}

void wg_backlog_finish(wg_backlog_t *backlog, wg_letter_t *letter)
{
    wg_list_remove(&letter->link);
    letter->class->leased--;
    release(backlog, letter);
}

/* By id. Only letters that came back before it can be ahead of it, so the walk is short. */
static void insert(wg_list_t *list, wg_letter_t *letter, size_t member)
{
    wg_link_t *link = (wg_link_t *)((char *)letter + member), *next = list->first;
    while (next && ((wg_letter_t *)wg_link_owner(next, member))->id < letter->id)
        next = next->next;
    wg_list_insert(list, link, next);
}

void wg_backlog_return(wg_backlog_t *backlog, wg_letter_t *letter)
{
    wg_list_remove(&letter->link);
    insert(&letter->class->letters, letter, offsetof(wg_letter_t, link));
    insert(&backlog->arrivals, letter, offsetof(wg_letter_t, arrival));
    letter->class->leased--;
    update_class(backlog, letter->class);
    if (coalesces(backlog->policy))
        insert(kin_of(backlog, letter), letter, offsetof(wg_letter_t, kin));
}

void wg_backlog_clear(wg_backlog_t *backlog)
{
    WG_LIST_EACH (wg_letter_t, letter, &backlog->arrivals, arrival)
        free(letter);
    for (size_t steps = 0; steps <= WG_SPARE_STEPS; steps++) {
        WG_LIST_EACH (wg_letter_t, letter, &backlog->spares[steps], link)
            free(letter);
    }
    wg_map_clear(&backlog->classes, free);
    wg_map_clear(&backlog->kin, free);
    *backlog = (wg_backlog_t){backlog->policy};
}
