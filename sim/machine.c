#include "mesh/streams.h"
#include "sim/checks/checks.h"
#include "sim/workload.h"

/* What a turn costs, so that a node that never rests cannot stop the world's clock. */
#define TURN_NS WG_US(5)
#define DRAIN_NS WG_SECONDS(5)

static int64_t local_time(const wg_machine_t *machine)
{
    int64_t passed_ns = machine->world->loop.now_ns - machine->since_ns;
    return machine->local_ns + passed_ns + (int64_t)((double)passed_ns * machine->drift);
}

void wg_machine_set_drift(wg_machine_t *machine, double drift)
{
    machine->local_ns = local_time(machine);
    machine->since_ns = machine->world->loop.now_ns;
    machine->drift = drift;
    if (machine->node)
        wg_task_after(&machine->wake, 0);
}

void wg_machine_enter(wg_machine_t *machine)
{
    wg_loop_t *loop = &machine->loop;
    loop->now_ns = WG_MAX(loop->now_ns, local_time(machine));
    int64_t offset_ns =
        WG_SIM_EPOCH_NS + machine->world->loop.now_ns + machine->step_ns - loop->now_ns;
    /* Like a real host, it takes a new anchor only when the old one is off. */
    if (machine->clockless)
        loop->utc_offset_ns = WG_NO_TIME;
    else if (loop->utc_offset_ns == WG_NO_TIME ||
             llabs(offset_ns - loop->utc_offset_ns) > WG_MS(50))
        loop->utc_offset_ns = offset_ns;
    loop->utc_error_ns = WG_MS(50);
}

void wg_machine_leave(wg_machine_t *machine)
{
    wg_world_t *world = machine->world;
    wg_loop_t *loop = &machine->loop;
    int64_t due_ns = wg_loop_turn(loop, loop->now_ns);
    if (machine->node && world->raft)
        wg_raft_check_inspect(world->raft, machine);
    if (machine->draining &&
        (wg_node_drained(machine->node) || world->loop.now_ns - machine->stopped_ns > DRAIN_NS)) {
        wg_machine_halt(machine);
        return;
    }
    if (due_ns != WG_NEVER) {
        double wait_ns = (double)WG_MIN(due_ns - loop->now_ns, WG_DURATION_MAX_NS);
        due_ns = world->loop.now_ns + WG_MAX(TURN_NS, (int64_t)(wait_ns / (1 + machine->drift)));
    }
    if (!machine->wake.heap_slot || due_ns != machine->wake.deadline_ns)
        wg_task_at(&machine->wake, due_ns);
}

static void wake(void *context)
{
    wg_machine_t *machine = context;
    if (machine->paused_until_ns > machine->world->loop.now_ns) {
        wg_task_at(&machine->wake, machine->paused_until_ns);
        return;
    }
    wg_machine_enter(machine);
    wg_machine_leave(machine);
}

static void on_log(void *context, wg_log_level_t level, const char *message)
{
    wg_machine_t *machine = context;
    wg_world_t *world = machine->world;
    /* A fleet's chatter would push everything else off the timeline. */
    bool followed = world->machine_count <= 32 || machine->index == 0;
    if (level >= (followed ? WG_LOG_INFO : WG_LOG_WARNING))
        wg_world_note(world, machine->place.name, "%s", message);
}

static void on_member(void *context, const wg_member_t *member)
{
    wg_machine_t *machine = context;
    wg_world_t *world = machine->world;
    if (member->state != WG_MEMBER_DEAD || !member->address[0])
        return;
    const wg_machine_t *other = wg_map_get(&world->addresses, wg_text(member->address));
    if (other && other->node && other->loop.boot == member->boot)
        ++*wg_figure(world->outcome, "false_deaths");
    else if (other && !other->node && machine->booted_ns < other->stopped_ns)
        wg_figure_raise(world->outcome, "death_seen_ms",
                        (double)(world->loop.now_ns - other->stopped_ns) / 1e6);
}

static void join_fleet(wg_machine_t *machine)
{
    const wg_scenario_t *scenario = machine->world->scenario;
    wg_mesh_t *mesh = machine->node->mesh;
    for (uint32_t i = 0; i < scenario->fleet_routes; i++) {
        wg_route_t route = wg_scenario_fleet_route(scenario, machine->role, i);
        wg_descriptor_t *descriptor = wg_descriptor_create(&route, machine->place.name);
        wg_mesh_declare(mesh, descriptor);
        wg_descriptor_release(descriptor);
    }
    if (machine->blank)
        wg_membership_seed(mesh->membership, scenario->nodes.items[machine->role ? 0 : 1].address);
}

