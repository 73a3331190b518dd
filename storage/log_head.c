/* A log's own values on disk, as Protobuf fields. */
#include "core/base/varint.h"
#include "storage/internal.h"

enum { NAME = 1, MAX_BYTES, MAX_AGE, IN_DOUBT, WRITTEN_BYTES, FIRST_SPAN, EPOCH, FIRST, END };
enum { EVICTED_SPAN = 1, EVICTED_OFFSET, EVICTED_BYTES, EVICTED_FORCED };
enum { NEXT = 1, TURN };

static void write_sequences(wg_log_t *log, wg_kv_txn_t *txn, wg_buffer_t *value)
{
    /* Those that changed are the ones that wrote last. */
    for (wg_link_t *link = log->sequences.entries.last; link; link = link->previous) {
        wg_entry_t *entry = WG_OWNER(link, wg_entry_t, link);
        wg_sequence_t *sequence = entry->value;
        if (!sequence->changed)
            break;
        sequence->changed = false;
        uint64_t incarnation;
        memcpy(&incarnation, entry->key, sizeof incarnation);
        wg_store_key_t key = wg_key_of_log(log->id, WG_PART_SEQUENCE);
        wg_key_add(&key, incarnation);
        value->size = 0;
        wg_pb_varint(value, NEXT, sequence->next);
        wg_pb_varint(value, TURN, sequence->turn);
        wg_kv_put(txn, wg_key_bytes(&key), wg_buffer_bytes(value));
    }
}

void wg_log_write_head(wg_log_t *log, wg_kv_txn_t *txn)
{
    wg_buffer_t value = {0};
    wg_pb_bytes(&value, NAME, wg_text(log->name.text));
    wg_pb_varint(&value, MAX_BYTES, log->spec.max_bytes);
    wg_pb_varint(&value, MAX_AGE, (uint64_t)log->spec.max_age_ns);
    wg_pb_varint(&value, IN_DOUBT, log->in_doubt);
    wg_pb_varint(&value, WRITTEN_BYTES, log->written_bytes);
    wg_pb_varint(&value, FIRST_SPAN, log->first_span);
    for (size_t i = 0; i < log->spans.count; i++) {
        const wg_span_t *span = &log->spans.items[i];
        /* The open chunk is the journal's to restore. */
        bool open = i + 1 == log->spans.count && log->open.bytes.size;
        wg_pb_fixed64(&value, EPOCH, span->epoch);
        wg_pb_varint(&value, FIRST, span->first);
        wg_pb_varint(&value, END, open ? log->open.extent.first : span->end);
    }
    wg_store_key_t key = wg_key_of_log(log->id, WG_PART_HEAD);
    wg_kv_put(txn, wg_key_bytes(&key), wg_buffer_bytes(&value));
    write_sequences(log, txn, &value);
    wg_buffer_free(&value);
}

void wg_log_write_evicted(const wg_log_t *log, wg_kv_txn_t *txn)
{
    wg_buffer_t value = {0};
    wg_pb_varint(&value, EVICTED_SPAN, log->evicting.until.span);
    wg_pb_varint(&value, EVICTED_OFFSET, log->evicting.until.offset);
    wg_pb_varint(&value, EVICTED_BYTES, log->evicting.bytes);
    wg_pb_varint(&value, EVICTED_FORCED, log->evicting.forced);
    wg_store_key_t key = wg_key_of_log(log->id, WG_PART_EVICTED);
    wg_kv_put(txn, wg_key_bytes(&key), wg_buffer_bytes(&value));
    wg_buffer_free(&value);
}

static void load_head_field(wg_log_t *log, const wg_pb_field_t *field)
{
    wg_span_t *span = wg_log_last_span(log);
    if (field->number == NAME && field->bytes.size && field->bytes.size < sizeof log->name.text)
        memcpy(log->name.text, field->bytes.data, field->bytes.size);
    else if (field->number == MAX_BYTES)
        log->spec.max_bytes = field->value;
    else if (field->number == MAX_AGE)
        log->spec.max_age_ns = (int64_t)(field->value & INT64_MAX);
    else if (field->number == IN_DOUBT)
        log->in_doubt = field->value;
    else if (field->number == WRITTEN_BYTES)
        log->written_bytes = field->value;
    else if (field->number == FIRST_SPAN)
        log->first_span = field->value;
    else if (field->number == EPOCH)
        WG_PUSH(log->spans, (wg_span_t){.epoch = field->value});
    else if (field->number == FIRST && span)
        span->first = field->value;
    else if (field->number == END && span)
        span->end = field->value;
}

static void load_evicted_field(wg_evicted_t *evicted, const wg_pb_field_t *field)
{
    if (field->number == EVICTED_SPAN)
        evicted->until.span = field->value;
    else if (field->number == EVICTED_OFFSET)
        evicted->until.offset = field->value;
    else if (field->number == EVICTED_BYTES)
        evicted->bytes = field->value;
    else if (field->number == EVICTED_FORCED)
        evicted->forced = field->value;
}

static void load_sequence(wg_log_t *log, uint64_t incarnation, wg_bytes_t *value)
{
    wg_sequence_t *sequence = WG_NEW(wg_sequence_t);
    for (wg_pb_field_t field; wg_pb_take(value, &field);) {
        if (field.number == NEXT)
            sequence->next = field.value;
        else if (field.number == TURN)
            sequence->turn = field.value;
    }
    log->last_turn = WG_MAX(log->last_turn, sequence->turn);
    free(wg_map_put(&log->sequences, WG_KEY(incarnation), sequence));
    /* They come in key order and are kept by turn. */
    size_t left = log->sequences.entries.count - 1;
    WG_MAP_EACH (entry, &log->sequences) {
        if (!left--)
            break;
        if (((wg_sequence_t *)entry->value)->turn > sequence->turn)
            wg_list_append(&log->sequences.entries, &entry->link);
    }
}

static bool has_sound_spans(const wg_log_t *log)
{
    for (size_t i = 0; i < log->spans.count; i++) {
        const wg_span_t *span = &log->spans.items[i];
        if (!span->epoch || span->first > span->end || span->end >= WG_STORED_NUMBER_MAX ||
            wg_log_span_of(log, span->epoch) != span)
            return false;
    }
    return log->first_span < WG_STORED_NUMBER_MAX;
}

bool wg_log_load_part(wg_log_t *log, wg_bytes_t key, wg_bytes_t value)
{
    uint8_t part = key.data[WG_LOG_KEY_BYTES - 1];
    if (key.size != WG_LOG_KEY_BYTES + (part == WG_PART_SEQUENCE ? sizeof(uint64_t) : 0))
        return false;
    if (part == WG_PART_SEQUENCE)
        load_sequence(log, wg_key_number(key, WG_LOG_KEY_BYTES), &value);
    for (wg_pb_field_t field; wg_pb_take(&value, &field);) {
        if (part == WG_PART_HEAD)
            load_head_field(log, &field);
        else if (part == WG_PART_EVICTED)
            load_evicted_field(&log->evicted, &field);
    }
    if (log->evicted.until.span >= WG_STORED_NUMBER_MAX) {
        log->evicted = (wg_evicted_t){0};
        return false;
    }
    return value.size == 0 && (part != WG_PART_HEAD || has_sound_spans(log));
}
