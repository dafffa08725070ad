"""Breaks the daemon on purpose, to show that the checks can fail: it acknowledges first, and commits a moment later."""

import asyncio
from collections import Counter

from gateway.inputs.concentrator import Concentrator
from gateway.intake import Intake

_LATER_S = 1.5
_take = Intake.take


def take_later(intake, messages):
    if messages[0].input in ("concentrator", "bridge"):
        return _take(intake, messages)
    asyncio.get_running_loop().call_later(_LATER_S, _take, intake, messages)
    return Counter(stored=len(messages))


async def answer_first(self, batch):
    def commit():
        with self._store.transaction():
            self._serve(batch)

    if batch:
        with self._store.transaction(dry_run=True):
            self._board.transmit(self._serve(batch))
        self._send()
        asyncio.get_running_loop().call_later(_LATER_S, commit)


Intake.take, Concentrator._take = take_later, answer_first
