//! Splits shapes by what surrounds their events, and adds up the work that each call caused.
//!
//! Both take each event's outermost call.

use super::event::Number;
use super::families::Member;
use super::ids::each;
use super::links::{Linked, state};
use super::outline::Outline;
use super::{NONE, role};
use crate::parallel;
use crate::reduce::seek;
use foldhash::HashMap;

/// The events of one shape that have equal surroundings.
pub struct Variant {
    /// Their shape.
    pub shape: u32,
    /// Their [`role::SCOPE`].
    pub scope: u32,
    /// The shape of their outermost call, for events that compile or have [`role::NAMED_BY_CALL`].
    pub call: Option<u32>,
    /// With [`role::IN_GRAPH`], how many events of the shape came before them in their launch.
    /// With [`role::BY_DEVICE`], their `device_ordinal`.
    pub ordinal: u32,
    /// How many they are.
    pub count: u32,
    /// Whether any of them repeats what other events tell.
    has_duplicates: bool,
    /// The sum of their self times, in picoseconds.
    pub time: i128,
    /// The earliest of their starts.
    pub first_start: i64,
}

/// A call's start, end, event, line and shape. Then the picoseconds of work that it caused, the end
/// of that work or of the call, and all the roles of that work, with the call's own scope.
pub type Call = (i64, i64, u32, usize, u32, i128, i64, u32);

pub fn calls(linked: &Linked, call_of: &[u32], outline: &Outline) -> Vec<Call> {
    let events = &linked.events.list;
    let outermost = (0..events.len()).filter(|at| call_of[*at] as usize == *at);
    let mut calls = Vec::from_iter(outermost.filter(|at| events[*at].is_timed()).map(|at| {
        let (call, scope) = (events[at], u32::from(linked.states[at]) & role::SCOPE);
        let shape = linked.events.families.of[call.shape as usize];
        (call.start, call.end(), at as u32, outline.line_of(at), shape, 0, call.end(), scope)
    }));
    calls.sort_by_cached_key(|call| call.0);
    let mut begun = 0;
    for at in (0..events.len()).filter(|at| linked.states[*at] & state::WORK != 0) {
        let sought = match (call_of[at], linked.cause(at)) {
            // Some tracers put launches on lines of their own, which only time connects to a call.
            (NONE, Some(launch)) if linked.role(launch) & role::DEVICE == 0 => {
                (events[launch].start, NONE)
            }
            (NONE, _) => continue,
            (call, _) => (events[call as usize].start, call),
        };
        seek(&calls, &mut begun, |call| (call.0, call.2) <= sought);
        if let Some(call) = calls[..begun].last_mut() {
            call.5 += i128::from(linked.self_times[at]);
            call.6 = if events[at].is_timed() { call.6.max(events[at].end()) } else { call.6 };
            call.7 |= linked.role(at) & !role::SCOPE;
        }
    }
    calls
}

/// The ordinals that are not 0, by event.
fn ordinals(linked: &Linked, outline: &Outline) -> HashMap<u32, u32> {
    let has_graphs = linked.roles.iter().any(|role| role & role::IN_GRAPH != 0);
    let correlations = if has_graphs { linked.events.ids.of(Number::Correlation) } else { &[] };
    let in_graphs =
        each(correlations).filter(|(_, at)| linked.role(*at as usize) & role::IN_GRAPH != 0);
    let mut kernels = Vec::from_iter(in_graphs.map(|(id, at)| {
        let (event, plane) = (linked.events.list[at as usize], outline.line_of(at as usize));
        let plane = outline.lines[plane].plane as u32;
        ((plane, id, linked.parents[at as usize], event.shape), event.start, at)
    }));
    kernels.sort_unstable();
    let launches = kernels.chunk_by(|a, b| a.0 == b.0);
    let later = launches.flat_map(|like| like.iter().map(|kernel| kernel.2).zip(0..).skip(1));
    let has_devices = linked.roles.iter().any(|role| role & role::BY_DEVICE != 0);
    let events = 0..if has_devices { linked.states.len() } else { 0 };
    let devices = events.filter(|at| linked.role(*at) & role::BY_DEVICE != 0).filter_map(|at| {
        let plane = &outline.planes[outline.lines[outline.line_of(at)].plane];
        let numbers = plane.numbers_of(outline.event_at(linked.events.list[at].at));
        Some((at as u32, numbers.get(Number::Device)? as u32)).filter(|own| own.1 != 0)
    });
    later.chain(devices).collect()
}

