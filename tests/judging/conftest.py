import pytest

from evalfacts_judge.judging import Judging
from tests.judging.helpers import plan_of


@pytest.fixture
async def judging_of(stop_waiting):
    """`judging_of(criteria, server, judge=settings, **suite)` is a Judging that closes with the test."""
    made = []

    def make(*args, api=None, **kwargs):
        made.append(Judging(plan_of(*args, **kwargs), api, stop_waiting))
        return made[-1]

    yield make
    for judging in made:
        await judging.close()
