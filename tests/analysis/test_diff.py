import itertools
import random

import pytest
from support.files import AFTER, BEFORE, CONVNET, google_steps
from support.made_up import node, stats
from support.running import cli, cli_json

from tfwire import analysis

TIMES = {f"big{index}": 1000 for index in range(10)} | {f"tiny{index}": 5 for index in range(20)}


def run(times, steps=10, drift=1.0, seed=0):
    rng, made = random.Random(seed), []
    for _ in range(steps):
        lengths = [round(time * drift * rng.uniform(0.9, 1.1)) for time in times.values()]
        made.append(stats(*map(node, times, itertools.accumulate([0, *lengths]), lengths)))
    return made


def names(changes):
    return [change.name for change in changes]


def test_the_recorded_regression_stands_out_from_the_drift():
    result = cli_json("diff", BEFORE, AFTER, status=1)
    (change,) = result["regressions"]
    assert (change["name"], change["before_ns"] // 1000, change["after_ns"] // 1000) == (
        "stem/pool",
        356,
        4296,
    )
    assert 1.2 < result["drift"] < 1.35
    assert "stem/pool" in cli("diff", BEFORE, AFTER, status=1).out
    assert names(analysis.diff(AFTER, BEFORE).improvements) == ["stem/pool"]
    assert "No regression" in cli("diff", BEFORE, AFTER, "--threshold", "50%").out


@pytest.mark.one_backend
def test_real_runs_of_one_graph_are_quiet():
    runs = [[step[3] for step in google_steps(path)] for path in (BEFORE, CONVNET)]
    halves = [whole[part] for whole in runs for part in (slice(5), slice(5, None))]
    for first, second in [*itertools.permutations(runs), *itertools.permutations(halves, 2)]:
        assert not analysis.diff(first, second).regressed


def test_drift_and_tiny_nodes_are_not_regressions():
    noisy = run(TIMES | {"tiny1": 40, "tiny2": 25}, drift=1.5, seed=1)
    result = analysis.diff(run(TIMES), noisy)
    assert (result.regressed, result.drift) == (False, pytest.approx(1.5, rel=0.1))
    assert analysis.diff(run(TIMES), noisy, step_threshold=0.2).step_regressed
    assert not analysis.diff(run(TIMES), noisy, step_threshold=0.8).regressed
    assert names(analysis.diff(run(TIMES), noisy, threshold=0.0025).regressions) == ["tiny1"]


def test_worst_first_with_added_and_removed():
    changed = {name: time for name, time in TIMES.items() if name != "big9"} | {
        "big1": 2000,
        "big2": 4000,
        "fresh": 10,
    }
    result = analysis.diff(run(TIMES), run(changed, drift=1.3, seed=1))
    assert list(map(names, (result.regressions, result.added, result.removed))) == [
        ["big2", "big1"],
        ["fresh"],
        ["big9"],
    ]
    assert result.regressions[0].ratio == pytest.approx(4, rel=0.15)


def test_one_slow_step_is_not_a_regression():
    assert not analysis.diff(run(TIMES), run(TIMES, 9) + run(TIMES | {"big0": 90_000}, 1)).regressed


def test_too_few_steps():
    result = analysis.diff(run(TIMES), run(TIMES | {"big0": 9000}, steps=2), step_threshold=0.1)
    assert (result.conclusive, result.regressed) == (False, False)
    assert "too few steps" in cli("diff", BEFORE, AFTER, "--step", "0").out
