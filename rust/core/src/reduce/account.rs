//! Accounts for each moment of each step: what worked, and where nothing did.

use super::blame::{Blame, Layer, Verdicts};
use super::catalog::{Catalog, Known};
use super::cover::{Cover, Gathered};
use super::launches::{Launches, Signs};
use super::rows::{Row, Rows, Step};
use super::spans::{Candidates, Scene};
use crate::generated::limit::{self, DAY_NS};
use crate::generated::{kind, role};
use crate::parallel;
use foldhash::HashMap;
use std::mem::{replace, take};
use std::ops::Range;

const WORK_ROLES: usize = limit::WORK_ROLES as usize;

/// One step that could be measured. `tfwire._backend.reduce_seam.Accounts` describes the fields.
#[allow(missing_docs)]
pub struct Account {
    pub step: usize,
    pub length: i64,
    pub pause: i64,
    pub compute: i64,
    pub collective: i64,
    pub copy: i64,
    pub infeed: i64,
    pub short: i64,
    pub calls: i64,
}

/// Those of some steps, and the blame for their gaps.
#[allow(missing_docs)]
pub struct Accounts {
    pub steps: Vec<Account>,
    pub blames: Vec<Blame>,
}

/// A step on its time line. `last` is the end of the pause that is counted after it.
pub(super) struct Window {
    pub step: usize,
    pub start: i64,
    pub end: i64,
    pub last: i64,
    pause: i64,
}

/// The work on one time line.
#[derive(Default)]
struct Work {
    /// By chip and role. All of the CPU's ops are on chip 0.
    chips: Vec<(i32, [Gathered; WORK_ROLES])>,
    modules: HashMap<u32, i64>,
    /// The rows that may explain a gap, and the launches and markers among them.
    spans: Candidates,
    signs: Signs,
}

impl Work {
    fn of(
        rows: &[Row],
        places: impl Iterator<Item = Range<usize>>,
        known: &Known,
        limit: i64,
    ) -> Self {
        let (mut work, mut chips, mut place) = (Self::default(), HashMap::default(), 0);
        let mut module = (0, 0_i64);
        for own in places {
            for (row, at) in rows[own.clone()].iter().zip(own.start as u32..) {
                row.fetch_later();
                let role = row.role();
                if usize::from(role) >= WORK_ROLES {
                    let is_common =
                        matches!(role, role::WAIT | role::PYTHON | role::BLOCKED | role::RUNTIME);
                    let least = if is_common { limit::SLIGHT_NS } else { 1 };
                    if role < role::INSTANT && row.duration >= least && row.start < limit {
                        work.spans.push(at, row);
                        if matches!(role, role::LAUNCH | role::CALL | role::MARKER) {
                            work.signs.add(row, known, limit);
                        }
                    }
                    continue;
                }
                let sort = &known.sorts[row.label as usize];
                if sort.module != module.0 {
                    work.count(replace(&mut module, (sort.module, 0)));
                }
                module.1 = module.1.saturating_add(row.own);
                let chip =
                    if sort.kind == kind::OP { 0 } else { known.chips[row.track() as usize] };
                if row.end().min(limit) > row.start {
                    if work.chips.get(place).is_none_or(|last| last.0 != chip) {
                        place = *chips.entry(chip).or_insert_with(|| {
                            work.chips.push((chip, Default::default()));
                            work.chips.len() - 1
                        });
                    }
                    work.chips[place].1[usize::from(role)].add((row.start, row.end().min(limit)));
                }
            }
        }
        work.count(module);
        work
    }

    fn joined(mut self, later: Self) -> Self {
        for (chip, roles) in later.chips {
            match self.chips.iter_mut().find(|known| known.0 == chip) {
                Some((_, known)) => {
                    known.iter_mut().zip(roles).for_each(|(all, more)| all.append(more))
                }
                None => self.chips.push((chip, roles)),
            }
        }
        later.modules.into_iter().for_each(|module| self.count(module));
        self.spans.append(later.spans);
        self.signs.append(later.signs);
        self
    }

