//! Parquet's encodings of levels and of dictionary indices.

use prost::encoding::encode_varint;

/// A shorter run of one index is left among its bit-packed neighbours.
const SHORTEST_RUN: usize = 16;

fn bits_of(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// How many values at the front are equal, unless those are few.
#[inline(always)]
fn long_run(values: &[u32]) -> Option<usize> {
    let (blocks, _) = values.as_chunks::<SHORTEST_RUN>();
    let &[first, .., last] = blocks.first()?;
    (first == last).then_some(())?;
    let is_even =
        |block: &&[u32; SHORTEST_RUN]| block.iter().fold(true, |all, v| all & (*v == first));
    let whole =
        Some(SHORTEST_RUN * blocks.iter().take_while(is_even).count()).filter(|n| *n > 0)?;
    Some(whole + values[whole..].iter().take_while(|value| **value == first).count())
}

/// Packs the low `width` bits of each value, lowest first, and fills up the last byte.
#[inline]
pub fn pack(values: impl Iterator<Item = u64>, width: u32, out: &mut Vec<u8>) {
    let (mut word, mut used) = (0, 0);
    for value in values {
        word |= value << used;
        used += width;
        if used >= 64 {
            out.extend_from_slice(&word.to_le_bytes());
            used -= 64;
            word = value.unbounded_shr(width - used);
        }
    }
    out.extend_from_slice(&word.to_le_bytes()[..used.div_ceil(8) as usize]);
}

/// Repetition or definition levels, as runs. Most columns have just one.
#[derive(Default)]
pub struct Levels(Vec<(u8, usize)>);

impl Levels {
    #[inline]
    pub fn add(&mut self, level: u8, count: usize) {
        match self.0.last_mut() {
            _ if count == 0 => {}
            Some((last, run)) if *last == level => *run += count,
            _ => self.0.push((level, count)),
        }
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|run| run.1).sum()
    }

    /// RLE runs, after their length in bytes.
    pub fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&[0; 4]);
        for &(level, count) in &self.0 {
            encode_varint((count as u64) << 1, out);
            out.push(level);
        }
        let length = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }
}

/// RLE_DICTIONARY: a width, then runs of one index and groups of eight packed ones.
pub fn indices(values: &[u32], distinct: usize, out: &mut Vec<u8>) {
    // In whole bytes, zstd finds the sequences of names that each step repeats.
    let width = bits_of(distinct.saturating_sub(1) as u64).max(1).next_multiple_of(8);
    let bytes = width as usize / 8;
    out.push(width as u8);
    let packed = |values: &[u32], out: &mut Vec<u8>| {
        if !values.is_empty() {
            encode_varint((values.len().div_ceil(8) as u64) << 1 | 1, out);
            let end = out.len() + values.len().next_multiple_of(8) * bytes;
            match bytes {
                1 => out.extend(values.iter().map(|&value| value as u8)),
                2 => out.extend(values.iter().flat_map(|&value| (value as u16).to_le_bytes())),
                _ => pack(values.iter().map(|&value| value.into()), width, out),
            }
            out.resize(end, 0);
        }
    };
    let (mut start, mut at) = (0, 0);
    while let Some(&value) = values.get(at) {
        let Some(run) = long_run(&values[at..]) else {
            at += 8;
            continue;
        };
        packed(&values[start..at], out);
        encode_varint((run as u64) << 1, out);
        out.extend_from_slice(&value.to_le_bytes()[..bytes]);
        at += run;
        start = at;
    }
    packed(&values[start..], out);
}
