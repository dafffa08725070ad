"""What an LHT65N does with its radio: its schedule, its clock, its datalog, and the commands that it takes."""

from collections import deque
from collections.abc import Callable
from random import Random

from firmware_sim.lht65 import Frame, Sensor
from firmware_sim.lorawan import Label, Plan
from firmware_sim.stack import Stack, Steps

_DAY_S = 86400
_LOG_RECORDS, _RECORD_BYTES = 3328, 11
_TIME_REQUEST_EVERY_S = 10 * _DAY_S
_EARLIEST_CLOCK_S = 1_611_878_400
_JOIN_ROUND, _BETWEEN_ROUNDS_S = 16, 1200
_PORT, _FILLER_PORT = 2, 4


class Firmware:
    """Its times are the gateway's. `speed` hastens only the cabinet, and shortens the interval to match."""

    def __init__(
        self, sensor: Sensor, plan: Plan, now: Callable[[], float], interval_s: float, speed: float, random: Random
    ) -> None:
        self.sensor, self._plan, self._now, self._speed, self._random = sensor, plan, now, speed, random
        self.interval_s, self.abp, self.confirmed = interval_s / speed, False, False
        self._began_s = now()
        self.clock_error_s = -self._began_s  # unset
        self.drift = random.uniform(-20e-6, 20e-6)
        self.measured: list[tuple[float, Frame]] = []
        self.polls = 0
        self._log = deque[tuple[int, bytes]](maxlen=_LOG_RECORDS)
        self._replies, self._pause_s, self._reply_due_s = deque[bytes](), 5, 0.0
        self._report_due_s: float | None = None
        self._must_boot = True

    def reboot(self) -> None:
        """As after a long press of its button: it joins again or, on ABP, counts from zero."""
        self._must_boot = True

    def run(self) -> Steps[None]:
        yield self._began_s + self._random.uniform(0, min(self.interval_s, 1200) / 4)
        while self.sensor.is_alive(self._elapsed_s()):
            if self._must_boot or (not self.abp and self._now() - self.stack.answered_s > 2 * _DAY_S):
                yield from self._boot()
            if self._report_due_s is None or self._report_due_s <= self._now():
                yield from self._report()
            elif self.stack.commands and len(self.stack.commands) + _RECORD_BYTES > self.stack.room:
                yield from self._send(b"\0", _FILLER_PORT)
            elif self._replies and self._reply_due_s <= self._now():
                count = min(len(self._replies), self.stack.room // _RECORD_BYTES)
                self._reply_due_s = self._now() + self._pause_s
                self._obey((yield from self.stack.send(_PORT, b"".join(self._replies.popleft() for _ in range(count)))))
            else:
                yield min(self._report_due_s, self._reply_due_s) if self._replies else self._report_due_s

    def _elapsed_s(self) -> float:
        return (self._now() - self._began_s) * self._speed

    def _boot(self) -> Steps[None]:
        self.stack = Stack(Label(self.sensor.dev_eui), self._plan, self._random, self._now, abp=self.abp)
        self._must_boot, self._time_due_s, attempt = False, 0.0, 0
        self._replies.clear()
        while not self.stack.session:
            yield from self.stack.join(attempt)
            attempt += 1
            if not self.stack.session:
                yield self._now() + (self._random.uniform(1, 3) if attempt % _JOIN_ROUND else _BETWEEN_ROUNDS_S)
        self._report_due_s = None

    def _report(self) -> Steps[None]:
        now_s = self._now()
        if now_s >= self._time_due_s:  # it asks once: if the answer is lost, its clock stays wrong for days
            self.stack.commands += b"\x0d"
            self._time_due_s = now_s + _TIME_REQUEST_EVERY_S
        self._report_due_s = max((self._report_due_s or now_s) + self.interval_s, now_s + self.interval_s / 2)
        self.clock_error_s += self.drift * self.interval_s
        frame = self.sensor.measure(self._elapsed_s(), self.stack.f_cnt)
        self.measured.append((now_s, frame))
        del self.measured[:-_LOG_RECORDS]
        clock_s, live = max(0, int(now_s + self.clock_error_s)), frame.payload
        self._log.append((clock_s, live[7:9] + live[2:6] + bytes([0x40 | live[6]]) + clock_s.to_bytes(4)))
        yield from self._send(live, _PORT)

    def _send(self, payload: bytes, port: int) -> Steps[None]:
        is_worried = self._now() - self.stack.answered_s > _DAY_S
        self._obey((yield from self.stack.send(port, payload, confirmed=self.confirmed or is_worried)))

    def _obey(self, command: bytes) -> None:
        """A command of the wrong length is ignored."""
        if self.stack.clock_error_s is not None:
            self._set_clock(self.stack.sent_s + self.stack.clock_error_s)
            self.stack.clock_error_s = None
        match list(command[:1]), len(command):
            case [0x01], 4 if int.from_bytes(command[1:]) >= 5:
                self.interval_s = int.from_bytes(command[1:])
                self._report_due_s = self._now() + self.interval_s
            case [0x04], 2 if command[1] == 0xFF:
                self.reboot()
            case [0x05], 2:
                self.confirmed = bool(command[1])
            case [0x30], 6:
                self._set_clock(int.from_bytes(command[1:5]) + command[5] / 256)
            case [0x31], 10:
                start_s, end_s = int.from_bytes(command[1:5]), int.from_bytes(command[5:9])
                found = [record for clock_s, record in self._log if start_s <= clock_s <= end_s]
                self._replies, self._pause_s = deque(found or [bytes(_RECORD_BYTES)]), max(5, command[9])
                self._reply_due_s, self.polls = self._now() + 1, self.polls + 1

    def _set_clock(self, at_last_uplink_s: float) -> None:
        if at_last_uplink_s > _EARLIEST_CLOCK_S:
            self.clock_error_s = at_last_uplink_s - self.stack.sent_s