    fn count(&mut self, (module, time): (u32, i64)) {
        let total = self.modules.entry(module).or_default();
        *total = total.saturating_add(time);
    }

    fn main_modules(&self) -> Vec<u32> {
        let least = limit::MAIN_SHARE * self.modules.values().map(|time| *time as f64).sum::<f64>();
        let main = self.modules.iter().filter(|(id, time)| **id != 0 && **time as f64 >= least);
        main.filter(|(_, time)| **time > 0).map(|(id, _)| *id).collect()
    }
}

fn union<'a>(covers: impl Iterator<Item = &'a Cover>) -> Cover {
    Cover::new(covers.flat_map(|cover| cover.intervals.iter().copied()).collect())
}

/// For each window, the time in which a chip had each role and none of those before it.
fn chip_times(roles: &[Cover; WORK_ROLES], windows: &[Window]) -> Vec<[i64; WORK_ROLES]> {
    let mut times = vec![[0; WORK_ROLES]; windows.len()];
    for role in (0..WORK_ROLES).filter(|role| !roles[*role].intervals.is_empty()) {
        let joined = (role > 0).then(|| union(roles[..=role].iter()));
        let (cover, near) = (joined.as_ref().unwrap_or(&roles[0]), &mut 0);
        for (times, window) in times.iter_mut().zip(windows) {
            let before: i64 = times.iter().sum();
            times[role] = cover.within((window.start, window.last), near) - before;
        }
    }
    times
}

/// The mean of each role's time, over the chips that take part in a window.
fn mean_times(chips: &[Vec<[i64; WORK_ROLES]>], at: usize) -> [i64; WORK_ROLES] {
    let total = |chip: &Vec<[i64; WORK_ROLES]>| chip[at].iter().sum::<i64>() as f64;
    let least = limit::LEAST_PART * chips.iter().map(total).fold(0., f64::max);
    let parts = || chips.iter().filter(|chip| total(chip) >= least);
    std::array::from_fn(|role| {
        let sum: i128 = parts().map(|chip| i128::from(chip[at][role])).sum();
        (sum / parts().count().max(1) as i128) as i64
    })
}

/// The steps in order of time. Each ends by the time that the next begins.
fn windows(rows: &Rows, steps: &[usize], busy: &Cover, pauses: i64) -> Vec<Window> {
    let nexts = steps.iter().skip(1).map(|next| Some(&rows.steps[*next])).chain([None]);
    let near = &mut 0;
    Vec::from_iter(steps.iter().zip(nexts).map(|(&step, next)| {
        let own = &rows.steps[step];
        let (start, end) = (own.start, own.start.saturating_add(own.wall));
        let end = next.map_or(end, |next| end.min(next.start));
        let next = next.filter(|next| {
            let mut is_idle =
                || (busy.within((start, end), near) + 1) / 2 > busy.within((end, next.start), near);
            pauses >= limit::ADJACENT_PAUSES && next.number.saturating_sub(own.number) <= 1
                || pauses == limit::IDLE_PAUSES && is_idle()
        });
        let last = next.map_or(end, |next| next.start);
        Window { step, start, end, last, pause: next.map_or(-1, |_| last - end) }
    }))
}

fn median_length(windows: &[Window]) -> f64 {
    let mut lengths = Vec::from_iter(windows.iter().map(|window| window.last - window.start));
    lengths.sort_unstable();
    (lengths[(lengths.len() - 1) / 2] as f64 + lengths[lengths.len() / 2] as f64) / 2.
}

struct Ledger<'a> {
    rows: &'a Rows,
    known: &'a Known,
    pauses: i64,
    threads: usize,
    accounts: Vec<Account>,
    verdicts: Verdicts<'a>,
}

