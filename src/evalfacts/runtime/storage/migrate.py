"""Makes and upgrades each service's role, schema, tables, functions and guards.

Tables change through Alembic's migrations: the shared ones beside this file and the service's own.
Functions (`routines.sql`), grants and the guards on facts hold no data, so they are simply made again.
The migrating user owns everything, so a service cannot lift its own guards.
"""

import hashlib
import importlib
import importlib.util
import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import asyncpg
from sqlalchemy import Column, Connection, MetaData, PrimaryKeyConstraint, String, Table
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine

from evalfacts.errors import Refused
from evalfacts.runtime.storage import scram, tables
from evalfacts.runtime.storage.database import create_engine, role_of
from evalfacts.settings import SERVICES

if TYPE_CHECKING:
    from alembic.config import Config

_RUNTIME = Path(__file__).parent
# Where Alembic notes the last migration of each folder.
_VERSIONS = Table(
    "alembic_version",
    MetaData(),
    Column("version_num", String(32)),
    PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)
_ONE_MIGRATOR = "select pg_advisory_xact_lock(hashtext('evalfacts'))"


def _package(service: str) -> Path:
    spec = importlib.util.find_spec(f"evalfacts_{service}")
    assert spec and spec.origin
    return Path(spec.origin).parent


def _files(service: str, pattern: str) -> list[Path]:
    return [path for folder in (_RUNTIME, _package(service)) for path in sorted(folder.glob(pattern))]


def _stamp(service: str) -> str:
    """The count of this version's migrations, and a hash of them and its functions."""
    migrations = _files(service, "migrations/*.py")
    content = b"".join(path.read_bytes() for path in migrations + _files(service, "*.sql"))
    return f"{len(migrations)} {hashlib.sha256(content).hexdigest()[:16]}"


def declared(service: str) -> list[MetaData]:
    return [tables.metadata, importlib.import_module(f"evalfacts_{service}.tables").metadata]


def alembic_config(service: str, connection: Connection) -> "Config":
    from alembic.config import Config  # slow to import, and rarely needed

    config = Config(attributes={"connection": connection, "target_metadata": declared(service)})
    folders = [str(folder / "migrations") for folder in (_RUNTIME, _package(service))]
    config.set_main_option("script_location", str(_RUNTIME / "alembic").replace("%", "%%"))
    config.set_main_option("path_separator", "newline")
    config.set_main_option("version_locations", "\n".join(folders).replace("%", "%%"))
    return config


@asynccontextmanager
async def _engine(url: str, default_user: str | None) -> AsyncIterator[AsyncEngine]:
    """Its errors become refusals."""
    engine = create_engine(url, default_user=default_user, settings={})
    try:
        yield engine
    except (OSError, ValueError, asyncpg.PostgresError, DBAPIError) as error:
        cause = getattr(error, "orig", error)
        if type(cause) is ValueError:  # The parser's own words would quote a piece of the password.
            cause = "the URL cannot be read. In a password, write / as %2F, ? as %3F and # as %23."
        place = re.sub("password=[^&]*", "password=…", url).rpartition("@")[2]
        message = f"Cannot use PostgreSQL at {place}: {str(cause) or 'no answer'}"
        raise Refused(message, reason="DATABASE_DOWN", code="UNAVAILABLE") from None
    finally:
        await engine.dispose()


async def outdated(url: str, services: Sequence[str] = SERVICES) -> list[str]:
    """The services whose schemas `migrate` would change. A schema that a newer version made is left alone."""
    async with _engine(url, role_of(services[0])) as engine:
        return await _outdated(engine, services)


