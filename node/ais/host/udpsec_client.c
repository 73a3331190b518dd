#include "node/ais/host/udpsec_client.h"

#include <time.h>

#include "node/format/json.h"

enum { WAITING_MAX_BYTES = 64 << 10, LINE_MAX_BYTES = 1024 };

#define STEP_NS WG_SECONDS(5)
#define PING_NS WG_SECONDS(30)
#define PONG_NS WG_SECONDS(90)

struct wg_udpsec_client {
    const wg_ais_target_plan_t *plan;
    wg_udpsec_transmit_t *transmit;
    void *context;
    wg_udpsec_identity_t identity;
    uint8_t server[WG_AIS_POINT_BYTES];
    enum { RESTING, GREETING, CONFIRMING, ESTABLISHED } phase;
    wg_udpsec_handshake_t handshake;
    wg_udpsec_keys_t keys;
    int64_t ping, greeted_ns, answered_ns;
    wg_task_t timer;
    wg_buffer_t packet, waiting;
};

static void send_sealed(wg_udpsec_client_t *client, const char *type, const char *member,
                        json_t *value)
{
    client->packet.size = 0;
    wg_udpsec_seal(&client->keys, client->plan->station, time(NULL), type, member, value,
                   &client->packet);
    client->transmit(client->context, wg_buffer_bytes(&client->packet));
}

static void greet(wg_udpsec_client_t *client)
{
    client->phase = GREETING;
    client->greeted_ns = client->timer.loop->now_ns;
    client->handshake =
        (wg_udpsec_handshake_t){wg_text(client->plan->station), (uint64_t)time(NULL)};
    client->packet.size = 0;
    wg_udpsec_offer(&client->identity, &client->handshake, false, &client->packet);
    client->transmit(client->context, wg_buffer_bytes(&client->packet));
    wg_task_after(&client->timer, STEP_NS);
}

static void on_timer(void *context)
{
    wg_udpsec_client_t *client = context;
    if (client->phase != ESTABLISHED ||
        client->timer.loop->now_ns - client->answered_ns >= PONG_NS) {
        greet(client);
        return;
    }
    send_sealed(client, "ping", "seq", json_integer(++client->ping));
    wg_task_after(&client->timer, PING_NS);
}

wg_status_t wg_udpsec_client_create(wg_loop_t *loop, const wg_ais_target_plan_t *plan,
                                    wg_udpsec_transmit_t *transmit, void *context,
                                    wg_udpsec_client_t **out, wg_error_t *error)
{
    wg_udpsec_client_t *client = WG_NEW(wg_udpsec_client_t);
    *client = (wg_udpsec_client_t){plan, transmit, context};
    wg_task_init(&client->timer, loop, on_timer, client);
    wg_status_t status = wg_udpsec_identity_load(&client->identity, plan->private_key, error);
    if (status == WG_OK)
        status = wg_udpsec_public_load(plan->server_key, client->server, error);
    if (status != WG_OK) {
        wg_udpsec_client_destroy(client);
        return status;
    }
    wg_task_soon(&client->timer);
    *out = client;
    return WG_OK;
}

void wg_udpsec_client_destroy(wg_udpsec_client_t *client)
{
    if (!client)
        return;
    wg_task_cancel(&client->timer);
    wg_udpsec_keys_clear(&client->keys);
    wg_udpsec_identity_clear(&client->identity);
    wg_buffer_free(&client->packet);
    wg_buffer_free(&client->waiting);
    free(client);
}

static void on_pong(wg_udpsec_client_t *client)
{
    client->answered_ns = client->timer.loop->now_ns;
    if (client->phase == ESTABLISHED)
        return;
    client->phase = ESTABLISHED;
    wg_task_after(&client->timer, PING_NS);
    for (wg_bytes_t rest = wg_buffer_bytes(&client->waiting), line;
         wg_ais_split(&rest, '\n', &line);)
        wg_udpsec_client_send(client, line);
    client->waiting.size = 0;
}

void wg_udpsec_client_receive(wg_udpsec_client_t *client, wg_bytes_t packet)
{
    json_t *message = NULL;
    if (client->phase == GREETING) {
        if (!wg_udpsec_parse_welcome(packet, &client->handshake) ||
            !wg_udpsec_verify(&client->identity, &client->handshake, true, client->server) ||
            !wg_udpsec_derive(&client->identity, &client->handshake, false, &client->keys))
            return;
        client->phase = CONFIRMING;
        client->ping = 0;
        send_sealed(client, "ping", "seq", json_integer(0));
        wg_task_after(&client->timer, STEP_NS);
    } else if (client->phase == ESTABLISHED &&
               (wg_bytes_equal(packet, wg_text(WG_UDPSEC_NO_SESSION)) ||
                wg_begins_with(packet, WG_UDPSEC_NO_SESSION "|"))) {
        /* Anyone can say that, so it may bring on a handshake only so often. */
        client->phase = RESTING;
        wg_task_at(&client->timer, client->greeted_ns + STEP_NS);
    } else if (client->phase != RESTING &&
               wg_udpsec_open(&client->keys, packet, client->plan->station, &message) &&
               wg_udpsec_sequence(message, "pong") == client->ping) {
        on_pong(client);
    }
    json_decref(message);
}

bool wg_udpsec_client_send(wg_udpsec_client_t *client, wg_bytes_t line)
{
    if (line.size > LINE_MAX_BYTES)
        return false;
    if (client->phase == ESTABLISHED) {
        send_sealed(client, "nmea", "payload", wg_json_string(line));
        return true;
    }
    if (client->waiting.size + line.size >= WAITING_MAX_BYTES)
        return false;
    wg_buffer_append(&client->waiting, line.data, line.size);
    wg_buffer_byte(&client->waiting, '\n');
    return true;
}
