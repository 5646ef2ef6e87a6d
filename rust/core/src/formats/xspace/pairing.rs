//! Finds the two ends of each link.

use super::NONE;
use super::reading::{End, Event};
use crate::parallel;
use foldhash::fast::RandomState;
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
        // For each id, its first producer and its number.
        let mut ids = HashTable::<(u32, u32)>::with_capacity(producers.len() / shares);
        let (mut members, mut bounds) = (Vec::with_capacity(ids.capacity()), vec![0_u32]);
        for ((id, event), at) in producers.iter().zip(0..) {
            let (code, other) = (hash(id), |own: &(u32, u32)| &producers[own.0 as usize].0);
            if share(code) == own {
                let entry = ids.entry(code, |own| other(own) == id, |own| hash(other(own)));
                let number = entry.or_insert((at, bounds.len() as u32 - 1)).get().1 as usize;
                bounds.extend((number == bounds.len() - 1).then_some(0));
                bounds[number + 1] += 1;
                members.push((number as u32, *event));
            }
        }
        let (mut total, mut grouped) = (0, vec![0; members.len()]);
        bounds.iter_mut().for_each(|count| (*count, total) = (total, total + *count));
        for (number, event) in members {
            let next = &mut bounds[number as usize + 1];
            grouped[*next as usize] = event;
            *next += 1;
        }
        for own in bounds.windows(2).filter(|own| own[0] + 1 < own[1]) {
            grouped[own[0] as usize..own[1] as usize].sort_by_key(start);
        }
        (ids, bounds, grouped)
    });
    let find = |(id, event): &End| {
        let (ids, bounds, grouped) = &tables[share(hash(id))];
        let number = ids.find(hash(id), |own| producers[own.0 as usize].0 == *id)?.1 as usize;
        let all = &grouped[bounds[number] as usize..bounds[number + 1] as usize];
        Some(all[all[1..].partition_point(|each| start(each) <= start(event))])
    };
    let jobs = consumers.chunks(1 << 15).collect();
    parallel::map(jobs, threads, |chunk| {
        Vec::from_iter(chunk.iter().map(|end| find(end).unwrap_or(NONE)))
    })
    .concat()
}
