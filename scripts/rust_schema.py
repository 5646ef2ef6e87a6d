"""Writes the schema as the Rust tables that drive the views."""

from __future__ import annotations

import json
import re
from itertools import takewhile
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto

# A view reports the fields on its wire as the bits of a `u64`.
_MOST_FIELDS = 64
# Field numbers below this have a tag of one or two bytes.
_ORDERED_NUMBERS = 2048
_NO_SLOT = 255
_VARINTS = {"Int32", "Uint32", "Int64", "Uint64", "Bool", "Enum"}


def short_name(descriptor: Any) -> str:
    return str(descriptor.full_name).removeprefix(f"{descriptor.file.package}.")


def is_map_entry(message: Any) -> bool:
    return bool(message and message.GetOptions().map_entry)


def _constant(message: Any) -> str:
    between_words = r"\.|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
    return re.sub(between_words, "_", short_name(message)).upper()


def _fields(message: Any) -> list[FieldDescriptor]:
    return sorted(message.fields, key=lambda field: field.number)


def _kind(field: Any) -> str:
    return str(FieldDescriptorProto.Type.Name(field.type)).removeprefix("TYPE_").title()


def _row_messages(messages: list[Any]) -> list[Any]:
    """The messages that make up a StepStats. None of them is recursive."""
    found = [message for message in messages if short_name(message) == "StepStats"]
    for message in found:
        for field in _fields(message):
            if field.message_type and field.message_type not in found:
                found.append(field.message_type)
    return found


def _field_entry(slot: int, field: Any, checks_utf8: bool) -> str:
    kind, message, oneof = _kind(field), field.containing_type, field.containing_oneof
    if field.message_type:
        kind += f"(&{_constant(field.message_type)})"
    elif field.enum_type:
        ordered = sorted(field.enum_type.values, key=lambda value: value.number)
        values = (f'("{value.name}", {value.number})' for value in ordered)
        kind += f"(&[{', '.join(values)}])"
    if field.is_repeated:
        label = "Map" if is_map_entry(field.message_type) else "Repeated"
    else:
        label = "Explicit" if field.has_presence or is_map_entry(message) else "Implicit"
    others = [other for other in (oneof.fields if oneof else ()) if other != field]
    rivals = sum(1 << _fields(message).index(other) for other in others)
    return (
        f'    Field {{ name: "{field.name}", json_name: "{field.json_name}", '
        f"number: {field.number}, slot: {slot}, kind: Kind::{kind}, label: Label::{label}, "
        f"rivals: {rivals}, checks_utf8: {json.dumps(checks_utf8)} }},\n"
    )


def rust_types(messages: list[Any], proto2_files: tuple[str, ...]) -> str:
    """One `static` for each message, a module of slot numbers for each, and the list of all."""
    rows, text = _row_messages(messages), ""
    for index, message in enumerate(messages):
        name, fields = _constant(message), _fields(message)
        assert len(fields) <= _MOST_FIELDS, f"{name} has too many fields"
        by_number = {field.number: slot for slot, field in enumerate(fields)}
        slots = [by_number.get(number, _NO_SLOT) for number in range(max(by_number, default=0) + 1)]
        checks_utf8 = message.file.name not in proto2_files
        entries = "".join(_field_entry(*each, checks_utf8) for each in enumerate(fields))
        ordered = f"Some(Ordered::of::<layouts::{name}>())" if message in rows else "None"
        names = "".join(f"pub const {f.name.upper()}: usize = {i}; " for i, f in enumerate(fields))
        text += (
            f'pub static {name}: MessageType = MessageType {{ name: "{short_name(message)}", '
            f"id: {index}, fields: &[\n{entries}], slots: &{slots}, ordered: {ordered} }};\n"
            f"pub mod {name.lower()} {{ {names}pub const SLOTS: usize = {len(fields)}; }}\n"
        )
    listed = ", ".join(f"&{_constant(message)}" for message in messages)
    return text + f"pub static ALL: [&MessageType; {len(messages)}] = [{listed}];\n"


def _usual_bytes(name: str) -> int:
    """The size of most numbers in such a field, or 0 where that takes more than a guess."""
    if name.endswith(("_micros", "_nanos")) and "_rel_" not in name:
        return 8 if name.endswith("_micros") else 9
    return 0 if name.endswith(("_nanos", "_bytes")) or name == "ptr" else 1


def _height(message: Any) -> int:
    return max((1 + _height(f.message_type) for f in message.fields if f.message_type), default=0)


def _visit(slot: int, field: Any) -> str:
    """The call that visits a field, or nothing to leave it and later ones to the general loop."""
    if field.containing_oneof or field.number >= _ORDERED_NUMBERS:
        return ""
    tag = field.number << 3 | (0 if _kind(field) in _VARINTS else 2)
    tag = tag if tag < 0x80 else tag & 0x7F | 0x80 | tag >> 7 << 8
    if field.message_type:
        arguments = f"{tag}, {json.dumps(field.is_repeated)}, {_constant(field.message_type)}"
        return f"walk.message::<{arguments}>({slot});"
    if field.is_repeated:
        return ""
    if _kind(field) in _VARINTS:
        return f"walk.varint::<{tag}, {_usual_bytes(field.name)}>({slot});"
    varies = json.dumps(field.name == "timeline_label")
    return f"walk.string::<{tag}, {varies}>({slot});" if _kind(field) == "String" else ""


def rust_layouts(messages: list[Any]) -> str:
    """One `Layout` for each message of a StepStats."""
    text = ""
    for message in _row_messages(messages):
        name = _constant(message)
        visits = takewhile(bool, (_visit(*each) for each in enumerate(_fields(message))))
        body = "".join(f"        {visit}\n" for visit in visits)
        text += f"""pub struct {name};
impl Layout for {name} {{
    const SLOTS: usize = {len(message.fields)};
    const HEIGHT: u32 = {_height(message)};
    #[inline(always)]
    fn message_type() -> &'static MessageType {{ &types::{name} }}
    #[inline(always)]
    fn walk<const CHECKS: bool>(walk: &mut Walk<'_, CHECKS>) {{
{body}    }}
}}
"""
    return text
