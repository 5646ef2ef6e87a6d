"""Keeps a few numbers of each row, for what can be known only after the last step."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from typing import IO

from tfwire.analysis._arrays import Columns, np

_HELD_BYTES = 64 << 20


class Spool:
    """Rows by ascending `at`. Past `held_bytes` they go to a temporary file that has no name."""

    def __init__(self, held_bytes: int = _HELD_BYTES) -> None:
        self._held_bytes = held_bytes
        # The steps of each piece, and its columns, or their names and place in the file.
        self._pieces: list[tuple[range, Columns | tuple[list[str], int]]] = []
        self._size = 0
        self._file: IO[bytes] | None = None

    def add(self, columns: Columns) -> None:
        """Ids and positions shrink to 32 bits. Columns whose names end in `_ns` do not."""
        if not len(steps := columns["at"]):
            return
        narrow = {n: c if n.endswith("_ns") else c.astype(np.int32) for n, c in columns.items()}
        self._size += sum(column.nbytes for column in narrow.values())
        held = narrow if self._size <= self._held_bytes else (list(narrow), self._write(narrow))
        self._pieces.append((range(steps[0], steps[-1] + 1), held))

    def _write(self, columns: Columns) -> int:
        import tempfile

        try:
            if not self._file:
                self._file = tempfile.TemporaryFile(prefix="tfwire-", buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            place = self._file.seek(0, 2)
            for column in columns.values():
                np.save(self._file, column)
        except OSError as error:
            reason = f"cannot write a temporary file here ({error}); set TMPDIR to another folder"
            raise OSError(error.errno, reason, tempfile.gettempdir()) from error
        return place

    def read(self, steps: Sequence[int] | None = None) -> Iterator[Columns]:
        """Every piece, or those that hold any of these steps. All columns are 64-bit again."""
        for own, held in self._pieces:
            if steps is not None and not any(step in own for step in steps):
                continue
            if isinstance(held, tuple):
                assert self._file
                self._file.seek(held[1])
                held = {name: np.load(self._file) for name in held[0]}
            yield {name: column.astype(np.int64, copy=False) for name, column in held.items()}
