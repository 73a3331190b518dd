#include "node/payload/reference.h"

#include <mbedtls/md.h>
#include <stdio.h>
#include <xxhash.h>

#include "core/model/extra.h"

enum { ID = 1, SIZE = 2, DIGEST = 4 };

bool wg_payload_ref_take(wg_bytes_t message, wg_payload_ref_t *ref)
{
    *ref = (wg_payload_ref_t){0};
    for (wg_pb_field_t field; wg_pb_take(&message, &field);) {
        if (field.number == ID)
            ref->id = field.bytes;
        else if (field.number == SIZE)
            ref->size = field.value;
        else if (field.number == DIGEST)
            ref->digest = field.bytes;
    }
    return !message.size && ref->id.size && ref->id.size <= WG_PAYLOAD_ID_MAX_BYTES &&
           (!ref->digest.size || ref->digest.size == WG_DIGEST_BYTES);
}

void wg_payload_ref_put(const wg_payload_ref_t *ref, wg_buffer_t *extra)
{
    wg_buffer_t message = {0};
    wg_pb_bytes(&message, ID, ref->id);
    wg_pb_varint(&message, SIZE, ref->size);
    wg_pb_bytes(&message, DIGEST, ref->digest);
    wg_pb_bytes(extra, WG_EXTRA_PAYLOAD_REF, wg_buffer_bytes(&message));
    wg_buffer_free(&message);
}

void wg_payload_frame(wg_bytes_t header, wg_buffer_t *out)
{
    wg_buffer_byte(out, 0);
    wg_varint_put(out, header.size);
    wg_buffer_append(out, header.data, header.size);
}

void wg_payload_digest(wg_bytes_t payload, uint8_t digest[WG_DIGEST_BYTES])
{
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits(payload.data, payload.size));
    memcpy(digest, canonical.digest, WG_DIGEST_BYTES);
}

wg_route_t wg_payload_route(const wg_route_t *route)
{
    wg_route_t chunks = *route;
    chunks.variant = WG_VARIANT_PAYLOAD;
    return chunks;
}

wg_source_name_t wg_source_name(wg_bytes_t secret)
{
    uint8_t hash[32];
    WG_ASSERT(mbedtls_md(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), secret.data, secret.size,
                         hash) == 0);
    wg_source_name_t name;
    for (size_t i = 0; 2 * i + 1 < sizeof name.text; i++)
        snprintf(name.text + 2 * i, 3, "%02x", hash[i]);
    return name;
}
