//! The one pass that checks a message, after which reading it cannot fail.

use crate::message::schema::{Kind, MessageType};
use crate::message::wire::{self, Fault, Flaw, MAX_DEPTH, RawField, Span, WireType};
use crate::parallel;

/// A message is shared among threads in pieces of about this size, if it has a few of them.
const PIECE_BYTES: usize = 1 << 20;
const FEWEST_PIECES: usize = 4;

/// Some whole fields of a message at a depth.
type Piece<'a> = (&'a MessageType, Span<'a>, u32);

/// Checks the structure, UTF-8 and depth of a message and of all that it holds.
pub fn validate(message: &MessageType, span: Span<'_>) -> Result<(), Fault> {
    validate_nested(message, span, 0)
}

/// As [`validate`], on up to `threads` threads.
pub fn validate_on(threads: usize, message: &MessageType, span: Span<'_>) -> Result<(), Fault> {
    let mut pieces = Vec::new();
    let is_shared = threads > 1 && span.bytes().len() >= FEWEST_PIECES * PIECE_BYTES;
    if is_shared && cut((message, span, 0), &mut pieces).is_ok() && are_valid(threads, pieces) {
        return Ok(());
    }
    // Only a pass in order finds the first fault.
    validate(message, span)
}

/// As [`validate`], but for the messages of type `left` that lie in field 1, however deep.
pub(crate) fn validate_around(
    left: &MessageType,
    (message, span, depth): Piece<'_>,
) -> Result<(), Fault> {
    span.fields(depth).try_for_each(|raw| {
        let raw = raw?;
        match message.field(raw.number, raw.wire_type).map(|field| (field.number, field.kind)) {
            Some((1, Kind::Message(child))) if child.id == left.id => Ok(()),
            Some((1, Kind::Message(child))) => {
                validate_around(left, (child, raw.payload, depth + 1))
            }
            _ => validate_fields(message, span.part(raw.tag_at, raw.payload.end), depth),
        }
    })
}

fn cut<'a>((message, span, depth): Piece<'a>, pieces: &mut Vec<Piece<'a>>) -> Result<(), Fault> {
    let mut start = span.start;
    for raw in span.fields(depth) {
        let raw = raw?;
        raw.payload.prefetch();
        let is_large = raw.payload.end - raw.payload.start >= PIECE_BYTES && depth < MAX_DEPTH;
        if is_large
            && let Some(Kind::Message(child)) =
                message.field(raw.number, raw.wire_type).map(|f| f.kind)
        {
            pieces.push((message, span.part(start, raw.tag_at), depth));
            cut((child, raw.payload, depth + 1), pieces)?;
            start = raw.payload.end;
        } else if raw.payload.end - start >= PIECE_BYTES {
            pieces.push((message, span.part(start, raw.payload.end), depth));
            start = raw.payload.end;
        }
    }
    pieces.push((message, span.part(start, span.end), depth));
    Ok(())
}

fn are_valid(threads: usize, pieces: Vec<Piece<'_>>) -> bool {
    let check = |(message, span, depth)| validate_nested(message, span, depth).is_ok();
    !parallel::map(pieces, threads, check).contains(&false)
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
    span.fields(depth).try_for_each(|raw| validate_field(message, &raw?, depth))
}

#[inline]
pub(crate) fn validate_field(
    message: &MessageType,
    raw: &RawField<'_>,
    depth: u32,
) -> Result<(), Fault> {
    if raw.wire_type != WireType::LengthDelimited {
        return Ok(());
    }
    let Some(field) = message.field(raw.number, raw.wire_type) else { return Ok(()) };
    let bytes = raw.payload.bytes();
    let flaw = match field.kind {
        Kind::Message(_) if depth >= MAX_DEPTH => Flaw::TooDeep,
        Kind::Message(child) => return validate_nested(child, raw.payload, depth + 1),
        Kind::String if field.checks_utf8 && str::from_utf8(bytes).is_err() => Flaw::BadUtf8,
        kind if !is_whole_run(kind.wire_type(), bytes) => Flaw::BadPacking,
        _ => return Ok(()),
    };
    Err(flaw.at(raw.tag_at))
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
