//! The fast path for fields that come in ascending order, as every serializer writes them.
//!
//! A [`Layout`] lists a message's fields as straight-line code, so each has its own well-predicted
//! branch where a general loop has one jump table. A walk takes only fields that are whole and
//! valid. It leaves anything else, and every error report, to the general loop that follows it.

use crate::message::schema::MessageType;
use crate::message::validate::validate_fields;
use crate::message::view::{Slot, index_fields};
use crate::message::wire::{Fault, MAX_DEPTH, Span};
use std::convert::Infallible;

#[allow(non_camel_case_types, clippy::upper_case_acronyms)]
pub mod layouts {
    use super::{Layout, MessageType, Visitor};
    use crate::message::schema::types;

    include!("generated/layouts.rs");
}

/// Bytes that must follow a message in its buffer for a walk to load words without checks.
const SLACK: usize = 16;
const HIGH_BITS: u64 = 0x8080_8080_8080_8080;

pub trait Layout {
    fn message_type() -> &'static MessageType;
    fn walk<V: Visitor>(visitor: &mut V) -> Result<(), V::Error>;
}

/// `TAG` holds a tag's one or two bytes, little-endian.
pub trait Visitor {
    type Error;
    fn varint<const TAG: u16, const LONG: bool>(&mut self, slot: usize);
    fn string<const TAG: u16>(&mut self, slot: usize);
    fn message<const TAG: u16, const REPEATED: bool, L: Layout>(
        &mut self,
        slot: usize,
    ) -> Result<(), Self::Error>;
}

/// The walks of one message type.
pub struct Ordered {
    pub validate: fn(Span<'_>, u32) -> Result<(), Fault>,
    pub index: fn(Span<'_>, &mut [Slot]),
}

impl Ordered {
    pub const fn of<L: Layout>() -> Self {
        Self { validate: validate::<L>, index: index::<L> }
    }
}

fn validate<L: Layout>(span: Span<'_>, depth: u32) -> Result<(), Fault> {
    match Cursor::new(span) {
        Some(cursor) => Validator { cursor, depth }.finish::<L>(span.end),
        None => validate_fields(L::message_type(), span, depth),
    }
}

fn index<L: Layout>(mut span: Span<'_>, slots: &mut [Slot]) {
    if let Some(cursor) = Cursor::new(span) {
        let mut indexer = Indexer { cursor, slots };
        let Ok(()) = L::walk(&mut indexer);
        span.start = indexer.cursor.0.start;
    }
    if span.start < span.end {
        index_fields(L::message_type(), span, slots);
    }
}

/// Validates a message and finds its fields, in one pass.
#[inline(always)]
pub(crate) fn check<L: Layout>(
    mut span: Span<'_>,
    depth: u32,
    slots: &mut [Slot],
) -> Result<(), Fault> {
    if let Some(cursor) = Cursor::new(span) {
        let mut checker = Checker { indexer: Indexer { cursor, slots }, depth };
        L::walk(&mut checker)?;
        span.start = checker.indexer.cursor.0.start;
    }
    if span.start < span.end {
        validate_fields(L::message_type(), span, depth)?;
        index_fields(L::message_type(), span, slots);
    }
    Ok(())
}

/// What is left of a message. Invariant: `start <= end` and `end + SLACK <= buffer.len()`.
#[derive(Clone, Copy)]
struct Cursor<'a>(Span<'a>);

/// Where a field's value begins, where its payload begins, and where both end.
struct Extent {
    value: usize,
    payload: usize,
    end: usize,
}

impl<'a> Cursor<'a> {
    /// It stops short of a message's end where that is too near the buffer's.
    #[inline(always)]
    fn new(span: Span<'a>) -> Option<Self> {
        let end = span.end.min(span.buffer.len().checked_sub(SLACK)?);
        (span.start <= end).then_some(Self(span.part(span.start, end)))
    }

    /// The `N` bytes that lie `skip` bytes ahead.
    #[inline(always)]
    fn peek<const N: usize>(&self, skip: usize) -> [u8; N] {
        // Every caller passes a constant, so this costs nothing.
        assert!(skip + N <= SLACK);
        // SAFETY: `start + SLACK <= buffer.len()` by the invariant, and arrays need no alignment.
        unsafe { *self.0.buffer.as_ptr().add(self.0.start + skip).cast() }
    }

    /// The size of the tag, if it is next. A match past `end` fails the callers' length checks.
    #[inline(always)]
    fn tag<const TAG: u16>(&self) -> Option<usize> {
        if TAG < 0x80 {
            (self.peek(0) == [TAG as u8]).then_some(1)
        } else {
            (self.peek(0) == TAG.to_le_bytes()).then_some(2)
        }
    }

    #[inline(always)]
    fn varint<const TAG: u16, const LONG: bool>(&self) -> Option<Extent> {
        let tag = self.tag::<TAG>()?;
        let stops = !u64::from_le_bytes(self.peek(tag)) & HIGH_BITS;
        let size = if !LONG && stops & 0x80 != 0 {
            1
        } else if stops != 0 {
            stops.trailing_zeros() as usize / 8 + 1
        } else {
            match self.peek(tag + 8) {
                [..0x80, _] => 9,
                [_, ..0x80] => 10,
                _ => return None,
            }
        };
        let value = self.0.start + tag;
        (value + size <= self.0.end).then_some(Extent { value, payload: value, end: value + size })
    }

    /// A length-delimited field of under 16 KiB.
    #[inline(always)]
    fn delimited<const TAG: u16>(&self) -> Option<Extent> {
        let tag = self.tag::<TAG>()?;
        let value = self.0.start + tag;
        let (payload, length) = match self.peek(tag) {
            [low @ ..0x80, _] => (value + 1, usize::from(low)),
            [low, high @ ..0x80] => (value + 2, usize::from(low & 0x7f) | usize::from(high) << 7),
            _ => return None,
        };
        let end = payload + length;
        (end <= self.0.end).then_some(Extent { value, payload, end })
    }

