//! The edges of a step whose rows name no inputs: launches, streams, and the order of their ends.

use super::catalog::Known;
use super::rows::Row;
use crate::columns::NULL;
use crate::generated::limit::{HANDOVER_NS, TAIL_SHARE};
use crate::generated::{kind, role, track};
use foldhash::HashMap;
use std::cmp::Reverse;

/// A device and a thread.
type Lane = (u32, u32);

/// Rows are given by their places. These follow their starts, with a span before those within it.
pub(super) struct Handovers<'a> {
    rows: &'a [Row],
    links: &'a [i64],
    known: &'a Known,
    is_work: Vec<bool>,
    /// For work, the work that began before it in its lane.
    before: Vec<Option<u32>>,
    launches: Vec<usize>,
    launch_of: HashMap<i64, usize>,
    /// Each of these is by end. Of rows that end together, the outermost counts as the last.
    work: Vec<u32>,
    on_device: HashMap<u32, Vec<u32>>,
    on_thread: HashMap<Lane, Vec<u32>>,
}

impl<'a> Handovers<'a> {
    pub fn new(rows: &'a [Row], links: &'a [i64], known: &'a Known) -> Self {
        let is_busy = |row: &Row| known.sorts[row.label as usize].kind < kind::HOST;
        // A loop's own row only repeats those of its body.
        let is_leaf = |row: &Row| is_busy(row) && row.own >= row.duration && row.duration > 0;
        let has_leaves = rows.iter().any(is_leaf);
        let is_work = rows.iter().map(|row| if has_leaves { is_leaf(row) } else { is_busy(row) });
        let (before, launches, launch_of, work, on_device, on_thread) = Default::default();
        let is_work = is_work.collect();
        let mut this = Self {
            rows,
            links,
            known,
            is_work,
            before,
            launches,
            launch_of,
            work,
            on_device,
            on_thread,
        };
        let mut latest = HashMap::default();
        for (at, row) in rows.iter().enumerate() {
            let (lane, is_work) = (this.lane(at), this.is_work[at]);
            this.before.push(is_work.then(|| latest.insert(lane, at as u32)).flatten());
            if is_work {
                this.work.push(at as u32);
                this.on_device.entry(lane.0).or_default().push(at as u32);
            } else if this.is_span(at) {
                this.on_thread.entry(lane).or_default().push(at as u32);
                this.launches.extend(matches!(row.role(), role::LAUNCH | role::CALL).then_some(at));
                this.launch_of.extend((links[at] != NULL).then_some((links[at], at)));
            }
        }
        let lists = this.on_device.values_mut().chain(this.on_thread.values_mut());
        for list in lists.chain([&mut this.work]) {
            list.sort_by_key(|at| (rows[*at as usize].end(), Reverse(*at)));
        }
        this
    }

    fn kind(&self, at: usize) -> u8 {
        self.known.sorts[self.rows[at].label as usize].kind
    }

    fn lane(&self, at: usize) -> Lane {
        let own = self.known.tracks.list[self.rows[at].track() as usize];
        (own[track::DEVICE], own[track::THREAD_ID])
    }

    fn is_span(&self, at: usize) -> bool {
        let row = &self.rows[at];
        self.kind(at) == kind::HOST && row.role() != role::MARKER && row.duration > 0
    }

    fn end(&self, at: usize) -> i64 {
        self.rows[at].end()
    }

    fn last_ended(&self, list: Option<&Vec<u32>>, time: i64) -> Option<usize> {
        let ended = list?.partition_point(|at| self.end(*at as usize) <= time);
        Some(list?[ended.checked_sub(1)?] as usize)
    }

    fn last_launch(&self, at: usize) -> Option<usize> {
        self.launches[..self.launches.partition_point(|launch| *launch < at)].last().copied()
    }

    fn of_work(&self, at: usize) -> Option<usize> {
        let start = self.rows[at].start;
        let before = self.before[at].map(|before| before as usize);
        let before =
            before.filter(|before| self.kind(at) != kind::OP || self.end(*before) <= start);
        let launch = self.launch_of.get(&self.links[at]).copied();
        let known = [launch, before].into_iter().flatten().filter(|each| *each < at);
        let best = known.max_by_key(|each| self.end(*each).min(start));
        // If neither came just before, another stream or thread held it up, or else the host.
        let other = self.last_ended(self.on_device.get(&self.lane(at).0), start);
        let is_prompt = |each: &usize| start - self.end(*each) <= HANDOVER_NS;
        if let Some(prompt) = best.filter(is_prompt).or(other.filter(is_prompt)) {
            return Some(prompt);
        }
        if launch.is_some() {
            return best;
        }
        let is_later =
            |launch: &usize| other.is_none_or(|other| self.rows[*launch].start >= self.end(other));
        self.last_launch(at).filter(is_later).or(other).or(best)
    }

    /// The span within a wrapper that says what nearly all of its time went to.
    fn telling(&self, span: usize) -> usize {
        let (row, slack) = (&self.rows[span], TAIL_SHARE * self.rows[span].duration as f64);
        let is_near = |time: i64| (0. ..=slack).contains(&(time as f64));
        let inner =
            (span..self.rows.len()).take_while(|at| is_near(self.rows[*at].start - row.start));
        let mut inner = inner.take_while(|_| slack > HANDOVER_NS as f64);
        let tells = |at: &usize| {
            matches!(
                self.rows[*at].role(),
                role::ANNOTATION | role::COMPILE | role::WAIT | role::INPUT
            ) && self.lane(*at) == self.lane(span)
                && self.is_span(*at)
                && is_near(row.end() - self.end(*at))
        };
        inner.find(tells).unwrap_or(span)
    }

    /// What the thread of a row did last before a time, or the work that it waited for.
    fn of_host(&self, at: usize, time: i64) -> Option<usize> {
        let work = self.last_ended(Some(&self.work), time);
        let Some(span) = self.last_ended(self.on_thread.get(&self.lane(at)), time) else {
            // A thread of the runtime begins with what another thread launched.
            let is_later =
                |launch: &usize| work.is_none_or(|work| self.rows[*launch].start > self.end(work));
            return self.last_launch(at).filter(is_later).or(work);
        };
        let span = self.telling(span);
        let row = &self.rows[span];
        let is_cause = |work: &usize| {
            let (done, tail) = (self.end(*work), TAIL_SHARE * row.duration as f64);
            row.role() == role::WAIT && done > row.start
                || tail > HANDOVER_NS as f64 && (0. ..tail).contains(&((row.end() - done) as f64))
                || done - row.end() > HANDOVER_NS
        };
        work.filter(is_cause).or(Some(span))
    }

    /// What a row waited for.
    pub fn blocker(&self, at: usize) -> Option<usize> {
        if self.is_work[at] { self.of_work(at) } else { self.of_host(at, self.rows[at].start) }
    }

    /// The work that ended last, unless the thread that began the step was busy long after.
    pub fn last(&self, start: i64, wall: i64) -> Option<usize> {
        let work = self.work.last().map(|at| *at as usize);
        let span =
            self.launches.first().and_then(|at| self.of_host(*at, start.saturating_add(wall)));
        let delay = |span: usize, work: usize| (self.end(span) - self.end(work)) as f64;
        span.filter(|span| work.is_none_or(|work| delay(*span, work) > TAIL_SHARE * wall as f64))
            .or(work)
    }
}
