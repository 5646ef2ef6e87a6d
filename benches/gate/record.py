"""Records like runs and planted regressions with TensorFlow, while the machine's load varies.

    python benches/gate/record.py OUT --seed 1

A trial is three runs of one model, each in a new session and under a load of its own: `before`,
`like` and `planted`. OUT/trials.json has the truth, for score.py.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import random
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import tensorflow as tf
from models import MODELS, STALL_EVERY, Variant, training_step, v1, work
from tensorflow.core.util.event_pb2 import Event

CORES = 2
CONFIG = v1.ConfigProto(inter_op_parallelism_threads=CORES, intra_op_parallelism_threads=1)
TRACED = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE)
# What a regression adds, as a share of the earlier run's median time from step to step.
SHARES = (0.2, 0.2, 0.3, 0.5, 1.0)
KINDS = (
    "added op",
    "added block",
    "slower op",
    "slower op, renamed",
    "slower wait, renamed",
    "stalls",
    "slow input",
    "between steps",
    "everything",
)
LIKE_KINDS = ("same", "renamed", "same", "cold start")


class Plan(NamedTuple):
    """How a run is recorded. Every `stride`th step is traced, and its times go `scale` times."""

    variant: Variant
    steps: int
    stride: int
    warm_up: int = 2
    pause_s: float = 0
    scale: int = 1


@contextmanager
def load(rng: random.Random) -> Iterator[None]:
    """Up to a rival thread for each core, each either steady or busy in bursts."""
    done, block = threading.Event(), bytes(8 << 20)

    def rival(own: random.Random) -> None:
        longest_rest = own.choice((0, 0.1))
        while not done.wait(own.uniform(0, longest_rest)):
            until = time.monotonic() + own.uniform(0.02, 0.15)
            while time.monotonic() < until and not done.is_set():
                hashlib.md5(block)  # Releases the GIL.

    rivals = [
        threading.Thread(target=rival, args=[random.Random(rng.random())])
        for _ in range(rng.randint(0, CORES))
    ]
    for thread in rivals:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in rivals:
            thread.join()


def seconds_per_element() -> float:
    """What `models.work` costs at best."""
    elements, times = 100_000, []
    with tf.Graph().as_default(), v1.Session(config=CONFIG) as session:
        result = work(tf.random.uniform([]), elements, 1, "probe")
        session.run(v1.global_variables_initializer())
        for _ in range(30):
            metadata = v1.RunMetadata()
            session.run(result, options=TRACED, run_metadata=metadata)
            times.append(max(row.all_end_rel_nanos for row in _rows(metadata)))
    return min(times) / 1e9 / elements


def _rows(metadata: Any) -> list[Any]:
    return [row for device in metadata.step_stats.dev_stats for row in device.node_stats]


def _slow_clock(traces: list[Any], scale: int) -> None:
    """No machine can be told to run at a third of its speed, so its clock is stretched."""
    rows = [row for metadata in traces for row in _rows(metadata)]
    origin = min(row.all_start_nanos for row in rows)
    for row in rows:
        row.all_start_nanos = origin + (row.all_start_nanos - origin) * scale
        row.all_end_rel_nanos *= scale


def record(path: Path, model: str, plan: Plan, rng: random.Random) -> float:
    """Writes an event file, and gives the median seconds from step to step."""
    traces, times = {}, []
    with tf.Graph().as_default(), v1.Session(config=CONFIG) as session:
        train = training_step(model, plan.variant)
        session.run(v1.global_variables_initializer())
        for _ in range(plan.warm_up):
            session.run(train)
        with load(rng):
            for step in range(plan.steps * plan.stride):
                began = time.perf_counter()
                if step % plan.stride:
                    session.run(train)
                else:
                    traces[step] = v1.RunMetadata()
                    session.run(train, options=TRACED, run_metadata=traces[step])
                if plan.pause_s:
                    time.sleep(plan.pause_s)
                times.append(time.perf_counter() - began)
    if plan.scale != 1:
        _slow_clock(list(traces.values()), plan.scale)
    with tf.io.TFRecordWriter(str(path), "GZIP") as writer:
        for step, metadata in traces.items():
            tagged = {"tag": f"train{step}", "run_metadata": metadata.SerializeToString()}
            writer.write(Event(step=step, tagged_run_metadata=tagged).SerializeToString())
    return statistics.median(times)


def plant(kind: str, plan: Plan, cost_s: float, element_s: float) -> tuple[Plan, str]:
    """The plan with a regression of `cost_s` a step, and how the name of its cause starts."""
    base, elements = plan.variant, round(cost_s / element_s)
    heavier = {"hash_elements": base.hash_elements + elements}
    if kind == "between steps":
        return plan._replace(pause_s=cost_s), "(between steps)"
    if kind == "everything":
        return plan._replace(scale=3), "(everything)"
    changes, cause = {
        "added op": ({"extra_elements": elements}, "extra/norm"),
        "added block": ({"extra_elements": elements, "extra_ops": 30}, "extra/"),
        "slower op": (heavier, "encoder/hash"),
        "slower op, renamed": (heavier | {"scope": "backbone"}, "backbone/hash"),
        "slower wait, renamed": (
            {"lookup_s": base.lookup_s + cost_s, "scope": "backbone"},
            "backbone/lookup",
        ),
        "stalls": ({"stall_s": cost_s * STALL_EVERY}, "IteratorGetNext"),
        "slow input": ({"load_s": cost_s}, "IteratorGetNext"),
    }[kind]
    return plan._replace(variant=replace(base, **changes)), cause


def trial(out: Path, index: int, rng: random.Random, element_s: float) -> dict[str, Any]:
    """The numbers of models, kinds and like kinds share no factor, so all combinations come up."""
    model, kind = list(MODELS)[index % len(MODELS)], KINDS[index % len(KINDS)]
    like_kind, share = LIKE_KINDS[index % len(LIKE_KINDS)], rng.choice(SHARES)
    steps, stride = rng.choice(((10, 1), (16, 1), (24, 1), (24, 1), (12, 3)))
    plan = Plan(Variant(), steps, stride)
    like = {
        "same": plan,
        "renamed": plan._replace(variant=Variant(scope="backbone")),
        "cold start": plan._replace(warm_up=0),
    }[like_kind]
    files = {role: f"{index:03}_{role}.tfevents.gz" for role in ("before", "like", "planted")}
    period_s = record(out / files["before"], model, plan, rng)
    record(out / files["like"], model, like, rng)
    planted, cause = plant(kind, plan, share * period_s, element_s)
    record(out / files["planted"], model, planted, rng)
    facts = {"model": model, "steps": steps, "stride": stride, "like_kind": like_kind}
    return files | facts | {"kind": kind, "share": share, "cause": cause}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--trials", type=int, default=54)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    if hasattr(os, "sched_setaffinity"):
        # On a larger machine the rivals would find cores of their own.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    v1.disable_control_flow_v2()
    v1.logging.set_verbosity(v1.logging.ERROR)
    rng, element_s, trials = random.Random(arguments.seed), seconds_per_element(), []
    for index in range(arguments.trials):
        trials.append(trial(arguments.out, index, rng, element_s))
        (arguments.out / "trials.json").write_text(json.dumps(trials, indent=1))


if __name__ == "__main__":
    main()
