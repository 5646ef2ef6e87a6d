"""Dataclasses and named tuples that cost little to declare.

Importing `dataclasses` and compiling each class's methods took a quarter of a short command's time.
"""

from __future__ import annotations

from collections import namedtuple
from typing import TYPE_CHECKING, Any, Self, dataclass_transform

if TYPE_CHECKING:
    from typing import NamedTuple as NamedTuple
else:

    class _Named(type):
        """`typing.NamedTuple` would also compile every annotation."""

        def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> type:
            if not bases:
                return super().__new__(cls, name, bases, body)
            fields = body["__annotations__"]
            made = namedtuple(name, fields, defaults=[body.pop(f) for f in fields if f in body])
            for key, value in body.items():
                setattr(made, key, value)
            return made

    class NamedTuple(metaclass=_Named):
        pass


_set = object.__setattr__


class _Fields:
    """Stands in for what `dataclasses` looks for, until that is first asked for."""

    def __get__(self, instance: object, owner: type) -> object:
        from dataclasses import dataclass

        return vars(dataclass(init=False, repr=False, eq=False)(owner))["__dataclass_fields__"]


class _Annotated:
    """A subclass's annotations are its fields. Their defaults are shared, so must not change."""

    if not TYPE_CHECKING:

        def __init_subclass__(cls) -> None:
            if fields := tuple(cls.__annotations__):
                cls.__match_args__, cls.__dataclass_fields__ = fields, _Fields()

        def __init__(self, *values: Any, **named: Any) -> None:
            # Filling `vars(self)` would give each a dict, of three times the size.
            for name, value in (*zip(self.__match_args__, values, strict=False), *named.items()):
                _set(self, name, value)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and values_of(other) == values_of(self)

    def __repr__(self) -> str:
        values = (f"{name}={value!r}" for name, value in values_of(self).items())
        return f"{type(self).__name__}({', '.join(values)})"

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**values_of(self) | changes)


@dataclass_transform()
class Struct(_Annotated):
    """One that can be changed."""


@dataclass_transform(frozen_default=True)
class Frozen(_Annotated):
    """One that cannot be changed."""

    def __hash__(self) -> int:
        return hash(tuple(values_of(self).values()))

    def __setattr__(self, name: str, value: object = None) -> None:
        from dataclasses import FrozenInstanceError

        raise FrozenInstanceError(f"cannot change the field {name!r}")

    __delattr__ = __setattr__


def values_of(struct: Any) -> dict[str, Any]:
    """The fields of any dataclass, in their order."""
    return {name: getattr(struct, name) for name in struct.__match_args__}
