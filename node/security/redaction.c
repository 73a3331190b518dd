#include "core/base/varint.h"
#include "core/model/columns.h"
#include "node/security/policy.h"

typedef struct {
    uint32_t hidden[WG_NAMES_MAX];
    size_t count;
    bool key, time; /* They were taken from a hidden field. */
    bool all; /* The schema lacks a field that should be hidden, so nothing is safe to show. */
    wg_buffer_t payload;
} redaction_t;

static bool is_hidden(const redaction_t *redaction, uint32_t number)
{
    for (size_t i = 0; i < redaction->count; i++) {
        if (redaction->hidden[i] == number)
            return true;
    }
    return redaction->all;
}

static void redact_record(void *context, uint64_t index, wg_record_t *record)
{
    (void)index;
    redaction_t *redaction = context;
    redaction->payload.size = 0;
    wg_bytes_t in = record->payload;
    wg_pb_field_t field;
    for (const uint8_t *start = in.data; wg_pb_take(&in, &field); start = in.data) {
        if (!is_hidden(redaction, field.number))
            wg_buffer_append(&redaction->payload, start, (size_t)(in.data - start));
    }
    record->payload = wg_buffer_bytes(&redaction->payload);
    if (redaction->key)
        record->key = (wg_bytes_t){0};
    if (redaction->time)
        record->logical_ns = record->device_ns = WG_NO_TIME;
}

wg_batch_t *wg_redact(const wg_descriptor_t *descriptor, wg_batch_t *batch)
{
    const wg_schema_t *schema = descriptor->schema.type;
    const wg_names_t *names = &descriptor->security.redact;
    /* An operator may have keyed the records by any field, unless the route names one. */
    redaction_t redaction = {.key = !descriptor->ordering.key_field[0]};
    for (size_t i = 0; i < names->count; i++) {
        int index = schema ? wg_schema_find(schema, names->names[i]) : -1;
        redaction.all |= index < 0;
        redaction.key |= strcmp(names->names[i], descriptor->ordering.key_field) == 0;
        redaction.time |= strcmp(names->names[i], descriptor->time.field) == 0;
        if (index >= 0)
            redaction.hidden[redaction.count++] = schema->fields[index].number;
    }
    wg_batch_t *redacted = wg_batch_rewrite(batch, 0, batch->count, redact_record, &redaction);
    wg_batch_release(batch);
    wg_buffer_free(&redaction.payload);
    return redacted;
}
