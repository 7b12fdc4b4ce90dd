"""`make bench-wide` flags what grows too fast, and nothing else, in one run."""

import asyncio
import re
import subprocess
import sys
import time
from random import Random

import pytest

from benchmarks.mock import mock
from benchmarks.wide.__main__ import print_table
from benchmarks.wide.growth import Trial, try_step
from benchmarks.wide.meter import Reading, read
from benchmarks.wide.scene import staged
from benchmarks.wide.shapes import SHAPES, Shape
from benchmarks.wide.steps import all_steps, without_a_recipe


def tried(*sizes: list[float | Reading]) -> Trial:
    """On the tiny input, at S and at 10 S: the readings, or their seconds, that each would give in turn."""
    readings = ([each if isinstance(each, Reading) else Reading(each) for each in size] for size in sizes)
    return try_step(*(iter(size).__next__ for size in readings), "seconds")


@pytest.mark.parametrize(
    ("seconds", "flagged"),
    [
        ((1, 2, 11), False),
        ((1, 1.1, 11), True),  # ten times in all, but a hundred times without start-up
        ((0.001, 0.001, 0.1), False),  # a hundred times, but from within the noise
        ((0.001, 0.007, 0.7), True),
        ((1, 0.9, 0.8), False),
    ],
)
def test_growth_is_judged_without_start_up_and_noise(seconds, flagged):
    assert tried(*([each] * 5 for each in seconds)).flagged("seconds") == flagged


def noisy_trials(fixed: float, at_small: float, power: float) -> list[Trial]:
    """Each reading is up to 40% slow, and one in twenty is held up by as much as half a second."""
    luck = Random(0)

    def readings(cost: float) -> list[float]:
        return [cost * luck.uniform(1, 1.4) + (luck.random() < 0.05) * luck.uniform(0, 0.5) for _ in range(5)]

    costs = (fixed, fixed + at_small, fixed + at_small * 10**power)
    return [tried(*map(readings, costs)) for _ in range(200)]


@pytest.mark.parametrize(("fixed", "at_small"), [(0.4, 0.15), (1.2, 0.4), (1, 1), (1, 6)])
def test_a_noisy_linear_step_is_not_flagged_though_a_single_round_would_be(fixed, at_small):
    trials = noisy_trials(fixed, at_small, power=1)
    assert any(trial.first_round.flagged("seconds") for trial in trials)
    assert not any(trial.flagged("seconds") for trial in trials)


@pytest.mark.parametrize(("fixed", "at_small"), [(0.4, 0.15), (1.2, 0.4), (1, 1), (1, 6)])
def test_a_noisy_quadratic_step_is_flagged(fixed, at_small):
    assert all(trial.flagged("seconds") for trial in noisy_trials(fixed, at_small, power=2))


def test_one_slow_reading_of_the_small_size_does_not_excuse_a_step():
    assert tried([1] * 5, [1.1, 9, 1.1, 1.1, 1.1], [11] * 5).flagged("seconds")


def test_memory_is_not_excused_by_a_heap_that_has_already_grown():
    large = [Reading(20, megabytes=900), Reading(11, megabytes=0)]
    trial = tried([1, 1], [2, 2], large)
    assert (trial.growth("seconds"), trial.growth("megabytes"), trial.flagged("seconds")) == (10, 90, True)


@pytest.mark.parametrize(
    ("sizes", "taken"),
    [
        (([], [0.3], [0.8]), (0, 1, 1)),  # no cost of a tiny input could make it too much
        (([1], [2], [11]), (1, 1, 1)),
        (([1] * 5, [2] * 5, [101] * 5), (3, 3, 3)),
        (([0.1] * 5, [0.2] * 5, [10] * 5), (5, 5, 5)),
    ],
)
def test_a_step_is_taken_no_more_often_than_it_takes_to_tell(sizes, taken):
    trial = tried(*sizes)
    assert (len(trial.tiny), len(trial.small), len(trial.large)) == taken


def test_the_table_tells_what_was_taken_again(capsys):
    trials = {
        "steady": tried([1], [2], [11]),
        "noisy": tried([1, 1], [2, 2], [21, 11]),
        "quadratic": tried([1] * 3, [2] * 3, [101] * 3),
        "broken": tried([1], [2], [Reading(failure="timed out")]),
    }
    assert print_table(trials, "seconds", rows=1) == 2
    _, quadratic, broken, noisy, steady, total = capsys.readouterr().out.splitlines()
    assert re.fullmatch(r"! quadratic .* 100\.0 .* taken 3 times; growth 100\.0 at first", quadratic)
    assert re.fullmatch(r"! broken .* timed out", broken)
    assert re.fullmatch(r"  noisy .* 10\.0 .* taken 2 times; growth 20\.0 at first", noisy)
    assert re.fullmatch(r"  steady [ .\d]+", steady)
    assert total == "4 steps, of which 2 were taken again and 2 failed or grew more than 13 times"


def test_a_reading_leaves_out_the_processes_of_another_size(tmp_path):
    with subprocess.Popen([sys.executable, "-c", "while True: pass"], cwd=tmp_path) as busy:
        try:
            own, other = (
                read(lambda: time.sleep(1), busy, folder) for folder in (tmp_path, tmp_path / "other")
            )
        finally:
            busy.kill()
    assert other.cpu_seconds < 0.03 < own.cpu_seconds


@pytest.mark.parametrize("name", ["cases", "repeats", "answers", "criteria"])
def test_a_short_run_grows_as_its_shape_does(name):
    for shape in (SHAPES[name](1, size) for size in (0.1, 1)):
        assert shape.short.attempts * 10 == shape.attempts
        assert (shape.short.answer_bytes, shape.short.criteria) == (shape.answer_bytes, shape.criteria)


def test_every_command_and_call_has_a_recipe():
    assert without_a_recipe() == []


@pytest.mark.timeout(300)
def test_steps_that_use_something_up_can_be_taken_again():
    pattern = r"init|catalog (export|save|publish)|local (down|up)"
    steps = [step for step in all_steps() if re.match(pattern, step.name)]
    with mock() as url, asyncio.Runner() as runner, staged(Shape(), url, runner) as scene:
        assert [step.take(scene).failure for step in steps for _ in range(2)] == [""] * 12
