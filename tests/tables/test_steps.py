"""Which step is which: numbers, runs, series and the `steps` table."""

import json
import statistics
from itertools import pairwise
from pathlib import Path

import pytest
from google.protobuf import json_format
from support.files import COMPRESSORS, google_steps, shared, tfrecord, trace_event
from support.google import Event, RunMetadata
from support.made_up import EPOCH_US, node, numbered, stats
from support.running import cli, cli_json

import tfwire
from tfwire import analysis


def numbers(source):
    """As `read`, `nodes` and `steps` give them, which must agree."""
    found = [step.step for step in tfwire.read(source)]
    for table in ("nodes", "steps"):
        assert tfwire.scan(source, table).to_arrow()["step"].to_pylist() == found
    return found


def test_a_number_in_the_tag():
    expected = {
        "step099": 99,
        "step_499": 499,
        "Step 12": 12,
        "train/global_step-7": 7,
        "iteration=30": 30,
        "iter5": 5,
        "epoch_3": 3,
        "batch: 8": 8,
        "epoch_2_step_40": 40,
        "resnet50": 0,
        "writer_3": 0,
        "step" + "9" * 30: 0,
    }
    events = [trace_event(numbered(0), 0, tag) for tag in expected]
    assert numbers(tfrecord(*events)) == list(expected.values())
    assert numbers(tfrecord(trace_event(numbered(0), 6, "step99"))) == [6]


ONE, JSON = numbered(0).SerializeToString(), json_format.MessageToJson(numbered(0), indent=None)


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("run_metadata_40.pb", ONE, [40]),
        ("trace-007.pb.gz", COMPRESSORS["gzip"](ONE), [7]),
        ("meta_12", str(numbered(0)).encode(), [12]),
        ("step_5.json", JSON.encode(), [5]),
        ("step_5.tfrecord", tfrecord(ONE), [5]),
        ("shard-5.tfrecord", tfrecord(ONE, ONE), [0, 1]),
        ("shard-5.json", f"[{JSON}, {JSON}]".encode(), [0, 1]),
        ("shard-5.jsonl", f"{JSON}\n{JSON}\n".encode(), [0, 1]),
        ("resnet50.pb", ONE, [0]),
        ("run_3/trace.pb", ONE, [0]),
        ("events.out.tfevents.1.worker-3", tfrecord(trace_event(ONE)), [0]),
    ],
)
def test_a_number_in_the_name_of_a_file_of_one_step(name, data, expected, write):
    assert numbers(write(name, data)) == expected


def test_the_steps_table(write, tmp_path):
    late = stats(
        node("a", 10, 5), node("b", 12, 30), others={"/gpu:0/stream:1": [node("k", -EPOCH_US + 9)]}
    )
    events = Event(), trace_event(late, 0, "step4"), trace_event(stats(), 9, "empty")
    path = write("logs/train/events.out.tfevents.1.h", tfrecord(*events))
    other = write("logs/a_3.pb", ONE)
    assert [
        tuple(row.values())[:10]
        for row in tfwire.scan(tmp_path / "logs", "steps").to_arrow().to_pylist()
    ] == [
        (str(other), 0, 3, None, ".", None, EPOCH_US * 1000, 1000, 1, "file name"),
        (str(path), 1, 4, "step4", "train", 1.5, (EPOCH_US + 10) * 1000, 32_000, 3, "tag"),
        (str(path), 2, 9, "empty", "train", 10.5, None, None, 0, "event"),
    ]
    assert [step.run for step in tfwire.read(tmp_path / "logs")] == [".", "train", "train"]


def test_the_traces_of_one_event_are_one_step():
    traces = [
        RunMetadata(step_stats=stats(node("a", start, 5))).SerializeToString() for start in (0, 20)
    ]
    values = [{"tag": "t", "tensor": {"string_val": [trace]}} for trace in traces]
    (row,) = (
        tfwire.scan(tfrecord(Event(step=1, summary={"value": values})), "steps")
        .to_arrow()
        .to_pylist()
    )
    assert (row["rows"], row["wall_ns"]) == (2, 25_000)


def series(tag, length, count, every=1, offset=0):
    """A step takes `length` microseconds, and begins each 1000."""
    return [
        trace_event(stats(node("a", offset + 1000 * n, length)), n, f"{tag}{n}")
        for n in range(every, every * (count + 1), every)
    ]


