#include "node/ais/host/udpsec_server.h"

#include "node/format/json.h"

enum { SKEW_MAX_SECONDS = 30, HELLOS_PER_SECOND = 50 };

#define PENDING_NS WG_SECONDS(30)
#define SILENCE_NS WG_SECONDS(300)
#define HELLO_MEMORY_NS WG_SECONDS(2 * SKEW_MAX_SECONDS + 2)

typedef struct {
    int64_t expires_ns;
    const char *station;
    wg_udpsec_keys_t keys;
    /* A hash of the nonce of every packet that it has accepted, in an open table. */
    uint64_t *nonces;
    size_t nonce_count, capacity;
} session_t;

struct wg_udpsec_server {
    const wg_ais_input_plan_t *plan;
    wg_udpsec_identity_t identity;
    /* Each in the order of expiry. A hello is a session with no keys, by its digest. */
    wg_map_t hellos, pending, active;
    size_t nonce_count;
    int64_t second, hellos_in_second;
    wg_buffer_t reply;
    json_t *message;
};

wg_status_t wg_udpsec_server_create(const wg_ais_input_plan_t *plan, wg_udpsec_server_t **out,
                                    wg_error_t *error)
{
    wg_udpsec_server_t *server = WG_NEW(wg_udpsec_server_t);
    server->plan = plan;
    wg_status_t status = wg_udpsec_identity_load(&server->identity, plan->private_key, error);
    if (status == WG_OK)
        *out = server;
    else
        wg_udpsec_server_destroy(server);
    return status;
}

static void end_session(wg_udpsec_server_t *server, session_t *session)
{
    if (!session)
        return;
    server->nonce_count -= session->nonce_count;
    wg_udpsec_keys_clear(&session->keys);
    free(session->nonces);
    free(session);
}

static void end_entry(wg_udpsec_server_t *server, wg_map_t *table, const wg_entry_t *entry)
{
    end_session(server, wg_map_remove(table, wg_bytes(entry->key, entry->key_size)));
}

static void expire(wg_udpsec_server_t *server, int64_t now_ns)
{
    wg_map_t *tables[] = {&server->hellos, &server->pending, &server->active};
    for (size_t i = 0; i < WG_COUNT(tables); i++) {
        WG_MAP_EACH (entry, tables[i]) {
            if (((const session_t *)entry->value)->expires_ns > now_ns)
                break;
            end_entry(server, tables[i], entry);
        }
    }
}

void wg_udpsec_server_destroy(wg_udpsec_server_t *server)
{
    if (!server)
        return;
    expire(server, WG_NEVER);
    wg_map_clear(&server->hellos, NULL);
    wg_map_clear(&server->pending, NULL);
    wg_map_clear(&server->active, NULL);
    wg_udpsec_identity_clear(&server->identity);
    wg_buffer_free(&server->reply);
    json_decref(server->message);
    free(server);
}

/* Puts the session last in the table, in place of the sender's earlier one or else the oldest. */
static void keep(wg_udpsec_server_t *server, wg_map_t *table, wg_bytes_t sender, session_t *session,
                 wg_udpsec_outcome_t *outcome)
{
    session_t *earlier = wg_map_remove(table, sender);
    if (earlier != session)
        end_session(server, earlier);
    if (table->entries.count >= server->plan->max_sessions) {
        end_entry(server, table, WG_OWNER(table->entries.first, wg_entry_t, link));
        outcome->ended = "session_evicted";
    }
    wg_map_put(table, sender, session);
}

static const wg_entry_t *find_station(const wg_udpsec_server_t *server, wg_bytes_t name)
{
    if (!wg_map_get(&server->plan->stations, name))
        return NULL;
    WG_MAP_EACH (entry, &server->plan->stations) {
        if (wg_bytes_equal(wg_bytes(entry->key, entry->key_size), name))
            return entry;
    }
    return NULL;
}

static const char *greet(wg_udpsec_server_t *server, wg_bytes_t sender, wg_bytes_t packet,
                         int64_t now_ns, int64_t seconds, wg_udpsec_outcome_t *outcome)
{
    wg_udpsec_handshake_t handshake = {0};
    if (!wg_udpsec_parse_hello(packet, &handshake))
        return "malformed";
    if (llabs((int64_t)handshake.time - seconds) > SKEW_MAX_SECONDS)
        return "clock_skew";
    const wg_entry_t *station = find_station(server, handshake.station);
    if (!station)
        return "unknown_station";
    wg_digest_t digest = wg_udpsec_hello_digest(&handshake);
    if (wg_map_get(&server->hellos, WG_KEY(digest)))
        return "replayed";
    /* This bounds both the time spent on signatures and the table of hellos. */
    if (server->second != now_ns / WG_SECONDS(1))
        server->hellos_in_second = 0;
    server->second = now_ns / WG_SECONDS(1);
    if (server->hellos_in_second++ >= HELLOS_PER_SECOND)
        return "rate_limited";
    if (!wg_udpsec_verify(&server->identity, &handshake, false, station->value))
        return "bad_signature";

    session_t *hello = WG_NEW(session_t), *session = WG_NEW(session_t);
    hello->expires_ns = now_ns + HELLO_MEMORY_NS;
    wg_map_put(&server->hellos, WG_KEY(digest), hello);
    *session = (session_t){now_ns + PENDING_NS, station->key};
    wg_udpsec_offer(&server->identity, &handshake, true, &server->reply);
    if (!wg_udpsec_derive(&server->identity, &handshake, true, &session->keys)) {
        server->reply.size = 0;
        end_session(server, session);
        return "malformed";
    }
    keep(server, &server->pending, sender, session, outcome);
    return NULL;
}

