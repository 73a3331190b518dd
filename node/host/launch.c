#include "node/host/launch.h"

#include <stdio.h>

#include "node/host/beacon.h"
#include "node/host/data_lock.h"
#include "node/host/security/enrolment.h"
#include "node/host/security/trust.h"

#define DEFAULT_LISTEN "127.0.0.1:7640"
#define LAN_LISTEN "0.0.0.0:7640"
enum { FOUNDER_GUESSES_MAX = 16 };

static wg_status_t check_name(const wg_host_t *host, const wg_deployment_t *deployment,
                              const char *name, wg_error_t *error)
{
    WG_TRY(wg_name_check("the node", name, error));
    if (!deployment->nodes.count || wg_deployment_node(deployment, name))
        return WG_OK;
    wg_buffer_t names = {0};
    for (size_t i = 0; i < deployment->nodes.count; i++)
        wg_buffer_printf(&names, "%s%s", i ? ", " : "", deployment->nodes.items[i].name);
    wg_fail(error, WG_INVALID, "%s has no node %s; its nodes are %s", host->file, name,
            wg_buffer_text(&names));
    wg_buffer_free(&names);
    return WG_INVALID;
}

static wg_status_t check_seeds(const wg_host_t *host, wg_error_t *error)
{
    const char *seed;
    for (size_t i = 0; (seed = wg_option_at(host->arguments, "join", i)); i++) {
        wg_endpoint_t endpoint;
        if (wg_endpoint_resolve(seed, true, &endpoint, error) == WG_INVALID)
            return wg_error_wrap(error, WG_INVALID, "--join");
    }
    return WG_OK;
}

static wg_status_t enrol(const wg_host_t *host, const wg_deployment_t *deployment,
                         const wg_token_t *token, wg_error_t *error)
{
    const char *addresses[FOUNDER_GUESSES_MAX + 1] = {0}, *seed;
    size_t count = 0;
    if (token->address[0])
        addresses[count++] = token->address;
    for (size_t i = 0;
         count < FOUNDER_GUESSES_MAX && (seed = wg_option_at(host->arguments, "join", i)); i++)
        addresses[count++] = seed;
    for (size_t i = 0;
         !token->address[0] && count < FOUNDER_GUESSES_MAX && i < deployment->nodes.count; i++) {
        const wg_planned_node_t *other = &deployment->nodes.items[i];
        if (other->listen[0] && strcmp(other->name, token->name) != 0)
            addresses[count++] = other->listen;
    }
    return wg_enrol(host->data, token, addresses, error);
}

static wg_status_t open_trust(wg_host_t *host, const char **name, wg_error_t *error)
{
    if (wg_flag(host->arguments, "insecure"))
        return wg_fail(error, WG_INVALID,
                       "%s has credentials, which this node requires of everyone; drop --insecure",
                       host->data);
    WG_TRY(wg_trust_open(&host->poller.loop, host->data, &host->network.net, &host->trust, error));
    const char *certified = wg_trust_credentials(host->trust)->subject.name;
    if (*name && strcmp(*name, certified) != 0)
        return wg_fail(error, WG_INVALID, "the credentials in %s are those of node %s, not of %s",
                       host->data, certified, *name);
    *name = certified;
    return WG_OK;
}

wg_status_t wg_launch_prepare(wg_host_t *host, const wg_deployment_t *deployment,
                              wg_launch_t *launch, wg_error_t *error)
{
    const wg_arguments_t *arguments = host->arguments;
    const char *name = wg_option(arguments, "node");
    wg_token_t token;
    WG_TRY(check_seeds(host, error));
    WG_TRY(wg_token_find(arguments, wg_option(arguments, "token"), &token, error));
    if (token.name[0] && name && strcmp(name, token.name) != 0)
        return wg_fail(error, WG_INVALID, "the token is for %s, not for %s", token.name, name);
    if (token.name[0])
        name = token.name;
    bool secured = token.name[0] || wg_credentials_exist(host->data);
    if (!name && !secured && deployment->nodes.count == 1)
        name = deployment->nodes.items[0].name;
    if (!name && !secured)
        return wg_fail(error, WG_INVALID, "say which node this is, with --node NAME");
    if (name)
        WG_TRY(check_name(host, deployment, name, error));

    WG_TRY(wg_data_lock(host->data, &host->lock_fd, error));
    if (token.name[0])
        WG_TRY(enrol(host, deployment, &token, error));
    if (secured)
        WG_TRY(open_trust(host, &name, error));
    WG_TRY(check_name(host, deployment, name, error));
    WG_SET_TEXT(launch->name, name);
    WG_SET_TEXT(launch->founder, token.address);

    const wg_planned_node_t *planned = wg_deployment_node(deployment, name);
    const char *listen = wg_option(arguments, "listen");
    listen = listen                      ? listen
             : planned                   ? planned->listen
             : wg_flag(arguments, "lan") ? LAN_LISTEN
                                         : DEFAULT_LISTEN;
    launch->listen = listen[0] && strcmp(listen, "none") != 0 ? listen : NULL;
    if (!launch->listen && wg_option(arguments, "advertise"))
        return wg_fail(error, WG_INVALID, "--advertise is for a node that listens");
    return launch->listen ? wg_host_check_listen(host, listen, error) : WG_OK;
}

wg_status_t wg_host_check_listen(const wg_host_t *host, const char *address, wg_error_t *error)
{
    wg_endpoint_t endpoint;
    if (host->trust || wg_flag(host->arguments, "insecure"))
        return WG_OK;
    WG_TRY(wg_endpoint_resolve(address, false, &endpoint, error));
    if (wg_endpoint_is_loopback(&endpoint))
        return WG_OK;
    return wg_fail(
        error, WG_INVALID,
        "without credentials a node listens only on loopback, not on %s; secure the mesh "
        "with `wiregraph init` or --token, or pass --insecure",
        address);
}

static bool is_wildcard(const wg_endpoint_t *endpoint)
{
    return endpoint->any.sa_family == AF_INET ? !endpoint->v4.sin_addr.s_addr
                                              : IN6_IS_ADDR_UNSPECIFIED(&endpoint->v6.sin6_addr);
}

wg_status_t wg_launch_address(wg_host_t *host, const wg_planned_node_t *planned,
                              char address[WG_ADDRESS_SIZE], wg_error_t *error)
{
    const wg_network_t *network = &host->network;
    const char *chosen = wg_option(host->arguments, "advertise");
    wg_endpoint_t endpoint;
    if (chosen && wg_endpoint_resolve(chosen, true, &endpoint, error) == WG_INVALID)
        return wg_error_wrap(error, WG_INVALID, "--advertise");
    if (!chosen && !is_wildcard(&network->endpoint))
        chosen = network->address;
    if (!chosen && planned && planned->listen[0] &&
        (wg_endpoint_resolve(planned->listen, true, &endpoint, NULL) != WG_OK ||
         !is_wildcard(&endpoint)))
        chosen = planned->listen;
    char lan[INET_ADDRSTRLEN] = "127.0.0.1";
    if (chosen) {
        wg_text_copy(address, WG_ADDRESS_SIZE, chosen);
        return WG_OK;
    }
    /* A node must record even while its host has no network. */
    if (!wg_lan_address(lan))
        wg_log(&host->poller.loop, WG_LOG_WARNING,
               "this host has no LAN address for other nodes to dial; give one with --advertise");
    snprintf(address, WG_ADDRESS_SIZE, "%s:%u", lan, ntohs(network->endpoint.v4.sin_port));
    return WG_OK;
}
