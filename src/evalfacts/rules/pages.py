"""What a request for a page may ask."""

from collections.abc import Iterator, Sequence
from typing import Protocol, TypeVar

from evalfacts import limits
from evalfacts.errors import Refused, invalid

Item = TypeVar("Item")


class PageRequest(Protocol):
    page_size: int
    page_token: str


def page_size(request: PageRequest, default: int = limits.PAGE_ITEMS, most: int = limits.PAGE_ITEMS) -> int:
    if request.page_size < 0:
        raise invalid("page_size", "cannot be negative")
    return min(request.page_size or default, most)


def page_start(request: PageRequest) -> int:
    """For a list that is held in memory, whose token is a position in hex."""
    try:
        return abs(int(request.page_token or "0", 16))
    except ValueError:
        raise foreign_token() from None


def batched(items: Sequence[Item], size: int = limits.PAGE_ITEMS) -> Iterator[Sequence[Item]]:
    """By default, as many at a time as one request may name."""
    return (items[at : at + size] for at in range(0, len(items), size))


def foreign_token() -> Refused:
    return invalid("page_token", "is not a token that this list gave")
