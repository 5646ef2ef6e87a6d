import collections
import gzip
import io
import itertools
import json

import pytest
from support import files
from support.files import DIALECTS, google_steps
from support.made_up import EPOCH_US, GPU, node, stats
from support.running import cli

from tfwire import analysis
from tfwire.compat.timeline import Timeline

EXPECTED = json.loads((DIALECTS / "expected.json").read_text())


def by_phase(text):
    events = collections.defaultdict(list)
    for event in json.loads(text)["traceEvents"]:
        events[event["ph"]].append(
            event | {key: round(event[key] * 1000) for key in ("ts", "dur") if key in event}
        )
    return events


def timeline(source, **options):
    analysis.timeline(source, file := io.BytesIO(), **options)
    return by_phase(file.getvalue())


def assert_sound(events):
    lanes = collections.defaultdict(list)
    for event in events["X"]:
        lanes[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    for spans in lanes.values():
        assert min(spans)[0] >= 0
        assert all(first[1] <= second[0] for first, second in itertools.pairwise(sorted(spans)))
    assert len({start["id"] for start in events["s"]}) == len(events["s"])
    for start, finish in zip(events["s"], events["f"], strict=True):
        assert start["id"] == finish["id"] and start["ts"] <= finish["ts"]
    for end in (events["s"] + events["f"])[::23]:
        assert any(low <= end["ts"] <= high for low, high in lanes[end["pid"], end["tid"]])


@pytest.mark.parametrize("path", [files.RNN, files.CLUSTER], ids=["rnn", "cluster"])
def test_real_traces_keep_their_nanoseconds(path):
    events, devices = (
        timeline(path),
        [d for *_, message in google_steps(path) for d in message.dev_stats],
    )
    assert_sound(events)
    tracks = {event["pid"]: event["args"]["name"] for event in events["M"]}
    assert sorted(tracks.values()) == sorted({device.device for device in devices})
    expected = sorted(
        (
            r.all_start_nanos or r.all_start_micros * 1000,
            r.all_end_rel_nanos or r.all_end_rel_micros * 1000,
            d.device,
        )
        for d in devices
        for r in d.node_stats
    )
    origin = expected[0][0] // 1000 * 1000
    assert sorted((origin + e["ts"], e["dur"], tracks[e["pid"]]) for e in events["X"]) == expected
    crossings = sum(
        start["pid"] != finish["pid"]
        for start, finish in zip(events["s"], events["f"], strict=True)
    )
    assert crossings >= 80 if path == files.CLUSTER else len(events["s"]) > 3000


@pytest.mark.filterwarnings("ignore:.*another clock")
@pytest.mark.parametrize("name", EXPECTED)
def test_each_kernel_is_drawn_once(name):
    events = timeline(DIALECTS / name)
    assert_sound(events)
    assert sorted(e["dur"] for e in events["X"]) == sorted(
        r["duration_ns"] for r in EXPECTED[name]["rows"] if not r["duplicate"]
    )
    assert max(event["ts"] for event in events["X"]) < 10_000_000


def test_workers_that_overlap_and_start_earlier():
    events = timeline(
        [stats(node("a", 50, 100)), stats(node("b", 0, 100), node("c", 120, 5, ["b"]))]
    )
    assert_sound(events)
    assert [(e["args"]["name"], e["ts"]) for e in events["X"]] == [
        ("a", 50_000),
        ("b", 0),
        ("c", 120_000),
    ]
    assert [(e["ts"]) for e in events["s"] + events["f"]] == [99_999, 120_000]


def test_the_command(tmp_path):
    cli("timeline", files.CONVNET, "--step", "10", "-o", tmp_path / "t.json.gz")
    events = by_phase(gzip.decompress((tmp_path / "t.json.gz").read_bytes()))
    assert (len(events["X"]), max(event["args"]["bytes"] for event in events["C"])) == (
        619,
        56_945_984,
    )
    events = by_phase(
        cli(
            "timeline",
            files.CLUSTER,
            "--device",
            "ps",
            "--node",
            "kernel_0",
            "--no-dataflow",
            "--no-memory",
            "-o",
            "-",
        ).out
    )
    assert set(events) == {"M", "X"} and all(
        "kernel_0" in event["args"]["name"] for event in events["X"]
    )


@pytest.mark.parametrize(
    ("op_time", "expected"), [("schedule", (0, 4)), ("gpu", (10, 40)), ("all", (0, 50))]
)
def test_tensorflows_arguments(op_time, expected):
    memory = [
        {
            "allocator_name": "bfc",
            "allocation_records": [{"alloc_micros": EPOCH_US, "alloc_bytes": 8}],
        }
    ]
    kernels = [node("a:Op", 10, 5, timeline_label=""), node("a:Op", 30, 20, timeline_label="")]
    step = stats(
        node("a", 0, 4, ["x"], memory=memory),
        device=GPU,
        others={"/device:GPU:0/stream:all": kernels},
    )
    before = step.SerializeToString()
    events = by_phase(Timeline(step).generate_chrome_trace_format(op_time=op_time))
    (op,) = (event for event in events["X"] if "input0" in event["args"])
    assert (op["ts"] // 1000 - EPOCH_US, op["dur"] // 1000, op["name"], op["args"]["input0"]) == (
        *expected,
        "Op",
        "x",
    )
    assert events["s"] and not events["C"]
    events = by_phase(Timeline(step).generate_chrome_trace_format(False, True, op_time))
    assert events["C"] and not events["s"]
    assert step.SerializeToString() == before
    assert list(by_phase(Timeline(stats()).generate_chrome_trace_format())) == ["M"]
