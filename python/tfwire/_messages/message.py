"""The base of the immutable messages. The back end adds an attribute for each field."""

from __future__ import annotations

from tfwire._backend import primitives
from tfwire._messages import encoding
from tfwire._messages.containers import IMMUTABLE
from tfwire._messages.readable import Readable, parse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn, Self

    from tfwire._messages.readable import Buffer
    from tfwire._schema.descriptors import FieldDescriptor

_EDITS = ("Clear", "ClearField", "CopyFrom", "DiscardUnknownFields", "MergeFrom", "SetInParent")


class _BuilderClass:
    """Makes a message's builder class when it is first asked for, which keeps the import quick."""

    def __get__(self, instance: object, owner: Any) -> Any:
        if not hasattr(owner, "DESCRIPTOR"):
            raise AttributeError("only a particular message class has a builder")
        from tfwire._messages.builder import builder_class

        return builder_class(owner.DESCRIPTOR)


class _EitherClass:
    """The type of a message or its builder."""

    def __get__(self, instance: object, owner: Any) -> Any:
        return owner | owner.Builder


class Message(Readable):
    """An immutable view of bytes that were validated once, so that reading it cannot fail.

    It keeps its whole record in memory; `copy.deepcopy` gives a copy that does not. `Builder` is
    the class for editing, and `OrBuilder` the type of either.
    """

    __slots__ = ()

    if not TYPE_CHECKING:
        Builder = _BuilderClass()
        OrBuilder = _EitherClass()

        def __setattr__(self, name: str, value: object = None) -> NoReturn:
            raise AttributeError(f"cannot change {name!r}: {IMMUTABLE}")

        __delattr__ = __setattr__

        def ParseFromString(self, data: object) -> NoReturn:
            """Refuses, and says what to use."""
            name = type(self).__qualname__
            advice = f"use {name}.FromString(data), or {name}.Builder().ParseFromString(data)"
            raise TypeError(f"messages are immutable: {advice}")

        MergeFromString = ParseFromString

        def _refuse_edit(self, *arguments: object) -> NoReturn:
            """Refuses, and says what to use."""
            raise TypeError(IMMUTABLE)

        locals().update(dict.fromkeys(_EDITS, _refuse_edit))

    def __new__(cls, /, **fields: Any) -> Self:
        if not fields:
            return cls.FromString(b"")
        message: Self = cls.Builder(**fields).build()  # type: ignore[attr-defined]
        return message

    @classmethod
    def FromString(cls, data: Buffer) -> Self:
        """Parses wire bytes, validating all of them. Raises DecodeError."""
        message: Self = parse(cls.DESCRIPTOR, data)
        return message

    @classmethod
    def default_instance(cls) -> Self:
        """The message with no field set."""
        return cls()

    @classmethod
    def _from_frozen(cls, message: Self) -> Self:
        return message

    def _frozen(self) -> Self:
        return self

    def _holds(self, field: FieldDescriptor) -> bool:
        return primitives.present(self) & field._bit != 0

    def _wire_fields(self) -> list[tuple[FieldDescriptor, Any]]:
        """As `ListFields`, but with the zeros that were written out."""
        bits, fields = primitives.present(self), self.DESCRIPTOR._ordered_fields
        return [(field, getattr(self, field.name)) for field in fields if bits & field._bit]

    def ListFields(self) -> list[tuple[FieldDescriptor, Any]]:
        """The fields that are set, with their values, by ascending number."""
        return [item for item in self._wire_fields() if encoding.is_set(*item)]

    def to_builder(self) -> Any:
        """A builder that starts as a copy of this message."""
        return self.Builder._from_frozen(self)  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash(encoding.canonical(self))

    def __copy__(self) -> Self:
        return self
