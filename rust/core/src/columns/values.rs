//! The values of one column, and the two forms in which they leave.

use super::copies::copies;
use super::names::Names;
use super::request::Type;
use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, ListArray, StringArray,
    UInt32Array,
};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field};
use std::ops::Range;
use std::sync::Arc;
use wide::u8x16;

/// Stands for null among plain numbers.
pub const NULL: i64 = i64::MIN;
/// This only sizes the first allocation of a column of text.
const TYPICAL_TEXT_BYTES: usize = 64;

/// Text is `ends` and `bytes`, a list is `ends` and `numbers`, and all else is `numbers`.
#[derive(Default)]
pub(super) struct Values {
    pub is_wanted: bool,
    /// The number of rows that have a value or a null. None before the first value.
    pub rows: Option<usize>,
    pub numbers: Vec<i64>,
    pub ends: Vec<i32>,
    pub bytes: Vec<u8>,
    /// So many of the first `bytes` are known to be ASCII.
    ascii: usize,
    nulls: Vec<Range<usize>>,
    /// If this is not 0, `bytes` is one text, which stands for so many copies of itself.
    repeats: usize,
}

impl Values {
    /// Makes the rows before `row` that have no value null, and sets room aside at first use.
    #[inline(never)]
    pub fn pad(&mut self, row: usize, kind: Type, expected_rows: usize) {
        let has_ends = matches!(kind, Type::Text | Type::Int64List);
        if self.rows.is_none() && has_ends {
            self.ends.reserve(expected_rows + 1);
            self.ends.push(0);
            self.bytes.reserve(if kind == Type::Text {
                expected_rows * TYPICAL_TEXT_BYTES
            } else {
                0
            });
        } else if self.rows.is_none() {
            self.numbers.reserve(expected_rows);
        }
        let first = self.rows.replace(row).unwrap_or(0);
        if first < row {
            self.nulls.push(first..row);
        }
        match self.ends.last() {
            Some(&end) => self.ends.resize(row + 1, end),
            None => self.numbers.resize(row, 0),
        }
    }

    #[inline(always)]
    fn add_null(nulls: &mut Vec<Range<usize>>, row: usize) {
        match nulls.last_mut() {
            Some(run) if run.end == row => run.end += 1,
            _ => nulls.push(row..row + 1),
        }
    }

    /// Takes the values of the next rows.
    #[inline(always)]
    pub fn extend_ints(&mut self, all: impl Iterator<Item = Option<i64>>) {
        let (first, Self { numbers, nulls, .. }) = (self.numbers.len(), &mut *self);
        numbers.extend(all.enumerate().map(|(index, value)| {
            value.unwrap_or_else(|| {
                Self::add_null(nulls, first + index);
                0
            })
        }));
        self.rows = Some(self.numbers.len());
    }

