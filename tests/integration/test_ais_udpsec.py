"""UDPSEC against a second implementation, on Python's cryptography package."""

import base64
import hashlib
import json
import os
import time

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from aisfeed import Udp, statistics, tag, vdm
from harness import until

CURVE = ec.SECP256R1()
ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
ECDSA = ec.ECDSA(utils.Prehashed(hashes.SHA256()))
PEM = serialization.Encoding.PEM


def framed(*parts):
    return b"".join(len(part).to_bytes(4, "big") + part
                    for part in (b"AISMIXER-UDPSEC-ECDHE", *parts))


def digest(*parts):
    return hashlib.sha256(framed(*parts)).digest()


def point(key):
    return key.public_key().public_bytes(serialization.Encoding.X962,
                                         serialization.PublicFormat.CompressedPoint)


def sign(key, hashed, low=True):
    r, s = utils.decode_dss_signature(key.sign(hashed, ECDSA))
    return utils.encode_dss_signature(r, (min if low else max)(s, ORDER - s))


def verify(key, signature, hashed):
    assert utils.decode_dss_signature(signature)[1] <= ORDER // 2
    key.public_key().verify(signature, hashed, ECDSA)


def joined(*parts):
    return b"|".join(base64.b64encode(part) for part in parts)


class Session:
    def __init__(self, ephemeral, other, transcript, client):
        shared = ephemeral.exchange(ec.ECDH(),
                                    ec.EllipticCurvePublicKey.from_encoded_point(CURVE, other))
        up, down = (AESGCM(HKDF(hashes.SHA256(), 32, digest(b"SESSION-TRANSCRIPT", *transcript),
                                framed(b"SESSION-KEY-SCHEDULE", way, b"AES-256-GCM-KEY"))
                           .derive(shared)) for way in (b"CLIENT-TO-SERVER", b"SERVER-TO-CLIENT"))
        self.sending, self.receiving = (up, down) if client else (down, up)
        self.station = transcript[0].decode()

    def seal(self, kind, **members):
        nonce = os.urandom(12)
        text = json.dumps({"type": kind, "source_id": self.station, "timestamp": int(time.time()),
                           **members})
        return b"NMEA-D" + nonce + self.sending.encrypt(nonce, text.encode(), b"NMEA")

    def open(self, packet):
        assert packet[:6] == b"NMEA-D"
        return json.loads(self.receiving.decrypt(packet[6:18], packet[18:], b"NMEA"))


class Keys:
    def __init__(self, folder):
        self.server, self.boat = ec.generate_private_key(CURVE), ec.generate_private_key(CURVE)
        for name, key in ("aismixer", self.server), ("boat", self.boat):
            (folder / f"{name}_private.pem").write_bytes(key.private_bytes(
                PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()))
        (folder / "aismixer_public.pem").write_bytes(self.server.public_key().public_bytes(
            PEM, serialization.PublicFormat.SubjectPublicKeyInfo))
        (folder / "authorized_keys.yaml").write_text(
            f"authorized_clients:\n- {{name: boat, pubkey: {joined(point(self.boat)).decode()}}}\n")


class Client(Udp):
    def __init__(self, keys, server_port):
        super().__init__()
        self.keys, self.server_port = keys, server_port

    def post(self, *packets):
        self.send(self.server_port, *packets)

    def hello(self, station=b"boat", key=None, skew=0, low=True):
        self.ephemeral, seconds = ec.generate_private_key(CURVE), int(time.time()) + skew
        self.parts = [station, seconds.to_bytes(8, "big"), os.urandom(32), point(self.ephemeral)]
        self.parts.append(sign(key or self.keys.boat, digest(b"CLIENT-AUTH", *self.parts), low))
        return b"NMEA-H|%s|%d|" % (station, seconds) + joined(*self.parts[2:])

    def connect(self):
        self.post(hello := self.hello())
        word, *share = self.socket.recv(999).split(b"|")
        random, other, signature = map(base64.b64decode, share)
        assert word == b"OK"
        verify(self.keys.server, signature, digest(b"SERVER-AUTH", *self.parts, random, other))
        self.session = Session(self.ephemeral, other, [*self.parts, random, other, signature], True)
        self.ping(0)
        return hello

    def ping(self, number):
        self.post(self.session.seal("ping", seq=number))
        pong = self.session.open(self.socket.recv(999))
        assert (pong["type"], pong["seq"], pong["source_id"]) == ("pong", number, "boat")


