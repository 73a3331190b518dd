"""Writes the first inputs of each fuzz target: seeds.py FOLDER, with the stubs on PYTHONPATH.

What has broken a target before is in found/TARGET.txt: a line of hexadecimal each."""

import base64
import ctypes
import struct
import sys
from pathlib import Path
from typing import Any, Iterator

from wiregraph.v1 import gossip_pb2 as gossip, link_pb2 as link

HERE = Path(__file__).resolve().parent
KEPT, TYPED, LAZY, FAR = (f"read.{name}.meta.v1" for name in (
    "raw.a.a.kept", "raw.a.a.typed", "bulk.a.a.lazy", "raw.a.a.far"))
ALL_TYPES = bytes.fromhex("0801 1003 1805 2007 2809 350000c03f 39000000000000f83f 42026869 4a0100")


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def pieces(*parts: Any) -> bytes:
    encoded = [part if isinstance(part, bytes) else part.SerializeToString() for part in parts]
    return b"".join(varint(len(part)) + part for part in encoded)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + pieces(value)


def batch(payload: bytes, **head: Any) -> Any:
    columns = link.Columns(
        payloads=payload * 2, logical_steps_ns=[5, 10**9], taints=[0, 2], key_sizes=[1, 0],
        keys=b"k", extra_sizes=[0, 2], extras=b"\x08\x01", sources=[1, 2], lineage=[0, 1, 0, 2])
    origin = link.Origin(producer="p", kind=7, incarnation=9, clock=3, utc_offset_ns=1)
    return link.Batch(count=2, origin=origin, columns=columns.SerializeToString(), **head)


def member(name: str, **more: Any) -> Any:
    return gossip.GossipMember(**{"name": name, "address": f"{name}:1", "boot": 5, **more})


def conversations() -> Iterator[list[dict[str, Any]]]:
    credit = link.Credit(stream=2, records=99, bytes=9999, stored_epoch=1, stored_offset=1)
    declaration = field(1, field(1, b"read.raw.a.a.new.meta.v1"))
    for start, route in enumerate([KEPT, TYPED, LAZY, FAR, "read.raw.a.a.new.meta.v1"]):
        yield [{"publish": link.Publish(stream=1, route=route, declaration=declaration)},
               {"batch": batch(b"\x09" + struct.pack("<d", 1.5) + b"\x12\x01k", stream=1)},
               {"subscribe": link.Subscribe(stream=2, route=route, start=start, epoch=1, offset=1)},
               {"credit": credit}, {"watermark": link.Watermark(stream=1, logical_ns=10**10)},
               {"batch": link.Batch(stream=1, count=1, gap=link.Gap(cause=5, missing=2))},
               {"close": link.Close(stream=1)}]
    claims = gossip.GossipClaims(node="b", version=1, claims=[{"route": FAR, "copies": ["a"]}])
    calls = [("query", field(kind, field(1, KEPT.encode()))) for kind in range(10, 26, 3)] + [
        ("gossip.sync", gossip.GossipSync(members=[member("b")]).SerializeToString()),
        ("gossip.catalog", gossip.GossipCatalog(sender=member("b", catalog=1), held=[claims],
                                                wanted=[{"node": "a"}]).SerializeToString())]
    calls += [(service, field(1, name) + field(2, 1) + field(3, b"x")) for service, name in [
        ("mailbox.take", b"box"), ("raft", b"kv"), ("state", TYPED.encode()), ("forget", b"b"),
        ("ephemeral", b"s"), ("query.part", b"{}"), ("relay.wait", b""),
        ("payload.open", LAZY.encode()), ("payload.serve", LAZY.encode())]]
    for service, body in calls:
        yield [{"call": link.Call(id=1, service=service, body=body)}]


def frames() -> Iterator[bytes]:
    for index, conversation in enumerate(conversations()):
        node = "b" if index % 2 or "gossip" in str(conversation) else ""
        hello = link.Hello(protocol=1, oldest_protocol=1, node=node, lane=2 if node else 0)
        yield b"\0" + pieces(*(link.Frame(**body) for body in [{"hello": hello}, *conversation]))
    yield b"\0" + pieces(link.Frame(tunnel=link.Tunnel(node="b")), b"through")


def stores() -> Iterator[bytes]:
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype = ctypes.c_uint64
    route = xxh3(KEPT.encode(), ctypes.c_size_t(len(KEPT)))
    log = b"l" + struct.pack(">Q", route)
    span = b"\x39" + struct.pack("<Q", 7) + field(8, 0) + field(9, 4)
    chunks = [part for first in (0, 2) for part in (
        b"c" + struct.pack(">5Q", route, 7, first + 2, first, 2**63 + first),
        pieces(batch(b"ab", epoch=7, offset_step=first)))]
    rest = [b"j" + struct.pack(">Q", 1),
            struct.pack("<Q", route) + pieces(batch(b"cd", epoch=7, offset_step=4)),
            log + b"e", field(1, 0) + field(2, 1) + field(3, 9),
            log + b"s" + struct.pack(">Q", 9), field(1, 4) + field(2, 1)]
    head = [log + b"a", field(1, KEPT.encode()) + field(5, 300) + field(6, 0) + span]
    yield pieces(b"f", b"\1\5", *head, *chunks, *rest)
    yield pieces(b"d", b"", *chunks, *rest)


