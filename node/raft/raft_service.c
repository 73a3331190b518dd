/* The `raft:` section of a deployment file, and the "raft" call. */
#include <stdio.h>

#include "core/base/text.h"
#include "node/config/deployment.h"
#include "node/raft/replica.h"
#include "proto/message.h"

typedef struct {
    wg_replicas_t replicas; /* First, as replica.h promises. */
    wg_mesh_t *mesh;
} state_t;

static wg_status_t read_members(wg_deployment_t *deployment, wg_yaml_t *yaml,
                                wg_raft_group_t *group, wg_error_t *error)
{
    wg_yaml_t *members = NULL;
    WG_TRY(wg_yaml_require(yaml, "members", error));
    WG_TRY(wg_yaml_list(yaml, "members", &members, error));
    if (!members->count || members->count > WG_RAFT_MEMBERS_MAX)
        return wg_yaml_fail(members, error, "a Raft group has 1 to %d members",
                            WG_RAFT_MEMBERS_MAX);
    WG_YAML_EACH (item, members) {
        char *name = group->members[group->member_count];
        WG_TRY(wg_deployment_read_node(deployment, item, NULL, name, error));
        for (size_t i = 0; i < group->member_count; i++) {
            if (strcmp(group->members[i], name) == 0)
                return wg_yaml_fail(item, error, "%s is a member twice; it has one vote", name);
        }
        group->member_count++;
    }
    return WG_OK;
}

static wg_status_t read_group(wg_deployment_t *deployment, wg_yaml_t *yaml, wg_raft_group_t *group,
                              wg_error_t *error)
{
    *group = (wg_raft_group_t){.heartbeat_ns = WG_MS(100),
                               .election_ns = WG_SECONDS(1),
                               .snapshot_entries = 1024,
                               .batch_entries = 256};
    WG_TRY(wg_yaml_key_name(yaml, "Raft group", group->name, error));
    WG_TRY(wg_yaml_map(yaml, NULL, &yaml, error));
    WG_TRY(read_members(deployment, yaml, group, error));
    WG_TRY(wg_yaml_duration(yaml, "heartbeat", &group->heartbeat_ns, error));
    WG_TRY(wg_yaml_duration(yaml, "election", &group->election_ns, error));
    WG_TRY(wg_yaml_u32(yaml, "snapshot_every", 1, 100000, &group->snapshot_entries, error));
    WG_TRY(wg_yaml_u32(yaml, "batch", 1, 4096, &group->batch_entries, error));
    if (group->heartbeat_ns < WG_MS(1) || group->election_ns > WG_SECONDS(3600) ||
        group->election_ns / 2 < group->heartbeat_ns)
        return wg_yaml_fail(
            yaml, error, "'heartbeat' must be at least 1ms, and 'election' from twice that to 1h");
    return WG_OK;
}

static wg_status_t imply(wg_deployment_t *deployment, wg_yaml_t *yaml, wg_route_t name,
                         const char *node, const wg_schema_t *schema, wg_error_t *error)
{
    wg_planned_route_t *route = wg_deployment_imply(deployment, &name, yaml);
    WG_TRY(wg_deployment_claim(route, &(wg_claim_t){"raft", WG_PRODUCER_RECONCILER}, error));
    WG_TRY(wg_deployment_infer(route, node, schema, error));
    wg_descriptor_t *descriptor = route->descriptor;
    if (strcmp(descriptor->identity.node, node) != 0)
        return wg_yaml_fail(route->yaml, error, "this route of a Raft group is on node %s", node);
    if (!schema) {
        descriptor->flow.lane = WG_LANE_CONTROL;
        descriptor->visibility.level = WG_EXPORT_PRIVATE;
    }
    return WG_OK;
}

