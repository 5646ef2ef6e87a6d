"""`cat --type` and `convert --type`."""

import pytest
from google.protobuf import json_format, text_format
from support import files
from support.files import TRACES, payloads, shared
from support.google import RunMetadata, google
from support.running import cli

CONFIG = (TRACES / "session.config.pb").read_bytes()
ConfigProto, NamedDevice = google("ConfigProto"), google("NamedDevice")


def cat(path, name):
    return cli("cat", path, "--type", name)


def test_binary_messages_that_are_all_printable(write):
    messages = [ConfigProto(inter_op_parallelism_threads=n) for n in (9, 10, 32, 58, 123)]
    messages += [NamedDevice(name="x" * size) for size in (9, 32, 34, 35, 91, 123)]
    for message in messages:
        result = cat(write("message", message.SerializeToString()), message.DESCRIPTOR.name)
        assert (result.out, result.err) == (str(message), "")


@pytest.mark.parametrize(
    "text",
    [
        b"allow_soft_placement: true graph_options { bygone: 1 }",
        b'{"allowSoftPlacement": true, "graphOptions": {"bygone": 1}}',
    ],
    ids=["text", "JSON"],
)
def test_an_old_name_costs_one_warning(text, write):
    result = cat(write("config", text), "ConfigProto")
    assert result.out == str(ConfigProto(allow_soft_placement=True, graph_options={}))
    assert (result.err.count("warning"), result.err.count("bygone")) == (1, 1)


def test_several_messages_in_a_text(write):
    devices = [NamedDevice(name=name, properties={"type": "GPU"}) for name in "ab"]
    lines = "\n".join(json_format.MessageToJson(each, indent=None) for each in devices)
    for text in (str(devices), lines):
        out = cli("cat", write("list", text.encode()), "--type", "NamedDevice", "--json").out
        assert [json_format.Parse(line, NamedDevice()) for line in out.splitlines()] == devices
    marked = write("marked", b"goo.gle/debugstr  \n" + str(devices[0]).encode())
    assert cat(marked, "NamedDevice").out == str(devices[0])


def test_convert_there_and_back(tmp_path):
    path, expected = TRACES / "session.config.pb", ConfigProto.FromString(CONFIG)
    readers = {
        "a.pbtxt": lambda data: text_format.Parse(data, ConfigProto()),
        "b.json": lambda data: json_format.Parse(data, ConfigProto()),
        "c.tfrecord.gz": lambda data: ConfigProto.FromString(*payloads(data)),
        "d.pb": ConfigProto.FromString,
    }
    for name, parse in readers.items():
        assert (
            "1 message" in cli("convert", path, "--type", "ConfigProto", "-o", tmp_path / name).out
        )
        path = tmp_path / name
        assert parse(files.plain(path)) == expected
    for name, reason in (
        ("two.pb", "holds one"),
        ("two.pbtxt", "holds one"),
        ("tfevents", "event"),
    ):
        line = ["convert", path, path.with_name("b.json"), "--type", "ConfigProto"]
        assert reason in cli(*line, "-o", tmp_path / name, status=2).err
        assert not (tmp_path / name).exists()


def test_a_run_metadata_keeps_its_graphs(write, tmp_path):
    metadata = RunMetadata(step_stats={"dev_stats": [{"device": "d"}]}, cost_graph={"node": [{}]})
    source = write("a.pbtxt", str(metadata).encode())
    cli("convert", source, "--type", "RunMetadata", "-o", tmp_path / "b.pb")
    assert RunMetadata.FromString((tmp_path / "b.pb").read_bytes()) == metadata


def test_configurations_as_people_saved_them(tmp_path):
    inputs, output = shared("inputs"), tmp_path / "config.pb"
    short = cat(inputs / "config_taken_for_text.pb", "ConfigProto")
    assert short.out == "inter_op_parallelism_threads: 32\n"
    old = cat(inputs / "config_old_name.pbtxt", "ConfigProto")
    assert "disable_model_pruning: true" in old.out and "allow_soft_placement: true" in old.out
    assert old.err.count("optimize_tensor_layout") == old.err.count("\n") == 1
    cli("convert", inputs / "config_to_bytes.pbtxt", "--type", "ConfigProto", "-o", output)
    assert output.read_bytes().hex() == "320b09000000000000d03f20013801"
    device = cat(inputs / "device_list.txt", "DeviceAttributes").out
    assert device == (inputs / "device_list.txt").read_text().rstrip() + "\n"