def seeds() -> dict[str, list[bytes]]:
    csv = 'b,i,l,u,w,f,d,s,y\r\ntrue,-1,2,3,4,0.5,"1e3","a ""b""",AA==\r\n'
    jsonl = '{"b":true,"i":-1,"l":2,"u":3,"w":4,"f":0.5,"d":1e3,"s":"\\u00e9","y":"AA=="}\n[{}]\n'
    share = b"|".join(map(base64.b64encode, [
        bytes(32), b"\2" + bytes(32), bytes.fromhex("3006020101020101")]))
    return {
        "frames": list(frames()),
        "gossip": [pieces(*(
            gossip.GossipDatagram(kind=kind, stamp=1, other="c", digest=2, members=[
                member("b", incarnation=turn), member(other, state=turn, accuser=3, twin=turn),
                member("d", address="", via="b")])
            for turn, other in enumerate("cac"))) for kind in range(6)],
        "batches": [pieces(descriptor) + batch(ALL_TYPES).SerializeToString()
                    for descriptor in (b"", field(1, field(1, KEPT.encode()) + field(2, b"a")))],
        "store": list(stores()),
        "deployment": [path.read_bytes() for path in sorted(HERE.glob("*.yaml"))],
        "expression": [pieces(ALL_TYPES) + text.encode() for text in (
            "if(b and i % l > -u, s, 'x\\'') == that.s or not contains(s, \"h\")",
            "clamp(round(pow(f, 2) / d), 1e-3, u64(w)) + len(y) * abs(i) - meta.time")],
        "import": [bytes([flags]) + text.encode() for flags, text in [
            (0, "one\r\n\ntwo"), (1, jsonl), (0x25, jsonl), (2, csv), (0x16, "\ufeff" + csv),
            (14, "sep=;\nTitle\n\nF (s);S\n0,5;'x'\n")]],
        "serial": [b"".join(bytes([step, 1]) + pieces(body) for step, body in [
            (1, bytes([hello]) + struct.pack("<IIHB", 5, 0, 32, 4)), (2, bytes([kind, 0]) + b"ab"),
            (4, b"x" * 60), (2, bytes([kind, 2]) + b"cd"), (3, bytes([kind, 1, 2, 0, 0, 0])),
            (0, b"\3no\0")]) for hello in (1, 2) for kind in (3, 4, 5)],
        "device": [bytes([flags]) + pieces(b"T,{f},{s} {@id}", *sent) for flags, sent in [
            (0, [b"T,1.5,x 7\r\n$GPVTG,54.7,T,34.4,M,5.5,N,10.2,K,A\n"]),
            (0, [b"$GPGGA,101500.25,5930.100,N,01045.200,E,1,08,0.9,12.5,M,40.1,M,,\n"]),
            (4, [b"$GNRMC,101500,A,5930.100,S,01045.200,W,6.5,84.4,010625,3.1,W"]),
            (1, [b"\0$GPVTG,,T", b",,M*4B$GP"]), (2, [b"\xaa\xaa\x55\0\1\0", b"\0\0\0\1"])]],
        "ais": [bytes([options]) + pieces(
            b"\\g:1-2-77,s:mast,c:1700000000*00\\!AIVDM,2,1,3,A,55NBsv02,0*00\r\n",
            b"\\g:2-2-77*00\\!AIVDM,2,2,3,A,8880,2*00", b"$GPVTG,,T*00!AIVDO,1,1,,B,13u?et,0*00\n",
            b"\\c:5*00\\\\s:b*00\\!AIVDM,1,1,,B,13u?et,0*00") for options in (0, 0x7b)],
        "udpsec": [b"NMEA-H|station|1700000000|" + share, b"OK|" + share, b"NMEA-D" + bytes(40)],
        "words": [text.encode() for text in (
            KEPT, "1.5s", "200MiB", "2025-06-01 14:30:00.5+02:00", "x:f32,name:string", "-1e-7",
            "wg1-CiAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA")],
    }


def main(folder: Path) -> None:
    for target, inputs in seeds().items():
        found = HERE / "found" / f"{target}.txt"
        lines = found.read_text().splitlines() if found.exists() else []
        inputs += [bytes.fromhex(line) for line in lines if not line.startswith("#")]
        (folder / target).mkdir(parents=True, exist_ok=True)
        for index, data in enumerate(inputs):
            (folder / target / f"seed-{index}").write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
