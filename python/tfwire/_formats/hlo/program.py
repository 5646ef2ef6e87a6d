"""A compiled module: its instructions, and the user's line that made each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache, partial
from typing import TypeVar

from tfwire._backend import primitives
from tfwire._formats.hlo.arrays import Array, array_of
from tfwire._patterns import lazily
from tfwire._schema.fields import Fields
from tfwire._schema.profile import HloRow, InstructionRow
from tfwire._structs import NamedTuple

_T = TypeVar("_T")
Source = tuple[str, int | None]
_LIBRARY = lazily(r"(?:site|dist)-packages[/\\]|[/\\]lib[/\\]python\d|third_party/py/|^<frozen")
_PLUMBING = lazily(r"[/\\](?:jax|backend|ops)[/\\]|util")
_CONTROL_FLOW = frozenset(("while", "conditional", "call"))
_DIFFERING = lazily(r"(?:partition|replica)-id|all-|collective-|reduce-scatter|infeed|recv|rng\Z")
# Newer ids have their computation's in the high half, which a reference may leave out.
LOW_ID = 0xFFFFFFFF
# These neither compute nor move anything.
FREE = frozenset(("parameter", "constant", "bitcast", "tuple", "get-tuple-element"))
# In a fusion, the instruction that is first here takes the most time.
_HEAVY = (
    *("all-reduce", "all-gather", "reduce-scatter", "convolution", "dot", "ragged-dot"),
    *("custom-call", "sort", "scatter", "select-and-scatter", "reduce-window", "gather", "reduce"),
)
_WEIGHTS = {opcode: len(_HEAVY) - place for place, opcode in enumerate(_HEAVY)} | dict.fromkeys(
    FREE, -1
)
_RESHAPES = ("bitcast", "reshape", "transpose")
# For a nameless part of a rewritten op, the opcodes of the last part, and a word of its name.
_LAST_PARTS = {
    "dot": (_RESHAPES, "dot_general"),
    "convolution": (_RESHAPES, "conv_general"),
    "reduce-window": (("reduce",), "reduce"),
}


@lru_cache(1 << 10)
def is_library(file: str) -> bool:
    """Whether a source file is installed code, and so probably not the user's."""
    return bool(_LIBRARY.search(file))


class Instruction(NamedTuple):
    """One HLO instruction."""

    name: str
    opcode: str
    op_type: str
    op_name: str
    file: str
    line: int
    frame: int
    # The instruction whose kernel this one shares.
    twin: str
    id: int
    called: tuple[int, ...]
    target: str
    operand_ids: tuple[int, ...]
    shape: bytes
    # Its HloInstructionProto, without the fields that differ between like instructions.
    attributes: bytes

    @property
    def result(self) -> Array:
        return array_of(self.shape)

    @property
    def fields(self) -> Fields:
        return Fields(self.attributes)

    @property
    def is_free(self) -> bool:
        return self.opcode in FREE

    @property
    def is_control_flow(self) -> bool:
        """Whether it runs the instructions of other computations."""
        return self.opcode in _CONTROL_FLOW


# `_make` takes several times as long.
_made = partial(tuple.__new__, Instruction)


def _numbered(items: Sequence[_T], number: int) -> _T | None:
    return items[number - 1] if 0 < number <= len(items) else None


