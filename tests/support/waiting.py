import asyncio


async def until(condition, seconds=60):
    """Polls for what gives no signal, such as a change in another process."""
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
