//! Splits shapes by what surrounds their events, and adds up the work that each call caused.
//!
//! Both take each event's outermost call.

use super::event::Number;
use super::links::{Linked, state};
use super::outline::Outline;
use super::{NONE, role};
use foldhash::{HashMap, HashMapExt};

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
    pub has_duplicates: bool,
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
        (call.start, call.end(), at as u32, outline.line_of(at), call.shape, 0, call.end(), scope)
    }));
    calls.sort_by_cached_key(|call| call.0);
    let mut last = ((0, NONE), 0);
    for at in (0..events.len()).filter(|at| linked.states[*at] & state::WORK != 0) {
        let sought = match (call_of[at], linked.cause(at)) {
            // Some tracers put launches on lines of their own, which only time connects to a call.
            (NONE, Some(launch)) if linked.role(launch) & role::DEVICE == 0 => {
                (events[launch].start, NONE)
            }
            (NONE, _) => continue,
            (call, _) => (events[call as usize].start, call),
        };
        if sought != last.0 || last.1 == 0 {
            last = (sought, calls.partition_point(|call| (call.0, call.2) <= sought));
        }
        if let Some(call) = calls[..last.1].last_mut() {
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
        correlations.iter().filter(|(_, at)| linked.role(*at as usize) & role::IN_GRAPH != 0);
    let mut kernels = Vec::from_iter(in_graphs.map(|&(id, at)| {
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

/// The variants, and that of each event.
pub fn assign(linked: &Linked, call_of: &[u32], outline: &Outline) -> (Vec<Variant>, Vec<u32>) {
    let ordinals = ordinals(linked, outline);
    let Linked { events, roles, states, self_times, .. } = linked;
    let (mut variants, mut others) = (Vec::<Variant>::new(), HashMap::new());
    // By shape and scope, the variants that nothing else tells apart.
    let plain = &mut vec![[NONE; 4]; events.shapes][..];
    let all = events.list.iter().zip(states).zip(self_times).enumerate();
    let variant_of = Vec::from_iter(all.map(|(at, ((event, &state), &time))| {
        let (shape, first_start) = (event.shape, event.start);
        let is_traced = state & state::TRACED != 0;
        let scope = if is_traced { role::COMPILE } else { u32::from(state) & role::SCOPE };
        let mut number = plain[shape as usize][scope as usize];
        if number == NONE {
            let role = roles[shape as usize];
            let is_named = scope == role::COMPILE || role & role::NAMED_BY_CALL != 0;
            let call = events.list.get(call_of[at] as usize).filter(|_| is_named).map(|c| c.shape);
            let has_ordinal = role & (role::IN_GRAPH | role::BY_DEVICE) != 0;
            let ordinal =
                has_ordinal.then(|| ordinals.get(&(at as u32))).flatten().map_or(0, |n| *n);
            number = *others.entry((shape, scope, call, ordinal)).or_insert_with(|| {
                let (count, has_duplicates, time) = Default::default();
                let new = Variant {
                    shape,
                    scope,
                    call,
                    ordinal,
                    count,
                    has_duplicates,
                    time,
                    first_start,
                };
                variants.push(new);
                variants.len() as u32 - 1
            });
            if !is_named && !has_ordinal {
                plain[shape as usize][scope as usize] = number;
            }
        }
        let variant = &mut variants[number as usize];
        variant.count += 1;
        variant.has_duplicates |= state & state::DUPLICATE != 0;
        variant.time += i128::from(time);
        variant.first_start = variant.first_start.min(first_start);
        number
    }));
    (variants, variant_of)
}
