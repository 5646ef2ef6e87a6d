"""The type and dimensions of an instruction's value."""

from __future__ import annotations

from functools import lru_cache
from math import prod

from tfwire._schema.fields import Fields
from tfwire._schema.wire import WireError
from tfwire._structs import NamedTuple

# Each type's name and bits, by its number.
_TYPES = {
    1: ("pred", 8),
    **{2 + at: (f"s{8 << at}", 8 << at) for at in range(4)},
    **{6 + at: (f"u{8 << at}", 8 << at) for at in range(4)},
    **{10 + at: (f"f{16 << at}", 16 << at) for at in range(3)},
    14: ("opaque", 0),
    15: ("c64", 64),
    16: ("bf16", 16),
    17: ("token", 0),
    18: ("c128", 128),
    19: ("f8e5m2", 8),
    20: ("f8e4m3fn", 8),
    21: ("s4", 4),
    22: ("u4", 4),
    23: ("f8e4m3b11fnuz", 8),
    24: ("f8e5m2fnuz", 8),
    25: ("f8e4m3fnuz", 8),
    26: ("s2", 2),
    27: ("u2", 2),
    28: ("f8e4m3", 8),
    29: ("f8e3m4", 8),
    30: ("s1", 1),
    31: ("u1", 1),
    32: ("f4e2m1fn", 4),
    33: ("f8e8m0fnu", 8),
    35: ("f6e3m2fn", 6),
    36: ("f6e2m3fn", 6),
}
_TUPLE, _MOST_DEPTH, _MOST_RANK = 13, 32, 128


class Array(NamedTuple):
    """An array, or a tuple of `members`. `size` is in bytes, and None for an unknown type."""

    type: str
    dimensions: tuple[int, ...] = ()
    elements: int = 0
    size: int | None = None
    layout: str = ""
    members: tuple[Array, ...] = ()

    def text(self, has_layout: bool = False) -> str:
        """As XLA prints it."""
        if self.type == "tuple":
            return f"({', '.join(each.text(has_layout) for each in self.members)})"
        return f"{self.type}[{_listed(self.dimensions)}]{self.layout * has_layout}"

    def at(self, index: list[int]) -> Array:
        """A member, or a member of that."""
        found = self
        for place in index:
            found = found.members[place] if 0 <= place < len(found.members) else UNKNOWN
        return found


UNKNOWN = Array("?")


def _listed(numbers: tuple[int, ...] | list[int]) -> str:
    return ",".join(map(str, numbers))


def _layout(layout: Fields) -> str:
    tiles = "".join(f"({_listed(tile.integers(1))})" for tile in layout.each(6))
    more = f"T{tiles}" * bool(tiles) + (f"S({space})" if (space := layout.integer(8)) else "")
    text = _listed(layout.integers(1)) + f":{more}" * bool(more)
    return text and f"{{{text}}}"


def _decoded(shape: Fields, depth: int) -> Array:
    number, dimensions = shape.integer(2), tuple(shape.integers(3))
    if depth > _MOST_DEPTH or len(dimensions) > _MOST_RANK or min(dimensions, default=0) < 0:
        return UNKNOWN
    if number == _TUPLE:
        members = tuple(_decoded(each, depth + 1) for each in shape.each(4))
        sizes = [each.size for each in members]
        size = None if None in sizes else sum(filter(None, sizes))
        return Array("tuple", (), sum(each.elements for each in members), size, "", members)
    (name, bits), elements = _TYPES.get(number, ("?", None)), prod(dimensions)
    size = None if bits is None else (elements * bits + 7) // 8
    return Array(name, dimensions, elements, size, _layout(shape.child(5)))


@lru_cache(1 << 14)
def array_of(shape: bytes) -> Array:
    """From a ShapeProto."""
    try:
        return _decoded(Fields(shape), 0)
    except WireError:
        return UNKNOWN
