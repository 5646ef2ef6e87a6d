import json
import random

import pytest
from google.protobuf import json_format, text_format
from support.files import SMALL, TRACES
from support.google import google
from support.made_up import random_fields
from support.running import ours

import tfwire


@pytest.mark.parametrize(
    "name",
    [
        "StepStats",
        "RunMetadata",
        "ConfigProto",
        "Event",
        "TensorProto",
        "NamedDevice",
        "GraphTransferInfo",
    ],
)
def test_random_messages_print_and_parse_as_in_googles_runtime(name):
    rng, cls = random.Random(name), ours(name)
    for _ in range(60):
        theirs = google(name)(**random_fields(rng, google(name).DESCRIPTOR))
        message = cls.FromString(theirs.SerializeToString())
        assert str(message) == text_format.MessageToString(theirs)
        assert message.to_text(as_one_line=True) == text_format.MessageToString(
            theirs, as_one_line=True
        )
        assert json.loads(message.to_json()) == json_format.MessageToDict(theirs)
        for style in (
            {},
            {"as_utf8": False, "as_one_line": True},
            {"pointy_brackets": True, "use_short_repeated_primitives": True, "force_colon": True},
            {"use_index_order": True},
        ):
            assert cls.from_text(text_format.MessageToString(theirs, **style)) == message
        assert cls.from_text(str(theirs)) == message
        for style in ({}, {"preserving_proto_field_name": True, "use_integers_for_enums": True}):
            assert message.to_dict(**style) == json_format.MessageToDict(theirs, **style)
            assert (
                cls.from_json(json_format.MessageToJson(theirs, sort_keys=True, **style)) == message
            )
            assert cls.from_dict(json_format.MessageToDict(theirs, **style)) == message


def test_recorded_dumps_give_the_recorded_bytes():
    text, document = (
        (TRACES / "small.step_stats.pbtxt").read_text(),
        (TRACES / "small.step_stats.json").read_text(),
    )
    assert tfwire.StepStats.from_text(text).SerializeToString() == SMALL
    assert tfwire.StepStats.from_json(document).SerializeToString() == SMALL
    assert tfwire.StepStats.FromString(SMALL).to_json() == document


@pytest.mark.parametrize(
    "text",
    [
        "int_val: [1, 0x10, 010, -0x1] int_val: 5; dtype: 3,",
        "float_val: [1, 1.5f, .5, 1e3, -inf, Infinity, 1e39, 0.1] double_val: -0",
        "bool_val: [true, f, 1, True] # comment\n string_val: 'a' \"b\" '\\x41\\7\\u00e9\\a'",
        "tensor_shape: < dim { size: -1 }, dim [{size: 2}, {name: 'é'}] > int_val: []",
    ],
)
def test_rare_text_forms(text):
    expected = text_format.Parse(text, google("TensorProto")()).SerializeToString()
    assert tfwire.TensorProto.from_text(text).SerializeToString() == expected


@pytest.mark.parametrize(
    "document",
    [
        '{"int64Val": [1, "2", 3.0, 1e3, "-9223372036854775808"], "dtype": 1, "tensorShape": null}',
        '{"floatVal": ["NaN", "-Infinity", "1.5", 2], "string_val": ["YQ", "-_8="], "dtype": "1"}',
    ],
)
def test_rare_json_forms(document):
    expected = json_format.Parse(document, google("TensorProto")()).SerializeToString()
    assert tfwire.TensorProto.from_json(document).SerializeToString() == expected


def test_an_integer_with_a_point_keeps_every_digit():
    row = tfwire.NodeExecStats.from_json('{"allStartNanos": 1798197772643038453.0}')
    assert row.all_start_nanos == 1798197772643038453


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ('node_name: "a"\n  thread_id: -1', "line 2, column 14"),
        ('node_name: "a" node_name: "b"', "line 1, column 16"),
        ("\n\n nonsense: 1", "line 3, column 2"),
        ("memory {\n total_bytes: 1.5 }", "line 2, column 15"),
        ("memory { total_bytes: 1", "line 1, column 24"),
        ("node_name: 5", "line 1, column 12"),
        ('node_name: "\\377"', "line 1, column 12"),
        ('node_name: "open\n"', "line 1, column 12"),
        ("thread_id 5", "line 1, column 11"),
        ("memory: 5", "line 1, column 9"),
        ("}", "line 1, column 1"),
        ("output { tensor_description { dtype: DT_NEW } }", "line 1, column 38"),
    ],
)
def test_text_errors_give_their_place(text, place):
    with pytest.raises(text_format.ParseError):
        text_format.Parse(text, google("NodeExecStats")())
    with pytest.raises(tfwire.DecodeError, match=place + ":"):
        tfwire.NodeExecStats.from_text(text)


