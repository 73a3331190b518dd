#include "node/format/mcap.h"

#include <zlib.h>

#include "core/base/varint.h"
#include "core/model/columns.h"

#define MAGIC "\x89MCAP0\r\n"
enum { CHUNK_BYTES = 1 << 20, ID = 1 }; /* Of the one schema and the one channel. */
enum {
    HEADER = 1,
    FOOTER,
    SCHEMA,
    CHANNEL,
    MESSAGE,
    CHUNK,
    MESSAGE_INDEX,
    CHUNK_INDEX,
    STATISTICS = 11,
    SUMMARY_OFFSET = 14,
    DATA_END
};

typedef struct {
    uint64_t first_ns, last_ns;
} span_t;

struct wg_mcap {
    uint64_t position, messages;
    uint32_t crc, chunks;
    span_t all, chunk_span;
    wg_buffer_t schema, channel, chunk, index, chunk_indexes; /* All but `index` hold records. */
    wg_buffer_t body;
};

static void put(wg_buffer_t *out, uint64_t value, size_t size)
{
    wg_le_store(wg_buffer_reserve(out, size), value, size);
    out->size += size;
}

static void put_bytes(wg_buffer_t *out, wg_bytes_t bytes)
{
    put(out, bytes.size, 4);
    wg_buffer_append(out, bytes.data, bytes.size);
}

/* Appends a record of `body`, which it empties. */
static void put_record(wg_buffer_t *out, uint8_t opcode, wg_buffer_t *body)
{
    put(out, opcode, 1);
    put(out, body->size, 8);
    wg_buffer_append(out, body->data, body->size);
    body->size = 0;
}

static uint32_t checksum(uint32_t crc, const uint8_t *data, size_t size)
{
    return size ? (uint32_t)crc32_z(crc, data, size) : crc;
}

/* Counts what was appended to `out` from `start` on as part of the file. */
static void wrote(wg_mcap_t *mcap, const wg_buffer_t *out, size_t start)
{
    mcap->crc = checksum(mcap->crc, out->data + start, out->size - start);
    mcap->position += out->size - start;
}

/* A FileDescriptorSet of one file with one message. */
static void describe(const char *name, const wg_field_t *fields, size_t count, wg_buffer_t *out)
{
    static const uint8_t types[] = {[WG_TYPE_BOOL] = 8, [WG_TYPE_I32] = 17,   [WG_TYPE_I64] = 18,
                                    [WG_TYPE_U32] = 13, [WG_TYPE_U64] = 4,    [WG_TYPE_F32] = 2,
                                    [WG_TYPE_F64] = 1,  [WG_TYPE_STRING] = 9, [WG_TYPE_BYTES] = 12};
    wg_buffer_t field = {0}, message = {0}, file = {0};
    wg_pb_bytes(&message, 1, wg_text(name));
    for (size_t i = 0; i < count; i++) {
        field.size = 0;
        wg_pb_bytes(&field, 1, wg_text(fields[i].name));
        wg_pb_varint(&field, 3, fields[i].number);
        wg_pb_varint(&field, 4, 1); /* Optional. */
        wg_pb_varint(&field, 5, types[fields[i].type]);
        wg_pb_bytes(&message, 2, wg_buffer_bytes(&field));
    }
    wg_pb_bytes(&file, 1, wg_text("route.proto"));
    wg_pb_bytes(&file, 2, wg_text("wiregraph"));
    wg_pb_bytes(&file, 4, wg_buffer_bytes(&message));
    wg_pb_bytes(&file, 12, wg_text("proto3"));
    wg_pb_bytes(out, 1, wg_buffer_bytes(&file));
    wg_buffer_free(&field);
    wg_buffer_free(&message);
    wg_buffer_free(&file);
}

