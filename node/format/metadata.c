#include "node/format/metadata.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/model/extra.h"
#include "node/format/escape.h"
#include "node/payload/reference.h"

wg_id_text_t wg_id_text(wg_address_t address)
{
    wg_id_text_t id;
    snprintf(id.text, sizeof id.text, "%016" PRIx64 "-%016" PRIx64 "-%" PRIu64, address.route_id,
             address.at.epoch, address.at.offset);
    return id;
}

bool wg_id_parse(const char *text, wg_address_t *address)
{
    char *end;
    address->route_id = strtoull(text, &end, 16);
    address->at.epoch = *end ? strtoull(end + 1, &end, 16) : 0;
    address->at.offset = *end ? strtoull(end + 1, &end, 10) : 0;
    return strcmp(wg_id_text(*address).text, text) == 0;
}

/* From the 24 bytes that stand for it in a ClosedEnvelope. */
static bool id_from_bytes(wg_bytes_t bytes, wg_address_t *address)
{
    if (bytes.size != 24)
        return false;
    *address = (wg_address_t){wg_le_load(bytes.data, 8),
                              {wg_le_load(bytes.data + 8, 8), wg_le_load(bytes.data + 16, 8)}};
    return true;
}

/* Printable text stands for itself; other bytes are a record's id or else hexadecimal. */
void wg_name_format(wg_bytes_t name, wg_buffer_t *out)
{
    size_t start = out->size;
    wg_escape_terminal(name, out);
    if (out->size - start == name.size)
        return;
    out->size = start;
    wg_address_t address;
    if (id_from_bytes(name, &address)) {
        wg_buffer_printf(out, "%s", wg_id_text(address).text);
        return;
    }
    for (size_t i = 0; i < name.size; i++)
        wg_buffer_printf(out, "%02x", name.data[i]);
}

static void set_extras(json_t *object, wg_bytes_t extra)
{
    static const struct {
        const char *key;
        wg_extra_field_t field;
    } names[] = {{"trace_id", WG_EXTRA_TRACE},
                 {"causality_id", WG_EXTRA_CAUSALITY},
                 {"correlation_id", WG_EXTRA_CORRELATION},
                 {"qos_class", WG_EXTRA_QOS_CLASS},
                 {"security_label", WG_EXTRA_SECURITY_LABEL},
                 {"idempotency_key", WG_EXTRA_IDEMPOTENCY_KEY}},
      numbers[] = {{"link_sequence", WG_EXTRA_LINK_SEQUENCE},
                   {"control_epoch", WG_EXTRA_CONTROL_EPOCH},
                   {"version", WG_EXTRA_VERSION},
                   {"priority", WG_EXTRA_PRIORITY}};
    wg_buffer_t text = {0};
    for (size_t i = 0; i < WG_COUNT(names); i++, text.size = 0) {
        wg_name_format(wg_extra_bytes(extra, names[i].field), &text);
        if (text.size)
            wg_json_set_text(object, names[i].key, wg_buffer_text(&text));
    }
    wg_payload_ref_t lazy;
    if (wg_payload_ref_take(wg_extra_bytes(extra, WG_EXTRA_PAYLOAD_REF), &lazy)) {
        wg_name_format(lazy.id, &text);
        wg_json_set_text(object, "payload_id", wg_buffer_text(&text));
        wg_json_set_count(object, "payload_size", lazy.size);
    }
    wg_buffer_free(&text);
    for (size_t i = 0; i < WG_COUNT(numbers); i++) {
        uint64_t number;
        if (wg_extra_number(extra, numbers[i].field, &number))
            wg_json_set_count(object, numbers[i].key, number);
    }
}

static wg_address_t set_head(json_t *object, const wg_descriptor_t *descriptor,
                             const wg_batch_t *batch, uint64_t index)
{
    wg_address_t address = {wg_route_id(&descriptor->identity.route),
                            {batch->at.epoch, batch->at.offset + index}};
    wg_json_set_route(object, "route", &descriptor->identity.route);
    wg_json_set_text(object, "node", descriptor->identity.node);
    wg_json_set_text(object, "id", wg_id_text(address).text);
    wg_json_set_count(object, "offset", address.at.offset);
    wg_json_set_utc(object, "time", wg_batch_utc(batch));
    return address;
}

void wg_metadata_set(json_t *object, const wg_descriptor_t *descriptor, const wg_batch_t *batch,
                     uint64_t index, const wg_record_t *record)
{
    wg_address_t address = set_head(object, descriptor, batch, index);
    const wg_origin_t *origin = &batch->origin;
    wg_json_set_text(object, "producer", origin->producer);
    if (origin->kind >= WG_PRODUCER_DEVICE && origin->kind <= WG_PRODUCER_LIFECYCLE_SERVICE)
        wg_json_set_text(object, "producer_kind", wg_producer_kind_names[origin->kind]);
    wg_json_set_format(object, "incarnation", "%016" PRIx64, origin->incarnation);
    wg_json_set_count(object, "sequence", batch->sequence + index);
    wg_json_set_text(object, "emitter", origin->emitter);
    wg_json_set_format(object, "clock", "%016" PRIx64, origin->clock);
    wg_json_set_ns(object, "ingest_ns", batch->ingest_ns);
    wg_json_set_ns(object, "utc_ns", wg_batch_utc(batch));
    wg_json_set_ns(object, "logical_ns", record->logical_ns);
    wg_json_set_ns(object, "device_ns", record->device_ns);
    if (record->key.size)
        json_object_set_new(object, "key", wg_json_string(record->key));
    wg_json_set_text(object, "trace_id",
                     wg_id_text(wg_record_root(batch, address.route_id, index)).text);
    json_object_set(object, "causality_id", json_object_get(object, "trace_id"));
    if (record->extra.size)
        set_extras(object, record->extra);
    wg_json_set_taints(object, "taints", record->taints);
    wg_json_set_count(object, "size", record->payload.size);
}

void wg_metadata_set_gap(json_t *object, const wg_descriptor_t *descriptor, const wg_batch_t *gap)
{
    set_head(object, descriptor, gap, 0);
    wg_json_set_text(object, "cause", wg_gap_name(gap->gap.cause));
    wg_json_set_count(object, "missing", gap->gap.missing);
    wg_json_set_text(object, "explanation", wg_gap_explanation(gap->gap.cause));
}

void wg_gap_describe(const wg_batch_t *gap, wg_buffer_t *out)
{
    if (gap->gap.missing)
        wg_buffer_printf(out, "%" PRIu64 " record%s missing", gap->gap.missing,
                         gap->gap.missing == 1 ? "" : "s");
    else
        wg_buffer_printf(out, "records may be missing");
    wg_buffer_printf(out, " at offset %" PRIu64 ": %s (%s)", gap->at.offset,
                     wg_gap_explanation(gap->gap.cause), wg_gap_name(gap->gap.cause));
}
