"""What the frameworks' names say, so that no analysis has to read one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from tfwire._patterns import lazily
from tfwire._sources.patterns import matcher

_GRADIENTS = lazily(r".*(?:\A|/)(?:gradients|gradient_tape)(?:_[0-9]+)?/", re.DOTALL)
_OP_GRADIENT = lazily(r"_grad(?:_[0-9]+)?(?=/)")
_TRANSFORM = lazily(r"\b(?:transpose|jvp|vmap|pmap|shard_map|checkpoint|remat)\(([^()]*)\)")
_JIT = lazily(r"\b(?:p?jit|pmap|xla_pmap)\(_?([^()]*)\)(/?)")
_STRUCTURE = lazily(
    r"(?<![^/])(?:while/(?:body|cond)(?:/_[0-9]+/while)?|cond/branch_[0-9]+_fun|closed_call"
    r"|checkpoint|rematted_computation|shard_map|StatefulPartitionedCall)/"
)
_LOOP = lazily(r"(?:[^/]*/)*?while(?:_[0-9]+)?(?=/)")
_COUNTER = lazily(r"_[0-9]+\Z")
_CALL = lazily(r"(?:Stateful|TPU)?PartitionedCall|(?:Stateless)?(?:While|If|Case)")
_DENSE_MATH = lazily(
    r"(?i)matmul|gemm|einsum|\bdot(?:\b|_general)|conv(?:[123]d|_general|olution)|attention|attn"
)
_SLOW = lazily(
    r"(?i)(?:arg)?sort|(?:approx_?)?top_?k|nth_?element|unique|svd|qr|geqrf|householder"
    r"|(?:selfadjoint)?eig(?:h|v2)?\Z|cholesky|lu\Z|(?:matrix_?)?(?:triangular_?)?solve|matrixinverse"
)
_PYTHON_CALL = lazily(r"\$(.+?(:[0-9]+)?) (\S+)", re.DOTALL)
_INSTRUCTION = lazily(r"%([\w.-]+) = ")
_STREAM = lazily(r"/(?:stream[:#].*|memcpy)\Z", re.DOTALL)
_BLOCKING = lazily(
    r"\$(?:(?:threading|queues?|_base|selectors|connection|pool|synchronize)\.py:[0-9]+|<unknown>)"
    r" (?:wait|_wait_for_tstate_lock|join|acquire|get|put|result|select|_?poll|_?recv\w*|next)\Z"
)

_CHORES = (
    (("WriteFile",), "writes a file"),
    (("Write",), "writes summaries for TensorBoard"),
    (("Save", "SerializeIterator"), "saves a checkpoint"),
    (("_traced_save",), "exports a SavedModel"),
    (("Print",), "prints"),
    (("CheckNumerics", "DebugNumeric"), "checks for NaNs, as `enable_check_numerics` has it do"),
)

NO_SCOPE = "(no scope)"
# The only event of an op that TensorFlow runs eagerly.
EAGER_KERNEL = "KernelAndDeviceFunc::Run"
# On a CPU these wait for an array with no sign of it.
SILENT_WAITS = ("numpy.asarray", "numpy.array")


def inputs(listed: str | None) -> list[str]:
    """The items of the `inputs` column, as they are written there."""
    return listed.split(", ") if listed else []


def scope_path(op_name: str, keeps_calls: bool = False) -> str:
    """`jit(f)/jvp(layer)/jit(g)/mul` as `jvp(layer)/mul`, or as `jvp(layer)/g/mul`."""
    # Merged instructions list all their names, and old JAX appends a primitive's parameters.
    path = op_name.partition(";")[0]
    if path.endswith("]") and "=" in path:
        path = path.partition("[")[0]
    if keeps_calls:
        path = _JIT.sub(r"\1\2", _JIT.sub("", path.replace("/jit(main)/", "/"), 1))
    return (_JIT.sub("", path) if "(" in path else path).replace("/)", ")").strip("/")


def folded(name: str) -> tuple[str, bool]:
    """A node's path within the model's own scopes, and whether it is of the backward pass.

    `gradients/dense/MatMul_grad/MatMul` and `transpose(jvp(dense))/dot` both lie in `dense`.
    """
    if gradients := _GRADIENTS.match(name):
        return _OP_GRADIENT.sub("", name[gradients.end() :]), True
    path, count = name, name.count("(")
    while count:
        path, count = _TRANSFORM.subn(r"\1", path)
    if path != name:
        path = "/".join(filter(None, path.split("/"))) or name
    return path, "transpose(" in name


def path(name: str) -> str:
    """That path alone."""
    return folded(name)[0]


def scope(name: str, depth: int) -> str:
    """The first `depth` parts of that path."""
    return "/".join(folded(name)[0].split("/", depth)[:depth])


def profile_scope(name: str, op: str | None, depth: int) -> str:
    """The same for a profile's op, whose path also tells of loops and calls, and ends in the op."""
    parts = _STRUCTURE.sub("", folded(name)[0]).split("/")
    is_bare = len(parts) == 1 and (op is None or _COUNTER.sub("", parts[0]).lower() in op.lower())
    return NO_SCOPE if is_bare else "/".join(parts[:depth])


