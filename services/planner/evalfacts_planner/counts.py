"""A case's N and K."""

from typing import NamedTuple

from evalfacts.v1.suite_pb2 import Case, Suite


class Counts(NamedTuple):
    """As an override, 0 stands for none."""

    n: int = 0
    k: int = 0


def counts(suite: Suite, case: Case, rows: int, override: Counts) -> Counts:
    n = override.n or case.n or suite.n or rows or 1
    return Counts(n, override.k or case.k or suite.k or n)


def outgrows_k(declared: Counts, suite: Suite, case: Case, override: Counts) -> bool:
    """9 of 10 must not quietly become 9 of 100."""
    return bool(case.k or suite.k) and not override.k and override.n > max(declared)
