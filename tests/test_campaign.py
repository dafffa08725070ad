"""The short form of the fault campaign, and the order of system calls that no kill -9 can show."""

import re

import pytest

from tests.campaign.faults import FAULTS, plan
from tests.campaign.rig import Rig
from tests.campaign.run import EARLY_ACK, run
from tests.harness import wait_for

ACKNOWLEDGING = ("mqtt", "webhook", "confirmed")
# The descriptor and the first bytes of each call that matters. strace writes most bytes in octal.
CALLS = {
    "mqtt heard": r'(read|recvfrom)\(\d+<[^"]*"2.*?up/A8',
    "mqtt acknowledged": r'(write|sendto)\(\d+<[^"]*"@\\0*2',
    "webhook heard": r'(read|recvfrom)\(\d+<[^"]*"(POST /api/uplinks|\{\\"end_device_ids)',
    "webhook acknowledged": r'(write|sendto)\(\d+<[^"]*"HTTP/1.1 2',
    "confirmed heard": r'recvfrom\(.*\{\\"rxpk',
    "confirmed acknowledged": r'sendto\(.*\{\\"txpk',
    "written": r"pwrite64\(\d+<[^>]*\.db-wal>",
    "synced": r"f(data)?sync\(\d+<[^>]*\.db-wal>\) += 0",
}
NO_FSYNC = "import gateway.store.database as it\nit._PRAGMAS = it._PRAGMAS.replace('= FULL', '= NORMAL')\n"


def test_every_kind_of_fault_loses_nothing_and_changes_no_alert(tmp_path):
    report = run(tmp_path, plan(len(FAULTS), seed=1), seed=1)
    assert report.failures == []
    assert report.figures["alerts"]["on devices"]
    assert all(each["stored"] for each in report.figures["frames"].values())


def test_the_campaign_fails_when_acknowledgement_comes_before_the_commit(tmp_path):
    report = run(tmp_path, ["reload", "reload", "kill -9"], seed=1, env=EARLY_ACK, compare=False)
    assert any("acknowledged but not stored" in failure for failure in report.failures)


def acknowledgements(trace):
    """For each, whether the log was written after its message came, and synced after that."""
    found, stages = {name: [] for name in ACKNOWLEDGING}, {}
    for line in re.findall(r"(?m)^\w+\(\d+<(?:socket:|[^>]*db-wal).*", trace):
        match next((call for call, pattern in CALLS.items() if re.match(pattern, line)), "").split():
            case [name, "heard"]:
                stages[name] = "heard"
            case ["written"]:
                stages = dict.fromkeys(stages, "written")
            case ["synced"]:
                stages = {name: "synced" if stage == "written" else stage for name, stage in stages.items()}
            case [name, "acknowledged"] if name in stages:
                found[name].append(stages.pop(name) == "synced")
    return found


@pytest.mark.parametrize("daemon", ["as it is", "acknowledging early", "not syncing"])
def test_no_acknowledgement_precedes_its_fsync(tmp_path, exits, daemon):
    (tmp_path / "sitecustomize.py").write_text(NO_FSYNC)
    env = {"acknowledging early": EARLY_ACK, "not syncing": {"PYTHONPATH": str(tmp_path)}}.get(daemon)
    rig, trace = Rig(tmp_path / "site", exits, seed=1, env=env), tmp_path / "trace"
    calls = "trace=read,recvfrom,write,sendto,pwrite64,fsync,fdatasync"
    rig.start(["strace", "-D", "-y", "-o", trace, "-e", calls])
    rig.wait_until_listening()
    for name in ACKNOWLEDGING:  # one at a time, so that no message can pass on another's fsync
        source = rig.sources[name]
        for number in range(1, 11):
            source.send(next(source.frames))
            wait_for(lambda name=name, number=number: len(acknowledgements(trace.read_text())[name]) >= number)
    found = acknowledgements(trace.read_text())
    assert {name: all(each) for name, each in found.items()} == dict.fromkeys(ACKNOWLEDGING, daemon == "as it is")
