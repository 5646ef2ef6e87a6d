//! Finds the spans that may explain a gap in the work, and their traits.

use super::account::Window;
use super::cover::{Cover, Interval, seek};
use super::launches::Launches;
use super::rows::Row;
use crate::cache::{AHEAD, fetch_at};
use crate::generated::{limit, role};

/// Threads share a time line in parts with about this many spans, which then stay in the cache.
pub(super) const PART_SPANS: usize = 1 << 13;

/// A span's label, role and traits.
pub type Winner = (u32, u8, u8);

/// How the spans of a role take part in the layers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    None,
    /// Nothing but their thread decides their ranks, and no more is told of them.
    Plain,
    WithTraits,
}

/// What is known of a time line.
pub(super) struct Scene<'a> {
    /// No row counts past `limit`.
    pub rows: &'a [Row],
    pub limit: i64,
    pub windows: &'a [Window],
    pub gaps: &'a Cover,
    /// The work that is no copy.
    pub compute: Cover,
    /// The rows that may explain a gap.
    pub spans: &'a Candidates,
    pub launches: &'a Launches,
}

/// A span that covers part of a gap. `first` and `end` count only the time in gaps.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub first: i64,
    pub end: i64,
    pub length: i64,
    pub winner: Winner,
    /// Its place among the rows, which breaks ties.
    pub order: u32,
    /// Its track, until `Stacks` makes this its node in those of its part of the time line.
    pub stack: u32,
}

/// The places of some rows, in blocks that each know the time which they lie within.
#[derive(Default)]
pub(super) struct Candidates {
    places: Vec<u32>,
    /// A block's first start, its last end, and where among the places it ends.
    blocks: Vec<(i64, i64, usize)>,
}

impl Candidates {
    const BLOCK: usize = 256;

    pub fn len(&self) -> usize {
        self.places.len()
    }

    #[inline]
    pub fn push(&mut self, place: u32, row: &Row) {
        self.places.push(place);
        match self.blocks.last_mut().filter(|_| self.places.len() % Self::BLOCK != 1) {
            Some(last) => *last = (last.0.min(row.start), last.1.max(row.end()), self.places.len()),
            None => self.blocks.push((row.start, row.end(), self.places.len())),
        }
    }

    pub fn append(&mut self, later: Self) {
        let before = self.places.len();
        self.blocks.extend(later.blocks.iter().map(|block| (block.0, block.1, before + block.2)));
        self.places.extend(later.places);
    }

    /// Those whose rows overlap an interval, in order.
    pub fn overlapping<'a>(
        &'a self,
        rows: &'a [Row],
        (from, to): Interval,
    ) -> impl Iterator<Item = u32> {
        let firsts = [0].into_iter().chain(self.blocks.iter().map(|block| block.2));
        let near = self.blocks.iter().zip(firsts).filter(move |(b, _)| b.0 < to && b.1 > from);
        let places = near.flat_map(|(block, first)| first..block.2).map(move |at| {
            self.places.get(at + AHEAD).inspect(|later| fetch_at(rows, **later));
            self.places[at]
        });
        places.filter(move |at| rows[*at as usize].start < to && rows[*at as usize].end() > from)
    }
}

impl Scene<'_> {
    /// Where an interval lies once only the time in gaps is counted, if any of it does.
    #[inline]
    fn in_gaps(&self, start: i64, end: i64, near: &mut usize) -> Option<Interval> {
        let first = self.gaps.until(start, near);
        Some((first, self.gaps.until(end, &mut near.clone()))).filter(|own| own.0 < own.1)
    }

    /// `parts` is by role, on other threads and on those that run the steps.
    pub fn of_rows(&self, places: impl Iterator<Item = u32>, parts: &[[Part; 2]]) -> Vec<Span> {
        let launches = self.launches;
        let [mut gap, mut last_gap, mut call, mut launch] = [0; 4];
        let spans = places.filter_map(|order| {
            let row = &self.rows[order as usize];
            let (start, end) = (row.start, row.end().min(self.limit));
            let is_driver = launches.drivers[row.track() as usize];
            let part = parts[usize::from(row.role())][usize::from(is_driver)];
            (part != Part::None).then_some(())?;
            let (first, last) = self.in_gaps(start, end, &mut gap)?;
            let span = |traits| {
                let winner = (row.label, row.role(), traits);
                Some(Span {
                    first,
                    end: last,
                    length: end - start,
                    winner,
                    order,
                    stack: row.track(),
                })
            };
            if part == Part::Plain {
                return span(limit::DRIVER as u8 * u8::from(is_driver));
            }
            seek(&launches.main_starts, &mut call, |time| *time < start);
            let delay = if is_driver {
                seek(&self.gaps.intervals, &mut last_gap, |gap| gap.1 < end);
                let around = self.gaps.intervals.get(last_gap).filter(|gap| gap.0 < end);
                around.map(|gap| end - gap.0)
            } else {
                seek(&launches.starts, &mut launch, |time| *time < end);
                launches.starts.get(launch).map(|next| next.saturating_sub(end))
            };
            let longest = limit::PROMPT_SHARE * (end - start) as f64;
            let traits = [
                (limit::DRIVER, is_driver),
                (limit::ASIDE, launches.main_starts.get(call).is_none_or(|time| *time >= end)),
                (limit::PROMPT, delay.is_some_and(|delay| (delay as f64) < longest)),
            ];
            span(traits.iter().map(|(bit, has)| *bit as u8 * u8::from(*has)).sum())
        });
        // Unlike `collect`, this runs the nested loops of `places` as loops.
        let mut found = Vec::with_capacity(self.spans.len().min(2 * PART_SPANS));
        spans.for_each(|span| found.push(span));
        found
    }

    /// The waits for launched work in a part of the time line, as spans.
    pub fn queued(&self, part: Interval) -> impl Iterator<Item = Span> {
        let (winner, order, mut gap) = ((0, role::QUEUED, limit::DRIVER as u8), u32::MAX, 0);
        self.launches.queued(self, part).into_iter().filter_map(move |(start, end)| {
            let (first, last) = self.in_gaps(start, end, &mut gap)?;
            Some(Span { first, end: last, length: end - start, winner, order, stack: 0 })
        })
    }
}

#[inline]
pub(super) fn slot((_, role, traits): Winner) -> usize {
    usize::from(role) * limit::TRAITS as usize + usize::from(traits)
}
