"""Shows a result in a few lines at a prompt, and as short tables in a notebook."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from html import escape
from typing import Any

from tfwire import _display
from tfwire._schema.rows import LONGEST_NS
from tfwire._structs import values_of

_TABLE_ROWS, _CELL_LENGTH = 10, 300
_PRINTED_ITEMS, _PRINTED_LENGTH = 2, 240
# The lists that are in time order, and the times that make an item worth showing.
_WEIGHTS = {"path": ("running_ns", "waiting_ns")}


def _values(result: Any) -> dict[str, Any]:
    values = values_of(result)
    return {"notes": None} | values if values.get("notes") else values


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def _printed(value: object) -> str:
    if not isinstance(value, list):
        return _cut(repr(value), _PRINTED_LENGTH)
    items = [_printed(item) for item in value[:_PRINTED_ITEMS]]
    hidden = len(value) - len(items)
    return f"[{', '.join(items + [f'... {hidden:,} more'] * bool(hidden))}]"


def _text(name: str, value: Any) -> str:
    """A field's name gives its unit."""
    if value is None:
        return "-"
    if is_dataclass(value) or isinstance(value, dict):
        parts = value if isinstance(value, dict) else _values(value)
        is_unit = name.endswith("_ns")
        return ", ".join(f"{key} {_text(name if is_unit else key, v)}" for key, v in parts.items())
    if isinstance(value, list):
        return ", ".join(map(_brief, value[:_TABLE_ROWS]))
    # A larger number is a moment since the epoch.
    if name.endswith("_ns") and value <= LONGEST_NS:
        return _display.duration(value)
    if name.endswith("bytes"):
        return _display.size(value)
    if name.endswith("share"):
        return _display.percent(value)
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _brief(item: Any) -> str:
    """An item of a list within a table: its name, and its first time or size."""
    values = _values(item) if is_dataclass(item) else {"name": item}
    amounts = [_text(key, v) for key, v in values.items() if key.endswith(("_ns", "bytes"))]
    return " ".join([str(values.get("name")), *amounts[:1]])


def _cell(name: str, value: Any) -> str:
    text = escape(_display.inert(_cut(_text(name, value), _CELL_LENGTH)))
    is_number = isinstance(value, (int, float))
    return f'<td style="text-align:{"right" if is_number else "left"}">{text}</td>'


def _table(name: str, items: Sequence[Any]) -> Iterator[str]:
    order, which = list(range(min(len(items), _TABLE_ROWS))), "first"
    if name in _WEIGHTS:
        weights = [-sum(getattr(item, time) for time in _WEIGHTS[name]) for item in items]
        order = sorted(sorted(range(len(items)), key=weights.__getitem__)[:_TABLE_ROWS])
        which = "longest"
    rows = [_values(items[at]) for at in order]
    columns = [key for key in rows[0] if any(row[key] not in (None, "", []) for row in rows)]
    part = f": the {which} {len(rows)} of {len(items):,}" * (len(rows) < len(items))
    yield f"<p><b>{name}</b>{part}</p><table><thead><tr><th></th>"
    yield from (f"<th>{key}</th>" for key in columns)
    yield "</tr></thead><tbody>"
    for at, row in zip(order, rows, strict=True):
        yield f"<tr><th>{at}</th>{''.join(_cell(key, row[key]) for key in columns)}</tr>"
    yield "</tbody></table>"


def at_a_prompt(result: object) -> str:
    """Its `repr`, with long lists cut short."""
    values = ", ".join(f"{name}={_printed(value)}" for name, value in _values(result).items())
    return f"{type(result).__name__}({values})"


def as_html(result: object) -> str:
    """What a notebook shows."""
    values = _values(result)
    lists = {name: value for name, value in values.items() if isinstance(value, list)}
    # Jupyter would take the text between two dollar signs for mathematics.
    parts = ['<div class="tex2jax_ignore mathjax_ignore">']
    for name in ("notes", "findings"):
        parts += _table(name, items) if (items := lists.pop(name, None)) else ()
    parts.append(f"<p><b>{type(result).__name__}</b></p><table><tbody>")
    values = {"headline": None} | values
    for name, value in values.items():
        if not isinstance(value, list) and value not in (None, ""):
            parts.append(f"<tr><th>{name}</th>{_cell(name, value)}</tr>")
    parts.append("</tbody></table>")
    for name, items in lists.items():
        parts += _table(name, items) if items else ()
    return "".join(parts) + "</div>"
