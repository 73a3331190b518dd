/* In the clear: a mark, the key's version, the session id and the number. Encrypted: the kind, a
 * ticket, the sender's slot for this destination, and the payload. */
#include "links/host/secure/seal.h"

#include <mbedtls/chachapoly.h>
#include <mbedtls/hkdf.h>
#include <mbedtls/platform_util.h>

#include "core/base/host/poller.h"
#include "core/base/text.h"
#include "core/base/varint.h"

enum { MARK = 0xd1, VERSION_AT = 1, SESSION_AT = 5, NUMBER_AT = 21, HEADER_BYTES = 29 };
enum { TICKET_AT = 1, SLOT_AT = 9, PAYLOAD_AT = 13 };
enum { SESSION_BYTES = 16, TAG_BYTES = 16, NONCE_BYTES = 12, WINDOW = 64, PEERS_MAX = 8192 };
enum { BODY_MAX_BYTES = PAYLOAD_AT + WG_SEAL_PAYLOAD_MAX_BYTES };

/* The payload of a GRANT is the session that it is for, and the number that it answers. */
typedef enum { DIRECT = 1, GRANT, BROADCAST } kind_t;

typedef struct {
    uint8_t key[WG_SEAL_KEY_BYTES];
    uint64_t ticket, highest, seen; /* Bit n of `seen` stands for highest - n. */
} sender_t;

typedef struct {
    char address[WG_ADDRESS_SIZE];
    uint32_t slot;
    uint64_t ticket;
    uint64_t granted_after; /* A grant that answers an earlier number is stale. */
    wg_buffer_t last;
} destination_t;

struct wg_seal {
    uint32_t version, last_slot;
    uint8_t shared[WG_SEAL_KEY_BYTES], key[WG_SEAL_KEY_BYTES], session[SESSION_BYTES];
    uint64_t number;
    wg_seal_send_t *send;
    void *context;
    wg_map_t senders, by_address, by_slot;
    uint8_t opened[BODY_MAX_BYTES];
};

static void derive(const wg_seal_t *seal, const uint8_t *session, uint8_t *key)
{
    static const uint8_t PURPOSE[] = "wiregraph datagram";
    WG_ASSERT(mbedtls_hkdf(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), session, SESSION_BYTES,
                           seal->shared, sizeof seal->shared, PURPOSE, sizeof PURPOSE - 1, key,
                           WG_SEAL_KEY_BYTES) == 0);
}

static void begin_cipher(mbedtls_chachapoly_context *cipher, const uint8_t *key,
                         const uint8_t *header, uint8_t nonce[NONCE_BYTES])
{
    memset(nonce, 0, NONCE_BYTES);
    memcpy(nonce, header + NUMBER_AT, 8);
    mbedtls_chachapoly_init(cipher);
    WG_ASSERT(mbedtls_chachapoly_setkey(cipher, key) == 0);
}

static void transmit(wg_seal_t *seal, const char *address, kind_t kind, uint64_t ticket,
                     uint32_t slot, wg_bytes_t payload)
{
    WG_ASSERT(payload.size <= WG_SEAL_PAYLOAD_MAX_BYTES);
    uint8_t datagram[HEADER_BYTES + BODY_MAX_BYTES + TAG_BYTES] = {MARK}, nonce[NONCE_BYTES];
    uint8_t *body = datagram + HEADER_BYTES;
    size_t size = PAYLOAD_AT + payload.size;
    wg_le_store(datagram + VERSION_AT, seal->version, 4);
    memcpy(datagram + SESSION_AT, seal->session, SESSION_BYTES);
    wg_le_store(datagram + NUMBER_AT, ++seal->number, 8);
    body[0] = (uint8_t)kind;
    wg_le_store(body + TICKET_AT, ticket, 8);
    wg_le_store(body + SLOT_AT, slot, 4);
    if (payload.size)
        memcpy(body + PAYLOAD_AT, payload.data, payload.size);

    mbedtls_chachapoly_context cipher;
    begin_cipher(&cipher, seal->key, datagram, nonce);
    WG_ASSERT(mbedtls_chachapoly_encrypt_and_tag(&cipher, size, nonce, datagram, HEADER_BYTES, body,
                                                 body, body + size) == 0);
    mbedtls_chachapoly_free(&cipher);
    seal->send(seal->context, address, wg_bytes(datagram, HEADER_BYTES + size + TAG_BYTES));
}

static void free_destination(void *value)
{
    destination_t *destination = value;
    wg_buffer_free(&destination->last);
    free(destination);
}

/* Makes room in a full table. What is forgotten costs a round trip, and is still safe. */
static void *take_oldest(wg_map_t *map)
{
    if (map->entries.count < PEERS_MAX)
        return NULL;
    const wg_entry_t *oldest = WG_OWNER(map->entries.first, wg_entry_t, link);
    return wg_map_remove(map, wg_bytes(oldest->key, oldest->key_size));
}

void wg_seal_send(wg_seal_t *seal, const char *address, wg_bytes_t payload)
{
    destination_t *to = wg_map_get(&seal->by_address, wg_text(address));
    if (!to) {
        destination_t *oldest = take_oldest(&seal->by_address);
        if (oldest)
            free_destination(wg_map_remove(&seal->by_slot, WG_KEY(oldest->slot)));
        to = WG_NEW(destination_t);
        WG_SET_TEXT(to->address, address);
        to->slot = ++seal->last_slot;
        wg_map_put(&seal->by_address, wg_text(address), to);
        wg_map_put(&seal->by_slot, WG_KEY(to->slot), to);
    }
    to->last.size = 0;
    wg_buffer_append(&to->last, payload.data, payload.size);
    transmit(seal, address, DIRECT, to->ticket, to->slot, payload);
}

