#include "node/devices/link_config.h"

#include <ctype.h>
#include <stdio.h>
#include <wiregraph/arq.h>

#include "core/base/text.h"

#define BY_ID "/dev/serial/by-id/"
/* The Nordic UART service, which most serial-over-BLE devices offer. */
#define UART_NOTIFY "6e400003-b5a3-f393-e0a9-e50e24dcca9e"
#define UART_WRITE "6e400002-b5a3-f393-e0a9-e50e24dcca9e"

static wg_status_t read_port(wg_deployment_t *deployment, wg_yaml_t *yaml, wg_link_spec_t *spec,
                             wg_error_t *error)
{
    const char *id = NULL;
    if (!wg_yaml_peek(yaml, "path"))
        WG_TRY(wg_yaml_text(yaml, "id", &id, error));
    if (!id) {
        WG_TRY(wg_yaml_require(yaml, "path", error));
        return wg_deployment_read_path(deployment, yaml, "path", &spec->path, error);
    }
    size_t size = sizeof BY_ID + strlen(id) + 2;
    char *pattern = wg_arena_alloc(&deployment->arena, size);
    snprintf(pattern, size, BY_ID "*%s*", id);
    spec->path = pattern;
    return WG_OK;
}

static wg_status_t read_tty(wg_deployment_t *deployment, wg_yaml_t *yaml, wg_link_spec_t *spec,
                            wg_error_t *error)
{
    static const char *const PARITIES[] = {"none", "even", "odd", NULL};
    int parity = 0;
    spec->baud = spec->class == WG_LINK_USB_CDC ? 115200 : 9600;
    spec->data_bits = 8;
    spec->stop_bits = 1;
    WG_TRY(read_port(deployment, yaml, spec, error));
    WG_TRY(wg_yaml_u32(yaml, "baud", 50, 20000000, &spec->baud, error));
    WG_TRY(wg_yaml_u32(yaml, "data_bits", 5, 8, &spec->data_bits, error));
    WG_TRY(wg_yaml_u32(yaml, "stop_bits", 1, 2, &spec->stop_bits, error));
    WG_TRY(wg_yaml_enum(yaml, "parity", PARITIES, &parity, error));
    spec->parity = parity;
    return wg_yaml_bool(yaml, "rts_cts", &spec->hardware_flow, error);
}

static wg_status_t read_radio(wg_deployment_t *deployment, wg_yaml_t *yaml, wg_link_spec_t *spec,
                              wg_error_t *error)
{
    spec->mtu = 64;
    spec->bitrate = 1200;
    spec->duty = 1;
    WG_TRY(read_tty(deployment, yaml, spec, error));
    WG_TRY(wg_yaml_u32(yaml, "mtu", WG_ARQ_MIN_MTU, 1024, &spec->mtu, error));
    WG_TRY(wg_yaml_u32(yaml, "bitrate", 50, 20000000, &spec->bitrate, error));
    WG_TRY(wg_yaml_number(yaml, "airtime", &spec->duty, error));
    if (spec->duty < 0.0001 || spec->duty > 1)
        return wg_yaml_fail(wg_yaml_peek(yaml, "airtime"), error,
                            "'airtime' is a share from 0.0001 to 1; write 0.01 for 1%%");
    return WG_OK;
}

static wg_status_t read_addresses(wg_yaml_t *yaml, wg_link_spec_t *spec, wg_error_t *error)
{
    WG_TRY(wg_deployment_read_address(yaml, "listen", spec->listen, error));
    if (!*spec->listen)
        WG_TRY(wg_yaml_require(yaml, "connect", error));
    WG_TRY(wg_deployment_read_address(yaml, "connect", spec->remote, error));
    if (spec->class == WG_LINK_TCP && *spec->listen && *spec->remote)
        return wg_yaml_fail_key(yaml, error, "'tcp' takes 'connect' or 'listen', not both");
    spec->mtu = 1200;
    return spec->class == WG_LINK_UDP
               ? wg_yaml_u32(yaml, "mtu", WG_ARQ_MIN_MTU, 65507, &spec->mtu, error)
               : WG_OK;
}

static wg_status_t read_dtls(wg_deployment_t *deployment, wg_yaml_t *udp, wg_link_spec_t *spec,
                             wg_error_t *error)
{
    enum { RECORD_MAX_BYTES = 16384 };
    wg_yaml_t *dtls = wg_yaml_get(udp, "dtls");
    if (!dtls)
        return WG_OK;
    if (*spec->listen && *spec->remote)
        return wg_yaml_fail_key(dtls, error,
                                "with 'dtls', one end has 'listen' and the other 'connect'");
    if (spec->mtu > RECORD_MAX_BYTES)
        return wg_yaml_fail_key(dtls, error, "with 'dtls', 'mtu' is at most %d", RECORD_MAX_BYTES);
    char *identity = wg_arena_alloc(&deployment->arena, WG_NAME_SIZE);
    spec->dtls_identity = identity;
    WG_TRY(wg_yaml_require(dtls, "key_file", error));
    WG_TRY(wg_yaml_require(dtls, "identity", error));
    WG_TRY(wg_yaml_name(dtls, "identity", identity, error));
    return wg_deployment_read_path(deployment, dtls, "key_file", &spec->dtls_key_file, error);
}

