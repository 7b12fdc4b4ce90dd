"""The console's routes, and the server around them."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from aiohttp import web

from evalfacts.client.api import Connection
from evalfacts.errors import Refused, invalid
from evalfacts.rules.reply import clean
from evalfacts.settings import Settings
from evalfacts.web import attempt, attempts, catalog, clusters, compare, review, run, runs, uncut
from evalfacts.web.access import HEADERS, Access, is_cross_site
from evalfacts.web.rendering import STATIC, compile_templates, render
from evalfacts.web.visit import Handler, Visit, redirect

_log = logging.getLogger(__name__)
_PATIENCE_S = 120

ROUTES: list[tuple[str, str, Handler]] = [
    ("GET", "/", runs.page),
    ("GET", "/runs/{run}", run.page),
    ("GET", "/runs/{run}/plan", run.plan_page),
    ("POST", "/runs/{run}/cancel", run.cancel),
    ("GET", "/runs/{run}/attempts", attempts.page),
    ("GET", "/runs/{run}/clusters", clusters.page),
    ("POST", "/runs/{run}/promote", clusters.promote),
    ("GET", "/runs/{run}/review", review.queue_page),
    ("GET", "/runs/{run}/calibration", review.calibration_page),
    ("GET", "/attempts/{attempt}", attempt.page),
    ("GET", "/attempts/{attempt}/text", uncut.page),
    ("GET", "/attempts/{attempt}/judgments/{judgment}", review.judgment_page),
    ("POST", "/attempts/{attempt}/judgments/{judgment}", review.decide),
    ("GET", "/compare", compare.page),
    ("GET", "/catalog", catalog.suites_page),
    ("GET", "/catalog/suite", catalog.suite_page),
    ("GET", "/catalog/item", catalog.item_page),
    ("POST", "/catalog/publish", catalog.publish),
    ("POST", "/catalog/retire", catalog.retire),
]
_PROBLEMS = {
    "NOT_FOUND": (404, "Not found"),
    "INVALID_ARGUMENT": (400, "That could not be done"),
    "UNAVAILABLE": (503, "A service is not answering"),
    "UNAUTHENTICATED": (502, "The services refused this console's token"),
    "PERMISSION_DENIED": (403, "That is not allowed"),
    "INTERNAL": (500, "Something went wrong"),
}


def _plain_page(template: str, status: int, **values: object) -> web.Response:
    return web.Response(text=render(template, **values), status=status, content_type="text/html")


def _problem(status: int, title: str, text: str, *, retry: bool = False) -> web.Response:
    return _plain_page("problem.html", status, title=title, text=text, retry=retry)


class _Console:
    def __init__(self, settings: Settings, access: Access, pool: str) -> None:
        self._settings, self._access, self._pool = settings, access, pool
        self.connection = Connection(settings)

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard])
        app.on_response_prepare.append(_add_headers)
        for file in STATIC.iterdir():
            app.router.add_get(f"/static/{file.name}", partial(_static, file))
        app.router.add_post("/sign-in", self._sign_in)
        for method, path, handler in ROUTES:
            app.router.add_route(method, path, partial(self._visit, handler))
        return app

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        if request.path == "/healthz":
            return web.Response(text="ok")
        if not self._access.knows_host(request):
            return web.Response(status=421, text="This host is not among those in EVALFACTS_WEB_HOSTS.")
        if request.method == "POST" and is_cross_site(request):
            return _problem(403, "That is not allowed", "The request came from another site.")
        try:
            async with asyncio.timeout(_PATIENCE_S):
                return await handler(request)
        except TimeoutError:
            text = f"There was no answer within {_PATIENCE_S} s. A change may have been made all the same."
            return _problem(*_PROBLEMS["UNAVAILABLE"], text)
        except web.HTTPException as error:
            return _problem(error.status, error.reason.capitalize(), "There is no such page or action.")
        except Refused as refusal:
            status, title = _PROBLEMS.get(refusal.code, (409, "That could not be done"))
            return _problem(status, title, str(refusal), retry=status == 503 and request.method == "GET")
        except Exception:
            _log.exception("Cannot serve %s", request.rel_url.raw_path)
            return _problem(500, "Something went wrong", "The console's log has the details.")

    def _enter(self, request: web.Request, token: str, name: str, onward: str) -> web.Response:
        # With a second slash, a browser would take it for another host.
        onward = "/" + "".join(filter(str.isprintable, onward)).lstrip("/\\")
        if self._access.accepts(token):
            self._access.admit(request, response := redirect(onward), name)
            return response
        return _plain_page("sign_in.html", 401, onward=onward, name=name, refused=bool(token))

    async def _sign_in(self, request: web.Request) -> web.Response:
        form = await _form(request)
        return self._enter(request, form.get("token", "").strip(), form.get("name", ""), form.get("to", ""))

    async def _visit(self, handler: Handler, request: web.Request) -> web.Response:
        name, token = self._access.visitor(request), request.query.get("token", "")
        if name is None or token:
            onward = str(request.rel_url.without_query_params("token")) if request.method == "GET" else "/"
            return redirect(onward) if name is not None else self._enter(request, token, "", onward)
        form = await _form(request)
        if request.method == "POST" and not self._access.is_own_form(form.get("form_token", "")):
            return _problem(403, "That is not allowed", "The form is out of date. Go back and reload it.")
        settings, actor = self._settings, clean(name) or self._settings.actor
        context = {
            "actor": actor,
            "project": settings.project,
            "form_token": self._access.form_token,
            "trace_url": settings.trace_url,
        }
        values = {**request.query, **form, **request.match_info}
        return await handler(Visit(self.connection.api(settings.project, actor), values, context, self._pool))


async def _static(file: Path, request: web.Request) -> web.FileResponse:
    return web.FileResponse(file)


async def _form(request: web.Request) -> dict[str, str]:
    try:
        return {name: value for name, value in (await request.post()).items() if isinstance(value, str)}
    except (ValueError, LookupError):
        raise Refused("The form cannot be read.", reason="INVALID_INPUT") from None


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
    if isinstance(response, web.FileResponse):
        response.headers["Cache-Control"] = "no-cache"


@asynccontextmanager
async def serving(
    settings: Settings, access: Access, host: str, port: int, pool: str = ""
) -> AsyncIterator[str]:
    """Serves the console of the services that the settings name, and gives its address. Port 0 is any."""
    if settings.trace_url and not settings.trace_url.startswith(("http://", "https://")):
        raise invalid("EVALFACTS_TRACE_URL", "must start with http:// or https://")
    console = _Console(settings, access, pool)
    # No access log: the first address that is opened has the token in it.
    runner = web.AppRunner(console.application(), access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            message = f"The console cannot listen on {host}:{port}: {cause}."
            raise Refused(message, reason="CANNOT_LISTEN", code="FAILED_PRECONDITION") from None
        compile_templates()
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
        await console.connection.close()
