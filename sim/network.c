/* Datagrams suffer every fault as it is. A connection behaves as TCP does: loss and reordering
 * become delay, and a partition becomes silence. */
#include "core/base/text.h"
#include "sim/checks/checks.h"

#define RETRANSMIT_NS WG_MS(200)
#define CONNECT_NS WG_SECONDS(10)
#define LOCAL_NS WG_US(50)

enum { SEGMENT_BYTES = 64 << 10, PACKET_BYTES = 1400, WINDOW_BYTES = 512 << 10 };
enum { SOCKET_BUFFER_BYTES = 64 << 10 };

typedef struct {
    wg_link_t link;
    int64_t due_ns;
    const char *closing; /* Why, if this ends the connection. */
    size_t size;
    uint8_t data[];
} segment_t;

typedef struct end {
    wg_pipe_t pipe;
    struct connection *connection;
    struct end *far;
    wg_machine_t *machine;
    bool held;  /* A node or client has the pipe. */
    bool ended; /* It has sent its last. */
    bool deaf;  /* It has been told of the close. */
    bool paused, congested;
    wg_buffer_t outbox;
    size_t sent; /* Of the outbox. */
    wg_list_t arriving;
    size_t arriving_bytes;
    wg_task_t pump, arrive, drain;
} end_t;

typedef struct connection {
    wg_link_t link;
    end_t ends[2]; /* The dialler's first. */
    bool established;
    int64_t dialled_ns;
    wg_task_t connect, reap;
    wg_credit_check_t credits;
} connection_t;

typedef struct {
    wg_link_t link;
    wg_task_t arrive;
    wg_machine_t *from, *to;
    size_t size;
    uint8_t data[];
} datagram_t;

static bool is_local(const connection_t *connection)
{
    const wg_machine_t *dialler = connection->ends[0].machine;
    return dialler == dialler->world->clients;
}

static int64_t travel_ns(wg_world_t *world, const wg_conditions_t *path)
{
    double latency_ns = (double)world->scenario->latency_ns;
    return (int64_t)(latency_ns + path->delay_ns +
                     (latency_ns / 5 + path->jitter_ns) * wg_world_chance(world));
}

/* When the last of `size` bytes has left the machine. */
static int64_t transmit(wg_machine_t *from, const wg_machine_t *to, const wg_conditions_t *path,
                        size_t size)
{
    wg_world_t *world = from->world;
    if (world->outcome->detailed && from != world->clients && to != world->clients) {
        const uint32_t pair[] = {WG_MIN(from->role, to->role), WG_MAX(from->role, to->role)};
        *wg_figure_at(&world->outcome->traffic, WG_KEY(pair)) += (double)size;
    }
    if (!path->bytes_per_second)
        return world->loop.now_ns;
    from->wire_free_ns = WG_MAX(from->wire_free_ns, world->loop.now_ns) +
                         (int64_t)((double)size * 1e9 / path->bytes_per_second);
    return from->wire_free_ns;
}

static void free_datagram(datagram_t *datagram)
{
    wg_task_cancel(&datagram->arrive);
    wg_list_remove(&datagram->link);
    free(datagram);
}

static void datagram_arrives(void *context)
{
    datagram_t *datagram = context;
    wg_machine_t *to = datagram->to;
    int64_t paused_ns = to->paused_until_ns - to->world->loop.now_ns;
    /* A socket's buffer holds only the last moments of a long pause. */
    if (to->node && paused_ns > 0 && paused_ns < WG_SECONDS(5)) {
        wg_task_at(&datagram->arrive, to->paused_until_ns);
        return;
    }
    if (to->node && paused_ns <= 0) {
        wg_bytes_t bytes = wg_bytes(datagram->data, datagram->size);
        wg_world_mix(to->world, to->index, bytes);
        wg_machine_enter(to);
        wg_mesh_datagram(to->node->mesh, datagram->from->place.address, bytes);
        wg_machine_leave(to);
    }
    free_datagram(datagram);
}

