//! Shares independent jobs among threads that last for one call.

use std::panic;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};

/// Threads that are joined when this is dropped.
struct Helpers(Vec<JoinHandle<()>>);

impl Drop for Helpers {
    fn drop(&mut self) {
        let failures = Vec::from_iter(self.0.drain(..).filter_map(|helper| helper.join().err()));
        if let Some(cause) = failures.into_iter().next().filter(|_| !thread::panicking()) {
            panic::resume_unwind(cause);
        }
    }
}

/// Linux may queue a new thread behind its parent for 10 ms while another core idles, as it does in
/// a virtual machine. That is as long as most jobs take. So it is moved off, and then left free.
#[cfg(target_os = "linux")]
fn send_away(helper: &JoinHandle<()>) {
    use std::os::unix::thread::JoinHandleExt;
    const SIZE: usize = size_of::<libc::cpu_set_t>();
    // SAFETY: zeros are an empty set, the sets have the stated size, the core lies within them,
    // and the thread has not been joined. A call that fails changes nothing.
    unsafe {
        let (mut allowed, here) = (std::mem::zeroed(), libc::sched_getcpu() as usize);
        if libc::sched_getaffinity(0, SIZE, &mut allowed) == 0 && here < 8 * SIZE {
            let mut others = allowed;
            libc::CPU_CLR(here, &mut others);
            for cores in [others, allowed] {
                libc::pthread_setaffinity_np(helper.as_pthread_t() as _, SIZE, &cores);
            }
        }
    }
}

/// Runs `own` on this thread, and `work` on each helper that the system grants.
fn share(helpers: usize, work: &(dyn Fn() + Sync), own: &mut dyn FnMut()) {
    let mut started = Helpers(Vec::with_capacity(helpers));
    for _ in 0..helpers {
        // SAFETY: `started` joins the thread before `work` can go, even in a panic.
        started.0.extend(unsafe { thread::Builder::new().spawn_unchecked(work) });
        #[cfg(target_os = "linux")]
        started.0.last().inspect(|helper| send_away(helper));
    }
    own();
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