void wg_seal_broadcast(wg_seal_t *seal, const char *address, wg_bytes_t payload)
{
    transmit(seal, address, BROADCAST, 0, 0, payload);
}

static bool is_new(sender_t *sender, uint64_t number)
{
    if (number > sender->highest) {
        uint64_t step = number - sender->highest;
        sender->seen = (step < WINDOW ? sender->seen << step : 0) | 1;
        sender->highest = number;
        return true;
    }
    uint64_t back = sender->highest - number;
    if (back >= WINDOW || sender->seen >> back & 1)
        return false;
    sender->seen |= UINT64_C(1) << back;
    return true;
}

static wg_seal_result_t take_grant(wg_seal_t *seal, uint64_t ticket, uint32_t slot,
                                   wg_bytes_t payload)
{
    destination_t *to = wg_map_get(&seal->by_slot, WG_KEY(slot));
    if (!to || payload.size != SESSION_BYTES + 8 ||
        memcmp(payload.data, seal->session, SESSION_BYTES) != 0)
        return WG_SEAL_REPLAYED;
    if (ticket != to->ticket && wg_le_load(payload.data + SESSION_BYTES, 8) > to->granted_after) {
        to->ticket = ticket;
        to->granted_after = seal->number;
        transmit(seal, to->address, DIRECT, ticket, slot, wg_buffer_bytes(&to->last));
    }
    return WG_SEAL_HANDLED;
}

/* Decrypts into `opened`; NULL unless it is genuine. */
static sender_t *authenticate(wg_seal_t *seal, const uint8_t *datagram, size_t size)
{
    wg_bytes_t session = wg_bytes(datagram + SESSION_AT, SESSION_BYTES);
    sender_t *known = wg_map_get(&seal->senders, session), fresh = {0};
    if (!known)
        derive(seal, session.data, fresh.key);
    uint8_t nonce[NONCE_BYTES];
    const uint8_t *body = datagram + HEADER_BYTES;
    mbedtls_chachapoly_context cipher;
    begin_cipher(&cipher, known ? known->key : fresh.key, datagram, nonce);
    int code = mbedtls_chachapoly_auth_decrypt(&cipher, size, nonce, datagram, HEADER_BYTES,
                                               body + size, body, seal->opened);
    mbedtls_chachapoly_free(&cipher);
    if (code || known)
        return code ? NULL : known;
    free(take_oldest(&seal->senders));
    known = WG_NEW(sender_t);
    *known = fresh;
    wg_entropy(&known->ticket, sizeof known->ticket);
    known->ticket |= 1;
    wg_map_put(&seal->senders, session, known);
    return known;
}

wg_seal_result_t wg_seal_open(wg_seal_t *seal, const char *from, wg_bytes_t datagram,
                              wg_bytes_t *payload)
{
    size_t size = datagram.size - HEADER_BYTES - TAG_BYTES;
    if (datagram.size < HEADER_BYTES + PAYLOAD_AT + TAG_BYTES || size > BODY_MAX_BYTES ||
        datagram.data[0] != MARK)
        return WG_SEAL_FORGED;
    if (wg_le_load(datagram.data + VERSION_AT, 4) != seal->version)
        return WG_SEAL_OTHER_KEY;
    sender_t *sender = authenticate(seal, datagram.data, size);
    if (!sender)
        return WG_SEAL_FORGED;
    if (!is_new(sender, wg_le_load(datagram.data + NUMBER_AT, 8)))
        return WG_SEAL_REPLAYED;

    uint64_t ticket = wg_le_load(seal->opened + TICKET_AT, 8);
    uint32_t slot = (uint32_t)wg_le_load(seal->opened + SLOT_AT, 4);
    *payload = wg_bytes(seal->opened + PAYLOAD_AT, size - PAYLOAD_AT);
    if (seal->opened[0] == GRANT)
        return take_grant(seal, ticket, slot, *payload);
    if (seal->opened[0] == BROADCAST || (seal->opened[0] == DIRECT && ticket == sender->ticket))
        return WG_SEAL_OPENED;
    if (seal->opened[0] == DIRECT)
        transmit(seal, from, GRANT, sender->ticket, slot,
                 wg_bytes(datagram.data + SESSION_AT, SESSION_BYTES + 8));
    return WG_SEAL_HANDLED;
}

wg_seal_t *wg_seal_create(uint32_t version, const uint8_t key[WG_SEAL_KEY_BYTES],
                          wg_seal_send_t *send, void *context)
{
    wg_seal_t *seal = WG_NEW(wg_seal_t);
    seal->version = version;
    seal->send = send;
    seal->context = context;
    memcpy(seal->shared, key, sizeof seal->shared);
    wg_entropy(seal->session, sizeof seal->session);
    derive(seal, seal->session, seal->key);
    return seal;
}

void wg_seal_destroy(wg_seal_t *seal)
{
    if (!seal)
        return;
    wg_map_clear(&seal->senders, free);
    wg_map_clear(&seal->by_slot, NULL);
    wg_map_clear(&seal->by_address, free_destination);
    mbedtls_platform_zeroize(seal, sizeof *seal);
    free(seal);
}