void wg_network_send(wg_net_t *net, const char *address, wg_bytes_t bytes)
{
    wg_machine_t *from = (wg_machine_t *)net;
    wg_world_t *world = from->world;
    wg_machine_t *to = wg_map_get(&world->addresses, wg_text(address));
    if (!to || !from->node)
        return;
    wg_conditions_t path = wg_spells_path(from, to);
    bool queue_full = from->wire_free_ns - world->loop.now_ns > WG_SECONDS(2);
    if (path.blocked || queue_full || (path.loss && wg_world_chance(world) < path.loss))
        return;
    int copies = path.duplication && wg_world_chance(world) < path.duplication ? 2 : 1;
    while (copies--) {
        datagram_t *datagram = wg_resize(NULL, sizeof *datagram + bytes.size);
        *datagram = (datagram_t){.from = from, .to = to, .size = bytes.size};
        memcpy(datagram->data, bytes.data, bytes.size);
        int64_t due_ns = transmit(from, to, &path, bytes.size) + travel_ns(world, &path);
        if (path.reordering && wg_world_chance(world) < path.reordering)
            due_ns += (int64_t)(wg_world_chance(world) * (double)WG_MS(500));
        wg_list_append(&world->datagrams, &datagram->link);
        wg_task_init(&datagram->arrive, &world->loop, datagram_arrives, datagram);
        wg_task_at(&datagram->arrive, due_ns);
    }
}

static void drop_arriving(end_t *end)
{
    WG_LIST_EACH (segment_t, segment, &end->arriving, link)
        free(segment);
    end->arriving = (wg_list_t){0};
    end->arriving_bytes = 0;
    wg_task_cancel(&end->arrive);
}

static void expect(end_t *end, int64_t due_ns, wg_bytes_t bytes, const char *closing)
{
    segment_t *segment = wg_resize(NULL, sizeof *segment + bytes.size);
    *segment = (segment_t){.due_ns = due_ns, .closing = closing, .size = bytes.size};
    if (bytes.size)
        memcpy(segment->data, bytes.data, bytes.size);
    wg_list_append(&end->arriving, &segment->link);
    end->arriving_bytes += bytes.size;
    if (end->arriving.count == 1)
        wg_task_at(&end->arrive, due_ns);
}

static size_t unsent(const end_t *end)
{
    return end->outbox.size - end->sent;
}

static void stop_sending(end_t *end)
{
    if (end->held)
        end->machine->queued_bytes -= unsent(end);
    end->outbox.size = end->sent = 0;
    end->ended = true;
    wg_task_cancel(&end->pump);
}

static void break_end(end_t *end, int64_t delay_ns, const char *reason)
{
    stop_sending(end);
    expect(end, end->pump.loop->now_ns + delay_ns, (wg_bytes_t){0}, reason);
}

static void arrive(void *context)
{
    end_t *end = context;
    wg_machine_t *machine = end->machine;
    wg_world_t *world = machine->world;
    segment_t *segment = WG_OWNER(end->arriving.first, segment_t, link);
    if (!segment || end->paused)
        return;
    int64_t due_ns = WG_MAX(segment->due_ns, machine->paused_until_ns);
    if (due_ns <= world->loop.now_ns && end->connection->established &&
        !is_local(end->connection) && !segment->closing &&
        wg_spells_path(end->far->machine, machine).blocked)
        due_ns = world->loop.now_ns + RETRANSMIT_NS;
    if (due_ns > world->loop.now_ns) {
        wg_task_at(&end->arrive, due_ns);
        return;
    }
    wg_list_remove(&segment->link);
    end->arriving_bytes -= segment->size;
    if (end->arriving.first)
        wg_task_after(&end->arrive, 0);
    if (unsent(end->far) && !wg_task_pending(&end->far->pump))
        wg_task_soon(&end->far->pump);
    if (end->held && !end->deaf && (segment->size || segment->closing)) {
        wg_bytes_t bytes = wg_bytes(segment->data, segment->size);
        wg_world_mix(world, machine->index, bytes);
        end->deaf = segment->closing;
        wg_machine_enter(machine);
        if (segment->closing)
            end->pipe.events->closed(end->pipe.context, segment->closing);
        else
            end->pipe.events->received(end->pipe.context, bytes);
        wg_machine_leave(machine);
    }
    free(segment);
}

