"""Against TensorFlow and TensorBoard themselves. `scripts/test --interop` installs them."""

import importlib
import json
import os
from collections import Counter
from itertools import islice

import pytest
from google.protobuf import descriptor_pb2
from support import files, timelines
from support.files import SMALL, google_steps
from support.google import DESCRIPTOR_SET, outline
from support.manual import examples, run_example

import tfwire
from tfwire import compat

pytestmark = [pytest.mark.interop, pytest.mark.one_backend]
ON_A_CPU = [files.CONVNET, files.CLUSTER, files.RNN]
ON_A_GPU = [files.DIALECTS / f"{name}.pbtxt" for name in ("op_in_name", "broken_gpu_clock")]
MODULES = [
    "framework.step_stats",
    "framework.graph_transfer_info",
    "protobuf.config",
    "protobuf.device_properties",
    "protobuf.rewriter_config",
    "util.event",
]


@pytest.fixture(scope="module")
def tf():
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    return pytest.importorskip("tensorflow", reason="TensorFlow is not installed: pass --interop")


@pytest.mark.parametrize("code", list(examples(needs_tensorflow=True)))
def test_the_manuals_examples_run(tf, code, tmp_path, monkeypatch):
    run_example(code, tmp_path, monkeypatch)


def test_the_schema_is_tensorflows(tf):
    modules = [importlib.import_module(f"tensorflow.core.{name}_pb2") for name in MODULES]
    found = [module.DESCRIPTOR for module in modules]
    for file in found:
        found += [dependency for dependency in file.dependencies if dependency not in found]
    protos = [descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb) for file in found]
    assert outline(DESCRIPTOR_SET.file) == outline(protos)
    for module in modules[:-1]:
        stand_in = getattr(compat, module.__name__.rpartition(".")[2])
        assert all(hasattr(stand_in, name) for name in module.DESCRIPTOR.message_types_by_name)


@pytest.mark.parametrize(("suffix", "compression"), [("", ""), (".gz", "GZIP"), (".zlib", "ZLIB")])
def test_tensorflow_reads_our_tfrecords(tf, suffix, compression, tmp_path):
    with tfwire.Writer(path := tmp_path / f"a.tfrecord{suffix}") as writer:
        for _ in range(3):
            writer.write(tfwire.StepStats.FromString(SMALL))
    assert list(tf.data.TFRecordDataset(str(path), compression).as_numpy_iterator()) == [SMALL] * 3


