"""Decides what each shape of event is."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import starmap

from tfwire._formats.hlo.program import Program
from tfwire._formats.meaning.naming import EAGER_KERNEL
from tfwire._formats.xspace.lines import BOOKKEEPING, MEMORY_EVENTS, MEMSET, Line
from tfwire._patterns import lazily
from tfwire._schema import profile as role
from tfwire._schema.profile import ShapeRow, Stats

_OP_TYPE = lazily(r"[A-Z_][\w>]*")


@lru_cache(1 << 10)
def _is_op_type(text: str) -> bool:
    return bool(_OP_TYPE.fullmatch(text))


class Shape:
    """Events with one name and equal descriptive stats, and what they are."""

    __slots__ = (
        *("category", "display_name", "home", "is_on_host", "kind", "line", "name"),
        *("op_type", "role", "stats"),
    )

    def __init__(self, line: int, name: str, display_name: str, stats: Stats) -> None:
        self.line = line
        self.is_on_host = line <= role.SCOPE
        self.name = name
        self.display_name = display_name
        self.stats = stats
        self.role = 0
        self.kind = "host"
        # None on the host leaves it to the event's scope.
        self.category: str | None = None
        # For work, its module's name and HLO.
        self.home: tuple[str | None, Program | None] = None, None
        # A TensorFlow op is `name:Type`, on the host. This is empty for any other event.
        node, _, after = name.partition(":")
        is_op = (
            self.is_on_host
            and after
            and _is_op_type(after)
            and " " not in node
            and node.isprintable()
        )
        self.op_type = after if is_op else ""

    @property
    def node(self) -> str | None:
        """The name of a TensorFlow op."""
        return self.name.partition(":")[0] or None

    def text(self, stat: str) -> str:
        """A stat's value, or the empty text if it has none or one of another type."""
        value = self.stats.get(stat)
        return value if isinstance(value, str) else ""

    def integer(self, stat: str) -> int | None:
        """A stat's value, if it is an integer."""
        value = self.stats.get(stat)
        return value if isinstance(value, int) else None

    def settle(self, kind: str, category: str | None, bits: int = 0) -> None:
        """Record what the events are."""
        self.kind, self.category = kind, category
        own, other = self.role & role.SCOPE, bits & role.SCOPE
        self.role = (self.role | bits) & ~role.SCOPE | (own if own > other else other)

    def add(self, bits: int) -> None:
        """Add to the role, in which a higher scope replaces a lower one."""
        self.settle(self.kind, self.category, bits)


JAX_CALL = lazily(r"(?:Pjit|Pmap|JaxCompiled)Function\((.*)\)", re.DOTALL)
# The runtime's instants, with their roles.
_INSTANTS = {
    "ThreadpoolListener::Record": 0,
    "ThreadpoolListener::StartRegion": role.OPENS_REGION | role.RUNTIME,
    "ThreadpoolListener::StopRegion": role.CLOSES_REGION,
    **dict(zip(MEMORY_EVENTS, (role.ALLOCATES, role.FREES), strict=True)),
}
# These are anchored and exact, so that they never take a user's own annotation.
_SPANS = re.compile(
    r"(?P<input>Iterator::|MakeIterator::|Prefetch(?:Produce|Consume)$"
    r"|(?:Eager\w*Execute: )?(?:MultiDevice)?IteratorGetNext\w*(?:::|$))"
    r"|(?P<compile>(?:backend_compile(?:_and_load)?|lower_(?:sharding|mesh)_computation"
    r"|lower_parallel_callable|trace_to_jaxpr\w*|tf\.function-graph_building|PJRT_Client_Compile"
    r"|\w*(?:Compiler::(?:Compile|Run)|Client::Compile)\w*|XLA::TPU run .*)$)"
    r"|(?P<wait>(?:(?:cu|cuda|hip)\w*Synchronize\w*|\w+::(?:Await|Block\w*Until\w+|.*WaitReady)"
    r"|np\.asarray\(jax\.Array\)|Acquire semaphore|ComputeSemaphoreAcquire.*|Wait: .*"
    r"|Wait for LaunchOnDevice completion"
    r"|Wait for (?:donation|usage) holds|ThunkExecutor::Execute \(wait for completion\)"
    r"|KernelAndDeviceFunc::Run)$)"
    r"|(?P<copy>H2D Dispatch$)"
    r"|(?P<launch>(?:\[\d+\] |Scheduled )?\w+Executable(?:::|_)(?:Execute|Enqueue)"
    r"|.*:XLA GPU module$|(?:DoEnqueueProgram|FunctionRun)$|Eager\w*Execute\b)"
    r"|(?P<runtime>TFE_|ArrayImpl\.|[A-Za-z]\w*::[A-Z]|(?:Batched)?DevicePut|MemCpyAsync$"
    r"|(?:shard_args?|convert_to_tensor|tf\.constant|ExecuteReplicated\.__call__)$)"
)
_SCOPES = {"input": role.INPUT, "compile": role.COMPILE}
_PYTHON_WAIT = lazily(r" (?:\w*block_until_ready|try_to_block|_numpy)$|^\$array\.py:\d+ _value$")
# Ops that only run other ops, or a program that XLA compiled.
_TF_CALLERS = lazily(r"(?:Stateful)?PartitionedCall|(?:Stateless)?(?:While|If|Case)|\w+Dataset$")
_TF_XLA_CALLERS = ("__inference", "__forward", "XlaLaunch", "_XlaRun", "_XlaCompile")
_EAGER_CALL = "EagerExecute"
_GRAPH_RUNS = ("FunctionRun", "RunGraph", "SessionRun", "InstantiatedCapturedFunction::Run")
# What only a host that drives such a device does.
_LAUNCHES = lazily(
    r"(?P<GPU>(?:\w+::)*GpuExecutable::|.*:XLA GPU module$|(?:cu|cuda|hip)(?:Graph|Module)?Launch)"
    r"|(?P<TPU>tpu::System::Execute|\w*Tpu\w*Executable::Execute|DoEnqueueProgram$"
    r"|\S*:TPU(?:Execute|PartitionedCall))"
)


