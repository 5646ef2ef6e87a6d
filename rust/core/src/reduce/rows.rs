//! The rows of some whole steps.

use super::catalog::{Catalog, Known};
use crate::columns::NULL;
use crate::generated::limit::{DAY_NS, LATEST_NS, LONGEST_NS};
use crate::generated::{kind, role};
use crate::parallel;
use bytemuck::{Pod, Zeroable, cast_slice, pod_collect_to_vec};
use foldhash::{HashMap, HashSet};
use std::ops::Range;

const ROLE_BITS: u32 = 5;
/// Threads share the rows in pieces of about this many.
const PIECE_ROWS: usize = 1 << 16;

/// One op, kernel or span.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Row {
    /// In nanoseconds, or [`NULL`].
    pub start: i64,
    /// In nanoseconds.
    pub duration: i64,
    /// The part of that which no row within it took.
    pub own: i64,
    /// What ran.
    pub label: u32,
    track_and_role: u32,
}

impl Row {
    /// One that has no role yet.
    #[inline]
    pub fn new([start, duration, own]: [i64; 3], label: u32, track: u32) -> Self {
        let track_and_role = track << ROLE_BITS;
        Self { start, duration, own: own.max(0), label, track_and_role }
    }

    /// Rows whose pages are not touched yet.
    pub fn blanks(count: usize) -> Vec<Self> {
        bytemuck::zeroed_vec(count)
    }

    /// Has the system provide the pages of blank rows, a third of the cost of filling them, for as
    /// long as `may_go_on`.
    pub fn touch(rows: &mut [Self], may_go_on: impl Fn() -> bool) {
        let pages = rows.iter_mut().step_by(4096 / size_of::<Self>());
        pages.take_while(|_| may_go_on()).for_each(|row| row.start = NULL);
    }

    /// Where it ran.
    #[inline]
    pub fn track(&self) -> u32 {
        self.track_and_role >> ROLE_BITS
    }

    #[inline]
    pub(super) fn role(&self) -> u8 {
        (self.track_and_role % (1 << ROLE_BITS)) as u8
    }

    /// For a pass over many rows, which would otherwise wait for memory a quarter of its time.
    #[inline(always)]
    pub(super) fn fetch_later(&self) {
        crate::cache::fetch(std::ptr::from_ref(self).wrapping_add(80));
    }

    #[inline]
    fn with_role(self, role: u8) -> Self {
        Self { track_and_role: self.track() << ROLE_BITS | u32::from(role), ..self }
    }

    #[inline]
    pub(super) fn end(&self) -> i64 {
        self.start + self.duration
    }
}

/// One step. What lies outside every step has [`NULL`] for its number, start and wall time.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Step {
    pub rows: Range<usize>,
    /// The part of its rows that has all the work, counted from the first.
    pub work: Range<usize>,
    /// Its source and record.
    key: (i64, i64),
    pub number: i64,
    pub start: i64,
    pub wall: i64,
}

impl Step {
    /// The starts that are on the step's clock. They may lie before or after the step.
    fn clock(&self) -> Range<i64> {
        match (self.number, self.wall) {
            (NULL, _) => NULL + 1..i64::MAX,
            (_, NULL) => 0..0,
            (_, wall) => {
                let last = self.start.saturating_add(wall.max(DAY_NS));
                self.start.saturating_sub(DAY_NS).max(NULL + 1)..last.saturating_add(1)
            }
        }
    }
}

/// Rows, step by step.
#[derive(Clone, Default)]
pub struct Rows {
    /// In the order of their source.
    pub list: Vec<Row>,
    /// What ties each to its cause: the id of a launch, or else when it became runnable. Most
    /// answers need none, and then this is empty.
    pub links: Vec<i64>,
    /// Those that are wanted, in order.
    pub steps: Vec<Step>,
    /// Whether the steps lie on one time line, so that a row of one may explain a gap in another.
    pub is_continuous: bool,
}

/// What [`Rows::select`] met.
#[derive(Default)]
pub struct Selected {
    /// How many rows passed the filters, duplicates too.
    pub rows: usize,
    /// How many had impossible times.
    pub unsound: usize,
    /// How many were not on their step's clock.
    pub off_clock: usize,
    /// The first start of any other.
    pub earliest: Option<i64>,
    /// How many rows each step has left.
    pub counts: Vec<usize>,
    /// The tracks that those are on.
    pub tracks: HashSet<u32>,
    /// The steps in which a graph began twice on one track.
    pub restarted: Vec<usize>,
    work: Vec<Range<usize>>,
}

#[inline]
fn is_sound(row: &Row) -> bool {
    (0..=LONGEST_NS).contains(&row.duration)
        && (row.start == NULL || (-LATEST_NS..=LATEST_NS).contains(&row.start))
}

impl Rows {
    /// That of the row at a place, or [`NULL`].
    #[inline]
    pub(super) fn link(&self, at: usize) -> i64 {
        self.links.get(at).copied().unwrap_or(NULL)
    }

