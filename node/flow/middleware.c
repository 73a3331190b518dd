#include "core/model/extra.h"
#include "core/operators/internal.h"
#include "node/flow/item.h"
#include "node/flow/middleware_steps.h"
#include "proto/guard_codec.h"

enum { ID_MAX_BYTES = 256 };

wg_chain_t *wg_chain_create(const wg_chain_plan_t *plan, wg_loop_t *loop, const char *label)
{
    if (!plan)
        return NULL;
    wg_chain_t *chain = wg_alloc(sizeof *chain + plan->count * sizeof *chain->states);
    chain->plan = plan;
    chain->loop = loop;
    chain->left_out = wg_counter(loop, "middleware_left_out_total{at=\"%s\"}", label);
    chain->jumps = (wg_jumps_t){WG_NO_TIME};
    if (plan->judges_jumps)
        chain->doubted = wg_counter(loop, "time_jumps_total{route=\"%s\"}", label);
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->steps[i].flow)
            chain->states[i].pipeline =
                wg_pipeline_create(plan->steps[i].flow, plan->on_route, loop->now_ns);
        const char *name = plan->steps[i].spec.name;
        chain->states[i].next_ns = WG_NO_TIME;
        if (plan->steps[i].spec.kind != WG_STEP_METRIC)
            continue;
        chain->states[i].records = wg_counter(loop, "middleware_records_total{name=\"%s\"}", name);
        chain->states[i].bytes = wg_counter(loop, "middleware_bytes_total{name=\"%s\"}", name);
    }
    return chain;
}

void wg_chain_destroy(wg_chain_t *chain)
{
    if (!chain)
        return;
    for (size_t i = 0; i < chain->plan->count; i++) {
        wg_map_clear(&chain->states[i].recent, NULL);
        wg_pipeline_destroy(chain->states[i].pipeline);
        wg_buffer_free(&chain->states[i].answer.payload);
    }
    wg_buffer_free(&chain->payload);
    wg_buffer_free(&chain->extra);
    wg_buffer_free(&chain->id);
    free(chain);
}

wg_jumps_t *wg_chain_jumps(wg_chain_t *chain)
{
    return chain && chain->plan->judges_jumps ? &chain->jumps : NULL;
}

/* Returns the buffer to append to, with the record's `extra` in it. */
static wg_buffer_t *edit_extra(wg_chain_t *chain, const wg_record_t *record)
{
    if (!chain->extra.size)
        wg_buffer_append(&chain->extra, record->extra.data, record->extra.size);
    return &chain->extra;
}

/* The field as text; or a hash of it, or of the payload, where that would be long. */
static wg_bytes_t id_of(wg_chain_t *chain, int field, const wg_record_t *record)
{
    chain->id.size = 0;
    if (field >= 0)
        wg_value_format(chain->plan->schema->fields[field].type, chain->values[field], &chain->id);
    if (field < 0 || chain->id.size > ID_MAX_BYTES) {
        uint64_t hash = wg_hash(field < 0 ? record->payload : wg_buffer_bytes(&chain->id));
        chain->id.size = 0;
        wg_buffer_printf(&chain->id, "%016llx", (unsigned long long)hash);
    }
    wg_buffer_reserve(&chain->id, 1);
    return wg_buffer_bytes(&chain->id);
}

static bool validate(wg_chain_t *chain, const wg_chain_step_t *step, const wg_batch_t *batch,
                     wg_record_t *record, wg_error_t *error)
{
    wg_item_t item =
        wg_item_of(batch, chain->index, record, chain->plan->schema ? chain->values : NULL);
    if (wg_expression_evaluate(step->condition, &item, NULL).u)
        return true;
    if (step->spec.otherwise == WG_ELSE_MARK)
        record->taints |= WG_TRUST_TAMPER_SUSPECT;
    else if (step->spec.otherwise == WG_ELSE_REJECT)
        wg_fail(error, WG_INVALID, "it fails the route's rule: %s", step->spec.that);
    else
        chain->owed |= WG_DELIVERY_DROPPED;
    return step->spec.otherwise == WG_ELSE_MARK;
}

