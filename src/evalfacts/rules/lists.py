"""A list as people type it into one cell."""

import re

_SEPARATOR = re.compile(r"[,;|\n，；、]")


def split_names(cell: str) -> list[str]:
    return [name.strip() for name in _SEPARATOR.split(cell) if name.strip()]
