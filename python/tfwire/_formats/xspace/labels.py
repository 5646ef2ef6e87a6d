"""Works out the columns that all the events of a variant share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from tfwire._formats.hlo.program import Instruction, Program, Source, is_library
from tfwire._formats.meaning.naming import is_python_op, scope_path
from tfwire._formats.xspace import graphs, ops
from tfwire._formats.xspace.lines import Line
from tfwire._formats.xspace.programs import Programs, split_id
from tfwire._formats.xspace.shapes import Shape, function_of
from tfwire._patterns import lazily
from tfwire._schema import profile as role
from tfwire._schema.profile import VariantRow
from tfwire._structs import NamedTuple

INFERRED = "instruction inferred from the kernel's name and order"
_SIZE = lazily(r"\b(?:size|num_bytes):(\d{1,18})\b")
_SOURCE = lazily(r"(.+):(\d{1,9})")
_HLO_TEXT = lazily(r"%?([\w.-]+) = ")
_CONTROL_FLOW = lazily(r"(?:while|cond|conditional|call)\b")
_SENDS = lazily(r"(?:send|recv)(?:-done)?\Z")
_GRADIENTS = lazily(r"gradient(?:_tape|s(?:_\d+)?)/")
_SCOPE_CATEGORIES = ("annotation", "runtime", "input", "compile")
_COUNTS = {"flops", "model_flops", "bytes_accessed", "memcpy_details", "num_occurrences"}
_MEMORY = role.ALLOCATES | role.FREES
_NO_OWNER = ("", "(null)", "dummy")


class Label(NamedTuple):
    """Each field is the column of its name."""

    node_name: str
    kind: str
    category: str | None = None
    name: str | None = None
    op: str | None = None
    module: str | None = None
    hlo_op: str | None = None
    source_file: str | None = None
    source_line: int | None = None
    flops: int | None = None
    bytes_accessed: int | None = None
    transfer_bytes: int | None = None
    timeline_label: str = ""
    allocator: str | None = None
    occurrences: int | None = None
    cost: str | None = None


@lru_cache(1 << 12)
def _name_and_op(op_name: str, op_type: str = "") -> tuple[str | None, str | None]:
    path = scope_path(op_name)
    return path or None, op_type or path.rpartition("/")[2] or None


def _renamed(name: str | None, op: str | None, right: str) -> tuple[str | None, str]:
    """JAX's name ends in its op, and TensorFlow's is a node's."""
    ends_in_op = name and op and f"/{name}".endswith(f"/{op}")
    return name.removesuffix(op) + right if name and op and ends_in_op else name, right


def _framework_op(shape: Shape) -> tuple[str | None, str | None]:
    """The name and the op in `name:Type`, as a device's event has it."""
    text = (shape.text("tf_op") or shape.text("level 0")).partition("#")[0]
    if not text or text.startswith("XlaModule:"):
        return None, None
    name, colon, op_type = text.rpartition(":") if ":" in text else (text, "", "")
    return _name_and_op(name, op_type) if colon or "(" in text else (text, None)


def _instruction_name(shape: Shape) -> str:
    if shape.line not in (Line.OPS, Line.ASYNC_OPS):
        return shape.text("hlo_op")
    found = _HLO_TEXT.match(shape.name)
    return found[1] if found else shape.display_name or shape.name


def stated_count(shape: Shape, stat: str) -> int | None:
    """A stat's value, if it can be a count."""
    value = shape.stats.get(stat)
    return int(value) if isinstance(value, (int, float)) and 0 <= value < 1 << 63 else None


def _stated_source(shape: Shape) -> Source | None:
    found = _SOURCE.fullmatch(shape.text("source")) if "source" in shape.stats else None
    return (found[1], int(found[2])) if found else None


def _exchange(opcode: str, op: str | None) -> str | None:
    """The category of a TPU's op that waits for the host, or for another slice."""
    if opcode.startswith("infeed"):
        return "input"
    is_for_host = is_python_op(op) or "Host" in (op or "")
    return "collective" if _SENDS.match(opcode) and not is_for_host else None


def _work(shape: Shape, inferred: Instruction | None = None) -> Label:
    module, program = shape.home
    hlo_op = inferred.name if inferred else _instruction_name(shape)
    is_unknown = shape.role & role.IN_GRAPH and not inferred
    instruction = inferred or (program.instruction(hlo_op) if program and not is_unknown else None)
    is_op = shape.op_type and shape.kind == "op" and not hlo_op
    name, op = (shape.node, shape.op_type) if is_op else _framework_op(shape)
    source, category = _stated_source(shape), shape.text("hlo_category")
    opcode, clue = category, "" if is_unknown or not hlo_op else ops.stem(hlo_op)
    if program and instruction:
        heavy, origin = program.heaviest(instruction)
        if not (name or origin.op_name):
            origin = program.namesake(instruction, heavy.opcode) or origin
        if origin.op_name and (inferred or not name or origin is heavy is not instruction):
            name, op = _name_and_op(origin.op_name, origin.op_type)
        if not source or is_library(source[0]):
            source = program.source(origin) or source
        category, opcode, clue = category or instruction.opcode, heavy.opcode, heavy.target or clue
    if not name and clue:
        # This stat can stop short of the primitive, which an instruction's opcode then stands for.
        name, op = _name_and_op(shape.text("name"), opcode if instruction else "")
    kind, ran = shape.kind, ops.what_ran(opcode, clue) if clue else ""
    if kind == "copy" and (exchange := _exchange(clue, op)):
        kind, category, ran = "kernel", exchange, ""
        name, op = _renamed(name, op, clue)
    if ran and (right := ops.corrected(op or "", ran)) != (op or ""):
        name, op = _renamed(name, op, right)
    is_tensorflows = op and op.startswith(("Collective", "Nccl"))
    if is_tensorflows or ops.is_collective(ran) or graphs.COLLECTIVE_KERNEL.match(shape.name):
        category = "collective"
    file, line = source or (None, None)
    facts = shape.name, kind, category or None, name, op or opcode or clue or None, module
    remark = INFERRED if inferred else ""
    if shape.stats.keys().isdisjoint(_COUNTS):
        return Label(*facts, hlo_op or None, file, line, None, None, None, remark)
    size, flops = _SIZE.search(shape.text("memcpy_details")), stated_count(shape, "flops")
    return Label(
        *(*facts, hlo_op or None, file, line),
        stated_count(shape, "model_flops") if flops is None else flops,
        stated_count(shape, "bytes_accessed"),
        int(size[1]) if size else None,
        remark,
        occurrences=stated_count(shape, "num_occurrences"),
    )


