"""Which files are the same source: through moves, rotation and new signatures."""

import builtins
import errno
import functools
import gzip
import http.server
import os
import re
import shutil
import threading

import fsspec
import pytest
from support.datasets import append, assert_holds, held, record, records, stored
from support.files import tfrecord
from support.made_up import numbered
from support.running import cli, cli_json, on_posix
from support.timelines import timeline

import tfwire
from tfwire._formats.opening.files import TraceFile

pytestmark = pytest.mark.one_backend


def test_logs_that_were_moved_and_then_grew(write, out, tmp_path):
    write("logs/a", records(0, 1)), write("logs/b", records(2))
    cli("ingest", tmp_path / "logs", "-o", out)
    shutil.copytree(tmp_path / "logs", tmp_path / "archive"), shutil.rmtree(tmp_path / "logs")
    append(tmp_path / "archive" / "b", record(3))
    outcome = cli_json("ingest", tmp_path / "archive", "-o", out)
    assert outcome == {"new": 0, "grown": 1, "rewritten": 0, "unchanged": 1, "rows": 1}
    write("logs/a", records(4))
    assert not cli("ingest", tmp_path / "logs", tmp_path / "archive", "-o", out).err
    assert held(out) == [0, 1, 2, 3, 4]
    steps = stored(out, "steps").to_pylist()
    assert len({(step["source"], step["record"]) for step in steps}) == 5


@pytest.mark.parametrize("together", [False, True])
def test_equal_files_of_two_runs_are_two_sources(together, write, out, tmp_path):
    write("logs/a/trace", records(0))
    together or cli("ingest", tmp_path / "logs", "-o", out)
    write("logs/b/trace", records(0))
    cli("ingest", tmp_path / "logs", "-o", out)
    assert stored(out)["run"].to_pylist() == ["a", "b"]


def test_a_file_that_only_begins_as_one_that_is_gone(write, out, monkeypatch):
    monkeypatch.setattr("tfwire._dataset.ingestion.staging._HEAD_BYTES", 1)
    monkeypatch.setattr("tfwire._sources.window.CHUNK_BYTES", 1)
    cli("ingest", path := write("a", records(0, 1)), "-o", out)
    path.unlink()
    cli("ingest", write("b", records(0, 2)), "-o", out)
    assert held(out) == [0, 1, 2]


@on_posix
def test_a_file_url_a_link_and_an_archive_of_the_logs(write, out, tmp_path):
    path = write("logs/a", records(0))
    (tmp_path / "link").symlink_to(path.parent)
    for name in (path, f"file://{path}", f"file://{path.parent}", tmp_path / "link"):
        cli("ingest", name, "-o", out)
    archive = shutil.make_archive(tmp_path / "old", "zip", path.parent)
    path.unlink()
    cli("ingest", archive, "-o", out)
    cli("ingest", shutil.move(archive, tmp_path / "older.zip"), "-o", out)
    assert held(out) == [0]


def test_logs_that_were_moved_to_a_store(write, out):
    cli("ingest", path := write("a", records(0)), "-o", out)
    fsspec.filesystem("memory").pipe("/moved/a", records(0, 1)), path.unlink()
    cli("ingest", "memory://moved", "-o", out)
    assert held(out) == [0, 1]


def renamed(path, name):
    path.rename(path.with_name(name))


def copied_and_truncated(path, name):
    shutil.copy(path, path.with_name(name)), os.truncate(path, 0)


def compressed(path, name):
    path.with_name(f"{name}.gz").write_bytes(gzip.compress(path.read_bytes())), path.unlink()


@pytest.mark.parametrize("rotate", [renamed, copied_and_truncated, compressed])
@pytest.mark.parametrize("name", ["a.{}.tfrecord", "a.tfrecord.{}"])
@pytest.mark.parametrize("asked", ["", "a.tfrecord"])
def test_rotation_between_runs_keeps_every_row(rotate, name, asked, write, out):
    path = write("logs/a.tfrecord", records(0))
    for turn in (0, 2):
        assert not cli("ingest", path.parent / asked, "-o", out).err
        append(path, record(turn + 1))
        for old in path.parent.glob(name.format(1) + "*"):
            renamed(old, old.name.replace("1", "2"))
        rotate(path, name.format(1))
        append(path, record(turn + 2))
    for _ in range(2):
        assert not cli("ingest", path.parent / asked, "-o", out).err
    assert held(out) == [0, 1, 2, 3, 4]


def test_rotation_that_overwrites_the_oldest_file_or_swaps_two(write, out):
    new, old = write("logs/a", records(1)), write("logs/a.1", records(0))
    cli("ingest", new.parent, "-o", out)
    new.replace(old), new.write_bytes(records(2))
    assert not cli("ingest", new.parent, "-o", out).err
    new.write_bytes(records(1)), old.write_bytes(records(2))
    assert not cli("ingest", new.parent, "-o", out).err
    assert held(out) == [0, 1, 2]


