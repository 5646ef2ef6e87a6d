//! Protocol Buffers' wire format: varints, tags and fields.
//!
//! prost's decoding functions refuse some input that Google's runtimes take (a tenth varint byte
//! above 1) and do not say where an error lies, so reading is done here. prost does the writing.

pub use prost::encoding::WireType;

/// How deep messages and groups may nest below the outermost message.
pub const MAX_DEPTH: u32 = 100;
/// The size of the largest message.
pub const MAX_MESSAGE_BYTES: usize = 1 << 31;
const MAX_VARINT_BYTES: usize = 10;
/// Tags and lengths are 32-bit varints.
const MAX_PREFIX_BYTES: usize = 5;

/// Why bytes are not a message. The numbers are shared with the Python package.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// A field runs past the end of its message.
    Cut = 0,
    /// A varint has too many bytes.
    LongVarint = 1,
    /// A tag has field number 0 or wire type 6 or 7.
    BadTag = 2,
    /// A group's start and end do not match.
    BadGroup = 3,
    /// A string is not UTF-8.
    BadUtf8 = 4,
    /// A packed run does not hold a whole number of values.
    BadPacking = 5,
    /// Nesting passes [`MAX_DEPTH`].
    TooDeep = 6,
}

/// A flaw, and the position of the tag of the field that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// What is wrong.
    pub flaw: Flaw,
    /// Where, from the start of the buffer.
    pub at: u32,
}

impl Flaw {
    pub(crate) fn at(self, at: usize) -> Fault {
        Fault { flaw: self, at: at as u32 }
    }
}

/// A range of a buffer of under 4 GiB. Keeping the whole buffer gives positions one origin, and
/// lets the fast paths load whole words near the range's end.
#[derive(Clone, Copy, Debug)]
pub struct Span<'a> {
    /// The whole buffer.
    pub buffer: &'a [u8],
    /// The first position.
    pub start: usize,
    /// One past the last position.
    pub end: usize,
}

impl<'a> Span<'a> {
    /// The whole of `buffer`.
    #[inline]
    pub fn new(buffer: &'a [u8]) -> Self {
        Self { buffer, start: 0, end: buffer.len() }
    }

    /// Another range of the same buffer.
    #[inline]
    pub fn part(self, start: usize, end: usize) -> Self {
        Self { buffer: self.buffer, start, end }
    }

    /// The bytes in the range.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.buffer.get(self.start..self.end).unwrap_or_default()
    }

    /// As [`prefetch`], from this range's start.
    #[inline(always)]
    pub fn prefetch(self) {
        prefetch(self.buffer.as_ptr().wrapping_add(self.start));
    }

    /// The fields of the message in this range, which lies `depth` below the outermost one.
    #[inline]
    pub fn fields(self, depth: u32) -> Fields<'a> {
        Fields { rest: self, depth }
    }
}

/// In a long list of rows, asks for a row's worth of the bytes that are a few rows ahead. That
/// makes validation a fifth faster.
#[inline(always)]
pub fn prefetch(row: *const u8) {
    (0..5).for_each(|line| crate::cache::fetch(row.wrapping_add(2048 + 64 * line)));
}

/// Decodes the varint at `at`, and gives the position after it. Bits past the 64th are dropped.
#[inline(always)]
pub fn varint(bytes: &[u8], at: usize) -> Result<(u64, usize), Flaw> {
    match bytes.get(at) {
        Some(&byte) if byte < 0x80 => Ok((byte.into(), at + 1)),
        _ => long_varint(bytes, at),
    }
}

#[inline]
fn long_varint(bytes: &[u8], at: usize) -> Result<(u64, usize), Flaw> {
    wide_varint(bytes, at).map_or_else(|| bytewise_varint(bytes, at), Ok)
}

/// The value alone, or 0 if it is no varint. Its size is hard to predict, so it is not branched on.
#[inline(always)]
pub fn value(bytes: &[u8], at: usize) -> u64 {
    #[cold]
    fn rare(bytes: &[u8], at: usize) -> u64 {
        bytewise_varint(bytes, at).map_or(0, |(value, _)| value)
    }
    wide_varint(bytes, at).map_or_else(|| rare(bytes, at), |(value, _)| value)
}

/// What a word holds of the varint that it begins with, and the high bit of each byte that could
/// end that.
#[inline(always)]
pub fn compacted(word: u64) -> (u64, u64) {
    let stops = !word & 0x8080_8080_8080_8080;
    // Keep the bytes up to the first stop, then close the gaps between their 7-bit groups.
    let mut value = word & (stops ^ stops.wrapping_sub(1));
    value = value & 0x007f_007f_007f_007f | (value & 0x7f00_7f00_7f00_7f00) >> 1;
    value = value & 0x0000_3fff_0000_3fff | (value & 0x3fff_0000_3fff_0000) >> 2;
    (value & 0x0000_0000_0fff_ffff | (value & 0x0fff_ffff_0000_0000) >> 4, stops)
}

