//! Finds the threads that run the steps, and when they launched work.

use super::catalog::{Known, Track};
use super::cover::{Gathered, Interval, seek, sort_by_start};
use super::rows::Row;
use super::spans::Scene;
use crate::generated::{role, track};
use foldhash::{HashMap, HashSet};

/// A list that is not copied as it grows.
type Blocks<T> = Vec<Vec<T>>;

#[inline(always)]
fn push<T>(blocks: &mut Blocks<T>, item: T) {
    match blocks.last_mut().filter(|block| block.len() < block.capacity()) {
        Some(block) => block.push(item),
        None => {
            let mut block = Vec::with_capacity(16 << blocks.len().min(8));
            block.push(item);
            blocks.push(block);
        }
    }
}

/// The launches, calls and markers of one track.
#[derive(Default)]
struct Lane {
    track: u32,
    /// Its launches and calls.
    blocks: Blocks<Interval>,
    has_markers: bool,
    has_launches: bool,
    /// The modules of its calls, in their order.
    called: Vec<u32>,
}

/// Those of all tracks.
#[derive(Default)]
pub(super) struct Signs {
    lanes: Vec<Lane>,
    places: HashMap<u32, usize>,
    last: usize,
    calls: Gathered,
    /// The module and start of each launch or call that names one.
    named: Blocks<(u32, i64)>,
}

impl Signs {
    /// A row does not count past `limit`.
    #[inline]
    pub fn add(&mut self, row: &Row, known: &Known, limit: i64) {
        let track = row.track();
        if self.lanes.get(self.last).is_none_or(|lane| lane.track != track) {
            self.last = *self.places.entry(track).or_insert_with(|| {
                self.lanes.push(Lane { track, ..Lane::default() });
                self.lanes.len() - 1
            });
        }
        let (lane, span) = (&mut self.lanes[self.last], (row.start, row.end().min(limit)));
        let module = known.sorts[row.label as usize].module;
        match row.role() {
            role::MARKER => return lane.has_markers = true,
            role::LAUNCH => lane.has_launches = true,
            _ => {
                lane.called.extend((lane.called.last() != Some(&module)).then_some(module));
                self.calls.add(span);
            }
        }
        if module != 0 {
            push(&mut self.named, (module, row.start));
        }
        push(&mut lane.blocks, span);
    }

    /// Nothing can be added after this.
    pub fn append(&mut self, later: Self) {
        self.lanes.extend(later.lanes);
        self.calls.append(later.calls);
        self.named.extend(later.named);
    }
}

/// What the launches tell.
pub(super) struct Launches {
    /// Whether each track is of a thread that runs the steps. No other can delay a launch.
    pub drivers: Vec<bool>,
    /// When each call of the main function began, and each launch on those threads.
    pub main_starts: Vec<i64>,
    pub starts: Vec<i64>,
    launching: Vec<Interval>,
    /// The stretches in which a call was under way.
    pub calls: Vec<Interval>,
}

impl Launches {
    /// `main` are the modules that did a good part of the work.
    pub fn of(signs: &Signs, main: &[u32], known: &Known) -> Self {
        let threads = |has: &dyn Fn(&Lane) -> bool| {
            let lanes = signs.lanes.iter().filter(|lane| has(lane));
            HashSet::from_iter(
                lanes.map(|own| known.tracks.list[own.track as usize][track::THREAD_ID]),
            )
        };
        let leads = |lane: &Lane| lane.called.iter().any(|module| main.contains(module));
        let has_leader = signs.lanes.iter().any(leads);
        let calls = |lane: &Lane| if has_leader { leads(lane) } else { !lane.called.is_empty() };
        let marking = threads(&|lane| lane.has_markers || calls(lane));
        let threads = if marking.is_empty() { threads(&|lane| lane.has_launches) } else { marking };
        let is_driver =
            |own: &Track| threads.is_empty() || threads.contains(&own[track::THREAD_ID]);
        let drivers = Vec::from_iter(known.tracks.list.iter().map(is_driver));
        let named = signs.named.iter().flatten().filter(|own| main.contains(&own.0));
        let mut main_starts = Vec::from_iter(named.map(|own| own.1));
        if main_starts.is_empty() {
            let blocks = signs.lanes.iter().flat_map(|lane| &lane.blocks);
            blocks.for_each(|block| main_starts.extend(block.iter().map(|span| span.0)));
        }
        let driving = signs.lanes.iter().filter(|lane| drivers[lane.track as usize]);
        let mut driven =
            Vec::from_iter(driving.flat_map(|lane| &lane.blocks).map(Vec::as_slice)).concat();
        main_starts.sort();
        sort_by_start(&mut driven);
        Self {
            starts: driven.iter().map(|interval| interval.0).collect(),
            launching: Gathered::from_iter(driven).united(),
            calls: signs.calls.clone().united(),
            main_starts,
            drivers,
        }
    }

    /// The waits for work that had already been launched, which no host span can be blamed for.
    pub fn queued(&self, scene: &Scene, (from, to): Interval) -> Vec<Interval> {
        let all = &scene.compute.intervals;
        let [first, last] = [from, to].map(|time| all.partition_point(|busy| busy.0 <= time));
        let mut idle_from = all[..first].last().map_or(scene.windows[0].start, |busy| busy.1);
        let (own, mut begun, mut steps) = (&all[first..all.len().min(last + 1)], 0, 0);
        Vec::from_iter(own.iter().filter_map(|&(busy_from, end)| {
            let start = std::mem::replace(&mut idle_from, end);
            seek(&self.launching, &mut begun, |launch| launch.0 <= busy_from);
            let launched = self.launching[begun.checked_sub(1)?].1;
            // A step's first work has a launch before it, unless the two clocks disagree.
            seek(scene.windows, &mut steps, |window| window.start < start);
            let is_first = scene.windows.get(steps).is_some_and(|window| window.start <= busy_from);
            (launched < busy_from && (launched > start || !is_first))
                .then_some((start.max(launched), busy_from))
        }))
    }
}
