//! Knows the best span of one layer, as time goes on.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A span that takes part.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    /// The lowest wins.
    pub merit: u128,
    pub end: i64,
    /// What is told of it.
    pub told: u64,
}

impl Entry {
    const NOBODY: Self = Self { merit: u128::MAX, end: i64::MAX, told: 0 };
}

/// Spans mostly lie within one another, and the innermost wins. So most of them wait on a stack.
#[derive(Clone)]
pub(super) struct Contest {
    pub best: Entry,
    /// Those that were once the best, with the better on top.
    stack: Vec<Entry>,
    /// Those that never were.
    heap: BinaryHeap<Reverse<Entry>>,
}

impl Contest {
    pub fn new() -> Self {
        Self { best: Entry::NOBODY, stack: Vec::new(), heap: BinaryHeap::new() }
    }

    /// Whether it is now the best.
    #[inline(always)]
    pub fn join(&mut self, entry: Entry) -> bool {
        let (best, wins) = (self.best, entry.merit < self.best.merit);
        // One that lies wholly under a better one can never win.
        match wins {
            true if best.end > entry.end => self.stack.push(best),
            false if entry.end > best.end => self.heap.push(Reverse(entry)),
            _ => {}
        }
        self.best = if wins { entry } else { best };
        wins
    }

    /// Replaces the best, which has ended.
    #[inline(always)]
    pub fn expire(&mut self, now: i64) {
        while self.stack.pop_if(|entry| entry.end <= now).is_some() {}
        while self.heap.peek().is_some_and(|entry| entry.0.end <= now) {
            self.heap.pop();
        }
        let stacked = self.stack.last().map_or(u128::MAX, |entry| entry.merit);
        let next = match self.heap.peek().is_some_and(|entry| entry.0.merit < stacked) {
            true => self.heap.pop().map(|entry| entry.0),
            false => self.stack.pop(),
        };
        self.best = next.unwrap_or(Entry::NOBODY);
    }
}
