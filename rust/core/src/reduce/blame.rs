//! Gives each moment in which no device worked to the best span that covers it, in each layer.

use super::catalog::Known;
use super::cover::Interval;
use super::spans::{Launches, Scene, Span, Winner, slot};
use super::stacks::Stacks;
use crate::generated::limit;
use crate::parallel;
use foldhash::HashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Threads share a time line in parts with about this many spans, which then stay in the cache.
const PART_SPANS: usize = 1 << 14;
/// Stands for no winner in a key, as it does for the empty stack.
const NOBODY: u64 = 0;

/// `tfwire._schema.rows.Layer`.
#[allow(missing_docs)]
pub struct Layer {
    pub ranks: Vec<u8>,
    pub under: i64,
    pub named: i64,
    pub is_by_depth: bool,
    pub has_stack: bool,
}

/// The moments that had one set of winners.
pub struct Blame {
    /// Those that are told of each layer.
    pub winners: Vec<Vec<Winner>>,
    /// Whether they lay in the pause after a step.
    pub is_after: bool,
    /// The steps that had such moments, and their time in each.
    pub times: Vec<(usize, i64)>,
}

/// A span in a layer, ordered so that the best is on top: rank, size and order, then its place.
type Entry = Reverse<(u8, i64, u32, u32)>;

/// The time in each step, by each layer's winner as one number, and whether it was after the step.
type Charges = HashMap<Box<[u64]>, Vec<(usize, i64)>>;

fn charge(charges: &mut Charges, key: &[u64], step: usize, time: i64) {
    match charges.get_mut(key) {
        Some(times) => match times.last_mut().filter(|last| last.0 == step) {
            Some(last) => last.1 += time,
            None => times.push((step, time)),
        },
        None => _ = charges.insert(key.into(), vec![(step, time)]),
    }
}

impl Layer {
    /// A span's rank and size, if it takes part.
    #[inline]
    fn entry(&self, span: &Span, known: &Known) -> Option<(u8, i64)> {
        let rank = Some(self.ranks[slot(span.winner)]).filter(|rank| *rank != 0)?;
        if self.is_by_depth {
            let depth = known.sorts[span.winner.0 as usize].depth;
            return (depth > 0).then_some((rank, -i64::from(depth)));
        }
        Some((rank, if rank % 2 == 1 { span.length } else { -span.length }))
    }
}

/// Moves through the time in gaps, and knows each layer's winner.
struct Sweep<'a> {
    verdicts: &'a Verdicts<'a>,
    /// By their first moments. Those before `next` have begun.
    spans: &'a [Span],
    next: usize,
    heaps: Vec<BinaryHeap<Entry>>,
    /// The layers that any of these spans takes part in, and when each one's winner ends.
    ends: Vec<(usize, i64)>,
}

impl<'a> Sweep<'a> {
    #[inline]
    fn top(&self, layer: usize) -> Option<&'a Span> {
        self.heaps[layer].peek().map(|top| &self.spans[top.0.3 as usize])
    }

    /// Goes to a moment, and gives the next at which a winner may change.
    #[inline]
    fn advance(&mut self, now: i64) -> i64 {
        let Verdicts { layers, contests, known, .. } = self.verdicts;
        let (first, mut joined) = (self.next, 0);
        while let Some(span) = self.spans.get(self.next).filter(|span| span.first <= now) {
            (joined, self.next) = (joined | contests[slot(span.winner)], self.next + 1);
        }
        let mut change = self.spans.get(self.next).map_or(i64::MAX, |span| span.first);
        for index in 0..self.ends.len() {
            let (at, end) = self.ends[index];
            if joined >> at & 1 == 1 || end <= now {
                while self.top(at).is_some_and(|span| span.end <= now) {
                    self.heaps[at].pop();
                }
                for (span, place) in self.spans[first..self.next].iter().zip(first as u32..) {
                    let Some((rank, size)) = layers[at].entry(span, known) else {
                        continue;
                    };
                    let entry = Reverse((rank, size, span.order, place));
                    // Most spans lie wholly under a better one, and can never win.
                    let is_hidden = self.heaps[at].peek() > Some(&entry)
                        && self.top(at).is_some_and(|best| best.end >= span.end);
                    if !is_hidden {
                        self.heaps[at].push(entry);
                    }
                }
                self.ends[index].1 = self.top(at).map_or(i64::MAX, |span| span.end);
            }
            change = change.min(self.ends[index].1);
        }
        change
    }

    /// Writes the winners that matter, and says whether any has changed.
    #[inline]
    fn update(&self, key: &mut [u64]) -> bool {
        let (role, mut has_changed) = (self.top(0).map(|best| best.winner.1), false);
        for &(at, _) in &self.ends {
            let layer = &self.verdicts.layers[at];
            let matters = role.is_some_and(|role| layer.under >> role & 1 == 1);
            let new = self.top(at).filter(|_| matters).map_or(NOBODY, |span| {
                if layer.has_stack {
                    return span.stack.into();
                }
                let (label, role, traits) = span.winner;
                let is_named = layer.named >> role & 1 == 1;
                let (label, traits) = if is_named { (label, traits) } else { (0, 0) };
                (u64::from(label) << 16 | u64::from(u16::from_be_bytes([role, traits]))) + 1
            });
            has_changed |= std::mem::replace(&mut key[at], new) != new;
        }
        has_changed
    }
}

/// The blame that has been found so far.
pub(super) struct Verdicts<'a> {
    layers: &'a [Layer],
    known: &'a Known,
    /// For each role and its traits, the layers in which it takes part, as bits.
    contests: Vec<u32>,
    takes_part: Vec<[bool; 2]>,
    charges: Charges,
    stacks: Stacks,
}

