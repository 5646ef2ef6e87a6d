import os
import threading
import warnings

import pytest
from google.protobuf import json_format
from support.files import COMPRESSORS, VERSION_EVENT, delimited, tfrecord, trace_event
from support.made_up import numbered, numbers
from support.running import on_posix, wait_for

import tfwire
from tfwire._containers.options import Options
from tfwire._containers.pieces import Reporter
from tfwire._engine import following
from tfwire._engine.read import steps_of

ENCODERS = {
    "events": lambda index: tfrecord(trace_event(numbered(index), 7, "same tag")),
    "tfrecord": lambda index: tfrecord(numbered(index)),
    "delimited": lambda index: delimited(numbered(index)),
    "json": lambda index: json_format.MessageToJson(numbered(index), indent=None).encode() + b"\n",
    "gzip": lambda index: COMPRESSORS["gzip"](tfrecord(numbered(index))),
    "zstd": lambda index: COMPRESSORS["zstd"](tfrecord(numbered(index))),
}
record = ENCODERS["events"]


def poller(source, on_damage="raise"):
    """Polls by hand, so that no test depends on time."""
    options = Options.checked(on_damage=on_damage)
    follower = following.Follower(source, options)
    return lambda **final: numbers(steps_of(follower.poll(**final), Reporter(options.skips_damage)))


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


@pytest.mark.parametrize("in_directory", [False, True])
@pytest.mark.parametrize("format", ENCODERS)
def test_a_file_that_grows_a_byte_at_a_time(format, in_directory, write):
    path, seen = write("file", b""), []
    poll = poller(path.parent if in_directory else path)
    for index in range(3):
        for byte in ENCODERS[format](index):
            append(path, bytes([byte]))
            seen += poll() + poll()
        assert seen == list(range(index + 1))
    assert poll(is_final=True) == []


@pytest.mark.parametrize("format", ["events", "gzip"])
@pytest.mark.parametrize("written", [0, 5, 12, 60])
def test_a_zero_filled_tail_waits(format, written, write):
    first, second = map(ENCODERS[format], range(2))
    path = write("file", first + second[:written].ljust(len(second) + 50 * (written == 5), b"\0"))
    poll = poller(path)
    assert poll() + poll() == [0]
    with path.open("r+b") as file:
        file.write(first + second)
    assert poll() == [1]


def test_a_first_record_that_ends_in_zeros_does_not_settle_the_format(write):
    poll = poller(path := write("file", record(0)[:50].ljust(len(record(0)), b"\0")))
    assert poll() == []
    path.write_bytes(record(0))
    assert poll() == [0]


def test_new_files_directories_and_writers(write, tmp_path):
    poll = poller(tmp_path)
    assert poll() == []
    paths = [write(f"run/{name}/events.out.tfevents.1", tfrecord(VERSION_EVENT)) for name in "ab"]
    write("graph.pbtxt", b"node { }")
    for index in (0, 2):
        append(paths[1], record(index + 1))
        append(paths[0], record(index))
        assert poll() == [index, index + 1]
    paths[0].rename(tmp_path / "renamed")
    append(tmp_path / "renamed", record(4))
    paths[1].unlink()
    assert poll() + poll(is_final=True) == [4]


def test_a_longer_copy_goes_on_where_it_was(write, tmp_path):
    path = write("events", record(0) + record(1)[:20])
    poll = poller(tmp_path)
    assert poll() == [0]
    copy = write(".events.Ab3dEf", record(0) + record(1))
    assert poll() == []
    copy.replace(path)
    assert poll() == [1]
    path.write_bytes(record(0)[:30])
    assert poll() == []
    path.write_bytes(record(0) + record(1) + record(2))
    assert poll() == [2]


def test_a_rewritten_file_is_read_again(write):
    poll = poller(path := write("events", record(0) + record(1)))
    assert poll() == [0, 1]
    path.write_bytes(record(5))
    with pytest.warns(UserWarning, match="rewritten"):
        assert poll() == [5]


@pytest.mark.parametrize(
    "dump",
    [
        numbered(3).SerializeToString(),
        str(numbered(3)).encode(),
        json_format.MessageToJson(numbered(3)).encode(),
    ],
)
def test_a_single_message_is_read_once_it_is_whole(dump, write, tmp_path):
    path, poll = write("step", dump[:70]), poller(tmp_path)
    assert poll() + poll() == []
    append(path, dump[70:])
    assert poll() + poll() + poll() + poll(is_final=True) == [3]


def test_damage_is_reported_once_a_good_record_follows(write):
    path = write("events", record(0) + b"rubbish" * 9)
    strict, lenient = poller(path), poller(path, "skip")
    assert strict() == lenient() == [0]
    append(path, record(1))
    with pytest.raises(tfwire.ChecksumError):
        strict()
    with pytest.warns(tfwire.DataLossWarning, match="63 bytes"):
        assert lenient() == [1]


def test_an_idle_file_is_not_opened(write, monkeypatch):
    poll = poller(write("events", record(0)))
    assert poll() == [0]
    monkeypatch.setattr(following, "_SETTLE_SECONDS", -1)
    monkeypatch.setattr(following.File, "open", None)
    assert poll() == []


@pytest.mark.parametrize(
    "name", ["events.out.tfevents.1", "steps.tfrecord.gz", "steps.delimited.zst", "steps.jsonl"]
)
def test_reading_beside_a_writer(name, tmp_path):
    seen = []

    def train():
        with tfwire.Writer(tmp_path / name) as writer:
            for index in range(3):
                writer.write(numbered(index))
                wait_for(lambda count=index + 1: len(seen) == count)

    trainer = threading.Thread(target=train)
    trainer.start()
    for step in tfwire.read(tmp_path, follow=True, idle_timeout=60):
        seen.append(step)
        if len(seen) == 3:
            break
    trainer.join()
    assert numbers(seen) == [0, 1, 2]


@on_posix
def test_what_is_unfinished_at_the_timeout_is_a_warning(write):
    descriptors = len(os.listdir("/dev/fd"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        steps = list(
            tfwire.read(write("events", record(0) + record(1)[:40]), follow=True, idle_timeout=0.1)
        )
    assert (numbers(steps), [each.message.size for each in caught]) == ([0], [40])
    assert len(os.listdir("/dev/fd")) == descriptors
