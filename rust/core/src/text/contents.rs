//! What a validated message holds, once later values have replaced or joined earlier ones.

use super::buffer::{Buffer, Fallible};
use crate::message::schema::{Field, Kind, Label, MessageType, types};
use crate::message::view::{self, Slot};
use crate::message::wire::Span;
use std::cmp::Ordering;

/// One value of a field.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// The bits, as Google's runtimes would write them.
    Number(u64),
    Bytes(&'a [u8]),
    Message(&'static MessageType, Span<'a>),
}

/// One field of one message.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub field: &'static Field,
    pub slot: Slot,
    /// The whole message.
    pub span: Span<'a>,
}

/// Whether a message is the key and value of some map.
pub fn is_map_entry(message: &MessageType) -> bool {
    let maps = types::ALL.iter().flat_map(|each| each.fields).filter(|f| f.label == Label::Map);
    message.name.ends_with("Entry")
        && maps.into_iter().any(|map| matches!(map.kind, Kind::Message(e) if e.id == message.id))
}

/// Calls `read` with the index of a message.
#[inline(always)]
pub fn with_slots<T>(message: &MessageType, span: Span<'_>, read: impl FnOnce(&[Slot]) -> T) -> T {
    // Most messages are small, and clearing room for the largest would be much of their cost.
    let (mut few, mut many);
    let slots = if message.fields.len() <= 8 {
        few = [Slot::default(); 8];
        &mut few[..message.fields.len()]
    } else {
        many = [Slot::default(); u64::BITS as usize];
        &mut many[..message.fields.len()]
    };
    view::index(message, &span, slots);
    read(slots)
}

/// Visits the fields that are set, by ascending number.
#[inline(always)]
pub fn each_member<'a>(
    message: &'static MessageType,
    span: Span<'a>,
    mut visit: impl FnMut(Member<'a>) -> Fallible,
) -> Fallible {
    with_slots(message, span, |slots| {
        for (field, &slot) in message.fields.iter().zip(slots) {
            let member = Member { field, slot, span };
            if member.is_set() {
                visit(member)?;
            }
        }
        Ok(())
    })
}

/// Drops the bits that a type does not keep.
#[inline(always)]
pub fn normal_bits(kind: Kind, bits: u64) -> u64 {
    const QUIET: u64 = 1 << 22;
    match kind {
        Kind::Int32 | Kind::Enum(_) => bits as i32 as u64,
        Kind::Uint32 => (bits as u32).into(),
        Kind::Bool => (bits != 0).into(),
        // Python reads a float as a double, and that makes a NaN quiet.
        Kind::Float if f32::from_bits(bits as u32).is_nan() => bits | QUIET,
        _ => bits,
    }
}

/// The code points of Python's string for some bytes, with surrogates for what is not UTF-8.
pub fn code_points(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.utf8_chunks().flat_map(|chunk| {
        let escapes = chunk.invalid().iter().map(|&byte| 0xdc00 + u32::from(byte));
        chunk.valid().chars().map(u32::from).chain(escapes)
    })
}

/// An entry of a map. A key is a number that sorts as unsigned, or the range of a string.
#[derive(Clone, Copy)]
struct Entry {
    key: u64,
    start: u32,
    end: u32,
}

impl<'a> Member<'a> {
    #[inline(always)]
    fn bits(self) -> u64 {
        normal_bits(self.field.kind, self.slot.number(self.span, self.field.kind.wire_type()))
    }

    /// Whether a single value is not zero or empty. A message counts either way.
    #[inline(always)]
    pub fn has_content(self) -> bool {
        match self.field.kind {
            Kind::Message(_) => true,
            Kind::String | Kind::Bytes => !self.slot.payload(self.span).bytes().is_empty(),
            _ => self.bits() != 0,
        }
    }

    #[inline(always)]
    pub fn is_set(self) -> bool {
        self.slot.count > 0
            && match self.field.label {
                Label::Implicit => self.has_content(),
                _ if self.field.is_packable() => {
                    self.slot.numbers(self.span, self.field).next().is_some()
                }
                _ => true,
            }
    }

    /// Visits each value of a list, or the one value, which is the default if it is absent.
    #[inline(always)]
    pub fn each_value(self, mut visit: impl FnMut(Value<'_>) -> Fallible) -> Fallible {
        let Self { field, slot, span } = self;
        match field.kind {
            _ if field.is_repeated() || slot.count > 1 => self.each_of_many(&mut visit),
            Kind::Message(child) => visit(Value::Message(child, slot.payload(span))),
            Kind::String | Kind::Bytes => visit(Value::Bytes(slot.payload(span).bytes())),
            _ => visit(Value::Number(self.bits())),
        }
    }

    fn each_of_many(self, visit: &mut impl FnMut(Value<'_>) -> Fallible) -> Fallible {
        let Self { field, slot, span } = self;
        let mut payloads = slot.payloads(span, field.number);
        match field.kind {
            Kind::Message(child) if field.is_repeated() => {
                payloads.try_for_each(|payload| visit(Value::Message(child, payload)))
            }
            Kind::Message(child) => {
                let mut merged = Buffer::expecting(slot.merged_size(span, field.number));
                payloads.for_each(|payload| merged.put(payload.bytes()));
                visit(Value::Message(child, Span::new(merged.written()?)))
            }
            Kind::String | Kind::Bytes => payloads.try_for_each(|p| visit(Value::Bytes(p.bytes()))),
            kind => (slot.numbers(span, field))
                .try_for_each(|bits| visit(Value::Number(normal_bits(kind, bits)))),
        }
    }

    /// Visits a map's keys, in Python's ascending order, each with its last value.
    pub fn each_entry(self, visit: &mut dyn FnMut(Self, Self) -> Fallible) -> Fallible {
        let Kind::Message(message @ MessageType { fields: [keys, values], .. }) = self.field.kind
        else {
            return Ok(());
        };
        let halves = |span| {
            let member = |field: &'static Field, slots: &[Slot]| Member {
                field,
                slot: slots[field.slot],
                span,
            };
            with_slots(message, span, |slots| (member(keys, slots), member(values, slots)))
        };
        let mut entries = Vec::new();
        entries.try_reserve_exact(self.slot.count as usize)?;
        entries.extend(self.slot.payloads(self.span, self.field.number).map(|span| {
            let key = halves(span).0;
            let text = key.slot.payload(span);
            let key = match keys.kind {
                Kind::String => (text.start as u64) << 32 | text.end as u64,
                Kind::Int32 | Kind::Int64 => key.bits() ^ 1 << 63,
                _ => key.bits(),
            };
            Entry { key, start: span.start as u32, end: span.end as u32 }
        }));
        let text = |e: &Entry| self.span.part((e.key >> 32) as usize, e.key as u32 as _).bytes();
        let order = |a: &Entry, b: &Entry| match keys.kind {
            Kind::String if keys.checks_utf8 => text(a).cmp(text(b)),
            Kind::String => code_points(text(a)).cmp(code_points(text(b))),
            _ => a.key.cmp(&b.key),
        };
        entries.sort_unstable_by(|a, b| order(a, b).then(b.start.cmp(&a.start)));
        entries.dedup_by(|a, b| order(a, b) == Ordering::Equal);
        entries.into_iter().try_for_each(|entry| {
            let (key, value) = halves(self.span.part(entry.start as usize, entry.end as usize));
            visit(key, value)
        })
    }
}
