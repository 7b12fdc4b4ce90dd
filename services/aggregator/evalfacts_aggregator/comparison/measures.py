"""The figures that are shown beside the pass rate. They decide nothing."""

from collections.abc import Iterator

from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.compare_pb2 import Measure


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
    if assessed := sum(rule.followed + rule.partial + rule.violated for rule in binding):
        yield "compliance", "rate", sum(rule.followed for rule in binding) / assessed
    if report.scores.HasField("health_rate"):
        yield "health_rate", "rate", report.scores.health_rate
        if with_bounds:
            yield "health_rate_upper", "rate", report.scores.health_rate_upper
    for flag in report.red_flags:
        yield f"red_flags.{flag.name}", "count", flag.count
