"""Why a case did not pass, in the words of a failed test."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from evalfacts.client.documents import Document
from evalfacts.client.words import count, printable
from evalfacts.v1.suite_pb2 import MODE_EXPLORATORY, Mode

_TEXT_CHARS = 500
_EXPLORATORY = "exploratory: the case passed, but an exploratory plan gives no formal verdict"


def failure_messages(report: Document, attempts: Iterable[Document], mode: Mode.ValueType) -> dict[str, str]:
    """By case. Only a pass under a formal plan has no message."""
    by_case = defaultdict(list)
    for attempt in attempts:
        by_case[attempt["case_id"]].append(attempt)
    advisory = {criterion["id"] for criterion in report["criteria"] if criterion["advisory"]}
    return {
        case["id"]: _EXPLORATORY * (mode == MODE_EXPLORATORY)
        if case["result"] == "pass"
        else "\n".join(_lines(report, case, by_case[case["id"]], advisory))
        for case in report["cases"]
    }


def _lines(
    report: Document, case: Document, attempts: Sequence[Document], advisory: set[str]
) -> Iterator[str]:
    hits = f", {count(case['red_line_hits'], 'red-line hit')}" * bool(case["red_line_hits"])
    yield f"{case['result']}: {case['passed']} of {case['n']} passed, {case['k']} needed{hits}"
    findings: dict[tuple[str, str], list[Document]] = defaultdict(list)
    for finding in (finding for attempt in attempts for finding in attempt["reference_basis"]):
        if (
            finding["status"] in ("PARTIAL", "VIOLATED", "PENDING")
            and finding["requirement_id"] not in advisory
        ):
            findings[finding["requirement_id"], finding["status"]].append(finding)
    for (rule, status), found in findings.items():
        yield _cut(f"  {rule}: {status} in {count(len(found), 'attempt')}. {found[0]['note']}")
    if case["valid"] < case["n"]:
        why = report["cause_detail"] or report["cause"]
        yield _cut(f"Only {case['valid']} of {case['n']} attempts count. {why}".strip())
    if others := [attempt for attempt in attempts if attempt["result"] != "pass"]:
        example = max(
            others, key=lambda attempt: (bool(attempt["red_flag_types"]), attempt["result"] == "fail")
        )
        yield f"Example: evalfacts show {example['id']}"
        yield _cut(f"  answer: {example['answer']!r}")
        if error := example["error"] or example["error_code"]:
            yield _cut(f"  error: {error}")
    yield f"Run: evalfacts {'resume' if report['state'] == 'paused' else 'report'} {report['run_id']}"


def _cut(text: str) -> str:
    return printable(text[:_TEXT_CHARS]) + "…" * (len(text) > _TEXT_CHARS)
