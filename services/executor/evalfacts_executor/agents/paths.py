"""The JMESPaths by which a suite fits an API's replies to the contract."""

from contextlib import suppress
from typing import Any

import jmespath
from jmespath.exceptions import ArityError, JMESPathTypeError, UnknownFunctionError
from jmespath.parser import ParsedResult


def compiled(expression: str) -> ParsedResult:
    """Raises ValueError."""
    try:
        path = jmespath.compile(expression)
        # Function names are looked up only by a search.
        with suppress(JMESPathTypeError, TypeError):
            path.search({})
    except (ArityError, UnknownFunctionError) as error:
        raise ValueError(str(error)) from None
    except (ValueError, RecursionError):
        raise ValueError(f"{expression[:80]!r} is not a JMESPath, such as data.choices[0].text") from None
    return path


def search(path: ParsedResult, data: Any) -> Any:
    try:
        return path.search(data)
    except JMESPathTypeError as error:
        if error.current_value is None:  # A function of something that is absent is absent.
            return None
        raise
