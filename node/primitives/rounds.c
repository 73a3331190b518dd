/* A quorum's rounds. Each gets exactly one verdict, and is then remembered for a while, so that a
 * late vote does not open it again. */
#include "core/base/varint.h"
#include "node/primitives/conduit.h"

/* A round takes a store key of its own, and a vote is kept whole until the verdict. */
enum { ROUND_BYTES = 256, VOTE_BYTES = 1024, OPEN_MAX = 16384, CLOSED_MAX = 16384 };

/* The stored form: a row of Protobuf fields, with those from MEMBER on once for each vote. */
enum { SERIAL = 1, OUTCOME, WINNER, TAINTS, MEMBER, EPOCH, OFFSET, VALUE };

typedef enum { OPEN, AGREED, TIE, SPLIT, TIMEOUT, ANNOUNCED } outcome_t;
static const char *const outcome_names[] = {"", "agreed", "tie", "split", "timeout"};

typedef struct {
    size_t member;
    wg_cursor_t at;
    wg_buffer_t value;
} vote_t;

typedef struct {
    wg_link_t link, ready;
    uint64_t serial, winner;
    outcome_t outcome;
    wg_taints_t taints;
    int64_t deadline_ns;
    WG_VECTOR(vote_t) votes;
    size_t name_size;
    char name[];
} round_t;

struct wg_rounds {
    wg_conduit_t *conduit;
    wg_map_t by_name;
    wg_list_t open;  /* Not yet announced, as they opened. */
    wg_list_t ready; /* Those of them that are decided, as they were. */
    wg_list_t closed;
    uint64_t serial;
    wg_buffer_t name, value;
    uint64_t *ignored;
};

static wg_bytes_t name_of(const round_t *round)
{
    return wg_bytes(round->name, round->name_size);
}

static void forget_votes(round_t *round)
{
    for (size_t i = 0; i < round->votes.count; i++)
        wg_buffer_free(&round->votes.items[i].value);
    free(round->votes.items);
    memset(&round->votes, 0, sizeof round->votes);
}

static void free_round(void *round)
{
    forget_votes(round);
    free(round);
}

static round_t *add_round(struct wg_rounds *rounds, wg_bytes_t name)
{
    round_t *round = wg_alloc(sizeof *round + name.size);
    round->name_size = name.size;
    memcpy(round->name, name.data, name.size);
    round->deadline_ns =
        rounds->conduit->mesh->loop->now_ns + rounds->conduit->plan.quorum.timeout_ns;
    wg_map_put(&rounds->by_name, name, round);
    return round;
}

static void save(struct wg_rounds *rounds, const round_t *round)
{
    wg_conduit_t *conduit = rounds->conduit;
    if (!conduit->plan.durable)
        return;
    wg_buffer_t *out = &conduit->value;
    out->size = 0;
    wg_pb_varint(out, SERIAL, round->serial);
    wg_pb_varint(out, OUTCOME, round->outcome);
    wg_pb_fixed64(out, WINNER, round->winner);
    wg_pb_varint(out, TAINTS, round->taints);
    for (size_t i = 0; i < round->votes.count; i++) {
        const vote_t *vote = &round->votes.items[i];
        wg_pb_fixed64(out, MEMBER, conduit->inputs[vote->member].route_id);
        wg_pb_fixed64(out, EPOCH, vote->at.epoch);
        wg_pb_varint(out, OFFSET, vote->at.offset);
        wg_pb_bytes(out, VALUE, wg_buffer_bytes(&vote->value));
    }
    wg_store_put(conduit->mesh->store, wg_conduit_key(conduit, "round", name_of(round)),
                 wg_buffer_bytes(out));
}

static uint64_t choice_of(const vote_t *vote)
{
    return wg_hash(wg_buffer_bytes(&vote->value));
}

/* With `final`, no more votes will count. */
static void judge(struct wg_rounds *rounds, round_t *round, bool final)
{
    const wg_conduit_plan_t *plan = &rounds->conduit->plan;
    wg_ballot_t ballot = {0};
    for (size_t i = 0; i < round->votes.count; i++)
        wg_ballot_cast(&ballot, round->votes.items[i].member, choice_of(&round->votes.items[i]));
    size_t best = 0, second = 0, silent = plan->input_count - round->votes.count;
    for (size_t i = 0; i < round->votes.count; i++) {
        uint64_t choice = ballot.choices[round->votes.items[i].member];
        size_t support = wg_ballot_support(&ballot, choice);
        if (support > best) {
            second = best;
            best = support;
            round->winner = choice;
        } else if (choice != round->winner) {
            second = WG_MAX(second, support);
        }
    }
    bool enough = best >= plan->quorum.threshold;
    if (enough && (!plan->quorum.reports_ties || best > second + (final ? 0 : silent)))
        round->outcome = AGREED;
    else if (enough && (final || !silent))
        round->outcome = TIE;
    else if (final)
        round->outcome = silent ? TIMEOUT : SPLIT;
    else if (!silent && !plan->quorum.last_vote_counts)
        round->outcome = SPLIT;
    if (round->outcome)
        wg_list_append(&rounds->ready, &round->ready);
    save(rounds, round);
}

