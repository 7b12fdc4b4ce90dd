"""An evaluation platform for LLM agents that keeps the facts behind every verdict."""

from typing import TYPE_CHECKING

__all__ = [
    "Comparison",
    "Progress",
    "Refused",
    "Report",
    "cancel",
    "compare",
    "override",
    "override_from",
    "rejudge",
    "report",
    "resume",
    "run",
]

if TYPE_CHECKING:
    from evalfacts.errors import Refused
    from evalfacts.sdk.operations import (
        cancel,
        compare,
        override,
        override_from,
        rejudge,
        report,
        resume,
        run,
    )
    from evalfacts.sdk.results import Comparison, Progress, Report
else:
    # The client loads on first use, since every command and every pytest run imports this module.
    def __getattr__(name):
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "errors" if name == "Refused" else "sdk.results" if name.istitle() else "sdk.operations"
        return getattr(import_module(f"{__name__}.{module}"), name)

    def __dir__():
        return sorted([*globals(), *__all__])
