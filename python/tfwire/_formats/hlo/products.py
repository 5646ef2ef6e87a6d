"""The FLOPs of matrix products, convolutions and attention. Each is None where it is unknown."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import lru_cache
from math import gcd, prod
from typing import Any

from tfwire._formats.hlo.arrays import Array
from tfwire._formats.hlo.program import Instruction, Program
from tfwire._patterns import lazily
from tfwire._schema.fields import Fields

_SETTING = lazily(r"(\w+) = (-?\d{1,18}) :")
# No real window is this long, and each of its positions is looked at.
_LONGEST_WINDOW = 1 << 20
# Transformer Engine's causal masks.
_CAUSAL = (2, 3, 4, 5)
_BACKWARD = 2.5


def result_of(instruction: Instruction) -> Array:
    """A library's product gives a tuple, of which the rest is scratch space."""
    result = instruction.result
    return result.members[0] if result.members else result


def _json(program: Program, instruction: Instruction, key: str) -> Any:
    return json.loads(program.config(instruction))[key]


def _contracted(left: Array, axes: Sequence[Any]) -> int:
    return prod(left.dimensions[int(axis)] for axis in axes)


def _dot(own: Instruction, left: Array) -> int:
    fields, result = own.fields, own.result
    if own.opcode != "ragged-dot":
        return 2 * result.elements * _contracted(left, fields.child(30).integers(1))
    axes = (ragged := fields.child(90)).child(1).integers(1)
    # Groups that divide the contracted axis each give one matrix of the result.
    groups = result.dimensions[0] if set(ragged.integers(2)) & set(axes) else 1
    return 2 * result.elements * _contracted(left, axes) // groups


@lru_cache(1 << 10)
def _taps(window: bytes, inputs: int, outputs: int) -> int:
    """The pairs of an output and a window's position that meet a real input, on one axis."""
    own = Fields(window)
    size, padding = own.integer(1), own.integer(3)
    stride, dilation, spacing = (max(own.integer(number), 1) for number in (2, 5, 6))
    if size > _LONGEST_WINDOW:
        raise ValueError
    # Where inputs are spaced out, only every so many outputs meet one.
    common = gcd(stride, spacing)
    period, count = spacing // common, 0
    inverse = pow(stride // common, -1, period)
    for shift in range(padding, padding - size * dilation, -dilation):
        first = max(-(-shift // stride), 0)
        last = min(((inputs - 1) * spacing + shift) // stride, outputs - 1)
        if shift % common == 0:
            first += (shift // common * inverse - first) % period
            count += max((last - first) // period + 1, 0)
    return count


def _convolution(own: Instruction, input: Array, output: Array) -> int:
    axes, windows = (fields := own.fields).child(16), fields.child(15).blobs(1)
    batch, features = (input.dimensions[axes.integer(number)] for number in (7, 8))
    taps = prod(
        _taps(window, input.dimensions[before], output.dimensions[after])
        for window, before, after in zip(windows, axes.integers(11), axes.integers(12), strict=True)
    )
    groups = max(fields.integer(58), 1) * max(fields.integer(50), 1)
    return 2 * batch * features * output.dimensions[axes.integer(10)] * taps // groups


def described(own: Instruction) -> str:
    """What sort of product an instruction is."""
    if own.opcode != "convolution":
        return "a product"
    return f"a {'grouped or depthwise ' * (own.fields.integer(50) > 1)}convolution"


def product_flops(program: Program, own: Instruction) -> int | None:
    """None for any other instruction. It raises for one that lacks what it should have."""
    if own.opcode in ("dot", "ragged-dot", "scaled-dot"):
        return _dot(own, program.operands(own)[0].result)
    if own.target.startswith(("__cublas$gemm", "__cublas$lt$matmul")):
        axes = _json(program, own, "gemm_backend_config")["dot_dimension_numbers"]
        size = _contracted(program.operands(own)[0].result, axes["lhs_contracting_dimensions"])
        return 2 * result_of(own).elements * size
    if own.opcode != "convolution" and not own.target.startswith("__cudnn$conv"):
        return None
    first, second, *_ = (each.result for each in program.operands(own))
    if "BackwardInput" in own.target:
        return _convolution(own, result_of(own), first)
    return _convolution(own, first, second if "BackwardFilter" in own.target else result_of(own))


def attention_flops(program: Program, own: Instruction) -> int | None:
    """Of Transformer Engine's and cuDNN's calls. It raises as `product_flops` does."""
    if own.target.startswith("te_fused_attn"):
        said = {k: int(v) for k, v in _SETTING.findall(program.config(own).decode())}
        if said.get("window_size_left", -1) >= 0:
            return None
        pairs = prod(
            said[k] for k in ("input_batch", "attn_heads", "q_max_seqlen", "kv_max_seqlen")
        )
        sizes = (said.get(f"{k}_head_dim") or said["head_dim"] for k in ("qk", "v"))
        flops, is_causal = 2 * pairs * sum(sizes), said["mask_type"] in _CAUSAL
    elif own.target.startswith("__cudnn$fmha"):
        config = _json(program, own, "cudnn_fmha_backend_config")
        if int(config.get("sliding_window_length") or 0):
            return None
        keys = int(config["intermediate_tensor_shape"]["dimensions"][-1])
        flops = 4 * program.operands(own)[0].result.elements * keys
        is_causal = "CAUSAL" in config.get("mask_type", "")
    else:
        return None
    return int(flops * (_BACKWARD if "backward" in own.target.lower() else 1)) // (1 + is_causal)
