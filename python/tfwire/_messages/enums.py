"""Enums. Their values are plain integers, so a number without a name is kept."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from tfwire._schema.descriptors import EnumDescriptor


class Enum:
    """The names and numbers of an enum. Each value is also an attribute."""

    ValueType = int

    def __init__(self, descriptor: EnumDescriptor) -> None:
        self.DESCRIPTOR = descriptor
        vars(self).update(self.items())

    def Name(self, number: int) -> str:
        """The name of a number, or ValueError."""
        if not isinstance(number, int):
            raise TypeError(f"a value of {self.DESCRIPTOR.name} is an int, not {number!r}")
        if number not in self.DESCRIPTOR.values_by_number:
            raise ValueError(f"{self.DESCRIPTOR.name} has no name for {number}")
        return self.DESCRIPTOR.values_by_number[number].name

    def Value(self, name: str) -> int:
        """The number of a name, or ValueError."""
        if name not in self.DESCRIPTOR.values_by_name:
            raise ValueError(f"{self.DESCRIPTOR.name} has no value named {name!r}")
        return self.DESCRIPTOR.values_by_name[name].number

    def keys(self) -> list[str]:
        """The names."""
        return [value.name for value in self.DESCRIPTOR.values]

    def values(self) -> list[int]:
        """The numbers."""
        return [value.number for value in self.DESCRIPTOR.values]

    def items(self) -> list[tuple[str, int]]:
        """The names with their numbers."""
        return [(value.name, value.number) for value in self.DESCRIPTOR.values]

    def __repr__(self) -> str:
        return f"<enum {self.DESCRIPTOR.full_name}>"


def enum_members(descriptors: Iterable[EnumDescriptor]) -> dict[str, Any]:
    """What some enums add to the scope that declares them: themselves, and their values."""
    members: dict[str, Any] = {}
    for descriptor in descriptors:
        enum = members[descriptor.name] = Enum(descriptor)
        members.update(enum.items())
    return members
