"""What a function prints under `serve`."""

import logging

import pytest

from evalfacts.rules.offer import Offer
from evalfacts.runtime.functions import Importer, Worker

FUNCTION = """
import os, sys
os.environ["LOADED_KEY"] = "two lines\\nof a key"
print("loaded", os.environ["LOADED_KEY"])

def answer(input):
    print(input, file=sys.stderr)
    os.system("echo its own process")
    if input == "last words":
        os._exit(1)
"""


@pytest.mark.parametrize(
    ("level", "printed"),
    [
        (logging.INFO, []),
        (logging.DEBUG, ["loaded [redacted]\na question\nits own process", "last words\nits own process"]),
    ],
)
async def test_it_is_logged_only_when_debugging_and_then_redacted(tmp_path, capfd, caplog, level, printed):
    caplog.set_level(level, "evalfacts")
    (tmp_path / "bot.py").write_text(FUNCTION)
    importer = Importer(folders=(str(tmp_path),), offer=Offer(functions={"bot:answer": ()}))
    worker = await Worker.start(importer, "bot:answer")
    for text in ("a question", "last words"):
        await worker.call(([text], {}), 10)
    await worker.close()
    assert capfd.readouterr() == ("", "")
    assert caplog.messages == [f"bot:answer printed: {text}" for text in printed]
