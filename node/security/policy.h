/* Who may do what: the `security:` section of a deployment file, and the decisions that follow. */
#pragma once

#include "mesh/mesh.h"
#include "node/config/deployment.h"

enum { WG_CAPABILITIES = WG_MAY_ADMINISTER + 1 };

/* By wg_capability_t, ending with NULL. */
extern const char *const wg_capability_names[];

typedef struct {
    const char *name;
    bool built_in;
    struct {
        const char **patterns;
        size_t count;
    } grants[WG_CAPABILITIES];
} wg_role_t;

typedef struct {
    const wg_role_t **roles;
    size_t count;
} wg_roles_t;

/* It all lives in the deployment's arena, but for the maps. */
typedef struct {
    wg_map_t roles; /* Name to wg_role_t. */
    wg_map_t clients,
        users; /* A certificate's name, and a Unix user's name or id, to wg_roles_t. */
    uint32_t connections_per_second, handshakes_per_second, queries_per_second;
    bool beacons;
} wg_policy_t;

/* A caller, as the node has made it out. */
typedef struct {
    enum {
        WG_PARTY_ANONYMOUS,
        WG_PARTY_CLIENT, /* With a certificate. */
        WG_PARTY_USER,   /* On the Unix socket. */
        WG_PARTY_OWNER,  /* Root, the node's own user, or one who holds a node's key. */
    } kind;
    const char *name;
    const char *user_id; /* Of a user, in decimal. */
    const char *host;    /* The node on whose host it runs, or NULL. */
    bool secured;        /* The mesh has credentials. */
} wg_principal_t;

/* `*out` is set, and is to be released, even after a failure. */
WG_NODISCARD wg_status_t wg_policy_read(wg_deployment_t *deployment, wg_policy_t **out,
                                        wg_error_t *error);
/* Reads the `export` and `security` of each route that there is so far. May be repeated. */
WG_NODISCARD wg_status_t wg_policy_read_routes(wg_deployment_t *deployment,
                                               const wg_policy_t *policy, wg_error_t *error);
/* Once every schema is known. */
WG_NODISCARD wg_status_t wg_policy_check_routes(const wg_deployment_t *deployment,
                                                wg_error_t *error);
/* Warns of each pattern of a role that matches no route of the file. */
void wg_policy_advise(wg_deployment_t *deployment);
void wg_policy_release(wg_policy_t *policy);

/* NULL if it may; otherwise why not, as a clause. Without a descriptor: whether it has the
 * capability for any route. */
const char *wg_policy_objection(const wg_policy_t *policy, const wg_principal_t *principal,
                                wg_capability_t capability, const wg_descriptor_t *descriptor);

/* Takes the batch, and returns it without the fields that the route redacts. */
wg_batch_t *wg_redact(const wg_descriptor_t *descriptor, wg_batch_t *batch);
