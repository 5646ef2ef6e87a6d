"""What a profile knows of its ops' costs, its devices' limits and its modules' memory.

Three columns carry it to the analyses and into datasets, as JSON. Each op has a `cost`. The first
step has the `plans` of the modules that ran, and the `hlo` of all.
"""

from __future__ import annotations

import json
from typing import Any

from tfwire._errors import Error
from tfwire._structs import NamedTuple

_COMPACT = json.JSONEncoder(separators=(",", ":")).encode
_NONE = type(None)
_Kinds = type | tuple[type, ...]


def _checked(values: Any, kinds: tuple[_Kinds, ...]) -> list[Any]:
    if not isinstance(values, list) or len(values) != len(kinds):
        raise ValueError
    if not all(map(isinstance, values, kinds)):
        raise ValueError
    return values


def _damaged(text: str) -> Error:
    return Error(f"what a step says of its profile's HLO is damaged: {text[:80]!r}")


class Cost(NamedTuple):
    """Of one run of an op. What is unknown is None.

    `sort` is "product" for matrix products and convolutions, "attention", "collective", "control"
    for a loop or a call whose ops have their own rows, or "wait" for one end of a copy that goes
    on beside other work.
    """

    flops: int | None = None
    bytes: int | None = None
    sort: str | None = None
    # The type of a product's operands, and their shapes.
    dtype: str | None = None
    shapes: str | None = None
    # Tells apart the modules of one name, as when a function was compiled again.
    compilation: int = 0
    # How many of the bytes are of the main memory, where that is stated.
    main_bytes: int | None = None
    # How many devices a collective joins, and which of a CPU's this row is of.
    group: int | None = None
    device: int | None = None
    # How much of a run a row stands for. A run may have several kernels.
    runs: float = 1

    def encoded(self) -> str:
        """An object, without the fields that have their defaults."""
        fields = zip(self._fields, self, _NOTHING, strict=True)
        return _COMPACT({name: value for name, value, default in fields if value != default})

    @classmethod
    def decoded(cls, text: str) -> Cost:
        number, word = (int, _NONE), (str, _NONE)
        kinds = number, number, word, word, word, int, number, number, number, (int, float)
        try:
            return cls._make(_checked([*cls(**json.loads(text))], kinds))
        except (ValueError, TypeError, RecursionError):
            raise _damaged(text) from None


_NOTHING = Cost()


class Limits(NamedTuple):
    """A chip's peak FLOP/s by the type of a product's operands, and its bytes a second.

    The peak under the empty text is that of all other work.
    """

    flops: dict[str, float]
    bandwidth: float | None

    def peak(self, cost: Cost) -> float | None:
        dtype = cost.dtype or ""
        is_8_bit = dtype.startswith(("f8", "s8", "u8"))
        return self.flops.get("8" if is_8_bit else dtype, self.flops.get("*"))

    def floor(self, cost: Cost) -> tuple[float, str] | None:
        """The least time of a run in nanoseconds, and whether "compute" or "memory" sets it."""
        size, peak = cost.bytes if cost.main_bytes is None else cost.main_bytes, self.peak(cost)
        if cost.sort in ("collective", "control", "wait") or not (cost.flops or size):
            return None
        if cost.flops is None or size is None or not self.bandwidth or (cost.flops and not peak):
            return None
        compute = cost.flops / peak if peak else 0
        memory = size / self.bandwidth
        return 1e9 * max(compute, memory), "compute" if compute > memory else "memory"


class Buffer(NamedTuple):
    """`group` is "parameter", "output", "constant" or "temporary"."""

    name: str
    shape: str
    bytes: int
    group: str
    scope: str | None
    source: str | None


class Plan(NamedTuple):
    """A module's peak, the buffers that are live then, and its level from start to end."""

    module: str
    peak_bytes: int | None
    buffers: list[Buffer]
    curve: list[int]


def encoded_plans(plans: list[Plan]) -> str | None:
    """The `plans` column."""
    return _COMPACT(plans) if plans else None


def decoded_plans(text: str) -> list[Plan]:
    """Those in a value of that column."""
    word, found = (str, _NONE), []
    try:
        for plan in json.loads(text):
            module, peak, buffers, curve = _checked(plan, (str, (int, _NONE), list, list))
            own = [
                Buffer._make(_checked(each, (str, str, int, str, word, word))) for each in buffers
            ]
            found.append(Plan(module, peak, own, _checked(curve, (int,) * len(curve))))
    except (ValueError, TypeError, RecursionError):
        raise _damaged(text) from None
    return found
