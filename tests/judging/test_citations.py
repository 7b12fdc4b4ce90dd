import asyncio
import json
import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfacts import limits
from evalfacts.errors import Refused
from evalfacts.runtime.tasks import TRIES
from evalfacts.v1.agent_pb2 import Reply, Source
from evalfacts.v1.planner_pb2 import BatchGetSnapshotBlocksResponse
from evalfacts_judge.citations import citations_of
from evalfacts_judge.judging import Judging
from evalfacts_judge.model import outage
from evalfacts_judge.model.calls import Interrupted
from tests.judging.helpers import attempt_of, by_person, check, judge, plan_of, shown, words
from tests.support.mock_server import verdict

INTEGRITY = check("citation_integrity", id="citation_integrity")
SUPPORT = {"id": "citation_support", "text": "Each source supports its claim."}
FROZEN = {"snapshot_blocks_hash": "abc"}
CITING = attempt_of("Tea is hot [1, 2]. Ice is cold [2][2].", sources=["About tea", "About ice"])


class Planner:
    """Answers one block at a time, after failing as often as it is told to."""

    def __init__(self, blocks, failures=0, code="UNAVAILABLE"):
        self.blocks, self.failures, self.code, self.asked = blocks, failures, code, []
        self.api = SimpleNamespace(planner=self)

    async def BatchGetSnapshotBlocks(self, request, timeout):  # noqa: ASYNC109
        self.failures -= 1
        if self.failures >= 0:
            raise Refused("The planner is away.", reason=self.code, code=self.code)
        self.asked.append(name := request.block_ids[0])
        block = Source(id=name, text=self.blocks[name]) if name in self.blocks else Source()
        return BatchGetSnapshotBlocksResponse(blocks=[block])


@pytest.mark.parametrize(
    ("answer", "cited"),
    [
        ("No. It is 3.5 m [1, 3]. Yes.", [("1", "It is 3.5 m [1, 3]."), ("3", "It is 3.5 m [1, 3].")]),
        ("One.[1] Two. [2] Three.", [("1", "One.[1]"), ("2", "Two. [2]")]),
        ("你好。可以退货【2】。谢谢", [("2", "可以退货【2】。")]),
        ("Dr. Li of the U.S. agrees.\n[1]", [("1", "Dr. Li of the U.S. agrees.\n[1]")]),
        ("See [faq-2] and [4-5]", [(name, "See [faq-2] and [4-5]") for name in ("faq-2", "4", "5")]),
        ("Use `a[0]` [sic] in [2019].\n```\nb[1]\n```", []),
    ],
)
def test_marks_are_cited_with_their_sentence(answer, cited):
    assert citations_of(Reply(answer=answer, sources=[Source(id="faq-2")])) == cited


@given(st.lists(st.sampled_from(["[1]", "【2】", ".", "。", " ", "\n", "word", "]", "\0"])).map("".join))
def test_every_mark_is_found_inside_its_claim(answer):
    cited = citations_of(Reply(answer=answer))
    assert {name for name, _ in cited} == set(re.findall(r"\d", answer))
    assert all(name in claim and claim in answer for name, claim in cited)


@pytest.mark.parametrize(
    ("attempt", "required", "status"),
    [
        (CITING, True, "FOLLOWED"),
        (attempt_of("So [3].", sources=["a"]), False, "VIOLATED"),
        (
            attempt_of("So [3].", sources=["a"], citations=[{"source_id": 1, "claim": "So"}]),
            False,
            "FOLLOWED",
        ),
        (attempt_of("So [1]. " * 5000 + "So [3].", sources=["a"]), False, "VIOLATED"),
        (attempt_of("So."), False, "FOLLOWED"),
        (attempt_of("So."), True, "VIOLATED"),
    ],
)
async def test_every_cited_block_must_be_among_the_sources(judging_of, attempt, required, status):
    assert words(await judge(judging_of([INTEGRITY], citations={"required": required}), attempt)) == [status]


async def test_every_cited_block_must_be_in_the_snapshot_which_is_read_once(judging_of):
    planner = Planner({"1": "About tea"}, failures=1)
    judging = judging_of([INTEGRITY], api=planner.api, agent=FROZEN)
    judged = await judge(judging, CITING)
    assert words(judged) == ["VIOLATED"] and "snapshot: [2]" in judged.judgments[0].note
    assert words(await judge(judging, attempt_of("So [1].", sources=["a"]))) == ["FOLLOWED"]
    assert planner.asked == ["1", "2"]


