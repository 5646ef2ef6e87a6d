"""The native primitives against the pure ones, and the choice between them."""

import importlib
import os
import random
import shutil
import tomllib
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pyarrow as pa
import pytest
from google.protobuf import json_format
from support.files import (
    DIALECTS,
    ROOT,
    SMALL,
    TRACES,
    delimited,
    field,
    scalar_event,
    tfrecord,
    trace_event,
)
from support.google import google
from support.made_up import mutated, random_fields
from support.running import NATIVE, on_posix, python

import tfwire
from tfwire._backend import primitives, pure
from tfwire._backend.pure.validation import validate
from tfwire._containers.pieces import Block
from tfwire._formats.stepstats.blocks import Origin
from tfwire._messages import json_parser, text_parser
from tfwire._schema.columns import TABLES, TEXT_COLUMNS, Request
from tfwire._schema.wire import WireError

pytestmark = pytest.mark.one_backend
both = pytest.mark.skipif(not NATIVE, reason="needs the native back end")


@both
def test_the_same_names():
    assert set(pure.__all__) <= set(dir(primitives))


@both
def test_the_same_flaws_at_the_same_places():
    rng, refused = random.Random(1), 0
    for _ in range(4000):
        data = mutated(rng, SMALL)
        try:
            validate(tfwire.StepStats.DESCRIPTOR, data, 0, len(data))
        except WireError as flaw:
            refused += 1
            with pytest.raises(tfwire.DecodeError) as caught:
                tfwire.StepStats.FromString(data)
            assert caught.value.args == tfwire._errors.invalid("StepStats", flaw.flaw, flaw.at).args
        else:
            tfwire.StepStats.FromString(data)
    assert 500 < refused < 3900


@pytest.fixture
def pure_gives_native_views(monkeypatch):
    envelope = importlib.import_module("tfwire._backend.pure.envelope")
    monkeypatch.setattr(
        envelope, "view", lambda cls, data, start, end: cls.FromString(data[start:end])
    )


@both
def test_the_same_records_and_envelopes(pure_gives_native_views):
    rng, row = random.Random(2), field(1, field(1, b"/cpu:0") + field(2, b"\x10\x01"))
    summary = google("Event")(
        summary={"value": [{"tag": "a", "tensor": {"string_val": [field(1, row)]}}]}
    )
    seeds = [
        row,
        field(1, row) + field(3, b""),
        *(e.SerializeToString() for e in (trace_event(row, -3), scalar_event(), summary)),
    ]
    for _ in range(3000):
        records = [mutated(rng, rng.choice(seeds)) for _ in range(3)]
        framing, join = rng.choice([("tfrecord", tfrecord), ("delimited", delimited)])
        data = join(*records)
        data = (
            mutated(rng, data + bytes(rng.choice([0, 20])) + data) if rng.random() < 0.5 else data
        )
        arguments = data, 0, framing, rng.choice([20, 1 << 31]), 9
        framed, expected = primitives.frame(*arguments), pure.frame(*arguments)
        assert [getattr(framed, name) for name in expected._fields] == list(expected)
        assert primitives.find_header(data, framed.end) == pure.find_header(data, framed.end)
        message, guess = rng.choice(["Event", "StepStats", "RunMetadata"]), rng.random() < 0.8
        block = Block(data, 0, framed.end, framed.records, framing, message, guess, "s", 0, 0)
        assert unpacked(primitives, block) == unpacked(pure, block)


def unpacked(back_end, block):
    traces = back_end.unpack(block, 1)
    return (
        *(traces.end, traces.count, traces.untimed, traces.records(0), traces.messages()),
        [(label.step, label.tag, repr(label.wall_time)) for label in traces.labels()],
        traces.fault and (traces.fault.flaw, traces.fault.at, traces.fault.after),
    )


