"""Makes the message classes and the enums. `classes.pyi` declares them for type checkers."""

from __future__ import annotations

from types import SimpleNamespace

from tfwire._backend import primitives
from tfwire._errors import invalid
from tfwire._messages import containers
from tfwire._messages.enums import enum_members
from tfwire._messages.message import Message
from tfwire._schema.descriptors import ENUMS, MESSAGES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _long_scalars(cls: Any, number: int, data: bytes, start: int, end: int) -> object:
    from tfwire._messages.long_lists import LongScalars

    return LongScalars(cls.DESCRIPTOR.fields_by_number[number], data, start, end)


def _make() -> dict[str, object]:
    hooks = SimpleNamespace(
        message_base=Message,
        sequence_base=containers.FrozenList,
        scalars=containers.RepeatedScalars,
        most_scalars=containers.MOST_SCALARS,
        long_scalars=_long_scalars,
        mapping=containers.FrozenMap,
        invalid=invalid,
    )
    top_level = enum_members(enum for enum in ENUMS.values() if not enum.containing_type)
    # A message comes before those that it declares, since they are sorted by name.
    for message, cls in zip(MESSAGES.values(), primitives.make_classes(hooks), strict=True):
        message._message_class = cls
        cls.DESCRIPTOR = message
        cls.__qualname__ = message._path
        cls.__doc__ = f"TensorFlow's {message._path}, immutable. See `tfwire.Message`."
        for name, member in enum_members(message.enum_types).items():
            setattr(cls, name, member)
        if message.containing_type:
            setattr(message.containing_type._message_class, message.name, cls)
        else:
            top_level[message.name] = cls
    return top_level


_top_level = _make()
globals().update(_top_level)
__all__ = list(_top_level)