    /// Whether the payload of a field that this cursor found is UTF-8.
    #[inline(always)]
    fn is_text(&self, field: &Extent) -> bool {
        let length = field.end - field.payload;
        // SAFETY: `payload <= field.end <= end`, and the invariant puts `SLACK` bytes after `end`.
        let padded = unsafe { self.0.buffer.get_unchecked(field.payload..field.end + SLACK) };
        let word = |at: usize| padded[at..].first_chunk().map_or(0, |w| u128::from_le_bytes(*w));
        let bits = if length < 16 {
            word(0) & ((1 << (8 * length)) - 1)
        } else {
            let (words, _) = padded[..length].as_chunks();
            words.iter().fold(word(length - 16), |bits, w| bits | u128::from_le_bytes(*w))
        };
        (bits as u64 | (bits >> 64) as u64) & HIGH_BITS == 0
            || str::from_utf8(&padded[..length]).is_ok()
    }
}

struct Validator<'a> {
    cursor: Cursor<'a>,
    depth: u32,
}

impl Validator<'_> {
    #[inline(always)]
    fn finish<L: Layout>(mut self, end: usize) -> Result<(), Fault> {
        L::walk(&mut self)?;
        let rest = self.cursor.0.part(self.cursor.0.start, end);
        if rest.start == rest.end {
            return Ok(());
        }
        validate_fields(L::message_type(), rest, self.depth)
    }
}

impl Visitor for Validator<'_> {
    type Error = Fault;

    #[inline(always)]
    fn varint<const TAG: u16, const LONG: bool>(&mut self, _: usize) {
        if let Some(field) = self.cursor.varint::<TAG, LONG>() {
            self.cursor.0.start = field.end;
        }
    }

    #[inline(always)]
    fn string<const TAG: u16>(&mut self, _: usize) {
        if let Some(field) = self.cursor.delimited::<TAG>()
            && self.cursor.is_text(&field)
        {
            self.cursor.0.start = field.end;
        }
    }

    #[inline(always)]
    fn message<const TAG: u16, const REPEATED: bool, L: Layout>(
        &mut self,
        _: usize,
    ) -> Result<(), Fault> {
        while let Some(field) = self.cursor.delimited::<TAG>()
            && self.depth < MAX_DEPTH
        {
            if REPEATED && self.cursor.0.end - self.cursor.0.start > 4096 {
                self.cursor.0.prefetch();
            }
            let cursor = Cursor(self.cursor.0.part(field.payload, field.end));
            Validator { cursor, depth: self.depth + 1 }.finish::<L>(field.end)?;
            self.cursor.0.start = field.end;
            if !REPEATED {
                break;
            }
        }
        Ok(())
    }
}

struct Indexer<'a, 's> {
    cursor: Cursor<'a>,
    slots: &'s mut [Slot],
}

impl Indexer<'_, '_> {
    #[inline(always)]
    fn record(&mut self, slot: usize, field: Option<Extent>) -> bool {
        if let (Some(field), Some(slot)) = (&field, self.slots.get_mut(slot)) {
            *slot = Slot { at: field.value as u32, count: 1 };
            self.cursor.0.start = field.end;
        }
        field.is_some()
    }
}

impl Visitor for Indexer<'_, '_> {
    type Error = Infallible;

    #[inline(always)]
    fn varint<const TAG: u16, const LONG: bool>(&mut self, slot: usize) {
        self.record(slot, self.cursor.varint::<TAG, LONG>());
    }

    #[inline(always)]
    fn string<const TAG: u16>(&mut self, slot: usize) {
        self.record(slot, self.cursor.delimited::<TAG>());
    }

    #[inline(always)]
    fn message<const TAG: u16, const REPEATED: bool, L: Layout>(
        &mut self,
        slot: usize,
    ) -> Result<(), Infallible> {
        if self.record(slot, self.cursor.delimited::<TAG>())
            && REPEATED
            && let Some(slot) = self.slots.get_mut(slot)
        {
            while let Some(field) = self.cursor.delimited::<TAG>() {
                slot.count += 1;
                self.cursor.0.start = field.end;
            }
        }
        Ok(())
    }
}

struct Checker<'a, 's> {
    indexer: Indexer<'a, 's>,
    depth: u32,
}

impl Visitor for Checker<'_, '_> {
    type Error = Fault;

    #[inline(always)]
    fn varint<const TAG: u16, const LONG: bool>(&mut self, slot: usize) {
        self.indexer.varint::<TAG, LONG>(slot);
    }

    #[inline(always)]
    fn string<const TAG: u16>(&mut self, slot: usize) {
        let cursor = self.indexer.cursor;
        self.indexer.record(slot, cursor.delimited::<TAG>().filter(|field| cursor.is_text(field)));
    }

    #[inline(always)]
    fn message<const TAG: u16, const REPEATED: bool, L: Layout>(
        &mut self,
        slot: usize,
    ) -> Result<(), Fault> {
        let Indexer { cursor, slots } = &mut self.indexer;
        while let Some(field) = cursor.delimited::<TAG>()
            && self.depth < MAX_DEPTH
            && let Some(slot) = slots.get_mut(slot)
        {
            let inner = Cursor(cursor.0.part(field.payload, field.end));
            Validator { cursor: inner, depth: self.depth + 1 }.finish::<L>(field.end)?;
            slot.at = if slot.count == 0 { field.value as u32 } else { slot.at };
            (slot.count, cursor.0.start) = (slot.count + 1, field.end);
            if !REPEATED {
                break;
            }
        }
        Ok(())
    }
}
