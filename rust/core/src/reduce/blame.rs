//! Gives each moment in which no device worked to the best span that covers it, in each layer.

use super::catalog::Known;
use super::contest::{Contest, Entry};
use super::cover::Interval;
use super::spans::{PART_SPANS, Part, Scene, Span, Winner, slot};
use super::stacks::Stacks;
use crate::generated::limit::{self, LONGEST_NS};
use crate::parallel;
use foldhash::HashMap;
use std::hash::{Hash, Hasher};
use std::mem::replace;

/// How many layers there may be.
pub const MOST_LAYERS: usize = 7;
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

/// Each layer's winner as one number, and last whether the moment was after the step.
#[derive(Clone, Copy, Eq)]
struct Key([u64; MOST_LAYERS + 1]);

// The derived ones call out of line, once for each change of a winner.
impl PartialEq for Key {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).fold(0, |unlike, (a, b)| unlike | a ^ b) == 0
    }
}

impl Hash for Key {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        bytemuck::cast::<_, [u128; 4]>(self.0).into_iter().for_each(|own| hasher.write_u128(own));
    }
}

/// The time in each step.
type Charges = HashMap<Key, Vec<(usize, i64)>>;

#[inline]
fn charge(charges: &mut Charges, key: &Key, step: usize, time: i64) {
    match charges.get_mut(key) {
        Some(times) => match times.last_mut().filter(|last| last.0 == step) {
            Some(last) => last.1 += time,
            None => times.push((step, time)),
        },
        None => _ = charges.insert(*key, vec![(step, time)]),
    }
}

impl Layer {
    /// `place` is the span's in its part of the time line.
    #[inline(always)]
    fn entry(&self, span: &Span, place: usize, known: &Known) -> Option<Entry> {
        let ((label, role, traits), rank) = (span.winner, self.ranks[slot(span.winner)]);
        let size = match self.is_by_depth {
            true => Some(-i64::from(known.sorts[label as usize].depth)).filter(|less| *less < 0)?,
            false if rank % 2 == 1 => span.length,
            false => -span.length,
        };
        // Only the wait for launched work can pass the longest row, and it has a rank of its own.
        let high = (u64::from(rank) << 56).wrapping_add_signed(size.clamp(-LONGEST_NS, LONGEST_NS));
        let merit = u128::from(high) << 64 | u128::from(u64::from(span.order) << 32 | place as u64);
        let (label, traits) = if self.named >> role & 1 == 1 { (label, traits) } else { (0, 0) };
        let winner = (u64::from(label) << 16 | u64::from(u16::from_be_bytes([role, traits]))) + 1;
        let told = if self.has_stack { span.stack.into() } else { winner };
        Some(Entry { merit, end: span.end, told })
    }
}

fn bits(mut set: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

/// By their first moments, and then the longest first. Those moments are spread out evenly enough
/// that buckets leave little to compare.
fn in_order(spans: &[Span], (from, to): Interval) -> Vec<Span> {
    let shift = ((to - from) as u64 / (spans.len() as u64 + 1) + 1).ilog2() + 1;
    let bucket = |span: &Span| (span.first.clamp(from, to) - from) as usize >> shift;
    let (mut ends, mut total) = (vec![0_u32; ((to - from) as usize >> shift) + 1], 0);
    spans.iter().for_each(|span| ends[bucket(span)] += 1);
    ends.iter_mut().for_each(|count| (*count, total) = (total, total + *count));
    let mut sorted = spans.to_vec();
    for span in spans {
        let next = &mut ends[bucket(span)];
        sorted[*next as usize] = *span;
        *next += 1;
    }
    let mut first = 0;
    for end in ends.into_iter().map(|end| end as usize) {
        if first + 1 < end {
            sorted[first..end].sort_by_key(|span| (span.first, -span.length));
        }
        first = end;
    }
    sorted
}

/// Moves through the time in gaps, and knows each layer's winner.
struct Sweep<'a> {
    verdicts: &'a Verdicts<'a>,
    /// Those before `next` have begun.
    spans: &'a [Span],
    next: usize,
    contests: Vec<Contest>,
    /// The layers that have a winner, and when the first of those ends.
    present: u32,
    first_end: i64,
}

