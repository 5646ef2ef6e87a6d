"""Times tfwire on a large profile, beside XProf, JAX's ProfileData and Google's runtime.

Each contender runs in a process of its own, and they take turns. XProf and JAX are left out
where they are not installed: `pip install xprof jax`.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
# A contender that is timed inside its process prints its seconds and the events that it saw.
_TIMED = """
import sys, time
path = sys.argv[1]
{setup}
best = float("inf")
for _ in range({turns}):
    result = None
    start = time.perf_counter()
    result = {work}
    best = min(best, time.perf_counter() - start)
print(best, {events})
"""
_UPB = _TIMED.format(
    setup="from support.google import google; data = open(path, 'rb').read()",
    work="google('XSpace').FromString(data)",
    events="sum(len(line.events) for plane in result.planes for line in plane.lines)",
    turns=3,
)
_PROFILE_DATA = _TIMED.format(
    setup="from jax.profiler import ProfileData",
    work="sum(1 for p in ProfileData.from_file(path).planes for l in p.lines for e in l.events"
    " if (e.name, e.start_ns, e.duration_ns, list(e.stats)))",
    events="result",
    turns=1,
)
_XPROF = """
import sys
from xprof.convert.raw_to_tool_data import xspace_to_tool_data
assert xspace_to_tool_data([sys.argv[1]], "overview_page", {"use_saved_result": False})[0]
"""


def _arrow(threads: int | None) -> str:
    work = f"tfwire.scan(path, threads={threads}).to_arrow()"
    return _TIMED.format(
        setup="import pyarrow, tfwire", work=work, events="result.num_rows", turns=3
    )


class Result(NamedTuple):
    seconds: float
    peak: int
    events: int | None


def run(command: list[str], path: Path) -> Result:
    """One run. XProf keeps its results beside the profile, and they go, so that it starts cold."""
    places = [os.environ.get("PYTHONPATH", ""), str(ROOT / "tests")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, places))}
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen([*command, path], stdout=output, stderr=errors, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(errors.read().decode())
        text = output.read().decode()
    for other in set(path.parent.iterdir()) - {path}:
        other.unlink()
    if text.startswith("{"):
        return Result(seconds, usage.ru_maxrss << 10, json.loads(text)["rows"])
    inside, events = text.split() or (seconds, None)
    return Result(float(inside), usage.ru_maxrss << 10, events and int(events))


def has(python: str, module: str) -> bool:
    code = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({module!r}))"
    return subprocess.run([python, "-c", code]).returncode == 0


def contenders(peers: str) -> dict[str, list[str]]:
    python = [sys.executable, "-c"]
    found = {
        "summary": [sys.executable, "-m", "tfwire", "summary", "--json"],
        "to Arrow": [*python, _arrow(None)],
        "to Arrow, 1 thread": [*python, _arrow(1)],
        "upb, parse only": [*python, _UPB],
    }
    if has(peers, "xprof"):
        found["XProf's overview"] = [peers, "-c", _XPROF]
    if has(peers, "jax"):
        found["ProfileData, walk"] = [peers, "-c", _PROFILE_DATA]
    return found


def measure(commands: dict[str, list[str]], path: Path, turns: int) -> dict[str, Result]:
    runs = [{name: run(command, path) for name, command in commands.items()} for _ in range(turns)]
    if len(counts := {r.events for turn in runs for r in turn.values()} - {None}) != 1:
        sys.exit(f"the contenders saw different numbers of events: {counts}")
    return {name: min(turn[name] for turn in runs) for name in commands}


def report(results: dict[str, Result], tenth: dict[str, Result], size: int) -> None:
    print(f"{size / 1e6:.0f} MB, {results['summary'].events:,} events\n")
    print("| contender | seconds | peak MB |\n| --- | --- | --- |")
    for name, result in results.items():
        print(f"| {name} | {result.seconds:.2f} | {result.peak / 1e6:.0f} |")
    print("\n| ours | against | times as fast |\n| --- | --- | --- |")
    for ours, peer in [
        ("summary", "XProf's overview"),
        ("to Arrow", "upb, parse only"),
        ("to Arrow", "ProfileData, walk"),
        ("to Arrow", "to Arrow, 1 thread"),
    ]:
        if peer in results:
            ratio = results[peer].seconds / results[ours].seconds
            print(f"| {ours} | {peer} | {ratio:.2f} |")
    print(f"\nThe bound on memory is {5 * size / 1e6 + 150:.0f} MB, for all but a whole table.")
    for name, small in tenth.items():
        events, seconds = results[name].events / small.events, results[name].seconds / small.seconds
        print(f"{name}: {events:.1f} times the events take {seconds:.1f} times as long.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    sample = ROOT / "samples" / "jax_slow_loader.xplane.pb.gz"
    parser.add_argument("--profile", type=Path, default=sample, help="the profile to repeat")
    parser.add_argument("--megabytes", type=int, default=80)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--peers", default=sys.executable, help="the Python that has XProf and JAX")
    arguments = parser.parse_args()
    commands = contenders(arguments.peers)
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, name, "host.xplane.pb") for name in ("whole", "tenth")]
        for path, size in zip(paths, (10**6, 10**5), strict=True):
            # A child's peak counts its parent's, so this process stays small.
            maker = [
                sys.executable,
                ROOT / "benches" / "profile_inputs.py",
                arguments.profile,
                path,
            ]
            environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
            subprocess.run([*maker, str(arguments.megabytes * size)], env=environment, check=True)
        results = measure(commands, paths[0], arguments.turns)
        ours = {name: commands[name] for name in ("summary", "to Arrow")}
        report(results, measure(ours, paths[1], arguments.turns), paths[0].stat().st_size)


if __name__ == "__main__":
    main()
