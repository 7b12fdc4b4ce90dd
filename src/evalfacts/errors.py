"""The one error that users are meant to see."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

# The names of the gRPC status codes that we give.
Code = Literal[
    "INVALID_ARGUMENT",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "FAILED_PRECONDITION",
    "ABORTED",
    "RESOURCE_EXHAUSTED",
    "UNAUTHENTICATED",
    "PERMISSION_DENIED",
    "UNAVAILABLE",
    "INTERNAL",
]


class Fault(NamedTuple):
    """One thing that is wrong: a place (a field path, or a file and line) and the cause."""

    place: str
    cause: str


class Refused(Exception):
    """Something could not be done, and why. It crosses gRPC whole and is shown without a traceback."""

    def __init__(
        self, message: str, *, reason: str, code: Code = "INVALID_ARGUMENT", faults: Sequence[Fault] = ()
    ) -> None:
        super().__init__(message)
        self.message = message
        self.reason = reason
        self.code = code
        self.faults = list(faults)

    def __str__(self) -> str:
        return "\n".join([self.message, *(f"  {place}: {cause}" for place, cause in self.faults)])


def invalid(place: str, cause: str) -> Refused:
    return Refused("The input is not valid.", reason="INVALID_INPUT", faults=[Fault(place, cause)])


def not_found(kind: str, name: str) -> Refused:
    reason = f"{kind.upper().replace(' ', '_')}_NOT_FOUND"
    return Refused(f"There is no {kind} {name[:200]!r}.", reason=reason, code="NOT_FOUND")
