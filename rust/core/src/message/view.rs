//! Reads fields straight from validated bytes.
//!
//! Nothing here fails or panics. On bytes that were not validated, the results mean nothing.

use crate::message::schema::{Field, Kind, MessageType};
use crate::message::wire::{self, Span, WireType};

/// Where one field of a message stands.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Slot {
    /// For a single scalar, the last value; for strings and messages in a list or to be merged,
    /// the first value; for a list of numbers, the first tag, which says whether it is packed.
    pub at: u32,
    /// How many occurrences count. Zero means absent.
    pub count: u32,
}

/// Finds each field of one level of a message. `slots` has one for each field.
#[inline]
pub fn index(message: &MessageType, span: &Span<'_>, slots: &mut [Slot]) {
    match &message.ordered {
        Some(ordered) => (ordered.index)(span, slots),
        None => {
            slots.fill(Slot::default());
            index_fields(message, *span, slots);
        }
    }
}

/// The general loop, which takes fields in any order.
#[inline(never)]
pub(crate) fn index_fields(message: &MessageType, span: Span<'_>, slots: &mut [Slot]) {
    for raw in span.fields(0).map_while(Result::ok) {
        let Some(field) = message.field(raw.number, raw.wire_type) else {
            continue;
        };
        if field.rivals != 0 {
            let rivals = slots.iter_mut().enumerate().filter(|(i, _)| field.rivals >> i & 1 == 1);
            rivals.for_each(|(_, rival)| *rival = Slot::default());
        }
        let Some(slot) = slots.get_mut(field.slot) else {
            continue;
        };
        if slot.count > 0 && (field.is_repeated() || matches!(field.kind, Kind::Message(_))) {
            slot.count += 1;
        } else {
            let at = if field.is_packable() { raw.tag_at } else { raw.value_at };
            *slot = Slot { at: at as u32, count: 1 };
        }
    }
}

/// The bits of the number at `at`, and the position after it.
#[inline(always)]
fn number_at(buffer: &[u8], at: usize, wire_type: WireType) -> Option<(u64, usize)> {
    match wire_type {
        WireType::SixtyFourBit => {
            Some((u64::from_le_bytes(*buffer.get(at..)?.first_chunk()?), at + 8))
        }
        WireType::ThirtyTwoBit => {
            Some((u32::from_le_bytes(*buffer.get(at..)?.first_chunk()?).into(), at + 4))
        }
        _ => wire::varint(buffer, at).ok(),
    }
}

impl Slot {
    /// The bits of a single number; zero if absent.
    #[inline(always)]
    pub fn number(self, span: Span<'_>, wire_type: WireType) -> u64 {
        match wire_type {
            _ if self.count == 0 => 0,
            WireType::Varint => wire::value(span.buffer, self.at as usize),
            _ => number_at(span.buffer, self.at as usize, wire_type).map_or(0, |(bits, _)| bits),
        }
    }

    /// The payload of a string, or of a message's first occurrence; empty if absent.
    #[inline(always)]
    pub fn payload(self, span: Span<'_>) -> Span<'_> {
        if self.count == 0 {
            return span.part(0, 0);
        }
        let (length, start) = wire::length(span.buffer, self.at as usize);
        span.part(start as usize, start as usize + length as usize)
    }

    /// Takes the first of the remaining occurrences of a length-delimited field.
    #[inline(always)]
    pub fn take_payload<'a>(&mut self, span: Span<'a>, number: u32) -> Option<Span<'a>> {
        let payload = self.payload(span);
        self.count = self.count.checked_sub(1)?;
        if self.count > 0 {
            let short_tag = (number < 16).then_some((number << 3 | 2) as u8);
            self.at = match span.buffer.get(payload.end) {
                Some(&tag) if Some(tag) == short_tag => payload.end + 1,
                _ => next_occurrence(span.part(payload.end, span.end), number),
            } as u32;
        }
        Some(payload)
    }

    /// Every occurrence of a length-delimited field.
    #[inline(always)]
    pub fn payloads<'a>(mut self, span: Span<'a>, number: u32) -> impl Iterator<Item = Span<'a>> {
        std::iter::from_fn(move || self.take_payload(span, number))
    }

    /// A single message that occurs more than once. Joining the parts merges them.
    #[cold]
    pub fn merged(self, span: Span<'_>, number: u32) -> Vec<u8> {
        let parts = self.payloads(span, number);
        parts.fold(Vec::new(), |mut joined, part| {
            joined.extend_from_slice(part.bytes());
            joined
        })
    }

    /// The size of what [`Self::merged`] gives.
    pub fn merged_size(self, span: Span<'_>, number: u32) -> usize {
        self.payloads(span, number).map(|part| part.bytes().len()).sum()
    }

    /// The bits of each number in a list, packed or not.
    pub fn numbers<'a>(self, span: Span<'a>, field: &Field) -> impl Iterator<Item = u64> + use<'a> {
        let (number, element) = (field.number, field.kind.wire_type());
        let rest = span.part(self.at as usize, span.end).fields(0).map_while(Result::ok);
        let runs = rest.filter(move |raw| {
            raw.number == number && [element, WireType::LengthDelimited].contains(&raw.wire_type)
        });
        runs.take(self.count as usize).flat_map(move |run| {
            let (run, mut at) = (run.payload.bytes(), 0);
            std::iter::from_fn(move || {
                let bits;
                (bits, at) = number_at(run, at, element)?;
                Some(bits)
            })
        })
    }
}

