import itertools
import pickle
import random
import zlib

import pytest
from support.files import (
    COMPRESSORS,
    VERSION_EVENT,
    Drip,
    delimited,
    field,
    header,
    tfrecord,
    trace_event,
)
from support.made_up import numbered, numbers
from support.running import salvage, until_error

import tfwire

STEPS = [numbered(index) for index in range(4)]
RECORDS = {
    "tfrecord": [tfrecord(step) for step in STEPS],
    "events": [tfrecord(trace_event(step, index)) for index, step in enumerate(STEPS)],
    "delimited": [delimited(step) for step in STEPS],
}


def starts(records):
    return [0, *itertools.accumulate(map(len, records))]


def flipped(data, at, bit=None):
    return data[:at] + bytes([data[at] ^ 1 << (at % 8 if bit is None else bit)]) + data[at + 1 :]


def losses(warnings):
    assert all(isinstance(warning, tfwire.DataLossWarning) for warning in warnings)
    return [(warning.offset, warning.size) for warning in warnings]


@pytest.mark.parametrize("source", [bytes, Drip])
@pytest.mark.parametrize("format", RECORDS)
def test_a_cut_at_every_offset(format, source):
    data, bounds = b"".join(RECORDS[format]), starts(RECORDS[format])
    for size in range(len(data) + 1):
        whole = sum(bound <= size for bound in bounds) - 1
        steps, error = until_error(source(data[:size]))
        kept, warnings = salvage(source(data[:size]))
        assert numbers(steps) == numbers(kept) == list(range(whole))
        if size in bounds:
            assert (error, warnings) == (None, [])
        else:
            assert (type(error), error.record, error.offset) == (
                tfwire.TruncatedError,
                whole,
                bounds[whole],
            ), size
            assert losses(warnings) == [(bounds[whole], size - bounds[whole])]


@pytest.mark.parametrize("source", [bytes, Drip])
@pytest.mark.parametrize("format", ["tfrecord", "events"])
def test_a_flipped_bit_in_every_byte(format, source):
    data, bounds = b"".join(RECORDS[format]), starts(RECORDS[format])
    for at in range(len(data)):
        hit = sum(bound <= at for bound in bounds) - 1
        steps, error = until_error(source(flipped(data, at)))
        assert (numbers(steps), type(error)) == (list(range(hit)), tfwire.ChecksumError), at
        assert (error.record, error.offset) == (hit, bounds[hit])
        kept, warnings = salvage(source(flipped(data, at)))
        assert numbers(kept) == [step.record for step in kept] == [i for i in range(4) if i != hit]
        assert losses(warnings) == [(bounds[hit], bounds[hit + 1] - bounds[hit])]


@pytest.mark.parametrize("record", [tfrecord(STEPS[0]), tfrecord(VERSION_EVENT)])
def test_a_flipped_bit_in_the_only_record(record):
    for at in range(len(record)):
        kept, warnings = salvage(flipped(record, at))
        assert (kept, losses(warnings)) == ([], [(0, len(record))])


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_every_intact_record_comes_back_and_every_other_byte_is_accounted_for(codec):
    rng = random.Random(codec)
    records = [tfrecord(numbered(index, rng.choice([1, 1, 30]))) for index in range(12)]
    for _ in range(120):
        data = bytearray(b"".join(records))
        for _ in range(rng.randrange(1, 4)):
            at, size = (
                rng.choice([rng.randrange(len(data)), rng.choice(starts(records))]),
                rng.choice([1, 5, 40, 700]),
            )
            rubbish = rng.choice(
                [
                    bytes(size),
                    rng.randbytes(size),
                    b"",
                    header(rng.choice([size, 1 << 30, 1 << 40])),
                ]
            )
            data[at : at + rng.choice([0, size])] = rubbish
        intact = [index for index, record in enumerate(records) if record in data]
        kept, warnings = salvage(rng.choice([bytes, Drip])(COMPRESSORS[codec](bytes(data))))
        assert numbers(kept) == intact
        for offset, size in reversed(losses(warnings)):
            del data[offset : offset + size]
        assert data == b"".join(records[index] for index in intact)


@pytest.mark.parametrize(
    "rubbish", [bytes(300_000), random.Random(1).randbytes(300_000)], ids=["hole", "noise"]
)
@pytest.mark.parametrize("position", [0, 2, 4])
def test_a_long_stretch_is_one_loss(rubbish, position, write):
    records = RECORDS["events"]
    path = write(
        "events.out.tfevents.1", b"".join([*records[:position], rubbish, *records[position:]])
    )
    kept, warnings = salvage(path.parent)
    assert numbers(kept) == [step.record for step in kept] == [0, 1, 2, 3]
    assert (losses(warnings), warnings[0].source) == (
        [(starts(records)[position], len(rubbish))],
        str(path),
    )


