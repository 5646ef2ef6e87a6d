"""Decodes the fields of an HloProto that every instruction or buffer has."""

from __future__ import annotations

from tfwire._schema.fields import Fields
from tfwire._schema.profile import AssignmentRow, HloRow, InstructionRow
from tfwire._schema.wire import WireError, fields


def _attributes(whole: bytes) -> bytes:
    kept, at = [], 0
    for tag, _, end in fields(whole, 0, len(whole)):
        kept += [whole[at:end]] * (tag >> 3 not in (1, 7, 35, 36))
        at = end
    return b"".join(kept)


def _instruction(whole: bytes) -> InstructionRow:
    about = (own := Fields(whole, is_strict=True)).child(7)
    return (
        *(own.text(1), own.text(2), about.text(1), about.text(2), about.text(3)),
        *(about.integer(4, 32), about.integer(15, 32), about.text(12), own.integer(35)),
        *(tuple(own.integers(38)), own.text(28), tuple(own.integers(36)), own.blob(3)),
        _attributes(whole),
    )


def hlo_module(proto: bytes) -> HloRow | None:
    try:
        module = Fields(proto, is_strict=True).child(1)
        index, shardings = module.child(17), [each.integer(1, 32) for each in module.each(14)]
        places = [(at.integer(1, 32), at.integer(3, 32), at.integer(2, 32)) for at in index.each(3)]
        frames = [(each.integer(1, 32), each.integer(2, 32)) for each in index.each(4)]
        return (
            {
                own.integer(5): (own.text(1), own.integer(6), [*map(_instruction, own.blobs(2))])
                for own in module.each(3)
            },
            {entry.integer(1): entry.child(2).integers(1) for entry in module.child(7).each(1)},
            (index.texts(1), places, frames, index.texts(2)),
            (module.blob(4), module.integer(6), shardings, module.blobs(22)),
        )
    except WireError:
        return None


def hlo_assignment(proto: bytes, least_bytes: int) -> AssignmentRow | None:
    try:
        found = Fields(proto, is_strict=True).child(3)
        buffers = [
            (own.integer(1), own.integer(2), own.child(3).integer(4), own.child(3).integers(3))
            for own in found.each(1)
        ]
        if least_bytes and not any(size >= least_bytes for _, size, _, _ in buffers):
            return None
        allocations = [
            (
                *(own.integer(2), own.integer(8)),
                [bool(own.integer(number)) for number in (3, 5, 7, 12)],
                [member.integer(1) for member in own.each(9)],
            )
            for own in found.each(3)
        ]
        traces = [
            [(event.integer(1), event.integer(2), event.integer(5)) for event in trace.each(1)]
            for trace in found.each(4)
        ]
        return buffers, allocations, traces
    except WireError:
        return None
