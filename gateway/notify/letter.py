"""An agenda in words: which unit, where, how warm and since when."""

import re
from collections import defaultdict
from collections.abc import Callable
from datetime import tzinfo

from gateway.notify.agenda import Agenda
from gateway.notify.sending import Kind
from gateway.ruling import Ruling
from gateway.ruling.wording import limit_text, quantity, usual_message
from gateway.store import Store
from gateway.store.alerts import Alert
from gateway.times import local_text

_MOST_LINES = 50  # under one heading
_LONGEST_TITLE, _LONGEST_LINE = 150, 600
_MENTION = re.compile(r"@|<(?=[!#])")  # chats take these for mentions, even in plain text


class Letter:
    def __init__(self, agenda: Agenda, store: Store, ruling: Ruling, zone: tzinfo | None, *, fahrenheit: bool) -> None:
        self._agenda, self._store, self._ruling, self._zone, self._fahrenheit = agenda, store, ruling, zone, fahrenheit

    def kind(self) -> Kind:
        if open_ := self._agenda.new + self._agenda.still:
            return "failure" if any(alert.severity == "critical" for alert in open_) else "warning"
        return "warning" if self._agenda.past else "success"

    def title(self) -> str:
        agenda = self._agenda
        parts = []
        for alerts, state in (
            (agenda.new, ""),
            (agenda.still, " still open"),
            (agenda.over, " over"),
            (agenda.past, " already over"),
        ):
            if len(alerts) == 1:
                name = self._device(alerts[0], with_place=False)
                parts.append(f"{name}{' ' * bool(name)}{alerts[0].rule}{' is' * bool(state)}{state}")
            elif alerts:
                parts.append(f"{len(alerts)} alerts{state}")
        return plain(f"{self._store.site}: {'; '.join(parts)}", _LONGEST_TITLE)

    def body(self) -> str:
        agenda, past = self._agenda, defaultdict[tuple[str, int | str | None], list[Alert]](list)
        for alert in agenda.past:
            past[alert.rule, alert.device or alert.subject].append(alert)
        sections = [
            _section("", [[alert] for alert in _gravest_first(agenda.new)], self._open),
            _section("Still open:", [[alert] for alert in _gravest_first(agenda.still)], self._open),
            _section("Over:", [[alert] for alert in agenda.over], self._closed),
            _section("Already over:", list(past.values()), self._past),
        ]
        if open_ := agenda.new + agenda.still:
            sections.append(f"To acknowledge: rimegate alerts ack {open_[0].id if len(open_) == 1 else 'ID'}")
        return "\n\n".join(filter(None, sections))

    def _open(self, alerts: list[Alert]) -> str:
        [alert] = alerts
        return f"{self._about(alert)}. Since {self._time(alert.since)}. (Alert {alert.id})"

    def _closed(self, alerts: list[Alert]) -> str:
        [alert] = alerts
        what = f"{self._device(alert)}: {alert.rule}" if alert.device else alert.message
        return f"{what}, {self._span(alert, alert)}: {alert.outcome}. (Alert {alert.id})"

    def _past(self, alerts: list[Alert]) -> str:
        first, last = min(alerts, key=lambda each: each.since), max(alerts, key=lambda each: each.closed or 0)
        times = f"{len(alerts)} times, " * (len(alerts) > 1)
        return f"{self._about(max(alerts, key=_excess))}; {times}{self._span(first, last)}."

    def _about(self, alert: Alert) -> str:
        if not alert.device:
            return alert.message
        device, breach = self._store.devices.by_id(alert.device), alert.breach
        if not breach:
            return f"{self._device(alert)}: {alert.message.removeprefix(device.name + ' ')}"
        is_usual = alert.message == usual_message(device, breach, alert.value)
        words = alert.rule if is_usual else alert.message.removeprefix(f"{device.name}: ")
        if alert.rule != breach.trigger and not self._fahrenheit:  # its message has the figures
            return f"{self._device(alert)}: {words}"
        newest = self._ruling.excursion(alert)
        value = quantity(newest.value if newest else alert.value, breach.unit, fahrenheit=self._fahrenheit)
        when = f" at {self._time(newest.time)}" if newest else ""
        limit = limit_text(breach, fahrenheit=self._fahrenheit)
        return f"{self._device(alert)}: {words.rstrip('.')}. {breach.sensor} was {value}{when}; {limit}"

    def _device(self, alert: Alert, *, with_place: bool = True) -> str:
        if not alert.device:
            return ""
        device = self._store.devices.by_id(alert.device)
        shown, place = device.columns.get("displayname", device.name), device.columns.get("address")
        if not with_place:
            return shown
        return f"{shown}{f' ({device.name})' * (shown != device.name)}{f', {place}' * bool(place)}"

    def _span(self, first: Alert, last: Alert) -> str:
        return f"from {self._time(first.since)} to {self._time(last.closed or last.opened)}"

    def _time(self, time: int) -> str:
        return local_text(time, self._zone)[: -len(":00")]


def _excess(alert: Alert) -> float:
    return abs(alert.value - alert.breach.level) if alert.breach and isinstance(alert.value, int | float) else 0


def _gravest_first(alerts: list[Alert]) -> list[Alert]:
    return sorted(alerts, key=lambda alert: (alert.severity != "critical", not alert.breach))


def _section(heading: str, groups: list[list[Alert]], line: Callable[[list[Alert]], str]) -> str:
    lines = [plain(line(group), _LONGEST_LINE) for group in groups[:_MOST_LINES]]
    if len(groups) > _MOST_LINES:
        lines.append(f"And {len(groups) - _MOST_LINES} more, which `rimegate alerts list --all` shows.")
    return "\n".join([heading, *lines]).strip() if lines else ""


def plain(text: str, longest: int) -> str:
    """One line, which adds no header to a mail and summons nobody in a chat."""
    text = _MENTION.sub("\\g<0>\u200b", "".join(each if each.isprintable() else " " for each in text))
    return text if len(text) <= longest else text[: longest - 1] + "…"
