"""What a device name says about its rows."""

from __future__ import annotations

import re
from itertools import product

from tfwire._backend.pure.labels import is_copy_word

_STREAM = re.compile(r"stream[:#][0-9]+(?:<(.*)>|:(.*))?", re.DOTALL)
_EXECUTOR = re.compile(r"(?:device:.*|[cCgG][pP][uU]):[0-9]+", re.DOTALL)
_FIXED_LANES = {
    "stream:all": ("gpu", "repeat"),
    "memcpy": ("copy", "repeat"),
    "host:CPU": ("host", ""),
}
# Stands for any job or task. No part of a device name holds a slash.
_ANY = "/"


def _classify(device: str) -> tuple[str, str]:
    """The lane, and whether it is one GPU stream or a repeat of the streams."""
    last = device.rpartition("/")[2]
    if last in _FIXED_LANES:
        return _FIXED_LANES[last]
    if stream := _STREAM.fullmatch(last):
        activities = (stream[1] or stream[2] or "").split(",")
        return "copy" if all(map(is_copy_word, activities)) else "gpu", "stream"
    return "executor" if _EXECUTOR.fullmatch(last) else "other", ""


def _locate(device: str) -> tuple[str, str, str]:
    """The GPU number, job and task in a device name; each is empty where the name has none."""
    place = {}
    for part in device.split("/"):
        key, colon, value = part.removeprefix("device:").partition(":")
        if colon:
            place["gpu" if key == "GPU" else key] = value
    return place.get("gpu", "").partition(" ")[0], place.get("job", ""), place.get("task", "")


def lanes(devices: list[str]) -> list[tuple[str, bool]]:
    """The lane of each of a step's devices, and whether its rows are duplicates.

    They are when the step has a stream of the same GPU. A job or task counts only where both
    names have one.
    """
    classes = [_classify(device) for device in devices]
    streams: set[tuple[str, ...]] = set()
    for device, (_, scope) in zip(devices, classes, strict=True):
        if scope == "stream":
            gpu, job, task = _locate(device)
            streams.update(product([gpu], [job, _ANY], [task, _ANY]))

    def has_stream(device: str) -> bool:
        gpu, *parts = _locate(device)
        choices = ([part, ""] if part else [_ANY] for part in parts)
        return not streams.isdisjoint(product([gpu], *choices))

    return [
        (lane, scope == "repeat" and has_stream(device))
        for device, (lane, scope) in zip(devices, classes, strict=True)
    ]
