//! Writes the fields that a parser meets, in any order, as Google's runtimes would encode them.

use super::Parsed;
use crate::schema::{Field, Kind, Label, MessageType};
use crate::wire::{MAX_DEPTH, MAX_MESSAGE_BYTES, WireType};
use prost::encoding::{encode_key, encode_varint, encoded_len_varint};
use std::collections::BTreeSet;

/// A message that is being written.
pub struct Open {
    pub message: &'static MessageType,
    start: usize,
    first_piece: usize,
    /// A bit for each field that was named.
    seen: u64,
    /// Where the search for the next name starts: dumps list fields in order.
    last_slot: usize,
}

/// One value in the output. A number that is to be packed has no tag yet.
struct Piece {
    field: &'static Field,
    start: usize,
}

#[derive(Default)]
pub struct Encoder {
    out: Vec<u8>,
    pieces: Vec<Piece>,
    depth: u32,
    unknown: BTreeSet<String>,
}

/// The bits of an integer, if the field's type can hold it.
pub fn integer_bits(kind: Kind, value: i128) -> Option<u64> {
    match kind {
        Kind::Int32 | Kind::Enum(_) => i32::try_from(value).ok().map(|v| v as u64),
        Kind::Int64 => i64::try_from(value).ok().map(|v| v as u64),
        Kind::Uint32 => u32::try_from(value).ok().map(u64::from),
        Kind::Uint64 | Kind::Fixed64 => u64::try_from(value).ok(),
        _ => None,
    }
}

/// The bits of a finite real number, if the field's type can hold it.
pub fn real_bits(kind: Kind, value: f64) -> Option<u64> {
    match kind {
        Kind::Double if value.is_finite() => Some(value.to_bits()),
        Kind::Float if (value as f32).is_finite() => Some((value as f32).to_bits().into()),
        _ => None,
    }
}

/// The bits of a plain decimal integer, or of an enum value's name.
pub fn word_bits(kind: Kind, word: &[u8]) -> Option<u64> {
    let digits = word.strip_prefix(b"-").unwrap_or(word);
    match (kind, digits) {
        (_, b"0" | [b'1'..=b'9', ..]) => {
            let magnitude = digits.iter().try_fold(0_u64, |value, &digit| {
                let digit = digit.is_ascii_digit().then(|| u64::from(digit - b'0'))?;
                value.checked_mul(10)?.checked_add(digit)
            })?;
            let sign = if digits.len() < word.len() { -1 } else { 1 };
            integer_bits(kind, sign * i128::from(magnitude))
        }
        (Kind::Enum(values), _) => {
            values.iter().find(|(name, _)| name.as_bytes() == word).map(|(_, v)| *v as u64)
        }
        _ => None,
    }
}

impl Open {
    /// The field with this name, or in JSON with this lowerCamelCase name.
    pub fn lookup(&mut self, name: &[u8], is_json: bool) -> Option<&'static Field> {
        let (earlier, later) = self.message.fields.split_at(self.last_slot);
        let field = later.iter().chain(earlier).find(|field| {
            is_json && field.json_name.as_bytes() == name || field.name.as_bytes() == name
        });
        let field = field.or_else(|| self.renamed(name, is_json))?;
        self.last_slot = field.slot;
        Some(field)
    }

    /// Until 2018, three fields of MemoryStats had `host_` before their names.
    fn renamed(&self, name: &[u8], is_json: bool) -> Option<&'static Field> {
        let number = match (name, is_json) {
            _ if self.message.name != "MemoryStats" => return None,
            (b"host_temp_memory_size", _) | (b"hostTempMemorySize", true) => 1,
            (b"host_persistent_memory_size", _) | (b"hostPersistentMemorySize", true) => 3,
            (b"host_persistent_tensor_alloc_ids", _) | (b"hostPersistentTensorAllocIds", true) => 5,
            _ => return None,
        };
        self.message.field(number, WireType::Varint)
    }

    /// Notes that a field was named. `None` if it, or a rival in its oneof, was named before.
    pub fn claim(&mut self, field: &Field, may_repeat: bool) -> Option<()> {
        let bit = 1 << field.slot;
        let clashes = field.rivals | if may_repeat { 0 } else { bit };
        (self.seen & clashes == 0).then(|| self.seen |= bit)
    }
}

