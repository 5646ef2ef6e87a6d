import json
import random

import pytest
from google.protobuf import descriptor_pb2, message
from support.files import DATA, SMALL, checksum, field, shared
from support.google import DESCRIPTOR_SET, assert_same, google, outline
from support.made_up import mutated, random_fields
from support.running import ours

import tfwire
from tfwire._backend import primitives
from tfwire._schema.descriptors import MESSAGES

CASES = [json.loads(line) for line in (DATA / "wire_cases.jsonl").read_text().splitlines()]
# Where Google's runtimes disagree and upb refuses, so does tfwire, on both back ends.
UNDISPUTED = [case for case in CASES if not case.get("disputed") or not case["ok"]]


@pytest.mark.parametrize("case", UNDISPUTED, ids=lambda case: case["name"])
def test_official_verdict_and_value(case):
    data, cls = bytes.fromhex(case["hex"]), ours(case["type"])
    if not case["ok"]:
        with pytest.raises(tfwire.DecodeError):
            cls.FromString(data)
        return
    parsed = cls.FromString(data)
    assert parsed.to_dict(preserving_proto_field_name=True) == case["json"]
    assert parsed.SerializeToString(deterministic=True).hex() == case["reencoded"]
    assert parsed.SerializeToString() == data
    assert parsed == cls.FromString(bytes.fromhex(case["reencoded"]))
    assert hash(parsed) == hash(cls.FromString(bytes.fromhex(case["reencoded"])))


@pytest.mark.parametrize("case", [c for c in CASES if c not in UNDISPUTED], ids=lambda c: c["name"])
def test_disputed_input_that_upb_takes_is_taken(case):
    data = bytes.fromhex(case["hex"])
    assert ours(case["type"]).FromString(data).SerializeToString() == data


def test_a_map_entry_with_an_unknown_field_is_kept():
    entry = field(1, b"k") + field(2, b"v") + b"\x18\x01"
    assert tfwire.DeviceProperties.FromString(field(6, entry)).environment == {"k": "v"}


def test_map_keys_are_written_in_ascending_order():
    names = tfwire.DeviceStepStats(thread_names={2**32 - 1: "c", 10: "b", 2: "a"})
    written = names.SerializeToString(deterministic=True)
    assert written.index(b"a") < written.index(b"b") < written.index(b"c")


def test_the_schema_is_tensorflows():
    theirs = descriptor_pb2.FileDescriptorSet.FromString(
        shared("wire", "tensorflow.binpb").read_bytes()
    )
    assert outline(DESCRIPTOR_SET.file) == outline(theirs.file)


@pytest.mark.parametrize("name", [n for n, d in MESSAGES.items() if not d.GetOptions().map_entry])
def test_every_message_reads_as_in_googles_runtime(name):
    rng, cls = random.Random(name), google(name)
    for _ in range(5):
        parts = [cls(**random_fields(rng, cls.DESCRIPTOR)).SerializeToString() for _ in range(2)]
        for data in (parts[0], b"".join(parts)):
            assert_same(ours(name).FromString(data), cls.FromString(data))


def has_unknown_map_entry(theirs):
    """upb moves a map entry that holds an unknown field out of its map."""
    from google.protobuf.unknown_fields import UnknownFieldSet
    from support.google import is_map

    maps = {f.number for f in theirs.DESCRIPTOR.fields if is_map(f)}
    if any(f.field_number in maps and f.wire_type == 2 for f in UnknownFieldSet(theirs)):
        return True
    for f, value in theirs.ListFields():
        children = value.values() if is_map(f) else value if f.is_repeated else [value]
        if any(has_unknown_map_entry(c) for c in children if hasattr(c, "DESCRIPTOR")):
            return True
    return False


def is_comparable(theirs):
    try:
        return not has_unknown_map_entry(theirs)
    except UnicodeDecodeError:
        # upb takes a proto2 map key that is not UTF-8, and then cannot give it.
        return False


@pytest.mark.parametrize("name", ["StepStats", "RunMetadata", "Event", "ConfigProto"])
def test_mutated_messages_get_googles_verdict_and_can_be_read_in_full(name):
    rng, cls, verdicts, compared = random.Random(name), google(name), set(), 0
    for round in range(1500):
        if round % 10 == 0:
            seed = cls(**random_fields(rng, cls.DESCRIPTOR)).SerializeToString()
            seed = SMALL if name == "StepStats" and round % 50 == 0 else seed
        data = mutated(rng, seed)
        try:
            theirs = cls.FromString(data)
        except message.DecodeError:
            verdicts.add(False)
            with pytest.raises(tfwire.DecodeError):
                ours(name).FromString(data)
            continue
        verdicts.add(True)
        parsed = ours(name).FromString(data)
        if is_comparable(theirs):
            assert_same(parsed, theirs)
            compared += 1
        assert isinstance(str(parsed), str)
        assert ours(name).FromString(parsed.SerializeToString(deterministic=True)) == parsed
    assert verdicts == {True, False}
    assert compared > 200


@pytest.mark.parametrize("length", [0, 1, 8, 95, 96, 97, 128, 1000, 4099, 65535, 65537, 300_001])
def test_checksum(length):
    data = random.Random(length).randbytes(length)
    assert primitives.masked_crc(data).to_bytes(4, "little") == checksum(data)


@pytest.mark.parametrize("length", [1, 7, 15, 16, 17, 31, 32, 33, 127, 128, 200])
def test_a_bad_byte_anywhere_in_a_string_is_found(length):
    padding = field(1, b"") * 20
    for at in range(length):
        name = b"a" * at + b"\xff" + b"a" * (length - at - 1)
        with pytest.raises(tfwire.DecodeError, match="UTF-8"):
            tfwire.StepStats.FromString(field(1, field(2, field(1, name))) + padding)
