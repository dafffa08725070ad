"""Whether memory stays flat over three years of 40 sensors. Run: .venv/bin/python -m bench.years [DAYS]

The whole daemon runs in this process, with rules and an upstream, on a clock that is turned by hand. To save time, each
commit holds two hours of uplinks.
"""

import asyncio
import os
import re
import sys
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from gateway import logs
from tests.fast_forward import FastForward
from tests.harness import DAY, NOON, Site

MOST_GROWTH_MB = 3


def resident_mb():
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


async def measure(gateway, days, out):
    sizes, store = [], gateway.store
    async with gateway.running():
        for twelfth in range(1, 13):
            while gateway.clock.now() < NOON + days * DAY * twelfth / 12:
                await gateway.hear(list(islice(gateway.frames, 240)))
                await gateway.keep_house()
            sizes.append(resident_mb())
            print(
                f"day {days * twelfth // 12:4}: {sizes[-1]:.1f} MB resident, {sys.getallocatedblocks():,} blocks;"
                f" {store.readings.head():,} readings, {store.alerts.head():,} alert changes,"
                f" {store.database.size() / 1e6:.0f} MB on disk",
                file=out,
            )
    return sizes


def main():
    with TemporaryDirectory() as folder, ExitStack() as exits:
        out = exits.enter_context(os.fdopen(os.dup(1), "w", buffering=1))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # the upstream prints every reading, and the log every alert
        sys.stderr, stderr = sys.stdout, sys.stderr
        logs.configure()
        try:
            days = int(sys.argv[1]) if sys.argv[1:] else 1096
            sizes = asyncio.run(measure(FastForward(Site(Path(folder), exits)), days, out))
        finally:
            sys.stderr = stderr
    if max(sizes) - sizes[0] > MOST_GROWTH_MB:
        sys.exit("memory grew")


if __name__ == "__main__":
    main()
