"""The arguments that `read` and `scan` share."""

from __future__ import annotations

import operator
from typing import Any, Literal, get_args

from tfwire._schema.records import TRACE_MESSAGES
from tfwire._schema.wire import MAX_MESSAGE_BYTES
from tfwire._structs import NamedTuple

Format = Literal[
    "events", "tfrecord", "delimited", "binary", "text", "json", "chrome", "xspace", "trace_json"
]
OnDamage = Literal["raise", "skip"]
READ_FORMATS: tuple[Format, ...] = get_args(Format)
# Those that can be written too.
FORMATS: tuple[Format, ...] = ("events", "tfrecord", "delimited", "binary", "text", "json")


def one_of(name: str, value: Any, choices: Any) -> Any:
    """`value`, or a ValueError that lists the choices for the argument `name`."""
    if value not in choices:
        listed = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise ValueError(f"{name} is {value!r}; it can be {listed}")
    return value


def message_name(message: Any) -> str | None:
    """The name of a trace message that is given by its class, ours or Google's, or its name."""
    name = getattr(getattr(message, "DESCRIPTOR", None), "name", message)
    if isinstance(name, str):
        name = name.removeprefix("tensorflow.")
        name = {"step_stats": "StepStats", "run_metadata": "RunMetadata"}.get(name, name)
    checked: str | None = one_of("message", name, (None, *TRACE_MESSAGES))
    return checked


class Options(NamedTuple):
    """Checked arguments."""

    format: Format | None = None
    message: str | None = None
    skips_damage: bool = False
    max_record_bytes: int = MAX_MESSAGE_BYTES

    @classmethod
    def checked(
        cls,
        format: Format | None = None,
        message: Any = None,
        on_damage: OnDamage = "raise",
        max_record_bytes: int = MAX_MESSAGE_BYTES,
    ) -> Options:
        if operator.index(max_record_bytes) < 0:
            raise ValueError("max_record_bytes cannot be negative")
        return cls(
            one_of("format", format, (None, *READ_FORMATS)),
            message_name(message),
            one_of("on_damage", on_damage, get_args(OnDamage)) == "skip",
            min(max_record_bytes, MAX_MESSAGE_BYTES),
        )

    def over_limit(self, size: int | None = None) -> str:
        """Why a record is refused."""
        record = "a record" if size is None else f"a record of {size} bytes"
        is_highest = self.max_record_bytes == MAX_MESSAGE_BYTES
        note = "2 GiB, the most that a message can hold" if is_highest else self.max_record_bytes
        return f"{record} is larger than max_record_bytes ({note})"
