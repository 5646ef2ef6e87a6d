//! Visits each node of a part once, and fills every wanted table, a bounded batch at a time.

use super::labelling::Labeller;
use super::plan::{DEVICE_DEPTH, NODES, Plan, Segment};
use super::rows::{self, CHUNK_NODES, Node, Place};
use crate::columns::{Batches, Column, MAX_ROWS, Request, Shared, Table};
use crate::message::ordered::{self, layouts};
use crate::message::schema::types::NODE_EXEC_STATS;
use crate::message::view::{self, Slot};
use crate::message::wire::Span;
use crate::records::envelope::Trace;
use std::ops::Range;

/// The tables to which one node gives any number of rows.
const TABLES: [Table; 3] = [Table::Outputs, Table::Memory, Table::Allocations];

/// Where some traces came from.
#[derive(Default)]
pub struct Origin {
    /// The file's name.
    pub source: String,
    /// The run that it belongs to.
    pub run: String,
    /// The number of the first record that was unpacked.
    pub record: i64,
    /// Each trace's step. If this is empty, a step has its record's number.
    pub steps: Vec<i64>,
}

/// The extremes of a trace's times, from which the caller tells its span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Times {
    /// The number of rows.
    pub rows: i64,
    /// The lowest start. It is above `last_start` if no row has one.
    pub first_start: i64,
    /// The highest start.
    pub last_start: i64,
    /// The highest end, saturating.
    pub last_end: i64,
    /// The lowest duration, or 0 if that is lower. One that overflows is -1.
    pub shortest: i64,
}

impl Times {
    const NONE: Self = Self {
        rows: 0,
        first_start: i64::MAX,
        last_start: i64::MIN,
        last_end: i64::MIN,
        shortest: 0,
    };

    #[inline(always)]
    fn add(&mut self, node: &Node) {
        let (start, duration) = (rows::start(node), rows::duration(node).unwrap_or(-1));
        (self.rows, self.shortest) = (self.rows + 1, self.shortest.min(duration));
        if let Some(start) = start {
            self.first_start = self.first_start.min(start);
            self.last_start = self.last_start.max(start);
            self.last_end = self.last_end.max(start.saturating_add(duration));
        }
    }
}

/// How far the walk of one part has come.
pub struct Walk {
    segments: Range<usize>,
    /// What is left of the first segment, if it was begun, and the number of its next row.
    rest: Option<(Slot, i64)>,
    /// For each table, the rows of the next node that went into earlier batches.
    done: [usize; TABLES.len()],
    /// Whether nodes are validated as they are read, and whether all so far were valid.
    checks: bool,
    is_valid: bool,
    /// An entry for each trace if they are wanted, else none.
    pub times: Vec<Times>,
}

impl Walk {
    /// Begins a part of a plan. `timed_traces` is the number of traces, or 0 to skip their times.
    /// `checks` is for traces that were unpacked with `Rigor::Deferred`.
    pub fn new(segments: Range<usize>, timed_traces: usize, checks: bool) -> Self {
        Self {
            segments,
            rest: None,
            done: [0; _],
            checks,
            is_valid: true,
            times: vec![Times::NONE; timed_traces],
        }
    }

    /// Whether every node has been read.
    pub fn is_over(&self) -> bool {
        self.segments.is_empty()
    }

    /// Whether what this has given can be trusted: only if it checked nothing, or checked it all.
    pub fn is_sound(&self) -> bool {
        !self.checks || self.is_valid && self.is_over()
    }

    /// The next batches, or `None` after the last. Every call must be given the same arguments.
    /// A `labeller` is given each node.
    pub fn advance(
        &mut self,
        (buffer, traces, plan): (&[u8], &[Trace], &Plan),
        origin: &Origin,
        request: &Request,
        mut labeller: Option<&mut Labeller>,
    ) -> Option<Batches> {
        self.is_valid &= plan.is_valid;
        let left = plan.segments.get(self.segments.clone()).filter(|left| !left.is_empty())?;
        let count = left.iter().map(|segment| segment.nodes.count as usize).sum();
        let mut batches = Batches::new(request, count);
        if let Some(labeller) = &mut labeller {
            labeller.rows.list.reserve(if request.is_empty() {
                count
            } else {
                count.min(MAX_ROWS)
            });
        }
        if let Some(nodes) = batches.get(Table::Nodes) {
            // Labels are up to two thirds of a real trace.
            let bytes: usize = left.iter().map(Segment::bytes).sum();
            nodes.reserve_text(Column::TimelineLabel, bytes * 2 / 3);
        }
        let mut chunk = [Node::new(&NODE_EXEC_STATS, Span::new(&[])); CHUNK_NODES];
        for segment in left {
            let trace = &traces[segment.trace];
            let name = &trace.stats.span(buffer).buffer[segment.name.clone()];
            let mut labeller = labeller.as_deref_mut().map(|own| (own.track(name), own));
            let mut take = |nodes: &[Node]| {
                if let Some((track, labeller)) = &mut labeller {
                    labeller.append(segment.device, *track, nodes);
                }
            };
            if !self.drain(&mut batches, &mut chunk, (segment, trace, buffer), origin, &mut take) {
                break;
            }
            self.segments.start += 1;
        }
        Some(batches)
    }

