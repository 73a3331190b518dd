#include "core/base/text.h"
#include "core/base/varint.h"
#include "mesh/calls.h"
#include "node/writes/clocks.h"

#define REFRESH_NS WG_SECONDS(30)
#define ASK_AGAIN_NS WG_MS(250)
/* Records may arrive a moment before there is a way back to their node. */
#define ASK_FOR_NS WG_SECONDS(5)
enum { NODES_MAX = 4096 };

typedef struct {
    wg_node_t *node;
    char name[WG_NAME_SIZE];
    uint64_t clock, wanted; /* Whose offset is known, and which was last asked about. */
    wg_clock_offset_t offset;
    int64_t measured_ns, began_ns, sent_ns, ended_ns;
    bool asking;
    wg_call_t *call;
    wg_task_t ask;
    wg_list_t waiters;
} remote_t;

typedef struct {
    wg_node_t *node;
    wg_map_t remotes;
} clocks_t;

extern const wg_service_t wg_clock_service;

static void on_reply(void *context, const wg_error_t *error, wg_bytes_t body)
{
    remote_t *remote = context;
    int64_t now_ns = remote->node->loop->now_ns, there_ns;
    uint64_t clock;
    remote->call = NULL;
    if (!error && wg_clock_reading_decode(body, &clock, &there_ns)) {
        remote->clock = clock;
        remote->offset = (wg_clock_offset_t){remote->sent_ns - there_ns, now_ns - there_ns};
        remote->measured_ns = now_ns;
    } else if (now_ns - remote->began_ns < ASK_FOR_NS) {
        wg_task_after(&remote->ask, ASK_AGAIN_NS);
        return;
    }
    remote->asking = false;
    remote->ended_ns = now_ns;
    WG_LIST_EACH (wg_task_t, waiter, &remote->waiters, link)
        wg_task_soon(waiter);
}

static void ask(void *context)
{
    remote_t *remote = context;
    remote->sent_ns = remote->node->loop->now_ns;
    remote->call =
        wg_channel_call(wg_mesh_channel(remote->node->mesh, remote->name, WG_LANE_CONTROL),
                        &(wg_call_spec_t){.service = WG_CLOCK_SERVICE,
                                          .timeout_ns = 2 * ASK_FOR_NS,
                                          .replied = on_reply,
                                          .context = remote});
}

static remote_t *find_remote(wg_node_t *node, const char *name)
{
    clocks_t *clocks = wg_node_service(node, &wg_clock_service);
    remote_t *remote = wg_map_get(&clocks->remotes, wg_text(name));
    if (remote || !*name || clocks->remotes.entries.count == NODES_MAX)
        return remote;
    remote = WG_NEW(remote_t);
    remote->node = node;
    WG_SET_TEXT(remote->name, name);
    wg_task_init(&remote->ask, node->loop, ask, remote);
    wg_map_put(&clocks->remotes, wg_text(name), remote);
    return remote;
}

wg_status_t wg_clock_offset(wg_node_t *node, const char *other, uint64_t clock, wg_task_t *waiter,
                            wg_clock_offset_t *offset)
{
    int64_t now_ns = node->loop->now_ns;
    *offset = (wg_clock_offset_t){0};
    if (clock == node->loop->boot)
        return WG_OK;
    remote_t *remote =
        strcmp(other, node->mesh->node) != 0 && clock ? find_remote(node, other) : NULL;
    if (!remote)
        return WG_GONE;
    bool known = remote->clock == clock;
    bool just_asked =
        remote->wanted == clock && now_ns - remote->ended_ns < (known ? REFRESH_NS : ASK_FOR_NS);
    if (!remote->asking && !just_asked) {
        remote->asking = true;
        remote->wanted = clock;
        remote->began_ns = now_ns;
        ask(remote);
    }
    int64_t drift_ns = (now_ns - remote->measured_ns) / WG_DRIFT_DIVISOR;
    if (known && (drift_ns < WG_MS(20) || !remote->asking)) {
        *offset = (wg_clock_offset_t){remote->offset.least_ns - drift_ns,
                                      remote->offset.most_ns + drift_ns};
        return WG_OK;
    }
    if (!remote->asking)
        return WG_GONE;
    if (!waiter->link.list)
        wg_list_append(&remote->waiters, &waiter->link);
    return WG_UNAVAILABLE;
}

static void tell_time(void *context, wg_request_t *request)
{
    const wg_loop_t *loop = context;
    wg_buffer_t reply = {0};
    wg_pb_fixed64(&reply, 1, loop->boot);
    wg_pb_varint(&reply, 2, (uint64_t)loop->now_ns);
    wg_request_reply(request, wg_buffer_bytes(&reply));
    wg_buffer_free(&reply);
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)config;
    (void)error;
    clocks_t *clocks = *state = WG_NEW(clocks_t);
    clocks->node = node;
    wg_mesh_serve(node->mesh, &(wg_handler_t){WG_CLOCK_SERVICE, tell_time, node->loop, true});
    return WG_OK;
}

static void free_remote(void *value)
{
    remote_t *remote = value;
    wg_call_cancel(remote->call);
    wg_task_cancel(&remote->ask);
    free(remote);
}

static void stop(void *state)
{
    clocks_t *clocks = state;
    wg_mesh_withdraw(clocks->node->mesh, WG_CLOCK_SERVICE);
    wg_map_clear(&clocks->remotes, free_remote);
    free(clocks);
}

const wg_service_t wg_clock_service = {.name = "clock", .order = 1, .start = start, .stop = stop};
