"""How sending can end, other than in acceptance."""


class Refused(Exception):
    """One of the items will never be accepted."""


class TryAgain(Exception):
    """The upstream does not take this log now, though it may take the others."""

    def __init__(self, why: str, not_within_s: float = 0) -> None:
        super().__init__(why)
        self.not_within_s = not_within_s


class Denied(TryAgain):
    """It does not accept our credentials, which only a person can mend."""


class Unreachable(TryAgain):
    """It takes nothing now, whatever the log."""
