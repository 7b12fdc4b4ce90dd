"""A review and a calibration in words, for the terminal and the console alike."""

from evalfacts.client.results.review import Queue
from evalfacts.client.words import count, judgment_word, some
from evalfacts.v1 import review_pb2 as pb
from evalfacts.v1.changes_pb2 import Difference
from evalfacts.v1.review_pb2 import Calibration

STATUSES = ["FOLLOWED", "PARTIAL", "VIOLATED", "NOT_APPLICABLE"]

AGREES = "Agrees with the judge."

REASONS = {
    pb.REVIEW_REASON_RED_LINE_HIT: "red-line hit",
    pb.REVIEW_REASON_LAPSED: "lapsed override",
    pb.REVIEW_REASON_PENDING: "pending",
    pb.REVIEW_REASON_BOUNDARY_1_2: "score 1/2",
    pb.REVIEW_REASON_BOUNDARY_2_3: "score 2/3",
    pb.REVIEW_REASON_BOUNDARY_3_4: "score 3/4",
    pb.REVIEW_REASON_PARTIAL_OR_VIOLATED: "partial or violated",
    pb.REVIEW_REASON_DOUBTFUL_NOT_APPLICABLE: "doubtful not applicable",
    pb.REVIEW_REASON_LOW_PROPOSAL: "low score with no rule",
    pb.REVIEW_REASON_RANDOM: "random sample",
}


def why_queued(item: pb.ReviewItem) -> str:
    return ", ".join(REASONS[reason] for reason in item.reasons)


def rule_text(item: pb.ReviewItem, queue: Queue) -> str:
    intents = [f"{name}: {about}" for name, about in sorted(queue.intents.items())]
    return item.criterion.text or "\n".join(["Which intent is it, if any?", *intents])


def lapsed_label(item: pb.ReviewItem) -> str:
    label = item.lapsed
    return f"{judgment_word(label)} by {label.evaluator}: {label.note}" if item.HasField("lapsed") else ""


def calibration_notes(calibration: Calibration, labels: int) -> list[str]:
    rules, run_id = calibration.criteria, calibration.evaluation.run_id
    counted = {
        "no random sample, so the figures need not hold for the whole run": (
            0 if any(rule.random.reviewed for rule in rules) else labels
        ),
        "another wording of the rule, or other evidence; `review` asks for them again": sum(
            rule.on_other_wording for rule in rules
        ),
        "a pending judgment, left out": sum(rule.undecided for rule in rules),
        "no judgment of the model's to compare, left out": calibration.unmatched,
    }
    notes = [f"{count(number, 'label')} with {what}." for what, number in counted.items() if number]
    if not labels:
        return [*notes, f"There is nothing to compare yet. Give labels with:\nevalfacts review {run_id}"]
    if unlabelled := [rule.id for rule in rules if not rule.all.reviewed]:
        notes.append(f"No labels yet: {some(unlabelled, 10)}.")
    return notes


def difference_text(difference: Difference) -> str:
    kind = {"case_field": "field", "suite": "setting"}.get(difference.kind, difference.kind)
    change = "" if difference.change == "changed" else f" {difference.change}"
    return f"{kind} {difference.name}{change}" + f": {difference.detail}" * bool(difference.detail)