def work_labels(shapes: Sequence[Shape], programs: Programs) -> dict[int, Label]:
    """The label of each shape of work. What that says of the shape is added to its role."""
    found = {}
    for number, shape in enumerate(shapes):
        if shape.kind not in ("host", "other"):
            shape.home = programs.of(shape)
            label = found[number] = _work(shape)
            if shape.kind == "op" and _CONTROL_FLOW.match(label.category or label.hlo_op or ""):
                shape.role |= role.CONTROL_FLOW
            if shape.kind == "op" and label.category == "collective":
                shape.role |= role.BY_DEVICE
            if label.name and ("transpose(" in label.name or _GRADIENTS.search(label.name)):
                shape.role |= role.BACKWARD
    return found


def _memory(shape: Shape) -> Label:
    owner, index = shape.text("tf_op"), shape.integer("index_on_host")
    allocator = shape.text("allocator_name") or ("" if index is None else str(index))
    name = None if owner in _NO_OWNER else owner
    return Label(shape.name, shape.kind, shape.category, name, allocator=allocator)


def _host(shape: Shape, scope: int, call: Shape | None) -> Label:
    category = shape.category
    # Inside a pipeline or a compiler, what the runtime does is part of that.
    if not category or (scope >= role.INPUT and category not in ("python", "step")):
        category = _SCOPE_CATEGORIES[scope] if shape.kind != "other" else category
    is_op = shape.op_type and category != "annotation"
    name, op = (shape.node, shape.op_type) if is_op else (shape.name, None)
    if category == "input" and shape.name.startswith("Iterator::"):
        op = shape.name.rpartition("::")[2]
    function = call or (shape if shape.role & role.CALL else None)
    kind = "other" if shape.kind == "other" else "host"
    if not (function or shape.stats):
        return Label(shape.name, kind, category, name, op)
    return Label(
        *(shape.name, kind, category, name, op),
        function_of(function) if function else shape.text("hlo_module") or None,
        shape.text("hlo_op") or None,
        occurrences=stated_count(shape, "num_occurrences"),
    )


def _inferred(shapes: Sequence[Shape], variants: Sequence[VariantRow]) -> dict[int, Instruction]:
    kernels: dict[Program, list[graphs.Kernel]] = defaultdict(list)
    for index, variant in enumerate(variants):
        if (shape := shapes[variant[0]]).role & role.IN_GRAPH and (program := shape.home[1]):
            graph = shape.text("hlo_op"), shape.integer("cuda_graph_id")
            kernels[program].append(graphs.Kernel(variant[6], index, shape.name, graph))
    elsewhere = defaultdict(set)
    for shape in shapes if kernels else ():
        if shape.line == Line.STREAM and not shape.role & role.IN_GRAPH:
            elsewhere[shape.home[1]].add(shape.text("hlo_op"))
    return {
        index: instruction
        for program, members in kernels.items()
        for index, instruction in graphs.recover(program, members, elsewhere[program]).items()
    }


def _label(shape: Shape, scope: int, call: Shape | None) -> Label | None:
    """None for the model's work, whose label is its shape's."""
    if shape.role & _MEMORY:
        return _memory(shape)
    if shape.is_on_host and (shape.kind != "op" or scope == role.INPUT):
        return _host(shape, scope, call if scope == role.COMPILE else None)
    if shape.role & role.NAMED_BY_CALL:
        op = function_of(call) if call else None
        return Label(shape.name, shape.kind, None, op, op)
    if shape.kind != "other":
        return None
    module = split_id(shape.name)[0] if shape.line == Line.MODULES else None
    return Label(shape.name, shape.kind, shape.category, module=module)


def plain_labels(shapes: Sequence[Shape], work: dict[int, Label]) -> list[Label]:
    """Each shape's, where nothing around its events changes that. `work` is from `work_labels`."""
    return [_label(own, own.role & role.SCOPE, None) or work[n] for n, own in enumerate(shapes)]


def labels(
    shapes: Sequence[Shape],
    variants: Sequence[VariantRow],
    plain: Sequence[Label],
    work: dict[int, Label],
) -> list[Label]:
    """A label for each variant. Scopes below that of input matter only to a span of no category."""
    found = [
        plain[number]
        if not (shape := shapes[number]).is_on_host
        or (caller is None and scope < role.INPUT and shape.category)
        else _label(shape, scope, None if caller is None else shapes[caller]) or work[number]
        for number, scope, caller, _, _, _, _ in variants
    ]
    for index, instruction in _inferred(shapes, variants).items():
        found[index] = _work(shapes[variants[index][0]], instruction)
    return found
