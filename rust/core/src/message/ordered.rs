//! The fast path for fields that come in ascending order, as every serializer writes them.
//!
//! A [`Layout`] lists a message's fields as straight-line code, so each has its own well-predicted
//! branch where a general loop has one jump table. A walk takes only fields that are whole, valid
//! and ASCII, and makes no call, so that it stays in registers. It leaves anything else, and every
//! error report, to the general loop.

use crate::message::schema::MessageType;
use crate::message::validate::{validate_field, validate_fields};
use crate::message::view::{Slot, index_fields};
use crate::message::wire::{self, Fault, MAX_DEPTH, Span};
use std::marker::PhantomData;
use wide::u8x16 as Block;

#[allow(non_camel_case_types, clippy::upper_case_acronyms)]
pub mod layouts {
    use super::{Layout, MessageType, Walk};
    use crate::message::schema::types;

    include!("generated/layouts.rs");
}

/// Bytes that must follow a message in its buffer for a walk to load words without checks.
const SLACK: usize = 16;
const HIGH_BITS: u64 = 0x8080_8080_8080_8080;

pub trait Layout {
    /// The number of its fields.
    const SLOTS: usize;
    /// How deep messages can nest below this one.
    const HEIGHT: u32;
    fn message_type() -> &'static MessageType;
    fn walk<const CHECKS: bool>(walk: &mut Walk<'_, CHECKS>);
}

/// The walks of one message type.
pub struct Ordered {
    pub validate: fn(Span<'_>, u32) -> Result<(), Fault>,
    pub index: fn(&Span<'_>, &mut [Slot]),
}

impl Ordered {
    pub const fn of<L: Layout>() -> Self {
        Self { validate: validate::<L>, index: index::<L> }
    }
}

/// Validity does not depend on order, so the walk begins again after each field that it leaves.
fn validate<L: Layout>(mut span: Span<'_>, depth: u32) -> Result<(), Fault> {
    if depth + L::HEIGHT > MAX_DEPTH {
        return validate_fields(L::message_type(), span, depth);
    }
    loop {
        span.start = reach::<L>(span);
        let Some(field) = span.fields(depth).next().transpose()? else { return Ok(()) };
        validate_field(L::message_type(), &field, depth)?;
        span.start = field.payload.end;
    }
}

#[inline(never)]
fn reach<L: Layout>(span: Span<'_>) -> usize {
    Walk::<true>::over::<L>(span, &mut [])
}

fn index<L: Layout>(span: &Span<'_>, slots: &mut [Slot]) {
    let Some(slots) = slots.get_mut(..L::SLOTS) else { return };
    slots.fill(Slot::default());
    let start = Walk::<false>::over::<L>(*span, slots);
    if start < span.end {
        index_fields(L::message_type(), span.part(start, span.end), slots);
    }
}

/// Validates a message that lies well above [`MAX_DEPTH`] and finds its fields, in one pass.
#[inline(always)]
pub(crate) fn check<L: Layout>(
    span: Span<'_>,
    depth: u32,
    slots: &mut [Slot],
) -> Result<(), Fault> {
    slots.fill(Slot::default());
    let rest = span.part(Walk::<true>::over::<L>(span, slots), span.end);
    if rest.start < rest.end {
        validate::<L>(rest, depth)?;
        index_fields(L::message_type(), rest, slots);
    }
    Ok(())
}

/// What is left of a message. With `CHECKS`, it looks into strings and nested messages.
///
/// Invariant: `at <= end`, and both lie in the buffer at `origin`, which has `SLACK` bytes after
/// `end`. In its methods, `TAG` holds a tag's one or two bytes, little-endian.
pub struct Walk<'a, const CHECKS: bool> {
    at: *const u8,
    end: *const u8,
    origin: *const u8,
    buffer: PhantomData<&'a [u8]>,
    /// Where fields are recorded. It is empty if they are not.
    slots: &'a mut [Slot],
}

const fn tag_bytes(tag: u16) -> usize {
    if tag < 0x80 { 1 } else { 2 }
}

impl<const CHECKS: bool> Walk<'_, CHECKS> {
    /// How far it came. It stops short of a message's end where that is too near the buffer's.
    #[inline(always)]
    fn over<L: Layout>(span: Span<'_>, slots: &mut [Slot]) -> usize {
        let last = span.buffer.len().checked_sub(SLACK).map(|last| last.min(span.end));
        let Some(end) = last.filter(|end| span.start <= *end) else { return span.start };
        let origin = span.buffer.as_ptr();
        let (at, end) = (origin.wrapping_add(span.start), origin.wrapping_add(end));
        let mut walk = Walk::<CHECKS> { at, end, origin, buffer: PhantomData, slots };
        L::walk(&mut walk);
        walk.at.addr() - origin.addr()
    }

    /// The `N` bytes that lie `skip` bytes ahead.
    #[inline(always)]
    fn peek<const N: usize>(&self, skip: usize) -> [u8; N] {
        // Every caller passes a constant, so this costs nothing.
        assert!(skip + N <= SLACK);
        // SAFETY: `SLACK` bytes follow `at` by the invariant, and arrays need no alignment.
        unsafe { *self.at.add(skip).cast() }
    }

    /// A match past `end` fails the callers' length checks.
    #[inline(always)]
    fn has_tag<const TAG: u16>(&self) -> bool {
        if TAG < 0x80 { self.peek(0) == [TAG as u8] } else { self.peek(0) == TAG.to_le_bytes() }
    }

