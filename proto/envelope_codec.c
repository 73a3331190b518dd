#include "proto/envelope_codec.h"

#include "core/model/extra.h"

typedef Wiregraph__V1__ClosedEnvelope envelope_t;
typedef Wiregraph__V1__RecordExtra extra_t;
typedef Wiregraph__V1__TaintMark mark_t;
typedef Wiregraph__V1__ClockDomainRef clock_ref_t;

/* The fields of a RecordExtra from this number on pass through an envelope unread. */
enum { FIRST_OPAQUE_FIELD = 17 };

static ProtobufCBinaryData either(ProtobufCBinaryData own, wg_bytes_t fallback, wg_arena_t *arena)
{
    return own.len ? own : wg_binary_copy(fallback, arena);
}

static void copy_opaque_fields(wg_bytes_t extra, wg_buffer_t *out)
{
    const uint8_t *start = extra.data;
    for (wg_pb_field_t field; wg_pb_take(&extra, &field); start = extra.data) {
        if (field.number >= FIRST_OPAQUE_FIELD)
            wg_buffer_append(out, start, (size_t)(extra.data - start));
    }
}

static bool take_name(ProtobufCBinaryData id, char name[WG_NAME_SIZE])
{
    if (id.len >= WG_NAME_SIZE)
        return false;
    for (size_t i = 0; i < id.len; i++) {
        if (id.data[i] < ' ' || id.data[i] > '~')
            return false;
    }
    if (id.len)
        memcpy(name, id.data, id.len);
    return true;
}

/* 0 for a mark that has no bit. */
static wg_taints_t bit_of(const mark_t *mark)
{
    char name[WG_NAME_SIZE] = "";
    wg_taints_t bit = take_name(mark->value_id, name) ? wg_taint_find(name) : 0;
    return bit && __builtin_ctzll(bit) / 8 + 1 == (int)mark->domain ? bit : 0;
}

static void put_taints(envelope_t *envelope, wg_taints_t taints, const extra_t *extra,
                       wg_arena_t *arena)
{
    envelope->taints = wg_arena_alloc(
        arena, ((size_t)__builtin_popcountll(taints) + extra->n_marks + 1) * sizeof(mark_t *));
    wg_taints_t plain = taints;
    for (size_t i = 0; i < extra->n_marks; i++)
        plain &= ~bit_of(extra->marks[i]);
    for (unsigned bit = 0; bit < 64; bit++) {
        if (!(plain >> bit & 1) || !wg_taint_name(bit))
            continue;
        mark_t *mark = wg_message_create(&wiregraph__v1__taint_mark__descriptor, arena);
        mark->domain = (Wiregraph__V1__TaintMark__Domain)(bit / 8 + 1);
        mark->value_id = wg_binary(wg_text(wg_taint_name(bit)));
        envelope->taints[envelope->n_taints++] = mark;
    }
    /* A repair clears a bit and leaves its mark in `extra`. */
    for (size_t i = 0; i < extra->n_marks; i++) {
        if (!(bit_of(extra->marks[i]) & ~taints))
            envelope->taints[envelope->n_taints++] = extra->marks[i];
    }
}

static clock_ref_t *logical_clock(const wg_descriptor_t *descriptor, wg_arena_t *arena)
{
    return wg_named_clock_ref(*descriptor->time.clock ? descriptor->time.clock : "utc", arena);
}

static void put_times(envelope_t *envelope, const wg_descriptor_t *descriptor,
                      const wg_batch_t *batch, const wg_record_t *record, const extra_t *extra,
                      wg_arena_t *arena)
{
    clock_ref_t *ingest = wg_boot_clock_ref(batch->origin.clock, arena);
    if (extra->ingest_clock_id.len)
        ingest->clock_domain_id = extra->ingest_clock_id;
    if (batch->origin.utc_offset_ns != WG_NO_TIME) {
        ingest->anchor_case = WIREGRAPH__V1__CLOCK_DOMAIN_REF__ANCHOR_UTC_OFFSET_NS;
        ingest->utc_offset_ns = batch->origin.utc_offset_ns;
    }
    ingest->utc_error_ns = (uint64_t)batch->origin.utc_error_ns;
    envelope->ingest_time = wg_timestamp(ingest, batch->ingest_ns, arena);

    clock_ref_t *logical =
        extra->logical_clock ? extra->logical_clock : logical_clock(descriptor, arena);
    envelope->logical_clock_domain = extra->event_clock ? extra->event_clock : logical;
    if (record->logical_ns != WG_NO_TIME) {
        envelope->has_logical_time_case =
            WIREGRAPH__V1__CLOSED_ENVELOPE__HAS_LOGICAL_TIME_LOGICAL_TIME;
        envelope->logical_time = wg_timestamp(logical, record->logical_ns, arena);
    }
    if (record->device_ns != WG_NO_TIME) {
        envelope->has_device_time_case =
            WIREGRAPH__V1__CLOSED_ENVELOPE__HAS_DEVICE_TIME_DEVICE_TIME;
        envelope->device_time =
            wg_timestamp(extra->device_clock ? extra->device_clock
                                             : wg_named_clock_ref(batch->origin.producer, arena),
                         record->device_ns, arena);
    }
}

