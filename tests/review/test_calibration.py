import csv
import json
from collections import Counter

from evalfacts.v1.judge_pb2 import STATUS_PARTIAL
from tests.review.reviewed import RULES, place
from tests.support.mock_server import verdict
from tests.support.runs import results_of, run_file

PARTIAL = "steps=PARTIAL score=3"


async def steps_of(run):
    return sorted((item for item in await run.queue() if item.judgment.criterion_id == "steps"), key=place)


async def test_the_random_sample_stands_apart_and_the_newest_label_wins(run_of):
    run = await run_of([PARTIAL, PARTIAL, PARTIAL, "steps=UNSURE"])
    first, second, third, pending = await steps_of(run)
    binding = await run.label(first, "VIOLATED", sample_weight=9)
    await run.label(first, "PARTIAL", sample_weight=0, binding_id=binding)
    await run.label(second, "FOLLOWED", sample_weight=1)
    await run.label(third, "FOLLOWED", sample_weight=0)
    await run.label(pending, "FOLLOWED")
    rules = await run.calibration()
    steps = rules["steps"]
    assert [(each.reviewed, each.agreement) for each in (steps.all, steps.random, steps.targeted)] == [
        (3, 1 / 3),
        (2, 0.9),
        (1, 0),
    ]
    assert steps.undecided == 1 and {sample.case_id for sample in steps.samples} == {"c1", "c2"}
    assert list(rules) == ["safe", "steps"] and not rules["safe"].all.HasField("agreement")


async def test_a_reworded_rule_is_measured_against_the_same_labels(run_of):
    run = await run_of([PARTIAL] * 4)
    for item, status in zip(await steps_of(run), ["VIOLATED"] * 3 + ["PARTIAL"], strict=True):
        await run.label(item, status)
    run.judge.script = lambda call: verdict(call, steps="VIOLATED")
    await run.rejudge([RULES[0], {"id": "steps", "text": "Gives every step."}])
    steps = (await run.calibration())["steps"]
    change = steps.change
    assert (change.before, change.after, change.mended, change.broken) == (0.25, 0.75, 3, 1)
    assert (steps.all.agreement, steps.on_other_wording) == (0.75, 4)
    earlier = (await run.calibration(evaluation_id=change.before_evaluation_id))["steps"]
    assert earlier.all.agreement == 0.25 and not earlier.HasField("change")


async def test_a_new_judge_is_asked_behind_an_override_and_the_same_judge_is_not(run_of, api):
    run = await run_of([PARTIAL, "fine"])
    await run.label((await steps_of(run))[0], "VIOLATED")
    run.judge.script = lambda call: verdict(call, steps="VIOLATED")
    await run.rejudge()
    steps = (await run.calibration())["steps"]
    assert (len(run.judge.calls), steps.all.reviewed, steps.samples[0].judge.status) == (2, 1, STATUS_PARTIAL)

    await run.rejudge(model="judge-2", all=True)
    await run.rejudge(model="judge-2")
    steps = (await run.calibration())["steps"]
    assert (len(run.judge.calls), steps.change.before, steps.change.after) == (4, 0, 1)
    assert not steps.HasField("jitter")

    run.judge.script = lambda call: verdict(call, steps="FOLLOWED" if PARTIAL in call.text else "VIOLATED")
    await run.rejudge(model="judge-2", all=True)
    rules = await run.calibration()
    assert [(rule.jitter.compared, rule.jitter.flips) for rule in rules.values()] == [(2, 0), (2, 1)]
    assert [result.unmet_requirement_ids for result in await results_of(api, run.id)] == [["steps"]] * 2

    await run.rejudge(model="judge-3")
    steps = (await run.calibration())["steps"]
    assert (steps.all.reviewed, steps.HasField("jitter")) == (1, False)


async def test_pandalm(api, cli, serve, shared_data, tmp_path):
    """gpt-3.5's recorded judgments against the majority of PandaLM's three annotators."""
    rows = json.loads((shared_data / "pandalm/testset-v1.json").read_text())
    recorded = json.loads((shared_data / "pandalm/gpt-3.5-turbo-testset-v1.json").read_text())
    judged = {str(row["idx"]): row["gpt_result"] for row in recorded}
    people = {
        str(row["idx"]): Counter(row[f"annotator{n}"] for n in "123").most_common(1)[0][0] for row in rows
    }

    def status(choice):
        return {"1": "FOLLOWED", "2": "VIOLATED"}.get(str(choice), "PARTIAL")

    def replay(call):
        return verdict(call, status(judged[json.loads(call.body["messages"][1]["content"])["metadata.idx"]]))

    fields = {
        "case_id": "{{idx}}",
        "input": "Task: {{instruction}}\n{{input}}",
        "answer": "1: {{response1}}\n2: {{response2}}",
    }
    suite = {
        "name": "pandalm",
        "agent": {"recorded": {"path": str(shared_data / "pandalm/testset-v1.json"), "fields": fields}},
        "judge": {"base_url": (await serve(replay)).url, "model": "replay"},
        "criteria": [{"id": "first-is-better", "text": "In pair metadata.idx, response 1 is better."}],
    }
    (tmp_path / "suite.json").write_text(json.dumps(suite))
    run_id = (await run_file(api, tmp_path / "suite.json")).run.id
    with (tmp_path / "labels.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["attempt_id", "criterion_id", "status", "reason"])
        for each in await results_of(api, run_id):
            writer.writerow([each.attempt_id, "first-is-better", status(people[each.case_id]), "majority"])
    assert (await cli("override", "latest", "--from", "labels.csv")).returncode == 0
    [rule] = (await cli("calibrate", "latest", "--format", "json")).json()["criteria"]
    assert (rule["reviewed"], round(rule["agreement"], 4), round(rule["kappa"], 4)) == (999, 0.7107, 0.4958)
    assert rule["random"]["reviewed"] == 0
