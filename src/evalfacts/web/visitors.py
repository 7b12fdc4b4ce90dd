"""Who a visitor is: the holder of an API token, or of the console's own token.

An API token lives in its holder's cookie and nowhere else, so any replica can serve any request.
"""

from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from aiohttp import web

from evalfacts.client.addresses import is_loopback
from evalfacts.client.api import Connection
from evalfacts.errors import Refused
from evalfacts.rules.roles import ALL_PROJECTS, default_project, role_in
from evalfacts.rules.text import clean
from evalfacts.settings import Settings
from evalfacts.v1.access_pb2 import ROLE_ADMIN, Token, WhoAmIRequest
from evalfacts.web.access import Access, is_secure, set_cookie

# A cookie holds 4 KiB, and quoting can treble a text.
_SECRET_CHARS = 1000
_REFUSED = "That token is wrong, has expired or was revoked."


class Stranger(Exception):
    """Leads to the sign-in page. Its text, if any, says what was wrong with a token."""


@dataclass(frozen=True)
class Visitor:
    token: Token
    # To send to the services. None for the console's own, which has one project.
    secret: str | None = field(repr=False)
    form_token: str
    # For an address that names no project.
    home: str

    @property
    def projects(self) -> list[str]:
        return sorted(self.token.roles.keys() - {ALL_PROJECTS})

    def prefix(self, project: str) -> str:
        """Starts each address, so that one that is shared opens in the same project."""
        return "" if self.secret is None else f"/projects/{project}"


def _cookie(request: web.Request) -> str:
    """With the prefix, a neighbouring host cannot set it."""
    return "__Host-evalfacts-token" if is_secure(request) else "evalfacts-token"


def is_private(request: web.Request) -> bool:
    return is_secure(request) or is_loopback(request.url.host or "")


class Visitors:
    def __init__(self, settings: Settings, access: Access, connection: Connection) -> None:
        self._settings, self._access, self._connection = settings, access, connection

    async def of(self, request: web.Request) -> Visitor:
        if self._access.api_tokens and (secret := request.cookies.get(_cookie(request))):
            return await self._holder(unquote(secret))
        if (name := self._access.visitor(request)) is None:
            raise Stranger
        return await self._own(clean(name) or self._settings.actor)

    async def sign_in(self, request: web.Request, response: web.Response, secret: str, name: str) -> None:
        if self._access.accepts(secret):
            self.sign_out(request, response)
            self._access.admit(request, response, name)
        elif not secret:
            raise Stranger
        elif not self._access.api_tokens:
            raise Stranger("That is not the token. A local console has a new one each time it starts.")
        elif request.method != "POST" or not is_private(request):
            # Never from an address, which is kept in histories and logs, and which anyone can send.
            raise Stranger
        else:
            await self._holder(secret)
            set_cookie(request, response, _cookie(request), quote(secret, safe=""))

    def sign_out(self, request: web.Request, response: web.Response) -> None:
        for name in (_cookie(request), self._access.cookie):
            if name in request.cookies:
                set_cookie(request, response, name, "")

    async def _who(self, secret: str | None) -> Token:
        return await self._connection.api("", "", secret).access.WhoAmI(WhoAmIRequest())

    async def _holder(self, secret: str) -> Visitor:
        if not (secret.isascii() and secret.isprintable() and len(secret) <= _SECRET_CHARS):
            raise Stranger(_REFUSED)
        try:
            token = await self._who(secret)
        except Refused as refusal:
            if refusal.code == "UNAUTHENTICATED":
                raise Stranger(_REFUSED) from None
            raise
        # Services that demand no token trust any text at all, and that must not open the console.
        if not token.id or token.service:
            raise Stranger("That is not a person's API token.")
        home = self._settings.project if role_in(token, self._settings.project) else min(token.roles)
        return Visitor(token, secret, Access(secret).form_token, home)

    async def _own(self, name: str) -> Visitor:
        """The console's own token may be an API token too, as under `view`. Its name and role then hold."""
        settings, token = self._settings, Token()
        if settings.token or self._access.api_tokens:
            try:
                token = await self._who(None)
            except Refused as refusal:
                if refusal.code == "UNAUTHENTICATED" and self._access.api_tokens:
                    raise Stranger from None
        project = settings.asked_project or default_project(token)
        role = role_in(token, project) if token.id else ROLE_ADMIN
        token = Token(id=token.id, name=token.name if token.id else name, roles={project: role})
        return Visitor(token, None, self._access.form_token, project)
