//! Decodes every event on all threads, and sorts the events into shapes.

use super::NONE;
use super::event::{self, Cursor, Number, Plain, Value};
use super::families::Families;
use super::ids::{Ids, each};
use super::layouts::Layouts;
use super::links::TimeOrder;
use super::outline::{Line, Outline};
use super::pairing::pair;
use super::shapes::{Shape, Uses, Vocabulary};
use crate::cache::fetch_at;
use crate::message::wire::Span;
use crate::parallel;
use crate::reduce::seek;
use bytemuck::{Zeroable, zeroed_vec};
use foldhash::{HashMap, HashMapExt};
use std::borrow::Cow;
use std::mem::replace;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};

/// Starts and durations up to this, 26 days, can be added and subtracted without overflow.
pub(super) const MAX_PICOSECONDS: i64 = 1 << 61;
/// Reading an event costs as much as reading this many more of its bytes.
const EVENT_BYTES: usize = 48;
const SHARES_PER_THREAD: usize = 32;
/// The start of an aggregate, or of an event whose times pass the limit.
const UNTIMED: i64 = i64::MIN;

#[derive(Clone, Copy, Zeroable)]
pub(super) struct Event {
    /// In picoseconds after [`Outline::base_ns`].
    pub start: i64,
    pub duration: i64,
    /// Where its length stands in the file.
    pub at: u32,
    pub shape: u32,
}

impl Event {
    #[inline]
    pub fn is_timed(&self) -> bool {
        self.start != UNTIMED
    }

    #[inline]
    pub fn end(&self) -> i64 {
        self.start + self.duration
    }
}

/// Every event of a profile, in file order.
pub struct Events {
    pub(super) list: Vec<Event>,
    pub(super) ids: Ids,
    pub(super) families: Families,
    /// The producer of each consumer, and each line's order, once they are worked out.
    pub(super) prepared: OnceLock<(Vec<u32>, Vec<TimeOrder>)>,
    /// Runs of events, each with the shapes that it has.
    parts: Vec<(Range<usize>, Vec<u32>)>,
}

/// The events with one `run_id`: that id, the first and the last start, and the first one's shape.
pub type Run = (i64, i64, i64, u32);

/// An event's start, end, position, line and shape.
pub type Selected = [i64; 5];

/// Some pieces that follow each other, and what was found in them.
struct Share<'a> {
    pieces: Vec<Piece>,
    events: &'a mut [Event],
    ids: Ids,
    /// The thread that read them, and its numbers of their shapes, in the order of first events.
    reader: usize,
    shapes: Vec<u32>,
}

/// What one thread has learned.
struct Reader<'a, 'b> {
    outline: &'a Outline,
    line_kinds: &'b [u8],
    uses: &'b [Uses],
    layouts: Layouts,
    /// Each with its number.
    shapes: HashMap<Shape<'a>, u32>,
}

impl Reader<'_, '_> {
    fn read(&mut self, share: &mut Share) -> Option<()> {
        let Share { pieces, events, ids, shapes, .. } = share;
        let mut rest = &mut events[..];
        for piece in &*pieces {
            let (mut events, mut at) = (parallel::take(&mut rest, piece.count), piece.bytes.start);
            while !events.is_empty() {
                let index = (piece.first + piece.count - events.len()) as u32;
                let mut count = self.read_usual(piece, &mut at, events, (ids, index));
                if let Some(event) = events.get_mut(count) {
                    *event = self.read_any(piece, &mut at, (ids, index + count as u32))?;
                    count += 1;
                }
                events = &mut events[count..];
            }
        }
        let is_met = &mut vec![false; self.shapes.len()][..];
        let all = events.iter().map(|event| event.shape);
        shapes.extend(all.filter(|shape| !replace(&mut is_met[*shape as usize], true)));
        Some(())
    }

    /// What tells a line's events from those of other sorts of line, and when it begins.
    fn line(&self, line: usize) -> (u64, i128) {
        let own = &self.outline.lines[line];
        let shift = (i128::from(own.timestamp_ns) - i128::from(self.outline.base_ns)) * 1000;
        ((own.plane as u64) << 8 | u64::from(self.line_kinds[line]), shift)
    }

