"""Drives headless Chromium through its DevTools pipe: for the console's tests and benchmark."""

from __future__ import annotations

import json
import os
import select
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any

from localmesh import PATIENCE, until

CHROMIUM = shutil.which("chromium")
FAULTS = "Runtime.exceptionThrown", "Page.javascriptDialogOpening"
FLAGS = ["--headless", "--remote-debugging-pipe", "--no-sandbox", "--disable-gpu", "--no-first-run",
         "--disable-dev-shm-usage", "--disable-background-networking", "--disable-component-update",
         "--disable-crash-reporter", "--disable-breakpad", "--no-proxy-server", "--hide-scrollbars",
         # Nothing but loopback can be reached, which also shows that the console works offline.
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


class Browser:
    """One tab; use it in a `with`. `faults` collects exceptions, dialogs and blocked content."""

    def __init__(self, folder: Path) -> None:
        self.popen = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", str(CHROMIUM), *FLAGS,
             f"--user-data-dir={folder}/chromium"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
            env={**os.environ, "HOME": str(folder)}, start_new_session=True)
        self.unread, self.last_id = b"", 0
        self.session: dict[str, str] = {}
        self.faults: list[Any] = []

    def __enter__(self) -> Browser:
        try:
            target = self.call("Target.createTarget", url="about:blank")
            self.session = self.call("Target.attachToTarget", flatten=True, **target)
            for domain in "Page", "Runtime", "Log":
                self.call(f"{domain}.enable")
            self.resize(1200, 800)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.communicate()

    def receive(self) -> Any:
        assert self.popen.stdout
        while b"\0" not in self.unread:
            ready = select.select([self.popen.stdout], [], [], 2 * PATIENCE)[0]
            if not ready or not (more := os.read(self.popen.stdout.fileno(), 1 << 20)):
                raise TimeoutError("Chromium does not answer")
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def call(self, method: str, **params: object) -> Any:
        assert self.popen.stdin
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": params, **self.session}
        self.popen.stdin.write(json.dumps(request).encode() + b"\0")
        self.popen.stdin.flush()
        while (message := self.receive()).get("id") != self.last_id:
            source = message.get("params", {}).get("entry", {}).get("source")
            if message.get("method") in FAULTS or source == "security":
                self.faults.append(message)
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def resize(self, width: int, height: int, scheme: str = "light") -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])

    def open(self, url: str) -> None:
        self.call("Page.navigate", url=url)

    def value(self, expression: str) -> Any:
        """None if it throws, or while a page is being replaced."""
        try:
            result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        except RuntimeError:
            return None
        return result["result"].get("value")

    def texts(self, selector: str) -> list[str]:
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})]"
                          ".map((element) => element.textContent)") or []

    def shows(self, selector: str, text: str = "") -> None:
        """Waits for an element with that text in it."""
        until(lambda: any(text in found for found in self.texts(selector)), f"{selector} {text!r}")

    def act(self, selector: str, action: str) -> None:
        """Runs `action` on the `element`, as soon as there is one."""
        script = f"(element => ({action}, true))(document.querySelector({json.dumps(selector)}))"
        until(lambda: bool(self.value(script)), selector)

    def click(self, selector: str) -> None:
        self.act(selector, "element.dispatchEvent(new MouseEvent('click', {bubbles: true}))")

    def type(self, text: str) -> None:
        """Into the page's first field, in place of what it holds."""
        self.act("main input", "element.focus(), element.select()")
        self.call("Input.insertText", text=text)
