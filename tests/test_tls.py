"""No client talks to a server whose certificate is a stranger's, or is for another name."""

import re
import ssl
import subprocess
from contextlib import nullcontext
from urllib.error import URLError
from urllib.request import install_opener

import pytest
from aiosmtpd.controller import Controller

from gateway.client import MetadataQuery
from tests.campaign.servers import Sink
from tests.harness import free_port, mqtt_input, mqtt_upstream, uplink, wait_for

NAMES = {"right": "IP:127.0.0.1", "stranger": "IP:127.0.0.1", "misnamed": "DNS:other.example"}
COMPLAINTS = {"stranger": "self.signed", "misnamed": "mismatch"}


@pytest.fixture(params=NAMES)
def kind(request, site, monkeypatch):
    """The certificate that servers show. This machine trusts all but the stranger's."""
    for name, subject in NAMES.items():
        options = f"-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key"
        command = f"openssl req {options} -out {name}.pem -addext subjectAltName={subject}"
        subprocess.run(command.split(), cwd=site.folder, check=True, capture_output=True)
    trusted = site.folder / "trusted.pem"
    trusted.write_text("".join((site.folder / f"{name}.pem").read_text() for name in ("right", "misnamed")))
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(variable, str(trusted))
    return request.param


@pytest.fixture
def tls(site, kind):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(site.folder / f"{kind}.pem", site.folder / f"{kind}.key")
    return context


@pytest.fixture
def tls_broker(site, kind, new_broker):
    return new_broker(
        f"allow_anonymous true\ncertfile {site.folder}/{kind}.pem\nkeyfile {site.folder}/{kind}.key"
    ).start()


def test_inputs_upstreams_and_the_heartbeat(site, kind, tls, tls_broker, exits):
    sink, mqtts = Sink(exits, tls), tls_broker.url.replace("mqtt", "mqtts")
    https = f"https://127.0.0.1:{sink.server_port}"
    posters = "".join(f'[[upstream]]\ntype = "{each}"\nurl = "{https}/{each}"\n' for each in ("http", "influx"))
    site.configure(f'{mqtt_input(mqtts)}{mqtt_upstream(mqtts)}{posters}[heartbeat]\nurl = "{https}/ping"')
    site.ingest(uplink())
    site.start()
    if kind == "right":
        wait_for(lambda: len({path for path, _ in sink.accepted}) == 3)
        site.wait_until("inputs", "up")
        site.wait_until("upstreams", "up", "cloud")
        return
    for part in ("input=feed", "upstream=cloud", "upstream=http", "upstream=influx", "heartbeat=heartbeat"):
        wait_for(lambda part=part: re.search(f"{part} .*TLS failed: .*{COMPLAINTS[kind]}", site.logged()))
    assert sink.accepted == []


class Mailbox:
    def __init__(self):
        self.accepted = []

    async def handle_DATA(self, _server, _session, envelope):
        self.accepted.append(envelope.content)
        return "250 OK"


@pytest.mark.parametrize("service", ["ntfy", "starttls", "smtps"])
def test_notification(site, kind, tls, exits, service):
    if service == "ntfy":
        far = Sink(exits, tls)
        url = f"ntfys://127.0.0.1:{far.server_port}/freezers?mode=private"
    else:
        far, port, mode = Mailbox(), free_port(), {"starttls": "starttls", "smtps": "ssl"}[service]
        server = Controller(far, "127.0.0.1", port, **{"tls_context" if mode == "starttls" else "ssl_context": tls})
        server.start()
        exits.callback(server.stop)
        url = f"mailtos://127.0.0.1:{port}?smtp=127.0.0.1&from=gate@example.org&to=me@example.org&mode={mode}"
    site.configure(f'[[notify]]\nurl = "{url}"')
    site.run("alerts", "test", exit_code=int(kind != "right"))
    assert len(far.accepted) == (kind == "right")


def test_the_python_client(kind, tls, exits):
    install_opener(None)  # from Python 3.13, urlopen keeps the authorities that it first loaded
    sink = Sink(exits, tls)
    query = MetadataQuery(f"https://name:token@127.0.0.1:{sink.server_port}/meta", ["freezer"])
    with nullcontext() if kind == "right" else pytest.raises(URLError, match=COMPLAINTS[kind]):
        list(query.get())
    assert len(sink.accepted) == (kind == "right")