static void send_segment(end_t *end, const wg_conditions_t *path)
{
    wg_machine_t *machine = end->machine;
    wg_world_t *world = machine->world;
    bool cut_small = path->bytes_per_second || path->loss;
    size_t size = WG_MIN(unsent(end), cut_small ? (size_t)PACKET_BYTES : (size_t)SEGMENT_BYTES);
    int64_t left_ns = transmit(machine, end->far->machine, path, size), due_ns = left_ns;
    due_ns += is_local(end->connection) ? LOCAL_NS : travel_ns(world, path);
    for (int tries = 0; path->loss && tries < 6 && wg_world_chance(world) < path->loss; tries++)
        due_ns += RETRANSMIT_NS << tries;
    if (path->reordering && wg_world_chance(world) < path->reordering)
        due_ns += WG_MS(20);
    end->ended = !size;
    expect(end->far, due_ns, size ? wg_bytes(end->outbox.data + end->sent, size) : (wg_bytes_t){0},
           size ? NULL : "the other end closed the connection");
    end->sent += size;
    if (end->held)
        machine->queued_bytes -= size;
    if (end->sent >= unsent(end) && end->sent) {
        wg_buffer_consume(&end->outbox, end->sent);
        end->sent = 0;
    }
    if (!end->outbox.size && end->outbox.capacity > PACKET_BYTES)
        wg_buffer_free(&end->outbox);
    /* Waiting for the wire lets the machine's other connections take their turns. */
    if (!end->ended && (unsent(end) || !end->held || path->bytes_per_second))
        wg_task_at(&end->pump, left_ns);
}

static void pump(void *context)
{
    end_t *end = context, *far = end->far;
    wg_machine_t *machine = end->machine;
    wg_world_t *world = machine->world;
    if (end->ended || !end->connection->established || (end->held && !unsent(end)))
        return;
    bool local = is_local(end->connection);
    wg_conditions_t path = local ? (wg_conditions_t){0} : wg_spells_path(machine, far->machine);
    if (path.blocked || (far->machine->dark && !local)) {
        wg_task_after(&end->pump, RETRANSMIT_NS);
    } else if (!far->held) {
        break_end(end, 2 * travel_ns(world, &path), "the connection was reset");
    } else if (far->arriving_bytes < WINDOW_BYTES || !unsent(end)) {
        send_segment(end, &path);
    }
    if (end->congested && !wg_task_pending(&end->drain))
        wg_task_soon(&end->drain);
}

static void report_drained(void *context)
{
    end_t *end = context;
    wg_machine_t *machine = end->machine;
    if (!end->held || end->deaf)
        return;
    if (machine->paused_until_ns > machine->world->loop.now_ns) {
        wg_task_at(&end->drain, machine->paused_until_ns);
        return;
    }
    end->congested = unsent(end) > PACKET_BYTES;
    wg_machine_enter(machine);
    if (end->pipe.events->drained)
        end->pipe.events->drained(end->pipe.context);
    wg_machine_leave(machine);
}

static void pipe_write(wg_pipe_t *pipe, wg_blob_t *blob, wg_bytes_t bytes)
{
    (void)blob;
    end_t *end = (end_t *)pipe;
    wg_machine_t *machine = end->machine;
    if (end->ended || (!machine->node && machine != machine->world->clients))
        return;
    wg_credit_check_feed(&end->connection->credits, machine, end != end->connection->ends, bytes);
    wg_buffer_append(&end->outbox, bytes.data, bytes.size);
    machine->queued_bytes += bytes.size;
    end->congested |= unsent(end) > PACKET_BYTES;
    if (!wg_task_pending(&end->pump))
        wg_task_soon(&end->pump);
}

/* A kernel takes the first bytes at once. */
static size_t pipe_queued(const wg_pipe_t *pipe)
{
    size_t bytes = unsent((const end_t *)pipe);
    return bytes > PACKET_BYTES ? bytes - PACKET_BYTES : 0;
}

static void pipe_pause(wg_pipe_t *pipe, bool paused)
{
    end_t *end = (end_t *)pipe;
    end->paused = paused;
    if (!paused)
        wg_task_after(&end->arrive, 0);
}

static void pipe_destroy(wg_pipe_t *pipe)
{
    end_t *end = (end_t *)pipe;
    connection_t *connection = end->connection;
    if (end->machine->dark && !is_local(connection))
        stop_sending(end);
    end->machine->queued_bytes -= unsent(end);
    end->held = end->paused = false;
    end->outbox.size = WG_MIN(end->outbox.size, end->sent + SOCKET_BUFFER_BYTES);
    drop_arriving(end);
    wg_task_cancel(&connection->connect);
    if (!end->far->held) {
        wg_task_soon(&connection->reap);
        return;
    }
    if (!wg_task_pending(&end->pump))
        wg_task_soon(&end->pump);
    if (!wg_task_pending(&end->far->pump))
        wg_task_soon(&end->far->pump);
}

static const wg_pipe_ops_t pipe_ops = {pipe_write, pipe_queued, pipe_pause, pipe_destroy};