impl Sweep<'_> {
    /// The next moment at which a winner may change.
    #[inline(always)]
    fn change(&self) -> i64 {
        self.spans.get(self.next).map_or(i64::MAX, |span| span.first).min(self.first_end)
    }

    /// Goes to that moment, and gives the layers that have new winners.
    #[inline(always)]
    fn advance(&mut self, now: i64) -> u32 {
        let (Verdicts { layers, entered, known, .. }, mut changed) = (self.verdicts, 0);
        let contests = &mut self.contests[..];
        for at in bits(if self.first_end <= now { self.present } else { 0 }) {
            if contests[at].best.end <= now {
                contests[at].expire(now);
                changed |= 1 << at;
                self.present ^= u32::from(contests[at].best.told == NOBODY) << at;
            }
        }
        while let Some(span) = self.spans.get(self.next).filter(|span| span.first <= now) {
            for at in bits(entered[slot(span.winner)]) {
                let entry = layers[at].entry(span, self.next, known);
                let wins = u32::from(entry.is_some_and(|entry| contests[at].join(entry))) << at;
                (changed, self.present) = (changed | wins, self.present | wins);
            }
            self.next += 1;
        }
        if changed != 0 {
            let ends = bits(self.present).map(|at| contests[at].best.end);
            self.first_end = ends.fold(i64::MAX, i64::min);
        }
        changed
    }
}

/// The blame that has been found so far.
pub(super) struct Verdicts<'a> {
    layers: &'a [Layer],
    known: &'a Known,
    /// For each role and its traits, the layers in which it takes part, as bits.
    entered: Vec<u32>,
    /// For each role of the first layer's winner, the layers whose winners are told.
    told_under: Vec<u32>,
    parts: Vec<[Part; 2]>,
    charges: Charges,
    stacks: Stacks,
}

impl<'a> Verdicts<'a> {
    pub fn new(layers: &'a [Layer], known: &'a Known) -> Self {
        let entered = Vec::from_iter((0..limit::ROLES * limit::TRAITS).map(|slot| {
            let parts = layers.iter().map(|layer| u32::from(layer.ranks[slot as usize] != 0));
            parts.zip(0..).map(|(takes_part, at)| takes_part << at).sum::<u32>()
        }));
        let parts = Vec::from_iter((0..limit::ROLES).map(|role| {
            [0, limit::DRIVER].map(|driver| {
                let all = (0..limit::TRAITS).filter(|traits| traits & limit::DRIVER == driver);
                let parts = layers.iter().map(|layer| {
                    let rank = |traits| layer.ranks[(role * limit::TRAITS + traits) as usize];
                    let is_told = layer.has_stack || layer.named >> role & 1 == 1;
                    match rank(driver) {
                        own if all.clone().any(|traits| rank(traits) != own) => Part::WithTraits,
                        0 => Part::None,
                        _ if is_told => Part::WithTraits,
                        _ => Part::Plain,
                    }
                });
                parts.max().unwrap_or(Part::None)
            })
        }));
        let told_under = Vec::from_iter((0..limit::ROLES).map(|role| {
            layers.iter().zip(0..).map(|(layer, at)| ((layer.under >> role & 1) as u32) << at).sum()
        }));
        let (charges, stacks) = Default::default();
        Self { layers, known, entered, told_under, parts, charges, stacks }
    }

