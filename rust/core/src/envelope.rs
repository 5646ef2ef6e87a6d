//! Finds the StepStats inside records: bare, in a RunMetadata, or in a TensorBoard event.

use crate::framing::Framing;
use crate::schema::types::{RUN_METADATA, STEP_STATS};
use crate::validate::validate;
use crate::wire::{self, Fault, Span, WireType};
use std::ops::Range;

/// The plugins whose summaries hold a serialized RunMetadata.
const TRACE_PLUGINS: [&[u8]; 3] =
    [b"graph_run_metadata", b"graph_run_metadata_graph", b"graph_tagged_run_metadata"];

/// What each record of a file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Envelope {
    /// A TensorBoard Event.
    Event,
    /// A StepStats, or a RunMetadata if `run_metadata`. With `guess`, a record that is plainly
    /// the other of the two is read as such.
    #[allow(missing_docs)]
    Bare { run_metadata: bool, guess: bool },
}

/// The bytes of a validated StepStats.
#[derive(Debug, PartialEq, Eq)]
pub enum Stats {
    /// A range of the buffer.
    Borrowed(Range<usize>),
    /// The joined parts of a `step_stats` field that occurred more than once.
    Merged(Vec<u8>),
}

/// What an event says about its trace.
#[derive(Debug, PartialEq)]
pub struct Label<'a> {
    /// The event's step.
    pub step: i64,
    /// Seconds since the Unix epoch.
    pub wall_time: f64,
    /// The trace's tag.
    pub tag: &'a str,
}

/// One step.
#[derive(Debug, PartialEq)]
pub struct Trace<'a> {
    /// Its record's place among those that were unpacked.
    pub record: usize,
    /// Its StepStats.
    pub stats: Stats,
    /// Set in event files.
    pub label: Option<Label<'a>>,
}

/// What some records held, up to the first bad one.
#[derive(Debug, Default)]
pub struct Unpacked<'a> {
    /// The steps.
    pub traces: Vec<Trace<'a>>,
    /// How many good records were read.
    pub count: usize,
    /// The position after them.
    pub end: usize,
    /// How many RunMetadata had no StepStats.
    pub untimed: usize,
    /// The fault of the record at `end`, and the position after that record.
    pub fault: Option<(Fault, usize)>,
}

