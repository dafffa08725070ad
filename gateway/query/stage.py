"""What every stage is: its parameters, and what it makes of the previous stage's item."""

from typing import Annotated

from msgspec import Meta, Struct

from gateway.query.item import Asker, Item, QueryError
from gateway.query.stored import Stored
from gateway.times import END_OF_TIME

Data = Item | Stored
Time = Annotated[int, Meta(ge=-END_OF_TIME, le=2**53)]


class Stage(Struct, kw_only=True, rename="camel", forbid_unknown_fields=True):
    def run(self, previous: Data | None, asker: Asker) -> Data:
        if previous is None:
            raise QueryError("action", "this needs a stage before it that gives data, such as historical or live")
        return self.transform(previous, asker)

    def transform(self, data: Data, asker: Asker) -> Data:
        raise NotImplementedError


def check_span(start: int, end: int) -> None:
    if end <= start:
        raise QueryError("end", "it must come after start")
