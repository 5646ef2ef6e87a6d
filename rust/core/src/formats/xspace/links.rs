//! Gives each event one parent: the event that caused it, or else the span that contains it.

use super::clocks::Correction;
use super::descent::descend;
use super::event::Number;
use super::families::Member;
use super::ids::{End, each};
use super::outline::Outline;
use super::pairing::pair;
use super::reading::{Event, Events};
use super::variants::{self, Call, Variant};
use super::{NONE, role, times};
use crate::parallel;
use foldhash::HashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem::{replace, take};
use std::ops::Range;

/// What is known of one event, as bits. The lowest two are its scope, as in a role.
pub(super) mod state {
    /// Its parent caused it. With no parent, it was caused before the profile began.
    pub const LINKED: u8 = 1 << 2;
    /// It names a cause that was not recorded, so the span around it is not its parent.
    pub const CUT_OFF: u8 = 1 << 3;
    /// It is part of a call that went on to compile.
    pub const TRACED: u8 = 1 << 4;
    pub const WORK: u8 = 1 << 5;
    pub const DUPLICATE: u8 = 1 << 6;
    /// It allocates or frees.
    pub const MEMORY: u8 = 1 << 7;
}

/// Causes that the caller worked out. `None` is a cause from before the profile began.
#[derive(Default)]
pub struct Causes {
    /// By the `run_id` of the events that have [`role::IN_RUN`].
    pub runs: Vec<(i64, Option<u32>)>,
    /// By event.
    pub events: Vec<(u32, Option<u32>)>,
    /// For each plane, the first plane of its chip. A plane that is not listed stands alone.
    pub chips: Vec<usize>,
}

impl Causes {
    /// The events of each chip, line by line.
    fn by_chip(&self, outline: &Outline) -> BTreeMap<usize, Vec<Range<usize>>> {
        let mut chips = BTreeMap::<_, Vec<_>>::new();
        for line in &outline.lines {
            let chip = *self.chips.get(line.plane).unwrap_or(&line.plane);
            chips.entry(chip).or_default().push(line.events.clone());
        }
        chips
    }
}

/// The events with their parents and self times.
pub struct Linked {
    pub(super) events: Events,
    pub(super) roles: Vec<u32>,
    pub(super) parents: Vec<u32>,
    pub(super) states: Vec<u8>,
    pub(super) self_times: Vec<i64>,
    pub(super) member_of: Vec<u32>,
    pub(super) members: Vec<Member>,
    /// The sets of events that get equal labels.
    pub variants: Vec<Variant>,
    /// The outermost calls, by start.
    pub calls: Vec<Call>,
    /// The chips whose clocks were set right.
    pub corrections: Vec<Correction>,
}

/// A line's timed events by position, in the order of their starts, outer spans first.
pub(super) struct TimeOrder {
    timed: Range<usize>,
    /// Empty if they are in that order already.
    sorted: Vec<u32>,
}

impl TimeOrder {
    pub fn of(events: &[Event]) -> Self {
        let key = |event: &Event| (event.start, Reverse(event.duration));
        let count = if events.is_sorted_by_key(key) { 0 } else { events.len() };
        let mut sorted = Vec::from_iter(0..count as u32);
        sorted.sort_by_key(|at| key(&events[*at as usize]));
        let untimed = match count {
            0 => events.partition_point(|event| !event.is_timed()),
            _ => sorted.partition_point(|at| !events[*at as usize].is_timed()),
        };
        Self { timed: untimed..events.len(), sorted }
    }

    #[inline(always)]
    fn at(&self, place: usize) -> usize {
        self.sorted.get(place).map_or(place, |at| *at as usize)
    }

    /// With the events that have no time, which come first.
    #[inline]
    pub fn all(&self) -> impl Iterator<Item = usize> {
        (0..self.timed.end).map(|place| self.at(place))
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.timed.clone().map(|place| self.at(place))
    }
}

/// The end markers that lie outside their ops, each with the start of the first op in its region.
type Late = Vec<(u32, Option<i64>)>;

/// The parents and states of all events, or of one line's.
struct Tree<'a> {
    parents: &'a mut [u32],
    states: &'a mut [u8],
}