async def _outdated(engine: AsyncEngine, services: Sequence[str]) -> list[str]:
    # A schema that was restored on another server has its stamp, and lacks its role or grants.
    query = f"""select nspname as name, obj_description(oid, 'pg_namespace') || case
        when has_schema_privilege(to_regrole(quote_ident('{role_of("")}' || nspname)), oid, 'usage') then ''
        else ' ungranted' end as stamp from pg_namespace"""
    async with engine.connect() as connection:
        stamps = {row.name: row.stamp or "0" for row in await connection.exec_driver_sql(query)}

    def is_outdated(service: str) -> bool:
        found, ours = stamps.get(service, "0"), _stamp(service)
        return found != ours and int(found.split()[0]) <= int(ours.split()[0])

    return list(filter(is_outdated, services))


async def migrate(url: str, services: Sequence[str] = SERVICES) -> list[str]:
    """Brings the schemas up to date, as a user who may make roles. Returns the services that it changed."""
    async with _engine(url, None) as engine:
        changed = await _outdated(engine, services)
        for service in changed:
            async with engine.execution_options(isolation_level="READ COMMITTED").begin() as connection:
                # This first statement also opens the driver's transaction.
                await connection.exec_driver_sql(_ONE_MIGRATOR)
                driver: Any = (await connection.get_raw_connection()).driver_connection
                await driver.execute(_before_tables(service))
                await connection.run_sync(_upgrade_tables, service)
                await driver.execute(_after_tables(service))
        await _set_passwords(engine, services)
    return changed


async def _set_passwords(engine: AsyncEngine, services: Sequence[str]) -> None:
    """Also where no schema changed, since this is how an operator rotates one."""
    for service in services:
        if password := os.environ.get(f"EVALFACTS_{service.upper()}_DATABASE_PASSWORD"):
            async with engine.connect() as connection:
                driver: Any = (await connection.get_raw_connection()).driver_connection
                if not scram.VERIFIER.fullmatch(password):
                    # A setting since PostgreSQL 16.
                    iterations = await driver.fetchval("select current_setting('scram_iterations', true)")
                    password = scram.verifier(password, os.urandom(16), int(iterations or 4096))
                await driver.execute(f"{_ONE_MIGRATOR}; alter role {role_of(service)} password '{password}'")


def _before_tables(service: str) -> str:
    role = role_of(service)
    return f"""
        do $$ declare routine text; begin
            if not exists (select from pg_roles where rolname = '{role}') then
                create role {role} login;
            end if;
            create schema if not exists {service};
            -- All are named first, since dropping one can drop another.
            foreach routine in array array(
                select oid::regprocedure::text from pg_proc where pronamespace = '{service}'::regnamespace)
            loop
                execute format('drop function if exists %s cascade', routine);
            end loop;
        end $$;
        set local search_path = {service};
    """


def _upgrade_tables(connection: Connection, service: str) -> None:
    if connection.exec_driver_sql("select to_regclass('alembic_version')").scalar():
        from alembic import command

        command.upgrade(alembic_config(service, connection), "heads")
        return
    # A new schema is made as it is declared, which is quicker than by replaying its history.
    for metadata in (*declared(service), _VERSIONS.metadata):
        metadata.create_all(connection, checkfirst=False)
    heads = {path.parent: path.stem for path in _files(service, "migrations/*.py")}
    connection.execute(_VERSIONS.insert().values([(head,) for head in heads.values()]))


def _after_tables(service: str) -> str:
    role = role_of(service)
    statements = [path.read_text() for path in _files(service, "*.sql")]
    statements += [
        f"grant usage on schema {service} to {role}",
        f"revoke all on all tables in schema {service} from {role}",
        f"revoke all on all functions in schema {service} from public",
        f"grant execute on all functions in schema {service} to {role}",
    ]
    for table in (table for metadata in declared(service) for table in metadata.tables.values()):
        if table.info.get("mutable"):
            statements.append(f"grant select, insert, update, delete on {table.name} to {role}")
        else:
            statements.append(f"grant select, insert on {table.name} to {role}")
            # For each statement, because TRUNCATE skips row triggers.
            statements.append(
                f"create trigger facts_are_final before update or delete or truncate on {table.name}"
                " for each statement execute function refuse_change()"
            )
    return ";\n".join([*statements, f"comment on schema {service} is '{_stamp(service)}'"])
