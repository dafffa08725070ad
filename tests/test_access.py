import base64
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
import requests

from gateway import access
from gateway.web.routes import ROUTES
from gateway.web.server import MOST_CONNECTIONS
from gateway.web.throttle import WINDOW, Throttle
from tests.harness import DAY, FREEZER, FRIDGE, NOON, payload, uplink
from tests.web import PASSWORD, Server, bearer, serving

GUARDED = [route for route in ROUTES if route.role != "public"]
# What a route is asked for, so that it would show the kitchen's freezer to somebody who may see it.
IN_PATH = {"site": "test", "source": "kitchen", "query": "temperature for freezer by 1h"}
QUERIES = {
    "timeseries": {"from": 1, "to": 2**32},
    "unit_show": {"device": "freezer"},
    "unit_download": {"device": "freezer"},
    "reports_make": {"first": "2026-03-01", "last": "2026-03-01"},
}
SHOW_NO_DEVICE = {"openapi", "metrics", "machine_show"}
LIVE = {"stages": [{"action": "live", "params": {"source": "kitchen", "id": "freezer"}}]}
KITCHEN_ONLY = ("Walk-in", FREEZER, "-19.87", "door ajar")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory) as server:
        server.site.ingest(uplink(hex_=payload(-19.87)), uplink(FRIDGE))
        store = server.site.store
        with store.transaction():
            store.alerts.open("door", store.devices.find("freezer"), NOON, "door ajar")
            store.alerts.open("slow", None, NOON, "the disk is slow")
        yield server


def visit(server, route, headers):
    path = re.sub(r"\{(\w+).*?\}", lambda match: IN_PATH.get(match[1], "freezer"), route.path)
    body = LIVE if route.method == "POST" else None
    return server.ask(
        route.method, path, headers | {"Origin": server.url}, params=QUERIES.get(route.handler.__name__), json=body
    )


def forms(name, token, session):
    basic = base64.b64encode(f"{name}:{token}".encode()).decode()
    return [
        bearer(token),
        {"Authorization": f"Basic {basic}"},
        {"OD-SESSION": session},
        {"Cookie": f"rimegate_session={session}"},
    ]


def test_only_health_the_login_and_static_files_are_public():
    public = {route.path for route in ROUTES if route.role == "public" and not route.path.startswith("/static/")}
    assert public - {"/login"} == {"/healthz", "/api/login"}


def test_no_route_gives_anything_without_a_valid_credential(server):
    revoked = forms("gone", server.token("gone", "--role", "operator"), server.user("gone", "--role", "operator"))
    assert [server.get("/api/devices", headers).status_code for headers in revoked] == [200] * 4
    server.site.run("token", "revoke", "gone")
    server.site.run("users", "remove", "gone")
    server.token("gone"), server.user("gone")  # the name alone revives nothing
    claims = jwt.decode(server.jwt, options={"verify_signature": False})
    wrong = [
        *forms("tester", jwt.encode(claims, jwt.Key.from_secret("k" * 32), "HS256"), "guess"),
        *forms("tester", "", ""),
        *forms("\xe9", "\xe9.\xe9.\xe9", "\xe9"),
        bearer(jwt.encode(claims, None, "none")),
        bearer(server.token("expired", "--for", "0s")),
        forms("somebody else", server.jwt, "")[1],
        {"Authorization": "Basic \xe9"},
        bearer("wrong") | {"OD-SESSION": server.user("second")},
    ]
    for route in GUARDED:
        for headers in ({}, *wrong, *revoked):
            reply = visit(server, route, headers)
            assert reply.status_code == (303 if route.sign_in else 401), (route.path, headers)
            assert not any(secret in reply.text for secret in KITCHEN_ONLY)


def test_no_route_shows_one_source_to_another(server):
    options = "--source", "cafe", "--role", "operator"
    outsiders = forms("cafe", server.token("cafe", *options), server.user("cafe", *options))
    insider = bearer(server.token("kitchen", "--source", "kitchen"))
    for route in GUARDED:
        if "logout" in route.path:
            continue
        for headers in outsiders:
            reply = visit(server, route, headers)
            assert reply.status_code not in (401, 500)
            assert not any(secret in reply.text for secret in KITCHEN_ONLY), route.path
        if route.handler.__name__ == "pipe" or (route.method == "GET" and route.handler.__name__ not in SHOW_NO_DEVICE):
            assert any(secret in visit(server, route, insider).text for secret in KITCHEN_ONLY), route.path
    for path in ("/api/devices", "/api/alerts", "/api/readings"):
        hidden, absent = (server.get(path, outsiders[0], device=name) for name in ("freezer", "nothing"))
        assert (hidden.status_code, hidden.text) == (404, absent.text)
    assert server.get("/metrics", insider).status_code == 403
    courier = bearer(server.token("courier", "--source", "cafe", "--role", "ingest"))
    assert server.ask("POST", "/api/uplinks", courier, data=uplink(time=NOON + 1)).status_code == 403
    assert "disk" in server.get("/api/alerts").text
    assert "disk" not in server.get("/api/alerts", insider).text


def test_every_route_needs_its_role(server):
    allowed = {"viewer": {"viewer"}, "operator": {"viewer", "operator"}, "ingest": {"ingest"}}
    for role, roles in allowed.items():
        headers = bearer(server.token(role, "--role", role))
        for route in GUARDED:
            assert ("needs the role" in visit(server, route, headers).text[:100]) == (route.role not in roles)