def test_tensorboard_opens_our_event_files(tf, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.compat.proto.step_stats_pb2 import StepStats

    with tfwire.Writer(tmp_path) as writer:
        writer.write(StepStats.FromString(SMALL), step=3)
        writer.write(tf.compat.v1.RunMetadata.FromString(files.field(1, SMALL)), step=4, tag="last")
    events = EventAccumulator(str(tmp_path)).Reload()
    assert events.Tags()["run_metadata"] == ["step_3", "last"]
    assert [
        events.RunMetadata(tag).step_stats.SerializeToString() for tag in ("step_3", "last")
    ] == [SMALL] * 2


@pytest.mark.parametrize("op_time", ["schedule", "gpu", "all"])
@pytest.mark.parametrize(
    "path",
    [files.CONVNET, files.CLUSTER, files.DIALECTS / "op_in_name.pbtxt"],
    ids=["convnet", "cluster", "gpu"],
)
def test_tensorflows_timeline_runs_on_our_objects(tf, path, op_time):
    from tensorflow.core.framework import step_stats_pb2
    from tensorflow.python.client import timeline

    data = (
        next(tfwire.read(path)).stats.SerializeToString()
        if path.suffix == ".pbtxt"
        else google_steps(path)[0][3].SerializeToString()
    )
    messages = [
        module.StepStats.FromString(data) for module in (step_stats_pb2, compat.step_stats_pb2)
    ]
    theirs, ours = (
        timeline.Timeline(each).generate_chrome_trace_format(True, True, op_time)
        for each in messages
    )
    assert ours == theirs
    assert messages[1].SerializeToString() == messages[0].SerializeToString()


@pytest.mark.parametrize("op_time", ["schedule", "gpu", "all"])
def test_op_time_means_what_it_does_in_tensorflow(tf, op_time):
    from tensorflow.core.framework import step_stats_pb2
    from tensorflow.python.client import timeline

    data = next(tfwire.read(files.DIALECTS / "only_stream_all.pbtxt")).stats.SerializeToString()

    def slices(module):
        trace = module.Timeline(
            step_stats_pb2.StepStats.FromString(data)
        ).generate_chrome_trace_format(op_time=op_time)
        events = [
            e for e in json.loads(trace)["traceEvents"] if e["ph"] == "X" and "input0" in e["args"]
        ]
        return sorted((e["args"]["name"], e["name"], e["dur"]) for e in events)

    assert slices(compat.timeline) == slices(timeline) != []


def recorded(tf, path):
    """Fresh copies of some steps, since timeline.py alters them."""
    from tensorflow.core.framework.step_stats_pb2 import StepStats

    return [StepStats.FromString(s.stats.SerializeToString()) for s in islice(tfwire.read(path), 3)]


def events_of(text, *phases):
    return [event for event in json.loads(text)["traceEvents"] if event["ph"] in phases]


def bag(events, *ignored):
    kept = ({key: value for key, value in each.items() if key not in ignored} for each in events)
    return Counter(json.dumps(each, sort_keys=True) for each in kept)


@pytest.mark.parametrize("path", [*ON_A_CPU, *ON_A_GPU], ids=lambda path: path.name)
def test_our_timeline_has_tensorflows_values(tf, path):
    from tensorflow.python.client import timeline

    step = recorded(tf, path)[0]
    ours, theirs = (m.Timeline(step).analyze_step_stats() for m in (compat.timeline, timeline))
    assert ours.allocator_maximums == theirs.allocator_maximums
    ours, theirs = (each.chrome_trace.format_to_string(pretty=True) for each in (ours, theirs))
    # Of a GPU's rows, more are named here.
    ignored = ("tid",) if path in ON_A_CPU else ("tid", "name", "args")
    assert events_of(ours, "M") == events_of(theirs, "M")
    assert bag(events_of(ours, "X"), *ignored) == bag(events_of(theirs, "X"), *ignored)
    assert bag(events_of(theirs, "X", "M"), "tid") == bag(timelines.events_of(step), "tid")
    if path == files.CONVNET:
        shapes = (
            {
                (e["ph"], e["cat"], type(e["ts"]), *e.get("args", ()))
                for e in events_of(text, *"stC")
            }
            for text in (ours, theirs)
        )
        assert next(shapes) == next(shapes)


@pytest.mark.parametrize("path", ON_A_CPU, ids=lambda path: path.name)
@pytest.mark.parametrize("is_ours", [False, True])
def test_merged_timelines_read_as_their_traces(tf, path, is_ours):
    from tensorflow.python.client import timeline

    steps, module = recorded(tf, path), compat.timeline if is_ours else timeline
    first, *later = (module.Timeline(s).generate_chrome_trace_format(True, True) for s in steps)
    merged = json.loads(first)["traceEvents"] + [e for t in later for e in events_of(t, *"XstC")]
    columns = ["record", "device", "node_name", "op", "kind"]
    ours, theirs = (
        bag(tfwire.scan(source, columns=columns).to_arrow().to_pylist())
        for source in (timelines.document(merged), steps)
    )
    assert ours == theirs


def test_builders_have_googles_constants(tf):
    for name in MODULES[:-1]:
        module = importlib.import_module(f"tensorflow.core.{name}_pb2")
        stand_in = getattr(compat, module.__name__.rpartition(".")[2])
        for message in module.DESCRIPTOR.message_types_by_name.values():
            for constant in (f"{field.name.upper()}_FIELD_NUMBER" for field in message.fields):
                ours, theirs = (getattr(each, message.name) for each in (stand_in, module))
                assert getattr(ours, constant) == getattr(theirs, constant)


def test_a_trace_that_is_recorded_now(tf, tmp_path):
    v1 = tf.compat.v1
    with (
        tf.Graph().as_default(),
        v1.Session() as session,
        v1.summary.FileWriter(tmp_path) as writer,
    ):
        x = v1.placeholder(tf.float32, [1, 1])
        metadata, options = v1.RunMetadata(), v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE)
        session.run(tf.matmul(x, x, name="square"), {x: [[2]]}, options, metadata)
        writer.add_run_metadata(metadata, "tag", 5)
    (step,) = tfwire.read(tmp_path)
    assert (step.step, step.tag, step.stats.SerializeToString()) == (
        5,
        "tag",
        metadata.step_stats.SerializeToString(),
    )