static void repair_time(const wg_chain_step_t *step, const wg_batch_t *batch, wg_record_t *record)
{
    int64_t utc_ns = wg_batch_utc(batch), skew_ns;
    if (utc_ns == WG_NO_TIME || record->logical_ns == WG_NO_TIME ||
        (!__builtin_sub_overflow(record->logical_ns, utc_ns, &skew_ns) &&
         skew_ns <= step->spec.duration_ns && skew_ns >= -step->spec.duration_ns))
        return;
    if (record->device_ns == WG_NO_TIME)
        record->device_ns = record->logical_ns;
    record->logical_ns = utc_ns;
    record->taints |= WG_TIME_REPAIRED;
}

/* Leaves out what is already too old, and tells those downstream when the rest will be. */
static bool apply_deadline(wg_chain_t *chain, const wg_chain_step_t *step, const wg_batch_t *batch,
                           wg_record_t *record)
{
    int64_t now_ns = wg_loop_utc(chain->loop), expires_ns;
    if (now_ns == WG_NO_TIME || wg_batch_utc(batch) == WG_NO_TIME ||
        __builtin_add_overflow(wg_record_time(batch, record), step->spec.duration_ns, &expires_ns))
        return true;
    if (expires_ns <= now_ns) {
        chain->owed |= WG_DELIVERY_DROPPED;
        return false;
    }
    wg_schedule_t schedule = wg_schedule_none();
    schedule.expires.ns = expires_ns;
    wg_schedule_put(&schedule, edit_extra(chain, record));
    return true;
}

static void forget(wg_map_t *recent, const wg_link_t *link)
{
    const wg_entry_t *entry = WG_OWNER(link, wg_entry_t, link);
    wg_map_remove(recent, wg_bytes(entry->key, entry->key_size));
}

static bool is_first(wg_chain_t *chain, const wg_chain_step_t *step, wg_step_state_t *state,
                     const wg_record_t *record)
{
    wg_map_t *recent = &state->recent;
    wg_bytes_t id = id_of(chain, step->field, record);
    if (wg_map_get(recent, id))
        return false;
    wg_map_put(recent, id, chain);
    for (; recent->entries.count > step->spec.window; state->oldest++)
        forget(recent, recent->entries.first);
    wg_pb_bytes(edit_extra(chain, record), WG_EXTRA_IDEMPOTENCY_KEY, id);
    return true;
}

static void redact(wg_chain_t *chain, const wg_chain_step_t *step, wg_record_t *record)
{
    const wg_schema_t *schema = chain->plan->schema;
    for (size_t i = 0; schema && i < schema->count; i++) {
        if (step->redacted[i])
            chain->values[i] = (wg_value_t){0};
    }
    record->payload.data = NULL; /* To be encoded again. */
}

static bool match_rate(wg_chain_t *chain, const wg_chain_step_t *step, int64_t *next_ns,
                       int64_t time_ns)
{
    /* A time far before the last one means that the source's clock was set back. */
    if (*next_ns != WG_NO_TIME && time_ns < *next_ns &&
        time_ns >= *next_ns - step->spec.duration_ns) {
        chain->owed |= WG_DELIVERY_SAMPLED;
        return false;
    }
    if (__builtin_add_overflow(time_ns, step->spec.duration_ns, next_ns))
        *next_ns = WG_NO_TIME;
    return true;
}

/* A time that is too far ahead is taken from its record, unless enough in a row agree with it. */
static void judge_jump(wg_chain_t *chain, const wg_middleware_t *spec, wg_record_t *record)
{
    wg_jumps_t *jumps = &chain->jumps;
    if (record->logical_ns == WG_NO_TIME)
        return;
    int64_t time_ns = wg_time_bound(record->logical_ns), most_ns = spec->duration_ns;
    if (jumps->newest_ns != WG_NO_TIME && time_ns - most_ns > jumps->newest_ns) {
        bool agrees =
            time_ns - most_ns <= jumps->doubted_ns && time_ns + most_ns >= jumps->doubted_ns;
        jumps->doubts = agrees ? jumps->doubts + 1 : 1;
        jumps->doubted_ns = time_ns;
        if (jumps->doubts < spec->confirm) {
            if (record->device_ns == WG_NO_TIME)
                record->device_ns = record->logical_ns;
            record->logical_ns = WG_NO_TIME;
            record->taints |= WG_TIME_UNKNOWN;
            ++*chain->doubted;
            return;
        }
    }
    *jumps = (wg_jumps_t){WG_MAX(jumps->newest_ns, time_ns)};
}

