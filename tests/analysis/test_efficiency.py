"""FLOPs, limits and collectives, against XLA's own counts, XProf's, and counts by hand."""

import json
import random

import pytest
from support.compiled import BF16_PEAK, US, Module, number, numbers, on_gpu, shape
from support.files import CONVNET, DATA, field, shared
from support.profiles import tables
from support.running import cli, cli_json

import tfwire
from tfwire import analysis

HLO = DATA / "hlo"
OPS, ONE_HOT = HLO / "ops.xplane.pb.gz", HLO / "one_hot.xplane.pb.gz"
COUNTED = json.loads((HLO / "measured.json").read_text())["ops"]
CALLS = 6


@pytest.fixture(scope="module")
def ops():
    return analysis.efficiency(OPS, top=999).ops


def per_call(ops, function, amount, only_products=False):
    own = (op for op in ops if op.module == f"jit_{function}" and (op.shapes or not only_products))
    return sum(getattr(op, amount) * op.runs for op in own) / CALLS


@pytest.mark.parametrize(
    "function", ["strided", "grouped", "transposed", "dilated", "grouped_gradient", "batched"]
)
def test_flops_and_bytes_are_xlas(function, ops):
    flops, size, _ = COUNTED[f"jit_{function}"]
    assert per_call(ops, function, "flops") == flops
    assert per_call(ops, function, "bytes") == pytest.approx(size, rel=1e-4)


@pytest.mark.parametrize(
    ("function", "flops"),
    [
        ("attention", 4 * 2 * 4 * 128 * 128 * 32),
        ("scan", 12 * 2 * 64 * 128 * 128),
        # This loop is compiled into one kernel.
        ("tiny_scan", 12 * 2 * 2 * 4 * 4),
    ],
)
def test_products_by_hand(function, flops, ops):
    assert per_call(ops, function, "flops", only_products=True) == flops


def test_a_lookup_reads_only_its_rows(ops):
    assert per_call(ops, "lookup", "bytes") == 2 * 256 * 64 * 4 + 256 * 4


def test_the_columns_add_up_to_the_same(ops):
    rows = tables(OPS).work
    assert sum(row.flops for row in rows) == sum(op.flops * op.runs for op in ops)
    assert sum(row.bytes_accessed for row in rows) == sum(op.bytes * op.runs for op in ops)


def test_a_cpu_has_rates_and_a_limit_only_if_it_is_given():
    def batched(*flags):
        found = cli_json("efficiency", OPS, "--top", 999, *flags)
        return found, next(op for op in found["ops"] if op["module"] == "jit_batched")

    found, op = batched()
    assert (found["utilization"], op["bound"], op["efficiency"]) == (None, None, None)
    assert op["flops_per_s"] == pytest.approx(op["flops"] * CALLS / op["time_ns"] * 1e9)
    found, op = batched("--peak-flops", "1e12", "--peak-bandwidth", "1e15")
    assert (op["bound"], op["efficiency"]) == ("compute", pytest.approx(op["flops_per_s"] / 1e12))
    assert "positive" in cli("efficiency", OPS, "--peak-flops", "0", status=2).err


def model():
    module = Module()
    module.gemm("up", "bf16", 4096, 2048, 4096)
    x = module.add("x", "parameter", shape("f32", 50, 10**6))
    module.add("neg", "negate", shape("f32", 50, 10**6), [x])
    module.add("own", "custom-call", shape("f32", 1), [x], field(28, b"their_kernel"))
    return module


def test_ops_against_the_limits_of_a_gpu():
    def kernels(step):
        # One call launches two kernels, and the first of all was not recorded.
        prepare = [("up", "prepare", 50)] * (step > 0)
        return [*prepare, ("up", "gemm", 450), ("neg", "neg", 250), ("own", "theirs", 60)]

    found, flops = analysis.efficiency(on_gpu(model().proto, kernels)), 2 * 4096 * 2048 * 4096
    up, own, neg = found.ops
    assert (up.hlo_op, up.runs, up.flops, up.bytes) == ("up", 4, flops, 2 * 4096 * (4096 + 4096))
    assert (up.bound, up.efficiency) == ("compute", pytest.approx(4 * flops / BF16_PEAK / 1950e-6))
    assert (neg.bound, neg.efficiency, neg.gain_ns) == ("memory", pytest.approx(0.8), 200 * US)
    assert (own.flops, own.bytes, own.bound, own.efficiency) == (None, None, None, None)
    assert (found.matrix_flops, found.unknown_share) == (4 * flops, pytest.approx(240 / 3190))
    assert found.utilization == pytest.approx(4 * flops / BF16_PEAK / 3190e-6)
    by_scope = analysis.efficiency(on_gpu(model().proto, kernels), by="scope").ops
    assert [(op.name, op.hlo_op, op.time_ns) for op in by_scope[1:]] == [("up", None, 1950 * US)]