    /// Appends what is left of a segment. False if a batch filled up first.
    fn drain<'a>(
        &mut self,
        batches: &mut Batches,
        chunk: &mut [Node<'a>],
        (segment, trace, buffer): (&Segment, &'a Trace, &'a [u8]),
        origin: &Origin,
        take: &mut dyn FnMut(&[Node]),
    ) -> bool {
        let (stats, record) = (trace.stats.span(buffer), origin.record + trace.record as i64);
        let shared = Shared {
            texts: &[
                (Column::Source, Some(origin.source.as_bytes())),
                (Column::Run, Some(origin.run.as_bytes())),
                (Column::Tag, trace.label.as_ref().map(|label| label.tag.as_bytes())),
                (Column::Device, Some(&stats.buffer[segment.name.clone()])),
            ],
            numbers: &[
                (Column::Record, record),
                (Column::Step, origin.steps.get(segment.trace).copied().unwrap_or(record)),
                (Column::Duplicate, segment.device.duplicate.into()),
            ],
        };
        batches.each().for_each(|batch| batch.begin_run(&shared));
        let is_whole = self.append(batches, chunk, segment, stats, take);
        batches.each().for_each(|batch| batch.end_run(&shared));
        is_whole
    }

    fn append<'a>(
        &mut self,
        batches: &mut Batches,
        chunk: &mut [Node<'a>],
        segment: &Segment,
        stats: Span<'a>,
        take: &mut dyn FnMut(&[Node]),
    ) -> bool {
        let (mut rest, row) = self.rest.take().unwrap_or((segment.nodes, segment.row));
        let (mut place, entry) =
            (Place { device: segment.device, row }, stats.part(0, segment.end));
        let has_others = TABLES.iter().any(|&table| batches.get(table).is_some());
        while rest.count > 0 {
            let room = batches.get(Table::Nodes).map_or(CHUNK_NODES, |batch| batch.room());
            let (wanted, first, mut count) =
                (room.min(CHUNK_NODES).min(rest.count as usize), place, 0);
            for node in &mut chunk[..wanted] {
                let mut next = rest;
                let Some(span) = next.take_payload(entry, NODES) else { break };
                if !self.read(node, span)
                    || has_others && !self.append_others(batches, &place, node)
                {
                    break;
                }
                (rest, place.row, count) = (next, place.row + 1, count + 1);
            }
            if let Some(batch) = batches.get(Table::Nodes) {
                rows::append_nodes(batch, &first, &chunk[..count]);
            }
            take(&chunk[..count]);
            if let Some(times) = self.times.get_mut(segment.trace) {
                chunk[..count].iter().for_each(|node| times.add(node));
            }
            if count < wanted.max(1) {
                self.rest = Some((rest, place.row));
                return false;
            }
        }
        true
    }

    /// False if the node is not valid. Inlined, its walk would not stay in registers.
    #[inline(never)]
    fn read<'a>(&mut self, node: &mut Node<'a>, span: Span<'a>) -> bool {
        span.prefetch();
        if !self.checks {
            node.refill(span, |slots| view::index(&NODE_EXEC_STATS, &span, slots));
            return true;
        }
        let check = ordered::check::<layouts::NODE_EXEC_STATS>;
        self.is_valid &= node.refill(span, |slots| check(span, DEVICE_DEPTH + 1, slots)).is_ok();
        self.is_valid
    }

    /// False if a batch filled up before the node's last row.
    #[inline(never)]
    fn append_others(&mut self, batches: &mut Batches, place: &Place, node: &Node) -> bool {
        for (table, done) in TABLES.into_iter().zip(&mut self.done) {
            let Some(batch) = batches.get(table) else { continue };
            let before = batch.rows();
            let is_whole = rows::append(table, batch, place, node, *done);
            *done += batch.rows() - before;
            if !is_whole {
                return false;
            }
        }
        self.done = [0; _];
        true
    }
}
