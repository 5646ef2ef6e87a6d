//! Totals, unions and ranks of rows by key.

use super::catalog::{Catalog, Known};
use super::cover::Gathered;
use super::rows::{Row, Rows, Step};
use crate::columns::NULL;
use crate::generated::track;
use foldhash::HashMap;

/// Rows of a label mostly have the key that its last row had, which saves hashing it.
const RECENT_LABELS: usize = 1 << 12;

/// Where the keys of labels or of tracks come from.
pub enum Keys<'a> {
    /// A key for each, in 32 bits.
    Table(&'a [[u8; 4]]),
    /// A label's own id.
    Label,
    /// A label's kind.
    Kind,
    /// A track's device.
    Device,
    /// All are 0.
    Same,
}

impl Keys<'_> {
    #[inline(always)]
    fn of(&self, id: u32, known: &Known) -> i32 {
        match self {
            Self::Table(keys) => keys.get(id as usize).map_or(-1, |key| i32::from_ne_bytes(*key)),
            Self::Label => id as i32,
            Self::Kind => known.sorts[id as usize].kind.into(),
            Self::Device => known.tracks.list[id as usize][track::DEVICE] as i32,
            Self::Same => 0,
        }
    }
}

/// `tfwire._schema.rows.Grouping`.
#[allow(missing_docs)]
pub struct Grouping<'a> {
    pub steps: &'a [i64],
    pub labels: Keys<'a>,
    pub tracks: Keys<'a>,
    pub roles: i64,
    pub least_ns: i64,
    pub clipped: i64,
    pub is_of_work: bool,
}

impl Grouping<'_> {
    /// Whether all rows count, each under its label alone.
    fn is_plain(&self) -> bool {
        matches!((&self.labels, &self.tracks), (Keys::Label, Keys::Same))
            && (self.roles, self.least_ns, self.is_of_work) == (-1, 0, false)
            && self.steps.iter().all(|key| *key == 0)
    }

    fn is_by_kind(&self) -> bool {
        matches!(self.labels, Keys::Kind) && (self.least_ns, self.is_of_work) == (0, false)
    }

    /// The keys of a row's track and label, unless it is left out.
    #[inline(always)]
    fn of(&self, row: &Row, known: &Known) -> Option<(i32, i32)> {
        (self.roles >> row.role() & 1 == 1 && row.own >= self.least_ns).then_some(())?;
        (!self.is_of_work || known.sorts[row.label as usize].is_work()).then_some(())?;
        let label = Some(self.labels.of(row.label, known)).filter(|key| *key >= 0)?;
        Some((self.tracks.of(row.track(), known), label)).filter(|keys| keys.0 >= 0)
    }
}

/// What is added up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    /// The rows' own time.
    Own,
    /// The same, with that time in place of the step's key, so that rows can be ranked.
    Each,
    /// The same, with its start in place of the step's key.
    Start,
    /// The time in each step in which at least one of them ran.
    Busy,
    /// Not a time, but how many rows had been added by the last of them.
    Order,
}

/// The keys of a step, a track and a label.
pub type Key = (i64, i32, i32);

/// A numerator, a denominator, and the count to which the values are padded with zeros.
pub type Quantile = (i64, i64, i64);

/// The values of one track's and label's key.
#[allow(missing_docs)]
pub struct Spread {
    pub keys: (i32, i32),
    pub count: i64,
    pub total: i64,
    pub quantiles: Vec<f64>,
}

/// A count of rows and a time for each key.
#[derive(Default)]
pub struct Tally {
    places: HashMap<Key, u32>,
    /// In the order in which the keys were met. A time stops at the highest that fits.
    pub entries: Vec<(Key, i64, i64)>,
    recent: Vec<u32>,
    added: i64,
    is_by_row: bool,
}

impl Tally {
    #[inline(always)]
    fn entry(&mut self, key: Key, label: u32) -> &mut (Key, i64, i64) {
        let recent = &mut self.recent[label as usize % RECENT_LABELS];
        if self.entries.get(*recent as usize).is_none_or(|entry| entry.0 != key) {
            *recent = *self.places.entry(key).or_insert_with(|| {
                self.entries.push((key, 0, 0));
                self.entries.len() as u32 - 1
            });
        }
        &mut self.entries[*recent as usize]
    }

