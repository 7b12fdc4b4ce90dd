"""Calls users' Python functions in worker processes, for `python` agents and `python` checks.

A worker makes many calls, one at a time. So a crash or a hang has exactly one call to blame, and
killing the worker stops that call and no other.
"""

from evalfacts.runtime.functions.importer import NO_FUNCTIONS, CannotImport, Importer
from evalfacts.runtime.functions.parameters import bind
from evalfacts.runtime.functions.pool import Pool, Stopped
from evalfacts.runtime.functions.worker import Worker

__all__ = ["NO_FUNCTIONS", "CannotImport", "Importer", "Pool", "Stopped", "Worker", "bind"]
