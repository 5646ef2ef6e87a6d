"""Lets `except google.protobuf.message.DecodeError` catch what builders raise."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any

from tfwire._errors import DecodeError
from tfwire._messages.readable import parse
from tfwire._schema.descriptors import Descriptor


@cache
def _also_googles(kind: Any) -> type[DecodeError]:
    try:
        theirs = import_module("google.protobuf.message").DecodeError
    except ImportError:
        return kind  # type: ignore[no-any-return]
    namespace = {"__module__": "tfwire", "__reduce__": lambda error: (_made, (kind, error.args))}
    return type(kind.__name__, (kind, theirs), namespace)


def _made(kind: Any, arguments: tuple[Any, ...]) -> DecodeError:
    return _also_googles(kind)(*arguments)


def parse_as_google(descriptor: Descriptor, data: Any) -> Any:
    """`parse`, whose error is also of Google's class where protobuf is installed."""
    try:
        return parse(descriptor, data)
    except DecodeError as error:
        raise _made(type(error), error.args) from None