    /// Records `count` fields from `at` on.
    #[inline(always)]
    fn record<const TAG: u16>(&mut self, slot: usize, at: *const u8, count: u32) {
        if let Some(slot) = self.slots.get_mut(slot) {
            *slot = Slot { at: (at.addr() + tag_bytes(TAG) - self.origin.addr()) as u32, count };
        }
    }

    #[inline(always)]
    fn take_varint<const TAG: u16>(&mut self, slot: usize, size: usize) {
        let next = self.at.wrapping_add(tag_bytes(TAG) + size);
        if next > self.end {
            return rarely();
        }
        self.record::<TAG>(slot, self.at, 1);
        self.at = next;
    }

    /// `USUAL` is the size that such a number most often has, or 0 if it varies. A branch on that
    /// lets the next field be read before this one's bytes have been looked at.
    #[inline(always)]
    pub fn varint<const TAG: u16, const USUAL: usize>(&mut self, slot: usize) {
        if !self.has_tag::<TAG>() {
            return;
        }
        let tag = tag_bytes(TAG);
        let word = u64::from_le_bytes(self.peek(tag));
        let (stops, [ninth, tenth]) = (!word & HIGH_BITS, self.peek(tag + 8));
        let is_usual = match USUAL {
            1 => word & 0x80 == 0,
            8 => stops == 0x80 << 56,
            9 => stops == 0 && ninth < 0x80,
            _ => false,
        };
        if is_usual {
            return self.take_varint::<TAG>(slot, USUAL);
        }
        if USUAL != 0 {
            rarely();
        }
        if stops != 0 {
            return self.take_varint::<TAG>(slot, stops.trailing_zeros() as usize / 8 + 1);
        }
        rarely();
        if ninth & tenth < 0x80 {
            self.take_varint::<TAG>(slot, 9 + usize::from(ninth >> 7));
        }
    }

    /// The payload of a length-delimited field that is next, whole and under 16 KiB. Where that
    /// `VARIES` between under and over 128 bytes, the size of its length is not branched on.
    #[inline(always)]
    fn payload<const TAG: u16>(&self, varies: bool) -> Option<(*const u8, *const u8)> {
        self.has_tag::<TAG>().then_some(())?;
        let tag = tag_bytes(TAG);
        let [low, high] = self.peek(tag).map(usize::from);
        let (mut start, mut length) = (self.at.wrapping_add(tag + 1), low);
        if varies || low >= 0x80 {
            if !varies {
                rarely();
            }
            if low & high >= 0x80 {
                rarely();
                return None;
            }
            (start, length) = (start.wrapping_add(low >> 7), low & 0x7f | (high * (low & 0x80)));
        }
        let end = start.wrapping_add(length);
        if end > self.end {
            rarely();
            return None;
        }
        Some((start, end))
    }

    #[inline(always)]
    pub fn string<const TAG: u16, const VARIES: bool>(&mut self, slot: usize) {
        let Some((start, end)) = self.payload::<TAG>(VARIES) else { return };
        // SAFETY: the payload ends by `self.end`, and `SLACK` bytes follow that.
        if CHECKS && !unsafe { is_ascii(start, end.addr() - start.addr()) } {
            return rarely();
        }
        self.record::<TAG>(slot, self.at, 1);
        self.at = end;
    }

    #[inline(always)]
    pub fn message<const TAG: u16, const REPEATED: bool, L: Layout>(&mut self, slot: usize) {
        // Only a device's nodes make a long list.
        let (first, mut count, is_row) = (self.at, 0, L::SLOTS > 8);
        while let Some((at, end)) = self.payload::<TAG>(is_row) {
            if is_row {
                wire::prefetch(at);
            }
            let (origin, buffer) = (self.origin, PhantomData);
            let mut inner = Walk::<true> { at, end, origin, buffer, slots: &mut [] };
            if CHECKS {
                L::walk(&mut inner);
                if inner.at != end {
                    rarely();
                    break;
                }
            }
            (self.at, count) = (end, count + 1);
            if !REPEATED {
                break;
            }
        }
        if count > 0 {
            self.record::<TAG>(slot, first, count);
        }
    }
}

/// Tells the compiler to put the code that calls this out of the way.
#[cold]
#[inline(always)]
fn rarely() {}

/// It takes 64 bytes a turn, with loads that overlap at the end, since every turn's branch is hard
/// to predict.
///
/// # Safety
/// `length + SLACK` bytes can be read at `text`.
#[inline(always)]
unsafe fn is_ascii(text: *const u8, length: usize) -> bool {
    static HIGH_THEN_NONE: [u128; 2] = [u128::from_ne_bytes([0x80; SLACK]), 0];
    // SAFETY: every `at` below is at most `length`.
    let load = |at: usize| unsafe { text.add(at).cast::<Block>().read_unaligned() };
    let Some(last) = length.checked_sub(SLACK) else {
        let mask = HIGH_THEN_NONE.as_ptr().cast::<Block>().wrapping_byte_add(SLACK - length);
        // SAFETY: the mask lies within the table.
        return (load(0) & unsafe { mask.read_unaligned() }).to_bitmask() == 0;
    };
    let (mut bits, mut at) = (load(last), 0);
    loop {
        let block = |index: usize| load(last.min(at + index * SLACK));
        bits |= load(at) | block(1) | block(2) | block(3);
        at += 4 * SLACK;
        if at >= last {
            return bits.to_bitmask() == 0;
        }
    }
}
