"""From a suite file, and the files that it names, to the planner's messages."""

from evalfacts.client.suites.suite_file import SuiteFile

__all__ = ["SuiteFile"]
