//! Decodes and checks an XEvent and its XStats in one walk.
//!
//! Known fields have tags of one byte, which are matched directly. All else goes through
//! [`Span::fields`], so the verdict is that of [`crate::message::validate`].

use crate::message::wire::{self, Span, WireType};
use std::ops::Range;

/// A stat's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Value<'a> {
    Absent,
    /// The bits of an `f64`.
    Float(u64),
    Unsigned(u64),
    Signed(i64),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    /// The id of the stat metadata whose name is the value.
    Reference(i64),
}

/// An XEvent's own fields.
#[derive(Default)]
pub struct RawEvent {
    pub metadata_id: i64,
    pub offset_ps: i64,
    pub duration_ps: i64,
    /// An event that counts these has no start.
    pub occurrences: Option<i64>,
    /// Not only stats follow its [`head`].
    pub has_late_fields: bool,
}

/// What is left of a message. Reads may look past its end, which lets them load whole words, so
/// [`Self::is_done`] must have the last word.
pub struct Cursor<'a>(pub Span<'a>);

impl<'a> Cursor<'a> {
    /// Whether the message has ended. `None` if a field ran past its end.
    #[inline(always)]
    fn is_done(&self) -> Option<bool> {
        (self.0.start <= self.0.end).then_some(self.0.start == self.0.end)
    }

    /// The next tag, or 0 after skipping a field whose number or wire type is not in use.
    #[inline(always)]
    fn tag(&mut self, depth: u32) -> Option<u8> {
        let mut tag = *self.0.buffer.get(self.0.start)?;
        if (8..0x80).contains(&tag) && tag & 7 <= 2 {
            self.0.start += 1;
        } else {
            (tag, self.0.start) = unusual_tag(self.0, depth)?;
        }
        Some(tag)
    }

    #[inline(always)]
    fn varint(&mut self) -> Option<i64> {
        let value;
        (value, self.0.start) = match self.0.buffer.get(self.0.start..)? {
            [low @ ..0x80, ..] => (u64::from(*low), self.0.start + 1),
            [low, high @ ..0x80, ..] => {
                (u64::from(low & 0x7f) | u64::from(*high) << 7, self.0.start + 2)
            }
            _ => wire::varint(self.0.buffer, self.0.start).ok()?,
        };
        Some(value as i64)
    }

    /// A length, and that many bytes.
    #[inline(always)]
    pub fn delimited(&mut self) -> Option<Span<'a>> {
        let (length, start) = wire::prefix(self.0.buffer, self.0.start).ok()?;
        self.0.start = start.checked_add(length.try_into().ok()?)?;
        self.is_done().map(|_| self.0.part(start, self.0.start))
    }

    #[inline(always)]
    fn fixed(&mut self) -> Option<u64> {
        let word = self.0.buffer.get(self.0.start..)?.first_chunk()?;
        self.0.start += 8;
        Some(u64::from_le_bytes(*word))
    }

    #[inline(always)]
    fn skip(&mut self, tag: u8) -> Option<()> {
        self.0.start = skipped(self.0, tag)?;
        Some(())
    }

    /// Passes an XLine's fields up to its next event. It gives where that one's length stands, and
    /// its bytes.
    pub fn next_event(&mut self) -> Option<(usize, Span<'a>)> {
        loop {
            match self.tag(2)? {
                0x22 => return Some((self.0.start, self.delimited()?)),
                other => self.skip(other)?,
            }
        }
    }
}

#[cold]
fn unusual_tag(rest: Span<'_>, depth: u32) -> Option<(u8, usize)> {
    let field = rest.fields(depth).next()?.ok()?;
    // A small tag may be padded to several bytes.
    Some(match field.number < 16 && field.wire_type as u8 <= WireType::LengthDelimited as u8 {
        true => ((field.number as u8) << 3 | field.wire_type as u8, field.value_at),
        false => (0, field.payload.end),
    })
}

/// The position after the value that comes next.
#[cold]
fn skipped(rest: Span<'_>, tag: u8) -> Option<usize> {
    let mut rest = Cursor(rest);
    match tag & 7 {
        _ if tag == 0 => {}
        0 => _ = rest.varint()?,
        1 => _ = rest.fixed()?,
        _ => _ = rest.delimited()?,
    }
    Some(rest.0.start)
}

/// A stat's id, its value, and where that lies.
#[inline(always)]
fn stat(span: Span<'_>) -> Option<(i64, Value<'_>, Range<usize>)> {
    let (mut rest, mut id, mut value, mut place) = (Cursor(span), 0, Value::Absent, 0..0);
    while !rest.is_done()? {
        let (tag, start) = (rest.tag(4)?, rest.0.start);
        value = match tag {
            0x11 => Value::Float(rest.fixed()?),
            0x18 => Value::Unsigned(rest.varint()? as u64),
            0x20 => Value::Signed(rest.varint()?),
            0x2a => Value::Text(str::from_utf8(rest.delimited()?.bytes()).ok()?.as_bytes()),
            0x32 => Value::Bytes(rest.delimited()?.bytes()),
            0x38 => Value::Reference(rest.varint()?),
            0x08 => {
                id = rest.varint()?;
                continue;
            }
            other => {
                rest.skip(other)?;
                continue;
            }
        };
        place = match value {
            Value::Text(bytes) | Value::Bytes(bytes) => rest.0.start - bytes.len()..rest.0.start,
            _ => start..rest.0.start,
        };
    }
    Some((id, value, place))
}