def scrambled(rng, text):
    pieces = [
        *" :/#@_,<>()[]=.\né",
        "MEMCPY",
        "Memcpy",
        "HtoD",
        "stream:",
        "stream#",
        "edge_1_",
        "9" * 18,
        " bytes",
        "@@",
        " = ",
        "gpu:0",
        "job:a",
    ]
    for _ in range(rng.randrange(3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(["", *pieces]) + text[at + rng.choice([0, 0, 1, 4, 99]) :]
    return text


@both
def test_the_same_columns(pure_gives_native_views):
    rng = random.Random(3)
    originals = [step.stats for step in tfwire.read(DIALECTS)]
    for _ in range(400):
        builder = rng.choice(originals).to_builder()
        for device in builder.dev_stats:
            device.device = scrambled(rng, device.device)
            device.node_stats.add(**random_fields(rng, google("NodeExecStats").DESCRIPTOR))
            for row in device.node_stats:
                row.node_name, row.timeline_label = (
                    scrambled(rng, row.node_name),
                    scrambled(rng, row.timeline_label),
                )
        data = builder.SerializeToString()
        block = Block(data, 0, len(data), 1, "whole", "StepStats", False, "s", 0, 0)
        assert tabulated(primitives, block) == tabulated(pure, block)


def tabulated(back_end, block):
    """Every column of every table, as Arrow and as numbers, and the steps' times."""
    selections = TABLES | {"nodes": (*TABLES["nodes"], "inputs", "details")}
    traces, origin, names = back_end.unpack(block, 1), Origin("s", "r", 2, [1]), back_end.Names()
    walk = traces.walk(Request.of(selections), origin, None, True)
    arrow = [{table: pa.record_batch(b) for table, b in batches.items()} for batches in walk]
    numbers = {
        (table, name): [names[n] if name in TEXT_COLUMNS else n for n in memoryview(data).cast("q")]
        for batches in traces.walk(Request.of(selections, names), origin)
        for table, batch in batches.items()
        for name, data in batch.items()
    }
    extremes = ("rows", "first_starts", "last_starts", "last_ends", "shortest")
    return arrow, numbers, [getattr(walk.times(), name) for name in extremes]


@both
@pytest.mark.parametrize("name", ["StepStats", "ConfigProto", "Event", "TensorProto"])
def test_what_the_fast_parsers_take_the_general_ones_take_alike(name, monkeypatch):
    rng, descriptor, taken = random.Random(name), getattr(tfwire, name).DESCRIPTOR, 0
    for module in (text_parser, json_parser):
        monkeypatch.setattr(module, "primitives", pure)
    for _ in range(1500):
        message = google(name)(**random_fields(rng, google(name).DESCRIPTOR, 3))
        fast, general, dump = rng.choice(
            [
                (primitives.parse_text, text_parser.parse_text, str(message)),
                (primitives.parse_json, json_parser.parse_json, json_format.MessageToJson(message)),
            ]
        )
        at = rng.randrange(len(dump) + 1)
        dump = dump[:at] + rng.choice(["", *'0-+.e"\\{}[]:,#x\n']) + dump[at + rng.randrange(3) :]
        if (parsed := fast(descriptor._message_class, dump, {}, skipped := set())) is not None:
            taken, unknown = taken + 1, set()
            assert (general(descriptor, dump, unknown), unknown) == (parsed, skipped), dump
    assert taken > 300


def test_one_version():
    cargo = tomllib.loads((ROOT / "Cargo.toml").read_text())
    assert tfwire.__version__ == cargo["workspace"]["package"]["version"]


@pytest.mark.parametrize(
    ("module", "wanted", "out", "err"),
    [
        (None, "", "pure\n", ""),
        (b"not a library", "", "pure\n", "much slower pure back end"),
        (b"not a library", "pure", "pure\n", ""),
        (b"not a library", "native", "", "does not load"),
        (None, "native", "", "does not load"),
        (None, "fast", "", "'native' or 'pure'"),
    ],
)
def test_the_choice_is_visible(tmp_path, module, wanted, out, err):
    copy = shutil.copytree(
        Path(tfwire.__file__).parent,
        tmp_path / "tfwire",
        ignore=shutil.ignore_patterns("*.so", "*.pyd"),
    )
    if module:
        (copy / f"_native{EXTENSION_SUFFIXES[-1]}").write_bytes(module)
    result = python(
        "import tfwire; print(tfwire.backend)",
        cwd=tmp_path,
        env=os.environ | {"TFWIRE_BACKEND": wanted},
    )
    assert result.stdout == out
    assert err in result.stderr if err else not result.stderr


@pytest.mark.parametrize("backend", ["native", "pure"] if NATIVE else ["pure"])
@on_posix
def test_the_core_needs_only_the_standard_library(tmp_path, backend):
    script = """
        import sys
        sys.path[:] = [path for path in sys.path if "site-packages" not in path] + [sys.argv[1]]
        from tfwire._cli.main import main
        trace = sys.argv[2]
        convert, timeline = ["convert", "-o", "a.json.gz"], ["timeline", "-o", "t.json"]
        answers = ["summary"], ["memory"], ["critical-path"]
        for command in (["info"], ["cat"], convert, timeline, *answers):
            assert main([*command, trace]) == 0
        assert main(["diff", trace, trace]) == 2
    """
    home = Path(tfwire.__file__).parent.parent
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "tfwire").symlink_to(home / "tfwire")
    result = python(
        script,
        tmp_path / "home",
        TRACES / "small.steps.tfrecord.gz",
        cwd=tmp_path,
        env=os.environ | {"TFWIRE_BACKEND": backend},
    )
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("\n") == 1 and "pip install numpy" in result.stderr