static void decode(wg_chain_t *chain, const wg_record_t *record)
{
    const wg_schema_t *schema = chain->plan->schema;
    if (schema && !wg_schema_decode(schema, record->payload, chain->values))
        memset(chain->values, 0, schema->count * sizeof *chain->values);
}

static bool operate(wg_chain_t *chain, wg_step_state_t *state, const wg_batch_t *batch,
                    wg_record_t *record)
{
    const wg_schema_t *schema = chain->plan->schema;
    wg_item_t item = wg_item_of(batch, chain->index, record, schema ? chain->values : NULL);
    item.encoded = !schema || record->payload.data;
    item.time_ns = chain->plan->timed && wg_record_lacks_time(record) ? WG_LOST_TIME
                                                                      : wg_time_bound(item.time_ns);
    wg_operator_answer_t *answer = &state->answer;
    wg_pipeline_clock(state->pipeline, chain->loop->now_ns, wg_loop_utc(chain->loop));
    wg_operator_step_run(state->pipeline, &item, answer);
    if (answer->lost || answer->payload.size > WG_RECORD_MAX_BYTES)
        chain->owed |= WG_DELIVERY_DROPPED;
    if (!answer->emitted || answer->payload.size > WG_RECORD_MAX_BYTES) {
        answer->payload.size = 0;
        return false;
    }
    if (answer->time_ns != item.time_ns)
        record->logical_ns = answer->time_ns == WG_LOST_TIME ? WG_NO_TIME : answer->time_ns;
    record->device_ns = answer->device_ns;
    record->taints = answer->taints | (answer->time_ns == WG_LOST_TIME ? WG_TIME_UNKNOWN : 0);
    record->payload = wg_buffer_bytes(&answer->payload);
    decode(chain, record);
    return true;
}

static bool apply_step(wg_chain_t *chain, size_t index, const wg_batch_t *batch,
                       wg_record_t *record, wg_error_t *error)
{
    const wg_chain_step_t *step = &chain->plan->steps[index];
    wg_step_state_t *state = &chain->states[index];
    switch (step->spec.kind) {
    case WG_STEP_VALIDATE:
        return validate(chain, step, batch, record, error);
    case WG_STEP_DEADLINE:
        return apply_deadline(chain, step, batch, record);
    case WG_STEP_IDEMPOTENT:
        return is_first(chain, step, state, record);
    case WG_STEP_RATE:
        return match_rate(chain, step, &state->next_ns, wg_record_time(batch, record));
    case WG_STEP_OPERATOR:
        return operate(chain, state, batch, record);
    case WG_STEP_MAX_JUMP:
        judge_jump(chain, &step->spec, record);
        break;
    case WG_STEP_REPAIR_TIME:
        repair_time(step, batch, record);
        break;
    case WG_STEP_REDACT:
        redact(chain, step, record);
        break;
    case WG_STEP_CORRELATE:
        wg_pb_bytes(edit_extra(chain, record), WG_EXTRA_CORRELATION,
                    id_of(chain, step->field, record));
        break;
    case WG_STEP_METRIC:
        ++*state->records;
        *state->bytes += record->payload.size;
        break;
    default:
        break;
    }
    return true;
}

bool wg_chain_apply(wg_chain_t *chain, const wg_batch_t *batch, uint64_t index, wg_record_t *record,
                    wg_error_t *error)
{
    const wg_schema_t *schema = chain->plan->schema;
    decode(chain, record);
    chain->index = index;
    chain->extra.size = chain->payload.size = 0;
    for (size_t i = 0; i < chain->plan->count; i++) {
        if (apply_step(chain, i, batch, record, error))
            continue;
        ++*chain->left_out;
        /* Its publisher may mend it and send it again, under the same key. */
        while (error && error->status && i--) {
            wg_map_t *recent = &chain->states[i].recent;
            if (recent->entries.last)
                forget(recent, recent->entries.last);
        }
        return false;
    }
    if (schema && !record->payload.data) {
        wg_schema_encode(schema, chain->values, &chain->payload);
        record->payload = wg_buffer_bytes(&chain->payload);
    }
    if (chain->extra.size && chain->extra.size <= WG_EXTRA_MAX_BYTES)
        record->extra = wg_buffer_bytes(&chain->extra);
    record->taints |= chain->owed;
    chain->owed = 0;
    return true;
}