    /// Reads events for as long as they are plain and expected, and gives their number.
    #[inline(never)]
    fn read_usual(
        &mut self,
        piece: &Piece,
        next: &mut usize,
        events: &mut [Event],
        (ids, first): (&mut Ids, u32),
    ) -> usize {
        let ((place, shift), data) = (self.line(piece.line), &self.outline.data[..]);
        let (layouts, mut at) = (&mut self.layouts, *next);
        // With such a shift, the times of every plain event are within the limit.
        let is_near = shift.abs() < i128::from(MAX_PICOSECONDS / 2);
        let mut read = |index: u32| {
            let bytes = data.get(at..)?;
            [1024, 1088].iter().for_each(|ahead| fetch_at(bytes, *ahead));
            let Plain { metadata_id, offset_ps, duration_ps, rest } = Plain::of(bytes)?;
            let (sort, stats) = ((place, metadata_id, rest.len() as u32), bytes.get(rest.start..)?);
            let (shape, layout) = layouts.expected(sort, stats)?;
            ids.note(layout, stats, index);
            let (start, length_at) = (shift as i64 + offset_ps, at as u32 + 1);
            at += rest.end;
            Some(Event { start, duration: duration_ps, at: length_at, shape })
        };
        let slots = events.iter_mut().zip(first..).take_while(|_| is_near);
        let count = slots.map_while(|(slot, index)| read(index).map(|event| *slot = event)).count();
        *next = at;
        count
    }

    /// `None` if it is not valid.
    fn read_any(
        &mut self,
        piece: &Piece,
        next: &mut usize,
        (ids, index): (&mut Ids, u32),
    ) -> Option<Event> {
        let (outline, (place, shift)) = (self.outline, self.line(piece.line));
        let mut rest = Cursor(Span::new(&outline.data).part(*next, piece.bytes.end));
        let ((at, span), plane) = (rest.next_event()?, outline.lines[piece.line].plane);
        let (uses, line_kind) = (&self.uses[plane], self.line_kinds[piece.line]);
        let (shape, layout) = self.layouts.learn(place, span, uses, || {
            let shape = Shape::of(&outline.planes[plane], uses, line_kind, span);
            let next = self.shapes.len() as u32;
            *self.shapes.entry(shape).or_insert(next)
        })?;
        let (mut raw, stats) = event::head(span)?;
        if layout.has_late_fields {
            raw = event::decode(span, |_, _, _| {})?;
        }
        ids.note(layout, &stats.buffer[stats.start..], index);
        *next = span.end;
        let (start, duration) = (shift + i128::from(raw.offset_ps), raw.duration_ps.max(0));
        let fits = start.abs() <= MAX_PICOSECONDS.into() && duration <= MAX_PICOSECONDS;
        let start = if fits && raw.occurrences.is_none() { start as i64 } else { UNTIMED };
        Some(Event { start, duration, at: at as u32, shape })
    }
}

