//! Numbers the stacks of spans that lie within one another on a track.

use super::spans::{Span, Winner};
use crate::generated::{limit, role};
use foldhash::HashMap;
use std::iter::successors;

/// A tree. Stack 0 is the empty one, and stack `n` is an earlier one and a span: `nodes[n - 1]`.
#[derive(Default)]
pub(super) struct Stacks {
    nodes: Vec<(u32, Winner)>,
    numbers: HashMap<(u32, Winner), u32>,
}

impl Stacks {
    fn number(&mut self, node: (u32, Winner)) -> u32 {
        *self.numbers.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() as u32
        })
    }

    /// Gives each span its stack. They come by their first moments, and then the longest first.
    pub fn of<'a>(spans: impl Iterator<Item = &'a mut Span>) -> Self {
        let (mut stacks, mut open) = (Self::default(), HashMap::<_, Vec<(i64, u32)>>::default());
        for span in spans {
            let around = open.entry(span.stack).or_default();
            while around.pop_if(|outer| outer.0 < span.end).is_some() {}
            span.stack = stacks.number((around.last().map_or(0, |outer| outer.1), span.winner));
            around.push((span.end, span.stack));
        }
        stacks
    }

    /// The number here of each of another tree's stacks.
    pub fn adopt(&mut self, other: &Self) -> Vec<u32> {
        let mut numbers = vec![0];
        for &(outer, span) in &other.nodes {
            numbers.push(self.number((numbers[outer as usize], span)));
        }
        numbers
    }

    /// For each stack, what is left of it without the spans that hold under `least` of the weights.
    ///
    /// A wait, or an innermost call, that ended right after the devices' work is kept however slight.
    pub fn pruned(&self, weights: &[(u32, i64)], least: f64) -> Vec<u32> {
        let mut own = vec![0; self.nodes.len() + 1];
        weights.iter().for_each(|&(stack, time)| own[stack as usize] += time);
        let mut held = Vec::from_iter(own.iter().map(|time| (*time, false)));
        for (at, &(outer, (_, role, traits))) in self.nodes.iter().enumerate().rev() {
            let (time, has_prompt) = &mut held[at + 1];
            let prompt = (limit::DRIVER | limit::PROMPT) as u8;
            let may_wait = role == role::WAIT || role == role::PYTHON && *time == own[at + 1];
            *has_prompt |= *time > 0 && may_wait && traits & prompt == prompt;
            let (inner, outer) = (held[at + 1], &mut held[outer as usize]);
            *outer = (outer.0.saturating_add(inner.0), outer.1 | inner.1);
        }
        let mut kept = vec![0];
        for (&(outer, _), stack) in self.nodes.iter().zip(1..) {
            let (time, has_prompt) = held[stack as usize];
            kept.push(if has_prompt || time as f64 >= least {
                stack
            } else {
                kept[outer as usize]
            });
        }
        kept
    }

    /// Those of a stack, the outermost first.
    pub fn spans(&self, stack: u32) -> Vec<Winner> {
        let node = |stack: u32| Some(self.nodes[stack.checked_sub(1)? as usize]);
        let mut spans = Vec::from_iter(successors(node(stack), |own| node(own.0)).map(|own| own.1));
        spans.reverse();
        spans
    }
}
