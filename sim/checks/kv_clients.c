#include "node/raft/replica.h"
#include "proto/message.h"
#include "sim/checks/checks.h"

#define PATIENCE_NS WG_MS(1500)

typedef struct {
    wg_kv_clients_t *clients;
    wg_task_t next;
    wg_call_t *call;
    uint32_t node, key;
    wg_register_call_t operation;
    uint32_t closing; /* After the faults: a read of each key, and then a write. */
} client_t;

struct wg_kv_clients {
    wg_world_t *world;
    wg_channel_t **channels; /* By node. */
    client_t *clients;
    WG_VECTOR(wg_register_call_t) histories[WG_SIM_KEYS_MAX];
    uint64_t values;
    wg_buffer_t request;
};

static void note_unanswered(client_t *client)
{
    client->operation.ended_ns = WG_NEVER;
    if (client->operation.writes)
        WG_PUSH(client->clients->histories[client->key], client->operation);
}

static void on_reply(void *context, const wg_error_t *error, wg_bytes_t body)
{
    client_t *client = context;
    wg_world_t *world = client->clients->world;
    const wg_scenario_t *scenario = world->scenario;
    wg_register_call_t *operation = &client->operation;
    client->call = NULL;
    wg_arena_t arena = {0};
    const Wiregraph__V1__RaftReply *reply =
        error ? NULL : wg_unpack(&wiregraph__v1__raft_reply__descriptor, body, &arena);
    bool answered = reply && (reply->status == WG_OK || reply->status == WG_NOT_FOUND);
    if (answered) {
        if (reply->value.len == sizeof operation->value)
            memcpy(&operation->value, reply->value.data, sizeof operation->value);
        operation->ended_ns = world->loop.now_ns;
        WG_PUSH(client->clients->histories[client->key], *operation);
        ++*wg_figure(world->outcome, operation->writes ? "writes" : "reads");
        client->closing += operation->began_ns >= scenario->duration_ns;
    } else if (!reply || reply->status == WG_TIMEOUT) {
        note_unanswered(client);
    }
    wg_arena_clear(&arena);
    if (!answered || wg_random(client->next.loop) % 4 == 0)
        client->node = (uint32_t)(wg_random(client->next.loop) % scenario->nodes.count);
    int64_t rest_ns = (int64_t)(wg_random(client->next.loop) % (uint64_t)scenario->kv.every_ns) * 2;
    if (client->closing <= scenario->kv.keys)
        wg_task_after(&client->next, answered && client->closing ? WG_MS(1) : rest_ns + 1);
}

static void operate(void *context)
{
    client_t *client = context;
    wg_kv_clients_t *clients = client->clients;
    const wg_scenario_t *scenario = clients->world->scenario;
    int64_t now_ns = clients->world->loop.now_ns;
    bool closing = now_ns >= scenario->duration_ns;
    uint64_t random = wg_random(client->next.loop);
    bool writes = closing ? client->closing == scenario->kv.keys : random >> 63;
    client->key = (closing ? client->closing : (uint32_t)random) % scenario->kv.keys;
    client->operation = (wg_register_call_t){writes ? ++clients->values : 0, writes, now_ns};

    Wiregraph__V1__RaftRequest request = WIREGRAPH__V1__RAFT_REQUEST__INIT;
    request.group = (char *)scenario->group->name;
    request.key = wg_binary(WG_KEY(client->key));
    request.operation = writes ? WIREGRAPH__V1__RAFT_REQUEST__OPERATION__OPERATION_PUT
                               : WIREGRAPH__V1__RAFT_REQUEST__OPERATION__OPERATION_GET;
    if (writes)
        request.value = wg_binary(WG_KEY(client->operation.value));
    clients->request.size = 0;
    wg_pack(&request, &clients->request);
    client->call = wg_channel_call(clients->channels[client->node],
                                   &(wg_call_spec_t){.service = WG_RAFT_SERVICE,
                                                     .body = wg_buffer_bytes(&clients->request),
                                                     .timeout_ns = PATIENCE_NS,
                                                     .replied = on_reply,
                                                     .context = client});
}

bool wg_kv_clients_done(const wg_kv_clients_t *clients, wg_error_t *waiting)
{
    const wg_scenario_t *scenario = clients->world->scenario;
    for (size_t i = 0; i < scenario->kv.clients; i++) {
        if (clients->clients[i].closing <= scenario->kv.keys) {
            wg_fail(waiting, WG_INCOMPLETE, "Raft group %s does not answer its clients",
                    scenario->group->name);
            return false;
        }
    }
    return true;
}

void wg_kv_clients_judge(wg_kv_clients_t *clients)
{
    const wg_scenario_t *scenario = clients->world->scenario;
    for (size_t i = 0; i < scenario->kv.clients; i++) {
        if (clients->clients[i].call)
            note_unanswered(&clients->clients[i]);
    }
    for (uint32_t key = 0; key < scenario->kv.keys; key++) {
        wg_error_t why;
        if (!wg_linearizable(clients->histories[key].items, clients->histories[key].count, &why))
            wg_world_fail(clients->world, "linearizability", "key %u: %s", (unsigned)key,
                          why.message);
    }
}

wg_kv_clients_t *wg_kv_clients_create(wg_world_t *world)
{
    const wg_scenario_t *scenario = world->scenario;
    wg_kv_clients_t *clients = WG_NEW(wg_kv_clients_t);
    clients->world = world;
    clients->channels = wg_alloc(scenario->nodes.count * sizeof(wg_channel_t *));
    for (size_t i = 0; i < scenario->nodes.count; i++)
        clients->channels[i] = wg_machine_channel(&world->machines[i]);
    clients->clients = wg_alloc(scenario->kv.clients * sizeof(client_t));
    for (uint32_t i = 0; i < scenario->kv.clients; i++) {
        client_t *client = &clients->clients[i];
        client->clients = clients;
        client->node = i % (uint32_t)scenario->nodes.count;
        wg_task_init(&client->next, &world->clients->loop, operate, client);
        wg_task_after(&client->next, scenario->kv.every_ns);
    }
    return clients;
}

void wg_kv_clients_destroy(wg_kv_clients_t *clients)
{
    if (!clients)
        return;
    const wg_scenario_t *scenario = clients->world->scenario;
    for (size_t i = 0; i < scenario->kv.clients; i++)
        wg_task_cancel(&clients->clients[i].next);
    for (size_t i = 0; i < scenario->nodes.count; i++)
        wg_channel_destroy(clients->channels[i]);
    for (size_t key = 0; key < WG_SIM_KEYS_MAX; key++)
        free(clients->histories[key].items);
    wg_buffer_free(&clients->request);
    free(clients->channels);
    free(clients->clients);
    free(clients);
}
