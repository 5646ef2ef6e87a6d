import csv
import io
import json
import os
import subprocess

import pytest
from google.protobuf import json_format
from support import files
from support.files import (
    CLUSTER,
    CONVNET,
    SMALL,
    TRACES,
    google_steps,
    scalar_event,
    tfrecord,
    trace_event,
)
from support.google import StepStats, google
from support.made_up import EPOCH_US, HOSTILE_NAMES, node, numbered, stats
from support.running import COMMAND, cli, cli_json, on_posix

import tfwire

COMMANDS = [
    "info",
    "cat",
    "convert",
    "ingest",
    "summary",
    "memory",
    "critical-path",
    "diff",
    "sql",
    "timeline",
    "report",
]
DAMAGED = tfrecord(numbered(0)) + bytes(40) + tfrecord(numbered(1))


def arguments(command, source, tmp_path):
    before = {"sql": ["select device, name, op from nodes"], "diff": [source]}.get(command, [])
    after = (
        ["-o", tmp_path / "output"]
        if command in ("convert", "ingest", "timeline", "report")
        else []
    )
    return [command, *before, source, *after]


def test_the_version_names_the_back_end():
    assert cli("--version").out == f"tfwire {tfwire.__version__} ({tfwire.backend} back end)\n"
    cli(status=2)


@pytest.mark.parametrize("command", COMMANDS)
def test_what_every_command_does(command, write, tmp_path):
    assert f"example:\n  tfwire {command} " in cli(command, "--help").out
    assert "No such file" in cli(*arguments(command, tmp_path / "missing", tmp_path), status=2).err
    line = arguments(command, write("damaged", DAMAGED), tmp_path)
    assert "hole" in cli(*line, "--strict", status=2).err
    assert command == "ingest" or os.listdir(tmp_path) == ["damaged"]
    # Two steps are too few to judge.
    said = cli(*line, status=2 * (command == "diff")).err
    assert said.count("40 bytes skipped") == 1 + (command == "diff")


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("name", "reason"), [("tf2_trace_export", "trace_export"), ("pytorch", "add_graph")]
)
def test_a_trace_with_no_rows_is_explained(command, name, reason, tmp_path):
    if name == "pytorch" and command in ("cat", "convert"):
        assert "error" not in cli(*arguments(command, TRACES / name, tmp_path)).err
        return
    result = cli(
        *arguments(command, TRACES / name, tmp_path), status=0 if command in COMMANDS[:4] else 2
    )
    assert reason in result.out + result.err and "FULL_TRACE" in result.out + result.err


@pytest.mark.parametrize(
    "command", ["info", "cat", "summary", "memory", "critical-path", "diff", "sql"]
)
@on_posix
def test_names_stay_text_in_the_terminal(command, write, tmp_path):
    def row(index, name):
        memory = [
            {
                "allocator_name": name,
                "allocation_records": [{"alloc_micros": EPOCH_US, "alloc_bytes": 8}],
            }
        ]
        return node(name, index, inputs=HOSTILE_NAMES[:index], memory=memory)

    step = stats(
        *(row(*each) for each in enumerate([*HOSTILE_NAMES, "世" * 200])),
        device=HOSTILE_NAMES[5] * 9 + "/cpu:0",
    )
    path = write("\x1b[2J", tfrecord(trace_event(step, tag=HOSTILE_NAMES[5])) * 3 + b"cut")
    line = *arguments(command, path, tmp_path), *["--by", "node"] * (command == "summary")
    result = cli(*line, is_terminal=True)
    assert (result.out + result.err).replace("\n", "").isprintable()
    assert "[bold]x[/bold]" in result.out or command in ("info", "diff", "critical-path")
    assert command == "cat" or all(
        len(line) + line.count("世") <= 100 for line in result.out.splitlines() if "[2J" not in line
    )


def test_info(write):
    found = cli_json("info", CONVNET, CLUSTER, write("damaged", DAMAGED))
    assert (found["steps"], found["rows"], found["lost_bytes"]) == (17, 6190 + 465 + 2, 40)
    layouts = [
        (f["format"], f["compression"], f["records"], len(f["devices"])) for f in found["files"]
    ]
    assert layouts == [
        ("events", "gzip", 23, 1),
        ("delimited", "zstd", 5, 3),
        ("tfrecord", None, 2, 1),
    ]
    assert [(d["offset"], d["size"]) for d in found["files"][2]["damage"]] == [
        (len(tfrecord(numbered(0))), 40)
    ]
    listing = cli("info", TRACES).out
    assert all(text in listing for text in ("81 events", "3,578 rows", "passed over 4 other files"))


def test_cat_prints_as_google_does():
    assert cli("cat", TRACES / "small.step_stats.json").out == str(StepStats.FromString(SMALL))
    assert cli_json("cat", TRACES / "small.step_stats.pb") == json_format.MessageToDict(
        StepStats.FromString(SMALL)
    )
    for flags in ([], ["--json"], ["--type", "RunMetadata"]):
        steps = tfwire.read(cli("cat", CLUSTER, *flags).out.encode())
        assert [StepStats.FromString(s.stats.SerializeToString()) for s in steps] == [
            s[3] for s in google_steps(CLUSTER)
        ]


