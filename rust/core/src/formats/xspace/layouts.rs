//! Recognizes an event's stats from those of an earlier event, without parsing them.
//!
//! Like events differ only within the values of their stats. A *layout* masks those bits out, but
//! for the values that tell shapes apart. What is left decides how the bytes parse, so an event
//! that leaves the same as a valid one is valid too, and has its shape.

use super::event::{self, Number, Value};
use super::shapes::Uses;
use crate::message::wire::{self, Span};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::{BuildHasher, Hasher};

const SLOT_BITS: u32 = 15;
/// Past this many words, all is forgotten, since the events are then hardly alike.
const MOST_WORDS: usize = 1 << 20;
/// The bit that ends a varint or not, and that tells ASCII from text that has to be checked.
const HIGH_BIT: u8 = 0x80;

const NO_NUMBERS: [u32; Number::Group as usize + 1] = [0; _];

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Layout {
    mask: Box<[u64]>,
    /// Where each [`Number`] begins among the stats, or 0.
    numbers: [u32; NO_NUMBERS.len()],
    pub has_numbers: bool,
    pub has_late_fields: bool,
}

impl Layout {
    /// `None` if the event is not valid.
    fn of(event: Span<'_>, stats: Span<'_>, uses: &Uses) -> Option<Self> {
        let (mut mask, mut numbers) = (vec![0xff; stats.end - stats.start], NO_NUMBERS);
        let raw = event::decode(event, |id, value, place| {
            let (found, Some(start)) = (uses.get(&id), place.start.checked_sub(stats.start)) else {
                return;
            };
            if let Some(number) = found.and_then(|found| found.number)
                && matches!(value, Value::Signed(_) | Value::Unsigned(_))
            {
                numbers[number as usize] = start as u32;
            }
            mask[start..][..place.len()].fill(match value {
                _ if found.is_some_and(|found| found.is_value) => 0xff,
                Value::Text(text) if !text.is_ascii() => 0xff,
                Value::Float(_) | Value::Bytes(_) => 0,
                _ => HIGH_BIT,
            });
        })?;
        mask.resize(mask.len().next_multiple_of(8), 0);
        let mask = mask.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
        Some(Self {
            mask,
            numbers,
            has_numbers: numbers != NO_NUMBERS,
            has_late_fields: raw.has_late_fields,
        })
    }

    #[inline(always)]
    pub fn number(&self, number: Number, stats: Span<'_>) -> Option<i64> {
        let at = Some(self.numbers[number as usize]).filter(|at| *at > 0)?;
        Some(wire::varint(stats.buffer, stats.start + at as usize).ok()?.0 as i64)
    }

    /// What the mask leaves of some stats. `None` if they end within a word of the file's end.
    #[inline(always)]
    fn left<'a>(&'a self, stats: Span<'a>) -> Option<impl Iterator<Item = u64> + Clone> {
        let words = stats.buffer.get(stats.start..)?.as_chunks().0.get(..self.mask.len())?;
        Some(words.iter().zip(&self.mask).map(|(word, mask)| u64::from_le_bytes(*word) & mask))
    }
}

/// An event's plane and kind of line, its metadata id, and the size of its stats.
type Sort = (u64, i64, u32);

/// Events that leave the same under one layout.
#[derive(Clone, Copy)]
struct Kind {
    sort: Sort,
    layout: u32,
    /// Where in [`Layouts::words`] that begins.
    left: u32,
    shape: u32,
}

/// What one thread has seen.
pub struct Layouts {
    list: Vec<Layout>,
    numbers: HashMap<Layout, u32>,
    kinds: Vec<Kind>,
    words: Vec<u64>,
    known: HashTable<(u64, u32)>,
    /// By a cheap hash of a sort, the kind of the last such event.
    recent: Vec<u32>,
    hasher: RandomState,
}

impl Default for Layouts {
    fn default() -> Self {
        let (list, numbers, kinds, words, known, hasher) = Default::default();
        Self { list, numbers, kinds, words, known, recent: vec![0; 1 << SLOT_BITS], hasher }
    }
}

#[inline(always)]
fn slot((place, id, size): Sort) -> usize {
    let mixed = id as u64 ^ u64::from(size) << 24 ^ place << 40;
    (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize
}

impl Layouts {
    #[inline(always)]
    fn is_like(&self, kind: &Kind, left: impl Iterator<Item = u64>) -> bool {
        left.zip(&self.words[kind.left as usize..]).fold(0, |odd, (a, b)| odd | a ^ b) == 0
    }

    /// The hash of what a layout leaves, and the kind that leaves the same.
    #[inline(never)]
    fn search(&self, sort: Sort, layout: u32, stats: Span<'_>) -> Option<(u64, Option<u32>)> {
        let (left, mut hasher) =
            (self.list[layout as usize].left(stats)?, self.hasher.build_hasher());
        left.clone()
            .chain([sort.0, sort.1 as u64, layout.into()])
            .for_each(|w| hasher.write_u64(w));
        let hash = hasher.finish();
        let found = self.known.find(hash, |(_, at)| {
            let kind = &self.kinds[*at as usize];
            (kind.sort, kind.layout) == (sort, layout) && self.is_like(kind, left.clone())
        });
        Some((hash, found.map(|found| found.1)))
    }

    /// An event's shape and layout, if it has the layout of the last one of its sort.
    #[inline(always)]
    pub fn find(&mut self, place: u64, id: i64, stats: Span<'_>) -> Option<(u32, &Layout)> {
        let sort = (place, id, (stats.end - stats.start) as u32);
        let mut kind =
            self.kinds.get(self.recent[slot(sort)] as usize).filter(|k| k.sort == sort)?;
        let layout = &self.list[kind.layout as usize];
        if !self.is_like(kind, layout.left(stats)?) {
            let at = self.search(sort, kind.layout, stats)?.1?;
            (kind, self.recent[slot(sort)]) = (&self.kinds[at as usize], at);
        }
        Some((kind.shape, layout))
    }

    /// The same for any event. `None` if it is not valid.
    #[inline(never)]
    pub fn learn(
        &mut self,
        place: u64,
        event: Span<'_>,
        uses: &Uses,
        shape: impl FnOnce() -> u32,
    ) -> Option<(u32, &Layout)> {
        if self.words.len() + self.kinds.len() > MOST_WORDS {
            *self = Self::default();
        }
        let (raw, stats) = event::head(event)?;
        let sort = (place, raw.metadata_id, (stats.end - stats.start) as u32);
        let layout =
            *self.numbers.entry(Layout::of(event, stats, uses)?).or_insert_with_key(|new| {
                self.list.push(new.clone());
                self.list.len() as u32 - 1
            });
        let at = match self.search(sort, layout, stats) {
            None => return Some((shape(), &self.list[layout as usize])),
            Some((_, Some(at))) => at,
            Some((hash, None)) => {
                let (at, left) = (self.kinds.len() as u32, self.words.len() as u32);
                self.words.extend(self.list[layout as usize].left(stats)?);
                self.kinds.push(Kind { sort, layout, left, shape: shape() });
                self.known.insert_unique(hash, (hash, at), |known| known.0);
                at
            }
        };
        self.recent[slot(sort)] = at;
        Some((self.kinds[at as usize].shape, &self.list[layout as usize]))
    }
}