impl Tree<'_> {
    fn link(&mut self, event: u32, cause: Option<u32>) {
        let cause = cause.filter(|cause| (*cause as usize) < self.parents.len());
        if let Some(parent) = self.parents.get_mut(event as usize) {
            *parent = cause.unwrap_or(NONE);
            self.states[event as usize] = state::LINKED;
        }
    }

    /// A consumer with no producer gets the state `lone`.
    fn follow(&mut self, consumers: &[End], producers: &[u32], lone: u8) {
        for (&(_, event), &cause) in consumers.iter().zip(producers) {
            match cause {
                NONE => self.states[event as usize] |= lone,
                cause => self.link(event, Some(cause)),
            }
        }
    }

    /// Links a chip's ops that have no cause to the run of a module that surrounds them.
    fn enclose(&mut self, lines: &[Range<usize>], events: &[Event], roles: &[u32]) {
        let having = |bit: u32| {
            let all = lines.iter().cloned().flatten();
            all.filter(move |at| roles[events[*at].shape as usize] & bit != 0)
                .filter(|at| events[*at].is_timed())
        };
        let mut outer = Vec::from_iter(having(role::ENCLOSES).map(|at| (events[at].start, at)));
        outer.sort_unstable();
        for at in having(role::ENCLOSED) {
            let before = &outer[..outer.partition_point(|span| span.0 <= events[at].start)];
            if let Some(&(_, span)) = before.last()
                && events[at].start <= events[span].end()
                && self.states[at] & state::LINKED == 0
            {
                self.link(at as u32, Some(span as u32));
            }
        }
    }

    /// Gives the events of a line that have no cause the innermost span or region around them.
    /// `first` is the position of the line's first event.
    #[inline(never)]
    fn nest(&mut self, events: &[Event], first: usize, order: &TimeOrder, roles: &[u32]) -> Late {
        let (parents, states) =
            (&mut self.parents[..events.len()], &mut self.states[..events.len()]);
        // The innermost span that has begun, and those around it, each with its end.
        let (mut inner, mut outer, mut late) = ((NONE, i64::MAX), Vec::new(), Vec::new());
        // The region that is open, with its start, and that of its first op.
        let (mut region, mut first_op) = (None::<(u32, i64)>, None);
        // When the outermost call ends, and the first of its events that may yet prove to be traced.
        let (mut call_end, mut untraced) = (i64::MIN, 0);
        for place in order.timed.clone() {
            let at = order.at(place);
            let (event, own) = (&events[at], (first + at) as u32);
            let role = roles[event.shape as usize];
            while inner.1 <= event.start {
                inner = outer.pop().unwrap_or((NONE, i64::MAX));
            }
            let is_inside =
                |start| inner.0 == NONE || start > events[inner.0 as usize - first].start;
            let around = region.filter(|own| is_inside(own.1)).map_or(inner.0, |own| own.0);
            if states[at] == 0 {
                parents[at] = around;
            } else if role & role::ENDS_OP != 0 && parents[at] != around {
                late.push((own, first_op));
            }
            if role & role::FLAT == 0 && event.duration > 0 {
                outer.push(replace(&mut inner, (own, event.end())));
            }

            if role & role::CALL != 0 && call_end <= event.start {
                (call_end, untraced) = (event.end(), place);
            }
            if role & role::SCOPE == role::COMPILE && event.start < call_end {
                let before = (replace(&mut untraced, place + 1)..place).map(|each| order.at(each));
                let traced =
                    before.filter(|at| roles[events[*at].shape as usize] & role::WORK == 0);
                traced.for_each(|at| states[at] |= state::TRACED);
            }
            if role & (role::OPENS_REGION | role::CLOSES_REGION) != 0 {
                let opens = role & role::OPENS_REGION != 0;
                (region, first_op) = (opens.then_some((own, event.start)), None);
            } else if role & role::WORK != 0 && region.is_some() {
                first_op = first_op.or(Some(event.start));
            }
        }
        late
    }
}

