import errno
import os
import shutil
import signal
import subprocess
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest
from google.protobuf import json_format
from support import files
from support.datasets import TABLES, assert_holds, names, stored
from support.files import COMPRESSORS, DATA, SMALL, delimited, scalar_event, tfrecord, trace_event
from support.made_up import numbered
from support.running import COMMAND, cli, cli_json, python, wait_for

import tfwire
from tfwire._ingestion import parts
from tfwire._sources import window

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


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "SPLIT_BYTES", 1)
    monkeypatch.setattr(window, "CHUNK_BYTES", 1)


def test_a_dataset_equals_its_sources_for_every_reader(tmp_path):
    out, sources = tmp_path / "out", [files.CONVNET, files.CLUSTER, files.TRACES / "pytorch"]
    assert cli_json("ingest", *sources, "-o", out)["rows"] == 6190 + 465
    assert_holds(out, sources)
    for table in TABLES:
        expected = tfwire.scan(sources, table).to_arrow()
        assert tfwire.scan(out, table).to_arrow().equals(expected)
        assert pl.read_parquet(out / table / "*.parquet").equals(pl.from_arrow(stored(out, table)))
        assert duckdb.sql(f"select count(*) from '{out}/{table}/*.parquet'").fetchall()[0] == (
            len(expected),
        )
    assert tfwire.connect([out, SMALL]).sql("select count(*) from nodes").fetchall()[0] == (
        6190 + 465 + 14,
    )
    for command in ("summary", "memory", "critical-path"):
        assert cli_json(command, out) == cli_json(command, *sources)
    assert (cli_json("info", out)["steps"], cli_json("info", out)["rows"]) == (15, 6190 + 465)
    metadata = pq.read_metadata(max((out / "nodes").iterdir(), key=os.path.getsize))
    assert (
        metadata.metadata[b"tfwire.format_version"],
        metadata.row_group(0).column(0).compression,
    ) == (b"1", "ZSTD")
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
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "rewritten" in cli("ingest", path, "-o", out).err
    assert names(out) == ["n0", "n7", "n2"]
    path.write_bytes(b"")
    assert "rewritten" in cli("ingest", path, "-o", out).err
    assert names(out) == []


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


def test_a_crash_at_every_change_to_the_directory(write, out, small_parts, monkeypatch):
    """The copy that is taken before each rename or removal is what a kill there would leave."""
    path, crashes = (
        write("trace", tfrecord(*[SMALL + field for field in (b"\x78\x01", b"\x78\x02")])),
        [],
    )
    cli("ingest", path, "-o", out)
    path.write_bytes(tfrecord(SMALL, SMALL, SMALL))

    def after_a_copy(change):
        def changed(*arguments, **options):
            crashes.append(shutil.copytree(out, out.with_name(f"crash{len(crashes)}")))
            return change(*arguments, **options)

        return changed

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", after_a_copy(Path.replace))
        patch.setattr(Path, "unlink", after_a_copy(Path.unlink))
        cli("ingest", path, "-o", out)
    assert len(crashes) >= 5 * len(TABLES)
    for crash in crashes:
        records = [
            set(tfwire.scan(crash, table).to_arrow()["record"].to_pylist()) for table in TABLES
        ]
        assert records == [records[0]] * 4
        cli("ingest", path, "-o", crash)
        assert_holds(crash, path)


def test_a_full_disk(write, out, small_parts, monkeypatch):
    path, calls = write("trace", tfrecord(SMALL, SMALL, SMALL)), []

    def fsync(descriptor):
        calls.append(descriptor)
        if len(calls) == 18:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert "No space left" in cli("ingest", path, "-o", out, status=2).err
    assert len(names(out)) == 14
    cli("ingest", path, "-o", out)
    assert_holds(out, path)


def test_a_write_that_the_system_refuses(out):
    script = """
        import resource, sys
        from tfwire._cli.main import main
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        sys.exit(main(["ingest", sys.argv[1], "-o", sys.argv[2]]))
    """
    result = python(script, files.RNN, out)
    assert (result.returncode, result.stderr.count("\n"), names(out)) == (2, 1, []), result.stderr
    cli("ingest", files.RNN, "-o", out)
    assert_holds(out, files.RNN)


def test_kill_and_two_ingests_at_once(write, out, tmp_path):
    for index in range(40):
        write(f"logs/{index}", tfrecord(numbered(index), SMALL))
    command = [*COMMAND, "ingest", tmp_path / "logs", "-o", out]
    with subprocess.Popen(command) as process:
        wait_for(lambda: (out / "nodes").is_dir() and len(os.listdir(out / "nodes")) > 3)
        process.kill()
    assert [process.wait(120) for process in [subprocess.Popen(command) for _ in range(2)]] == [
        0,
        0,
    ]
    assert_holds(out, tmp_path / "logs")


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


def test_format_version_1_still_opens_and_grows(out, write):
    """tests/data/dataset_v1 was ingested from the two files below. Never regenerate it."""
    shutil.copytree(DATA / "dataset_v1", out)
    sources = [files.TRACES / "small.steps.tfrecord", files.DIALECTS / "context_lanes.pbtxt"]
    for table in TABLES:
        found, expected = (
            tfwire.scan(each, table).to_arrow().drop_columns("source") for each in (out, sources)
        )
        assert found.equals(expected)
    cli("ingest", write("trace", record(9)), "-o", out)
    assert (len(names(out)), names(out)[-1]) == (3 * 14 + 11 + 1, "n9")


def test_a_newer_or_damaged_dataset_is_refused(out):
    cli("ingest", files.CLUSTER, "-o", out)
    part = max((out / "nodes").iterdir())
    data = part.read_bytes()
    part.write_bytes(data[:700] + bytes(300) + data[1000:])
    with pytest.raises(tfwire.DecodeError, match="damaged"):
        tfwire.scan(out).to_arrow()
    pq.write_table(
        tfwire.scan(SMALL).to_arrow().replace_schema_metadata({"tfwire.format_version": "2"}), part
    )
    for command in (["summary", out], ["ingest", files.CLUSTER, "-o", out]):
        assert "version is 2" in cli(*command, status=2).err
