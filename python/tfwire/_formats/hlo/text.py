"""Prints instructions as XLA does, with the attributes that say what they compute."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Iterable, Iterator

from tfwire._errors import Error
from tfwire._formats.hlo.program import Instruction, Program
from tfwire._schema.wire import MAX_MESSAGE_BYTES, WireError


def _braced(numbers: Iterable[object]) -> str:
    return f"{{{','.join(map(str, numbers))}}}"


def _attributes(program: Program, own: Instruction) -> Iterator[str]:
    fields = own.fields
    if own.opcode == "get-tuple-element":
        yield f"index={fields.integer(13)}"
    if dimensions := fields.integers(14):
        yield f"dimensions={_braced(dimensions)}"
    for number, name in enumerate(("contracting", "contracting", "batch", "batch"), 1):
        if axes := fields.child(30).integers(number):
            yield f"{'lhs' if number % 2 else 'rhs'}_{name}_dims={_braced(axes)}"
    if window := fields.child(15).each(1):
        size, stride = ("x".join(str(axis.integer(at)) for axis in window) for at in (1, 2))
        yield f"window={{size={size} stride={stride}}}"
    for name, text in ("direction", fields.text(63)), ("kind", fields.text(11)):
        yield from [f"{name}={text}"] * bool(text)
    if own.target:
        yield f'custom_call_target="{own.target}"'
    if own.called:
        yield f"calls={', '.join(f'%{program.name_of(id)}' for id in own.called)}"


def printed(program: Program, own: Instruction) -> str:
    """One line."""
    try:
        listed = ", ".join(f"{at.result.text(True)} %{at.name}" for at in program.operands(own))
        listed = str(own.fields.integer(9)) if own.opcode == "parameter" else listed
        more = list(_attributes(program, own))
    except (WireError, KeyError):
        listed, more = "damaged", []
    return ", ".join([f"%{own.name} = {own.result.text(True)} {own.opcode}({listed})", *more])


def packed(protos: Iterable[tuple[str, bytes]]) -> str:
    """The `hlo` column, for some names and HloProtos."""
    return json.dumps(
        [(name, base64.b64encode(zlib.compress(own, 1)).decode()) for name, own in protos]
    )


def unpacked(column: str) -> Iterator[tuple[str, Program | None]]:
    """The modules in a value of that column. A damaged one is None."""
    try:
        for name, text in json.loads(column):
            proto = zlib.decompressobj().decompress(base64.b64decode(text), MAX_MESSAGE_BYTES)
            yield str(name), Program.decoded(proto)
    except (ValueError, TypeError, zlib.error, RecursionError):
        raise Error("the HLO that a dataset keeps is damaged") from None
