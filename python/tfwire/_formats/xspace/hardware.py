"""What the findings need of ops' costs and of memory. It looks only at what may stand out."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from math import prod

from tfwire._formats.hlo.arrays import Array
from tfwire._formats.hlo.buffers import plan
from tfwire._formats.hlo.products import described
from tfwire._formats.hlo.program import Instruction, Program
from tfwire._formats.meaning.costs import Cost, Limits
from tfwire._formats.meaning.naming import is_dense_math
from tfwire._formats.xspace.costs import Op, Ops
from tfwire._formats.xspace.limits import limits
from tfwire._formats.xspace.steps.plans import Evidence
from tfwire._schema.profile import PlaneRow

Fact = dict[str, object]
_Long = tuple[Op, Program, Instruction]
_LONGEST_OPS, _COMPARED_OPS, _SHAPED_OPS, _COSTED_PRODUCTS = 3, 8, 64, 1000
# A table has this many times as many rows as columns, and its update takes this share of the work.
_TALL, _TABLE_SHARE = 16, 0.2
_FEWEST_POSITIONS, _ONE_HOT_STEPS = 8, 3
# A product lags if another does this many times its FLOPs, and its bytes, in the same time. The
# first convolution of a sound model, with its three channels, can be 20 times slower than the rest.
_FLOPS_LEAD, _BYTES_LEAD = 50, 4
# No smaller buffer is what fills a device.
_LARGE_BYTES = 32 << 20


def _runs(evidence: Evidence, costs: list[tuple[int, Cost]]) -> float:
    return sum(evidence.variants[at][4] * cost.runs for at, cost in costs)


def _told(evidence: Evidence, ops: Ops, alike: list[Op], fact: str, **more: object) -> Fact:
    """Of some ops, the longest first."""
    label = evidence.labels[ops.variants[alike[0]][0]]
    share = sum(map(ops.times.__getitem__, alike)) / evidence.work
    return {"function": label.name or label.node_name, fact: {"share": share, **more}}


def _slack(evidence: Evidence, ops: Ops, chip: Limits) -> Iterator[Fact]:
    for op, time in ops.times.most_common(_LONGEST_OPS):
        costs = list(ops.costs(op))
        if costs and time > 0 and (floor := chip.floor(costs[0][1])):
            efficiency = _runs(evidence, costs) * floor[0] * 1000 / time
            yield _told(evidence, ops, [op], "slack", efficiency=efficiency, bound=floor[1])


def _laggards(evidence: Evidence, ops: Ops) -> Iterator[Fact]:
    """Where no limit is stated, the other long products show what the chip can do."""
    rates, shapes = dict[Op, tuple[float, float]](), {}
    for op, time in ops.times.most_common(_COMPARED_OPS):
        costs = list(ops.costs(op))
        runs = _runs(evidence, costs)
        for _, cost in costs[:1] if time > 0 and runs else ():
            if cost.sort == "product" and cost.flops and cost.bytes:
                rates[op] = cost.flops * runs / time, cost.bytes * runs / time
                shapes[op] = cost.shapes
    flops, size = (max((own[at] for own in rates.values()), default=0) for at in (0, 1))
    slow = [
        op
        for op, own in rates.items()
        if own[0] * _FLOPS_LEAD < flops and own[1] * _BYTES_LEAD < size
    ]
    for op in slow[:1]:
        label = evidence.labels[ops.variants[op][0]]
        heavy = op[1] and (own := op[1].instruction(op[2])) and op[1].heaviest(own)[0]
        told = {
            "factor": flops / rates[op][0],
            "what": f"{described(heavy) if heavy else 'a product'} of `{shapes[op]}`",
            "source": label.source_file and f"{label.source_file}:{label.source_line}",
        }
        yield _told(evidence, ops, slow, "laggard", **told)


def _float32(evidence: Evidence, ops: Ops, chip: Limits) -> Iterator[Fact]:
    """Only products that wait for the matrix units would gain by a smaller type."""
    if not 0 < (peak := chip.flops.get("f32", 0)) < (half := chip.flops.get("f16", 0)):
        return
    labels = {op: evidence.labels[variants[0]] for op, variants in ops.variants.items()}
    products = [own for own in ops.times.most_common() if is_dense_math(labels[own[0]].op)]
    times, stride = Counter[str](), len(products) // _COSTED_PRODUCTS + 1
    for at in range(0, len(products), stride):
        # Of very many, each that is costed stands for its neighbours in length.
        (op, _), *_ = alike = products[at : at + stride]
        for _, cost in islice(ops.costs(op), 1):
            if cost.dtype == "f32" and (chip.floor(cost) or (0, ""))[1] == "compute":
                times[labels[op].name or labels[op].node_name] += sum(time for _, time in alike)
    for name, _ in times.most_common(1):
        told = {"share": times.total() / evidence.work, "factor": half / peak}
        yield {"function": name, "float32": told}


def _longest(ops: Ops) -> list[_Long]:
    found = (op for op, _ in ops.times.most_common(_SHAPED_OPS))
    return [(op, op[1], own) for op in found if op[1] and (own := op[1].instruction(op[2]))]


def _main(own: Instruction) -> Array:
    return (own.result.members or [own.result])[0]


def _makers(longest: list[_Long]) -> Iterator[Fact]:
    for _, program, own in longest[:_COMPARED_OPS]:
        if maker := program.maker(program.heaviest(own)[1]):
            yield {"function": maker, "makes": own.name}


def _tables(evidence: Evidence, ops: Ops, program: Program, longest: list[_Long]) -> Iterator[Fact]:
    """Ops on each element of a tall parameter whose gradient is scattered, as an embedding's is."""
    shapes = defaultdict(list)
    for op, home, own in longest:
        rows, *rest = (result := _main(own)).dimensions or [0]
        if home is program and rows >= _TALL * prod(rest) and program.is_elementwise(own):
            shapes[result.text()].append(op)
    for shape, alike in shapes.items():
        if sum(map(ops.times.__getitem__, alike)) >= _TABLE_SHARE * evidence.work:
            found = (own for own in program if own.opcode == "scatter" or "scatter" in own.op_name)
            gradients = (own.result.text() for own in found if "transpose(" in own.op_name)
            if shape in gradients and shape in program.parameters:
                yield _told(evidence, ops, alike, "table", shape=shape)


