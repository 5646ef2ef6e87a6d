//! TFRecord's masked CRC-32C. The CPU's instructions for it are detected at run time.

use crate::parallel;
use crc_fast::{CrcAlgorithm, checksum_combine, crc32_iscsi};

const MASK_DELTA: u32 = 0xa282_ead8;
/// Threads share a payload in pieces of this size.
const PIECE_BYTES: usize = 8 << 20;

fn masked(crc: u32) -> u32 {
    crc.rotate_right(15).wrapping_add(MASK_DELTA)
}

#[inline]
fn crc32c(bytes: &[u8]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if let Some(crc) = super::folding::crc32c(bytes) {
        return crc;
    }
    crc32_iscsi(bytes)
}

/// The checksum that a TFRecord stores for `bytes`.
#[inline]
pub fn masked_crc(bytes: &[u8]) -> u32 {
    masked(crc32c(bytes))
}

/// The same, on several threads if `bytes` are many.
#[inline]
pub fn masked_crc_on(threads: usize, bytes: &[u8]) -> u32 {
    if threads < 2 || bytes.len() <= PIECE_BYTES {
        return masked_crc(bytes);
    }
    let check = |piece: &[u8]| (u64::from(crc32c(piece)), piece.len() as u64);
    let pieces = parallel::map(bytes.chunks(PIECE_BYTES).collect(), threads, check);
    let join = |all, (own, size)| checksum_combine(CrcAlgorithm::Crc32Iscsi, all, own, size);
    masked(pieces.into_iter().fold(0, join) as u32)
}

/// zlib's CRC-32 of `bytes`, after bytes whose CRC-32 was `before`. Parquet and datasets use it.
pub fn crc32(bytes: &[u8], before: u32) -> u32 {
    let algorithm = CrcAlgorithm::Crc32IsoHdlc;
    let mut digest = crc_fast::Digest::new_with_init_state(algorithm, (!before).into());
    digest.update(bytes);
    digest.finalize() as u32
}