def test_a_call_that_launches_one_kernel_twice_ran_once():
    module = model()
    module.add("fused", "fusion", shape("f32", 1))
    data = on_gpu(module.proto, lambda _: [("up", "gemm", 200)] * 2 + [("fused", "fused", 1)])
    assert analysis.efficiency(data).ops[0].runs == 4
    assert sum(row.flops or 0 for row in tables(data).work) == 4 * 2 * 4096 * 2048 * 4096


@pytest.mark.parametrize(
    ("dtype", "time", "words"),
    [("bf16", 300, None), ("bf16", 3000, "7% of the chip's limit"), ("f32", 500, "float32")],
)
def test_a_product_that_is_slow_for_the_chip_is_a_finding(dtype, time, words):
    (module := Module()).gemm("up", dtype, 4096, 2048, 4096)
    found = analysis.summary(on_gpu(module.proto, lambda _: [("up", "gemm", time)])).findings
    assert [words in each.text for each in found] == [True] * bool(words)


def test_the_float32_share_of_thousands_of_products_is_right():
    module, kernels = Module(), []
    for layer in range(2400):
        dtype, time = ("f32", 500) if layer % 3 else ("bf16", 250)
        module.gemm(f"g{layer}", dtype, 4096, 2048, 4096)
        kernels.append((f"g{layer}", "gemm", time + layer % 5))
    (found,) = analysis.summary(on_gpu(module.proto, lambda _: kernels, steps=2)).findings
    assert "float32" in found.text and found.share == pytest.approx(0.8, abs=0.005)


def test_a_one_hot_is_shown_by_each_answer():
    (found,) = analysis.summary(ONE_HOT).findings
    assert "one-hot `f32[512,20000]`" in found.text and "by index" in found.advice
    assert "one-hot `f32[512,20000]`" in analysis.efficiency(ONE_HOT).remarks[0]
    largest = analysis.memory(ONE_HOT).modules[0].buffers[0]
    assert (largest.bytes, largest.group) == (512 * 20000 * 4, "temporary")
    assert "one_hot" in largest.scope and largest.source.startswith("record.py:")


def test_collectives_on_a_cpus_devices():
    found = {c.op: c for c in analysis.efficiency(HLO / "exchanges.xplane.pb.gz").collectives}
    shard = 256 * 256 * 4
    assert {op: (own.group_size, own.bytes, own.runs) for op, own in found.items()} == {
        "all-reduce": (4, shard, CALLS),
        "all-gather": (2, 2 * shard, CALLS),
        "reduce-scatter": (2, 2 * shard, CALLS),
        "collective-permute": (4, shard, CALLS),
    }
    assert found["all-reduce"].late == "/host:CPU device 2"


@pytest.mark.parametrize("skipped", [0, 1])
def test_hosts_are_read_together(skipped, write):
    module = Module()
    x = module.add("x", "parameter", shape("f32", 10**6))
    module.add("neg", "negate", shape("f32", 10**6), [x])
    groups = field(87, field(1, numbers(1, [0, 1])))
    module.add("psum", "all-reduce-start", shape("f32", 10**6), [x], groups)
    delays = [300, 340, 310, 390, 320]

    def host(is_late, first):
        def kernels(step):
            delay = delays[first + step]
            work, wait = (200 + delay, 0) if is_late else (200, delay)
            return [("neg", "neg", work), ("psum", "ncclAllReduce", 100 + wait)]

        # The late host's clock is ahead, too.
        start = sum(300 + delay for delay in delays[:first]) + 70 * is_late
        return on_gpu(module.proto, kernels, len(delays) - first, start)

    quick, late = write("a.xplane.pb", host(False, 0)), write("b.xplane.pb", host(True, skipped))
    (found,) = analysis.efficiency([quick, late]).collectives
    wait = sum(delays[skipped:]) / len(delays[skipped:])
    assert (found.op, found.transfer_ns, found.wait_ns) == ("all-reduce", 100 * US, wait * US)
    assert found.bus_bytes_per_s == pytest.approx(4e6 / 100e-6) and "b.xplane.pb" in found.late
    (alone,) = analysis.efficiency(quick).collectives
    assert (alone.bytes, alone.transfer_ns, alone.late) == (4_000_000, None, None)


