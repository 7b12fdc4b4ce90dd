"""The four services as processes, on a NATS with TLS and the shipped permissions."""

import asyncio
import json
import re
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from aiohttp import web

from evalfacts.errors import Refused
from evalfacts.local.session import connect
from evalfacts.runtime.events.bus import Bus, advanced_subject
from evalfacts.settings import SERVICES
from evalfacts.v1 import executor_pb2, judge_pb2
from evalfacts.v1.audit_pb2 import PurgeRunRequest
from evalfacts.v1.events_pb2 import RunSettled
from evalfacts.v1.results_pb2 import RESULT_PASS
from tests.operations.cluster import DEPLOY, PASSWORDS, guarded_nats, scrape
from tests.support.cli import Cli
from tests.support.collector import collecting
from tests.support.guarded import free_addresses
from tests.support.mock_server import verdict
from tests.support.runs import OK, POLITE, attempts_of, get_run, run_suite, settled, start_run, suite_for
from tests.support.waiting import until

POOL = "operations"


@pytest.fixture(scope="module")
async def cluster(stack, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    addresses = {service: f"unix:{stack.home}/o-{service}" for service in SERVICES}
    metrics = dict(zip(SERVICES, free_addresses(len(SERVICES)), strict=True))
    logs = {service: [] for service in SERVICES}

    async def keep_log(service, process):
        async for line in process.stderr:
            logs[service].append(line.decode())

    async with AsyncExitStack() as resources:
        nats = await resources.enter_async_context(guarded_nats(folder, POOL))
        collector = resources.enter_context(collecting())
        shared = {
            **{f"{service.upper()}_ADDRESS": address for service, address in addresses.items()},
            "DATABASE_URL": stack.database_url,
            "TLS_CA": str(nats.authority),
            "POOLS": POOL,
            "OFFER": str(Path(__file__).parents[1] / "support/offer.yaml"),
        }
        cli = Cli({**collector.environment, "OTEL_BSP_SCHEDULE_DELAY": "100"}, folder)
        processes, readers = {}, []

        async def start(service):
            own = {
                "NATS_URL": nats.url(service),
                "LISTEN": addresses[service],
                "METRICS_LISTEN": metrics[service],
            }
            environment = {f"EVALFACTS_{name}": value for name, value in {**shared, **own}.items()}
            processes[service] = await cli.start("serve", service, env=environment)
            readers.append(asyncio.create_task(keep_log(service, processes[service])))
            assert await processes[service].stdout.readline(), logs[service]

        try:
            # In turn, so that none has had to back off from another.
            for service in SERVICES:
                await start(service)
            session = await resources.enter_async_context(
                connect(replace(stack, addresses=addresses, project=POOL), work=False)
            )
            yield SimpleNamespace(api=session.api, nats=nats, collector=collector, metrics=metrics, logs=logs)
        finally:
            for process in processes.values():
                if process.returncode is None:
                    process.kill()
            await asyncio.gather(*readers, *(process.wait() for process in processes.values()))


def logged(cluster, service, **fields):
    lines = map(json.loads, cluster.logs[service])
    return [line for line in lines if fields.items() <= line.items()]


async def test_a_run_and_its_purge_need_no_more_than_the_permissions_and_a_subscriber_hears_of_it(
    cluster, serve
):
    before = len(cluster.nats.log.read_text())
    report = await run_suite(cluster.api, suite_for(await serve(lambda call: OK), name="heard", n=3))
    assert report.result == RESULT_PASS
    async with await cluster.nats.connect("subscriber") as client:
        subject = f"evalfacts.v1.events.run_settled.{POOL}"
        pushed = await client.jetstream().subscribe(subject)
        pulled = await client.jetstream().pull_subscribe(subject, "mine")
        for receive in (lambda: pushed.next_msg(30), lambda: pulled.fetch(1, 30)):
            heard = None
            while heard != report.run.id:
                message = received[0] if isinstance(received := await receive(), list) else received
                await message.ack_sync()
                heard = RunSettled.FromString(message.data).run_id
    await cluster.api.executor.PurgeRun(PurgeRunRequest(run_id=report.run.id, reason="A test."))
    assert "Violation" not in cluster.nats.log.read_text()[before:]
    assert not [word for word in PASSWORDS.values() if word in str(cluster.logs)]


async def test_no_user_of_nats_can_speak_or_listen_as_another(cluster):
    consumer = "$JS.API.CONSUMER.DURABLE.CREATE.EVALFACTS_ADVANCED"
    publishers = {
        advanced_subject("executor", "another"): "executor",
        advanced_subject("judge", "another"): "judge",
        "evalfacts.v1.events.verdict_changed.another": "aggregator",
        f"{consumer}.judge-executor-{POOL}": "judge",
        f"{consumer}.aggregator-judge-{POOL}": "aggregator",
        "$JS.API.STREAM.MSG.DELETE.EVALFACTS": "aggregator",
        f"$JS.ACK.EVALFACTS_ADVANCED.judge-executor-{POOL}.1.1.1.1.1": None,
        "$JS.API.STREAM.DELETE.EVALFACTS": None,
    }
    listeners = {
        **{f"_INBOX.{service}.any": service for service in ("executor", "judge", "aggregator")},
        f"evalfacts.deliver.judge-executor-{POOL}": "judge",
        f"evalfacts.deliver.aggregator-executor-{POOL}": "aggregator",
        advanced_subject("judge", "third"): "judge",
        "evalfacts.v1.events.run_settled.third": "subscriber",
    }
    for user in PASSWORDS:
        refused = set()

        async def note(error, refused=refused):
            refused.add(re.search(r'"(.*?)"', str(error))[1])

        async with await cluster.nats.connect(user, error_cb=note) as client:
            for subject in publishers:
                await client.publish(subject)
            for subject in listeners:
                await client.subscribe(subject)
            others = {name.lower() for name, owner in (publishers | listeners).items() if owner != user}
            await until(lambda refused=refused, others=others: refused >= others, 10)
            await client.flush()
        assert refused == others, user


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda url: url.replace("sesame4", "sesame5"), "Authorization Violation"),
        (lambda url: url.replace("sesame4", "sesame/4"), "EVALFACTS_NATS_URL"),
    ],
)
async def test_a_refusal_by_nats_is_told_without_the_password(
    cluster, stack, change, words, caplog, monkeypatch
):
    monkeypatch.setattr("evalfacts.runtime.events.bus._CONNECT_S", 1)
    caplog.set_level("INFO")
    settings = replace(stack, nats_url=change(cluster.nats.url("judge")), tls_ca=str(cluster.nats.authority))
    bus = Bus(settings, ["judge"])
    with pytest.raises(Refused, match=words) as refusal:
        await bus.connect()
    await bus.close()
    assert "sesame" not in f"{refusal.value} {caplog.text}"


