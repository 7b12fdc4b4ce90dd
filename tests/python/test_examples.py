from tests.support.doc_examples import DOCS, run_examples

SCRIPT = """
import evalfacts

def answer(text):
    return text.upper()

def main():
    rule = {"id": "loud", "check": {"equals": "HI"}}
    suite = {"agent": {"python": answer}, "criteria": [rule], "cases": ["hi"]}
    try:
        print(evalfacts.run(suite).result)
    except evalfacts.Refused as refusal:
        if __name__ != "__main__":
            raise
        print(refusal)
"""


async def test_the_examples_in_the_manual_run(cli):
    output = await run_examples(cli, "python.md")
    shown = (DOCS / "python.md").read_text().partition("```text\n")[2].partition("```")[0]
    assert shown and all(line.removesuffix("…") in output for line in shown.splitlines())


async def test_a_script_can_be_its_own_agent_if_importing_it_starts_no_run(python):
    assert (await python(SCRIPT + "if __name__ == '__main__': main()")).stdout == "pass\n"
    assert "Importing this file starts a run" in (await python(SCRIPT + "main()")).stdout
