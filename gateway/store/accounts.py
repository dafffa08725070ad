"""Users and tokens, and apart from them their secrets. Nothing is cached, so a removal takes effect at once."""

from typing import Literal

import orjson
from msgspec import Struct

from gateway.store.database import Database

Kind = Literal["user", "token"]
Role = Literal["viewer", "operator", "ingest"]

_SESSIONS_EACH = 1000


class Account(Struct, frozen=True):
    id: str
    kind: Kind
    name: str
    role: Role
    created: int
    expires: int | None
    sources: list[str] | None  # None is all of them

    def has_role(self, role: Role) -> bool:
        return self.role == role or (self.role, role) == ("operator", "viewer")

    def may_read(self, source: str | None) -> bool:
        """None stands for the gateway as a whole, which only an account with every source may see."""
        return self.sources is None or source in self.sources


class Accounts:
    def __init__(self, db: Database) -> None:
        self._db = db

    def all(self, kind: Kind) -> list[Account]:
        return self._select("kind = ? ORDER BY name", kind)

    def named(self, kind: Kind, name: str) -> Account | None:
        return next(iter(self._select("kind = ? AND name = ?", kind, name)), None)

    def add(self, account: Account) -> None:
        row = account.id, account.kind, account.name, account.role, account.created, account.expires
        sources = orjson.dumps(account.sources).decode()
        self._db.execute("INSERT INTO accounts VALUES (?, ?, ?, ?, ?, ?, ?)", (*row, sources))

    def remove(self, account: Account) -> None:
        self._db.execute("DELETE FROM accounts WHERE id = ?", [account.id])

    def password_hash(self, user: Account) -> str | None:
        hashed: str | None = self._db.value("SELECT hash FROM passwords WHERE account = ?", user.id)
        return hashed

    def set_password_hash(self, user: Account, hashed: str) -> None:
        """Ends the user's sessions."""
        self._db.execute("INSERT OR REPLACE INTO passwords VALUES (?, ?)", (user.id, hashed))
        self._db.execute("DELETE FROM sessions WHERE account = ?", [user.id])

    def in_session(self, digest: bytes, now: int) -> Account | None:
        where = "id = (SELECT account FROM sessions WHERE digest = ?1 AND sessions.expires > ?2)"
        return next(iter(self._select(f"{where} AND (expires IS NULL OR expires > ?2)", digest, now)), None)

    def add_session(self, digest: bytes, account: Account, expires: int) -> None:
        """The oldest make room, so that a script that logs in for each request fills no disk."""
        oldest = f"SELECT digest FROM sessions WHERE account = ? ORDER BY expires DESC LIMIT -1 OFFSET {_SESSIONS_EACH}"
        self._db.execute(f"DELETE FROM sessions WHERE digest IN ({oldest})", [account.id])
        self._db.execute("INSERT INTO sessions VALUES (?, ?, ?)", (digest, account.id, expires))

    def remove_session(self, digest: bytes) -> None:
        self._db.execute("DELETE FROM sessions WHERE digest = ?", [digest])

    def signing_key(self) -> bytes | None:
        key: bytes | None = self._db.value("SELECT key FROM signing_key")
        return key

    def set_signing_key(self, key: bytes) -> None:
        self._db.execute("INSERT INTO signing_key VALUES (?)", [key])

    def _select(self, where: str, *parameters: object) -> list[Account]:
        rows = self._db.execute(f"SELECT * FROM accounts WHERE {where}", parameters).fetchall()
        return [Account(*row[:-1], sources=orjson.loads(row[-1])) for row in rows]  # type: ignore[misc]
