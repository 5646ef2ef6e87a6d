//! Where the nodes of some steps lie.

use super::devices::{Device, describe};
use crate::generated::PROFILE_MARK;
use crate::message::schema::types::{
    DEVICE_STEP_STATS, NODE_EXEC_STATS, STEP_STATS, device_step_stats, node_exec_stats, step_stats,
};
use crate::message::validate::validate_fields;
use crate::message::view::{Slot, View};
use crate::message::wire::{self, RawField, Span, WireType};
use crate::records::envelope::Trace;
use std::ops::Range;

pub(super) const NODES: u32 = DEVICE_STEP_STATS.fields[device_step_stats::NODE_STATS].number;
const NAME: u32 = DEVICE_STEP_STATS.fields[device_step_stats::DEVICE].number;
/// How deep a device lies in a RunMetadata. In a bare StepStats this errs toward refusing.
pub(super) const DEVICE_DEPTH: u32 = 2;
/// A device's nodes are cut about this often, so that threads can share a huge step.
const PART_BYTES: usize = 2 << 20;

/// Nodes of one device entry that follow one another.
pub(super) struct Segment {
    pub trace: usize,
    pub name: Range<usize>,
    pub device: Device,
    pub nodes: Slot,
    /// The position after the last node.
    pub end: usize,
    /// The first node's ordinal within its record.
    pub row: i64,
}

/// The segments of some traces, in order.
pub struct Plan {
    pub(super) segments: Vec<Segment>,
    /// Whether the devices are valid, but for their nodes.
    pub(super) is_valid: bool,
    /// Whether any of the steps was made from a profile, and so says what its rows are.
    pub has_profile: bool,
}

impl Segment {
    fn is_from_profile(&self, stats: Span<'_>) -> bool {
        const NOTES: u32 = NODE_EXEC_STATS.fields[node_exec_stats::REFERENCED_TENSOR].number;
        let Some(node) = { self.nodes }.take_payload(stats.part(0, self.end), NODES) else {
            return false;
        };
        let mut notes = node.fields(0).map_while(Result::ok).filter(|field| field.number == NOTES);
        notes.any(|field| memchr::memmem::find(field.payload.bytes(), PROFILE_MARK).is_some())
    }

    pub fn bytes(&self) -> usize {
        self.end - self.nodes.at as usize
    }
}

/// The field at `at`, if it is a node of an ordinary size. This is the whole cost of a plan.
#[inline(always)]
fn node_at(entry: Span<'_>, at: usize) -> Option<RawField<'_>> {
    let (wire_type, value_at) = (WireType::LengthDelimited, at + 1);
    (u32::from(*entry.buffer.get(at)?) == NODES << 3 | wire_type as u32).then_some(())?;
    let &[low, high] = entry.buffer.get(value_at..)?.first_chunk()?;
    (low & high < 0x80).then_some(())?;
    let (size, start) = wire::length(entry.buffer, value_at);
    let payload = entry.part(start as usize, start as usize + size as usize);
    (payload.end <= entry.end).then_some(RawField {
        number: NODES,
        wire_type,
        tag_at: at,
        value_at,
        payload,
    })
}

impl Plan {
    /// The traces are those that were unpacked from `buffer`.
    pub fn new(buffer: &[u8], traces: &[Trace]) -> Self {
        let (mut plan, mut row) = (
            Self { segments: Vec::with_capacity(traces.len()), is_valid: true, has_profile: false },
            0,
        );
        let (mut names, mut known_names, mut known) = (Vec::new(), Vec::new(), Vec::new());
        for (index, trace) in traces.iter().enumerate() {
            // The traces of one event share a numbering, so that `record` and `row` stay a key.
            if index > 0 && traces[index - 1].record != trace.record {
                row = 0;
            }
            let (stats, first) = (trace.stats.span(buffer), plan.segments.len());
            let entries = View::<{ step_stats::SLOTS }>::new(&STEP_STATS, stats);
            entries.each(step_stats::DEV_STATS).for_each(|entry| plan.add(index, entry, &mut row));

            // Only entries with nodes have segments, so a stream with no rows cannot turn the only
            // copy of some kernels into duplicates. Most steps have the devices of the last.
            let own = &mut plan.segments[first..];
            plan.has_profile |= own.first().is_some_and(|first| first.is_from_profile(stats));
            names.clear();
            names.extend(own.iter().map(|each| &stats.buffer[each.name.clone()]));
            if names != known_names {
                (known, known_names) = (describe(&names), names.clone());
            }
            own.iter_mut().zip(&known).for_each(|(segment, device)| segment.device = *device);
        }
        plan
    }

    fn add(&mut self, trace: usize, entry: Span<'_>, row: &mut i64) {
        let (first, mut name, mut nodes, mut end) = (self.segments.len(), 0..0, Slot::default(), 0);
        let mut cut = |nodes: Slot, end| {
            let device = Device::default();
            self.segments.push(Segment { trace, name: 0..0, device, nodes, end, row: *row });
            *row += i64::from(nodes.count);
        };
        let mut at = entry.start;
        while at < entry.end {
            let Some(field) =
                node_at(entry, at).or_else(|| entry.part(at, entry.end).fields(0).next()?.ok())
            else {
                self.is_valid = false;
                break;
            };
            let is_delimited = field.wire_type == WireType::LengthDelimited;
            at = field.payload.end;
            if field.number == NODES && is_delimited {
                field.payload.prefetch();
                nodes.at = if nodes.count == 0 { field.value_at as u32 } else { nodes.at };
                (nodes.count, end) = (nodes.count + 1, at);
                if end - nodes.at as usize >= PART_BYTES {
                    cut(std::mem::take(&mut nodes), end);
                }
                continue;
            }
            if field.number == NAME && is_delimited {
                name = field.payload.start..at;
            }
            let whole = entry.part(field.tag_at, at);
            self.is_valid &= validate_fields(&DEVICE_STEP_STATS, whole, DEVICE_DEPTH).is_ok();
        }
        if nodes.count > 0 {
            cut(nodes, end);
        }
        self.segments[first..].iter_mut().for_each(|segment| segment.name = name.clone());
    }

    /// All of it, as one part.
    pub fn whole(&self) -> Range<usize> {
        0..self.segments.len()
    }

    /// Parts of about equal size, which can be walked side by side.
    pub fn parts(&self) -> Vec<Range<usize>> {
        let (mut parts, mut first, mut size) = (Vec::new(), 0, 0);
        for (index, segment) in self.segments.iter().enumerate() {
            size += segment.bytes();
            if size >= PART_BYTES || index + 1 == self.segments.len() {
                parts.push(first..index + 1);
                (first, size) = (index + 1, 0);
            }
        }
        parts
    }
}
