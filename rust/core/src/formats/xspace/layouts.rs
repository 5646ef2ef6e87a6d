//! Recognizes an event's stats from those of an earlier event, without parsing them.
//!
//! Like events differ only within the values of their stats. A *layout* masks those bits out, but
//! for the values that tell shapes apart. What is left decides how the bytes parse, so an event
//! that leaves the same as a valid one is valid too, and has its shape.

use super::event::{self, Number, Value};
use super::shapes::Uses;
use crate::message::wire::Span;
use bytemuck::cast;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::{BuildHasher, Hasher};
use wide::u8x16;

const SLOT_BITS: u32 = 15;
/// Past this many words, all is forgotten, since the events are then hardly alike.
const MOST_WORDS: usize = 1 << 19;
/// The bit that ends a varint or not, and that tells ASCII from text that has to be checked.
const HIGH_BIT: u8 = 0x80;

type Word = [u8; 16];

/// Where among the stats a [`Number`] begins and, for one end of a link, its type or else 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub number: u8,
    pub value: u32,
    pub type_value: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Layout {
    mask: Box<[Word]>,
    pub numbers: Box<[Place]>,
    pub has_late_fields: bool,
}

impl Layout {
    /// `None` if the event is not valid.
    fn of(event: Span<'_>, stats: Span<'_>, uses: &Uses) -> Option<Self> {
        let mut mask = vec![0xff; stats.end - stats.start];
        let mut starts = [0; Number::ConsumerType as usize + 1];
        let raw = event::decode(event, |id, value, place| {
            let (found, Some(start)) = (uses.get(&id), place.start.checked_sub(stats.start)) else {
                return;
            };
            if let Some(number) = found.and_then(|found| found.number)
                && matches!(value, Value::Signed(_) | Value::Unsigned(_))
            {
                starts[number as usize] = start as u32;
            }
            mask[start..][..place.len()].fill(match value {
                _ if found.is_some_and(|found| found.is_value) => 0xff,
                Value::Text(text) if !text.is_ascii() => 0xff,
                Value::Float(_) | Value::Bytes(_) => 0,
                _ => HIGH_BIT,
            });
        })?;
        mask.resize(mask.len().next_multiple_of(size_of::<Word>()), 0);
        let numbers = (0..=Number::Consumer as usize).filter(|at| starts[*at] > 0).map(|at| {
            let type_value = if at < Number::Producer as usize { 0 } else { starts[at + 2] };
            Place { number: at as u8, value: starts[at], type_value }
        });
        let (mask, has_late_fields) = (mask.as_chunks().0.into(), raw.has_late_fields);
        Some(Self { mask, numbers: numbers.collect(), has_late_fields })
    }

    /// What the mask leaves of some stats. `None` if they end within a word of the file's end.
    #[inline(always)]
    fn left<'a>(&'a self, stats: &'a [u8]) -> Option<impl Iterator<Item = u8x16> + Clone> {
        let words = stats.as_chunks().0.get(..self.mask.len())?;
        Some(
            words
                .iter()
                .zip(&self.mask)
                .map(|(word, mask)| u8x16::from(*word) & u8x16::from(*mask)),
        )
    }
}

/// An event's plane and kind of line, its metadata id, and the size of its stats.
pub type Sort = (u64, i64, u32);

/// Events that leave the same under one layout.
#[derive(Clone, Copy)]
struct Kind {
    sort: Sort,
    layout: u32,
    /// Where in [`Layouts::words`] that begins.
    left: u32,
    shape: u32,
    /// The kind of its sort that came after it the last time. Programs repeat themselves.
    next: u32,
}

/// What one thread has seen.
pub struct Layouts {
    list: Vec<Layout>,
    numbers: HashMap<Layout, u32>,
    kinds: Vec<Kind>,
    words: Vec<u8x16>,
    known: HashTable<(u64, u32)>,
    /// By a cheap hash of a sort, the kind of the last such event, and that expected of the next.
    recent: Vec<[u32; 2]>,
    hasher: RandomState,
}

