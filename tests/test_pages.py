"""The dashboard, in Chromium and on the real daemon."""

import csv
import io
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from gateway.store.states import Link
from tests.harness import FREEZER, FRIDGE, HOUR, MINUTE, STRANGER, Site, payload, uplink
from tests.web import PASSWORD, Server, bearer

HOSTILE = '=A1"><img src=x onerror=alert(1)>'
BOXES = {name: f"A84041000000001{n}" for n, name in enumerate(["probeless", "stale", "new", "keyed", "a/../b?&#"])}
TABLE = f"""deviceid,name,displayname,partnumber,source,installed,appkey
{FREEZER},freezer,Walk-in freezer,lht65n,kitchen,2024-05-17,{"5A" * 16}
{FRIDGE},fridge,Milk fridge,lht65n,cafe,,
""" + "".join(f"{deviceid},{name},,lht65n,cafe,,\n" for name, deviceid in BOXES.items())
LIMITS = '[[trigger]]\nname = "warm"\nsensor = "probe_temperature"\nabove = 8\nfor = "30min"\n'
OFF_THE_NETWORK = "quic", "gpu", "background-networking", "component-update", "sync"
PAGES = "/", "/unit?device=freezer", "/alerts", "/commissioning", "/gateway", "/report", "/report/made"
expect.set_options(timeout=30_000)


def now():
    return round(time.time() * 1000)


def reports(deviceid, values, last):
    times = range(last - (len(values) - 1) * 20 * MINUTE, last + 1, 20 * MINUTE)
    return [uplink(deviceid, at, hex_=payload(5, each)) for at, each in zip(times, values, strict=True)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ExitStack() as exits:
        server = Server(Site(tmp_path_factory.mktemp("pages"), exits), LIMITS, TABLE)
        server.site.run("devices", "set", "a/../b?&#", f"displayname={HOSTILE}", f"address={HOSTILE}")
        server.site.ingest(
            *reports(FREEZER, [-18, -19, -18], now() - 9 * HOUR),
            *reports(FREEZER, [-18, -19.87, 9, 10, 11, 12.5], now()),
            *reports(FRIDGE, [4, 4.5], now()),
            *reports(BOXES["probeless"], [4, None], now()),
            *reports(BOXES["stale"], [4], now() - 2 * HOUR),
            *reports(BOXES["a/../b?&#"], [4], now()),
            uplink(STRANGER, now()),
            "<script>alert(1)</script>",
        )
        server.user("ada", "--role", "operator")
        yield server
        assert "Traceback" not in server.site.logged()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = [f"--disable-{each}" for each in OFF_THE_NETWORK]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def tab(browser):
    """A phone's. No request may leave the gateway, and no script may fail or be blocked."""
    with browser.new_context(viewport={"width": 360, "height": 740}) as context:
        tab, hosts, faults = context.new_page(), set(), []
        tab.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        tab.on("pageerror", faults.append)
        tab.on("dialog", faults.append)
        tab.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        yield tab
    assert (len(hosts), faults) == (1, [])


@pytest.fixture
def page(tab, server):
    tab.context.add_cookies(
        [{"name": "rimegate_session", "value": server.login("ada").json()["session"], "url": server.url}]
    )
    tab.clock.install()
    return tab


def card(page, name):
    return page.locator("article", has=page.get_by_role("link", name=name, exact=True))


def test_signing_in_by_keyboard_leads_to_the_page_that_was_wanted(tab, server):
    tab.goto(f"{server.url}/unit?device=fridge&span=7d")
    tab.get_by_label("Name").fill("ada")
    tab.get_by_label("Password").fill("wrong")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("alert")).to_have_text("Wrong name or password.")
    tab.get_by_label("Password").fill(PASSWORD)
    tab.keyboard.press("Enter")
    expect(tab).to_have_url(f"{server.url}/unit?device=fridge&span=7d")
    tab.get_by_role("button", name="Sign out").click()
    expect(tab).to_have_url(f"{server.url}/login")
    tab.goto(server.url)
    expect(tab.get_by_label("Password")).to_be_visible()


def test_the_overview_puts_trouble_first_and_calls_nothing_unknown_fine(page, server):
    page.goto(server.url)
    expect(page.locator("article").first).to_contain_text(re.compile(r"Walk-in freezer.*Too warm.*12\.5", re.S))
    states = {"probeless": "Value missing", "stale": "No recent value", "keyed": "Never heard", "Milk fridge": "OK"}
    for name, state in states.items():
        expect(card(page, name).locator(".state")).to_have_text(state)
    expect(card(page, "probeless").locator(".value")).to_have_text("— last 4 °C")
    expect(card(page, "Milk fridge")).to_contain_text(re.compile(r"4\.5.*below 8.*2\.99\sV.*-101\sdBm", re.S))
    page.get_by_label("Search").fill("MILK cafe")
    expect(page.locator("article")).to_have_count(1)
    server.site.ingest(uplink(FRIDGE, now(), hex_=payload(5, 6.25)))
    page.clock.fast_forward(10_000)
    expect(page.locator(".value")).to_have_text("6.25 °C")


