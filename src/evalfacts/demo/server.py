"""Serves the agent on loopback, behind a gateway that has a brief outage."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from evalfacts.demo.agent import HelpDesk

# The calls that the outage hits, as a case and the count of its calls so far.
_OUTAGE = {("shipping-time", 3), ("shipping-time", 4)}


@asynccontextmanager
async def serving() -> AsyncIterator[str]:
    """Gives the agent's URL."""
    agent = HelpDesk()
    calls: Counter[str] = Counter()

    async def chat(request: web.Request) -> web.Response:
        body = await request.json()
        case_id = body["case_id"]
        calls[case_id] += 1
        if (case_id, calls[case_id]) in _OUTAGE:
            return web.Response(status=503, text="The gateway is restarting.")
        return web.json_response(agent.reply(body["input"]))

    app = web.Application()
    app.router.add_post("/chat", chat)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/chat"
    finally:
        await runner.cleanup()
