"""Finds the module that an event belongs to, among those that a profile carries."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tfwire._formats.hlo.program import Program
from tfwire._formats.xspace.shapes import Shape
from tfwire._patterns import lazily
from tfwire._schema.wire import UINT64_MASK

if TYPE_CHECKING:
    from tfwire._backend.profile_seam import Profile

_WITH_ID = lazily(r"(.*)\((-?\d{1,20})\)", re.DOTALL)


def split_id(name: str) -> tuple[str, int | None]:
    """The module and the program id in `jit_f(42)`."""
    found = _WITH_ID.fullmatch(name)
    return (found[1], int(found[2]) & UINT64_MASK) if found else (name, None)


class Programs:
    """The modules of a profile. Most never ran, so each is decoded at first use."""

    def __init__(self, profile: Profile, planes: list[list[str]], shapes: list[str]) -> None:
        """`planes` has the names of each plane's programs, and `shapes` those of modules' runs."""
        self._profile, self._planes = profile, planes
        self._by_id: dict[Any, tuple[str, tuple[int, int] | None]] = {}
        self._by_name: dict[str, list[tuple[int, int]]] = {}
        self._decoded: dict[tuple[int, int], Program | None] = {}
        for name, id in map(split_id, shapes):
            self._by_id[id] = name, None
        for plane, names in enumerate(planes):
            for index, (name, id) in enumerate(map(split_id, names)):
                self._by_id[id] = name, (plane, index)
                self._by_name.setdefault(name, []).append((plane, index))
        self._by_id.pop(None, None)
        self._found: dict[tuple[str, int | None], tuple[str | None, Program | None]] = {}

    def of(self, shape: Shape) -> tuple[str | None, Program | None]:
        """The name of the module that a shape's events belong to, and its HLO."""
        key = shape.text("hlo_module"), shape.integer("program_id")
        return self._found.get(key) or self._found.setdefault(key, self._look_up(*key))

    def _look_up(self, name: str, id: int | None) -> tuple[str | None, Program | None]:
        known, place = self._by_id.get(None if id is None else id & UINT64_MASK, (name, None))
        if name and known != name:
            place = None
        # Without an id, a name is enough unless the function was compiled twice.
        if id is None and len(self._by_name.get(name, ())) == 1:
            place = self._by_name[name][0]
        return split_id(name)[0] or known or None, self._at(place) if place else None

    def _at(self, place: tuple[int, int]) -> Program | None:
        if place not in self._decoded:
            self._decoded[place] = Program.decoded(self._profile.hlo(*place))
        return self._decoded[place]

    def protos(self) -> Iterator[tuple[str, bytes]]:
        """The name and the HloProto of every module."""
        for plane, names in enumerate(self._planes):
            yield from ((name, self._profile.hlo(plane, at)) for at, name in enumerate(names))

    def latest(self, name: str, count: int) -> list[Program]:
        """The last few compilations of a function."""
        places = [
            place for id, (own, place) in sorted(self._by_id.items()) if own == name and place
        ]
        return list(filter(None, map(self._at, places[-count:])))
