#include "core/base/varint.h"
#include "core/model/column_numbers.h"
#include "core/model/columns.h"
#include "core/model/compression.h"

enum {
    HEADROOM = 8,           /* For the tag and length that go before the payloads. */
    COPIED_BELOW = 8 << 10, /* A smaller batch is copied out, so that it pins no spare room. */
    COLUMNS_RESERVED_FROM = 128,
    LINEAGE_COST = 8,
    RUNS_SEARCHED = 4,
};

static void reserve(wg_builder_t *builder, size_t more)
{
    size_t needed = HEADROOM + builder->payload_bytes + more;
    if (builder->payloads && builder->payloads->size >= needed)
        return;
    size_t size = WG_MAX(needed + WG_MIN(needed, WG_BATCH_TARGET_BYTES / 8), builder->hint_bytes);
    if (!builder->payloads)
        builder->payloads = wg_blob_create(size);
    else
        builder->payloads = wg_resize(builder->payloads, sizeof(wg_blob_t) + size);
    builder->payloads->size = size;
}

/* A column is left out while every value is `usual`, and filled in at the first that is not. */
static inline void put(wg_buffer_t *column, uint32_t index, uint64_t value, uint64_t usual)
{
    if (!column->size) {
        if (value == usual)
            return;
        for (uint32_t i = 0; i < index; i++)
            wg_varint_put(column, usual);
    }
    wg_varint_put(column, value);
}

static inline void put_time(wg_buffer_t *column, uint32_t index, int64_t ns, int64_t *last_ns)
{
    if (!column->size) {
        if (ns == WG_NO_TIME)
            return;
        *last_ns = index ? WG_NO_TIME : 0;
        for (uint32_t i = 0; i < index; i++)
            wg_varint_put(column, i ? 0 : wg_zigzag(WG_NO_TIME));
    }
    wg_varint_put(column, wg_zigzag((int64_t)((uint64_t)ns - (uint64_t)*last_ns)));
    *last_ns = ns;
}

void wg_builder_add(wg_builder_t *builder, const wg_record_t *record)
{
    size_t size = record->payload.size;
    uint32_t index = builder->count++;
    reserve(builder, size);
    if (size)
        memcpy(builder->payloads->data + HEADROOM + builder->payload_bytes, record->payload.data,
               size);
    builder->payload_bytes += size;
    if (index == 0)
        builder->first_size = size;

    put(&builder->sizes, index, size, builder->first_size);
    put_time(&builder->logical, index, record->logical_ns, &builder->last_logical_ns);
    put_time(&builder->device, index, record->device_ns, &builder->last_device_ns);
    put(&builder->taints, index, record->taints, 0);
    put(&builder->key_sizes, index, record->key.size, 0);
    put(&builder->extra_sizes, index, record->extra.size, 0);
    if (record->key.size | record->extra.size) {
        wg_buffer_append(&builder->keys, record->key.data, record->key.size);
        wg_buffer_append(&builder->extras, record->extra.data, record->extra.size);
        builder->side_bytes += record->key.size + record->extra.size;
    }
}

static bool same_source(const wg_address_t *a, const wg_address_t *b)
{
    return a->route_id == b->route_id && a->at.epoch == b->at.epoch;
}

void wg_builder_parents(wg_builder_t *builder, wg_parents_t parents)
{
    uint64_t child = builder->count - 1;
    size_t count = builder->lineage.count;
    for (size_t back = 1; parents.count == 1 && back <= WG_MIN(count, RUNS_SEARCHED); back++) {
        wg_lineage_t *run = &builder->lineage.items[count - back];
        if (run->child + run->children == child && run->children == run->parents.count &&
            run->parents.first.at.offset + run->children == parents.first.at.offset &&
            run->parents.root == parents.root && same_source(&run->parents.first, &parents.first)) {
            run->children++;
            run->parents.count++;
            return;
        }
    }
    WG_PUSH(builder->lineage, (wg_lineage_t){child, 1, parents});
    builder->side_bytes += LINEAGE_COST;
}

