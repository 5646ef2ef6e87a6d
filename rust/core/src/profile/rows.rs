//! Fills the tables from events that have their steps and labels.

use super::event::{Number, Numbers, Value};
use super::links::state;
use super::outline::{Outline, Plane};
use super::role;
use super::steps::Divided;
use crate::columns::{Batch, Column, MAX_ROWS, MAX_TEXT_BYTES, Table};
use arrow_array::{ArrayRef, StringArray};
use foldhash::{HashMap, HashMapExt};
use std::fmt::Write;
use std::iter::repeat_n;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// A column's value for each variant, line or step.
pub enum Cells {
    /// Text.
    Texts(Vec<Option<String>>),
    /// Integers.
    Ints(Vec<Option<i64>>),
}

/// The columns that the caller worked out.
pub struct Labels {
    /// The time that the picoseconds count from, in nanoseconds.
    pub origin_ns: i128,
    /// For each variant, a number that stands for its allocator.
    pub allocators: Vec<u32>,
    /// Those that the events of a variant share.
    pub by_variant: Vec<(Column, Cells)>,
    /// Those that the events of a line share.
    pub by_line: Vec<(Column, Cells)>,
    /// Those that the events of a step share.
    pub by_step: Vec<(Column, Cells)>,
}

/// All that the tables are made from. An event's *place* is its position, counted step by step.
pub struct Rows {
    divided: Divided,
    labels: Labels,
    /// The place of each step's first event, and then the number of events.
    bounds: Vec<usize>,
    /// The bytes of text in the labels of each variant, line and step.
    weights: [Vec<usize>; 3],
    /// For each label of the steps, its first step's text, repeated for as long as a batch.
    repeated: Vec<OnceLock<ArrayRef>>,
    freed: OnceLock<HashMap<u32, i64>>,
}

/// For each row of a batch, its event and what its labels are looked up by.
#[derive(Default)]
struct Keys {
    events: Vec<u32>,
    variants: Vec<u32>,
    lines: Vec<u32>,
    steps: Vec<u32>,
    rows: Vec<u32>,
}

fn weights(columns: &[(Column, Cells)]) -> Vec<usize> {
    let mut weights = Vec::new();
    for (_, cells) in columns {
        if let Cells::Texts(texts) = cells {
            weights.resize(weights.len().max(texts.len()), 0);
            weights
                .iter_mut()
                .zip(texts)
                .for_each(|(sum, text)| *sum += text.as_ref().map_or(0, String::len));
        }
    }
    weights
}

/// Looks up the selected labels. A column with nothing but nulls is left out, which costs nothing.
fn gather(batch: &mut Batch, columns: &[(Column, Cells)], keys: &[u32]) {
    for (column, cells) in columns {
        let keys = keys.iter().map(|key| *key as usize);
        match cells {
            _ if !batch.wants(*column) => {}
            Cells::Texts(texts) => {
                let all = keys.map(|key| texts.get(key)?.as_ref().map(String::as_bytes));
                if all.clone().any(|text| text.is_some()) {
                    batch.all_texts(*column, all);
                }
            }
            Cells::Ints(ints) => sparse(batch, *column, keys.map(|key| *ints.get(key)?)),
        }
    }
}

#[inline(always)]
fn sparse(batch: &mut Batch, column: Column, all: impl Iterator<Item = Option<i64>> + Clone) {
    if batch.wants(column) && all.clone().any(|value| value.is_some()) {
        batch.all_ints(column, all);
    }
}

/// Rounds to the nearest.
#[inline]
fn nanoseconds(picoseconds: i64) -> i64 {
    picoseconds.saturating_add(500).div_euclid(1000)
}

fn stat_value(batch: &mut Batch, value: Value<'_>) {
    match value {
        Value::Signed(number) => batch.int(Column::IntValue, || Some(number)),
        Value::Unsigned(number) => {
            // Ids are compared as 64 bits, so the integer wraps, and the text has the true value.
            batch.int(Column::IntValue, || Some(number as i64));
            if i64::try_from(number).is_err() {
                let spelled = number.to_string();
                batch.text(Column::TextValue, || Some(spelled.as_bytes()));
            }
        }
        Value::Float(bits) => batch.float(Column::FloatValue, || Some(f64::from_bits(bits))),
        Value::Text(text) => batch.text(Column::TextValue, || Some(text)),
        Value::Bytes(bytes) => {
            let mut spelled = String::new();
            bytes.iter().for_each(|byte| _ = write!(spelled, "{byte:02x}"));
            batch.text(Column::TextValue, || Some(spelled.as_bytes()));
        }
        Value::Absent | Value::Reference(_) => {}
    }
}