async def test_a_lasting_planner_outage_is_waited_out(serve, judging_of, monkeypatch):
    monkeypatch.setattr(outage, "PATIENCE_S", 0)  # That is for the judge model alone.
    planner = Planner({"1": "Tea", "2": "Ice"}, failures=TRIES)
    judging = judging_of([INTEGRITY, SUPPORT], await serve(verdict), api=planner.api, agent=FROZEN)
    assert words(await judge(judging, CITING)) == ["FOLLOWED"] * 4


async def test_a_judge_that_is_leaving_hands_back_what_waits_for_the_planner():
    (leaving := asyncio.Event()).set()
    judging = Judging(plan_of([INTEGRITY], agent=FROZEN), Planner({}, failures=99).api, leaving)
    with pytest.raises(Interrupted):
        await judge(judging, CITING)


async def test_a_planner_that_keeps_refusing_leaves_citations_pending(serve, judging_of):
    planner = Planner({}, failures=99, code="INTERNAL")
    judging = judging_of([INTEGRITY, SUPPORT], await serve(verdict), api=planner.api, agent=FROZEN)
    assert words(await judge(judging, CITING)) == ["PENDING snapshot_unavailable"] * 4


async def test_support_is_judged_for_each_claim_and_block_by_the_frozen_text(serve, judging_of):
    server = await serve(lambda call: verdict(call, citation_support_2="VIOLATED"))
    judging = judging_of([SUPPORT], server, api=Planner({"1": "Frozen tea"}).api, agent=FROZEN)
    judged = await judge(judging, CITING)
    assert words(judged) == ["FOLLOWED", "VIOLATED", "FOLLOWED"]
    assert [(each.citation.source_id, each.citation.claim) for each in judged.judgments] == [
        ("1", "Tea is hot [1, 2]."),
        ("2", "Tea is hot [1, 2]."),
        ("2", "Ice is cold [2][2]."),
    ]
    [call] = server.calls
    assert (shown(call)["block 1"], shown(call)["block 2"]) == ("Frozen tea", "About ice")


@pytest.mark.parametrize(
    ("attempt", "mode", "status"),
    [
        (attempt_of("So."), "FULL", "NOT_APPLICABLE no_citations"),
        (attempt_of("So [1]."), "FULL", "NOT_APPLICABLE block_missing"),
        (attempt_of("So [1].", sources=[{"id": 1}]), "FULL", "PENDING block_empty"),
        (attempt_of("So [1].", sources=["a"]), "BLACK_BOX", "NOT_APPLICABLE not_observable"),
        (attempt_of(citations=list(range(limits.CITATIONS + 1))), "FULL", "PENDING too_many_citations"),
    ],
)
async def test_support_that_cannot_be_read_is_not_asked(serve, judging_of, attempt, mode, status):
    server = await serve(verdict)
    judging = judging_of([SUPPORT], server, policy={"trace_mode": f"TRACE_MODE_{mode}"})
    assert (words(await judge(judging, attempt)), server.calls) == ([status], [])


async def test_people_decide_block_by_block_and_a_later_judge_does_the_rest(serve, judging_of):
    first = await judge(judging_of([SUPPORT]), CITING)
    assert words(first) == ["PENDING no_judge"] * 3
    earlier = [by_person(first.judgments[1])]
    again = await judge(judging_of([SUPPORT], await serve(verdict)), CITING, earlier)
    assert words(again) == ["FOLLOWED", "PARTIAL", "FOLLOWED"]


async def test_expertqa_has_one_dangling_citation(judging_of, shared_data):
    judging, failed = judging_of([INTEGRITY]), []
    for row in map(json.loads, (shared_data / "expertqa/answers.jsonl").read_text().splitlines()):
        sources = [{"id": re.match(r"\[(\d+)\]", line)[1], "text": line} for line in row["attribution"]]
        if words(await judge(judging, attempt_of(row["answer"], sources=sources))) != ["FOLLOWED"]:
            failed.append(row["id"])
    assert failed == ["rand_val-64-rr_gs_gpt4"]
