"""The one path from a message to its readings. A batch is one commit, so its source can then be acknowledged."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from gateway import codecs, envelopes, repeats, vendor_codecs
from gateway.clock import Clock
from gateway.config import Config
from gateway.errors import Rejection
from gateway.hearing import hear, time_heard, time_of
from gateway.model import CLOCK, Decoded, Fitting, Measurement, Message, RawFrame, Uplink, fitted_at
from gateway.radio import backfill, records, restarts
from gateway.recorder import Recorder, is_row, misplaced
from gateway.store import Store
from gateway.store.dead_letters import DeadLetter
from gateway.store.states import Link, add_counts
from gateway.watch import steps

if TYPE_CHECKING:
    from gateway.radio.network import Network

Outcome = Literal["stored", "repeat", "ignored", "unknown", "rejected", "unreadable", "foreign", "forged", "replayed"]

# A replay cannot mend these.
_FINAL_REASONS = (
    "conflict",
    "undated",
    "refused",
    "too-large",
    "bad-row",
    "bad-cell",
    "bad-file",
    restarts.HELD,
)


class Intake:
    def __init__(self, store: Store, config: Config, clock: Clock) -> None:
        self._store, self._config, self._clock = store, config, clock
        self.recorder = Recorder(store, config, clock)
        self._backfilling = {name for name, each in config.inputs.items() if getattr(each, "backfill", False)}

    @cached_property
    def network(self) -> "Network":
        from gateway.radio.network import Network  # it loads `cryptography`, which only raw frames need

        return Network(self._store)

    def take(self, messages: Iterable[Message]) -> Counter[Outcome]:
        outcomes: Counter[tuple[str, Outcome]] = Counter()
        with self._store.transaction():
            span, now = steps.follow(self._store, self._clock), self._clock.now()
            stamp_flags = span.flags
            if span.step and span.step.is_recent(now):
                messages = (replace(each, received=span.step.arrival(each.received, now)) for each in messages)
            for message in messages:
                try:
                    outcome = self._process(message, stamp_flags)
                except Rejection as rejection:
                    time = message.received if rejection.time is None else rejection.time
                    self._store.dead_letters.add(rejection, message.body, time, message.input)
                    outcome = "unreadable" if rejection.time is None else "rejected"
                outcomes[message.input, outcome] += 1
            return self._count(outcomes)

    def replay(self, wanted: Callable[[DeadLetter], bool]) -> Counter[Outcome]:
        """Takes dead letters again. Those that still give nothing stay, with today's reason."""
        letters, outcomes = self._store.dead_letters, Counter[Outcome]()
        for page in letters.pages():
            with self._store.transaction():
                steps.follow(self._store, self._clock)
                for letter in filter(wanted, page):
                    outcome = self._replay(letter)
                    if outcome not in ("rejected", "unknown"):
                        letters.delete(letter)
                    outcomes[outcome] += 1
        return outcomes

    def _replay(self, letter: DeadLetter) -> Outcome:
        if letter.reason in _FINAL_REASONS:
            return "rejected"
        try:
            if is_row(letter):
                return "stored" if self.recorder.replay_row(letter, self._clock.now()) else "repeat"
            return self._process(Message(letter.input, letter.message.encode(), letter.time, replayed=True), 0)
        except Rejection as rejection:
            self._store.dead_letters.restate(letter, rejection)
            return "rejected"

    def _process(self, message: Message, stamp_flags: int) -> Outcome:
        uplink = envelopes.identify(message.body)
        if uplink is None:
            return "ignored"
        if not isinstance(uplink, RawFrame):
            return self._take_uplink(uplink, message, stamp_flags, message.input in self._backfilling)
        opened = self.network.receive(uplink, message)
        if isinstance(opened, str):
            return opened
        # What a modem hears first is not missing from the concentrator's count.
        return self._take_uplink(opened, message, stamp_flags, bool(self._backfilling))

    def _take_uplink(self, uplink: Uplink, message: Message, stamp_flags: int, backfills: bool) -> Outcome:
        fittings = self._store.devices.fittings_of_box(uplink.deviceid)
        if not fittings:
            if not message.replayed:
                self._store.unknown.count(uplink, message)
            return "unknown"
        link = self._store.links.edit(uplink.deviceid)
        time = time_of(uplink, message, link)
        if (recent := repeats.with_uplink(link.recent, uplink, time)) is None:
            return "repeat"
        fitting = fitted_at(fittings, time) or fittings[-1]
        now = self._clock.now() if message.replayed else message.received
        received = min(message.received, now)
        try:
            _check(uplink, message, fitting)
            partnumber = self._store.devices.partnumber(fitting)
            decoded = self._decode(uplink, partnumber)
            flags = stamp_flags if uplink.time is None else 0
            if backfills and not message.replayed and fitting.until is None and codecs.decoder_for(partnumber):
                is_doubtful = flags & CLOCK and not self._clock.is_the_only_one
                backfill.follow(self._store, fitting.device, uplink, decoded, None if is_doubtful else time)
            outcome = self._record(decoded, uplink, fittings, time, flags, received)
        except Rejection as rejection:
            rejection.deviceid, rejection.name, rejection.time = uplink.deviceid, fitting.device.name, time
            raise
        link.recent = recent
        if outcome != "repeat" and (heard := time_heard(message, link, time, received)) is not None:
            is_latest = hear(self._store, self._config, fitting, link, message.input, heard, now)
            if is_latest:
                _note_link(link, uplink, decoded, message)
        return outcome

    def _decode(self, uplink: Uplink, partnumber: str | None) -> Decoded:
        if uplink.payload and uplink.port and partnumber and vendor_codecs.is_script(partnumber):
            return vendor_codecs.decode(self._config.path.parent / partnumber, uplink.payload, uplink.port, uplink.time)
        return codecs.decode(uplink, partnumber)

    def _record(
        self,
        decoded: Decoded,
        uplink: Uplink,
        fittings: list[Fitting],
        sent: int,
        sent_flags: int,
        received: int,
    ) -> Outcome:
        """Stores each sample where the box was at that sample's time."""
        outcome: Outcome = "ignored"
        rejection, samples, record_flags = None, decoded.samples, 0
        if samples and samples[0].time is not None:
            samples = records.sift(self._store, fittings, samples, sent)
            # Where there is no other clock, the sensor has its time from ours.
            record_flags = sent_flags if sent_flags & CLOCK and self._clock.is_the_only_one else 0
            outcome = "repeat" if len(samples) < len(decoded.samples) else outcome
        for sample in samples:
            time, flags = (sent - sample.age, sent_flags) if sample.time is None else (sample.time, record_flags)
            fitting = fitted_at(fittings, time)
            if not fitting or not fitting.device.active:
                rejection = misplaced(fitting, time)
                continue
            new, conflict = self.recorder.record(fitting, time, sample.measurements, flags | sample.flags, received)
            rejection = rejection or conflict
            if new:
                outcome = "stored"
                if self._config.devices.link_readings and sample.time is None and not sample.age:
                    self.recorder.record(fitting, time, self._link_readings(uplink), flags, received)
            elif sample.measurements and outcome == "ignored":
                outcome = "repeat"
        if rejection:
            raise rejection
        return outcome

    def _link_readings(self, uplink: Uplink) -> list[Measurement]:
        wanted = self._config.devices.link_readings
        known = (("rssi", uplink.rssi, "dBm"), ("snr", uplink.snr, "dB"), ("f_counter", uplink.counter, None))
        return [Measurement(name, value, unit) for name, value, unit in known if name in wanted and value is not None]

    def _count(self, outcomes: Counter[tuple[str, Outcome]]) -> Counter[Outcome]:
        totals = Counter[Outcome]()
        for (input_, outcome), count in outcomes.items():
            add_counts(self._store.counts, input_, {outcome: count})
            totals[outcome] += count
        return totals


def _check(uplink: Uplink, message: Message, fitting: Fitting) -> None:
    if uplink.doubt:
        raise uplink.doubt
    if not fitting.device.active:
        raise misplaced(fitting, 0)
    if message.retained and uplink.time is None:
        raise Rejection("undated", "the broker kept this message for an unknown time, and it has none of its own")


def _note_link(link: Link, uplink: Uplink, decoded: Decoded, message: Message) -> None:
    link.rssi, link.snr, link.counter = uplink.rssi, uplink.snr, uplink.counter
    link.status |= decoded.status
    if not message.replayed:
        link.trouble = None
