import json

import pytest
from google.protobuf import json_format, text_format
from support.files import SMALL, Drip, shared
from support.google import RunMetadata, StepStats
from support.made_up import node, numbered, numbers, stats
from support.running import salvage, until_error

import tfwire

STATS = StepStats.FromString(SMALL + stats(node("é世/x")).SerializeToString())
PRINTERS = {
    "str": str,
    "escaped text": lambda m: text_format.MessageToString(m, as_utf8=False),
    "one line of text": lambda m: text_format.MessageToString(m, as_one_line=True),
    "JSON": json_format.MessageToJson,
    "JSON with no indent": lambda m: json_format.MessageToJson(m, indent=0, ensure_ascii=False),
    "JSON with proto names": lambda m: json_format.MessageToJson(m, True, None, True, True),
    "JSON in a string": lambda m: json.dumps(json_format.MessageToJson(m)),
    "JSON in a list": lambda m: json.dumps([json_format.MessageToDict(m)], indent=1),
}
SAVERS = {
    "as it is": str.encode,
    "CRLF": lambda text: (text + "\n").replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "blank lines": lambda text: ("\n\n" + text.replace("\n", "\n\n") + "\n\n").encode(),
    "indented": lambda text: ("\t" + text.replace("\n", " \n\t")).encode(),
}


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.parametrize("printer", PRINTERS)
def test_however_a_dump_was_saved(printer, saver):
    graphs = {"cost_graph": {"node": [{"name": "step_stats {"}]}}
    for message in (STATS, RunMetadata(step_stats=STATS, **graphs)):
        (step,) = tfwire.read(SAVERS[saver](PRINTERS[printer](message)))
        assert (step.record, step.stats.SerializeToString()) == (0, STATS.SerializeToString())


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.parametrize("printer", PRINTERS)
def test_dumps_that_were_appended_to_one_file(printer, saver):
    dumps = [PRINTERS[printer](RunMetadata(step_stats=numbered(index))) for index in range(3)]
    for data in (
        SAVERS[saver]("\n".join(dumps)),
        b"".join(SAVERS[saver](dump + "\n") for dump in dumps),
        SAVERS[saver]("".join(dumps)),
    ):
        for source in (data, Drip(data, 7)):
            steps = list(tfwire.read(source))
            assert numbers(steps) == [step.record for step in steps] == [0, 1, 2]


def test_public_dumps():
    (old,) = tfwire.read(shared("public", "cpu_2017_stepstats.pbtxt"))
    rows = old.stats.dev_stats[0].node_stats
    assert (len(rows), sum(row.memory_stats.persistent_memory_size for row in rows)) == (
        23,
        2_000_000,
    )
    path = shared("public", "cpu_2016_run_metadata.pbtxt")
    expected = text_format.Parse(path.read_text(), RunMetadata()).step_stats
    assert [step.stats.SerializeToString() for step in tfwire.read(path)] == [
        expected.SerializeToString()
    ]


@pytest.mark.parametrize(
    "dump", ['dev_stats { device: "d" novel: 1 }', '{"devStats": [{"device": "d", "novel": 1}]}']
)
def test_an_unknown_name_is_skipped_with_one_warning(dump):
    with pytest.warns(tfwire.DataLossWarning, match="novel") as caught:
        steps = list(tfwire.read([dump.encode()] * 3))
    assert (len(caught), [step.stats.dev_stats[0].device for step in steps]) == (1, ["d"] * 3)


def test_a_bad_line_is_lost_alone():
    lines = [json_format.MessageToJson(numbered(index), indent=None) for index in range(4)]
    lines[1], lines[3] = lines[1].replace('"n1"', "5"), lines[3][:-9]
    data = "\n".join(lines).encode()
    steps, error = until_error(data)
    assert (numbers(steps), error.record, error.offset) == ([0], 1, len(lines[0]) + 1)
    assert "line 2, column" in str(error)
    steps, warnings = salvage(data)
    assert (numbers(steps), [w.size for w in warnings]) == (
        [0, 2],
        [len(lines[1]) + 1, len(lines[3])],
    )


@pytest.mark.parametrize("printer", ["str", "JSON", "JSON in a string"])
def test_a_cut_dump(printer):
    data = PRINTERS[printer](numbered(1)).encode().rstrip()
    for size in range(30, len(data)):
        with pytest.raises(tfwire.TruncatedError):
            list(tfwire.read(data[:size]))


def test_another_encoding_is_named():
    with pytest.raises(tfwire.DecodeError, match="line 2, column 12: the text is not UTF-8"):
        list(tfwire.read('dev_stats {\n  device: "é" }'.encode("latin-1")))
