"""However the work is shared among threads, the rows and the losses are those of one thread."""

import itertools
import os
import random
import threading
import time
import warnings

import pytest
from support.files import COMPRESSORS, SMALL, field, header, tfrecord, trace_event
from support.made_up import numbered
from support.running import NATIVE, on_posix, python

import tfwire
from tfwire._containers import compression, extents
from tfwire._engine import batches
from tfwire._formats.opening import files
from tfwire._formats.stepstats import units as stepstats_units
from tfwire._sources import window

COLUMNS = ["record", "step", "row", "node_name"]


@pytest.fixture
def small_units(monkeypatch):
    for module, name, value in (
        (extents, "EXTENT_BYTES", 600),
        (extents, "_HOP_BYTES", 200),
        (extents, "_LONGEST_BYTES", 2000),
        (compression, "_AHEAD_BYTES", 1 << 17),
        (files, "_UNSHARED_BYTES", 0),
        (batches, "_UNTHREADED_BYTES", 0),
        (window, "CHUNK_BYTES", 1),
        (window, "_SHARED_READ", 700),
    ):
        monkeypatch.setattr(module, name, value)


def outcome(path, threads, on_damage="skip"):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            scan = tfwire.scan(path, columns=COLUMNS, threads=threads, on_damage=on_damage)
            return scan.to_arrow().to_pylist(), [each.message.args for each in caught]
        except tfwire.DecodeError as error:
            return type(error), error.args


@on_posix
def test_workers_read_their_own_ranges(small_units, write, monkeypatch):
    loaded, load = [], extents.Extent.load
    monkeypatch.setattr(
        extents.Extent, "load", lambda self: loaded.append(load(self)) or loaded[-1]
    )
    sizes = [random.Random(index).choice([1, 1, 1, 1, 6, 60]) for index in range(120)]
    path = write("trace", tfrecord(*map(numbered, range(120), sizes)))
    rows, losses = outcome(path, 3)
    assert [(row["record"], row["node_name"]) for row in rows] == [
        (index, f"n{index}") for index, size in enumerate(sizes) for _ in range(size)
    ]
    assert not losses and all(loaded) and sum(block.records for (block,) in loaded) > 60


@pytest.mark.parametrize("seed", range(12))
def test_damage_and_false_headers(seed, small_units, write):
    rng = random.Random(seed)
    # A payload that holds good records misleads a search for the next header.
    nested = numbered(7).SerializeToString() + field(99, tfrecord(*map(numbered, range(9))))
    choices = [lambda index: numbered(index, rng.choice([1, 2, 9]))] * 12
    choices += [lambda _: nested, lambda _: field(1, field(2, b"\xff")), lambda _: b""]
    data = bytearray(tfrecord(numbered(0), *(rng.choice(choices)(index) for index in range(80))))
    for _ in range(seed % 4):
        at = rng.randrange(200, len(data))
        data[at : at + rng.choice([0, 1, 300])] = rng.choice([b"\1", bytes(40), header(90), b""])
    path = write("trace", data[: len(data) - seed % 3])
    for on_damage in ("skip", "raise"):
        assert outcome(path, 3, on_damage) == outcome(path, 1, on_damage)


@pytest.mark.parametrize("codec", ["gzip", "zlib", "zstd"])
def test_a_stream_that_is_inflated_ahead(codec, small_units, write):
    members = [COMPRESSORS[codec](tfrecord(*map(numbered, range(n, n + 30)))) for n in (0, 30, 60)]
    rows, losses = outcome(write("whole", b"".join(members)), 2)
    assert ([row["node_name"] for row in rows], losses) == ([f"n{n}" for n in range(90)], [])
    members[1] = members[1][:99] + bytes(9) + members[1][108:]
    path = write("damaged", b"".join(members)[:-9])
    rows, losses = outcome(path, 2)
    assert losses and (rows, losses) == outcome(path, 1)