impl Default for Layouts {
    fn default() -> Self {
        let (list, numbers, kinds, words, known, hasher) = Default::default();
        Self { list, numbers, kinds, words, known, recent: vec![[0; 2]; 1 << SLOT_BITS], hasher }
    }
}

/// Events often come in the order of their ids, and so find their slots in the cache.
#[inline(always)]
fn slot((place, id, size): Sort) -> usize {
    let mixed = (u64::from(size) ^ place << 24).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed >> (64 - SLOT_BITS)).wrapping_add(id as u64) as usize % (1 << SLOT_BITS)
}

/// Stats are given with all that follows them in the file.
impl Layouts {
    #[inline(always)]
    fn is_like(&self, kind: &Kind, left: impl Iterator<Item = u8x16>) -> bool {
        left.zip(&self.words[kind.left as usize..]).all(|(a, b)| a == *b)
    }

    /// The hash of what a layout leaves, and the kind that leaves the same.
    fn search(&self, sort: Sort, layout: u32, stats: &[u8]) -> Option<(u64, Option<u32>)> {
        let (left, mut hasher) =
            (self.list[layout as usize].left(stats)?, self.hasher.build_hasher());
        hasher.write_u128(cast([sort.0 ^ u64::from(layout) << 32, sort.1 as u64]));
        left.clone().for_each(|word| hasher.write_u128(cast(word)));
        let hash = hasher.finish();
        let found = self.known.find(hash, |(_, at)| {
            let kind = &self.kinds[*at as usize];
            (kind.sort, kind.layout) == (sort, layout) && self.is_like(kind, left.clone())
        });
        Some((hash, found.map(|found| found.1)))
    }

    /// An event's shape and layout, if it is of the kind that was expected.
    #[inline(always)]
    pub fn expected(&mut self, sort: Sort, stats: &[u8]) -> Option<(u32, &Layout)> {
        let at = self.recent[slot(sort)][1];
        let kind = self.kinds.get(at as usize).filter(|kind| kind.sort == sort)?;
        let layout = &self.list[kind.layout as usize];
        (!layout.has_late_fields && self.is_like(kind, layout.left(stats)?)).then_some(())?;
        self.recent[slot(sort)] = [at, kind.next];
        Some((kind.shape, layout))
    }

    /// The same for any event. `None` if it is not valid.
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
        let (raw, span) = event::head(event)?;
        let sort = (place, raw.metadata_id, (span.end - span.start) as u32);
        let (stats, [last, _]) = (&span.buffer[span.start..], self.recent[slot(sort)]);
        let like = self.kinds.get(last as usize).filter(|kind| kind.sort == sort).copied();
        let at = match like.and_then(|like| self.search(sort, like.layout, stats)?.1) {
            Some(at) => at,
            None => {
                let entry = self.numbers.entry(Layout::of(event, span, uses)?);
                let layout = *entry.or_insert_with_key(|new| {
                    self.list.push(new.clone());
                    self.list.len() as u32 - 1
                });
                match self.search(sort, layout, stats) {
                    None => return Some((shape(), &self.list[layout as usize])),
                    Some((_, Some(at))) => at,
                    Some((hash, None)) => {
                        let (next, left) = (self.kinds.len() as u32, self.words.len() as u32);
                        self.words.extend(self.list[layout as usize].left(stats)?);
                        self.kinds.push(Kind { sort, layout, left, shape: shape(), next });
                        self.known.insert_unique(hash, (hash, next), |known| known.0);
                        next
                    }
                }
            }
        };
        if like.is_some() {
            self.kinds[last as usize].next = at;
        }
        let kind = &self.kinds[at as usize];
        self.recent[slot(sort)] = [at, kind.next];
        Some((kind.shape, &self.list[kind.layout as usize]))
    }
}
