"""Pages of case and attempt results."""

import orjson
from sqlalchemy import Integer, any_, func, select

from evalfacts.runtime.database import Database, array
from evalfacts.runtime.paging import check_batch, read_page
from evalfacts.runtime.tables import Id
from evalfacts.v1 import aggregator_pb2 as pb
from evalfacts.v1.results_pb2 import AttemptResult, CaseResult
from evalfacts_aggregator.store import label
from evalfacts_aggregator.tables import attempt_results, case_results


async def list_cases(
    db: Database, evaluation_id: str, request: pb.ListCaseResultsRequest
) -> pb.ListCaseResultsResponse:
    c = case_results.c
    query = select(c.body).where(c.evaluation_id == evaluation_id)
    if request.case_indexes:
        check_batch("case_indexes", request.case_indexes)
        query = query.where(c.case_index.in_(list(request.case_indexes)))
    keys = [c.rank, c.case_index] if request.worst_first else [c.case_index]
    rows, token = await read_page(db, query, request, keys=keys, weight=func.octet_length(c.body))
    return pb.ListCaseResultsResponse(
        cases=(CaseResult.FromString(row.body) for row in rows), next_page_token=token
    )


async def list_attempts(
    db: Database, evaluation_id: str, request: pb.ListAttemptResultsRequest
) -> pb.ListAttemptResultsResponse:
    check_batch("attempt_ids", request.attempt_ids)
    check_batch("case_indexes", request.case_indexes)
    source = attempt_results.select().filter_by(evaluation_id=evaluation_id).subquery()
    if request.attempt_ids:
        # Looked up by id first, whatever the planner would make of the order and the limit.
        by_id = attempt_results.select().where(attempt_results.c.attempt_id == any_(array("ids", Id)))
        found = by_id.params(ids=list(request.attempt_ids)).cte().prefix_with("materialized")
        source = select(found).where(found.c.evaluation_id == evaluation_id).subquery()
    c = source.c
    query = select(c.body)
    if request.case_indexes:
        query = query.where(c.case_index == any_(array("cases", Integer))).params(
            cases=list(request.case_indexes)
        )
    if request.result:
        query = query.where(c.result == request.result)
    if request.unmet_criterion_id:
        query = query.where(
            c.unmet.contains(orjson.dumps(request.unmet_criterion_id).decode(), autoescape=True)
        )
    if request.first_slots:
        query = query.where(c.slot < request.first_slots)
    if request.red_line_hit:
        query = query.where(c.unmet.is_not(None), c.labels.contains(label("red_line"), autoescape=True))
    for kind, value in (("intent", request.intent), ("tag", request.tag)):
        if value:
            query = query.where(c.labels.contains(label(kind, value), autoescape=True))
    keys = [c.case_index, c.slot, c.attempt_id]
    rows, token = await read_page(db, query, request, keys=keys, weight=func.octet_length(c.body))
    results = (AttemptResult.FromString(row.body) for row in rows)
    return pb.ListAttemptResultsResponse(attempts=results, next_page_token=token)
