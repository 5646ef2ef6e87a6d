"""Runs the benchmarks, prints their ratios, and can rewrite the performance page."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PAGE, CHART = ROOT / "docs" / "performance.md", ROOT / "docs" / "images" / "speed.png"
MARKER = "<!-- Written by scripts/bench --write, from here to the end. -->"
# The work, our contender, the peer, the least ratio that is acceptable, and the aim.
TARGETS = [
    ("parse", "tfwire", "upb", 2, 4),
    ("parse + 3 fields", "tfwire", "upb", 1.5, 2.5),
    ("parse + walk", "tfwire", "upb", 2, 4),
    ("file to Arrow", "tfwire", "upb", 5, 10),
    ("file to Arrow", "tfwire, 2 threads", "upb", 8, 20),
    ("file to Arrow", "tfwire", "ptars", 3, 6),
    ("pure: parse + 3 fields", "tfwire", "pure protobuf", 4, 8),
    ("parse text", "tfwire", "text_format", 5, 20),
    ("parse JSON", "tfwire", "json_format", 5, 20),
    ("timeline", "tfwire", "timeline.py", 5, 20),
    ("import", "tfwire", "step_stats_pb2", 4, 10),
]
_NOTHING_SELECTED = 5
PURE = {"TFWIRE_BACKEND": "pure", "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}


class Result(NamedTuple):
    seconds: float
    peak: int | None


# By work, shape and scale, and then by contender.
Results = dict[tuple[str, str, int], dict[str, Result]]


def run_pytest(scratch: Path, environment: dict[str, str], selection: list[str]) -> list[Any]:
    output = scratch / "results.json"
    command = [sys.executable, "-m", "pytest", "benches", "-q", "-o", "pythonpath=tests benches"]
    command += [
        f"--basetemp={scratch / 'inputs'}",
        f"--benchmark-json={output}",
        "--benchmark-quiet",
    ]
    status = subprocess.run(
        [*command, *selection], cwd=ROOT, env=os.environ | environment
    ).returncode
    if status == _NOTHING_SELECTED:
        return []
    if status:
        sys.exit("a benchmark failed, or two contenders gave different answers")
    return list(json.loads(output.read_text() or "{}").get("benchmarks", []))


def against_prost(path: str) -> dict[str, Result]:
    command = ["cargo", "run", "--quiet", "--release", "--package", "tfwire-core"]
    output = subprocess.check_output([*command, "--example", "against_prost", path], cwd=ROOT)
    return {name: Result(seconds, None) for name, seconds in json.loads(output).items()}


def measure(settings: dict[str, str], selection: list[str]) -> Results:
    results: Results = {}
    for environment in ({"TFWIRE_BACKEND": "native"}, PURE):
        with tempfile.TemporaryDirectory(prefix="tfwire-bench-") as scratch:
            for benchmark in run_pytest(Path(scratch), environment | settings, selection):
                facts = benchmark["extra_info"]
                key, name = (facts["work"], facts["shape"], facts["scale"]), facts["contender"]
                result = (
                    Result(facts["seconds"], None)
                    if facts["seconds"]
                    else Result(benchmark["stats"]["min"], facts["peak"])
                )
                own = results.setdefault(key, {})
                own[name] = min(result, own.get(name, result))
                if (
                    key[0] == "parse"
                    and shutil.which("cargo")
                    and (rust := ("parse, in Rust", *key[1:])) not in results
                ):
                    results[rust] = against_prost(facts["path"])
    return results


def headline(results: Results) -> list[tuple[str, str, float, float, float]]:
    """Each target's title, peer, measured ratio, least ratio and aim, on the main shape at 1x."""
    rows = []
    for work, ours, peer, least, aim in TARGETS:
        own = next((own for key, own in results.items() if key[0] == work), {})
        if ours in own and peer in own:
            title = work + ours.removeprefix("tfwire")
            rows.append((title, peer, own[peer].seconds / own[ours].seconds, least, aim))
    return rows


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def cell(result: Result | None, ours: Result | None) -> str:
    if not result:
        return ""
    parts = [f"{result.seconds * 1000:,.{1 if result.seconds < 0.1 else 0}f} ms"]
    parts += [f"{result.peak / 1e6:,.0f} MB"] if result.peak else []
    if ours:
        ratio = result.seconds / ours.seconds
        parts.insert(0, f"**{ratio:.{2 if ratio < 2 else 1}f}×**")
    return ", ".join(parts)


