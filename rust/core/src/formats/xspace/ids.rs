//! The numbers by which events refer to each other.

use super::event::Number;
use super::layouts::{Layout, Place};
use crate::message::wire;
use std::array::from_fn;

/// One end of a link: a kind of context, an id within that kind, and the event.
pub type End = ((i64, i64), u32);

/// A value, and the events from `first` up to `end`, which all state it.
#[derive(Clone, Copy)]
pub struct Stated {
    pub value: i64,
    pub first: u32,
    pub end: u32,
}

/// Each event with its value.
pub fn each(list: &[Stated]) -> impl Iterator<Item = (i64, u32)> + Clone {
    list.iter().flat_map(|own| (own.first..own.end).map(|event| (own.value, event)))
}

/// Each list is in the order of its events.
#[derive(Default)]
pub struct Ids {
    /// By [`Number`]. Times by a TPU's own clock are no ids, but are as rare.
    lists: [Vec<Stated>; Number::Producer as usize],
    /// The producers, and the consumers.
    pub ends: [Vec<End>; 2],
}

impl Ids {
    #[inline(always)]
    pub fn note(&mut self, layout: &Layout, stats: &[u8], event: u32) {
        for &Place { number, value, type_value } in &layout.numbers {
            let value = wire::value(stats, value as usize) as i64;
            if let Some(list) = self.lists.get_mut(usize::from(number)) {
                match list.last_mut().filter(|last| last.end == event && last.value == value) {
                    Some(last) => last.end += 1,
                    None => list.push(Stated { value, first: event, end: event + 1 }),
                }
                continue;
            }
            let stated = (type_value > 0).then(|| wire::varint(stats, type_value as usize).ok());
            let kind = stated.flatten().map_or(0, |found| found.0 as i64);
            self.ends[usize::from(number == Number::Consumer as u8)].push(((kind, value), event));
        }
    }

    /// Those of shares that follow each other.
    pub fn joined(all: &[&Self]) -> Self {
        fn join<T: Copy>(all: &[&Ids], list: impl Fn(&Ids) -> &[T]) -> Vec<T> {
            Vec::from_iter(all.iter().map(|ids| list(ids))).concat()
        }
        let lists = from_fn(|at| join(all, |ids| &ids.lists[at]));
        Self { lists, ends: from_fn(|at| join(all, |ids| &ids.ends[at])) }
    }

    pub fn of(&self, number: Number) -> &[Stated] {
        &self.lists[number as usize]
    }

    pub fn take(&mut self, number: Number) -> Vec<Stated> {
        std::mem::take(&mut self.lists[number as usize])
    }
}