async def test_an_attempt_is_one_tree_to_which_a_rejudge_and_an_override_link(cluster, serve):
    api, agent, judge = cluster.api, await serve(lambda call: OK), await serve(verdict)
    run = (await run_suite(api, suite_for(agent, judge, name="traced", criteria=[POLITE]))).run
    (attempt,) = await attempts_of(api, run.id)
    override = judge_pb2.Override(
        attempt_id=attempt.id,
        criterion_id="polite",
        status=judge_pb2.STATUS_VIOLATED,
        reason="A private note.",
    )
    await api.judge.Rejudge(judge_pb2.RejudgeRequest(run_id=run.id, all=True))
    await settled(api, run.id)
    await api.judge.OverrideJudgments(judge_pb2.OverrideJudgmentsRequest(run_id=run.id, overrides=[override]))

    def about_it():
        spans = [
            (service, span)
            for service, span in cluster.collector.spans
            if attempt.id in [each.trace_id.hex() for each in (span, *span.links)]
        ]
        return len(spans) >= 6 and spans

    spans = await until(about_it)
    root = next(span for _, span in spans if span.name == "attempt")
    places = [
        (
            service,
            span.name,
            span.trace_id == root.trace_id,
            span.parent_span_id,
            [x.span_id for x in span.links],
        )
        for service, span in spans
    ]
    assert sorted(places) == [
        ("evalfacts-aggregator", "aggregate", True, root.span_id, []),
        ("evalfacts-executor", "attempt", True, b"", []),
        ("evalfacts-executor", "invoke_agent", True, root.span_id, []),
        ("evalfacts-judge", "judge", True, root.span_id, []),
        ("evalfacts-judge", "override", False, b"", [root.span_id]),
        ("evalfacts-judge", "rejudge", False, b"", [root.span_id]),
    ]
    call = next(span for _, span in spans if span.name == "invoke_agent")
    assert agent.calls[0].request.headers["traceparent"] == f"00-{attempt.id}-{call.span_id.hex()}-01"
    assert "private" not in str(spans)


