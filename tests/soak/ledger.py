"""Accounts for every numbered record that a subscriber should print. It knows nothing of a node."""

import re

GAP = re.compile(rb"gap in \S+ (?:(\d+) records? missing|records may be missing).*\((\w+)\)")


class Ledger:
    """Takes a subscriber's output and messages, as one stream of lines."""

    def __init__(self) -> None:
        self.expected = self.delivered = self.named = 0
        self.causes: dict[str, int] = {}
        self.faults: list[str] = []
        self.counted, self.uncounted = 0, False  # Of the gaps since the last record.

    def take(self, line: bytes) -> None:
        if line.startswith(b"wiregraph:"):
            if gap := GAP.search(line):
                self.causes[gap[2].decode()] = self.causes.get(gap[2].decode(), 0) + 1
                self.counted += int(gap[1] or 0)
                self.uncounted |= not gap[1]
            return
        number = int(line[:12]) if line[:12].isdigit() else -1
        missing = number - self.expected
        if number < 0 or line != record(number):
            self.faults.append(f"after {self.expected - 1} came the wrong bytes: {line[:60]!r}")
            return
        if missing < 0:
            self.faults.append(f"{number} came again or out of order, after {self.expected - 1}")
            return
        if missing != self.counted and not self.uncounted:
            self.faults.append(f"{missing} are missing before {number}; gaps named {self.counted}")
        self.delivered += 1
        self.named += missing
        self.expected, self.counted, self.uncounted = number + 1, 0, False


def record(number: int) -> bytes:
    return b"%012d" % number + b" %x" % (number * 2654435761 % 2**32) * (1 + number % 30)
