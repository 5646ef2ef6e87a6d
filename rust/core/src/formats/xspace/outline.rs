//! Finds a profile's planes and lines, and decodes the metadata that names their events.

use super::event::{self, Number, Numbers, RawEvent, Value};
use super::metadata::{Names, StatValue, XEventMetadata, XStat};
use crate::cache::fetch_at;
use crate::message::schema::types::{X_LINE, X_PLANE};
use crate::message::schema::{Kind, MessageType};
use crate::message::validate::validate_fields;
use crate::message::wire::{self, RawField, Span, WireType};
use crate::parallel;
use foldhash::HashMap;
use prost::Message;
use prost::bytes::Bytes;
use prost::encoding::{encode_key, encode_varint};
use std::borrow::Cow;
use std::ops::Range;

/// Threads share a line's events in pieces of this many.
const PIECE_EVENTS: usize = 1 << 12;

/// A device, or the host.
pub struct Plane {
    /// Such as `/device:GPU:0`.
    pub name: String,
    /// The name and the HloProto of each program that it describes, in the order of their ids.
    pub programs: Vec<(String, Bytes)>,
    pub(super) lines: Range<usize>,
    pub(super) events: HashMap<i64, XEventMetadata>,
    pub(super) stat_names: HashMap<i64, String>,
    numbers: HashMap<i64, Number>,
    stats: Vec<XStat>,
}

/// A thread or a stream.
#[derive(Default)]
pub struct Line {
    /// The position of its plane.
    pub plane: usize,
    /// The thread's or the stream's number.
    pub id: i64,
    /// Its name.
    pub name: String,
    /// The name to show instead, if it is not empty.
    pub display_name: String,
    /// What its events' offsets count from.
    pub timestamp_ns: i64,
    /// Its events' positions among all the profile's.
    pub events: Range<usize>,
    /// Ranges of the file, each with the number of events in it.
    pub(super) pieces: Vec<(Range<usize>, usize)>,
}

/// All of a profile but its events.
pub struct Outline {
    pub(super) data: Bytes,
    /// In file order.
    pub planes: Vec<Plane>,
    /// Those of all planes, in file order.
    pub lines: Vec<Line>,
    /// The time in nanoseconds from which events' picoseconds are counted. Picoseconds since the
    /// epoch would not fit 64 bits.
    pub base_ns: i64,
}

/// Rewrites valid fields without what prost refuses and Google's runtimes take: a known number
/// under another wire type, and bits past a varint's 64th. Packed lists are not needed, and go too.
fn simplify(message: &MessageType, span: Span<'_>, out: &mut Vec<u8>) {
    for raw in span.fields(0).flatten() {
        let Some(field) = message.field(raw.number, raw.wire_type) else { continue };
        if field.is_packable() {
            continue;
        }
        encode_key(raw.number, raw.wire_type, out);
        match field.kind {
            Kind::Message(child) => {
                let mut nested = Vec::new();
                simplify(child, raw.payload, &mut nested);
                encode_varint(nested.len() as u64, out);
                out.extend(nested);
            }
            _ if raw.wire_type == WireType::Varint => encode_varint(number(&raw) as u64, out),
            _ => out.extend(span.part(raw.value_at, raw.payload.end).bytes()),
        }
    }
}

fn number(raw: &RawField<'_>) -> i64 {
    wire::varint(raw.payload.bytes(), 0).map_or(0, |(value, _)| value as i64)
}

