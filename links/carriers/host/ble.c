/* A GATT client of BlueZ: notifications of one characteristic in, writes to another out. */
#include "links/carriers/host/carriers.h"

#ifndef WG_BLE

wg_status_t wg_ble_open(wg_host_opener_t *opener, const wg_opening_t *opening, wg_carrier_t **out,
                        wg_error_t *error)
{
    (void)opener;
    (void)opening;
    (void)out;
    return wg_fail(error, WG_UNSUPPORTED, "this build has no BLE");
}

#else

#include <poll.h>
#include <strings.h>
#include <systemd/sd-bus.h>

#include "core/base/text.h"

#define BLUEZ "org.bluez"
#define ADAPTER "org.bluez.Adapter1"
#define DEVICE "org.bluez.Device1"
#define CHARACTERISTIC "org.bluez.GattCharacteristic1"
#define LOOK_AGAIN_NS WG_MS(250)
#define PATIENCE_NS WG_SECONDS(30)

enum { PATH_SIZE = 128, SEND_MAX_BYTES = 4096 };

typedef struct {
    wg_carrier_t carrier;
    const wg_link_spec_t *spec;
    bool probe;
    sd_bus *bus;
    wg_watch_t watch;
    wg_task_t process, look, deadline;
    enum { FINDING, CONNECTING, RESOLVING, SUBSCRIBING, OPEN, ENDED } phase;
    char adapter[PATH_SIZE], device[PATH_SIZE], notify[PATH_SIZE], write[PATH_SIZE];
    bool discovering, refused;
    wg_buffer_t unsent; /* Its first piece is being written. */
} ble_t;

static void end(ble_t *ble, wg_carrier_event_t event, const char *reason)
{
    if (ble->phase == ENDED)
        return;
    ble->phase = ENDED;
    wg_carrier_tell(&ble->carrier, event, reason);
}

/* Ends the carrier if `reply` is an error. */
static bool succeeded(ble_t *ble, sd_bus_message *reply)
{
    const sd_bus_error *error = sd_bus_message_get_error(reply);
    if (error && !sd_bus_error_has_name(error, "org.bluez.Error.AlreadyConnected")) {
        wg_error_t cause;
        wg_fail(&cause, WG_IO, "BlueZ: %s", error->message ? error->message : error->name);
        end(ble, WG_CARRIER_FAILED, cause.message);
    }
    return ble->phase != ENDED;
}

static void call(ble_t *ble, const char *path, const char *interface, const char *method,
                 sd_bus_message_handler_t replied)
{
    sd_bus_call_method_async(ble->bus, NULL, BLUEZ, path, interface, method, replied, ble, NULL);
    wg_task_soon(&ble->process);
}

/* Leaves `message` inside the value of `name`, in the a{sv} that it is at; false if absent. */
static bool enter_property(sd_bus_message *message, const char *name, const char *type)
{
    if (sd_bus_message_enter_container(message, 'a', "{sv}") <= 0)
        return false;
    for (const char *key; sd_bus_message_enter_container(message, 'e', "sv") > 0;) {
        if (sd_bus_message_read(message, "s", &key) > 0 && strcmp(key, name) == 0)
            return sd_bus_message_enter_container(message, 'v', type) > 0;
        if (sd_bus_message_skip(message, "v") < 0 || sd_bus_message_exit_container(message) < 0)
            return false;
    }
    return false;
}

/* Reads a whole a{sv}, and returns the text of `name` in it, or "". */
static const char *read_text_property(sd_bus_message *message, const char *name)
{
    const char *key, *text = "";
    sd_bus_message_enter_container(message, 'a', "{sv}");
    while (sd_bus_message_enter_container(message, 'e', "sv") > 0 &&
           sd_bus_message_read(message, "s", &key) > 0) {
        if (strcmp(key, name) != 0 || sd_bus_message_read(message, "v", "s", &text) < 0)
            sd_bus_message_skip(message, "v");
        sd_bus_message_exit_container(message);
    }
    sd_bus_message_exit_container(message);
    return text;
}

static void note_interface(ble_t *ble, const char *path, const char *interface,
                           sd_bus_message *message)
{
    bool is_device = strcmp(interface, DEVICE) == 0;
    const char *id = read_text_property(message, is_device ? "Address" : "UUID");
    size_t length = strlen(ble->device);
    if (strcmp(interface, ADAPTER) == 0 && !*ble->adapter)
        WG_SET_TEXT(ble->adapter, path);
    if (is_device && !length && strcasecmp(id, ble->spec->address) == 0)
        WG_SET_TEXT(ble->device, path);
    if (strcmp(interface, CHARACTERISTIC) != 0 || ble->phase != RESOLVING ||
        strncmp(path, ble->device, length) != 0 || path[length] != '/')
        return;
    if (strcasecmp(id, ble->spec->notify_uuid) == 0)
        WG_SET_TEXT(ble->notify, path);
    if (ble->spec->write_uuid && strcasecmp(id, ble->spec->write_uuid) == 0)
        WG_SET_TEXT(ble->write, path);
}

