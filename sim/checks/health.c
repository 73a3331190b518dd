#include "core/base/text.h"
#include "mesh/catalog.h"
#include "sim/checks/checks.h"

static void add_memory(void *context, const wg_route_facts_t *facts)
{
    *(uint64_t *)context += facts->memory_bytes;
}

void wg_memory_check(wg_world_t *world)
{
    uint64_t most = 0;
    for (size_t i = 0; i < world->machine_count; i++) {
        wg_machine_t *machine = &world->machines[i];
        if (!machine->node)
            continue;
        uint64_t bytes = machine->queued_bytes;
        wg_mesh_each_route(machine->node->mesh, add_memory, &bytes);
        most = WG_MAX(most, bytes);
        if (bytes > world->scenario->memory_bytes)
            wg_world_fail(world, "memory", "node %s buffers %s, past the scenario's limit of %s",
                          machine->place.name, wg_size_text(bytes).text,
                          wg_size_text(world->scenario->memory_bytes).text);
    }
    wg_figure_raise(world->outcome, "buffered_bytes", (double)most);
}

static wg_status_t check_members(const wg_world_t *world, const wg_machine_t *machine,
                                 wg_error_t *waiting)
{
    for (size_t i = 0; i < world->scenario->nodes.count; i++) {
        const wg_machine_t *other = &world->machines[i];
        const wg_member_t *member =
            wg_membership_find(machine->node->mesh->membership, other->place.name);
        if (!member || member->state != WG_MEMBER_ALIVE || member->boot != other->loop.boot)
            return wg_fail(waiting, WG_INCOMPLETE, "%s does not see %s as alive",
                           machine->place.name, other->place.name);
    }
    return WG_OK;
}

static void add_listing(void *context, const wg_listing_t *listing)
{
    uint64_t *summary = context;
    summary[0]++;
    summary[1] += wg_hash(wg_text(listing->route)) * (wg_hash(wg_text(listing->node)) | 1);
}

static wg_status_t check_catalogs(const wg_world_t *world, wg_error_t *waiting)
{
    const wg_scenario_t *scenario = world->scenario;
    uint64_t first[2] = {0};
    for (size_t i = 0; i < scenario->nodes.count; i++) {
        if (!wg_catalog_settled(world->machines[i].node->mesh->catalog))
            return wg_fail(waiting, WG_INCOMPLETE, "the catalog of %s is not settled",
                           world->machines[i].place.name);
    }
    for (size_t i = 0; i < scenario->nodes.count; i++) {
        uint64_t summary[2] = {0};
        wg_catalog_each(world->machines[i].node->mesh->catalog, add_listing, summary);
        if (i == 0)
            memcpy(first, summary, sizeof first);
        if (memcmp(first, summary, sizeof first) != 0 ||
            summary[0] < scenario->nodes.count * scenario->fleet_routes)
            return wg_fail(waiting, WG_INCOMPLETE, "the catalog of %s lacks routes, or differs",
                           world->machines[i].place.name);
    }
    *wg_figure(world->outcome, "routes") = (double)first[0];
    return WG_OK;
}

static wg_cursor_t end_on(const wg_world_t *world, const char *node, const wg_route_t *route)
{
    wg_route_facts_t facts = {0};
    wg_mesh_route_facts(world->machines[wg_scenario_find(world->scenario, node)].node->mesh, route,
                        &facts);
    return facts.end;
}

static wg_status_t check_copies(const wg_world_t *world, wg_error_t *waiting)
{
    for (size_t i = 0; i < world->scenario->publishers.count; i++) {
        const wg_descriptor_t *descriptor = world->scenario->publishers.items[i].descriptor;
        const wg_route_t *route = &descriptor->identity.route;
        wg_cursor_t end = end_on(world, descriptor->identity.node, route);
        for (size_t copy = 0; copy < descriptor->retention.copy_count; copy++) {
            wg_cursor_t copied = end_on(world, descriptor->retention.copies[copy], route);
            if (end.offset && (copied.epoch != end.epoch || copied.offset != end.offset))
                return wg_fail(waiting, WG_INCOMPLETE, "the copy of %s on %s has not caught up",
                               wg_route_short(route).text, descriptor->retention.copies[copy]);
        }
    }
    return WG_OK;
}

bool wg_mesh_converged(wg_world_t *world, wg_error_t *waiting)
{
    for (size_t i = 0; i < world->scenario->nodes.count; i++) {
        if (check_members(world, &world->machines[i], waiting) != WG_OK)
            return false;
    }
    return check_copies(world, waiting) == WG_OK && check_catalogs(world, waiting) == WG_OK;
}
