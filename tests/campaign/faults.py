"""What goes wrong. Faults overlap, but for two that need the same thing."""

import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

from tests.campaign.rig import PATIENCE_S, SETTINGS
from tests.harness import wait_for

_BETWEEN_S = 0.15  # at most


def _last(random):
    time.sleep(random.uniform(0.05, 0.8))


def kill(rig, random):
    rig.end(signal.SIGKILL)
    rig.start()


def kill_while_starting(rig, random):
    rig.end(signal.SIGKILL)
    rig.spawn()
    _last(random)
    kill(rig, random)


def slow_disk(rig, random):
    """The daemon is stopped in good order, and each fsync of its next run takes longer."""
    assert rig.end(signal.SIGTERM) == 0
    delay = f"inject=fsync,fdatasync:delay_enter={random.randint(20_000, 150_000)}"
    rig.start(["strace", "-Df", "--seccomp-bpf", "-o/dev/null", "-e", "trace=fsync,fdatasync", "-e", delay])


def reload(rig, random):
    key = random.choice(list(SETTINGS))
    rig.settings[key] = next(value for value in SETTINGS[key] if value != rig.settings[key])
    _save(rig, "", "config reloaded")


def mistype_config(rig, random):
    _save(rig, f"pasword_{random.getrandbits(32)} = {rig.secrets['feed']!r}", "alert: the old settings stay")
    rig.configure()


def _save(rig, more, answer):
    before = rig.logged().count(answer)
    rig.configure(more)
    rig.daemon.send_signal(signal.SIGHUP)
    wait_for(lambda: rig.logged().count(answer) > before, PATIENCE_S)


def restart_broker(name, rig, random):
    broker = getattr(rig, name)
    broker.stop()
    _last(random)
    broker.start()


def silence_broker(name, rig, random):
    line = getattr(rig, name).line
    line.is_silent = True
    _last(random)
    line.hang_up()
    line.is_silent = False


def refuse_publishes(rig, random):
    rig.cloud.set_refusing(True)
    _last(random)
    rig.cloud.set_refusing(False)


def refuse_posts(rig, random):
    rig.sink.status = random.choice([401, 404, 500, 503])
    _last(random)
    rig.sink.status = 200


def unplug(rig, random):
    rig.sources["serial"].unplug()
    _last(random)
    rig.sources["serial"].plug_in()


def rotate_logger_file(rig, random):
    rig.sources["csv"].rotate(by_copy=random.random() < 0.5)


def rotate_upstream_files(rig, random):
    for file in (rig.folder / "out").glob("*.jsonl"):
        file.rename(f"{file}.{random.getrandbits(64)}")


def ingest_by_command(rig, random):
    rig.sources["ingest"].send_next(random.randint(20, 60))


def edit_by_command(rig, random):
    device = random.choice(list(rig.sources))
    move = "devices", "set", device, f"address=Room {random.getrandbits(16)}"
    rig.command(*random.choice([move, ("alerts", "silence", device, "--for", "2s", "--by", "campaign")]))


DAEMON = "daemon"
FAULTS = {  # its weight, what it needs to itself, and how it is done
    "kill -9": (3, DAEMON, kill),
    "kill -9 while starting": (1, DAEMON, kill_while_starting),
    "slow disk": (1, DAEMON, slow_disk),
    "reload": (4, DAEMON, reload),
    "mistyped config": (1, DAEMON, mistype_config),
    "feed broker restart": (4, "feed", partial(restart_broker, "feed")),
    "feed broker silent": (4, "feed line", partial(silence_broker, "feed")),
    "upstream broker restart": (4, "cloud", partial(restart_broker, "cloud")),
    "upstream broker silent": (4, "cloud line", partial(silence_broker, "cloud")),
    "refused publishes": (4, "cloud", refuse_publishes),
    "refused posts": (4, "sink", refuse_posts),
    "serial port unplugged": (3, "serial", unplug),
    "logger file rotated": (4, "logger", rotate_logger_file),
    "upstream files rotated": (3, "out", rotate_upstream_files),
    "ingest by command": (2, "ingest", ingest_by_command),
    "edit by command": (2, "edit", edit_by_command),
}


def plan(count, seed):
    """Each kind once before any comes twice, so that a short run has them all."""
    random = Random(seed)
    weights = [weight for weight, _, _ in FAULTS.values()]
    return (random.sample(list(FAULTS), len(FAULTS)) + random.choices(list(FAULTS), weights, k=count))[:count]


def inflict(rig, names, seed):
    """No fault begins while the daemon is away, where it would test nothing."""
    under_way = {}
    with ThreadPoolExecutor(len(FAULTS)) as pool:
        for number, name in enumerate(names):
            (_, needs, act), random = FAULTS[name], Random(f"{seed} {number}")
            time.sleep(random.uniform(0, _BETWEEN_S))
            if needs in under_way:
                under_way[needs].result()
            under_way[needs] = pool.submit(act, rig, random)
            if needs == DAEMON:
                under_way[needs].result()
        for fault in under_way.values():
            fault.result()
    return Counter(names)