fn in_order(shapes: HashMap<Shape<'_>, u32>) -> Vec<Shape<'_>> {
    let mut shapes = Vec::from_iter(shapes);
    shapes.sort_by_cached_key(|(_, number)| i64::from(*number));
    shapes.into_iter().map(|(shape, _)| shape).collect()
}

struct Piece {
    line: usize,
    bytes: Range<usize>,
    first: usize,
    count: usize,
}

/// Cuts the events into runs of about equal size.
fn shares(outline: &Outline, threads: usize) -> Vec<Vec<Piece>> {
    let pieces = || outline.lines.iter().flat_map(|line| &line.pieces);
    let cost = |bytes: &Range<usize>, count: usize| bytes.len() + count * EVENT_BYTES;
    let total: usize = pieces().map(|piece| cost(&piece.0, piece.1)).sum();
    let count = (threads * SHARES_PER_THREAD).clamp(1, 1 + (total >> 18));
    let mut shares = Vec::from_iter((0..count).map(|_| Vec::new()));
    let (mut before, mut first, size) = (0, 0, total.div_ceil(count));
    for (line, found) in outline.lines.iter().enumerate() {
        for (bytes, count) in found.pieces.iter().cloned() {
            let share = &mut shares[before / size];
            before += cost(&bytes, count);
            share.push(Piece { line, bytes, first, count });
            first += count;
        }
    }
    shares
}

impl Outline {
    /// Decodes the events. `line_kinds` has a number for each line, and only events of lines with
    /// equal numbers share a shape. Shapes are in the order of their first events. `None` if an
    /// event is not valid.
    pub fn read(
        &self,
        line_kinds: &[u8],
        vocabulary: &Vocabulary,
        threads: usize,
    ) -> Option<(Events, Vec<Shape<'_>>)> {
        (line_kinds.len() == self.lines.len()).then_some(())?;
        let uses = &Vec::from_iter(self.planes.iter().map(|plane| vocabulary.uses(plane)));
        let mut list = zeroed_vec::<Event>(self.lines.last().map_or(0, |line| line.events.end));
        let mut rest = &mut list[..];
        let mut shares = Vec::from_iter(shares(self, threads).into_iter().map(|pieces| {
            let events = parallel::take(&mut rest, pieces.iter().map(|piece| piece.count).sum());
            Share { pieces, events, ids: Ids::default(), reader: 0, shapes: Vec::new() }
        }));
        let readers = Vec::from_iter(0..threads.clamp(1, shares.len()));
        // Most names make one shape. Growing a table would hash them all again.
        let names = self.planes.iter().map(|plane| plane.events.len()).sum::<usize>().min(1 << 14);
        let queue = Mutex::new(shares.iter_mut());
        let learned = parallel::map(readers, threads, |number| {
            let (layouts, shapes) = (Layouts::default(), HashMap::with_capacity(names));
            let mut reader = Reader { outline: self, line_kinds, uses, layouts, shapes };
            // Threads work inward from both ends, since each has to learn every shape that it meets.
            let next = || match (queue.lock().ok()?, number % 2) {
                (mut rest, 0) => rest.next(),
                (mut rest, _) => rest.next_back(),
            };
            for share in std::iter::from_fn(next) {
                share.reader = number;
                reader.read(share)?;
            }
            Some(in_order(reader.shapes))
        });

        let learned = learned.into_iter().collect::<Option<Vec<_>>>()?;
        let mut renamings = Vec::from_iter(learned.iter().map(|own| vec![NONE; own.len()]));
        let mut learned = Vec::from_iter(
            learned.into_iter().map(|own| Vec::from_iter(own.into_iter().map(Some))),
        );
        let mut numbers = HashMap::with_capacity(learned.iter().map(Vec::len).max().unwrap_or(0));
        for Share { reader, shapes, .. } in &shares {
            for own in shapes.iter().map(|shape| *shape as usize) {
                if let Some(shape) = learned[*reader][own].take() {
                    let next = numbers.len() as u32;
                    renamings[*reader][own] = *numbers.entry(shape).or_insert(next);
                }
            }
        }
        let (ids, jobs): (Vec<_>, Vec<_>) = shares
            .iter_mut()
            .map(|share| {
                let new = &renamings[share.reader];
                // The first thread's numbers mostly stand as they are.
                let is_changed = share.shapes.iter().any(|shape| new[*shape as usize] != *shape);
                (&share.ids, is_changed.then_some((&mut *share.events, new)))
            })
            .unzip();
        let rename = |(events, new): (&mut [Event], &Vec<u32>)| {
            events.iter_mut().for_each(|event| event.shape = new[event.shape as usize]);
        };
        let jobs = Vec::from_iter(jobs.into_iter().flatten());
        let (ids, _) =
            parallel::both(threads, || Ids::joined(&ids), || parallel::map(jobs, threads, rename));
        let parts = Vec::from_iter(shares.iter().filter_map(
            |Share { pieces, events, reader, shapes, .. }| {
                let (first, new) = (pieces.first()?.first, &renamings[*reader]);
                Some((
                    first..first + events.len(),
                    shapes.iter().map(|own| new[*own as usize]).collect(),
                ))
            },
        ));
        let (families, shapes) = Families::of(in_order(numbers), vocabulary);
        Some((Events { list, ids, families, prepared: OnceLock::new(), parts }, in_order(shapes)))
    }
}

impl Events {
    /// For each shape, the first place of its family among some.
    fn places(&self, families: &[u32]) -> Vec<u32> {
        let mut places = vec![NONE; self.families.count];
        for (place, family) in families.iter().enumerate().rev() {
            places.get_mut(*family as usize).into_iter().for_each(|own| *own = place as u32);
        }
        self.families.of.iter().map(|family| places[*family as usize]).collect()
    }

    /// The timed events of each of some shapes that begin by a time, by start.
    pub fn select(
        &self,
        outline: &Outline,
        shapes: &[u32],
        latest: i64,
        threads: usize,
    ) -> Vec<Vec<Selected>> {
        let places = self.places(shapes);
        let is_wanted = |shape: &u32| places[*shape as usize] != NONE;
        let parts = self.parts.iter().filter(|part| part.1.iter().any(is_wanted));
        let found = parallel::map(parts.collect(), threads, |(events, _)| {
            let (own, mut line) = (self.list[events.clone()].iter().zip(events.clone()), 0);
            let own = own.filter(|(event, _)| {
                event.start <= latest && is_wanted(&event.shape) && event.is_timed()
            });
            Vec::from_iter(own.map(|(event, at)| {
                seek(&outline.lines, &mut line, |line| line.events.end <= at);
                [event.start, event.end(), at as i64, line as i64, event.shape.into()]
            }))
        });
        let mut lists = vec![Vec::new(); shapes.len()];
        for &[start, end, event, line, shape] in found.iter().flatten() {
            let place = places[shape as usize] as usize;
            lists[place].push([start, end, event, line, shapes[place].into()]);
        }
        lists.iter_mut().for_each(|own| own.sort());
        lists
    }

    /// Does the part of [`Self::link`] that needs no roles, while the caller works those out.
    pub fn prepare(&self, outline: &Outline, threads: usize) {
        let ([producers, consumers], lines) = (&self.ids.ends, outline.lines.iter());
        let order = |line: &Line| TimeOrder::of(&self.list[line.events.clone()]);
        self.prepared.get_or_init(|| {
            (
                pair(&self.list, producers, consumers, threads),
                parallel::map(lines.collect(), threads, order),
            )
        });
    }

    /// The runs of the timed events that have these shapes, by ascending id.
    pub fn runs(&self, shapes: &[u32]) -> Vec<Run> {
        let (places, mut runs) = (self.places(shapes), HashMap::<i64, Run>::new());
        for like in self.ids.of(Number::Run).chunk_by(|a, b| a.value == b.value) {
            let events = each(like).map(|own| &self.list[own.1 as usize]);
            let events = events.filter(|own| places[own.shape as usize] != NONE && own.is_timed());
            let (id, Some(first)) = (like[0].value, events.clone().next()) else { continue };
            let run = runs.entry(id).or_insert((id, first.start, first.start, first.shape));
            for event in events {
                if event.start < run.1 {
                    (run.1, run.3) = (event.start, event.shape);
                }
                run.2 = run.2.max(event.start);
            }
        }
        let mut runs = Vec::from_iter(runs.into_values());
        runs.iter_mut().for_each(|run| run.3 = self.families.of[run.3 as usize]);
        runs.sort_by_cached_key(|run| run.0);
        runs
    }

    /// All of an event's stats, after those of its metadata.
    pub fn stats<'a>(&self, outline: &'a Outline, event: usize) -> Vec<(Cow<'a, str>, Value<'a>)> {
        self.list.get(event).map_or_else(Vec::new, |found| {
            let plane = &outline.planes[outline.lines[outline.line_of(event)].plane];
            plane.stats_of(outline.event_at(found.at))
        })
    }
}
