import pytest

from tests.review.reviewed import RULES, Reviewed, obedient


@pytest.fixture
def run_of(api, serve):
    """`await run_of(answers)` is a settled run of them."""

    async def start(answers, rules=RULES):
        return await Reviewed(api, await serve(obedient), answers).start(rules)

    return start
