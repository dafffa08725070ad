"""Cursors come and go with the upstreams in the config."""

from collections.abc import Collection

from gateway.delivery.upstream import DENIED_ALERT, REFUSING_ALERT
from gateway.model import LOGS
from gateway.store import Store
from gateway.store.cursors import Cursor
from gateway.times import DAY, duration_text

REMOVED_ALERT = "upstream-removed"
KEEP_REMOVED = 7 * DAY


def create_cursors(store: Store, upstreams: Collection[str]) -> None:
    """A new upstream gets what is stored from now on."""
    with store.transaction():
        for name in upstreams:
            heads = {log: store.logs[log].head() for log in LOGS}
            store.cursors.put(name, store.cursors.get(name) or Cursor(heads))


def review_cursors(store: Store, upstreams: Collection[str], now: int) -> None:
    """An upstream that left the config keeps its backlog for a week, in case that was a slip."""
    for name, cursor in store.cursors.all().items():
        alert = store.alerts.find(REMOVED_ALERT, name)
        if name in upstreams:
            if alert or cursor.left is not None:
                with store.transaction():
                    store.cursors.put(name, Cursor(cursor.positions))
                    if alert:
                        store.alerts.close(alert, now, "the upstream is back in the config")
        elif cursor.left is None:
            message = f"upstream {name} left the config; its backlog is kept for {duration_text(KEEP_REMOVED)}"
            with store.transaction():
                store.cursors.put(name, Cursor(cursor.positions, left=now))
                store.alerts.open(REMOVED_ALERT, name, now, message)
                for stray in filter(None, (store.alerts.find(rule, name) for rule in (DENIED_ALERT, REFUSING_ALERT))):
                    store.alerts.close(stray, now, "the upstream left the config")
        elif now - cursor.left >= KEEP_REMOVED:
            with store.transaction():
                store.cursors.delete(name)
                store.cursors.resends.delete(name)
                if alert:
                    store.alerts.close(alert, now, "its backlog was dropped")