    /// The same for text. It gives their size, unless the column would pass `limit` bytes.
    #[inline(always)]
    pub fn extend_texts<'a>(
        &mut self,
        all: impl Iterator<Item = Option<&'a [u8]>> + Clone,
        limit: usize,
    ) -> Option<usize> {
        let Self { ends, nulls, bytes, ascii, .. } = self;
        let (first, start, mut end) = (ends.len() - 1, bytes.len(), bytes.len());
        ends.extend(all.clone().enumerate().map(|(index, text)| {
            match text {
                Some(text) => end += text.len(),
                None => Self::add_null(nulls, first + index),
            }
            end as i32
        }));
        self.rows = Some(ends.len() - 1);
        (end <= limit).then(|| {
            bytes.reserve(end - start);
            if append_all(bytes, all.flatten()) && *ascii == start {
                *ascii = end;
            }
            end - start
        })
    }

    /// Appends a text `count` times, which is at least once, unless the column would pass `limit`
    /// bytes. A column that takes this takes no single texts.
    pub fn repeat_text(&mut self, text: &[u8], count: usize, limit: usize) -> Option<()> {
        let start = self.ends.last().map_or(0, |end| *end as usize);
        let size = text.len().checked_mul(count).filter(|size| *size <= limit - start)?;
        self.ends.extend((1..count + 1).map(|copies| (start + copies * text.len()) as i32));
        if self.ends.len() == count + 1 {
            text.clone_into(&mut self.bytes);
            self.repeats = count;
        } else if self.repeats > 0 && self.bytes == text {
            self.repeats += count;
        } else {
            self.write_repeats();
            self.bytes.extend_from_slice(text);
            self.lengthen(start, size);
        }
        Some(())
    }

    fn write_repeats(&mut self) {
        let repeats = std::mem::take(&mut self.repeats);
        self.lengthen(0, self.bytes.len() * repeats);
    }

    /// Repeats the bytes from `start` on, until there are `size` of them.
    fn lengthen(&mut self, start: usize, size: usize) {
        self.bytes.reserve((start + size).saturating_sub(self.bytes.len()));
        while self.bytes.len() - start < size {
            let done = self.bytes.len() - start;
            self.bytes.extend_from_within(start..start + done.min(size - done));
        }
    }

    /// An id for each text, and 0 for null; any other value as it is, and [`NULL`] for null.
    pub fn into_numbers(mut self, kind: Type, rows: usize, names: &Names) -> Vec<i64> {
        let null = if kind == Type::Text { 0 } else { NULL };
        if self.rows.is_none() || kind == Type::Int64List {
            return vec![null; rows];
        }
        self.pad(rows, kind, 0);
        if self.repeats > 0 {
            self.numbers = names.intern([&self.bytes[..]].into_iter()).repeat(rows);
        } else if kind == Type::Text {
            let texts = self.ends.windows(2).map(|at| &self.bytes[at[0] as usize..at[1] as usize]);
            self.numbers = names.intern(texts);
        }
        self.nulls.into_iter().for_each(|run| self.numbers[run].fill(null));
        self.numbers
    }

    fn null_buffer(&self, rows: usize) -> Option<NullBuffer> {
        (!self.nulls.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(rows);
            for run in &self.nulls {
                valid.append_n(run.start - valid.len(), true);
                valid.append_n(run.len(), false);
            }
            valid.append_n(rows - valid.len(), true);
            valid.finish().into()
        })
    }

    /// Values for 32-bit columns lose their high bits, as they do on the wire.
    pub fn into_array(mut self, kind: Type, rows: usize) -> Result<ArrayRef, ArrowError> {
        self.pad(rows, kind, 0);
        let nulls = self.null_buffer(rows);
        let Self { numbers, ends, mut bytes, repeats, ascii, .. } = self;
        let each = numbers.iter().copied();
        Ok(match kind {
            Type::Text if repeats > 0 => {
                let (ends, all) = (offsets(ends), copies(&bytes, repeats));
                Arc::new(text_array(ends, all, nulls, is_ascii(&bytes))?)
            }
            Type::Text => {
                let is_ascii = is_ascii(&bytes[ascii..]);
                // The room that was set aside is a guess. Giving it back copies, so it must be much.
                if bytes.capacity() > 3 * bytes.len() {
                    bytes.shrink_to_fit();
                }
                Arc::new(text_array(offsets(ends), bytes.into(), nulls, is_ascii)?)
            }
            Type::Int64 => Arc::new(Int64Array::new(numbers.into(), nulls)),
            Type::Int32 => Arc::new(Int32Array::new(each.map(|n| n as i32).collect(), nulls)),
            Type::UInt32 => Arc::new(UInt32Array::new(each.map(|n| n as u32).collect(), nulls)),
            Type::Float64 => {
                Arc::new(Float64Array::new(each.map(|n| f64::from_bits(n as u64)).collect(), nulls))
            }
            Type::Bool => Arc::new(BooleanArray::new(
                BooleanBuffer::collect_bool(rows, |i| numbers[i] != 0),
                nulls,
            )),
            Type::Int64List => {
                let item = Field::new_list_field(DataType::Int64, true).into();
                let items = Arc::new(Int64Array::from(numbers));
                Arc::new(ListArray::try_new(item, offsets(ends), items, nulls)?)
            }
        })
    }
}

