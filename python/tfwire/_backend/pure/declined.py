"""The fast paths for messages, which the pure back end does not have.

None leaves the work to `tfwire._messages`, which is already Python and gives the same results.
"""

from __future__ import annotations

from typing import Any


def canonical(message: Any) -> bytes | None:
    """The one encoding that all equal messages share."""
    return None


def equal(first: Any, second: Any) -> bool | None:
    """Whether two messages of one type have the same canonical encoding."""
    return None


def print_text(message: Any, as_one_line: bool) -> str | None:
    """The text format."""
    return None


def print_json(
    message: Any, indent: int | None, proto_names: bool, enum_numbers: bool
) -> str | None:
    """The JSON mapping, as `json.dumps` lays it out. `indent` is under 256."""
    return None


def parse_text(
    cls: Any, text: str, old_names: dict[str, int], skipped: set[str] | None
) -> bytes | None:
    """The wire bytes of a message of this class.

    `old_names` maps `Message.name` to a field's number. Unknown names are added to `skipped` in
    that form; with None there, text that has one is declined.
    """
    return None


parse_json = parse_text