static void reap(void *context)
{
    connection_t *connection = context;
    for (size_t i = 0; i < 2; i++) {
        drop_arriving(&connection->ends[i]);
        wg_task_cancel(&connection->ends[i].pump);
        wg_task_cancel(&connection->ends[i].drain);
        wg_buffer_free(&connection->ends[i].outbox);
    }
    wg_task_cancel(&connection->connect);
    wg_task_cancel(&connection->reap);
    wg_credit_check_clear(&connection->credits);
    wg_list_remove(&connection->link);
    free(connection);
}

static void try_to_connect(void *context)
{
    connection_t *connection = context;
    end_t *near = &connection->ends[0], *far = &connection->ends[1];
    wg_machine_t *from = near->machine, *to = far->machine;
    wg_world_t *world = from->world;
    bool silent =
        !is_local(connection) && to &&
        (to->dark || wg_spells_path(from, to).blocked || wg_spells_path(to, from).blocked);
    if (silent && world->loop.now_ns - connection->dialled_ns < CONNECT_NS) {
        wg_task_after(&connection->connect, WG_SECONDS(1));
    } else if (silent || !to || !to->node) {
        break_end(near, 0, silent ? "the connection timed out" : "the connection was refused");
    } else if (to->paused_until_ns > world->loop.now_ns) {
        wg_task_at(&connection->connect, to->paused_until_ns);
    } else {
        connection->established = far->held = true;
        wg_task_soon(&near->pump);
        wg_machine_enter(to);
        wg_mesh_accept(to->node->mesh, &far->pipe);
        wg_machine_leave(to);
    }
}

wg_pipe_t *wg_network_connect(wg_machine_t *from, wg_machine_t *to)
{
    wg_world_t *world = from->world;
    connection_t *connection = WG_NEW(connection_t);
    bool local = from == world->clients;
    for (size_t i = 0; i < 2; i++) {
        end_t *end = &connection->ends[i];
        const wg_machine_t *other = i ? from : to;
        *end = (end_t){.pipe = {.ops = &pipe_ops},
                       .connection = connection,
                       .far = &connection->ends[!i],
                       .machine = i ? to : from,
                       .held = !i};
        end->pipe.identity.kind = local ? WG_PEER_LOCAL : WG_PEER_UNVERIFIED;
        WG_SET_TEXT(end->pipe.address, local ? "client" : other ? other->place.name : "nowhere");
        wg_task_init(&end->pump, &world->loop, pump, end);
        wg_task_init(&end->arrive, &world->loop, arrive, end);
        wg_task_init(&end->drain, &world->loop, report_drained, end);
    }
    connection->dialled_ns = world->loop.now_ns;
    wg_task_init(&connection->connect, &world->loop, try_to_connect, connection);
    wg_task_init(&connection->reap, &world->loop, reap, connection);
    wg_conditions_t path = to && !local ? wg_spells_path(from, to) : (wg_conditions_t){0};
    wg_task_after(&connection->connect, local ? LOCAL_NS : 2 * travel_ns(world, &path));
    wg_list_append(&world->connections, &connection->link);
    return &connection->ends[0].pipe;
}

wg_pipe_t *wg_network_dial(wg_net_t *net, const char *address)
{
    wg_machine_t *from = (wg_machine_t *)net;
    return wg_network_connect(from, wg_map_get(&from->world->addresses, wg_text(address)));
}

void wg_network_reset(wg_world_t *world, const wg_spell_t *spell)
{
    WG_LIST_EACH (connection_t, connection, &world->connections, link) {
        end_t *ends = connection->ends;
        if (!connection->established || is_local(connection) ||
            !wg_spell_covers(spell, ends[0].machine, ends[1].machine))
            continue;
        for (size_t i = 0; i < 2; i++) {
            /* Part of what was on its way still arrives, cut at any byte. */
            segment_t *kept = WG_OWNER(ends[i].arriving.first, segment_t, link);
            if (kept)
                wg_list_remove(&kept->link);
            drop_arriving(&ends[i]);
            if (kept)
                expect(&ends[i], kept->due_ns,
                       wg_bytes(kept->data, (size_t)((double)kept->size * wg_world_chance(world))),
                       NULL);
            free(kept);
            break_end(&ends[i], 0, "the connection was reset");
        }
    }
}

void wg_network_clear(wg_world_t *world)
{
    WG_LIST_EACH (connection_t, connection, &world->connections, link)
        reap(connection);
    WG_LIST_EACH (datagram_t, datagram, &world->datagrams, link)
        free_datagram(datagram);
}
