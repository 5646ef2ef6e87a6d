//! Finds the records in a buffer.
//!
//! ```text
//! TFRecord:   u64le length | u32le checksum of the length | payload | u32le checksum of the payload
//! delimited:  varint length | payload
//! ```

use crate::message::wire::{self, Flaw, Span};
use crate::records::checksum::{masked_crc, masked_crc_on};
use std::ops::Range;

const HEADER_BYTES: usize = 12;
const FOOTER_BYTES: usize = 4;
/// In a delimited stream, this many zero bytes in a row are a hole and not empty messages.
const HOLE_BYTES: usize = 4;
/// The tags that a StepStats or a RunMetadata can begin with.
const FIRST_TAGS: [u8; 5] = [0x0a, 0x12, 0x1a, 0x22, 0x2a];

/// How records are told apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Lengths and checksums.
    TfRecord,
    /// Lengths only.
    Delimited,
    /// All the bytes are one record.
    Whole,
}

/// Why a run of good records ends. The numbers are shared with the Python package.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The next record is not all there, or the run is as long as was asked.
    More = 0,
    /// The next length fails its checksum or is no length.
    BadHeader = 1,
    /// The next payload fails its checksum or, where there is none, is not a row of fields.
    BadPayload = 2,
    /// The next payload is larger than the limit.
    TooLarge = 3,
}

/// Good records that follow one another.
#[derive(Debug, PartialEq, Eq)]
pub struct Run {
    /// The position after the last one.
    pub end: usize,
    /// How many there are.
    pub count: usize,
    /// What comes at `end`.
    pub stop: Stop,
    /// The size of the record at `end` with its framing, or the least that it can be.
    pub size: u64,
}

fn checked_length(header: &[u8; HEADER_BYTES]) -> Option<u64> {
    let (length, checksum) = header.split_first_chunk::<8>()?;
    (masked_crc(length).to_le_bytes() == checksum).then(|| u64::from_le_bytes(*length))
}

fn is_row_of_fields(payload: &[u8]) -> bool {
    let mut fields = Span::new(payload).fields(0);
    payload.first().is_none_or(|tag| FIRST_TAGS.contains(tag))
        && fields.all(|field| field.err().is_none_or(|fault| fault.flaw == Flaw::TooDeep))
}

impl Framing {
    /// Checks the record that `rest` begins with, and gives its size.
    #[inline]
    fn check(self, rest: &[u8], limit: u64, threads: usize) -> Result<usize, (Stop, u64)> {
        let (length, header, footer) = match self {
            Self::TfRecord => {
                let header = rest.first_chunk().ok_or((Stop::More, HEADER_BYTES as u64))?;
                let length = checked_length(header).ok_or((Stop::BadHeader, 0))?;
                (length, HEADER_BYTES, FOOTER_BYTES)
            }
            Self::Delimited if rest.starts_with(&[0; HOLE_BYTES]) => {
                return Err((Stop::BadHeader, 0));
            }
            Self::Delimited => match wire::varint(rest, 0) {
                Ok((length, header)) => (length, header, 0),
                Err(Flaw::Cut) => return Err((Stop::More, rest.len() as u64 + 1)),
                Err(_) => return Err((Stop::BadHeader, 0)),
            },
            Self::Whole => (rest.len() as u64, 0, 0),
        };
        let size = length.saturating_add((header + footer) as u64);
        if length > limit {
            return Err((Stop::TooLarge, size));
        }
        if size > rest.len() as u64 {
            return Err((Stop::More, size));
        }
        let (payload, checksum) = rest[header..size as usize].split_at(length as usize);
        let is_good = match self {
            Self::TfRecord => masked_crc_on(threads, payload).to_le_bytes() == checksum,
            Self::Delimited => is_row_of_fields(payload),
            Self::Whole => true,
        };
        if is_good { Ok(size as usize) } else { Err((Stop::BadPayload, size)) }
    }

    /// Checks up to `most` records from `start`, each with a payload of at most `limit` bytes.
    pub fn run(self, buffer: &[u8], start: usize, limit: u64, most: usize, threads: usize) -> Run {
        let mut run = Run { end: start, count: 0, stop: Stop::More, size: 1 };
        while run.count < most && run.end < buffer.len() {
            match self.check(&buffer[run.end..], limit, threads) {
                Ok(size) => (run.end, run.count) = (run.end + size, run.count + 1),
                Err((stop, size)) => return Run { stop, size, ..run },
            }
        }
        run
    }

    /// The payload of the first of some checked records, and the position after that record.
    #[inline]
    pub fn payload(self, records: Span<'_>) -> Option<(Range<usize>, usize)> {
        let (length, start, footer) = match self {
            Self::TfRecord => {
                let length = u64::from_le_bytes(*records.bytes().first_chunk()?);
                (length, records.start + HEADER_BYTES, FOOTER_BYTES)
            }
            Self::Delimited => {
                let (length, start) = wire::varint(records.buffer, records.start).ok()?;
                (length, start, 0)
            }
            Self::Whole => return Some((records.start..records.end, records.end)),
        };
        let end = start.checked_add(usize::try_from(length).ok()?)?;
        (end.checked_add(footer)? <= records.end).then_some((start..end, end + footer))
    }
}

/// The first position from `start` of a TFRecord header whose checksum holds and whose length is
/// under 4 GiB.
pub fn find_header(buffer: &[u8], start: usize) -> Option<usize> {
    let high_half = memchr::memmem::Finder::new(&[0; 4]);
    let mut at = start;
    loop {
        at += high_half.find(buffer.get(at + 4..)?)?;
        let header = buffer[at..].first_chunk()?;
        if header == &[0; HEADER_BYTES] {
            // Eight zeros have a checksum that is not zero, so no header lies inside a hole.
            at += buffer[at..].iter().position(|&byte| byte != 0)? - HEADER_BYTES + 1;
        } else if checked_length(header).is_some() {
            return Some(at);
        } else {
            at += 1;
        }
    }
}
