import io
from functools import partial

import pytest
from google.protobuf.json_format import MessageToJson
from support.files import SMALL, delimited, payloads, plain, tfrecord
from support.google import Event, RunMetadata, StepStats
from support.made_up import numbered, numbers

import tfwire
from tfwire._writing import dumping

GOOGLES = StepStats.FromString(SMALL)


@pytest.mark.parametrize("suffix", ["", ".gz", ".zlib", ".zst"])
@pytest.mark.parametrize(
    ("name", "join"), [("a.tfrecord", tfrecord), ("a.delimited", delimited), ("a", tfrecord)]
)
def test_the_bytes_are_those_of_an_independent_writer(name, join, suffix, tmp_path):
    with tfwire.Writer(tmp_path / (name + suffix)) as writer:
        for each in (
            GOOGLES,
            tfwire.StepStats.FromString(SMALL),
            tfwire.StepStats.Builder.FromString(SMALL),
        ):
            writer.write(each)
    assert plain(tmp_path / (name + suffix)) == join(SMALL, SMALL, SMALL)


def test_an_event_file(tmp_path):
    metadata = RunMetadata(step_stats=GOOGLES, session_metadata={"name": "kept"})
    with tfwire.Writer(tmp_path) as writer:
        writer.write(GOOGLES)
        writer.write(metadata, step=40, tag="é", wall_time=2.5)
        writer.write(tfwire.Step(tfwire.StepStats(), 7, "from a step", 1.0, "", 0))
    (path,) = tmp_path.glob("events.out.tfevents.*")
    version, *events = map(Event.FromString, payloads(path.read_bytes()))
    assert (version.file_version, events[1].wall_time) == ("brain.Event:2", 2.5)
    assert [(e.step, e.tagged_run_metadata.tag) for e in events] == [
        (0, "step_0"),
        (40, "é"),
        (7, "from a step"),
    ]
    assert [RunMetadata.FromString(e.tagged_run_metadata.run_metadata) for e in events] == [
        RunMetadata(step_stats=GOOGLES),
        metadata,
        RunMetadata(step_stats={}),
    ]


@pytest.mark.parametrize("format", ["tfrecord", "delimited", "events", "json", "text"])
@pytest.mark.parametrize("first_is_wrapped", [False, True])
def test_mixed_and_empty_steps_read_back(format, first_is_wrapped):
    steps = [numbered(0), *[StepStats()] * 5, numbered(1)]
    message = "RunMetadata" if format == "text" else None
    with tfwire.Writer(file := io.BytesIO(), format=format, message=message) as writer:
        for index, each in enumerate(steps):
            writer.write(
                RunMetadata(step_stats=each)
                if (index == 0) == first_is_wrapped and index in (0, 6)
                else each
            )
    assert [step.stats.SerializeToString() for step in tfwire.read(file.getvalue())] == [
        s.SerializeToString() for s in steps
    ]


def test_nothing_is_overwritten_unless_asked(write):
    path = write("a.tfrecord", b"precious")
    with pytest.raises(FileExistsError):
        tfwire.Writer(path)
    assert path.read_bytes() == b"precious"
    with tfwire.Writer(path, overwrite=True) as writer:
        writer.write(numbered(1))
    assert numbers(tfwire.read(path)) == [1]


@pytest.mark.parametrize("format", ["binary", "text"])
def test_a_second_step_that_would_merge_is_refused(format):
    with tfwire.Writer(file := io.BytesIO(), format=format) as writer:
        writer.write(numbered(0))
        with pytest.raises(ValueError, match=r"one message|would merge"):
            writer.write(numbered(1))
    assert numbers(tfwire.read(file.getvalue())) == [0]


def test_a_writer_that_is_dropped_ends_its_stream(tmp_path):
    tfwire.Writer(tmp_path / "a.gz").write(GOOGLES)
    assert plain(tmp_path / "a.gz") == tfrecord(SMALL)


def test_misuse(tmp_path):
    with pytest.raises(ValueError, match="compression"):
        tfwire.Writer(tmp_path / "a", compression="lzma")
    with tfwire.Writer(tmp_path / "a") as writer:
        with pytest.raises(TypeError, match="NamedDevice"):
            writer.write(tfwire.NamedDevice())
        with pytest.warns(UserWarning, match="steps and tags"):
            writer.write(GOOGLES, step=3)
    with pytest.raises(ValueError, match="closed"):
        writer.write(GOOGLES)


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize("printer", [str, MessageToJson, partial(MessageToJson, indent=None)])
def test_a_step_that_is_printed_in_pieces_is_printed_as_by_google(printer, is_wrapped, monkeypatch):
    monkeypatch.setattr(dumping, "_PIECE_ROWS", 3)
    step = StepStats.FromString(SMALL)
    step.dev_stats[0].node_stats.add()
    step.dev_stats[0].thread_names[7] = "}"
    step.dev_stats.add(device="empty")
    step.dev_stats.add(node_stats=[{}, {"node_name": "a}"}])
    step.dev_stats.add(node_stats=[{"node_name": "alone"}])

    def dump(message):
        theirs = StepStats.FromString(message.SerializeToString())
        return printer(RunMetadata(step_stats=theirs) if is_wrapped else theirs)

    pieces = list(dumping.dumped(tfwire.StepStats.FromString(step.SerializeToString()), dump))
    assert len(pieces) > 6 and "".join(pieces) == dump(step)