static wg_status_t imply_routes(wg_deployment_t *deployment, wg_yaml_t *yaml,
                                const wg_raft_group_t *group, wg_error_t *error)
{
    static const wg_field_t fields[] = {{"key", WG_TYPE_STRING},
                                        {"value", WG_TYPE_STRING},
                                        {"revision", WG_TYPE_U64},
                                        {"deleted", WG_TYPE_BOOL}};
    wg_schema_t *schema;
    WG_TRY(wg_schema_create("RaftChange", 1, fields, WG_COUNT(fields), &schema, error));
    wg_status_t status = WG_OK;
    for (size_t from = 0; from < group->member_count && status == WG_OK; from++) {
        const char *node = group->members[from];
        status = imply(deployment, yaml, wg_raft_state_route(group, from), node, schema, error);
        for (size_t to = 0; to < group->member_count && status == WG_OK; to++) {
            if (to != from)
                status = imply(deployment, yaml, wg_raft_message_route(group, from, to), node, NULL,
                               error);
        }
    }
    wg_schema_release(schema);
    return status;
}

static wg_status_t declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    wg_raft_groups_t *groups = *config = WG_NEW(wg_raft_groups_t);
    wg_yaml_t *section = NULL;
    WG_TRY(wg_yaml_map(deployment->yaml, "raft", &section, error));
    WG_YAML_EACH (yaml, section) {
        wg_raft_group_t group;
        WG_TRY(read_group(deployment, yaml, &group, error));
        WG_TRY(imply_routes(deployment, yaml, &group, error));
        WG_PUSH(*groups, group);
    }
    return WG_OK;
}

static void release(void *config)
{
    free(((wg_raft_groups_t *)config)->items);
    free(config);
}

static void answer_status(const wg_replica_t *replica, wg_request_t *request)
{
    static const char *const roles[] = {"new", "follower", "candidate", "candidate", "leader"};
    Wiregraph__V1__RaftReply reply = WIREGRAPH__V1__RAFT_REPLY__INIT;
    reply.node = replica->mesh->node;
    reply.role = "none";
    if (replica->raft) {
        const wg_raft_view_t *view = wg_raft_view(replica->raft);
        reply.role = (char *)roles[view->role];
        reply.leader = view->leader < 0 ? "" : (char *)replica->group.members[view->leader];
        reply.term = view->journal->term;
        reply.committed = view->applied;
        reply.snapshot = view->journal->base.index;
        reply.keys = replica->pairs.by_key.entries.count;
    }
    wg_raft_answer(request, NULL, &reply);
}

static wg_replica_t *find(const state_t *state, const char *group)
{
    for (size_t i = 0; i < state->replicas.count; i++) {
        if (strcmp(state->replicas.items[i]->group.name, group) == 0)
            return state->replicas.items[i];
    }
    return NULL;
}

static wg_status_t check_request(const wg_replica_t *replica, const wg_request_t *request,
                                 const Wiregraph__V1__RaftRequest *asked, wg_error_t *error)
{
    if ((unsigned)asked->operation > WIREGRAPH__V1__RAFT_REQUEST__OPERATION__OPERATION_SWAP)
        return wg_fail(error, WG_UNSUPPORTED, "this node does not know that operation");
    bool writes = asked->operation > WIREGRAPH__V1__RAFT_REQUEST__OPERATION__OPERATION_GET;
    wg_route_t route = wg_raft_state_route(&replica->group, 0);
    WG_TRY(wg_mesh_check(replica->mesh, &request->caller, writes ? WG_MAY_WRITE : WG_MAY_READ,
                         wg_mesh_descriptor(replica->mesh, &route), error));
    if (asked->operation && (!asked->key.len || asked->key.len > WG_PAIR_KEY_MAX))
        return wg_fail(error, WG_INVALID, "a key has 1 to %d bytes", WG_PAIR_KEY_MAX);
    if (asked->value.len > WG_PAIR_VALUE_MAX || request->body.size > WG_PAIR_VALUE_MAX + 1024)
        return wg_fail(error, WG_LIMIT, "a value has at most %d bytes", WG_PAIR_VALUE_MAX);
    return WG_OK;
}

