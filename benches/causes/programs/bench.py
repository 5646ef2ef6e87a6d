"""Command line and stopwatch shared by the benchmark programs."""

import argparse
import json
import time
from pathlib import Path

WARMUP = 3
STEPS = 14


def parse_args(*variants: str) -> tuple[str, str]:
    parser = argparse.ArgumentParser()
    parser.add_argument("variant", choices=variants)
    parser.add_argument("logdir")
    args = parser.parse_args()
    return args.variant, args.logdir


class Stopwatch:
    def __init__(self, logdir: str) -> None:
        self.path = Path(logdir, "timing.json")

    def start(self) -> None:
        self.began = time.perf_counter()

    def stop(self) -> None:
        self.elapsed = time.perf_counter() - self.began

    def save(self) -> None:
        step_ms = round(1000 * self.elapsed / STEPS, 2)
        self.path.write_text(json.dumps({"steps": STEPS, "step_ms": step_ms}))