def function_of(call: Shape) -> str:
    """What a call runs: for JAX, the name that XLA gives the function's module."""
    found = JAX_CALL.fullmatch(call.name)
    if not found:
        return call.text("eager_op") or call.name.removeprefix(f"{_EAGER_CALL}: ")
    prefix = "pmap_" if call.name.startswith("Pmap") else "jit_"
    return prefix + re.sub(r"[^\w.-]", "_", found[1]).rstrip("_")


def _is_call(shape: Shape) -> bool:
    """A `tf.function` that is run eagerly is only Python, and each of its ops is a call."""
    if "tf_function_call" in shape.stats:
        return shape.text("tf_function_call") != "eager"
    return shape.name == "SessionRun" or bool(JAX_CALL.fullmatch(shape.name))


def _untraced(host: Sequence[Shape]) -> str | None:
    """The kind of device that the host gave work to."""
    for shape in host:
        if found := _LAUNCHES.match(shape.name):
            return found.lastgroup
        if shape.text("allocator_name").startswith("GPU_"):
            return "GPU"
    return None


class Setting:
    """What a profile holds as a whole, which changes what its host events mean."""

    def __init__(self, shapes: Sequence[Shape], expects_gpu: bool) -> None:
        """`expects_gpu` if the profile's lines or errors say that one was in use."""
        host = [shape for shape in shapes if shape.is_on_host]
        self.has_xla = any("hlo_op" in shape.stats for shape in host)
        # The kind of device that ran the work, if the profile has none of that work.
        self.untraced: str | None = None
        is_traced = any(shape.line in (Line.STREAM, Line.OPS) for shape in shapes)
        if not is_traced:
            self.untraced = _untraced(host) or ("GPU" if expects_gpu and not self.has_xla else None)
        self.has_accelerator = is_traced or bool(self.untraced)
        others = [shape for shape in host if not shape.op_type]
        self.is_tensorflow = any(shape.name.startswith(("Executor", "Eager")) for shape in others)
        # Eager ops have no events of their own. The kernels' stand in, where nothing else ran.
        self.is_eager = not (self.has_accelerator or self.has_xla) and not any(
            shape.line != Line.INPUT_THREAD and self.op_type(shape) for shape in host
        )
        self.names_its_calls = self.is_tensorflow and any(
            shape.name.startswith(_EAGER_CALL) or _is_call(shape) for shape in others
        )

    def op_type(self, shape: Shape) -> str:
        """The type of a TensorFlow op, and the empty text for any other event."""
        return shape.op_type if self.is_tensorflow or shape.display_name else ""


def _tensorflow_op(shape: Shape, op_type: str, setting: Setting) -> None:
    if "IteratorGetNext" in op_type:
        shape.settle("host", "input", role.INPUT)
    elif (
        setting.has_accelerator
        or _TF_CALLERS.match(op_type)
        or (setting.has_xla and op_type.startswith(_TF_XLA_CALLERS))
    ):
        shape.settle("host", "launch", role.RUNTIME)
    else:
        shape.settle("op", None, role.WORK | role.RUNTIME)


