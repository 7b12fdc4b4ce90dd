"""The rules by which the benchmarks judge what they measured."""

from benchmarks.compare import fastest_peer
from benchmarks.measure import Cost
from benchmarks.peers import PEERS


def test_ratios_are_against_the_fastest_peer_and_not_the_bare_loop():
    seconds = {"bare": 1, "evalfacts": 2, "deepeval": 9, "inspect": 5}
    assert fastest_peer({name: Cost(each, 0, 0, 0) for name, each in seconds.items()}) == "inspect"


def test_promptfoo_is_not_run_where_it_could_reach_the_network():
    assert "telemetry" in PEERS["promptfoo"].obstacle(isolated=False)
