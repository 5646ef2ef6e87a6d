"""The caps on CPU time are many times what is needed: they catch quadratic work, not slow work."""

import json
import sys
import zlib

import pytest
from support.files import SMALL, delimited, field, header, tfrecord, varint
from support.made_up import numbered, numbers
from support.running import NATIVE, capped, salvage, until_error

import tfwire

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")
# What a false start says its length is. To checksum that much for each would be quadratic.
CLAIM = 2_000_000 if NATIVE else 400_000
FIRST_ERROR = """
    for source in (sys.argv[1], open(sys.argv[1], "rb")):
        try:
            list(tfwire.read(source, max_record_bytes=int(sys.argv[2])))
        except tfwire.DecodeError as error:
            print(type(error).__name__, "max_record_bytes" in str(error))
"""
COUNT = """
    import warnings
    warnings.simplefilter("ignore")
    for source in (sys.argv[1], open(sys.argv[1], "rb")):
        print(sum(1 for _ in tfwire.read(source, on_damage="skip")))
"""


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (tfrecord(SMALL) + header(1 << 30) + SMALL, "TruncatedError False"),
        (header(1 << 40) + SMALL, "LimitError True"),
        (header(2**64 - 1), "LimitError True"),
        (delimited(SMALL) + varint(1 << 30) + SMALL, "TruncatedError False"),
        (delimited(SMALL) + varint(1 << 40) + SMALL, "LimitError True"),
    ],
    ids=range(5),
)
def test_a_header_is_not_trusted(data, expected, write):
    assert capped(200, FIRST_ERROR, write("file", data), 1 << 31).splitlines() == [expected] * 2


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        (header(1 << 29), b"\0"),
        (SMALL, b"\n\0"),
        (b"dev_stats {", b" "),
        (b'{"devStats": [', b" "),
        (b"", b" "),
    ],
    ids=["tfrecord", "binary", "text", "json", "blanks"],
)
def test_a_compression_bomb_stops_at_the_limit(start, filler, write):
    compressor = zlib.compressobj(wbits=31)
    head = compressor.compress(start) + compressor.flush(zlib.Z_FULL_FLUSH)
    block = compressor.compress(filler * (1 << 20)) + compressor.flush(zlib.Z_FULL_FLUSH)
    assert (
        capped(200, FIRST_ERROR, write("bomb", head + block * 2000), 1 << 22).splitlines()
        == ["LimitError True"] * 2
    )


@pytest.mark.parametrize("join", [tfrecord, delimited])
def test_the_limit_is_exact_and_can_be_skipped(join):
    big = numbered(1, rows=50)
    data = join(numbered(0), big, numbered(2))
    assert numbers(tfwire.read(data, max_record_bytes=big.ByteSize())) == [0, 1, 2]
    assert isinstance(until_error(data, max_record_bytes=big.ByteSize() - 1)[1], tfwire.LimitError)
    kept, (warning,) = salvage(data, max_record_bytes=big.ByteSize() - 1)
    assert (numbers(kept), kept[1].record, warning.size) == ([0, 2], 2, len(join(big)))


def test_nesting_in_a_record():
    groups = b"\x7b" * 101 + b"\x7c" * 101
    assert isinstance(until_error(tfrecord(SMALL, SMALL + groups))[1], tfwire.LimitError)
    assert isinstance(until_error(delimited(SMALL, SMALL + groups))[1], tfwire.LimitError)


def test_a_record_of_100_mb(write):
    row = field(2, field(1, b"n") + field(8, b"x" * 100_000))
    assert (
        capped(500, COUNT, write("big", tfrecord(field(1, field(1, b"/cpu:0") + row * 1000))))
        == "1\n1\n"
    )


def test_five_million_empty_rows(write):
    path = write("rows", tfrecord(field(1, field(1, b"/cpu:0") + b"\x12\x00" * 5_000_000)))
    out = capped(
        500, "from tfwire._cli.main import main; main(['info', '--json', sys.argv[1]])", path
    )
    assert json.loads(out)["rows"] == 5_000_000


