/* One run of a scenario under virtual time. The world's own loop orders every event, and each
 * machine runs the production node on a loop, a clock and a disk of its own. */
#pragma once

#include "links/channel.h"
#include "mesh/membership.h"
#include "node/node.h"
#include "sim/outcome.h"
#include "storage/memory_kv.h"

/* UTC when a run begins. */
#define WG_SIM_EPOCH_NS WG_SECONDS(1800000000)

/* How long a healthy disk takes to sync. */
#define WG_SIM_COMMIT_NS WG_MS(4)

typedef struct wg_world wg_world_t;

typedef struct {
    wg_net_t net; /* First, so that the network can tell who is sending. */
    wg_world_t *world;
    uint32_t index;
    uint32_t role; /* Its node in the scenario, which a clone shares. */
    wg_sim_node_t place;
    wg_loop_t loop;
    wg_task_t wake;
    wg_memory_kv_t *disk;
    wg_kv_t *kv;
    wg_node_t *node; /* NULL while it is down. */
    wg_member_watch_t watch;

    unsigned outages; /* The faults that keep it down. */
    bool dark;        /* Without power, so not even refusing connections. */
    bool draining, blank;
    int64_t booted_ns, stopped_ns, paused_until_ns;
    /* Its clock read `local_ns` at `since_ns`, and has run fast by `drift` from then. */
    int64_t local_ns, since_ns, step_ns;
    double drift;
    bool clockless;
    int64_t wire_free_ns;
    size_t queued_bytes;
} wg_machine_t;

/* A fault in force. */
typedef struct {
    wg_link_t link;
    wg_world_t *world;
    const wg_fault_t *fault;
    wg_task_t end;
    wg_machine_t *clone;
    uint8_t sides[]; /* By machine: bit 0 if it is a target, bit 1 if it is at the far end. */
} wg_spell_t;

struct wg_world {
    const wg_scenario_t *scenario;
    wg_sim_outcome_t *outcome;
    wg_loop_t loop;
    uint64_t seed;
    /* The nodes, then a machine for each clone, and last the one that all clients run on. */
    wg_machine_t *machines, *clients;
    size_t machine_count, clones;
    wg_map_t addresses;
    wg_list_t connections, datagrams, spells;
    WG_VECTOR(const wg_fault_t *) faults; /* By time. */
    size_t next_fault;
    WG_VECTOR(const wg_fault_t *) ambushes;
    wg_task_t strike, ambush; /* The second is run after each election. */
    bool befell[WG_FAULT_KINDS];
    uint64_t boots;

    struct wg_workload *workload;
    struct wg_raft_check *raft;
    struct wg_kv_clients *kv;
};

/* world.c */
void wg_world_init(wg_world_t *world, const wg_scenario_t *scenario, uint64_t seed, size_t clones,
                   wg_sim_outcome_t *outcome);
void wg_world_clear(wg_world_t *world);
/* Stops early at a failure. */
void wg_world_run_until(wg_world_t *world, int64_t until_ns);
/* Makes an event part of the digest. */
void wg_world_mix(wg_world_t *world, uint64_t what, wg_bytes_t bytes);
/* Adds a line to the timeline. */
void wg_world_note(wg_world_t *world, const char *who, const char *format, ...) WG_PRINTF(3);
/* The first call fails the run. */
void wg_world_fail(wg_world_t *world, const char *checker, const char *format, ...) WG_PRINTF(3);
/* Uniform in [0, 1). */
double wg_world_chance(wg_world_t *world);

/* machine.c */
void wg_machine_init(wg_machine_t *machine);
void wg_machine_boot(wg_machine_t *machine);
/* As a crash; does nothing to one that is down. */
void wg_machine_halt(wg_machine_t *machine);
/* Begins a clean stop. */
void wg_machine_drain(wg_machine_t *machine);
/* Whatever calls into a machine from outside goes between these two. */
void wg_machine_enter(wg_machine_t *machine);
void wg_machine_leave(wg_machine_t *machine);
void wg_machine_set_drift(wg_machine_t *machine, double drift);
/* A client's channel to a node, which no network fault touches. */
wg_channel_t *wg_machine_channel(wg_machine_t *machine);

/* network.c */
wg_pipe_t *wg_network_dial(wg_net_t *net, const char *address);
wg_pipe_t *wg_network_connect(wg_machine_t *from, wg_machine_t *to);
void wg_network_send(wg_net_t *net, const char *address, wg_bytes_t bytes);
void wg_network_reset(wg_world_t *world, const wg_spell_t *spell);
void wg_network_clear(wg_world_t *world);

/* spells.c */
/* What the faults in force do to traffic from one machine to another. */
typedef struct {
    bool blocked;
    double delay_ns, jitter_ns, loss, duplication, reordering;
    double bytes_per_second; /* 0 for no limit. */
} wg_conditions_t;

/* Borrows the faults that `keep` marks, and applies those of time 0 at once. */
void wg_spells_start(wg_world_t *world, const wg_faults_t *faults, const bool *keep);
wg_conditions_t wg_spells_path(const wg_machine_t *from, const wg_machine_t *to);
bool wg_spell_covers(const wg_spell_t *spell, const wg_machine_t *from, const wg_machine_t *to);
void wg_spells_clear(wg_world_t *world);
