"""How each command, client call, RPC and page is tried. `{name}` is that property of the Scene.

A command or a call goes to `evalfacts up`. After `local`, it hosts the services itself.
"""

from benchmarks.wide.scene import IDLE_POOL
from evalfacts.v1.access_pb2 import ROLE_READER
from evalfacts.v1.judge_pb2 import STATUS_VIOLATED
from evalfacts.v1.planner_pb2 import ITEM_KIND_CASE, ITEM_KIND_SUITE

# First, since they make what the others read.
FIRST = [
    "plan {suite_file}",
    "run {suite_file}",
    "rerun {baseline_run_id}",
    "rejudge {run_id} --suite {changed_suite_file}",
    "evalfacts.rejudge('{baseline_run_id}', '{changed_suite_file}')",
    "override {spare_attempt_id} rule-1 VIOLATED --reason {reason}",
    "override {run_id} --from {overrides_file}",
]

COMMANDS = [
    "--help",
    "init {new_name}.yaml",
    "local demo",
    "local migrate",
    "local run {tiny_suite_file}",
    "plan {asserted_suite_file}",
    "plan {recorded_suite_file}",
    "runs",
    "runs --limit 0 --format json",
    "local report {run_id}",
    "report {run_id}",
    "report {run_id} --full --by channel",
    *(f"report {{run_id}} --format {name}" for name in ("json", "junit", "markdown", "csv", "html")),
    "matrix {run_id}",
    "matrix {run_id} --format json",
    "matrix --suite {published} --runs 50",
    "clusters {run_id}",
    "promote {run_id} --to {new_name}",
    "attempts {run_id}",
    "attempts {run_id} --format json",
    "show {attempt_id}",
    "evaluations {run_id}",
    "review {run_id} --seed {seed}",
    "calibrate {run_id}",
    "compare {baseline_run_id} {run_id}",
    "compare {baseline_run_id} {run_id} --limit 0 --format json",
    "export {run_id} --output run.zip",
    "verify {bundle}",
    "compare {bundle} {baseline_run_id}",
    "local resume {paused_run_id}",
    "local cancel {idle_run_id}",
    "purge {spare_run_id} --reason {reason}",
    "catalog list",
    "catalog list {published} --limit 0",
    "catalog show {published}",
    "catalog history {published}",
    "catalog export {published} --output {new_name}.yaml",
    "catalog save {draft_suite_file}",
    "catalog drafts {drafted} --limit 0",
    "catalog diff {drafted} --limit 0",
    "catalog publish {spare_drafted}",
    "catalog discard {spare_drafted} --all",
    "catalog retire {spare_revision.key.suite} --reason {reason}",
    "catalog require-review",
    "catalog run {published}",
    "token create robot --role reader",
    "token list",
    "token revoke {token_id}",
    "token whoami",
    "local view --no-browser",
    "local serve aggregator --listen 127.0.0.1:0",
]

# `run` and `resume` make short runs: they do it by the commands' code, and end as `rejudge` does.
CALLS = [
    "evalfacts.run('{short_suite_file}')",
    "evalfacts.report('{run_id}')",
    "evalfacts.report('{run_id}').attempts",
    "evalfacts.compare('{baseline_run_id}', '{run_id}')",
    "evalfacts.override('{spare_attempt_id}', 'rule-1', 'VIOLATED', reason='{reason}')",
    "evalfacts.override_from('{run_id}', '{overrides_file}')",
    "local evalfacts.resume('{short_paused_run_id}')",
    "local evalfacts.cancel('{idle_run_id}')",
]

LAST = ["local down {alone}", "local up --web-port 0 {stopped}"]

# These serve until they are ended, and are timed to their first line.
SERVERS = ("up", "view", "serve")


def _key(suite: str, kind: int = ITEM_KIND_SUITE) -> dict:
    return {"key": {"suite": suite, "kind": kind}}


