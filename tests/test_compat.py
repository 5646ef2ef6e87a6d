"""What scripts that were written for TensorFlow count on."""

import json
import pickle

import pytest
from google.protobuf import message
from support.google import StepStats
from support.made_up import EPOCH_US, node, stats

import tfwire
from tfwire.compat import step_stats_pb2, timeline


@pytest.mark.parametrize("method", ["FromString", "ParseFromString", "MergeFromString"])
def test_googles_error_catches_ours(method):
    with pytest.raises(message.DecodeError, match="not a valid StepStats") as caught:
        getattr(step_stats_pb2.StepStats(), method)(b"\n\x05")
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert isinstance(error, tfwire.DecodeError) and isinstance(error, message.DecodeError)
        assert error.offset == 0


def test_field_numbers():
    assert step_stats_pb2.NodeExecStats.TIMELINE_LABEL_FIELD_NUMBER == 8


def test_googles_messages_take_ours_only_as_bytes():
    with pytest.raises(TypeError):
        StepStats().CopyFrom(step_stats_pb2.StepStats())


def output(size):
    buffer = {"requested_bytes": size, "allocator_name": "cpu"}
    return [{"tensor_description": {"allocation_description": buffer}}]


def step(at):
    return stats(
        node("_SOURCE", at, op="NoOp"),
        node("a", at + 2, 5, output=output(100)),
        node("b", at + 10, 5, ["a"], output=output(30)),
        node("c", at + 20, 5, ["b"], output=output(7)),
    )


def test_the_common_filter_and_merger():
    texts = [timeline.Timeline(step(at)).generate_chrome_trace_format() for at in (0, 100)]
    merged, later = (json.loads(text)["traceEvents"] for text in texts)
    merged += [event for event in later if "ts" in event]
    starts = [event["ts"] - EPOCH_US for event in merged if event.get("cat") == "Op"]
    assert starts == [0, 2, 10, 20, 100, 102, 110, 120]
    steps = tfwire.read(json.dumps({"traceEvents": merged}).encode())
    assert [len(each.stats.dev_stats[0].node_stats) for each in steps] == [4, 4]


def test_analyze_step_stats():
    drawer = timeline.Timeline(step(0))
    trace, maximums = drawer.analyze_step_stats()
    assert maximums == {"cpu": (EPOCH_US + 10, 130, {"a", "b"})}
    assert json.loads(trace.format_to_string(pretty=True)) == json.loads(trace.format_to_string())
    assert drawer.analyze_step_stats(show_memory=False).allocator_maximums == {}