static void flush_column(wg_builder_t *builder, uint32_t number, wg_buffer_t *column)
{
    wg_pb_bytes(&builder->tail, number, wg_buffer_bytes(column));
    column->size = 0;
}

static uint64_t source_index(wg_buffer_t *sources, const wg_address_t *address)
{
    uint8_t entry[16];
    wg_le_store(entry, address->route_id, 8);
    wg_le_store(entry + 8, address->at.epoch, 8);
    size_t at = 0;
    while (at < sources->size && memcmp(sources->data + at, entry, sizeof entry) != 0)
        at += sizeof entry;
    if (at == sources->size)
        wg_buffer_append(sources, entry, sizeof entry);
    return at / sizeof entry;
}

static void flush_lineage(wg_builder_t *builder)
{
    /* Both were flushed just before, so their memory is free to use. */
    wg_buffer_t *sources = &builder->keys, *entries = &builder->extras;
    wg_lineage_t last = {0};
    for (size_t i = 0; i < builder->lineage.count; i++) {
        const wg_lineage_t *entry = &builder->lineage.items[i];
        const wg_parents_t *parents = &entry->parents;
        wg_varint_put(entries, entry->child - last.child);
        wg_varint_put(entries, source_index(sources, &parents->first) << 2 |
                                   (uint64_t)parents->root << 1 | (entry->children > 1));
        wg_varint_put(
            entries, wg_zigzag((int64_t)(parents->first.at.offset - last.parents.first.at.offset)));
        wg_varint_put(entries, parents->count);
        last = *entry;
    }
    builder->lineage.count = 0;
    flush_column(builder, WG_COLUMN_SOURCES, sources);
    flush_column(builder, WG_COLUMN_LINEAGE, entries);
}

wg_batch_t *wg_builder_finish(wg_builder_t *builder)
{
    if (!builder->count)
        return NULL;
    builder->tail.size = 0;
    flush_column(builder, WG_COLUMN_SIZES, &builder->sizes);
    flush_column(builder, WG_COLUMN_LOGICAL, &builder->logical);
    flush_column(builder, WG_COLUMN_DEVICE, &builder->device);
    flush_column(builder, WG_COLUMN_TAINTS, &builder->taints);
    flush_column(builder, WG_COLUMN_KEY_SIZES, &builder->key_sizes);
    flush_column(builder, WG_COLUMN_KEYS, &builder->keys);
    flush_column(builder, WG_COLUMN_EXTRA_SIZES, &builder->extra_sizes);
    flush_column(builder, WG_COLUMN_EXTRAS, &builder->extras);
    flush_lineage(builder);

    reserve(builder, builder->tail.size);
    uint8_t *payloads = builder->payloads->data + HEADROOM;
    uint8_t *start = payloads - 1 - wg_varint_size(builder->payload_bytes);
    *start = WG_COLUMN_PAYLOADS << 3 | WG_PB_BYTES;
    wg_varint_store(start + 1, builder->payload_bytes);
    if (builder->tail.size)
        memcpy(payloads + builder->payload_bytes, builder->tail.data, builder->tail.size);
    size_t size = (size_t)(payloads - start) + builder->payload_bytes + builder->tail.size;

    wg_batch_t *batch = wg_batch_create();
    batch->count = builder->count;
    if (size < COPIED_BELOW || size < builder->payloads->size / 2) {
        batch->blob = wg_blob_create(size);
        start = memcpy(batch->blob->data, start, size);
    } else {
        batch->blob = builder->payloads;
        builder->hint_bytes = WG_MIN(batch->blob->size, 2 * WG_BATCH_TARGET_BYTES);
        builder->payloads = NULL;
    }
    batch->columns = wg_bytes(start, size);
    builder->count = 0;
    builder->payload_bytes = builder->side_bytes = 0;
    return batch;
}

void wg_builder_free(wg_builder_t *builder)
{
    wg_buffer_t *buffers[] = {&builder->sizes,       &builder->logical,   &builder->device,
                              &builder->taints,      &builder->key_sizes, &builder->keys,
                              &builder->extra_sizes, &builder->extras,    &builder->tail};
    for (size_t i = 0; i < WG_COUNT(buffers); i++)
        wg_buffer_free(buffers[i]);
    wg_blob_release(builder->payloads);
    free(builder->lineage.items);
    *builder = (wg_builder_t){0};
}

