//! Passes values from parents to their children, on all threads.

use crate::cache::{AHEAD, fetch_at};
use crate::parallel;
use bytemuck::zeroed_vec;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32};

const PIECE_EVENTS: usize = 1 << 16;

/// Gives each event a number and seven flags, which depend on its parent's unless they are
/// `given`. In a cycle, the first event counts as having no parent.
///
/// Each thread takes a share of the events, and works out any parent that is not done yet. Two may
/// do the same one, and then agree.
pub fn descend<F: FnMut(usize, Option<(u32, u8)>) -> (u32, u8)>(
    parents: &[u32],
    given: impl Iterator<Item = (u32, (u32, u8))>,
    threads: usize,
    rule: impl Fn() -> F + Sync,
) -> (Vec<u32>, Vec<u8>) {
    const DONE: u8 = 0x80;
    let numbers = zeroed_vec::<AtomicU32>(parents.len());
    let flags = zeroed_vec::<AtomicU8>(parents.len());
    let store = |at: usize, value: (u32, u8)| {
        numbers[at].store(value.0, Relaxed);
        flags[at].store(value.1 | DONE, Release);
        Some(value)
    };
    for (at, value) in given.filter(|given| (given.0 as usize) < parents.len()) {
        store(at as usize, value);
    }
    let done = |at: usize| {
        let flags = flags[at].load(Acquire);
        (flags >= DONE).then(|| (numbers[at].load(Relaxed), flags - DONE))
    };
    parallel::map(Vec::from_iter((0..parents.len()).step_by(PIECE_EVENTS)), threads, |first| {
        let (mut rule, mut chain) = (rule(), Vec::new());
        for mut at in first..parents.len().min(first + PIECE_EVENTS) {
            parents.get(at + AHEAD).inspect(|later| fetch_at(&numbers, **later));
            if done(at).is_some() {
                continue;
            }
            let parent = parents[at] as usize;
            let mut value = if parent < parents.len() { done(parent) } else { None };
            if parent < parents.len() && value.is_none() {
                value = climb(parents, at, &mut chain, done);
                at = chain.pop().unwrap_or(at);
            }
            // The rule is inlined only if it is called in one place.
            loop {
                value = store(at, rule(at, value));
                let Some(child) = chain.pop() else { break };
                at = child;
            }
        }
    });
    let numbers = numbers.into_iter().map(AtomicU32::into_inner).collect();
    (numbers, flags.into_iter().map(|flags| flags.into_inner() - DONE).collect())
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
