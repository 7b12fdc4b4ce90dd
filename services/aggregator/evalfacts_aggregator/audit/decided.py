"""What a verdict decides, which is all that `verify` holds a bundle's verdicts to.

Bundles outlive the version that wrote them. Wording, order and later fields may differ between versions.
Add nothing here that a bundle in tests/audit/bundles lacks: a line leaves out a field that is zero, so one
that was never there cannot be told from one that was erased.
"""

from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message

from evalfacts.rules.message_json import Document, to_document
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.results_pb2 import AttemptResult, CaseResult

Keep = Callable[[Any], Any]


def _fields(names: str, **parts: Keep) -> Keep:
    keeps: dict[str, Keep] = dict.fromkeys(names.split(), lambda value: value) | parts
    return lambda document: {name: keep(document[name]) for name, keep in keeps.items() if name in document}


def _by(key: str, keep: Keep) -> Keep:
    """A list in any order. A name that is repeated keeps all its entries, so that none can hide."""

    def named(items: list[Document]) -> Document:
        groups: dict[str, list[Document]] = {}
        for item in items:
            groups.setdefault(item.get(key, ""), []).append(keep(item))
        return {name: group if group[1:] else group[0] for name, group in groups.items()}

    return named


def _rate(rate: float) -> float:
    """The last digits depend on the order of the sums."""
    return round(rate, 9)


def _rates(rates: list[float]) -> list[float]:
    return list(map(_rate, rates))


_DECIDED: dict[type[Message], Keep] = {
    AttemptResult: _fields(
        "result attempt_id case_id case_index slot counts intent red_line_undecided questions_check",
        reference_basis=_by("requirement_id", _fields("status")),
        score=_fields("value proposed cap floor"),
        red_flag_types=sorted,
        unmet_requirement_ids=sorted,
    ),
    CaseResult: _fields("result id index n k valid passed failed pending red_line_hits red_line_undecided"),
    Report: _fields(
        "result planned judged passed failed red_line_hits",
        cases=_fields("passed failed pending exploratory"),
        criteria=_by("id", _fields("followed partial violated not_applicable pending", compliance=_rate)),
        not_counted=_by("name", _fields("count")),
        pending_causes=_by("name", _fields("count")),
        pass_rate=_rate,
        pass_rate_upper=_rate,
        pass_hat_k=_rates,
        pass_at_k=_rates,
    ),
}


def decided(item: Message) -> Document:
    """All of a message that is no verdict."""
    keep: Callable[[Document], Document] = _DECIDED.get(type(item), dict)
    return keep(to_document(item))
