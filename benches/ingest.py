"""Times `tfwire ingest`, start-up included, against upb merely parsing the same records (P).

    python benches/ingest.py [TRACE] [--megabytes 420] [--turns 5]

The trace, an uncompressed TFRecord of StepStats, is repeated to the size. The two take turns.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.dataset

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from support import files  # noqa: E402
from support.google import StepStats  # noqa: E402


def parse(payloads: list[bytes]) -> float:
    started = time.perf_counter()
    for payload in payloads:
        StepStats.FromString(payload)
    return time.perf_counter() - started


def ingest(trace: Path, output: Path) -> tuple[float, float]:
    """The seconds of wall time, and of CPU time."""
    shutil.rmtree(output, ignore_errors=True)
    command = [sys.executable, "-m", "tfwire", "ingest", trace, "-o", output, "--strict"]
    started, before = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started, sum(os.times()[2:4]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    sample = files.SAMPLES / "transformer.steps.tfrecord.zst"
    parser.add_argument("trace", nargs="?", type=Path, default=sample)
    parser.add_argument("--megabytes", type=int, default=420)
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    data = files.plain(arguments.trace)
    copies, payloads = max(round(arguments.megabytes * 1e6 / len(data)), 1), files.payloads(data)
    steps = map(StepStats.FromString, payloads)
    rows = copies * sum(len(device.node_stats) for step in steps for device in step.dev_stats)
    with tempfile.TemporaryDirectory() as folder:
        trace, output = Path(folder, "trace.tfrecord"), Path(folder, "dataset")
        with trace.open("wb") as file:
            file.writelines([data] * copies)
            os.fsync(file.fileno())
        turns = [(parse(payloads * copies), *ingest(trace, output)) for _ in range(arguments.turns)]
        assert pyarrow.dataset.dataset(output / "nodes").count_rows() == rows
        stored = sum(path.stat().st_size for path in output.glob("*/*"))
    parsing, wall, cpu = map(statistics.median, zip(*turns, strict=True))
    ratios = sorted(turn[0] / turn[1] for turn in turns)
    print(f"{copies * len(data) / 1e6:.0f} MB to {stored / 1e6:.1f} MB of Parquet, {rows:,} rows")
    print(f"P {parsing:.2f} s, ingest {wall:.2f} s ({cpu:.2f} s of CPU)")
    print(f"{statistics.median(ratios):.2f} x P, from {ratios[0]:.2f} to {ratios[-1]:.2f}")


if __name__ == "__main__":
    main()
