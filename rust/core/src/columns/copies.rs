//! One text many times over, in memory that batches share.
//!
//! A file's or a device's name is often longer than the rest of a row, and is the same in every row
//! of many batches.

use arrow_buffer::Buffer;
use foldhash::fast::FixedState;
use prost::bytes::Bytes;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, Weak};

/// Fewer bytes are quicker to write than to look for.
const LEAST_SHARED_BYTES: usize = 4 << 10;

/// By the hash of a text, its length and its copies, for as long as any batch holds them.
static RECENT: [Mutex<(usize, Weak<Vec<u8>>)>; 64] = [const { Mutex::new((0, Weak::new())) }; _];

struct Held(Arc<Vec<u8>>);

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// `count` copies of `text`, end to end.
pub(super) fn copies(text: &[u8], count: usize) -> Buffer {
    let (size, slot) = (text.len() * count, FixedState::default().hash_one(text) as usize);
    // Nothing waits for the lock, since a forked child might wait for ever.
    let recent = (size >= LEAST_SHARED_BYTES).then(|| RECENT[slot % RECENT.len()].try_lock().ok());
    let Some(mut recent) = recent.flatten() else { return text.repeat(count).into() };
    let held =
        match recent.1.upgrade().filter(|all| recent.0 == text.len() && all.starts_with(text)) {
            Some(all) if all.len() >= size => all,
            // Batches differ a little in length, so the next longer one should fit too.
            shorter => Arc::new(text.repeat(count + shorter.map_or(0, |_| count / 4))),
        };
    *recent = (text.len(), Arc::downgrade(&held));
    Bytes::from_owner(Held(held)).slice(..size).into()
}