static void handle(void *context, wg_request_t *request)
{
    wg_arena_t arena = {0};
    const Wiregraph__V1__RaftRequest *asked =
        wg_unpack(&wiregraph__v1__raft_request__descriptor, request->body, &arena);
    wg_replica_t *replica = asked ? find(context, asked->group) : NULL;
    wg_error_t error;
    if (!replica) {
        wg_fail(&error, WG_INVALID, "there is no Raft group '%.64s'; declare it under 'raft:'",
                asked ? asked->group : "");
        wg_raft_answer(request, &error, NULL);
    } else if (check_request(replica, request, asked, &error) != WG_OK) {
        wg_raft_answer(request, &error, NULL);
    } else if (asked->operation) {
        wg_errand_start(replica, request);
    } else {
        answer_status(replica, request);
    }
    wg_arena_clear(&arena);
}

static bool same_members(const wg_raft_group_t *a, const wg_raft_group_t *b)
{
    return memcmp(a->members, b->members, sizeof a->members) == 0;
}

typedef struct {
    char key[WG_NAME_SIZE + 16], members[17];
} pin_t;

/* What the store keeps of a group's members: a journal that met others could form a second
 * majority. */
static pin_t pin_of(const wg_raft_group_t *group)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < group->member_count; i++)
        sum += wg_hash(wg_text(group->members[i]));
    pin_t pin;
    snprintf(pin.key, sizeof pin.key, "raft/%s/members", group->name);
    snprintf(pin.members, sizeof pin.members, "%016llx", (unsigned long long)sum);
    return pin;
}

static bool had_other_members(wg_store_t *store, const wg_raft_group_t *group)
{
    pin_t pin = pin_of(group);
    wg_buffer_t stored = {0};
    bool other = wg_store_get(store, wg_text(pin.key), &stored) == WG_OK &&
                 !wg_bytes_equal(wg_buffer_bytes(&stored), wg_text(pin.members));
    wg_buffer_free(&stored);
    return other;
}

static wg_status_t prepare(void *context, const void *config, wg_error_t *error)
{
    const state_t *state = context;
    const wg_raft_groups_t *groups = config;
    for (size_t i = 0; i < groups->count; i++) {
        const wg_raft_group_t *group = &groups->items[i];
        const wg_replica_t *replica = find(state, group->name);
        if (had_other_members(state->mesh->store, group))
            return wg_fail(error, WG_CONFLICT,
                           "Raft group %s had other members here, and they cannot change; restore "
                           "them, or declare a group with a new name",
                           group->name);
        if (replica && !same_members(&replica->group, group))
            return wg_fail(
                error, WG_CONFLICT,
                "the members of Raft group %s are in another order; that takes a restart",
                group->name);
    }
    return WG_OK;
}

static void reload(void *context, const void *config)
{
    state_t *state = context;
    const wg_raft_groups_t *groups = config;
    wg_replicas_t kept = {0};
    for (size_t i = 0; i < groups->count; i++) {
        wg_replica_t *replica = find(state, groups->items[i].name);
        pin_t pin = pin_of(&groups->items[i]);
        if (replica)
            replica->group = groups->items[i];
        else
            wg_store_put(state->mesh->store, wg_text(pin.key), wg_text(pin.members));
        WG_PUSH(kept, replica ? replica : wg_replica_create(state->mesh, &groups->items[i]));
    }
    wg_replicas_t old = state->replicas;
    state->replicas = kept;
    for (size_t i = 0; i < old.count; i++) {
        if (!find(state, old.items[i]->group.name))
            wg_replica_destroy(old.items[i]);
    }
    free(old.items);
}

static wg_status_t start(wg_node_t *node, const void *config, void **out, wg_error_t *error)
{
    state_t *state = *out = WG_NEW(state_t);
    state->mesh = node->mesh;
    wg_mesh_serve(node->mesh, &(wg_handler_t){WG_RAFT_SERVICE, handle, state, .for_clients = true});
    WG_TRY(prepare(state, config, error));
    reload(state, config);
    return WG_OK;
}

static void stop(void *context)
{
    state_t *state = context;
    reload(state, &(wg_raft_groups_t){0});
    wg_mesh_withdraw(state->mesh, WG_RAFT_SERVICE);
    free(state);
}

const wg_service_t wg_raft_service = {.name = "raft",
                                      .order = 20,
                                      .declare = declare,
                                      .release = release,
                                      .start = start,
                                      .prepare = prepare,
                                      .reload = reload,
                                      .stop = stop};
