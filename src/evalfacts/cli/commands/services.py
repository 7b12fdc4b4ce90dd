"""Declares the commands that look after the services."""

from typing import Annotated

import typer
from typer import Argument, Option

from evalfacts.cli.commands.options import (
    Format,
    FormatOption,
)
from evalfacts.cli.process import execute
from evalfacts.settings import SERVICES, WEB_PORT


def up(
    web_port: Annotated[
        int | None,
        Option(
            metavar="PORT", min=0, max=65535, help=f"The console's. Default: {WEB_PORT}, or any free one."
        ),
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Serve the gRPC API and the console from the local stack until Ctrl-C.

    It prints the API's address, which is the same every time, and then the console's. One can run per home.
    """
    from evalfacts.cli import stack

    execute(stack.up(web_port, output), server=True)


def view(
    run: Annotated[str, Argument(metavar="RUN", help="Default: the list of runs.", show_default=False)] = "",
    browser: Annotated[bool, Option(help="Open it, as well as printing its address.")] = True,
    output: FormatOption = Format.TEXT,
) -> None:
    """Open the console in the browser. Unless `up` is running, this serves it until Ctrl-C."""
    from evalfacts.cli import console

    execute(console.view(run, browser, output), server=True)


def down(output: FormatOption = Format.TEXT) -> None:
    """Stop the local PostgreSQL and NATS. The data stays."""
    from evalfacts.cli import stack

    execute(stack.down(output))


def serve(
    service: Annotated[str, Argument(metavar="SERVICE", help=f"One of {', '.join(SERVICES)} or web.")],
    listen: Annotated[
        str,
        Option(metavar="HOST:PORT", help="Default: EVALFACTS_LISTEN, or its own port.", show_default=False),
    ] = "",
    output: FormatOption = Format.TEXT,
) -> None:
    """Run one service until Ctrl-C or SIGTERM.

    It prints a line when it is ready, and refuses to start on a schema that needs `migrate`.
    """
    if service == "web":
        from evalfacts.cli import console

        execute(console.serve_web(listen, output), service=service)
    if service not in SERVICES:
        raise typer.BadParameter(
            f"{service!r} is not one of {', '.join(SERVICES)} or web.", param_hint="SERVICE"
        )
    from evalfacts.cli import stack

    execute(stack.serve(service, listen, output), service=service)


def migrate(output: FormatOption = Format.TEXT) -> None:
    """Bring the database's schemas up to date.

    The database is EVALFACTS_DATABASE_URL, or else the local one. This also sets the services' database
    passwords and registers their tokens, if the environment has them.
    """
    from evalfacts.cli import stack

    execute(stack.migrate(output))
