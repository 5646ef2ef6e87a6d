//! Passes values from parents to their children, on all threads.

use crate::parallel;
use bytemuck::zeroed_vec;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32};

const PIECE_EVENTS: usize = 1 << 16;
const DONE: u8 = 0x80;

/// A number and seven flags.
type Value = (u32, u8);

/// Gives each event a value, which depends on its parent's unless it is
/// `given`. In a cycle, the first event counts as having no parent.
///
/// Each thread takes a share of the events, and works out any parent that is not done yet. Two may
/// do the same one, and then agree.
pub fn descend<F: FnMut(usize, Option<Value>) -> Value>(
    parents: &[u32],
    given: impl Iterator<Item = (u32, Value)>,
    threads: usize,
    rule: impl Fn() -> F + Sync,
) -> (Vec<u32>, Vec<u8>) {
    let numbers = zeroed_vec::<AtomicU32>(parents.len());
    let flags = zeroed_vec::<AtomicU8>(parents.len());
    let values = Values { numbers: &numbers, flags: &flags };
    for (at, value) in given.filter(|given| (given.0 as usize) < parents.len()) {
        values.set(at as usize, value);
    }
    parallel::map(Vec::from_iter((0..parents.len()).step_by(PIECE_EVENTS)), threads, |first| {
        values.fill(parents, first..parents.len().min(first + PIECE_EVENTS), rule());
    });
    let numbers = numbers.into_iter().map(AtomicU32::into_inner).collect();
    (numbers, flags.into_iter().map(|flags| flags.into_inner() - DONE).collect())
}

#[derive(Clone, Copy)]
struct Values<'a> {
    numbers: &'a [AtomicU32],
    flags: &'a [AtomicU8],
}

impl Values<'_> {
    #[inline(always)]
    fn set(self, at: usize, value: Value) -> Value {
        self.numbers[at].store(value.0, Relaxed);
        self.flags[at].store(value.1 | DONE, Release);
        value
    }

    #[inline(always)]
    fn get(self, at: usize) -> Option<Value> {
        let flags = self.flags[at].load(Acquire);
        (flags >= DONE).then(|| (self.numbers[at].load(Relaxed), flags - DONE))
    }

    #[inline(never)]
    fn fill(
        self,
        parents: &[u32],
        events: Range<usize>,
        mut rule: impl FnMut(usize, Option<Value>) -> Value,
    ) {
        // With equal lengths, one check of a position does for all three.
        let count = parents.len();
        let this = Self { numbers: &self.numbers[..count], flags: &self.flags[..count] };
        let mut chain = Vec::new();
        for at in events.start..events.end.min(count) {
            let parent = parents[at] as usize;
            let value = if parent < count { this.get(parent) } else { None };
            if this.get(at).is_some() {
                continue;
            }
            if value.is_some() || parent >= count {
                this.set(at, rule(at, value));
            } else {
                let mut value = climb(parents, at, &mut chain, |at| this.get(at));
                while let Some(at) = chain.pop() {
                    value = Some(this.set(at, rule(at, value)));
                }
            }
        }
    }
}

/// Lists an event and its ancestors up to one that is done, and gives the value of that one.
#[inline(never)]
fn climb<T>(
    parents: &[u32],
    mut at: usize,
    chain: &mut Vec<usize>,
    done: impl Fn(usize) -> Option<T>,
) -> Option<T> {
    while at < parents.len() {
        if let Some(value) = done(at) {
            return Some(value);
        }
        // Brent's way to find a cycle: the event at the last power of two comes again.
        if let Some(mark) = chain.len().checked_ilog2().map(|bits| (1 << bits) - 1)
            && chain[mark] == at
        {
            let root = chain[mark..].iter().min()?;
            chain.truncate(chain.iter().position(|each| each == root)? + 1);
            break;
        }
        chain.push(at);
        at = parents[at] as usize;
    }
    None
}
