import sqlite3
import subprocess
from contextlib import closing

from tests.harness import (
    NOON,
    SHARED,
    mqtt_input,
    mqtt_upstream,
    needs_shared_data,
    payload,
    uplink,
    wait_for,
)


@needs_shared_data
def test_the_campus_event_travels_from_one_broker_to_another(site, broker, new_broker):
    far = new_broker().start()
    site.configure(
        mqtt_input(broker.url) + mqtt_upstream(far.url), f'[devices]\nfile = "{SHARED}/campus/Tfreezers.csv"'
    )
    listener = far.listen()
    site.start().wait_until("inputs", "up")
    broker.publish((SHARED / "campus/event.json").read_bytes())
    assert [(each["name"], each["value"], each["unit"]) for each in wait_for(listener.items)[:3]] == [
        ("th6", 2.989, "V"),
        ("th6", 3.39, "°C"),
        ("th6", 69, "%"),
    ]


def test_what_is_sent_while_the_daemon_is_dead_waits_for_it(site, broker):
    site.configure(mqtt_input(broker.url))
    site.start().wait_until("inputs", "up")
    site.kill()
    broker.publish(*(uplink(time=NOON + n, hex_=payload(n)) for n in range(50)))
    site.configure(mqtt_input(broker.url).replace('"feed"', '"renamed"'))
    site.start()
    wait_for(lambda: site.values() == list(range(50)))


def test_a_message_is_not_acknowledged_until_it_is_committed(site, broker):
    site.configure(mqtt_input(broker.url))
    site.start().wait_until("inputs", "up")
    with closing(sqlite3.connect(site.folder / "rimegate.db")) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        broker.publish(uplink())
        wait_for(lambda: "nothing can be stored" in site.logged())
        site.kill()
    assert site.values() == []
    site.start()
    wait_for(site.values)


def test_it_subscribes_again_to_a_broker_that_forgot_and_survives_nonsense(site, new_broker):
    broker = new_broker()
    site.configure(mqtt_input(broker.url))
    site.start()
    wait_for(lambda: "Connection refused" in site.run("status").stdout)
    broker.start()
    site.wait_until("inputs", "up")
    broker.stop()
    site.wait_until("inputs", "down")
    broker.start()
    site.wait_until("inputs", "up")
    broker.publish("hello", uplink())
    assert wait_for(site.values) == [3.39]
    assert site.json("status")["inputs"][0]["messages"] == {"unreadable": 1, "stored": 1}


def test_status_says_when_the_feed_arrives_at_qos_0(site, broker):
    site.configure(mqtt_input(broker.url))
    assert site.start().wait_until("inputs", "up")["detail"] == ""
    broker.publish(uplink(), qos=0)
    wait_for(lambda: "QoS 0" in site.run("status").stdout)


def test_a_topic_that_left_the_config_is_no_longer_heard(site, broker):
    site.configure(mqtt_input(broker.url))
    site.start().wait_until("inputs", "up")
    site.configure(mqtt_input(broker.url).replace("up/#", "new/#"))
    wait_for(lambda: site.logged().count("input is up") == 2)
    broker.publish(uplink(hex_=payload(1)))
    broker.publish(uplink(time=NOON + 1), topic="new/1")
    assert wait_for(site.values) == [3.39]


def test_an_input_that_hears_the_upstream_does_not_echo(site, broker):
    site.configure(mqtt_input(broker.url).replace("up/#", "#") + mqtt_upstream(broker.url))
    site.start().wait_until("inputs", "up")
    broker.publish("hello", uplink())
    wait_for(lambda: site.json("status")["inputs"][0]["messages"].get("ignored", 0) >= 3)
    assert site.reasons() == ["malformed"]


def certificate(folder, name):
    subprocess.run(
        f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        f" -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem".split(),
        cwd=folder,
        check=True,
        capture_output=True,
    )


def test_tls_and_passwords(site, new_broker):
    folder = site.folder
    for name in ("broker", "client"):
        certificate(folder, name)
    subprocess.run(["mosquitto_passwd", "-b", "-c", folder / "users", "gate", "s3cret-word"], check=True)
    broker = new_broker(
        f"certfile {folder}/broker.pem\nkeyfile {folder}/broker.key\ncafile {folder}/client.pem\n"
        f"require_certificate true\npassword_file {folder}/users"
    ).start()
    url = broker.url.replace("mqtt", "mqtts")
    login = 'username = "gate"\npassword_file = "password"\ncert_file = "client.pem"\nkey_file = "client.key"\n'
    (folder / "password").write_text("wrong-word\n")
    site.configure(mqtt_input(url, login))
    site.start()
    wait_for(lambda: "TLS failed: self" in site.logged())
    site.configure(mqtt_input(url, login + 'ca_file = "broker.pem"'))
    wait_for(lambda: "Not authorized" in site.logged())
    (folder / "password").write_text("s3cret-word\n")
    site.wait_until("inputs", "up")

    def log_in(client):
        client.tls_set(folder / "broker.pem", folder / "client.pem", folder / "client.key")
        client.username_pw_set("gate", "s3cret-word")

    broker.publish(*(uplink(time=NOON + n) for n in range(200)), prepare=log_in)
    wait_for(lambda: len(site.values()) == 200)
    assert "-word" not in site.logged() + site.run("status").output
