"""The native printers and canonical bytes, against the Python ones and Google's runtime."""

import json
import math
import random
import struct

import pytest
from google.protobuf import json_format, text_format
from support.files import SMALL, field
from support.google import google
from support.made_up import mutated, random_fields
from support.running import NATIVE, ours

import tfwire
from tfwire._backend import primitives
from tfwire._messages import encoding, printers
from tfwire._schema.descriptors import MESSAGES
from tfwire._schema.wire import write_varint

pytestmark = [
    pytest.mark.one_backend,
    pytest.mark.skipif(not NATIVE, reason="needs the native back end"),
]
ROOTS = [name for name, message in MESSAGES.items() if not message.GetOptions().map_entry]
NUMBERS = [0, 0, 1, 2, 127, 128, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**63, 2**64 - 1]
TEXTS = [text.encode() for text in ("", "a", "b", "\b\f\r\t'\x1f", "\x80", "\ue000", "\uffff😀")]
# Python sorts what is not UTF-8 between U+D7FF and U+E000.
NOT_TEXTS = [b"\xff", b"\x80a", b"\xed\xb2\x80", b"\xe4\xb8"]
REALS = [0.0, -0.0, 0.1, 1e16, 1e-5, math.inf, -math.inf, math.nan]


def padded(rng, number):
    """A varint, which now and then is longer than it need be."""
    short = write_varint(number)
    if len(short) == 10:
        return short[:-1] + rng.choice([b"\x01", b"\x7f"])
    return short if rng.random() < 0.95 else short[:-1] + bytes([short[-1] | 0x80, 0])


def odd_bytes(rng, descriptor, depth):
    """A valid message as no serializer writes it: in any order, with repeats and zeros."""

    def number(chosen):
        if chosen._wire_type == 0:
            return padded(rng, rng.choice(NUMBERS))
        code = "<f" if chosen.type == chosen.TYPE_FLOAT else "<d"
        usual = struct.pack(code, rng.choice(REALS))
        return rng.choice([usual, rng.randbytes(len(usual))])

    def one(chosen):
        if chosen.message_type:
            payload = odd_bytes(rng, chosen.message_type, depth - 1) if depth else b""
        elif chosen._wire_type == 2:
            is_text = chosen.type == chosen.TYPE_STRING and descriptor.file._checks_utf8
            payload = rng.choice(TEXTS if is_text else TEXTS + NOT_TEXTS)
        elif chosen.is_packed and rng.random() < 0.5:
            payload = b"".join(number(chosen) for _ in range(rng.randrange(3)))
        else:
            return padded(rng, chosen._tag) + number(chosen)
        return padded(rng, chosen.number << 3 | 2) + padded(rng, len(payload)) + payload

    chosen = rng.choices(descriptor.fields, k=rng.randrange(5)) if descriptor.fields else []
    chosen += [each for each in chosen if each._is_map] * 3
    if rng.random() < 0.7:
        chosen.sort(key=lambda each: each.number)
    parts = list(map(one, chosen))
    if rng.random() < 0.1:
        parts.insert(rng.randint(0, len(parts)), rng.choice([b"\xf8\x7f\x01", b"\x0b\x0c"]))
    return b"".join(parts)


def assert_as_in_python(rng, message):
    """The primitives are called, so that none can pass by declining."""
    canonical = encoding.general_canonical(message)
    assert primitives.canonical(message) == canonical
    assert primitives.equal(message, type(message).FromString(canonical)) is True
    as_one_line, *style = (rng.random() < 0.5 for _ in range(3))
    assert primitives.print_text(message, as_one_line) == printers.to_text(message, as_one_line)
    indent, fields = rng.choice([None, 0, 2, 40]), printers.to_dict(message, *style)
    assert primitives.print_json(message, indent, *style) == json.dumps(fields, indent=indent)
    assert repr(message.to_dict(use_integers_for_enums=style[1])) == repr(
        printers.to_dict(message, False, style[1])
    )


def test_every_message_in_odd_encodings_is_as_in_python():
    rng, verdicts = random.Random(0), set()
    for name in ROOTS:
        cls = ours(name)
        for _ in range(12):
            data = odd_bytes(rng, cls.DESCRIPTOR, 3)
            first = cls.FromString(data)
            assert_as_in_python(rng, first)
            second = cls.FromString(data + odd_bytes(rng, cls.DESCRIPTOR, 1))
            same = encoding.general_canonical(first) == encoding.general_canonical(second)
            assert primitives.equal(first, second) is primitives.equal(second, first) is same
            verdicts.add(same)
    assert verdicts == {True, False}


def test_mutated_steps_are_as_in_python():
    rng, valid, original = random.Random(0), 0, tfwire.StepStats.FromString(SMALL)
    canonical = encoding.general_canonical(original)
    for _ in range(200):
        try:
            message = tfwire.StepStats.FromString(mutated(rng, SMALL))
        except tfwire.DecodeError:
            continue
        valid += 1
        assert_as_in_python(rng, message)
        assert (message == original) is (encoding.general_canonical(message) == canonical)
    assert valid > 20


def test_every_message_is_as_in_googles_runtime():
    rng = random.Random(0)
    for name in ROOTS:
        cls = google(name)
        parts = [cls(**random_fields(rng, cls.DESCRIPTOR, 3)).SerializeToString() for _ in "ab"]
        theirs, message = cls.FromString(b"".join(parts)), ours(name).FromString(b"".join(parts))
        assert primitives.canonical(message) == theirs.SerializeToString(deterministic=True), name
        assert primitives.print_text(message, False) == text_format.MessageToString(theirs), name
        assert message.to_dict() == json_format.MessageToDict(theirs), name


def test_real_numbers_are_spelled_as_in_python():
    rng = random.Random(0)
    # Some of these lie halfway between two shortest decimals.
    ties = [2.0**power + part / 8 for power in (*range(16, 24), 49, 50) for part in range(8)]
    tens = [digits * 10.0**power for power in range(-24, 24) for digits in (1, 1.5, 123456.5)]
    twos = [2.0**power for power in range(-149, 128)]
    values = [*ties, *tens, *twos]
    floats = struct.pack(f"<{len(values)}f", *values) + b"\x01\x00\x80\x7f" + rng.randbytes(20_000)
    doubles = struct.pack(f"<{len(values)}d", *values) + rng.randbytes(40_000)
    assert_as_in_python(rng, tfwire.TensorProto.FromString(field(5, floats) + field(6, doubles)))


@pytest.mark.parametrize("indent", ["\t", -1, 300])
def test_any_indent_that_json_takes(indent):
    message = tfwire.NamedDevice(properties={"type": "GPU"})
    expected = json.dumps({"properties": {"type": "GPU"}}, indent=indent)
    assert message.to_json(indent=indent) == expected


def test_a_lone_map_entry_has_no_presence():
    entry = tfwire.DeviceStepStats.ThreadNamesEntry.FromString(b"\x08\x00" + field(2, b"a"))
    assert (str(entry), entry.to_dict()) == ('value: "a"\n', {"value": "a"})
    assert entry == tfwire.DeviceStepStats.ThreadNamesEntry(value="a")