def serve(mesh, more=""):
    keys, target, port = Keys(mesh.folder), Udp(), mesh.free_port()
    (mesh.folder / "config.yaml").write_text(json.dumps({
        "station_id": "", "sec_inputs": [{"listen_ip": "127.0.0.1", "listen_port": port}],
        "forwarders": [{"host": "127.0.0.1", "port": target.port, "id": "out"}],
        "routing": {"zones": {"z": {"include": ["udpsec:boat"]}},
                    "routes": [{"name": "r", "from_zone": "z", "to": ["udp:out"]}]}}))
    mesh.file = mesh.folder / "mesh.yaml"
    mesh.file.write_text(mesh.run("import", "aismixer", mesh.folder / "config.yaml").out
                         .replace("        stations:", more + "        stations:"))
    return mesh.node("mixer"), Client(keys, port), target


def test_a_station_is_heard_and_bad_packets_are_dropped_and_counted(mesh):
    node, client, target = serve(mesh)
    hello = client.connect()
    session = client.session
    packet = session.seal("nmea", payload=tag("c:1") + vdm("first"))
    tampered = session.seal("nmea", payload=vdm("tampered"))
    client.post(packet, packet, tampered[:-1] + bytes([tampered[-1] ^ 1]), hello,
                session.seal("nmea", payload=vdm("other"), source_id="other"),
                session.seal("nmea", payload=7), session.seal("nmea", payload=vdm("x") + "\ud800"),
                client.hello(b"stranger"), client.hello(key=ec.generate_private_key(CURVE)),
                client.hello(low=False), client.hello(skew=-600), b"NMEA-H|boat|1|x",
                session.seal("nmea", payload=tag("c:2") + vdm("last")))
    assert target.take(2) == [tag("c:1,s:boat") + vdm("first") + "\r\n",
                              tag("c:2,s:boat") + vdm("last") + "\r\n"]
    client.ping(1)
    counts = statistics(node, "inputs")[0]
    assert {name[8:]: count for name, count in counts.items() if name.startswith("dropped_")} == {
        "replayed": 2, "tampered": 1, "invalid_message": 3, "unknown_station": 1,
        "bad_signature": 2, "clock_skew": 1, "malformed": 1}

    elsewhere = Client(client.keys, client.server_port)
    elsewhere.post(packet)
    assert elsewhere.take() == ["NOSESSION"]


def test_a_session_lasts_until_its_successor_is_confirmed(mesh):
    _, client, target = serve(mesh)
    client.connect()
    client.post(client.hello())
    assert client.take()[0].startswith("OK|")
    client.post(client.session.seal("nmea", payload=vdm("old")))
    old = client.session
    client.connect()
    client.post(old.seal("nmea", payload=vdm("stale")),
                client.session.seal("nmea", payload=vdm("new")))
    assert target.sentences(2) == [vdm("old"), vdm("new")]


def test_a_session_ends_before_it_would_forget_a_nonce(mesh):
    node, client, target = serve(mesh, "        max_nonces: 5\n")
    client.connect()
    packets = [client.session.seal("nmea", payload=vdm(n)) for n in range(4)]
    client.post(*packets, packets[0])
    assert client.take(2) == ["NOSESSION"] * 2
    client.connect()
    client.post(packets[0], client.session.seal("nmea", payload=vdm("again")))
    assert target.sentences(5) == [vdm(n) for n in [0, 1, 2, 3, "again"]]
    assert statistics(node, "inputs")[0]["session_exhausted"] == 1


def test_a_target_is_a_udpsec_client(mesh):
    keys, server, port = Keys(mesh.folder), Udp(), mesh.free_port()
    mesh.file = mesh.folder / "mesh.yaml"
    mesh.file.write_text(f"""
nodes: {{boat: {{}}}}
ais:
  uplink:
    inputs: [udp: "127.0.0.1:{port}"]
    targets:
      - {{udpsec: "127.0.0.1:{server.port}", bare: true, station: boat,
         private_key: boat_private.pem, server_key: aismixer_public.pem}}
""")
    node = mesh.node("boat")
    Udp().send(port, vdm("waits"))
    until(lambda: statistics(node)[0]["outputs"])
    # A slow machine makes the client start again, so every hello is answered.
    while True:
        packet, client = server.socket.recvfrom(999)
        if packet.startswith(b"NMEA-H|"):
            _, station, seconds, *share = packet.split(b"|")
            parts = [station, int(seconds).to_bytes(8, "big"), *map(base64.b64decode, share)]
            verify(keys.boat, parts[4], digest(b"CLIENT-AUTH", *parts[:4]))
            ephemeral = ec.generate_private_key(CURVE)
            parts += [os.urandom(32), point(ephemeral)]
            for key in keys.boat, keys.server:  # The first is an impostor's.
                signature = sign(key, digest(b"SERVER-AUTH", *parts))
                server.socket.sendto(b"OK|" + joined(*parts[5:], signature), client)
            session = Session(ephemeral, parts[3], [*parts, signature], False)
        elif (message := session.open(packet))["type"] == "ping":
            server.socket.sendto(session.seal("pong", seq=message["seq"]), client)
        else:
            break
    assert (message["type"], message["source_id"], message["payload"]) == (
        "nmea", "boat", vdm("waits"))
