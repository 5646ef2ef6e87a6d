//! Finds the two ends of each link.

use super::NONE;
use super::reading::{End, Event};
use crate::parallel;
use foldhash::fast::RandomState;
use foldhash::{HashMap, HashMapExt};
use hashbrown::HashTable;
use std::hash::BuildHasher;

/// For each consumer, the producer of its id. Where an id was used again, that is the last one
/// that started no later than the consumer, or else the first.
pub fn pair(events: &[Event], producers: Vec<End>, consumers: &[End], threads: usize) -> Vec<u32> {
    if consumers.is_empty() {
        return Vec::new();
    }
    let (start, hasher) = (|event: &u32| events[*event as usize].start, RandomState::default());
    // Ids mostly count up, so those of a run of eight stay side by side in the table.
    let hash = |&(kind, id): &(i64, i64)| {
        hasher.hash_one((kind, id >> 3)).wrapping_add((id as u64 & 7) * (1 | 1 << 57))
    };
    // Each thread takes a share of the ids.
    let shares = threads.min(1 + (producers.len() >> 15));
    let share = |hash: u64| ((hash >> 32) as u16 as usize * shares) >> 16;
    let tables = parallel::map(Vec::from_iter(0..shares), threads, |own| {
        let mut firsts = HashTable::<u32>::with_capacity(producers.len() / shares);
        let mut reused = HashMap::new();
        for ((id, event), at) in producers.iter().zip(0..) {
            let (code, other) = (hash(id), |at: &u32| &producers[*at as usize]);
            if share(code) == own {
                let entry = firsts.entry(code, |at| other(at).0 == *id, |at| hash(&other(at).0));
                let first = other(entry.or_insert(at).get()).1;
                if first != *event {
                    reused.entry(*id).or_insert_with(|| vec![first]).push(*event);
                }
            }
        }
        reused.values_mut().for_each(|all| all.sort_by_cached_key(start));
        (firsts, reused)
    });
    let find = |(id, event): &End| {
        let (firsts, reused) = &tables[share(hash(id))];
        match reused.get(id) {
            Some(all) => {
                all[all.partition_point(|each| start(each) <= start(event)).saturating_sub(1)]
            }
            None => {
                let found = firsts.find(hash(id), |at| producers[*at as usize].0 == *id);
                found.map_or(NONE, |at| producers[*at as usize].1)
            }
        }
    };
    let jobs = consumers.chunks(1 << 15).collect();
    parallel::map(jobs, threads, |chunk| Vec::from_iter(chunk.iter().map(find))).concat()
}
