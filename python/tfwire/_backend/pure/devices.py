"""What a device name says about its rows."""

from __future__ import annotations

import re
from itertools import product

from tfwire._structs import NamedTuple

_COPY_WORD = re.compile(r"(?:MEMCPY|Memcpy)(?:\Z|Other\Z|[A-Z](?:to|2)[A-Z])")
_GPU = re.compile("gpu:", re.IGNORECASE | re.ASCII)
_STREAM = re.compile(r"stream[:#][0-9]+(?:<(.*)>|:(.*))?", re.DOTALL)
_EXECUTOR = re.compile(r"(?:device:.*|[cCgG][pP][uU]):[0-9]+", re.DOTALL)
_FIXED_ROLES = {
    "stream:all": ("gpu", "repeat"),
    "memcpy": ("copy", "repeat"),
    "host:CPU": ("host", ""),
}
# Stands for any job or task. No part of a device name holds a slash.
_ANY = "/"


class Device(NamedTuple):
    """What holds for all the rows of a device entry."""

    role: str
    duplicate: bool
    # A GPU's executor times the launch of kernels, and not their run.
    launches: bool


def is_copy_word(word: str) -> bool:
    """`MEMCPYHtoD`, `MemcpyD2H`, `MEMCPYDtoHAsync` and the like, but no node named after memcpy."""
    return _COPY_WORD.match(word) is not None


def _classify(device: str) -> tuple[str, str]:
    """The role, and whether it is one GPU stream or a repeat of the streams."""
    last = device.rpartition("/")[2]
    if last in _FIXED_ROLES:
        return _FIXED_ROLES[last]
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


def describe(devices: list[str]) -> list[Device]:
    """Each of a step's devices.

    The rows of `stream:all` and `memcpy` are duplicates when the step has a stream of the same GPU.
    A job or task counts only where both names have one.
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
        Device(role, scope == "repeat" and has_stream(device), bool(_GPU.search(device)))
        for device, (role, scope) in zip(devices, classes, strict=True)
    ]
