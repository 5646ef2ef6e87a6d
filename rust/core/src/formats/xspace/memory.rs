//! Decodes the allocations and frees of a profile.

use super::event::Number;
use super::links::state;
use super::outline::Outline;
use super::role;
use super::steps::Divided;
use crate::cache::{AHEAD, fetch_at};
use crate::parallel;
use foldhash::{HashMap, HashMapExt};

const PIECE_EVENTS: usize = 1 << 16;

/// An allocation or a free.
#[derive(Clone, Copy)]
pub struct Change {
    /// Its event's position, counted step by step.
    pub place: u32,
    pub allocates: bool,
    pub size: Option<i64>,
    /// The allocator's level after it.
    pub level: Option<i64>,
    pub address: Option<i64>,
}

/// A free that states no size gets that of the last allocation at its address.
fn size_frees(changes: &mut [Change], divided: &Divided, allocators: &[u32]) {
    let (linked, order) = (&divided.linked, divided.order());
    let events = changes.iter().map(|change| order[change.place as usize]);
    let timed =
        events.zip(0_u32..).map(|(at, own)| (linked.events.list[at as usize].start, at, own));
    let mut timed = Vec::from_iter(timed);
    timed.sort();
    let mut live = HashMap::new();
    for (_, at, own) in timed {
        let change = &mut changes[own as usize];
        let Some(address) = change.address else { continue };
        let key = (allocators.get(linked.variant(at as usize) as usize), address);
        match change.allocates {
            true => _ = live.insert(key, change.size),
            false => change.size = change.size.or(live.remove(&key).flatten()),
        }
    }
}

/// All of them, by place. `allocators` has a number for each variant's allocator.
pub fn changes(
    divided: &Divided,
    outline: &Outline,
    allocators: &[u32],
    threads: usize,
) -> Vec<Change> {
    let (linked, order) = (&divided.linked, divided.order());
    let change = |at: usize, place: u32| {
        let plane = &outline.planes[outline.lines[outline.line_of(at)].plane];
        let numbers = plane.numbers_of(outline.event_at(linked.events.list[at].at));
        let (allocates, reserved) =
            (linked.role(at) & role::ALLOCATES != 0, numbers.get(Number::Reserved));
        Change {
            place,
            allocates,
            size: numbers.get(Number::Size).filter(|size| allocates || *size != 0),
            level: numbers
                .get(Number::Allocated)
                .and_then(|used| used.checked_add(reserved.unwrap_or(0))),
            address: numbers.get(Number::Address),
        }
    };
    let jobs = order.chunks(PIECE_EVENTS).zip((0..).step_by(PIECE_EVENTS)).collect();
    let mut changes = parallel::map(jobs, threads, |(events, first)| {
        let own = events
            .iter()
            .zip(first..)
            .filter(|own| linked.states[*own.0 as usize] & state::MEMORY != 0);
        let own = Vec::from_iter(
            own.map(|(at, place)| (*at as usize, place, linked.events.list[*at as usize].at)),
        );
        Vec::from_iter(own.iter().enumerate().map(|(index, &(at, place, _))| {
            if let Some(later) = own.get(index + AHEAD) {
                [0, 64, 128]
                    .iter()
                    .for_each(|line| fetch_at(&outline.data, later.2.wrapping_add(*line)));
            }
            change(at, place)
        }))
    })
    .concat();
    if changes.iter().any(|change| !change.allocates && change.size.is_none()) {
        size_frees(&mut changes, divided, allocators);
    }
    changes
}
