//! Visits each node of a part once, and fills every wanted table, a bounded batch at a time.

use super::plan::{NODES, Plan, Segment};
use super::rows::{self, Node, Place};
use crate::columns::{Batches, Column, Request, Shared, Table};
use crate::envelope::Trace;
use crate::schema::types::NODE_EXEC_STATS;
use crate::view::Slot;
use crate::wire::Span;
use std::ops::Range;

const TABLES: [Table; 4] = [Table::Nodes, Table::Outputs, Table::Memory, Table::Allocations];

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
        let (start, duration) = rows::start_and_duration(node);
        let duration = duration.unwrap_or(-1);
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
    /// An entry for each trace if they are wanted, else none.
    pub times: Vec<Times>,
}

impl Walk {
    /// Begins a part of a plan. `timed_traces` is the number of traces, or 0 to skip their times.
    pub fn new(segments: Range<usize>, timed_traces: usize) -> Self {
        Self { segments, rest: None, done: [0; _], times: vec![Times::NONE; timed_traces] }
    }

    /// Whether every node has been read.
    pub fn is_over(&self) -> bool {
        self.segments.is_empty()
    }

    /// The next batches, or `None` after the last. Every call must be given the same arguments.
    pub fn advance(
        &mut self,
        (buffer, traces, plan): (&[u8], &[Trace], &Plan),
        origin: &Origin,
        request: &Request,
    ) -> Option<Batches> {
        let left = plan.segments.get(self.segments.clone()).filter(|left| !left.is_empty())?;
        let mut batches = Batches::new(request, left.iter().map(|s| s.nodes.count as usize).sum());
        if let Some(nodes) = batches.get(Table::Nodes) {
            // Labels are up to two thirds of a real trace.
            let bytes: usize = left.iter().map(Segment::bytes).sum();
            nodes.reserve_text(Column::TimelineLabel, bytes * 2 / 3);
        }
        for segment in left {
            if !self.drain(&mut batches, segment, buffer, &traces[segment.trace], origin) {
                break;
            }
            self.segments.start += 1;
        }
        Some(batches)
    }

    /// Appends what is left of a segment. False if a batch filled up first.
    fn drain(
        &mut self,
        batches: &mut Batches,
        segment: &Segment,
        buffer: &[u8],
        trace: &Trace,
        origin: &Origin,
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
        let is_whole = self.append(batches, segment, stats);
        batches.each().for_each(|batch| batch.end_run(&shared));
        is_whole
    }

    fn append(&mut self, batches: &mut Batches, segment: &Segment, stats: Span<'_>) -> bool {
        let (mut rest, row) = self.rest.take().unwrap_or((segment.nodes, segment.row));
        let mut place = Place { device: segment.device, row };
        let (mut times, mut next) = (self.times.get_mut(segment.trace), rest);
        while let Some(span) = next.take_payload(stats.part(0, segment.end), NODES) {
            span.prefetch();
            let node = Node::new(&NODE_EXEC_STATS, span);
            for (table, done) in TABLES.into_iter().zip(&mut self.done) {
                let Some(batch) = batches.get(table) else { continue };
                let before = batch.rows();
                let is_whole = rows::append(table, batch, &place, &node, *done);
                *done += batch.rows() - before;
                if !is_whole {
                    self.rest = Some((rest, place.row));
                    return false;
                }
            }
            if let Some(times) = &mut times {
                times.add(&node);
            }
            (rest, place.row, self.done) = (next, place.row + 1, [0; _]);
        }
        true
    }
}
