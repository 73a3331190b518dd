/* join and interval_join: every pair of records with one key whose times are near enough.
 *
 * Records come sorted, and each is kept for just as long as a later one can match it. So a new
 * record pairs with all that the other side still keeps under its key, and pairs come out in the
 * order of their later record. */
#include "core/base/text.h"
#include "core/operators/pairing.h"

typedef wg_join_spec_t spec_t;

typedef struct {
    wg_pair_plan_t plan;
    int64_t reach_ns[2]; /* How long a record of each side is kept. */
} config_t;

/* A cell's key begins with a word that holds its kind in the two lowest bits, and a number. */
enum { LEFT, RIGHT, HEAD };

/* For each key: the numbers of the records that each side keeps. */
typedef struct {
    uint64_t first[2], end[2];
    uint64_t bytes;
} head_t;

typedef struct {
    wg_buffer_t key;
    wg_skew_t skew;
    uint64_t peak_key_bytes;
} state_t;

static bool keyed_alike(const wg_key_t *declared, const wg_key_t *wanted)
{
    return declared->count == wanted->count &&
           memcmp(declared->indexes, wanted->indexes, wanted->count * sizeof(size_t)) == 0;
}

/* RFC 15.6. */
static wg_status_t check_legal(wg_setup_t *setup, const spec_t *spec, const wg_key_t *keys,
                               wg_error_t *error)
{
    const wg_flow_step_t *step = wg_setup_step(setup);
    bool interval = step->op == &wg_op_interval_join;
    if (!interval && !spec->within_ns)
        return wg_setup_fail(setup, NULL, error,
                             "%s would keep every record for ever; bound it with 'within', or use "
                             "lookup_join or mirror_join for a table",
                             keys->count ? "this join" : "this cross product");
    if (!interval && !keys->count && !spec->unsafe_cross)
        return wg_setup_fail(setup, NULL, error,
                             "with no key this pairs every record with every other; name a key as "
                             "'on', use interval_join, or write 'unsafe_cross: true'");
    if (spec->unsafe_cross && keys->count)
        return wg_setup_fail(setup, &spec->unsafe_cross, error,
                             "a join with a key is no cross product; write 'on: []' for one");
    for (size_t side = 0; keys->count && side < 2; side++) {
        const wg_key_t *declared = side ? &step->side.key : &step->input.key;
        if (!keyed_alike(declared, &keys[side]))
            return wg_setup_fail(
                setup, &spec->pairing.on, error,
                "the %s input is partitioned by %s, not by %s; give its route that "
                "'key', add 'repartition: [NODE]', or use mirror_join",
                side ? "right" : "left", wg_key_text(step->graph, declared),
                wg_key_text(step->graph, &keys[side]));
    }
    if (!spec->pairing.on && keys->count && strcmp(keys[0].fields->name, keys[1].fields->name) != 0)
        return wg_setup_fail(setup, NULL, error,
                             "the inputs are partitioned by %s and by %s; if those mean the same, "
                             "say so with 'on' and 'with_on', and otherwise repartition",
                             keys[0].fields->name, keys[1].fields->name);
    return WG_OK;
}

static void explain(wg_setup_t *setup, const config_t *config)
{
    const wg_flow_step_t *step = wg_setup_step(setup);
    if (wg_flow_route(step->flow)->ordering.partitions)
        wg_pair_explain(setup, &config->plan, "repartition",
                        "both inputs are split by a hash of the key, and this is one partition");
    else if (step->op == &wg_op_interval_join)
        wg_pair_explain(setup, &config->plan, "interval",
                        "the inputs share a clock, and the interval bounds the state");
    else if (config->plan.keys->count)
        wg_pair_explain(setup, &config->plan, "local_keyed",
                        "both inputs are partitioned by the key, and share a clock");
    else
        wg_pair_explain(setup, &config->plan, "unsafe_cross", "it is bounded and marked unsafe");
    wg_setup_explain(setup, "state",
                     "left records for %s, right ones for %s, after a lateness of %s",
                     wg_duration_text(config->reach_ns[LEFT]).text,
                     wg_duration_text(config->reach_ns[RIGHT]).text,
                     wg_duration_text(setup->timing.lateness_ns).text);
}

static wg_status_t validate(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    const wg_pairing_t *pairing = &spec->pairing;
    config_t *config = wg_setup_config(setup, sizeof *config);
    config->reach_ns[LEFT] = WG_MAX(spec->within_ns, spec->after_ns);
    config->reach_ns[RIGHT] = WG_MAX(spec->within_ns, spec->before_ns);
    setup->state_bytes = sizeof(state_t);
    WG_TRY(wg_pair_keys(setup, pairing, pairing->on,
                        pairing->with_on ? pairing->with_on : pairing->on, &config->plan, error));
    WG_TRY(check_legal(setup, spec, config->plan.keys, error));
    WG_TRY(wg_pair_select(setup, pairing, &config->plan, error));
    WG_TRY(wg_setup_timing(setup, &pairing->timing, WG_SORTED, error));
    explain(setup, config);
    return wg_setup_output(setup, config->plan.select.fields, config->plan.select.count, error);
}

