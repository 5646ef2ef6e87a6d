"""What the HLO shows to be wasteful, in words."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tfwire._display import size
from tfwire._structs import NamedTuple
from tfwire.analysis._model.facts import facts_of
from tfwire.analysis._model.steps import Steps

# An op is far from its limit below this share of it.
_FAR = 0.25
# A waste is remarked on from this share of the work.
_NOTABLE = 0.1


class Waste(NamedTuple):
    """`share` is of the work. `what` says what that is spent on, and `why` explains a slow op."""

    name: str
    share: float
    what: str
    why: str
    advice: str
    source: str | None = None


def _at(source: Any) -> str:
    return f" ({os.path.basename(str(source))})" if source else ""


def _wastes(steps: Steps, at: list[int]) -> Iterator[Waste]:
    for name, said in facts_of(steps, at, "one_hot", share=float, shape=str):
        matrix, source = f"a one-hot `{said['shape']}`", said.get("source")
        what = f"making {matrix}{_at(source)} and multiplying by it, most of all in `{name}`"
        yield Waste(name, said["share"], what, f"It multiplies by {matrix}", "one-hot", source)
    for name, said in facts_of(steps, at, "table", share=float, shape=str):
        update = f"the dense update of a whole embedding table, `{said['shape']}`"
        yield Waste(
            name,
            said["share"],
            f"{update}, most of all in `{name}`",
            f"It is part of {update}",
            "table",
        )
    for name, said in facts_of(steps, at, "positions", share=float, count=str):
        again = f"the whole sequence of {said['count']} positions, of which each step uses one"
        yield Waste(
            name, said["share"], f"recomputing {again}", f"It recomputes {again}", "positions"
        )
    for name, said in facts_of(steps, at, "float64", share=float):
        yield Waste(
            name, said["share"], f"float64 ops such as `{name}`", "It is in float64", "float64"
        )
    for name, said in facts_of(steps, at, "float32", share=float, factor=float):
        slow = f"which this chip does at 1/{said['factor']:.0f} of its peak"
        what, why = f"float32 products such as `{name}`, {slow}", f"It is in float32, {slow}"
        yield Waste(name, said["share"], what, why, "float32")
    for name, said in facts_of(steps, at, "laggard", share=float, factor=float, what=str):
        slow = f"{said['what']}, at 1/{said['factor']:,.0f} of the other products' FLOP/s"
        what = f"`{name}`{_at(source := said.get('source'))} and its like: {slow}"
        yield Waste(name, said["share"], what, f"It is {slow}", "laggard", source)
    for name, said in facts_of(steps, at, "slack", share=float, efficiency=float, bound=str):
        if said["efficiency"] < _FAR:
            far = f"reaches {said['efficiency']:.0%} of the chip's limit on {said['bound']}"
            yield Waste(name, said["share"], f"`{name}`, which {far}", f"It {far}", "slack")


def wastes(steps: Steps, at: Iterable[int]) -> list[Waste]:
    """Those of some steps, the surest first. Of several hosts', the first's stands for all."""
    found: dict[tuple[str, str], Waste] = {}
    for each in _wastes(steps, list(at)):
        found.setdefault((each.advice, each.name), each)
    return [each for each in found.values() if each.share >= _NOTABLE]


def remarks(steps: Steps) -> list[str]:
    """Those that the table of ops does not show."""
    found = (each for each in wastes(steps, range(len(steps))) if each.advice != "slack")
    return [f"{each.share:.0%} of the work is spent on {each.what}." for each in found]


class Hog(NamedTuple):
    """A temporary buffer that is most of its module's planned peak."""

    name: str
    share: float
    source: str | None
    sentence: str


def hog(steps: Steps, at: Sequence[int]) -> Hog | None:
    """That of the main module of some steps."""
    for module, said in facts_of(steps, at, "buffer", bytes=int, peak=int, shape=str, name=str):
        if 0 < said["peak"] < 2 * said["bytes"]:
            share, source = said["bytes"] / said["peak"], said.get("source")
            origin = f" of `{said['scope']}`" if said.get("scope") else ""
            text = (
                f"The buffer `{said['shape']}`{origin}{_at(source)} holds {size(said['bytes'])}, "
            )
            text += f"{share:.0%} of the planned peak of `{module}`"
            return Hog(said["name"], share, source, text)
    return None