@pytest.mark.skipif(not NATIVE, reason="the pure back end does not cut a step")
@pytest.mark.parametrize("is_event", [False, True])
def test_a_huge_step_is_shared_by_node_range(is_event, write):
    count = stepstats_units.SHARED_BYTES // 1000
    rows = [
        field(2, field(1, b"n%d" % n) + field(8, b"x" * 1000) + b"\x10\x05\x28\x02")
        for n in range(count)
    ]
    # The name comes last, and the stream makes the first device's rows duplicates.
    step = field(1, b"".join(rows) + field(1, b"/gpu:0/stream:all"))
    step += field(1, field(1, b"/gpu:0/stream:1") + rows[0])
    wrap = (lambda data: trace_event(data, 4)) if is_event else bytes
    path = write("trace", tfrecord(wrap(SMALL), wrap(step)))
    table = tfwire.scan(path, threads=3).to_arrow().slice(14)
    assert table["row"].num_chunks > 3
    assert table["row"].to_pylist() == list(range(count + 1))
    assert table["node_name"].to_pylist() == [f"n{n}" for n in (*range(count), 0)]
    assert table["duplicate"].to_pylist() == [True] * count + [False]
    last = tfwire.scan(path, "steps", threads=3).to_arrow().to_pylist()[1]
    assert (last["rows"], last["start_ns"], last["wall_ns"]) == (count + 1, 5000, 2000)

    path.write_bytes(tfrecord(wrap(SMALL), wrap(step.replace(b"n7000", b"n\xff000"))))
    rows, (loss,) = outcome(path, 3)
    assert len(rows) == 14 and "UTF-8" in loss[0] and (rows, [loss]) == outcome(path, 1)


@pytest.mark.skipif(not NATIVE, reason="the pure back end has one thread")
def test_the_checksum_of_a_huge_record_covers_every_piece(write):
    data = tfrecord(SMALL, SMALL + field(99, random.Random(0).randbytes(17 << 20)))
    rows, losses = outcome(write("whole", data), 3)
    assert (len(rows), losses) == (28, [])
    for at in (1 << 20, 9 << 20, len(data) - 5):
        path = write("damaged", data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        assert outcome(path, 3, "raise")[0] is tfwire.ChecksumError


@on_posix
@pytest.mark.parametrize("interrupted", [0, 3])
def test_an_interrupt_within_a_range_ends_the_scan_and_its_threads(
    interrupted, small_units, write, monkeypatch
):
    read, calls = extents.Extent._read, itertools.count()

    def reading(self):
        if threading.current_thread() is not threading.main_thread():
            time.sleep(0.002)
        elif next(calls) == interrupted:
            raise KeyboardInterrupt
        return read(self)

    monkeypatch.setattr(extents.Extent, "_read", reading)
    with pytest.raises(KeyboardInterrupt):
        outcome(write("trace", tfrecord(*(numbered(index, 30) for index in range(400)))), 2)
    helpers = [each for each in threading.enumerate() if each.name == "tfwire"]
    assert not any(each.join(60) or each.is_alive() for each in helpers)


@pytest.mark.one_backend
def test_a_stream_outlasts_a_pause_and_may_be_left_open(write):
    script = """
        import sys, time, pyarrow, tfwire
        scan = tfwire.scan(sys.argv[1], columns=["row"], threads=2)
        paused, left = (pyarrow.RecordBatchReader.from_stream(scan) for _ in range(2))
        rows = sum(len(stream.read_next_batch()) for stream in [paused] * 3)
        time.sleep(0.2)
        print(rows + len(paused.read_all()), all(left.read_next_batch() for _ in range(3)))
    """
    path = write("trace", tfrecord(SMALL + field(99, bytes(300_000))) * 60)
    assert python(script, path).stdout.split() == ["840", "True"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.one_backend
@pytest.mark.parametrize("name", ["trace", "trace.gz"])
@on_posix
def test_a_stream_that_was_begun_before_a_fork(name, write):
    script = """
        import os, signal, sys, pyarrow, tfwire
        for threads in (1, 2):
            scan = tfwire.scan(sys.argv[1], columns=["row"], threads=threads)
            stream = pyarrow.RecordBatchReader.from_stream(scan)
            rows = sum(len(stream.read_next_batch()) for _ in range(3))
            if pid := os.fork():
                os.waitpid(pid, 0)
            signal.alarm(100)
            try:
                print(rows + len(stream.read_all()), flush=True)
            except Exception as error:
                print("fork" if "before a fork" in str(error) else error, flush=True)
            if not pid:
                os._exit(0)
    """
    data = tfrecord(SMALL + field(99, bytes(300_000))) * 60
    path = write(name, COMPRESSORS["gzip"](data) if name.endswith(".gz") else data)
    assert python(script, path).stdout.split() == ["840", "840", "fork", "840"]
