"""BlueZ with one UART device, which appears once discovery starts, on the bus in argv[1].

Each line of input is a command: `notify HEX` or `disconnect`. Each line of output is `ready`,
`subscribed` or `wrote HEX`."""

import os
import sys

import dbus
import dbus.lowlevel
import dbus.service
from dbus.mainloop.glib import DBusGMainLoop
from gi.repository import GLib

ADAPTER = "/org/bluez/hci0"
DEVICE = ADAPTER + "/dev_C4_7C_8D_6A_3E_01"
NOTIFY, WRITE = DEVICE + "/service0c/char0d", DEVICE + "/service0c/char10"
GATT = "org.bluez.GattCharacteristic1"


class Bluez(dbus.service.FallbackObject):
    discovered = connected = False

    @dbus.service.method("org.freedesktop.DBus.ObjectManager", out_signature="a{oa{sa{sv}}}")
    def GetManagedObjects(self):
        other = ADAPTER + "/dev_00_00_00_00_00_01"
        objects = {ADAPTER: {"org.bluez.Adapter1": {"Powered": True}},
                   other: {"org.bluez.Device1": {"Address": "00:00:00:00:00:01"}},
                   other + "/s/c": {GATT: {"UUID": "6e400003-b5a3-f393-e0a9-e50e24dcca9e"}}}
        if self.discovered:
            objects[DEVICE] = {"org.bluez.Device1": {"Connected": self.connected,
                                                     "Address": "C4:7C:8D:6A:3E:01"}}
        if self.connected:
            objects[NOTIFY] = {GATT: {"UUID": "6e400003-b5a3-f393-e0a9-e50e24dcca9e"}}
            objects[WRITE] = {GATT: {"UUID": "6e400002-b5a3-f393-e0a9-e50e24dcca9e"}}
        return objects

    @dbus.service.method("org.bluez.Adapter1")
    def StartDiscovery(self):
        self.discovered = True

    @dbus.service.method("org.bluez.Adapter1")
    def StopDiscovery(self):
        pass

    @dbus.service.method("org.bluez.Device1", path_keyword="path")
    def Connect(self, path):
        assert path == DEVICE
        self.connected = True

    @dbus.service.method("org.bluez.Device1")
    def Disconnect(self):
        self.connected = False

    @dbus.service.method(GATT, path_keyword="path")
    def StartNotify(self, path):
        assert path == NOTIFY
        print("subscribed", flush=True)

    @dbus.service.method(GATT, in_signature="aya{sv}", path_keyword="path", byte_arrays=True)
    def WriteValue(self, value, options, path):
        assert path == WRITE and len(value) <= 20
        print("wrote", value.hex(), flush=True)

    def announce(self, path, interface, changed):
        signal = dbus.lowlevel.SignalMessage(path, "org.freedesktop.DBus.Properties",
                                             "PropertiesChanged")
        signal.append(interface, changed, [], signature="sa{sv}as")
        self.connection.send_message(signal)

    def obey(self, word, data=""):
        if word == "notify":
            self.announce(NOTIFY, GATT, {"Value": dbus.ByteArray(bytes.fromhex(data))})
        else:
            self.connected = False
            self.announce(DEVICE, "org.bluez.Device1", {"RSSI": -90, "Connected": False})


def main():
    bus = dbus.bus.BusConnection(sys.argv[1], mainloop=DBusGMainLoop())
    bluez, rest = Bluez(bus, "/"), [b""]
    bus.request_name("org.bluez")

    def read(fd, condition):
        data = os.read(fd, 65536)
        *lines, rest[0] = (rest[0] + data).split(b"\n")
        for line in lines:
            bluez.obey(*line.decode().split())
        return bool(data)

    GLib.io_add_watch(0, GLib.PRIORITY_DEFAULT, GLib.IO_IN | GLib.IO_HUP, read)
    print("ready", flush=True)
    GLib.MainLoop().run()


if __name__ == "__main__":
    main()
