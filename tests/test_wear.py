"""An SD card wears out by its writes."""

import asyncio
import re
from itertools import takewhile
from pathlib import Path

from tests.fast_forward import FastForward
from tests.harness import DAY, HOUR


class Meter:
    """Counts the commits that change something. The others do not touch the disk."""

    def __init__(self, database):
        self._database, self.commits, self._changes = database, 0, database.value("SELECT total_changes()")
        database.after_commit.append(self._count)

    def _count(self):
        before, self._changes = self._changes, self._database.value("SELECT total_changes()")
        self.commits += self._changes != before


def bytes_written():
    return int(re.search(r"wchar: (\d+)", Path("/proc/self/io").read_text())[1])


def test_an_idle_hour_and_a_day_of_forty_sensors(site, capfd):
    gateway = FastForward(site)

    async def idle_hour():
        for _ in range(HOUR // 5000):
            gateway.clock.advance(5000)
            await gateway.keep_house()

    async def day(meter):
        uplinks = 0
        for frame in takewhile(lambda frame: frame.elapsed_s < DAY / 1000, gateway.frames):
            before, uplinks = meter.commits, uplinks + 1
            await gateway.hear([frame])
            assert meter.commits - before == 1
            await gateway.keep_house()
        return uplinks

    async def measure():
        async with gateway.running():
            await gateway.keep_house()
            meter, before = Meter(gateway.store.database), bytes_written()
            uplinks = await day(meter)
            busy, written = meter.commits, bytes_written() - before - len("".join(capfd.readouterr()).encode())
            gateway.clock.advance(2 * HOUR)  # every sensor is reported offline, and then nothing happens
            await idle_hour()
            await idle_hour()
            before = meter.commits
            await idle_hour()
            return uplinks, busy, written, meter.commits - before

    uplinks, commits, written, idle_commits = asyncio.run(measure())
    print(f"{uplinks} uplinks, {commits} commits, {written / 1e6:.1f} MB; {idle_commits} commits in an idle hour")
    assert idle_commits <= 12  # the daemon notes every five minutes that it runs
    assert commits <= 2 * uplinks + 24 * 12 + 50  # an uplink's own, and the upstream's cursor
    assert written < 100e6
