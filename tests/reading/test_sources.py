import gzip
import io
import os
import pickle
import threading

import pytest
from google.protobuf import json_format
from support import files
from support.files import (
    COMPRESSORS,
    SMALL,
    TRACES,
    VERSION_EVENT,
    delimited,
    field,
    google_steps,
    scalar_event,
    shared,
    tfrecord,
    trace_event,
)
from support.google import Event, RunMetadata, StepStats, assert_same
from support.made_up import numbered, numbers, stats
from support.running import on_linux, salvage

import tfwire

STEPS = [numbered(index) for index in range(3)]
WRAPPED = [RunMetadata(step_stats=each) for each in STEPS]
LAYOUTS = {
    "tfrecord": tfrecord(*STEPS),
    "tfrecord of RunMetadata": tfrecord(*WRAPPED),
    "tfrecord of both": tfrecord(STEPS[0], WRAPPED[1], STEPS[2]),
    "delimited": delimited(*STEPS),
    "delimited of RunMetadata": delimited(*WRAPPED),
    "events": tfrecord(VERSION_EVENT, *map(trace_event, STEPS)),
    "events without a version": tfrecord(*map(trace_event, STEPS)),
    "text": "".join(map(str, WRAPPED)).encode(),
    "JSON lines": "".join(json_format.MessageToJson(s, indent=None) + "\n" for s in STEPS).encode(),
}
SHIPPED = [files.CONVNET, files.RNN, files.CLUSTER, *sorted(TRACES.glob("small.steps.*"))]
SHARED = ["transformer.steps.tfrecord", "before.steps.tfrecord", "after.steps.tfrecord", "convnet"]
SHARED += [
    "cluster.steps.delimited",
    "rnn.run_metadata.pb",
    "small.step_stats.pb",
    "pytorch",
    "tensorboardx",
]
SHARED += ["tf2_trace_export", "tf2_eager.run_metadata.pb", "../public/gpu_2017_run_meta"]


@pytest.mark.parametrize("path", SHIPPED + SHARED, ids=lambda path: os.path.basename(path))
def test_real_traces_read_as_in_googles_runtime(path):
    path = shared("traces", path) if isinstance(path, str) else path
    for step, (*place, theirs) in zip(tfwire.read(path), google_steps(path), strict=True):
        # PyTorch gives its one event no step, and the tag `step1`.
        place[1] = 1 if place[2] == "step1" else place[1]
        assert [step.record, step.step, step.tag] == place
        assert type(theirs).FromString(step.stats.SerializeToString()) == theirs
        # The steps of a run are alike, and reading each field of each is slow.
        if step.record < 3:
            assert_same(step.stats, theirs)


def test_the_graphs_in_a_real_run_metadata():
    data = files.plain(files.RNN)
    assert_same(tfwire.RunMetadata.FromString(data), RunMetadata.FromString(data))


