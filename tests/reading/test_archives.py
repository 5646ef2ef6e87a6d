"""A zip or a tar of a log folder reads as that folder."""

import bz2
import io
import lzma
import os
import pickle
import random
import tarfile
import zipfile

import pytest
from support.files import COMPRESSORS, TRACES, field, shared, tfrecord, trace_event
from support.made_up import numbered, numbers
from support.running import cli, cli_json, on_posix, salvage, until_error

import tfwire
from tfwire._formats.recognition import expand

PADDING = field(99, random.Random(0).randbytes(400_000))
FOLDER = {
    "train/run10/events.out.tfevents.1.h": tfrecord(trace_event(numbered(3))),
    "train/run2/steps.gz": COMPRESSORS["gzip"](tfrecord(numbered(1), numbered(2))),
    "train/checkpoint": b'model_checkpoint_path: "model.ckpt-1"\n',
    "train/run10/._events.out.tfevents.1.h": b"\0\5\x16\7" + bytes(200),
    "eval/é [0.1].pbtxt": str(numbered(0)).encode(),
}


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(target := io.BytesIO(), "w", compression) as archive:
        archive.mkdir("logs")
        for name, data in files.items():
            archive.writestr(name, data)
    return target.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(target := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(f"./{name}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
        link = tarfile.TarInfo("latest")
        link.type, link.linkname = tarfile.SYMTYPE, next(iter(files))
        archive.addfile(link)
    return target.getvalue()


PACKERS = {
    "zip": zipped,
    "tar": tarred,
    "tgz": lambda files: COMPRESSORS["gzip"](tarred(files)),
    "tar.bz2": lambda files: bz2.compress(tarred(files)),
    "tar.xz": lambda files: lzma.compress(tarred(files), preset=0),
    "tar.zst": lambda files: COMPRESSORS["zstd"](tarred(files)),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_an_archive_is_a_folder(suffix, write):
    path, protocol = (
        write(f"a.{suffix}", PACKERS[suffix](FOLDER)),
        "zip" if suffix == "zip" else "tar",
    )
    assert numbers(tfwire.read(path)) == [0, 1, 2, 3]
    assert numbers(tfwire.read(write("unnamed", path.read_bytes()))) == [0, 1, 2, 3]
    assert next(tfwire.read(path)).source == f"{path}/eval/é [0.1].pbtxt"
    for inner, expected in (
        ("", [0, 1, 2, 3]),
        ("train/", [1, 2, 3]),
        ("**/*.gz", [1, 2]),
        ("eval/é [0.1].pbtxt", [0]),
    ):
        assert numbers(tfwire.read(f"{protocol}://{inner}::{path}")) == expected
    with pytest.raises(FileNotFoundError):
        tfwire.read(f"{protocol}://missing::{path}")
    assert numbers(tfwire.read(pickle.loads(pickle.dumps(expand(path))))) == [0, 1, 2, 3]


def runs(source):
    return list(dict.fromkeys(file.run for file in expand(source)))


def test_runs_are_those_of_the_folder(write, tmp_path):
    files = FOLDER | {"top": b"", "z/plugins/profile/2024/host.xplane.pb": b""}
    for name, data in files.items():
        write(f"logs/{name}", data)
    expected = ["eval", ".", "train", "train/run2", "train/run10", "z"]
    assert runs(tmp_path / "logs") == runs(f"{tmp_path}/logs/*") == expected
    assert runs(write("a.zip", zipped(files))) == expected
    assert runs(write("logs.zip", zipped({f"logs/{k}": v for k, v in files.items()}))) == expected
    assert runs(f"{tmp_path}/*.zip")[::6] == ["a/eval", "logs/eval"]


@on_posix
def test_an_archive_in_a_folder_is_passed_over_but_a_glob_may_ask_for_it(write, tmp_path):
    for index in range(12):
        write(f"{index}.tgz", PACKERS["tgz"]({"a": tfrecord(numbered(index))}))
    assert list(tfwire.read(tmp_path)) == []
    before = len(os.listdir("/dev/fd"))
    steps = tfwire.read(f"{tmp_path}/*.tgz")
    assert len(os.listdir("/dev/fd")) <= before + 4
    assert numbers(steps) == list(range(12))


def test_commands(write, tmp_path):
    path = write("logs.zip", zipped(FOLDER))
    assert cli_json("summary", path, "--strict")["rows"] == 4
    for _ in range(2):
        cli("ingest", path, "-o", tmp_path / "out")
    assert cli_json("summary", tmp_path / "out")["rows"] == 4
    parts = {str(p.relative_to(tmp_path)): p.read_bytes() for p in tmp_path.glob("out/*/*.parquet")}
    assert cli_json("summary", write("out.zip", zipped(parts)))["rows"] == 4


def test_a_zip_from_elsewhere():
    path = shared("inputs", "zip.zip")
    for source in (path, f"zip://train/events.out.tfevents.1.h::{path}"):
        found = cli_json("info", source)
        assert (found["steps"], found["rows"]) == (8, 32)


def test_an_archive_of_something_else(write):
    with pytest.raises(tfwire.FormatError, match="json: not a trace"):
        list(tfwire.read(write("model.keras", zipped({"config.json": b'{"layers": []}'}))))


@pytest.mark.parametrize("suffix", ["tar", "tgz", "tar.zst"])
def test_a_cut_tar_gives_what_came_before(suffix, write):
    big = numbered(1).SerializeToString() + PADDING
    data = PACKERS[suffix](
        {"a": tfrecord(numbered(0)), "b": tfrecord(big), "c": tfrecord(numbered(2))}
    )
    path = write("cut", data[:300_000])
    steps, warnings = salvage(path)
    assert numbers(steps) == [0]
    assert "may have held more files" in str(warnings[-1])
    assert isinstance(until_error(path)[1], tfwire.TruncatedError)


def test_a_tar_that_is_cut_between_files(write):
    data = tarred({"a": tfrecord(numbered(0)), "b": tfrecord(numbered(1))})
    steps, error = until_error(write("cut.tar", data[:1024]))
    assert (numbers(steps), type(error)) == ([0], tfwire.TruncatedError)


@pytest.mark.parametrize("padding", [b"", PADDING])
def test_a_damaged_zip(padding, write):
    files = {name: numbered(n).SerializeToString() + padding for n, name in enumerate("abc")}
    data = zipped(files, zipfile.ZIP_STORED)
    path = write("flipped.zip", data.replace(b"n1 = Op", b"n7 = Op"))
    steps, (warning,) = salvage(path)
    assert (numbers(steps), warning.source) == ([0, 2], f"{path}/b")
    assert isinstance(until_error(path)[1], tfwire.ChecksumError)
    with pytest.raises(tfwire.FormatError, match="cut off"):
        tfwire.read(write("cut.zip", data[:-30]))


@pytest.mark.parametrize("suffix", ["zip", "tgz"])
def test_a_profile_in_an_archive(suffix, write):
    data, folder = (TRACES / "tf2.xplane.pb").read_bytes(), "train/plugins/profile/1"
    drawn = COMPRESSORS["gzip"](b'{"metadata":{"highres-ticks":true},"traceEvents":[{}]}')
    packed = PACKERS[suffix]({f"{folder}/h.xplane.pb": data, f"{folder}/h.trace.json.gz": drawn})
    steps, expected = list(tfwire.read(write(f"a.{suffix}", packed))), list(tfwire.read(data))
    assert [step.stats for step in steps] == [step.stats for step in expected] != []
    assert {step.run for step in steps} == {"train"}
    assert len(list(tfwire.read(tfwire.XSpace.FromString(data)))) == len(expected)
