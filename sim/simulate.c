/* A run: workload and faults for the scenario's duration, then calm until all has converged, then
 * a replay of what was retained, and last the expectations. */

#include "core/base/text.h"
#include "sim/checks/checks.h"

enum { SAMPLES = 600 };

#define STEADY_NS WG_SECONDS(5)

static void sample(wg_world_t *world)
{
    wg_sim_outcome_t *outcome = world->outcome;
    size_t subscribers = world->scenario->subscribers.count;
    while (outcome->detailed && subscribers &&
           (int64_t)(outcome->lags.count / subscribers) * outcome->sample_ns <=
               world->loop.now_ns) {
        for (size_t i = 0; i < subscribers; i++)
            WG_PUSH(outcome->lags, wg_delivery_lag(world->workload->sinks.items[i]));
    }
}

static void run_for(wg_world_t *world, int64_t span_ns)
{
    int64_t end_ns = world->loop.now_ns + span_ns;
    while (world->loop.now_ns < end_ns && !world->outcome->checker) {
        wg_world_run_until(world, WG_MIN(end_ns, world->loop.now_ns + WG_MS(500)));
        wg_memory_check(world);
        sample(world);
    }
}

static bool converged(wg_world_t *world, wg_error_t *waiting)
{
    return wg_workload_done(world->workload, waiting) &&
           (!world->raft || (wg_kv_clients_done(world->kv, waiting) &&
                             wg_raft_check_converged(world->raft, waiting))) &&
           wg_mesh_converged(world, waiting);
}

static void settle(wg_world_t *world)
{
    int64_t since_ns = world->loop.now_ns;
    wg_error_t waiting;
    do {
        run_for(world, WG_MS(250));
        if (world->outcome->checker || converged(world, &waiting))
            return;
    } while (world->loop.now_ns - since_ns < world->scenario->settle_ns);
    wg_world_fail(world, "convergence", "%s after the faults stopped, %s",
                  wg_duration_text(world->scenario->settle_ns).text, waiting.message);
}

static double gossip_bytes(wg_world_t *world)
{
    double bytes = 0;
    for (size_t i = 0; i < world->scenario->nodes.count; i++)
        bytes += (double)*wg_counter(&world->machines[i].loop, "gossip_sent_bytes_total");
    return bytes / (double)world->scenario->nodes.count;
}

/* The first wait lets the last news die down. */
static void measure_gossip(wg_world_t *world)
{
    run_for(world, 2 * STEADY_NS);
    double before = gossip_bytes(world);
    run_for(world, STEADY_NS);
    *wg_figure(world->outcome, "gossip_bytes_per_node_s") =
        (gossip_bytes(world) - before) * 1e9 / (double)STEADY_NS;
}

static void count_losses(wg_world_t *world)
{
    for (size_t i = 0; i < world->workload->sinks.count; i++) {
        const wg_sink_t *sink = world->workload->sinks.items[i];
        uint64_t missed = sink->skipped + wg_delivery_lag(sink);
        if (sink->audit)
            wg_figure_raise(world->outcome, "lost", (double)missed);
        else if (sink->lanes.count)
            *wg_figure(world->outcome, "inexact_gaps") += sink->excused != missed;
    }
}

static void check_expectations(wg_world_t *world)
{
    wg_sim_outcome_t *outcome = world->outcome;
    for (size_t i = 0; i < world->scenario->expectations.count; i++) {
        const wg_expectation_t *expectation = &world->scenario->expectations.items[i];
        const char *name = expectation->figure;
        /* A counter or a kind of gap exists only once it has happened. */
        if (strstr(name, "_total"))
            *wg_figure(outcome, name) = *wg_figure_at(&outcome->counters, wg_text(name));
        for (wg_gap_cause_t cause = 1; cause < WG_GAP_CAUSES; cause++) {
            if (strncmp(name, "gaps_", 5) == 0 && strcmp(name + 5, wg_gap_name(cause)) == 0)
                wg_figure(outcome, name);
        }
        const double *figure = wg_map_get(&outcome->figures, wg_text(name));
        if (!figure)
            wg_world_fail(world, "expect", "this run has no figure '%.64s'", name);
        else if (*figure < expectation->least || *figure > expectation->most)
            wg_world_fail(world, "expect", "%.64s is %.0f, and should be at %s %.15g", name,
                          *figure, *figure < expectation->least ? "least" : "most",
                          *figure < expectation->least ? expectation->least : expectation->most);
    }
}