impl Events {
    /// `roles` has the [`role`] of each shape. `None` if it has another length.
    pub fn link(
        mut self,
        outline: &Outline,
        roles: Vec<u32>,
        causes: &Causes,
        threads: usize,
    ) -> Option<Linked> {
        (roles.len() == self.families.count).then_some(())?;
        let roles = Vec::from_iter(self.families.of.iter().map(|family| roles[*family as usize]));
        self.prepare(outline, threads);
        let ([_, consumers], (producers, orders)) =
            (take(&mut self.ids.ends), self.prepared.take()?);
        let [runs, graphs, device_starts, device_durations] =
            [Number::Run, Number::Graph, Number::DeviceStart, Number::DeviceDuration]
                .map(|number| self.ids.take(number));
        let chips = causes.by_chip(outline);
        let events = &self.list[..];
        let has = |event: u32, bit: u32| roles[events[event as usize].shape as usize] & bit != 0;
        let launched = || {
            let ends = each(self.ids.of(Number::Correlation)).map(|(id, event)| ((0, id), event));
            let (kernels, launches): (Vec<_>, Vec<_>) =
                ends.partition(|end| has(end.1, role::DEVICE));
            (pair(events, &launches, &kernels, threads), kernels)
        };
        // Each kind of link overrides those before it.
        let ((launches, kernels), (mut parents, mut states)) =
            parallel::both(threads, launched, || {
                let (mut parents, mut states) = (vec![NONE; events.len()], vec![0; events.len()]);
                let mut tree = Tree { parents: &mut parents, states: &mut states };
                if roles.iter().any(|role| role & role::RUNS_GRAPH != 0) {
                    let ends = each(&graphs)
                        .filter(|end| has(end.1, role::RUNS_GRAPH | role::STARTS_GRAPH));
                    let (runners, starters): (Vec<_>, Vec<_>) = ends
                        .map(|(id, event)| ((0, id), event))
                        .partition(|end| has(end.1, role::RUNS_GRAPH));
                    tree.follow(&runners, &pair(events, &starters, &runners, threads), 0);
                }
                tree.follow(&consumers, &producers, state::CUT_OFF);
                drop((graphs, consumers, producers));
                (parents, states)
            });
        let mut tree = Tree { parents: &mut parents, states: &mut states };
        tree.follow(&kernels, &launches, state::CUT_OFF);
        drop((kernels, launches));
        if roles.iter().any(|role| role & role::ENCLOSES != 0) {
            chips.values().for_each(|lines| tree.enclose(lines, events, &roles));
        }
        let launches: HashMap<_, _> = causes.runs.iter().copied().collect();
        for like in runs.chunk_by(|a, b| a.value == b.value) {
            let Some(cause) = launches.get(&like[0].value) else { continue };
            let own = each(like).filter(|run| has(run.1, role::IN_RUN));
            own.for_each(|run| tree.link(run.1, *cause));
        }
        drop(runs);
        causes.events.iter().for_each(|&(event, cause)| tree.link(event, cause));

        let mut jobs = Vec::from_iter(outline.lines.iter().zip(&orders).map(|(line, order)| {
            let parents = parallel::take(&mut tree.parents, line.events.len());
            let states = parallel::take(&mut tree.states, line.events.len());
            (line.events.clone(), order, Tree { parents, states })
        }));
        // The longest line must not be left for last.
        jobs.sort_by_cached_key(|job| -(job.0.len() as i64));
        let mut late = parallel::map(jobs, threads, |(line, order, mut tree)| {
            tree.nest(&events[line.clone()], line.start, order, &roles)
        });

        // Each event's outermost call, and its scope.
        let (call_of, scopes) = descend(&parents, [].into_iter(), threads, || {
            let roles = &roles[..];
            move |at: usize, parent: Option<(u32, u8)>| {
                let (role, (call, scope)) =
                    (roles[events[at].shape as usize], parent.unwrap_or((NONE, 0)));
                let call = if call == NONE && role & role::CALL != 0 { at as u32 } else { call };
                (call, scope.max((role & role::SCOPE) as u8))
            }
        });
        late.sort_by_cached_key(|late| late.first().map_or(-1, |marker| i64::from(marker.0)));
        let lines = outline.lines.iter().map(|line| line.events.clone()).zip(orders);
        let self_times = times::self_times(lines, events, &roles, &scopes, &mut states, threads);
        let (variants, calls, member_of, members, corrections) = Default::default();
        let mut linked = Linked {
            events: self,
            roles,
            parents,
            states,
            self_times,
            member_of,
            members,
            variants,
            calls,
            corrections,
        };
        late.iter().flatten().for_each(|&(marker, next)| linked.extend(marker as usize, next));
        linked.extend_unmarked(late.iter().flatten().map(|each| each.0 as usize));
        for (chip, lines) in &chips {
            let wandered = linked.retime(lines, &device_starts, &device_durations);
            let shift = linked.align(lines);
            linked
                .corrections
                .extend((wandered != 0 || shift != 0).then_some((*chip, wandered, shift)));
        }
        let threads = if linked.states.len() < 1 << 16 { 1 } else { threads };
        let (calls, (variants, members, member_of)) = parallel::both(
            threads,
            || variants::calls(&linked, &call_of, outline),
            || variants::assign(&linked, &call_of, outline, threads),
        );
        Some(Linked { member_of, members, variants, calls, ..linked })
    }
}

impl Linked {
    #[inline]
    pub(super) fn role(&self, event: usize) -> u32 {
        self.roles[self.events.list[event].shape as usize]
    }

    #[inline]
    pub(super) fn variant(&self, event: usize) -> u32 {
        self.members[self.member_of[event] as usize].variant
    }

    /// The event that caused this one.
    #[inline]
    pub(super) fn cause(&self, event: usize) -> Option<usize> {
        let is_linked = self.states[event] & state::LINKED != 0 && self.parents[event] != NONE;
        is_linked.then_some(self.parents[event] as usize)
    }

    /// The events, for their stats.
    pub fn events(&self) -> &Events {
        &self.events
    }
}
