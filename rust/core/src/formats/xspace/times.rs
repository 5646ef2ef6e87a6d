//! Counts each moment of a line once: it belongs to the span that began last.

use super::links::{Linked, TimeOrder, state};
use super::reading::Event;
use super::role;
use crate::parallel;
use foldhash::{HashMap, HashSet};
use std::array::from_fn;
use std::mem::replace;
use std::ops::Range;

/// The spans that have begun, each with its end. The last to begin is kept apart, to be at hand.
struct Open {
    inner: (usize, i64),
    outer: Vec<(usize, i64)>,
}

impl Open {
    const NOTHING: (usize, i64) = (usize::MAX, i64::MAX);

    fn new() -> Self {
        Self { inner: Self::NOTHING, outer: Vec::new() }
    }

    #[inline(always)]
    fn close(&mut self, time: i64) {
        while self.inner.1 <= time {
            self.inner = self.outer.pop().unwrap_or(Self::NOTHING);
        }
    }

    /// Takes a span's time from the open spans, and opens it.
    #[inline(always)]
    fn add(&mut self, event: &Event, times: &mut [i64], at: usize) {
        let (mut covered, end) = (event.start, event.end());
        while let Some(time) = times.get_mut(self.inner.0) {
            *time -= self.inner.1.min(end) - covered;
            if end < self.inner.1 {
                break;
            }
            covered = self.inner.1;
            self.close(covered);
        }
        self.outer.push(replace(&mut self.inner, (at, end)));
    }
}

/// The state that a role gives to an event in a scope.
fn state_of(role: u32, scope: u8) -> u8 {
    // An op that an input pipeline runs on the host is not the model's work.
    let is_work =
        role & role::WORK != 0 && (role & role::DEVICE != 0 || scope != role::INPUT as u8);
    scope
        | (u8::from(role & (role::ALLOCATES | role::FREES) != 0) * state::MEMORY)
        | (u8::from(is_work) * state::WORK)
        | (u8::from(role & role::DUPLICATE != 0) * state::DUPLICATE)
}

/// `shapes` has each one's state in each scope, and whether it is flat.
#[inline(never)]
fn sweep(
    events: &[Event],
    order: &TimeOrder,
    shapes: &[([u8; 4], bool)],
    scopes: &[u8],
    states: &mut [u8],
    times: &mut [i64],
) {
    let (states, times) = (&mut states[..events.len()], &mut times[..events.len()]);
    let (mut counted, mut repeated) = (Open::new(), Open::new());
    for at in order.all() {
        let (event, (scoped, is_flat)) = (&events[at], shapes[events[at].shape as usize]);
        states[at] |= scoped[usize::from(scopes[at] % 4)];
        times[at] = event.duration;
        if event.duration == 0 || is_flat || !event.is_timed() {
            continue;
        }
        counted.close(event.start);
        // The runtime's spans inside an op are the op's own time.
        let is_in_op = states.get(counted.inner.0).is_some_and(|outer| outer & state::WORK != 0);
        if is_in_op
            && states[at] & state::WORK == 0
            && u32::from(states[at]) & role::SCOPE < role::INPUT
        {
            states[at] |= state::DUPLICATE;
        }
        if states[at] & state::DUPLICATE == 0 {
            counted.add(event, times, at);
        } else {
            repeated.close(event.start);
            repeated.add(event, times, at);
        }
    }
}

/// Each event's self time. This also completes the states.
pub fn self_times(
    lines: impl Iterator<Item = (Range<usize>, TimeOrder)>,
    events: &[Event],
    roles: &[u32],
    scopes: &[u8],
    mut states: &mut [u8],
    threads: usize,
) -> Vec<i64> {
    let of_shape =
        |role: &u32| (from_fn(|scope| state_of(*role, scope as u8)), role & role::FLAT != 0);
    let (shapes, mut times) = (Vec::from_iter(roles.iter().map(of_shape)), vec![0; events.len()]);
    let mut rest = &mut times[..];
    let mut jobs = Vec::from_iter(lines.map(|(line, order)| {
        (
            parallel::take(&mut states, line.len()),
            parallel::take(&mut rest, line.len()),
            line,
            order,
        )
    }));
    jobs.sort_by_cached_key(|job| -(job.2.len() as i64));
    parallel::map(jobs, threads, |(states, times, line, order)| {
        sweep(&events[line.clone()], &order, &shapes, &scopes[line], states, times);
    });
    times
}

impl Linked {
    /// Extends an op that handed its work to a thread pool to the moment when that was done.
    ///
    /// The thread that finishes the work runs the ops that waited for it, and only then writes the
    /// marker. So the op ended when the first of those began, which is `next`.
    pub(super) fn extend(&mut self, marker: usize, next: Option<i64>) {
        let Some(at) = self.cause(marker) else { return };
        let (start, written) = (self.events.list[at].start, self.events.list[marker].start);
        self.lengthen(at, next.filter(|next| *next > start).unwrap_or(written));
    }

    fn lengthen(&mut self, at: usize, end: i64) {
        let op = self.events.list[at];
        let is_leaf = self.role(at) & role::CONTROL_FLOW == 0 && self.self_times[at] == op.duration;
        if is_leaf && op.is_timed() && self.states[at] & state::WORK != 0 {
            let duration = op.duration.max(end - op.start);
            (self.events.list[at].duration, self.self_times[at]) = (duration, duration);
        }
    }

    /// The profiler may stop before the last run's marker is written. An op whose earlier runs had
    /// late markers is then taken to last until another began.
    pub(super) fn extend_unmarked(&mut self, late: impl Iterator<Item = usize>) {
        let (list, mut lasts) = (&self.events.list, HashMap::default());
        for op in late.filter_map(|marker| self.cause(marker)).map(|at| list[at]) {
            lasts
                .entry(op.shape)
                .and_modify(|last| *last = op.start.max(*last))
                .or_insert(op.start);
        }
        let Some(since) = lasts.values().min() else { return };
        let tail = Vec::from_iter((0..list.len()).filter(|at| list[*at].start > *since));
        let markers = tail.iter().filter(|at| self.role(**at) & role::ENDS_OP != 0);
        let marked = HashSet::from_iter(markers.filter_map(|at| self.cause(*at)));
        let ops = tail.iter().copied().filter(|at| self.states[*at] & state::WORK != 0);
        let mut starts = Vec::from_iter(ops.clone().map(|at| list[at].start));
        starts.sort_unstable();
        let unmarked = Vec::from_iter(ops.filter(|at| {
            let op = list[*at];
            !marked.contains(at) && lasts.get(&op.shape).is_some_and(|last| *last < op.start)
        }));
        for at in unmarked {
            let end = self.events.list[at].end();
            starts
                .get(starts.partition_point(|start| *start < end))
                .inspect(|next| self.lengthen(at, **next));
        }
    }
}
