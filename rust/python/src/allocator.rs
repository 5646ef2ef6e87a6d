//! Sends large buffers, which are nearly all Arrow columns, to mimalloc.
//!
//! glibc takes a page fault for each 4 KiB of a fresh column, which cost up to half of a scan.
//! mimalloc uses huge pages, and keeps freed ones for a while. Small blocks stay with libc, since
//! they would each hold a huge page. This is for Linux only, where it was measured.

use mimalloc::MiMalloc;
use std::alloc::{GlobalAlloc, Layout, System};

const LARGE_BYTES: usize = 16 << 10;

/// mimalloc would reserve a gigabyte of address space at once, which a `ulimit -v` counts.
pub fn configure() {
    const RESERVE_KIB: std::ffi::c_long = 32 << 10;
    mimalloc::option_set(mimalloc::sys::mi_option_arena_reserve, RESERVE_KIB);
}

struct BySize;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

// SAFETY: a block is freed with the layout that it was allocated with, so by the same allocator.
// The default `realloc` is made of these two methods.
unsafe impl GlobalAlloc for BySize {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe {
            if layout.size() < LARGE_BYTES { System.alloc(layout) } else { MiMalloc.alloc(layout) }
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
