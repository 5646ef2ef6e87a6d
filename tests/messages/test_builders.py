import copy
import gc
import io
import random
import weakref

import numpy as np
import pytest
from google.protobuf import json_format, text_format
from support.files import SMALL, TRACES, field
from support.google import StepStats, assert_same, google, is_map
from support.made_up import random_fields, random_key, random_scalar
from support.running import ours

import tfwire
from tfwire.compat import config_pb2, device_properties_pb2, step_stats_pb2

EDITED = [
    "StepStats",
    "NamedDevice",
    "OptimizerOptions",
    "AutoParallelOptions",
    "GraphTransferInfo",
]
EDITED += ["GraphTransferNodeOutputInfo", "ConfigProto", "RunMetadata", "Event", "AttrValue"]


def descend(rng, pair):
    """The same sub-message, which may be unset, of a builder and of Google's message."""
    while rng.random() < 0.7:
        fields = [f for f in pair[1].DESCRIPTOR.fields if f.message_type]
        fields = [f for f in fields if not is_map(f) or f.message_type.fields[1].message_type]
        if not fields:
            break
        chosen = rng.choice(fields)
        values = [getattr(each, chosen.name) for each in pair]
        if chosen.is_repeated and not is_map(chosen) and not values[1]:
            values = [each.add() for each in values]
        elif chosen.is_repeated:
            key = (
                random_key(rng, chosen.message_type.fields[0])
                if is_map(chosen)
                else rng.randrange(len(values[1]))
            )
            values = [each[key] for each in values]
        pair = values
    return pair


def list_edit(rng, chosen, length):
    def new(owner):
        is_ours = isinstance(owner, tfwire.Message.__base__)
        return (
            (ours if is_ours else google)(chosen.message_type.full_name)(**value)
            if chosen.message_type
            else value
        )

    def items(owner):
        return getattr(owner, chosen.name)

    value = (
        random_fields(rng, chosen.message_type, 1)
        if chosen.message_type
        else random_scalar(rng, chosen)
    )
    at = rng.randrange(-length, length) if length else 0
    edits = [
        lambda m: items(m).append(new(m)),
        lambda m: items(m).extend([new(m), new(m)]),
        lambda m: items(m).insert(at, new(m)),
    ]
    if length:
        edits += [
            lambda m: items(m).__delitem__(at),
            lambda m: items(m).__delitem__(slice(at, None, 2)),
            lambda m: items(m).pop(at),
            lambda m: items(m).reverse(),
            lambda m: items(m).sort(
                key=lambda item: (
                    len(str(item)) if not chosen.message_type else len(item.ListFields())
                ),
                reverse=at < 0,
            ),
        ]
    if chosen.message_type:
        edits.append(lambda m: items(m).add(**value))
    elif length:
        edits.append(lambda m: items(m).__setitem__(at, value))
    return rng.choice(edits)


def map_edit(rng, chosen, present):
    keys, values = chosen.message_type.fields
    key = random_key(rng, keys)
    edits = [lambda m: getattr(m, chosen.name)[key]]
    if key in present:
        edits += [
            lambda m: getattr(m, chosen.name).__delitem__(key),
            lambda m: getattr(m, chosen.name).clear(),
        ]
    if not values.message_type:
        value = random_scalar(rng, values)
        edits.append(lambda m: getattr(m, chosen.name).update({key: value}))
    return rng.choice(edits)


