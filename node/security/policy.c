#include "node/security/policy.h"

const char *const wg_capability_names[] = {"read",  "open",     "write",      "replay",
                                           "debug", "validate", "administer", NULL};

static bool is_listed(const wg_names_t *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++) {
        if (strcmp(names->names[i], name) == 0)
            return true;
    }
    return false;
}

/* The roles to which the route keeps this capability; NULL or empty if it leaves that open. */
static const wg_names_t *reserved_for(const wg_descriptor_t *descriptor, wg_capability_t capability)
{
    return capability == WG_MAY_WRITE          ? &descriptor->security.write
           : capability == WG_MAY_OPEN_PAYLOAD ? &descriptor->security.open
                                               : &descriptor->security.read;
}

/* What the roles `default` and `anonymous` hold unless the file defines them. */
static bool is_built_in_right(const wg_principal_t *principal, wg_capability_t capability,
                              const wg_descriptor_t *descriptor)
{
    if (principal->kind == WG_PARTY_ANONYMOUS && principal->secured)
        return false;
    switch (capability) {
    case WG_MAY_WRITE:
        return !descriptor || descriptor->identity.route.plane != WG_PLANE_WRITE;
    case WG_MAY_OPEN_PAYLOAD:
        return !descriptor || !descriptor->security.redact.count;
    case WG_MAY_DEBUG:
        return !principal->secured;
    case WG_MAY_ADMINISTER:
        return false;
    default:
        return true;
    }
}

static bool grants(const wg_role_t *role, const wg_principal_t *principal,
                   wg_capability_t capability, const wg_descriptor_t *descriptor)
{
    const wg_names_t *reserved = descriptor ? reserved_for(descriptor, capability) : NULL;
    if (reserved && reserved->count && !is_listed(reserved, role->name))
        return false;
    if (role->built_in)
        return is_built_in_right(principal, capability, descriptor);
    for (size_t i = 0; i < role->grants[capability].count; i++) {
        if (!descriptor ||
            wg_route_matches(&descriptor->identity.route, role->grants[capability].patterns[i]))
            return true;
    }
    return false;
}

static const wg_roles_t *assigned_roles(const wg_policy_t *policy, const wg_principal_t *principal)
{
    if (principal->kind == WG_PARTY_CLIENT)
        return wg_map_get(&policy->clients, wg_text(principal->name));
    if (principal->kind != WG_PARTY_USER)
        return NULL;
    const wg_roles_t *roles = wg_map_get(&policy->users, wg_text(principal->name));
    return roles ? roles : wg_map_get(&policy->users, wg_text(principal->user_id));
}

static const char *export_objection(const wg_principal_t *principal,
                                    const wg_descriptor_t *descriptor)
{
    switch (descriptor->visibility.level) {
    case WG_EXPORT_THIRD_PARTY:
        return NULL;
    case WG_EXPORT_APPLICATION:
        return principal->kind == WG_PARTY_ANONYMOUS && principal->secured
                   ? "it is not exported to third parties"
                   : NULL;
    case WG_EXPORT_RUNTIME:
        return principal->host && strcmp(principal->host, descriptor->identity.node) == 0
                   ? NULL
                   : "it is only for local clients of its own node";
    default:
        return "it is private";
    }
}

/* Exporting a route is itself the grant to read it, unless the route names roles. */
static bool is_exported_right(wg_capability_t capability, const wg_descriptor_t *descriptor)
{
    return descriptor && descriptor->visibility.level == WG_EXPORT_THIRD_PARTY &&
           capability == WG_MAY_READ && !descriptor->security.read.count;
}

const char *wg_policy_objection(const wg_policy_t *policy, const wg_principal_t *principal,
                                wg_capability_t capability, const wg_descriptor_t *descriptor)
{
    const char *objection = descriptor ? export_objection(principal, descriptor) : NULL;
    if (objection || principal->kind == WG_PARTY_OWNER || is_exported_right(capability, descriptor))
        return objection;
    const wg_role_t *fallback = wg_map_get(
        &policy->roles, wg_text(principal->kind == WG_PARTY_ANONYMOUS ? "anonymous" : "default"));
    const wg_roles_t *assigned = assigned_roles(policy, principal);
    wg_roles_t roles = assigned ? *assigned : (wg_roles_t){&fallback, 1};
    for (size_t i = 0; i < roles.count; i++) {
        if (grants(roles.roles[i], principal, capability, descriptor))
            return NULL;
    }
    return "no role of theirs grants it; see `security:` in the deployment file";
}
