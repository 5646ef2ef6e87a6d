//! Gives each event a step, and orders the events step by step.

use super::descent::descend;
use super::event::Number;
use super::ids::each;
use super::links::{Linked, state};
use super::outline::Outline;
use super::{NONE, role};
use crate::parallel;
use crate::reduce::seek;
use foldhash::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

const PIECE_EVENTS: usize = 1 << 16;

/// A start, an end and a step.
pub type Window = (i64, i64, u32);

/// What the steps spread from. Steps are numbered from 0.
#[derive(Default)]
pub struct Roots {
    /// How many steps there are.
    pub steps: u32,
    /// Events, each with its step.
    pub events: Vec<(u32, u32)>,
    /// The step of each `group_id` that has one. If this is empty, groups are ignored.
    pub groups: Vec<(i64, u32)>,
    /// For events that nothing else places, the steps' times in ascending order.
    pub windows: Vec<Window>,
    /// The same for planes that have their own, by position.
    pub plane_windows: Vec<(usize, Vec<Window>)>,
    /// Whether the windows place every event, whatever its links.
    pub by_time: bool,
}

/// What a step's events cover.
#[derive(Clone, Default)]
pub struct Extent {
    /// How many there are.
    pub rows: usize,
    /// The first start and the last end.
    pub all: Option<(i64, i64)>,
    /// The same for those that are work.
    pub work: Option<(i64, i64)>,
}

/// The events, step by step.
pub struct Divided {
    pub(super) linked: Linked,
    /// Within a step they keep their order in the file.
    pub(super) runs: Vec<Range<u32>>,
    order: OnceLock<Vec<u32>>,
    /// One for each step, and a last one for the events outside every step.
    pub extents: Vec<Extent>,
    /// When the work ended that was already queued before the first step's.
    pub backlog_end: Option<i64>,
}

impl Divided {
    /// The events of the runs, one by one.
    pub(super) fn order(&self) -> &[u32] {
        self.order.get_or_init(|| {
            let mut order = Vec::with_capacity(self.linked.states.len());
            self.runs.iter().for_each(|run| order.extend(run.clone()));
            order
        })
    }

    /// The events as they were, to be divided in another way.
    pub fn undone(self) -> Linked {
        self.linked
    }
}

impl Extent {
    fn add(&mut self, other: &Self) {
        self.rows += other.rows;
        other.all.inspect(|range| widen(&mut self.all, *range));
        other.work.inspect(|range| widen(&mut self.work, *range));
    }
}

fn widen(range: &mut Option<(i64, i64)>, (start, end): (i64, i64)) {
    *range = Some(range.map_or((start, end), |old| (old.0.min(start), old.1.max(end))));
}

/// The step at a time, and the times around that which have the same.
/// `near` is where to look first.
#[inline(never)]
fn step_at(windows: &[Window], near: &mut usize, time: i64) -> (u32, Range<i64>) {
    *near = windows.len().min(*near);
    seek(windows, near, |window| window.0 <= time);
    let (begun, later) = windows.split_at(*near);
    let next = later.first().map_or(i64::MAX, |window| window.0);
    match begun.last() {
        Some(&(start, end, step)) if time <= end => (step, start..next.min(end.saturating_add(1))),
        _ => (NONE, begun.last().map_or(i64::MIN, |last| last.0.max(last.1 + 1))..next),
    }
}

impl Linked {
    /// For each plane, the start of the first device event whose launch was recorded. One with no
    /// launch that is earlier still was launched before the profile began.
    fn horizons(&self, outline: &Outline) -> Vec<Option<i64>> {
        let on_device = |at: usize| self.role(at) & role::DEVICE != 0;
        let horizons = outline.planes.iter().map(|plane| {
            let lines = outline.lines[plane.lines.clone()].iter().map(|line| line.events.clone());
            let events = lines.flat_map(|events| events.take_while(|at| on_device(*at)));
            let launched = events.filter(|at| self.cause(*at).is_some_and(|c| !on_device(c)));
            launched.map(|at| self.events.list[at]).filter(|e| e.is_timed()).map(|e| e.start).min()
        });
        horizons.collect()
    }