def random_edit(rng, theirs):
    descriptor = theirs.DESCRIPTOR
    chosen = rng.choice(descriptor.fields)
    if rng.random() < 0.3:
        data = type(theirs)(**random_fields(rng, descriptor, 2)).SerializeToString() + rng.choice(
            [b"", b"\xf8\x7f\x01"]
        )
        cleared = rng.choice([*descriptor.fields, *descriptor.oneofs]).name
        return rng.choice(
            [
                lambda m: m.MergeFrom(type(m).FromString(data)),
                lambda m: m.CopyFrom(type(m).FromString(data)),
                lambda m: m.MergeFromString(data),
                lambda m: m.ParseFromString(data),
                lambda m: m.ClearField(cleared),
                lambda m: m.Clear(),
                lambda m: m.SetInParent(),
                lambda m: m.DiscardUnknownFields(),
            ]
        )
    if is_map(chosen):
        return map_edit(rng, chosen, getattr(theirs, chosen.name))
    if chosen.is_repeated:
        return list_edit(rng, chosen, len(getattr(theirs, chosen.name)))
    if chosen.message_type:
        return lambda m: getattr(m, chosen.name)
    value = random_scalar(rng, chosen)
    return lambda m: setattr(m, chosen.name, value)


@pytest.mark.parametrize("name", EDITED)
def test_random_edits_give_googles_bytes(name):
    for seed in range(25):
        rng = random.Random(f"{name}{seed}")
        theirs = google(name)(**random_fields(rng, google(name).DESCRIPTOR, 2))
        builder, snapshots = ours(name).FromString(theirs.SerializeToString()).to_builder(), []
        for _ in range(25):
            pair = descend(rng, (builder, theirs))
            edit = random_edit(rng, pair[1])
            for each in pair:
                edit(each)
            snapshots.append((builder.build(), theirs.SerializeToString(deterministic=True)))
        assert_same(builder, theirs)
        for built, expected in snapshots:
            assert built.SerializeToString(deterministic=True) == expected


VALUES = [
    0,
    1,
    -1,
    2**31,
    2**32,
    2**63,
    2**64,
    -(2**63) - 1,
    True,
    1.5,
    1e39,
    0.1,
    None,
    [1],
    "L0",
    "x",
]
VALUES += ["\ud800", b"x", b"\xff", bytearray(b"x"), np.int64(3), np.float32(0.5), np.str_("s")]
TARGETS = [
    ("NodeExecStats", n)
    for n in ("node_name", "all_start_micros", "thread_id", "memory", "memory_stats")
]
TARGETS += [("AttrValue", n) for n in "sfb"] + [
    ("OptimizerOptions", "opt_level"),
    ("Event", "wall_time"),
]
TARGETS += [("AllocationDescription", "ptr"), ("NodeOutput", "slot"), ("NodeOutput", "nonsense")]


@pytest.mark.parametrize(("name", "attribute"), TARGETS)
def test_assignment_is_checked_as_google_checks_it(name, attribute):
    def outcome(message, value):
        try:
            setattr(message, attribute, value)
        except OverflowError:
            # upb cannot take a bool from an int past 64 bits.
            return "True"
        except (TypeError, ValueError, AttributeError) as error:
            return next(t for t in (TypeError, ValueError, AttributeError) if isinstance(error, t))
        return repr(getattr(message, attribute))

    for value in VALUES:
        assert outcome(ours(name).Builder(), value) == outcome(google(name)(), value), value


def test_reading_does_not_set_and_writing_a_zero_does():
    config = tfwire.ConfigProto.Builder()
    options = config.graph_options.optimizer_options
    assert (options.opt_level, config.HasField("graph_options"), config.ByteSize()) == (0, False, 0)
    options.opt_level = 0
    assert config.SerializeToString() == b"\x52\x02\x1a\x00"


def test_references_that_outlive_their_place():
    def script(cls):
        event = cls()
        summary, log = event.summary, event.log_message
        event.file_version = "v"
        summary.value.add(tag="a")
        first = event.SerializeToString()
        log.message = "m"
        summary.value.add(tag="gone")
        second = event.SerializeToString()
        event.Clear()
        log.message = "gone too"
        return first, second, event.SerializeToString(), len(summary.value)

    assert script(tfwire.Event.Builder) == script(google("Event"))


