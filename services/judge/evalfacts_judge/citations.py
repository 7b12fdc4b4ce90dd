"""What an answer cites, and whether those blocks exist."""

import re
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from evalfacts.v1.agent_pb2 import Reply
from evalfacts_judge.decision import Decision, decided, excerpt

# Raise it whenever `citation_integrity` might decide otherwise.
INTEGRITY_VERSION = 1

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_MARK = re.compile(r"[\[【]\^?([^\[\]【】\n]{1,256})[\]】]")
# Four digits in brackets are a year, unless a source has that id.
_NUMBER = re.compile(r"[0-9]{1,3}")
_RANGE = re.compile(r"([0-9]{1,3}) ?[-–] ?([0-9]{1,3})")
_MOST_IN_RANGE = 20
_SEPARATOR = re.compile(r"[,，、;]")
# In the text that sentences are cut from, each character of a mark is this one.
_MASK = "\0"
# A mark that follows a full stop belongs to the sentence before it. An initial ends no sentence.
_SENTENCE_END = re.compile(
    r"""(?:(?<!\b[A-Z])(?<!\b[DM]r)(?<!\be\.g)(?<!\bi\.e)[.!?]["')”’]?(?=[\s\0]|\Z)|[。！？]["”’」]?)"""
    r"(?: ?\0)*|\n"
)
_WORD = re.compile(r"\w")


class Cited(NamedTuple):
    source_id: str
    claim: str


def citations_of(reply: Reply) -> list[Cited]:
    """Each distinct claim and block: the explicit citations, or else the marks in the answer."""
    explicit = [Cited(citation.source_id, citation.claim) for citation in reply.citations]
    return list(dict.fromkeys(explicit or _marked(reply.answer, {source.id for source in reply.sources})))


def integrity(
    cited: Sequence[Cited], sources: Container[str], snapshot: Container[str] | None, *, required: bool
) -> Decision:
    """`snapshot` is None where the plan lists no blocks."""
    if not cited:
        return decided(not required, "The answer cites nothing.")
    for blocks, place in ((sources, "among the attempt's sources"), (snapshot, "in the frozen snapshot")):
        missing = [citation for citation in cited if blocks is not None and citation.source_id not in blocks]
        if missing:
            ids = ", ".join(dict.fromkeys(f"[{citation.source_id}]" for citation in missing))
            return decided(False, f"Cited, but not {place}: {excerpt(ids)}.", missing[0].claim)
    return decided(True, "Every cited block exists.")


def _marked(answer: str, known: Container[str]) -> Iterator[Cited]:
    marks: list[tuple[int, list[str]]] = []

    def mask(mark: re.Match[str]) -> str:
        if not (ids := _ids(mark[1], known)):
            return mark[0]
        marks.append((mark.start(), ids))
        return _MASK * len(mark[0])

    masked = _MARK.sub(mask, _CODE.sub(lambda code: "x" * len(code[0]), answer))
    if not marks:
        return
    sentences = _sentences(masked)
    end, claim = 0, ""
    for position, ids in marks:
        while position >= end:
            start, end = next(sentences)
            claim = answer[start:end].strip()
        yield from (Cited(source_id, claim) for source_id in ids)


def _sentences(masked: str) -> Iterator[tuple[int, int]]:
    """Spans that cover the text. A piece with no word, such as a line of marks, joins the one before."""
    start = end = 0
    for next_end in (*(stop.end() for stop in _SENTENCE_END.finditer(masked)), len(masked)):
        if end and _WORD.search(masked, end, next_end):
            yield start, end
            start = end
        end = next_end
    yield start, end


def _ids(inside: str, known: Container[str]) -> list[str]:
    """The blocks that a pair of brackets names; none if it holds anything else."""
    if inside in known:
        return [inside]
    ids = []
    for part in map(str.strip, _SEPARATOR.split(inside)):
        if part in known or _NUMBER.fullmatch(part):
            ids.append(part)
        elif (span := _RANGE.fullmatch(part)) and 0 < int(span[2]) - int(span[1]) < _MOST_IN_RANGE:
            ids += map(str, range(int(span[1]), int(span[2]) + 1))
        else:
            return []
    return ids
