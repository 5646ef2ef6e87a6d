//! The one pass that checks a message, after which reading it cannot fail.

use crate::schema::{Kind, MessageType};
use crate::wire::{self, Fault, Flaw, MAX_DEPTH, Span, WireType};

/// Checks the structure, UTF-8 and depth of a message and of all that it holds.
pub fn validate(message: &MessageType, span: Span<'_>) -> Result<(), Fault> {
    validate_nested(message, span, 0)
}

#[inline]
fn validate_nested(message: &MessageType, span: Span<'_>, depth: u32) -> Result<(), Fault> {
    match &message.ordered {
        Some(ordered) => (ordered.validate)(span, depth),
        None => validate_fields(message, span, depth),
    }
}

/// The general loop, which takes fields in any order.
#[inline(never)]
pub(crate) fn validate_fields(
    message: &MessageType,
    span: Span<'_>,
    depth: u32,
) -> Result<(), Fault> {
    for raw in span.fields(depth) {
        let raw = raw?;
        if raw.wire_type != WireType::LengthDelimited {
            continue;
        }
        let Some(field) = message.field(raw.number, raw.wire_type) else {
            continue;
        };
        let bytes = raw.payload.bytes();
        let flaw = match field.kind {
            Kind::Message(_) if depth >= MAX_DEPTH => Flaw::TooDeep,
            Kind::Message(child) => {
                validate_nested(child, raw.payload, depth + 1)?;
                continue;
            }
            Kind::String if field.checks_utf8 && str::from_utf8(bytes).is_err() => Flaw::BadUtf8,
            kind if !is_whole_run(kind.wire_type(), bytes) => Flaw::BadPacking,
            _ => continue,
        };
        return Err(flaw.at(raw.tag_at));
    }
    Ok(())
}

fn is_whole_run(element: WireType, run: &[u8]) -> bool {
    match element {
        WireType::SixtyFourBit => run.len().is_multiple_of(8),
        WireType::ThirtyTwoBit => run.len().is_multiple_of(4),
        WireType::Varint => {
            let mut at = 0;
            while let Ok((_, next)) = wire::varint(run, at) {
                at = next;
            }
            at == run.len()
        }
        _ => true,
    }
}