def test_edits_through_iteration_reach_the_parent():
    def script(cls):
        stats = cls.FromString(SMALL)
        rows = stats.dev_stats[0].node_stats
        kept, seen = rows[1], []
        for index, row in enumerate(rows):
            seen.append((row is kept, row is rows[index], row.node_name))
            if index % 3 == 0:
                row.all_start_micros += 1
                seen.append(row.all_start_micros)
            for output in row.output if index % 2 else ():
                output.tensor_description.shape.dim.add(size=index)
            if index == 2:
                rows.add(node_name="added meanwhile")
                del rows[5]
        later = list(rows)[7]
        first = stats.SerializeToString(deterministic=True)
        later.node_name = kept.timeline_label = "late"
        return seen, first, stats.SerializeToString(deterministic=True), rows[7].node_name

    assert script(step_stats_pb2.StepStats) == script(StepStats)


def test_parts_outlive_their_parents_which_need_no_collector():
    def script(cls, stats):
        config, device = cls(), stats.dev_stats[0]
        options, counts = config.graph_options.optimizer_options, config.device_count
        rows, names = stats.dev_stats.add().node_stats, device.thread_names
        return options, counts, rows, names, device

    def edit(options, counts, rows, names, device):
        options.opt_level, counts["GPU"], names[7] = -1, 2, "seven"
        rows.add().memory.add(total_bytes=3)
        device.node_stats[1].node_name = "edited"
        parts = options, rows[0], device
        return dict(counts), [part.SerializeToString(deterministic=True) for part in parts]

    gc.disable()
    try:
        stats = step_stats_pb2.StepStats.FromString(SMALL)
        parts, root = script(config_pb2.ConfigProto, stats), weakref.ref(stats)
        del stats
        assert root() is None
    finally:
        gc.enable()
    assert edit(*parts) == edit(*script(google("ConfigProto"), StepStats.FromString(SMALL)))


def test_untouched_parts_are_copied():
    odd_node = b"\x10\x81\x80\x00" + b"\xf8\x7f\x01" + field(1, b"n")
    builder = tfwire.StepStats.FromString(field(1, field(2, odd_node))).to_builder()
    assert builder.dev_stats[0].node_stats[0].node_name == "n"
    builder.dev_stats[0].device = "d"
    assert builder.SerializeToString() == field(1, field(1, b"d") + field(2, odd_node))


def test_append_and_clone_copy():
    row, device = tfwire.NodeExecStats.Builder(node_name="a"), tfwire.DeviceStepStats.Builder()
    device.node_stats.append(row)
    device.node_stats += [google("NodeExecStats")(node_name="g")]
    copies = [device.clone(), copy.copy(device), copy.deepcopy(device)]
    row.node_name = "b"
    device.node_stats[1] = row
    assert [n.node_name for n in device.node_stats] == ["a", "b"]
    assert all([n.node_name for n in each.node_stats] == ["a", "g"] for each in copies)


def test_a_refused_edit_changes_nothing():
    info = tfwire.GraphTransferNodeOutputInfo.Builder(max_byte_size=[1])
    with pytest.raises(ValueError, match="range"):
        info.max_byte_size.extend([2, 2**40])
    with pytest.raises(tfwire.DecodeError):
        info.MergeFromString(b"\x08\x01\xff")
    with pytest.raises(TypeError, match="NamedDevice"):
        info.MergeFrom(tfwire.NamedDevice())
    with pytest.raises(ValueError, match="nonsense"):
        tfwire.NamedDevice(nonsense=1)
    assert info == tfwire.GraphTransferNodeOutputInfo(max_byte_size=[1])


def test_a_builder_cannot_nest_past_the_limit():
    root = inner = tfwire.FullTypeDef.Builder()
    for _ in range(2000):
        inner = inner.args.add()
    with pytest.raises(tfwire.LimitError):
        root.build()