impl Ledger<'_> {
    /// Accounts for the steps of one time line, with the rows of `holders`, which are cut off at `limit`.
    fn add(&mut self, steps: &[usize], holders: &[Step], limit: i64) {
        let list = &self.rows.list;
        let shares = holders.chunks(holders.len().div_ceil(self.threads)).collect();
        let parts = parallel::map(shares, self.threads, |steps| {
            let mut work =
                Work::of(list, steps.iter().map(|step| step.rows.clone()), self.known, limit);
            // The threads do the sorting, and their parts then need little more than joining.
            work.chips.iter_mut().flat_map(|chip| &mut chip.1).for_each(Gathered::unite);
            work
        });
        let mut work = parts.into_iter().reduce(Work::joined).unwrap_or_default();
        let (main, chips) = (work.main_modules(), take(&mut work.chips));
        let is_blamed = work.spans.len() > 0 || self.rows.is_continuous;
        let launches = || is_blamed.then(|| Launches::of(&work.signs, &main, self.known));
        let (launches, (chips, busy)) = parallel::both(self.threads, launches, || {
            let chips = Vec::from_iter(chips.into_iter().map(|(_, roles)| roles.map(Cover::new)));
            let busy = union(chips.iter().flatten());
            (chips, busy)
        });
        let windows = windows(self.rows, steps, &busy, self.pauses);
        let shortest = limit::SHORT_GAP_SHARE * median_length(&windows);
        let (first, last) = (windows[0].start, windows[windows.len() - 1].last);
        let gaps = busy.gaps(first, last, shortest.min(limit::SHORT_GAP_NS as f64));
        let times = || Vec::from_iter(chips.iter().map(|roles| chip_times(roles, &windows)));
        let (times, ()) = parallel::both(self.threads, times, || {
            let Some(launches) = &launches else { return };
            let roles = chips.iter().flat_map(|roles| roles.iter().zip(0..));
            let compute = union(roles.filter(|each| each.1 != role::COPY).map(|each| each.0));
            let (rows, windows, gaps, spans) = (list, &windows[..], &gaps, &work.spans);
            let scene = Scene { rows, limit, windows, gaps, compute, spans, launches };
            self.verdicts.add(&scene, self.threads);
        });
        let calls = launches.map_or_else(Vec::new, |own| own.calls);
        let [near, near_gap] = &mut [0; 2];
        for (at, &Window { step, start, end, last, pause }) in windows.iter().enumerate() {
            let (busy, means) = (busy.within((start, last), near), mean_times(&times, at));
            let begun = |time| calls.partition_point(|call| call.0 < time) as i64;
            // A profiler that stopped recording the devices leaves steps that only seem idle.
            if busy > 0 || !self.rows.is_continuous {
                self.accounts.push(Account {
                    step,
                    length: end - start,
                    pause,
                    compute: means[role::COMPUTE as usize] + means[role::ENCLOSING as usize],
                    collective: means[role::COLLECTIVE as usize],
                    copy: means[role::COPY as usize],
                    infeed: means[role::INFEED as usize],
                    short: last - start - busy - gaps.within((start, last), near_gap),
                    calls: begun(last) - begun(start),
                });
            }
        }
    }
}

/// `layers` say who is to blame for a gap, and `pauses` when the time between steps counts.
pub fn account(
    rows: &Rows,
    catalog: &Catalog,
    layers: &[Layer],
    pauses: i64,
    threads: usize,
) -> Accounts {
    let known = &*catalog.read();
    let (accounts, verdicts) = (Vec::new(), Verdicts::new(layers, known));
    let mut ledger = Ledger { rows, known, pauses, threads, accounts, verdicts };
    let mut steps = Vec::from_iter((0..rows.steps.len()).filter(|at| rows.steps[*at].wall > 0));
    if rows.is_continuous && !steps.is_empty() {
        steps.sort_by_cached_key(|at| rows.steps[*at].start);
        ledger.add(&steps, &rows.steps, i64::MAX);
    } else {
        for at in steps.into_iter().filter(|at| rows.steps[*at].wall <= DAY_NS) {
            let step = &rows.steps[at];
            ledger.add(&[at], std::slice::from_ref(step), step.start.saturating_add(step.wall));
        }
    }
    ledger.accounts.sort_by_cached_key(|account| account.step as i64);
    Accounts { steps: ledger.accounts, blames: ledger.verdicts.into_blames() }
}
