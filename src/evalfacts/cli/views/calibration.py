"""A calibration in the terminal: the figures, what changed, and what to reword."""

from collections.abc import Callable, Sequence

from rich.text import Text

from evalfacts.cli.terminal.layout import block, columns, hang, headings, labelled, line, paragraphs, titled
from evalfacts.client.words import count, judgment_word, percent, short
from evalfacts.client.words.review import STATUSES, calibration_notes
from evalfacts.v1.review_pb2 import Agreement, Calibration, CriterionCalibration

_OVERALL = "(all rules)"
_RULES_EXPLAINED = 5
_SAMPLES_SHOWN = 3
_MOST_CATEGORIES = 6


def calibration_lines(calibration: Calibration, width: int) -> list[Text]:
    rules, evaluation = calibration.criteria, calibration.evaluation
    labels = sum(rule.all.reviewed for rule in rules)
    title = Text.assemble(
        (f"The judge against {count(labels, 'label')} by people", "bold"),
        (f"  evaluation {evaluation.id}", "dim"),
    )
    tables = [_table("All labels", calibration, lambda rule: rule.all)]
    if any(rule.random.reviewed for rule in rules):
        tables += [
            _table("Random sample, weighted to stand for the run", calibration, lambda rule: rule.random),
            _table("Targeted labels, which do not stand for the run", calibration, lambda r: r.targeted),
        ]
    by_id = {rule.id: rule for rule in rules}
    reword = [_rewording(by_id[name], width) for name in calibration.rewording_ids[:_RULES_EXPLAINED]]
    if reword:
        reword[0].insert(0, Text("Most in need of rewording", "bold"))
    notes = [
        each
        for note in calibration_notes(calibration, labels)
        for each in hang("", block(note, "dim"), width)
    ]
    return paragraphs([title], *tables, _changes(rules), _jitter(rules), *reword, notes)


def _section(title: str, heads: Sequence[str], rows: list[list[Text]], right: Sequence[int]) -> list[Text]:
    return titled(title, columns([headings(*heads), *rows], right=right, indent="  ")) if rows else []


def _name(rule: CriterionCalibration) -> Text:
    return line(rule.id, cells=32) if rule.id else Text(_OVERALL, "dim")


def _table(
    title: str, calibration: Calibration, pick: Callable[[CriterionCalibration], Agreement]
) -> list[Text]:
    rules = [rule for rule in calibration.criteria if pick(rule).reviewed]
    rules += [calibration.overall] * (len(rules) > 1)
    rows = [[_name(rule), *_figures(pick(rule))] for rule in rules]
    return _section(title, ["rule", "labels", "agreement", "95%", "kappa", "95%"], rows, (1, 2, 4))


def _figures(figures: Agreement) -> list[Text]:
    share, kappa, has_kappa = figures.agreement_interval, figures.kappa_interval, figures.HasField("kappa")
    return [
        Text(f"{figures.reviewed:,}"),
        Text(f"{figures.agreement:.4f}"),
        Text(f"{share.low:.2f} to {share.high:.2f}", "dim"),
        Text(f"{figures.kappa:z.4f}" if has_kappa else "-"),
        Text(f"{kappa.low:z.2f} to {kappa.high:z.2f}" * has_kappa, "dim"),
    ]


def _changes(rules: Sequence[CriterionCalibration]) -> list[Text]:
    rows = []
    for rule in rules:
        if (change := rule.change).compared:
            gain = change.mended - change.broken
            trend = Text("rose", "green") if gain > 0 else Text("fell", "red") if gain else Text("level")
            cells = [f"{change.compared:,}", f"{change.before:.4f}", f"{change.after:.4f}"]
            how = f"{change.mended:,} mended, {change.broken:,} broken since {change.before_evaluation_id}"
            rows.append([_name(rule), *map(Text, cells), trend, Text(how, "dim")])
    title = "Agreement with the same labels, since the rule or the judge changed"
    return _section(title, ["rule", "labels", "before", "after", "", ""], rows, (1, 2, 3))


def _jitter(rules: Sequence[CriterionCalibration]) -> list[Text]:
    rows = [
        [_name(rule), Text(f"{j.compared:,}"), Text(f"{j.flips:,}"), Text(percent(j.flips / j.compared))]
        for rule in rules
        if (j := rule.jitter).compared
    ]
    return _section("Jitter: the same judge, asked again", ["rule", "asked", "flips", ""], rows, (1, 2, 3))


def _rewording(rule: CriterionCalibration, width: int) -> list[Text]:
    differ = sum(cell.count for cell in rule.all.confusion if cell.judge != cell.person)
    lines = [Text.assemble("  ", line(rule.id, "bold"), f"  {differ:,} of {rule.all.reviewed:,} disagree")]
    lines += _matrix(rule.all)
    for sample in rule.samples[:_SAMPLES_SHOWN]:
        about = f"attempt {short(sample.attempt_id)} {sample.judge.citation.source_id}"
        lines.append(Text.assemble("    ", line(sample.case_id, cells=40), "  ", line(about, "dim")))
        said = [("judge", sample.judge), (sample.person.evaluator, sample.person)]
        rows = [(who, line(f"{judgment_word(each)}: {each.note}", cells=300)) for who, each in said]
        lines += labelled(rows, width, "      ")
    return lines


def _matrix(figures: Agreement) -> list[Text]:
    counts = {(cell.judge, cell.person): cell.count for cell in figures.confusion}
    used = {name for pair in counts for name in pair}
    names = [name for name in dict.fromkeys([*STATUSES, *sorted(used)]) if name in used]
    if len(names) > _MOST_CATEGORIES:  # Many intents. The JSON has every cell.
        return []
    heads = [line(name or "none", "dim", 16) for name in names]
    rows = [
        [head, *(Text(f"{counts.get((judge, person), 0):,}") for person in names)]
        for head, judge in zip(heads, names, strict=True)
    ]
    corner = Text("judge \\ people", "dim")
    return columns([[corner, *heads], *rows], right=range(1, len(names) + 1), indent="    ")