@pytest.mark.parametrize(
    ("document", "place"),
    [
        (
            '{"nodeName": "a",\n "memory": [{}, {"totalBytes": "x"}]}',
            r"line 2, column 18: memory\[1\].totalBytes",
        ),
        ('{"nodeName": "a", "nodeName": "b"}', "line 1, column 19"),
        ('{\n"nonsense": 1}', "line 2, column 1"),
        ('{"threadId": 1.5}', "line 1, column 2"),
        ('{"threadId": true}', "line 1, column 2"),
        ('{"threadId": 1e999999}', "line 1, column 2"),
        ('{"memory": {}}', "line 1, column 2"),
        ('{"memory": [null]}', "line 1, column 13"),
        ('{"nodeName": "\\ud800"}', "line 1, column 2"),
        ('{"nodeName" "a"}', "line 1, column 13"),
        ("{} {}", "line 1, column 4"),
    ],
)
def test_json_errors_give_their_place(document, place):
    with pytest.raises(json_format.ParseError):
        json_format.Parse(document, google("NodeExecStats")())
    with pytest.raises(tfwire.DecodeError, match=place):
        tfwire.NodeExecStats.from_json(document)


def test_unknown_names_are_skipped_only_when_asked():
    expected, cls = tfwire.TensorDescription(shape={}), tfwire.TensorDescription
    for parse, dump in [
        (cls.from_text, 'new { a: [1, 2] b: "x" } dtype: DT_NEW shape { newer: 1 }'),
        (cls.from_json, '{"new": {"a": [1]}, "dtype": "DT_NEW", "shape": {"newer": 1}}'),
        (cls.from_dict, {"new": {"a": [1]}, "dtype": "DT_NEW", "shape": {"newer": 1}}),
    ]:
        assert parse(dump, ignore_unknown_fields=True) == expected
        with pytest.raises(tfwire.DecodeError, match=r"'new'.*ignore_unknown_fields"):
            parse(dump)


def test_old_names_keep_their_values():
    expected = tfwire.MemoryStats(
        temp_memory_size=1, persistent_memory_size=2, persistent_tensor_alloc_ids=[-1]
    )
    text = "host_temp_memory_size: 1 host_persistent_memory_size: 2"
    text += " host_persistent_tensor_alloc_ids: -1"
    document = {
        "hostTempMemorySize": "1",
        "host_persistent_memory_size": 2,
        "hostPersistentTensorAllocIds": ["-1"],
    }
    assert (
        tfwire.MemoryStats.from_text(text)
        == tfwire.MemoryStats.from_json(json.dumps(document))
        == expected
    )


@pytest.mark.parametrize("depth", [100, 101, 100_000])
def test_nesting_limit(depth):
    dumps = [
        (tfwire.FullTypeDef.from_text, "args {" * depth + "}" * depth),
        (tfwire.FullTypeDef.from_text, "new {" * depth + "}" * depth),
        (tfwire.FullTypeDef.from_json, '{"args":[' * depth + "{}" + "]}" * depth),
        (tfwire.FullTypeDef.from_json, '{"new":' + "[" * depth + "]" * depth + "}"),
    ]
    for parse, dump in dumps:
        if depth > 100:
            with pytest.raises(tfwire.LimitError, match="100"):
                parse(dump, ignore_unknown_fields=True)
        else:
            message = parse(dump, ignore_unknown_fields=True)
            assert (
                str(message).count("args") == message.to_json().count("args") == dump.count("args")
            )
            assert (
                tfwire.FullTypeDef.FromString(message.SerializeToString(deterministic=True))
                == message
            )