    /// Adds rows that have no steps yet.
    pub fn append(&mut self, mut later: Self) {
        if self.list.is_empty() {
            (self.list, self.links) = (later.list, later.links);
            return;
        }
        if !(self.links.is_empty() && later.links.is_empty()) {
            self.links.resize(self.list.len(), NULL);
            later.links.resize(later.list.len(), NULL);
        }
        self.list.extend(later.list);
        self.links.extend(later.links);
    }

    /// Takes away the rows from a place on, before there are steps.
    pub fn split_off(&mut self, at: usize) -> Self {
        fn tail<T>(all: &mut Vec<T>, at: usize) -> Vec<T> {
            if at == 0 { std::mem::take(all) } else { all.split_off(at.min(all.len())) }
        }
        Self { list: tail(&mut self.list, at), links: tail(&mut self.links, at), ..Self::default() }
    }

    /// Takes the number of rows, source, record, number, start and wall time of every step, and the
    /// places of those that are wanted. `None` if they do not agree with the rows.
    pub fn divide(&mut self, columns: [&[i64]; 6], kept: &[usize]) -> Option<()> {
        let [counts, sources, records, numbers, starts, walls] = columns;
        let mut bounds = vec![0_usize];
        for count in counts {
            bounds.push(bounds.last()?.checked_add(usize::try_from(*count).ok()?)?);
        }
        (bounds.last() == Some(&self.list.len()) && kept.is_sorted_by(|a, b| a < b))
            .then_some(())?;
        let steps = kept.iter().map(|&at| {
            let (rows, number) = (bounds[at]..*bounds.get(at + 1)?, *numbers.get(at)?);
            let is_timed = number != NULL && *starts.get(at)? != NULL && *walls.get(at)? != NULL;
            let (start, wall) = if is_timed { (starts[at], walls[at]) } else { (NULL, NULL) };
            Some(Step {
                rows,
                work: 0..0,
                key: (*sources.get(at)?, *records.get(at)?),
                number,
                start,
                wall,
            })
        });
        self.steps = steps.collect::<Option<_>>()?;
        Some(())
    }

    /// The place of the step of each source and record, or -1.
    pub fn places(&self, sources: &[i64], records: &[i64]) -> Vec<i64> {
        let known: HashMap<_, _> = self.steps.iter().map(|step| step.key).zip(0..).collect();
        let mut last = ((NULL, NULL), -1);
        Vec::from_iter(sources.iter().copied().zip(records.iter().copied()).map(|key| {
            if key != last.0 {
                last = (key, known.get(&key).copied().unwrap_or(-1));
            }
            last.1
        }))
    }

    /// The steps as bytes, and then the rows and their links, for this process to read again.
    pub fn dump(&self) -> (Vec<u8>, [&[u8]; 2]) {
        let heading =
            [self.steps.len() as i64, self.is_continuous.into(), self.list.len() as i64, 0, 0];
        let steps = self.steps.iter().map(|step| {
            let [rows, work] =
                [&step.rows, &step.work].map(|own| (own.start as i64) << 32 | own.end as i64);
            [rows, work, step.number, step.start, step.wall]
        });
        let numbers = [heading].into_iter().chain(steps).flatten();
        (
            numbers.flat_map(i64::to_ne_bytes).collect(),
            [cast_slice(&self.list), cast_slice(&self.links)],
        )
    }

    /// The rows that were dumped.
    pub fn load(bytes: &[u8]) -> Self {
        let records = bytes.as_chunks::<8>().0.as_chunks::<5>().0.iter();
        let mut records = records.map(|record| record.map(i64::from_ne_bytes));
        let range = |both: i64| (both as u64 >> 32) as usize..both as u32 as usize;
        let [count, is_continuous, rows, ..] = records.next().unwrap_or_default();
        let steps = records.take(count as usize).map(|[rows, work, number, start, wall]| Step {
            rows: range(rows),
            work: range(work),
            key: (0, 0),
            number,
            start,
            wall,
        });
        let steps = Vec::from_iter(steps);
        let rest = bytes.get(size_of::<[i64; 5]>() * (1 + steps.len())..).unwrap_or_default();
        let (list, links) = rest
            .split_at_checked((rows as usize).saturating_mul(size_of::<Row>()))
            .unwrap_or_default();
        let (list, links) = (pod_collect_to_vec(list), pod_collect_to_vec(links));
        Self { steps, list, links, is_continuous: is_continuous == 1 }
    }