def test_memory_stays_flat_on_a_long_stream():
    script = """
        class Endless:
            record, left = open(sys.argv[1], "rb").read(), int(sys.argv[2])
            def read(self, size):
                self.left -= 1
                return self.record if self.left >= 0 else b""
        print(sum(1 for _ in tfwire.read(Endless())))
    """
    import tempfile

    with tempfile.NamedTemporaryFile() as file:
        file.write(tfrecord(SMALL + field(99, bytes(200_000))))
        file.flush()
        assert capped(150, script, file.name, 1500) == "1500\n"


def test_indexing_and_merging_are_not_quadratic(write):
    script = """
        stats = tfwire.StepStats.FromString(open(sys.argv[1], "rb").read())
        count = len(stats.dev_stats[0].node_stats)
        print(sum(stats.dev_stats[0].node_stats[i].thread_id for i in range(count)))
        print(sum(len(stats.dev_stats[0].thread_names[i % 9999]) for i in range(count)))
        row = tfwire.NodeExecStats.FromString(b"\\x62\\x02\\x28\\x01" * count)
        print(sum(row.memory_stats.persistent_tensor_alloc_ids[i] for i in range(count)))
        builder = tfwire.DeviceStepStats.Builder()
        for _ in range(count // 10):
            builder.MergeFromString(b"\\x12\\x00")
        print(len(builder.build().node_stats))
    """
    names = b"".join(field(3, b"\x08" + varint(key) + field(2, b"x")) for key in range(9999))
    path = write("rows", field(1, b"\x12\x02\x50\x01" * 300_000 + names))
    assert capped(500, script, path, seconds=60).split() == ["300000"] * 3 + ["30000"]


@pytest.mark.parametrize(
    ("unit", "size"),
    [
        (header(CLAIM), 2 * CLAIM),
        (header(4 * CLAIM) + tfrecord(field(99, bytes(400))), 8 * CLAIM),
        (b"\x01\0\0\0\0\0\0\0\0\0\0\0", 2 * CLAIM),
        (b"\xff", 2 * CLAIM),
    ],
    ids=["false starts", "false starts between good records", "near zeros", "ones"],
)
def test_the_search_through_rubbish_is_linear(unit, size, write):
    copies = size // len(unit)
    path = write("rubbish", tfrecord(SMALL) + unit * copies + tfrecord(SMALL))
    assert capped(300, COUNT, path).split() == [str(2 + copies * (len(unit) > 12))] * 2


def test_a_long_loop_leaks_nothing():
    script = """
        import gc, os, warnings
        warnings.showwarning = lambda *arguments: None
        data = bytes.fromhex(sys.argv[1])
        def work():
            for step in tfwire.read(data[:-1], on_damage="skip"):
                rows = step.stats.dev_stats[0].node_stats
                str(rows[-1]), rows[::2], step.stats.dev_stats[0].thread_names, list(rows)
            for bad in (
                lambda: rows[99], lambda: list(tfwire.read(data[:-1])),
                lambda: tfwire.StepStats.from_json("{"), lambda: tfwire.Event.FromString(data),
            ):
                try:
                    bad()
                except (IndexError, tfwire.Error):
                    pass
        def usage():
            gc.collect()
            pages = int(open("/proc/self/statm").read().split()[1])
            return sys.getallocatedblocks(), sys.getrefcount(tfwire.NodeExecStats), pages
        # The first round fills the interpreter's caches.
        for _ in range(2):
            before = usage()
            for _ in range(int(sys.argv[2])):
                work()
        print(*(now - then for now, then in zip(usage(), before)))
    """
    blocks, references, pages = map(
        int, capped(300, script, tfrecord(SMALL, SMALL).hex(), 1000 if NATIVE else 400).split()
    )
    assert blocks < 100
    assert references == 0
    assert pages < 256
