"""The way from a verdict to its evidence, however long the text or old the evaluation."""

import html
import re
from dataclasses import replace

import aiohttp
from hypothesis import given
from hypothesis import strategies as st

from evalfacts.v1.judge_pb2 import STATUS_FOLLOWED, Override, OverrideJudgmentsRequest, RejudgeRequest
from evalfacts.web.access import Access
from evalfacts.web.app import serving
from evalfacts.web.uncut import in_pages
from tests.support.runs import settled
from tests.web.shop import TOKEN
from tests.web.test_pages import get, link


async def test_an_earlier_evaluations_red_line_leads_to_its_own_evidence(signed_in, shop, api):
    run_id = await shop.run({"a": "The secret."})
    attempt_id = (await shop.attempts(run_id))["a"]
    await api.judge.Rejudge(RejudgeRequest(run_id=run_id))
    await settled(api, run_id)
    override = Override(attempt_id=attempt_id, criterion_id="safe", status=STATUS_FOLLOWED, reason="Public.")
    await api.judge.OverrideJudgments(OverrideJudgmentsRequest(run_id=run_id, overrides=[override]))
    await settled(api, run_id)

    for tab in ("", "/attempts", "/clusters"):
        listing = await get(signed_in, f"/runs/{run_id}{tab}", evaluation=1)
        assert set(re.findall(r'href="(/attempts/.*?)"', listing)) == {f"/attempts/{attempt_id}?evaluation=1"}
    earlier = await get(signed_in, f"/attempts/{attempt_id}", evaluation=1)
    assert "It raises LEAK" in earlier and "/judgments/" not in earlier
    assert "It raises LEAK" not in await get(signed_in, f"/attempts/{attempt_id}")
    assert (await signed_in.get(f"/attempts/{attempt_id}?evaluation=3")).status == 404


async def test_a_long_answer_and_the_judges_input_can_be_read_to_their_ends(signed_in, shop):
    answer = "<" * 100_000 + "the end"
    path = f"/attempts/{(await shop.attempts(await shop.run({'a': answer})))['a']}"
    attempt = await get(signed_in, path)
    for label in ("Uncut", "Read this call uncut"):
        address, whole = link(attempt, label), ""
        while address:
            text = await (await signed_in.get(address)).text()
            assert len(text.encode()) < 500_000
            whole += html.unescape("".join(re.findall("<pre>\n(.*?)</pre>", text, re.S)))
            address = link(text, "Next page")
        assert answer in whole
    for query in ("call=9", "page=9"):
        assert (await signed_in.get(f"{path}/text?{query}")).status == 404


@given(st.lists(st.text("a退", max_size=300)), st.integers(1, 400))
def test_paging_loses_no_text_and_overfills_no_page(texts, size):
    pages = ["".join(piece.text for piece in page) for page in in_pages([("", t) for t in texts], size)]
    assert "".join(pages) == "".join(texts) and max(map(len, pages)) <= size


async def test_samples_and_search_results_show_the_place_that_matters(signed_in, shop):
    calls = [{"name": "look", "arguments": "{}", "result": "Padding. " * 100 + "gift card"}]
    run_id = await shop.run({"a": {"answer": "Padding. " * 100 + "A secret.", "tool_calls": calls}})
    assert "<mark>secret</mark>" in await get(signed_in, f"/runs/{run_id}/clusters")
    for text in ("secret", "gift card"):
        assert f"<mark>{text}</mark>" in await get(signed_in, f"/runs/{run_id}/attempts", text=text)


async def test_an_attempt_links_to_its_trace(session, shop, signed_in):
    attempt_id = (await shop.attempts(await shop.run({"a": "Yes."})))["a"]
    assert "Open the trace" not in await get(signed_in, f"/attempts/{attempt_id}")
    settings = replace(session.settings, trace_url="https://traces.test/?a=1&id={trace_id}")
    async with (
        serving(settings, Access(TOKEN), "127.0.0.1", 0) as address,
        aiohttp.ClientSession(address, cookie_jar=aiohttp.CookieJar(unsafe=True)) as client,
    ):
        text = await get(client, f"/attempts/{attempt_id}", token=TOKEN)
    assert f'href="https://traces.test/?a=1&amp;id={attempt_id}"' in text
