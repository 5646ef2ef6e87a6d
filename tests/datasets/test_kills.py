"""A writer that stops at any point, and two writers at once."""

import errno
import os
import shutil
import subprocess
import sys

import pytest
from support import files
from support.datasets import (
    TABLES,
    append,
    assert_holds,
    copies_at_each_change,
    held,
    in_order,
    names,
    record,
    stored,
    tables,
)
from support.files import DATA, SMALL, tfrecord
from support.running import COMMAND, cli, on_posix, python, wait_for

import tfwire

pytestmark = pytest.mark.one_backend
OTHER = SMALL + b"\x78\x01"


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("tfwire._dataset.ingestion.staging.PART_BYTES", 1)
    monkeypatch.setattr("tfwire._sources.window.CHUNK_BYTES", 1)


def assert_survives(command, out, swaps_folders=True):
    """Each kill leaves the tables of before or of after, and the same command then finishes."""
    before, folders = tables(out), [table for table in TABLES if (out / table).exists()]
    with copies_at_each_change(out, swaps_folders) as copies:
        cli(*command, out)
    after = tables(out)
    assert len(copies) >= 5
    for copy in copies:
        assert tables(copy) in (before, after), copy
        for table in folders if swaps_folders and sys.platform == "linux" else ():
            found = in_order(stored(copy, table))
            assert found in (in_order(t[table]).select(found.column_names) for t in (before, after))
        cli("dataset", "check", copy)
        cli(*command, copy)
        assert all(in_order(stored(copy, table)) == in_order(after[table]) for table in TABLES)
        assert not any((copy / "_pending").iterdir())
    return before, after


def test_a_kill_while_replacing_a_source(write, out, small_parts):
    cli("ingest", path := write("trace", record(0)), "-o", out)
    path.write_bytes(tfrecord(SMALL, SMALL))
    assert assert_survives(["ingest", path, "--replace", "-o"], out)[1] == tables(path)


@pytest.mark.parametrize("swaps_folders", [True, False])
def test_a_kill_while_compacting(swaps_folders, write, out, small_parts):
    cli("ingest", path := write("trace", tfrecord(SMALL, OTHER)), "-o", out)
    assert assert_survives(["dataset", "compact"], out, swaps_folders) == (tables(path),) * 2


def test_a_kill_while_removing(write, out, tmp_path):
    write("logs/a/trace", tfrecord(SMALL)), write("logs/b/trace", tfrecord(OTHER))
    cli("ingest", tmp_path / "logs", "-o", out)
    _, after = assert_survives(["dataset", "remove", "--run", "a"], out)
    assert after["steps"]["run"].to_pylist() == ["b"]


def test_a_kill_while_migrating(out):
    shutil.copytree(DATA / "dataset_v1", out)
    before, after = assert_survives(["dataset", "compact"], out)
    assert before == after


def test_a_kill_at_every_change_of_a_first_ingest(write, out, small_parts):
    path = write("trace", tfrecord(SMALL, OTHER))
    with copies_at_each_change(out) as copies:
        cli("ingest", path, "-o", out)
    assert len(copies) > 2 * len(TABLES)
    for copy in copies:
        steps = tfwire.scan(copy, "steps").to_arrow()["record"].to_pylist()
        assert steps in ([], [0], [0, 1])
        assert all(set(rows["record"].to_pylist()) == set(steps) for rows in tables(copy).values())
        cli("ingest", path, "-o", copy)
        assert_holds(copy, path)


@pytest.mark.parametrize("failing", [1, 11, 12, 14, pytest.param(26, marks=on_posix)])
def test_a_full_disk(failing, write, out, small_parts, monkeypatch):
    path, calls = write("trace", tfrecord(SMALL, SMALL, SMALL)), []
    cli("ingest", write("empty", b""), "-o", out)

    def fsync(descriptor):
        calls.append(descriptor)
        if len(calls) >= failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert "No space left" in cli("ingest", path, "-o", out, "--threads", 1, status=2).err
    cli("dataset", "check", out)
    cli("ingest", path, "-o", out)
    assert_holds(out, path)


@on_posix
def test_a_write_that_the_system_refuses(out):
    script = """
        import resource, sys
        from tfwire._cli.main import main
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        sys.exit(main(["ingest", sys.argv[1], "-o", sys.argv[2]]))
    """
    result = python(script, files.RNN, out)
    assert (result.returncode, result.stderr.count("\n"), names(out)) == (2, 1, []), result.stderr
    assert not any((out / "_pending").iterdir())
    cli("ingest", files.RNN, "-o", out)
    assert_holds(out, files.RNN)


def test_a_real_kill_while_following_beside_a_reader_and_then_two_ingests(write, out):
    path = write("logs/a", record(0))
    command = [*COMMAND, "ingest", path.parent, "-o", out]
    cli(*command[len(COMMAND) :])

    def has_come(count):
        found = tfwire.scan(out, columns=["step"]).to_arrow()["step"].to_pylist()
        assert found in (list(range(count - 1)), list(range(count)))
        return len(found) == count

    with subprocess.Popen([*command, "--follow"]) as process:
        try:
            for index in range(1, 5):
                append(path, record(index))
                wait_for(lambda count=index + 1: has_come(count))
        finally:
            process.kill()
    append(path, record(5))
    assert [each.wait(120) for each in [subprocess.Popen(command) for _ in range(2)]] == [0, 0]
    assert held(out) == list(range(6))
