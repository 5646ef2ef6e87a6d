"""The rows of some steps, spread over the run, for what is the same in every step."""

from __future__ import annotations

from tfwire._schema.columns import NULL
from tfwire.analysis._arrays import Array, Columns, joined, np, run_starts, take
from tfwire.analysis._frames import HOST, Frame

_TEXTS = (
    "at",
    "kind",
    "role",
    "name",
    "op",
    "device",
    "category",
    "hlo_op",
    "source_file",
    "source_line",
)
_TIMES = ("start_ns", "duration_ns", "self_ns")
# Half of the steps are dropped whenever there are more steps and more rows than one of these.
_LIMITS = ((24, 1 << 16), (2, 1 << 20))


def _lots(numbers: Array) -> Array:
    """Below 2^32, and even over any stride. Workers' steps of one number are kept together."""
    lots: Array = (numbers * 2654435769 + 1013904223) & 0xFFFFFFFF
    return lots


class Sample:
    """Holds every step of a short run."""

    def __init__(self) -> None:
        self._parts: list[Columns] = []
        self._bound = 1 << 32

    def add(self, frame: Frame, rows: Columns) -> None:
        lots = np.where(frame.steps["step"] == NULL, 1 << 32, _lots(frame.steps["step"]))
        if not (lots < self._bound).any():
            return
        steps = rows["at"] - frame.first
        own = np.flatnonzero(
            (lots < self._bound)[steps] & (rows["kind"] < HOST) & rows["is_placed"]
        )
        part = {name: rows[name][own].astype(np.int32) for name in _TEXTS}
        part |= {name: rows[name][own] for name in _TIMES}
        self._parts.append(part | {"lot": lots.astype(np.uint32)[steps[own]]})
        while self._is_too_large():
            self._thin()

    def _is_too_large(self) -> bool:
        rows = sum(len(part["at"]) for part in self._parts)
        limits = [steps for steps, most in _LIMITS if rows > most]
        return bool(limits) and sum(len(run_starts(p["at"])) for p in self._parts) > min(limits)

    def _thin(self) -> None:
        rows = joined(self._parts)
        firsts = run_starts(rows["at"])
        lots = rows["lot"][firsts]
        self._bound = int(np.sort(lots)[len(lots) // 2])
        if self._bound > lots.min():
            self._parts = [take(rows, rows["lot"] < self._bound)]
        else:
            # Most steps have one number, as files of one step each do.
            self._bound += 1
            own = rows["at"][firsts][lots < self._bound][: len(lots) // 2]
            self._parts = [take(rows, np.isin(rows["at"], own))]

    def of(self, steps: Array) -> Columns:
        """The rows of those of these steps that were kept."""
        if not self._parts:
            return dict.fromkeys((*_TEXTS, *_TIMES), np.zeros(0, np.int64))
        self._parts = [joined(self._parts)]
        return take(self._parts[0], np.isin(self._parts[0]["at"], steps))
