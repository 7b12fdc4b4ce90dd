"""The manual names what the code has, and nothing that it lacks."""

import re

import pytest
from typer.main import get_command

from evalfacts.cli.main import app
from evalfacts.v1 import access_pb2, aggregator_pb2, executor_pb2, judge_pb2, planner_pb2
from tests.support.doc_examples import DOCS, PAGES, text_of

ROOT = DOCS.parent
COMMANDS = get_command(app).commands
CATALOG = COMMANDS["catalog"].commands
TOKEN = COMMANDS["token"].commands


def missing(names, pattern, *pages):
    text = "".join(map(text_of, pages))
    assert names
    return [name for name in names if not re.search(pattern.format(name), text)]


def prose(path):
    return re.sub(r"^```.*?^```$", "", path.read_text(), flags=re.M | re.S)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for path in [*ROOT.glob("*.md"), *DOCS.glob("*.md"), *ROOT.glob("examples/*/*.md")]:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(path)):
            target = path.parent / name if name else path
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{path.name}: {name}#{anchor}")
    assert not broken


@pytest.mark.parametrize("page", PAGES)
def test_commands_named_in_prose_exist_with_their_options(page):
    for span in re.findall(r"`([^`]+)`", prose(DOCS / page)):
        name, *words = span.removeprefix("evalfacts ").split() or [""]
        if name == "catalog" and words and words[0] in CATALOG:
            command = CATALOG[words[0]]
        elif name == "token" and words and words[0] in TOKEN:
            command = TOKEN[words[0]]
        elif name in COMMANDS:
            command = COMMANDS[name]
        else:
            assert name.startswith("-") or not span.startswith("evalfacts "), span
            continue
        options = {option for each in command.params for option in each.opts + each.secondary_opts}
        assert set(re.findall(r"--[a-z-]+", span)) <= options | {"--help"}, span


def test_the_readme_lists_every_page():
    assert not missing(PAGES, r"\]\(docs/{}\)", "../README.md")


def test_the_code_that_the_manual_names_exists():
    folders = ("src", "services", "proto", "scripts", "deploy", "tests", "benchmarks")
    paths = "\n".join(f"{path}/" for folder in folders for path in (ROOT / folder).rglob("*"))
    named = re.findall(r"`(\w[\w./]*(?:\.py|\.sql|\.proto|/))`", text_of("architecture.md"))
    assert named
    assert not [name for name in named if f"/{name.rstrip('/')}/" not in paths and not (ROOT / name).exists()]


def test_every_command_is_listed():
    assert not missing(COMMANDS, r"(?m)^\| [^|]*`{}\b", "cli.md")


def test_every_setting_is_listed():
    source = (ROOT / "src/evalfacts/settings.py").read_text()
    assert not missing(
        re.findall(r'(?<![.\w])(?:get|positive)\("(\w+)"', source), "`EVALFACTS_{}`", "services.md"
    )


def test_every_make_target_is_listed():
    targets = re.search(r"^\.PHONY:(.*)", (ROOT / "Makefile").read_text(), re.M)[1].split()
    parts_of_others = {"environment", "servers", "browser"}
    assert not missing(set(targets) - parts_of_others, "`make {}`", "architecture.md", "performance.md")


def test_every_package_is_listed():
    packages = [path.parent.name for path in ROOT.glob("src/evalfacts/*/__init__.py")]
    assert not missing(packages, "`{}/`", "architecture.md")


def test_every_service_is_listed_and_the_calls_that_are_named_exist():
    files = (planner_pb2, executor_pb2, judge_pb2, aggregator_pb2, access_pb2)
    services = [service for file in files for service in file.DESCRIPTOR.services_by_name.values()]
    assert not missing([service.name for service in services], r"\| \[{}\]", "api.md")
    named = set(re.findall(r"`([A-Z]\w+\.[A-Z]\w+)`", text_of("api.md")))
    assert named
    assert named <= {f"{service.name}.{method.name}" for service in services for method in service.methods}
