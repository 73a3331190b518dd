#include <inttypes.h>

#include "core/base/varint.h"
#include "sim/checks/checks.h"

/* Of link.proto. */
enum { BATCH_FRAME = 1, CREDIT_FRAME };
enum { STREAM = 1, RECORDS, GRANTED_BYTES, GAP = 9, COLUMNS };
enum { LENGTH_BYTES = 4, BATCH_OVERHEAD_BYTES = 256, KEPT_BYTES = 4096 };

typedef struct {
    uint64_t granted_records, granted_bytes, used_records, used_bytes;
} account_t;

static void inspect(wg_credit_check_t *check, wg_machine_t *sender, wg_bytes_t bytes)
{
    wg_pb_field_t frame, field;
    if (!wg_pb_take(&bytes, &frame) || frame.number > CREDIT_FRAME)
        return;
    uint64_t numbers[COLUMNS + 1] = {0};
    while (wg_pb_take(&frame.bytes, &field)) {
        if (field.number <= COLUMNS)
            numbers[field.number] = field.number == GAP ? 1 : field.value + field.bytes.size;
    }
    account_t *account = wg_map_get(&check->streams, WG_KEY(numbers[STREAM]));
    if (!account)
        wg_map_put(&check->streams, WG_KEY(numbers[STREAM]), account = WG_NEW(account_t));
    if (frame.number == CREDIT_FRAME) {
        if (numbers[RECORDS] < account->granted_records ||
            numbers[GRANTED_BYTES] < account->granted_bytes)
            wg_world_fail(sender->world, "credits", "%s took back credit that it had granted",
                          sender->place.name);
        account->granted_records = numbers[RECORDS];
        account->granted_bytes = numbers[GRANTED_BYTES];
        return;
    }
    if (account->used_records >= account->granted_records ||
        account->used_bytes >= account->granted_bytes)
        wg_world_fail(sender->world, "credits",
                      "%s began a batch after using %" PRIu64 " of %" PRIu64 " bytes and %" PRIu64
                      " of %" PRIu64 " records granted",
                      sender->place.name[0] ? sender->place.name : "a client", account->used_bytes,
                      account->granted_bytes, account->used_records, account->granted_records);
    account->used_records += numbers[GAP] ? 1 : numbers[RECORDS];
    account->used_bytes += numbers[COLUMNS] + BATCH_OVERHEAD_BYTES;
}

void wg_credit_check_feed(wg_credit_check_t *check, wg_machine_t *sender, size_t side,
                          wg_bytes_t bytes)
{
    wg_buffer_t *partial = &check->partial[side];
    bool joined = partial->size;
    if (joined) {
        wg_buffer_append(partial, bytes.data, bytes.size);
        bytes = wg_buffer_bytes(partial);
    }
    while (bytes.size >= LENGTH_BYTES) {
        size_t size = (size_t)wg_le_load(bytes.data, LENGTH_BYTES);
        if (bytes.size - LENGTH_BYTES < size)
            break;
        inspect(check, sender, wg_bytes(bytes.data + LENGTH_BYTES, size));
        bytes = wg_bytes(bytes.data + LENGTH_BYTES + size, bytes.size - LENGTH_BYTES - size);
    }
    if (joined)
        wg_buffer_consume(partial, partial->size - bytes.size);
    else
        wg_buffer_append(partial, bytes.data, bytes.size);
    if (!partial->size && partial->capacity > KEPT_BYTES)
        wg_buffer_free(partial);
}

void wg_credit_check_clear(wg_credit_check_t *check)
{
    wg_buffer_free(&check->partial[0]);
    wg_buffer_free(&check->partial[1]);
    wg_map_clear(&check->streams, free);
}
