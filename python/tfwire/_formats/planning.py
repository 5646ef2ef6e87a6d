"""Hands each block to its format."""

from __future__ import annotations

from collections.abc import Iterable

from tfwire._containers.pieces import Block
from tfwire._formats import stepstats_units
from tfwire._formats.units import Unit
from tfwire._schema.columns import Request


def plan(block: Block, request: Request, threads: int) -> Iterable[Unit]:
    """The units of a block. A large one is prepared here, on up to `threads` threads."""
    if block.message == "XSpace":
        from tfwire._formats.profile import units

        return units.plan(block, request, threads)
    return stepstats_units.plan(block, request, threads)