/// Decodes the runs of a plane's fields that are not lines.
fn read_plane(data: &Bytes, runs: &[Range<usize>]) -> Option<Plane> {
    let spans = runs.iter().map(|run| Span::new(data).part(run.start, run.end));
    spans.clone().try_for_each(|span| validate_fields(&X_PLANE, span, 1)).ok()?;
    let mut names = Names::default();
    if runs.iter().any(|run| names.merge(data.slice(run.clone())).is_err()) {
        let mut simple = Vec::new();
        spans.for_each(|span| simplify(&X_PLANE, span, &mut simple));
        names = Names::decode(Bytes::from(simple)).ok()?;
    }
    let stat_names: HashMap<_, _> =
        names.stat_names.into_iter().map(|entry| (entry.key, entry.value.name)).collect();
    let numbers = stat_names.iter().filter_map(|(id, name)| Some((*id, Number::named(name)?)));
    Some(Plane {
        name: names.name,
        programs: Vec::new(),
        lines: 0..0,
        events: names.events.into_iter().map(|entry| (entry.key, entry.value)).collect(),
        numbers: numbers.collect(),
        stat_names,
        stats: names.stats,
    })
}

/// Reads a line's own fields, and hops over its events.
fn read_line(plane: usize, mut rest: Span<'_>) -> Option<Line> {
    let mut line = Line { plane, ..Line::default() };
    let (mut start, mut count) = (rest.start, 0);
    while rest.start < rest.end {
        let (bytes, before) = (&rest.buffer[..rest.end], count);
        while count < PIECE_EVENTS {
            [2048, 2112].iter().for_each(|ahead| fetch_at(bytes, (rest.start + ahead) as u32));
            rest.start += match *bytes.get(rest.start..)? {
                [0x22, low @ ..0x80, ..] => 2 + usize::from(low),
                [0x22, low, high @ ..0x80, ..] => {
                    3 + (usize::from(low & 0x7f) | usize::from(high) << 7)
                }
                _ => break,
            };
            count += 1;
        }
        if count == before {
            let raw = rest.fields(2).next()?.ok()?;
            let text = || str::from_utf8(raw.payload.bytes()).ok().map(str::to_owned);
            match X_LINE.field(raw.number, raw.wire_type).map(|field| field.name) {
                Some("events") => count += 1,
                Some("id") => line.id = number(&raw),
                Some("name") => line.name = text()?,
                Some("display_name") => line.display_name = text()?,
                Some("timestamp_ns") => line.timestamp_ns = number(&raw),
                _ => {}
            }
            rest.start = raw.payload.end;
        }
        if count == PIECE_EVENTS || count > 0 && rest.start == rest.end {
            line.pieces.push((start..rest.start, count));
            (start, count) = (rest.start, 0);
        }
    }
    (rest.start == rest.end).then_some(line)
}

impl Outline {
    /// `planes` are the ranges of `data` that hold XPlanes. `None` if one is not valid.
    pub fn new(data: Bytes, planes: &[Range<usize>], threads: usize) -> Option<Self> {
        u32::try_from(data.len()).ok()?;
        let (mut line_jobs, mut plane_jobs) = (Vec::new(), Vec::new());
        for (index, range) in planes.iter().enumerate() {
            data.get(range.clone())?;
            let (mut runs, mut start, first_line) = (Vec::new(), range.start, line_jobs.len());
            for raw in Span::new(&data).part(range.start, range.end).fields(1) {
                let raw = raw.ok()?;
                if raw.number == 3 && raw.wire_type == WireType::LengthDelimited {
                    line_jobs.push((index, raw.payload));
                    runs.extend((start < raw.tag_at).then_some(start..raw.tag_at));
                    start = raw.payload.end;
                }
            }
            runs.push(start..range.end);
            plane_jobs.push((runs, first_line..line_jobs.len()));
        }
        let lines = parallel::map(line_jobs, threads, |(plane, span)| read_line(plane, span));
        let mut lines = lines.into_iter().collect::<Option<Vec<_>>>()?;
        let planes = parallel::map(plane_jobs, threads, |(runs, lines)| {
            let plane = read_plane(&data, &runs)?;
            Some(Plane { programs: plane.find_programs(), lines, ..plane })
        });
        let planes = planes.into_iter().collect::<Option<_>>()?;

        let mut total = 0;
        for line in &mut lines {
            line.events = total..total + line.pieces.iter().map(|piece| piece.1).sum::<usize>();
            total = line.events.end;
        }
        // Of several longest lines this takes the first.
        let longest = lines.iter().rev().max_by_key(|line| line.events.len());
        let base_ns = longest.map_or(0, |line| line.timestamp_ns);
        Some(Self { data, planes, lines, base_ns })
    }