def test_series_and_runs_are_never_pooled(write, tmp_path):
    write(
        "a/events.out.tfevents.1.h",
        tfrecord(*series("train", 400, 6), *series("eval_", 50, 9, 1, 500)),
    )
    write("b/events.out.tfevents.1.h", tfrecord(*series("train", 700, 3, every=10)))
    expected = [("a", "train", 6, 400_000), ("b", "train", 3, 700_000), ("a", "eval_", 9, 50_000)]
    result = analysis.summary(tmp_path)
    assert [(s.run, s.tag, s.steps, s.step_ns.median) for s in result.series] == expected
    assert {each.period_ns for each in result.series} == {analysis.Period(10**6, 10**6)}
    assert (result.steps, result.straggler_count, result.step_ns.mean) == (18, 0, 400_000)
    assert [
        line.split()[:5] for line in cli("summary", tmp_path).out.splitlines() if "eval_" in line
    ] == [["a", "eval_", "9", "50.0", "us"]]
    apart = analysis.summary([tmp_path / "a", tmp_path / "b"], tag="train")
    assert [Path(each.run) for each in apart.series] == [tmp_path / "a", tmp_path / "b"]
    assert cli_json("summary", tmp_path, "--run", "a", "--tag", "ev*_")["steps"] == 9
    assert cli_json("critical-path", tmp_path, "--run", "b")["step_ns"] == 700_000
    assert "no row matches" in cli("summary", tmp_path, "--run", "c", status=2).err


def test_a_straggler_is_judged_in_its_series_and_told_apart():
    slow = trace_event(stats(node("a", 7500, 200)), 7, "eval_7")
    result = analysis.summary(
        tfrecord(*series("train", 400, 7), *series("eval_", 50, 6, 1, 500), slow)
    )
    assert [(each.label, each.causes[0].usual_ns) for each in result.stragglers] == [
        ("7 (eval_7)", 50_000)
    ]


def test_recorded_runs():
    path = shared("inputs", "step_only_in_tag.tfevents")
    (straggler,) = cli_json("summary", path)["stragglers"]
    assert (straggler["step"], straggler["causes"][0]["name"]) == (499, "dense")
    assert cli_json("summary", path, "--step", 499)["rows"] == 4

    result = analysis.summary(shared("runs", "train_and_eval.tfevents.gz"))
    assert sorted(each.steps for each in result.series) == [24, 48] and result.straggler_count < 12

    path = shared("runs", "gap_100ms.tfevents.gz")
    starts = [
        min(row.all_start_nanos for device in step.dev_stats for row in device.node_stats)
        for *_, step in google_steps(path)
    ]
    period = analysis.summary(path).period_ns
    assert period.median == statistics.median(b - a for a, b in pairwise(starts))
    assert round(period.median / 1e6) == 131


@pytest.mark.parametrize(
    "times",
    [
        {"all_end_rel_micros": -1669},
        {"all_end_rel_micros": (1 << 63) - 1},
        {"all_start_nanos": (1 << 63) - 1, "all_end_rel_nanos": 5},
        {"all_start_nanos": 1 - (1 << 63), "all_end_rel_nanos": 5},
        {"all_start_nanos": EPOCH_US * 1000, "all_end_rel_nanos": (1 << 63) - 1},
    ],
)
def test_rows_with_impossible_times_are_left_out(times, write, tmp_path):
    path = write("trace", tfrecord(stats(node("a", 0, 10), node("bad", 1, 1, **times))))
    result = cli("summary", path, "--json")
    found = json.loads(result.out)
    assert result.err.count("\n") == 1 and "1 rows are left out" in result.err
    assert (found["step_ns"]["max"], found["time_ns"], found["devices"][0]["share"]) == (
        10_000,
        {"op": 10_000},
        1,
    )
    result = cli("timeline", path, "-o", "-")
    assert "left out" in result.err
    assert [e["dur"] for e in json.loads(result.out)["traceEvents"] if e["ph"] == "X"] == [10]
    assert len(cli_json("critical-path", path)["path"]) == 1
    assert tfwire.scan(path).to_arrow().num_rows == 2


def test_total_allocation_is_no_peak():
    result = analysis.memory(shared("inputs", "memory_total_missing.pbtxt"))
    assert (result.allocators, result.allocated_bytes) == ([], 25_769_803_776)
    assert "unknown" in result.note and "no peak" in result.note
