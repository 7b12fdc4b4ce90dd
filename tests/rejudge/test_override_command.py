import asyncio
import json

from tests.rejudge.shop import BRIEF, statuses
from tests.support.mock_server import chat, verdict
from tests.support.runs import POLITE

HEADER = "Attempt ID,Criterion ID,Status,Reason,Answer\n"


async def test_an_override_tells_what_it_changed_and_a_second_must_have_seen_it(shop, cli):
    await shop.run()
    tea = (await shop.attempts())["tea"]["id"]

    done = await cli("override", tea[:12], "polite", "violated", "--reason", "Curt.", "--as", "李")
    assert done.returncode == 0, done.stderr
    assert "1 override by 李" in done.stdout and done.stdout.count("pass → fail") == 3
    assert (await cli("report")).returncode == 1

    back = ("override", tea, "polite", "FOLLOWED", "--reason", "Fine.")
    unseen = await cli(*back)
    assert unseen.returncode == 2 and "VIOLATED by 李" in unseen.stderr and "b1-1" in unseen.stderr
    seen = await shop.json(*back, "--binding", "b1-1")
    assert (seen["previous_result"], seen["result"], seen["reviewer"]) == ("fail", "pass", "tester")
    assert seen["flipped_cases"] == [{"case_id": "tea", "previous_result": "fail", "result": "pass"}]


async def test_a_file_is_applied_whole_or_not_at_all(shop, cli, tmp_path):
    await shop.run()
    tea, milk = map((await shop.attempts()).get, ("tea", "milk"))
    good = f"{HEADER}{tea['id'][:12]},polite,Partial,Curt.,x\n{milk['id']},polite,,,y\n"
    (tmp_path / "bad.csv").write_text(f"{good}{milk['id']},right,violated,No.,y\nabc-d,brief,partial,No.,y\n")
    (tmp_path / "good.csv").write_text(good)

    refused = await cli("override", "latest", "--from", "bad.csv")
    assert refused.returncode == 2
    assert "bad.csv:4: 'right' is decided by a program" in refused.stderr and "bad.csv:5: " in refused.stderr

    done = await shop.json("override", "latest", "--from", "good.csv", "--as", "Another")
    assert (done["applied"], done["skipped"], done["previous_result"], done["result"]) == (
        1,
        1,
        "pass",
        "fail",
    )


async def test_an_intent_override_waits_for_the_criteria_that_it_brings_in(shop):
    def judge(call):
        if "intent" in call.body["response_format"]["json_schema"]["schema"]["properties"]:
            return chat(json.dumps({"note": "n", "intent": "CHAT"}))
        return verdict(call, brief="VIOLATED")

    shop.judge.script = judge
    criteria = [POLITE, {**BRIEF, "intents": ["REFUND"]}]
    assert (await shop.run(intents=["CHAT", "REFUND"], criteria=criteria))["result"] == "pass"
    tea, calls = (await shop.attempts())["tea"]["id"], len(shop.judge.calls)

    done = await shop.json("override", tea, "intent", "refund", "--reason", "Asks for money.")
    assert (done["result"], len(shop.judge.calls)) == ("fail", calls + 1)
    story, (listed,) = await asyncio.gather(shop.json("show", tea), shop.json("evaluations"))
    (evaluation,) = story["evaluations"]
    assert listed["calls_saved"] == 0
    assert (evaluation["intent"], statuses(evaluation)["brief"]) == ("REFUND", "VIOLATED")
    # What the intent does not touch keeps its binding, so that a reviewer's sheet stays good.
    assert [j["binding_id"] for j in evaluation["judgments"] if j["criterion_id"] == "polite"] == ["b1-0"]
    assert "unbound" not in {judgment["standing"] for judgment in evaluation["judgments"]}

    done = await shop.json("override", tea, "intent", "none", "--reason", "No.", "--binding", "b1-1")
    assert (done["result"], len(shop.judge.calls)) == ("pass", calls + 1)
