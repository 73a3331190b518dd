/* Holds each client of this node to the deployment's policy, and audits what it denies. */
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "links/limiter.h"
#include "node/host/host.h"
#include "node/security/policy.h"

enum { LOG_LINES_PER_SECOND = 5 };

typedef struct {
    char name[WG_NAME_SIZE], id[16];
} user_t;

typedef struct {
    wg_node_t *node;
    const wg_policy_t *policy;
    uid_t owner;
    wg_map_t users; /* Id to user_t, since a look-up may be slow. */
    wg_limiter_t queries, log_lines;
} guard_t;

static const user_t *find_user(guard_t *guard, uint32_t uid)
{
    user_t *user = wg_map_get(&guard->users, WG_KEY(uid));
    if (user)
        return user;
    struct passwd entry, *found = NULL;
    char room[4096];
    getpwuid_r(uid, &entry, room, sizeof room, &found);
    user = WG_NEW(user_t);
    snprintf(user->id, sizeof user->id, "%u", uid);
    WG_SET_TEXT(user->name, found ? found->pw_name : user->id);
    wg_map_put(&guard->users, WG_KEY(uid), user);
    return user;
}

/* From what the transport proved, and from nothing that the caller said. */
static wg_principal_t identify(guard_t *guard, const wg_caller_t *caller)
{
    const wg_identity_t *identity = &caller->identity;
    wg_principal_t principal = {.name = wg_caller_name(caller),
                                .secured = guard->node->host->trust != NULL};
    if (identity->kind == WG_PEER_CLIENT) {
        principal.kind = WG_PARTY_CLIENT;
    } else if (identity->kind == WG_PEER_NODE) {
        principal.kind = WG_PARTY_OWNER;
    } else if (identity->kind == WG_PEER_LOCAL) {
        const user_t *user = find_user(guard, identity->uid);
        bool owner = identity->uid == 0 || identity->uid == guard->owner ||
                     identity->uid == WG_IN_PROCESS_UID;
        principal.kind = owner ? WG_PARTY_OWNER : WG_PARTY_USER;
        principal.name = user->name;
        principal.user_id = user->id;
        principal.host = guard->node->mesh->node;
    }
    return principal;
}

/* Without the port, which a caller can change at will. */
static wg_bytes_t source_of(const wg_principal_t *principal)
{
    const char *colon = strrchr(principal->name, ':');
    bool has_port = colon && (principal->name[0] == '[' || colon == strchr(principal->name, ':'));
    return has_port ? wg_bytes(principal->name, (size_t)(colon - principal->name))
                    : wg_text(principal->name);
}

static void audit(guard_t *guard, const wg_principal_t *principal, wg_capability_t capability,
                  const wg_route_t *route, const wg_error_t *error)
{
    wg_loop_t *loop = guard->node->loop;
    ++*wg_counter(loop, "denials_total{capability=\"%s\"}", wg_capability_names[capability]);
    wg_mesh_event(guard->node->mesh,
                  &(wg_event_t){"audit", "denied", route, principal->name, error->message});
    if (wg_limiter_allows(&guard->log_lines, source_of(principal), LOG_LINES_PER_SECOND,
                          loop->now_ns))
        wg_log(loop, WG_LOG_WARNING, "denied: %s", error->message);
}

static wg_status_t pace(guard_t *guard, const wg_principal_t *principal, wg_error_t *error)
{
    wg_loop_t *loop = guard->node->loop;
    uint32_t rate = guard->policy->queries_per_second;
    if (principal->kind == WG_PARTY_OWNER ||
        wg_limiter_allows(&guard->queries, source_of(principal), rate, loop->now_ns))
        return WG_OK;
    ++*wg_counter(loop, "rate_limited_total{what=\"query\"}");
    return wg_fail(error, WG_LIMIT, "%s may make %u queries a second", principal->name, rate);
}

static wg_status_t check(void *context, const wg_caller_t *caller, wg_capability_t capability,
                         const wg_descriptor_t *descriptor, wg_error_t *error)
{
    guard_t *guard = context;
    if (caller->node[0])
        return WG_OK; /* It has checked its own clients. */
    wg_principal_t principal = identify(guard, caller);
    if (!descriptor && error)
        WG_TRY(pace(guard, &principal, error));
    const char *objection = wg_policy_objection(guard->policy, &principal, capability, descriptor);
    if (!objection || !error)
        return objection ? WG_DENIED : WG_OK;
    const wg_route_t *route = descriptor ? &descriptor->identity.route : NULL;
    wg_fail(error, WG_DENIED, "%s lacks the capability `%s`%s%s: %s", principal.name,
            wg_capability_names[capability], route ? " for " : "",
            route ? wg_route_short(route).text : "", objection);
    audit(guard, &principal, capability, route, error);
    return WG_DENIED;
}

static wg_batch_t *redact(void *context, const wg_caller_t *caller,
                          const wg_descriptor_t *descriptor, wg_batch_t *batch)
{
    if (!descriptor->security.redact.count || batch->gap.cause ||
        check(context, caller, WG_MAY_OPEN_PAYLOAD, descriptor, NULL) == WG_OK)
        return batch;
    return wg_redact(descriptor, batch);
}

static wg_status_t declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    wg_policy_t *policy;
    wg_status_t status = wg_policy_read(deployment, &policy, error);
    *config = policy;
    /* Early, since other services copy these rules to the routes that they derive. */
    return status == WG_OK ? wg_policy_read_routes(deployment, policy, error) : status;
}

static wg_status_t check_routes(wg_deployment_t *deployment, void *config, wg_error_t *error)
{
    WG_TRY(wg_policy_read_routes(deployment, config, error));
    return wg_policy_check_routes(deployment, error);
}

static void advise(wg_deployment_t *deployment, const void *config)
{
    (void)config;
    wg_policy_advise(deployment);
    WG_YAML_EACH (user, wg_yaml_peek(wg_yaml_peek(deployment->yaml, "security"), "users")) {
        bool is_id = user->key[0] && !user->key[strspn(user->key, "0123456789")];
        if (!is_id && deployment->warnings.count < WG_WARNINGS_MAX && !getpwnam(user->key))
            wg_deployment_warn(deployment, user, "this host has no user '%.60s'", user->key);
    }
}

static void release(void *config)
{
    wg_policy_release(config);
}

static void reload(void *state, const void *config)
{
    guard_t *guard = state;
    guard->policy = config;
    wg_map_clear(&guard->users, free);
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)error;
    guard_t *guard = *state = WG_NEW(guard_t);
    *guard = (guard_t){node, config, geteuid()};
    node->mesh->guard = (wg_guard_t){check, redact, guard};
    return WG_OK;
}

static void stop(void *state)
{
    guard_t *guard = state;
    guard->node->mesh->guard = (wg_guard_t){0};
    wg_map_clear(&guard->users, free);
    wg_limiter_clear(&guard->queries);
    wg_limiter_clear(&guard->log_lines);
    free(guard);
}

const wg_service_t wg_guard_service = {.name = "guard",
                                       .needs_host = true,
                                       .declare = declare,
                                       .advise = advise,
                                       .check = check_routes,
                                       .release = release,
                                       .start = start,
                                       .reload = reload,
                                       .stop = stop};
