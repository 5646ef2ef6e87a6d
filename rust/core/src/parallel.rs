//! Shares independent jobs among threads that last for one call.

use std::sync::{Mutex, PoisonError};
use std::{panic, thread};

/// Runs `own` on this thread, and `work` on each helper that the system grants.
fn share(helpers: usize, work: &(dyn Fn() + Sync), own: &mut dyn FnMut()) {
    if helpers == 0 {
        return own();
    }
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (0..helpers).filter_map(spawn).collect();
        own();
        for helper in helpers {
            helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
        }
    });
}

/// The results of `work` on each job, in order.
pub fn map<J: Send, R: Send>(jobs: Vec<J>, threads: usize, work: impl Fn(J) -> R + Sync) -> Vec<R> {
    let (helpers, mut results) = (threads.min(jobs.len()).saturating_sub(1), Vec::new());
    results.resize_with(jobs.len(), || None);
    let queue = Mutex::new(jobs.into_iter().zip(&mut results));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain: &(dyn Fn() + Sync) = &|| {
        while let Some((job, result)) = next() {
            *result = Some(work(job));
        }
    };
    share(helpers, drain, &mut || drain());
    drop(queue);
    results.into_iter().flatten().collect()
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
    let (one, mut other, mut second) = (Mutex::new(None), None, Some(second));
    let run = || *one.lock().unwrap_or_else(PoisonError::into_inner) = Some(first());
    share(usize::from(threads > 1), &run, &mut || other = second.take().map(|job| job()));
    let one = one.into_inner().unwrap_or_else(PoisonError::into_inner);
    (one.unwrap_or_else(first), other.expect("`share` calls `own`"))
}
