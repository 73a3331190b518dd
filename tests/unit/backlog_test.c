/* The backlog against a plain list, for every ordering and overflow policy. */
#include "core/flow/backlog.h"
#include "unit.h"

enum { SEEDS = 20, STEPS = 600, KEYS = 4, CAPACITY = 6, CONSUMERS = 3 };

typedef struct {
    uint64_t id;
    uint8_t key, priority, producer;
    wg_letter_t *leased;
} item_t;

/* In order of arrival. */
typedef struct {
    wg_backlog_policy_t policy;
    item_t items[CAPACITY];
    size_t count;
    uint64_t lost, offered_full;
} model_t;

static void model_remove(model_t *model, size_t at)
{
    memmove(model->items + at, model->items + at + 1, (--model->count - at) * sizeof(item_t));
}

/* The oldest that waits; or with a key, the newest of that key. */
static int model_find(const model_t *model, int key)
{
    int found = -1;
    for (int i = 0; i < (int)model->count; i++) {
        if (!model->items[i].leased && (key < 0 ? found < 0 : model->items[i].key == key))
            found = i;
    }
    return found;
}

static void model_offer(model_t *model, item_t item)
{
    const wg_backlog_policy_t *policy = &model->policy;
    int same = model_find(model, item.key);
    if (same >= 0 &&
        (policy->ordering == WG_LATEST_ONLY ||
         (model->count == CAPACITY && policy->overflow == WG_OVERFLOW_COALESCE_LATEST)))
        model_remove(model, (size_t)same);
    if (model->count == CAPACITY) {
        model->lost++;
        if (policy->overflow == WG_OVERFLOW_DROP_NEWEST ||
            (policy->sample_every && ++model->offered_full % policy->sample_every) ||
            model_find(model, -1) < 0)
            return;
        model_remove(model, (size_t)model_find(model, -1));
    }
    model->items[model->count++] = item;
}

/* Whether the ordering lets that item go now. */
static bool model_allows(const model_t *model, size_t at)
{
    const item_t *item = &model->items[at];
    for (size_t i = 0; i < model->count; i++) {
        const item_t *other = &model->items[i];
        bool before = i < at && !other->leased;
        switch (model->policy.ordering) {
        case WG_PRIORITY_STABLE:
            if (!other->leased && other->priority + (i < at) > item->priority)
                return false;
            break;
        case WG_WEIGHTED_FAIR:
        case WG_ROUND_ROBIN_BY_PRODUCER:
            if (before && other->producer == item->producer)
                return false;
            break;
        case WG_KEYED_FIFO:
            if (other->key == item->key && (before || other->leased))
                return false;
            break;
        default:
            if (before)
                return false;
        }
    }
    return !item->leased;
}

static void offer(wg_backlog_t *backlog, item_t item, uint32_t weight)
{
    wg_letter_t like = {
        .id = item.id, .producer = item.producer, .weight = weight, .priority = item.priority};
    like.record = wg_record(WG_KEY(item.id));
    like.record.key = WG_KEY(item.key);
    wg_backlog_offer(backlog, wg_letter_create(backlog, &like));
}

static void lease(wg_backlog_t *backlog, model_t *model, uint64_t owners[KEYS], uint64_t seed)
{
    static const uint64_t group[CONSUMERS] = {11, 22, 33};
    wg_letter_t *letter = NULL;
    uint64_t consumer = 0;
    for (size_t i = 0; i < CONSUMERS && !letter; i++) {
        consumer = group[(seed + i) % CONSUMERS];
        letter = wg_backlog_lease(backlog, consumer, group, CONSUMERS);
    }
    for (size_t i = 0; i < model->count; i++) {
        item_t *item = &model->items[i];
        ck_assert_msg(letter || !model_allows(model, i), "a letter was held back");
        if (!letter || item->id != letter->id)
            continue;
        ck_assert_msg(model_allows(model, i), "a letter went out of turn");
        ck_assert(wg_bytes_equal(letter->record.payload, WG_KEY(item->id)));
        ck_assert_int_eq(letter->attempts > 1, !!(letter->record.taints & WG_DELIVERY_DUPLICATED));
        if (model->policy.delivery == WG_KEY_AFFINE && owners[item->key])
            ck_assert_uint_eq(owners[item->key], consumer);
        owners[item->key] = consumer;
        item->leased = letter;
        return;
    }
    ck_assert_msg(!letter, "a letter that should be gone was delivered");
}

static void end_lease(wg_backlog_t *backlog, model_t *model, size_t at, bool done)
{
    wg_letter_t *letter = model->items[at].leased;
    model->items[at].leased = NULL;
    if (letter && done) {
        wg_backlog_finish(backlog, letter);
        model_remove(model, at);
    } else if (letter) {
        wg_backlog_return(backlog, letter);
    }
}

