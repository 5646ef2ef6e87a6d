"""Tells the user's Python code from a library's.

The tracer names a frame as `$data.py:12 load`, with no folder, and a call of C as `$time sleep`.
`libraries.txt`, which `scripts/libraries.py` writes, has the files of well-known libraries.
"""

from __future__ import annotations

import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache

from tfwire._formats.meaning import naming
from tfwire._schema.rows import ASIDE, DRIVER, PROMPT, Role
from tfwire._structs import NamedTuple

PYTHON, UNKNOWN_LIBRARY = "Python", "a library"
# A loop may show only one file of each of these.
_ALWAYS_IN_USE = (PYTHON, "JAX", "NumPy", "tqdm", "Abseil", "optree")
_DIGITS, _SEPARATORS = "0123456789", " _#:=-"
_UPLOADING = ("DevicePut", "BatchedDevicePut", "device_put", "shard_arg")
_ITERATING = ("next", "__next__", "__iter__", "__anext__")
# A function moves within its file from one version of a library to the next.
_MOVE_FACTOR, _MOVE_LINES, _LONG_FILE = 1.6, 30, 200


class Frame(NamedTuple):
    """A span on a stack. An annotation and a call of C have no file. The user's have no library."""

    name: str
    file: str | None
    line: int
    library: str | None
    role: int
    traits: int

    @property
    def key(self) -> tuple[str, str | None]:
        """What it goes by from run to run, wherever its line moves."""
        return self.name, self.file

    @property
    def is_aside(self) -> bool:
        """Whether the step's main function is not called in it."""
        return bool(self.traits & ASIDE) or not self.traits & DRIVER

    @property
    def is_anonymous(self) -> bool:
        """Whether it is a lambda, a comprehension or a module."""
        return self.name.startswith("<")

    @property
    def awaits_work(self) -> bool:
        """Whether it blocked until the devices had nothing left."""
        is_wait = self.role == Role.WAIT or self.name in naming.SILENT_WAITS
        return is_wait and bool(self.traits & PROMPT)

    @property
    def stops_the_profiler(self) -> bool:
        return self.key == ("stop_trace", "profiler.py")

    @property
    def manages_context(self) -> bool:
        """Whether it enters or leaves a `with` block."""
        return bool(self.library) and self.name in ("__enter__", "__exit__", "__contextmanager__")

    @property
    def frees(self) -> bool:
        """Whether it frees a tensor of TensorFlow's, or the resource that one stands for."""
        return self.name == "TFE_DeleteTensorHandle"

    @property
    def uploads(self) -> bool:
        """Whether it copies arrays from the host to a device."""
        return bool(self.library) and self.name.startswith(_UPLOADING)

    @property
    def gets_input(self) -> bool:
        """Whether it takes the next item of an iterator, a dataset or a queue."""
        return (
            self.name in _ITERATING
            or self.library in ("Grain", "tf.data")
            or (self.name == "__getitem__" and not self.library)
            or (self.name == "get" and self.file in ("queue.py", "queues.py"))
        )


@cache
def _table() -> list[str]:
    with open(os.path.join(os.path.dirname(__file__), "libraries.txt"), encoding="utf-8") as file:
        return file.readlines()


@lru_cache(1 << 12)
def _known(stem: str) -> dict[str, str]:
    """By library, the functions of a file and their lines, or "" for any function."""
    first, end = (bisect_left(_table(), stem + after) for after in " !")
    lines = (line.rstrip().split(" ", 2) for line in _table()[first:end])
    return {library: "".join(functions) for own, library, *functions in lines if own == stem}


def _defines(functions: str, name: str, line: int, is_in_use: bool) -> bool:
    """Of a library that shows nowhere else, it takes the very line."""
    lines = [int(rest.partition(" ")[0]) for rest in f" {functions}".split(f" {name}:")[1:]]
    if not is_in_use:
        return line > _MOVE_LINES and line in lines
    return any(max(line, own) <= _MOVE_FACTOR * min(line, own) + _MOVE_LINES for own in lines)


class Code:
    """The Python code of one recording, from the names of all its frames and annotations."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        calls = (name[1:].partition(".py:") for name in self._names if name.startswith("$"))
        frames = {(stem, rest.partition(" ")[2]) for stem, _, rest in calls}
        self.is_traced = bool(frames)
        # A library that is in use shows in several files, by names that a user would not choose.
        signs = {
            (library, stem)
            for stem, name in frames
            for library, functions in _known(stem).items()
            if (
                "_" in name.strip("_") and f" {name}:" in f" {functions}"
                if functions
                else len(_known(stem)) == 1
            )
        }
        self._files = Counter(library for library, _ in signs)
        self._in_use = {*_ALWAYS_IN_USE, *(own for own, count in self._files.items() if count > 1)}

    @cached_property
    def _keys(self) -> set[tuple[str, str | None]]:
        roles = (Role.PYTHON if name.startswith("$") else Role.ANNOTATION for name in self._names)
        pairs = zip(self._names, roles, strict=True)
        return {self.frame(name, role, 0, None).key for name, role in pairs}

    def __contains__(self, key: tuple[str, str | None]) -> bool:
        """Whether the frame with this key ever ran."""
        return key in self._keys

    def _library(self, name: str, file: str, line: int, caller: Frame | None) -> str | None:
        stem = file.removesuffix(".py")
        known = _known(stem)
        # Another version of a library has other private functions.
        is_internal = line > _LONG_FILE and name.startswith(("_", "<")) and name[-1] != "_"

        def has_it(library: str) -> bool:
            functions, is_in_use = known[library], library in self._in_use
            if not functions:
                return True
            return (is_in_use and is_internal) or _defines(functions, name, line, is_in_use)

        found = list(filter(has_it, known))
        if caller and caller.library in found:
            return caller.library
        if caller and caller.file == file and (name[0] == "<" or not found):
            return caller.library
        if found:
            return max(found, key=lambda own: (bool(known[own]), own == PYTHON, self._files[own]))
        return UNKNOWN_LIBRARY if file.startswith(("_", "<frozen")) and stem != "__main__" else None

    def frame(self, text: str, role: int, traits: int, caller: Frame | None) -> Frame:
        """An annotation is of the code that it lies in, and the runtime's spans are no one's."""
        name, place = naming.function(text)
        if role == Role.ANNOTATION:
            library = caller and caller.library
            stem = text.rstrip(_DIGITS + _SEPARATORS) if text[-1:] in _DIGITS else text
            return Frame(stem or text, None, 0, library, role, traits)
        if not place:
            return Frame(name, None, 0, PYTHON, role, traits)
        file, _, line = place.rpartition(":")
        number = int(line[:9])
        return Frame(name, file, number, self._library(name, file, number, caller), role, traits)
