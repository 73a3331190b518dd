"""Stand-ins for hardware, on ptys: for the examples and tests."""

from __future__ import annotations

import os
import select
import threading
import tty
from pathlib import Path
from typing import Callable


class Port:
    """The device's end of a serial port that appears at `path`, like a link under by-id."""

    def __init__(self, path: Path, plugged: bool = True) -> None:
        self.path = path
        self.master = self.slave = -1
        if plugged:
            self.plug()

    def __enter__(self) -> Port:
        return self

    def __exit__(self, *exception: object) -> None:
        self.unplug()

    def plug(self) -> None:
        # Holding the node's end open too keeps this one readable while the node is away.
        self.master, self.slave = os.openpty()
        tty.setraw(self.slave)
        self.path.symlink_to(os.ttyname(self.slave))

    def unplug(self) -> None:
        if self.master >= 0:
            self.path.unlink(missing_ok=True)
            os.close(self.master)
            os.close(self.slave)
            self.master = self.slave = -1

    def fileno(self) -> int:
        return self.master

    def send(self, data: bytes | str) -> None:
        rest = data.encode() if isinstance(data, str) else data
        while rest:
            rest = rest[os.write(self.master, rest):]

    def receive(self, patience: float = 0) -> bytes:
        """What has come, or nothing after that many seconds."""
        ready = select.select([self.master], [], [], patience)[0]
        return os.read(self.master, 65536) if ready else b""


class LineDevice:
    """Answers each line on a port, and speaks unasked every `period` seconds; use it in a `with`.

    Either function returns the text to send, which may be empty."""

    def __init__(self, path: Path, answer: Callable[[str], str] = lambda line: "",
                 speak: Callable[[], str] = lambda: "", period: float = 0.02) -> None:
        self.port, self.answer, self.speak, self.period = Port(path), answer, speak, period
        self.heard: list[str] = []
        self.stopping = False
        self.thread = threading.Thread(target=self.run, daemon=True)
        os.set_blocking(self.port.master, False)

    def __enter__(self) -> LineDevice:
        self.thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stopping = True
        self.thread.join()
        self.port.unplug()

    def say(self, text: str) -> None:
        try:
            self.port.send(text)
        except BlockingIOError:
            pass  # Like a UART, it does not wait for a listener.

    def run(self) -> None:
        rest = b""
        while not self.stopping:
            data = self.port.receive(self.period)
            *lines, rest = (rest + data).split(b"\n")
            for line in lines:
                reply = self.answer(line.decode())
                self.heard.append(line.decode())
                self.say(reply)
            if not data:
                self.say(self.speak())
