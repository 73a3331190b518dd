#include "core/base/varint.h"
#include "core/model/column_numbers.h"
#include "core/model/columns.h"
#include "core/model/compression.h"

static bool split_columns(wg_records_t *records)
{
    wg_bytes_t *const columns[] = {
        [WG_COLUMN_PAYLOADS] = &records->payloads, [WG_COLUMN_SIZES] = &records->sizes,
        [WG_COLUMN_LOGICAL] = &records->logical,   [WG_COLUMN_DEVICE] = &records->device,
        [WG_COLUMN_TAINTS] = &records->taints,     [WG_COLUMN_KEY_SIZES] = &records->key_sizes,
        [WG_COLUMN_KEYS] = &records->keys,         [WG_COLUMN_EXTRA_SIZES] = &records->extra_sizes,
        [WG_COLUMN_EXTRAS] = &records->extras,     [WG_COLUMN_SOURCES] = &records->sources,
        [WG_COLUMN_LINEAGE] = &records->lineage,
    };
    wg_bytes_t in = records->batch->columns;
    for (wg_pb_field_t field; wg_pb_take(&in, &field);) {
        if (field.number >= WG_COUNT(columns))
            continue;
        if (field.type != WG_PB_BYTES)
            return false;
        if (field.bytes.size)
            *columns[field.number] = field.bytes;
    }
    return in.size == 0;
}

void wg_records_open(wg_records_t *records, const wg_batch_t *batch)
{
    *records = (wg_records_t){.batch = batch};
    if (batch->gap.cause || !batch->count || batch->count > WG_BATCH_MAX_RECORDS ||
        !split_columns(records))
        return;
    records->count = batch->count;
    records->uniform_size = records->payloads.size / batch->count;
    records->plain = !records->logical.data && !records->device.data && !records->taints.data &&
                     !records->key_sizes.data && !records->extra_sizes.data;
}

/* An absent column leaves `value` as it is. */
static inline bool take_number(wg_bytes_t *column, uint64_t *value)
{
    return !column->data || wg_varint_take(column, value);
}

static inline bool take_bytes(wg_bytes_t *sizes, uint64_t size, size_t limit, wg_bytes_t *from,
                              wg_bytes_t *out)
{
    if (!take_number(sizes, &size) || size > from->size || size > limit)
        return false;
    *out = wg_bytes(from->data, size);
    if (size)
        *from = wg_bytes(from->data + size, from->size - size);
    return true;
}

static inline bool take_time(wg_bytes_t *column, int64_t *last_ns, int64_t *out)
{
    uint64_t delta;
    if (!column->data)
        return true;
    if (!wg_varint_take(column, &delta))
        return false;
    *out = *last_ns = (int64_t)((uint64_t)*last_ns + (uint64_t)wg_unzigzag(delta));
    return true;
}

bool wg_records_next(wg_records_t *records, wg_record_t *record)
{
    if (records->index >= records->count)
        return false;
    /* Member by member: a copy of a struct that was just filled in stalls the processor. */
    record->key = record->extra = (wg_bytes_t){0};
    record->logical_ns = record->device_ns = WG_NO_TIME;
    record->taints = 0;
    if (!take_bytes(&records->sizes, records->uniform_size, WG_RECORD_MAX_BYTES, &records->payloads,
                    &record->payload))
        return false;
    if (!records->plain &&
        !(take_time(&records->logical, &records->last_logical_ns, &record->logical_ns) &&
          take_time(&records->device, &records->last_device_ns, &record->device_ns) &&
          take_number(&records->taints, &record->taints) &&
          take_bytes(&records->key_sizes, 0, WG_KEY_MAX_BYTES, &records->keys, &record->key) &&
          take_bytes(&records->extra_sizes, 0, WG_EXTRA_MAX_BYTES, &records->extras,
                     &record->extra)))
        return false;
    record->taints |= records->batch->taints;
    records->index++;
    return true;
}

/* These return how many of `count` the column has. They work on copies, which stay in registers. */
static size_t take_each_bytes(wg_bytes_t *sizes, size_t usual, size_t limit, wg_bytes_t *from,
                              wg_bytes_t *out, size_t count)
{
    wg_bytes_t sizes_left = *sizes, left = *from;
    size_t row = 0;
    while (row < count && take_bytes(&sizes_left, usual, limit, &left, &out[row]))
        row++;
    *sizes = sizes_left;
    *from = left;
    return row;
}

static size_t take_each_time(wg_bytes_t *column, int64_t *last_ns, int64_t *out, size_t count)
{
    wg_bytes_t left = *column;
    int64_t time_ns = *last_ns;
    size_t row = 0;
    while (row < count && take_time(&left, &time_ns, &out[row]))
        row++;
    *column = left;
    *last_ns = time_ns;
    return row;
}

size_t wg_records_next_run(wg_records_t *records, size_t most, wg_record_run_t *run)
{
    size_t wanted = (size_t)WG_MIN(records->count - records->index, most), count = wanted;
    /* What an absent column stands for is filled in only once. */
    for (size_t row = 0; !records->index && row < count; row++) {
        run->keys[row] = run->extras[row] = (wg_bytes_t){0};
        run->logical_ns[row] = run->device_ns[row] = WG_NO_TIME;
        run->taints[row] = records->batch->taints;
    }
    count = take_each_bytes(&records->sizes, records->uniform_size, WG_RECORD_MAX_BYTES,
                            &records->payloads, run->payloads, count);
    if (records->logical.data)
        count =
            take_each_time(&records->logical, &records->last_logical_ns, run->logical_ns, count);
    if (records->device.data)
        count = take_each_time(&records->device, &records->last_device_ns, run->device_ns, count);
    for (size_t row = 0; records->taints.data && row < count; row++) {
        if (!take_number(&records->taints, &run->taints[row]))
            count = row;
        run->taints[row] |= records->batch->taints;
    }
    if (records->key_sizes.data)
        count = take_each_bytes(&records->key_sizes, 0, WG_KEY_MAX_BYTES, &records->keys, run->keys,
                                count);
    if (records->extra_sizes.data)
        count = take_each_bytes(&records->extra_sizes, 0, WG_EXTRA_MAX_BYTES, &records->extras,
                                run->extras, count);
    records->index += count;
    if (count < wanted)
        records->count = records->index;
    return count;
}

