"""The pieces that a file is cut into, and how those that are lost are reported."""

from __future__ import annotations

import warnings
from collections.abc import Callable

from tfwire._errors import DataLossWarning, DecodeError, Error
from tfwire._structs import NamedTuple


class KnownLabel(NamedTuple):
    """What a `Step` says about its trace. What lies outside every step has no number."""

    step: int | None
    tag: str | None
    wall_time: float | None
    rule: str


class Block(NamedTuple):
    """Records that passed their framing's checks, in `data[start:end]`, not yet validated."""

    data: bytes
    start: int
    end: int
    records: int
    framing: str
    # "Event", "StepStats" or "RunMetadata", and whether a record may prove to be another.
    message: str
    guess: bool
    source: str
    # The number of the first record, and its offset in the file.
    record: int
    offset: int
    run: str = "."
    # Whether this is the only record of its file.
    is_alone: bool = False
    # What is already known of the one trace in it.
    label: KnownLabel | None = None


class Damage(NamedTuple):
    """`size` bytes that could not be read. The error says where and why."""

    error: DecodeError
    size: int

    def warning(self) -> DataLossWarning:
        error = self.error
        return DataLossWarning(error.reason, error.source, error.record, error.offset, self.size)


class SkippedName(NamedTuple):
    """A name in a dump that the schema does not have, or other text, which `reason` describes."""

    source: str
    name: str
    reason: str | None = None


Loss = Damage | SkippedName
Piece = Block | Loss


def warn(warning: Warning) -> None:
    """Warns each time. Python's default would hide a repeat, and remember every text."""
    warnings.warn_explicit(warning, type(warning), "tfwire", 0, module="tfwire")


def refuse_total_loss(has_damage: bool, steps: int) -> None:
    """A command that skips damage still fails if that leaves it nothing."""
    if has_damage and not steps:
        raise Error("nothing survived the damage")


class Reporter:
    """Raises damage, or warns of it. Warns of each unknown name once."""

    def __init__(self, skips_damage: bool, warn: Callable[[Warning], object] = warn) -> None:
        self._skips_damage, self._warn = skips_damage, warn
        self._names: set[str] = set()
        self.has_damage = False

    @classmethod
    def silent(cls) -> Reporter:
        """For a second pass over sources whose losses have been reported."""
        return cls(skips_damage=True, warn=lambda _: None)

    def report(self, loss: Loss) -> None:
        if isinstance(loss, Damage):
            self.has_damage = True
            if not self._skips_damage:
                raise loss.error
            self._warn(loss.warning())
        elif loss.name not in self._names:
            self._names.add(loss.name)
            reason = loss.reason or f"skipped {loss.name}, which is not in the schema"
            self._warn(DataLossWarning(reason, loss.source))
