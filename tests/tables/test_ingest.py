import os
import signal
import subprocess

import pytest
from google.protobuf import json_format
from support import files
from support.datasets import assert_holds, names, stored, tables
from support.files import COMPRESSORS, SMALL, delimited, scalar_event, tfrecord, trace_event
from support.made_up import numbered
from support.running import COMMAND, cli, cli_json, on_posix, wait_for

import tfwire

ENCODERS = {
    "events": lambda index: tfrecord(scalar_event(), trace_event(numbered(index))),
    "delimited": lambda index: delimited(numbered(index)),
    "gzip": lambda index: COMPRESSORS["gzip"](tfrecord(numbered(index))),
    "json": lambda index: json_format.MessageToJson(numbered(index), indent=None).encode() + b"\n",
}
record = ENCODERS["events"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out [1]"


def test_a_dataset_equals_its_sources(tmp_path):
    out, sources = tmp_path / "out", [files.CONVNET, files.CLUSTER, files.TRACES / "pytorch"]
    assert cli_json("ingest", *sources, "-o", out)["rows"] == 6190 + 465
    assert tables(out) == tables(sources)
    assert tfwire.connect([out, SMALL]).sql("select count(*) from nodes").fetchall()[0] == (
        6190 + 465 + 14,
    )
    for command in ("summary", "memory", "critical-path"):
        assert cli_json(command, out) == cli_json(command, *sources)
    assert (cli_json("info", out)["steps"], cli_json("info", out)["rows"]) == (16, 6190 + 465)
    with pytest.raises(tfwire.FormatError, match="does not keep stats"):
        tfwire.scan(out, "stats").to_arrow()
    with pytest.raises(tfwire.FormatError, match="dataset"):
        list(tfwire.read(out))


@pytest.mark.parametrize("format", ENCODERS)
def test_unchanged_grown_and_rewritten(format, write, out):
    encode = ENCODERS[format]
    path = write("logs/trace", encode(0) + encode(1) + encode(2)[:25])
    assert "warning" in cli("ingest", path.parent, "-o", out).err
    first = {file: file.stat().st_mtime_ns for file in out.rglob("*.parquet")}
    assert cli_json("ingest", path, path.parent, "-o", out) == {
        "new": 0,
        "grown": 0,
        "rewritten": 0,
        "unchanged": 1,
        "rows": 0,
    }

    path.write_bytes(encode(0) + encode(1) + encode(2))
    outcome = cli_json("ingest", path, "-o", out)
    assert (outcome["grown"], outcome["rows"]) == (1, 1)
    assert (
        first.items() <= {file: file.stat().st_mtime_ns for file in out.rglob("*.parquet")}.items()
    )
    path.touch()
    assert cli_json("ingest", path, "-o", out)["unchanged"] == 1
    assert_holds(out, path)

    times = path.stat()
    path.write_bytes(encode(0) + encode(7) + encode(2))
    # Windows does not tell when a file was really changed.
    if os.name == "posix":
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert cli_json("ingest", path, "-o", out, "--replace")["rewritten"] == 1
    assert names(out) == ["n0", "n7", "n2"]


def test_a_source_is_known_by_its_real_path(write, out, tmp_path, monkeypatch):
    for index, directory in enumerate("ab"):
        monkeypatch.chdir(write(f"{directory}/trace", record(index)).parent)
        cli("ingest", "trace", "-o", out)
    assert cli_json("ingest", tmp_path / "a", "./trace", "-o", out)["unchanged"] == 2
    assert stored(out)["source"].to_pylist() == ["trace", str(tmp_path / "b" / "trace")]


def test_the_output_may_lie_inside_the_source(write, tmp_path):
    write("trace", record(0))
    for _ in range(2):
        cli("ingest", tmp_path, "-o", tmp_path / "out")
    assert (
        names(tmp_path / "out")
        == ["n0"]
        == tfwire.scan(tmp_path).to_arrow()["node_name"].to_pylist()
    )
    assert "both" in cli("ingest", tmp_path, "-o", tmp_path, status=2).err


def test_standard_input_is_known_by_its_content(out):
    for index in (0, 0, 1):
        subprocess.run([*COMMAND, "ingest", "-", "-o", out], input=record(index), check=True)
    assert names(out) == ["n0", "n1"]


@on_posix
def test_following_and_going_on_afterwards(write, out):
    path = write("logs/a", record(0))
    cli("ingest", path.parent, "-o", out)

    def wait_for_rows(count):
        wait_for(lambda: tfwire.scan(out, columns=["row"]).to_arrow().num_rows == count)

    with (
        subprocess.Popen([*COMMAND, "ingest", path.parent, "-o", out, "--follow"]) as process,
        path.open("ab", 0) as file,
    ):
        file.write(tfrecord(scalar_event()))
        write("logs/new/b", record(5))
        wait_for_rows(2)
        file.write(record(1) + record(2)[:30])
        wait_for_rows(3)
        process.send_signal(signal.SIGINT)
        file.write(record(2)[30:])
    assert not cli("ingest", path.parent, "-o", out, "--follow", "--idle-timeout", 0).err
    assert not cli("ingest", path.parent, "-o", out).err
    assert_holds(out, path.parent)


def test_damage_is_skipped_or_refused(write, out):
    path = write("trace", record(0) + bytes(40) + record(1))
    assert "hole" in cli("ingest", path, "-o", out, "--strict", status=2).err
    assert "40 bytes skipped" in cli("ingest", path, "-o", out).err
    path.write_bytes(path.read_bytes() + record(2))
    assert not cli("ingest", path, "-o", out).err
    assert names(out) == ["n0", "n1", "n2"]


def test_from_python(write, out):
    path = write("logs/a/trace", record(0))
    outcome = tfwire.ingest([path.parent.parent, record(1), numbered(2), numbered(3)], out)
    assert (outcome.new, outcome.rows) == (3, 4)
    assert tfwire.ingest([record(1), numbered(2), numbered(3)], out).unchanged == 2
    assert stored(out)["run"].to_pylist() == ["a", ".", ".", "."]
    assert stored(out, "steps")["wall_time"].to_pylist() == [1.5, 1.5, None, None]
    with pytest.raises(tfwire.DecodeError):
        tfwire.ingest(write("cut", record(4)[:-1]), out)
    for wrong in ({"run": ""}, {"idle_timeout": 1}, {"threads": 0}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            tfwire.ingest(path, out, **wrong)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_source_of_several_parts(threads, write, out, monkeypatch):
    monkeypatch.setattr("tfwire._dataset.ingestion.staging.PART_BYTES", 300_000)
    paths = [write("a", tfrecord(*[SMALL] * 450)), write("b", tfrecord(numbered(0), numbered(1)))]
    tfwire.ingest(paths, out, threads=threads)
    assert len(list((out / "steps").iterdir())) > 2
    assert tables(out) == tables(paths)
    for path in paths:
        path.touch()
    assert tfwire.ingest(paths, out).unchanged == 2