static void note_objects(ble_t *ble, sd_bus_message *message)
{
    const char *path, *interface;
    sd_bus_message_enter_container(message, 'a', "{oa{sa{sv}}}");
    while (sd_bus_message_enter_container(message, 'e', "oa{sa{sv}}") > 0 &&
           sd_bus_message_read(message, "o", &path) > 0) {
        sd_bus_message_enter_container(message, 'a', "{sa{sv}}");
        while (sd_bus_message_enter_container(message, 'e', "sa{sv}") > 0 &&
               sd_bus_message_read(message, "s", &interface) > 0) {
            note_interface(ble, path, interface, message);
            sd_bus_message_exit_container(message);
        }
        sd_bus_message_exit_container(message);
        sd_bus_message_exit_container(message);
    }
}

static void become_open(ble_t *ble)
{
    if (ble->phase != SUBSCRIBING)
        return;
    ble->phase = OPEN;
    wg_task_cancel(&ble->deadline);
    wg_carrier_tell(&ble->carrier, WG_CARRIER_OPENED, NULL);
}

static int on_subscribed(sd_bus_message *reply, void *context, sd_bus_error *unused)
{
    (void)unused;
    if (succeeded(context, reply))
        become_open(context);
    return 0;
}

static int on_connected(sd_bus_message *reply, void *context, sd_bus_error *unused)
{
    (void)unused;
    ble_t *ble = context;
    if (succeeded(ble, reply)) {
        ble->phase = RESOLVING;
        wg_task_soon(&ble->look);
    }
    return 0;
}

static int on_objects(sd_bus_message *reply, void *context, sd_bus_error *unused)
{
    (void)unused;
    ble_t *ble = context;
    if (!succeeded(ble, reply))
        return 0;
    note_objects(ble, reply);
    bool found = ble->phase == FINDING && *ble->device;
    if (ble->phase == FINDING && *ble->adapter && ble->discovering == found) {
        ble->discovering = !found;
        call(ble, ble->adapter, ADAPTER, found ? "StopDiscovery" : "StartDiscovery", NULL);
    }
    if (found && ble->probe) {
        ble->phase = SUBSCRIBING;
        become_open(ble);
    } else if (found) {
        ble->phase = CONNECTING;
        call(ble, ble->device, DEVICE, "Connect", on_connected);
    } else if (*ble->notify && (*ble->write || !ble->spec->write_uuid)) {
        ble->phase = SUBSCRIBING;
        call(ble, ble->notify, CHARACTERISTIC, "StartNotify", on_subscribed);
    } else {
        wg_task_after(&ble->look, LOOK_AGAIN_NS);
    }
    return 0;
}

static void on_look(void *context)
{
    call(context, "/", "org.freedesktop.DBus.ObjectManager", "GetManagedObjects", on_objects);
}

static void on_deadline(void *context)
{
    ble_t *ble = context;
    if (ble->phase == FINDING)
        end(ble, WG_CARRIER_ABSENT,
            *ble->adapter ? "it is not in range" : "there is no Bluetooth adapter");
    else
        end(ble, WG_CARRIER_FAILED,
            ble->phase == RESOLVING ? "it has no characteristic of that UUID"
                                    : "it does not answer");
}

static int on_properties(sd_bus_message *signal, void *context, sd_bus_error *unused)
{
    (void)unused;
    ble_t *ble = context;
    const char *path = sd_bus_message_get_path(signal);
    if (ble->phase < RESOLVING || ble->phase == ENDED || sd_bus_message_skip(signal, "s") < 0)
        return 0;
    const void *data;
    size_t size;
    int connected = 1;
    if (strcmp(path, ble->notify) == 0 && enter_property(signal, "Value", "ay") &&
        sd_bus_message_read_array(signal, 'y', &data, &size) >= 0) {
        become_open(ble); /* A notification may overtake the reply to StartNotify. */
        ble->carrier.events->received(ble->carrier.context, wg_bytes(data, size));
    } else if (strcmp(path, ble->device) == 0 && enter_property(signal, "Connected", "b") &&
               sd_bus_message_read(signal, "b", &connected) > 0 && !connected) {
        end(ble, WG_CARRIER_FAILED, "it disconnected");
    }
    return 0;
}

static int on_bluez_changed(sd_bus_message *signal, void *context, sd_bus_error *unused)
{
    (void)unused;
    const char *name, *before, *after;
    if (sd_bus_message_read(signal, "sss", &name, &before, &after) > 0 && *before)
        end(context, WG_CARRIER_FAILED, "BlueZ has stopped");
    return 0;
}