async def test_an_attempt_that_did_not_count_is_in_the_log_and_the_counts_without_its_words(cluster, serve):
    async def counts():
        return await scrape(cluster.metrics["executor"]) | await scrape(cluster.metrics["judge"])

    before = await counts()
    agent = await serve(lambda call: OK if call.number else web.Response(status=503, text="private words"))
    judge = await serve(lambda call: verdict(call, "UNSURE"))
    run = (await run_suite(cluster.api, suite_for(agent, judge, name="logged", n=2, criteria=[POLITE]))).run

    trace_id = agent.calls[0].request.headers["traceparent"].split("-")[1]
    (line,) = await until(lambda: logged(cluster, "executor", trace_id=trace_id))
    assert (line["run_id"], line["service"]) == (run.id, "executor")
    assert "infrastructure" in line["message"] and "503" in line["message"]
    assert "private" not in str(cluster.logs)
    grown = {
        ("attempts_total", "product"): 2,
        ("attempts_total", "infrastructure"): 1,
        ("agent_latency_seconds_count",): 3,
        ("judge_latency_seconds_count",): 2,
        ("judgments_total", "decided"): 2,
        ("pending_judgments_total", "judge_unsure"): 2,
        ("rpc_latency_seconds_count", "Executor.StartRun"): 1,
    }
    after = await counts()
    assert {name: after[name] - before.get(name, 0) for name in grown} == grown


async def test_demand_is_what_is_open_or_could_start_and_a_paused_run_asks_for_nothing(cluster, serve):
    answers, verdicts = asyncio.Semaphore(5), asyncio.Event()

    async def answer(call):
        await answers.acquire()
        return OK

    async def assess(call):
        await verdicts.wait()
        return verdict(call)

    async def gauges(service):
        samples = await scrape(cluster.metrics[service])
        return samples[f"{service}_demand", POOL], samples[f"{service}_backlog", POOL]

    api, agent, judge = cluster.api, await serve(answer), await serve(assess)
    suite = suite_for(agent, judge, name="demand", n=100, criteria=[POLITE], policy={"concurrency": 4})
    suite.judge.concurrency = 2
    run = await start_run(api, suite)
    await until(lambda: (len(agent.calls), judge.open) == (9, 2))
    evaluation = judge_pb2.GetEvaluationRequest(evaluation_id=run.id)
    assert not (await api.judge.GetEvaluation(evaluation)).attempts_done
    assert await gauges("executor") == (4, 95)

    async def judge_has(wanted):
        return await gauges("judge") == wanted

    await until(lambda: judge_has((2, 5)))
    await api.executor.PauseRun(executor_pb2.PauseRunRequest(run_id=run.id))
    assert await gauges("executor") == (4, 0)
    for _ in range(4):
        answers.release()
    verdicts.set()
    await settled(api, run.id)
    assert [await gauges("executor"), await gauges("judge")] == [(0, 0), (0, 0)]
    assert (await scrape(cluster.metrics["executor"]))["paused_runs", "interrupted", POOL] == 1
    assert (await get_run(api, run.id)).attempts.product == 9


async def test_a_message_that_is_no_event_is_set_aside_and_blocks_nothing(cluster, serve):
    async def set_aside():
        counts = [await scrape(cluster.metrics[service]) for service in ("judge", "aggregator")]
        return [each["set_aside_total", "message"] for each in counts] == [2, 2]

    async with await cluster.nats.connect("executor", inbox_prefix="_INBOX.executor") as client:
        for payload in (b"\xff\xff", b""):
            await client.jetstream().publish(advanced_subject("executor", POOL), payload)
    await until(set_aside)
    assert "set aside" in (await until(lambda: logged(cluster, "judge", level="error")))[0]["message"]
    report = await run_suite(cluster.api, suite_for(await serve(lambda call: OK), name="after"))
    assert report.result == RESULT_PASS


async def test_each_metric_that_an_alert_or_a_scaler_names_is_served(cluster, serve):
    judge = await serve(lambda call: verdict(call, "UNSURE"))
    await run_suite(
        cluster.api, suite_for(await serve(lambda call: OK), judge, name="all", criteria=[POLITE])
    )
    served = {name for address in cluster.metrics.values() for name, *_ in await scrape(address)}
    rule = yaml.safe_load((DEPLOY / "k8s/components/alerts/rules.yaml").read_text())
    queries = [each["expr"] for group in rule["spec"]["groups"] for each in group["rules"]]
    queries += re.findall(r"query: (.*)", (DEPLOY / "k8s/components/keda/scaled-objects.yaml").read_text())
    named = set(re.findall(r"\bevalfacts_(\w+)", " ".join(queries)))
    assert len(named) > 10
    assert named <= served
    manual = (DEPLOY.parent / "docs/operations.md").read_text()
    documented = set(re.findall(r"`evalfacts_(\w+)`", manual))
    assert documented == {
        re.sub("_(bucket|count|sum)$", "", n) for n in served if not n.startswith("process_")
    }