static void play(wg_world_t *world)
{
    const wg_scenario_t *scenario = world->scenario;
    for (size_t i = 0; i < scenario->nodes.count; i++) {
        if (!world->machines[i].outages)
            wg_machine_boot(&world->machines[i]);
    }
    wg_machine_leave(world->clients);
    run_for(world, scenario->duration_ns);
    wg_world_note(world, "world", "the faults and the workload stop");
    settle(world);
    *wg_figure(world->outcome, "settled_ms") =
        (double)WG_MAX(0, world->loop.now_ns - scenario->duration_ns) / 1e6;
    if (world->outcome->checker)
        return;
    if (scenario->subscribers.count) {
        run_for(world, STEADY_NS); /* A derived route may still be remaking what its disk lost. */
        wg_workload_audit(world->workload);
        settle(world);
        count_losses(world);
    }
    if (world->kv)
        wg_kv_clients_judge(world->kv);
    if (scenario->fleet && !world->outcome->checker)
        measure_gossip(world);
}

void wg_simulate(const wg_scenario_t *scenario, uint64_t seed, const wg_faults_t *faults,
                 const bool *keep, wg_sim_outcome_t *outcome)
{
    size_t clones = 0;
    for (size_t i = 0; i < faults->count; i++)
        clones += faults->items[i].kind == WG_FAULT_CLONE;
    wg_world_t world;
    wg_world_init(&world, scenario, seed, clones, outcome);
    outcome->sample_ns = WG_MAX(WG_MS(500), scenario->duration_ns / SAMPLES);
    static const char *const figures[] = {"simulated_ms", "faults", "false_deaths"};
    for (size_t i = 0; i < WG_COUNT(figures); i++)
        wg_figure(outcome, figures[i]);
    world.workload = wg_workload_create(&world);
    if (scenario->group) {
        world.raft = wg_raft_check_create(&world);
        world.kv = wg_kv_clients_create(&world);
    }
    wg_spells_start(&world, faults, keep);
    play(&world);
    outcome->ended_ns = world.loop.now_ns;
    *wg_figure(outcome, "simulated_ms") = (double)world.loop.now_ns / 1e6;

    wg_spells_clear(&world);
    for (size_t i = 0; i < world.machine_count; i++)
        wg_machine_halt(&world.machines[i]);
    wg_kv_clients_destroy(world.kv);
    wg_raft_check_destroy(world.raft);
    wg_workload_destroy(world.workload);
    check_expectations(&world);
    wg_world_clear(&world);
}

/* Tries to do without ever smaller runs of faults, until none can go. */
void wg_shrink(const wg_scenario_t *scenario, uint64_t seed, const wg_faults_t *faults, bool *keep,
               const char *checker, size_t max_runs)
{
    bool *trial = wg_alloc(faults->count + 1);
    wg_sim_outcome_t *outcome = WG_NEW(wg_sim_outcome_t);
    for (size_t chunk = faults->count; chunk && max_runs;) {
        bool shrank = false;
        for (size_t first = 0; first < faults->count && max_runs; first += chunk) {
            memcpy(trial, keep, faults->count);
            memset(trial + first, 0, WG_MIN(chunk, faults->count - first));
            if (memcmp(trial, keep, faults->count) == 0)
                continue;
            max_runs--;
            wg_simulate(scenario, seed, faults, trial, outcome);
            if (outcome->checker && strcmp(outcome->checker, checker) == 0) {
                memcpy(keep, trial, faults->count);
                shrank = true;
            }
            wg_outcome_clear(outcome);
        }
        chunk = chunk > 1 ? (chunk + 1) / 2 : shrank;
    }
    free(outcome);
    free(trial);
}