@pytest.mark.parametrize("codec", COMPRESSORS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_format_from_every_kind_of_source(layout, codec, write):
    data = COMPRESSORS[codec](LAYOUTS[layout])
    path = write("misleading é.pbtxt.gz", data)
    with path.open("rb") as file:
        for source in (
            path,
            str(path),
            path.parent,
            f"{path.parent}/mis*",
            data,
            bytearray(data),
            memoryview(data),
            file,
            files.Drip(data, 1),
        ):
            assert [step.stats.SerializeToString() for step in tfwire.read(source)] == [
                s.SerializeToString() for s in STEPS
            ]
        assert not file.closed


@pytest.mark.parametrize("codec", ["gzip", "zlib", "zstd"])
def test_several_members(codec):
    data = LAYOUTS["tfrecord"]
    members = b"".join(map(COMPRESSORS[codec], (data[:50], b"", data[50:], data)))
    for source in (members, files.Drip(members)):
        assert numbers(tfwire.read(source)) == [0, 1, 2] * 2


@pytest.mark.parametrize("layout", ["tfrecord", "delimited", "events"])
def test_a_pipe_gives_each_step_as_it_comes(layout):
    reader, writer = os.pipe()
    with open(reader, "rb") as pipe, open(writer, "wb", buffering=0) as end:
        end.write(LAYOUTS[layout])
        watchdog = threading.Timer(30, end.close)
        watchdog.start()
        steps = tfwire.read(pipe)
        assert numbers(next(steps) for _ in range(3)) == [0, 1, 2]
        watchdog.cancel()
        assert not end.closed


@pytest.mark.parametrize(
    "plugin", ["graph_run_metadata", "graph_run_metadata_graph", "graph_tagged_run_metadata", None]
)
def test_traces_in_summaries(plugin):
    def value(tag, content, name):
        metadata = {"plugin_data": {"plugin_name": name}} if name else None
        return {"tag": tag, "metadata": metadata, "tensor": {"dtype": 7, "string_val": [content]}}

    trace = WRAPPED[1].SerializeToString()
    values = [
        value("note", trace, "text"),
        value("a", trace, plugin),
        value("more", b"\n hello", None),
        value("b", trace, plugin),
    ]
    data = tfrecord(scalar_event(), Event(wall_time=2.5, step=-7, summary={"value": values}))
    assert [(s.record, s.step, s.tag, s.wall_time) for s in tfwire.read(data)] == [
        (1, -7, "a", 2.5),
        (1, -7, "b", 2.5),
    ]


def test_events_without_a_trace_are_not_decoded():
    bad_histogram = field(5, field(1, field(5, b"\xff")))
    assert numbers(tfwire.read(tfrecord(VERSION_EVENT, bad_histogram, trace_event(STEPS[1])))) == [
        1
    ]


def test_what_counts_as_a_step():
    graphs = RunMetadata(partition_graphs=[{"node": [{"name": "a", "op": "Const"}]}])
    steps = list(
        tfwire.read(tfrecord(WRAPPED[0], graphs, RunMetadata(), RunMetadata(step_stats={})))
    )
    assert [(s.record, s.step, s.tag, s.wall_time) for s in steps] == [
        (0, 0, None, None),
        (3, 3, None, None),
    ]
    for join in (tfrecord, delimited):
        assert len(list(tfwire.read(join(b"", SMALL, b"", b"", SMALL, b"")))) == 6
        assert len(list(tfwire.read(join(b"")))) == 1


def test_a_step_stats_that_occurs_twice_merges():
    data = b"".join(each.SerializeToString() for each in WRAPPED)
    (step,) = tfwire.read(data)
    assert_same(step.stats, RunMetadata.FromString(data).step_stats)


def test_messages_are_sources():
    ours = tfwire.StepStats.FromString(STEPS[2].SerializeToString())
    steps = list(
        tfwire.read(
            [STEPS[0], WRAPPED[1], ours, ours.to_builder(), RunMetadata(), [LAYOUTS["tfrecord"]]]
        )
    )
    assert numbers(steps) == [0, 1, 2, 2, 0, 1, 2]
    assert len({(step.source, step.record) for step in steps}) == 7
    assert pickle.loads(pickle.dumps(steps)) == steps


def test_a_log_directory(write, tmp_path):
    for index, name in enumerate(["run2/a", "run10/a", "run10/b/.hidden", "run10/c[1].pb"]):
        write(name, numbered(index).SerializeToString())
    write("checkpoint", b'model_checkpoint_path: "model.ckpt-1"\n')
    write("graph.pbtxt", b'node {\n  name: "a"\n}\n')
    write("model.ckpt-1.data-00000-of-00001", bytes(100_000) + os.urandom(1000))
    write("config.json", b'{"step_stats": true, "nested": {"devStats": []}}')
    write("empty", b"")
    write("run2/.a.X7fG2k", STEPS[0].SerializeToString())
    if os.name == "posix":
        os.mkfifo(tmp_path / "fifo")
        (tmp_path / "latest").symlink_to("run10")
        (tmp_path / "run2" / "loop").symlink_to(tmp_path)
    assert numbers(tfwire.read(tmp_path)) == [0, 1, 2, 3]
    assert numbers(tfwire.read(f"{tmp_path}/run*/a")) == [0, 1]
    assert numbers(tfwire.read(f"{tmp_path}/run10/c[1].pb")) == [3]
    with pytest.raises(tfwire.FormatError, match="GraphDef"):
        list(tfwire.read(f"{tmp_path}/*.pbtxt"))


@on_linux
def test_a_name_that_is_not_utf8(tmp_path):
    (tmp_path / os.fsdecode(b"\xff.pb")).write_bytes(SMALL)
    assert next(tfwire.read(tmp_path)).source.endswith("\\xff.pb")


@pytest.mark.parametrize(
    "data", [b"", gzip.compress(b""), b"\n", b"\xef\xbb\xbf\r\n\r\n", b"# nothing\n"]
)
def test_an_empty_file_has_no_steps(data):
    assert list(tfwire.read(data)) == []


@pytest.mark.parametrize(
    ("source", "options", "error"),
    [
        ("no/such/file", {}, FileNotFoundError),
        ("no/such/*.pb", {}, FileNotFoundError),
        (5, {}, TypeError),
        (io.StringIO(""), {}, TypeError),
        (tfwire.NamedDevice(), {}, TypeError),
        (b"", {"format": "xml"}, ValueError),
        (b"", {"message": tfwire.NamedDevice}, ValueError),
        (b"", {"on_damage": "ignore"}, ValueError),
        (b"", {"max_record_bytes": -1}, ValueError),
        (b"", {"idle_timeout": 1}, ValueError),
    ],
)
def test_bad_arguments_are_refused_at_the_call(source, options, error):
    with pytest.raises(error):
        tfwire.read(source, **options)


def test_overrides():
    only_unknown = field(99, b"x")
    assert (
        next(tfwire.read(only_unknown, format="binary")).stats.SerializeToString() == only_unknown
    )
    ambiguous = stats(device="\n\x01a").SerializeToString()
    for message in ("StepStats", tfwire.StepStats, StepStats):
        (step,) = tfwire.read(ambiguous, format="binary", message=message)
        assert step.stats.dev_stats[0].device == "\n\x01a"
    assert salvage(tfrecord(b""), message="RunMetadata") == ([], [])


def test_names_that_look_like_globs_or_chains(write, tmp_path, monkeypatch):
    write("lr[0.1]/a.pb", numbered(1).SerializeToString())
    write("run::2/a.pb", numbered(2).SerializeToString())
    monkeypatch.chdir(tmp_path)
    assert numbers(tfwire.read(["lr[0.1]/*.pb", "run::2/a.pb"])) == [1, 2]


def test_a_folder_that_cannot_be_listed_costs_a_warning(write, tmp_path, monkeypatch):
    write("lost+found/a", SMALL)
    write("run/a", numbered(1).SerializeToString())
    scandir = os.scandir

    def guarded(path):
        if str(path).endswith("found"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", guarded)
        steps, (warning,) = salvage(tmp_path)
        with pytest.raises(PermissionError):
            salvage(tmp_path / "lost+found")
    assert numbers(steps) == [1]
    assert "lost+found" in str(warning) and "Permission denied" in str(warning)
