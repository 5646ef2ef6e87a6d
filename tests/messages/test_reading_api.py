import copy
import gc
import io
import pickle
import tracemalloc
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.files import SMALL, TRACES, field
from support.google import StepStats, assert_same, google
from support.made_up import node, stats
from support.running import NATIVE, ours

import tfwire

STATS = tfwire.StepStats.FromString(SMALL)
NAMES = [n.node_name for n in StepStats.FromString(SMALL).dev_stats[0].node_stats]


@pytest.mark.parametrize(
    ("name", "stem"), [("NamedDevice", "cpu.named_device"), ("ConfigProto", "session.config")]
)
def test_recorded_messages(name, stem):
    data, text = (TRACES / f"{stem}.pb").read_bytes(), (TRACES / f"{stem}.pbtxt").read_text()
    parsed = ours(name).FromString(data)
    assert_same(parsed, google(name).FromString(data))
    assert str(parsed) == text
    assert ours(name).from_text(text) == parsed


def test_repeated_messages_are_sequences():
    nodes = STATS.dev_stats[0].node_stats
    assert isinstance(nodes, Sequence)
    assert [nodes[i].node_name for i in range(-len(nodes), len(nodes))] == NAMES * 2
    for part in (slice(None), slice(2, 9, 3), slice(None, None, -1), slice(5, 2), slice(-3, 99)):
        assert [n.node_name for n in nodes[part]] == NAMES[part]
    assert [n.node_name for n in reversed(nodes)] == NAMES[::-1]
    assert (nodes.index(nodes[3]), nodes.count(nodes[3]), nodes[3] in nodes) == (3, 1, True)
    assert nodes == list(nodes) != nodes[1:]
    assert pickle.loads(pickle.dumps(nodes)) == nodes
    for index in (len(nodes), -len(nodes) - 1, 2**70):
        with pytest.raises(IndexError):
            nodes[index]
    with pytest.raises(TypeError):
        nodes["0"]
    assert not tfwire.StepStats().dev_stats


def test_repeated_scalars_packed_or_not():
    for data in (b"\x12\x03\x01\xac\x02", b"\x10\x01\x10\xac\x02"):
        sizes = tfwire.GraphTransferNodeOutputInfo.FromString(data).max_byte_size
        assert sizes == [1, 300]
        assert (sizes != [1, 300], repr(sizes), sizes[-1], list(sizes[:1])) == (
            False,
            "[1, 300]",
            300,
            [1],
        )


def test_maps():
    names = tfwire.DeviceStepStats(thread_names={3: "a"}).thread_names
    assert isinstance(names, Mapping)
    assert (names[3], names[4], names.get(4), 4 in names) == ("a", "", None, False)
    assert names == {3: "a"}
    assert (4, "") not in names.items()


def test_enums():
    options = tfwire.OptimizerOptions
    assert (options.L0, options.Level.L0, options.Level.Value("L0"), options.Level.Name(-1)) == (
        -1,
        -1,
        -1,
        "L0",
    )
    assert options.GlobalJitLevel.items() == google("OptimizerOptions").GlobalJitLevel.items()
    assert tfwire.DataType.Name(tfwire.DT_FLOAT) == "DT_FLOAT"
    assert options.FromString(b"\x18\x2a").opt_level == 42
    with pytest.raises(ValueError, match="42"):
        options.Level.Name(42)
    with pytest.raises(ValueError, match="L9"):
        options.Level.Value("L9")


def test_presence_is_refused_where_there_is_none():
    for name in ("node_name", "memory", "nonsense"):
        with pytest.raises(ValueError, match=name):
            tfwire.NodeExecStats().HasField(name)
    assert tfwire.Event(file_version="").HasField("what")
    assert "summary" not in tfwire.Event(file_version="")


def test_messages_say_how_to_edit_them():
    device = tfwire.NamedDevice(name="a")
    with pytest.raises(AttributeError, match="to_builder"):
        device.name = "b"
    with pytest.raises(AttributeError, match="to_builder"):
        del device.name
    with pytest.raises(AttributeError, match="to_builder"):
        STATS.dev_stats.add()
    with pytest.raises(TypeError, match="to_builder"):
        device.properties.environment["a"] = "b"
    with pytest.raises(TypeError, match=r"NamedDevice\.FromString"):
        device.ParseFromString(b"")
    with pytest.raises(TypeError, match="to_builder"):
        device.Clear()