static const char *codec_of(const wg_descriptor_t *descriptor)
{
    return descriptor->schema.type ? "protobuf" : "raw";
}

static void put_payload(envelope_t *envelope, const wg_descriptor_t *descriptor,
                        const wg_record_t *record, const extra_t *extra, wg_arena_t *arena)
{
    envelope->payload_ref = extra->payload_ref;
    if (!envelope->payload_ref) {
        envelope->payload_ref = wg_message_create(&wiregraph__v1__payload_ref__descriptor, arena);
        envelope->payload_ref->logical_length_bytes = record->payload.size;
        envelope->payload_ref->codec_id = wg_binary(wg_text(codec_of(descriptor)));
    }
    envelope->payload_ref->inline_bytes = wg_binary_copy(record->payload, arena);
}

typedef struct {
    uint8_t bytes[24];
} trace_id_t;

static trace_id_t trace_id_of(wg_address_t root)
{
    trace_id_t id;
    wg_le_store(id.bytes, root.route_id, 8);
    wg_le_store(id.bytes + 8, root.at.epoch, 8);
    wg_le_store(id.bytes + 16, root.at.offset, 8);
    return id;
}

static void put_identity(envelope_t *envelope, const wg_descriptor_t *descriptor,
                         const wg_batch_t *batch, uint64_t index, const extra_t *extra,
                         wg_arena_t *arena)
{
    const wg_route_t *route = &descriptor->identity.route;
    envelope->route = wg_route_ref(route, descriptor->schema.type, arena);
    envelope->producer = wg_message_create(&wiregraph__v1__producer_ref__descriptor, arena);
    envelope->producer->producer_id =
        either(extra->producer_id, wg_text(batch->origin.producer), arena);
    envelope->producer->kind = (Wiregraph__V1__ProducerRef__ProducerKind)batch->origin.kind;
    envelope->producer->incarnation = batch->origin.incarnation;
    envelope->emitter = wg_message_create(&wiregraph__v1__runtime_ref__descriptor, arena);
    envelope->emitter->runtime_id =
        either(extra->runtime_id, wg_text(batch->origin.emitter), arena);
    envelope->seq_source = batch->sequence + index;
    envelope->epoch = batch->at.epoch;
    envelope->offset = batch->at.offset + index;

    trace_id_t root = trace_id_of(wg_record_root(batch, wg_route_id(route), index));
    envelope->trace_id = either(extra->trace_id, wg_bytes(root.bytes, sizeof root), arena);
    envelope->causality_id = either(extra->causality_id, wg_bytes(root.bytes, sizeof root), arena);
    envelope->correlation_id = extra->correlation_id;
}

envelope_t *wg_envelope_of(const wg_descriptor_t *descriptor, const wg_batch_t *batch,
                           uint64_t index, const wg_record_t *record, wg_arena_t *arena)
{
    extra_t *extra = wg_unpack(&wiregraph__v1__record_extra__descriptor, record->extra, arena);
    if (!extra)
        extra = wg_message_create(&wiregraph__v1__record_extra__descriptor, arena);
    envelope_t *envelope = wg_message_create(&wiregraph__v1__closed_envelope__descriptor, arena);
    put_identity(envelope, descriptor, batch, index, extra, arena);
    put_times(envelope, descriptor, batch, record, extra, arena);
    put_taints(envelope, record->taints | batch->taints, extra, arena);
    put_payload(envelope, descriptor, record, extra, arena);
    envelope->partition_key = wg_binary_copy(record->key, arena);
    if (extra->has_seq_link_case) {
        envelope->has_seq_link_case = WIREGRAPH__V1__CLOSED_ENVELOPE__HAS_SEQ_LINK_SEQ_LINK;
        envelope->seq_link = extra->seq_link;
    }
    if (extra->has_control_epoch_case) {
        envelope->has_control_epoch_case =
            WIREGRAPH__V1__CLOSED_ENVELOPE__HAS_CONTROL_EPOCH_CONTROL_EPOCH;
        envelope->control_epoch = extra->control_epoch;
    }
    envelope->n_guards = extra->n_guards;
    envelope->guards = extra->guards;
    envelope->qos_class_id =
        either(extra->qos_class_id, wg_text(wg_lane_names[descriptor->flow.lane]), arena);
    envelope->security_label_id =
        either(extra->security_label_id, wg_text(descriptor->security.label), arena);

    wg_buffer_t opaque = {0};
    copy_opaque_fields(record->extra, &opaque);
    envelope->extra = wg_binary_copy(wg_buffer_bytes(&opaque), arena);
    wg_buffer_free(&opaque);
    return envelope;
}

