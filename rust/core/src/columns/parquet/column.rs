//! One column of a row group: gathers its values, and gives them as the body of a page.

use super::dictionary::Dictionary;
use super::encodings::{self, Levels};
use crate::columns::Type;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, UInt32Type};
use arrow_array::{Array, ArrowPrimitiveType, ListArray};
use arrow_buffer::ToByteSlice;
use std::ops::Range;

pub const PLAIN: i32 = 0;
pub const RLE: i32 = 3;
pub const RLE_DICTIONARY: i32 = 8;
/// The least and greatest text of a column stand in the footer only if they are this short.
const BOUND_BYTES: usize = 256;

pub struct Column {
    pub name: &'static str,
    pub kind: Type,
    pub dictionary: Dictionary,
    repetitions: Levels,
    definitions: Levels,
    /// The values that are not null: of 64-bit integers and flags, or else in their plain form.
    numbers: Vec<i64>,
    plain: Vec<u8>,
    present: usize,
}

fn bounds_of(mut numbers: impl Iterator<Item = i64>) -> Option<[i64; 2]> {
    let first = numbers.next()?;
    Some(numbers.fold([first; 2], |[least, most], n| [least.min(n), most.max(n)]))
}

impl Column {
    pub fn new(name: &'static str, kind: Type) -> Self {
        let (dictionary, repetitions, definitions, numbers, plain) = Default::default();
        Self { name, kind, dictionary, repetitions, definitions, numbers, plain, present: 0 }
    }

    /// Takes an array of this column's type.
    pub fn add(&mut self, array: &dyn Array) {
        if self.kind == Type::Int64List {
            return self.add_lists(array.as_list());
        }
        let mut end = 0;
        let mut add = |(start, stop): (usize, usize)| {
            self.definitions.add(0, start - end);
            self.add_present(array, start..stop);
            end = stop;
        };
        match array.nulls() {
            Some(nulls) => nulls.valid_slices().for_each(&mut add),
            None if array.is_empty() => {}
            None => add((0, array.len())),
        }
        self.definitions.add(0, array.len() - end);
    }

    fn add_plain<T: ArrowPrimitiveType>(&mut self, array: &dyn Array, rows: Range<usize>) {
        let start = self.plain.len();
        self.plain.extend_from_slice(array.as_primitive::<T>().values()[rows].to_byte_slice());
        if cfg!(target_endian = "big") {
            self.plain[start..].chunks_mut(size_of::<T::Native>()).for_each(<[u8]>::reverse);
        }
    }

    fn add_present(&mut self, array: &dyn Array, rows: Range<usize>) {
        self.definitions.add(1, rows.len());
        self.present += rows.len();
        match self.kind {
            Type::Text => self.dictionary.add(array.as_string(), rows),
            Type::Int32 => self.add_plain::<Int32Type>(array, rows),
            Type::UInt32 => self.add_plain::<UInt32Type>(array, rows),
            Type::Float64 => self.add_plain::<Float64Type>(array, rows),
            Type::Bool => {
                let flags = array.as_boolean().values().slice(rows.start, rows.len());
                self.numbers.extend(flags.iter().map(i64::from));
            }
            _ => self.numbers.extend_from_slice(&array.as_primitive::<Int64Type>().values()[rows]),
        }
    }

    /// A null list is defined to level 0, an empty one to 1, and an item, never null, to 3.
    fn add_lists(&mut self, lists: &ListArray) {
        let items = lists.values().as_primitive::<Int64Type>().values();
        for (row, at) in lists.value_offsets().windows(2).enumerate() {
            self.repetitions.add(0, 1);
            if lists.is_null(row) || at[0] == at[1] {
                self.definitions.add(lists.is_valid(row).into(), 1);
                continue;
            }
            let own = &items[at[0] as usize..at[1] as usize];
            self.repetitions.add(1, own.len() - 1);
            self.definitions.add(3, own.len());
            self.numbers.extend_from_slice(own);
            self.present += own.len();
        }
    }

    /// The bytes that are held beyond a fixed amount for each row.
    pub fn variable_bytes(&self) -> usize {
        self.dictionary.page.len()
            + 8 * self.numbers.len() * usize::from(self.kind == Type::Int64List)
    }

    /// The number of values with the nulls, and that of the nulls.
    pub fn counts(&self) -> (usize, usize) {
        let all = self.definitions.count();
        (all, all - self.present)
    }

    /// The least and the greatest value in their plain form, by which a query skips a row group.
    pub fn bounds(&self) -> Option<[Vec<u8>; 2]> {
        match self.kind {
            Type::Int64 => {
                // A whole dictionary has each of the values once.
                let distinct =
                    self.dictionary.page.as_chunks().0[..self.dictionary.distinct()].iter();
                let bounds = bounds_of(distinct.map(|number| i64::from_le_bytes(*number)));
                Some(
                    bounds
                        .or_else(|| bounds_of(self.numbers.iter().copied()))?
                        .map(|bound| bound.to_le_bytes().to_vec()),
                )
            }
            Type::Float64 => {
                let reals = self.plain.as_chunks().0.iter().map(|real| f64::from_le_bytes(*real));
                let reals = reals.filter(|real| !real.is_nan());
                let bounds = [reals.clone().min_by(f64::total_cmp)?, reals.max_by(f64::total_cmp)?];
                Some(bounds.map(|bound| bound.to_le_bytes().to_vec()))
            }
            Type::Text => {
                let texts = self.dictionary.texts();
                let bounds = [texts.clone().min()?, texts.max()?];
                bounds.iter().all(|b| b.len() <= BOUND_BYTES).then(|| bounds.map(<[u8]>::to_vec))
            }
            _ => None,
        }
    }

    /// Writes a data page's levels and values, and gives the encoding of the values.
    ///
    /// Deltas would be smaller, but fastparquet misreads them and older Sparks refuse them.
    pub fn write(&mut self, page: &mut Vec<u8>) -> i32 {
        if self.kind == Type::Int64List {
            self.repetitions.write(page);
        }
        self.definitions.write(page);
        match self.kind {
            _ if self.present == 0 => {}
            Type::Int64 | Type::Int64List if !self.dictionary.of_numbers(&self.numbers) => {
                page.extend(self.numbers.iter().flat_map(|number| number.to_le_bytes()));
            }
            Type::Text | Type::Int64 | Type::Int64List => {
                encodings::indices(&self.dictionary.indices, self.dictionary.distinct(), page);
                return RLE_DICTIONARY;
            }
            Type::Bool => encodings::pack(self.numbers.iter().map(|&flag| flag as u64), 1, page),
            _ => page.extend_from_slice(&self.plain),
        }
        PLAIN
    }

    /// Begins the next row group, in the same memory.
    pub fn clear(&mut self) {
        (self.repetitions, self.definitions, self.present) = Default::default();
        self.dictionary.clear();
        self.numbers.clear();
        self.plain.clear();
    }
}