/* `shape` has an x for each hexadecimal digit. */
static bool has_shape(const char *text, const char *shape)
{
    for (; *shape; shape++, text++) {
        if (*shape == 'x' ? !isxdigit((uint8_t)*text) : *text != *shape)
            return false;
    }
    return !*text;
}

static wg_status_t read_uuid(wg_deployment_t *deployment, wg_yaml_t *yaml, const char *key,
                             const char **uuid, wg_error_t *error)
{
    WG_TRY(wg_yaml_text(yaml, key, uuid, error));
    if (!*uuid || has_shape(*uuid, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"))
        return WG_OK;
    if (!has_shape(*uuid, "xxxx"))
        return wg_yaml_fail(wg_yaml_peek(yaml, key), error,
                            "'%s' takes a whole UUID, or a short one such as 2a37", key);
    char whole[40];
    snprintf(whole, sizeof whole, "0000%s-0000-1000-8000-00805f9b34fb", *uuid);
    *uuid = wg_arena_copy(&deployment->arena, whole, strlen(whole));
    return WG_OK;
}

static wg_status_t read_ble(wg_deployment_t *deployment, wg_yaml_t *yaml, wg_link_spec_t *spec,
                            wg_error_t *error)
{
    WG_TRY(wg_yaml_require(yaml, "address", error));
    WG_TRY(wg_yaml_text(yaml, "address", &spec->address, error));
    if (!has_shape(spec->address, "xx:xx:xx:xx:xx:xx"))
        return wg_yaml_fail(wg_yaml_peek(yaml, "address"), error,
                            "'address' takes the form \"C4:7C:8D:6A:3E:01\"");
    if (!wg_yaml_peek(yaml, "notify")) {
        spec->notify_uuid = UART_NOTIFY;
        spec->write_uuid = UART_WRITE;
    }
    WG_TRY(read_uuid(deployment, yaml, "notify", &spec->notify_uuid, error));
    WG_TRY(read_uuid(deployment, yaml, "write", &spec->write_uuid, error));
    spec->mtu = 20;
    return wg_yaml_u32(yaml, "mtu", 20, 512, &spec->mtu, error);
}

static wg_status_t read_class(wg_deployment_t *deployment, wg_yaml_t *yaml, wg_link_spec_t *spec,
                              wg_error_t *error)
{
    spec->mtu = 128;
    switch (spec->class) {
    case WG_LINK_IN_PROCESS:
        WG_TRY(wg_yaml_require(yaml, "channel", error));
        return wg_yaml_text(yaml, "channel", &spec->path, error);
    case WG_LINK_SHARED_MEMORY:
        WG_TRY(wg_yaml_require(yaml, "path", error));
        return wg_deployment_read_path(deployment, yaml, "path", &spec->path, error);
    case WG_LINK_BLE:
        return read_ble(deployment, yaml, spec, error);
    case WG_LINK_RADIO:
        return read_radio(deployment, yaml, spec, error);
    case WG_LINK_TCP:
        return read_addresses(yaml, spec, error);
    case WG_LINK_UDP:
        WG_TRY(read_addresses(yaml, spec, error));
        return read_dtls(deployment, yaml, spec, error);
    default:
        return read_tty(deployment, yaml, spec, error);
    }
}

static wg_status_t find_class(wg_yaml_t *yaml, wg_link_spec_t *spec, wg_yaml_t **found,
                              wg_error_t *error)
{
    for (wg_link_class_t class = 0; class < WG_LINK_CLASSES; class ++) {
        wg_yaml_t *settings = wg_yaml_get(yaml, wg_link_class_names[class]);
        if (settings && *found)
            return wg_yaml_fail_key(settings, error, "'%s' has one link; keep '%s' or '%s'",
                                    yaml->key, (*found)->key, settings->key);
        if (settings) {
            *found = settings;
            spec->class = class;
        }
    }
    if (*found)
        return WG_OK;
    return wg_yaml_fail_key(
        yaml, error,
        "'%s' needs a link: serial, usb_cdc, tcp, udp, radio, ble, shared_memory or in_process",
        yaml->key);
}

wg_status_t wg_link_read(wg_deployment_t *deployment, wg_yaml_t *yaml, wg_link_protocol_t protocol,
                         wg_link_spec_t *spec, wg_link_plan_t *plan, wg_error_t *error)
{
    wg_yaml_t *settings = NULL, *needs = NULL;
    WG_TRY(find_class(yaml, spec, &settings, error));
    WG_TRY(read_class(deployment, settings, spec, error));
    WG_TRY(wg_yaml_list(yaml, "needs", &needs, error));
    WG_YAML_EACH (need, needs) {
        int bit = 0;
        WG_TRY(wg_yaml_enum(need, NULL, wg_link_capability_names, &bit, error));
        spec->needs |= 1u << bit;
    }
    if (protocol != WG_PROTOCOL_PLAIN) {
        spec->timeout_ns = spec->class == WG_LINK_RADIO ? WG_SECONDS(120) : WG_SECONDS(20);
        WG_TRY(wg_yaml_duration(yaml, "timeout", &spec->timeout_ns, error));
        if (spec->timeout_ns < WG_SECONDS(1) || spec->timeout_ns > WG_SECONDS(86400))
            return wg_yaml_fail(wg_yaml_peek(yaml, "timeout"), error,
                                "'timeout' runs from 1s to 1d");
    }
    return wg_yaml_locate(needs ? needs : settings, wg_link_plan(spec, protocol, plan, error),
                          error);
}
