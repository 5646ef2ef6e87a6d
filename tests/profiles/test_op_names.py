"""An op is named for what ran."""

import pytest
from support.compiled import numbers
from support.profiles import GPU, TPU, Made, hlo, instruction

from tfwire import analysis

BACKWARD = "jit(f)/transpose(jvp(mlp))"
XLA = {"hlo_module": "jit_f", "program_id": 7, "kernel_details": "regs:32"}


def named(*computations, hlo_op="it", **stats):
    made = Made()
    if computations:
        made.program("jit_f", 7, hlo(*computations))
    made.line(GPU, "Stream #1")("kernel", 0, 5, hlo_op=hlo_op, **XLA, **stats)
    (row,) = made.tables().nodes
    return row.name, row.op


@pytest.mark.parametrize(
    ("opcode", "claimed", "op"),
    [
        ("dot", "transpose", "dot_general"),
        ("dot", "conv_general_dilated", "conv_general_dilated"),
        ("convolution", "transpose", "convolution"),
        ("all-reduce", "dot_general", "all-reduce"),
        ("all-reduce-start", "psum", "all-reduce"),
        ("copy", "dot_general", "copy"),
        ("transpose", "transpose", "transpose"),
        ("reduce", "reduce_sum", "reduce_sum"),
    ],
)
def test_an_instruction(opcode, claimed, op):
    found = named([instruction("it", opcode, f"{BACKWARD}/{claimed}")])
    assert found == (f"transpose(jvp(mlp))/{op}", op)


def test_a_fusion_is_its_heaviest_instruction():
    fused = [instruction("d", "dot", "jit(f)/mlp/dot_general"), instruction("a", "add", "b/add")]
    found = named([instruction("it", op_name="jit(f)/b/add", calls=[2])], fused)
    assert found == ("mlp/dot_general", "dot_general")


@pytest.mark.parametrize("is_fused", [False, True])
@pytest.mark.parametrize(
    ("opcode", "last", "op", "is_its_own"),
    [
        ("dot", "bitcast", "dot_general", True),
        ("reduce-window", "reduce", "reduce_sum", True),
        ("dot", "bitcast", "reshape", False),
        ("dot", "dot", "dot_general", False),
    ],
)
def test_a_rewritten_op_has_the_name_of_its_last_part(opcode, last, op, is_its_own, is_fused):
    takes_the_first = numbers(36, [1])
    user = instruction("last", last, f"jit(f)/attention/{op}") + takes_the_first
    fusion = instruction("outer", op_name="jit(f)/next/add", calls=[2]) + takes_the_first
    body = [instruction("it", opcode), fusion if is_fused else user]
    name, _ = named(body, *[[instruction("input", "parameter"), user]] * is_fused)
    assert name == (f"attention/{op}" if is_its_own else None)


@pytest.mark.parametrize(
    ("hlo_op", "op"),
    [
        ("dot.3", "dot_general"),
        ("gemm_fusion_dot.1", "dot_general"),
        ("cudnn-conv-bw-filter.2", "convolution"),
        ("convert.4", "convert"),
        ("psum.7", "all-reduce"),
        ("loop_tanh_fusion", "loop_tanh_fusion"),
    ],
)
def test_without_the_hlo_its_name_says(hlo_op, op):
    assert named(hlo_op=hlo_op) == (None, op)


@pytest.mark.parametrize(("op", "kind"), [("psum", "kernel"), ("debug_callback", "copy")])
def test_a_callback_to_the_host_is_no_collective(op, kind):
    made, shared = Made(), {"hlo_category": "host recv-done", "tf_op": f"jit(f)/{op}:"}
    made.line(TPU, "XLA Ops")("%recv-done.1 = x", 0, 5, shared=shared)
    (row,) = made.tables().nodes
    assert (row.kind, row.category == "collective") == (kind, op == "psum")


def test_work_with_no_scope_is_neither_forward_nor_backward():
    made = Made()
    stream = made.line(GPU, "Stream #1")
    for at, name in enumerate([f"{BACKWARD}/mul", "jit(f)/jvp(mlp)/mul", "jit(f)/add"]):
        stream("kernel", 10 * at, 5, hlo_op=f"op.{at}", name=name, **XLA)
    found = {
        e.name: (e.forward_ns, e.backward_ns) for e in analysis.summary(made.data, by="scope").top
    }
    assert found == {"mlp": (5, 5), "(no scope)": (None, None)}
