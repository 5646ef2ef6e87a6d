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


class Headline(NamedTuple):
    """A ratio for the top of the page. A shape of None is the main one."""

    title: str
    work: str
    peer: str
    ours: str = "tfwire"
    shape: str | None = None
    scale: int = 1


TWO, ARROW, YARDSTICK = "tfwire, 2 threads", "file to Arrow", "upb's parse"
HEADLINES = [
    *(Headline(work, work, "upb") for work in ("parse", "parse + 3 fields", "parse + walk")),
    Headline(ARROW, ARROW, "upb"),
    Headline(f"{ARROW}, 2 threads", ARROW, "upb", TWO),
    Headline(ARROW, ARROW, "ptars"),
    Headline("file to objects", "file to objects", "upb"),
    Headline("event file to objects", "file to objects", "TensorBoard", shape="event file"),
    Headline("parse, in Rust", "parse, in Rust", "prost", "tfwire-core"),
    *(
        Headline(f"2 threads, {shape}", ARROW, "tfwire", TWO, shape, scale)
        for shape, scale in (
            ("transformer", 10),
            ("tiny steps", 10),
            ("event file", 10),
            ("200 MB step", 1),
        )
    ),
    Headline("gzip to Arrow, 2 threads", ARROW, "zlib alone", TWO, "gzip", 10),
    *(
        Headline(f"tfwire {name}", f"tfwire {name}", YARDSTICK)
        for name in ("summary", "critical-path", "memory", "ingest")
    ),
    *(
        Headline(work, work, peer)
        for work, peer in (
            ("tfwire timeline", "timeline.py"),
            ("tfwire diff, in a dataset", "the runs' files"),
            ("deterministic bytes", "upb"),
            ("str", "upb"),
            ("to_json", "json_format"),
            ("parse text", "text_format"),
            ("parse JSON", "json_format"),
            ("compat: parse + 3 fields", "upb"),
            ("pure: parse + 3 fields", "pure protobuf"),
            ("import", "step_stats_pb2"),
        )
    ),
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
    command = [
        sys.executable,
        "-m",
        "pytest",
        "benches/test_speed.py",
        "-q",
        "-o",
        "pythonpath=tests benches",
    ]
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


def headline(results: Results) -> list[tuple[str, str, Result, Result]]:
    """Each headline's title and peer, with our result and the peer's."""
    rows = []
    for title, work, peer, ours, shape, scale in HEADLINES:
        keys = [(work, shape, scale)] if shape else [key for key in results if key[0] == work]
        own = results.get(keys[0], {}) if keys else {}
        if ours in own and peer in own:
            against = "1 thread" if peer == "tfwire" else peer
            rows.append((title, against, own[ours], own[peer]))
    return rows


def times(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 2 else 1}f}×"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def cell(result: Result | None, ours: Result | None) -> str:
    if not result:
        return ""
    parts = [f"{result.seconds * 1000:,.{1 if result.seconds < 0.1 else 0}f} ms"]
    parts += [f"{result.peak / 1e6:,.0f} MB"] if result.peak else []
    if ours:
        parts.insert(0, f"**{times(result.seconds / ours.seconds)}**")
    return ", ".join(parts)


def headlines(results: Results) -> str:
    rows = [
        [title, peer, cell(ours, None), cell(theirs, ours)]
        for title, peer, ours, theirs in headline(results)
    ]
    return markdown(["work", "against", "tfwire", "tfwire's speed, and the peer"], rows)


def every_result(results: Results) -> str:
    text = "A ratio is that column's time over the first column's.\n"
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

    bars = [
        (f"{title} / {peer}", theirs.seconds / ours.seconds)
        for title, peer, ours, theirs in headline(results)
    ]
    for (work, shape, scale), own in results.items():
        if work.startswith("file") and scale == 1 and shape != "transformer":
            bars.append((f"{work}, {shape} / upb", own["upb"].seconds / own["tfwire"].seconds))
    figure = Figure(figsize=(8.5, 0.27 * len(bars) + 0.8), layout="constrained")
    axes = figure.subplots()
    colors = ["#2f6db3" if ratio >= 1 else "#d1342f" for _, ratio in bars]
    drawn = axes.barh(
        [name for name, _ in bars], [ratio - 1 for _, ratio in bars], left=1, color=colors
    )
    axes.bar_label(drawn, [times(ratio) for _, ratio in bars], padding=3)
    axes.set(
        xscale="log",
        xlabel="tfwire's speed over the peer's (1 is level)",
        ylim=(len(bars) - 0.4, -0.6),
    )
    axes.set_xlim(0.45 * min(ratio for _, ratio in bars), 1.5 * max(ratio for _, ratio in bars))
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
    print(every_result(results), text := headlines(results), sep="\n")
    if arguments.write:
        PAGE.write_text(f"{PAGE.read_text().partition(MARKER)[0]}{MARKER}\n\n{text}")
        draw(results)


if __name__ == "__main__":
    main()
