#include "node/ais/addresses.h"

#include <arpa/inet.h>

#include "core/base/text.h"

const char *const wg_ais_way_names[] = {"udp", "udpsec", "tcp", "serial", "route", NULL};

static const uint8_t MAPPED[12] = {[10] = 0xff, 0xff};

bool wg_ip_parse(const char *text, wg_ip_t *ip)
{
    memcpy(ip->bytes, MAPPED, sizeof MAPPED);
    return strchr(text, ':') ? inet_pton(AF_INET6, text, ip->bytes) == 1
                             : inet_pton(AF_INET, text, ip->bytes + sizeof MAPPED) == 1;
}

static wg_ip_t masked(wg_ip_t ip, unsigned bits)
{
    for (unsigned i = bits / 8; i < sizeof ip.bytes; i++)
        ip.bytes[i] &= i == bits / 8 ? (uint8_t)(0xff00 >> bits % 8) : 0;
    return ip;
}

wg_status_t wg_allow_list_add(wg_allow_list_t *list, const char *text, wg_error_t *error)
{
    char address[64], *end = NULL;
    WG_SET_TEXT(address, text);
    char *slash = strchr(address, '/');
    unsigned long most = strchr(address, ':') ? 128 : 32, bits = most;
    if (slash) {
        *slash = 0;
        bits = strtoul(slash + 1, &end, 10);
    }
    wg_ip_network_t network = {.bits = (unsigned)(128 - most + bits)};
    if (!wg_ip_parse(address, &network.first) || bits > most ||
        (slash && (*end || end == slash + 1)))
        return wg_fail(error, WG_INVALID,
                       "'%.60s' is not an IP address or a network such as 192.0.2.0/24", text);
    if (memcmp(masked(network.first, network.bits).bytes, network.first.bytes, 16) != 0)
        return wg_fail(error, WG_INVALID,
                       "'%.60s' has host bits set; give the network's first address", text);
    WG_PUSH(list->networks, network);
    return WG_OK;
}

static bool is_ipv4(const wg_ip_t *ip)
{
    return memcmp(ip->bytes, MAPPED, sizeof MAPPED) == 0;
}

bool wg_allow_list_admits(const wg_allow_list_t *list, const wg_ip_t *ip)
{
    for (size_t i = 0; i < list->networks.count; i++) {
        const wg_ip_network_t *network = &list->networks.items[i];
        if (is_ipv4(ip) == is_ipv4(&network->first) &&
            memcmp(masked(*ip, network->bits).bytes, network->first.bytes, 16) == 0)
            return true;
    }
    return !list->restricted;
}

wg_bytes_t wg_ais_ip_text(wg_bytes_t sender)
{
    size_t bracket = sender.size && sender.data[0] == '[';
    wg_bytes_t ip, rest = bracket ? wg_bytes(sender.data + 1, sender.size - 1) : sender;
    wg_ais_split(&rest, bracket ? ']' : ':', &ip);
    return ip;
}

void wg_ais_identify(const wg_ais_naming_t *naming, wg_bytes_t sender, wg_buffer_t *scratch,
                     wg_ais_frame_t *frame)
{
    wg_bytes_t station = {0};
    if (naming->way == WG_AIS_UDPSEC) {
        station = sender;
        wg_ais_split(&station, ' ', &sender);
        frame->normalised = true;
    }
    frame->origin = wg_ais_ip_text(sender);
    const char *alias = naming->id;
    if (!alias && !station.size && naming->aliases->entries.count)
        alias = wg_map_get(naming->aliases, frame->origin);
    frame->alias = alias ? wg_text(alias) : station;

    wg_bytes_t name = station.size ? station : frame->alias.size ? frame->alias : frame->origin;
    const char *way = wg_ais_way_names[naming->way];
    scratch->size = 0;
    wg_buffer_append(scratch, way, strlen(way));
    wg_buffer_byte(scratch, ':');
    wg_buffer_append(scratch, name.data, name.size);
    frame->source = wg_buffer_bytes(scratch);
}