static void declare(wg_mcap_t *mcap, const wg_descriptor_t *descriptor)
{
    static const wg_field_t raw = {"payload", WG_TYPE_BYTES, 1};
    const wg_schema_t *schema = descriptor->schema.type;
    wg_buffer_t *body = &mcap->body, name = {0}, set = {0};
    wg_buffer_printf(&name, "wiregraph.");
    size_t package_size = name.size;
    for (const char *at = schema ? schema->name : "Bytes"; *at; at++)
        wg_buffer_byte(&name, *at == '-' ? '_' : (uint8_t)*at);
    describe(wg_buffer_text(&name) + package_size, schema ? schema->fields : &raw,
             schema ? schema->count : 1, &set);
    put(body, ID, 2);
    put_bytes(body, wg_buffer_bytes(&name));
    put_bytes(body, wg_text("protobuf"));
    put_bytes(body, wg_buffer_bytes(&set));
    put_record(&mcap->schema, SCHEMA, body);

    put(body, ID, 2);
    put(body, ID, 2);
    put_bytes(body, wg_text(wg_route_short(&descriptor->identity.route).text));
    put_bytes(body, wg_text("protobuf"));
    put(body, 0, 4);
    put_record(&mcap->channel, CHANNEL, body);
    wg_buffer_append(&mcap->chunk, mcap->schema.data, mcap->schema.size);
    wg_buffer_append(&mcap->chunk, mcap->channel.data, mcap->channel.size);
    wg_buffer_free(&name);
    wg_buffer_free(&set);
}

static void begin(wg_mcap_t *mcap, wg_buffer_t *out)
{
    size_t start = out->size;
    if (mcap->position)
        return;
    wg_buffer_append(out, MAGIC, sizeof MAGIC - 1);
    put_bytes(&mcap->body, wg_text(""));
    put_bytes(&mcap->body, wg_text("wiregraph " WG_VERSION));
    put_record(out, HEADER, &mcap->body);
    wrote(mcap, out, start);
}

static void end_chunk(wg_mcap_t *mcap, wg_buffer_t *out)
{
    wg_buffer_t *body = &mcap->body, *chunk = &mcap->chunk;
    if (!mcap->index.size)
        return;
    size_t start = out->size;
    put(body, mcap->chunk_span.first_ns, 8);
    put(body, mcap->chunk_span.last_ns, 8);
    put(body, chunk->size, 8);
    put(body, checksum(0, chunk->data, chunk->size), 4);
    put_bytes(body, wg_text(""));
    put(body, chunk->size, 8);
    wg_buffer_append(body, chunk->data, chunk->size);
    put_record(out, CHUNK, body);
    size_t chunk_size = out->size - start;
    put(body, ID, 2);
    put_bytes(body, wg_buffer_bytes(&mcap->index));
    put_record(out, MESSAGE_INDEX, body);

    put(body, mcap->chunk_span.first_ns, 8);
    put(body, mcap->chunk_span.last_ns, 8);
    put(body, mcap->position, 8);
    put(body, chunk_size, 8);
    put(body, 2 + 8, 4); /* A map of one channel to where its index is. */
    put(body, ID, 2);
    put(body, mcap->position + chunk_size, 8);
    put(body, out->size - start - chunk_size, 8);
    put_bytes(body, wg_text(""));
    put(body, chunk->size, 8);
    put(body, chunk->size, 8);
    put_record(&mcap->chunk_indexes, CHUNK_INDEX, body);
    wrote(mcap, out, start);
    mcap->chunks++;
    chunk->size = mcap->index.size = 0;
}

static void widen(span_t *span, bool empty, uint64_t ns)
{
    *span =
        empty ? (span_t){ns, ns} : (span_t){WG_MIN(span->first_ns, ns), WG_MAX(span->last_ns, ns)};
}

