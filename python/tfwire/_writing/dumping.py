"""Prints a huge step a few rows at a time, since its text is several times its size."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from tfwire._messages.classes import DeviceStepStats, NodeExecStats, StepStats

_PIECE_ROWS = 1 << 13


def dumped(message: Any, dump: Callable[[Any], str]) -> Iterator[str]:
    """Pieces that join to `dump(message)`, where that prints text or JSON.

    A long list of rows is printed as its first row and a marked one, which is then cut out. In both
    formats a row ends at a brace, and all that comes before its name is the same for each.
    """
    devices = message.dev_stats if isinstance(message, StepStats) else ()
    if sum(len(device.node_stats) for device in devices) <= _PIECE_ROWS:
        yield dump(message)
        return
    mark = NodeExecStats(node_name=secrets.token_hex(16))

    def between_marks(rows: list[Any]) -> str:
        step = StepStats(dev_stats=[DeviceStepStats(node_stats=[mark, *rows, mark])])
        return dump(step).split(mark.node_name)[1].partition("}")[2]

    def outlined(device: Any) -> DeviceStepStats:
        rows = [device.node_stats[0], mark] if device.node_stats else []
        return DeviceStepStats(
            device=device.device, node_stats=rows, thread_names=device.thread_names
        )

    opening = between_marks([])
    texts = iter(dump(StepStats(dev_stats=map(outlined, devices))).split(opening + mark.node_name))
    yield next(texts)
    for rows in (islice(device.node_stats, 1, None) for device in devices if device.node_stats):
        while some := list(islice(rows, _PIECE_ROWS)):
            yield between_marks(some).removesuffix(opening)
        yield next(texts).partition("}")[2]
