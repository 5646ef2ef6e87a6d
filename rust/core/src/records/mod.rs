//! Finds and checks a file's records, and the traces inside them.

pub mod checksum;
pub mod envelope;
#[cfg(target_arch = "x86_64")]
mod folding;
pub mod framing;
