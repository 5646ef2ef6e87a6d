"""Sample data, and an independent writer and reader of the record formats."""

import gzip
import io
import os
import struct
import sys
import zlib
from functools import cache
from pathlib import Path

import google_crc32c
import pytest

from support.google import Event, RunMetadata, StepStats

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ROOT = Path(__file__).parent.parent.parent
DATA, SAMPLES = ROOT / "tests" / "data", ROOT / "samples"
TRACES, DIALECTS = DATA / "traces", DATA / "dialects"
CONVNET = SAMPLES / "convnet"
BEFORE, AFTER = SAMPLES / "before.steps.tfrecord.zst", SAMPLES / "after.steps.tfrecord.zst"
RNN, CLUSTER = TRACES / "rnn.run_metadata.pb.zst", TRACES / "cluster.steps.delimited.zst"
SMALL = (TRACES / "small.step_stats.pb").read_bytes()
COMPRESSORS = {
    "plain": bytes,
    "gzip": lambda data: gzip.compress(data, mtime=0),
    "zlib": zlib.compress,
    "zstd": lambda data: zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1}),
}


def shared(*parts):
    """A file of the larger corpus that is not part of the project."""
    root = Path(os.environ.get("TFWIRE_SHARED", ROOT.parent / "shared"))
    if not (root / "traces").is_dir():
        pytest.skip("the shared corpus is absent: set TFWIRE_SHARED")
    return root.joinpath(*parts)


def plain(path):
    decompress = {".zst": zstd.decompress, ".gz": gzip.decompress, ".zlib": zlib.decompress}
    return decompress.get(path.suffix, bytes)(path.read_bytes())


def checksum(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length):
    return struct.pack("<Q", length) + checksum(struct.pack("<Q", length))


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def _bytes(message):
    return message if isinstance(message, bytes) else message.SerializeToString()


def tfrecord(*messages):
    return b"".join(header(len(p)) + p + checksum(p) for p in map(_bytes, messages))


def delimited(*messages):
    return b"".join(varint(len(p)) + p for p in map(_bytes, messages))


def trace_event(stats, step=0, tag="t"):
    tagged = {"tag": tag, "run_metadata": field(1, _bytes(stats))}
    return Event(wall_time=1.5 + step, step=step, tagged_run_metadata=tagged)


def scalar_event(step=0):
    return Event(wall_time=1.0, step=step, summary={"value": [{"tag": "loss", "simple_value": 1}]})


VERSION_EVENT = Event(wall_time=1.0, file_version="brain.Event:2")


def payloads(data):
    """The records of a TFRecord, with their checksums checked."""
    at, found = 0, []
    while at < len(data):
        (length,) = struct.unpack_from("<Q", data, at)
        found.append(data[at + 12 : at + 12 + length])
        assert data[at : at + length + 16] == tfrecord(found[-1])
        at += length + 16
    return found


@cache
def google_steps(path):
    """The record, step, tag and StepStats of each step of a sample, by Google's runtime."""
    from google.protobuf import proto

    path = next(path.iterdir()) if path.is_dir() else path
    data = plain(path)
    if "tfevents" in path.name:
        events = enumerate(map(Event.FromString, payloads(data)))
        tagged = [
            (r, e.step, e.tagged_run_metadata) for r, e in events if "tagged_run_metadata" in e
        ]
        return [
            (r, s, t.tag, RunMetadata.FromString(t.run_metadata).step_stats) for r, s, t in tagged
        ]
    if "tfrecord" in path.name:
        found = list(map(StepStats.FromString, payloads(data)))
    elif "delimited" in path.name:
        stream = io.BytesIO(data)
        found = list(iter(lambda: proto.parse_length_prefixed(StepStats, stream), None))
    elif "run_meta" in path.name:
        metadata = RunMetadata.FromString(data)
        found = [metadata.step_stats] if metadata.HasField("step_stats") else []
    else:
        found = [StepStats.FromString(data)]
    return [(index, index, None, stats) for index, stats in enumerate(found)]


class Drip:
    """A pipe that gives a few bytes at a time."""

    def __init__(self, data, size=3):
        self._file, self._size = io.BytesIO(data), size

    def read(self, size=-1):
        return self._file.read(min(size, self._size) if size >= 0 else -1)
