//! Turns validated steps into Arrow batches of bounded size.

mod batch;
pub(crate) mod labels;
mod lanes;
mod tables;

pub use tables::Table;

use crate::schema::types::{DEVICE_STEP_STATS, STEP_STATS, device_step_stats, step_stats};
use crate::view::{Slot, View};
use crate::wire::Span;
use arrow_array::RecordBatch;
use arrow_schema::{ArrowError, Field, Schema, SchemaRef};
use batch::Batch;
use lanes::Lane;
use std::collections::VecDeque;
use std::ops::Range;
use tables::Place;

/// Real rows take 150 to 400 bytes. This only sizes the first allocation of each column.
const TYPICAL_ROW_BYTES: usize = 256;

/// A validated StepStats and where it came from.
pub struct Step<'a> {
    /// The file's name.
    pub source: &'a str,
    /// The record's number in the file.
    pub record: i64,
    /// The step's number.
    pub step: i64,
    /// The event's tag.
    pub tag: Option<&'a str>,
    /// The message.
    pub stats: Span<'a>,
}

/// A device entry with nodes that are still to be read.
struct Device {
    end: usize,
    name: Range<usize>,
    nodes: Slot,
    lane: Lane,
    duplicate: bool,
}

fn devices(stats: Span<'_>) -> VecDeque<Device> {
    let mut devices = VecDeque::new();
    for span in View::<{ step_stats::SLOTS }>::new(&STEP_STATS, stats).each(step_stats::DEV_STATS) {
        let view = View::<{ device_step_stats::SLOTS }>::new(&DEVICE_STEP_STATS, span);
        let nodes = view.slot(device_step_stats::NODE_STATS);
        let name = view.slot(device_step_stats::DEVICE).payload(span);
        // A stream with no rows must not turn the only copy of some kernels into duplicates.
        if nodes.count > 0 {
            let name = name.start..name.end;
            let (lane, duplicate) = (Lane::Other, false);
            devices.push_back(Device { end: span.end, name, nodes, lane, duplicate });
        }
    }
    let names: Vec<_> =
        devices.iter().map(|d| stats.part(d.name.start, d.name.end).bytes()).collect();
    for (device, lane) in devices.iter_mut().zip(lanes::lanes(&names)) {
        (device.lane, device.duplicate) = lane;
    }
    devices
}

/// Reads one table out of a list of steps, a batch at a time.
pub struct Tabulator {
    table: Table,
    selection: Vec<usize>,
    schema: SchemaRef,
    /// How many steps have been begun; `devices` and `row` belong to the last of them.
    begun: usize,
    devices: VecDeque<Device>,
    row: i64,
    /// Rows of the next node that went into earlier batches.
    done: usize,
}

impl Tabulator {
    /// Selects columns by name. `None` if a name is unknown or repeated.
    pub fn new(table: Table, names: &[impl AsRef<str>]) -> Option<Self> {
        let (mut selection, mut fields) = (Vec::new(), Vec::new());
        for name in names {
            let index = table.columns().iter().position(|column| column.0 == name.as_ref())?;
            let (name, kind) = table.columns()[index];
            selection.push((!selection.contains(&index)).then_some(index)?);
            fields.push(Field::new(name, kind.data_type(), true));
        }
        let schema = Schema::new(fields).into();
        Some(Self { table, selection, schema, begun: 0, devices: VecDeque::new(), row: 0, done: 0 })
    }

    /// The names of all the columns of a table.
    pub fn names(table: Table) -> Vec<&'static str> {
        table.columns().iter().map(|column| column.0).collect()
    }

    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The next batch, or `None` after the last. Every call must be given the same steps.
    pub fn next_batch(&mut self, steps: &[Step<'_>]) -> Option<Result<RecordBatch, ArrowError>> {
        if self.devices.is_empty() && self.begun >= steps.len() {
            return None;
        }
        let remaining = steps.iter().skip(self.begun.saturating_sub(1));
        let bytes: usize = remaining.map(|step| step.stats.bytes().len()).sum();
        let mut batch =
            Batch::new(self.table.columns(), &self.selection, bytes / TYPICAL_ROW_BYTES);
        loop {
            let current = self.begun.checked_sub(1).and_then(|index| steps.get(index));
            if current.is_some_and(|step| !self.drain(&mut batch, step)) {
                break;
            }
            let Some(next) = steps.get(self.begun) else { break };
            // The traces of one event share a numbering, so that `record` and `row` stay a key.
            if current.is_none_or(|step| step.record != next.record) {
                self.row = 0;
            }
            (self.devices, self.begun) = (devices(next.stats), self.begun + 1);
        }
        (batch.rows() > 0).then(|| batch.finish(self.schema(), &self.selection))
    }

    /// Appends what is left of the current step. False if the batch filled up first.
    fn drain(&mut self, batch: &mut Batch, step: &Step<'_>) -> bool {
        let number = DEVICE_STEP_STATS.fields[device_step_stats::NODE_STATS].number;
        while let Some(device) = self.devices.front_mut() {
            let Device { lane, duplicate, .. } = *device;
            let name = step.stats.part(device.name.start, device.name.end).bytes();
            let mut nodes = device.nodes;
            while let Some(node) = nodes.take_payload(step.stats.part(0, device.end), number) {
                let place = Place { step, device: name, lane, duplicate, row: self.row };
                let before = batch.rows();
                if !self.table.append(batch, &place, node, self.done) {
                    self.done += batch.rows() - before;
                    return false;
                }
                (device.nodes, self.row, self.done) = (nodes, self.row + 1, 0);
            }
            self.devices.pop_front();
        }
        true
    }
}