/* Appends a field as text, or `otherwise` if no field is named. */
static bool read_part(const wg_conduit_input_t *input, const char *field, wg_bytes_t otherwise,
                      wg_buffer_t *out)
{
    wg_type_t type;
    wg_value_t value;
    out->size = 0;
    if (!field[0])
        wg_buffer_append(out, otherwise.data, WG_MIN(otherwise.size, (size_t)VOTE_BYTES + 1));
    else if (wg_conduit_field(input, field, &type, &value))
        wg_value_format(type, value, out);
    else
        return false;
    return true;
}

static round_t *open_round(struct wg_rounds *rounds, wg_bytes_t name)
{
    /* At the limit the oldest ends early, and its verdict says so. */
    if (rounds->open.count - rounds->ready.count >= OPEN_MAX) {
        WG_LIST_EACH (round_t, oldest, &rounds->open, link) {
            if (!oldest->outcome) {
                judge(rounds, oldest, true);
                break;
            }
        }
    }
    round_t *round = add_round(rounds, name);
    round->serial = ++rounds->serial;
    wg_list_append(&rounds->open, &round->link);
    return round;
}

void wg_rounds_vote(struct wg_rounds *rounds, const wg_conduit_input_t *input)
{
    const wg_conduit_plan_t *plan = &rounds->conduit->plan;
    if (!read_part(input, plan->quorum.round_field, input->head.key, &rounds->name) ||
        !read_part(input, plan->quorum.vote_field, input->head.payload, &rounds->value) ||
        !rounds->name.size || rounds->name.size > ROUND_BYTES || rounds->value.size > VOTE_BYTES) {
        ++*wg_counter(rounds->conduit->mesh->loop, "quorum_votes_refused_total{quorum=\"%s\"}",
                      plan->name);
        return;
    }
    round_t *round = wg_map_get(&rounds->by_name, wg_buffer_bytes(&rounds->name));
    if (!round)
        round = open_round(rounds, wg_buffer_bytes(&rounds->name));
    size_t member = (size_t)(input - rounds->conduit->inputs), at = 0;
    while (at < round->votes.count && round->votes.items[at].member != member)
        at++;
    if (round->outcome || (at < round->votes.count && !plan->quorum.last_vote_counts)) {
        ++*rounds->ignored;
        return;
    }
    if (at == round->votes.count)
        WG_PUSH(round->votes, (vote_t){.member = member});
    vote_t *vote = &round->votes.items[at];
    vote->at = wg_conduit_address(input).at;
    vote->value.size = 0;
    wg_buffer_append(&vote->value, rounds->value.data, rounds->value.size);
    round->taints |= input->head.taints;
    judge(rounds, round, false);
}

static void add_verdict(wg_conduit_t *conduit, const round_t *round)
{
    enum { ROUND_FIELD, OUTCOME_FIELD, VALUE_FIELD, VOTES_FIELD, VOTERS_FIELD, FIELDS };
    wg_value_t values[FIELDS] = {{.bytes = name_of(round)},
                                 {.bytes = wg_text(outcome_names[round->outcome])},
                                 {.bytes = wg_text("")},
                                 {.u = 0},
                                 {.u = round->votes.count}};
    for (size_t i = 0; i < round->votes.count; i++) {
        bool backs = choice_of(&round->votes.items[i]) == round->winner;
        values[VOTES_FIELD].u += backs;
        if (backs && round->outcome == AGREED)
            values[VALUE_FIELD].bytes = wg_buffer_bytes(&round->votes.items[i].value);
    }
    conduit->value.size = 0;
    wg_schema_encode(wg_mesh_descriptor(conduit->mesh, &conduit->plan.output)->schema.type, values,
                     &conduit->value);
    wg_record_t record = wg_record(wg_buffer_bytes(&conduit->value));
    record.key = name_of(round);
    record.taints = round->taints | (round->outcome == TIMEOUT ? WG_DET_PROCESSING_CLOCK : 0);
    wg_builder_add(&conduit->builder, &record);
    for (size_t i = 0; i < round->votes.count; i++) {
        const vote_t *vote = &round->votes.items[i];
        wg_builder_parents(&conduit->builder,
                           (wg_parents_t){{conduit->inputs[vote->member].route_id, vote->at}, 1});
    }
}

