"""Little memory, a second import, a patched class and a Python without the GIL."""

import os
import random

import pytest
from support.files import SMALL, field
from support.google import google
from support.running import NATIVE, capped, on_linux, python

import tfwire
from tfwire._messages.containers import MOST_SCALARS
from tfwire._messages.long_lists import LongScalars

native = pytest.mark.skipif(not NATIVE, reason="needs the native back end")


def test_a_packed_field_of_30_mb_reads_within_a_memory_limit():
    code = r"""
        data = b"\x52\x80\x87\xa7\x0e" + b"\x01" * 29_999_998 + b"\xac\x02"
        tensor = tfwire.TensorProto.FromString(data)
        values = tensor.int64_val
        print(len(values), values[-1], values[20_000_000], values[5:8], next(iter(values)))
        print(repr(tensor), len(tensor.to_builder().int64_val))
        if tfwire.backend == "native":
            assert sum(values) == 29_999_998 + 300
            assert tensor.SerializeToString(deterministic=True) == data
    """
    assert capped(300, code).splitlines() == [
        "29999999 300 1 (1, 1, 1) 1",
        "TensorProto(int64_val=[1, 1, 1, 1, 1, 1, 1, 1, ...]) 29999999",
    ]


@native
@on_linux
def test_no_operation_aborts_within_a_memory_limit():
    """Each needs more than the 12 MB that are left."""
    code = r"""
        import resource, tfwire
        from tfwire._backend import primitives
        from tfwire._schema.wire import write_varint

        def field(number, payload):
            return bytes([number << 3 | 2]) + write_varint(len(payload)) + payload

        size = 16_000_000
        text, half = "a" * size, field(1, b"a" * (size // 2))
        tensor = tfwire.TensorProto.FromString(field(10, b"\x01" * size))
        other = tfwire.TensorProto.FromString(field(10, b"\x02" * size))
        named = tfwire.NamedDevice.FromString(field(2, half) * 2)
        steps = tfwire.StepStats.FromString(field(1, half * 2) + b"\x0a\x00" * 4_000_000)
        device = tfwire.DeviceStepStats.FromString(b"\x1a\x00" * 1_000_000)
        dumps = [
            (primitives.parse_text, f'tensor_content: "{text}"'),
            (primitives.parse_text, f'tensor_content: "\\n{text}"'),
            (primitives.parse_text, "int_val: 1 " * 1_000_000),
            (primitives.parse_text, f"{text}: 1"),
            (primitives.parse_json, f'{{"tensorContent": "{text}{text}"}}'),
            (primitives.parse_json, f'{{"other": "\\n{text}"}}'),
            (primitives.parse_json, f'{{"intVal": [{"1," * 1_000_000}1]}}'),
        ]
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 12_000_000,) * 2)
        for operation in (
            "hash(tensor)", "tensor == other", "str(tensor)", "tensor.to_json()",
            "tensor.to_dict()", "named.properties", "hash(named)", "steps.dev_stats[1]",
            "steps.dev_stats[0].SerializeToString()", "str(device)",
        ):
            try:
                eval(operation)
                print(operation, "took no memory")
            except MemoryError:
                pass
        for parser, dump in dumps:
            assert parser(tfwire.TensorProto, dump, {}, set()) is None, dump[:30]
    """
    result = python(code)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize("name", ["int64_val", "float_val", "double_val", "bool_val", "string_val"])
