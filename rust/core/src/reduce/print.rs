//! Prints what was laid out, as Chrome's JSON or as Perfetto's packets.
//!
//! The caller supplies all that is the same for a label or a lane, ready to be copied.

use super::canvas::{Canvas, Slice};
use crate::columns::NULL;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use std::io::Write;
use std::ops::Range;

/// `tfwire._schema.rows.Style`.
#[allow(missing_docs)]
pub struct Style {
    pub is_binary: bool,
    pub has_steps: bool,
    pub has_micros: bool,
    pub arrow_end: String,
}

const BEGIN: i32 = 1;
const END: i32 = 2;
const COUNTER: i32 = 4;
/// The interned name of the annotation `step`.
const STEP_NAME: u64 = 1;

/// Perfetto's TracePacket, without its event.
#[derive(Message)]
struct Packet {
    #[prost(uint64, required, tag = 8)]
    timestamp: u64,
    #[prost(uint32, tag = 10)]
    trusted_packet_sequence_id: u32,
}

/// The fields of a TrackEvent that differ from row to row.
#[derive(Message)]
struct Event {
    #[prost(message, optional, tag = 4)]
    step: Option<Annotation>,
    #[prost(int32, tag = 9)]
    kind: i32,
    #[prost(int64, optional, tag = 30)]
    counter_value: Option<i64>,
    #[prost(fixed64, repeated, packed = "false", tag = 47)]
    flow_ids: Vec<u64>,
    #[prost(fixed64, repeated, packed = "false", tag = 48)]
    terminating_flow_ids: Vec<u64>,
}

#[derive(Message)]
struct Annotation {
    #[prost(uint64, tag = 1)]
    name_iid: u64,
    #[prost(int64, required, tag = 4)]
    int_value: i64,
}

/// The output, and whether times are given in microseconds.
struct Printer(Vec<u8>, bool);

impl Printer {
    #[inline(always)]
    fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.0.extend_from_slice(text.as_ref());
        self
    }

    #[inline(always)]
    fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.text(itoa::Buffer::new().format(number))
    }

    /// In microseconds, with no zero at the end of a fraction.
    #[inline(always)]
    fn time(&mut self, time: i64) -> &mut Self {
        if self.1 {
            return self.number(time.max(0));
        }
        let nanoseconds = time.max(0) as u64;
        let part = (nanoseconds % 1000) as u16;
        let digits = [part / 100, part / 10 % 10, part % 10].map(|digit| b'0' + digit as u8);
        let zeros = [10, 100, 1000, 1000].iter().filter(|unit| part.is_multiple_of(**unit)).count();
        self.number(nanoseconds / 1000).text([b'.', digits[0], digits[1], digits[2]]);
        self.0.truncate(self.0.len() - zeros);
        self
    }

    /// Messages that follow one another are merged, so the ready parts are simply appended.
    #[inline(always)]
    fn packet(&mut self, time: i64, event: &Event, ready: [&[u8]; 2]) {
        let packet = Packet { timestamp: time.max(0) as u64, trusted_packet_sequence_id: 1 };
        let size = event.encoded_len() + ready[0].len() + ready[1].len();
        let whole = packet.encoded_len() + 1 + prost::length_delimiter_len(size) + size;
        encode_key(1, WireType::LengthDelimited, &mut self.0);
        encode_varint(whole as u64, &mut self.0);
        packet.encode_raw(&mut self.0);
        encode_key(11, WireType::LengthDelimited, &mut self.0);
        encode_varint(size as u64, &mut self.0);
        event.encode_raw(&mut self.0);
        self.text(ready[0]).text(ready[1]);
    }
}

impl Slice {
    /// The last moment that lies inside it.
    fn last(&self) -> i64 {
        self.start.saturating_add((self.duration - 1).max(0))
    }
}

