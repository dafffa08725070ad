"""A long list, searched and shown a page at a time."""

from collections.abc import Sequence
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

T = TypeVar("T")
PAGE_SIZE = 96


class Listing(Struct):
    q: Annotated[str, Meta(max_length=200)] = ""
    page: Annotated[int, Meta(ge=1)] = 1
    pages: int = 1

    def cut(self, items: Sequence[T]) -> Sequence[T]:
        """Also settles which page this is, and of how many."""
        self.pages = max(1, -(-len(items) // PAGE_SIZE))
        self.page = min(self.page, self.pages)
        return items[(self.page - 1) * PAGE_SIZE : self.page * PAGE_SIZE]
