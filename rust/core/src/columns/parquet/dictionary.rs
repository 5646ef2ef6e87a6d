//! The distinct values of a column in one row group, and each row's index among them.

use super::encodings::long_run;
use arrow_array::StringArray;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::BuildHasher;
use std::ops::Range;

const MOST_NUMBERS: usize = 1 << 14;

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
        let (mut known, mut rest) = (HashMap::default(), numbers);
        self.indices.reserve(numbers.len());
        while let Some(&number) = rest.first() {
            let next = known.len() as u32;
            let index = *known.entry(number).or_insert_with(|| {
                self.page.extend_from_slice(&number.to_le_bytes());
                next
            });
            // Short runs would only make branches that are hard to predict.
            match long_run(rest) {
                Some(run) => {
                    self.indices.extend(std::iter::repeat_n(index, run));
                    rest = &rest[run..];
                }
                None => {
                    self.indices.push(index);
                    rest = &rest[1..];
                }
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
