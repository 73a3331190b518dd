"""Follows a page of the manual as its reader would: block by block, in one empty folder.

How to write a fenced block, by its language:

yaml     Start at a top-level key. With `mesh:` it is a whole file; otherwise it is laid over
         the page's earlier blocks and its context, tests/integration/contexts/PAGE.yaml, which
         holds whatever the text takes for granted. The result is mesh.yaml, and must pass
         `wiregraph check`, or `wiregraph-sim` if it has a scenario.
sh       Each line must succeed. Unless the page starts its own nodes, those of mesh.yaml are
         running, and the line is on the first. `HOST$ ` puts it on another host. A command
         that does not end, such as `sub`, must print a line. Only PROGRAMS can be run.
console  The same after `$ `; other lines are the output of the command above, with … for any text.
python   Runs, with those nodes, after the page's earlier Python blocks as one program.
c        Compiles without warnings against the installed headers, and runs if it has a `main`.
         One without an #include continues the block before. A first line of `/* NAME.c */`
         names its file for later commands.
json     Parses. Blocks of text and mermaid are not looked at.

Addresses become free loopback ports, and system paths move into the folder. A page that needs
more, such as input files or records, has a function of its name in test_docs.py. A line that no
test can run goes in NOT_RUN.
"""

import json
import os
import re
import shlex
import shutil
import sys
import textwrap
import time
from collections import namedtuple

import yaml

from harness import BUILD, PATIENCE, ROOT, WIREGRAPH, Node, until

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOT_RUN = {
    r"\./dev ": "it builds in the checkout, and may install packages",
    r"sudo apt ": "it changes the system; `./dev package --check` installs the package",
    r"sudo ldconfig": "it changes the system",
    r"sudo systemctl ": "it needs a booted systemd; test_fleet.py runs the unit's command",
}
PROGRAMS = """arm-none-eabi-gcc as cat cp curl date head ld make mkdir pkg-config
    qemu-system-arm seq sleep tail zstd""".split()
SANITIZERS = os.environ.get("WIREGRAPH_SANITIZED")
STAND_INS = {
    "sudo": 'exec "$@"',
    "ssh": 'export WIREGRAPH_DATA="$HOME/hosts/$1"; shift; exec "$@"',
    "cc": f'exec {shutil.which("cc")} {f"-fsanitize={SANITIZERS}" if SANITIZERS else ""} "$@"',
    "cmake": f'PATH={shlex.quote(os.environ["PATH"])} exec cmake "$@"',
    "python3": f'exec {sys.executable} "$@"',
    "pip": f'exec {sys.executable} -m pip "$@" --no-index --no-build-isolation --target "$HOME/py"',
}
ENDLESS = r"wiregraph (sub|watch|take) (?!.*--count)|curl -N|qemu-system"
ADDRESS = r"\b(?:\d+(?:\.\d+){3}|localhost|[a-z][a-z0-9.-]*(?=:\d{4})):(\d+)\b"
SYSTEM_PATH = r"(?<![\w./])/(?=(dev|etc|home|opt|run|srv|tmp|usr|var)/)(?!dev/(null|urandom))"

Block = namedtuple("Block", "language text line")


def blocks(path):
    text = path.read_text()
    return [Block(found[2], textwrap.dedent(found[3]), text.count("\n", 0, found.start()) + 1)
            for found in re.finditer(r"^( *)```(.*)\n((?:.*\n)*?)\1```$", text, re.M)]


def shell_commands(block):
    """Each command of a block, as its host, its text and the lines that it should print."""
    found = []
    for line in block.text.replace("\\\n", "").splitlines():
        prompt = re.match(r"([\w-]*)\$ +", line)
        if block.language == "console" and not prompt:
            found[-1][2].append(line)
        elif text := re.sub(r"(^|\s+)#.*", "", line[prompt.end():] if prompt else line):
            found += [(prompt and prompt[1], command, []) for command in text.split(" && ")]
    return found


def overlay(under, over, depth=3):
    """Merges YAML nodes down to the keys of a section's entries."""
    if not depth or not all(isinstance(node, yaml.MappingNode) for node in (under, over)):
        return over
    newer = {key.value: value for key, value in over.value}
    older = {key.value for key, _ in under.value}
    return yaml.MappingNode(over.tag, [
        (key, overlay(value, newer[key.value], depth - 1) if key.value in newer else value)
        for key, value in under.value] + [one for one in over.value if one[0].value not in older])


