#include "node/writes/ack.h"
#include "core/base/varint.h"

const char *const wg_outcome_names[] = {"",           "accepted", "applied",     "sent",
                                        "superseded", "expired",  "unconfirmed", "conflict",
                                        "rejected",   NULL};

wg_schema_t *wg_write_ack_schema(void)
{
    static const wg_field_t FIELDS[] = {{"key", WG_TYPE_STRING},
                                        {"status", WG_TYPE_STRING},
                                        {"version", WG_TYPE_U64},
                                        {"detail", WG_TYPE_STRING}};
    wg_schema_t *schema = NULL;
    WG_ASSERT(wg_schema_create("WriteAck", 1, FIELDS, WG_COUNT(FIELDS), &schema, NULL) == WG_OK);
    return schema;
}

void wg_write_ack_encode(const wg_write_ack_t *ack, wg_buffer_t *out)
{
    wg_pb_bytes(out, 1, ack->key);
    wg_pb_bytes(out, 2, wg_text(wg_outcome_names[ack->outcome]));
    wg_pb_varint(out, 3, ack->version);
    wg_pb_bytes(out, 4, ack->detail);
}

bool wg_write_ack_decode(wg_bytes_t payload, wg_write_ack_t *ack)
{
    *ack = (wg_write_ack_t){0};
    for (wg_pb_field_t field; wg_pb_take(&payload, &field);) {
        if (field.number == 1)
            ack->key = field.bytes;
        for (wg_outcome_t outcome = 1; field.number == 2 && wg_outcome_names[outcome]; outcome++) {
            if (wg_bytes_equal(field.bytes, wg_text(wg_outcome_names[outcome])))
                ack->outcome = outcome;
        }
        if (field.number == 3)
            ack->version = field.value;
        if (field.number == 4)
            ack->detail = field.bytes;
    }
    return ack->outcome && !payload.size;
}
