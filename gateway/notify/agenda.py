"""What one route has to say now. It follows from what is open and what was told, so a restart changes nothing."""

from collections.abc import Callable

from msgspec import Struct

from gateway.config import Config
from gateway.config.notify import Notify
from gateway.config.rules import SEVERITIES
from gateway.ruling.plans import chooser
from gateway.store import Store
from gateway.store.alerts import Alert
from gateway.store.notices import Notice
from gateway.store.silences import Silence
from gateway.times import END_OF_TIME, parse_limit


class Agenda(Struct):
    new: list[Alert] = []  # open, and not told of yet
    still: list[Alert] = []  # to be repeated
    over: list[Alert] = []  # told of, and closed since
    past: list[Alert] = []  # closed before they could be told of
    dropped: list[Alert] = []  # closed, and of no concern to this route
    next_due: int = END_OF_TIME

    def to_tell(self) -> list[Alert]:
        return [*self.new, *self.still, *self.over, *self.past]


def agenda_of(route: Notify, store: Store, config: Config, now: int) -> Agenda:
    agenda, repeat, repeat_is_due = Agenda(), parse_limit(route.repeat), False
    concerns = _concern(route, store, config)
    sooner = [_concern(other, store, config) for other in config.routes.values() if other.after < route.after]
    with store.database.snapshot():
        notices, alerts = store.alerts.notices.of_route(route.name), store.alerts.noticed_by(route.name)
    for alert in alerts:
        notice, silence = notices[alert.id], store.alerts.silences.latest.get(alert.device or 0)
        if alert.closed is not None:
            # An escalation hears of what is over only if it was never open, and nobody else would hear of it.
            is_first = not route.after or (alert.outcome is None and not any(each(alert) for each in sooner))
            if notice.told is not None:
                agenda.over.append(alert)
            elif concerns(alert) and is_first and not alert.actions and not _lies_in(silence, alert, notice):
                agenda.past.append(alert)
            else:
                agenda.dropped.append(alert)
        elif concerns(alert) and not alert.actions and (alert.rule, alert.subject) != ("notify-down", route.name):
            quiet_until = silence.until if silence else 0
            due = _due(notice, route.after, repeat, quiet_until)
            if due > now:
                agenda.next_due = min(agenda.next_due, due)
            if notice.told is None and due <= now:
                agenda.new.append(alert)
            elif notice.told is not None and repeat and quiet_until <= now:
                agenda.still.append(alert)
                repeat_is_due |= due <= now
    if not repeat_is_due:  # when one is, they all go, and so fall into step
        agenda.still = []
    return agenda


def _lies_in(silence: Silence | None, alert: Alert, notice: Notice) -> bool:
    """A silence does not cover what back-fill or a later import shows of earlier times."""
    if not silence or (alert.closed or END_OF_TIME) >= silence.until:
        return False
    return silence.since <= alert.opened or (
        alert.outcome is not None and silence.since <= notice.noticed < silence.until
    )


def _due(notice: Notice, after: int, repeat: int | None, quiet_until: int) -> int:
    if notice.told is None:
        return max(notice.noticed, quiet_until) + after if after else quiet_until
    return max(notice.told + repeat, quiet_until) if repeat else END_OF_TIME


def _concern(route: Notify, store: Store, config: Config) -> Callable[[Alert], bool]:
    """An alert about the gateway itself concerns every device."""
    chooses, severities = chooser(route, config, store.site), SEVERITIES[SEVERITIES.index(route.severity) :]
    return lambda alert: (
        alert.severity in severities and (not alert.device or chooses(store.devices.by_id(alert.device)))
    )
