"""Signals, full disks, and outputs that lie among the inputs."""

import contextlib
import os
import shutil
import signal
import subprocess

import pytest
from support.files import CLUSTER, CONVNET, plain, tfrecord
from support.made_up import numbered, numbers
from support.running import COMMAND, cli, on_posix, wait_for
from support.timelines import timeline

import tfwire
from tfwire._cli import info
from tfwire._extras import require

pytestmark = pytest.mark.one_backend


@pytest.mark.parametrize(
    ("line", "stop"),
    [
        (["summary", "-"], signal.SIGINT),
        (["sql", "from nodes", "-"], signal.SIGTERM),
        (["convert", "-", "-o", "out.tfrecord"], signal.SIGTERM),
    ],
    ids=["summary", "sql", "convert"],
)
@on_posix
def test_a_signal_is_quiet_and_leaves_nothing(line, stop, tmp_path):
    with subprocess.Popen(
        [*COMMAND, *line],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        # More than a pipe holds, so the command is reading by the time this returns.
        process.stdin.write(plain(CLUSTER) * 20)
        process.stdin.flush()
        process.send_signal(stop)
        # Python sees a signal that came just before a read only when the read returns.
        process.stdin.close()
        assert (process.wait(60), process.stderr.read()) == (128 + stop, b"")
    assert os.listdir(tmp_path) == []


def wrapped():
    with contextlib.suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGTERM)
    raise RuntimeError("Query interrupted")


def dropped():
    class Finalized:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    Finalized()
    wait_for(lambda: False)


@pytest.mark.parametrize("library", [wrapped, dropped])
def test_a_signal_that_a_library_hides(library, monkeypatch):
    monkeypatch.setattr(info, "info", lambda _: library())
    assert cli("info", "x", status=143).err == ""
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize(
    "line",
    [["sql", "from nodes", "-"], ["convert", CONVNET, "-o", "out"]],
    ids=["sql", "convert"],
)
def test_no_room(line, tmp_path):
    resource = pytest.importorskip("resource")
    result = subprocess.run(
        [*COMMAND, *line],
        input=plain(CLUSTER),
        capture_output=True,
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert (result.returncode, b"Traceback" in result.stderr) == (2, False)
    assert f"{tmp_path}, or set TMPDIR" in result.stderr.decode()
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("command", ["timeline", "report"])
def test_an_output_never_replaces_a_trace_that_was_found(command, write, tmp_path):
    logs = tmp_path / "logs"
    traces = {"trace.json": timeline(numbered(0)), "steps": tfrecord(numbered(1))}
    for name, data in traces.items():
        path = write(f"logs/{name}", data)
        pairs = [(logs, path), (f"{logs}/*", path)]
        if os.name == "posix":
            (link := tmp_path / f"link-{name}").symlink_to(path)
            pairs.append((logs, link))
        for source, output in pairs:
            assert "both" in cli(command, source, "-o", output, status=2).err
        assert path.read_bytes() == data
    archive = shutil.make_archive(tmp_path / "logs", "zip", logs)
    assert "both" in cli(command, archive, "-o", archive, status=2).err
    for _ in range(2):
        cli(command, logs, "-o", logs / "output")
    assert numbers(tfwire.read(logs)) == [1, 0]


def test_converting_a_folder_into_itself(write, tmp_path):
    write("a", tfrecord(numbered(0)))
    output = write("b.tfrecord", tfrecord(numbered(1)))
    cli("convert", tmp_path, "-o", output, "--overwrite")
    assert numbers(tfwire.read(output)) == [0, 1]
    output.unlink()
    for _ in range(3):
        cli("convert", tmp_path, "-o", output, "--overwrite")
        assert numbers(tfwire.read(output)) == [0]


@pytest.mark.parametrize(("command", "status"), [("info", 0), ("summary", 2)])
def test_an_empty_folder_is_said_to_be_empty(command, status, tmp_path):
    (tmp_path / "train").mkdir()
    assert cli(command, tmp_path, status=status).err.count(f"{tmp_path} is empty") == 1


def test_advice_names_flags(write, tmp_path):
    cli("ingest", CLUSTER, "-o", tmp_path / "dataset")
    for line, advice in (
        (["summary", write("notes", b"hello")], "with --format and --message."),
        (["info", CLUSTER, "--max-record-bytes", "9", "--strict"], "--max-record-bytes (9)"),
        (["cat", tmp_path / "dataset"], "use tfwire sql"),
    ):
        said = cli(*line, status=2).err
        assert advice in said and "=" not in said


def test_a_package_that_fails_to_import_is_not_said_to_be_missing(write, monkeypatch):
    monkeypatch.syspath_prepend(write("broken.py", b"import a_library_that_is_gone").parent)
    with pytest.raises(ImportError, match=r"installed but fails to import.*a_library_that_is_gone"):
        require("broken", "a feature")
    with pytest.raises(ImportError, match="pip install absent"):
        require("absent.part", "a feature")