def test_what_has_no_hlo_is_unknown():
    found = analysis.efficiency(CONVNET)
    assert (found.matrix_flops, found.utilization, found.unknown_share) == (None, None, 1)
    assert found.ops and all(op.flops is None for op in found.ops)
    assert "no HLO" in cli("hlo", CONVNET, status=2).err


def test_a_damaged_module_costs_its_answers_and_a_note():
    data = on_gpu(model().proto[:90], lambda _: [("up", "gemm", 500)])
    for found in (analysis.efficiency(data), analysis.memory(data), analysis.hlo(data)):
        assert "The HLO of jit_step is missing or damaged" in found.notes[-1].text
    assert analysis.efficiency(data).matrix_flops is None and not analysis.memory(data).modules


def test_no_change_to_a_module_is_a_crash():
    module, rng = model(), random.Random(1)
    x = module.add("image", "parameter", shape("f32", 2, 8, 4))
    axes = field(16, number(8, 2) + numbers(11, [1]) + number(10, 2) + numbers(12, [1]))
    window = field(15, field(1, number(1, 3) + number(2, 2) + number(6, 2)))
    module.add("conv", "convolution", shape("f32", 2, 7, 4), [x, x], axes + window)
    module.add("loop", "fusion", shape("f32", 1), [x], numbers(38, [1]))
    module.add("sum", "all-reduce", shape("f32", 1), [x], field(93, field(2, number(1, 0))))
    kernels, known = [(name, name, 10) for name in module.names], 0
    for _ in range(150):
        proto = bytearray(module.proto)
        for _ in range(rng.randint(1, 3)):
            proto[rng.randrange(len(proto))] = rng.choice(
                [0, 1, 2, 13, 127, 255, rng.randrange(256)]
            )
        data = on_gpu(bytes(proto), lambda _: kernels, steps=1)
        known += analysis.efficiency(data).matrix_flops is not None
        for answer in (analysis.summary(data), analysis.memory(data), analysis.hlo(data, "*")):
            assert str(answer)
    assert 20 < known < 150


def test_an_instruction_with_its_body_scope_and_source():
    (found,) = analysis.hlo(ONE_HOT, "(one_hot)").instructions
    assert found.text.startswith(f"%{found.name} = f32[512,20000]{{1,0}} fusion(s32[512]{{0}} %")
    assert any(" compare(" in line for line in found.body) and "record.py:" in found.source
    assert analysis.hlo(ONE_HOT, found.name).instructions == [found]
    assert found.text in cli("hlo", ONE_HOT, found.name).out
    assert "jit_one_hot_step" in cli("hlo", ONE_HOT).out
    assert "Found 0 instructions" in cli("hlo", ONE_HOT, "nothing like it").out


@pytest.mark.parametrize("name", ["one_hot", "exchanges"])
def test_a_dataset_gives_the_same_answers(name, tmp_path):
    tfwire.ingest(path := HLO / f"{name}.xplane.pb.gz", dataset := tmp_path / "dataset")
    for selection in ({}, {"step": "3-"}):
        for answer in (analysis.efficiency, analysis.memory):
            assert answer(dataset, **selection) == answer(path, **selection)
        assert analysis.hlo(dataset, "dot", **selection) == analysis.hlo(path, "dot")
    query = "select sum(flops) as flops from work"
    assert analysis.sql(query, dataset)["flops"][0].as_py() > 10**8


PUBLIC = [
    *(f"public/tracelens_{name}" for name in ("mi300_conv_jax08", "te_fused_attn")),
    *("public/tracelens_mi300_conv_legacy", "public/xprof_tpu_v6e_4chips"),
    *("profiles/jax_cpu_after", "profiles/jax_cpu_recompile"),
]


@pytest.mark.one_backend
@pytest.mark.parametrize("name", PUBLIC)
def test_other_peoples_profiles(name):
    (path,) = shared().glob(f"{name}.xplane.pb*")
    expected = json.loads(shared("profiles", "efficiency_answers.json").read_text())[path.name]
    found, counted = analysis.efficiency(path, top=9999), expected.get("independent", {})
    assert found.matrix_flops == counted.get("matrix_flops", 0)
    runs = {(op.hlo_op, op.runs, op.flops, op.bytes) for op in found.ops}
    for own in counted.get("top", ()):
        assert (own["op"], own["runs"], own["flops_per_run"], own["bytes_per_run"]) in runs
    assert all((op.efficiency or 0) <= 1 for op in found.ops)
    if peak := expected["device"]["peak_gflops"]:
        assert found.peak_flops == pytest.approx(peak * 1e9, rel=1e-4)
    plans = {(own.module, own.peak_bytes): own for own in analysis.memory(path, top=9999).modules}
    for module, viewed in expected["memory_viewer"].items():
        buffers = plans[module.partition("(")[0], viewed["peak_bytes"]].buffers
        listed = {(own.name, own.shape, own.bytes, own.group.title()) for own in buffers}
        assert {(n, s.partition("{")[0], *rest) for n, s, *rest in viewed["top"]} <= listed