/// Whether they are all ASCII. It takes 64 bytes a turn, in blocks that overlap at a text's end,
/// since a branch on each text's size is hard to predict.
#[inline(always)]
fn append_all<'a>(bytes: &mut Vec<u8>, texts: impl Iterator<Item = &'a [u8]>) -> bool {
    const BLOCK: usize = size_of::<u8x16>();
    let (mut bits, mut are_ascii) = (u8x16::ZERO, true);
    for text in texts {
        let Some(last) = text.len().checked_sub(BLOCK) else {
            are_ascii &= is_ascii(text);
            bytes.extend_from_slice(text);
            continue;
        };
        bytes.reserve(text.len());
        let (into, mut at) = (bytes.as_mut_ptr_range().end, 0);
        while at < text.len() {
            crate::cache::fetch(into.wrapping_add(at + 2048));
            for from in [0, 1, 2, 3].map(|index| last.min(at + index * BLOCK)) {
                // SAFETY: the block ends within the text, and as much room was reserved.
                unsafe {
                    let block = text.as_ptr().add(from).cast::<u8x16>().read_unaligned();
                    into.add(from).cast::<u8x16>().write_unaligned(block);
                    bits |= block;
                }
            }
            at += 4 * BLOCK;
        }
        // SAFETY: the blocks covered the whole text.
        unsafe { bytes.set_len(bytes.len() + text.len()) };
    }
    are_ascii && bits.to_bitmask() == 0
}

/// Nearly all text is, so the early exit of the standard library's test would only add branches.
fn is_ascii(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |bits, byte| bits | byte).is_ascii()
}

/// Arrow's own check takes an offset at a time.
fn offsets(ends: Vec<i32>) -> OffsetBuffer<i32> {
    assert!(
        ends[0] == 0 && ends.iter().zip(&ends[1..]).fold(true, |rises, (a, b)| rises & (a <= b))
    );
    // SAFETY: they begin at 0 and never fall.
    unsafe { OffsetBuffer::new_unchecked(ends.into()) }
}

fn text_array(
    ends: OffsetBuffer<i32>,
    bytes: Buffer,
    nulls: Option<NullBuffer>,
    is_ascii: bool,
) -> Result<StringArray, ArrowError> {
    let fits = ends.last() as usize <= bytes.len()
        && nulls.as_ref().is_none_or(|nulls| nulls.len() + 1 == ends.len());
    if !(fits && is_ascii) {
        return StringArray::try_new(ends, bytes, nulls);
    }
    // SAFETY: the lengths agree, and ASCII is UTF-8 wherever it is cut.
    Ok(unsafe { StringArray::new_unchecked(ends, bytes, nulls) })
}

/// A column of nulls, made of `zeros`, which the null columns of a batch share.
pub(super) fn null_array(kind: Type, rows: usize, zeros: &Buffer) -> ArrayRef {
    let nulls = Some(NullBuffer::new(BooleanBuffer::new(zeros.clone(), 0, rows)));
    match kind {
        Type::Int64 => {
            Arc::new(Int64Array::new(zeros.slice_with_length(0, 8 * rows).into(), nulls))
        }
        Type::Text => {
            let ends = OffsetBuffer::new(zeros.slice_with_length(0, 4 * (rows + 1)).into());
            // SAFETY: there is an offset more than there are nulls, and every text is empty.
            Arc::new(unsafe {
                StringArray::new_unchecked(ends, zeros.slice_with_length(0, 0), nulls)
            })
        }
        _ => arrow_array::new_null_array(&kind.data_type(), rows),
    }
}
