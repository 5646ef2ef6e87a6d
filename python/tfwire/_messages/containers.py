"""The read-only lists and maps of messages."""

from __future__ import annotations

# `os` has loaded these already, whereas `collections.abc` would be a fifth of tfwire's import.
from _collections_abc import Mapping, Sequence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, NoReturn

IMMUTABLE = "messages are immutable: edit message.to_builder(), then call build() on it"
# A longer repeated field is no tuple, whose values would take up to 40 bytes each.
MOST_SCALARS = 1 << 20


class ListLike:
    """Compares and prints as a list does."""

    __slots__ = ()

    def __eq__(self: Any, other: object) -> bool:
        if not isinstance(other, (list, tuple, ListLike)):
            return NotImplemented
        return list(self) == list(other)  # type: ignore[arg-type]

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self: Any) -> str:
        return repr(list(self))

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return list, (list(self),)


class FrozenList(ListLike):
    """A repeated field of an immutable message."""

    __slots__ = ()

    index = Sequence.index
    count = Sequence.count

    def __hash__(self: Any) -> int:
        return hash(tuple(iter(self)))

    def __getattr__(self, name: str) -> NoReturn:
        is_edit = name == "add" or (hasattr(list, name) and not name.startswith("_"))
        raise AttributeError(
            IMMUTABLE if is_edit else f"a repeated field has no attribute {name!r}"
        )


class RepeatedScalars(FrozenList, tuple):  # type: ignore[type-arg, misc]
    """A repeated field of numbers, strings or bytes."""

    __slots__ = ()


Sequence.register(FrozenList)


class MapLike(Mapping):  # type: ignore[type-arg]
    """A map in which, as in Google's runtime, only indexing gives a missing key a value."""

    __slots__ = ("_items",)
    _items: dict[Any, Any]

    def __contains__(self, key: object) -> bool:
        return key in self._items

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def get(self, key: Any, default: Any = None) -> Any:
        """The value of a key that is there, else `default`."""
        return self[key] if key in self._items else default

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class FrozenMap(MapLike):
    """A map field of an immutable message. A missing key reads as the default value."""

    __slots__ = ("_entry_class",)

    def __init__(self, entry_class: Any, entries: Any) -> None:
        self._entry_class = entry_class
        self._items = {entry.key: entry.value for entry in entries}

    def __getitem__(self, key: Any) -> Any:
        return self._items[key] if key in self._items else self._entry_class().value

    def items(self) -> Any:
        """The keys with their values."""
        return self._items.items()

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise TypeError(IMMUTABLE)