@pytest.mark.parametrize(("time", "is_told"), [(2, False), (400, True)])
def test_without_limits_a_product_is_held_against_the_others(time, is_told):
    module = Module()
    names = ["thin", "wide.1", "wide.2", "wide.3"]
    for name in names:
        module.gemm(name, "f32", 512, 16 if name == "thin" else 512, 512)
    kernels = [(name, name, time if name == "thin" else 200) for name in names]
    found = analysis.summary(on_gpu(module.proto, lambda _: kernels, chip={})).findings
    assert [each.name for each in found] == ["thin/dot_general"] * is_told
    assert all("at 1/64 of the other products' FLOP/s" in each.text for each in found)


def findings_of(module, times):
    kernels = [(name, name, time) for name, time in times.items()]
    return analysis.summary(on_gpu(module.proto, lambda _: kernels, chip={})).findings


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_float64_is_told(dtype):
    module, names = Module(), ["a", "b", "c", "d"]
    for name in names:
        module.gemm(name, dtype, 512, 512, 512)
    found = findings_of(module, dict.fromkeys(names, 200))
    assert ["float64" in each.text for each in found] == [True] * (dtype == "f64")


@pytest.mark.parametrize("gradient", ["scatter", "multiply"])
def test_the_dense_update_of_an_embedding_table_is_told(gradient):
    module, table, times = Module(), shape("f32", 100_000, 16), dict.fromkeys("abcd", 100)
    for name in times:
        module.gemm(name, "f32", 512, 512, 512)
    weights = module.add("table", "parameter", table)
    module.add("grad", gradient, table, scope="transpose(jvp(embed))/grad")
    for name in ("mean", "variance", "update"):
        module.add(name, "add", table, [weights], scope=f"{name}/add")
    found = findings_of(module, times | {"grad": 60, "mean": 60, "variance": 80, "update": 100})
    assert len(found) == (gradient == "scatter")
    for each in found:
        assert "embedding table, `f32[100000,16]`" in each.text
        assert each.share == pytest.approx(300 / 700, abs=0.01)


def test_an_op_with_no_scope_is_told_by_the_library_function_that_made_it():
    module, library = Module(), "/lib/site-packages/keras/src/"
    frame = module.stack(
        ("train.py", "main"),
        (f"{library}metrics/confusion_metrics.py", "AUC.update_state.<locals>.count"),
        (f"{library}metrics/metrics_utils.py", "update_confusion_matrix_variables"),
        (f"{library}backend/jax/core.py", "cast"),
    )
    module.add("convert", "convert", shape("f32", 8), frame=frame)
    for name in "abc":
        module.add(name, "add", shape("f32", 8))
    (found,) = findings_of(module, {"convert": 700, "a": 100, "b": 100, "c": 100})
    assert "`convert` of `AUC.update_state` in `main` (train.py:1)" in found.text


def test_a_factorization_of_a_square_weight_is_no_tables_update():
    module, square = Module(), shape("f32", 384, 384)
    weights = module.add("weights", "parameter", square)
    module.add("grad", "scatter", square, scope="transpose(jvp())/scatter-add")
    module.add("svd", "custom-call", square, [weights], scope="jvp()/svd")
    module.add("add", "add", square, [weights])
    (found,) = findings_of(module, {"svd": 600, "grad": 200, "add": 200})
    assert found.name == "jvp()/svd" and "table" not in found.text


@pytest.mark.parametrize(
    ("rows", "scope", "is_told"), [(64 * 24, "", True), (64, "", False), (64 * 24, "while/", False)]
)
def test_decoding_without_a_cache_is_told(rows, scope, is_told):
    module, times = Module(), dict.fromkeys("abcd", 200)
    products = [module.gemm(name, "f32", rows, 512, 512) for name in times]
    hidden = module.add("hidden", "bitcast", shape("f32", 64, 24, 512), products[-1:])
    module.add("last", "dynamic-slice", shape("f32", 64, 1, 512), [hidden], scope=f"{scope}last")
    found = findings_of(module, times | {"last": 1})
    assert ["sequence of 24 positions" in each.text for each in found] == [True] * is_told