/* The other way: `extra` gets only what differs from the defaults above. */

static ProtobufCBinaryData unless(ProtobufCBinaryData value, wg_bytes_t fallback)
{
    return wg_bytes_equal(wg_from_binary(value), fallback) ? (ProtobufCBinaryData){0} : value;
}

static clock_ref_t *unless_clock(clock_ref_t *clock, const clock_ref_t *fallback)
{
    if (!clock || clock->anchor_case || fallback->anchor_case ||
        clock->utc_error_ns != fallback->utc_error_ns)
        return clock;
    return wg_bytes_equal(wg_from_binary(clock->clock_domain_id),
                          wg_from_binary(fallback->clock_domain_id))
               ? NULL
               : clock;
}

static wg_origin_t take_origin(const envelope_t *envelope, extra_t *extra)
{
    wg_origin_t origin = {.kind = (wg_producer_kind_t)envelope->producer->kind,
                          .incarnation = envelope->producer->incarnation,
                          .utc_offset_ns = WG_NO_TIME};
    if (!take_name(envelope->producer->producer_id, origin.producer))
        extra->producer_id = envelope->producer->producer_id;
    if (envelope->emitter && !take_name(envelope->emitter->runtime_id, origin.emitter))
        extra->runtime_id = envelope->emitter->runtime_id;
    const clock_ref_t *clock = envelope->ingest_time->domain;
    if (!clock)
        return origin;
    origin.clock = wg_clock_ref_boot(clock);
    if (!origin.clock && clock->clock_domain_id.len) {
        extra->ingest_clock_id = clock->clock_domain_id;
        origin.clock = wg_hash(wg_from_binary(clock->clock_domain_id)) | 1;
    }
    if (clock->anchor_case)
        origin.utc_offset_ns = clock->utc_offset_ns;
    origin.utc_error_ns = (int64_t)clock->utc_error_ns;
    return origin;
}

static void take_times(const wg_descriptor_t *descriptor, const envelope_t *envelope,
                       const wg_origin_t *origin, wg_record_t *record, extra_t *extra,
                       wg_arena_t *arena)
{
    const clock_ref_t *logical = logical_clock(descriptor, arena);
    if (envelope->has_logical_time_case && envelope->logical_time) {
        record->logical_ns = (int64_t)envelope->logical_time->monotonic_ns;
        extra->logical_clock = unless_clock(envelope->logical_time->domain, logical);
    }
    extra->event_clock = unless_clock(envelope->logical_clock_domain,
                                      extra->logical_clock ? extra->logical_clock : logical);
    if (envelope->has_device_time_case && envelope->device_time) {
        record->device_ns = (int64_t)envelope->device_time->monotonic_ns;
        extra->device_clock = unless_clock(envelope->device_time->domain,
                                           wg_named_clock_ref(origin->producer, arena));
    }
}

static void take_taints(const envelope_t *envelope, wg_record_t *record, extra_t *extra,
                        wg_arena_t *arena)
{
    extra->marks = wg_arena_alloc(arena, (envelope->n_taints + 1) * sizeof(mark_t *));
    for (size_t i = 0; i < envelope->n_taints; i++) {
        mark_t *mark = envelope->taints[i];
        record->taints |= bit_of(mark);
        if (!bit_of(mark) || mark->origin_id.len)
            extra->marks[extra->n_marks++] = mark;
    }
}

