"""ExpertQA's answers, and its experts' labels, through the installed command."""

import csv
import json
import re
from collections import Counter

from tests.rejudge.shop import statuses

LABELS = {"Complete": "FOLLOWED", "Partial": "PARTIAL", "Incomplete": "PARTIAL"}


def cited(claim):
    return list(dict.fromkeys(re.findall(r"\[(\d+)\]", claim["claim_string"])))


async def run(shop, answers, policy, **more):
    with (shop.cli.cwd / "rows.jsonl").open("w") as file:
        for answer in answers:
            sources = [re.match(r"\[(\d+)\](.*)", each, re.DOTALL) for each in answer["attribution"]]
            row = {"case_id": answer["id"], "input": answer["question"], "answer": answer["answer"]}
            row["sources"] = [{"id": source[1], "text": source[2]} for source in sources]
            print(json.dumps(row | {key: make(answer) for key, make in more.items()}), file=file)
    return await shop.run(agent={"recorded": "rows.jsonl"}, cases=None, criteria=[], citations=policy)


def read_answers(shared_data):
    with (shared_data / "expertqa/answers.jsonl").open(encoding="utf-8") as file:
        return list(map(json.loads, file))


async def test_one_answer_cites_a_block_that_does_not_exist(shop, shared_data):
    report = await run(shop, read_answers(shared_data), {"support": False})
    assert len(report["cases"]) == 436
    assert [case["id"] for case in report["cases"] if case["result"] == "fail"] == ["rand_val-64-rr_gs_gpt4"]


async def test_the_experts_labels_load_as_overrides(shop, shared_data, tmp_path):
    def citations(answer):
        return [
            {"source_id": s, "claim": claim["claim_string"]}
            for claim in answer["claims"]
            for s in cited(claim)
        ]

    await run(shop, answers := read_answers(shared_data), {"support": True}, citations=citations)
    attempts = await shop.attempts()
    labels = {
        (answer["id"], *cited(claim), claim["claim_string"]): LABELS[claim["support"]]
        for answer in answers
        for claim in answer["claims"]
        if len(cited(claim)) == 1 and claim["support"] in LABELS
    }
    with (tmp_path / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["attempt_id", "criterion_id", "source_id", "claim", "status", "reason"])
        for (case, source, claim), status in labels.items():
            writer.writerow([attempts[case]["id"], "citation_support", source, claim, status, "ExpertQA"])

    done = await shop.json("override", "latest", "--from", "labels.csv", "--as", "experts")
    assert done["applied"] == len(labels) > 1000
    # The scripted judge found every claim supported.
    gaps = Counter(case for (case, *_), status in labels.items() if status == "PARTIAL")
    after = await shop.attempts()
    assert {case for case in after if statuses(after[case])["citation_support"] == "PARTIAL"} == set(gaps)
