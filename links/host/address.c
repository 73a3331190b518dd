#include "links/host/address.h"

#include <netdb.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "core/base/text.h"

enum { LOOKUPS_MAX = 4096 };
#define REMEMBERED_NS WG_SECONDS(10)

wg_status_t wg_endpoint_resolve(const char *address, bool numeric, wg_endpoint_t *out,
                                wg_error_t *error)
{
    char copy[WG_ADDRESS_SIZE];
    WG_SET_TEXT(copy, address);
    char *host = copy, *port = strrchr(copy, ':');
    size_t digits = port ? strspn(port + 1, "0123456789") : 0;
    if (!digits || digits > 5 || port[1 + digits] || port == host ||
        strtoul(port + 1, NULL, 10) > 65535)
        return wg_fail(error, WG_INVALID,
                       "'%s' is not an address; write HOST:PORT, such as 127.0.0.1:7640", copy);
    if (host[0] == '[' && port[-1] == ']') {
        host++;
        port[-1] = 0;
    }
    *port++ = 0;

    struct addrinfo *found,
        hints = {.ai_socktype = SOCK_STREAM, .ai_flags = numeric ? AI_NUMERICHOST : 0};
    int failure = getaddrinfo(host, port, &hints, &found);
    if (failure)
        return wg_fail(error, WG_NOT_FOUND, "cannot resolve '%s': %s", host, gai_strerror(failure));
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *each = found; each && chosen->ai_family != AF_INET;
         each = each->ai_next) {
        if (each->ai_family == AF_INET)
            chosen = each;
    }
    *out = (wg_endpoint_t){.size = chosen->ai_addrlen};
    memcpy(&out->v6, chosen->ai_addr, WG_MIN(chosen->ai_addrlen, sizeof out->v6));
    freeaddrinfo(found);
    return WG_OK;
}

void wg_endpoint_text(const wg_endpoint_t *endpoint, char text[WG_ADDRESS_SIZE])
{
    char host[64] = "", port[8] = "";
    getnameinfo(&endpoint->any, endpoint->size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    bool v6 = endpoint->any.sa_family == AF_INET6;
    if (v6 && IN6_IS_ADDR_V4MAPPED(&endpoint->v6.sin6_addr))
        snprintf(text, WG_ADDRESS_SIZE, "%s:%s", strrchr(host, ':') + 1, port);
    else
        snprintf(text, WG_ADDRESS_SIZE, v6 ? "[%s]:%s" : "%s:%s", host, port);
}

bool wg_endpoint_is_loopback(const wg_endpoint_t *endpoint)
{
    return endpoint->any.sa_family == AF_INET ? ntohl(endpoint->v4.sin_addr.s_addr) >> 24 == 127
                                              : IN6_IS_ADDR_LOOPBACK(&endpoint->v6.sin6_addr);
}

/* Lives in a blob, which the thread and the resolver each hold, so that either may end first. */
typedef struct {
    char address[WG_ADDRESS_SIZE];
    atomic_bool done;
    wg_status_t status;
    wg_endpoint_t endpoint;
} question_t;

typedef struct {
    wg_blob_t *asked; /* NULL when no question is out. */
    int64_t answered_ns;
    wg_status_t status;
    wg_endpoint_t endpoint;
} lookup_t;

static void *answer(void *context)
{
    wg_blob_t *blob = context;
    question_t *question = (question_t *)blob->data;
    question->status = wg_endpoint_resolve(question->address, false, &question->endpoint, NULL);
    atomic_store(&question->done, true);
    wg_blob_release(blob);
    return NULL;
}

static void ask(lookup_t *lookup, const char *address)
{
    lookup->asked = wg_blob_create(sizeof(question_t));
    question_t *question = memset(lookup->asked->data, 0, sizeof *question);
    WG_SET_TEXT(question->address, address);
    pthread_t thread;
    if (pthread_create(&thread, NULL, answer, wg_blob_retain(lookup->asked)) == 0)
        pthread_detach(thread);
    else
        answer(lookup->asked);
}

static void forget(void *value)
{
    wg_blob_release(((lookup_t *)value)->asked);
    free(value);
}

wg_status_t wg_dns_find(wg_dns_t *resolver, int64_t now_ns, const char *address, wg_endpoint_t *out,
                        wg_error_t *error)
{
    wg_status_t status = wg_endpoint_resolve(address, true, out, error);
    if (status != WG_NOT_FOUND)
        return status;
    lookup_t *lookup = wg_map_get(&resolver->lookups, wg_text(address));
    if (!lookup) {
        if (resolver->lookups.entries.count == LOOKUPS_MAX)
            wg_dns_clear(resolver);
        lookup = WG_NEW(lookup_t);
        lookup->status = WG_UNAVAILABLE;
        wg_map_put(&resolver->lookups, wg_text(address), lookup);
    }
    question_t *question = lookup->asked ? (question_t *)lookup->asked->data : NULL;
    if (question && atomic_load(&question->done)) {
        /* The last good answer outlives an outage of DNS. */
        if (question->status == WG_OK || lookup->status != WG_OK) {
            lookup->status = question->status;
            lookup->endpoint = question->endpoint;
        }
        lookup->answered_ns = now_ns;
        wg_blob_release(lookup->asked);
        lookup->asked = NULL;
    } else if (!question &&
               (lookup->status == WG_UNAVAILABLE || now_ns - lookup->answered_ns > REMEMBERED_NS)) {
        ask(lookup, address);
    }
    *out = lookup->endpoint;
    return lookup->status == WG_OK ? WG_OK
                                   : wg_fail(error, lookup->status, "cannot resolve %s", address);
}

void wg_dns_clear(wg_dns_t *resolver)
{
    wg_map_clear(&resolver->lookups, forget);
}