/// Some variants, by all that tells them apart.
#[derive(Default)]
struct Found {
    variants: Vec<Variant>,
    numbers: HashMap<(u32, u32, Option<u32>, u32), u32>,
}

impl Found {
    fn number(&mut self, key: (u32, u32, Option<u32>, u32)) -> u32 {
        *self.numbers.entry(key).or_insert_with(|| {
            let ((shape, scope, call, ordinal), (count, has_duplicates, time)) =
                (key, Default::default());
            let first_start = i64::MAX;
            self.variants.push(Variant {
                shape,
                scope,
                call,
                ordinal,
                count,
                has_duplicates,
                time,
                first_start,
            });
            self.variants.len() as u32 - 1
        })
    }

    #[inline(always)]
    fn count(&mut self, number: u32, count: u32, has_duplicates: bool, time: i128, start: i64) {
        let variant = &mut self.variants[number as usize];
        variant.count += count;
        variant.has_duplicates |= has_duplicates;
        variant.time += time;
        variant.first_start = variant.first_start.min(start);
    }

    /// Counts a variant's events under the shapes that `shape` gives for its own.
    fn absorb(&mut self, own: &Variant, shape: impl Fn(u32) -> u32) -> u32 {
        let number = self.number((shape(own.shape), own.scope, own.call.map(shape), own.ordinal));
        self.count(number, own.count, own.has_duplicates, own.time, own.first_start);
        number
    }

    /// Those of the events from `first` on. It fills in the variant of each.
    #[inline(never)]
    fn among(
        linked: &Linked,
        (call_of, ordinals): (&[u32], &HashMap<u32, u32>),
        first: usize,
        variant_of: &mut [u32],
    ) -> Self {
        let (Linked { events, roles, states, self_times, .. }, mut found) =
            (linked, Self::default());
        // By shape and scope, the variants that nothing else tells apart.
        let plain = &mut vec![[NONE; 4]; roles.len()][..];
        let all = events.list[first..].iter().zip(&states[first..]).zip(&self_times[first..]);
        for (((event, &state), &time), (number, at)) in all.zip(variant_of.iter_mut().zip(first..))
        {
            let (shape, is_traced) = (event.shape, state & state::TRACED != 0);
            let scope = if is_traced { role::COMPILE } else { u32::from(state) & role::SCOPE };
            *number = plain[shape as usize][scope as usize];
            if *number == NONE {
                let role = roles[shape as usize];
                let is_named = scope == role::COMPILE || role & role::NAMED_BY_CALL != 0;
                let call = events.list.get(call_of[at] as usize).filter(|_| is_named);
                let has_ordinal = role & (role::IN_GRAPH | role::BY_DEVICE) != 0;
                let ordinal = has_ordinal.then(|| ordinals.get(&(at as u32))).flatten();
                *number =
                    found.number((shape, scope, call.map(|c| c.shape), *ordinal.unwrap_or(&0)));
                if !is_named && !has_ordinal {
                    plain[shape as usize][scope as usize] = *number;
                }
            }
            found.count(*number, 1, state & state::DUPLICATE != 0, time.into(), event.start);
        }
        found
    }
}

/// The variants in the order of their first events, their members, and the member of each event.
pub fn assign(
    linked: &Linked,
    call_of: &[u32],
    outline: &Outline,
    threads: usize,
) -> (Vec<Variant>, Vec<Member>, Vec<u32>) {
    let (ordinals, mut variant_of) = (ordinals(linked, outline), vec![0; call_of.len()]);
    let size = call_of.len().div_ceil(threads).max(1);
    let jobs = variant_of.chunks_mut(size).zip((0..).step_by(size)).collect();
    let shares = parallel::map(jobs, threads, |(own, first)| {
        (Found::among(linked, (call_of, &ordinals), first, own), own)
    });
    let mut shares = shares.into_iter();
    let mut all = shares.next().map(|share| share.0).unwrap_or_default();
    let later = Vec::from_iter(shares.map(|(found, events)| {
        (Vec::from_iter(found.variants.iter().map(|own| all.absorb(own, |shape| shape))), events)
    }));
    parallel::map(later, threads, |(numbers, events)| {
        events.iter_mut().for_each(|own| *own = numbers[*own as usize]);
    });
    let (mut joined, families) = (Found::default(), &linked.events.families.of);
    let members = Vec::from_iter(all.variants.iter().map(|own| Member {
        variant: joined.absorb(own, |shape| families[shape as usize]),
        shape: own.shape,
        has_duplicates: own.has_duplicates,
    }));
    (joined.variants, members, variant_of)
}
