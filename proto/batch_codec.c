#include "proto/batch_codec.h"

#include "core/base/varint.h"

enum { COUNT = 2, OFFSET_STEP, SEQUENCE_STEP, INGEST_STEP, TAINTS, EPOCH, ORIGIN, GAP, COLUMNS };
enum { PRODUCER = 1, KIND, INCARNATION, EMITTER, CLOCK, UTC_OFFSET, UTC_ERROR };
enum { CAUSE = 1, MISSING };

/* Far above any real offset, and low enough that sums of two cannot wrap. */
#define POSITION_MAX (UINT64_C(1) << 62)

static void put_step(wg_buffer_t *out, uint32_t number, uint64_t to, uint64_t from)
{
    wg_pb_varint(out, number, wg_zigzag((int64_t)(to - from)));
}

static void put_message(wg_buffer_t *out, uint32_t number, wg_buffer_t *message)
{
    wg_pb_header(out, number, message->size);
    wg_buffer_append(out, message->data, message->size);
    wg_buffer_free(message);
}

static void put_origin(wg_buffer_t *out, const wg_origin_t *origin)
{
    wg_buffer_t message = {0};
    wg_pb_bytes(&message, PRODUCER, wg_text(origin->producer));
    wg_pb_varint(&message, KIND, origin->kind);
    wg_pb_fixed64(&message, INCARNATION, origin->incarnation);
    wg_pb_bytes(&message, EMITTER, wg_text(origin->emitter));
    wg_pb_fixed64(&message, CLOCK, origin->clock);
    if (origin->utc_offset_ns != WG_NO_TIME) {
        wg_varint_put(&message, UTC_OFFSET << 3);
        wg_varint_put(&message, wg_zigzag(origin->utc_offset_ns));
    }
    wg_pb_varint(&message, UTC_ERROR, (uint64_t)origin->utc_error_ns);
    put_message(out, ORIGIN, &message);
}

static void remember(wg_batch_context_t *context, const wg_batch_t *batch)
{
    context->end = wg_batch_end(batch);
    context->sequence = batch->sequence + batch->count;
    context->ingest_ns = batch->ingest_ns;
}

void wg_batch_encode_head(wg_batch_context_t *context, const wg_batch_t *batch, wg_buffer_t *out)
{
    wg_pb_varint(out, COUNT, batch->count);
    put_step(out, OFFSET_STEP, batch->at.offset, context->end.offset);
    put_step(out, SEQUENCE_STEP, batch->sequence, context->sequence);
    put_step(out, INGEST_STEP, (uint64_t)batch->ingest_ns, (uint64_t)context->ingest_ns);
    wg_pb_varint(out, TAINTS, batch->taints);
    if (batch->at.epoch != context->end.epoch)
        wg_pb_fixed64(out, EPOCH, batch->at.epoch);
    if (!context->has_origin || !wg_origin_equal(&context->origin, &batch->origin)) {
        put_origin(out, &batch->origin);
        context->origin = batch->origin;
        context->has_origin = true;
    }
    if (batch->gap.cause) {
        wg_buffer_t message = {0};
        wg_pb_varint(&message, CAUSE, batch->gap.cause);
        wg_pb_varint(&message, MISSING, batch->gap.missing);
        put_message(out, GAP, &message);
    }
    if (batch->columns.size)
        wg_pb_header(out, COLUMNS, batch->columns.size);
    remember(context, batch);
}

static bool take_name(char name[WG_NAME_SIZE], wg_bytes_t bytes)
{
    if (bytes.size >= WG_NAME_SIZE)
        return false;
    memset(name, 0, WG_NAME_SIZE);
    for (size_t i = 0; i < bytes.size; i++) {
        if (bytes.data[i] < ' ' || bytes.data[i] > '~')
            return false;
        name[i] = (char)bytes.data[i];
    }
    return true;
}

static bool take_origin(wg_bytes_t in, wg_origin_t *origin)
{
    *origin = (wg_origin_t){.utc_offset_ns = WG_NO_TIME};
    for (wg_pb_field_t field; wg_pb_take(&in, &field);) {
        if ((field.number == PRODUCER && !take_name(origin->producer, field.bytes)) ||
            (field.number == EMITTER && !take_name(origin->emitter, field.bytes)))
            return false;
        if (field.number == KIND && field.value <= WG_PRODUCER_LIFECYCLE_SERVICE)
            origin->kind = (wg_producer_kind_t)field.value;
        else if (field.number == INCARNATION)
            origin->incarnation = field.value;
        else if (field.number == CLOCK)
            origin->clock = field.value;
        else if (field.number == UTC_OFFSET)
            origin->utc_offset_ns = wg_unzigzag(field.value);
        else if (field.number == UTC_ERROR)
            origin->utc_error_ns = (int64_t)(field.value & INT64_MAX);
    }
    return in.size == 0;
}

static bool take_gap(wg_bytes_t in, wg_gap_t *gap)
{
    for (wg_pb_field_t field; wg_pb_take(&in, &field);) {
        if (field.number == CAUSE)
            gap->cause = (wg_gap_cause_t)WG_MIN(field.value, UINT8_MAX);
        else if (field.number == MISSING)
            gap->missing = field.value;
    }
    return in.size == 0 && gap->cause;
}

static bool take_field(const wg_pb_field_t *field, wg_batch_t *head)
{
    uint64_t step = (uint64_t)wg_unzigzag(field->value);
    switch (field->number) {
    case COUNT:
        head->count = field->value;
        break;
    case OFFSET_STEP:
        head->at.offset += step;
        break;
    case SEQUENCE_STEP:
        head->sequence += step;
        break;
    case INGEST_STEP:
        head->ingest_ns = (int64_t)((uint64_t)head->ingest_ns + step);
        break;
    case TAINTS:
        head->taints = field->value;
        break;
    case EPOCH:
        head->at.epoch = field->value;
        break;
    case ORIGIN:
        return take_origin(field->bytes, &head->origin);
    case GAP:
        return take_gap(field->bytes, &head->gap);
    case COLUMNS:
        head->columns = field->bytes;
        break;
    default:
        break;
    }
    return true;
}

wg_status_t wg_batch_decode(wg_batch_context_t *context, wg_bytes_t message, wg_blob_t *blob,
                            wg_batch_t **out, wg_error_t *error)
{
    wg_batch_t head = {.at = context->end,
                       .sequence = context->sequence,
                       .ingest_ns = context->ingest_ns,
                       .origin = context->origin,
                       .blob = blob};
    if (!context->has_origin)
        head.origin.utc_offset_ns = WG_NO_TIME;
    bool sound = true;
    for (wg_pb_field_t field; sound && wg_pb_take(&message, &field);)
        sound = take_field(&field, &head);
    if (!sound || message.size || (head.at.offset | head.sequence | head.count) >= POSITION_MAX ||
        (!head.gap.cause && !head.count))
        return wg_fail(error, WG_INVALID, "a batch is malformed");
    if (!head.gap.cause && head.count > WG_BATCH_MAX_RECORDS)
        return wg_fail(error, WG_INVALID, "a batch may hold %d records", WG_BATCH_MAX_RECORDS);

    wg_batch_t *batch = wg_batch_copy(&head);
    if (!blob && head.columns.size) {
        batch->blob = wg_blob_create(head.columns.size);
        batch->columns.data = memcpy(batch->blob->data, head.columns.data, head.columns.size);
    }
    context->origin = head.origin;
    context->has_origin = true;
    remember(context, batch);
    *out = batch;
    return WG_OK;
}