def loop(name: str) -> str | None:
    """The outermost while loop that an op lies in. A scan and a map are such loops."""
    # The sum of a variable's gradients over the turns has no path of its own.
    found = _LOOP.match(path(name)) or _LOOP.match(name)
    return found and found[0]


def names_its_worker(device: str) -> bool:
    """GPU streams and a profile's planes do not, so only their file tells two workers' apart."""
    return "job:" in device


def is_wait(op: str | None) -> bool:
    """Whether an op lasts until another device or worker has done its part."""
    return (op or "").startswith(("_Recv", "_HostRecv", "Collective", "Nccl", "_Nccl", "Horovod"))


def is_call(op: str | None) -> bool:
    """Whether an op only runs other ops."""
    return bool(_CALL.fullmatch(op or ""))


@lru_cache(1 << 10)
def is_dense_math(op: str | None) -> bool:
    """Whether an op is a matrix product or a convolution, where a sound model spends its time."""
    return bool(_DENSE_MATH.search(op or ""))


def is_eager_op(function: str | None) -> bool:
    """Whether what a call runs is one of TensorFlow's ops."""
    return (function or "")[:1].isupper()


def is_python_op(op: str | None) -> bool:
    """Whether an op calls back into Python."""
    return (op or "").startswith(("PyFunc", "EagerPyFunc")) or (op or "").endswith("_callback")


def chore(op: str | None) -> str | None:
    """What an op or a function of TensorFlow's is for, if that is no part of the model."""
    return next((what for starts, what in _CHORES if (op or "").startswith(starts)), None)


def is_slow(op: str | None) -> bool:
    """Whether an op sorts, factorizes, calls Python or does a chore, all of which are slow."""
    return is_python_op(op) or bool(_SLOW.match(op or "") or chore(op))


def awaits_a_batch(name: str | None) -> bool:
    """Whether a span of tf.data is the model's wait for input, and not the pipeline's own work."""
    return "IteratorGetNext" in (name or "") and "FromShard" not in (name or "")


def is_part_of_an_op(name: str | None) -> bool:
    """Whether a span is one that an op's own code records, as `DecodeImageV2Op::PNG` is."""
    owner = (name or "").partition("::")[0]
    return owner.endswith("Op") and not owner.endswith("DatasetOp") and owner != name


def stage_depth(name: str | None) -> int:
    """How far up its tf.data pipeline a stage is, from 1. Any other span gives 0."""
    return name.count("::") if name and name.startswith("Iterator::") else 0


def is_parallel_stage(name: str) -> bool:
    """Whether a stage of tf.data already works on several elements at once."""
    return name.rpartition("::")[2].startswith(("Parallel", "MapAndBatch"))


def has_parallel_form(name: str) -> bool:
    """Whether tf.data could run a stage on several elements at once."""
    forms = ("Map", "Batch", "Interleave", "FlatMap", "TFRecord", "TextLine", "FixedLengthRecord")
    return name.rpartition("::")[2].startswith(forms)


def is_working_stage(name: str | None) -> bool:
    """Whether a span is of a stage of tf.data that does more than wait for the one before."""
    return stage_depth(name) > 1 and not (name or "").endswith("Prefetch")


def blocks(name: str | None) -> bool:
    """Whether a Python call waits for another thread or process."""
    return bool(_BLOCKING.match(name or ""))


def function(name: str) -> tuple[str, str | None]:
    """The function and its place in the Python tracer's `$train.py:12 load`. Other names stay."""
    found = _PYTHON_CALL.fullmatch(name)
    if not found:
        return name, None
    if found[2]:
        return found[3], found[1]
    return found[3] if found[1] in ("builtins", "<unknown>") else f"{found[1]}.{found[3]}", None


def named_functions(text: str, functions: Sequence[str]) -> list[str]:
    """Those that a user means by a text. A whole name wins over a part of one."""
    whole = [name for name in functions if name in (text, f"jit_{text}", f"pmap_{text}")]
    return whole or list(filter(matcher(text), functions))


def short(name: str) -> str:
    """A TPU's op with no scope is named by its whole instruction, of which this is the name."""
    found = _INSTRUCTION.match(name)
    return found[1] if found else name


def whole(device: str) -> str:
    """The TPU that a SparseCore is part of. Any other device is itself."""
    return device.partition(" SparseCore")[0]


def chip(device: str) -> str:
    """The device that a stream or a SparseCore belongs to."""
    return _STREAM.sub("", whole(device))


def is_tpu(device: str) -> bool:
    """Whether a device's kernels are a TPU's ops."""
    return "TPU" in device


def peer_group(device: str) -> str:
    """What devices of one type and job share, and so can be expected to do like work."""
    return re.sub("[0-9]+", "", chip(device))
