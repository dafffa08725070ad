import json
import os
import signal
import socket
import subprocess
from urllib.request import urlopen

from tests.harness import (
    NOON,
    ROOT,
    STRANGER,
    TABLE,
    free_port,
    is_listening,
    mqtt_input,
    mqtt_upstream,
    uplink,
    wait_for,
)

UNIT = ROOT / "systemd/rimegate.service"


def test_a_reload_keeps_the_backlog_and_a_bad_edit_is_refused(site, broker, new_broker):
    far = new_broker()
    good = mqtt_input(broker.url) + mqtt_upstream(far.url)
    site.configure(good)
    site.start().wait_until("inputs", "up")
    broker.publish(*(uplink(time=NOON + n) for n in range(167)))
    site.daemon.send_signal(signal.SIGHUP)
    site.configure(good + "bacth = 5")
    wait_for(lambda: "the old settings stay" in site.logged())
    assert f"{site.config}: [[upstream]] number 1, bacth: unknown key; did you mean batch?" in site.logged()
    broker.publish(uplink(time=NOON - 1))
    site.configure(good)
    wait_for(lambda: site.json("status")["upstreams"][0]["backlog"]["readings"] == 504)
    wait_for(lambda: site.json("alerts", "list") == [])
    listener = broker.listen()
    site.configure(mqtt_input(broker.url) + mqtt_upstream(broker.url))
    wait_for(lambda: len(listener.items()) == 504)
    assert site.logged().count("input is up") == 1


def test_the_daemon_follows_the_device_file_and_commands(site, broker):
    site.configure(mqtt_input(broker.url))
    site.start().wait_until("inputs", "up")
    site.table.write_text(f"{TABLE}{STRANGER},new,,,,lht65,maybe\n")
    wait_for(lambda: "row 5, column active" in site.logged())
    site.table.write_text(f"{TABLE}{STRANGER},new,,,,lht65,1\n")
    wait_for(lambda: "device file applied" in site.logged())
    site.run("devices", "set", "new", "name=newer")
    broker.publish(uplink(STRANGER))
    assert wait_for(site.readings)[0]["name"] == "newer"
    assert [alert["state"] for alert in site.alerts("device-file")] == ["closed"]


def test_a_change_of_site_needs_a_restart(site):
    site.start()
    site.config.write_text(site.config.read_text().replace('"test"', '"other"'))
    wait_for(lambda: "site: a change needs a restart" in site.logged())


def test_a_second_daemon_is_refused_and_sigterm_ends_the_first(site):
    site.start()
    assert site.spawn("run").wait(30) == 1
    assert "another rimegate is already" in site.logged()
    assert site.json("status")["running"]
    site.stop()
    assert not site.json("status")["running"]
    assert "Traceback" not in site.logged()


def test_healthz(site, new_broker):
    port, broker = free_port(), new_broker()
    site.configure(mqtt_input(broker.url) + f'[web]\nlisten = "127.0.0.1:{port}"')
    site.start()
    wait_for(lambda: is_listening(port))

    def status():
        with urlopen(f"http://127.0.0.1:{port}/healthz") as reply:
            return json.load(reply)["status"]

    assert status() == "degraded"
    broker.start()
    wait_for(lambda: status() == "ok")
    site.configure()
    wait_for(lambda: not is_listening(port))


def test_a_worker_that_dies_takes_the_daemon_down(site, broker):
    site.configure(mqtt_input(broker.url))
    (site.folder / "sitecustomize.py").write_text("import gateway.envelopes\ngateway.envelopes.identify = None\n")
    site.start(env={"PYTHONPATH": str(site.folder)}).wait_until("inputs", "up")
    broker.publish(uplink())
    assert site.daemon.wait(30) == 1
    site.start()
    wait_for(site.values)


def test_systemd_hears_ready_watchdog_and_stopping_and_the_journal_gets_priorities(site):
    site.log.touch()
    log = site.log.stat()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0rimegate-test-{os.getpid()}")
        manager.settimeout(30)
        env = {"NOTIFY_SOCKET": f"@rimegate-test-{os.getpid()}", "WATCHDOG_USEC": "1000000"}
        site.start(env=env | {"JOURNAL_STREAM": f"{log.st_dev}:{log.st_ino}"})
        assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        site.daemon.terminate()
        wait_for(lambda: manager.recv(99) == b"STOPPING=1")
    assert site.logged().startswith("<6>running site='test'")


def test_the_unit_is_valid_and_hardened(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/rimegate/bin/rimegate", "/bin/true"))  # verify wants it to exist
    subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", unit], check=True)
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=29", "--no-pager", UNIT], check=True)


def test_status_says_why_the_web_server_is_down(site, exits):
    taken = exits.enter_context(socket.create_server(("127.0.0.1", 0)))
    site.configure(f'[web]\nlisten = "127.0.0.1:{taken.getsockname()[1]}"')
    site.start()
    wait_for(lambda: "Web: down: Address already in use" in site.run("status").stdout)


def test_the_daemon_keeps_its_claim_when_it_asks_for_its_own_status(site):
    lock = site.open().store.database.daemon_lock
    assert lock.claim()
    assert lock.is_claimed()
    assert site.json("status")["running"]
