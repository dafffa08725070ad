"""One `[[notify]]`. What it has to say stays on its agenda until the service has accepted it."""

import asyncio
from contextlib import suppress

from gateway.config.notify import Notify
from gateway.errors import StorageError, UserError
from gateway.model import Health
from gateway.notify.agenda import Agenda, agenda_of
from gateway.notify.letter import Letter
from gateway.notify.sending import Kind, check_url, send
from gateway.runtime import Runtime
from gateway.times import HOUR, MINUTE, SECOND
from gateway.watch import steps
from gateway.worker import Backoff, Worker, in_words

_LOOK_EVERY_S = 0.25
_LONGEST_RETRY_S = 60.0
_QUIET = 2 * SECOND  # a message waits for this long a pause in the alerts, so that it takes them all
_LONGEST_GATHERING, _LONGEST_IMPORT = 20 * SECOND, 5 * MINUTE
_OLD_NEWS = HOUR
_IMPORTING = 100  # readings between two looks


class Route(Worker):
    def __init__(self, settings: Notify, runtime: Runtime) -> None:
        super().__init__("notify", settings.name)
        check_url(settings.secret())
        self._settings, self._runtime, self._store, self._clock = settings, runtime, runtime.store, runtime.clock
        self._agenda = Agenda()
        self._basis: object = None  # what the agenda was drawn up from
        self._drawn_up = self._changed = self._imported = self._readings = 0
        self._waiting_since: int | None = None
        self._unrecorded: Agenda | None = None
        self._told_of_trouble: int | None = None

    async def connect_and_serve(self) -> None:
        """It is not up until it has nothing left to send, so a restart does not end a `notify-down`."""
        backoff = Backoff(_LONGEST_RETRY_S)
        while True:
            try:
                await self.look()
            except (OSError, UserError) as error:
                self.report(Health(False, in_words(error)))
                await asyncio.sleep(backoff.next_s())
            else:
                if self.health.up:
                    backoff.reset()
            await asyncio.sleep(_LOOK_EVERY_S)

    async def look(self) -> None:
        """Sends a message if one is due. Raises UserError if it was not accepted."""
        await self._tell_of_trouble()
        try:
            with self._store.database.errors_in_words():
                self._record()
                letter = self._letter()
        except StorageError as error:
            self._runtime.note_trouble(error)
            return
        if letter:
            await self.send(letter.title(), letter.body(), letter.kind())
            self.report(Health(True))
            self._unrecorded, self._waiting_since = self._agenda, None
            with suppress(StorageError):  # the next look tries again, and sends nothing meanwhile
                self._record()

    async def send(self, title: str, body: str, kind: Kind) -> None:
        await send(self._settings.secret(), title, body, kind)

    def _letter(self) -> Letter | None:
        span = steps.follow(self._store, self._clock).number
        now, monotonic, runtime = self._clock.now(), self._clock.monotonic(), self._runtime
        self._draw_up(span, now, monotonic)
        if not self._agenda.to_tell():
            self._waiting_since = None
            self._unrecorded = self._agenda if self._agenda.dropped else None
            self.report(Health(True))
            return None
        if not self._has_gathered(now, monotonic):
            return None
        ruling, zone = runtime.intake.recorder.ruling, runtime.config.timezone
        return Letter(self._agenda, self._store, ruling, zone, fahrenheit=self._settings.fahrenheit)

    def _draw_up(self, span: int, now: int, monotonic: int) -> None:
        store, config = self._store, self._runtime.config
        alerts = store.alerts
        basis = alerts.head(), alerts.notices.mark(), alerts.silences.latest, store.devices.revision, config, span
        if basis != self._basis or not self._drawn_up <= now < self._agenda.next_due:
            before, self._agenda = self._agenda, agenda_of(self._settings, store, config, now)
            self._basis, self._drawn_up = basis, now
            if self._agenda.to_tell() != before.to_tell():
                self._changed = monotonic

    def _has_gathered(self, now: int, monotonic: int) -> bool:
        """Old news also waits for the import or backlog that brought it to end."""
        readings, self._readings = self._readings, self._store.readings.head()
        if self._readings - readings >= _IMPORTING:
            self._imported = monotonic
        if self._waiting_since is None:
            self._waiting_since = monotonic
        agenda, waited = self._agenda, monotonic - self._waiting_since
        if not (agenda.new or agenda.over or agenda.past):
            return True
        if agenda.still or any((alert.closed or alert.opened) > now - _OLD_NEWS for alert in agenda.new + agenda.over):
            return monotonic - self._changed >= _QUIET or waited >= _LONGEST_GATHERING
        return monotonic - max(self._changed, self._imported) >= _QUIET or waited >= _LONGEST_IMPORT

    def _record(self) -> None:
        if agenda := self._unrecorded:
            steps.follow(self._store, self._clock)
            told, finished = agenda.new + agenda.still, agenda.over + agenda.past + agenda.dropped
            self._store.alerts.notices.record(
                self.name, self._clock.now(), [each.id for each in told], [each.id for each in finished]
            )
            self._unrecorded = self._basis = None

    async def _tell_of_trouble(self) -> None:
        """No alert can be stored about a database that cannot be written, so this goes straight out."""
        trouble, monotonic = self._runtime.trouble, self._clock.monotonic()
        if trouble and (self._told_of_trouble is None or monotonic - self._told_of_trouble >= HOUR):
            body = f"rimegate cannot store readings, so no limit is watched: {trouble}"
            await self.send(f"{self._store.site}: nothing can be stored", body, "failure")
            self._told_of_trouble = monotonic
