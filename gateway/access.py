"""Who is asking: users have passwords and sessions, and programs have signed tokens that can be revoked."""

import hashlib
import hmac
import secrets
import unicodedata
from collections.abc import Sequence

from gateway.errors import UserError
from gateway.store import Store
from gateway.store.accounts import Account, Kind, Role
from gateway.times import DAY, SECOND

SESSION_LIFE = 30 * DAY
SHORTEST_PASSWORD, LONGEST_PASSWORD, LONGEST_NAME = 8, 1000, 100
_COST = 2**13, 8, 10  # scrypt's n, r and p: 8 MB
_ALGORITHM = "HS256"


def hash_password(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise UserError(f"a password needs {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters")
    return _hashed(password, secrets.token_hex(16), *_COST)


def password_matches(password: str, hashed: str | None) -> bool:
    """Slow, and no quicker for a user who does not exist."""
    _, n, r, p, salt, _ = (hashed or "scrypt${}${}${}$$".format(*_COST)).split("$")
    return hmac.compare_digest(_hashed(password, salt, int(n), int(r), int(p)), hashed or "")


def _hashed(password: str, salt: str, n: int, r: int, p: int) -> str:
    typed = unicodedata.normalize("NFKC", password).encode(errors="replace")  # keyboards compose accents differently
    return f"scrypt${n}${r}${p}${salt}${hashlib.scrypt(typed, salt=salt.encode(), n=n, r=r, p=p).hex()}"


def add_account(
    store: Store, kind: Kind, name: str, role: Role, sources: Sequence[str], now: int, expires: int | None = None
) -> Account:
    """Inside a transaction. No `sources` means all."""
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable() and name == name.strip()) or ":" in name:
        raise UserError(f"a name needs 1 to {LONGEST_NAME} printable characters, with no colon or outer space")
    if not all(source and source.isprintable() for source in sources):
        raise UserError("a source needs one or more printable characters")
    if store.accounts.named(kind, name):
        raise UserError(f"there is a {kind} called {name!r} already")
    account = Account(secrets.token_hex(16), kind, name, role, now, expires, sorted(set(sources)) or None)
    store.accounts.add(account)
    return account


def sign(store: Store, token: Account) -> str:
    """Inside a transaction, since the installation's key is made for its first token."""
    import jwt

    assert token.expires is not None
    if not (secret := store.accounts.signing_key()):
        store.accounts.set_signing_key(secret := secrets.token_bytes(32))
    claims = {"sub": token.name, "jti": token.id, "exp": token.expires // SECOND}
    return jwt.encode(claims, jwt.Key.from_secret(secret, _ALGORITHM), _ALGORITHM)


def by_token(store: Store, text: str, now: int) -> Account | None:
    """The role and sources are the stored ones, so a token that is no longer stored opens nothing."""
    import jwt

    if not (secret := store.accounts.signing_key()):
        return None
    key = jwt.Key.from_secret(secret, _ALGORITHM)
    try:
        claims = jwt.decode(text, key, [_ALGORITHM], options={"require": ["exp", "sub", "jti"], "verify_exp": False})
    except jwt.InvalidTokenError:
        return None
    token = store.accounts.named("token", claims["sub"])
    return token if token and token.id == claims["jti"] and now < claims["exp"] * SECOND else None


def start_session(store: Store, account: Account, now: int) -> str:
    """Inside a transaction. Only a digest is kept, so a copy of the database signs nobody in."""
    session = secrets.token_urlsafe(32)
    store.accounts.add_session(_digest(session), account, now + SESSION_LIFE)
    return session


def by_session(store: Store, session: str, now: int) -> Account | None:
    return store.accounts.in_session(_digest(session), now)


def end_session(store: Store, session: str) -> None:
    store.accounts.remove_session(_digest(session))


def _digest(session: str) -> bytes:
    return hashlib.sha256(session.encode()).digest()
