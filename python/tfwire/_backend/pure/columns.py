"""Finishes batches: as Arrow, which needs pyarrow, or as numbers over interned names."""

from __future__ import annotations

import threading
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tfwire._extras import require
from tfwire._schema.columns import NULL, Request, arrow_reader, arrow_schema

_FEATURE = "an Arrow table from the pure back end"


class Names:
    """Texts that many threads add to. Ids count from 1, in no fixed order; 0 stands for None."""

    def __init__(self) -> None:
        self._ids: dict[str | None, int] = {None: 0}
        self._texts: list[str | None] = [None]
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, id: int) -> Any:
        return self._texts[id]

    def find(self, text: str) -> int:
        return self._ids.get(text, 0)

    def intern(self, texts: Sequence[str | None]) -> list[int]:
        with self._lock:
            for text in texts:
                if text not in self._ids:
                    self._ids[text] = len(self._texts)
                    self._texts.append(text)
        return list(map(self._ids.__getitem__, texts))

    def numbers(self, column: Any) -> bytes:
        return _numbers(column.to_pylist(), str(column.type), self)


class _ArrowBatch:
    def __init__(self, columns: dict[str, list[Any]]) -> None:
        self._columns = columns

    def __arrow_c_array__(self, requested_schema: object = None) -> Any:
        pa = require("pyarrow", _FEATURE)
        schema = arrow_schema(self._columns)
        return pa.record_batch(self._columns, schema=schema).__arrow_c_array__()


def _numbers(values: list[Any], kind: str, names: Names) -> bytes:
    if kind == "string":
        return array("q", names.intern(values)).tobytes()
    if kind == "double":
        return array("d", [-0.0 if value is None else value for value in values]).tobytes()
    is_list = kind == "list"
    return array("q", [NULL if is_list or value is None else value for value in values]).tobytes()


def make_batch(request: Request, table: str, columns: dict[str, list[Any]]) -> Any:
    nulls, fields = [None] * len(next(iter(columns.values()), ())), request.fields[table]
    wanted = {name: columns.get(name, nulls) for name in fields}
    if request.names is None:
        return _ArrowBatch(wanted)
    return {name: _numbers(wanted[name], kind, request.names) for name, kind in fields.items()}


def export_stream(table: str, fields: Iterable[str], batches: Iterator[Any]) -> Any:
    require("pyarrow", _FEATURE)
    return arrow_reader(fields, batches).__arrow_c_stream__()
