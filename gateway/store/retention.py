"""Deletes what is older than the user wants kept. What an upstream has yet to get stays.

An upstream's readings wait in the log, which this does not touch, so history may go before they have been sent.
"""

from collections.abc import Iterator

from gateway.store import Store

_ROWS_AT_ONCE = 5000
_OLD = "SELECT time FROM history WHERE series = ?1 AND time < ?2"


def drop_before(store: Store, cutoff: int) -> Iterator[None]:
    """Yields between short transactions."""
    db = store.database
    if any(row[0] < cutoff for row in store.tail.rows):
        with store.transaction():
            store.readings.fold()
    for series in store.series.matching():
        while db.value(f"SELECT EXISTS ({_OLD})", series, limit := _spared(store, cutoff)):
            with store.transaction():
                sql = f"DELETE FROM history WHERE series = ?1 AND time IN ({_OLD} LIMIT {_ROWS_AT_ONCE})"
                db.execute(sql, (series, limit))
            yield
    with store.transaction():
        db.execute("DELETE FROM alerts WHERE closed < ? AND id NOT IN (SELECT alert FROM notices)", [cutoff])
        db.execute("DELETE FROM silences WHERE until < ?", [cutoff])
        store.dead_letters.drop_before(cutoff, store.cursors.slowest("dead-letters"))
    while db.give_back_pages():
        yield


def _spared(store: Store, cutoff: int) -> int:
    """A resend reads history."""
    return min([cutoff, *(owed.start for owed in store.cursors.resends.all().values())])
