"""Messages that gave no readings, each with its reason. The table is also their log.

They cannot fill the disk: past a budget the oldest go, first those that no replay could mend, and are counted.
"""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

from msgspec import Struct, structs

from gateway.envelopes.redaction import redact
from gateway.errors import Rejection
from gateway.model import MAX_MESSAGE_BYTES, Item
from gateway.store.database import Database
from gateway.store.states import States
from gateway.times import utc_text

BUDGET_BYTES = 128 * 1024 * 1024
_COST = "length(CAST(message AS BLOB)) + length(detail) + 150"
_JUNK = "reason IN ('malformed', 'too-large', 'undated', 'refused')"
_KEPT_OF_OVERSIZED = 1024
_PAGE_BYTES = 1024 * 1024


class DeadLetter(Struct):
    id: int
    time: int
    deviceid: str | None
    name: str | None
    reason: str
    detail: str
    input: str
    message: str


class DeadLetters:
    def __init__(self, db: Database, meta: States[Any], site: str) -> None:
        self._db, self._meta, self._site = db, meta, site

    def add(self, rejection: Rejection, body: bytes, time: int, input_: str) -> None:
        """Keeps the message without its secrets, and once however often it is delivered."""
        kept = body if len(body) <= MAX_MESSAGE_BYTES else body[:_KEPT_OF_OVERSIZED]
        message = redact(kept.decode(errors="backslashreplace"))
        digest = blake2b(f"{time} {rejection.reason} {message}".encode(), digest_size=12).digest()
        if not self._db.value("SELECT 1 FROM dead_letters WHERE digest = ?", digest):
            row = time, rejection.deviceid, rejection.name, rejection.reason, rejection.detail, input_, digest, message
            sql = f"INSERT INTO dead_letters VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING {_COST}"
            if self._add_to("dead_letter_bytes", self._db.value(sql, *row)) > BUDGET_BYTES:
                self._make_room()

    @property
    def dropped(self) -> int:
        return self._meta.get("dead_letters_dropped") or 0

    def restate(self, letter: DeadLetter, rejection: Rejection) -> None:
        sql = "UPDATE dead_letters SET reason = ?, detail = ? WHERE id = ?"
        self._db.execute(sql, (rejection.reason, rejection.detail, letter.id))
        self._add_to("dead_letter_bytes", len(rejection.detail) - len(letter.detail))

    def delete(self, letter: DeadLetter) -> None:
        self._delete("id = ?", letter.id)

    def drop_before(self, time: int, delivered: int | None) -> None:
        self._delete("time < ? AND id <= ?", time, self.head() if delivered is None else delivered)

    def _make_room(self) -> None:
        """A twentieth at once, since finding it reads the table."""
        for kind in (_JUNK, "true"):
            if (excess := self._add_to("dead_letter_bytes", 0) - 0.95 * BUDGET_BYTES) > 0:
                oldest = (
                    f"SELECT id, sum({_COST}) OVER (ORDER BY id) - ({_COST}) AS older FROM dead_letters WHERE {kind}"
                )
                count = self._delete(f"id IN (SELECT id FROM ({oldest}) WHERE older < ?)", excess)
                self._add_to("dead_letters_dropped", count)

    def _delete(self, where: str, *parameters: object) -> int:
        costs = self._db.execute(f"DELETE FROM dead_letters WHERE {where} RETURNING {_COST}", parameters).fetchall()
        if costs:
            self._add_to("dead_letter_bytes", -sum(cost for (cost,) in costs))
        return len(costs)

    def _add_to(self, key: str, amount: int) -> int:
        self._meta.put(key, total := int(self._meta.get(key) or 0) + amount)
        return total

    def pages(self) -> Iterator[list[DeadLetter]]:
        position, head = 0, self.head()
        while position < head and (page := self._page(position, 500)):
            yield page
            position = page[-1].id

    def newest(self, limit: int) -> list[DeadLetter]:
        """Without their messages."""
        sql = "SELECT id, time, deviceid, name, reason, detail, input, '' FROM dead_letters ORDER BY id DESC LIMIT ?"
        return [DeadLetter(*row) for row in self._db.execute(sql, [limit])]

    def item(self, letter: DeadLetter) -> Item:
        return {"id": letter.id, "site": self._site} | structs.asdict(letter) | {"time": utc_text(letter.time)}

    def head(self) -> int:
        return self._db.value("SELECT seq FROM sqlite_sequence WHERE name = 'dead_letters'") or 0

    def count_after(self, position: int) -> int:
        return int(self._db.value("SELECT count(*) FROM dead_letters WHERE id > ?", position))

    def after(self, position: int, limit: int) -> tuple[list[Item], int]:
        page = self._page(position, limit)
        return [self.item(letter) for letter in page], page[-1].id if page else position

    def _page(self, position: int, limit: int) -> list[DeadLetter]:
        sql = f"SELECT {', '.join(DeadLetter.__struct_fields__)} FROM dead_letters WHERE id > ? LIMIT ?"
        rows, page, size = self._db.execute(sql, (position, limit)), [], 0
        while size < _PAGE_BYTES and (row := rows.fetchone()):
            page.append(DeadLetter(*row))
            size += len(page[-1].message)
        rows.close()
        return page
