//! Lays rows out in lanes, and finds the arrows between them.

use super::catalog::{Catalog, Known};
use super::graph::edges;
use super::rows::{Row, Rows, Step};
use crate::columns::NULL;
use crate::generated::kind;
use crate::generated::limit::{DAY_NS, LATEST_NS, SCANNED_LANES};
use foldhash::HashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// For each track, the board that it is drawn on, and the one for its rows on another clock.
pub type Boards = HashMap<u32, (u32, u32)>;

/// A row as it is drawn. Its start counts from the origin.
#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub start: i64,
    pub duration: i64,
    pub label: u32,
    /// First its board, and then its lane.
    pub lane: u32,
    pub step: u32,
    row: u32,
}

/// The lanes of a device or a thread.
#[derive(Default)]
struct Board {
    lanes: Vec<u32>,
    /// For each of the first few lanes, the ends of the slices that are open in it.
    open: [Vec<i64>; SCANNED_LANES as usize],
    /// The end and the depth of each other lane, in which nothing is nested.
    others: BinaryHeap<Reverse<(i64, usize)>>,
}

impl Board {
    /// The depth of the first lane that has room for a slice.
    #[inline]
    fn place(&mut self, start: i64, end: i64, nests: bool) -> usize {
        for (depth, open) in self.open.iter_mut().enumerate() {
            while open.pop_if(|last| *last <= start).is_some() {}
            if open.last().is_none_or(|last| nests && end <= *last) {
                open.push(end);
                return depth;
            }
        }
        let is_free = self.others.peek().is_some_and(|first| first.0.0 <= start);
        let free = is_free.then(|| self.others.pop()).flatten();
        let depth = free.map_or(self.open.len() + self.others.len(), |free| free.0.1);
        self.others.push(Reverse((end, depth)));
        depth
    }
}

/// A timeline. It holds the slices of the rows that were laid out last.
#[derive(Default)]
pub struct Canvas {
    /// What is printed for each label, before each arrow from it, and for each lane.
    pub looks: Vec<Box<[u8]>>,
    #[allow(missing_docs)]
    pub arrow_titles: Vec<Box<[u8]>>,
    #[allow(missing_docs)]
    pub places: Vec<Box<[u8]>>,
    /// How many rows were moved from another clock.
    pub moved: usize,
    boards: Vec<Board>,
    lanes: u32,
    pub(super) slices: Vec<Slice>,
    pub(super) step_numbers: Vec<i64>,
    /// The slices at the tail and the head of each, by head.
    pub(super) arrows: Vec<(u32, u32)>,
    /// The places of the same arrows, by tail.
    pub(super) by_tail: Vec<u32>,
    /// Whether a slice is the head of at most one arrow, that from its launch.
    pub(super) has_launches: bool,
    /// More than the id of any arrow of the rows before these.
    pub(super) first_id: u64,
}

/// Rows on another clock keep their spacing, and those without a time follow one another.
fn move_strays(
    rows: &mut [Row],
    slices: &mut [Slice],
    step: &Step,
    origin: i64,
    boards: &Boards,
) -> usize {
    let first = if step.start == NULL { origin } else { step.start };
    let near =
        first.saturating_sub(DAY_NS).max(origin)..=first.saturating_add(step.wall.max(2 * DAY_NS));
    let strays = (0..rows.len()).filter(|at| !near.contains(&rows[*at].start));
    let time = |start: i64| if start == NULL { 0 } else { start };
    let mut strays = Vec::from_iter(strays.map(|at| (time(rows[at].start), at)));
    strays.sort_unstable();
    let (mut previous, mut placed, mut reached) = (None::<i64>, first, first);
    for &(start, at) in &strays {
        let since = previous.replace(start).map(|previous| start.saturating_sub(previous));
        placed = match since {
            Some(since) if start != 0 && since <= DAY_NS / 24 => placed.saturating_add(since),
            _ => reached,
        };
        reached = reached.max(placed.saturating_add(rows[at].duration));
        rows[at].start = placed.min(LATEST_NS);
        slices[at].start = placed.saturating_sub(origin);
        slices[at].lane = boards[&rows[at].track()].1;
    }
    strays.len()
}

/// From each launch to its kernels. A device's clock may lag, and no arrow points back in time.
fn launches(rows: &[Row], links: &[i64], known: &Known) -> Vec<(usize, usize)> {
    let on_device = |at: &usize| {
        matches!(known.sorts[rows[*at].label as usize].kind, kind::KERNEL | kind::COPY)
    };
    let linked = (0..links.len()).filter(|at| links[*at] != NULL);
    let (kernels, launches): (Vec<_>, Vec<_>) = linked.partition(on_device);
    let launches: HashMap<_, _> = launches.into_iter().map(|at| (links[at], at)).collect();
    let pairs = kernels.into_iter().filter_map(|at| Some((*launches.get(&links[at])?, at)));
    pairs.filter(|(launch, kernel)| rows[*launch].start < rows[*kernel].start).collect()
}