static void take_payload(const wg_descriptor_t *descriptor, const Wiregraph__V1__PayloadRef *ref,
                         wg_record_t *record, extra_t *extra, wg_arena_t *arena)
{
    if (!ref)
        return;
    record->payload = wg_from_binary(ref->inline_bytes);
    if (!ref->payload_id.len && !ref->digest.len &&
        ref->logical_length_bytes == ref->inline_bytes.len &&
        wg_bytes_equal(wg_from_binary(ref->codec_id), wg_text(codec_of(descriptor))))
        return;
    extra->payload_ref = wg_arena_alloc(arena, sizeof *ref);
    *extra->payload_ref = *ref;
    extra->payload_ref->inline_bytes = (ProtobufCBinaryData){0};
}

static void take_labels(const wg_descriptor_t *descriptor, const envelope_t *envelope,
                        extra_t *extra)
{
    trace_id_t own = trace_id_of((wg_address_t){wg_route_id(&descriptor->identity.route),
                                                {envelope->epoch, envelope->offset}});
    extra->trace_id = unless(envelope->trace_id, wg_bytes(own.bytes, sizeof own));
    extra->causality_id = unless(envelope->causality_id, wg_bytes(own.bytes, sizeof own));
    extra->correlation_id = envelope->correlation_id;
    extra->qos_class_id =
        unless(envelope->qos_class_id, wg_text(wg_lane_names[descriptor->flow.lane]));
    extra->security_label_id =
        unless(envelope->security_label_id, wg_text(descriptor->security.label));
    extra->n_guards = envelope->n_guards;
    extra->guards = envelope->guards;
    if (envelope->has_seq_link_case) {
        extra->has_seq_link_case = WIREGRAPH__V1__RECORD_EXTRA__HAS_SEQ_LINK_SEQ_LINK;
        extra->seq_link = envelope->seq_link;
    }
    if (envelope->has_control_epoch_case) {
        extra->has_control_epoch_case =
            WIREGRAPH__V1__RECORD_EXTRA__HAS_CONTROL_EPOCH_CONTROL_EPOCH;
        extra->control_epoch = envelope->control_epoch;
    }
}

static wg_status_t check_envelope(const wg_descriptor_t *descriptor, const envelope_t *envelope,
                                  wg_error_t *error)
{
    wg_route_t route;
    WG_TRY(wg_route_from_ref(envelope->route, &route, error));
    if (!wg_route_equal(&route, &descriptor->identity.route))
        return wg_fail(error, WG_INVALID, "the envelope belongs to %s",
                       wg_route_short(&route).text);
    if (!envelope->producer || (unsigned)envelope->producer->kind > WG_PRODUCER_LIFECYCLE_SERVICE)
        return wg_fail(error, WG_INVALID, "an envelope needs a producer of a known kind");
    if (!envelope->ingest_time)
        return wg_fail(error, WG_INVALID, "an envelope needs an ingest time");
    return WG_OK;
}

wg_status_t wg_envelope_to_batch(const wg_descriptor_t *descriptor, const envelope_t *envelope,
                                 wg_batch_t **out, wg_error_t *error)
{
    WG_TRY(check_envelope(descriptor, envelope, error));
    wg_arena_t arena = {0};
    extra_t extra = WIREGRAPH__V1__RECORD_EXTRA__INIT;
    wg_record_t record = wg_record((wg_bytes_t){0});
    wg_origin_t origin = take_origin(envelope, &extra);
    take_times(descriptor, envelope, &origin, &record, &extra, &arena);
    take_taints(envelope, &record, &extra, &arena);
    take_payload(descriptor, envelope->payload_ref, &record, &extra, &arena);
    take_labels(descriptor, envelope, &extra);

    wg_buffer_t packed = {0};
    wg_pack(&extra, &packed);
    copy_opaque_fields(wg_from_binary(envelope->extra), &packed);
    record.extra = wg_buffer_bytes(&packed);
    record.key = wg_from_binary(envelope->partition_key);
    bool fits = record.payload.size <= WG_RECORD_MAX_BYTES && record.key.size <= WG_KEY_MAX_BYTES &&
                record.extra.size <= WG_EXTRA_MAX_BYTES;
    if (fits) {
        wg_batch_t *batch = *out = wg_batch_of(&record);
        batch->origin = origin;
        batch->at = (wg_cursor_t){envelope->epoch, envelope->offset};
        batch->sequence = envelope->seq_source;
        batch->ingest_ns = (int64_t)envelope->ingest_time->monotonic_ns;
    }
    wg_buffer_free(&packed);
    wg_arena_clear(&arena);
    return fits ? WG_OK
                : wg_fail(error, WG_LIMIT,
                          "an envelope holds at most 8 MiB of payload, a key of 1 KiB and 16 KiB "
                          "of other metadata");
}
