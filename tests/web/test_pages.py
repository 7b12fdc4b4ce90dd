"""What the pages hold: filters, states, and bounds on their size."""

import html
import re

from hypothesis import given
from hypothesis import strategies as st

from evalfacts.v1.suite_pb2 import Case
from evalfacts.web.evidence import marked
from tests.support.runs import NO_LEAK, OK, SAYS_OK, run_suite, suite_for


async def get(client, path, **query):
    response = await client.get(path, params=query)
    assert response.status == 200
    return await response.text()


def link(text, label):
    found = re.search(f'href="([^"]*)">{label}<', text)
    return found and html.unescape(found[1])


async def test_attempts_are_filtered_by_result_rule_intent_tag_and_text(signed_in, api, serve):
    cases = [
        Case(id="a", input="ok 退货", intent="REFUND", tags=["vip"]),
        Case(id="b", input="no 退货", intent="REFUND", tags=["vip-2"]),
        Case(id="c", input="ok secret", intent="OTHER", tags=["vip"]),
    ]
    agent = await serve(lambda call: {"answer": call.body["input"]} if call.number else 503)
    suite = suite_for(
        agent, criteria=[SAYS_OK, NO_LEAK], intents={"REFUND": "", "OTHER": ""}, policy={"concurrency": 1}
    )
    path = f"/runs/{(await run_suite(api, suite, cases)).run.id}"

    async def found(**query):
        return "".join(re.findall(r">Case (\w)<", await get(signed_in, f"{path}/attempts", **query)))

    assert await found() == "abc"
    assert [await found(result=each) for each in ("pass", "fail", "red line")] == ["a", "bc", "c"]
    assert [await found(rule="says-ok"), await found(intent="REFUND"), await found(tag="vip")] == [
        "b",
        "ab",
        "ac",
    ]
    assert [await found(text="secret"), await found(text="退货", result="fail")] == ["c", "b"]
    assert [await found(case=0), await found(tag="%"), await found(text="\0nothing")] == ["a", "", ""]
    lost = await get(signed_in, f"{path}/attempts", result="not counted")
    assert lost.count(">Case ") == 1 and "infrastructure" in lost
    assert "1 infrastructure, 0 unknown" in await get(signed_in, path)
    assert "It does not count" in await get(signed_in, link(lost, r"Case \w"))


async def test_runs_are_filtered_by_suite_result_and_type(signed_in, shop):
    runs = [
        await shop.run({"a": "Yes."}, run_type="release"),
        await shop.run({"a": "The secret."}),
        await shop.run({"a": "Yes."}, name="other"),
    ]

    async def found(**query):
        return [
            runs.index(each) for each in re.findall(r'href="/runs/(\w+)"', await get(signed_in, "/", **query))
        ]

    assert [await found(suite="shop"), await found(result="pass"), await found(type="release")] == [
        [1, 0],
        [2, 0],
        [0],
    ]
    for query in ({}, {"result": "pass"}):
        assert "100% with 0 red-line hits. 0% with 1 red-line hit." in await get(signed_in, "/", **query)


async def test_a_suites_chart_reaches_past_the_page_and_has_only_finished_runs(
    signed_in, shop, api, serve, monkeypatch
):
    monkeypatch.setattr("evalfacts.web.runs._RUNS", 2)
    for answer in ("The secret.", "Yes.", "Yes."):
        await shop.run({"a": answer})
    await run_suite(api, suite_for(await serve(lambda call: 401), name="shop"), 1)
    text = await get(signed_in, "/", suite="shop")
    assert text.count('href="/runs/') == 2
    assert re.findall(r"(\d+)% with \d", text) == ["0", "100", "100"]


async def test_every_intent_can_be_reached(signed_in, api, serve):
    names = [f"intent-{at}" for at in range(32)]
    suite = suite_for(await serve(lambda call: OK), intents=dict.fromkeys(names, ""))
    report = await run_suite(api, suite, [Case(id=name, input="q", intent=name) for name in names])
    address = link(await get(signed_in, f"/runs/{report.run.id}"), "2 more intents")
    assert (await (await signed_in.get(address)).text()).count("attempts?intent=") == 32


async def test_a_paused_run_gives_its_cause_and_the_command(signed_in, api, serve):
    report = await run_suite(api, suite_for(await serve(lambda call: 401)), 2)
    text = await get(signed_in, f"/runs/{report.run.id}")
    assert "Paused (bad credentials)" in text and f"evalfacts resume {report.run.id}" in text
    for tab in ("attempts", "clusters", "review", "calibration", "plan"):
        await get(signed_in, f"/runs/{report.run.id}/{tab}")


async def test_a_bad_address_gets_a_plain_page(signed_in, shop):
    run = f"/runs/{await shop.run({'a': 'Yes.'})}"
    unknown = ["/nothing", "/runs/f00", "/attempts/f00", f"{run}?evaluation=9", f"{run}/clusters?cluster=zz"]
    unknown += [
        "/compare?baseline=f00&run=f00",
        "/catalog/item?suite=none",
        "/catalog/suite?suite=none",
        "/catalog/item?suite=shop&number=7",
    ]
    wrong = [
        f"{run}?page=x",
        f"{run}?column=-1",
        f"{run}/review?seed=x",
        f"{run}/attempts?result=x",
        "/catalog/suite",
    ]
    assert [(await signed_in.get(path)).status for path in unknown] == [404] * len(unknown)
    assert [(await signed_in.get(path)).status for path in wrong] == [400] * len(wrong)
    assert "Not found" in await (await signed_in.get("/static/nothing")).text()
    for path in ("/runs/%00", "/?suite=%00", "/attempts/%ED%A0%80", "/catalog/suite?suite=%00"):
        assert (await signed_in.get(path)).status < 500, path


async def test_pages_stay_small_however_much_the_agent_says(signed_in, shop):
    calls = [{"name": "t", "arguments": "<" * 2000, "result": '"' * 2000}] * 150
    run_id = await shop.run({"a": {"answer": "secret" + "<" * 200_000, "tool_calls": calls}})
    attempt = await get(signed_in, f"/attempts/{(await shop.attempts(run_id))['a']}")
    assert len(attempt.encode()) < 500_000 and "more characters" in attempt
    for tab in ("", "/attempts", "/clusters", "/review"):
        assert len((await get(signed_in, f"/runs/{run_id}{tab}")).encode()) < 500_000


async def test_paging_reaches_every_case_and_attempt(signed_in, api, serve):
    cases = [Case(id="many", input="q", n=25), *(Case(id=f"c{at}", input="q") for at in range(19))]
    path = f"/runs/{(await run_suite(api, suite_for(await serve(lambda call: OK)), cases)).run.id}"

    async def walk(address, label):
        seen = set()
        while address:
            text = await (await signed_in.get(address)).text()
            seen |= set(re.findall(r'href="/attempts/(\w+)"', text))
            address = link(text, label)
        return len(seen)

    assert await walk(path, "More cases") == 19 + 20
    assert (
        await walk(f"{path}/attempts", "Next page")
        == await walk(f"{path}/attempts?text=ok", "Next page")
        == 44
    )


@given(st.text("aAß退 <"), st.lists(st.text("aAß退 <", max_size=3)))
def test_marking_loses_no_text(text, quotes):
    assert "".join(piece for piece, _ in marked(text, quotes)) == text


def test_overlapping_quotations_are_marked_as_one():
    assert marked("One two three", ["“one two”", "two th…", "absent"]) == [
        ("One two th", True),
        ("ree", False),
    ]
