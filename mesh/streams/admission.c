#include "mesh/streams/admission.h"

#include "core/base/text.h"
#include "core/model/columns.h"

typedef struct {
    const wg_schema_t *schema;
    int time_field, key_field;
    int64_t unit_ns;
    wg_buffer_t key;
    uint64_t bad, timeless; /* The first that is not of the schema, or has no time; from 1. */
} admission_t;

static void admit_record(void *context, uint64_t index, wg_record_t *record)
{
    admission_t *self = context;
    wg_value_t values[WG_FIELDS_MAX];
    if (!wg_schema_decode(self->schema, record->payload, values)) {
        self->bad = self->bad ? self->bad : index + 1;
        return;
    }
    const wg_field_t *fields = self->schema->fields;
    /* A time that an earlier route has found false is not taken up again. */
    bool disbelieved = record->taints & WG_TIME_UNKNOWN && record->device_ns != WG_NO_TIME;
    if (self->time_field >= 0 && record->logical_ns == WG_NO_TIME && !disbelieved) {
        record->logical_ns =
            wg_value_time(fields[self->time_field].type, values[self->time_field], self->unit_ns);
        if (record->logical_ns == WG_NO_TIME) {
            record->taints |= WG_TIME_UNKNOWN;
            self->timeless = self->timeless ? self->timeless : index + 1;
        }
    }
    if (self->key_field >= 0 && !record->key.size) {
        self->key.size = 0;
        wg_value_format(fields[self->key_field].type, values[self->key_field], &self->key);
        record->key = wg_text_abridge(&self->key, WG_KEY_MAX_BYTES);
    }
}

static int field_index(const wg_schema_t *schema, const char *name)
{
    return name[0] ? wg_schema_find(schema, name) : -1;
}

wg_batch_t *wg_admission_apply(const wg_descriptor_t *descriptor, wg_batch_t *batch, bool validate,
                               wg_error_t *error)
{
    const wg_schema_t *schema = descriptor->schema.type;
    if (descriptor->flow.fire_and_forget) {
        wg_batch_t *tainted = wg_batch_copy(batch);
        wg_batch_release(batch);
        batch = tainted;
        batch->taints |= WG_COHERENCE_ECHO_UNMATCHED;
    }
    /* Operators give their records times and keys themselves. */
    if (!schema || (!validate && batch->origin.kind == WG_PRODUCER_TRANSFORM &&
                    descriptor->identity.producer_kind == WG_PRODUCER_TRANSFORM))
        return batch;
    admission_t self = {schema, field_index(schema, descriptor->time.field),
                        field_index(schema, descriptor->ordering.key_field),
                        descriptor->time.unit_ns};
    if (self.time_field >= 0 || self.key_field >= 0) {
        wg_batch_t *filled = wg_batch_rewrite(batch, 0, batch->count, admit_record, &self);
        wg_batch_release(batch);
        wg_buffer_free(&self.key);
        batch = filled;
    } else if (validate) {
        wg_records_t records;
        wg_records_open(&records, batch);
        for (wg_record_t record; wg_records_next(&records, &record);)
            admit_record(&self, records.index - 1, &record);
    }
    if (validate && self.timeless && (!self.bad || self.timeless < self.bad)) {
        wg_fail(error, WG_INVALID, "record %llu has no usable time in its field %s",
                (unsigned long long)batch->sequence + self.timeless, descriptor->time.field);
        return wg_batch_cut(batch, self.timeless - 1);
    }
    if (validate && self.bad) {
        wg_fail(error, WG_INVALID, "record %llu is not a %s, which %s carries",
                (unsigned long long)batch->sequence + self.bad, schema->name,
                wg_route_short(&descriptor->identity.route).text);
        return wg_batch_cut(batch, self.bad - 1);
    }
    if (batch->columns.size <= WG_BATCH_MAX_BYTES)
        return batch;
    wg_fail(error, WG_LIMIT, "a batch with its keys is past %d bytes", WG_BATCH_MAX_BYTES);
    return wg_batch_cut(batch, 0);
}
