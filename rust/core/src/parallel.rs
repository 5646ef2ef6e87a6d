//! Shares independent jobs among threads that last for one call.

use std::sync::{Mutex, PoisonError};
use std::{panic, thread};

/// The results of `work` on each job, in order.
pub fn map<J: Send, R: Send>(jobs: Vec<J>, threads: usize, work: impl Fn(J) -> R + Sync) -> Vec<R> {
    let helpers = threads.min(jobs.len()).saturating_sub(1);
    if helpers == 0 {
        return jobs.into_iter().map(work).collect();
    }
    let queue = Mutex::new(jobs.into_iter().enumerate());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = || Vec::from_iter(std::iter::from_fn(next).map(|(at, job)| (at, work(job))));
    let mut results = thread::scope(|scope| {
        // If the system refuses a thread, the others do its share.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, drain).ok();
        let helpers: Vec<_> = (0..helpers).filter_map(spawn).collect();
        let mut results = drain();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        results
    });
    results.sort_unstable_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Takes the first `count` items off a slice, so that a job can own them.
pub fn take<'a, T>(rest: &mut &'a mut [T], count: usize) -> &'a mut [T] {
    rest.split_off_mut(..count).unwrap_or_default()
}

/// The results of two jobs, which run side by side if there may be two threads.
pub fn both<A: Send, B>(
    threads: usize,
    first: impl Fn() -> A + Sync,
    second: impl FnOnce() -> B,
) -> (A, B) {
    thread::scope(|scope| {
        let helper = (threads > 1).then(|| thread::Builder::new().spawn_scoped(scope, &first).ok());
        let second = second();
        let join = |helper: thread::ScopedJoinHandle<A>| {
            helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        };
        (helper.flatten().map_or_else(&first, join), second)
    })
}