def test_the_cookie_changes_nothing_from_another_site(server):
    server.user("browser")
    reply = server.login("browser")
    assert {"httponly", "samesite=lax"} <= set(reply.headers["set-cookie"].lower().split("; "))
    cookie = {"Cookie": f"rimegate_session={reply.cookies['rimegate_session']}"}
    for forged in ({}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert server.ask("POST", "/api/logout", cookie | forged).status_code == 403
    login = {"username": "browser", "password": PASSWORD}
    assert server.ask("POST", "/api/login", {"Sec-Fetch-Site": "cross-site"}, json=login).status_code == 403
    assert server.get("/api/devices", cookie).status_code == 200
    assert server.ask("POST", "/api/logout", cookie | {"Origin": server.url}).status_code == 200
    assert server.get("/api/devices", cookie).status_code == 401


def test_failed_logins_are_limited_even_when_sent_together(server):
    server.user("guessed")
    with ThreadPoolExecutor(8) as pool:
        statuses = pool.map(lambda guess: server.login("guessed", str(guess)).status_code, range(8))
    assert sorted(statuses) == [401] * 5 + [429] * 3
    assert 0 < int(server.login("guessed").headers["Retry-After"]) <= 300
    assert server.user("bystander")
    assert server.login("admin", "admin").status_code == 401


def test_the_limit_covers_many_names_and_many_addresses_and_passes():
    throttle = Throttle()
    for number in range(50):
        throttle.fail(f"address {number}", "ann", 0)
        throttle.fail("one address", f"name {number}", 0)
    assert throttle.wait("new address", "ann", 1) == throttle.wait("one address", "new name", 1) == WINDOW - 1
    assert throttle.wait("new address", "new name", 1) == throttle.wait("one address", "ann", WINDOW) == 0


def test_a_session_ends_with_its_password_or_its_time(server):
    session, store = server.user("changer"), server.site.store
    created = store.accounts.named("user", "changer").created
    assert access.by_session(store, session, created + 29 * DAY)
    assert not access.by_session(store, session, created + 31 * DAY)
    server.site.run("users", "password", "changer", "--password-stdin", stdin="another passw\u00f6rd\r\n")
    assert server.get("/api/devices", {"OD-SESSION": session}).status_code == 401
    assert server.login("changer").status_code == 401
    assert server.login("changer", "another passwo\u0308rd").status_code == 200


def test_secrets_are_neither_stored_nor_listed(server):
    session = server.user("private")
    stored = b"".join(file.read_bytes() for file in server.site.folder.glob("rimegate.db-wal"))
    assert b"private" in stored
    assert not any(secret.encode() in stored for secret in (PASSWORD, session, server.jwt))
    for kind in ("users", "token"):
        assert set(server.site.json(kind, "list")[0]) == {"name", "role", "sources", "since", "until"}
    assert "5A5A" not in server.get("/api/devices").text


def test_another_installations_token_is_refused(server, site):
    assert server.get("/api/devices", bearer(site.run("token", "create", "tester").stdout.strip())).status_code == 401


def test_mistakes_with_accounts_are_named(site):
    assert "8 to" in site.run("users", "add", "ann", "--password-stdin", stdin="short", exit_code=1).output
    assert "no colon" in site.run("token", "create", "a:b", exit_code=1).output
    assert "no token is called" in site.run("token", "revoke", "a", exit_code=1).output
    assert "no token is called" in site.run("token", "revoke", "caf\udce9", exit_code=1).output  # typed in Latin-1
    for source in ("", "caf\udce9"):
        assert "a source needs" in site.run("token", "create", "a", "--source", source, exit_code=1).output
    assert "No device has the source 'kichen'" in site.run("token", "create", "a", "--source", "kichen").stderr
    assert "already" in site.run("token", "create", "a", exit_code=1).output
    site.run("users", "add", "ann", stdin=f"{PASSWORD}\n{PASSWORD}\n")
    assert "(all)" in site.run("users", "list").stdout


def test_a_large_body_is_refused_before_it_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"POST /api/login HTTP/1.1\r\nHost: x\r\nContent-Length: 999999999\r\n\r\n")
        assert b" 413 " in connection.recv(1000)
    assert server.ask("POST", "/api/login", {}, data=iter([b" " * 20_000])).status_code == 413
    for body in (b"", b"[" * 9000, b'{"x":' + b"[" * 9000, b'{"username":"\xff","password":""}'):
        assert server.ask("POST", "/api/login", {}, data=body).status_code == 400


def test_tls(site, exits):
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=gateway"
    command = ["openssl", "req", *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=site.folder, check=True, capture_output=True)
    for files, cause in (('cert_file = "cert.pem"', "PEM"), ('cert_file = "none.pem"', "No such file")):
        site.configure(f"[web]\n{files}")
        assert cause in site.run("check", exit_code=1).output
    server = Server(site, 'cert_file = "cert.pem"\nkey_file = "key.pem"')
    site.run("users", "add", "ann", "--password-stdin", stdin=PASSWORD)
    login = {"username": "ann", "password": PASSWORD}
    reply = requests.post(f"https://127.0.0.1:{server.port}/api/login", json=login, verify=site.folder / "cert.pem")
    assert "Secure" in reply.headers["set-cookie"]
    address = "127.0.0.1", server.port
    silent = [exits.enter_context(socket.create_connection(address, 30)) for _ in range(MOST_CONNECTIONS + 1)]
    assert silent[0].recv(1) == b""  # those that never shake hands count too
    site.stop()
