"""The works that print, serialize or edit whole messages."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from google.protobuf import json_format, text_format
from harness import Contender, Prepared, three_fields
from shapes import checked_records
from support.google import StepStats

import tfwire
from tfwire.compat import step_stats_pb2


def _fingerprint(message: Any) -> int:
    return zlib.crc32(message.SerializeToString(deterministic=True))


def _first_step(cls: Any, write: Callable[[Any], Any], answer: Callable[[Any], int]) -> Contender:
    def prepare(path: Path) -> Prepared:
        message = cls.FromString(next(checked_records(path)))
        return lambda: write(message), answer

    return prepare


def _deterministic(cls: Any) -> Contender:
    # upb orders the keys of a map otherwise, so it writes both results again.
    return _first_step(
        cls,
        lambda message: message.SerializeToString(deterministic=True),
        lambda data: len(data) << 32 | _fingerprint(StepStats.FromString(data)),
    )


def _text(cls: Any) -> Contender:
    return _first_step(cls, str, lambda text: _fingerprint(text_format.Parse(text, StepStats())))


def _json(cls: Any, write: Callable[[Any], str]) -> Contender:
    return _first_step(
        cls, write, lambda text: zlib.crc32(json.dumps(json.loads(text), sort_keys=True).encode())
    )


def _three_fields(cls: Any) -> Contender:
    def prepare(path: Path) -> Prepared:
        payloads = list(checked_records(path))
        return lambda: three_fields(map(cls.FromString, payloads)), int

    return prepare


WORKS: dict[str, dict[str, Contender]] = {
    "deterministic bytes": {
        "tfwire": _deterministic(tfwire.StepStats),
        "upb": _deterministic(StepStats),
    },
    "str": {"tfwire": _text(tfwire.StepStats), "upb": _text(StepStats)},
    "to_json": {
        "tfwire": _json(tfwire.StepStats, tfwire.StepStats.to_json),
        "json_format": _json(StepStats, json_format.MessageToJson),
    },
    "compat: parse + 3 fields": {
        "tfwire": _three_fields(step_stats_pb2.StepStats),
        "upb": _three_fields(StepStats),
    },
}
