#include "sim/world.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/base/text.h"

void wg_world_init(wg_world_t *world, const wg_scenario_t *scenario, uint64_t seed, size_t clones,
                   wg_sim_outcome_t *outcome)
{
    *world = (wg_world_t){.scenario = scenario,
                          .outcome = outcome,
                          .seed = seed,
                          .machine_count = scenario->nodes.count + clones + 1};
    wg_loop_init(&world->loop, seed, 0);
    world->machines = wg_alloc(world->machine_count * sizeof(wg_machine_t));
    world->clients = &world->machines[world->machine_count - 1];
    for (uint32_t i = 0; i < world->machine_count; i++) {
        wg_machine_t *machine = &world->machines[i];
        machine->world = world;
        machine->index = machine->role = i;
        if (i < scenario->nodes.count)
            machine->place = scenario->nodes.items[i];
        if (machine->place.address[0])
            wg_map_put(&world->addresses, wg_text(machine->place.address), machine);
        wg_machine_init(machine);
    }
}

void wg_world_clear(wg_world_t *world)
{
    wg_network_clear(world);
    for (size_t i = 0; i < world->machine_count; i++) {
        wg_task_cancel(&world->machines[i].wake);
        wg_memory_kv_destroy(world->machines[i].disk);
    }
    wg_loop_clear(&world->clients->loop);
    free(world->machines);
    wg_map_clear(&world->addresses, NULL);
    wg_loop_clear(&world->loop);
}

void wg_world_run_until(wg_world_t *world, int64_t until_ns)
{
    int64_t due_ns = wg_loop_due(&world->loop);
    while (due_ns <= until_ns && !world->outcome->checker)
        due_ns = wg_loop_turn(&world->loop, due_ns);
    if (!world->outcome->checker)
        world->loop.now_ns = until_ns;
}

void wg_world_mix(wg_world_t *world, uint64_t what, wg_bytes_t bytes)
{
    uint64_t state = world->outcome->digest ^ wg_hash(bytes);
    state = wg_random_next(&state) + (uint64_t)world->loop.now_ns + (what << 48);
    world->outcome->digest = wg_random_next(&state);
}

void wg_world_note(wg_world_t *world, const char *who, const char *format, ...)
{
    char text[700];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    wg_sim_outcome_t *outcome = world->outcome;
    if (outcome->checker)
        return;
    wg_moment_t **moment = &outcome->timeline[outcome->moments++ % WG_TIMELINE_MAX];
    size_t size = strlen(text) + 1;
    *moment = wg_resize(*moment, sizeof **moment + size);
    (*moment)->at_ns = world->loop.now_ns;
    WG_SET_TEXT((*moment)->who, who);
    memcpy((*moment)->text, text, size);
}

void wg_world_fail(wg_world_t *world, const char *checker, const char *format, ...)
{
    wg_sim_outcome_t *outcome = world->outcome;
    if (outcome->checker)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(outcome->failure, sizeof outcome->failure, format, arguments);
    va_end(arguments);
    wg_world_note(world, "FAILED", "%s: %s", checker, outcome->failure);
    outcome->checker = checker;
}

double wg_world_chance(wg_world_t *world)
{
    return (double)(wg_random(&world->loop) >> 11) * 0x1p-53;
}
