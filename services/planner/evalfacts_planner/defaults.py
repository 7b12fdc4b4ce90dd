"""A plan states every default, so that a later change of default cannot change what it means."""

from collections.abc import Iterator

from google.protobuf.message import Message

from evalfacts import limits
from evalfacts.rules.rubric import CITATION_INTEGRITY, CITATION_SUPPORT, COMPLETED
from evalfacts.v1.suite_pb2 import (
    MODE_FORMAL,
    ON_TIMEOUT_FAIL,
    ON_TIMEOUT_REPLACE,
    TARGET_ANSWER,
    TRACE_MODE_FULL,
    Check,
    Criterion,
    Suite,
)
from evalfacts_planner.counts import Counts


def resolved(declared: Suite, override: Counts) -> Suite:
    suite = Suite()
    suite.CopyFrom(declared)
    kind, policy = suite.agent.WhichOneof("kind"), suite.policy
    # With no N, each case of a recorded agent takes its own from its rows.
    if n := override.n or suite.n or (kind != "recorded"):
        suite.n = int(n)
    if k := override.k or suite.k or suite.n:
        suite.k = k
    _fill(suite, completed=True)
    suite.mode = suite.mode or MODE_FORMAL

    _fill(policy, concurrency=512 if kind == "recorded" else 16, timeout_s=120)
    policy.on_timeout = policy.on_timeout or (ON_TIMEOUT_REPLACE if kind == "openai" else ON_TIMEOUT_FAIL)
    policy.trace_mode = policy.trace_mode or TRACE_MODE_FULL
    if not policy.infrastructure_error_codes:
        policy.infrastructure_error_codes.extend(["chat_*", "embedding_*"])

    if suite.HasField("judge"):
        _fill(
            suite.judge,
            concurrency=16,
            criteria_per_call=limits.CRITERIA,
            timeout_s=120,
            max_input_chars=400_000,
        )
    if suite.HasField("citations"):
        _fill(suite.citations, support=suite.HasField("judge"))
    for criterion in _built_in(suite):
        criterion.revision_id = f"built-in/{criterion.id}"
        suite.criteria.append(criterion)
    for criterion in suite.criteria:
        resolve_criterion(criterion)
    return suite


def resolve_criterion(criterion: Criterion) -> None:
    _fill(criterion, observable_in_data=True)
    criterion.target = criterion.target or TARGET_ANSWER
    if not criterion.advisory:
        _fill(criterion, violation_score=1 if criterion.critical else 3)


def _built_in(suite: Suite) -> Iterator[Criterion]:
    if suite.completed:
        text = "Gives an answer or calls a tool, without an error."
        yield Criterion(id=COMPLETED, text=text, check=Check(kind=COMPLETED))
    if suite.HasField("citations"):
        text = "Cites a source, and only" if suite.citations.required else "Cites only"
        check = Check(kind=CITATION_INTEGRITY)
        yield Criterion(id=CITATION_INTEGRITY, text=f"{text} sources that exist.", check=check)
    if suite.citations.support:
        yield Criterion(id=CITATION_SUPPORT, text="Each cited source supports the claim that cites it.")


def _fill(message: Message, **defaults: float) -> None:
    for field, value in defaults.items():
        if not message.HasField(field):
            setattr(message, field, value)
