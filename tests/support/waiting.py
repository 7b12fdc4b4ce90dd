import asyncio
import inspect


async def until(condition, seconds=60):
    """Polls for what gives no signal, such as a change in another process. Returns the first true value."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.02)
