"""The manual's deployment files, commands and links."""

import re
import shlex
import subprocess

import pytest

from harness import ROOT, WIREGRAPH, until

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def name(page):
    return page.stem


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_each_whole_deployment_file_passes_check(mesh, page):
    for text in blocks(page, "yaml"):
        if re.search(r"^mesh:", text, re.M) and not re.search(r"^libraries:", text, re.M):
            mesh.run("check", mesh.deploy(text))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_each_command_and_option_exists(page):
    text = page.read_text()
    lines = "".join(blocks(page, "sh")).splitlines() + re.findall(r"`(wiregraph [^`]*)`", text)
    for command, rest in re.findall(r"\bwiregraph ([a-z]+)([^|&;\n]*)",
                                    re.sub("#.*", "", "\n".join(lines))):
        usage = subprocess.run([WIREGRAPH, command, "--help"], capture_output=True, text=True)
        assert usage.returncode == 0, command
        for option in re.findall(r" (--[a-z-]+)", rest):
            assert option in usage.stdout, (command, option)


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-")
                                  for text in headings], (page.name, anchor)
        assert page is PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text()


def test_the_readme_s_two_nodes(mesh):
    first, second, _, publish, replay = (
        re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda port: str(mesh.port(int(port[0]))),
               line.replace("/tmp/", f"{mesh.folder}/")).replace("build/wiregraph", str(WIREGRAPH))
        for line in blocks(PAGES[0], "sh")[1].splitlines())
    nodes = [mesh.start(shlex.split(line.rstrip("&"))) for line in (first, second)]
    until(lambda: all("is alive" in node.err for node in nodes), "the nodes")
    mesh.start(["sh", "-c", publish]).wait()
    until(lambda: mesh.start(["sh", "-c", replay]).wait(None).lines == ["1", "2", "3"], "replay")