def _positions(
    evidence: Evidence, ops: Ops, program: Program, longest: list[_Long]
) -> Iterator[Fact]:
    """Products over every position of a sequence, of whose result one position is taken.

    A loop takes one position in each turn, and so uses them all.
    """
    by_rows = defaultdict(list)
    for op, home, own in longest:
        if home is program and is_dense_math(evidence.labels[ops.variants[op][0]].op):
            by_rows[prod(_main(own).dimensions[:-1])].append(op)
    for own in (own for own in program.having("dynamic-slice") if "while" not in own.op_name):
        with suppress(KeyError, IndexError):
            whole, part = program.operands(own)[0].result, own.result.dimensions
            cut = [at for at, size in enumerate(whole.dimensions[:-1]) if part[at] == 1 < size]
            if len(cut) != 1 or (count := whole.dimensions[cut[0]]) < _FEWEST_POSITIONS:
                continue
            products = by_rows.get(prod(whole.dimensions[: cut[0] + 1]))
            # A table of positions may have as many rows as there are sequences.
            if products and (cut[0] or whole.text() not in program.parameters):
                yield _told(evidence, ops, products, "positions", count=f"{count:,}")
                return


def _one_hots(evidence: Evidence, ops: Ops, module: str, program: Program) -> Iterator[Fact]:
    """Products with a one-hot matrix, which only pick rows."""
    products = {
        op: made
        for op in ops.variants
        if op[:2] == (module, program) and (own := program.instruction(op[2]))
        if (made := _one_hot_operand(program, own))
    }
    if products:
        longest = max(products, key=lambda op: (ops.times[op], op[2]))
        makers = {(module, program, made.name) for made in products.values()}
        share = sum(ops.times[op] for op in {*products, *makers}) / evidence.work
        label, made = evidence.labels[ops.variants[longest][0]], products[longest]
        told = {"share": share, "shape": made.result.text(), "source": program.place(made)}
        yield {"function": label.name or label.node_name, "one_hot": told}


def _one_hot_operand(program: Program, own: Instruction) -> Instruction | None:
    if program.heaviest(own)[0].opcode != "dot" and not own.target.startswith("__cublas"):
        return None
    with suppress(KeyError):
        for operand in program.operands(own):
            # It may have been summed, scaled, or laid out anew for the product.
            chain = [operand]
            for _ in range(_ONE_HOT_STEPS):
                arrays = [each for each in program.operands(chain[0]) if each.result.elements > 1]
                chain[:0] = arrays if len(arrays) == 1 else []
            for each in chain:
                if "one_hot" in each.op_name and each.result.elements >= operand.result.elements:
                    return each
    return None


def _largest_buffer(module: str, program: Program) -> Iterator[Fact]:
    if (found := plan(module, program, _LARGE_BYTES)) and found.buffers:
        first = found.buffers[0]
        if first.group == "temporary" and first.bytes >= _LARGE_BYTES:
            yield {"function": module, "buffer": first._asdict() | {"peak": found.peak_bytes}}


def facts(evidence: Evidence, planes: Sequence[PlaneRow]) -> Iterator[Fact]:
    """The chips' limits, how near the longest ops are to them, and what the main module wastes."""
    chip, ops = limits(planes), Ops(evidence)
    if chip:
        yield {"limits": chip._asdict()}
    if evidence.work <= 0:
        return
    if chip:
        yield from _slack(evidence, ops, chip)
        yield from _float32(evidence, ops, chip)
    else:
        yield from _laggards(evidence, ops)
    yield from _makers(longest := _longest(ops))
    if wide := [op for op, _, own in longest if _main(own).type == "f64"]:
        yield _told(evidence, ops, wide, "float64")
    modules = Counter[tuple[str | None, Program | None]]()
    for op, time in ops.times.items():
        modules[op[:2]] += time
    for (module, program), _ in modules.most_common(1):
        if module and program:
            yield from (
                _one_hots(evidence, ops, module, program) if program.mentions("one_hot") else ()
            )
            if not program.mentions("transpose("):
                yield from _positions(evidence, ops, program, longest)
            yield from _tables(evidence, ops, program, longest)
            yield from _largest_buffer(module, program)
