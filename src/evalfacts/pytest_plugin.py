"""Makes pytest collect suite files. Every pytest run loads this module, so it imports nothing of ours."""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    patterns = ["*.eval.yaml", "*.eval.yml", "*.eval.json"]
    parser.addini("evalfacts_suites", "Patterns for the suite files to run as tests.", "args", patterns)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not any(map(file_path.match, parent.config.getini("evalfacts_suites"))):
        return None
    from evalfacts.sdk.case_tests import SuiteTests

    return SuiteTests.from_parent(parent, path=file_path)