def test_a_page_says_when_the_gateway_stops_answering(page, server):
    page.goto(server.url)
    banner = page.get_by_text("The gateway is not answering")
    expect(banner).to_be_hidden()
    server.site.daemon.send_signal(signal.SIGSTOP)
    try:
        page.clock.run_for(30_000)
        expect(banner).to_be_visible()
    finally:
        server.site.daemon.send_signal(signal.SIGCONT)
    page.clock.fast_forward(10_000)
    expect(banner).to_be_hidden()


def test_a_chart_shows_its_gaps_and_reads_values_off_by_pointer_and_keyboard(page, server):
    page.goto(server.url)
    page.get_by_role("link", name="Walk-in freezer").click()
    plot = page.locator("#plot")
    assert plot.locator(".line").get_attribute("d").count("M") == 2
    expect(plot.locator(".gap")).to_have_count(2)
    expect(plot.locator(".excursion")).to_have_count(1)
    expect(page.locator("#row")).to_contain_text("2024-05-17")
    assert "5A5A" not in page.content()
    plot.hover(position={"x": 5, "y": 50})
    expect(page.locator("#readout")).to_contain_text("-18 °C")
    plot.press("End")
    expect(page.locator("#readout")).to_contain_text("12.5 °C")
    page.get_by_role("link", name="3y").click()
    expect(page.locator("#plot")).to_have_accessible_name(re.compile(r"from -19\.87 to 12\.5"))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    rows = csv.DictReader(io.StringIO(Path(download.value.path()).read_text("utf-8-sig")))
    assert [row["value"] for row in rows if row["sensor"] == "probe_temperature"][-3:] == ["10.0", "11.0", "12.5"]


def test_an_acknowledgement_survives_a_refresh_and_reaches_the_report(page, server):
    page.goto(f"{server.url}/alerts")
    alert = card(page, "Walk-in freezer")
    alert.get_by_label("What did you find").fill(HOSTILE)
    made = page.locator("#made").element_handle()
    server.site.ingest(uplink(FREEZER, now(), hex_=payload(5, 12)))
    made.evaluate("element => element.textContent = ''")
    page.clock.fast_forward(10_000)
    expect(page.locator("#made")).not_to_be_empty()
    alert.get_by_role("button", name="Acknowledge").click()
    expect(alert).to_contain_text("Acknowledged by ada")
    [stored] = server.site.alerts("warm")
    assert (stored["state"], stored["acknowledged"]["note"]) == ("open", HOSTILE)

    alert.get_by_text("Silence this unit").click()
    alert.get_by_role("button", name="Silence").click()
    expect(page.get_by_text("is silenced until")).to_be_visible()
    page.get_by_role("button", name="End the silence").click()
    expect(page.get_by_text("is silenced until")).to_be_hidden()

    page.get_by_role("link", name="Report", exact=True).click()
    page.get_by_label("Unit").select_option("freezer")
    page.get_by_role("button", name="Open the report").click()
    expect(page.locator(".excursions")).to_contain_text(re.compile(rf"12\.5.*by ada.*{re.escape(HOSTILE)}", re.S))
    expect(page.get_by_text("End of the report")).to_be_visible()
    expect(page.locator(".line").first).to_have_css("fill", "none")  # the policy lets its stylesheet in
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert ",-19.87," in Path(download.value.path()).read_text("utf-8-sig")


def test_commissioning_follows_the_walk(page, server):
    page.goto(f"{server.url}/commissioning")
    new, keyed = (page.locator("#all li", has_text=BOXES[name]) for name in ("new", "keyed"))
    expect(new).to_contain_text("Never heard")
    expect(page.get_by_text(STRANGER)).to_be_visible()
    server.site.ingest(uplink(BOXES["new"], now()))
    with (store := server.site.store).transaction():
        store.links.put(BOXES["keyed"], Link(trouble="wrong key", rssi=-90))
    page.clock.fast_forward(3000)
    expect(new).to_contain_text(re.compile(r"Heard.*-101", re.S))
    expect(keyed).to_contain_text("Wrong key")
    deviceid = new.get_by_text(BOXES["new"])
    assert deviceid.bounding_box()["height"] < 25  # on one line, to be checked against the label
    with store.transaction():
        store.links.delete(BOXES["keyed"])


