"""Scores `summary` and `diff`, with no flags, on what record.py wrote.

python benches/causes/score.py OUT
"""

from __future__ import annotations

import argparse
import json
import re
from itertools import permutations
from pathlib import Path
from typing import Any

from tfwire import analysis

LEAST_NAMED, MOST_BLAMED, LEAST_CAUGHT, MOST_FALSE_ALARMS = 0.9, 1, 0.95, 1 / 50
# `diff` is held to the problems that make a step this many times as long.
LEAST_GROWTH = 1.2
# TensorFlow records no Python frames. Such a finding is not right, and blames nothing wrongly.
_NO_CAUSE = re.compile(r"on the host(, within `[^`]*`|, with no op| between steps)")
Truth = dict[str, Any]


def diagnosis(result: analysis.Summary) -> str:
    """The first thing that it says, without the advice, whose words might match by chance."""
    if not result.findings:
        return result.outlook
    return result.findings[0].text.removesuffix(result.findings[0].advice)


def score_summary(out: Path, truths: list[Truth]) -> bool:
    """Healthy programs count once, by their first recording."""
    planted = named = wrong = vague = healthy = blamed = 0
    for truth in (each for each in truths if not (each["healthy"] and each["twin"])):
        result = analysis.summary(out / f"{truth['name']}.xplane.pb")
        said = diagnosis(result)
        if truth["healthy"]:
            is_right = not result.findings
            healthy, blamed = healthy + 1, blamed + (not is_right)
        else:
            is_right = bool(re.search(truth["expect"], said, re.IGNORECASE))
            planted, named = planted + 1, named + is_right
            is_vague = bool(_NO_CAUSE.search(said))
            wrong += bool(result.findings) and not (is_right or is_vague)
            vague += is_vague and not is_right
        if not is_right:
            print(f"{truth['name']}: {truth['cause']}\n  said: {said}")
    print(f"The planted cause came first: {named} of {planted}; another cause did: {wrong}")
    print(f"The first finding said only that the time is spent on the host: {vague}")
    print(f"Healthy programs that were blamed: {blamed} of {healthy}")
    return named >= LEAST_NAMED * planted and not wrong and blamed <= MOST_BLAMED


def score_diff(out: Path, truths: list[Truth]) -> bool:
    """Every two recordings of one healthy program are compared, in both orders."""
    times = {truth["name"]: truth["step_ms"] for truth in truths}

    def is_right(before: str, after: str, regressed: bool) -> bool:
        result = analysis.diff(out / f"{before}.xplane.pb", out / f"{after}.xplane.pb")
        if result.regressed != regressed:
            print(f"{before} to {after}, {times[after] / times[before]:.2f}x: {result.headline}")
        return result.regressed == regressed

    caught = [
        is_right(truth["twin"], truth["name"], regressed=True)
        for truth in truths
        if not truth["healthy"] and truth["step_ms"] >= LEAST_GROWTH * times[truth["twin"]]
    ]
    like: dict[str, list[str]] = {}
    for truth in (each for each in truths if each["healthy"]):
        like.setdefault(truth["twin"] or truth["name"], []).append(truth["name"])
    pairs = [pair for names in like.values() for pair in permutations(names, 2)]
    alarms = sum(not is_right(*pair, regressed=False) for pair in pairs)
    print(f"diff caught {sum(caught)} of {len(caught)}, with {alarms} false alarms in {len(pairs)}")
    return sum(caught) >= LEAST_CAUGHT * len(caught) and alarms <= MOST_FALSE_ALARMS * len(pairs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    truths = json.loads((out / "truth.json").read_text())
    return int(not all([score_summary(out, truths), score_diff(out, truths)]))


if __name__ == "__main__":
    raise SystemExit(main())
