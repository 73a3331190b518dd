"""Every page of the console, in headless Chromium against a live mesh."""

import pytest

from asking import FAN, FUSED, GYRO, MARKUP, MEAN, NOTES, RAW, THIN, WITH_A_FAN, fan, fill, samples
from browser import CHROMIUM, Browser
from harness import until

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")
TOKEN = "a-token-for-this-test"


def visit_the_mesh(browser):
    browser.shows(".tiles", "3 of 3")
    browser.shows(".map .wire.good")
    browser.shows("td", "a → b")


def search_the_catalog(browser):
    browser.click("nav a[href='#/catalog']")
    browser.shows("td", MARKUP)
    assert not browser.texts("main img, main td b")
    browser.type("gyro")
    until(lambda: browser.texts("td a") == [GYRO], "the search")


def follow_a_route(browser, a):
    browser.click("td a")
    browser.shows("h1", GYRO)
    browser.shows("dd a", FUSED)
    browser.shows(".legend", "x -34")
    a.run("pub", GYRO, "--format", "jsonl", input=samples(35, 40, -1))
    browser.shows(".legend", "x -39")
    browser.shows("td", "t=3.9  x=-39")
    browser.shows("path.series")
    browser.shows(".card", "None in the last")
    browser.type("2199-01-01")
    browser.click("form button")
    browser.shows(".card", "No record in this time")


def follow_the_dataflow_to_a_trace(browser):
    browser.click("nav a[href='#/flow']")
    browser.shows(".vertex text", "window")
    until(lambda: {RAW, GYRO, MEAN, FUSED, THIN, NOTES} <= set(browser.texts(".vertex .title")),
          "the routes of every node")
    browser.click(f"svg a[href='#/route/{THIN}']")
    browser.shows("td .badge", "DELIVERY_SAMPLED")
    browser.click("td a[href^='#/trace/']")
    browser.shows(".vertex.warn", THIN)
    browser.shows(".vertex", RAW)
    browser.type(MEAN)
    browser.click("form button")
    browser.shows(".vertex", "10 records")


def test_every_page(mesh):
    (mesh.folder / "token").write_text(TOKEN)
    a, b, _ = fill(
        mesh, WITH_A_FAN.replace('"127.0.0.1:13"', '{listen: "127.0.0.1:13", token_file: token}'))
    url = f"http://127.0.0.1:{mesh.port(13)}/"
    with Browser(mesh.folder) as browser:
        browser.open(url)
        browser.shows("main", "asks for a token")
        browser.type(TOKEN)
        browser.click("form button")
        visit_the_mesh(browser)
        search_the_catalog(browser)
        follow_a_route(browser, a)
        follow_the_dataflow_to_a_trace(browser)
        browser.click("nav a[href='#/shadows']")
        with fan(mesh):
            b.run("write", FAN, "percent=61", "--wait")
            browser.shows(".shadows tr", "percent616161")

        browser.resize(375, 700, "dark")
        for page, sign in [(f"trace/{NOTES}", ".vertex"), (f"route/{NOTES}", "h1"),
                           ("catalog", "input[type=search]")]:
            browser.open(f"{url}#/{page}")
            browser.shows(sign)
            browser.shows("td", MARKUP)
            assert not browser.texts("main img, main td b")
            assert browser.value("document.documentElement.scrollWidth") == 375
        assert browser.value("getComputedStyle(document.body).backgroundColor") == "rgb(15, 21, 27)"

        b.kill()
        browser.open(f"{url}#/")
        browser.shows(".map .vertex.bad", "dead")
        browser.shows("#notice", "No reply from b")
        assert browser.faults == []