class Program:
    """A compiled module."""

    def __init__(self, hlo: HloRow, proto: bytes) -> None:
        self._headings, self._schedule, frames, facts = hlo
        self._files, self._locations, self._frames, self._functions = frames
        self.signature, self._entry, self._shardings, self._payloads = facts
        self._computations = {id: rows for id, (_, _, rows) in self._headings.items()}
        self._rows = {row[0]: row for rows in self._computations.values() for row in rows}
        self._user_sources: dict[int, Source | None] = {}
        self._bodies: dict[int, dict[int, Instruction]] = {}
        self._takers: dict[int, dict[int, list[tuple[InstructionRow, int]]]] = {}
        self.proto, self.size = proto, len(self._rows)

    @classmethod
    def decoded(cls, proto: bytes) -> Program | None:
        """From an HloProto. None if that is damaged, or has no computation."""
        return cls(hlo, proto) if (hlo := primitives.hlo_module(proto)) and hlo[0] else None

    def instruction(self, name: str) -> Instruction | None:
        """The instruction of this name."""
        row = self._rows.get(name)
        return _made(row) if row else None

    def having(self, opcode: str) -> Iterator[Instruction]:
        """The instructions with one opcode."""
        return (_made(row) for row in self._rows.values() if row[1] == opcode)

    def __iter__(self) -> Iterator[Instruction]:
        return map(_made, self._rows.values())

    @cached_property
    def _homes(self) -> dict[int, int]:
        return {row[8]: id for id, rows in self._computations.items() for row in rows}

    def home_of(self, own: Instruction) -> int:
        """The computation that an instruction lies in."""
        return self._homes[own.id]

    def _body(self, computation: int) -> dict[int, Instruction]:
        if (found := self._bodies.get(computation)) is None:
            rows = self._computations.get(computation, ())
            found = self._bodies[computation] = {r[8] & LOW_ID: _made(r) for r in rows}
        return found

    def body(self, computation: int) -> list[Instruction]:
        return list(self._body(computation).values())

    @cached_property
    def parameters(self) -> set[str]:
        """The shapes of the module's own."""
        return {own.result.text() for own in self.body(self._entry) if own.opcode == "parameter"}

    def root(self, computation: int) -> Instruction:
        """Raises KeyError if there is none."""
        return self._body(computation)[self._headings[computation][1] & LOW_ID]

    def name_of(self, computation: int) -> str:
        return self._headings[computation][0] if computation in self._headings else "?"

    def numbered(self, id: int) -> Instruction | None:
        """The instruction of a whole id."""
        return self._body(self._homes[id])[id & LOW_ID] if id in self._homes else None

    def operands(self, own: Instruction) -> list[Instruction]:
        """Raises KeyError if one is missing."""
        body = self._body(self._homes[own.id])
        return [body[id & LOW_ID] for id in own.operand_ids]

    def config(self, own: Instruction) -> bytes:
        """Its `backend_config`, which newer modules keep apart."""
        payload = (fields := own.fields).child(99)
        shared = self._payloads[payload.integer(2) :][:1] if fields.ranges(99) else []
        return fields.blob(43) or payload.blob(1) or b"".join(shared)

    def within(self, own: Instruction) -> list[str]:
        """The names of all the instructions that one calls."""
        return [row[0] for row in self._with_callees([own])[1:]]

    def mentions(self, text: str) -> bool:
        """Whether any name or scope may hold a text."""
        return text.encode() in self.proto

    def _with_callees(self, rows: list[InstructionRow]) -> list[InstructionRow]:
        found, seen = list(rows), set[int]()
        for row in found:
            found += [inner for id in {*row[9]} - seen for inner in self._computations.get(id, ())]
            seen.update(row[9])
        return found

    @cached_property
    def repeated(self) -> set[str]:
        """The instructions that have the same operands on every device, and so do the same work.

        A collective may join only some devices, so its result is not taken to be the same on all.
        """
        same, rows = set[int](), self._computations.get(self._entry, [])
        for row in rows if self._shardings else ():
            if row[1] == "parameter":
                number = Fields(row[13]).integer(9)
                is_same = 0 <= number < len(self._shardings) and not self._shardings[number]
            else:
                is_same = all(id & LOW_ID in same for id in row[11]) and not any(
                    _DIFFERING.match(each[1]) for each in self._with_callees([row])
                )
            same.update([row[8] & LOW_ID] * is_same)
        return {row[0] for row in self._with_callees([r for r in rows if r[8] & LOW_ID in same])}

    def heaviest(self, instruction: Instruction) -> tuple[Instruction, Instruction]:
        """What does the work of an instruction or a fusion, and what says where that came from."""
        if instruction.opcode != "fusion" or not instruction.called:
            return instruction, instruction
        rows = self._computations.get(instruction.called[0], [])[::-1]
        if not rows:
            return instruction, instruction
        heavy = _made(max(rows, key=lambda row: _WEIGHTS.get(row[1], 0)))
        if heavy.op_name and heavy.opcode in _HEAVY:
            return heavy, heavy
        named = (_made(row) for row in rows if row[3] and row[1] != "parameter")
        return heavy, instruction if instruction.op_name else next(named, instruction)

    def _users(self, own: Instruction) -> Iterator[Instruction]:
        """Those that take its result, within any fusion."""
        home = self._homes[own.id]
        if home not in self._takers:
            self._takers[home] = defaultdict(list)
            for row in self._computations[home]:
                for place, id in enumerate(row[11]):
                    self._takers[home][id & LOW_ID].append((row, place))
        for row, place in self._takers[home][own.id & LOW_ID]:
            if row[1] != "fusion" or not row[9]:
                yield _made(row)
                continue
            body = self.body(row[9][0])
            inputs = (each for each in body if each.opcode == "parameter")
            ids = {each.id & LOW_ID for each in inputs if each.fields.integer(9) == place}
            yield from (each for each in body if any(id & LOW_ID in ids for id in each.operand_ids))

    def namesake(self, instruction: Instruction, opcode: str) -> Instruction | None:
        """XLA rewrites a product or a sum as several instructions, and names only the last."""
        if opcode not in _LAST_PARTS:
            return None
        opcodes, primitive = _LAST_PARTS[opcode]
        last = (own for own in self._users(instruction) if own.opcode in opcodes)
        return next((own for own in last if primitive in own.op_name.rpartition("/")[2]), None)

    def is_elementwise(self, instruction: Instruction) -> bool:
        """Whether it does little for each element, as a scatter does too."""
        opcode = self.heaviest(instruction)[0].opcode
        return opcode == "scatter" or not (opcode in _HEAVY or opcode in _CONTROL_FLOW)

    def _frame(self, frame: int) -> tuple[Source | None, str, int]:
        """Its line, its function, and the frame that called it."""
        location, parent = _numbered(self._frames, frame) or (0, 0)
        file, line, function = _numbered(self._locations, location) or (0, 0, 0)
        name = _numbered(self._files, file)
        source = None if name is None else (name, line or None)
        return source, _numbered(self._functions, function) or "", parent

    def _user_source(self, frame: int) -> Source | None:
        if not frame or frame in self._user_sources:
            return self._user_sources.get(frame)
        passed = []
        while frame and frame not in self._user_sources:
            source, _, parent = self._frame(frame)
            if source and not is_library(source[0]):
                self._user_sources[frame] = source
                break
            # A cycle of frames stops at this entry.
            self._user_sources[frame] = None
            passed.append(frame)
            frame = parent
        found = self._user_sources.get(frame)
        self._user_sources.update(dict.fromkeys(passed, found))
        return found

    def source(self, instruction: Instruction) -> Source | None:
        """The innermost line of the user's code or, if all of it is installed, the innermost."""
        own = (instruction.file, instruction.line or None) if instruction.file else None
        return self._user_source(instruction.frame) or own or self._frame(instruction.frame)[0]

    def place(self, instruction: Instruction) -> str | None:
        """That line as text."""
        file, line = self.source(instruction) or (None, None)
        return f"{file}:{line}" if line else file

    def maker(self, instruction: Instruction) -> str | None:
        """The library's function that asked for an instruction, such as a metric's."""
        frame = instruction.frame
        # Frames may form a cycle.
        for _ in self._frames:
            source, function, frame = self._frame(frame)
            if not source or not is_library(source[0]):
                break
            if not _PLUMBING.search(source[0].rpartition("-packages")[2]):
                return function.partition(".<locals>")[0] or None
        return None

    def function_at(self, file: str, line: int | None) -> str | None:
        """The Python function that a source line lies in."""
        ids = {at for at, name in enumerate(self._files, 1) if name == file}
        found = (id for own, at, id in self._locations if at == line and own in ids)
        names = (_numbered(self._functions, id) for id in found)
        return next((own.rpartition("<locals>.")[2] for own in names if own is not None), None)

    def _sequence(self, computation: int) -> Iterator[Instruction]:
        rows = self._computations.get(computation, [])
        if ids := self._schedule.get(computation):
            by_id = {row[8] & LOW_ID: row for row in rows}
            rows = [by_id[id & LOW_ID] for id in ids if id & LOW_ID in by_id]
        return map(_made, rows)

    def in_order(self, within: Instruction | None) -> list[Instruction]:
        """The instructions of a call, or of the whole module, as they are scheduled.

        A loop's come once, in place of the loop.
        """
        roots = within.called if within else None
        if roots is None:
            called = {id for row in self._rows.values() for id in row[9]}
            roots = tuple(id for id in self._computations if id not in called)
        found, seen = [], set(roots)
        stack = [self._sequence(id) for id in reversed(roots)]
        while stack:
            instruction = next(stack[-1], None)
            if instruction is None:
                stack.pop()
            elif instruction.is_control_flow or instruction.opcode == "async-start":
                stack += [self._sequence(id) for id in instruction.called if id not in seen]
                seen.update(instruction.called)
            else:
                found.append(instruction)
        return found
