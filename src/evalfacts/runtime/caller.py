"""Who is calling, and in which project."""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass

from evalfacts import limits
from evalfacts.client.api import ACTOR_KEY, ALL_PROJECTS, PROJECT_KEY
from evalfacts.errors import Refused, invalid
from evalfacts.settings import subject_token

# The only calls that may span projects: the reconcilers'.
_SPANNING = ("ListRuns", "ListEvaluations")


@dataclass(frozen=True)
class Caller:
    project: str
    actor: str


def identify(metadata: Mapping[str, str | bytes], method: str, token: str) -> Caller:
    def text(key: str, default: str) -> str:
        value = metadata.get(key) or default
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    if token and not hmac.compare_digest(text("authorization", "").encode(), f"Bearer {token}".encode()):
        message = "The token is missing or wrong. Set EVALFACTS_TOKEN, or send `authorization: Bearer TOKEN`."
        raise Refused(message, reason="BAD_TOKEN", code="UNAUTHENTICATED")
    project = text(PROJECT_KEY, "default")
    if not (project == ALL_PROJECTS and method in _SPANNING):
        subject_token(PROJECT_KEY, project)
    actor = text(ACTOR_KEY, text(ACTOR_KEY.removesuffix("-bin"), "anonymous"))
    if "\0" in actor:
        raise invalid(ACTOR_KEY, "it has a NUL character")
    return Caller(project, actor[: limits.NAME_CHARS])
