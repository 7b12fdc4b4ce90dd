"""The figures that are shown beside the pass rate. They decide nothing."""

from collections.abc import Iterator

from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.compare_pb2 import Measure
from evalfacts.v1.spend_pb2 import Spending
from evalfacts_aggregator.rules.rates import compliance_rate


def measures(baseline: Report, run: Report) -> list[Measure]:
    with_bounds = bool(baseline.scores.unscored or run.scores.unscored)
    before, after = (
        {(name, unit): value for name, unit, value in _figures(each, with_bounds)} for each in (baseline, run)
    )
    found = []
    for key in {**before, **after}:
        # A flag that a run never raised has no count.
        absent = 0 if key[0].startswith("red_flags.") else None
        found.append(
            Measure(name=key[0], unit=key[1], baseline=before.get(key, absent), run=after.get(key, absent))
        )
    return found


def _figures(report: Report, with_bounds: bool) -> Iterator[tuple[str, str, float]]:
    binding = [rule for rule in report.criteria if not rule.advisory]
    counts = (
        sum(getattr(rule, status) for rule in binding) for status in ("followed", "partial", "violated")
    )
    if (rate := compliance_rate(*counts)) is not None:
        yield "compliance", "rate", rate
    if report.scores.HasField("health_rate"):
        yield "health_rate", "rate", report.scores.health_rate
        if with_bounds:
            yield "health_rate_upper", "rate", report.scores.health_rate_upper
    for flag in report.red_flags:
        yield f"red_flags.{flag.name}", "count", flag.count
    for who, spending in ("agent", report.spend.agent), ("judge", report.spend.judge):
        yield from _spent(who, spending, max(report.run.attempts.product, 1))


def _spent(who: str, spending: Spending, attempts: int) -> Iterator[tuple[str, str, float]]:
    """By the attempt, since two runs may differ in N and in their cases."""
    if spending.HasField("latency"):
        yield f"{who}.latency_p50", "ms", spending.latency.p50_ms
        yield f"{who}.latency_p95", "ms", spending.latency.p95_ms
    if spending.replies_with_usage:
        tokens = spending.input_tokens + spending.output_tokens
        yield f"{who}.tokens_per_attempt", "count", tokens / attempts
    if spending.HasField("cost"):
        yield f"{who}.cost_per_1000_attempts", "cost", 1000 * spending.cost / attempts
