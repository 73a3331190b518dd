/* Begins and ends the faults of a run. */
#include <stdio.h>

#include "sim/checks/checks.h"

enum { TARGET = 1, FAR_END = 2 };

bool wg_spell_covers(const wg_spell_t *spell, const wg_machine_t *from, const wg_machine_t *to)
{
    uint8_t a = spell->sides[from->index], b = spell->sides[to->index];
    bool outward = a & TARGET && b & FAR_END, inward = b & TARGET && a & FAR_END;
    return outward || (inward && spell->fault->kind != WG_FAULT_ONE_WAY);
}

wg_conditions_t wg_spells_path(const wg_machine_t *from, const wg_machine_t *to)
{
    wg_conditions_t path = {0};
    WG_LIST_EACH (wg_spell_t, spell, &from->world->spells, link) {
        wg_fault_kind_t kind = spell->fault->kind;
        double amount = spell->fault->amount;
        if (kind >= WG_FAULT_RESET || !wg_spell_covers(spell, from, to))
            continue;
        path.blocked |= kind <= WG_FAULT_ONE_WAY;
        path.delay_ns += kind == WG_FAULT_DELAY ? amount : 0;
        path.jitter_ns += kind == WG_FAULT_JITTER ? amount : 0;
        path.loss += kind == WG_FAULT_LOSS ? (1 - path.loss) * amount : 0;
        path.duplication += kind == WG_FAULT_DUPLICATE ? amount : 0;
        path.reordering += kind == WG_FAULT_REORDER ? amount : 0;
        if (kind == WG_FAULT_BANDWIDTH &&
            (!path.bytes_per_second || amount < path.bytes_per_second))
            path.bytes_per_second = amount;
    }
    return path;
}

/* Sets a machine's clock and disk from all the faults that are on it. */
static void condition(wg_machine_t *machine)
{
    wg_memory_faults_t *disk = wg_memory_kv_faults(machine->disk);
    double drift = 0;
    bool full = false;
    machine->step_ns = 0;
    machine->clockless = false;
    disk->commit_ns = WG_SIM_COMMIT_NS;
    WG_LIST_EACH (wg_spell_t, spell, &machine->world->spells, link) {
        const wg_fault_t *fault = spell->fault;
        if (!(spell->sides[machine->index] & TARGET))
            continue;
        if (fault->kind == WG_FAULT_DRIFT)
            drift = fault->amount;
        else if (fault->kind == WG_FAULT_STEP)
            machine->step_ns = (int64_t)fault->amount;
        else if (fault->kind == WG_FAULT_SLOW_DISK)
            disk->commit_ns = (int64_t)fault->amount;
        machine->clockless |= fault->kind == WG_FAULT_NO_CLOCK;
        full |= fault->kind == WG_FAULT_FULL_DISK;
    }
    if (full != (disk->capacity_bytes > 0))
        disk->capacity_bytes = full ? wg_memory_kv_usage(machine->disk).bytes + 1 : 0;
    wg_machine_set_drift(machine, drift);
}

static bool takes_down(wg_fault_kind_t kind)
{
    return kind == WG_FAULT_STOP || kind == WG_FAULT_CRASH || kind == WG_FAULT_POWER_CUT ||
           kind == WG_FAULT_WIPE;
}

static bool copy_value(void *context, wg_bytes_t key, wg_bytes_t stored)
{
    wg_bytes_t value;
    if (wg_kv_check(key, stored, &value))
        wg_kv_put(context, key, value);
    return true;
}

static void copied(void *context)
{
    (void)context;
}

static wg_machine_t *start_clone(wg_machine_t *original)
{
    wg_world_t *world = original->world;
    wg_machine_t *clone = &world->machines[world->scenario->nodes.count + world->clones++];
    clone->role = original->role;
    clone->place = original->place;
    if (clone->place.address[0]) {
        snprintf(clone->place.address, sizeof clone->place.address, "clone%zu:7640", world->clones);
        wg_map_put(&world->addresses, wg_text(clone->place.address), clone);
    }
    wg_loop_t loop;
    wg_loop_init(&loop, 0, 0);
    wg_kv_txn_t txn = {.done = copied};
    if (original->kv)
        original->kv->scan(original->kv, wg_text(""), copy_value, &txn);
    wg_kv_t *kv = wg_memory_kv_attach(clone->disk, &loop);
    kv->commit(kv, &txn);
    for (int64_t due_ns = 0; due_ns != WG_NEVER;)
        due_ns = wg_loop_turn(&loop, due_ns);
    wg_kv_txn_free(&txn);
    wg_loop_clear(&loop);
    wg_machine_boot(clone);
    return clone;
}

static int64_t end_of(const wg_world_t *world, const wg_fault_t *fault)
{
    return WG_MIN(world->loop.now_ns + fault->for_ns, world->scenario->duration_ns);
}