uint64_t wg_mcap_add(wg_mcap_t *mcap, const wg_descriptor_t *descriptor, const wg_batch_t *batch,
                     uint64_t limit, wg_buffer_t *out)
{
    begin(mcap, out);
    if (!mcap->schema.size)
        declare(mcap, descriptor);
    wg_buffer_t *body = &mcap->body;
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_record_t record; records.index < limit && wg_records_next(&records, &record);) {
        /* Viewers lay records out by their log time, so that is the event time. */
        uint64_t ns = (uint64_t)WG_MAX(wg_record_time(batch, &record), 0);
        widen(&mcap->all, !mcap->messages++, ns);
        widen(&mcap->chunk_span, !mcap->index.size, ns);
        put(&mcap->index, ns, 8);
        put(&mcap->index, mcap->chunk.size, 8);
        put(body, ID, 2);
        put(body, batch->at.offset + records.index - 1, 4);
        put(body, ns, 8);
        put(body, wg_batch_utc(batch) > 0 ? (uint64_t)wg_batch_utc(batch) : ns, 8);
        if (!descriptor->schema.type)
            wg_pb_header(body, 1, record.payload.size);
        wg_buffer_append(body, record.payload.data, record.payload.size);
        put_record(&mcap->chunk, MESSAGE, body);
        if (mcap->chunk.size >= CHUNK_BYTES)
            end_chunk(mcap, out);
    }
    return records.index;
}

static void put_statistics(wg_mcap_t *mcap, wg_buffer_t *out)
{
    wg_buffer_t *body = &mcap->body;
    size_t channels = mcap->channel.size > 0;
    put(body, mcap->messages, 8);
    put(body, channels, 2); /* Schemas. */
    put(body, channels, 4);
    put(body, 0, 8); /* Attachments and metadata. */
    put(body, mcap->chunks, 4);
    put(body, mcap->all.first_ns, 8);
    put(body, mcap->all.last_ns, 8);
    put(body, channels * (2 + 8), 4);
    put(body, ID, channels * 2);
    put(body, mcap->messages, channels * 8);
    put_record(out, STATISTICS, body);
}

void wg_mcap_finish(wg_mcap_t *mcap, wg_buffer_t *out)
{
    wg_buffer_t *body = &mcap->body, statistics = {0}, offsets = {0};
    begin(mcap, out);
    end_chunk(mcap, out);
    size_t start = out->size;
    put(body, mcap->crc, 4);
    put_record(out, DATA_END, body);
    wrote(mcap, out, start);

    start = out->size;
    put_statistics(mcap, &statistics);
    const wg_buffer_t *groups[] = {&mcap->schema, &mcap->channel, &statistics,
                                   &mcap->chunk_indexes};
    for (size_t i = 0; i < WG_COUNT(groups); i++) {
        if (!groups[i]->size)
            continue;
        put(body, groups[i]->data[0], 1);
        put(body, mcap->position + out->size - start, 8);
        put(body, groups[i]->size, 8);
        put_record(&offsets, SUMMARY_OFFSET, body);
        wg_buffer_append(out, groups[i]->data, groups[i]->size);
    }
    uint64_t offsets_at = mcap->position + out->size - start;
    wg_buffer_append(out, offsets.data, offsets.size);
    /* The summary's checksum covers the footer up to itself. */
    put(out, FOOTER, 1);
    put(out, 8 + 8 + 4, 8);
    put(out, mcap->position, 8);
    put(out, offsets_at, 8);
    put(out, checksum(0, out->data + start, out->size - start), 4);
    wg_buffer_append(out, MAGIC, sizeof MAGIC - 1);
    wg_buffer_free(&statistics);
    wg_buffer_free(&offsets);
}

wg_mcap_t *wg_mcap_create(void)
{
    return WG_NEW(wg_mcap_t);
}

void wg_mcap_destroy(wg_mcap_t *mcap)
{
    if (!mcap)
        return;
    wg_buffer_t *buffers[] = {&mcap->schema, &mcap->channel,       &mcap->chunk,
                              &mcap->index,  &mcap->chunk_indexes, &mcap->body};
    for (size_t i = 0; i < WG_COUNT(buffers); i++)
        wg_buffer_free(buffers[i]);
    free(mcap);
}
