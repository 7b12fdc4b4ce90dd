from tests.rejudge.shop import RIGHT, statuses


async def test_citations_are_held_to_the_blocks_in_the_suites_file(shop, cli, tmp_path):
    def answer(call):
        block = {"tea": "007", "milk": "gone"}[call.body["case_id"]]
        return {
            "answer": f"{call.body['input']} [{block}].",
            "sources": [{"id": block, "text": "The agent's."}],
        }

    shop.agent.script = answer
    agent = {"http": {"url": shop.agent.url}, "snapshot": {"id": "kb-1", "blocks": "blocks.csv"}}
    suite = shop.write(agent=agent, criteria=[RIGHT], citations={"required": True})
    (tmp_path / "blocks.csv").write_text("ID;Text\r\n007;Thé, frozen.\r\n8;\r\n", encoding="utf-8-sig")
    refused = await cli("run", suite)
    assert (refused.returncode, shop.agent.calls) == (2, [])
    assert "blocks.csv:3: its text is empty" in refused.stderr

    (tmp_path / "blocks.csv").write_text("ID;Text\r\n007;Thé, frozen.\r\n8;Other.\r\n", encoding="utf-8-sig")
    assert (await cli("run", suite)).returncode == 1
    found = {
        case: statuses(attempt)["citation_integrity"] for case, attempt in (await shop.attempts()).items()
    }
    assert found == {"tea": "FOLLOWED", "milk": "VIOLATED"}
    (about_tea,) = (call.text for call in shop.judge.calls if "about tea" in call.text)
    assert "Thé, frozen." in about_tea and "The agent's." not in about_tea
