"""Gives each variant of an op its cost, so that the sums over its rows count each run once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache

from tfwire._formats.hlo.buffers import plan
from tfwire._formats.hlo.costs import Costs
from tfwire._formats.hlo.program import Instruction, Program
from tfwire._formats.meaning.costs import Cost, Plan
from tfwire._formats.meaning.naming import is_dense_math
from tfwire._formats.xspace.labels import INFERRED, Label, stated_count
from tfwire._formats.xspace.lines import Line
from tfwire._formats.xspace.shapes import Shape
from tfwire._formats.xspace.steps.plans import Evidence
from tfwire._schema import profile as role
from tfwire._schema.fields import Fields
from tfwire._schema.wire import WireError

# An op: its module's name and HLO, and its own name.
Op = tuple[str | None, Program | None, str]
_UNKNOWN, _MAIN_MEMORY = Cost(), 1
# A kernel that ran this many times as often as another comes several times in a run.
_SEVERAL = 1.5


def _main_bytes(shape: Shape) -> int | None:
    if not isinstance(stated := shape.stats.get("memory_access_breakdown"), bytes):
        return None
    try:
        return sum(at.integer(3) for at in Fields(stated).each(1) if at.integer(2) == _MAIN_MEMORY)
    except WireError:
        return None


def _on_tpu(shape: Shape, label: Label, known: Cost) -> Cost:
    """A TPU states its ops' costs. Of a kernel that was written by hand, it may state 0."""
    flops, category = stated_count(shape, "flops"), shape.text("hlo_category")
    flops = stated_count(shape, "model_flops") if flops is None else flops
    if category.endswith(("-start", "-done")) or label.kind == "copy":
        return Cost(flops, stated_count(shape, "bytes_accessed"), "wait", group=known.group)
    if label.category == "collective":
        return known._replace(flops=flops, sort="collective")
    if flops is None or (not flops and category.startswith("custom")):
        return known
    is_product = flops and (is_dense_math(category) or is_dense_math(label.op))
    return known._replace(
        flops=flops,
        bytes=stated_count(shape, "bytes_accessed"),
        sort=known.sort or ("product" if is_product else None),
        main_bytes=_main_bytes(shape),
    )


class Ops:
    """The compiled ops that ran, each with its variants."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._costs = evidence, cache(Costs)
        self.variants: dict[Op, list[int]] = defaultdict(list)
        self.times = Counter[Op]()
        for at, variant, shape, label in evidence.each_working():
            is_known = not shape.role & role.IN_GRAPH or label.timeline_label == INFERRED
            if label.hlo_op and is_known:
                self.variants[op := (*shape.home, label.hlo_op)].append(at)
                self.times[op] += variant[5]
        self._modules = list(dict.fromkeys(op[:2] for op in self.variants))
        # Each module's place among those of its name.
        self._places, counts = dict[object, int](), Counter[str | None]()
        for module in self._modules:
            self._places[module] = counts[module[0]]
            counts[module[0]] += 1
        # A cached method would make a cycle, which would keep the whole profile until a collection.
        self._runs: dict[tuple[str | None, Program, int], int] = {}

    def _count(self, op: Op) -> int:
        return sum(self._evidence.variants[at][4] for at in self.variants.get(op, ()))

    def _computation_runs(self, module: str | None, program: Program, id: int) -> int:
        """A fusion has one kernel in each run."""
        if (key := (module, program, id)) not in self._runs:
            fusions = (own.name for own in program.body(id) if own.opcode == "fusion")
            counts = (self._count((module, program, name)) for name in fusions)
            self._runs[key] = max(counts, default=0)
        return self._runs[key]

    def _shares(self, op: Op, own: Instruction | None) -> dict[str, float]:
        """One kernel stands for each run. Some may be missing, so it is the most complete."""
        counts = dict[str, int]()
        for at in self.variants[op]:
            name = self._evidence.labels[at].node_name
            counts[name] = counts.get(name, 0) + self._evidence.variants[at][4]
        if len(counts) == 1 and (not own or own.opcode != "custom-call"):
            return dict.fromkeys(counts, 1)
        module, program, _ = op
        runs = (
            self._computation_runs(module, program, program.home_of(own)) if program and own else 0
        )
        if len(counts) > 1:
            least = max(runs, min(counts.values()))
            name = max(counts, key=lambda n: (counts[n] < _SEVERAL * least, counts[n], n))
        each = round(counts[name] / runs) if 0 < _SEVERAL * runs <= counts[name] else 1
        return {name: 1 if each == 1 else 1 / each}

    def _is_control(self, op: Op, own: Instruction | None, label: Label) -> bool:
        """A small loop may be one kernel, and then its ops have no events."""
        module, program, _ = op
        if not (program and own):
            return label.category in ("while", "conditional", "call")
        inner = program.within(own) if own.is_control_flow else ()
        return any((module, program, name) in self.variants for name in inner)

    def costs(self, op: Op) -> Iterator[tuple[int, Cost]]:
        """That of each of an op's variants, if anything is known."""
        (_, program, name), evidence = op, self._evidence
        own = program.instruction(name) if program else None
        known = self._costs(program).of(own) if program and own else Cost()
        shares, place = self._shares(op, own), self._places[op[:2]]
        for at in self.variants[op]:
            shape, label = evidence.shapes[evidence.variants[at][0]], evidence.labels[at]
            if self._is_control(op, own, label):
                cost = Cost(0, 0, "control")
            else:
                cost = _on_tpu(shape, label, known) if shape.line == Line.OPS else known
            if shape.role & role.BY_DEVICE:
                cost = cost._replace(device=evidence.variants[at][3])
            if (share := shares.get(label.node_name, 0)) != 1:
                cost = cost._replace(runs=share)
            if own or cost != _UNKNOWN:
                yield at, cost._replace(compilation=place) if place else cost

    def plans(self) -> list[Plan]:
        """Those of the modules that ran."""
        return [
            (program and plan(module, program)) or Plan(module, None, [], [])
            for module, program in self._modules
            if module
        ]


def _part(amount: int | None, runs: float) -> int | None:
    return round(amount * runs) if amount is not None and 0 <= amount < 1 << 63 else None


def costed(labels: list[Label], ops: Ops) -> list[Label]:
    """The same labels, with their `flops`, `bytes_accessed` and `cost`."""

    @cache
    def columns(cost: Cost) -> tuple[int | None, int | None, str]:
        return _part(cost.flops, cost.runs), _part(cost.bytes, cost.runs), cost.encoded()

    found = list(labels)
    for op in ops.variants:
        for at, cost in ops.costs(op):
            flops, size, text = columns(cost)
            # A collective's size is not what it reads and writes.
            size = found[at].bytes_accessed if cost.sort == "collective" else size
            found[at] = found[at]._replace(flops=flops, bytes_accessed=size, cost=text)
    return found
