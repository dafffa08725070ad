"""The failures that people are told of in words. Anything else is a bug."""

import sys


class UserError(Exception):
    """Something the user can mend. The text says what, where and how, and holds no secret."""


class StorageError(UserError):
    """The database could not be written. Nothing of the transaction was kept."""

    def __init__(self, text: str, *, disk_full: bool = False) -> None:
        super().__init__(text)
        self.disk_full = disk_full


class Rejection(Exception):
    """Why a message becomes a dead letter."""

    def __init__(self, reason: str, detail: str, deviceid: str | None = None) -> None:
        super().__init__(f"{reason}: {detail}")
        self.reason = reason
        self.detail = detail
        self.deviceid = deviceid
        self.name: str | None = None
        self.time: int | None = None


def needs_extra(name: str) -> str:
    return f"this needs the {name} extra; in rimegate's checkout, run: {sys.executable} -m pip install '.[{name}]'"