def tables(results: Results) -> str:
    rows = [
        [title, peer, f"**{ratio:.1f}×**", f"{least}×", f"{aim}×"]
        for title, peer, ratio, least, aim in headline(results)
    ]
    text = "## Against the targets\n\n" + markdown(
        ["work", "against", "measured", "at least", "aim"], rows
    )
    text += "\n## Every result\n\nA ratio is that column's time over the first column's, "
    text += "so one under 1 is a loss for the first.\n"
    for work in dict.fromkeys(key[0] for key in results):
        own = {key: contenders for key, contenders in results.items() if key[0] == work}
        first, *others = dict.fromkeys(name for contenders in own.values() for name in contenders)
        rows = [
            [
                f"{shape}, {scale}×",
                cell(each.get(first), None),
                *(cell(each.get(name), each.get(first)) for name in others),
            ]
            for (_, shape, scale), each in own.items()
        ]
        text += f"\n### {work}\n\n" + markdown(["input", first, *others], rows)
    return text


def draw(results: Results) -> None:
    from matplotlib.figure import Figure

    bars = [(f"{title} / {peer}", ratio) for title, peer, ratio, _, _ in headline(results)]
    for (work, shape, scale), own in results.items():
        if work.startswith("file") and scale == 1 and shape != "transformer":
            bars.append((f"{work}, {shape} / upb", own["upb"].seconds / own["tfwire"].seconds))
    figure = Figure(figsize=(8.5, 0.27 * len(bars) + 0.8), layout="constrained")
    axes = figure.subplots()
    colors = ["#2f6db3" if ratio >= 1 else "#d1342f" for _, ratio in bars]
    drawn = axes.barh(
        [name for name, _ in bars], [ratio - 1 for _, ratio in bars], left=1, color=colors
    )
    axes.bar_label(drawn, [f"{ratio:.1f}×" for _, ratio in bars], padding=3)
    axes.set(
        xscale="log",
        xlabel="tfwire's speed over the peer's (1 is level)",
        ylim=(len(bars) - 0.4, -0.6),
    )
    axes.set_xlim(min(0.9, *(ratio for _, ratio in bars)), 1.5 * max(ratio for _, ratio in bars))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(CHART, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--trace", help="measure on this trace of your own, not on the samples")
    parser.add_argument("--quick", action="store_true", help="only the main shape, at 1x")
    parser.add_argument(
        "--write", action="store_true", help="rewrite docs/performance.md and its chart"
    )
    parser.add_argument("-k", metavar="EXPRESSION", help="pick benchmarks, as pytest does")
    arguments = parser.parse_args()
    if arguments.write and (arguments.trace or arguments.quick or arguments.k):
        parser.error("--write needs the whole suite")
    settings = {
        "TFWIRE_BENCH_TRACE": os.path.abspath(arguments.trace) if arguments.trace else "",
        "TFWIRE_BENCH_QUICK": "1" * arguments.quick,
        "TF_CPP_MIN_LOG_LEVEL": "3",
    }
    results = measure(settings, ["-k", arguments.k] if arguments.k else [])
    print(text := tables(results))
    if arguments.write:
        PAGE.write_text(f"{PAGE.read_text().partition(MARKER)[0]}{MARKER}\n\n{text}")
        draw(results)


if __name__ == "__main__":
    main()