/// Validates the traces in `count` records that [`Framing::run`] has checked.
pub fn unpack(records: Span<'_>, count: usize, framing: Framing, kind: Envelope) -> Unpacked<'_> {
    let mut out = Unpacked { end: records.start, ..Unpacked::default() };
    while out.count < count
        && let Some((payload, next)) = framing.payload(records.part(out.end, records.end))
    {
        let before = (out.traces.len(), out.untimed);
        if let Err(fault) = out.record(records.part(payload.start, payload.end), kind) {
            out.traces.truncate(before.0);
            (out.untimed, out.fault) = (before.1, Some((fault, next)));
            break;
        }
        (out.end, out.count) = (next, out.count + 1);
    }
    out
}

impl<'a> Unpacked<'a> {
    fn record(&mut self, payload: Span<'a>, kind: Envelope) -> Result<(), Fault> {
        let Envelope::Bare { run_metadata, guess } = kind else {
            return self.event(payload);
        };
        if guess.then(|| is_run_metadata(payload)).flatten().unwrap_or(run_metadata) {
            return self.run_metadata(payload, None);
        }
        validate(&STEP_STATS, payload)?;
        let stats = Stats::Borrowed(payload.start..payload.end);
        self.traces.push(Trace { record: self.count, stats, label: None });
        Ok(())
    }

    fn run_metadata(&mut self, span: Span<'a>, label: Option<Label<'a>>) -> Result<(), Fault> {
        validate(&RUN_METADATA, span)?;
        let parts: Vec<_> = children(span, 1).collect::<Result<_, _>>()?;
        let stats = match parts[..] {
            [] => {
                self.untimed += 1;
                return Ok(());
            }
            [only] => Stats::Borrowed(only.start..only.end),
            _ => Stats::Merged(parts.iter().flat_map(|part| part.bytes()).copied().collect()),
        };
        self.traces.push(Trace { record: self.count, stats, label });
        Ok(())
    }

    /// Only the way to a trace is walked: graphs, images and histograms are hopped over.
    fn event(&mut self, event: Span<'a>) -> Result<(), Fault> {
        let (mut step, mut wall_time, mut found) = (0, 0.0, Vec::new());
        for field in event.fields(0) {
            let field = field?;
            let (payload, bytes) = (field.payload, field.payload.bytes());
            match (field.number, field.wire_type) {
                (1, WireType::SixtyFourBit) => {
                    wall_time = bytes.try_into().map_or(0.0, f64::from_le_bytes);
                }
                (2, WireType::Varint) => step = wire::varint(bytes, 0).map_or(0, |v| v.0 as i64),
                (5, WireType::LengthDelimited) => {
                    for value in children(payload, 1) {
                        let value = value?;
                        found.extend(summary_trace(value)?.map(|trace| (value, trace)));
                    }
                }
                (8, WireType::LengthDelimited) => found.push((payload, last(payload, 2)?)),
                _ => {}
            }
        }
        for (holder, trace) in found {
            let tag = last(holder, 1)?;
            let tag = str::from_utf8(tag.bytes()).map_err(|_| wire::Flaw::BadUtf8.at(tag.start))?;
            self.run_metadata(trace, Some(Label { step, wall_time, tag }))?;
        }
        Ok(())
    }
}

/// The payloads of the length-delimited fields with this number.
fn children(span: Span<'_>, number: u32) -> impl Iterator<Item = Result<Span<'_>, Fault>> {
    span.fields(0).filter_map(move |field| match field {
        Ok(f) if f.number != number || f.wire_type != WireType::LengthDelimited => None,
        field => Some(field.map(|field| field.payload)),
    })
}

/// The last such payload, or an empty span.
fn last(span: Span<'_>, number: u32) -> Result<Span<'_>, Fault> {
    children(span, number).try_fold(span.part(span.end, span.end), |_, child| child)
}

/// The RunMetadata in a `Summary.Value`, at `tensor.string_val[0]`.
fn summary_trace(value: Span<'_>) -> Result<Option<Span<'_>>, Fault> {
    let Some(content) = children(last(value, 8)?, 8).next().transpose()? else {
        return Ok(None);
    };
    let plugin = last(last(last(value, 9)?, 1)?, 1)?.bytes();
    // TensorFlow 1 names the plugin only the first time that it writes a tag.
    let is_trace = TRACE_PLUGINS.contains(&plugin) || plugin.is_empty() && names_a_device(content);
    Ok(is_trace.then_some(content))
}

/// Whether `step_stats.dev_stats[0].device` is there and starts with a slash.
fn names_a_device(content: Span<'_>) -> bool {
    let first = |span| children(span, 1).next()?.ok();
    let device = first(content).and_then(first).and_then(first);
    device.is_some_and(|device| device.bytes().starts_with(b"/"))
}

/// Tells a RunMetadata from a StepStats, if anything does. Field 1 of either is a message, whose
/// own field 1 is a device's name in a StepStats and one more message in a RunMetadata.
fn is_run_metadata(record: Span<'_>) -> Option<bool> {
    let delimited = |span| {
        let fields = Span::fields(span, 0).map_while(Result::ok);
        fields.filter(|field| field.wire_type == WireType::LengthDelimited)
    };
    let mut verdict = None;
    for outer in delimited(record) {
        if (2..=5).contains(&outer.number) {
            verdict = Some(true);
        }
        for inner in delimited(outer.payload).take(if outer.number == 1 { 2 } else { 0 }) {
            match (inner.number, inner.payload.bytes().first()) {
                (1, None | Some(0x0a | 0x12 | 0x1a)) => verdict = Some(true),
                (1..=3, _) => return Some(false),
                _ => {}
            }
        }
    }
    verdict
}
