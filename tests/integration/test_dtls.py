"""UDP devices under DTLS, against OpenSSL."""

import socket

from devices import await_state
from harness import until

KEY = "00112233445566778899aabbccddeeff"
ROUTE = "read.raw.buoy.wave.height"
FILE = f"""
nodes: {{a: {{}}}}
devices:
  buoy:
    udp: {{listen: "127.0.0.1:1", dtls: {{key_file: buoy.key, identity: buoy}}}}
    needs: [encrypted, authenticated]
routes:
  {ROUTE}: {{from: {{device: buoy}}, retain: true}}
"""


def buoy(mesh, key, input=None):
    return mesh.start(["openssl", "s_client", "-dtls1_2", "-quiet",
                       "-cipher", "PSK-AES128-CCM8:@SECLEVEL=0", "-psk", key,
                       "-psk_identity", "buoy", "-connect", f"127.0.0.1:{mesh.port(1)}"], input)


def test_only_a_device_with_the_key_is_heard(mesh):
    mesh.deploy(FILE)
    (mesh.folder / "buoy.key").touch(0o600)
    (mesh.folder / "buoy.key").write_text(KEY + "\n")
    a = mesh.node("a")
    reader = a.spawn("sub", ROUTE, "--from", "start")
    await_state(a, "buoy", "connecting")  # Its port is open.

    forger = buoy(mesh, KEY[::-1], "forged\n")
    until(lambda: "handshake failed" in a.log)
    forger.kill()
    device = buoy(mesh, KEY)
    device.send("first\n")
    until(lambda: reader.lines)
    with socket.socket(type=socket.SOCK_DGRAM) as stranger:
        stranger.sendto(b"plain\n", ("127.0.0.1", mesh.port(1)))
    device.send("second\n")
    until(lambda: len(reader.lines) > 1)
    assert reader.lines == ["first", "second"]


def test_a_link_that_needs_encryption_must_have_it(mesh):
    file = mesh.deploy(FILE.replace(", dtls: {key_file: buoy.key, identity: buoy}", ""))
    assert "give it 'dtls'" in mesh.run("check", file, status=2).err