/* The key in the state, made that of another of its cells. */
static wg_bytes_t cell_key(state_t *state, unsigned kind, uint64_t number)
{
    uint64_t prefix = number << 2 | kind;
    memcpy(state->key.data, &prefix, sizeof prefix);
    return wg_buffer_bytes(&state->key);
}

static void use_key(state_t *state, wg_bytes_t key)
{
    state->key.size = 0;
    wg_buffer_append(&state->key, key.data, key.size);
}

static void remove_if_empty(wg_stage_t *stage, const wg_cell_t *cell)
{
    const head_t *head = cell->value;
    if (head->first[LEFT] == head->end[LEFT] && head->first[RIGHT] == head->end[RIGHT])
        wg_cell_remove(stage, cell);
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    const config_t *config = stage->config;
    state_t *state = stage->state;
    unsigned side = item->side, other = !side;
    uint64_t prefix = 0;
    use_key(state, wg_stage_key(stage, &config->plan.keys[side], item, WG_KEY(prefix)));
    wg_skew_add(&state->skew,
                wg_bytes(state->key.data + sizeof prefix, state->key.size - sizeof prefix));
    wg_cell_t *cell = wg_cell_put(stage, cell_key(state, HEAD, 0), sizeof(head_t));
    if (!cell)
        return;
    head_t *head = cell->value;

    for (uint64_t number = head->first[other]; number < head->end[other]; number++) {
        const wg_cell_t *kept = wg_cell_find(stage, cell_key(state, other, number));
        const wg_item_t *match = kept ? wg_cell_item(stage, kept) : NULL;
        if (match)
            wg_pair_emit(stage, &config->plan, side ? match : item, side ? item : match,
                         item->time_ns);
    }
    const wg_cell_t *kept = wg_cell_keep(stage, cell_key(state, side, head->end[side]), item);
    if (kept) {
        wg_cell_schedule(stage, kept, item->time_ns + config->reach_ns[side] + 1);
        head->end[side]++;
        head->bytes += kept->size;
        state->peak_key_bytes = WG_MAX(state->peak_key_bytes, head->bytes);
    }
    remove_if_empty(stage, cell);
}

static void expire(wg_stage_t *stage, const wg_cell_t *kept)
{
    state_t *state = stage->state;
    use_key(state, kept->key);
    if (!wg_cell_find(stage, cell_key(state, HEAD, 0)))
        return;
    wg_cell_t *cell = wg_cell_put(stage, cell_key(state, HEAD, 0), sizeof(head_t));
    head_t *head = cell->value;
    head->first[kept->key.data[0] & 1]++;
    head->bytes -= kept->size;
    remove_if_empty(stage, cell);
}

static void report(wg_stage_t *stage)
{
    const config_t *config = stage->config;
    uint64_t keys = 0, bytes = 0, most_records = 0, most_bytes = 0;
    for (const wg_cell_t *cell = NULL; (cell = wg_cell_next(stage, cell));) {
        if (cell->key.data[0] != HEAD)
            continue;
        const head_t *head = cell->value;
        keys++;
        bytes += head->bytes;
        most_bytes = WG_MAX(most_bytes, head->bytes);
        most_records = WG_MAX(most_records, head->end[LEFT] - head->first[LEFT] + head->end[RIGHT] -
                                                head->first[RIGHT]);
    }
    wg_stage_report(stage, "keys", (double)keys);
    wg_stage_report(stage, "bytes_per_key", keys ? (double)bytes / (double)keys : 0);
    wg_stage_report(stage, "largest_key_records", (double)most_records);
    wg_stage_report(stage, "largest_key_bytes", (double)most_bytes);
    const state_t *state = stage->state;
    wg_stage_report(stage, "peak_key_bytes", (double)state->peak_key_bytes);
    wg_skew_report(&state->skew, config->plan.keys, stage);
}

static void stop(wg_stage_t *stage)
{
    wg_buffer_free(&((state_t *)stage->state)->key);
}

#define CALLBACKS                                                                                  \
    sizeof(spec_t), .validate = validate, .process = process, .timer = expire, .report = report,   \
                    .stop = stop

const wg_operator_t wg_op_join = {
    WG_OPERATOR_ABI, "join",
    (const wg_parameter_t[]){WG_PAIRING_PARAMETERS,
                             WG_PARAMETER("within", DURATION, within_ns, 0),
                             WG_PARAMETER("repartition", NAMES, repartition, 0),
                             WG_PARAMETER("unsafe_cross", BOOL, unsafe_cross, 0),
                             {0}},
    CALLBACKS};

const wg_operator_t wg_op_interval_join = {
    WG_OPERATOR_ABI, "interval_join",
    (const wg_parameter_t[]){WG_PAIRING_PARAMETERS,
                             WG_PARAMETER("before", DURATION, before_ns, 0),
                             WG_PARAMETER("after", DURATION, after_ns, 0),
                             WG_PARAMETER("repartition", NAMES, repartition, 0),
                             {0}},
    CALLBACKS};
