"""The API tokens, of which only hashes are stored."""

import secrets
from collections.abc import Mapping
from datetime import timedelta

from sqlalchemy import ColumnElement, Text, cast, func, insert, or_, select, true, update
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.asyncio import AsyncConnection

from evalfacts import limits
from evalfacts.errors import Refused, invalid
from evalfacts.rules.roles import ALL_PROJECTS, ROLES, administered, role_name
from evalfacts.runtime.serving.caller import Caller
from evalfacts.runtime.serving.keyring import hash_of
from evalfacts.runtime.storage.database import AnyRow, Database, create_engine, has_prefix, only_match
from evalfacts.runtime.storage.paging import read_page
from evalfacts.v1 import access_pb2 as pb
from evalfacts_planner.tables import tokens

# A service's old token outlives its replacement by this much, while the replicas that have it are replaced.
HANDOVER = timedelta(hours=1)

_t = tokens.c
_IN_FORCE = _t.revoked_at.is_(None) & or_(_t.expires_at.is_(None), _t.expires_at > func.now())
# A service must know an ended token of its own, or would take it for a secret that everyone shares.
_ON_KEYRING = _IN_FORCE | (_t.service != "")
# A sum, since the latest time would miss a transaction that commits after a later one.
_VERSION = select(cast(func.coalesce(func.sum(func.extract("epoch", _t.updated_at)), 0), Text))


def _token(row: AnyRow) -> pb.Token:
    return pb.Token(
        id=row.id,
        name=row.name,
        roles={project: ROLES[role] for project, role in zip(row.projects, row.roles, strict=True)},
        service=row.service,
        created_by=row.created_by,
        create_time=row.created_at,
        expire_time=row.expires_at,
        revoked_by=row.revoked_by,
        revoke_time=row.revoked_at,
    )


def _new_row(secret: str, name: str, roles: Mapping[str, pb.Role.ValueType]) -> dict[str, object]:
    return {
        "id": secrets.token_hex(8),
        "hash": hash_of(secret),
        "name": name,
        "projects": list(roles),
        "roles": [role_name(roles[project]) for project in roles],
    }


def _managed_by(caller: Caller) -> ColumnElement[bool]:
    projects = administered(caller.token)
    return true() if ALL_PROJECTS in projects else _t.projects.contained_by(projects) & (_t.service == "")


async def _require_room(connection: AsyncConnection, caller: Caller, request: pb.CreateTokenRequest) -> None:
    """A project's admin gets a share, so that it cannot use up the room of the other projects."""
    bounds: list[tuple[str, ColumnElement[bool], int]] = [("The installation", true(), limits.API_TOKENS)]
    if ALL_PROJECTS not in administered(caller.token):
        for project in request.roles:
            bounds.append((f"The project {project}", _t.projects.contains([project]), limits.PROJECT_TOKENS))
    counts = select(*(func.count().filter(counted) for _, counted, _ in bounds)).where(_IN_FORCE)
    for (owner, _, limit), count in zip(bounds, (await connection.execute(counts)).one(), strict=True):
        if count >= limit:
            message = f"{owner} has {count:,} tokens in force, and the limit is {limit:,}. Revoke some."
            raise Refused(message, reason="TOO_MANY_TOKENS", code="RESOURCE_EXHAUSTED")


async def create(
    connection: AsyncConnection, caller: Caller, request: pb.CreateTokenRequest, secret: str, life: timedelta
) -> pb.Token:
    await _require_room(connection, caller, request)
    # Otherwise an admin could renew its own token for ever. `least` skips a NULL.
    makers_end = select(_t.expires_at).filter_by(id=caller.token.id).scalar_subquery()
    new = insert(tokens).values(
        **_new_row(secret, request.name, request.roles),
        created_by=caller.actor,
        expires_at=func.least(func.now() + life, makers_end),
    )
    return _token((await connection.execute(new.returning(tokens))).one())


async def page(db: Database, caller: Caller, request: pb.ListTokensRequest) -> pb.ListTokensResponse:
    query = select(tokens).where(_managed_by(caller), true() if request.include_ended else _IN_FORCE)
    weight = func.octet_length(_t.name + func.array_to_string(_t.projects, ""))
    rows, more = await read_page(db, query, request, keys=[_t.sequence], weight=weight, descending=True)
    return pb.ListTokensResponse(tokens=map(_token, rows), next_page_token=more)


async def revoke(connection: AsyncConnection, caller: Caller, name: str) -> pb.Token:
    query = select(tokens).where(has_prefix(_t.id, name), _managed_by(caller)).limit(2).with_for_update()
    row = only_match("token", name, (await connection.execute(query)).all())
    if row.revoked_at is None:
        change = update(tokens).filter_by(id=row.id).values(revoked_at=func.now(), revoked_by=caller.actor)
        row = (await connection.execute(change.returning(tokens))).one()
    return _token(row)


async def keyring(db: Database, request: pb.GetKeyringRequest) -> pb.Keyring:
    # The version is read first: if the tokens change in between, the next call fetches them again.
    ((version,),) = await db.rows(_VERSION.where(_ON_KEYRING))
    rows = [] if version == request.version else await db.rows(select(tokens).where(_ON_KEYRING))
    return pb.Keyring(version=version, tokens={row.hash: _token(row) for row in rows})


async def register(url: str, given: Mapping[str, str]) -> list[str]:
    """Stores the operator's own secrets, by service or "admin". Returns the names of those that are new."""
    engine = create_engine(url, default_user=None, settings={"search_path": "planner"})
    try:
        async with engine.execution_options(isolation_level="READ COMMITTED").begin() as connection:
            await connection.exec_driver_sql("lock table tokens in exclusive mode")
            return [name for name, secret in given.items() if await _register(connection, name, secret)]
    finally:
        await engine.dispose()


async def _register(connection: AsyncConnection, holder: str, secret: str) -> bool:
    service = "" if holder == "admin" else holder
    known = (await connection.execute(select(tokens).filter_by(hash=hash_of(secret)))).first()
    if known and not (known.registered and known.service == service):
        cause = f"is already the token of {known.name}. Each needs one of its own."
        raise invalid(f"EVALFACTS_{holder.upper()}_TOKEN", cause)
    if known and known.revoked_at and service:
        raise invalid(
            f"EVALFACTS_{holder.upper()}_TOKEN", f"was revoked by {known.revoked_by}. Give another."
        )
    # A first administrator's token that was revoked, having served its purpose, stays so.
    if known and (known.expires_at is None or known.revoked_at):
        return False
    current = update(tokens).filter_by(registered=True, service=service, expires_at=None)
    await connection.execute(current.values(expires_at=func.now() + (HANDOVER if service else timedelta())))
    name, roles = (f"evalfacts-{service}", {}) if service else (holder, {ALL_PROJECTS: pb.ROLE_ADMIN})
    new = postgresql.insert(tokens).values(
        **_new_row(secret, name, roles), service=service, registered=True, created_by="evalfacts migrate"
    )
    # An earlier secret comes back when a release is rolled back.
    again = {"expires_at": None, "updated_at": func.now()}
    await connection.execute(new.on_conflict_do_update(index_elements=[_t.hash], set_=again))
    return True
