//! The edges of a step whose rows name their inputs. Rows are given by their places, by start.

use super::catalog::{Catalog, Known};
use super::rows::Row;
use crate::columns::{Interned, NULL};
use crate::generated::{kind, label, limit, track};
use foldhash::HashMap;
use std::mem::replace;

/// Stands for any device, and for any name.
const ANY: u32 = u32::MAX;
const RESERVED_PLACES: usize = 1 << 14;

/// A name, a kind and a device.
type Place = (u32, u8, u32);

pub(super) struct Graph<'a> {
    rows: &'a [Row],
    known: &'a Known,
    names: &'a Interned,
    /// Each place's number; where its rows end in `runs`; and the rows of each place, by end.
    places: HashMap<Place, u32>,
    ends: Vec<u32>,
    runs: Vec<u32>,
    by_end: Vec<u32>,
}

/// As `split(", ")`, which takes longer to set up than a short list takes to read.
fn items(listed: &[u8]) -> impl Iterator<Item = &[u8]> {
    let commas = memchr::memchr_iter(b',', listed).filter(|at| listed.get(at + 1) == Some(&b' '));
    commas.chain([listed.len()]).scan(0, |start, end| Some(&listed[replace(start, end + 2)..end]))
}

/// The node that an input such as `^a/b:1` comes from.
fn input_node(input: &[u8]) -> &[u8] {
    let input = input.strip_prefix(b"^").unwrap_or(input);
    without_number(input).and_then(|rest| rest.strip_suffix(b":")).unwrap_or(input)
}

/// An input from another device names a Recv with no row: `a/_1` in one process, `a_S3` across tasks.
fn sender(name: &[u8]) -> Option<&[u8]> {
    match without_number(name)? {
        [node @ .., b'/', b'_'] | [node @ .., b'_', b'A'..=b'Z'] => Some(node),
        _ => None,
    }
}

fn without_number(text: &[u8]) -> Option<&[u8]> {
    let digits = text.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    (digits > 0).then(|| &text[..text.len() - digits])
}

/// Each row whose result another used, with that one. The rows must be in the order of their starts.
pub fn edges(rows: &[Row], catalog: &Catalog) -> Vec<(usize, usize)> {
    let (known, names) = (catalog.read(), catalog.names.read());
    let graph = Graph::new(rows, &known, &names);
    let into = |head| graph.producers(head).into_iter().map(move |tail| (tail, head));
    (0..rows.len()).flat_map(into).collect()
}

impl<'a> Graph<'a> {
    pub fn new(rows: &'a [Row], known: &'a Known, names: &'a Interned) -> Self {
        let (places, ends, runs) = Default::default();
        let mut by_end = Vec::from_iter(0..rows.len() as u32);
        by_end.sort_by_cached_key(|at| rows[*at as usize].end());
        let mut graph = Self { rows, known, names, places, ends, runs, by_end };
        // Each place gets a number, and then a range, which is filled in the order of the ends.
        let (mut filed, mut ends) = (Vec::with_capacity(2 * rows.len()), Vec::new());
        graph.places.reserve((2 * rows.len()).min(RESERVED_PLACES));
        for &at in graph.by_end.iter() {
            let (name, kind, device) = graph.place(at as usize);
            let places = [(name, kind, device), (name, kind, ANY), (ANY, kind, device)];
            let wanted = match kind {
                kind::OP => &places[..2],
                kind::KERNEL => &places[1..],
                kind::TRANSFER => &places[..1],
                _ => &[],
            };
            for place in wanted {
                let number = *graph.places.entry(*place).or_insert_with(|| {
                    ends.push(0);
                    ends.len() as u32 - 1
                });
                ends[number as usize] += 1;
                filed.push((number, at));
            }
        }
        ends.iter_mut().fold(0, |first, own| first + replace(own, first));
        graph.runs.resize(filed.len(), 0);
        for (number, at) in filed {
            graph.runs[ends[number as usize] as usize] = at;
            ends[number as usize] += 1;
        }
        graph.ends = ends;
        graph
    }

    /// A dispatch is an op, and kernels and copies share their streams, so each is filed as one.
    fn place(&self, at: usize) -> Place {
        let (id, track) = (self.rows[at].label as usize, self.rows[at].track() as usize);
        let kind = match self.known.sorts[id].kind {
            kind::DISPATCH => kind::OP,
            kind::COPY => kind::KERNEL,
            other => other,
        };
        (
            self.known.labels.list[id][label::NAME],
            kind,
            self.known.tracks.list[track][track::DEVICE],
        )
    }

