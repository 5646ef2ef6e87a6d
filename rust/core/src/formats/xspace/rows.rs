//! Fills the tables from events that have their steps and labels.

use super::event::{Number, Value};
use super::links::state;
use super::memory::{self, Change};
use super::outline::Outline;
use super::reading::Event;
use super::role;
use super::steps::Divided;
use super::texts::Texts;
use crate::cache::fetch_at;
use crate::columns::{Batch, Column, MAX_ROWS, MAX_TEXT_BYTES, NULL, Table};
use crate::parallel;
use crate::reduce::{self, Catalog, Label, Row, seek};
use std::fmt::Write;
use std::ops::Range;
use std::sync::OnceLock;

/// Memory is asked for at most this far ahead.
const RUN_EVENTS: usize = 64;

/// A column's value for each variant, line or step.
pub enum Cells {
    /// Text.
    Texts(Texts),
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
    changes: OnceLock<Vec<Change>>,
    threads: usize,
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
            weights.resize(weights.len().max(texts.lengths().len()), 0);
            weights.iter_mut().zip(texts.lengths()).for_each(|(sum, length)| *sum += length);
        }
    }
    weights
}

/// Looks up the selected labels.
fn gather(batch: &mut Batch, columns: &[(Column, Cells)], keys: &[u32]) {
    for (column, cells) in columns {
        match cells {
            _ if !batch.wants(*column) => {}
            Cells::Texts(texts) if keys.iter().any(|key| texts.get(*key).is_some()) => {
                batch.all_ready(*column, texts.column(keys));
            }
            Cells::Texts(_) => {}
            Cells::Ints(ints) => {
                sparse(batch, *column, keys.iter().map(|key| *ints.get(*key as usize)?))
            }
        }
    }
}

/// The same for keys that come in long runs.
fn gather_runs(batch: &mut Batch, columns: &[(Column, Cells)], keys: &[u32]) {
    let runs = Vec::from_iter(keys.chunk_by(|a, b| a == b));
    for own in columns {
        let (column, Cells::Texts(texts)) = own else {
            gather(batch, std::slice::from_ref(own), keys);
            continue;
        };
        let mut end = 0;
        for run in &runs {
            end += run.len();
            texts
                .get(run[0])
                .inspect(|text| batch.repeat_text(*column, text, end - run.len()..end));
        }
    }
}

/// A column with nothing but nulls is left out, and so takes no memory.
#[inline(always)]
fn sparse(batch: &mut Batch, column: Column, all: impl Iterator<Item = Option<i64>> + Clone) {
    if batch.wants(column) && all.clone().any(|value| value.is_some()) {
        batch.all_ints(column, all);
    }
}

/// Rounds to the nearest.
#[inline]
fn nanoseconds(picoseconds: i64) -> i64 {
    // Dividing is quicker without a sign. No time is below -2^62.
    const BIAS: u64 = (1 << 62) / 1000 + 1;
    ((picoseconds as u64).wrapping_add(500 + 1000 * BIAS) / 1000).wrapping_sub(BIAS) as i64
}

#[inline(always)]
fn start_ns(event: &Event, origin_ns: i128) -> Option<i64> {
    (origin_ns + i128::from(nanoseconds(event.start))).try_into().ok().filter(|_| event.is_timed())
}

