"""DATA/credentials, as `wiregraph enrol` writes it: securing a connection, and renewing."""

from __future__ import annotations

import os
import socket
import ssl
import tempfile
import time
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Callable, NamedTuple

from . import _wire
from ._wire import Message
from .errors import Denied

CERTIFICATE_BEGINS = "-----BEGIN CERTIFICATE-----"
DER_UTC_TIME = 0x17


class _Element(NamedTuple):
    """Of DER, in which a certificate is written."""

    whole: bytes
    content: bytes


def _elements(data: bytes) -> list[_Element]:
    found = []
    while data:
        start, size = 2, data[1]
        if size & 0x80:
            start += size & 0x7f
            size = int.from_bytes(data[2:start], "big")
        found.append(_Element(data[:start + size], data[start:start + size]))
        data = data[start + size:]
    return found


class _Identity(NamedTuple):
    private_key: str  # In PEM.
    public_key: bytes  # A SubjectPublicKeyInfo.
    kind: bytes
    expires: float


def _roll(signed: bytes) -> Message:
    return Message(signed).message(1)


class Credentials:
    """The files are read afresh each time, since `wiregraph renew` may replace them."""

    def __init__(self, data: Path) -> None:
        self._folder = data / "credentials"
        self._identity, self._roll = self._folder / "identity.pem", self._folder / "roll"
        self.peer_is_founder = False

    def exist(self) -> bool:
        return self._identity.exists()

    def secure(self, link: socket.socket) -> ssl.SSLSocket:
        """Raises OSError unless the other end is a node of the mesh that is not revoked."""
        if self._identity.stat().st_mode & 0o077:
            raise OSError(f"{self._identity} holds a private key but is open to others; "
                          "run `chmod 600` on it")
        revocations = _roll(self._roll.read_bytes()).each(3)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False  # A node is known by the mesh's authority, at any address.
        context.load_verify_locations(self._folder / "authority.pem")
        context.load_cert_chain(self._identity)
        secured = context.wrap_socket(link)
        certificate: dict[str, Any] = secured.getpeercert() or {}
        subject = dict(part for parts in certificate["subject"] for part in parts)
        kind, name = subject.get("organizationalUnitName"), subject.get("commonName")
        revoked = any(revocation.text(1) == name
                      and int(certificate["serialNumber"], 16) <= revocation.number(2)
                      for revocation in revocations)
        if revoked or kind not in ("node", "founder"):
            secured.close()
            raise OSError(f"the certificate of {name} is revoked" if revoked
                          else "its certificate is not a node's")
        self.peer_is_founder = kind == "founder"
        return secured

    def _read_identity(self) -> _Identity:
        private_key, begins, rest = self._identity.read_text().partition(CERTIFICATE_BEGINS)
        certificate, = _elements(ssl.PEM_cert_to_DER_cert(begins + rest))
        validity, subject, public_key = _elements(_elements(certificate.content)[0].content)[4:7]
        end = _elements(validity.content)[1]
        century = "20" if end.whole[0] == DER_UTC_TIME else ""
        expires = datetime.strptime(century + end.content.decode(), "%Y%m%d%H%M%SZ")
        unit, = _elements(_elements(subject.content)[0].content)
        return _Identity(private_key, public_key.whole, _elements(unit.content)[1].content,
                         expires.replace(tzinfo=timezone.utc).timestamp())

    def seconds_to_renewal(self) -> float:
        """Until half of a client's certificate's time has passed. A node renews its own."""
        identity, now = self._read_identity(), time.time()
        if identity.kind != b"client":
            return float("inf")
        # Certificates begin in 1970, so it is the file that tells when this one came.
        return (identity.expires + min(self._identity.stat().st_mtime, now)) / 2 - now

    def renew(self, ask_founder: Callable[[bytes], bytes]) -> None:
        """Keeps the key, since Python alone cannot make one, and takes the newest revocations.
        Nor can it check their signature: only the founder's own connection vouches for them."""
        identity = self._read_identity()
        answer = Message(ask_founder(_wire.blob(2, identity.public_key)))
        if answer.text(1) or not answer.text(2):
            raise Denied(answer.text(1) or "the founder's answer is malformed")
        if _roll(answer.blob(4)).number(1) > _roll(self._roll.read_bytes()).number(1):
            _replace(self._roll, answer.blob(4))
        _replace(self._identity, (identity.private_key + answer.text(2)).encode(),
                 ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain)


def _replace(path: Path, content: bytes, check: Callable[[str], None] | None = None) -> None:
    """Whole or not at all, and for its owner alone."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = os.path.join(folder, path.name)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if check:
            check(draft)
        os.replace(draft, path)