impl Canvas {
    /// Takes the slices of one step, and the arrows between its rows.
    fn add_step(
        &mut self,
        rows: &mut [Row],
        index: usize,
        step: &Step,
        origin: i64,
        boards: &Boards,
    ) {
        let (mut board, first) = ((u32::MAX, 0), self.slices.len());
        self.slices.extend(rows.iter().zip(first as u32..).map(|(own, row)| {
            if board.0 != own.track() {
                board = (own.track(), boards[&own.track()].0);
            }
            let (start, duration) = (own.start.saturating_sub(origin), own.duration);
            Slice { start, duration, label: own.label, lane: board.1, step: index as u32, row }
        }));
        self.moved += move_strays(rows, &mut self.slices[first..], step, origin, boards);
    }

    /// Replaces the slices with those of some rows, which it uses up. It gives the board and the
    /// depth of each lane that is new, which needs a place before anything is printed.
    pub fn lay_out(
        &mut self,
        mut rows: Rows,
        catalog: &Catalog,
        boards: &Boards,
        origin: i64,
        has_arrows: bool,
    ) -> Vec<(u32, usize)> {
        self.first_id += self.slices.len().max(self.arrows.len()) as u64;
        (self.slices, self.has_launches) =
            (Vec::with_capacity(rows.list.len()), rows.is_continuous);
        self.step_numbers = rows.steps.iter().map(|step| step.number).collect();
        self.arrows.clear();
        for (index, step) in rows.steps.iter().enumerate() {
            let (own, first) = (&mut rows.list[step.rows.clone()], self.slices.len());
            self.add_step(own, index, step, origin, boards);
            let mut add =
                |tail, head| self.arrows.push(((first + tail) as u32, (first + head) as u32));
            if rows.is_continuous {
                let links = rows.links.get(step.rows.clone()).filter(|_| has_arrows);
                let found = launches(own, links.unwrap_or_default(), &catalog.read());
                found.into_iter().for_each(|(tail, head)| add(tail, head));
                continue;
            }
            let slices = &mut self.slices[first..];
            slices.sort_by_key(|slice| slice.start);
            let own = Vec::from_iter(slices.iter().map(|slice| own[slice.row as usize - first]));
            let row = |at: usize| slices[at].row as usize - first;
            let found = if has_arrows { edges(&own, catalog) } else { Vec::new() };
            found.into_iter().for_each(|(tail, head)| add(row(tail), row(head)));
        }
        drop(rows);
        if self.has_launches {
            self.sort_by_board();
        }
        self.point_arrows_at_slices();
        self.fill_lanes()
    }

    /// A span may enclose rows of any step, and comes before those that it encloses.
    fn sort_by_board(&mut self) {
        let mut ends =
            vec![0; self.slices.iter().map(|slice| slice.lane as usize + 2).max().unwrap_or(0)];
        self.slices.iter().for_each(|slice| ends[slice.lane as usize + 1] += 1);
        (1..ends.len()).for_each(|board| ends[board] += ends[board - 1]);
        let mut sorted = self.slices.clone();
        for slice in &self.slices {
            sorted[ends[slice.lane as usize]] = *slice;
            ends[slice.lane as usize] += 1;
        }
        self.slices = sorted;
        for own in self.slices.chunk_by_mut(|a, b| a.lane == b.lane) {
            own.sort_by_key(|slice| (slice.start, Reverse(slice.duration)));
        }
    }

    fn point_arrows_at_slices(&mut self) {
        let mut slice_of = vec![0; self.slices.len()];
        self.slices.iter().zip(0..).for_each(|(slice, at)| slice_of[slice.row as usize] = at);
        for (tail, head) in &mut self.arrows {
            (*tail, *head) = (slice_of[*tail as usize], slice_of[*head as usize]);
        }
        self.arrows.sort_by_cached_key(|arrow| i64::from(arrow.1));
        self.by_tail = Vec::from_iter(0..self.arrows.len() as u32);
        self.by_tail.sort_by_cached_key(|at| i64::from(self.arrows[*at as usize].0));
    }

    fn fill_lanes(&mut self) -> Vec<(u32, usize)> {
        let mut new = Vec::new();
        for slice in &mut self.slices {
            if slice.lane as usize >= self.boards.len() {
                self.boards.resize_with(slice.lane as usize + 1, Board::default);
            }
            let board = &mut self.boards[slice.lane as usize];
            let end = slice.start.saturating_add(slice.duration);
            let depth = board.place(slice.start, end, self.has_launches);
            if depth == board.lanes.len() {
                board.lanes.push(self.lanes);
                new.push((slice.lane, depth));
                self.lanes += 1;
            }
            slice.lane = board.lanes[depth];
        }
        new
    }

    /// How many slices there are to print.
    pub fn count(&self) -> usize {
        self.slices.len()
    }
}
