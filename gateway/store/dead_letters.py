"""Messages that gave no readings, each with its reason. The table is also their log."""

from collections.abc import Iterator
from hashlib import blake2b

from msgspec import Struct, structs

from gateway.envelopes.redaction import redact
from gateway.errors import Rejection
from gateway.model import MAX_MESSAGE_BYTES, Item
from gateway.store.database import Database
from gateway.times import utc_text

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
    def __init__(self, db: Database, site: str) -> None:
        self._db, self._site = db, site

    def add(self, rejection: Rejection, body: bytes, time: int, input_: str) -> None:
        """Keeps the message without its secrets, and once however often it is delivered."""
        kept = body if len(body) <= MAX_MESSAGE_BYTES else body[:_KEPT_OF_OVERSIZED]
        message = redact(kept.decode(errors="backslashreplace"))
        digest = blake2b(f"{time} {rejection.reason} {message}".encode(), digest_size=12).digest()
        if not self._db.value("SELECT 1 FROM dead_letters WHERE digest = ?", digest):
            self._db.execute(
                "INSERT INTO dead_letters VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    time,
                    rejection.deviceid,
                    rejection.name,
                    rejection.reason,
                    rejection.detail,
                    input_,
                    digest,
                    message,
                ),
            )

    def restate(self, letter: DeadLetter, rejection: Rejection) -> None:
        self._db.execute(
            "UPDATE dead_letters SET reason = ?, detail = ? WHERE id = ?",
            (rejection.reason, rejection.detail, letter.id),
        )

    def delete(self, letter: DeadLetter) -> None:
        self._db.execute("DELETE FROM dead_letters WHERE id = ?", [letter.id])

    def pages(self) -> Iterator[list[DeadLetter]]:
        position, head = 0, self.head()
        while position < head and (page := self._page(position, 500)):
            yield page
            position = page[-1].id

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
