"""A seeded sample of a plan's cases, in which each value of a field keeps its share."""

import hashlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence

from evalfacts.errors import Fault
from evalfacts.rules.dimensions import INTENT, TAG, field_named, reply_dimensions
from evalfacts.v1.planner_pb2 import PlanCase, PlanContent
from evalfacts.v1.suite_pb2 import Case, RecordedRow, Sample
from evalfacts_planner.faults import Faults, quoted
from evalfacts_planner.spool import Spool, paced

# A case's lot, and its position among those that may be drawn.
Ticket = tuple[bytes, int]


def sample_faults(sample: Sample) -> Iterator[Fault]:
    if sample.size < 1:
        yield Fault("sample.size", "must be at least 1")


def with_stratum(case: Case, row: RecordedRow, by: str) -> Case:
    """Gives a case that a row defines the column that the sample is stratified by."""
    if by and (field := field_named(by, columns := reply_dimensions(row.reply))):
        case.fields.setdefault(field, columns[field])
    return case


def stratum_of(case: Case, by: str) -> str:
    values = {**case.fields, INTENT: case.intent, TAG: ",".join(sorted(case.tags))}
    field = field_named(by, values)
    return values[field].strip() if field else ""


def lot(seed: int, name: str) -> bytes:
    """A hash and not a generator, so that neither the order of a file nor Python's version matters."""
    return hashlib.sha256(f"{seed} {name}".encode()).digest()[:12]


def draw(strata: Mapping[str, Sequence[Ticket]], size: int, seed: int) -> list[int]:
    """The positions drawn, in order. Each stratum gets its share, rounded by the largest remainder."""
    total = sum(map(len, strata.values()))
    size = min(size, total)
    quotas = {name: len(tickets) * size // total for name, tickets in strata.items()}
    by_remainder = sorted(strata, key=lambda name: (-(len(strata[name]) * size % total), lot(seed, name)))
    for name in by_remainder[: size - sum(quotas.values())]:
        quotas[name] += 1
    return sorted(position for name, quota in quotas.items() for _, position in sorted(strata[name])[:quota])


async def sampled(
    chosen: AsyncIterator[tuple[str, PlanCase]], sample: Sample, content: PlanContent, faults: Faults
) -> AsyncIterator[tuple[str, PlanCase]]:
    """Notes in `content` how many the sample was drawn from."""
    strata: defaultdict[str, list[Ticket]] = defaultdict(list)
    with Spool() as spool:
        async for place, entry in chosen:
            stratum = stratum_of(entry.case, sample.by) if sample.by else ""
            strata[stratum].append((lot(sample.seed, entry.case.id), len(spool)))
            spool.append((place, entry.SerializeToString()))
        if sample.by and list(strata) == [""]:
            faults.add("sample.by", f"no case has a value for {quoted(sample.by)}")
        if sample.size < len(spool):
            content.sampled_from = len(spool)
        async for index, position in paced(enumerate(draw(strata, sample.size, sample.seed))):
            place, body = spool[position]
            entry = PlanCase.FromString(body)
            entry.index = index
            yield place, entry
