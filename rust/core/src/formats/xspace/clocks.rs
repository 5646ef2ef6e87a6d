//! Sets the times of a device's events right: by its own clock, and by their launches.

use super::ids::{Stated, each};
use super::links::{Linked, TimeOrder};
use super::reading::MAX_PICOSECONDS;
use super::role;
use std::ops::Range;

/// A chip, how far the conversion of its clock wandered, and what was then added to its times.
pub type Correction = (usize, i64, i64);

const fn picoseconds(nanoseconds: u32) -> i64 {
    nanoseconds as i64 * 1000
}

/// The usable values of a stat on one line, with their events.
fn on_line<'a>(
    all: &'a [Stated],
    line: &Range<usize>,
) -> impl Iterator<Item = (i64, usize)> + Clone + use<'a> {
    let (start, end) = (line.start as u32, line.end as u32);
    let near = &all[all.partition_point(|own| own.end <= start)..];
    let own = each(&near[..near.partition_point(|own| own.first < end)]);
    own.filter(move |(value, at)| {
        (start..end).contains(at) && (0..=MAX_PICOSECONDS).contains(value)
    })
    .map(|(value, at)| (value, at as usize))
}

/// A time by the device's clock, from pairs of times by both clocks.
fn interpolated(pairs: &[(i64, i64)], time: i64) -> i64 {
    let after = pairs.partition_point(|pair| pair.0 < time);
    let (low, high) = (pairs[after.saturating_sub(1)], pairs[after.min(pairs.len() - 1)]);
    let (rise, run) =
        if high.0 > low.0 { ((high.1 - low.1).max(0), high.0 - low.0) } else { (1, 1) };
    let passed = ((i128::from(time) - i128::from(low.0)) * i128::from(rise)).div_euclid(run.into());
    (i128::from(low.1) + passed).clamp(-MAX_PICOSECONDS as i128, MAX_PICOSECONDS.into()) as i64
}

impl Linked {
    fn is_tpu_op(&self, at: usize) -> bool {
        const BOTH: u32 = role::ENCLOSED | role::WORK;
        self.role(at) & BOTH == BOTH
    }

    /// Gives a line's ops the durations that their TPU measured. The line says which contains which.
    fn measure(&mut self, line: &Range<usize>, durations: &[Stated]) {
        let (events, times) =
            (&mut self.events.list[line.clone()], &mut self.self_times[line.clone()]);
        let mut measured = Vec::from_iter(events.iter().map(|event| event.duration));
        on_line(durations, line).for_each(|(duration, at)| measured[at - line.start] = duration);
        times.copy_from_slice(&measured);
        let mut open = Vec::<usize>::new();
        // Where the converted time would run backwards, ops are squeezed to no length.
        for at in TimeOrder::of(events).iter().filter(|at| events[*at].duration > 0) {
            let (start, end) = (events[at].start, events[at].end());
            while open.pop_if(|op| events[*op].end() < end || events[*op].end() <= start).is_some()
            {
            }
            if let Some(&outer) = open.last() {
                times[outer] = (times[outer] - measured[at]).max(0);
            }
            open.push(at);
        }
        events.iter_mut().zip(measured).for_each(|(event, measured)| event.duration = measured);
    }

    /// The times on a TPU's lines were converted to the host's clock, with errors of up to 0.2 s in
    /// one real profile. If they wander so, this gives how far, and puts the TPU's own in their place.
    pub(super) fn retime(
        &mut self,
        lines: &[Range<usize>],
        starts: &[Stated],
        durations: &[Stated],
    ) -> i64 {
        let (measured, others): (Vec<_>, Vec<_>) = lines.iter().partition(|line| {
            on_line(durations, line).next().is_some_and(|first| self.is_tpu_op(first.1))
        });
        let ops = measured.iter().flat_map(|line| on_line(starts, line));
        let ops = Vec::from_iter(ops.filter(|op| self.events.list[op.1].is_timed()));
        let errors = || ops.iter().map(|(own, at)| self.events.list[*at].start - own);
        let (least, most) = (errors().min().unwrap_or(0), errors().max().unwrap_or(0));
        let wandered = Some(most - least).filter(|by| *by > picoseconds(role::WANDERING_NS));
        let spans = wandered.map(|_| Vec::from_iter(ops.iter().map(|op| self.events.list[op.1])));
        measured.iter().for_each(|line| self.measure(line, durations));
        let Some(spans) = spans else { return 0 };

        // The two clocks count from different moments. Their difference is most often the right one.
        let mut errors = Vec::from_iter(spans.iter().zip(&ops).map(|(span, op)| span.start - op.0));
        let offset = *errors.select_nth_unstable(ops.len() / 2).1;
        let mut pairs = Vec::with_capacity(2 * ops.len());
        for (span, (own, at)) in spans.into_iter().zip(ops) {
            let op = &mut self.events.list[at];
            op.start = (own + offset).clamp(-MAX_PICOSECONDS, MAX_PICOSECONDS);
            pairs.extend([(span.start, op.start), (span.end(), op.end())]);
        }
        pairs.sort_unstable();
        for at in others.into_iter().cloned().flatten() {
            let event = &mut self.events.list[at];
            if event.is_timed() {
                let [start, end] =
                    [event.start, event.end()].map(|time| interpolated(&pairs, time));
                (event.start, event.duration) = (start, (end - start).clamp(0, MAX_PICOSECONDS));
                self.self_times[at] = event.duration;
            }
        }
        most - least
    }

    /// Moves a chip's events so that none begins before its launch, or all long after. Gives how far.
    pub(super) fn align(&mut self, lines: &[Range<usize>]) -> i64 {
        let (events, on_device) =
            (&self.events.list, |at: usize| self.role(at) & role::DEVICE != 0);
        let own = lines.iter().flat_map(|line| line.clone().take_while(|at| on_device(*at)));
        let launched = own.filter_map(|at| {
            let (event, launch) = (events[at], self.cause(at).filter(|cause| !on_device(*cause))?);
            (event.is_timed() && events[launch].is_timed())
                .then(|| (event.start, event.end(), event.start - events[launch].start))
        });
        let least = launched.clone().map(|each| each.2).min().unwrap_or(0);
        let is_late = || {
            let mut all = Vec::from_iter(launched);
            all.sort_unstable();
            let (mut busy_until, mut lags) = (all[0].1, Vec::new());
            for (start, end, lag) in all {
                lags.extend((start - busy_until > picoseconds(role::IDLE_NS)).then_some(lag));
                busy_until = busy_until.max(end);
            }
            let near =
                lags.iter().filter(|lag| **lag - least < picoseconds(role::JITTER_NS)).count();
            near >= 2 && 2 * near > lags.len()
        };
        if least >= -picoseconds(role::EARLY_NS)
            && !(least > picoseconds(role::LATE_NS) && is_late())
        {
            return 0;
        }
        for line in lines {
            for event in self.events.list[line.clone()].iter_mut().filter(|event| event.is_timed())
            {
                event.start = (event.start - least).clamp(-MAX_PICOSECONDS, MAX_PICOSECONDS);
            }
        }
        -least
    }
}
