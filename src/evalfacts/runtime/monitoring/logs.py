"""A server's log: one JSON object a line, or text, with the run and the trace that a line is about."""

import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

from evalfacts.errors import invalid

# The run that this task works on. A line names another, or a trace, with `extra={"run_id":, "trace_id":}`.
current_run: ContextVar[str] = ContextVar("current_run", default="")


def start_log(service: str, log_format: str, *, debugging: bool) -> None:
    if log_format not in ("", "json", "text"):
        raise invalid("EVALFACTS_LOG_FORMAT", f"{log_format[:80]!r} is not json or text")
    as_json = log_format == "json" or not (log_format or sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(service, as_json, debugging))
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("evalfacts", f"evalfacts_{service}"):
        logging.getLogger(package).setLevel(logging.DEBUG if debugging else logging.INFO)


def error_name(error: BaseException) -> str:
    """Its type and SQLSTATE. Its own words are left out, since they may quote a conversation or a key."""
    state = getattr(getattr(error, "orig", error), "sqlstate", None)
    return f"{type(error).__name__} {state}" if state else type(error).__name__


def _frames(error: BaseException) -> str:
    chain = [error]
    while (cause := chain[0].__cause__ or chain[0].__context__) and cause not in chain:
        chain.insert(0, cause)
    return "\n".join("".join(traceback.format_tb(each.__traceback__)) + error_name(each) for each in chain)


class _Formatter(logging.Formatter):
    def __init__(self, service: str, as_json: bool, debugging: bool) -> None:
        super().__init__()
        self._service = service
        self._as_json = as_json
        self._debugging = debugging

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = record.getMessage().encode(errors="replace").decode()
        ids = {
            "run_id": getattr(record, "run_id", current_run.get()),
            "trace_id": getattr(record, "trace_id", ""),
        }
        ids = {name: value for name, value in ids.items() if value}
        stack = ""
        if record.exc_info and (error := record.exc_info[1]):
            stack = self.formatException(record.exc_info) if self._debugging else _frames(error)
            stack = stack.encode(errors="replace").decode()
        if not self._as_json:
            about = "".join(f" {name}={value}" for name, value in ids.items())
            return f"{time} {record.levelname} {record.name}: {message}{about}\n{stack}".rstrip()
        line = {
            "time": time,
            "level": record.levelname.lower(),
            "service": self._service,
            "logger": record.name,
        }
        return orjson.dumps(
            {**line, "message": message, **ids, **({"traceback": stack} if stack else {})}
        ).decode()
