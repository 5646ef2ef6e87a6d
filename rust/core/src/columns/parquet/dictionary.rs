//! The distinct values of a column in one row group, and each row's index among them.

use arrow_array::StringArray;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::BuildHasher;
use std::ops::Range;

const MOST_NUMBERS: usize = 1 << 14;
const BLOCK: usize = 64;
const RECENT_BITS: u32 = 12;
/// 2^64 over the golden ratio.
const SCATTER: u64 = 0x9E37_79B9_7F4A_7C15;

#[derive(Default)]
pub struct Dictionary {
    /// The dictionary page: each integer, or each text after its length.
    pub page: Vec<u8>,
    pub indices: Vec<u32>,
    spans: Vec<Range<usize>>,
    table: HashTable<u32>,
    hasher: RandomState,
}

impl Dictionary {
    pub fn distinct(&self) -> usize {
        self.spans.len()
    }

    pub fn texts(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.spans.iter().map(|span| &self.page[span.clone()])
    }

    #[inline]
    fn index_of(&mut self, text: &[u8]) -> u32 {
        let Self { page, spans, table, hasher, .. } = self;
        let known = |index: &u32| &page[spans[*index as usize].clone()];
        let hash = hasher.hash_one(text);
        if let Some(&index) = table.find(hash, |index| known(index) == text) {
            return index;
        }
        let index = spans.len() as u32;
        table.insert_unique(hash, index, |index| hasher.hash_one(known(index)));
        page.extend_from_slice(&(text.len() as u32).to_le_bytes());
        spans.push(page.len()..page.len() + text.len());
        page.extend_from_slice(text);
        index
    }

    /// Adds some rows, none of which is null.
    pub fn add(&mut self, array: &StringArray, rows: Range<usize>) {
        let (bytes, ends) = (array.value_data(), &array.value_offsets()[rows.start..=rows.end]);
        let all = &bytes[ends[0] as usize..ends[rows.len()] as usize];
        let width = ends[1] - ends[0];
        // A source, a run or a device is mostly the same in every row.
        if all[width as usize..] == all[..all.len() - width as usize]
            && ends.windows(2).fold(true, |even, at| even & (at[1] - at[0] == width))
        {
            let index = self.index_of(&all[..width as usize]);
            return self.indices.extend(std::iter::repeat_n(index, rows.len()));
        }
        self.indices.reserve(rows.len());
        let mut last = None;
        for at in ends.windows(2) {
            let text = &bytes[at[0] as usize..at[1] as usize];
            let index = match last {
                Some((before, index)) if before == text => index,
                _ => self.index_of(text),
            };
            last = Some((text, index));
            self.indices.push(index);
        }
    }

    /// Takes all of a column's integers, unless too many are distinct for that to pay.
    pub fn of_numbers(&mut self, numbers: &[i64]) -> bool {
        let Some(&first) = numbers.first() else { return true };
        self.page.extend_from_slice(&first.to_le_bytes());
        let mut known = HashMap::from_iter([(first, 0)]);
        // Most columns have few values, which are found here without a probe.
        let mut recent = [(first, 0); 1 << RECENT_BITS];
        self.indices.resize(numbers.len(), 0);
        for (block, indices) in numbers.chunks(BLOCK).zip(self.indices.chunks_mut(BLOCK)) {
            let is_even = block.iter().fold(true, |all, number| all & (*number == block[0]));
            for (&number, index) in
                block[..if is_even { 1 } else { block.len() }].iter().zip(&mut *indices)
            {
                let slot = (number as u64).wrapping_mul(SCATTER) >> (u64::BITS - RECENT_BITS);
                let slot = &mut recent[slot as usize];
                if slot.0 != number {
                    let next = known.len() as u32;
                    let index = *known.entry(number).or_insert_with(|| {
                        self.page.extend_from_slice(&number.to_le_bytes());
                        next
                    });
                    *slot = (number, index);
                }
                *index = slot.1;
            }
            if is_even {
                let index = indices[0];
                indices.fill(index);
            }
            if known.len() > MOST_NUMBERS {
                return false;
            }
        }
        self.spans.resize(known.len(), 0..0);
        true
    }

    pub fn clear(&mut self) {
        self.page.clear();
        self.indices.clear();
        self.spans.clear();
        self.table.clear();
    }
}
