//! Finds the two ends of each link.

use super::NONE;
use super::ids::End;
use super::reading::Event;
use crate::parallel;
use crate::reduce::seek;
use std::collections::BTreeMap;

const PIECE_ENDS: usize = 1 << 15;

/// For each consumer, the producer of its id. Where an id was used again, that is the last one
/// that started no later than the consumer, or else the first.
pub fn pair(events: &[Event], producers: &[End], consumers: &[End], threads: usize) -> Vec<u32> {
    if consumers.is_empty() {
        return Vec::new();
    }
    let start = |event: u32| events[event as usize].start;
    // The ids of one kind count up along each line, so sorting those only merges a few runs.
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for own in producers.chunk_by(|a, b| a.0.0 == b.0.0) {
        kinds.entry(own[0].0.0).or_default().extend(own.iter().map(|end| (end.0.1, end.1)));
    }
    let threads = if producers.len() < PIECE_ENDS { 1 } else { threads };
    parallel::map(kinds.values_mut().collect(), threads, |own| {
        own.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| start(a.1).cmp(&start(b.1))));
    });
    let found = parallel::map(consumers.chunks(PIECE_ENDS).collect(), threads, |consumers| {
        // The high half of an id is often its thread. Each thread's are sought near its last.
        let mut hints = [0; 64];
        let mut find = |&((kind, id), event): &End| {
            let (all, at) = (kinds.get(&kind)?, &mut hints[(kind << 3 ^ id >> 32) as usize % 64]);
            *at = all.len().min(*at);
            seek(all, at, |own| own.0 < id);
            let (first, later) = all[*at..].split_first().filter(|own| own.0.0 == id)?;
            let is_earlier = |own: &(i64, u32)| own.0 == id && start(own.1) <= start(event);
            let is_reused = later.first().is_some_and(is_earlier);
            Some(if is_reused { later[later.partition_point(is_earlier) - 1].1 } else { first.1 })
        };
        Vec::from_iter(consumers.iter().map(|end| find(end).unwrap_or(NONE)))
    });
    found.concat()
}