def test_counterparts_of_the_java_api():
    device = tfwire.NamedDevice.Builder()
    fields = device.DESCRIPTOR.fields_by_name
    device.set_field(fields["name"], "é".encode()).set_field("properties", {"type": "GPU"})
    device.properties.MergeFrom(tfwire.DeviceProperties(num_cores=2))
    assert (device.get_field(fields["name"]), device.name.encode()) == ("é", b"\xc3\xa9")
    assert device.build_partial().properties == tfwire.DeviceProperties(type="GPU", num_cores=2)
    assert device.HasField(fields["properties"]) and device.IsInitialized()
    device.ClearField(google("NamedDevice").DESCRIPTOR.fields_by_name["properties"])
    device.ClearField(fields["name"])
    assert device == device.default_instance() == tfwire.NamedDevice.default_instance()
    with pytest.raises(ValueError, match="no field"):
        device.set_field(tfwire.NodeDef.DESCRIPTOR.fields_by_name["name"], "x")

    info = tfwire.GraphTransferNodeOutputInfo.Builder()
    sizes = info.DESCRIPTOR.fields_by_name["max_byte_size"]
    info.add_repeated_field(sizes, 1).add_repeated_field(sizes, 2).set_repeated_field(sizes, 0, 7)
    info.merge_from_stream(io.BytesIO(b"\x10\x03"))
    stream = io.BytesIO(b"\x02\x10\x04")
    assert (info.merge_delimited_from(stream), info.merge_delimited_from(stream)) == (True, False)
    assert (len(info.max_byte_size), info.max_byte_size) == (4, [7, 2, 3, 4])

    event = tfwire.Event.Builder(file_version="v")
    event.ClearField(event.DESCRIPTOR.oneofs_by_name["what"])
    assert event.WhichOneof("what") is None
    assert isinstance(event, tfwire.Event.OrBuilder) and isinstance(
        event.build(), tfwire.Event.OrBuilder
    )


def test_unknown_fields_can_be_read_set_and_merged():
    unknown = tfwire.NamedDevice.FromString(b"\x0a\x01a\x78\x05" + field(20, b"x")).unknown_fields()
    assert [each[:3] for each in unknown] == [(15, 0, 5), (20, 2, b"x")]
    device = tfwire.NamedDevice.Builder(name="b").set_unknown_fields(unknown[1:])
    assert (
        device.merge_unknown_fields(b"\x78\x06").SerializeToString()
        == b"\x0a\x01b" + field(20, b"x") + b"\x78\x06"
    )
    with pytest.raises(ValueError, match="known field"):
        device.set_unknown_fields(b"\x0a\x00")


def test_a_script_changes_only_its_imports():
    stats = step_stats_pb2.StepStats()
    assert stats.ParseFromString(SMALL) == len(SMALL)
    assert_same(stats, StepStats.FromString(SMALL))
    assert isinstance(stats.dev_stats[0], step_stats_pb2.DeviceStepStats)
    options = config_pb2.RunOptions(
        trace_level=config_pb2.RunOptions.FULL_TRACE,
        experimental=config_pb2.RunOptions.Experimental(),
    )
    options.experimental.collective_graph_key = 2
    assert options.SerializeToString() == b"\x08\x03\x42\x02\x08\x02"


@pytest.mark.parametrize(
    ("cls", "stem"),
    [
        (step_stats_pb2.StepStats, "small.step_stats"),
        (config_pb2.ConfigProto, "session.config"),
        (device_properties_pb2.NamedDevice, "cpu.named_device"),
    ],
)
def test_googles_text_and_json_modules_take_builders(cls, stem):
    data, text = (TRACES / f"{stem}.pb").read_bytes(), (TRACES / f"{stem}.pbtxt").read_text()
    parsed, theirs = cls.FromString(data), google(cls.DESCRIPTOR.full_name).FromString(data)
    assert text_format.Parse(text, cls()) == parsed
    assert text_format.MessageToString(parsed) == text
    assert json_format.Parse(json_format.MessageToJson(theirs), cls()) == parsed
    assert json_format.MessageToDict(parsed) == json_format.MessageToDict(theirs)
