//! Asks for memory before it is needed, where the processor cannot guess what that will be.

/// How many turns of a loop ahead to ask.
pub const AHEAD: usize = 24;

/// Any address will do.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn fetch<T>(address: *const T) {
    // SAFETY: every x86-64 has SSE, and a prefetch reads nothing.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
}

/// The item at a position, which may lie past the end.
#[inline(always)]
pub fn fetch_at<T>(items: &[T], at: u32) {
    fetch(items.as_ptr().wrapping_add(at as usize));
}
