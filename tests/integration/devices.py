"""What the tests of devices and writes share."""

from harness import until


def lifecycle(device):
    return f"write.raw.device.{device}.lifecycle"


def shadow(node, route):
    rows = node.rows("shadow", route, status=None)
    return rows[0] if rows else {}


def state_of(node, device):
    return (shadow(node, lifecycle(device)).get("reported") or {}).get("state")


def await_state(node, device, *states):
    until(lambda: state_of(node, device) in states, f"{device} to be {states}")


def follow(node, route, *more):
    """Subscribes from the oldest record that the route still has."""
    return node.spawn("sub", route, "--format", "jsonl", "--from", "start", *more)


def await_rows(process, count):
    until(lambda: len(process.lines) >= count, f"{count} rows from {process.argv}")
    return process.rows


def nmea(body):
    checksum = 0
    for byte in body.encode():
        checksum ^= byte
    return f"${body}*{checksum:02X}"
