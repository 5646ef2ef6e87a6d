"""Times tfwire on large profiles, beside xprof-rs, XProf, JAX's ProfileData and Google's runtime.

Each contender runs in a process of its own, and they take turns. XProf and JAX are left out
where they are not installed: `pip install xprof jax`.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
RIVAL = "xprof-rs's overview"
INSTRUCTIONS = 100_000
COMMANDS = {
    "summary": ["summary", "--json"],
    "efficiency": ["efficiency", "--json"],
    "memory": ["memory", "--json"],
    "critical-path": ["critical-path", "--json"],
    "report": ["report", "-o", "report.html"],
    "timeline": ["timeline", "-o", "timeline.json"],
    "timeline for Perfetto": ["timeline", "-o", "timeline.pftrace"],
}
PAIRS = [
    *((name, RIVAL) for name in COMMANDS),
    ("summary", "XProf's overview"),
    *(("to Arrow", peer) for peer in ("upb, parse only", "ProfileData, walk")),
    ("to Arrow", "to Arrow, 1 thread"),
]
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


def run(name: str, command: list[str], path: Path) -> Result:
    """One run. All that it leaves beside the profile goes, so that the next starts cold."""
    places = [os.environ.get("PYTHONPATH", ""), str(ROOT / "tests")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, places))}
    # An installed package has compiled byte code.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            [*command, path], stdout=output, stderr=errors, env=environment, cwd=path.parent
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{name} failed: {errors.read().decode()}")
        text = output.read().decode()
    for other in set(path.parent.iterdir()) - {path}:
        other.unlink()
    if name in (*COMMANDS, RIVAL, "XProf's overview"):
        events = json.loads(text)["rows"] if name == "summary" else None
        return Result(seconds, usage.ru_maxrss << 10, events)
    inside, count = text.split()
    return Result(float(inside), usage.ru_maxrss << 10, int(count))


def has(python: str, module: str) -> bool:
    code = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({module!r}))"
    return subprocess.run([python, "-c", code]).returncode == 0


def contenders(peers: str) -> dict[str, list[str]]:
    python = [sys.executable, "-c"]
    found = {name: [sys.executable, "-m", "tfwire", *own] for name, own in COMMANDS.items()}
    if rival := shutil.which("xprof-rs", path=Path(sys.executable).parent):
        found[RIVAL] = [rival, "get_overview"]
    found["to Arrow"] = [*python, _arrow(None)]
    found["to Arrow, 1 thread"] = [*python, _arrow(1)]
    found["upb, parse only"] = [*python, _UPB]
    if has(peers, "xprof"):
        found["XProf's overview"] = [peers, "-c", _XPROF]
    if has(peers, "jax"):
        found["ProfileData, walk"] = [peers, "-c", _PROFILE_DATA]
    return found


def measure(commands: dict[str, list[str]], path: Path, turns: int) -> dict[str, Result]:
    runs = [{name: run(name, own, path) for name, own in commands.items()} for _ in range(turns)]
    if len(counts := {r.events for turn in runs for r in turn.values()} - {None}) != 1:
        sys.exit(f"the contenders saw different numbers of events: {counts}")
    return {name: min(turn[name] for turn in runs) for name in commands}


def report(results: dict[str, Result], tenth: dict[str, Result], size: int) -> None:
    print(f"{size / 1e6:.0f} MB, {results['summary'].events:,} events\n")
    print("| contender | seconds | peak MB |\n| --- | --- | --- |")
    for name, result in results.items():
        print(f"| {name} | {result.seconds:.2f} | {result.peak / 1e6:.0f} |")
    print("\n| ours | against | times as fast |\n| --- | --- | --- |")
    for ours, peer in PAIRS:
        if peer in results:
            ratio = results[peer].seconds / results[ours].seconds
            print(f"| {ours} | {peer} | {ratio:.2f} |")
    print(f"\nThe bound on memory is {5 * size / 1e6 + 150:.0f} MB, for all but a whole table.")
    for name, small in tenth.items():
        events, seconds = results[name].events / small.events, results[name].seconds / small.seconds
        print(f"{name}: {events:.1f} times the events take {seconds:.1f} times as long.")


def made(source: Path | str, folder: Path, size: int) -> Path:
    """A child's peak counts its parent's, so another process makes the file."""
    path, maker = folder / "host.xplane.pb", ROOT / "benches" / "profile_inputs.py"
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    subprocess.run([sys.executable, maker, source, path, str(size)], env=environment, check=True)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench profiles", description=__doc__)
    sample = ROOT / "samples" / "jax_slow_loader.xplane.pb.gz"
    parser.add_argument("profiles", type=Path, nargs="*", default=[sample], help="those to repeat")
    parser.add_argument("--megabytes", type=int, default=80)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--peers", default=sys.executable, help="the Python that has XProf and JAX")
    arguments = parser.parse_args()
    commands, size = contenders(arguments.peers), arguments.megabytes * 10**6
    ours = {name: commands[name] for name in ("summary", "to Arrow")}
    for source in arguments.profiles:
        print(f"\n## {source.name}\n")
        with tempfile.TemporaryDirectory() as scratch:
            whole = made(source, Path(scratch, "whole"), size)
            tenth = made(source, Path(scratch, "tenth"), size // 10)
            results = measure(commands, whole, arguments.turns)
            report(results, measure(ours, tenth, arguments.turns), whole.stat().st_size)
    print(f"\n## A program of {INSTRUCTIONS:,} instructions\n")
    with tempfile.TemporaryDirectory() as scratch:
        ours = {name: commands[name] for name in ("summary", "efficiency", "memory")}
        results = measure(ours, made("program", Path(scratch), INSTRUCTIONS), arguments.turns)
    for name, (seconds, peak, _) in results.items():
        share = seconds / results["summary"].seconds
        print(f"{name}: {seconds:.2f} s, {share:.2f} times `summary`'s, and {peak / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