impl Rows {
    /// Joins the events with their labels.
    pub fn new(divided: Divided, labels: Labels) -> Self {
        let mut bounds = vec![0];
        for extent in &divided.extents {
            bounds.push(bounds[bounds.len() - 1] + extent.rows);
        }
        let weights =
            [&labels.by_variant, &labels.by_line, &labels.by_step].map(|each| weights(each));
        let repeated = labels.by_step.iter().map(|_| OnceLock::new()).collect();
        Self { divided, labels, bounds, weights, repeated, freed: OnceLock::new() }
    }

    fn numbers(&self, outline: &Outline, plane: &Plane, at: usize) -> Numbers {
        plane.numbers_of(outline.event_at(self.divided.linked.events.list[at].at))
    }

    /// The size of each free that states none, which is that of the last allocation at its address.
    fn pair_frees(&self, outline: &Outline) -> HashMap<u32, i64> {
        let linked = &self.divided.linked;
        let all = 0..linked.events.list.len();
        let all = all.filter(|at| linked.role(*at) & (role::ALLOCATES | role::FREES) != 0);
        let mut events = Vec::from_iter(all.map(|at| (linked.events.list[at].start, at)));
        events.sort_unstable();
        let (mut live, mut freed) = (HashMap::new(), HashMap::new());
        for (_, at) in events {
            let plane = &outline.planes[outline.lines[outline.line_of(at)].plane];
            let numbers = self.numbers(outline, plane, at);
            let Some(address) = numbers.get(Number::Address) else { continue };
            let key = (self.labels.allocators.get(linked.variant_of[at] as usize), address);
            if linked.role(at) & role::ALLOCATES != 0 {
                live.insert(key, numbers.get(Number::Size));
            } else if let Some(Some(size)) = live.remove(&key) {
                freed.insert(at as u32, size);
            }
        }
        freed
    }

    #[inline(always)]
    fn start_ns(&self, at: usize) -> Option<i64> {
        let event = Some(&self.divided.linked.events.list[at]).filter(|event| event.is_timed())?;
        (self.labels.origin_ns + i128::from(nanoseconds(event.start))).try_into().ok()
    }

    fn nodes(&self, batch: &mut Batch, outline: &Outline, keys: &Keys) {
        let linked = &self.divided.linked;
        let (events, all) = (&linked.events.list, keys.events.iter().map(|at| *at as usize));
        // Rounding both ends keeps spans that met in picoseconds from overlapping.
        let durations = Vec::from_iter(all.clone().map(|at| {
            let start = if events[at].is_timed() { events[at].start } else { 0 };
            nanoseconds(start + events[at].duration) - nanoseconds(start)
        }));
        let is_duplicate = |at: usize| linked.states[at] & state::DUPLICATE != 0;
        batch.all_ints(Column::Duplicate, all.clone().map(|at| Some(is_duplicate(at).into())));
        batch.all_ints(Column::StartNs, all.clone().map(|at| self.start_ns(at)));
        batch.all_ints(Column::DurationNs, durations.iter().copied().map(Some));
        batch.all_ints(Column::ComputeNs, durations.iter().copied().map(Some));
        let own = all.clone().zip(&durations).map(|(at, duration)| {
            Some((duration - nanoseconds(events[at].duration - linked.self_times[at])).max(0))
        });
        batch.all_ints(Column::SelfNs, own);
        for (column, bit, number) in [
            (Column::CorrelationId, role::CORRELATED, Number::Correlation),
            (Column::AllocatedBytes, role::ALLOCATES, Number::Size),
        ] {
            let values = all.clone().zip(&keys.lines).map(|(at, line)| {
                let plane = || &outline.planes[outline.lines[*line as usize].plane];
                (linked.role(at) & bit != 0)
                    .then(|| self.numbers(outline, plane(), at).get(number))?
            });
            sparse(batch, column, values);
        }
        batch.end_rows(durations.len());
    }