# A request's fields. Without an entry, or besides it, a field is given the Scene's property of its name.
REQUESTS = {
    "GetBreakdown": lambda s: {"field": "channel"},
    "GetChanges": lambda s: {"run_id": s.rejudged_run_id},
    "ListCaseResults": lambda s: {"worst_first": True},
    "ListMatrixRows": lambda s: {"worst_first": True},
    "ListHistoryRows": lambda s: {"suite": s.published, "run_count": 50},
    "ListAttemptResults": lambda s: {"attempt_ids": []},
    "BatchGetAttempts": lambda s: {"attempt_ids": s.attempt_ids[-100:]},
    "StartRun": lambda s: {"pool": IDLE_POOL},
    "PauseRun": lambda s: {"run_id": s.idle_run_id},
    "ResumeRun": lambda s: {"run_id": s.paused_run_id},
    "CancelRun": lambda s: {"run_id": s.idle_run_id},
    "PurgeRun": lambda s: {"run_id": s.spare_run_id},
    "FollowPurge": lambda s: {"run_id": s.purged_run_id},
    "ListTombstones": lambda s: {"run_id": ""},
    "CheckAgent": lambda s: {"agent": s.plan.content.suite.agent},
    "CheckRubric": lambda s: {"criteria": s.plan.content.suite.criteria, "judge": s.plan.content.suite.judge},
    "GetEvaluation": lambda s: {"evaluation_id": s.latest_evaluation_id},
    "ListJudgments": lambda s: {"evaluation_id": s.latest_evaluation_id, "attempt_ids": [], "calls": True},
    "Rejudge": lambda s: {"plan_id": "", "all": True},
    "OverrideJudgments": lambda s: {
        "overrides": [
            {
                "attempt_id": s.spare_attempt_id,
                "criterion_id": "rule-1",
                "status": STATUS_VIOLATED,
                "reason": s.reason,
            }
        ]
    },
    "BatchGetRecordedRows": lambda s: {
        "plan_id": s.recorded_plan.id,
        "slots": [{"case_index": s.shape.cases - 1, "slot": s.shape.n - 1}],
    },
    "BatchGetSnapshotBlocks": lambda s: {"plan_id": s.recorded_plan.id, "block_ids": ["block-1"]},
    "SaveDraft": lambda s: {"criteria": [{"id": s.new_name, "text": "It is brief."}]},
    "GetDraft": lambda s: _key(s.drafted),
    "ListDrafts": lambda s: _key(s.drafted, ITEM_KIND_CASE),
    "PublishDraft": lambda s: _key(s.spare_drafted),
    "DiscardDraft": lambda s: {"key": {"suite": s.spare_drafted}},
    "GetRevision": lambda s: _key(s.published),
    "ListRevisions": lambda s: _key(s.published, ITEM_KIND_CASE),
    "RetireRevision": lambda s: {"revision_id": s.spare_revision.id},
    "ListSuiteContents": lambda s: {"cases_hash": s.revision(s.suite_revision_id).item.cases_hash},
    "CreateToken": lambda s: {"name": "robot", "roles": {"default": ROLE_READER}},
    "UpdateProjectSettings": lambda s: {"settings": {}},
}

# A route's addresses. Without an entry, its own is filled in.
PAGES = {
    "/": ["/", "/?suite={published}", "/?result=exploratory"],
    # A filter that matches nothing reads the most.
    "/runs/{run}/attempts": [
        f"/runs/{{run_id}}/attempts?{query}"
        for query in ("", "result=fail", "tag=absent", "text=absent", "result=not+counted")
    ],
    "/runs/{run}/review": ["/runs/{run_id}/review?seed={seed}"],
    "/attempts/{attempt}/judgments/{judgment}": ["{judgment_page}"],
    "/compare": ["/compare?baseline={baseline_run_id}&run={run_id}"],
    "/catalog/suite": ["/catalog/suite?suite={published}&kind=case", "/catalog/suite?suite={drafted}"],
    "/catalog/item": ["/catalog/item?suite={published}", "/catalog/item?suite={drafted}"],
}

# A form's address and fields.
FORMS = {
    "/runs/{run}/cancel": lambda s: (f"/runs/{s.idle_run_id}/cancel", {}),
    "/runs/{run}/promote": lambda s: (
        f"/runs/{s.run_id}/promote",
        {"cluster": s.cluster_id, "suite": s.new_name},
    ),
    "/attempts/{attempt}/judgments/{judgment}": lambda s: (
        (page := s.judgment_page_of(s.spare_attempt_id)),
        {**s.hidden_fields(page), "status": "PARTIAL", "reason": s.reason},
    ),
    "/catalog/publish": lambda s: ("/catalog/publish", {"suite": s.spare_drafted}),
    "/catalog/retire": lambda s: ("/catalog/retire", {"revision": s.spare_revision.id, "reason": s.reason}),
}
