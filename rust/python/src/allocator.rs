//! Sends large buffers, which are nearly all Arrow columns, to mimalloc.
//!
//! glibc takes a page fault for each 4 KiB of a fresh column, which cost up to half of a scan.
//! mimalloc uses huge pages, and keeps freed ones for a while. Small blocks stay with libc, since
//! they would each hold a huge page. This is for Linux only, where it was measured.

use mimalloc::MiMalloc;
use std::alloc::{GlobalAlloc, Layout, System};

const LARGE_BYTES: usize = 16 << 10;

pub fn configure() {
    // mimalloc would reserve a gigabyte of address space at once, which a `ulimit -v` counts.
    const RESERVE_KIB: std::ffi::c_long = 32 << 10;
    mimalloc::option_set(mimalloc::sys::mi_option_arena_reserve, RESERVE_KIB);
    // glibc keeps free pages up to twice the largest block that it has freed. With only records of
    // a megabyte to go by, it would return the pages of a stream's reads, and fault them in again.
    const LEARNED_BYTES: usize = 4 << 20;
    // SAFETY: the block is freed once and never used, and a null pointer may be freed.
    unsafe { libc::free(std::hint::black_box(libc::malloc(LEARNED_BYTES))) };
}

/// Gives freed pages back to the system now.
pub fn release() {
    // SAFETY: both may be called at any time, on any thread, and give back only unused pages.
    unsafe {
        mimalloc::sys::mi_collect(true);
        #[cfg(target_env = "gnu")]
        libc::malloc_trim(0);
    }
}

/// Asks for huge pages under memory that came from elsewhere.
pub fn prefer_huge_pages(bytes: &[u8]) {
    const HUGE_PAGE: usize = 2 << 20;
    let whole = bytes.get(bytes.as_ptr().align_offset(HUGE_PAGE)..).unwrap_or_default();
    let (start, size) = (whole.as_ptr().cast_mut().cast(), whole.len() / HUGE_PAGE * HUGE_PAGE);
    // SAFETY: the range lies within a live allocation, and this advice never changes its contents.
    unsafe { libc::madvise(start, size, libc::MADV_HUGEPAGE) };
}

struct BySize;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

// SAFETY: a block is freed with the layout that it was allocated with, so by the same allocator.
// The default `realloc` is made of these methods.
unsafe impl GlobalAlloc for BySize {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe {
            if layout.size() < LARGE_BYTES { System.alloc(layout) } else { MiMalloc.alloc(layout) }
        }
    }

    /// Fresh pages are zero already, and are then first touched by the threads that fill them.
    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe {
            if layout.size() < LARGE_BYTES {
                System.alloc_zeroed(layout)
            } else {
                MiMalloc.alloc_zeroed(layout)
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe {
            if layout.size() < LARGE_BYTES {
                System.dealloc(block, layout)
            } else {
                MiMalloc.dealloc(block, layout)
            }
        }
    }
}