    /// A file's name is often longer than the rest of a row, so batches share one copy of it.
    fn step_labels(&self, batch: &mut Batch, steps: &[u32]) {
        let (Some(&first), Some(&last)) = (steps.first(), steps.last()) else { return };
        let length = self.divided.order.len().min(MAX_ROWS);
        for (label, repeated) in self.labels.by_step.iter().zip(&self.repeated) {
            if let (column, Cells::Texts(texts)) = label
                && let Some(Some(text)) = texts.first()
                && let Some(own) = texts.get(first as usize..=last as usize)
                && own.iter().all(|own| own.as_ref() == Some(text))
                && steps.len() <= length
                && text.len() * length <= MAX_TEXT_BYTES
            {
                let make =
                    || Arc::new(StringArray::from_iter_values(repeat_n(text, length))) as ArrayRef;
                batch.all_ready(*column, repeated.get_or_init(make).slice(0, steps.len()));
            } else {
                gather(batch, std::slice::from_ref(label), steps);
            }
        }
    }

    fn memory_event(&self, batch: &mut Batch, outline: &Outline, plane: &Plane, at: usize) {
        let numbers = self.numbers(outline, plane, at);
        let allocates = self.divided.linked.role(at) & role::ALLOCATES != 0;
        let size = numbers.get(Number::Size);
        batch.int(Column::TotalBytes, || if allocates { size } else { Some(0) });
        batch.int(Column::BytesInUse, || {
            numbers.get(Number::Allocated)?.checked_add(numbers.get(Number::Reserved).unwrap_or(0))
        });
        batch.int(Column::TimeNs, || self.start_ns(at));
        batch.int(Column::Bytes, || {
            let paired = || self.freed.get_or_init(|| self.pair_frees(outline)).get(&(at as u32));
            match allocates {
                true => size,
                false => {
                    size.filter(|size| *size != 0).or_else(|| paired().copied())?.checked_neg()
                }
            }
        });
    }

    /// Fills a new batch with the rows of the events at some places, or with as many as it holds.
    /// Returns the place at which to go on.
    pub fn fill(&self, outline: &Outline, batch: &mut Batch, places: Range<usize>) -> usize {
        let (Divided { linked, order, .. }, table) = (&self.divided, batch.selection().table);
        let (mut keys, mut next) = (Keys::default(), places.end);
        let mut step = self.bounds.partition_point(|first| *first <= places.start) - 1;
        let (mut line, mut text_bytes) = (0, 0);
        for (place, &event) in order.iter().enumerate().take(places.end).skip(places.start) {
            let at = event as usize;
            if keys.events.len() >= MAX_ROWS || text_bytes >= MAX_TEXT_BYTES || batch.is_full() {
                next = place;
                break;
            }
            match table {
                Table::Nodes | Table::Stats => {}
                Table::Outputs | Table::Steps => break,
                _ if linked.role(at) & (role::ALLOCATES | role::FREES) == 0 => continue,
                _ => {}
            }
            while self.bounds[step + 1] <= place {
                step += 1;
            }
            if !outline.lines[line].events.contains(&at) {
                line = outline.line_of(at);
            }
            let mut add_row = || {
                let labels = [linked.variant_of[at] as usize, line, step];
                let weights = self.weights.iter().zip(labels).filter_map(|(all, key)| all.get(key));
                text_bytes += weights.sum::<usize>();
                keys.events.push(event);
                keys.variants.push(linked.variant_of[at]);
                keys.lines.push(line as u32);
                keys.steps.push(step as u32);
                keys.rows.push((place - self.bounds[step]) as u32);
            };
            let plane = || &outline.planes[outline.lines[line].plane];
            match table {
                Table::Nodes => add_row(),
                Table::Stats => {
                    for (key, value) in
                        plane().stats_of(outline.event_at(linked.events.list[at].at))
                    {
                        batch.text(Column::Key, || Some(key.as_bytes()));
                        stat_value(batch, value);
                        batch.end_row();
                        add_row();
                    }
                }
                _ => {
                    self.memory_event(batch, outline, plane(), at);
                    batch.end_row();
                    add_row();
                }
            }
        }
        if table == Table::Nodes {
            self.nodes(batch, outline, &keys);
        }
        batch.all_ints(Column::Row, keys.rows.iter().map(|row| Some(i64::from(*row))));
        gather(batch, &self.labels.by_variant, &keys.variants);
        gather(batch, &self.labels.by_line, &keys.lines);
        self.step_labels(batch, &keys.steps);
        next
    }
}