static bool insert(session_t *session, uint64_t hash)
{
    size_t at = (size_t)(hash >> 1) & (session->capacity - 1);
    for (; session->nonces[at]; at = (at + 1) & (session->capacity - 1))
        if (session->nonces[at] == hash)
            return false;
    session->nonces[at] = hash;
    return true;
}

/* False if the session has had the packet's nonce. */
static bool note_nonce(wg_udpsec_server_t *server, session_t *session, wg_bytes_t packet)
{
    if (session->nonce_count >= session->capacity / 4 * 3) {
        uint64_t *old = session->nonces;
        size_t capacity = session->capacity;
        session->capacity = capacity ? 2 * capacity : 64;
        session->nonces = wg_alloc(session->capacity * sizeof *old);
        for (size_t i = 0; i < capacity; i++)
            if (old[i])
                insert(session, old[i]);
        free(old);
    }
    if (!insert(session,
                wg_hash(wg_bytes(packet.data + strlen(WG_UDPSEC_DATA), WG_UDPSEC_NONCE_BYTES)) | 1))
        return false;
    session->nonce_count++;
    server->nonce_count++;
    return true;
}

/* No nonce is ever forgotten while its key lives, so the session with the most ends instead. Its
 * client is told at its next packet. */
static void bound_nonces(wg_udpsec_server_t *server, wg_udpsec_outcome_t *outcome)
{
    if (server->nonce_count < server->plan->max_nonces)
        return;
    const wg_entry_t *fullest = NULL;
    WG_MAP_EACH (entry, &server->active) {
        if (!fullest || ((const session_t *)entry->value)->nonce_count >
                            ((const session_t *)fullest->value)->nonce_count)
            fullest = entry;
    }
    if (fullest)
        end_entry(server, &server->active, fullest);
    outcome->ended = "session_exhausted";
}

static const char *accept_data(wg_udpsec_server_t *server, wg_bytes_t sender, wg_bytes_t packet,
                               int64_t now_ns, int64_t seconds, wg_udpsec_outcome_t *outcome)
{
    session_t *pending = wg_map_get(&server->pending, sender), *session = pending;
    if (!pending || !wg_udpsec_open(&pending->keys, packet, pending->station, &server->message)) {
        session = wg_map_get(&server->active, sender);
        if (!session && !pending) {
            wg_buffer_printf(&server->reply, WG_UDPSEC_NO_SESSION);
            return "no_session";
        }
        if (!session || !wg_udpsec_open(&session->keys, packet, session->station, &server->message))
            return "tampered";
    }
    const json_t *message = server->message, *payload = json_object_get(message, "payload");
    int64_t ping = wg_udpsec_sequence(message, "ping");
    bool nmea = strcmp(wg_json_text_of(message, "type"), "nmea") == 0;
    if (session == pending ? ping != 0 || !json_is_integer(json_object_get(message, "timestamp"))
                           : ping < 0 && !nmea)
        return "invalid_message";
    if (!note_nonce(server, session, packet))
        return "replayed";
    if (session != pending && ping == 0)
        return "invalid_message";

    if (session == pending)
        wg_map_remove(&server->pending, sender);
    session->expires_ns = now_ns + SILENCE_NS;
    keep(server, &server->active, sender, session, outcome);
    if (!nmea)
        wg_udpsec_seal(&session->keys, session->station, seconds, "pong", "seq", json_integer(ping),
                       &server->reply);
    if (nmea && json_is_string(payload)) {
        outcome->station = session->station;
        outcome->payload = wg_bytes(json_string_value(payload), json_string_length(payload));
    }
    bound_nonces(server, outcome);
    if (nmea && !wg_map_get(&server->active, sender))
        wg_buffer_printf(&server->reply, WG_UDPSEC_NO_SESSION);
    return nmea && !outcome->station ? "invalid_message" : NULL;
}

wg_udpsec_outcome_t wg_udpsec_server_receive(wg_udpsec_server_t *server, wg_bytes_t sender,
                                             wg_bytes_t packet, int64_t now_ns, int64_t seconds)
{
    expire(server, now_ns);
    server->reply.size = 0;
    json_decref(server->message);
    server->message = NULL;
    wg_udpsec_outcome_t outcome = {0};
    outcome.dropped = (wg_begins_with(packet, WG_UDPSEC_DATA) ? accept_data : greet)(
        server, sender, packet, now_ns, seconds, &outcome);
    outcome.reply = wg_buffer_bytes(&server->reply);
    return outcome;
}