def test_cat_any_message(write):
    text, config = (
        (TRACES / "session.config.pbtxt").read_text(),
        (TRACES / "session.config.pb").read_bytes(),
    )
    as_json = json_format.MessageToJson(google("ConfigProto").FromString(config)).encode()
    for data in (
        config,
        text.encode("utf-8-sig"),
        as_json,
        files.COMPRESSORS["gzip"](tfrecord(config)),
    ):
        assert cli("cat", write("config", data), "--type", "ConfigProto").out == text
    assert (
        cli("cat", write("device", b"\n " + b"x" * 32), "--type", "tensorflow.NamedDevice").out
        == f'name: "{"x" * 32}"\n'
    )
    assert "cost_graph {" in cli("cat", files.RNN, "--type", "RunMetadata").out
    assert cli("cat", TRACES / "pytorch", "--type", "Event", "--json").out.count("\n") == 3
    assert (
        "line 1" in cli("cat", write("bad", b"nonsense: 1"), "--type", "ConfigProto", status=2).err
    )
    assert "no message" in cli("cat", CLUSTER, "--type", "Nonsense", status=2).err


@pytest.mark.parametrize(
    "name", ["a.tfrecord.gz", "a.delimited.zst", "a.jsonl", "a.pbtxt.zlib", "events.out.tfevents.1"]
)
def test_convert(name, tmp_path):
    assert not cli("convert", CLUSTER, "-o", tmp_path / name).err
    assert [s.stats for s in tfwire.read(tmp_path / name)] == [
        s.stats for s in tfwire.read(CLUSTER)
    ]
    assert "--overwrite" in cli("convert", CLUSTER, "-o", tmp_path / name, status=2).err
    cli("convert", TRACES / "small.step_stats.pb", "-o", tmp_path / name, "--overwrite")
    assert [step.stats.SerializeToString() for step in tfwire.read(tmp_path)] == [SMALL]


def test_convert_says_what_it_cannot_keep(tmp_path):
    warnings = cli("convert", CONVNET, "-o", tmp_path / "a.tfrecord").err
    assert warnings.count("steps and tags") == warnings.count("graphs and other summaries") == 1
    assert "one message" in cli("convert", CLUSTER, "-o", tmp_path / "a.pb", status=2).err
    assert os.listdir(tmp_path) == ["a.tfrecord"]


def test_convert_repairs_an_event_file_in_place(write):
    good = [
        tfrecord(each)
        for each in (files.VERSION_EVENT, scalar_event(), trace_event(numbered(1), 9, "tag"))
    ]
    path = write(
        "events.out.tfevents.1",
        good[0] + b"rubbish" + good[1] + tfrecord(b"\xff") + good[2] + good[2][:20],
    )
    assert cli("convert", path, "-o", path, "--overwrite").err.count("skipped") == 3
    assert path.read_bytes() == b"".join(good)


def test_an_output_never_replaces_its_source(write):
    path = write("trace.json", tfrecord(SMALL))
    for command in ("timeline", "report"):
        assert "both" in cli(command, path, "-o", path, status=2).err


def test_sql(write):
    path = write("trace", tfrecord(stats(*(node(name) for name in HOSTILE_NAMES))))
    query = 'select name, -duration_ns as "=n", 1.5 as x, null as y from nodes order by row'
    assert cli_json("sql", query, path) == [
        {"name": name, "=n": -1000, "x": 1.5, "y": None} for name in HOSTILE_NAMES
    ]
    header, *rows = csv.reader(io.StringIO(cli("sql", query, path, "--csv").out))
    assert (header[1], rows[2], rows[3][0]) == (
        "'=n",
        ["'=1+1", "-1000", "1.5", ""],
        HOSTILE_NAMES[3],
    )
    assert cli("sql", "select count(*) as n from nodes", path).out == "n\n7\n"
    assert cli_json("sql", "from allocations", path) == []
    assert "first 1000" in cli("sql", "from range(1001)", path).err
    assert "nonsense" in cli("sql", "select nonsense from nodes", path, status=2).err


@pytest.mark.parametrize("command", ["info", "summary"])
def test_standard_input(command):
    result = subprocess.run(
        [*COMMAND, command, "-", "--json"], input=CLUSTER.read_bytes(), capture_output=True
    )
    assert (json.loads(result.stdout)["rows"], result.stderr) == (465, b"")


@pytest.mark.parametrize(
    ("line", "status"),
    [
        (["cat", CLUSTER], 0),
        (["sql", "from nodes", CLUSTER, "--csv"], 0),
        (["timeline", CLUSTER, "-o", "-"], 0),
        (["diff", files.BEFORE, files.AFTER], 1),
    ],
    ids=["cat", "sql", "timeline", "diff"],
)
def test_a_closed_pipe_is_quiet(line, status):
    with subprocess.Popen(
        [*COMMAND, *line], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", status)


def test_piped_names_are_utf8(write):
    path = write("trace", stats(node("世界", 0)).SerializeToString())
    line = [*COMMAND, "sql", "select node_name from nodes", path, "--csv"]
    assert subprocess.check_output(line).decode().split() == ["node_name", "世界"]


@pytest.mark.parametrize("command", ["ingest", "summary"])
def test_a_terminal_gets_a_progress_bar(command, tmp_path):
    pty = pytest.importorskip("pty")
    reader, terminal = pty.openpty()
    line = [*COMMAND, *arguments(command, CLUSTER, tmp_path)]
    subprocess.run(
        line,
        stdout=subprocess.DEVNULL,
        stderr=terminal,
        check=True,
        env=os.environ | {"TERM": "xterm"},
    )
    size = f"{CLUSTER.stat().st_size / 1000:.1f}"
    assert f"{size}/{size} kB" in os.read(reader, 1 << 16).decode()
    os.close(reader)
    os.close(terminal)