static void compare(wg_backlog_policy_t policy, uint64_t seed)
{
    model_t model = {policy};
    wg_backlog_t backlog = {&policy};
    uint64_t owners[KEYS] = {0}, reported = 0;

    for (uint64_t id = 1; id <= STEPS || model.count; id++) {
        uint64_t dice = wg_random_next(&seed);
        item_t item = {id, dice % KEYS, (dice >> 8) % 3, (dice >> 16) % 3};
        if ((dice >> 24) % 5 < 2 && id <= STEPS) {
            ck_assert_int_eq(wg_backlog_is_full(&backlog), model.count == CAPACITY);
            if (model.count == CAPACITY && policy.overflow == WG_OVERFLOW_BLOCK)
                continue;
            offer(&backlog, item, item.producer + 1);
            model_offer(&model, item);
        } else if ((dice >> 24) % 5 == 2) {
            lease(&backlog, &model, owners, dice >> 32);
            reported += wg_backlog_take_loss(&backlog).missing;
        } else if (model.count) {
            end_lease(&backlog, &model, (dice >> 32) % model.count, (dice >> 40) % 4);
        }
        ck_assert_uint_eq(backlog.count, model.count);
    }
    reported += wg_backlog_take_loss(&backlog).missing;
    reported += wg_backlog_take_loss(&backlog).missing;
    ck_assert_uint_eq(reported, model.lost);
    ck_assert(policy.overflow != WG_OVERFLOW_BLOCK || !reported);
    ck_assert_uint_eq(backlog.classes.entries.count + backlog.kin.entries.count + backlog.bytes, 0);
    wg_backlog_clear(&backlog);
}

/* The loop index is the ordering; one past the last stands for key affinity. */
START_TEST(follows_the_model)
{
    bool affine = _i > WG_UNORDERED;
    for (int overflow = WG_OVERFLOW_BLOCK; overflow <= WG_OVERFLOW_COALESCE_LATEST + 1;
         overflow++) {
        bool samples = overflow > WG_OVERFLOW_COALESCE_LATEST;
        for (uint64_t seed = 0; seed < SEEDS; seed++)
            compare(
                (wg_backlog_policy_t){affine ? WG_KEY_AFFINE : WG_MPMC_UNIQUE,
                                      affine ? WG_KEYED_FIFO : (wg_mailbox_ordering_t)_i,
                                      samples ? WG_OVERFLOW_DROP_OLDEST : (wg_overflow_t)overflow,
                                      samples ? 3 : 0, CAPACITY, UINT64_MAX},
                seed);
    }
}
END_TEST

START_TEST(producers_are_served_by_their_weights_or_in_turn)
{
    wg_backlog_policy_t policy = {WG_MPSC_SERIAL,
                                  _i ? WG_WEIGHTED_FAIR : WG_ROUND_ROBIN_BY_PRODUCER,
                                  WG_OVERFLOW_BLOCK,
                                  0,
                                  100,
                                  UINT64_MAX};
    wg_backlog_t backlog = {&policy};
    for (uint64_t id = 0; id < 16; id++)
        offer(&backlog, (item_t){id, .producer = id / 8}, id < 8 ? 3 : 1);
    char order[9] = "";
    for (size_t i = 0; i < 8; i++) {
        wg_letter_t *letter = wg_backlog_lease(&backlog, 1, NULL, 0);
        order[i] = (char)('a' + letter->producer);
        wg_backlog_finish(&backlog, letter);
    }
    ck_assert_str_eq(order, _i ? "aaabaaab" : "abababab");
    wg_backlog_clear(&backlog);
}
END_TEST

START_TEST(a_letter_past_its_deadline_becomes_a_loss)
{
    wg_backlog_policy_t policy = {WG_MPSC_SERIAL, WG_FIFO,  WG_OVERFLOW_DEADLINE_DROP, 0, 10,
                                  UINT64_MAX,     WG_MS(10)};
    wg_backlog_t backlog = {&policy};
    for (int64_t ms = 0; ms < 3; ms++)
        wg_backlog_offer(&backlog,
                         wg_letter_create(&backlog, &(wg_letter_t){.arrived_ns = WG_MS(ms)}));
    ck_assert_int_eq(wg_backlog_expire(&backlog, WG_MS(11)), WG_MS(12));
    wg_loss_t loss = wg_backlog_take_loss(&backlog);
    ck_assert(loss.cause == WG_GAP_EXPIRED && loss.missing == 2 && backlog.count == 1);
    wg_backlog_clear(&backlog);
}
END_TEST

START_TEST(a_finished_letter_holds_a_later_one_of_its_size)
{
    wg_backlog_policy_t policy = {WG_MPSC_SERIAL, WG_FIFO, WG_OVERFLOW_BLOCK, 0, 10, UINT64_MAX};
    wg_backlog_t backlog = {&policy};
    static const uint8_t payload[WG_SPARE_STEPS * WG_SPARE_STEP_BYTES];
    const size_t sizes[] = {1, 1, 200, sizeof payload, 200}, kept[] = {1, 1, 2, 2, 2};
    for (size_t i = 0; i < WG_COUNT(sizes); i++) {
        wg_letter_t like = {.record = wg_record(wg_bytes(payload, sizes[i]))};
        wg_backlog_offer(&backlog, wg_letter_create(&backlog, &like));
        wg_backlog_finish(&backlog, wg_backlog_lease(&backlog, 0, NULL, 0));
        size_t spares = 0;
        for (size_t steps = 0; steps <= WG_SPARE_STEPS; steps++)
            spares += backlog.spares[steps].count;
        ck_assert_uint_eq(spares, kept[i]);
    }
    wg_backlog_clear(&backlog);
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, follows_the_model, WG_FIFO, WG_UNORDERED + 2);
    tcase_add_loop_test(cases, producers_are_served_by_their_weights_or_in_turn, 0, 2);
    tcase_add_test(cases, a_letter_past_its_deadline_becomes_a_loss);
    tcase_add_test(cases, a_finished_letter_holds_a_later_one_of_its_size);
}