impl Canvas {
    /// Some of the slices, with the arrows that end in them. Each JSON event follows a comma.
    pub fn print(&self, range: Range<usize>, style: &Style) -> Vec<u8> {
        let mut out = Printer(Vec::with_capacity(range.len() * 1024), style.has_micros);
        let tail = |at: &u32| self.arrows[*at as usize].0 as usize;
        let mut entering = self.arrows.partition_point(|arrow| (arrow.1 as usize) < range.start);
        let mut leaving = self.by_tail.partition_point(|at| tail(at) < range.start);
        let mut event = Event::default();
        for (at, slice) in self.slices.iter().enumerate().take(range.end).skip(range.start) {
            let (first_in, first_out) = (entering, leaving);
            entering +=
                self.arrows[entering..].iter().take_while(|each| each.1 as usize == at).count();
            leaving += self.by_tail[leaving..].iter().take_while(|each| tail(each) == at).count();
            let (ins, outs) = (first_in..entering, &self.by_tail[first_out..leaving]);
            let step = Some(self.step_numbers[slice.step as usize]).filter(|step| *step != NULL);
            let (place, look) =
                (&self.places[slice.lane as usize], &self.looks[slice.label as usize]);
            if style.is_binary {
                event.step = step.map(|int_value| Annotation { name_iid: STEP_NAME, int_value });
                event.kind = BEGIN;
                self.flows(&mut event.terminating_flow_ids, ins);
                self.flows(&mut event.flow_ids, outs.iter().map(|arrow| *arrow as usize));
                out.packet(slice.start, &event, [place, look]);
                let end = Event { kind: END, ..Event::default() };
                out.packet(slice.start.saturating_add(slice.duration), &end, [place, &[]]);
                continue;
            }
            out.text(",\n{\"ph\":\"X\",").text(place).text(",\"ts\":").time(slice.start);
            out.text(",\"dur\":").time(slice.duration).text(",").text(look);
            if let Some(step) = step.filter(|_| style.has_steps) {
                out.text(",\"step\":").number(step);
            }
            out.text("}");
            if self.has_launches && (!outs.is_empty() || !ins.is_empty()) {
                let launch = self.arrows[ins.clone()].first().map(|arrow| arrow.0 as usize);
                let id = self.first_id + launch.unwrap_or(at) as u64 + 1;
                let end = if launch.is_some() { "in" } else { "out" };
                write!(out.0, ",\"bind_id\":\"{id:#x}\",\"flow_{end}\":true").ok();
            }
            out.text("}");
            ins.filter(|_| !self.has_launches)
                .for_each(|arrow| self.print_arrow(&mut out, arrow, style));
        }
        out.0
    }

    /// Perfetto joins the ends of a flow in the order in which their slices begin.
    fn flows(&self, ids: &mut Vec<u64>, arrows: impl Iterator<Item = usize>) {
        let begin = |at: u32| (self.slices[at as usize].start, at);
        let forward = arrows.filter(|at| begin(self.arrows[*at].0) < begin(self.arrows[*at].1));
        ids.clear();
        ids.extend(forward.map(|at| self.first_id + at as u64 + 1));
    }

    /// Each end of an arrow must lie inside its slice, and the first before the second.
    fn print_arrow(&self, out: &mut Printer, at: usize, style: &Style) {
        let [tail, head] = <[u32; 2]>::from(self.arrows[at]).map(|at| &self.slices[at as usize]);
        let arrives = tail.start.max(head.start);
        if arrives > head.last() {
            return;
        }
        let leaves = tail.last().min(arrives);
        for (phase, slice, time) in
            [("\"ph\":\"s\"", tail, leaves), (&style.arrow_end, head, arrives)]
        {
            out.text(",\n{").text(phase).text(",\"id\":").number(self.first_id + at as u64 + 1);
            out.text(",").text(&self.arrow_titles[tail.label as usize]).text(",");
            out.text(&self.places[slice.lane as usize]).text(",\"ts\":").time(time).text("}");
        }
    }
}

impl Style {
    /// A counter's level at some times. In JSON `opening` leads to the time, and `middle` from it to
    /// the level. In a packet `opening` names the track.
    pub fn print_levels(
        &self,
        [opening, middle]: [&[u8]; 2],
        points: impl Iterator<Item = (i64, i64)>,
    ) -> Vec<u8> {
        let mut out = Printer(Vec::new(), self.has_micros);
        for (time, level) in points {
            if self.is_binary {
                let event = Event { kind: COUNTER, counter_value: Some(level), ..Event::default() };
                out.packet(time, &event, [opening, &[]]);
            } else {
                out.text(opening).time(time).text(middle).number(level).text("}}");
            }
        }
        out.0
    }
}
