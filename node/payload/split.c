#include "node/payload/split.h"

#include "core/model/columns.h"
#include "core/model/extra.h"

struct wg_splitter {
    wg_mesh_t *mesh;
    const wg_descriptor_t *descriptor;
    wg_route_t chunks;
    wg_writer_t *writer;
    const wg_batch_t *batch;
    wg_buffer_t id, extra;
    wg_error_t *error;
    uint64_t good; /* Records before the first that is refused. */
    wg_hook_t hook;
};

/* Publishers wait while chunks would, so that a reference can name where its chunks are. */
static void on_writer(void *context)
{
    wg_splitter_t *self = context;
    wg_mesh_hold(self->mesh, &self->descriptor->identity.route, !wg_writer_has_room(self->writer));
}

/* Where the next chunk will be. It is this writer's alone, so what waits in it comes first. */
static wg_cursor_t next_chunk(wg_splitter_t *self)
{
    wg_route_facts_t facts;
    WG_ASSERT(wg_mesh_route_facts(self->mesh, &self->chunks, &facts));
    const wg_write_state_t *state = wg_writer_state(self->writer);
    return (wg_cursor_t){facts.end.epoch, facts.end.offset + state->written - state->accepted};
}

/* The chunks are staged before their header, so that its readers and its ack find them all. */
static void store_chunks(wg_splitter_t *self, wg_bytes_t payload)
{
    wg_cursor_t at = next_chunk(self);
    wg_buffer_printf(&self->id, "%016llx:%llu", (unsigned long long)at.epoch,
                     (unsigned long long)at.offset);
    for (size_t done = 0; done < payload.size; done += WG_PAYLOAD_CHUNK_BYTES) {
        wg_record_t chunk = wg_record(
            wg_bytes(payload.data + done, WG_MIN(payload.size - done, WG_PAYLOAD_CHUNK_BYTES)));
        wg_batch_t *batch = wg_batch_of(&chunk);
        batch->taints = self->batch->taints;
        wg_writer_write_now(self->writer, batch);
    }
}

/* A publisher may name only what it serves itself. */
static bool name_source(wg_splitter_t *self, wg_bytes_t id)
{
    const uint8_t *slash = memchr(id.data, '/', id.size);
    size_t key_size = slash ? (size_t)(id.data + id.size - slash - 1) : 0;
    if (!key_size || key_size > 100 || memchr(id.data, 0, id.size))
        return false;
    wg_buffer_printf(&self->id, "%s/%s/%.*s", self->batch->origin.emitter,
                     wg_source_name(wg_bytes(id.data, (size_t)(slash - id.data))).text,
                     (int)key_size, slash + 1);
    return true;
}

/* False if the record's header runs past its end. */
static bool take_payload(const wg_splitter_t *self, wg_record_t *record, wg_bytes_t *payload)
{
    *payload = record->payload;
    uint64_t size = 0;
    if (self->descriptor->schema.type) {
        if (!payload->size || payload->data[0]) {
            *payload = (wg_bytes_t){0};
            return true;
        }
        *payload = wg_bytes(payload->data + 1, payload->size - 1);
        if (!wg_varint_take(payload, &size) || size > payload->size)
            return false;
    }
    record->payload = wg_bytes(payload->data, size);
    *payload = wg_bytes(payload->data + size, payload->size - size);
    return true;
}

static void split_record(void *context, uint64_t index, wg_record_t *record)
{
    wg_splitter_t *self = context;
    if (self->error->status)
        return;
    self->good = index;
    wg_bytes_t payload, given = wg_extra_bytes(record->extra, WG_EXTRA_PAYLOAD_REF);
    wg_payload_ref_t ref = {0};
    uint8_t digest[WG_DIGEST_BYTES];
    self->id.size = self->extra.size = 0;
    wg_buffer_printf(&self->id, "%s@", wg_route_text(&self->chunks).text);
    if (!take_payload(self, record, &payload) ||
        (given.size && !(wg_payload_ref_take(given, &ref) && name_source(self, ref.id))))
        wg_fail(self->error, WG_INVALID, "a record's header or payload reference is malformed");
    else if (WG_MAX(payload.size, ref.size) > WG_PAYLOAD_MAX_BYTES ||
             record->extra.size > WG_EXTRA_MAX_BYTES - 2 * WG_PAYLOAD_ID_MAX_BYTES)
        wg_fail(self->error, WG_LIMIT, "a lazy payload may hold %d bytes", WG_PAYLOAD_MAX_BYTES);
    if (self->error->status || (!given.size && !payload.size))
        return;
    if (!given.size) {
        wg_payload_digest(payload, digest);
        ref = (wg_payload_ref_t){.digest = WG_KEY(digest), .size = payload.size};
        store_chunks(self, payload);
    }
    ref.id = wg_buffer_bytes(&self->id);
    wg_extra_copy_without(&self->extra, record->extra, WG_EXTRA_PAYLOAD_REF);
    wg_payload_ref_put(&ref, &self->extra);
    record->extra = wg_buffer_bytes(&self->extra);
}

static wg_batch_t *split(void *context, wg_batch_t *batch, wg_refusal_t *refusal)
{
    wg_splitter_t *self = context;
    self->batch = batch;
    self->error = &refusal->error;
    self->good = 0;
    wg_batch_t *headers = wg_batch_rewrite(batch, 0, batch->count, split_record, self);
    wg_batch_release(batch);
    on_writer(self);
    return refusal->error.status ? wg_batch_cut(headers, self->good) : headers;
}

wg_splitter_t *wg_splitter_create(wg_mesh_t *mesh, const wg_descriptor_t *descriptor)
{
    wg_splitter_t *self = WG_NEW(wg_splitter_t);
    *self = (wg_splitter_t){mesh, descriptor, wg_payload_route(&descriptor->identity.route)};
    self->writer = wg_writer_open(mesh, &(wg_write_spec_t){.route = self->chunks,
                                                           .producer = "payloads",
                                                           .kind = WG_PRODUCER_TRANSFORM,
                                                           .changed = on_writer,
                                                           .context = self});
    self->hook = (wg_hook_t){WG_HOOK_FRAMING, split, self};
    wg_mesh_hook(mesh, &descriptor->identity.route, &self->hook);
    on_writer(self);
    return self;
}

void wg_splitter_destroy(wg_splitter_t *self)
{
    if (!self)
        return;
    wg_mesh_hold(self->mesh, &self->descriptor->identity.route, false);
    wg_mesh_unhook(&self->hook);
    wg_writer_close(self->writer);
    wg_buffer_free(&self->id);
    wg_buffer_free(&self->extra);
    free(self);
}
