"""Published figures, reproduced from recorded attempts through the installed command."""

import json

import pytest


async def run(cli, folder, **suite):
    (folder / "suite.json").write_text(json.dumps({"name": "public", **suite}))
    return (await cli("run", "suite.json", "--format", "json")).json()


async def test_tau_bench_airline(cli, shared_data, tmp_path):
    path = shared_data / "tau-bench-airline/gpt-4o-airline.json"
    report = await run(
        cli,
        tmp_path,
        k=3,
        agent={"recorded": {"path": str(path), "fields": {"case_id": "task_id", "messages": "traj"}}},
        criteria=[{"id": "solved", "check": {"equals": 1, "field": "metadata.reward"}}],
    )
    assert [round(rate, 3) for rate in report["pass_hat_k"]] == [0.420, 0.273, 0.220, 0.200]
    assert sum(case["result"] == "pass" for case in report["cases"]) == 14


@pytest.mark.parametrize(
    ("system", "correct"),
    [("6b_finetuning", 286), ("6b_verification", 515), ("175b_finetuning", 458), ("175b_verification", 742)],
)
async def test_gsm8k(cli, shared_data, tmp_path, system, correct):
    path = shared_data / "gsm8k-solutions/example_model_solutions.jsonl"
    fields = {"input": "question", "answer": f"{system}.solution", "expected": "ground_truth"}
    report = await run(
        cli,
        tmp_path,
        agent={"recorded": {"path": str(path), "fields": fields}},
        criteria=[{"id": "right", "check": {"number": "{{expected}}", "extract": "A: *(.*)"}}],
    )
    assert (report["decided"], sum(case["passed"] for case in report["cases"])) == (1319, correct)
