"""Dumps among headings, log lines and the like."""

import json

import pytest
from google.protobuf import json_format, text_format
from support.files import Drip, shared
from support.google import RunMetadata
from support.made_up import GPU, node, numbered, numbers, stats
from support.running import capped, cli, cli_json, salvage, until_error

import tfwire

STEPS = [stats(node(f"n{n}", 100 * n), others={GPU: [node('a } "{ #', 100 * n)]}) for n in range(3)]
WRAPPED = [RunMetadata(step_stats=each, cost_graph={"node": [{"name": "a"}]}) for each in STEPS]
DUMPS = {
    "StepStats": list(map(str, STEPS)),
    "RunMetadata": list(map(str, WRAPPED)),
    "one line": [text_format.MessageToString(each, as_one_line=True) for each in WRAPPED],
    "devices": [str(each.dev_stats) for each in STEPS],
    "JSON": list(map(json_format.MessageToJson, WRAPPED)),
    "JSON lines": [json_format.MessageToJson(each, indent=None) for each in STEPS],
    "JSON in a string": [json.dumps(json_format.MessageToJson(each)) for each in STEPS],
}
TEXTS = {
    "a heading": b"===== step 1 =====\n",
    "one that parses": b"step: 1\n",
    "a label": b"\n\niteration 0\n:",
    "a logger's prefix": b"INFO:tensorflow:it's done: ",
    "brackets": b"[12:00:01] loss {0.5 (50%\n",
    "a dict": b"{'loss': 0.5}\n",
    "a JSON log": b'{"loss": 0.5}\n',
    "a progress bar": b"\x1b[1m1/9\x1b[0m [=>...]\b\b\b\r9/9 [=====] caf\xe9\n",
    "a code fence": b"```\n",
}


def serialized(steps):
    return [step.stats.SerializeToString() for step in steps]


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("dump", DUMPS)
def test_text_before_between_and_after(dump, text):
    dumps, other = [each.encode() + b"\n" for each in DUMPS[dump]], TEXTS[text]
    for data, count in (
        (other + dumps[0], 1),
        (dumps[0] + other, 1),
        (other.join(dumps), 3),
        (other + other.join(dumps) + other, 3),
    ):
        for source in (data, data.replace(b"\n", b"\r\n"), Drip(data, 50)):
            with pytest.warns(tfwire.DataLossWarning, match="skipped") as caught:
                steps = list(tfwire.read(source))
            assert serialized(steps) == [each.SerializeToString() for each in STEPS[:count]]
            assert ([step.record for step in steps], len(caught)) == (list(range(count)), 1)


@pytest.mark.parametrize("messages", [STEPS, WRAPPED], ids=["StepStats", "RunMetadata"])
@pytest.mark.parametrize(
    "marker", ["", "goo.gle/debugstr  \n", "goo.gle/debugproto ", "go/debugonly\n"]
)
def test_lists_and_debug_markers_lose_nothing(messages, marker):
    text = "".join(marker + str(each) for each in messages) if marker else str(messages)
    assert serialized(tfwire.read(text.encode())) == [each.SerializeToString() for each in STEPS]


def test_a_dump_far_into_a_log():
    steps, (warning,) = salvage(b"loss = 0.5\n" * 20_000 + str(numbered(7)).encode())
    assert numbers(steps) == [7]
    assert "line 1: 'loss = 0.5'" in str(warning)


@pytest.mark.parametrize("dump", ["StepStats", "RunMetadata", "JSON"])
def test_a_broken_dump_is_damage_and_not_other_text(dump):
    text = DUMPS[dump][0]
    for broken in (
        "step 1\n" + text.replace("}", "} }", 1),
        "step 1\n" + text[:-30],
        "step 1\n" + text.replace("n0", "n0\nWARNING: out of memory!\n", 1),
    ):
        steps, warnings = salvage(broken.encode())
        assert not steps
        assert any(warning.size for warning in warnings)


@pytest.mark.one_backend
def test_the_search_for_dumps_is_linear():
    code = r"""
        import warnings
        warnings.simplefilter("ignore")
        dump = b'a heading\ndev_stats { device: "d" }\n'
        for junk in (b"{", b'"\\', b"allstart", b" "):
            rest = b"dev_stats {" * (len(junk) < 3) + junk * 200_000
            list(tfwire.read(dump + rest, on_damage="skip"))
    """
    capped(2000, code, seconds=20)


def test_a_dump_that_lost_its_start_or_was_cut_between_devices():
    text = DUMPS["StepStats"][0]
    for broken in (text[text.index("node_name") :], text[: text.rindex("dev_stats") + 5]):
        steps, error = until_error(broken.encode())
        assert not steps and error


@pytest.mark.parametrize(
    ("name", "steps", "warnings"),
    [
        ("text_before_dump", [135, 136, 137], 1),
        ("text_after_dump", [135], 1),
        ("printed_list", [135], 1),
        ("debug_marker", [135], 0),
    ],
)
def test_files_as_people_saved_them(name, steps, warnings):
    path = shared("inputs", f"{name}.txt")
    summary = cli_json("summary", path, "--strict")
    assert summary["rows"] == 4 * len(steps)
    assert summary["step_ns"]["median"] == steps[len(steps) // 2] * 1000
    assert cli("info", path).err.count("warning: ") == warnings