    fn runs(&self, place: Place) -> &[u32] {
        self.places.get(&place).map_or(&[], |&number| {
            let first = number.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
            &self.runs[first as usize..self.ends[number as usize] as usize]
        })
    }

    fn ended(&self, runs: &[u32], time: i64) -> usize {
        runs.partition_point(|at| self.rows[*at as usize].end() <= time)
    }

    fn last_ended(&self, runs: &[u32], time: i64, consumer: usize) -> Option<usize> {
        let ended = runs[..self.ended(runs, time)].iter().map(|at| *at as usize);
        ended.rev().find(|at| *at != consumer)
    }

    /// The last run that ended by `time`. The executor hands a result on before it closes the
    /// producer's row, so if no run has ended, the first one counts once it has begun.
    fn latest(&self, runs: &[u32], time: i64, consumer: usize) -> Option<usize> {
        let first = runs.first().map(|at| *at as usize);
        let begun = || first.filter(|at| *at != consumer && self.rows[*at].start <= time);
        self.last_ended(runs, time, consumer).or_else(begun)
    }

    fn producer(&self, mut node: &[u8], at: usize) -> Option<usize> {
        let (start, device, mut is_own_name) = (self.rows[at].start, self.place(at).2, true);
        loop {
            if let Some(name) = self.names.find(node) {
                let local = self.runs((name, kind::OP, device));
                if is_own_name && !local.is_empty() {
                    return self.latest(local, start, at);
                }
                let arrival = self.latest(self.runs((name, kind::TRANSFER, device)), start, at);
                let ops = self.runs((name, kind::OP, ANY));
                if arrival.is_some() || !ops.is_empty() {
                    // What leaves a GPU is ready when its kernels are, not when their launch is.
                    let kernel =
                        || self.last_ended(self.runs((name, kind::KERNEL, ANY)), start, at);
                    return arrival.or_else(kernel).or_else(|| self.latest(ops, start, at));
                }
            }
            (node, is_own_name) = (sender(node)?, false);
        }
    }

    /// Each row whose result this one used; for a kernel, its launch.
    fn producers(&self, at: usize) -> Vec<usize> {
        let ((name, kind, _), row) = (self.place(at), &self.rows[at]);
        let ops = || self.runs((name, kind::OP, ANY));
        match kind {
            kind::OP => {
                let inputs = self.known.labels.list[row.label as usize][label::INPUTS];
                let (listed, mut seen) = (self.names.get(inputs), foldhash::HashSet::default());
                let nodes = items(listed).map(input_node);
                let nodes = nodes.filter(|node| !listed.is_empty() && seen.insert(*node));
                nodes.filter_map(|node| self.producer(node, at)).collect()
            }
            // The receiver may ask for a tensor before it is made.
            kind::TRANSFER => Vec::from_iter(self.latest(ops(), row.end(), at)),
            // The op of its name that is running as it starts, or else the last that ended.
            kind::KERNEL => {
                let (ended, rest) = ops().split_at(self.ended(ops(), row.start));
                let running = rest.first().filter(|op| self.rows[**op as usize].start <= row.start);
                Vec::from_iter(running.or(ended.last()).map(|op| *op as usize))
            }
            _ => Vec::new(),
        }
    }

    /// What a row may have waited for: its producers, and the row before it in its stream.
    pub fn blockers(&self, at: usize) -> Vec<usize> {
        let ((_, kind, device), mut found) = (self.place(at), self.producers(at));
        if kind == kind::KERNEL {
            found.extend(self.last_ended(self.runs((ANY, kind, device)), self.rows[at].start, at));
        }
        found
    }

    /// For a row whose label names no input that ran, the op that made it runnable.
    ///
    /// TensorFlow leaves control inputs out of a Const's label, which would cut the chain in every
    /// loop. But a node is scheduled while the executor finishes its last input, so that input is
    /// the next row of the device to end, of those that had begun.
    pub fn enabler(&self, at: usize, scheduled: i64, step_start: i64) -> Option<usize> {
        let (_, kind, device) = self.place(at);
        let is_known = scheduled != NULL && step_start < scheduled;
        (kind == kind::OP && is_known && scheduled <= self.rows[at].start).then_some(())?;
        let by_end = &self.by_end;
        let next = by_end[self.ended(by_end, scheduled - 1)..].iter().map(|other| *other as usize);
        next.take(limit::ENABLERS_TRIED as usize).find(|other| {
            let (_, own_kind, own_device) = self.place(*other);
            (own_kind, own_device) == (kind, device) && self.rows[*other].start < scheduled
        })
    }
}