    /// Adds the rows that have keys.
    pub fn add(&mut self, rows: &Rows, catalog: &Catalog, grouping: &Grouping, measure: Measure) {
        let (known, mut added) = (&*catalog.read(), self.added);
        self.recent.resize(RECENT_LABELS, 0);
        self.is_by_row = measure == Measure::Each;
        // The totals of every label are wanted of every row, and need no lookup.
        let is_by_label =
            measure == Measure::Own && grouping.is_plain() && known.sorts.len() < rows.list.len();
        let mut by_label = vec![(0, 0_i64); if is_by_label { known.sorts.len() } else { 0 }];
        for (step, &key) in rows.steps.iter().zip(grouping.steps).filter(|(_, key)| **key >= 0) {
            let list = &rows.list[step.rows.clone()];
            let list = if grouping.is_of_work { &list[step.work.clone()] } else { list };
            if measure == Measure::Busy {
                self.unite(key, step, list, grouping, known);
                continue;
            }
            if is_by_label {
                for row in list {
                    row.fetch_later();
                    let (count, time) = &mut by_label[row.label as usize];
                    (*count, *time) = (*count + 1, time.saturating_add(row.own));
                }
                continue;
            }
            for row in list {
                let Some((track, label)) = grouping.of(row, known) else { continue };
                let first = match measure {
                    Measure::Each => row.own,
                    Measure::Start => row.start,
                    _ => key,
                };
                let entry = self.entry((first, track, label), row.label);
                let time =
                    if measure == Measure::Order { added } else { entry.2.saturating_add(row.own) };
                (entry.1, entry.2, added) = (entry.1 + 1, time, added + 1);
            }
        }
        self.added = added;
        for (label, (count, time)) in (0..).zip(by_label).filter(|(_, sums)| sums.0 > 0) {
            let entry = self.entry((0, 0, label), label as u32);
            (entry.1, entry.2) = (entry.1 + count, entry.2.saturating_add(time));
        }
    }

    #[inline(never)]
    fn unite(&mut self, key: i64, step: &Step, list: &[Row], grouping: &Grouping, known: &Known) {
        let (mut groups, mut places, mut recent) = (Vec::new(), HashMap::default(), [0; 64]);
        let last = step.start.saturating_add(step.wall);
        let mut rest = list;
        while let Some((row, later)) = rest.split_first() {
            rest = later;
            row.fetch_later();
            let Some(keys) = grouping.of(row, known) else { continue };
            let recent =
                &mut recent[(keys.0 as usize).wrapping_mul(7).wrapping_add(keys.1 as usize) % 64];
            if groups.get(*recent).is_none_or(|group: &(_, _, _, _)| group.0 != keys) {
                *recent = *places.entry(keys).or_insert_with(|| {
                    groups.push((keys, 0, 0_i64, Gathered::default()));
                    groups.len() - 1
                });
            }
            let (_, count, lost, gathered) = &mut groups[*recent];
            *count += 1;
            if row.start == NULL {
                // A row with no start overlaps nothing that is known.
                *lost = lost.saturating_add(row.duration);
                continue;
            }
            let is_clipped = grouping.clipped >> row.role() & 1 == 1;
            let cut = |time: i64| if is_clipped { time.max(step.start).min(last) } else { time };
            let (start, end) = (cut(row.start), cut(row.end()));
            gathered.add((start, end));
            // The spans within one add nothing to its time.
            if is_clipped && grouping.is_by_kind() {
                let (sorts, roles, kind) = (&known.sorts[..], grouping.roles, keys.1 as u8);
                let is_within = |own: &Row| {
                    (own.track() == row.track() && own.start >= start && own.end() <= end)
                        && (roles >> own.role() & 1 == 0 || sorts[own.label as usize].kind == kind)
                };
                while let Some((own, later)) = rest.split_first().filter(|own| is_within(own.0)) {
                    own.fetch_later();
                    (*count, rest) = (*count + (roles >> own.role() & 1), later);
                }
            }
        }
        for ((track, label), count, lost, mut gathered) in groups {
            gathered.drop_covered();
            let lengths = gathered.united().into_iter().map(|(start, end)| end - start);
            let entry = self.entry((key, track, label), 0);
            (entry.1, entry.2) =
                (entry.1 + count, lengths.chain([lost]).fold(entry.2, i64::saturating_add));
        }
    }

    /// For each track's and label's key in order, the spread of its rows' times if they were added
    /// with [`Measure::Each`], and otherwise that of its totals over the steps' keys.
    pub fn spreads(self, quantiles: &[Quantile]) -> Vec<Spread> {
        let Self { places, entries, is_by_row, .. } = self;
        drop(places);
        let mut values = Vec::from_iter(entries.into_iter().map(|(key, count, time)| {
            let (value, copies) = if is_by_row { (key.0, count) } else { (time, 1) };
            ((key.1, key.2), value, copies)
        }));
        values.sort_unstable_by_key(|&((track, label), value, _)| {
            (i64::from(track) << 32 | i64::from(label), value)
        });
        Vec::from_iter(values.chunk_by(|a, b| a.0 == b.0).map(|own| {
            let count: i64 = own.iter().map(|value| value.2).sum();
            let times = own.iter().map(|value| value.1.saturating_mul(value.2));
            let quantiles = quantiles.iter().map(|&(numerator, denominator, padded)| {
                let zeros = (padded - count).max(0);
                let ranked = |rank: i64| {
                    let mut passed = zeros;
                    let found = own.iter().find(|value| {
                        passed += value.2;
                        passed > rank
                    });
                    found.filter(|_| rank >= zeros).map_or(0, |value| value.1) as f64
                };
                let place = numerator * (count + zeros - 1);
                let (rank, part) = (place / denominator, place % denominator);
                let (low, high) = (ranked(rank), ranked(rank + i64::from(part > 0)));
                low + (high - low) * part as f64 / denominator as f64
            });
            let total = times.fold(0, i64::saturating_add);
            Spread { keys: own[0].0, count, total, quantiles: quantiles.collect() }
        }))
    }
}