    /// The layers that tell stacks.
    fn stacked(&self) -> impl Iterator<Item = usize> + use<'a> {
        let layers = self.layers;
        (0..layers.len()).filter(move |at| layers[*at].has_stack)
    }

    /// Takes charges whose stacks have other numbers here.
    fn take(&mut self, charges: Charges, renumbered: &[u32]) {
        for (mut key, times) in charges {
            self.stacked().for_each(|at| key.0[at] = renumbered[key.0[at] as usize].into());
            self.charges.entry(key).or_default().extend(times);
        }
    }

    /// Blames a part of the time line, given every span that may win in it.
    #[inline(never)]
    fn sweep(&self, scene: &Scene, part: Interval, mut spans: Vec<Span>) -> (Charges, Stacks) {
        let later = &scene.windows[scene.windows.partition_point(|each| each.last <= part.0)..];
        let stacked = self.stacked().map(|at| 1 << at).sum::<u32>();
        let nested = spans.iter_mut().filter(|span| self.entered[slot(span.winner)] & stacked != 0);
        let (stacks, contests) = (Stacks::of(nested), vec![Contest::new(); self.layers.len()]);
        let mut sweep = Sweep {
            verdicts: self,
            spans: &spans,
            next: 0,
            contests,
            present: 0,
            first_end: i64::MAX,
        };
        let (mut charges, mut told, mut gap) = (Charges::default(), 0, 0);
        let key = &mut Key([NOBODY; MOST_LAYERS + 1]);
        for window in later.iter().take_while(|window| window.start < part.1) {
            for (is_after, from, to) in
                [(0, window.start, window.end), (1, window.end, window.last)]
            {
                let [mut since, until] =
                    [from, to].map(|time| scene.gaps.until(time.clamp(part.0, part.1), &mut gap));
                key.0[MOST_LAYERS] = is_after;
                while let Some(now) = Some(sweep.change()).filter(|change| *change < until) {
                    let (changed, before) = (sweep.advance(now), told);
                    let role =
                        sweep.contests[0].best.told.checked_sub(1).map(|own| (own >> 8) as u8);
                    told = role.map_or(0, |role| self.told_under[usize::from(role)]);
                    for at in bits(changed & told | before ^ told) {
                        let new =
                            if told >> at & 1 == 1 { sweep.contests[at].best.told } else { NOBODY };
                        if key.0[at] != new && now > since {
                            charge(&mut charges, key, window.step, now - replace(&mut since, now));
                        }
                        key.0[at] = new;
                    }
                }
                if until > since {
                    charge(&mut charges, key, window.step, until - since);
                }
            }
        }
        (charges, stacks)
    }

    /// Blames the gaps of one time line.
    pub fn add(&mut self, scene: &Scene, threads: usize) {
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
            let mut spans = scene.of_rows(places, &self.parts);
            spans.extend(scene.queued(times));
            self.sweep(scene, times, in_order(&spans, (from, to)))
        });
        for (charges, stacks) in parts {
            let renumbered = self.stacks.adopt(&stacks);
            self.take(charges, &renumbered);
        }
    }

    pub fn into_blames(mut self) -> Vec<Blame> {
        let (charges, mut whole) = (std::mem::take(&mut self.charges), 0.);
        let mut weights = Vec::new();
        for (key, times) in &charges {
            let time = times.iter().map(|each| each.1).sum::<i64>();
            weights.extend(self.stacked().map(|at| (key.0[at] as u32, time)));
            whole += time as f64;
        }
        let kept = self.stacks.pruned(&weights, limit::SLIGHT_SHARE * whole);
        self.take(charges, &kept);
        Vec::from_iter(self.charges.into_iter().map(|(Key(key), times)| {
            let told = self.layers.iter().zip(&key).map(|(layer, &key)| match key.checked_sub(1) {
                Some(_) if layer.has_stack => self.stacks.spans(key as u32),
                Some(key) => vec![((key >> 16) as u32, (key >> 8) as u8, key as u8)],
                None => Vec::new(),
            });
            Blame { winners: told.collect(), is_after: key[MOST_LAYERS] == 1, times }
        }))
    }
}
