"""Writes man pages from the programs' own help: manual_pages.py FOLDER BUILD [EMULATOR]..."""

import re
import subprocess
import sys
from pathlib import Path


def roff(text: str) -> str:
    text = text.replace("\\", "\\e").replace("-", "\\-")
    return "\\&" + re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text)


def page(name: str, text: str, related: list[str]) -> str:
    summary, _, rest = text.partition("\n")
    lines = [f'.TH {name.upper()} 1 "" WireGraph', ".ad l", ".SH NAME",
             f"{name} \\- {summary.rstrip('.')}"]
    section = ""
    for line in rest.splitlines():
        item = re.match(r"  (\S+(?: [A-Z][A-Z:=|]*)?) +(\S.*)", line)
        if line.lower().startswith("usage: "):
            section = "SYNOPSIS"
            lines += [".SH SYNOPSIS", roff(line[len("usage: "):])]
        elif re.fullmatch(r"[A-Z][a-z]+:", line):
            section = line[:-1].upper()
            lines.append(f".SH {section}")
        elif not line:
            continue
        elif item and section in ("OPTIONS", "COMMANDS"):
            lines += [".TP", f".B {roff(item[1])}", roff(item[2])]
        elif line.startswith("  "):
            lines += [".br", roff(line.strip())]
        else:
            if section != "DESCRIPTION":
                section = "DESCRIPTION"
                lines.append(".SH DESCRIPTION")
            lines.append(roff(line))
    lines += [".SH SEE ALSO", ", ".join(f"\\fB{other}\\fR(1)" for other in related)]
    return "\n".join(lines) + "\n"


def main(folder: Path, build: Path, emulator: list[str]) -> None:
    def help_of(program: str, *command: str) -> str:
        return subprocess.run([*emulator, build / program, *command, "--help"], check=True,
                              stdout=subprocess.PIPE, text=True).stdout

    overview = help_of("wiregraph")
    commands = re.findall(r"^  ([a-z][a-z-]*) ", overview, re.MULTILINE)
    simulator = help_of("wiregraph-sim")
    if simulator.lower().startswith("usage"):
        simulator = "Run WireGraph nodes through simulated faults.\n" + simulator
    pages = {"wiregraph": page("wiregraph", overview, ["wiregraph-run", "wiregraph-sim"]),
             "wiregraph-sim": page("wiregraph-sim", simulator, ["wiregraph"])}
    for command in commands:
        name = f"wiregraph-{command}"
        pages[name] = page(name, help_of("wiregraph", command), ["wiregraph"])
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in pages.items():
        (folder / f"{name}.1").write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