impl Encoder {
    pub fn root(&mut self, message: &'static MessageType) -> Open {
        Open {
            message,
            start: self.out.len(),
            first_piece: self.pieces.len(),
            seen: 0,
            last_slot: 0,
        }
    }

    pub fn finish(mut self, root: &Open) -> Option<Parsed> {
        self.tidy(root);
        let Self { out: bytes, unknown, .. } = self;
        (bytes.len() <= MAX_MESSAGE_BYTES).then_some(Parsed { bytes, unknown })
    }

    pub fn note_unknown(&mut self, open: &Open, name: &str) {
        self.unknown.insert(format!("{}.{name}", open.message.name));
    }

    /// Enters a level of nesting. `None` past the limit.
    pub fn descend(&mut self) -> Option<()> {
        (self.depth < MAX_DEPTH).then(|| self.depth += 1)
    }

    pub fn ascend(&mut self) {
        self.depth -= 1;
    }

    fn begin_piece(&mut self, field: &'static Field) {
        self.pieces.push(Piece { field, start: self.out.len() });
        if !field.is_packable() {
            encode_key(field.number, field.kind.wire_type(), &mut self.out);
        }
    }

    pub fn number(&mut self, field: &'static Field, bits: u64) {
        if bits != 0 || field.label != Label::Implicit {
            self.begin_piece(field);
            match field.kind.wire_type() {
                WireType::SixtyFourBit => self.out.extend(bits.to_le_bytes()),
                WireType::ThirtyTwoBit => self.out.extend((bits as u32).to_le_bytes()),
                _ => encode_varint(bits, &mut self.out),
            }
        }
    }

    pub fn bytes(&mut self, field: &'static Field, bytes: &[u8]) {
        if !bytes.is_empty() || field.label != Label::Implicit {
            self.begin_piece(field);
            encode_varint(bytes.len() as u64, &mut self.out);
            self.out.extend_from_slice(bytes);
        }
    }

    /// Starts a sub-message. `None` if the field is no message, or past the limit of nesting.
    pub fn open(&mut self, field: &'static Field) -> Option<Open> {
        let Kind::Message(message) = field.kind else { return None };
        self.descend()?;
        self.begin_piece(field);
        self.out.push(0);
        Some(self.root(message))
    }

    /// Ends a sub-message, and fills in its length, for which `open` left one byte.
    pub fn close(&mut self, open: &Open) {
        self.tidy(open);
        self.ascend();
        let (end, length) = (self.out.len(), (self.out.len() - open.start) as u64);
        let extra = encoded_len_varint(length) - 1;
        if extra > 0 {
            self.out.resize(end + extra, 0);
            self.out.copy_within(open.start..end, open.start + extra);
        }
        encode_varint(length, &mut &mut self.out[open.start - 1..]);
    }

    /// Sorts a message's fields and packs its numbers, where they need it.
    fn tidy(&mut self, open: &Open) {
        let pieces = &self.pieces[open.first_piece..];
        if !pieces.is_sorted_by_key(|p| p.field.slot)
            || pieces.iter().any(|p| p.field.is_packable())
        {
            let ends = pieces.iter().skip(1).map(|piece| piece.start).chain([self.out.len()]);
            let written = self.out.split_off(open.start);
            let mut values: Vec<_> = (pieces.iter().zip(ends))
                .map(|(p, end)| (p.field, &written[p.start - open.start..end - open.start]))
                .collect();
            values.sort_by_key(|(field, _)| field.slot);
            for run in values.chunk_by(|a, b| a.0.slot == b.0.slot) {
                let field = run[0].0;
                if field.is_packable() {
                    encode_key(field.number, WireType::LengthDelimited, &mut self.out);
                    encode_varint(run.iter().map(|(_, v)| v.len() as u64).sum(), &mut self.out);
                }
                run.iter().for_each(|(_, value)| self.out.extend_from_slice(value));
            }
        }
        self.pieces.truncate(open.first_piece);
    }
}
