/* HOST:PORT, where the host is a name, an IPv4 address, or an IPv6 address in brackets. */
#pragma once

#include <netinet/in.h>

#include "links/pipe.h"

typedef struct {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t size;
} wg_endpoint_t;

/* With `numeric` it never waits, and a name is WG_NOT_FOUND. Otherwise it may wait for DNS. */
WG_NODISCARD wg_status_t wg_endpoint_resolve(const char *address, bool numeric, wg_endpoint_t *out,
                                             wg_error_t *error);
void wg_endpoint_text(const wg_endpoint_t *endpoint, char text[WG_ADDRESS_SIZE]);
bool wg_endpoint_is_loopback(const wg_endpoint_t *endpoint);

/* Resolves names on other threads and remembers the answers. Zero is empty. */
typedef struct {
    wg_map_t lookups;
} wg_dns_t;

/* Never waits: WG_UNAVAILABLE means that the answer has not come yet. */
WG_NODISCARD wg_status_t wg_dns_find(wg_dns_t *resolver, int64_t now_ns, const char *address,
                                     wg_endpoint_t *out, wg_error_t *error);
void wg_dns_clear(wg_dns_t *resolver);