    /// Keeps the rows that count, and gives each its role. Every label must have been explained.
    pub fn select(&mut self, catalog: &Catalog, threads: usize) -> Selected {
        let (known, mut rest, mut at) = (&*catalog.read(), &mut self.list[..], 0);
        let (mut jobs, mut size, mut links) = (vec![Vec::new()], 0, &mut self.links[..]);
        for (index, step) in self.steps.iter().enumerate() {
            parallel::take(&mut rest, step.rows.start - at);
            parallel::take(&mut links, step.rows.start - at);
            let (count, job) = (step.rows.len(), jobs.len() - 1);
            let own = (parallel::take(&mut rest, count), parallel::take(&mut links, count));
            jobs[job].push((index, step, own));
            (at, size) = (step.rows.end, size + step.rows.len());
            if size >= PIECE_ROWS {
                jobs.push(Vec::new());
                size = 0;
            }
        }
        let parts = parallel::map(jobs, threads, |steps| {
            let mut found = Selected::default();
            steps.into_iter().for_each(|(index, step, rows)| found.add(index, step, rows, known));
            found
        });
        let found = parts.into_iter().reduce(Selected::joined).unwrap_or_default();
        let mut kept = 0;
        // A few rows that were left out may stay between the steps, where nothing reads them.
        let is_sparse = found.counts.iter().sum::<usize>() < self.list.len() / 2;
        for ((step, count), work) in self.steps.iter_mut().zip(&found.counts).zip(&found.work) {
            step.work = work.clone();
            step.rows.end = step.rows.start + count;
            if is_sparse {
                self.list.copy_within(step.rows.clone(), kept);
                if !self.links.is_empty() {
                    self.links.copy_within(step.rows.clone(), kept);
                }
                step.rows = kept..kept + count;
                kept += count;
            }
        }
        if is_sparse {
            self.list.truncate(kept);
            self.list.shrink_to_fit();
            self.links.truncate(kept);
            self.links.shrink_to_fit();
        }
        found
    }

    /// How many rows the steps have, or before they are known, how many there are.
    pub fn count(&self) -> usize {
        match self.steps.is_empty() {
            true => self.list.len(),
            false => self.steps.iter().map(|step| step.rows.len()).sum(),
        }
    }
}

impl Selected {
    /// Moves the rows that are kept to the front of a step's.
    #[inline(never)]
    fn add(
        &mut self,
        index: usize,
        step: &Step,
        (rows, links): (&mut [Row], &mut [i64]),
        known: &Known,
    ) {
        let clock = step.clock();
        let is_kernel = |row: &Row| {
            let sort = &known.sorts[row.label as usize];
            sort.kind == kind::KERNEL && sort.is_kept && is_sound(row) && clock.contains(&row.start)
        };
        let has_kernels = step.number != NULL && known.has_kernels && rows.iter().any(is_kernel);
        let (mut kept, mut selected, mut earliest) = (0, 0, self.earliest.unwrap_or(i64::MAX));
        let (mut work, mut begun) = (Range { start: usize::MAX, end: 0 }, Vec::new());
        let usual = clock.start.max(-LATEST_NS)..clock.end.min(LATEST_NS + 1);
        let (sorts, variants, mut at) = (&known.sorts[..], 2 * usize::from(has_kernels), 0);
        while let Some(track) = rows.get(at).map(Row::track) {
            let (is_wanted, before) = (known.chips[track as usize] >= 0, kept);
            while let Some(&row) = rows.get(at).filter(|row| row.track() == track) {
                rows[at].fetch_later();
                let sort = &sorts[row.label as usize];
                let mut role = sort.roles[variants + usize::from(row.own < row.duration)];
                at += 1;
                if usual.contains(&row.start) && (0..=LONGEST_NS).contains(&row.duration) {
                    earliest = earliest.min(row.start);
                } else if is_sound(&row) {
                    self.off_clock += usize::from(step.number != NULL);
                    role = role::UNPLACED;
                } else {
                    self.unsound += 1;
                    continue;
                }
                if !(sort.is_selected && is_wanted) {
                    continue;
                }
                selected += 1;
                if sort.is_kept {
                    if sort.is_first {
                        begun.push(track);
                    }
                    if sort.is_work() {
                        work = work.start.min(kept)..kept + 1;
                    }
                    rows[kept] = row.with_role(role);
                    if let Some(&link) = links.get(at - 1) {
                        links[kept] = link;
                    }
                    kept += 1;
                }
            }
            if kept > before {
                self.tracks.insert(track);
            }
        }
        begun.sort_unstable();
        self.restarted.extend(begun.windows(2).any(|pair| pair[0] == pair[1]).then_some(index));
        (self.rows, self.earliest) =
            (self.rows + selected, (earliest < i64::MAX).then_some(earliest));
        self.counts.push(kept);
        self.work.push(work.start.min(work.end)..work.end);
    }

    fn joined(mut self, later: Self) -> Self {
        self.rows += later.rows;
        self.unsound += later.unsound;
        self.off_clock += later.off_clock;
        self.earliest = self.earliest.into_iter().chain(later.earliest).min();
        self.counts.extend(later.counts);
        self.work.extend(later.work);
        self.tracks.extend(later.tracks);
        self.restarted.extend(later.restarted);
        self
    }
}