def _host(shape: Shape, setting: Setting) -> None:
    name, stats = shape.name, shape.stats
    shape.role = shape.line
    if name.startswith("$"):
        shape.category = "wait" if _PYTHON_WAIT.search(name) else "python"
        return
    # Old TensorFlow has no other link from a function to its ops.
    if name.startswith(_GRAPH_RUNS):
        shape.role |= role.STARTS_GRAPH
    elif name == "ExecutorState::Process" and "_c" not in stats:
        shape.role |= role.RUNS_GRAPH
    if "step_num" in stats:
        shape.category = "step"
    elif name in _INSTANTS:
        shape.settle("other", "runtime", _INSTANTS[name])
    elif name.startswith("end: ") and "_c" in stats:
        shape.settle("other", "runtime", role.ENDS_OP | role.DUPLICATE)
    elif "hlo_op" in stats:
        # The host's record of a launch repeats the kernel's stats.
        is_own = not setting.has_accelerator or "run_id" in stats
        if is_own and "correlation_id" not in stats:
            shape.settle("op", None, role.WORK | role.IN_RUN | role.RUNTIME)
        else:
            shape.settle("host", "launch", role.RUNTIME)
    elif _is_call(shape):
        was_traced = shape.text("tf_function_call").startswith("traced")
        shape.settle("host", "compile" if was_traced else "launch", role.CALL | role.RUNTIME)
    elif op_type := setting.op_type(shape):
        _tensorflow_op(shape, op_type, setting)
    else:
        _span(shape, setting)


def _span(shape: Shape, setting: Setting) -> None:
    stats, found = shape.stats, _SPANS.match(shape.name)
    category = found.lastgroup if found else None
    if "IteratorGetNext" in shape.text("eager_op"):
        category = "input"
    elif "correlation_id" in stats and category != "wait":
        category = "launch"
    if setting.is_eager and shape.name == EAGER_KERNEL:
        shape.settle("op", None, role.WORK | role.NAMED_BY_CALL)
    elif category != "runtime":
        shape.category = category
    is_unnamed_call = shape.name in _GRAPH_RUNS[:2] and not setting.names_its_calls
    if is_unnamed_call or "eager_op" in stats or shape.name.startswith(f"{_EAGER_CALL}: "):
        shape.add(role.CALL)
    if category == "wait" and "run_id" in stats:
        shape.add(role.IN_RUN)
    if category or "_src" in stats or "_p" in stats or "_c" in stats:
        shape.add(_SCOPES.get(category or "", role.RUNTIME))


_TPU_COPIES = lazily(r"(?:copy|send|recv)-|(?:host )?(?:send|recv)|(?:in|out)feed")
_ENCLOSURES: dict[int, int] = {Line.MODULES: role.ENCLOSES, Line.STEPS: 0}
_COMMAND_BUFFER = lazily(r"command_buffer|$")


def _stream(shape: Shape) -> None:
    stats = shape.stats
    if "kernel_details" not in stats and not stats.keys().isdisjoint(BOOKKEEPING):
        shape.settle("other", None, role.DUPLICATE)
    elif "kernel_details" not in stats and (
        not stats.keys().isdisjoint(("memcpy_details", *MEMSET))
        or shape.name.startswith(("Memcpy", "Memset"))
    ):
        shape.settle("copy", None, role.WORK)
    else:
        shape.settle("kernel", None, role.WORK)
        instruction = shape.text("hlo_op")
        if _COMMAND_BUFFER.match(instruction) and (instruction or stats.get("cuda_graph_id")):
            shape.add(role.IN_GRAPH)


def _device(shape: Shape) -> None:
    shape.role = role.DEVICE
    if shape.line == Line.STREAM:
        # Kernels that overlap on one stream did run at once, so neither is part of the other.
        shape.role |= role.FLAT
        _stream(shape)
    elif shape.line in (Line.OPS, Line.ASYNC_OPS):
        is_copy = _TPU_COPIES.match(
            shape.text("hlo_category") or shape.display_name or shape.name.lstrip("%")
        )
        counted = role.WORK if shape.line == Line.OPS else role.DUPLICATE | role.FLAT
        shape.settle("copy" if is_copy else "kernel", None, role.ENCLOSED | counted)
    else:
        bits = _ENCLOSURES.get(shape.line, role.ENCLOSED)
        shape.settle("other", "step" if shape.line == Line.STEPS else None, role.DUPLICATE | bits)


def classify(rows: Sequence[ShapeRow], expects_gpu: bool) -> tuple[list[Shape], Setting]:
    """The shapes, each with its role, kind and category."""
    shapes = list(starmap(Shape, rows))
    for shape in (shape for shape in shapes if shape.line == Line.MIXED):
        is_work = not shape.stats.keys().isdisjoint(("kernel_details", "memcpy_details", *MEMSET))
        shape.line = Line.STREAM if is_work else Line.UNCOUNTED
    setting, ops = Setting(shapes, expects_gpu), dict[tuple[int, str], Shape]()
    for shape in shapes:
        if shape.op_type and not shape.stats and setting.op_type(shape):
            # Such ops are most of a large TensorFlow profile's shapes, and differ only by type.
            like = ops.setdefault((shape.line, shape.op_type), shape)
            if like is not shape:
                shape.role, shape.kind, shape.category = like.role, like.kind, like.category
                continue
            shape.role = shape.line
            _tensorflow_op(shape, shape.op_type, setting)
        elif shape.is_on_host:
            _host(shape, setting)
        else:
            _device(shape)
        if "_a" in shape.stats:
            shape.role |= role.FLAT
        if "correlation_id" in shape.stats:
            shape.role |= role.CORRELATED
    return shapes, setting
