import re

from evalfacts.client.suites import SuiteFile
from tests.support.doc_examples import DOCS


def test_each_agent_in_the_manual_is_read_as_written(tmp_path):
    kinds = set()
    for example in re.findall(r"^```yaml\n(.*?)^```$", (DOCS / "agents.md").read_text(), re.M | re.S):
        (path := tmp_path / "suite.yaml").write_text(example)
        kinds.add(SuiteFile.read(path).suite.agent.WhichOneof("kind"))
    assert kinds >= {"openai", "http", "grpc", "python"}