#[inline(never)]
fn next_occurrence(rest: Span<'_>, number: u32) -> usize {
    let mut fields = rest.fields(0).map_while(Result::ok);
    let found = fields.find(|f| f.number == number && f.wire_type == WireType::LengthDelimited);
    found.map_or(rest.end, |field| field.value_at)
}

/// One level of a validated message with `N` fields, read by slot number.
#[derive(Clone, Copy)]
pub struct View<'a, const N: usize> {
    message: &'static MessageType,
    span: Span<'a>,
    slots: [Slot; N],
}

impl<'a, const N: usize> View<'a, N> {
    /// Indexes the message in `span`.
    #[inline(always)]
    pub fn new(message: &'static MessageType, span: Span<'a>) -> Self {
        Self::with(message, span, Self::clone)
    }

    /// Calls `read` with such a view. Moving a fresh one would stall until its slots are written.
    #[inline(always)]
    pub fn with<T>(
        message: &'static MessageType,
        span: Span<'a>,
        read: impl FnOnce(&Self) -> T,
    ) -> T {
        let mut view = Self { message, span, slots: [Slot::default(); N] };
        index(message, &view.span, &mut view.slots);
        read(&view)
    }

    /// Turns this into a view of another message of its type, whose fields `find` indexes.
    #[inline(always)]
    pub(crate) fn refill<T>(&mut self, span: Span<'a>, find: impl FnOnce(&mut [Slot]) -> T) -> T {
        self.span = span;
        find(&mut self.slots)
    }

    /// Where a field stands.
    #[inline(always)]
    pub fn slot(&self, slot: usize) -> Slot {
        self.slots[slot]
    }

    /// A single varint. Cast it for the 32-bit and unsigned types.
    #[inline(always)]
    pub fn int(&self, slot: usize) -> i64 {
        self.slots[slot].number(self.span, WireType::Varint) as i64
    }

    /// Whether that is zero. The first byte of a long number nearly always tells.
    #[inline(always)]
    pub fn is_zero(&self, slot: usize) -> bool {
        let Slot { at, count } = self.slots[slot];
        let low = self.span.buffer.get(at as usize).map_or(0, |byte| byte & 0x7f);
        count == 0 || low == 0 && self.int(slot) == 0
    }

    /// A single string or bytes field.
    #[inline(always)]
    pub fn bytes(&self, slot: usize) -> &'a [u8] {
        self.slots[slot].payload(self.span).bytes()
    }

    /// The elements of a list of messages or strings.
    #[inline(always)]
    pub fn each(&self, slot: usize) -> impl Iterator<Item = Span<'a>> + use<'a, N> {
        self.slots[slot].payloads(self.span, self.message.fields[slot].number)
    }

    /// Calls `read` with a single sub-message, which is empty if it is absent.
    #[inline(always)]
    pub fn child<const M: usize, T>(&self, slot: usize, read: impl FnOnce(&View<'_, M>) -> T) -> T {
        let field = &self.message.fields[slot];
        let Kind::Message(child) = field.kind else {
            unreachable!("{} is not a message", field.name)
        };
        let slot = self.slots[slot];
        let merged;
        let span = if slot.count > 1 {
            merged = slot.merged(self.span, field.number);
            Span::new(&merged)
        } else {
            slot.payload(self.span)
        };
        View::with(child, span, read)
    }
}
