"""The fold's scores, groups and clusters, with no I/O."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfacts import limits
from evalfacts.errors import Refused
from evalfacts.v1 import clusters_pb2
from evalfacts.v1.executor_pb2 import Run
from evalfacts.v1.judge_pb2 import STATUS_FOLLOWED as FOLLOWED
from evalfacts.v1.judge_pb2 import STATUS_NOT_APPLICABLE as NOT_APPLICABLE
from evalfacts.v1.judge_pb2 import STATUS_PARTIAL as PARTIAL
from evalfacts.v1.judge_pb2 import STATUS_PENDING as PENDING
from evalfacts.v1.judge_pb2 import STATUS_VIOLATED as VIOLATED
from evalfacts.v1.judge_pb2 import Evaluation, Judgment, JudgmentSet
from evalfacts.v1.planner_pb2 import PlanCase, PlanContent
from evalfacts.v1.suite_pb2 import Case, Suite
from evalfacts_aggregator.projecting import groups, tally
from evalfacts_aggregator.projecting.projection import Projection
from evalfacts_aggregator.reporting.report import make_report
from evalfacts_aggregator.rules.clusters import action_item, clusters_of, concentration

SUITE = Suite(
    criteria=[
        {"id": "red", "category": "A", "critical": True, "red_flag_type": "LEAK", "violation_score": 3},
        {"id": "fact", "category": "A", "violation_score": 2},
        {"id": "step", "category": "B", "violation_score": 3},
        {"id": "tone", "category": "B", "advisory": True},
    ]
)
HEALTHY = (FOLLOWED,) * 4
STATUSES = st.tuples(*[st.sampled_from([FOLLOWED, PARTIAL, VIOLATED, NOT_APPLICABLE, PENDING])] * 4)
ATTEMPTS = st.lists(st.tuples(STATUSES, st.sampled_from(["", "x", "y"])), min_size=1, max_size=12)


def judge(projection, index, statuses, intent="", previous=None, *, counts=True, tags=(), **dimensions):
    case = Case(id=f"c{index}", n=1, k=1, tags=tags)
    if previous is None:
        projection.add_case(PlanCase(index=index, case=case))
    judgments = [Judgment(criterion_id=c.id, status=s) for c, s in zip(SUITE.criteria, statuses, strict=True)]
    judgments.append(Judgment(criterion_id="intent", intent=intent))
    judged = JudgmentSet(case_index=index, counts=counts, judgments=judgments, dimensions=dimensions)
    return projection.add_judgments(judged, case, previous)


def fold(attempts):
    projection = Projection(SUITE, {})
    for index, (statuses, intent) in enumerate(attempts):
        judge(projection, index, statuses, intent)
    return projection


def report_of(projection):
    plan = PlanContent(suite=SUITE, case_count=len(projection.cases))
    return make_report(
        plan, Run(planned=plan.case_count), Evaluation(), projection.counts(), {}, caught_up=True
    )


def clusters(projection):
    return clusters_of(tally.of_kind(projection.counts(), tally.CLUSTERS))


def rate(statuses):
    counts = Counter(statuses)
    assessed = counts[FOLLOWED] + counts[PARTIAL] + counts[VIOLATED]
    return counts[FOLLOWED] / assessed if assessed else None


def present(message, field):
    return getattr(message, field) if message.HasField(field) else None


@given(ATTEMPTS)
def test_not_applicable_never_enters_a_denominator(attempts):
    report = report_of(fold(attempts))
    for at, criterion in enumerate(report.criteria):
        assert present(criterion, "compliance") == rate(statuses[at] for statuses, _ in attempts)
    assert {each.name: present(each, "rate") for each in report.categories} == {
        "A": rate(status for statuses, _ in attempts for status in statuses[:2]),
        "B": rate(statuses[2] for statuses, _ in attempts),
    }
    for group in report.intents:
        own = [status for statuses, intent in attempts if intent == group.value for status in statuses[:3]]
        assert present(group.compliance, "rate") == rate(own)
        assert (group.compliance.partial, group.compliance.violated) == (
            own.count(PARTIAL),
            own.count(VIOLATED),
        )
    assert sum(group.attempts for group in report.intents) in (0, len(attempts))


@given(ATTEMPTS, STATUSES, st.sampled_from(["", "x", "z"]))
def test_an_override_leaves_the_counts_as_if_it_had_been_judged_so(attempts, statuses, intent):
    overridden = fold(attempts)
    first = judge(overridden, len(attempts), *attempts[0])
    judge(overridden, len(attempts), statuses, intent, first)
    fresh = fold([*attempts, (statuses, intent)])
    assert report_of(overridden).scores == report_of(fresh).scores
    assert groups.groups_by(overridden.counts(), "intent") == groups.groups_by(fresh.counts(), "intent")
    assert clusters(overridden) == clusters(fresh)


@given(STATUSES)
def test_an_attempt_is_in_a_cluster_for_each_rule_behind_a_low_score_or_a_red_flag(statuses):
    projection = Projection(SUITE, {})
    result = judge(projection, 0, statuses)
    unmet = list(result.unmet_requirement_ids)
    expected = unmet if result.HasField("score") else [name for name in unmet if name == "red"]
    assert sorted(each.requirement_id for each in clusters(projection)) == sorted(expected)
    assert sorted(result.cluster_ids) == sorted(each.id for each in clusters(projection))


def test_a_bucket_comes_first_however_small_and_then_the_largest():
    attempts = [((FOLLOWED, FOLLOWED, PARTIAL, FOLLOWED), "x")] * 9 + [(HEALTHY, "x")] * 50
    attempts += [((FOLLOWED, VIOLATED, FOLLOWED, VIOLATED), "y")] * 4 + [((PARTIAL, *HEALTHY[1:]), "y")]
    assert [
        (each.requirement_id, each.intent, each.count, each.tier) for each in clusters(fold(attempts))
    ] == [
        ("red", "y", 1, clusters_pb2.CLUSTER_TIER_RED_LINE),
        ("step", "x", 9, clusters_pb2.CLUSTER_TIER_GENERAL),
        ("fact", "y", 4, clusters_pb2.CLUSTER_TIER_MAIN),
    ]


def test_a_late_answer_is_in_its_bucket_and_in_no_rate():
    projection = fold([(HEALTHY, "")])
    judge(projection, 1, (VIOLATED, *HEALTHY[1:]), counts=False)
    overall = groups.overall(projection.counts())
    assert (overall.attempts, overall.red_line_hits, overall.scores.health_rate) == (1, 1, 1)
    assert [each.red_flag_type for each in clusters(projection)] == ["LEAK"]


def test_the_health_rate_is_a_range_while_scores_are_missing():
    failed = (FOLLOWED, PENDING, VIOLATED, FOLLOWED)
    scores = report_of(fold([(HEALTHY, ""), (failed, ""), *[((PENDING,) * 4, "")] * 8])).scores
    assert (scores.unscored, scores.health_rate, scores.health_rate_upper) == (9, 0.1, 0.9)


def test_groups_are_in_natural_order_and_an_attempt_is_under_each_tag():
    projection = Projection(SUITE, {})
    judge(projection, 0, HEALTHY, tags=["a", "b"], version="v10")
    judge(projection, 1, HEALTHY, tags=["a"], version="v9")
    judge(projection, 2, HEALTHY)
    split = {field: groups.groups_by(projection.counts(), field) for field in ("version", "tag")}
    assert [(each.value, each.attempts) for each in split["version"]] == [("v9", 1), ("v10", 1), ("", 1)]
    assert [(each.value, each.attempts) for each in split["tag"]] == [("a", 2), ("b", 1), ("", 1)]


@pytest.mark.parametrize("batch", [7, 1000])
def test_a_field_with_too_many_values_is_dropped_whatever_the_batches(monkeypatch, batch):
    monkeypatch.setattr(limits, "SPLIT_VALUES", 10)
    stored = Counter()
    for first in range(0, 40, batch):
        projection = Projection(SUITE, {}, stored)
        for index in range(first, min(first + batch, 40)):
            judge(projection, index, HEALTHY, user=f"u{index}", channel="web")
        stored.update(projection.counts())
    assert groups.fields_of(stored) == ["channel"]
    assert len(tally.of_kind(stored, tally.by("user"))) == 2 * 10
    with pytest.raises(Refused, match=r"more than 10 values.*split by channel"):
        groups.find_field(stored, "user")


def test_the_action_follows_from_what_most_judgments_say():
    assert action_item(violated=6, partial=4) == clusters_pb2.ACTION_ITEM_PROCESS_OR_CONSTRAINT
    assert action_item(violated=4, partial=6) == clusters_pb2.ACTION_ITEM_TEMPLATE_OR_BOUNDARY


@pytest.mark.parametrize(
    ("in_version", "size", "traffic", "found"),
    [
        (18, 20, 300, True),
        (200, 200, 700, True),
        (18, 20, 900, False),  # it has most of the traffic too
        (3, 3, 10, False),  # too few
        (5, 5, 500, False),  # within chance
        (230, 400, 500, False),  # real, but slight
        (20, 20, 1000, False),  # the only version
    ],
)
def test_concentration_is_measured_against_the_traffic(in_version, size, traffic, found):
    versions = [("version", "v2", in_version, traffic), ("version", "v1", size - in_version, 1000 - traffic)]
    result = concentration(size, 1000, versions)
    assert (result and (result.value, result.traffic_share)) == (("v2", traffic / 1000) if found else None)


@given(st.lists(st.tuples(st.sampled_from([FOLLOWED, VIOLATED, PENDING]), *[st.booleans()] * 3), max_size=30))
def test_attempts_add_the_same_together_as_one_by_one(attempts):
    together, singly = Projection(SUITE, {}), Counter()
    for index, (status, red_line, counts, is_web) in enumerate(attempts):
        statuses = (status, *HEALTHY[1:]) if red_line else (*HEALTHY[:2], status, FOLLOWED)
        for projection in (together, alone := Projection(SUITE, {})):
            judge(projection, index, statuses, counts=counts, channel="web" if is_web else "app")
        singly.update({key: count for key, count in alone.counts().items() if key[0] != tally.VALUES})
    assert +Counter({key: n for key, n in together.counts().items() if key[0] != tally.VALUES}) == +singly
