"""The names of messages' types, without their packages."""

from __future__ import annotations


def short_name(full_name: str) -> str:
    """A type's name without its package, whose parts are the ones in lower case."""
    name = full_name.partition(".")[2]
    return short_name(name) if name[:1].islower() else name


def type_name(value: object) -> str | None:
    """The name without the package of a message's type, whether it is ours or Google's."""
    name = getattr(getattr(value, "DESCRIPTOR", None), "full_name", None)
    return short_name(name) if name and not isinstance(value, type) else None