@pytest.mark.parametrize("join", [tfrecord, delimited])
@pytest.mark.parametrize("position", [0, 1])
def test_a_bad_message_is_lost_alone(join, position):
    bad = field(1, field(1, b"/cpu:0") + field(2, field(1, b"\xff")))
    data = join(*STEPS[:position], bad, *STEPS[position:])
    kept, warnings = salvage(data)
    assert (numbers(kept), kept[-1].record) == ([0, 1, 2, 3], 4)
    assert losses(warnings) == [(len(join(*STEPS[:position])), len(join(bad)))]
    assert type(until_error(data)[1]) is tfwire.DecodeError


def test_one_bad_file_does_not_stop_a_directory(write, tmp_path):
    write("a.pb", STEPS[0].SerializeToString()[:-3])
    write("b/events.out.tfevents.1", random.Random(0).randbytes(500))
    write("c.gz", COMPRESSORS["gzip"](b"".join(RECORDS["tfrecord"]))[:9])
    write("d", RECORDS["tfrecord"][3])
    kept, warnings = salvage(tmp_path)
    assert (numbers(kept), len(warnings)) == ([3], 3)
    assert isinstance(until_error(tmp_path)[1], tfwire.TruncatedError)


@pytest.mark.parametrize("codec", ["gzip", "zlib", "zstd"])
@pytest.mark.parametrize("format", ["tfrecord", "delimited"])
def test_a_compressed_stream_cut_at_every_offset(codec, format):
    first, second = (
        COMPRESSORS[codec](b"".join(part)) for part in (RECORDS[format][:2], RECORDS[format][2:])
    )
    for size in range(1, len(first + second)):
        steps, error = until_error((first + second)[:size])
        kept, warnings = salvage((first + second)[:size])
        assert numbers(steps) == numbers(kept) == list(range(len(steps)))
        assert len(steps) >= 2 * (size >= len(first))
        assert (type(error), len(warnings)) == (
            (type(None), 0) if size == len(first) else (tfwire.TruncatedError, 1)
        ), size


def test_a_cut_gzip_stream_gives_all_that_zlib_can():
    data = COMPRESSORS["gzip"](b"".join(RECORDS["tfrecord"]))
    for size in range(len(data)):
        length = len(zlib.decompressobj(31).decompress(data[:size]))
        assert len(salvage(data[:size])[0]) == sum(
            bound <= length for bound in starts(RECORDS["tfrecord"])[1:]
        )


@pytest.mark.parametrize("codec", ["gzip", "zlib", "zstd"])
def test_a_flipped_bit_in_a_compressed_stream_is_never_misread(codec):
    members = [COMPRESSORS[codec](record) for record in RECORDS["tfrecord"]]
    data, bounds = b"".join(members), starts(members)
    for at in range(bounds[1], bounds[2]):
        kept, warnings = salvage(flipped(data, at))
        assert all(
            step.stats.SerializeToString() == STEPS[n].SerializeToString()
            for step, n in zip(kept, numbers(kept), strict=True)
        )
        assert {0, 2, 3} <= set(numbers(kept)), at
        assert warnings or len(kept) == 4


@pytest.mark.parametrize("codec", ["gzip", "zlib", "zstd"])
def test_a_bad_final_checksum_costs_no_record(codec):
    data = COMPRESSORS[codec](b"".join(RECORDS["tfrecord"]))
    steps, error = until_error(flipped(data, len(data) - 1))
    assert (numbers(steps), type(error)) == ([0, 1, 2, 3], tfwire.ChecksumError)


@pytest.mark.parametrize("size", [4, 4096, 600_000])
@pytest.mark.parametrize("position", [0, 2, 4])
def test_zeros_in_a_delimited_stream_are_damage(size, position):
    records = RECORDS["delimited"]
    data = b"".join([*records[:position], bytes(size), *records[position:]])
    kept, warnings = salvage(data)
    assert (numbers(kept), losses(warnings)) == ([0, 1, 2, 3], [(starts(records)[position], size)])
    assert "zero" in str(until_error(data)[1])


def test_a_delimited_stream_finds_its_way_back():
    records = RECORDS["delimited"]
    data, bounds = b"".join(records), starts(records)
    damaged = [flipped(data, bounds[1], bit) for bit in range(8)]
    damaged.append(data[: bounds[1]] + bytes(30) + data[bounds[1] + 30 :])
    for each in damaged:
        kept, warnings = salvage(each)
        assert (numbers(kept), losses(warnings)) == ([0, 2, 3], [(bounds[1], len(records[1]))])


def test_errors_and_warnings_carry_their_facts_through_pickle(write):
    path = write("cut", b"".join(RECORDS["tfrecord"])[:-1])
    offset = starts(RECORDS["tfrecord"])[3]
    for problem in (until_error(path)[1], salvage(path)[1][0]):
        copy = pickle.loads(pickle.dumps(problem))
        assert (type(copy), copy.source, copy.record, copy.offset) == (
            type(problem),
            str(path),
            3,
            offset,
        )
        assert str(copy).startswith(f"{path}, record 3, byte {offset}: ")
    assert issubclass(tfwire.ChecksumError, (tfwire.Error)) and issubclass(
        tfwire.DecodeError, ValueError
    )
