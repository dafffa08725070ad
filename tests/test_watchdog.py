import os
import socket

import pytest

from tests.harness import mqtt_input, uplink, wait_for

HANG = """
import sys, time
import gateway.envelopes

def hang(body):
    print("hanging", file=sys.stderr, flush=True)
    time.sleep(600)

gateway.envelopes.identify = hang
"""


def test_a_hung_loop_stops_feeding_the_watchdog_and_its_message_outlasts_the_restart(site, broker, exits):
    site.configure(mqtt_input(broker.url))
    (site.folder / "sitecustomize.py").write_text(HANG)
    manager = exits.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(f"\0rimegate-hang-{os.getpid()}")
    manager.settimeout(30)
    env = {"NOTIFY_SOCKET": f"@rimegate-hang-{os.getpid()}", "WATCHDOG_USEC": "400000", "PYTHONPATH": str(site.folder)}
    site.start(env=env).wait_until("inputs", "up")
    assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
    broker.publish(uplink())
    wait_for(lambda: "hanging" in site.logged())
    manager.settimeout(1)
    with pytest.raises(TimeoutError):
        for _ in range(600):  # what was waiting, which is at most 512
            manager.recv(99)
    site.kill()
    site.start()
    wait_for(site.values)