/// An event's duration and its self time.
#[inline(always)]
fn lengths_ns(event: &Event, self_time: i64) -> (i64, i64) {
    // Rounding both ends keeps spans that met in picoseconds from overlapping.
    let start = if event.is_timed() { event.start } else { 0 };
    let duration = nanoseconds(start + event.duration) - nanoseconds(start);
    (duration, (duration - nanoseconds(event.duration - self_time)).max(0))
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
    pub fn new(mut divided: Divided, labels: Labels, threads: usize) -> Self {
        divided.linked.parents = Vec::new();
        divided.linked.events.ids.take(Number::Group);
        let mut bounds = vec![0];
        for extent in &divided.extents {
            bounds.push(bounds[bounds.len() - 1] + extent.rows);
        }
        let weights =
            [&labels.by_variant, &labels.by_line, &labels.by_step].map(|each| weights(each));
        Self { divided, labels, bounds, weights, changes: OnceLock::new(), threads }
    }

    /// The allocations and frees at some places.
    fn changes(&self, outline: &Outline, places: Range<usize>) -> &[Change] {
        let all = self.changes.get_or_init(|| {
            memory::changes(&self.divided, outline, &self.labels.allocators, self.threads)
        });
        let all = &all[..all.partition_point(|change| (change.place as usize) < places.end)];
        &all[all.partition_point(|change| (change.place as usize) < places.start)..]
    }

    /// Gives an event's `correlation_id`. It searches only when events are asked for out of order.
    fn correlations(&self) -> impl FnMut(usize) -> Option<i64> + Clone {
        let (linked, mut next) = (&self.divided.linked, 0);
        let all = linked.events.ids.of(Number::Correlation);
        move |at| {
            (linked.role(at) & role::CORRELATED != 0).then_some(())?;
            seek(all, &mut next, |own| own.end as usize <= at);
            all.get(next).filter(|own| own.first as usize <= at).map(|own| own.value)
        }
    }

    #[inline(always)]
    fn start_ns(&self, at: usize) -> Option<i64> {
        start_ns(&self.divided.linked.events.list[at], self.labels.origin_ns)
    }

    /// Every event as a row for the analyses. `labels` has that of each variant, and `tracks` that
    /// of each line. `rows` may be blank ones, to be filled.
    pub fn reduced(
        &self,
        outline: &Outline,
        (catalog, labels, tracks): (&Catalog, &[Label], &[u32]),
        has_links: bool,
        mut rows: Vec<Row>,
    ) -> reduce::Rows {
        let Divided { linked, runs, .. } = &self.divided;
        let labels = &linked.events.families.labels(&linked.members, labels, catalog);
        if rows.len() != linked.states.len() {
            rows = Row::blanks(linked.states.len());
        }
        let mut links = vec![0; if has_links { rows.len() } else { 0 }];
        let (mut rest, size) =
            ((&mut rows[..], &mut links[..]), runs.len() * MAX_ROWS / (linked.states.len() + 1));
        let jobs = runs.chunks(size + 1).map(|runs| {
            let count = runs.iter().map(|run| run.len()).sum();
            (parallel::take(&mut rest.0, count), parallel::take(&mut rest.1, count), runs)
        });
        parallel::map(jobs.collect(), self.threads, |(mut rows, links, runs)| {
            let (mut line, mut link) = (0, self.correlations());
            for mut run in runs.iter().map(|run| run.start as usize..run.end as usize) {
                while !run.is_empty() {
                    seek(&outline.lines, &mut line, |line| line.events.end <= run.start);
                    let end = run.end.min(outline.lines[line].events.end);
                    let own = parallel::take(&mut rows, end - run.start);
                    self.fill_run(own, run.start, labels, tracks[line]);
                    run.start = end;
                }
            }
            let events = links.iter_mut().zip(runs.iter().cloned().flatten());
            events.for_each(|(own, at)| *own = link(at as usize).unwrap_or(NULL));
        });
        reduce::Rows { list: rows, links, ..Default::default() }
    }

    #[inline(never)]
    fn fill_run(&self, rows: &mut [Row], first: usize, labels: &[[u32; 2]], track: u32) {
        let (linked, run) = (&self.divided.linked, first..first + rows.len());
        let (events, times) = (&linked.events.list[run.clone()], &linked.self_times[run.clone()]);
        let (members, states) = (&linked.member_of[run.clone()], &linked.states[run]);
        let count = rows.len().min(RUN_EVENTS);
        for (at, row) in rows.iter_mut().enumerate() {
            // The line's next run is in the next step.
            let later = (at + count) as u32;
            fetch_at(events, later);
            fetch_at(times, later);
            fetch_at(members, later);
            let is_duplicate = states[at] & state::DUPLICATE != 0;
            let label = labels[members[at] as usize][usize::from(is_duplicate)];
            let start = start_ns(&events[at], self.labels.origin_ns).unwrap_or(NULL);
            let (duration, own) = lengths_ns(&events[at], times[at]);
            *row = Row::new([start, duration, own], label, track);
        }
    }

    fn nodes(&self, batch: &mut Batch, outline: &Outline, keys: &Keys, first: usize) {
        let linked = &self.divided.linked;
        let all = keys.events.iter().map(|at| *at as usize);
        let lengths = Vec::from_iter(
            all.clone().map(|at| lengths_ns(&linked.events.list[at], linked.self_times[at])),
        );
        let is_duplicate = |at: usize| linked.states[at] & state::DUPLICATE != 0;
        batch.all_ints(Column::Duplicate, all.clone().map(|at| Some(is_duplicate(at).into())));
        batch.all_ints(Column::StartNs, all.clone().map(|at| self.start_ns(at)));
        batch.all_ints(Column::DurationNs, lengths.iter().map(|length| Some(length.0)));
        batch.all_ints(Column::ComputeNs, lengths.iter().map(|length| Some(length.0)));
        batch.all_ints(Column::SelfNs, lengths.iter().map(|length| Some(length.1)));
        sparse(batch, Column::CorrelationId, all.map(self.correlations()));
        if batch.wants(Column::AllocatedBytes) {
            let mut sizes = vec![None; lengths.len()];
            for change in self.changes(outline, first..first + lengths.len()) {
                sizes[change.place as usize - first] = change.size.filter(|_| change.allocates);
            }
            sparse(batch, Column::AllocatedBytes, sizes.into_iter());
        }
        batch.end_rows(lengths.len());
    }

    fn memory_events(&self, batch: &mut Batch, changes: &[Change]) {
        let (all, order) = (changes.iter(), self.divided.order());
        let total = |change: &Change| if change.allocates { change.size } else { Some(0) };
        let signed =
            |change: &Change| change.size?.checked_mul(if change.allocates { 1 } else { -1 });
        let time = |change: &Change| self.start_ns(order[change.place as usize] as usize);
        batch.all_ints(Column::TotalBytes, all.clone().map(total));
        batch.all_ints(Column::BytesInUse, all.clone().map(|change| change.level));
        batch.all_ints(Column::Address, all.clone().map(|change| change.address));
        batch.all_ints(Column::TimeNs, all.clone().map(time));
        batch.all_ints(Column::Bytes, all.map(signed));
        batch.end_rows(changes.len());
    }

    /// The keys of the first rows of `nodes` at some places, as many as a batch holds.
    fn node_keys(&self, outline: &Outline, places: Range<usize>) -> Keys {
        let (linked, order) = (&self.divided.linked, self.divided.order());
        let end = places.end.min(order.len()).min(places.start.saturating_add(MAX_ROWS));
        let mut events = order.get(places.start..end).unwrap_or_default();
        let mut keys = Keys::default();
        let mut step = self.bounds.partition_point(|first| *first <= places.start) - 1;
        let mut room = MAX_TEXT_BYTES;
        // A step's events are in file order, so they come in runs that share a line.
        while let Some(&first) = events.first()
            && room > 0
        {
            let place = places.start + keys.events.len();
            step += self.bounds[step + 1..].iter().take_while(|next| **next <= place).count();
            let line = outline.line_of(first as usize);
            let shared = self.weight(1, line) + self.weight(2, step);
            let own = events.iter().take(self.bounds[step + 1] - place);
            let own = own.take_while(|at| (**at as usize) < outline.lines[line].events.end);
            keys.variants.extend(own.map_while(|at| {
                let variant = linked.variant(*at as usize);
                (room > 0).then(|| {
                    room = room.saturating_sub(shared + self.weight(0, variant as usize))
                })?;
                Some(variant)
            }));
            let (count, total) = (keys.variants.len() - keys.events.len(), keys.variants.len());
            let row = (place - self.bounds[step]) as u32;
            keys.events.extend_from_slice(&events[..count]);
            keys.lines.resize(total, line as u32);
            keys.steps.resize(total, step as u32);
            keys.rows.extend(row..row + count as u32);
            events = &events[count..];
        }
        keys
    }

    #[inline(always)]
    fn weight(&self, kind: usize, key: usize) -> usize {
        self.weights[kind].get(key).copied().unwrap_or(0)
    }

    /// Takes places until a batch is full, and gives their keys and the first place that is left.
    /// `add` says how many rows an event of a line has, and may append them.
    fn keys(
        &self,
        outline: &Outline,
        places: impl Iterator<Item = usize>,
        mut add: impl FnMut(usize, usize) -> Option<usize>,
    ) -> (Keys, Option<usize>) {
        let (linked, order) = (&self.divided.linked, self.divided.order());
        let (mut keys, mut text_bytes, mut line, mut step) = (Keys::default(), 0, 0, 0);
        for place in places {
            let (at, known) = (order[place] as usize, keys.variants.len());
            if !outline.lines[line].events.contains(&at) {
                line = outline.line_of(at);
            }
            if self.bounds[step + 1] <= place {
                step = self.bounds.partition_point(|first| *first <= place) - 1;
            }
            let has_room = text_bytes < MAX_TEXT_BYTES && known < MAX_ROWS;
            let Some(count) = has_room.then(|| add(at, line)).flatten() else {
                return (keys, Some(place));
            };
            let variant = linked.variant(at);
            text_bytes += count
                * (self.weight(0, variant as usize) + self.weight(1, line) + self.weight(2, step));
            keys.variants.resize(known + count, variant);
            keys.lines.resize(known + count, line as u32);
            keys.steps.resize(known + count, step as u32);
            keys.rows.resize(known + count, (place - self.bounds[step]) as u32);
        }
        (keys, None)
    }

    /// Appends an event's stats, and gives their number. `None` if the batch is full.
    fn stats(&self, batch: &mut Batch, outline: &Outline, at: usize, line: usize) -> Option<usize> {
        (!batch.is_full()).then_some(())?;
        let event = outline.event_at(self.divided.linked.events.list[at].at);
        let stats = outline.planes[outline.lines[line].plane].stats_of(event);
        for (key, value) in &stats {
            batch.text(Column::Key, || Some(key.as_bytes()));
            stat_value(batch, *value);
            batch.end_row();
        }
        Some(stats.len())
    }

    /// Fills a new batch with the rows of the events at some places, or with as many as it holds.
    /// Returns the place at which to go on.
    pub fn fill(&self, outline: &Outline, batch: &mut Batch, places: Range<usize>) -> usize {
        let known = places.start..places.end.min(self.divided.linked.states.len());
        let (keys, next) = match batch.selection().table {
            _ if known.is_empty() => return places.end,
            Table::Outputs | Table::Steps => return places.end,
            Table::Nodes => {
                let keys = self.node_keys(outline, known);
                self.nodes(batch, outline, &keys, places.start);
                let next = places.start + keys.events.len();
                (keys, Some(next))
            }
            Table::Stats => {
                self.keys(outline, known, |at, line| self.stats(batch, outline, at, line))
            }
            _ => {
                let changes = self.changes(outline, known);
                let found =
                    self.keys(outline, changes.iter().map(|c| c.place as usize), |_, _| Some(1));
                self.memory_events(batch, &changes[..found.0.rows.len()]);
                found
            }
        };
        batch.all_ints(Column::Row, keys.rows.iter().map(|row| Some(i64::from(*row))));
        gather(batch, &self.labels.by_variant, &keys.variants);
        gather(batch, &self.labels.by_line, &keys.lines);
        gather_runs(batch, &self.labels.by_step, &keys.steps);
        next.unwrap_or(places.end)
    }
}