/// The varint at `at`, if as many bytes can be read there as the longest has.
#[inline(always)]
fn wide_varint(bytes: &[u8], at: usize) -> Option<(u64, usize)> {
    let all = bytes.get(at..at.wrapping_add(MAX_VARINT_BYTES))?;
    let [word @ .., ninth, tenth] = *all.first_chunk::<MAX_VARINT_BYTES>()?;
    let (value, stops) = compacted(u64::from_le_bytes(word));
    match stops {
        // An epoch time in nanoseconds, or a negative number.
        0 if ninth < 0x80 => Some((value | u64::from(ninth) << 56, at + 9)),
        0 => {
            let high = u64::from(ninth & 0x7f) << 56 | u64::from(tenth) << 63;
            (tenth < 0x80).then_some((value | high, at + MAX_VARINT_BYTES))
        }
        _ => Some((value, at + stops.trailing_zeros() as usize / 8 + 1)),
    }
}

#[inline(never)]
fn bytewise_varint(bytes: &[u8], at: usize) -> Result<(u64, usize), Flaw> {
    let (rest, mut value) = (bytes.get(at..).unwrap_or_default(), 0);
    for index in 0..MAX_VARINT_BYTES {
        let byte = *rest.get(index).ok_or(Flaw::Cut)?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok((value, at + index + 1));
        }
    }
    Err(Flaw::LongVarint)
}

/// As [`varint`], for the length of a validated field, which nearly always has one byte or two.
/// Which of them is hard to predict, so there is no branch on it.
#[inline(always)]
pub fn length(bytes: &[u8], at: usize) -> (u32, u32) {
    #[cold]
    fn rare(bytes: &[u8], at: usize) -> (u32, u32) {
        bytewise_varint(bytes, at).map_or((0, 0), |(length, next)| (length as u32, next as u32))
    }
    match bytes.get(at..at.wrapping_add(2)) {
        Some(&[low, high]) if low & high < 0x80 => {
            let (low, high) = (u32::from(low), u32::from(high));
            (low & 0x7f | (high * (low & 0x80)), at as u32 + 1 + (low >> 7))
        }
        _ => rare(bytes, at),
    }
}

/// Decodes a tag or a length.
#[inline(always)]
pub fn prefix(bytes: &[u8], at: usize) -> Result<(u64, usize), Flaw> {
    match varint(bytes, at)? {
        (_, next) if next - at > MAX_PREFIX_BYTES => Err(Flaw::LongVarint),
        decoded => Ok(decoded),
    }
}

/// One field as it stands on the wire.
#[derive(Clone, Copy)]
pub struct RawField<'a> {
    /// The field number.
    pub number: u32,
    /// The wire type.
    pub wire_type: WireType,
    /// The position of its tag.
    pub tag_at: usize,
    /// The position after its tag.
    pub value_at: usize,
    /// Its value, without any length prefix.
    pub payload: Span<'a>,
}

/// The fields of a message. It ends after the first fault.
pub struct Fields<'a> {
    rest: Span<'a>,
    depth: u32,
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<RawField<'a>, Fault>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.start >= self.rest.end {
            return None;
        }
        let field = match read_field(self.rest, self.depth) {
            Ok(field) if field.wire_type == WireType::EndGroup => Err(Flaw::BadGroup),
            field => field,
        };
        let field = field.map_err(|flaw| flaw.at(self.rest.start));
        self.rest.start = field.map_or(self.rest.end, |field| field.payload.end);
        Some(field)
    }
}

#[inline(always)]
fn read_field(rest: Span<'_>, depth: u32) -> Result<RawField<'_>, Flaw> {
    let bytes = rest.buffer.get(..rest.end).ok_or(Flaw::Cut)?;
    let (tag, value_at) = prefix(bytes, rest.start)?;
    if !(8..=u64::from(u32::MAX)).contains(&tag) {
        return Err(Flaw::BadTag);
    }
    let number = (tag >> 3) as u32;
    let (wire_type, start, end) = match tag & 7 {
        0 => (WireType::Varint, value_at, varint(bytes, value_at)?.1),
        1 => (WireType::SixtyFourBit, value_at, value_at + 8),
        2 => {
            let (length, start) = prefix(bytes, value_at)?;
            let length = usize::try_from(length).map_err(|_| Flaw::Cut)?;
            (WireType::LengthDelimited, start, start.saturating_add(length))
        }
        3 => {
            let end = skip_group(rest.part(value_at, rest.end), number, depth + 1)?;
            (WireType::StartGroup, value_at, end)
        }
        4 => (WireType::EndGroup, value_at, value_at),
        5 => (WireType::ThirtyTwoBit, value_at, value_at + 4),
        _ => return Err(Flaw::BadTag),
    };
    if end > rest.end {
        return Err(Flaw::Cut);
    }
    let payload = rest.part(start, end);
    Ok(RawField { number, wire_type, tag_at: rest.start, value_at, payload })
}

#[cold]
#[inline(never)]
fn skip_group(mut rest: Span<'_>, number: u32, depth: u32) -> Result<usize, Flaw> {
    if depth > MAX_DEPTH {
        return Err(Flaw::TooDeep);
    }
    loop {
        let field = read_field(rest, depth)?;
        rest.start = field.payload.end;
        if field.wire_type == WireType::EndGroup {
            return if field.number == number { Ok(rest.start) } else { Err(Flaw::BadGroup) };
        }
    }
}