static void afflict(wg_spell_t *spell, wg_machine_t *machine)
{
    wg_world_t *world = spell->world;
    const wg_fault_t *fault = spell->fault;
    int64_t now_ns = world->loop.now_ns;
    machine->outages += takes_down(fault->kind);
    machine->dark |= fault->kind == WG_FAULT_POWER_CUT;
    if (fault->kind == WG_FAULT_STOP)
        wg_machine_drain(machine);
    else if (takes_down(fault->kind))
        wg_machine_halt(machine);
    if (fault->kind == WG_FAULT_WIPE)
        wg_memory_kv_wipe(machine->disk);
    if (fault->kind == WG_FAULT_PAUSE)
        machine->paused_until_ns = WG_MAX(machine->paused_until_ns, end_of(world, fault));
    for (int i = 0; fault->kind == WG_FAULT_FLIP && i < (int)fault->amount; i++)
        wg_memory_kv_flip(machine->disk, "", wg_random(&world->loop));
    if (fault->kind == WG_FAULT_CLONE)
        spell->clone = start_clone(machine);
    condition(machine);
    if (world->outcome->detailed)
        WG_PUSH(world->outcome->periods,
                (wg_period_t){machine->index, now_ns, end_of(world, fault), fault});
}

static void note(wg_world_t *world, const char *verb, const wg_fault_t *fault)
{
    wg_buffer_t text = {0};
    wg_fault_format(world->scenario, fault, &text);
    wg_world_note(world, "fault", "%s %.200s", verb, wg_buffer_text(&text));
    wg_world_mix(world, 0, wg_buffer_bytes(&text));
    wg_buffer_free(&text);
}

static void lift(void *context)
{
    wg_spell_t *spell = context;
    wg_world_t *world = spell->world;
    wg_list_remove(&spell->link);
    if (spell->fault->for_ns)
        note(world, "ends  ", spell->fault);
    if (spell->clone)
        wg_machine_halt(spell->clone);
    for (size_t i = 0; i < world->scenario->nodes.count; i++) {
        wg_machine_t *machine = &world->machines[i];
        if (!(spell->sides[i] & TARGET))
            continue;
        condition(machine);
        if (takes_down(spell->fault->kind) && !--machine->outages) {
            wg_machine_halt(machine);
            wg_machine_boot(machine);
        }
    }
    free(spell);
}

static void mark(wg_spell_t *spell, const wg_targets_t *targets, uint8_t side)
{
    if (targets->leader)
        spell->sides[wg_raft_check_leader(spell->world->raft)] |= side;
    for (size_t i = 0; i < targets->nodes.count; i++)
        spell->sides[targets->nodes.items[i]] |= side;
}

static void cast(wg_world_t *world, const wg_fault_t *fault)
{
    wg_spell_t *spell = wg_alloc(sizeof *spell + world->machine_count);
    spell->world = world;
    spell->fault = fault;
    mark(spell, &fault->targets, TARGET);
    mark(spell, &fault->others, FAR_END);
    /* A partition leaves its targets together; the other faults come between them too. */
    for (size_t i = 0;
         !fault->others.leader && !fault->others.nodes.count && i < world->machine_count; i++) {
        if (fault->kind > WG_FAULT_ONE_WAY || !spell->sides[i])
            spell->sides[i] |= FAR_END;
    }
    note(world, "begins", fault);
    world->befell[fault->kind] = true;
    ++*wg_figure(world->outcome, "faults");
    wg_list_append(&world->spells, &spell->link);
    wg_task_init(&spell->end, &world->loop, lift, spell);
    wg_task_at(&spell->end, end_of(world, fault));
    if (fault->kind == WG_FAULT_RESET)
        wg_network_reset(world, spell);
    for (size_t i = 0; i < world->scenario->nodes.count; i++) {
        if (spell->sides[i] & TARGET)
            afflict(spell, &world->machines[i]);
    }
}

static void strike(void *context)
{
    wg_world_t *world = context;
    for (; world->next_fault < world->faults.count; world->next_fault++) {
        const wg_fault_t *fault = world->faults.items[world->next_fault];
        if (fault->at_ns > world->loop.now_ns) {
            wg_task_at(&world->strike, fault->at_ns);
            return;
        }
        if (fault->ambush)
            WG_PUSH(world->ambushes, fault);
        else
            cast(world, fault);
    }
}

static void spring_ambush(void *context)
{
    wg_world_t *world = context;
    if (world->ambushes.count && world->loop.now_ns < world->scenario->duration_ns)
        cast(world, world->ambushes.items[--world->ambushes.count]);
}

static int by_time(const void *a, const void *b)
{
    const wg_fault_t *x = *(const wg_fault_t *const *)a, *y = *(const wg_fault_t *const *)b;
    if (x->at_ns != y->at_ns)
        return x->at_ns < y->at_ns ? -1 : 1;
    return x < y ? -1 : x > y; /* Their order in the plan. */
}

void wg_spells_start(wg_world_t *world, const wg_faults_t *faults, const bool *keep)
{
    for (size_t i = 0; i < faults->count; i++) {
        if (!keep || keep[i])
            WG_PUSH(world->faults, &faults->items[i]);
    }
    if (world->faults.count)
        qsort(world->faults.items, world->faults.count, sizeof(wg_fault_t *), by_time);
    wg_task_init(&world->strike, &world->loop, strike, world);
    wg_task_init(&world->ambush, &world->loop, spring_ambush, world);
    strike(world);
}

void wg_spells_clear(wg_world_t *world)
{
    WG_LIST_EACH (wg_spell_t, spell, &world->spells, link) {
        wg_task_cancel(&spell->end);
        wg_list_remove(&spell->link);
        free(spell);
    }
    wg_task_cancel(&world->strike);
    wg_task_cancel(&world->ambush);
    free(world->ambushes.items);
    free(world->faults.items);
}
