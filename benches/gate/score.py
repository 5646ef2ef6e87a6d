"""Scores `diff`, with no flags, on what record.py wrote.

python benches/gate/score.py OUT
"""

from __future__ import annotations

import argparse
import json
from collections import Counter
from itertools import permutations
from pathlib import Path
from typing import Any

from tfwire import analysis

MOST_FALSE_ALARMS, LEAST_CAUGHT = 1 / 50, 0.95


def first_cause(result: analysis.Diff) -> str:
    """What the verdict names."""
    if result.regressions and result.regressions[0].name in result.headline:
        return result.regressions[0].name
    return "(everything)" if result.drift_regressed else ""


def crossed(out: Path, trials: list[dict[str, Any]]) -> list[tuple[bool, float]]:
    """The verdict and step ratio of each `before` run against other trials' `like` runs."""
    results = (
        analysis.diff(out / first["before"], out / second["like"])
        for first, second in permutations(trials, 2)
        if first["model"] == second["model"]
    )
    return [(result.regressed, result.step_ratio) for result in results]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, help="judge only this many steps of each run")
    arguments = parser.parse_args()
    trials = json.loads((arguments.out / "trials.json").read_text())
    alarms, ratios, planted, caught = 0, [], Counter[str](), Counter[str]()
    for trial in trials:
        step = range(arguments.steps * trial["stride"]) if arguments.steps else None
        like, slow = (
            analysis.diff(arguments.out / trial["before"], arguments.out / trial[role], step=step)
            for role in ("like", "planted")
        )
        ratios.append(like.step_ratio)
        if like.regressed:
            alarms += 1
            print(f"false alarm, {trial['like']}: {like.headline}")
        is_caught = first_cause(slow).startswith(trial["cause"])
        if not is_caught:
            print(f"missed {trial['kind']}, {trial['planted']}: {slow.headline}")
        size = "3x" if trial["kind"] == "everything" else f"+{trial['share']:.0%}"
        for group in (f"kind: {trial['kind']}", f"size: {size}", "all"):
            planted[group] += 1
            caught[group] += is_caught

    print(f"Median steps of like runs differ by {min(ratios):.2f}x to {max(ratios):.2f}x")
    print(f"False alarms: {alarms} of {len(trials)}")
    if not arguments.steps:
        pairs = crossed(arguments.out, trials)
        for title, is_doubled in (("at most", False), ("over", True)):
            failed = [regressed for regressed, ratio in pairs if (ratio > 2) == is_doubled]
            print(f"  between trials, steps {title} 2x as long: {sum(failed)} of {len(failed)}")
    print("Caught, with the true cause first:")
    for group in sorted(planted):
        print(f"  {group:28}{caught[group]:3} of {planted[group]}")
    is_met = alarms <= MOST_FALSE_ALARMS * len(trials) and caught["all"] >= LEAST_CAUGHT * len(
        trials
    )
    return int(not is_met)


if __name__ == "__main__":
    raise SystemExit(main())