def test_every_page_fits_a_phone_and_keeps_text_as_text(page, server):
    page.goto(server.url)
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    for path in PAGES:
        assert page.goto(server.url + path).status == 200
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.locator("main img, main script").count() == 0


def test_pages_keep_to_the_callers_sources_and_role(server):
    viewer, cafe = bearer(server.jwt), bearer(server.token("cafe", "--source", "cafe", "--role", "operator"))
    for path in (*PAGES, "/unit.csv?device=freezer", "/report/made?device=freezer", "/report/made?format=csv"):
        assert server.get(path, viewer).status_code == 200
        reply = server.get(path, cafe)
        assert reply.status_code == (404 if "freezer" in path else 403 if path == "/gateway" else 200)
        assert not re.search(f"Walk-in|{FREEZER}|{STRANGER}", reply.text), path
    assert 'action="/alerts"' not in server.get("/alerts", viewer).text
    cookie = {"Cookie": f"rimegate_session={server.login('ada').json()['session']}", "Origin": "http://127.0.0.1:1"}
    for change in (
        {"action": "close", "alert": 1, "note": "no"},
        {"action": "silence", "device": "freezer", "length": "1h"},
    ):
        statuses = [server.ask("POST", "/alerts", each, data=change).status_code for each in (viewer, cookie, cafe)]
        assert statuses == [403, 403, 404]
    assert server.site.alerts("warm")[0]["state"] == "open"


@pytest.mark.parametrize(
    "path",
    [
        "/?page=0",
        "/unit",
        "/unit?device=freezer&span=9y",
        "/unit?device=freezer&to=0001-01-01",
        "/unit.csv?device=freezer&from=soon",
        "/alerts?before=x",
        "/report/made?first=2025-02-01&last=2025-01-01",
        "/report/made?first=0001-01-01",
    ],
)
def test_a_mistake_gets_a_page_that_names_it(server, path):
    assert server.get(path).json()["status"] == 400
    reply = server.get(path, bearer(server.jwt) | {"Accept": "text/html"})
    assert (reply.status_code, "That did not work" in reply.text) == (400, True)


def test_the_login_leads_nowhere_else_and_takes_no_session_as_a_link(server):
    for wanted in ("//example.org", "/\\example.org", "https://example.org", "/\t/example.org"):
        reply = server.ask("POST", "/login", {}, data={"username": "ada", "password": PASSWORD, "next": wanted})
        assert reply.headers["location"] == "/"
    assert not server.get("/login", {}, key=reply.cookies["rimegate_session"]).cookies


def test_the_demos_link_opens_signed_in_on_a_failing_freezer(tab, exits):
    command = [sys.executable, "-m", "gateway", "demo", "--duration", "5min"]
    demo = exits.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    exits.callback(demo.terminate)
    tab.goto(next(found[0] for line in demo.stdout if (found := re.search(r"http://\S+", line))))
    expect(tab.locator("article").first).to_contain_text(re.compile("Freezer 4.*Too warm", re.S))
    tab.get_by_role("link", name="Freezer 4").click()
    tab.get_by_role("link", name="7d").click()
    expect(tab.locator(".totals")).to_contain_text("100 %")
    tab.get_by_role("link", name="Gateway").click()
    expect(tab.locator("li", has_text="bridge").locator(".state")).to_have_text("Up")
    expect(tab.locator(".tiles")).to_contain_text(re.compile(r"\d\d:\d\d [A-Z+-]"))  # the clock names the host's zone


def test_an_idle_daemon_loads_no_templates():
    check = (
        "import sys, gateway.cli, gateway.daemon, gateway.web; print({'jinja2', 'gateway.report'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == f"set(){os.linesep}"


@pytest.mark.parametrize(
    ("method", "path", "status", "words"),
    [("GET", "/units", 404, "no such page"), ("GET", "/logout", 405, "no such page"), ("POST", "/alerts", 403, "role")],
)
def test_a_wrong_address_or_role_gives_a_browser_a_page(server, method, path, status, words):
    browser = bearer(server.jwt) | {"Accept": "text/html"}
    reply = server.ask(method, path, browser)
    assert (reply.status_code, "That did not work" in reply.text, words in reply.text) == (status, True, True)
    assert "default-src" in reply.headers["Content-Security-Policy"]
    assert server.ask(method, path).json()["status"] == status
    assert server.get("/api/nothing", browser).json()["status"] == 404
