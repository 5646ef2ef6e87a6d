"""Prints text, tables and JSON."""

from __future__ import annotations

import errno
import io
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from tfwire._structs import values_of
from tfwire._text import Text


@contextmanager
def printed() -> Iterator[Text]:
    """A text that is printed once it is whole."""
    yield (text := Text(fits=sys.stdout.isatty()))
    print(text)


def print_table(sides: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As `Text.table` lays it out."""
    with printed() as text:
        text.table(sides, header, rows)


def say(paragraph: str = "", indent: str = "") -> None:
    """Prints a paragraph."""
    with printed() as text:
        text.say(paragraph, indent)


def fields_of(result: Any) -> dict[str, Any]:
    """What the recording lacks comes first."""
    values = values_of(result)
    return {"notes": None} | values if "notes" in values else values


def print_notes(notes: Sequence[Any]) -> None:
    """Those of a page or a timeline."""
    if notes:
        with printed() as text:
            text.notes(note.text for note in notes)


def print_json(value: Any) -> None:
    """Only ASCII is printed. A dataclass is its fields, converted when it is reached."""
    import json

    chunks = json.JSONEncoder(indent=2, default=fields_of).iterencode(value)
    while text := "".join(islice(chunks, 1 << 14)):
        sys.stdout.write(text)
    print()


def print_result(is_json: bool, result: Any, **options: int) -> None:
    """Prints the result of an analysis."""
    if is_json:
        return print_json(result)
    with printed() as text:
        result._write(text, **options)


class _WindowsPipe(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # This is what Windows calls a pipe whose reader has gone.
            raise BrokenPipeError() if error.errno == errno.EINVAL else error from None


def redirect_as_on_unix() -> None:
    """Windows would write a file or a pipe in a code page that lacks most of the world's names."""
    if os.name == "nt" and not sys.stdout.isatty():
        pipe = _WindowsPipe(sys.stdout.fileno(), "w", closefd=False)
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(pipe), "utf-8")


def discard_output() -> None:
    """After a closed pipe, keeps Python from reporting it again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