def test_a_long_list_reads_as_in_googles_runtime(name):
    """Long and short runs, single values and other fields, in any order."""
    rng, cls = random.Random(name), google("TensorProto")
    chosen = tfwire.TensorProto.DESCRIPTOR.fields_by_name[name]
    value = {
        "int64_val": lambda: (rng.getrandbits(64) - 2**63) >> rng.randrange(64),
        "bool_val": lambda: rng.random() < 0.5,
        "string_val": lambda: rng.randbytes(rng.choice([0, 1, 9])),
    }.get(name, rng.random)
    single = (
        bytes([chosen._tag]) + {0: b"\x01", 1: bytes(8), 2: b"\x01a", 5: bytes(4)}[chosen._tag & 7]
    )
    parts = [
        cls(**{name: [value() for _ in range(count)]}).SerializeToString()
        for count in (1, 2, 3, 200, 500, 2100, 5000)
    ]
    parts += [single, single * 1500, field(4, bytes(3000)), b"\x08\x01"]
    data = b"".join(rng.sample(parts * 2, 2 * len(parts)))
    expected = list(getattr(cls.FromString(data), name))
    values = LongScalars(chosen, b"\xff" + data + b"\xff", 1, len(data) + 1)
    assert (len(values), list(values)) == (len(expected), expected)
    assert values == expected != values[1:]
    for index in rng.sample(range(-len(expected), len(expected)), 30):
        assert values[index] == expected[index]
    assert list(values[-3:5:-97]) == expected[-3:5:-97]
    assert values + (1,) == (*expected, 1)  # noqa: RUF005
    with pytest.raises(IndexError):
        values[len(expected)]


def test_a_list_is_a_tuple_up_to_the_limit():
    def tensor(count):
        return tfwire.TensorProto.FromString(field(11, b"\x01" * count))

    assert isinstance(tensor(MOST_SCALARS).bool_val, tuple)
    builder = tensor(MOST_SCALARS + 1).to_builder()
    assert isinstance(builder.build().bool_val, LongScalars)
    builder.bool_val[-1] = False
    assert builder.SerializeToString() == field(11, b"\x01" * MOST_SCALARS + b"\0")


def test_each_import_has_its_own_classes():
    code = """
        import sys, tfwire as first
        early = first.StepStats.FromString(bytes.fromhex(sys.argv[1]))
        for name in [name for name in sys.modules if name.partition(".")[0] == "tfwire"]:
            del sys.modules[name]
        import tfwire as second
        for each in (first, second):
            stats = each.StepStats.FromString(early.SerializeToString())
            row = stats.dev_stats[0].node_stats[0]
            assert isinstance(stats, each.Message) and type(row) is each.NodeExecStats
            assert str(stats) == str(early)
            try:
                each.StepStats.FromString(b"?")
            except each.DecodeError:
                print("refused")
        assert isinstance(early.dev_stats[0], first.Message)
        assert isinstance(next(second.read(early.SerializeToString())).stats, second.Message)
    """
    result = python(code, SMALL.hex())
    assert (result.stdout, result.stderr) == ("refused\n" * 2, "")


def test_a_class_can_be_given_getattr():
    code = """
        import tfwire
        tfwire.NamedDevice.__getattr__ = lambda self, name: name.upper()
        device = tfwire.NamedDevice(name="a")
        print(device.SerializeToString(), device.name, device.other, device.HasField("properties"))
    """
    result = python(code)
    assert (result.stdout, result.stderr) == ("b'\\n\\x01a' a OTHER False\n", "")


@native
@pytest.mark.parametrize(
    ("pretence", "wanted", "out", "err"),
    [
        ("sys._is_gil_enabled = lambda: True", "", "native\n", ""),
        ("sys._is_gil_enabled = lambda: False", "", "pure\n", "needs the GIL"),
        ("sys._is_gil_enabled = lambda: False", "native", "", "needs the GIL"),
        ("sys.version += ' free-threading build'", "", "pure\n", "needs the GIL"),
        ("sys.version += ' free-threading build'", "native", "", "needs the GIL"),
    ],
)
def test_the_binding_does_not_run_without_the_gil(pretence, wanted, out, err):
    code = f"import sys; {pretence}; import tfwire; print(tfwire.backend)"
    result = python(code, env=os.environ | {"TFWIRE_BACKEND": wanted})
    assert result.stdout == out
    assert err in result.stderr if err else not result.stderr


def test_enum_values_resolve_and_are_not_listed():
    star = {}
    exec("from tfwire import *", star)
    assert (tfwire.OK, star["OK"], star["DT_FLOAT"]) == (0, 0, 1)
    assert {"DataType", "StepStats", "read"} <= set(dir(tfwire))
    assert not {"OK", "DT_FLOAT"} & set(dir(tfwire))