bool wg_records_next_lineage(wg_records_t *records, wg_lineage_t *lineage)
{
    wg_bytes_t in = records->lineage;
    uint64_t step, kind, delta, count;
    if (!wg_varint_take(&in, &step) || !wg_varint_take(&in, &kind) ||
        !wg_varint_take(&in, &delta) || !wg_varint_take(&in, &count))
        return false;
    wg_lineage_t *last = &records->last_lineage;
    uint64_t left = records->count - last->child, children = kind & 1 ? count : 1;
    if (kind >> 2 >= records->sources.size / 16 || step >= left || !count || children > left - step)
        return false;

    const uint8_t *source = records->sources.data + (kind >> 2) * 16;
    wg_cursor_t at = {wg_le_load(source + 8, 8),
                      last->parents.first.at.offset + (uint64_t)wg_unzigzag(delta)};
    *last = (wg_lineage_t){
        last->child + step, children, {{wg_le_load(source, 8), at}, count, kind & 2}};
    *lineage = *last;
    records->lineage = in;
    return true;
}

bool wg_lineage_of(const wg_lineage_t *lineage, uint64_t index, wg_parents_t *parents)
{
    if (index < lineage->child || index - lineage->child >= lineage->children)
        return false;
    *parents = lineage->parents;
    if (lineage->children > 1) {
        parents->first.at.offset += index - lineage->child;
        parents->count = 1;
    }
    return true;
}

wg_status_t wg_batch_check(const wg_batch_t *batch, wg_error_t *error)
{
    if (batch->gap.cause)
        return batch->columns.size ? wg_fail(error, WG_INVALID, "a gap record has records") : WG_OK;
    if (batch->count > WG_BATCH_MAX_RECORDS || batch->columns.size > WG_BATCH_MAX_BYTES)
        return wg_fail(error, WG_LIMIT, "a batch may hold %d records and %d bytes",
                       WG_BATCH_MAX_RECORDS, WG_BATCH_MAX_BYTES);

    if (wg_batch_is_compressed(batch))
        return wg_fail(error, WG_INVALID, "only a route's owner may compress a batch");
    wg_records_t records;
    wg_records_open(&records, batch);
    if (records.plain && !records.sizes.data && records.uniform_size <= WG_RECORD_MAX_BYTES) {
        records.index = records.count;
        records.payloads.size %= records.count;
    }
    for (wg_record_t record; wg_records_next(&records, &record);)
        continue;
    for (wg_lineage_t lineage; wg_records_next_lineage(&records, &lineage);)
        continue;
    if (!batch->count || records.index != batch->count || records.payloads.size ||
        records.sizes.size || records.logical.size || records.device.size || records.taints.size ||
        records.key_sizes.size || records.keys.size || records.extra_sizes.size ||
        records.extras.size || records.lineage.size)
        return wg_fail(
            error, WG_INVALID,
            "the columns of a batch do not describe its %llu records of at most %d bytes, "
            "with keys of at most %d and extras of at most %d",
            (unsigned long long)batch->count, WG_RECORD_MAX_BYTES, WG_KEY_MAX_BYTES,
            WG_EXTRA_MAX_BYTES);
    return WG_OK;
}

int64_t wg_record_time(const wg_batch_t *batch, const wg_record_t *record)
{
    if (record->logical_ns != WG_NO_TIME)
        return record->logical_ns;
    int64_t utc_ns = wg_batch_utc(batch);
    return utc_ns != WG_NO_TIME ? utc_ns : batch->ingest_ns;
}

wg_address_t wg_record_root(const wg_batch_t *batch, uint64_t route_id, uint64_t index)
{
    wg_address_t root = {route_id, {batch->at.epoch, batch->at.offset + index}};
    bool derived = false;
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_lineage_t entry; wg_records_next_lineage(&records, &entry) && entry.child <= index;) {
        wg_parents_t parents;
        if (!wg_lineage_of(&entry, index, &parents))
            continue;
        if (parents.root)
            return parents.first;
        if (!derived)
            root = parents.first;
        derived = true;
    }
    return root;
}

bool wg_records_next_begun(wg_records_t *records, wg_lineage_t *lineage)
{
    wg_bytes_t rest = records->lineage;
    wg_lineage_t last = records->last_lineage;
    if (wg_records_next_lineage(records, lineage) && lineage->child < records->index)
        return true;
    records->lineage = rest;
    records->last_lineage = last;
    return false;
}

wg_address_t wg_records_root(wg_records_t *records, uint64_t route_id)
{
    uint64_t index = records->index - 1;
    wg_parents_t parents;
    for (wg_lineage_t entry; records->lineage.size && wg_records_next_begun(records, &entry);) {
        wg_lineage_t *first = entry.parents.root ? &records->first_root : &records->first_parent;
        if (!wg_lineage_of(first, index, &parents))
            *first = entry;
    }
    if (wg_lineage_of(&records->first_root, index, &parents) ||
        wg_lineage_of(&records->first_parent, index, &parents))
        return parents.first;
    return (wg_address_t){route_id, {records->batch->at.epoch, records->batch->at.offset + index}};
}