def test_each_named_run_keeps_its_rows_though_they_share_a_path(write, out):
    for index, run in enumerate(["monday", "tuesday"]):
        assert not cli("ingest", path := write("a", records(index)), "-o", out, "--run", run).err
    assert "as run 'tuesday'" in cli("ingest", path, "-o", out, "--run", "wednesday").err
    cli("ingest", write("a", records(2)), "-o", out, "--run", "tuesday", "--replace")
    found = stored(out).select(["run", "node_name"]).to_pydict()
    assert found == {"run": ["monday", "tuesday"], "node_name": ["n0", "n2"]}


def test_a_file_of_one_step_is_numbered_anew_when_it_grows(write, out):
    path = write("trace_40.tfrecord", tfrecord(numbered(0)))
    cli("ingest", path, "-o", out)
    assert stored(out)["step"].to_pylist() == [40]
    append(path, tfrecord(numbered(1)))
    assert cli_json("ingest", path, "-o", out)["grown"] == 1
    assert_holds(out, path)


@pytest.mark.parametrize("flags", [[], ["--follow", "--idle-timeout", 0]])
def test_what_cannot_be_read_costs_a_warning(flags, write, out, tmp_path, monkeypatch):
    for index, name in enumerate(["a", "lost+found/b", "secret", "z"]):
        write(f"logs/{name}", records(index))

    def refusing(function, name):
        def guarded(path, *arguments, **options):
            if str(path).endswith(name):
                raise PermissionError(errno.EACCES, "Permission denied", path)
            return function(path, *arguments, **options)

        return guarded

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing(os.scandir, "lost+found"))
        patch.setattr(builtins, "open", refusing(open, "secret"))
        lines = cli("ingest", tmp_path / "logs", "-o", out, *flags).err.splitlines()
    assert [("lost+found" in line, "secret" in line) for line in lines] == [(1, 0), (0, 1)]
    assert held(out) == [0, 3]
    cli("ingest", tmp_path / "logs", "-o", out)
    assert held(out) == [0, 1, 2, 3]


def test_a_file_that_is_deleted_or_fails_in_mid_run(write, out, monkeypatch):
    first, doomed, _ = (write(f"logs/{n}", records(2 * n, 2 * n + 1)) for n in range(3))
    monkeypatch.setattr("tfwire._sources.window.CHUNK_BYTES", 1)
    opened = TraceFile.__init__

    def failing(file, source, *arguments, **options):
        opened(file, source, *arguments, **options)
        if source.name == str(first):
            doomed.unlink(missing_ok=True)
            pieces = file.cutter.pieces

            def half(until=None):
                yield from pieces(2)
                raise OSError(errno.EIO, "Input/output error")

            file.cutter.pieces = half

    with monkeypatch.context() as patch, pytest.warns(UserWarning) as caught:
        patch.setattr(TraceFile, "__init__", failing)
        tfwire.ingest(first.parent, out, on_damage="skip")
    assert sorted(re.split(r"[/\\]", str(each.message))[-1] for each in caught) == [
        "1 was deleted before it could be read",
        "output error",
    ]
    assert held(out) == [0, 4, 5]
    tfwire.ingest(first.parent, out)
    assert held(out) == [0, 1, 4, 5]


@pytest.mark.parametrize(
    "encode",
    [
        lambda step: step.SerializeToString(),
        lambda step: str(step).encode(),
        lambda step: gzip.compress(step.SerializeToString()),
        timeline,
    ],
    ids=["binary", "text", "gzip", "timeline"],
)
def test_a_file_of_one_message_is_unchanged_moved_or_rewritten(encode, write, out):
    cli("ingest", path := write("a", encode(numbered(0))), "-o", out)
    path.touch()
    assert cli_json("ingest", path, "-o", out)["unchanged"] == 1
    path = path.rename(path.with_name("b"))
    assert cli_json("ingest", path, "-o", out)["unchanged"] == 1
    path.write_bytes(encode(numbered(1)))
    assert (cli_json("ingest", path, "-o", out, "--replace")["rewritten"], held(out)) == (1, [1])


def test_a_url_that_is_signed_again_and_its_secrets(write, out, tmp_path):
    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

    path, handler = write("a", records(0)), functools.partial(Quiet, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            for index, query in enumerate(["X-Amz-Signature=hunter1", "sig=hunter2", "t=17"], 1):
                append(path, record(index))
                url = f"http://me:hunter3@127.0.0.1:{server.server_port}/a?{query}"
                assert cli_json("ingest", url, "-o", out)["new"] == (index == 1)
        finally:
            server.shutdown()
    assert held(out) == [0, 1, 2, 3]
    assert "hunter" not in str(stored(out).to_pydict())
    assert not [file for file in out.glob("*/*") if b"hunter" in file.read_bytes()]
