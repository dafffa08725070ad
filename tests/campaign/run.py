"""A run with faults, one without, and the comparison of both with the sensors' own record."""

import json
import signal
import time
from base64 import b64encode
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from tests.campaign import faults
from tests.campaign.rig import PATIENCE_S, Rig
from tests.campaign.sources import SENSORS
from tests.harness import wait_for

EARLY_ACK = {"PYTHONPATH": str(Path(__file__).with_name("early_ack"))}
_PAUSE_S = 0.12


@dataclass
class Report:
    figures: dict = field(default_factory=dict)
    failures: list = field(default_factory=list)

    def expect_none(self, what, found):
        if found := sorted(found, key=str):
            self.failures.append(f"{what}: {len(found)}, such as {found[:3]}")


class Stored:
    """The export, as each device's frames by their counter."""

    def __init__(self, rig):
        self.readings, self.alerts = rig.site.readings(), rig.site.json("alerts", "list", "--all")
        self.moments, self.frames = defaultdict(dict), defaultdict(lambda: defaultdict(list))
        for each in self.readings:
            self.moments[each["name"], each["time"]][each["sensor"]] = each["value"]
        for (name, _), values in self.moments.items():
            self.frames[name][values.get("f_counter")].append(values)

    def device_alerts(self):
        """With frame counters for times, since some frames are dated by their arrival."""

        def counter(alert, key):
            return self.moments.get((alert["name"], alert[key]), {}).get("f_counter", alert[key])

        return Counter(
            (each["name"], each["rule"], each["value"], *(counter(each, key) for key in ("since", "opened", "closed")))
            for each in self.alerts
            if each["name"] in self.frames
        )


def run(folder, names, seed, env=None, compare=True):
    report, began = Report(), time.monotonic()
    with ExitStack() as exits:
        rig = Rig(folder / "disturbed", exits, seed, env=env)
        rig.start()
        rig.wait_until_listening()
        rig.ask("POST", "/api/uplinks", json.dumps({"appkey": rig.secrets["appkey of serial"]}))  # a dead letter
        with rig.playing(_PAUSE_S):
            report.figures["faults"] = faults.inflict(rig, names, seed)
        _settle(rig, {name: each.acknowledged for name, each in rig.sources.items() if not each.can_lose})
        rig.show_everything()
        stored = _finish(rig, {})
        _check_storage(report, rig, stored)
        _check_delivery(report, rig, stored)
        _check_secrets(report, rig)
    if compare:
        _check_alerts(report, stored, _undisturbed(folder / "undisturbed", seed, rig, stored))
    report.figures["seconds"] = round(time.monotonic() - began)
    return report


def _settle(rig, expected):
    """Until each source's last frame is in and no upstream has a backlog. If that never comes, the checks say why."""

    def has_last(name, counters):
        return not counters or max(counters) in rig.site.values("f_counter", "--device", name)

    with suppress(AssertionError):
        wait_for(lambda: rig.logged() and all(has_last(*each) for each in expected.items()), PATIENCE_S)
        wait_for(lambda: _has_no_backlog(rig), PATIENCE_S)


def _has_no_backlog(rig):
    status = rig.status()
    is_sent = not any(any(each["backlog"].values()) for each in status["upstreams"])
    return is_sent and len({each["seq"] for each in rig.delivered("readings")["mqtt"]}) >= status["readings"]


def _finish(rig, expected):
    _settle(rig, expected)
    assert rig.end(signal.SIGTERM) == 0
    return Stored(rig)


def _undisturbed(folder, seed, disturbed, stored):
    """It is sent the same frames, less those that the air or the serial line lost."""
    frames = {
        name: [frame for counter, frame in source.sent.items() if not source.can_lose or counter in stored.frames[name]]
        for name, source in disturbed.sources.items()
    }
    with ExitStack() as exits:
        rig = Rig(folder, exits, seed, frames)
        rig.start()
        rig.wait_until_listening()
        with rig.playing(0):
            pass
        return _finish(rig, {name: source.sent for name, source in rig.sources.items()})


def _check_storage(report, rig, stored):
    report.figures["frames"] = figures = {}
    for name, source in rig.sources.items():
        frames, sent = stored.frames[name], source.sent
        figures[name] = {"sent": len(sent), "acknowledged": len(source.acknowledged), "stored": len(frames)}
        if arrived := getattr(source, "arrived", None):
            figures[name]["lost after a PUSH_ACK"] = len(arrived - frames.keys())
        report.expect_none(f"{name}: acknowledged but not stored", source.acknowledged - frames.keys())
        report.expect_none(f"{name}: stored twice", (counter for counter, each in frames.items() if len(each) > 1))
        report.expect_none(f"{name}: stored but never sent", frames.keys() - sent.keys())
        kept = {counter: {each: frames[counter][0].get(each) for each in SENSORS} for counter in frames.keys() & sent}
        report.expect_none(f"{name}: not as measured", (each for each in kept if kept[each] != sent[each].measured))
    used = Counter(rig.sources["confirmed"].downlink_counters)
    report.expect_none("downlink counters used twice", (counter for counter, times in used.items() if times > 1))
    letters = rig.site.json("dead-letters", "list")
    report.expect_none("dead letters", (each["detail"] for each in letters if "appkey" not in each["message"]))
    report.expect_none("tracebacks", (each[:2000] for each in rig.site.logged().split("Traceback")[1:]))
    report.figures["readings"] = len(stored.readings)


def _check_delivery(report, rig, stored):
    def identity(reading):
        return reading["name"], reading["sensor"], reading["time"], reading["value"]

    wanted, alerts = set(map(identity, stored.readings)), rig.delivered("alerts")
    states = {(each["id"], each["state"]) for each in stored.alerts if each["name"] in rig.sources}
    report.figures["delivered again"] = again = {}
    for name, items in rig.delivered("readings").items():
        numbered = {(each["seq"], identity(each)) for each in items}
        again[name] = len(items) - len(numbered)
        report.expect_none(f"upstream {name}: readings missing or made up", wanted ^ {each for _, each in numbered})
        seqs = Counter(seq for seq, _ in numbered)
        seqs.subtract(range(1, len(wanted) + 1))
        report.expect_none(f"upstream {name}: seq skipped or used twice", (seq for seq in seqs if seqs[seq]))
        report.expect_none(f"upstream {name}: alerts missing", states - {(a["id"], a["state"]) for a in alerts[name]})


def _check_secrets(report, rig):
    told = rig.everything_told().lower()

    def spellings(secret):
        with suppress(ValueError):
            yield b64encode(bytes.fromhex(secret)).decode()
        yield from (secret, b64encode(secret.encode()).decode())

    shown = (name for name, secret in rig.secrets.items() if any(each.lower() in told for each in spellings(secret)))
    report.expect_none("secrets shown", shown)
    report.figures["secrets"] = {"sought": len(rig.secrets), "in megabytes": round(len(told) / 1e6, 1)}


def _check_alerts(report, stored, calm):
    ours, theirs = stored.device_alerts(), calm.device_alerts()
    report.expect_none("alerts that the undisturbed run did not raise", ours - theirs)
    report.expect_none("alerts that only the undisturbed run raised", theirs - ours)
    report.expect_none("unlike the undisturbed run", (n for n, each in stored.frames.items() if each != calm.frames[n]))
    own = Counter(each["rule"] for each in stored.alerts if each["name"] not in stored.frames)
    report.figures["alerts"] = {"on devices": ours.total(), "undisturbed": theirs.total(), "on the gateway": own}