class Reader:
    def __init__(self, mesh, path):
        self.mesh, self.path, self.folder = mesh, path, mesh.folder
        self.inside = [shutil.which("env"), "-C", self.folder]
        self.blocks = blocks(path)
        self.ahead = list(self.blocks)
        self.nodes = {}  # By host.
        self.host = "local"  # Of a line without a prompt.
        self.starts_its_own = False
        self.meanwhile = lambda: None  # Called while a command waits for records.
        self.last = None  # The last command or program.
        self.deployed = self.token = self.python = self.c = ""
        self.furnish()
        context = ROOT / "tests/integration/contexts" / f"{path.stem}.yaml"
        self.context = context.read_text() if context.exists() else "nodes: {a: {}}\n"
        self.deploy(self.context)

    def furnish(self):
        for name in "bin", "hosts", "tmp":
            (self.folder / name).mkdir()
        for name, script in STAND_INS.items():
            self.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
        for program in [*filter(None, map(shutil.which, PROGRAMS)), WIREGRAPH, f"{WIREGRAPH}-sim"]:
            (self.folder / "bin" / os.path.basename(program)).symlink_to(program)
        self.write(".curlrc", "fail\n")
        (self.folder / "build").symlink_to(BUILD)
        for name in "examples", "sdk", "sim":
            if any(f"{name}/" in block.text for block in self.blocks):
                shutil.copytree(ROOT / name, self.folder / name,
                                ignore=shutil.ignore_patterns("build", "__pycache__"))

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def localise(self, text):
        text = re.sub(ADDRESS, lambda found: f"127.0.0.1:{self.mesh.port(int(found[1]))}", text)
        text = re.sub(r"((?:serial|usb_cdc|radio): \{)id: ", r"\1path: /dev/", text)
        return re.sub(SYSTEM_PATH, f"{self.folder}/", text)

    def environment(self, host=None):
        local = self.folder / "usr/local"
        return {"PATH": f"{self.folder}/bin", "HOME": str(self.folder), "DESTDIR": str(self.folder),
                "WIREGRAPH_DATA": f"{self.folder}/hosts/{host or self.host}", "no_proxy": "*",
                "PYTHONPATH": f"{self.folder}/py:{ROOT}/sdk/python", "CPATH": f"{local}/include",
                "PKG_CONFIG_PATH": f"{local}/lib/pkgconfig", "LIBRARY_PATH": f"{local}/lib",
                "LD_LIBRARY_PATH": f"{local}/lib"}

    def shell(self, command, host=None):
        # As its $0, the program's path has the mesh report a crash.
        return self.mesh.start([*self.inside, shutil.which("bash"), "-eo", "pipefail", "-c",
                                command, WIREGRAPH], b"", self.environment(host))

    def deploy(self, text):
        self.tree = yaml.compose(text)
        self.file = self.write("mesh.yaml", self.localise(text))

    def run_node(self, host, arguments):
        """Starts `wiregraph run`, never at its default address."""
        host = host or self.host
        data = self.folder / "hosts" / host
        if "--data" in arguments:
            at = arguments.index("--data")
            host = data = arguments[at + 1]
            arguments = arguments[:at] + arguments[at + 2:]
        has_file = any(word.endswith(".yaml") for word in arguments)
        if "--listen" not in arguments and ("--lan" in arguments or not has_file):
            port = self.mesh.free_port() if self.nodes else self.mesh.port(7640)
            arguments = [*arguments, "--listen", f"127.0.0.1:{port}"]
        node = self.nodes[host] = Node(self.mesh, host, data, arguments)
        self.mesh.nodes.append(node)
        node.start(wrapper=self.inside, env=self.environment())
        node.name = re.search(r"node (\S+) .*is running", node.log)[1]
        return node

    def up(self):
        """The nodes, running the present mesh.yaml."""
        if not self.starts_its_own and self.deployed != self.file.read_text():
            self.deployed = self.file.read_text()
            for node in self.nodes.values():
                node.stop()
            self.nodes = {}
            names = list(yaml.load(self.deployed, yaml.BaseLoader)["nodes"])
            self.host = names[0]
            nodes = [self.run_node(name, ["mesh.yaml", "--node", name]) for name in names]
            for node in nodes:
                node.await_members(*nodes)
        return list(self.nodes.values())

    def install(self):
        if not (self.folder / "usr/local/include").exists():
            self.shell("cmake --install build").wait()

    def follow(self, before=None):
        """Goes on to the first block that has that text, or to the end."""
        while self.ahead and not (before and before in self.ahead[0].text):
            block = self.ahead.pop(0)
            print(f"--- {self.path.name}:{block.line}")
            follow = getattr(self, f"follow_{block.language}", None)
            assert follow, f"'{block.language}' is not a language of {__file__}"
            follow(block)
        assert self.ahead or not before, f"no block has '{before}'"

    def follow_text(self, block):
        pass

    follow_mermaid = follow_text

    def follow_json(self, block):
        json.loads(block.text)

    def follow_yaml(self, block):
        whole = re.search(r"^mesh:", block.text, re.M)
        self.deploy(block.text if whole else
                    yaml.serialize(overlay(self.tree, yaml.compose(block.text)), width=1000))
        program = "wiregraph-sim" if re.search(r"^scenario:", self.file.read_text(), re.M) \
            else "wiregraph check"
        self.last = self.shell(f"{program} mesh.yaml").wait()

    def follow_python(self, block):
        self.up()
        self.python += self.localise(block.text)
        self.write("page.py", self.python)
        self.last = self.await_end(self.shell("exec python3 page.py")).wait()

    def follow_c(self, block):
        self.install()
        self.c = ("" if "#include" in block.text else self.c) + self.localise(block.text)
        named = re.match(r"/\* (\S+\.c)\b", self.c)
        source = self.write(named[1] if named else "page.c", self.c)
        cc = (f"cc -std=c11 -Wall -Wextra -Wno-missing-field-initializers -Werror {source} "
              f"-idirafter {ROOT}/sdk/firmware/include")
        if "int main(" not in self.c:
            self.shell(f"{cc} -c").wait()
            return
        self.shell(f"{cc} -o page -lwiregraph -lwiregraph-shm").wait()
        self.up()
        self.last = self.await_end(self.shell("exec ./page")).wait()

    def follow_sh(self, block):
        self.starts_its_own |= bool(re.search(r"wiregraph (run|init)\b", block.text))
        endless = []
        for host, command, output in shell_commands(block):
            if any(re.match(pattern, command) for pattern in NOT_RUN):
                continue
            command = self.localise(command).replace("wg1-...", self.token).rstrip("& ")
            if re.search(r"\bwiregraph [a-z]|^curl |^\./", command):
                self.up()
            if command.startswith("cc "):
                self.install()
            if run := re.match(r"(?:build/)?wiregraph run\b(.*)", command):
                self.run_node(host, shlex.split(run[1]))
                for node in self.nodes.values():
                    node.await_members(*self.nodes.values())
            elif re.match(ENDLESS, command):
                self.last = self.shell(f"exec {command}", host)
                endless.append((self.last, output))
            else:
                self.run_command(host, command, output)
        for process, output in endless:
            until(lambda: len(process.lines) >= max(1, len(output)) or not process.running
                  or self.stir(), f"output from {process.argv[-2]}")
            assert process.running, process.err
            assert matches(process.lines[:len(output)], output), process.out

    follow_console = follow_sh

    def run_command(self, host, command, output):
        """Tries again while the mesh may only be slower than a typist: not after bad usage."""
        deadline = time.monotonic() + PATIENCE
        while True:
            self.last = self.await_end(self.shell(command, host)).wait(None)
            if self.last.status == 0 and matches(self.last.lines, output):
                break
            assert self.nodes and self.last.status in (0, 1, 3) and time.monotonic() < deadline, \
                f"{command}\nexited with {self.last.status}:\n{self.last.out}{self.last.err}"
            time.sleep(0.1)
        if token := re.search(r"wg1-\S+", self.last.out):
            self.token = token[0]

    def stir(self):
        self.meanwhile()

    def await_end(self, process):
        until(lambda: not process.running or self.stir(), f"the end of {process.argv[-2]}")
        return process


def matches(lines, expected):
    pattern = ".*".join(map(re.escape, "\n".join(expected).split("…")))
    return not expected or re.fullmatch(pattern, "\n".join(lines), re.S)
