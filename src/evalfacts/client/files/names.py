"""Keys and headers match whatever their case and spacing."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_GAP = re.compile(r"[\s-]+|(?<=[a-z])(?=[A-Z])")


@lru_cache(maxsize=4096)
def snake(name: str) -> str:
    """`Red flag type` and `redFlagType` as `red_flag_type`."""
    return _GAP.sub("_", unicodedata.normalize("NFKC", name).strip()).lower()


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """What two spellings of one name share. Leading underscores count: `__expected` is not `expected`."""
    return re.sub(r"(?<=[^_])_+", "", snake(name))


def suggestion(name: str, valid: Iterable[str]) -> str:
    names = list(valid)
    nearest = difflib.get_close_matches(snake(name[:100]), names, n=1)
    if nearest:
        return f"did you mean {nearest[0]!r}?"
    return f"expected one of {', '.join(option[:40] for option in names[:20]) or '(none)'}"


def shown(value: object) -> str:
    """A user's value, short enough for a message."""
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "a mapping"
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:60]}…")
