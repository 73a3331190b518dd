"""One contract, for every link class."""

import struct

import pytest

import far_ends
from devices import await_rows, await_state, follow
from harness import until

READING, COMMAND = "read.raw.pump.motor.count", "write.raw.pump.motor.label"
EVENTS = "read.internal.device.pump.lifecycle.event"


def deploy(mesh, end, source='schema: {n: u32}, from: {device: pump, match: "N,{n}"}'):
    return mesh.deploy(f"""
nodes: {{a: {{}}}}
devices:
  pump: {{{end.link}, retry: {{mode: fixed_backoff, backoff: 50ms}}}}
{end.more.get("devices", "")}
routes:
  {READING}: {{{source}}}
{end.more.get("routes", "")}
writes:
  {COMMAND}: {{schema: {{text: string}}, retry: none, expires: 10m,
    to: {{device: pump, send: "LABEL,{{text}}\\n", ack: OK}}}}
{end.more.get("writes", "")}
""")


@pytest.mark.parametrize("kind", far_ends.ALL, ids=lambda kind: kind.__name__)
def test_readings_commands_and_a_return(mesh, kind):
    end = kind(mesh)
    assert f"bound directly: {end.capabilities}\n" in mesh.run("check", deploy(mesh, end)).out
    node = mesh.node("a", start=False).start(env=end.env)
    readings, events = follow(node, READING), follow(node, EVENTS)
    await_rows(events, 1)
    end.attach(node)
    await_state(node, "pump", "connected")

    for first in range(0, 20, 5):
        end.send(b"noise\r\n" + b"".join(b"N,%d\r\n" % n for n in range(first, first + 5)))
    assert await_rows(readings, 20) == [{"n": n} for n in range(20)]

    text, heard = "longer than one packet of BLE \u06c0", bytearray()  # Its UTF-8 holds a FESC.
    writer = node.spawn("write", COMMAND, f"text={text}", "--wait")
    until(lambda: heard.extend(end.receive()) or heard.endswith(b"\n"), "the command")
    assert heard.decode() == f"LABEL,{text}\n"
    end.send(b"OK\n")
    writer.wait()

    end.detach()
    if end.notices_loss:
        until(lambda: "disconnected" in [row["state"] for row in events.rows][2:], "the loss")
    end.attach(node)
    await_state(node, "pump", "connected")
    end.send(b"N,20\n")
    assert await_rows(readings, 21) == [{"n": n} for n in range(21)]
    assert ("gap" in readings.err) == end.notices_loss
    end.close()


def test_shared_memory_carries_large_frames_and_survives_a_bad_peer(mesh):
    end = far_ends.SharedMemory(mesh)
    mesh.deploy(f"nodes: {{a: {{}}}}\ndevices: {{pump: {{{end.link}}}}}\n"
                f"routes: {{{READING}: {{from: {{device: pump, format: frames}}, retain: true}}}}")
    node = mesh.node("a")
    events = follow(node, EVENTS)
    await_state(node, "pump", "connecting")

    def faults():
        return sum("broke the protocol" in row["reason"] for row in events.rows)

    end.attach(node, seals=0)
    until(lambda: faults() == 1, "an unsealed ring to be refused")
    end.detach()
    end.attach(node)
    end.socket.send(struct.pack("III", end.FRAME, end.SIZE - 1, 2))
    until(lambda: faults() == 2, "a frame outside the ring to be refused")
    end.detach()

    node.kill()  # It leaves its socket behind.
    node.start()
    await_state(node, "pump", "connecting")
    frames = [bytes([65 + n]) * (1 << 20) for n in range(3)]
    node.freeze()
    end.attach(node)
    for frame in frames:
        end.send(frame)
    end.own.close()
    end.detach()  # The sender has gone before the node reads a byte.
    node.thaw()
    assert node.run("sub", READING, "--from", "start", "--count", 3).data.split() == frames