static wg_status_t create_node(wg_machine_t *machine, wg_error_t *error)
{
    machine->blank = !wg_memory_kv_usage(machine->disk).bytes;
    machine->kv = wg_memory_kv_attach(machine->disk, &machine->loop);
    return wg_node_create(
        &(wg_node_spec_t){.loop = &machine->loop,
                          .net = &machine->net,
                          .kv = machine->kv,
                          .deployment = machine->world->scenario->deployment,
                          .name = machine->place.name,
                          .address = machine->place.address[0] ? machine->place.address : NULL},
        &machine->node, error);
}

void wg_machine_boot(wg_machine_t *machine)
{
    wg_world_t *world = machine->world;
    const uint64_t recipe[] = {world->seed, machine->index, (uint64_t)world->loop.now_ns,
                               world->boots++};
    uint64_t seed = wg_hash(WG_KEY(recipe));
    machine->dark = false;
    machine->booted_ns = machine->since_ns = world->loop.now_ns;
    machine->local_ns = WG_SECONDS(1 + seed % 100000);
    wg_loop_init(&machine->loop, seed, machine->local_ns);
    machine->loop.log = on_log;
    machine->loop.log_context = machine;
    wg_machine_enter(machine);
    wg_error_t error;
    wg_status_t status = create_node(machine, &error);
    if (status == WG_DAMAGED) {
        wg_world_note(world, machine->place.name, "sets its store aside: %s", error.message);
        wg_memory_kv_wipe(machine->disk);
        status = create_node(machine, &error);
    }
    if (status != WG_OK) {
        wg_world_fail(world, "boot", "node %s does not start: %s", machine->place.name,
                      error.message);
        wg_loop_clear(&machine->loop);
        return;
    }
    machine->watch = (wg_member_watch_t){.changed = on_member, .context = machine};
    wg_membership_watch(machine->node->mesh->membership, &machine->watch);
    if (world->scenario->fleet)
        join_fleet(machine);
    wg_workload_booted(world->workload, machine);
    wg_task_after(&machine->wake, 0);
}

void wg_machine_halt(wg_machine_t *machine)
{
    wg_world_t *world = machine->world;
    if (!machine->node)
        return;
    wg_workload_halting(world->workload, machine);
    wg_node_t *node = machine->node;
    /* From here on the network takes nothing from it: a crash has no last words. */
    machine->node = NULL;
    machine->loop.log = NULL;
    wg_list_remove(&machine->watch.link);
    wg_node_destroy(node);
    WG_MAP_EACH (entry, &machine->loop.counters)
        *wg_figure_at(&world->outcome->counters, wg_text(entry->key)) +=
            (double)*(uint64_t *)entry->value;
    wg_loop_clear(&machine->loop);
    wg_task_cancel(&machine->wake);
    machine->stopped_ns = world->loop.now_ns;
    machine->draining = false;
}

void wg_machine_drain(wg_machine_t *machine)
{
    if (!machine->node || machine->draining)
        return;
    wg_machine_enter(machine);
    wg_node_drain(machine->node);
    machine->draining = true;
    machine->stopped_ns = machine->world->loop.now_ns;
    wg_machine_leave(machine);
}

static wg_pipe_t *dial_locally(void *context)
{
    wg_machine_t *machine = context;
    return wg_network_connect(machine->world->clients, machine);
}

wg_channel_t *wg_machine_channel(wg_machine_t *machine)
{
    return wg_channel_create(&machine->world->clients->loop,
                             &(wg_channel_spec_t){.dial = dial_locally, .context = machine});
}

void wg_machine_init(wg_machine_t *machine)
{
    wg_world_t *world = machine->world;
    machine->net = (wg_net_t){.dial = wg_network_dial, .send_datagram = wg_network_send};
    wg_task_init(&machine->wake, &world->loop, wake, machine);
    if (machine == world->clients) {
        wg_loop_init(&machine->loop, ~world->seed, 0);
        return;
    }
    machine->disk = wg_memory_kv_create();
    *wg_memory_kv_faults(machine->disk) =
        (wg_memory_faults_t){.commit_ns = WG_SIM_COMMIT_NS, .fetch_ns = WG_US(200)};
}
