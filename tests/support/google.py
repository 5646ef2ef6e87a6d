"""Google's runtime over the schema: the independent source of expected values."""

import math
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

DESCRIPTOR_SET = descriptor_pb2.FileDescriptorSet.FromString(
    (Path(__file__).parent.parent / "data" / "schema.binpb").read_bytes()
)
POOL = descriptor_pool.DescriptorPool()
for _file in DESCRIPTOR_SET.file:
    POOL.Add(_file)
# No trace refers to these, and they are checked apart from the rest.
OTHER_FILES = [
    DESCRIPTOR_SET.file.pop([file.name for file in DESCRIPTOR_SET.file].index(name))
    for name in ("xplane.proto", "device_attributes.proto")
]


def google(name):
    name = name.removeprefix("tensorflow.")
    name = ("tensorflow.profiler." if name.startswith("X") else "tensorflow.") + name
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(name))


StepStats, RunMetadata, Event = map(google, ("StepStats", "RunMetadata", "Event"))


def is_map(field):
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def assert_same(ours, theirs):
    """Reads every field of both, set or not."""
    for field in theirs.DESCRIPTOR.fields:
        mine, other = getattr(ours, field.name), getattr(theirs, field.name)
        if field.has_presence:
            assert ours.HasField(field.name) == theirs.HasField(field.name), field.full_name
        if is_map(field):
            pairs = [(mine.get(key), other[key]) for key in other]
            assert len(mine) == len(pairs)
        elif field.is_repeated:
            assert len(mine) == len(other), field.full_name
            pairs = zip(mine, other, strict=True)
        else:
            pairs = [(mine, other)] if not field.message_type or theirs.HasField(field.name) else []
        for a, b in pairs:
            if hasattr(b, "DESCRIPTOR"):
                assert_same(a, b)
            elif isinstance(a, str) and isinstance(b, bytes):
                assert a.encode(errors="surrogateescape") == b
            else:
                assert type(a) is type(b), field.full_name
                assert a == b or (math.isnan(a) and math.isnan(b)), field.full_name
    for oneof in theirs.DESCRIPTOR.oneofs:
        assert ours.WhichOneof(oneof.name) == theirs.WhichOneof(oneof.name)


def outline(files):
    """The names, numbers and types in some FileDescriptorProtos, whatever file they are in."""
    found = {}

    def add(scope, messages, enums, is_proto3):
        for enum in enums:
            found[scope + enum.name] = {value.name: value.number for value in enum.value}
        for message in messages:
            found[scope + message.name] = [
                (
                    *(f.name, f.number, f.type, f.label, f.type_name.split(".", 2)[-1], is_proto3),
                    f.options.packed if f.options.HasField("packed") and not is_proto3 else None,
                    f.HasField("oneof_index") and message.oneof_decl[f.oneof_index].name,
                )
                for f in message.field
            ]
            add(f"{scope}{message.name}.", message.nested_type, message.enum_type, is_proto3)

    for file in files:
        add("", file.message_type, file.enum_type, file.syntax == "proto3")
    return found
