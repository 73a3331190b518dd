#include "node/raft/replica.h"

#include <inttypes.h>

#include "core/base/text.h"
#include "core/model/columns.h"
#include "proto/message.h"

wg_route_t wg_raft_message_route(const wg_raft_group_t *group, size_t from, size_t to)
{
    wg_route_t route = {.plane = WG_PLANE_READ,
                        .layer = WG_LAYER_INTERNAL,
                        .variant = WG_VARIANT_EVENT,
                        .version = 1};
    WG_SET_TEXT(route.owner, group->name);
    WG_SET_TEXT(route.family, group->members[from]);
    WG_SET_TEXT(route.stream, group->members[to]);
    return route;
}

wg_route_t wg_raft_state_route(const wg_raft_group_t *group, size_t member)
{
    wg_route_t route = {.plane = WG_PLANE_STATE,
                        .layer = WG_LAYER_LOGICAL,
                        .family = "kv",
                        .variant = WG_VARIANT_META,
                        .version = 1};
    WG_SET_TEXT(route.owner, group->name);
    WG_SET_TEXT(route.stream, group->members[member]);
    return route;
}

static void send_message(void *context, size_t member, wg_bytes_t message)
{
    wg_writer_t *writer = ((wg_replica_t *)context)->peers[member].writer;
    wg_record_t record = wg_record(message);
    if (wg_writer_has_room(writer))
        wg_writer_write(writer, wg_batch_of(&record));
}

static void read_messages(void *context)
{
    wg_raft_peer_t *peer = context;
    wg_replica_t *replica = peer->replica;
    for (wg_batch_t *batch; (batch = wg_reader_next(peer->reader)); wg_batch_release(batch)) {
        wg_records_t records;
        wg_records_open(&records, batch);
        for (wg_record_t record; wg_records_next(&records, &record);)
            wg_raft_receive(replica->raft, (size_t)(peer - replica->peers), record.payload);
    }
}

/* `pair` is NULL for a key that has gone. */
static void publish(wg_replica_t *replica, wg_bytes_t key, const wg_pair_t *pair, uint64_t index)
{
    wg_route_t route = wg_raft_state_route(&replica->group, replica->self);
    const wg_value_t values[] = {{.bytes = key},
                                 {.bytes = pair ? wg_bytes(pair->value, pair->size) : wg_text("")},
                                 {.u = index},
                                 {.u = !pair}};
    replica->scratch.size = 0;
    wg_schema_encode(wg_mesh_descriptor(replica->mesh, &route)->schema.type, values,
                     &replica->scratch);
    wg_record_t record = wg_record(wg_buffer_bytes(&replica->scratch));
    record.key = key;
    wg_writer_write(replica->changes, wg_batch_of(&record));
}

static void apply(void *context, wg_raft_place_t place, wg_bytes_t command)
{
    wg_replica_t *replica = context;
    wg_arena_t arena = {0};
    const Wiregraph__V1__RaftRequest *write =
        command.size ? wg_unpack(&wiregraph__v1__raft_request__descriptor, command, &arena) : NULL;
    wg_error_t error;
    bool refused = write && wg_pairs_write(&replica->pairs, write, place.index, &error) != WG_OK;
    if (write && !refused) {
        wg_bytes_t key = wg_from_binary(write->key);
        publish(replica, key, wg_map_get(&replica->pairs.by_key, key), place.index);
    }
    wg_errands_applied(replica, place, refused ? &error : NULL);
    wg_arena_clear(&arena);
}

static void save(void *context, wg_buffer_t *snapshot)
{
    wg_pairs_save(&((wg_replica_t *)context)->pairs, snapshot);
}

/* Subscribers get a gap, for the changes that the snapshot skips, and then every pair. */
static void restore(void *context, wg_bytes_t snapshot)
{
    wg_replica_t *replica = context;
    wg_pairs_restore(&replica->pairs, snapshot);
    wg_writer_write(replica->changes,
                    wg_batch_create_gap((wg_cursor_t){0}, 1, (wg_gap_t){WG_GAP_UPSTREAM}));
    WG_MAP_EACH (entry, &replica->pairs.by_key) {
        const wg_pair_t *pair = entry->value;
        publish(replica, wg_bytes(entry->key, entry->key_size), pair, pair->revision);
    }
}

static void on_changed(void *context)
{
    wg_replica_t *replica = context;
    const wg_raft_view_t *view = wg_raft_view(replica->raft);
    if (view->leader >= 0 && view->journal->term != replica->announced_term) {
        replica->announced_term = view->journal->term;
        wg_log(replica->mesh->loop, WG_LOG_INFO, "%s leads Raft group %s in term %" PRIu64,
               replica->group.members[view->leader], replica->group.name, view->journal->term);
    }
    wg_errands_advance(replica);
}

static wg_writer_t *open_writer(wg_mesh_t *mesh, wg_route_t route)
{
    return wg_writer_open(
        mesh,
        &(wg_write_spec_t){.route = route, .producer = "raft", .kind = WG_PRODUCER_RECONCILER});
}

wg_replica_t *wg_replica_create(wg_mesh_t *mesh, const wg_raft_group_t *group)
{
    wg_replica_t *replica = WG_NEW(wg_replica_t);
    replica->mesh = mesh;
    replica->group = *group;
    while (replica->self < group->member_count &&
           strcmp(group->members[replica->self], mesh->node) != 0)
        replica->self++;
    if (replica->self == group->member_count)
        return replica;

    wg_task_init(&replica->changed, mesh->loop, on_changed, replica);
    replica->changes = open_writer(mesh, wg_raft_state_route(group, replica->self));
    wg_writer_mark_restart(replica->changes);
    for (size_t member = 0; member < group->member_count; member++) {
        wg_raft_peer_t *peer = &replica->peers[member];
        if (member == replica->self)
            continue;
        peer->replica = replica;
        peer->writer = open_writer(mesh, wg_raft_message_route(group, replica->self, member));
        peer->reader = wg_reader_open(
            mesh, &(wg_read_spec_t){.route = wg_raft_message_route(group, member, replica->self),
                                    .lossy = true,
                                    .name = "raft",
                                    .changed = read_messages,
                                    .context = peer});
    }
    replica->raft = wg_raft_create(mesh->loop, mesh->store,
                                   &(wg_raft_spec_t){.group = &replica->group,
                                                     .self = replica->self,
                                                     .send = send_message,
                                                     .apply = apply,
                                                     .save = save,
                                                     .restore = restore,
                                                     .changed = &replica->changed,
                                                     .context = replica});
    return replica;
}

void wg_replica_destroy(wg_replica_t *replica)
{
    wg_errands_clear(replica);
    wg_raft_destroy(replica->raft);
    for (size_t member = 0; member < replica->group.member_count; member++) {
        wg_reader_close(replica->peers[member].reader);
        wg_writer_close(replica->peers[member].writer);
    }
    wg_writer_close(replica->changes);
    wg_task_cancel(&replica->changed);
    wg_pairs_clear(&replica->pairs);
    wg_buffer_free(&replica->scratch);
    free(replica);
}
