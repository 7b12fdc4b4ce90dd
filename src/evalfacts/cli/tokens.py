"""The work of `evalfacts token`."""

import re
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from evalfacts.cli import terminal
from evalfacts.cli.commands.options import Format
from evalfacts.cli.terminal.layout import columns, headings, line
from evalfacts.client.api import pages
from evalfacts.client.identity import as_recorded
from evalfacts.client.words import local_time
from evalfacts.errors import invalid
from evalfacts.local.session import connect
from evalfacts.rules.roles import ROLES, describe_roles, role_name
from evalfacts.v1 import access_pb2 as pb

_UNITS = {"d": "days", "h": "hours", "m": "minutes", "s": "seconds"}


async def create(name: str, grants: list[str], expires: str, output: Format) -> None:
    request = pb.CreateTokenRequest(request_id=uuid4().hex, name=name)
    request.lifetime.FromTimedelta(_lifetime(expires))
    async with connect(work=False) as session:
        access, settings = session.api.access, await as_recorded(session.api, session.settings)
        request.roles.update(_roles(grants, settings.project))
        while not (made := await access.CreateToken(request)).secret:
            # The first answer was lost on the way, and the secret with it.
            await access.RevokeToken(pb.RevokeTokenRequest(token_id=made.token.id))
            request.request_id = uuid4().hex
    terminal.print_result(output, {**_document(made.token), "secret": made.secret}, made.secret)
    terminal.say(f"{_sentence(made.token)}\nIts secret is not stored, and cannot be shown again.")
    if made.token.expire_time.seconds - made.token.create_time.seconds < request.lifetime.seconds:
        terminal.say("It ends when your own token does. For longer, ask an admin whose token lasts longer.")


async def list_tokens(everything: bool, output: Format) -> None:
    async with connect(work=False) as session:
        listed = pages(session.api.access.ListTokens, pb.ListTokensRequest(include_ended=everything))
        tokens = [token async for page in listed for token in page.tokens]
    if output is Format.JSON:
        terminal.print_json(list(map(_document, tokens)))
    elif tokens:
        heading = headings("id", "name", "roles", "made by", "ends")
        rows = [(t.id, t.name, describe_roles(t), t.created_by, _ending(t)) for t in tokens]
        terminal.print_lines(columns([heading, *([line(cell) for cell in row] for row in rows)]))
    else:
        terminal.say("No tokens.")


async def revoke(token_id: str, output: Format) -> None:
    async with connect(work=False) as session:
        token = await session.api.access.RevokeToken(pb.RevokeTokenRequest(token_id=token_id))
    terminal.print_result(output, _document(token), _sentence(token))


async def whoami(output: Format) -> None:
    async with connect(work=False) as session:
        token = await session.api.access.WhoAmI(pb.WhoAmIRequest())
    trusted = f"{token.name}, trusted in everything, as the local user or by the services' own secret."
    terminal.print_result(output, _document(token), _sentence(token) if token.id else trusted)


def _lifetime(text: str) -> timedelta:
    if not (match := re.fullmatch(r"([0-9]{1,6})([dhms])", text)):
        raise invalid("--expires", f"{text[:80]!r} is not a time such as 30d, 12h or 15m")
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


def _roles(grants: list[str], own_project: str) -> dict[str, pb.Role.ValueType]:
    roles = {}
    for grant in grants:
        project, equals, role = grant.rpartition("=")
        if role not in ROLES:
            raise invalid("--role", f"{role[:80]!r} is not one of {', '.join(ROLES)}")
        if (project := project if equals else own_project) in roles:
            raise invalid("--role", f"{project[:80]!r} is given two roles. Each includes the lower ones.")
        roles[project] = ROLES[role]
    return roles


def _state(token: pb.Token) -> str:
    if token.HasField("revoke_time"):
        return "revoked"
    expired = token.HasField("expire_time") and token.expire_time.ToDatetime(UTC) <= datetime.now(UTC)
    return "expired" if expired else "active"


def _ending(token: pb.Token) -> str:
    if (state := _state(token)) == "revoked":
        return f"revoked {local_time(token.revoke_time)} by {token.revoked_by}"
    if not token.HasField("expire_time"):
        return "does not expire"
    return f"{'expired' if state == 'expired' else 'expires'} {local_time(token.expire_time)}"


def _sentence(token: pb.Token) -> str:
    return f"Token {token.id} of {token.name}: {describe_roles(token)}; {_ending(token)}."


def _document(token: pb.Token) -> dict[str, object]:
    times = {
        name: getattr(token, name).ToJsonString() if token.HasField(name) else None
        for name in ("create_time", "expire_time", "revoke_time")
    }
    return {
        "id": token.id or None,
        "name": token.name,
        "roles": {project: role_name(role) for project, role in sorted(token.roles.items())},
        "service": token.service or None,
        "state": _state(token),
        "created_by": token.created_by or None,
        "revoked_by": token.revoked_by or None,
        **times,
    }
