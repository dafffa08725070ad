import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from gateway import config
from gateway.cli import main
from tests.harness import NOON, mqtt_input, mqtt_upstream, uplink

URL = "mqtt://127.0.0.1:1"


def test_init_writes_a_config_that_is_good_with_and_without_its_settings(site):
    site.config.unlink()
    site.table.unlink()
    site.run("init")
    site.run("check")
    site.config.write_text(site.config.read_text().replace("\n## ", "\n"))
    site.run("check")
    assert len(config.load(site.config).inputs) >= 2
    assert not (site.folder / "rimegate.db").exists()
    assert "exists already" in site.run("init", exit_code=1).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('timzone = "UTC"', "timzone: unknown key; did you mean timezone?"),
        ('timezone = "Mars/Olympus"', "timezone: no zone is called"),
        ("site = campus", "not valid TOML"),
        ('[devices]\noffline_after = "soon"', "[devices] offline_after: 'soon' is not a duration"),
        ("[devices]\noffline_after = 60", "offline_after: expected text in quotes"),
        ('[devices]\nlink_readings = ["rsi"]', "use one of: rssi, snr, f_counter"),
        ('[devices]\nfile = "absent.csv"', "absent.csv: No such file"),
        ('[input]\ntype = "mqtt"', "write [[input]]"),
        ('[[input]]\ntype = "mqt"', "type: 'mqt' is unknown; did you mean mqtt?"),
        (f'[[input]]\ntype = "mqtt"\nurl = "{URL}"', "topics: missing"),
        (mqtt_input(URL).replace("up/#", "up/#/x"), "topics: in 'up/#/x'"),
        (mqtt_input("http://user:hunter2@host"), "url: write"),
        (mqtt_input(URL, 'username = "a"\npassword_file = "absent"'), "cannot read the secret"),
        (mqtt_input(URL.replace("mqtt", "mqtts"), 'ca_file = "absent"'), "ca_file: No such file"),
        (mqtt_upstream("mqtt://127.0.0..1"), "url: write"),
        (mqtt_upstream(URL) * 2, "two are called 'cloud'"),
        (mqtt_upstream(URL, 'topic = "a/{appkey}"'), "{appkey} is a secret"),
        (mqtt_upstream(URL, 'topic = "a/{nmae}"'), "no device has a column {nmae}"),
        ('[web]\nlisten = "8080"', "[web] listen: write HOST:PORT"),
    ],
)
def test_a_mistake_is_named_with_its_key_and_fix(site, text, message):
    site.config.write_text(text)
    output = site.run("check", exit_code=1).stderr
    assert message in output
    assert str(site.folder) in output
    assert "hunter2" not in output


def test_the_config_is_found_by_option_then_environment_then_folder(site, monkeypatch):
    monkeypatch.chdir(site.folder)
    (site.folder / "other.toml").write_bytes(b'\xef\xbb\xbfsite = "other"\r\n')

    def status(*options, **env):
        return CliRunner().invoke(main, [*options, "status"], env=env).output

    assert "Site test" in status()
    assert "Site other" in status(RIMEGATE_CONFIG="other.toml")
    assert "Site test" in status("-c", "rimegate.toml", RIMEGATE_CONFIG="other.toml")


def test_a_file_that_is_no_database_is_reported_and_kept(site):
    (site.folder / "rimegate.db").write_text("my notes " * 100)
    assert "is damaged" in site.run("status", exit_code=1).stderr
    assert (site.folder / "rimegate.db").read_text() == "my notes " * 100


def test_help_imports_none_of_the_machinery():
    script = "import sys, gateway.cli; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sqlite3", "asyncio", "paho", "msgspec", "structlog", "starlette"} & set(modules)


def test_status_imports_nothing_of_the_daemons(site):
    site.run("status")
    command = [sys.executable, "-X", "importtime", "-m", "gateway", "-c", site.folder / "rimegate.toml", "status"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "sqlite3" in modules
    assert not {"asyncio", "paho", "sqlite_utils", "structlog", "starlette"} & set(modules)


def test_a_damaged_page_and_a_full_output_are_reported_in_words(site):
    site.ingest(*(uplink(time=NOON + n) for n in range(300)))
    with Path("/dev/full").open("w") as full:
        assert site.spawn("export", stdout=full).wait() != 0
    assert "No space left" in site.logged()
    assert "Traceback" not in site.logged()
    with (site.folder / "rimegate.db").open("r+b") as file:
        file.seek(-8192, 2)
        file.write(b"\xff" * 8192)
    assert "is damaged" in site.run("export", exit_code=1).stderr