static int on_written(sd_bus_message *reply, void *context, sd_bus_error *unused);

static void write_piece(ble_t *ble)
{
    sd_bus_message *message = NULL;
    if (sd_bus_message_new_method_call(ble->bus, &message, BLUEZ, ble->write, CHARACTERISTIC,
                                       "WriteValue") >= 0 &&
        sd_bus_message_append_array(message, 'y', ble->unsent.data,
                                    WG_MIN(ble->unsent.size, ble->spec->mtu)) >= 0 &&
        sd_bus_message_append(message, "a{sv}", 0) >= 0)
        sd_bus_call_async(ble->bus, NULL, message, on_written, ble, 0);
    sd_bus_message_unref(message);
    wg_task_soon(&ble->process);
}

static int on_written(sd_bus_message *reply, void *context, sd_bus_error *unused)
{
    (void)unused;
    ble_t *ble = context;
    if (!succeeded(ble, reply))
        return 0;
    wg_buffer_consume(&ble->unsent, WG_MIN(ble->unsent.size, ble->spec->mtu));
    if (ble->unsent.size) {
        write_piece(ble);
    } else if (ble->refused) {
        ble->refused = false;
        wg_carrier_tell(&ble->carrier, WG_CARRIER_WRITABLE, NULL);
    }
    return 0;
}

static bool send_bytes(wg_carrier_t *carrier, wg_bytes_t bytes)
{
    ble_t *ble = (ble_t *)carrier;
    if (ble->phase != OPEN || !*ble->write || ble->unsent.size) {
        ble->refused = true;
        return false;
    }
    wg_buffer_append(&ble->unsent, bytes.data, bytes.size);
    if (bytes.size)
        write_piece(ble);
    return true;
}

static void on_process(void *context)
{
    ble_t *ble = context;
    int result = sd_bus_process(ble->bus, NULL);
    if (result < 0) {
        wg_watch_stop(&ble->watch);
        end(ble, WG_CARRIER_FAILED, "the system bus has gone");
        return;
    }
    uint64_t due_us = UINT64_MAX;
    sd_bus_get_timeout(ble->bus, &due_us);
    wg_task_at(&ble->process, due_us == UINT64_MAX ? WG_NEVER : WG_US(due_us));
    if (result > 0)
        wg_task_soon(&ble->process);
    int events = sd_bus_get_events(ble->bus);
    wg_watch_change(&ble->watch, WG_READABLE | (events > 0 && events & POLLOUT ? WG_WRITABLE : 0));
}

static void on_ready(void *context, unsigned events)
{
    (void)events;
    on_process(context);
}

static void destroy(wg_carrier_t *carrier)
{
    ble_t *ble = (ble_t *)carrier;
    if (*ble->device && !ble->probe)
        call(ble, ble->device, DEVICE, "Disconnect", NULL);
    wg_watch_stop(&ble->watch);
    sd_bus_close(ble->bus);
    sd_bus_unref(ble->bus);
    wg_task_cancel(&ble->process);
    wg_task_cancel(&ble->look);
    wg_task_cancel(&ble->deadline);
    wg_buffer_free(&ble->unsent);
    free(ble);
}

wg_status_t wg_ble_open(wg_host_opener_t *opener, const wg_opening_t *opening, wg_carrier_t **out,
                        wg_error_t *error)
{
    static const wg_carrier_ops_t OPS = {.send = send_bytes, .destroy = destroy};
    sd_bus *bus;
    int result = sd_bus_open_system(&bus);
    if (result < 0)
        return wg_fail(error, WG_IO, "cannot reach the system bus: %s", strerror(-result));
    ble_t *ble = WG_NEW(ble_t);
    *ble = (ble_t){.carrier = {.ops = &OPS, .mtu = SEND_MAX_BYTES},
                   .spec = opening->spec,
                   .probe = opening->probe,
                   .bus = bus};
    wg_loop_t *loop = &opener->poller->loop;
    wg_task_init(&ble->process, loop, on_process, ble);
    wg_task_init(&ble->look, loop, on_look, ble);
    wg_task_init(&ble->deadline, loop, on_deadline, ble);
    sd_bus_match_signal_async(bus, NULL, BLUEZ, NULL, "org.freedesktop.DBus.Properties",
                              "PropertiesChanged", on_properties, NULL, ble);
    sd_bus_add_match_async(
        bus, NULL, "sender='org.freedesktop.DBus',member='NameOwnerChanged',arg0='" BLUEZ "'",
        on_bluez_changed, NULL, ble);
    wg_watch_start(&ble->watch, opener->poller, sd_bus_get_fd(bus), WG_READABLE, on_ready, ble);
    wg_task_soon(&ble->look);
    wg_task_after(&ble->deadline, PATIENCE_NS);
    *out = &ble->carrier;
    return WG_OK;
}

#endif