static void announce(struct wg_rounds *rounds, round_t *round)
{
    wg_conduit_t *conduit = rounds->conduit;
    add_verdict(conduit, round);
    forget_votes(round);
    round->outcome = ANNOUNCED;
    save(rounds, round);
    wg_list_remove(&round->ready);
    wg_list_append(&rounds->closed, &round->link);
    if (rounds->closed.count <= CLOSED_MAX)
        return;
    round_t *oldest = WG_OWNER(rounds->closed.first, round_t, link);
    wg_list_remove(&oldest->link);
    if (conduit->plan.durable)
        wg_store_delete(conduit->mesh->store, wg_conduit_key(conduit, "round", name_of(oldest)));
    free_round(wg_map_remove(&rounds->by_name, name_of(oldest)));
}

int64_t wg_rounds_conclude(struct wg_rounds *rounds)
{
    wg_conduit_t *conduit = rounds->conduit;
    int64_t due_ns = WG_NEVER;
    WG_LIST_EACH (round_t, round, &rounds->open, link) {
        if (!round->outcome && round->deadline_ns > conduit->mesh->loop->now_ns) {
            due_ns = round->deadline_ns;
            break;
        }
        if (!round->outcome)
            judge(rounds, round, true);
    }
    while (!wg_builder_full(&conduit->builder)) {
        round_t *next = conduit->plan.quorum.in_opening_order
                            ? WG_OWNER(rounds->open.first, round_t, link)
                            : WG_OWNER(rounds->ready.first, round_t, ready);
        if (!next || !next->outcome)
            break;
        announce(rounds, next);
    }
    return due_ns;
}

size_t wg_rounds_open(const struct wg_rounds *rounds)
{
    return rounds->open.count;
}

/* NULL for a member that the quorum no longer has. */
static vote_t *recall_vote(const wg_conduit_t *conduit, round_t *round, uint64_t route_id)
{
    for (size_t member = 0; member < conduit->plan.input_count; member++) {
        if (conduit->inputs[member].route_id == route_id) {
            WG_PUSH(round->votes, (vote_t){.member = member});
            return &round->votes.items[round->votes.count - 1];
        }
    }
    return NULL;
}

static bool recall(void *context, wg_bytes_t key, wg_bytes_t value)
{
    struct wg_rounds *rounds = context;
    size_t prefix = rounds->conduit->key.size;
    round_t *round = add_round(rounds, wg_bytes(key.data + prefix, key.size - prefix));
    uint64_t numbers[TAINTS + 1] = {0};
    vote_t *vote = NULL;
    for (wg_pb_field_t field; wg_pb_take(&value, &field);) {
        if (field.number <= TAINTS)
            numbers[field.number] = field.value;
        else if (field.number == MEMBER)
            vote = recall_vote(rounds->conduit, round, field.value);
        else if (vote && field.number == EPOCH)
            vote->at.epoch = field.value;
        else if (vote && field.number == OFFSET)
            vote->at.offset = field.value;
        else if (vote && field.number == VALUE)
            wg_buffer_append(&vote->value, field.bytes.data, field.bytes.size);
    }
    round->serial = numbers[SERIAL];
    round->outcome = (outcome_t)WG_MIN(numbers[OUTCOME], (uint64_t)ANNOUNCED);
    round->winner = numbers[WINNER];
    round->taints = numbers[TAINTS];
    return true;
}

static int by_serial(const void *a, const void *b)
{
    const round_t *x = *(round_t *const *)a, *y = *(round_t *const *)b;
    return x->serial < y->serial ? -1 : x->serial > y->serial;
}

struct wg_rounds *wg_rounds_create(wg_conduit_t *conduit)
{
    struct wg_rounds *rounds = WG_NEW(struct wg_rounds);
    rounds->conduit = conduit;
    rounds->ignored = wg_counter(conduit->mesh->loop, "quorum_votes_ignored_total{quorum=\"%s\"}",
                                 conduit->plan.name);
    if (conduit->plan.durable &&
        wg_store_scan(conduit->mesh->store, wg_conduit_key(conduit, "round", wg_text("")), recall,
                      rounds) != WG_OK)
        wg_writer_write(conduit->writer,
                        wg_batch_create_gap((wg_cursor_t){0}, 1, (wg_gap_t){WG_GAP_DAMAGED}));
    WG_VECTOR(round_t *) all = {0};
    WG_MAP_EACH (entry, &rounds->by_name)
        WG_PUSH(all, entry->value);
    if (all.count)
        qsort(all.items, all.count, sizeof(round_t *), by_serial);
    for (size_t i = 0; i < all.count; i++) {
        round_t *round = all.items[i];
        rounds->serial = round->serial;
        wg_list_append(round->outcome == ANNOUNCED ? &rounds->closed : &rounds->open, &round->link);
        if (round->outcome && round->outcome != ANNOUNCED)
            wg_list_append(&rounds->ready, &round->ready);
    }
    free(all.items);
    return rounds;
}

void wg_rounds_destroy(struct wg_rounds *rounds)
{
    if (!rounds)
        return;
    wg_map_clear(&rounds->by_name, free_round);
    wg_buffer_free(&rounds->name);
    wg_buffer_free(&rounds->value);
    free(rounds);
}