wg_batch_t *wg_batch_of(const wg_record_t *record)
{
    wg_builder_t builder = {0};
    wg_builder_add(&builder, record);
    wg_batch_t *batch = wg_builder_finish(&builder);
    wg_builder_free(&builder);
    return batch;
}

static void copy_lineage(wg_builder_t *builder, wg_records_t *records, uint64_t skip)
{
    for (wg_lineage_t entry; wg_records_next_lineage(records, &entry);) {
        uint64_t from = WG_MAX(entry.child, skip);
        uint64_t to = WG_MIN(entry.child + entry.children, skip + builder->count);
        if (from >= to)
            continue;
        if (entry.children > 1) {
            entry.parents.first.at.offset += from - entry.child;
            entry.parents.count = to - from;
        }
        WG_PUSH(builder->lineage, (wg_lineage_t){from - skip, to - from, entry.parents});
    }
}

/* Spares the usual columns of a large batch their growth by doubling. */
static void expect_records(wg_builder_t *builder, size_t count)
{
    if (count < COLUMNS_RESERVED_FROM)
        return;
    wg_buffer_reserve(&builder->sizes, 2 * count);
    wg_buffer_reserve(&builder->logical, 5 * count);
    wg_buffer_reserve(&builder->key_sizes, count + WG_VARINT_MAX);
    wg_buffer_reserve(&builder->keys, 8 * count);
    wg_buffer_reserve(&builder->tail, 16 * count);
}

wg_batch_t *wg_batch_rewrite(const wg_batch_t *batch, uint64_t skip, uint64_t count,
                             wg_rewrite_t *rewrite, void *context)
{
    WG_ASSERT(count > 0 && skip + count <= batch->count);
    if (wg_batch_is_compressed(batch)) {
        wg_batch_t *expanded = wg_batch_expand(wg_batch_retain(batch));
        WG_ASSERT(!wg_batch_is_compressed(expanded));
        wg_batch_t *part = wg_batch_rewrite(expanded, skip, count, rewrite, context);
        wg_batch_release(expanded);
        return part;
    }
    wg_batch_t *out = wg_batch_copy(batch);
    out->at.offset += skip;
    out->sequence += skip;
    out->count = count;
    if (batch->gap.cause) {
        if (batch->gap.missing == batch->count)
            out->gap.missing = count;
        return out;
    }

    wg_builder_t builder = {.hint_bytes = skip || count < batch->count ? 0 : batch->columns.size};
    expect_records(&builder, (size_t)count);
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_record_t record; builder.count < count && wg_records_next(&records, &record);) {
        if (records.index <= skip)
            continue;
        record.taints &= ~batch->taints;
        if (rewrite)
            rewrite(context, records.index - 1, &record);
        wg_builder_add(&builder, &record);
    }
    copy_lineage(&builder, &records, skip);

    wg_batch_t *built = wg_builder_finish(&builder);
    wg_blob_release(out->blob);
    if (built && built->count == count) {
        out->blob = wg_blob_retain(built->blob);
        out->columns = built->columns;
    } else {
        out->blob = NULL;
        out->columns = (wg_bytes_t){0};
        out->gap = (wg_gap_t){WG_GAP_DAMAGED, count};
    }
    wg_batch_release(built);
    wg_builder_free(&builder);
    return out;
}

wg_batch_t *wg_batch_skip(const wg_batch_t *batch, uint64_t skip)
{
    return skip ? wg_batch_rewrite(batch, skip, batch->count - skip, NULL, NULL)
                : wg_batch_retain(batch);
}

wg_batch_t *wg_batch_cut(wg_batch_t *batch, uint64_t count)
{
    wg_batch_t *first = count ? wg_batch_rewrite(batch, 0, count, NULL, NULL) : NULL;
    wg_batch_release(batch);
    return first;
}