impl<'a> Verdicts<'a> {
    pub fn new(layers: &'a [Layer], known: &'a Known) -> Self {
        let contests = Vec::from_iter((0..limit::ROLES * limit::TRAITS).map(|slot| {
            let parts = layers.iter().map(|layer| u32::from(layer.ranks[slot as usize] != 0));
            parts.zip(0..).map(|(takes_part, at)| takes_part << at).sum::<u32>()
        }));
        let takes_part = Vec::from_iter(contests.chunks(limit::TRAITS as usize).map(|own| {
            let having =
                |driver| own.iter().zip(0..).any(|(c, t)| *c != 0 && t & limit::DRIVER == driver);
            [having(0), having(limit::DRIVER)]
        }));
        let (charges, stacks) = Default::default();
        Self { layers, known, contests, takes_part, charges, stacks }
    }

    /// The layers that tell stacks.
    fn stacked(&self) -> impl Iterator<Item = usize> + use<'a> {
        let layers = self.layers;
        (0..layers.len()).filter(move |at| layers[*at].has_stack)
    }

    /// Takes charges whose stacks have other numbers here.
    fn take(&mut self, charges: Charges, renumbered: &[u32]) {
        for (mut key, times) in charges {
            self.stacked().for_each(|at| key[at] = renumbered[key[at] as usize].into());
            self.charges.entry(key).or_default().extend(times);
        }
    }

    /// Blames a part of the time line, given every span that may win in it.
    fn sweep(&self, scene: &Scene, part: Interval, mut spans: Vec<Span>) -> (Charges, Stacks) {
        let later = &scene.windows[scene.windows.partition_point(|each| each.last <= part.0)..];
        spans.sort_by_key(|span| (span.first, -span.length));
        let stacked = self.stacked().map(|at| 1 << at).sum::<u32>();
        let nested =
            spans.iter_mut().filter(|span| self.contests[slot(span.winner)] & stacked != 0);
        let stacks = Stacks::of(nested);
        let present =
            spans.iter().fold(0, |layers, span| layers | self.contests[slot(span.winner)]);
        let ends =
            (0..self.layers.len()).filter(|at| present >> at & 1 == 1).map(|at| (at, i64::MAX));
        let heaps = vec![BinaryHeap::new(); self.layers.len()];
        let mut sweep =
            Sweep { verdicts: self, spans: &spans, next: 0, heaps, ends: ends.collect() };
        let (mut charges, mut change, mut gap) = (Charges::default(), i64::MIN, 0);
        let (mut key, last) = (vec![NOBODY; self.layers.len() + 1], self.layers.len());
        let mut before = key.clone();
        for window in later.iter().take_while(|window| window.start < part.1) {
            for (is_after, from, to) in
                [(0, window.start, window.end), (1, window.end, window.last)]
            {
                let [mut since, until] =
                    [from, to].map(|time| scene.gaps.until(time.clamp(part.0, part.1), &mut gap));
                (key[last], before[last]) = (is_after, is_after);
                while change < until {
                    let now = change;
                    change = sweep.advance(now);
                    if sweep.update(&mut key) {
                        if now > since {
                            charge(&mut charges, &before, window.step, now - since);
                            since = now;
                        }
                        before.copy_from_slice(&key);
                    }
                }
                if until > since {
                    charge(&mut charges, &key, window.step, until - since);
                }
            }
        }
        (charges, stacks)
    }

    /// Blames the gaps of one time line. It gives the stretches in which a call was under way.
    pub fn add(&mut self, scene: &Scene, threads: usize) -> Vec<Interval> {
        let launches = Launches::of(scene, self.known);
        let queued = scene.queued(&launches);
        // A span around several parts is in each, so there are never very many.
        let count = (scene.spans.len() / PART_SPANS).clamp(1, 256) as i64;
        let (first, end) = (scene.windows[0].start, scene.windows[scene.windows.len() - 1].last);
        let cut = |part: i64| {
            (i128::from(first)
                + (i128::from(end) - i128::from(first)) * i128::from(part) / i128::from(count))
                as i64
        };
        let parts = parallel::map((0..count).collect(), threads, |part| {
            let times = (cut(part), cut(part + 1));
            let [from, to] = [times.0, times.1].map(|time| scene.gaps.until(time, &mut 0));
            let places = scene.spans.overlapping(scene.rows, times);
            let mut spans = scene.of_rows(places, &launches, &self.takes_part);
            let later = &queued[queued.partition_point(|span| span.end <= from)..];
            spans.extend(later.iter().take_while(|span| span.first < to));
            self.sweep(scene, times, spans)
        });
        for (charges, stacks) in parts {
            let renumbered = self.stacks.adopt(&stacks);
            self.take(charges, &renumbered);
        }
        launches.calls
    }

    pub fn into_blames(mut self) -> Vec<Blame> {
        let (charges, mut whole) = (std::mem::take(&mut self.charges), 0.);
        let mut weights = Vec::new();
        for (key, times) in &charges {
            let time = times.iter().map(|each| each.1).sum::<i64>();
            weights.extend(self.stacked().map(|at| (key[at] as u32, time)));
            whole += time as f64;
        }
        let kept = self.stacks.pruned(&weights, limit::SLIGHT_SHARE * whole);
        self.take(charges, &kept);
        Vec::from_iter(self.charges.into_iter().map(|(key, times)| {
            let told = self.layers.iter().zip(&key).map(|(layer, &key)| match key.checked_sub(1) {
                Some(_) if layer.has_stack => self.stacks.spans(key as u32),
                Some(key) => vec![((key >> 16) as u32, (key >> 8) as u8, key as u8)],
                None => Vec::new(),
            });
            Blame { winners: told.collect(), is_after: key[key.len() - 1] == 1, times }
        }))
    }
}
