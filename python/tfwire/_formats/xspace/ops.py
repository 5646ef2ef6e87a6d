"""Names an op for what ran. The framework's own name can be that of a neighbour.

XLA gives a fusion the name of its last instruction, a backward product that of the transposition
that was folded into it, and an inserted collective that of the product before it.
"""

from __future__ import annotations

from functools import lru_cache

from tfwire._formats.meaning.naming import is_dense_math
from tfwire._patterns import lazily

_COLLECTIVE = lazily(
    r"(all-(?:reduce(?:-scatter)?|gather|to-all)|reduce-scatter|ragged-all-to-all"
    r"|collective-(?:permute|broadcast)|async-collective)(-done)?"
)
# JAX names an instruction for its primitive, which is all that is known of it without the HLO.
_JAX_COLLECTIVES = {
    **dict.fromkeys(("psum", "psum_invariant", "pmax", "pmin"), "all-reduce"),
    "all_gather": "all-gather",
    "all_to_all": "all-to-all",
    "ppermute": "collective-permute",
    **dict.fromkeys(("psum_scatter", "reduce_scatter"), "reduce-scatter"),
}
_PRODUCT = lazily(r"(?i)gemm|matmul|(?<![a-z])dot(?![a-z])")
_CONVOLUTION = lazily(r"(?i)(?<![a-z])conv(?:olution|Forward|Backward|Bias|Graph|(?![a-z]))")
# What runs in these is not told by their names.
_OPAQUE = lazily(
    r"(?:\w+_)?fusion|custom.*|output fusion|while|call|conditional|async-.*|command_buffer.*|"
)
_LIGHT_FUSION = lazily(r"(?:(?:loop|input|wrapped)_)?((?:convert|copy|transpose|bitcast|add)\w*)")
_NUMBERS = lazily(r"\..*|_\d+\Z")
_TRANSPOSES = ("transpose", "copy", "data formatting")


def stem(instruction: str) -> str:
    """`dot` for `dot.12`."""
    return _NUMBERS.sub("", instruction)


@lru_cache(1 << 12)
def what_ran(opcode: str, name: str) -> str:
    """One opcode from all that is known. `name` is an instruction's stem, or a call's target."""
    if found := _COLLECTIVE.match(opcode) or _COLLECTIVE.match(name):
        return found[0]
    if not opcode and name in _JAX_COLLECTIVES:
        return _JAX_COLLECTIVES[name]
    if opcode.startswith("convolution") or opcode in ("dot", "ragged-dot", "scaled-dot"):
        return "convolution" if opcode.startswith("convolution") else "dot"
    if not _OPAQUE.fullmatch(opcode):
        return opcode
    if _PRODUCT.search(name) or _CONVOLUTION.search(name):
        return "dot" if _PRODUCT.search(name) else "convolution"
    light = None if opcode else _LIGHT_FUSION.fullmatch(name)
    return light[1].removesuffix("_fusion") if light else ""


@lru_cache(1 << 12)
def is_collective(opcode: str) -> bool:
    """Whether what ran exchanges data between devices."""
    return bool(_COLLECTIVE.match(opcode))


@lru_cache(1 << 12)
def corrected(op: str, opcode: str) -> str:
    """The framework's name for an op, unless that claims other work than what ran."""
    if is_collective(opcode):
        return opcode
    if opcode in ("dot", "convolution"):
        return (
            op if is_dense_math(op) and op != "dot" else {"dot": "dot_general"}.get(opcode, opcode)
        )
    is_wrong = is_dense_math(op) or op in _JAX_COLLECTIVES
    is_wrong |= op == "transpose" and not any(each in opcode for each in _TRANSPOSES)
    return opcode if opcode and is_wrong else op