@pytest.mark.skipif(not NATIVE, reason="the layout of native objects")
def test_native_views_are_untracked_and_cannot_be_forged():
    assert not gc.is_tracked(STATS)
    for cls in (tfwire.StepStats, type(STATS.dev_stats), type(iter(STATS.dev_stats))):
        with pytest.raises(TypeError):
            object.__new__(cls)
    with pytest.raises(TypeError):
        object.__setattr__(STATS, "__class__", tfwire.NodeExecStats)
    with pytest.raises(TypeError):
        tfwire.NodeExecStats.node_name.__get__(STATS)


def test_a_name_that_is_not_interned():
    assert getattr(STATS, "".join(["dev_", "stats"]))[0].node_stats[0].node_name == NAMES[0]


def test_mutable_input_is_copied():
    data = bytearray(SMALL)
    parsed = tfwire.StepStats.FromString(data)
    data[:] = bytes(len(data))
    assert parsed == STATS
    with pytest.raises(TypeError):
        tfwire.StepStats.FromString("text")


def test_values_compare_hash_and_pickle():
    dim = tfwire.TensorShapeProto.Dim(size=3)
    assert {STATS: 1}[tfwire.StepStats.FromString(SMALL)] == 1
    assert dim != tfwire.TensorShapeProto.Dim(size=4)
    assert dim != tfwire.AllocationRecord(alloc_micros=3)
    assert dim != tfwire.TensorShapeProto.Dim.FromString(b"\x08\x03\x78\x01")
    for value in (STATS, dim, dim.to_builder()):
        restored = pickle.loads(pickle.dumps(value))
        assert (restored, type(restored)) == (value, type(value))


def test_deepcopy_lets_go_of_the_record():
    tracemalloc.start()
    big = tfwire.StepStats.FromString(SMALL + field(99, bytes(5_000_000)))
    part = big.dev_stats[0].node_stats[1]
    detached = copy.deepcopy(part)
    del big
    pinned = tracemalloc.get_traced_memory()[0]
    del part
    freed = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert freed < 1_000_000 < 5_000_000 < pinned
    assert detached.node_name == NAMES[1]


def test_repr_is_short():
    big = tfwire.StepStats.FromString(stats(*[node("x" * 5000)] * 100).SerializeToString())
    assert repr(big) == "StepStats(dev_stats=<1 DeviceStepStats>)"
    assert len(repr(big.dev_stats[0].node_stats[0])) < 400
    assert repr(tfwire.OptimizerOptions(opt_level=-1)) == "OptimizerOptions(opt_level=L0)"


def test_messages_can_be_shared_between_threads():
    theirs = stats(*(node(f"n{index}", index) for index in range(300)))
    for _ in range(3):
        shared = tfwire.StepStats.FromString(theirs.SerializeToString())
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(assert_same, [shared] * 4, [theirs] * 4))


def test_delimited_streams():
    stream = io.BytesIO()
    for each in (STATS, tfwire.StepStats(), STATS):
        each.write_delimited_to(stream)
    stream = io.BytesIO(stream.getvalue()[:-1])
    assert tfwire.StepStats.parse_delimited_from(stream) == STATS
    assert tfwire.StepStats.parse_delimited_from(stream) == tfwire.StepStats()
    with pytest.raises(tfwire.TruncatedError):
        tfwire.StepStats.parse_delimited_from(stream)
    assert tfwire.StepStats.parse_delimited_from(stream) is None


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (True, True, 10 << 20)),
        ({"max_folded_constant_in_bytes": 5}, (True, True, 5)),
        ({"opt_level": "L0"}, (False, False, 0)),
        ({"opt_level": "L0", "max_folded_constant_in_bytes": 5}, (False, False, 0)),
        ({"opt_level": "L0", "do_constant_folding": True}, (False, True, 10 << 20)),
        ({"opt_level": "L0", "do_common_subexpression_elimination": True}, (True, False, 0)),
    ],
)
def test_effective_options(given, expected):
    for cls in (
        tfwire.OptimizerOptions,
        tfwire.OptimizerOptions.Builder,
        google("OptimizerOptions"),
    ):
        options = cls(cpu_global_jit=True, **given)
        applied = tfwire.effective_options(options)
        flags = applied.do_common_subexpression_elimination, applied.do_constant_folding
        assert (*flags, applied.max_folded_constant_in_bytes) == expected
        assert (applied.cpu_global_jit, applied.opt_level) == (True, options.opt_level)
        assert options == cls(cpu_global_jit=True, **given)