/// An event as writers spell it, with a short length, id, offset and duration, in that order.
pub struct Plain {
    pub metadata_id: i64,
    /// Neither is negative, and each has 56 bits at most.
    pub offset_ps: i64,
    pub duration_ps: i64,
    /// Where the rest of it begins and ends, counted from its tag.
    pub rest: Range<usize>,
}

impl Plain {
    /// With this many bytes at hand, no read needs a check of its own.
    const BYTES: usize = 40;

    /// The event that some bytes begin with. `None` if it is not plain, and so perhaps not valid.
    #[inline(always)]
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.first_chunk::<{ Self::BYTES }>().filter(|bytes| bytes[0] == 0x22)?;
        let long = |at: usize| {
            let (value, stops) = wire::compacted(u64::from_le_bytes(*bytes[at..].first_chunk()?));
            (stops != 0).then(|| (value as i64, at + stops.trailing_zeros() as usize / 8 + 1))
        };
        let short = |at: usize| match (bytes[at], bytes[at + 1]) {
            (low @ ..0x80, _) => Some((i64::from(low), at + 1)),
            (low, high @ ..0x80) => Some((i64::from(low & 0x7f) | i64::from(high) << 7, at + 2)),
            _ => long(at),
        };
        let (length, first) = short(1)?;
        let (metadata_id, at) = if bytes[first] == 0x08 { short(first + 1)? } else { (0, first) };
        let (offset_ps, at) = if bytes[at] == 0x10 { long(at + 1)? } else { (0, at) };
        let (duration_ps, at) = if bytes[at] == 0x18 { long(at + 1)? } else { (0, at) };
        let rest = at..first + usize::try_from(length).ok()?;
        (first < 6 && at <= rest.end).then_some(Self { metadata_id, offset_ps, duration_ps, rest })
    }
}

/// The fields that writers put first, and the rest of the event.
#[inline(always)]
pub fn head(span: Span<'_>) -> Option<(RawEvent, Span<'_>)> {
    let (mut rest, mut event) = (Cursor(span), RawEvent::default());
    // A branch for each field is better predicted than one for all.
    for (tag, field) in [
        (0x08, &mut event.metadata_id),
        (0x10, &mut event.offset_ps),
        (0x18, &mut event.duration_ps),
    ] {
        if rest.0.start < rest.0.end && rest.0.buffer.get(rest.0.start) == Some(&tag) {
            rest.0.start += 1;
            *field = rest.varint()?;
        }
    }
    rest.is_done().map(|_| (event, rest.0))
}

/// Gives `visit` each stat's id and value, and where that lies. `None` if the event is not valid.
#[inline(always)]
pub fn decode<'a>(
    span: Span<'a>,
    mut visit: impl FnMut(i64, Value<'a>, Range<usize>),
) -> Option<RawEvent> {
    let (mut event, rest) = head(span)?;
    let mut rest = Cursor(rest);
    while !rest.is_done()? {
        let tag = rest.tag(3)?;
        event.has_late_fields |= tag != 0x22;
        match tag {
            0x22 => stat(rest.delimited()?).map(|(id, value, place)| visit(id, value, place))?,
            0x08 => event.metadata_id = rest.varint()?,
            0x10 => (event.offset_ps, event.occurrences) = (rest.varint()?, None),
            0x18 => event.duration_ps = rest.varint()?,
            0x28 => (event.offset_ps, event.occurrences) = (0, Some(rest.varint()?)),
            other => rest.skip(other)?,
        }
    }
    Some(event)
}

/// The stats that hold numbers which are read for each event.
#[derive(Clone, Copy)]
pub enum Number {
    Correlation,
    Run,
    DeviceStart,
    DeviceDuration,
    Graph,
    Group,
    Producer,
    Consumer,
    ProducerType,
    ConsumerType,
    Address,
    Size,
    Allocated,
    Device,
    Reserved,
}

impl Number {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "_p" => Self::Producer,
            "_pt" => Self::ProducerType,
            "_c" => Self::Consumer,
            "_ct" => Self::ConsumerType,
            "correlation_id" => Self::Correlation,
            "run_id" => Self::Run,
            "id" => Self::Graph,
            "device_offset_ps" => Self::DeviceStart,
            "device_duration_ps" => Self::DeviceDuration,
            "group_id" => Self::Group,
            "addr" => Self::Address,
            "allocation_bytes" => Self::Size,
            "bytes_allocated" => Self::Allocated,
            "device_ordinal" => Self::Device,
            "bytes_reserved" => Self::Reserved,
            _ => return None,
        })
    }
}

/// An event's [`Number`]s. One stat is signed in some events and unsigned in others.
#[derive(Default)]
pub struct Numbers {
    values: [i64; Number::Reserved as usize + 1],
    present: u16,
}

impl Numbers {
    #[inline(always)]
    pub fn set(&mut self, number: Number, value: Value<'_>) {
        self.values[number as usize] = match value {
            Value::Signed(value) => value,
            Value::Unsigned(value) => value as i64,
            _ => return,
        };
        self.present |= 1 << number as u16;
    }

    #[inline(always)]
    pub fn get(&self, number: Number) -> Option<i64> {
        (self.present >> number as u16 & 1 == 1).then(|| self.values[number as usize])
    }
}
