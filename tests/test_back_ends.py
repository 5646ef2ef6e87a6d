"""The native primitives against the pure ones, and the choice between them."""

import importlib
import io
import json
import os
import random
import shutil
import tomllib
from pathlib import Path

import pytest
from google.protobuf import json_format
from support.files import (
    CLUSTER,
    DIALECTS,
    RNN,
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
from support.made_up import CPU, GPU, mutated, node, random_fields, stats
from support.running import NATIVE, python

import tfwire
from tfwire._backend import primitives, pure
from tfwire._backend.pure.validation import validate
from tfwire._messages import json_parser, text_parser
from tfwire._schema.columns import TABLES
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


@both
def test_the_same_records_and_envelopes(monkeypatch):
    envelope = importlib.import_module("tfwire._backend.pure.envelope")
    monkeypatch.setattr(
        envelope, "view", lambda cls, data, start, end: cls.FromString(data[start:end])
    )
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
        end, count, *_ = framed = primitives.frame(*arguments)
        assert framed == pure.frame(*arguments)
        assert primitives.find_header(data, end) == pure.find_header(data, end)
        arguments = (
            data,
            (0, end, count),
            framing,
            rng.choice(["Event", "StepStats", "RunMetadata"]),
            rng.random() < 0.8,
        )
        found, expected = primitives.unpack(*arguments), pure.unpack(*arguments)
        assert repr(found) == repr(expected)
        assert [t[0] for t in found[0]] == [t[0] for t in expected[0]]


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
def test_the_same_columns():
    rng = random.Random(3)
    originals = [step.stats for step in tfwire.read(DIALECTS)]
    for _ in range(1500):
        builder = rng.choice(originals).to_builder()
        for device in builder.dev_stats:
            device.device = scrambled(rng, device.device)
            device.node_stats.add(**random_fields(rng, google("NodeExecStats").DESCRIPTOR))
            for row in device.node_stats:
                row.node_name, row.timeline_label = (
                    scrambled(rng, row.node_name),
                    scrambled(rng, row.timeline_label),
                )
        steps = [tfwire.Step(builder.build(), 1, "t", None, "s", 2)]
        for table, names in TABLES.items():
            found, expected = (
                [b.to_pydict() for b in each.Tabulator(table, names, "s", steps)]
                for each in (primitives, pure)
            )
            assert found == expected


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


@both
@pytest.mark.filterwarnings("ignore:.*another clock")
def test_the_same_timeline(monkeypatch):
    def events(source):
        tfwire.analysis.timeline(source, file := io.BytesIO(), memory=False)
        found = json.loads(file.getvalue(), parse_int=float)["traceEvents"]
        arrows = [(e["pid"], e["tid"], e["ts"]) for e in found if e["ph"] in "sf"]
        return [e for e in found if e["ph"] in "MX"], sorted(
            zip(arrows[::2], arrows[1::2], strict=True)
        )

    rng, names = random.Random(4), ["a", "b", "c", "a/_1", "b_S3", "^c", "a:1", "é", "d/_2_S1"]

    def rows(rename):
        times = ((rng.randrange(30), rng.randrange(6)) for _ in range(8))
        return [rename(node(rng.choice("abcdé"), *each, rng.sample(names, 3))) for each in times]

    def arrival(row):
        return row | {
            "node_name": "RecvTensor",
            "timeline_label": f"edge_1_{row['node_name']} from x",
        }

    lanes = {GPU: dict, "/gpu:0/stream:1": dict, CPU: arrival}
    made_up = [
        stats(
            *rows(dict),
            device="/cpu:0",
            others={d: rows(f) + rows(dict)[:2] for d, f in lanes.items()},
        )
        for _ in range(200)
    ]
    sources = [made_up, RNN, CLUSTER, DIALECTS]
    drawn = list(map(events, sources))
    monkeypatch.setattr(primitives, "draw_step", pure.draw_step)
    assert drawn == list(map(events, sources))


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
        (copy / "_native.abi3.so").write_bytes(module)
    result = python(
        "import tfwire; print(tfwire.backend)",
        cwd=tmp_path,
        env=os.environ | {"TFWIRE_BACKEND": wanted},
    )
    assert result.stdout == out
    assert err in result.stderr if err else not result.stderr


@pytest.mark.parametrize("backend", ["native", "pure"] if NATIVE else ["pure"])
def test_the_core_needs_only_the_standard_library(tmp_path, backend):
    script = """
        import sys
        sys.path[:] = [path for path in sys.path if "site-packages" not in path] + [sys.argv[1]]
        from tfwire._cli.main import main
        trace = sys.argv[2]
        convert, timeline = ["convert", "-o", "a.json.gz"], ["timeline", "-o", "t.json"]
        for command in (["info"], ["cat"], convert, timeline):
            assert main([*command, trace]) == 0
        assert main(["summary", trace]) == 2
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
    assert result.stderr.count("\n") == 1 and "pip install duckdb" in result.stderr
