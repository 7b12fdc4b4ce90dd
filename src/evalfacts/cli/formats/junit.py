"""A report as JUnit XML: one test for each case, and only a formal pass is green."""

import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evalfacts.cli.terminal.layout import block
from evalfacts.client.documents import Document

# XML 1.0 forbids these two, beside the controls and surrogates that `block` spells out.
_NOT_CHARACTERS = re.compile("[\ufffe\uffff]")
_PROPERTIES = ("run_id", "evaluation_id", "plan_id", "state", "result", "pass_rate", "pass_rate_upper")


def junit_xml(report: Document, messages: Mapping[str, str], outcome: str, reason: str) -> bytes:
    """`messages` are for the cases that are not green. `outcome` and `reason` are behind the exit status."""
    root = Element("testsuites", name="evalfacts")
    name = _legal(report["suite"])
    suite = SubElement(root, "testsuite", name=name, timestamp=report["create_time"][:19])
    properties = SubElement(suite, "properties")
    values = {key: report[key] for key in _PROPERTIES} | {"outcome": outcome, "reason": reason}
    for key, value in values.items():
        SubElement(properties, "property", name=key, value=_legal(str(value)))
    tests = [(case["id"], case["result"], messages.get(case["id"], "")) for case in report["cases"]]
    # The file must not be all green beside an exit status that is not.
    if outcome != "pass" and not any(message for *_, message in tests):
        tests.append(("(the run as a whole)", outcome, reason))
    for test, result, message in tests:
        element = SubElement(suite, "testcase", name=_legal(test), classname=name)
        if message:
            # Not `skipped`, which CI systems count as a success.
            tag, text = "failure" if result == "fail" else "error", _legal(message)
            kind = "exploratory" if result == "pass" else result
            SubElement(element, tag, type=kind, message=_headline(text)).text = text
    totals = {"tests": len(tests), "skipped": 0}
    totals |= {f"{tag}s": len(suite.findall(f"testcase/{tag}")) for tag in ("failure", "error")}
    for element in (root, suite):
        element.attrib.update((key, str(total)) for key, total in totals.items())
    indent(root)
    data: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return data + b"\n"


def _headline(message: str) -> str:
    """Many viewers show only this, so it names the first rules too."""
    first, *rest = message.split("\n")
    rules = [each.strip().partition(". ")[0] for each in rest if each.startswith("  ") and " attempt" in each]
    return "; ".join([first, *rules[:3]])


def _legal(text: str) -> str:
    return _NOT_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], block(text).plain)
