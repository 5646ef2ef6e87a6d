"""The editable lists and maps of builders.

Sub-messages are held as immutable messages, and each becomes a builder only when it is read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, MutableSequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from tfwire._messages.checks import checked
from tfwire._messages.containers import ListLike, MapLike
from tfwire._messages.readable import as_message
from tfwire._schema.descriptors import FieldDescriptor

if TYPE_CHECKING:
    from tfwire._messages.builder import Place

_K = TypeVar("_K")
_V = TypeVar("_V")


def stored(field: FieldDescriptor, value: Any) -> Any:
    """A checked copy of one value. A message may be given as a dict of its fields."""
    if not field.message_type:
        return checked(field, value)
    if isinstance(value, Mapping):
        return field.message_type._message_class(**value)
    return as_message(field.message_type, value)


class _List(ListLike, MutableSequence[_V]):
    __slots__ = ("_field", "_items", "_place")

    def __init__(self, place: Place, items: Any) -> None:
        # The message's own immutable list serves for as long as it can.
        self._place, self._field, self._items = place, place.field, items

    def _own_items(self) -> list[Any]:
        if type(self._items) is not list:
            self._items = list(self._items)
        items: list[Any] = self._items
        return items

    def _edited(self) -> list[Any]:
        self._place.touch()
        return self._own_items()

    def _stored(self, values: Iterable[Any]) -> list[Any]:
        return [stored(self._field, value) for value in values]

    def _item(self, index: int) -> Any:
        return self._items[index]

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, index: int) -> _V: ...
    @overload
    def __getitem__(self, index: slice) -> list[_V]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self._item(each) for each in range(len(self))[index]]
        return self._item(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        new = self._stored(value) if isinstance(index, slice) else stored(self._field, value)
        self._edited()[index] = new

    def __delitem__(self, index: int | slice) -> None:
        del self._edited()[index]

    def insert(self, index: int, value: Any) -> None:
        """Inserts a copy of a value."""
        value = stored(self._field, value)
        self._edited().insert(index, value)

    def append(self, value: Any) -> None:
        """Appends a copy of a value."""
        self.insert(len(self), value)

    def extend(self, values: Iterable[Any]) -> None:
        """Appends copies of all the values, or of none if one is refused."""
        values = self._stored(values)
        self._edited().extend(values)

    MergeFrom = extend

    def sort(self, *, key: Callable[[_V], Any] | None = None, reverse: bool = False) -> None:
        """Sorts in place."""
        items: list[Any] = self[:]
        self._edited()[:] = sorted(items, key=key, reverse=reverse)

    def reverse(self) -> None:
        """Reverses in place."""
        self._edited().reverse()

    def clear(self) -> None:
        """Removes all the values."""
        self._edited().clear()


class ScalarList(_List[_V]):
    """A builder's repeated field of numbers, strings or bytes."""

    __slots__ = ()


class MessageList(_List[_V]):
    """A builder's repeated field of messages. Its elements are builders."""

    __slots__ = ()

    def _item(self, index: int) -> Any:
        items = self._own_items()
        item = items[index] = self._place.adopt(items[index])
        return item

    def __iter__(self) -> Iterator[_V]:
        return self._place.adopt_each(self._own_items())

    def add(self, **fields: Any) -> _V:
        """Appends a new element with these fields, and gives its builder."""
        self.append(fields)
        return self[-1]


class MutableMap(MapLike, MutableMapping[_K, _V], Generic[_K, _V]):
    """A builder's map. As in Google's runtime, indexing with a missing key adds it."""

    __slots__ = ("_field", "_keys", "_place", "_values")

    def __init__(self, place: Place, items: Mapping[Any, Any]) -> None:
        self._place, self._field, self._items = place, place.field, dict(items)
        self._keys, self._values = place.field._entry_fields()

    def _put(self, key: Any, value: Any) -> None:
        key, value = checked(self._keys, key), stored(self._values, value)
        self._place.touch()
        self._items[key] = value

    def __contains__(self, key: object) -> bool:
        return checked(self._keys, key) in self._items

    def __getitem__(self, key: _K) -> _V:
        key = checked(self._keys, key)
        if key not in self._items:
            self._put(key, {} if self._values.message_type else self._values._zero)
        if self._values.message_type:
            self._items[key] = self._place.adopt(self._items[key])
        value: _V = self._items[key]
        return value

    get_or_create = __getitem__

    def __setitem__(self, key: _K, value: _V) -> None:
        if self._values.message_type:
            raise ValueError(
                "a message cannot be assigned to a map: use map[key].CopyFrom(message)"
            )
        self._put(key, value)

    def __delitem__(self, key: _K) -> None:
        self._place.touch()
        del self._items[checked(self._keys, key)]

    def pop(self, key: _K, *default: Any) -> Any:
        """Removes a key and gives its value; for a missing key, the default or KeyError."""
        return super().pop(key) if key in self else dict[_K, _V]().pop(key, *default)

    def setdefault(self, key: _K, default: Any = None) -> Any:
        """The value of a key, which is set to `default` first if it is missing."""
        if key not in self:
            self[key] = default
        return self[key]

    def clear(self) -> None:
        """Removes all the entries."""
        self._place.touch()
        self._items.clear()

    def MergeFrom(self, other: Mapping[Any, Any]) -> None:
        """Copies the entries of another map, replacing those with the same keys."""
        for key, value in list(other.items()):
            self._put(key, value)

    def GetEntryClass(self) -> Any:
        """The builder class of the map's entries."""
        return self._keys.containing_type._message_class.Builder