    fn steps(&self, outline: &Outline, roots: &Roots, threads: usize) -> Vec<u32> {
        // A step is firm if it is passed on to the spans inside. One that was found by time is not.
        const FIRM: u8 = 1;
        let events = &self.events.list[..];
        let groups: HashMap<_, _> = roots.groups.iter().copied().collect();
        let grouped = each(if groups.is_empty() { &[] } else { self.events.ids.of(Number::Group) });
        let grouped = grouped.map(|(id, event)| (event, groups.get(&id).copied().unwrap_or(NONE)));
        let given =
            grouped.chain(roots.events.iter().copied()).map(|(at, step)| (at, (step, FIRM)));
        let own: HashMap<_, _> = roots.plane_windows.iter().map(|own| (own.0, &own.1)).collect();
        let windows = (0..outline.planes.len()).map(|plane| own.get(&plane).copied());
        let windows = &Vec::from_iter(windows.map(|own| own.unwrap_or(&roots.windows)));
        let horizons = &self.horizons(outline);
        let rule = || {
            let (states, by_time) = (&self.states[..events.len()], roots.by_time);
            // Neighbouring events mostly share a step: those of this line that start at these times.
            let (mut line, mut times, mut step) = (0..0, 0..0, NONE);
            let [mut place, mut near] = [0; 2];
            #[inline(always)]
            move |at: usize, parent: Option<(u32, u8)>| {
                let is_linked = states[at] & state::LINKED != 0 && !by_time;
                if is_linked || parent.is_some_and(|parent| parent.1 == FIRM) {
                    return (parent.map_or(NONE, |parent| parent.0), FIRM);
                }
                let start = events[at].start;
                if !(line.contains(&at) && times.contains(&start)) {
                    seek(&outline.lines, &mut place, |own| own.events.end <= at);
                    let own = &outline.lines[place];
                    // An event with no time starts before any other.
                    let first = horizons[own.plane].filter(|_| !by_time).unwrap_or(i64::MIN + 1);
                    if start < first {
                        return (NONE, 0);
                    }
                    (line, (step, times)) =
                        (own.events.clone(), step_at(windows[own.plane], &mut near, start));
                    times.start = times.start.max(first);
                }
                (step, 0)
            }
        };
        descend(&self.parents, given, threads, rule).0
    }

    fn extent(&self, events: Range<usize>) -> Extent {
        let [mut all, mut work] = [(i64::MAX, i64::MIN); 2];
        let own = self.events.list[events.clone()].iter().zip(&self.states[events.clone()]);
        for (event, state) in own.filter(|(event, _)| event.is_timed()) {
            all = (all.0.min(event.start), all.1.max(event.end()));
            if state & state::WORK != 0 {
                work = (work.0.min(event.start), work.1.max(event.end()));
            }
        }
        let [all, work] = [all, work].map(|own| (own.0 <= own.1).then_some(own));
        Extent { rows: events.len(), all, work }
    }

    /// Spreads the steps from their roots, along the links and into the spans that they contain.
    pub fn divide(self, outline: &Outline, roots: &Roots, threads: usize) -> Divided {
        let steps = self.steps(outline, roots, threads);
        // Neighbouring events mostly share a step, so they are counted and moved in runs.
        let jobs = steps.chunks(PIECE_EVENTS).zip((0..).step_by(PIECE_EVENTS)).collect();
        let found = parallel::map(jobs, threads, |(steps, mut first)| {
            Vec::from_iter(steps.chunk_by(|a, b| a == b).map(|run| {
                first += run.len();
                (roots.steps.min(run[0]) as usize, self.extent(first - run.len()..first))
            }))
        });
        let mut extents = vec![Extent::default(); roots.steps as usize + 1];
        let (mut next, mut total) = (vec![0; extents.len()], 0);
        for (step, own) in found.iter().flatten() {
            extents[*step].add(own);
            next[*step] += 1;
        }
        next.iter_mut().for_each(|count| (*count, total) = (total, total + *count));
        let (outside, mut runs, mut first) = (next[roots.steps as usize], vec![0..0; total], 0);
        for (step, own) in found.iter().flatten() {
            runs[next[*step]] = first..first + own.rows as u32;
            (next[*step], first) = (next[*step] + 1, first + own.rows as u32);
        }
        let first_work = extents[..roots.steps as usize].iter().filter_map(|e| e.work).min();
        let queued = runs[outside..]
            .iter()
            .cloned()
            .flatten()
            .filter(|at| self.states[*at as usize] & state::WORK != 0);
        let queued = queued.map(|at| self.events.list[at as usize]).filter(|event| {
            event.is_timed() && first_work.is_some_and(|first| event.start < first.0)
        });
        let backlog_end = queued.map(|event| event.end()).max();
        Divided { linked: self, runs, order: OnceLock::new(), extents, backlog_end }
    }
}
