"""Day first or month first? The whole file decides, never a row.

An order is out when it gives impossible dates, or tears an evenly spaced record apart.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from operator import sub
from statistics import median_low

from gateway.tables.logger.dates import ORDERS
from gateway.tables.logger.rows import RowReader
from gateway.times import END_OF_TIME, utc_text

_TEAR = 2.5  # times the usual step: more than one missing row, however long the months are
_STEPS_KEPT = 2000
_SLIPS = 0.02  # of the rows, which may be mistyped


class _Evidence:
    def __init__(self) -> None:
        self.rows = self.impossible = self.tears = 0
        self.steps: list[int] = []
        self.last: list[int] = []

    def follow(self, times: list[int]) -> None:
        times = self.last + times
        steps = list(filter(None, map(sub, times[1:], times)))
        self.steps += steps[: _STEPS_KEPT - len(self.steps)]
        self.last = times[-1:]
        if steps:
            usual = median_low(self.steps)
            self.tears += sum(not 0 < step / usual <= _TEAR for step in steps)

    def is_even(self) -> bool:
        usual = median_low(self.steps or [0])
        return len(self.steps) > 1 and sum(abs(step / usual - 1) < 0.2 for step in self.steps) > 0.6 * len(self.steps)


def decide(readers: Mapping[str, RowReader], blocks: Iterable[Sequence[str]], hint: str | None) -> tuple[str, bool]:
    """The order, and whether it is still open because it has made no difference so far."""
    evidence = {order: _Evidence() for order in readers}
    example: dict[str, int] = {}
    for lines in blocks:
        times = {order: reader.times_as_written(lines) for order, reader in readers.items()}
        possible = {order: [time <= END_OF_TIME for time in each] for order, each in times.items()}
        rows = sum(map(any, zip(*possible.values(), strict=True)))
        for order, each in evidence.items():
            each.rows += rows
            each.impossible += rows - sum(possible[order])
            each.follow(list(compress(times[order], possible[order])))
        if not example and times["dMy"] != times["Mdy"]:
            for row in zip(*times.values(), strict=True):
                if row[0] != row[1] and max(row[:2]) <= END_OF_TIME:
                    example = dict(zip(times, row, strict=True))
                    break
    left = _standing(evidence)
    if hint in left:
        return hint, False
    if len(left) > 1 and "-" not in _pattern(readers["dMy"]):
        left = [order for order in left if order != "yMd"]  # seldom meant, unless the rows show it
    if len(left) == 1:
        return left[0], False
    if left == ["dMy", "Mdy"] and not example:
        return left[0], True
    raise ValueError(_question(readers, left, example))


def _standing(evidence: Mapping[str, _Evidence]) -> list[str]:
    fewest = min(each.impossible for each in evidence.values())
    rows = max(each.rows for each in evidence.values())
    if fewest > max(1, _SLIPS * rows):
        return []
    near = {order: each for order, each in evidence.items() if each.impossible <= fewest + max(1, _SLIPS * rows)}
    possible = {order: each for order, each in near.items() if each.impossible == fewest}
    smoothest = min((each.tears for each in possible.values() if each.is_even()), default=None)
    left = [order for order, each in possible.items() if smoothest is None or each.tears <= smoothest]
    # A mistyped date, which tears a record twice, must not rule out an order under which all other rows run on.
    torn = min(possible[order].tears for order in left)
    slipped = {order: each for order, each in near.items() if order not in possible and each.is_even()}
    return left + [order for order, each in slipped.items() if each.tears + 2 * each.impossible < torn]


def _pattern(reader: RowReader) -> str:
    return " ".join(reader.layout.fields[at].pattern for at in reader.layout.time_columns())


def _question(readers: Mapping[str, RowReader], left: list[str], example: Mapping[str, int]) -> str:
    choices = []
    for order in left or ["dMy", "Mdy"]:
        time = example.get(order, END_OF_TIME + 1)
        reading = f" one date is {utc_text(time)[:10]}," if time <= END_OF_TIME else ""
        choices.append(f'{ORDERS[order]},{reading} with --time-format "{_pattern(readers[order])}"')
    problem = "can be read in more than one way" if left else "are not all in one order, so no order reads them all"
    return f"the dates {problem}: {'; or '.join(choices)}. Give one of these (in a config, as time_format)"
