"""Tells the core what each label and track means, as they are met."""

from __future__ import annotations

import threading
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import compress
from typing import TYPE_CHECKING, TypeVar

from tfwire._backend import primitives
from tfwire._formats.meaning import naming
from tfwire._formats.meaning.frames import Code
from tfwire._formats.meaning.habits import habits, numbers_every_step
from tfwire._formats.meaning.labels import Label, Track
from tfwire._formats.meaning.roles import roles
from tfwire._schema.records import FIRST_NODE
from tfwire._schema.rows import DISPATCH, KINDS, LABEL, OP, TRACK, Sort
from tfwire._structs import NamedTuple

if TYPE_CHECKING:
    from tfwire._backend.seam import Names

_T = TypeVar("_T")
_MANY_LABELS = 1 << 18
_DECIDING = ("kind", "category", "op", "module", "duplicate", "line")


class Classes(NamedTuple):
    """The first label of each class, the class of each label, and some sums for each class."""

    firsts: Sequence[int]
    places: Sequence[int]
    sums: Sequence[Sequence[int]]


def _places(column: array[int], id: int) -> Iterator[int]:
    at = -1
    with suppress(ValueError):
        while True:
            yield (at := column.index(id, at + 1))


class Legend:
    """The labels and tracks of one recording, by id.

    `filters` says which texts are wanted of the columns `name`, `category` and `device`.
    """

    NO_SCOPE = naming.NO_SCOPE
    habits = staticmethod(habits)
    numbers_every_step = staticmethod(numbers_every_step)
    names_its_worker = staticmethod(naming.names_its_worker)
    named_functions = staticmethod(naming.named_functions)
    peer_group = staticmethod(naming.peer_group)
    scope = staticmethod(naming.scope)
    path = staticmethod(naming.path)
    loop = staticmethod(naming.loop)
    short = staticmethod(naming.short)
    is_tpu = staticmethod(naming.is_tpu)
    chore = staticmethod(naming.chore)
    is_eager_op = staticmethod(naming.is_eager_op)
    is_python_op = staticmethod(naming.is_python_op)
    is_parallel_stage = staticmethod(naming.is_parallel_stage)
    has_parallel_form = staticmethod(naming.has_parallel_form)
    is_working_stage = staticmethod(naming.is_working_stage)
    stage_depth = staticmethod(naming.stage_depth)

    def __init__(
        self,
        names: Names,
        filters: Mapping[str, Callable[[str | None], bool]],
        keeps_duplicate_spans: bool = False,
    ) -> None:
        self.names, self.catalog = names, primitives.Catalog(names)
        # Each field of each label, with a text as its id in `names`.
        self.columns = {field: array("I") for field in LABEL}
        self.sorts: list[Sort] = []
        self.tracks: list[Track] = []
        # For each track, the id of the device whose load it is part of.
        self.devices = array("i")
        self._filters, self._keeps_duplicate_spans = filters, keeps_duplicate_spans
        self._input, self._python, self.first_node = names.intern(["input", "python", FIRST_NODE])
        (self.eager_kernel,) = names.intern([naming.EAGER_KERNEL])
        self._chips: dict[str, int] = {}
        self._lock = threading.Lock()

    def __getitem__(self, id: int) -> Label:
        return Label(self, id)

    def __len__(self) -> int:
        return len(self.sorts)

    def code(self) -> Code:
        """The Python code of all the labels so far."""
        own = set(self.names.intern(["python", "annotation"]))
        ids = compress(self.columns["name"], map(own.__contains__, self.columns["category"]))
        return Code(self.names[id] or "" for id in ids)

    def release_memory(self) -> None:
        """Python's work on many labels needs the room that the core's work on them took."""
        if len(self) > _MANY_LABELS:
            primitives.release_memory()

    def _keeps(self, column: str, text: str | None) -> bool:
        return column not in self._filters or self._filters[column](text)

    def _decide(self, label: Label, is_compiled: bool, name: str | None = None) -> Sort:
        kind = KINDS.index(self.names[self.columns["kind"][label.id]])
        kind = DISPATCH if kind == OP and label.category == "launch" else kind
        is_call = label.module is not None and not is_compiled
        return Sort(
            kind,
            roles(kind, label.category, label.op, name, is_call),
            module=self.columns["module"][label.id],
            depth=naming.stage_depth(name),
            is_selected=self._keeps("category", label.category),
            is_kept=not label.is_duplicate or (label.has_line and self._keeps_duplicate_spans),
            is_first=name == FIRST_NODE,
        )

    def _sorts(self, ids: range) -> tuple[list[Sort], list[int]]:
        """Some sorts, and each label's place among them. Most names say nothing of a sort."""
        found: dict[Sort, int] = {}

        def place(sort: Sort) -> int:
            return found.setdefault(sort, len(found))

        names, categories, instructions = (
            self.columns[field][ids.start :] for field in ("name", "category", "hlo_op")
        )
        # Of an instruction, it matters only whether a label has one.
        firsts, classes, _ = self.classes(ids, _DECIDING)
        plain, compiled = (
            [place(self._decide(self[id], is_compiled)) for id in firsts]
            for is_compiled in (False, True)
        )
        pairs = zip(classes, instructions, strict=True)
        places = [compiled[own] if instruction else plain[own] for own, instruction in pairs]
        special = [*_places(names, self.first_node), *_places(categories, self._input)]
        python = _places(categories, self._python)
        for at in (*special, *(at for at in python if naming.blocks(self.names[names[at]]))):
            name = self.names[names[at]]
            places[at] = place(self._decide(self[ids[at]], bool(instructions[at]), name))
        if keeps := self._filters.get("name"):
            dropped = [place(sort._replace(is_selected=False)) for sort in list(found)]
            kept = zip(places, map(keeps, map(self.names.__getitem__, names)), strict=True)
            places = [own if is_kept else dropped[own] for own, is_kept in kept]
        return list(found), places

    def _chip(self, track: Track) -> int:
        if not self._keeps("device", track.device):
            return -1
        return self._chips.setdefault(track.chip, len(self._chips) + 1)

    def explain(self) -> None:
        """Must be called, on any thread, before rows with new labels or tracks are selected."""
        with self._lock:
            *fields, flat = self.catalog.unexplained()
            if not fields[0] and not flat:
                return
            for column in reversed(self.columns.values()):
                column.frombytes(fields.pop())
            rows = zip(*[iter(memoryview(flat).cast("I"))] * len(TRACK), strict=True)
            tracks = [Track(self.names[d] or "", self.names[line], id) for d, line, id in rows]
            sorts, places = self._sorts(range(len(self), len(self.columns["name"])))
            self.sorts += map(sorts.__getitem__, places)
            self.tracks += tracks
            self.devices.extend(self.names.intern([naming.whole(each.device) for each in tracks]))
            self.catalog.explain(sorts, places, list(map(self._chip, tracks)))

    def classes(
        self, ids: Iterable[int], fields: Iterable[str], *amounts: Iterable[int]
    ) -> Classes:
        """Of labels that are alike in `fields`. Each of `amounts` has a number for each label."""
        data, *columns = (
            (own if isinstance(own, memoryview) else array("q", list(own))).tobytes()
            for own in (ids, *amounts)
        )
        found = self.catalog.classes(data, list(map(LABEL.index, fields)), columns)
        firsts, places, *sums = (memoryview(each).cast("q") for each in found)
        return Classes(firsts, places, sums)

    def each(
        self, ids: Iterable[int], fields: Iterable[str], fact: Callable[[Label], _T]
    ) -> list[_T]:
        """A fact of each of some labels. It is worked out once for those alike in `fields`."""
        firsts, places, _ = self.classes(ids, fields)
        return list(map([fact(Label(self, id)) for id in firsts].__getitem__, places))