    /// The position of the line that holds an event.
    pub(super) fn line_of(&self, event: usize) -> usize {
        self.lines.partition_point(|line| line.events.end <= event)
    }

    /// The bytes of the event whose length is at `at`.
    pub(super) fn event_at(&self, at: u32) -> Span<'_> {
        let rest = Span::new(&self.data).part(at as usize, self.data.len());
        event::Cursor(rest).delimited().unwrap_or(rest.part(0, 0))
    }
}

impl Plane {
    /// The plane's own stats.
    pub fn stats(&self) -> impl Iterator<Item = (Cow<'_, str>, Value<'_>)> {
        self.stats.iter().map(|stat| self.named(stat.metadata_id, value_of(stat)))
    }

    fn find_programs(&self) -> Vec<(String, Bytes)> {
        let is_hlo = |id| self.stat_name(id).eq_ignore_ascii_case("Hlo Proto");
        let mut found = Vec::new();
        for (id, metadata) in &self.events {
            found.extend(metadata.stats.iter().find_map(|stat| match &stat.value {
                Some(StatValue::Bytes(proto)) if is_hlo(stat.metadata_id) => {
                    Some((*id, (metadata.name.clone(), proto.clone())))
                }
                _ => None,
            }));
        }
        found.sort_by_cached_key(|(id, _)| *id);
        found.into_iter().map(|(_, program)| program).collect()
    }

    fn stat_name(&self, id: i64) -> Cow<'_, str> {
        self.stat_names.get(&id).map_or_else(|| format!("(stat {id})").into(), Cow::from)
    }

    /// A value, with any reference followed.
    pub(super) fn resolve<'a>(&'a self, value: Value<'a>) -> Value<'a> {
        match value {
            Value::Reference(id) => {
                self.stat_names.get(&id).map_or(Value::Absent, |name| Value::Text(name.as_bytes()))
            }
            other => other,
        }
    }

    fn named<'a>(&'a self, id: i64, value: Value<'a>) -> (Cow<'a, str>, Value<'a>) {
        (self.stat_name(id), self.resolve(value))
    }

    /// The ids and values of an event's stats, after those of its metadata.
    pub(super) fn raw_stats<'a>(&'a self, event: Span<'a>) -> (RawEvent, Vec<(i64, Value<'a>)>) {
        let mut stats = Vec::with_capacity(16);
        let raw = event::decode(event, |id, value, _| stats.push((id, value))).unwrap_or_default();
        let shared = self.events.get(&raw.metadata_id).map_or(&[][..], |found| &found.stats);
        stats.splice(..0, shared.iter().map(|stat| (stat.metadata_id, value_of(stat))));
        (raw, stats)
    }

    /// The same with names.
    pub(super) fn stats_of<'a>(&'a self, event: Span<'a>) -> Vec<(Cow<'a, str>, Value<'a>)> {
        self.raw_stats(event).1.into_iter().map(|(id, value)| self.named(id, value)).collect()
    }

    pub(super) fn numbers_of(&self, event: Span<'_>) -> Numbers {
        let mut numbers = Numbers::default();
        event::decode(event, |id, value, _| {
            if let Some(number) = self.numbers.get(&id) {
                numbers.set(*number, value);
            }
        });
        numbers
    }
}

fn value_of(stat: &XStat) -> Value<'_> {
    match &stat.value {
        None => Value::Absent,
        Some(StatValue::Double(value)) => Value::Float(value.to_bits()),
        Some(StatValue::Uint64(value)) => Value::Unsigned(*value),
        Some(StatValue::Int64(value)) => Value::Signed(*value),
        Some(StatValue::Str(value)) => Value::Text(value.as_bytes()),
        Some(StatValue::Bytes(value)) => Value::Bytes(value),
        Some(StatValue::Ref(id)) => Value::Reference(*id as i64),
    }
}
